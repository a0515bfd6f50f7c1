"""feols against the fit with dummies, and on awkward input."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from inference_cases import close
from panels import fitted_rows, panel
from scipy import sparse
from scipy.sparse.linalg import splu

import formreg as fr
from formreg.numerics.absorbed import absorbing

DATA = panel()
TERMS = "x + u + g"
DUMMIES = {
    "worker": "C(worker)",
    "worker + firm": "C(worker) + C(firm)",
    "year + firm + worker": "C(year) + C(firm) + C(worker)",
    "region^year + firm": "C(region):C(year) + C(firm)",
    "firm[year]": "C(firm) + C(firm):I(year - 2000)",
    "year + firm[year, z] + worker": "C(year) + C(worker) + C(firm) * (I(year - 2000) + z)",
}


def statsmodels_fit(formula, data, weights=1.0):
    with warnings.catch_warnings(action="ignore"):  # some of the dummies are redundant
        return smf.wls(formula, data, weights=weights).fit()


def with_dummies(absorbed, data, weights=None, **options):
    with warnings.catch_warnings(action="ignore"):
        formula = f"y ~ {TERMS} + {DUMMIES[absorbed]}"
        return fr.ols(formula, data, weights=weights).fit(**options)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("absorbed", DUMMIES)
def test_it_is_the_fit_with_dummies(absorbed, weights):
    fit = fr.feols(f"y ~ {TERMS} | {absorbed}", DATA, weights=weights).fit()
    rows = fitted_rows(fit, DATA)
    peer = statsmodels_fit(f"y ~ {TERMS} + {DUMMIES[absorbed]}", rows, rows.get(weights, 1.0))
    names = list(fit.params.index)
    assert names == ["g[T.b]", "g[T.c]", "x", "u"]
    for member in ("params", "bse", "pvalues"):
        close(getattr(fit, member), getattr(peer, member)[names], 1e-8)
    for member in [
        "nobs",
        "df_resid",
        "df_model",
        "rsquared",
        "rsquared_adj",
        "llf",
        "aic",
        "resid",
        "fittedvalues",
    ]:
        close(getattr(fit, member), getattr(peer, member), 1e-8, 1e-9)
    close(fit.predict(rows), peer.fittedvalues, 1e-8, 1e-9)
    close(fit.fvalue, peer.f_test(names).fvalue, 1e-8)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("absorbed", ["worker", "year + firm + worker", "firm[year]"])
@pytest.mark.parametrize("cov_type", ["HC0", "HC1", "HC2", "HC3", "CR2", "CR3"])
def test_robust_errors_are_those_with_dummies(absorbed, weights, cov_type):
    options = {"cov_type": cov_type, "groups": "region" if "CR" in cov_type else None}
    fit = fr.feols(f"y ~ {TERMS} | {absorbed}", DATA, weights=weights).fit(**options)
    peer = with_dummies(absorbed, fitted_rows(fit, DATA), weights, **options)
    names = fit.params.index
    close(fit.bse, peer.bse[names], 1e-7)
    close(fit.pvalues, peer.pvalues[names], 1e-6)


def test_the_other_members_are_those_with_dummies():
    absorbed = "year + firm + worker"
    fit = fr.feols(f"y ~ {TERMS} | {absorbed}", DATA).fit()
    rows = fitted_rows(fit, DATA)
    peer = with_dummies(absorbed, rows)
    found, expected = (f.get_influence().summary_frame() for f in (fit, peer))
    close(found, expected[found.columns], 1e-7, 1e-9)
    close(fit.anova().loc[["g", "x", "Residual"]], peer.anova().loc[["g", "x", "Residual"]])
    close(fit.metrics, peer.metrics)
    close(fit.rsquared_within, 1 - fit.ssr / smf.ols(f"y ~ {DUMMIES[absorbed]}", rows).fit().ssr)
    close(fit.fixef()["firm"].iloc[1:], peer.params.filter(like="C(firm)"))
    clustered = [f.get_robustcov_results("cluster", groups="region") for f in (fit,)]
    with warnings.catch_warnings(action="ignore"):
        clustered.append(peer.get_robustcov_results("cluster", groups="region"))
    found, expected = (f.wild_bootstrap("u = -0.2") for f in clustered)
    close(
        [found.pvalue, *np.ravel(found.conf_int())],
        [expected.pvalue, *np.ravel(expected.conf_int())],
    )
    smaller = fr.feols("y ~ x | year + worker", rows).fit()
    close(
        fr.anova_lm(smaller, fit),
        fr.anova_lm(fr.ols("y ~ x + C(year) + C(worker)", rows).fit(), peer),
    )


@pytest.mark.parametrize(
    "recode",
    [
        lambda s: "id " + s.astype(str),
        lambda s: s.astype("category"),
        lambda s: s + 2**60,
        lambda s: s / 10,
        lambda s: pd.Timestamp("2020-01-01") + pd.to_timedelta(s, "D"),
    ],
)
def test_a_factor_is_labels_whatever_its_type(recode, tmp_path):
    data = DATA.assign(firm=recode(DATA["firm"]))
    fit, plain = (fr.feols("y ~ x | worker + firm", rows).fit() for rows in (data, DATA))
    close(fit.tidy().iloc[:, 1:], plain.tidy().iloc[:, 1:], 1e-10)
    fit.save(tmp_path / "model.json")
    for copy in (fr.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))):
        close(copy.predict(fitted_rows(fit, data)), plain.fittedvalues, 1e-10)
        assert list(copy.fixef()["firm"].index) == list(fit.fixef()["firm"].index)
        assert str(copy.summary()) == str(fit.summary())


@pytest.mark.parametrize("mobility", [0.03, 0.2])
def test_a_thinly_linked_panel_is_solved_exactly(mobility):
    data = panel(4000, 400, mobility=mobility, kept=1)
    fit = fr.feols("y ~ x + u | worker + firm", data).fit()
    rows = np.arange(len(data))
    parts = [sparse.csr_array((np.ones(len(rows)), (rows, data[n]))) for n in ("worker", "firm")]
    x = sparse.hstack([data[["x", "u"]].to_numpy(), *parts]).tocsc()
    factor, values = splu(sparse.csc_matrix(x.T @ x + 1e-9 * sparse.identity(x.shape[1]))), 0
    for _ in range(5):
        values = values + factor.solve(
            x.T @ (data["y"].to_numpy() - x @ (values + np.zeros(x.shape[1])))
        )
    close(fit.params, values[:2], 1e-10)
    close(fit.fittedvalues, x @ values, 0, 1e-7)


def test_it_warns_if_the_bound_is_not_reached(monkeypatch):
    monkeypatch.setattr(absorbing, "MOST_ENTRIES", 0)
    monkeypatch.setattr(absorbing, "MOST_STEPS", 3)
    with pytest.warns(fr.ConvergenceWarning, match="not solved to the bound"):
        fr.feols("y ~ x | worker + firm", panel(1000, 200, mobility=0.1)).fit()


def test_levels_of_different_components_have_no_prediction():
    data = DATA.assign(firm=DATA["firm"] + 100 * (DATA["worker"] % 2))
    fit = fr.feols("y ~ x | worker + firm", data).fit()
    # Each component needs a base of its own, or rounding decides the rank of the dummies.
    peer = statsmodels_fit("y ~ x + C(worker) + C(firm.replace(105, 5))", fitted_rows(fit, data))
    close([fit.df_resid, fit.bse["x"]], [peer.df_resid, peer.bse["x"]])
    new = pd.DataFrame({"x": 1.0, "worker": [2, 2, 3], "firm": [5, 105, 105]})
    with pytest.warns(fr.CollinearityWarning, match="not estimable, and so NaN, in 1 row"):
        close(fit.predict(new), peer.predict(new).mask(pd.Series([False, True, False])))
    with pytest.raises(fr.DataError, match="firm has the level 77"):
        fit.predict(new.assign(firm=77))
    assert fit.predict(new.assign(firm=[5, 77, 105]), unseen="nan").isna().tolist() == [0, 1, 0]
    assert fit.check_data(new.assign(firm=77)).loc["firm", "unseen_levels"] == [77]


@pytest.mark.parametrize("term", ["born", "I(year - born)", "I(x + 1e3 * born)", "C(region)"])
def test_an_absorbed_variable_is_aliased_and_named(term):
    data = DATA.assign(born=1950.3 + DATA["worker"] / 7)
    with pytest.warns(fr.CollinearityWarning, match="is absorbed") as caught:
        fit = fr.feols(f"y ~ x + {term} | worker + firm + year", data).fit()
    plain = fr.feols("y ~ x | worker + firm + year", data).fit()
    assert fit.aliased == [name for name in fit.params.index if name != "x"]
    assert fit.aliased[0] in str(caught[0].message)
    close([fit.params["x"], fit.bse["x"]], [plain.params["x"], plain.bse["x"]], 1e-9)
    rows = fitted_rows(fit, data)
    close(fit.predict(rows), plain.fittedvalues, 1e-9)
    with pytest.warns(fr.CollinearityWarning, match="not estimable"):
        assert fit.predict(rows.assign(born=1940, region=(rows["region"] + 1) % 7)).isna().all()


def test_the_factors_alone_can_be_fitted():
    fit = fr.feols("y ~ 1 | worker + firm", DATA).fit(cov_type="cluster", groups="worker")
    peer = smf.ols("y ~ C(worker) + C(firm)", fitted_rows(fit, DATA)).fit()
    close(fit.fittedvalues, peer.fittedvalues)
    assert fit.params.empty and "Absorbed: firm" in str(fit.summary())


def test_singletons_go_repeatedly_and_are_counted():
    chain = pd.DataFrame({"worker": [100, 101, 101, 102, 102], "firm": [50, 50, 51, 51, 0]})
    core = fitted_rows(fr.feols("y ~ x | worker + firm", DATA).fit(), DATA)
    data = pd.concat([core, chain.assign(x=np.arange(5.0), y=1.0)], ignore_index=True)
    fit, kept = (
        fr.feols("y ~ x | worker + firm", data, singletons=s).fit() for s in ("drop", "keep")
    )
    assert (fit.nobs, kept.nobs, len(fit.model.exog)) == (len(core), len(data), len(core))
    assert ["Singletons dropped", "5"] in [row[:2] for row in fit.summary().tables[0].data]
    close([fit.params, fit.bse], [kept.params, kept.bse])
    with pytest.raises(fr.DataError, match="No rows are left"):
        fr.feols("y ~ x | z", DATA).fit()


def test_frequency_weights_are_repeated_rows():
    repeated = DATA.loc[DATA.index.repeat(DATA["copies"])]
    formula = "y ~ x | worker + firm^year | d ~ z + other"
    for options in ({}, {"cov_type": "HC1"}, {"cov_type": "cluster", "groups": "worker"}):
        fit = fr.feols(formula, DATA, freq_weights="copies").fit(**options)
        expected = fr.feols(formula, repeated).fit(**options)
        close(fit.tidy().iloc[:, 1:], expected.tidy().iloc[:, 1:])
        close(fit.diagnostics().iloc[:, :3], expected.diagnostics().iloc[:, :3])


def test_units_and_origins_change_nothing():
    plain = fr.feols("y ~ x + u | firm[year] + worker", DATA).fit()
    data = DATA.eval("x = 1e9 + 1e4 * x").eval("year = year * 31536000").eval("y = y + 1e7")
    fit = fr.feols("y ~ x + I(u / 1e12) | firm[year] + worker", data).fit()
    close(fit.tvalues, plain.tvalues, 1e-7)


@pytest.mark.slow
def test_chunks_give_the_same_fit(tmp_path):
    DATA.to_parquet(tmp_path / "panel.parquet", row_group_size=40)
    formula, options = (
        "y ~ x + g | worker + firm^year | d ~ z",
        {"cov_type": "cluster", "groups": "region"},
    )
    expected = fr.feols(formula, DATA, weights="w").fit(**options)
    for source in (
        tmp_path / "panel.parquet",
        lambda: (DATA[at : at + 37] for at in range(0, 300, 37)),
    ):
        fit = fr.feols(formula, source, weights="w").fit(**options)
        close(fit.tidy().iloc[:, 1:], expected.tidy().iloc[:, 1:], 1e-9)
        close(fit.metrics, expected.metrics, 1e-9)


def test_one_treated_cluster_is_named():
    data = DATA.eval("treated = 1.0 * (region == 3) * (year > 2003)")
    with pytest.warns(fr.DataWarning, match="no robust standard error for 'treated'"):
        fr.feols("y ~ x + treated | worker + year", data).fit(cov_type="cluster", groups="region")


def test_an_exact_fit_warns():
    with pytest.warns(fr.DataWarning, match="fit is exact"):
        fr.feols("I(2 * x + worker + 0.3 * firm) ~ x | worker + firm", DATA).fit()


def test_anderson_rubin_needs_degrees_of_freedom():
    with pytest.warns(fr.DataWarning, match=r"too few groups|may be weak"):
        fit = fr.feols("y ~ x | worker + year | d ~ z", DATA).fit(
            cov_type="survey", groups="worker"
        )
    with pytest.raises(fr.DataError, match="has none left"):
        fit.anderson_rubin()


def test_the_keywords_of_fixest_get_a_hint():
    with pytest.raises(TypeError, match='cov_type="cluster"'):
        fr.feols("y ~ x | worker", DATA, cluster="worker")
    with pytest.raises(TypeError, match='cov_type="cluster"'):
        fr.feols("y ~ x | worker", DATA).fit(vcov="hetero")


def test_with_no_bar_it_is_ols():
    fit = fr.feols("y ~ x + I((u > 0) | (z > 0))", DATA).fit()
    assert type(fit) is fr.OLSResult and "Intercept" in fit.params


def test_a_dot_leaves_out_the_other_roles():
    fit = fr.feols("y ~ . | firm[year] | d ~ z", DATA[["y", "x", "firm", "year", "d", "z"]]).fit()
    assert list(fit.params.index) == ["x", "d"]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x | ", "Absorbed factors go here"),
        ("y ~ x | firm | year", "one too many"),
        ("y ~ x | firm * year", "One variable goes here"),
        ("y ~ x | firm, year", "One variable goes here"),
        ("y ~ x | firm[y]", "response y is also a predictor"),
        ("y ~ x | firm[[year]]", r"Write firm\[t\]"),
        ("y ~ x | frim", "'frim' is not a column"),
        ("y ~ x + z | d ~ z", "'z' cannot be both an instrument and a control"),
        ("y ~ x + d | d ~ z", "'d' cannot be both endogenous and a control"),
        ("y ~ x | d + u ~ z", r"fewer instruments \('z'\) than endogenous variables \('d', 'u'\)"),
        ("y ~ x | worker | d ~ z + region", "instrument 'region' has no variation"),
        ("y ~ x | d ~ I(2 * x)", r"instrument 'I\(2 \* x\)' has no variation"),
        ("y ~ x | worker | region ~ z", "effect of 'region' cannot be told apart"),
    ],
)
def test_a_faulty_formula_names_its_cause(formula, message):
    with pytest.raises(fr.FormregError, match=message):
        fr.feols(formula, DATA).fit()


@pytest.mark.parametrize("method", ["normal", "qr"])
def test_method_changes_no_answer(method):
    model = fr.feols("y ~ x | firm", DATA)
    found, usual = model.fit(method=method).tidy(), model.fit().tidy()
    pd.testing.assert_frame_equal(found, usual, check_exact=True)
