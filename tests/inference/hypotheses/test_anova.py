import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from inference_cases import (
    R,
    birds,
    cached_fit,
    close,
    covariance_named,
    each_model,
    each_weighting,
    fit_of,
    separated,
    written_out,
)
from scipy import stats

import formreg as fr

CROSSED = "C(species, Sum) * bill + depth"


def check_against(table, expected):
    found = table["F" if "F" in table else "chi2"].dropna()
    found = found.rename(lambda name: name.replace("C(species, Sum)", "species"))
    expected = pd.Series(expected).rename({"(Intercept)": "Intercept"})
    expected = expected if "F" in table else expected.drop("Intercept", errors="ignore")
    assert set(found.index) == set(expected.index)
    close(found, expected[found.index])


@each_weighting
@pytest.mark.parametrize("model", ["ols", "logit"])
def test_terms_equal_anova_and_car(model, variant):
    fit, expected = fit_of(model, variant, CROSSED), R[model][variant]["anova"]
    for typ in (1, 2, 3):
        check_against(fit.anova(typ), expected[f"type{typ}"])
    for name in ("HC3", "one_way"):
        robust = fit.get_robustcov_results(**covariance_named(name))
        for typ in (2, 3):
            check_against(robust.anova(typ), expected[name][f"type{typ}"])


@each_weighting
def test_multinomial_terms_equal_nnet(variant):
    table = cached_fit("mnlogit", variant).anova()
    check_against(table, R["mnlogit"][variant]["type2"])
    assert list(table) == ["chi2", "df", "PR(>chi2)"]
    close(table["PR(>chi2)"], stats.chi2.sf(table["chi2"], 2))


@pytest.mark.parametrize("typ", [1, "II", np.int64(3)])
@pytest.mark.parametrize(
    "terms", ["C(species, Sum) * C(sex, Sum) * bill + depth", "0 + sex + bill"]
)
def test_tables_equal_statsmodels(terms, typ):
    expected = sm.stats.anova_lm(smf.ols(f"mass ~ {terms}", written_out("plain")).fit(), typ=typ)
    found = fr.anova_lm(fit_of("ols", terms=terms), typ=typ)
    pd.testing.assert_frame_equal(found, expected, rtol=1e-6, atol=0)


@pytest.mark.parametrize("model", ["ols", "logit"])
@pytest.mark.parametrize(
    ("terms", "steps"),
    [
        ("bill + species", ["bill", "species"]),
        ("bill * species + depth", ["bill", "species", "depth", "bill:species"]),
    ],
)
def test_type_1_adds_the_terms_in_the_order_written(model, terms, steps):
    table = fit_of(model, terms=terms).anova(1).drop("Residual", errors="ignore")
    nested = (" + ".join(["1", *steps[:n]]) for n in range(len(steps) + 1))
    fits = [fit_of(model, terms=own, data=birds().dropna()) for own in nested]
    losses = [fit.ssr if model == "ols" else -2 * fit.llf for fit in fits]
    assert list(table.index) == steps
    close(table["sum_sq" if model == "ols" else "chi2"], -np.diff(losses))


@each_model
def test_a_robust_test_of_the_last_term_is_its_wald_test(model):
    fit = fit_of(model, "both", **covariance_named("one_way"))
    rows = np.eye(fit.params.size)[fit.cov_params().index.get_level_values(-1) == "depth"]
    test = fit.wald_test(rows)
    for typ in (1, 2, 3):
        close(fit.anova(typ).loc["depth"].iloc[-1], test.pvalue)


def test_empty_cells_equal_car():
    with pytest.warns(fr.CollinearityWarning, match="species:island"):
        table = fit_of("ols", terms="species * island + bill").anova()
    for column, expected in R["empty_cells"].items():
        expected = pd.Series(expected).rename({"Residuals": "Residual"})
        close(table[column][expected.index], expected)


@pytest.mark.filterwarnings("ignore::formreg.FormregWarning")
@pytest.mark.parametrize("seed", range(8))
def test_sums_of_squares_with_empty_cells_are_those_of_refits(seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.choice(list("pqr"), (20, 3)), columns=list("abc"))
    data = data.assign(x=rng.normal(size=20), y=rng.normal(size=20))
    formula = "y ~ a * b + c * x + I(2 * x)"
    fit, model = fr.ols(formula, data).fit(), smf.ols(formula, data)
    slices = patsy.dmatrices(formula, data)[1].design_info.term_name_slices
    names = ["Intercept", "a", "b", "c", "x", "I(2 * x)", "a:b", "c:x"]

    def refit(terms):
        x = np.hstack([model.exog[:, slices[term]] for term in terms])
        params, _, rank, _ = np.linalg.lstsq(x, model.endog, 1e-10)
        return np.array([((model.endog - x @ params) ** 2).sum(), -rank])

    for place, name in enumerate(names[1:], 1):
        others = [other for other in names if not set(name.split(":")) <= set(other.split(":"))]
        for typ, before in ((1, names[:place]), (2, others)):
            expected = refit(before) - refit([*before, name])
            close(fit.anova(typ).loc[name, ["sum_sq", "df"]], expected, atol=1e-10)


@each_model
def test_an_aliased_term_has_no_test(model):
    fit, plain = cached_fit(model, "aliased"), cached_fit(model)
    with pytest.warns(fr.CollinearityWarning, match="leaves 'twice' not estimable"):
        close(fit.anova(1).drop("twice"), plain.anova(1))
    with pytest.warns(fr.CollinearityWarning, match="'bill', 'twice' not estimable"):
        table = fit.anova(2)
    assert table.loc[["bill", "twice"], "df"].tolist() == [0, 0]
    close(table.loc["depth"], plain.anova(2).loc["depth"])


@pytest.mark.parametrize("model", ["ols", "logit"])
def test_type_3_warns_of_treatment_contrasts_in_an_interaction(model):
    with pytest.warns(fr.DataWarning, match="reference level of 'species'"):
        fit_of(model, terms="species * bill").anova(3)


def test_separation():
    fit, data = separated()
    full = smf.logit("y ~ x + g", data[data["g"] != "c"]).fit(disp=0).llf  # c is fitted perfectly
    close(fit.anova().loc["g", "chi2"], 2 * (full - smf.logit("y ~ x", data).fit(disp=0).llf))
    with pytest.warns(fr.SeparationWarning, match="'g' has no Wald test"):
        table = fit.get_robustcov_results("HC1").anova()
    assert table["chi2"].isna().to_dict() == {"g": True, "x": False}


def test_a_singular_covariance_is_named():
    fit = fit_of("ols", terms="C(f):sex + bill", cov_type="cluster", groups="species")
    with pytest.warns(fr.DataWarning, match="too few clusters"):
        assert np.isnan(fit.anova().loc["C(f):sex", "F"])


def test_refusals():
    with pytest.raises(fr.FormregError, match="typ must be"):
        cached_fit("ols").anova(4)
    with pytest.warns(fr.ConvergenceWarning):
        stopped = fit_of("logit", maxiter=1)
    with pytest.raises(fr.DataError, match="did not converge"):
        stopped.anova()


@each_weighting
def test_nested_least_squares_equal_statsmodels(variant):
    data, steps = written_out(variant), ["bill", "bill + sex", "bill * sex + depth"]
    expected = sm.stats.anova_lm(
        *(smf.wls(f"mass ~ {s}", data, weights=data["w"]).fit() for s in steps)
    )
    found = fr.anova_lm(*(fit_of("ols", variant, terms) for terms in steps))
    # statsmodels refers each F to its own row's residual df, though it divides by the last one's.
    expected["Pr(>F)"] = stats.f.sf(expected["F"], expected["df_diff"], expected["df_resid"][2])
    pd.testing.assert_frame_equal(found, expected, rtol=1e-6, atol=0)


@pytest.mark.parametrize("variant", ["both", "aliased"])
@each_model
def test_nested_fits_agree_with_the_term_test_in_either_order(model, variant):
    small = fit_of(model, variant, "sex + bill" if model == "mnlogit" else "species + bill")
    large = cached_fit(model, variant)
    expected = cached_fit(model, "plain" if variant == "aliased" else variant).anova().loc["depth"]
    for fits in ((small, large), (large, small)):
        close(fr.anova_lm(*fits).iloc[1, -1], expected.iloc[-1])


def test_nesting_goes_by_the_columns_and_not_by_their_names():
    line = fit_of("ols", terms="bill")
    curve = fit_of("ols", terms="bs(bill, df=4)", data=birds().iloc[::-1])
    close(fr.anova_lm(line, curve)["F"][1], (line.ssr - curve.ssr) / 3 / curve.scale)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"terms": "np.log(bill) + depth"}, "not nested"),
        ({"terms": "depth"}, "different rows"),
        ({"variant": "weights"}, "weights"),
        ({"cov_type": "HC1"}, "robust"),
        ({"model": "logit"}, "all ols"),
    ],
)
def test_nested_refusals(other, message):
    with pytest.raises(fr.FormregError, match=message):
        fr.anova_lm(fit_of("ols", terms="bill"), fit_of(**{"model": "ols"} | other))
