"""The bootstrap, against resampling written out by hand and SciPy's intervals."""

import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from inference_cases import close
from panels import panel
from scipy import stats

import formreg as fr
from formreg.fitting.fit import Fit

DATA = panel(20, 4, kept=1).sort_index()


def drawn(count, reps, seed=0):
    random = np.random.default_rng(seed)
    return [np.sort(random.integers(count, size=count)) for _ in range(reps)]


def test_the_draws_are_fits_to_resampled_rows():
    fit = fr.logit("flag ~ x + g", DATA).fit(cov_type="HC1")
    peers = [
        smf.logit("flag ~ x + g", DATA.iloc[rows]).fit(disp=0, cov_type="HC0")
        for rows in drawn(100, 5, 3)
    ]
    close(fit.bootstrap(reps=5, seed=3).draws, [peer.params for peer in peers])
    errors = fit.bootstrap(lambda refit: refit.bse["x"], 5, seed=3)
    close(errors.draws, [peer.bse["x"] * np.sqrt(100 / 96) for peer in peers])
    assert errors.bse == pytest.approx(np.std(errors.draws, ddof=1)) and errors.failed == 0


def test_a_group_drawn_twice_is_two_levels():
    fit = fr.feols("y ~ x | worker + year", DATA).fit(cov_type="cluster", groups="worker")
    found = fit.bootstrap(lambda refit: pd.Series([*refit.params, *refit.bse, refit.df_resid]), 4)
    for row, workers in zip(found.draws.to_numpy(), drawn(20, 4), strict=True):
        parts = [DATA[DATA["worker"] == w].assign(worker=new) for new, w in enumerate(workers)]
        peer = fr.feols("y ~ x | worker + year", pd.concat(parts, ignore_index=True))
        peer = peer.fit(cov_type="cluster", groups="worker")
        close(row, [*peer.params, *peer.bse, peer.df_resid])


def test_the_intervals_are_scipys():
    values = np.random.default_rng(1).exponential(size=25)
    found = fr.ols("y ~ 1", pd.DataFrame({"y": values})).fit().bootstrap(reps=60)
    draws = SimpleNamespace(bootstrap_distribution=found.draws["Intercept"].to_numpy())
    for method in ("percentile", "bca"):
        options = {"n_resamples": 0, "bootstrap_result": draws, "confidence_level": 0.8}
        expected = stats.bootstrap((values,), np.mean, method=method, **options)
        for copy in (found, pickle.loads(pickle.dumps(found))):
            close(copy.conf_int(0.2, method), expected.confidence_interval)


def test_frequency_weights_are_resampled_as_rows():
    table = pd.DataFrame({"y": [0.0, 1.0, 5.0], "n": [600, 300, 100]})
    fit = fr.ols("y ~ 1", table, freq_weights="n").fit()
    found = fit.bootstrap(reps=200)
    close(found.bse, fit.bse, 0.15)
    gaps = np.repeat(table["y"], table["n"]) - 0.8
    close(found._acceleration, (gaps**3).sum() / 6 / (gaps**2).sum() ** 1.5)


def test_a_resample_that_lacks_a_level_keeps_what_it_can_estimate():
    data = DATA.assign(g=np.where(DATA.index < 2, "a", np.where(DATA["u"] > 0, "b", "c")))
    fit, lacking = fr.ols("y ~ g + x", data).fit(), [rows[0] >= 2 for rows in drawn(100, 30)]
    for statistic in (None, lambda refit: refit.params):
        with pytest.warns(fr.DataWarning, match="no value of|no interval for"):
            found = fit.bootstrap(statistic, reps=30)
        # Without the reference level, the others' coefficients would compare with another.
        assert list(found.draws["g[T.b]"].isna()) == lacking and found.failed == 0
        peers = [smf.ols("y ~ g + x", data.iloc[rows]).fit() for rows in drawn(100, 30)]
        close(found.draws["x"], [peer.params["x"] for peer in peers])
        assert list(found.conf_int()[0].notna()) == [False, False, False, True]


def test_a_column_that_the_fit_left_out_costs_a_resample_nothing():
    data = DATA.assign(rare=DATA.index < 2)
    with pytest.warns(fr.CollinearityWarning):
        fits = [fr.ols(f"y ~ {terms} + rare", data).fit() for terms in ("x", "x + I(2 * x)")]
    with pytest.warns(fr.DataWarning, match="rare"):
        plain, aliased = (fit.bootstrap(reps=30).draws for fit in fits)
    close(aliased[plain.columns], plain)
    assert plain["x"].notna().all() and plain["rare[T.True]"].isna().any()


def test_a_coefficient_that_diverges_is_infinite_and_its_predictions_are_kept():
    data = pd.DataFrame({"x": np.arange(12.0), "y": [0, 0, 0, 1, 0, 0, 1, 0, 1, 1, 1, 1]})
    fit = fr.logit("y ~ x", data).fit()
    ends = [data.iloc[rows].groupby("y")["x"].agg(["min", "max"]) for rows in drawn(12, 15)]
    separated = [end["max"][0] < end["min"][1] for end in ends]
    for statistic in (None, lambda refit: refit.params):
        with pytest.warns(fr.DataWarning, match="is infinite"):
            found = fit.bootstrap(statistic, reps=15)
        assert list(found.draws["x"] == np.inf) == separated and np.isnan(found.bse["x"])
        low, high = found.conf_int(method="percentile").loc["x"]
        assert 0 < low < high == np.inf
    assert list(fit.bootstrap(lambda refit: refit.metrics["auc"], 15).draws == 1) == separated


def test_a_separated_fit_has_intervals_only_for_its_finite_coefficients():
    data = DATA.assign(sure=DATA["flag"].astype(bool) & (DATA["u"] > 0))
    with pytest.warns(fr.SeparationWarning):
        fit = fr.logit("flag ~ x + sure", data).fit()
    with pytest.warns(fr.DataWarning, match="fit itself is separated"):
        found = fit.bootstrap(reps=5)
    assert list(found.conf_int()[0].notna()) == [True, False, True]


def test_a_lasso_has_no_intervals_for_its_coefficients():
    fit = fr.lasso("y ~ x + u", DATA).fit(alpha=0.05)
    with pytest.warns(fr.DataWarning, match="penalty shrinks"):
        whole = fit.bootstrap(reps=20)
        some = fit.bootstrap(lambda f: {"x": np.exp(f.params["x"]), "r2": f.metrics["r2"]}, 20)
    assert whole.conf_int(method="percentile").isna().all(axis=None) and whole.bse["x"] > 0
    assert list(some.conf_int()[0].notna()) == [False, True]


def test_weak_instruments_have_no_intervals():
    data = DATA.assign(z=np.random.default_rng(0).normal(size=100))
    with pytest.warns(fr.DataWarning, match="eak"):
        fit = fr.feols("y ~ 1 | x ~ z", data).fit()
    with pytest.warns(fr.DataWarning, match="instruments are weak"):
        assert fit.bootstrap(reps=5).tidy().iloc[:, 1:].isna().all(axis=None)


def test_few_units_expand_the_percentiles_and_fewer_withhold_them():
    def of_mean(count):
        values = np.random.default_rng(1).normal(size=count)
        return fr.ols("y ~ 1", pd.DataFrame({"y": values})).fit().bootstrap(reps=400)

    ten, many = of_mean(10), of_mean(40)
    tail = stats.norm.cdf(stats.t.ppf(0.025, 9) * np.sqrt(10 / 9))
    close(ten.conf_int(), np.quantile(ten.draws, [tail, 1 - tail]))
    assert "expanded" in ten.tidy().attrs["notes"][1]
    close(many.conf_int(), many.conf_int(method="percentile"))
    with pytest.warns(fr.DataWarning, match="fewer than 5"):
        assert of_mean(4).conf_int().isna().all(axis=None)


def test_a_few_treated_groups_are_few_units_however_many_there_are():
    g = np.arange(50).repeat(3)
    data = pd.DataFrame({"g": g, "d": (g < 4) * 1, "y": np.random.default_rng(0).normal(size=150)})
    fit = fr.ols("y ~ d", data).fit()
    with pytest.warns(fr.DataWarning, match="no value of 'statistic'|fewer than 5|not be fitted"):
        found = fit.bootstrap(lambda refit: 2 * refit.params["d"], 100, "g")
    close(found._units, 1 / (4 * (0.92 / 4) ** 2 + 46 * (0.08 / 46) ** 2), 1e-5)
    assert np.isnan(found.conf_int()).all()


def test_refits_choose_a_covariance_only_for_a_statistic_that_reads_it(monkeypatch):
    fit = fr.ols("y ~ x", DATA).fit(cov_type="HC3")
    found = fit.bootstrap(lambda refit: refit.pvalues["x"] < 0.05 and refit.cov_type == "HC3", 3)
    assert (found.draws == 1).all()
    monkeypatch.setattr(Fit, "with_covariance", None)
    assert fit.bootstrap(lambda refit: refit.marginal_effects()["estimate"], 3).failed == 0


def test_dependent_rows_are_not_drawn_one_by_one():
    fit = fr.ols("y ~ x", DATA).fit(cov_type="HAC")
    with pytest.raises(fr.FormregError, match="groups="):
        fit.bootstrap()
    assert len(fit.bootstrap(reps=3, groups="worker").draws) == 3


def test_a_statistic_may_be_a_dict_but_must_give_numbers():
    fit = fr.ols("y ~ x", DATA).fit()
    found = fit.bootstrap(lambda refit: {"slope": refit.params["x"]}, reps=3)
    close(found.draws["slope"], fit.bootstrap(reps=3).draws["x"])
    for statistic in (lambda refit: None, lambda refit: refit.tidy()):
        with pytest.raises(fr.FormregError, match="statistic must give"):
            fit.bootstrap(statistic)
