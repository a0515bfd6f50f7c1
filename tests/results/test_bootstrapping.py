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


def test_a_resample_that_lacks_a_level_is_counted():
    data = DATA.assign(g=np.where(DATA.index < 2, "a", np.where(DATA["u"] > 0, "b", "c")))
    with pytest.warns(fr.DataWarning, match="of 30 resamples .* lacks a level"):
        found = fr.ols("y ~ g", data).fit().bootstrap(reps=30)
    assert list(found.draws.index) == [n for n, rows in enumerate(drawn(100, 30)) if rows[0] < 2]
    assert found.failed == 30 - len(found.draws) > 0


def test_a_resample_that_separates_is_counted():
    data = pd.DataFrame({"x": np.arange(12.0), "y": [0, 0, 0, 1, 0, 0, 1, 0, 1, 1, 1, 1]})
    with pytest.warns(fr.DataWarning, match="is separated"):
        found = fr.logit("y ~ x", data).fit().bootstrap(reps=15)
    ends = [data.iloc[rows].groupby("y")["x"].agg(["min", "max"]) for rows in drawn(12, 15)]
    assert found.failed == sum(end["max"][0] < end["min"][1] for end in ends)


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
