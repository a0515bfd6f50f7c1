"""HAC and Driscoll-Kraay errors."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from covariance_cases import FIRMS, GAPS, MODELS, UNBALANCED, WITHOUT_LEVERAGE, R, close

import formreg as fr

ONE = FIRMS[FIRMS["firm"] == "US Steel"]


def hac(data, name="ols", **options):
    return MODELS[name](data).fit(cov_type="HAC", cov_kwds=options)


def driscoll_kraay(data, name="ols", **options):
    return MODELS[name](data).fit(cov_type="driscoll-kraay", cov_kwds={"time": "year"} | options)


@pytest.mark.parametrize("name", [name for name in R["series"] if name != "logit"])
def test_one_series_equals_sandwich(name):
    close(hac(ONE, name, maxlags=3).bse, R["series"][name]["plain"])
    close(hac(ONE, name, maxlags=3, use_correction=True).bse, R["series"][name]["corrected"])


@pytest.mark.parametrize("name", R["panel"])
def test_a_shuffled_panel_equals_sandwich(name):
    data, expected = FIRMS.sample(frac=1, random_state=0), R["panel"][name]
    close(hac(data, name, maxlags=3, time="year", panel="firm").bse, expected["hac"])
    close(driscoll_kraay(data, name, maxlags=3).bse, expected["driscoll_kraay"])


def test_a_panel_equals_plm():
    close(hac(FIRMS.sort_values("year"), maxlags=3, panel="firm").bse, R["plm"]["hac"])
    close(driscoll_kraay(FIRMS).bse, R["plm"]["default"])
    close(driscoll_kraay(UNBALANCED, maxlags=4).bse, R["plm"]["unbalanced"])


def test_several_classes_and_an_alpha_equal_statsmodels():
    for name in ("mnlogit", "negativebinomial"):
        fit = hac(FIRMS, name, maxlags=3)
        model, params = getattr(smf, name)(fit.formula, FIRMS), fit.params.to_numpy().ravel("F")
        model._transparams = False  # or it takes alpha for its logarithm
        changes = model.score_obs(params) @ np.linalg.inv(model.hessian(params))
        kernel = np.maximum(1 - abs(np.subtract.outer(*[np.arange(len(FIRMS))] * 2)) / 4, 0)
        close(fit.bse.to_numpy().ravel("F"), np.sqrt(np.diag(changes.T @ kernel @ changes)))


@pytest.mark.parametrize("name", WITHOUT_LEVERAGE)
def test_no_lags_give_hc0_and_clusters_of_periods(name):
    fit = hac(FIRMS, name, maxlags=0)
    close(fit.cov_params(), fit.get_robustcov_results("HC0").cov_params())
    by_year = fit.get_robustcov_results("CR1", groups="year").cov_params()
    close(driscoll_kraay(FIRMS, name, maxlags=0).cov_params(), by_year * 19 / 20)


def dates(frequency, start="2001-03-20", **options):
    return pd.date_range(start, periods=20, freq=frequency, **options)


TIMES = {
    "integers": pd.Index(np.arange(20) - 5),
    "floats": pd.Index(np.arange(20.0)),
    "reversed categories": pd.CategoricalIndex(range(20), categories=range(20)[::-1]),
    "days": dates("D"),
    "days across summer time": dates("D", tz="Europe/London"),
    "hours across summer time": dates("h", "2001-10-27 18:00", tz="Europe/London"),
    "weeks": dates("W"),
    "month ends": dates("ME"),
    "quarter starts": dates("QS"),
    "years": dates("YS"),
    "plain dates": pd.Index(dates("MS").date),
    "periods": dates("QS").to_period("Q"),
    "durations": pd.to_timedelta(np.arange(20) * 15, "min"),
}


@pytest.mark.parametrize("kind", TIMES)
def test_lags_follow_the_times_across_gaps(kind):
    data = GAPS.sample(frac=1, random_state=0)
    year, firm = data["year"].to_numpy(), data["firm"].to_numpy(object)
    time = TIMES[kind][year - 1935]
    fit = hac(data, maxlags=2, time=time, panel="firm")
    changes = np.linalg.pinv(fit.model.exog) * fit.resid.to_numpy()
    kernel = np.maximum(1 - abs(year - year[:, None]) / 3, 0)
    close(fit.cov_params(), changes @ (kernel * (firm == firm[:, None])) @ changes.T)
    close(driscoll_kraay(data, maxlags=2, time=time).cov_params(), changes @ kernel @ changes.T)


def test_the_default_lag_is_printed():
    assert "HAC (4 lags)" in str(hac(FIRMS).summary())
    close(hac(FIRMS).bse, hac(FIRMS, maxlags=4).bse)
    assert "driscoll-kraay (20 periods, 2 lags)" in str(driscoll_kraay(FIRMS).summary())
    assert driscoll_kraay(FIRMS).t_test("value").df_denom == 19


def test_times_with_no_neighbours_warn_and_need_lags_that_reach_them():
    with pytest.raises(fr.DataError, match=r"5 steps apart.*maxlags=5"):
        hac(ONE, maxlags=4, time=ONE["year"] * 5)
    with pytest.warns(fr.DataWarning, match="5 steps apart"):
        fit = hac(ONE, maxlags=9, time=ONE["year"] * 5)
    close(fit.bse, hac(ONE, maxlags=1, time=ONE["year"]).bse)


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"time": "year"}, "1935 is repeated. For several series"),
        ({"time": FIRMS["year"].clip(1936), "panel": "firm"}, "1936 is repeated in the panel Am"),
        ({"time": "firm"}, "whole numbers, dates or periods, not 'American Steel'"),
        ({"time": "value"}, "whole numbers, dates or periods, not 30.284"),
        ({"time": FIRMS["year"].iloc[1:]}, "`time` is missing in 1 fitted row"),
        ({"panel": "frim"}, "Did you mean 'firm'"),
        ({"maxlags": -1}, "maxlags must be a whole number"),
        ({"use_correction": "hac"}, "use_correction must be one of"),
        ({"groups": "firm"}, 'give "panel"'),
    ],
)
def test_bad_options_are_named(options, text):
    with pytest.raises(fr.FormregError, match=text):
        hac(FIRMS, **options)


def test_what_is_not_defined_is_refused():
    with pytest.raises(fr.FormregError, match="cannot take freq_weights"):
        MODELS["ols"](FIRMS, freq_weights="copies").fit(cov_type="HAC")
    with pytest.raises(fr.FormregError, match="need the times"):
        driscoll_kraay(FIRMS, time=None)
    with pytest.raises(fr.DataError, match="only one period"):
        driscoll_kraay(FIRMS[FIRMS["year"] == 1940])
    with pytest.raises(TypeError, match="only 'maxlags', 'time', not 'panel'"):
        driscoll_kraay(FIRMS, panel="firm")
