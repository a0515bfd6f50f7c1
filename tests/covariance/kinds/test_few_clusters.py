"""CR2, CR3 and the wild bootstrap."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from covariance_cases import FIRMS, GAPS, MODELS, WITHOUT_LEVERAGE, R, close, repeated
from scipy import stats
from sources import as_dask, cut

import formreg as fr
from formreg.covariance import cluster_moments
from formreg.covariance.kinds import cr2


def fit_of(name, kind="CR2", data=GAPS, **options):
    return MODELS[name](data, **options).fit(cov_type=kind, groups="firm")


@pytest.mark.parametrize("name", R["CR2"])
def test_cr2_equals_clubsandwich(name):
    fit, expected = fit_of(name), R["CR2"][name]
    table, slopes = fit.tidy().tail(2), np.eye(len(fit.params))[-2:]
    assert table.columns[-1] == "df"
    close(table["std_error"], expected["errors"])
    close(table["df"], expected["df"])
    close(table["p_value"], expected["p"])
    close(fit.pvalues.tail(2), expected["p"])
    margins = stats.t.ppf(0.975, expected["df"]) * expected["errors"]
    close(table["conf_high"] - table["estimate"], margins)
    joint, total = fit.wald_test(slopes), fit.t_test(slopes.sum(axis=0))
    close([joint.statistic, joint.df_denom, joint.pvalue], expected["joint"])
    close([total.statistic**2, total.df_denom, total.pvalue], expected["sum"])


@pytest.mark.parametrize("name", R["CR3"])
def test_cr3_equals_clubsandwich(name):
    fit = fit_of(name, "CR3")
    close(fit.bse, R["CR3"][name])
    close(fit.pvalues, 2 * stats.t.sf(abs(fit.tvalues), 10))


def test_cr3_is_the_jackknife_with_a_dummy_for_each_cluster():
    fit = fit_of("weighted_dummies", "CR3")
    others = [MODELS["weighted_dummies"](GAPS[GAPS["firm"] != f]).fit() for f in set(GAPS["firm"])]
    changes = np.array([other.params.tail(2) - fit.params.tail(2) for other in others])
    close(fit.cov_params().iloc[-2:, -2:], changes.T @ changes)


def test_a_cluster_for_each_row_gives_hc2_and_hc3():
    fit = MODELS["logit"](GAPS).fit()
    for power in "23":
        single = fit.get_robustcov_results(f"CR{power}", groups=GAPS.index)
        close(single.bse, fit.get_robustcov_results(f"HC{power}").bse)


@pytest.mark.parametrize("outlier", [1, 3e3])
def test_the_degrees_of_freedom_follow_from_the_whole_hat_matrix(outlier, monkeypatch):
    monkeypatch.setattr(cluster_moments, "MOST_CELLS", 50)
    data = GAPS.assign(value=GAPS["value"] * np.where(GAPS.index == 0, outlier, 1))
    fit = fit_of("ols", data=data)
    axes, triangle = np.linalg.qr(fit.model.exog)
    rest, weights = np.eye(len(data)) - axes @ axes.T, np.linalg.solve(triangle, axes.T)
    parts = []
    for rows in data.groupby("firm").indices.values():
        left, _, right = np.linalg.svd(rest[rows], full_matrices=False)
        parts.append(weights[:, rows] @ left @ right)
    products = np.einsum("gkn,hkn->kgh", parts, parts)
    close(fit.tidy()["df"], np.einsum("kgg->k", products) ** 2 / (products**2).sum(axis=(1, 2)))


def test_predictions_and_effects_have_their_own_degrees_of_freedom():
    fit, new = fit_of("weighted"), GAPS.iloc[::40]
    test = fit.t_test(np.asarray(fit.design_matrix(new)))
    assert len(set(test.summary_frame()["df"])) == len(new)
    close(fit.get_prediction(new).conf_int(0.1), test.conf_int(0.1))
    columns = ["p_value", "conf_low", "df"]
    close(fit.marginal_effects()[columns], fit.tidy()[columns].tail(2))
    close(fit.conf_int(), fit.t_test(np.eye(3)).conf_int())
    close([fit.fvalue, fit.f_pvalue], R["CR2"]["weighted"]["joint"][::2])


@pytest.mark.parametrize("model", [fr.ols, fr.logit])
def test_anova_gives_htz_tests(model):
    data = GAPS.assign(era=GAPS["year"] // 10)
    fit = model("high ~ C(era) + capital", data).fit(cov_type="CR2", groups="firm")
    table, test = fit.anova(), fit.wald_test(np.eye(4)[1:3])
    columns = ["F", "df_denom", "PR(>F)"]
    close(table.loc["C(era)", columns], [test.statistic, test.df_denom, test.pvalue])
    close(table.loc["capital", columns[1:]], fit.tidy()[["df", "p_value"]].iloc[-1])


def test_use_t_false_gives_z_and_chi_squared():
    fit = MODELS["ols"](GAPS).fit(cov_type="CR2", groups="firm", use_t=False)
    assert "df" not in fit.tidy()
    close(fit.pvalues, 2 * stats.norm.sf(abs(fit.tvalues)))
    assert fit.wald_test("value, capital").df_denom is None


def test_an_aliased_column_has_no_degrees_of_freedom():
    with pytest.warns(fr.CollinearityWarning):
        fit = fr.ols("invest ~ value + I(2 * value) + capital", GAPS).fit(
            cov_type="CR2", groups="firm"
        )
    close(fit.tidy()["df"][1:], np.insert(R["CR2"]["ols"]["df"], 1, np.nan))


@pytest.mark.parametrize("kind", ["CR2", "CR3"])
def test_one_treated_cluster_is_named(kind):
    with pytest.warns(fr.DataWarning, match="IBM.*one cluster"):
        fr.ols("invest ~ value + I(firm == 'IBM')", GAPS).fit(cov_type=kind, groups="firm")


@pytest.mark.parametrize("kind", ["CR2", "CR3"])
def test_what_has_no_leverage_is_refused(kind):
    for name in WITHOUT_LEVERAGE:
        with pytest.raises(fr.FormregError, match=f"has no {kind}, which needs one leverage"):
            fit_of(name, kind)
    with pytest.raises(fr.FormregError, match="one column of groups"):
        MODELS["ols"](GAPS).fit(cov_type=kind, groups=["firm", "year"])


def test_cr2_refuses_what_is_too_large(monkeypatch):
    with pytest.raises(fr.DataError, match=r"CR2.*in memory"):
        fit_of("logit", data=as_dask(cut(GAPS)))
    monkeypatch.setattr(cr2, "MOST_ROWS", 10)
    with pytest.raises(fr.DataError, match=r"up to 10 rows.*cluster"):
        fit_of("logit")
    monkeypatch.setattr(cr2, "MOST_MOMENTS", 10)
    with pytest.raises(fr.DataError, match="11 clusters and 3 coefficients"):
        fit_of("ols")


def refitted_pvalue(fit, data, row, null, values):
    """The restricted wild bootstrap as its definition goes, with a refit for each pattern."""
    scale, codes = np.sqrt(data["w"].to_numpy()), pd.factorize(data["firm"])[0]
    x, y = fit.model.exog * scale[:, None], fit.model.endog * scale
    solver = np.linalg.pinv(x)

    def statistic(y):
        scores = np.bincount(codes, row @ solver * (y - x @ (solver @ y)))
        return abs(row @ solver @ y - null) / np.linalg.norm(scores)

    along = solver @ solver.T @ row
    fitted = x @ (solver @ y - along * (row @ solver @ y - null) / (row @ along))
    patterns = product(values, repeat=codes.max() + 1)
    draws = [statistic(fitted + np.array(signs)[codes] * (y - fitted)) for signs in patterns]
    return np.mean(np.array(draws) >= statistic(y) * (1 - 1e-10))


@pytest.mark.parametrize("name", ["weighted", "gaussian", "weighted_dummies"])
def test_the_wild_bootstrap_equals_refitting(name):
    fit = fit_of(name, "cluster")
    row = np.r_[np.zeros(len(fit.params) - 2), -1, 1]
    found = fit.wild_bootstrap("capital - value = 0.03")
    assert found.reps == 2**11
    assert found.pvalue == refitted_pvalue(fit, GAPS, row, 0.03, [-1, 1])
    for limit, outwards in zip(found.conf_int(0.1), (-1e-6, 1e-6), strict=True):
        assert refitted_pvalue(fit, GAPS, row, limit - outwards, [-1, 1]) > 0.1
        assert refitted_pvalue(fit, GAPS, row, limit + outwards, [-1, 1]) <= 0.1


def test_webbs_signs_give_an_interval_where_rademachers_cannot():
    data = GAPS[GAPS.index < 80]
    fit, signs = fit_of("weighted", "cluster", data), np.sqrt([0.5, 1, 1.5])
    webb = fit.wild_bootstrap("capital = 0.1", weights="webb")
    assert webb.pvalue == refitted_pvalue(fit, data, np.eye(3)[2], 0.1, [*signs, *-signs])
    assert np.isfinite(webb.conf_int()).all()
    assert fit.wild_bootstrap("capital = 0").conf_int() == (-np.inf, np.inf)


def test_drawn_signs_follow_the_seed():
    fit = fit_of("ols", "cluster")
    first, again, other = (fit.wild_bootstrap("capital = 0.1", 2000, seed) for seed in (1, 1, 2))
    assert first.conf_int() == again.conf_int() != other.conf_int()
    assert first.pvalue == pytest.approx(fit.wild_bootstrap("capital = 0.1").pvalue, abs=0.04)
    assert "2,000 replications" in repr(first)


def test_the_wild_bootstrap_takes_chunks_copies_and_cr2_fits():
    expected = fit_of("weighted", "cluster", repeated(GAPS)).wild_bootstrap("capital = 0.1")
    for kind, data in (("CR2", GAPS), ("cluster", as_dask(cut(GAPS)))):
        fit = fit_of("weighted", kind, data, freq_weights="copies")
        found = fit.wild_bootstrap("capital = 0.1")
        close([found.pvalue, *found.conf_int()], [expected.pvalue, *expected.conf_int()])


def test_the_wild_bootstrap_says_what_it_needs():
    fit = fit_of("ols", "cluster")
    with pytest.warns(fr.DataWarning, match="rests on one cluster"):
        means = fr.ols("invest ~ 0 + firm", FIRMS).fit(cov_type="cluster", groups="firm")
    refusals = {
        "one column of groups": lambda: MODELS["ols"](GAPS).fit().wild_bootstrap("value"),
        "a linear model": lambda: fit_of("logit", "cluster").wild_bootstrap("value"),
        "one combination, not 2": lambda: fit.wild_bootstrap("value, capital"),
        "reps must be": lambda: fit.wild_bootstrap("value", reps=0),
        "weights must be": lambda: fit.wild_bootstrap("value", weights="mammen"),
        "has no test": lambda: means.wild_bootstrap("firm[IBM]"),
    }
    for text, call in refusals.items():
        with pytest.raises(fr.FormregError, match=text):
            call()


@pytest.mark.slow
def test_cr2_and_the_wild_bootstrap_hold_their_level_where_plain_clustering_does_not():
    random, trials = np.random.default_rng(0), 400
    groups = np.repeat(np.arange(10), [4, 6, 8, 10, 12, 14, 16, 20, 25, 35])
    rejected = np.zeros(3)
    for _ in range(trials):
        x = random.exponential(size=10)[groups] + 0.3 * random.normal(size=len(groups))
        y = 0.5 * random.normal(size=10)[groups] + random.normal(size=len(groups))
        fit = fr.ols("y ~ x", {"x": x, "y": y}).fit(cov_type="CR1", groups=groups)
        adjusted = fit.get_robustcov_results("CR2", groups=groups)
        found = [fit.pvalues["x"], adjusted.pvalues["x"], fit.wild_bootstrap("x = 0").pvalue]
        rejected += np.array(found) <= 0.05
    low, high = stats.binom.interval(0.999, trials, 0.05)
    assert rejected[0] > high
    assert low <= min(rejected[1:]) and max(rejected[1:]) <= high
