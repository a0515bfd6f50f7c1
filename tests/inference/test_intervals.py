import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from inference_cases import (
    birds,
    cached_fit,
    close,
    each_model,
    each_variant,
    each_weighting,
    fit_of,
    separated,
    written_out,
)
from scipy import special, stats
from statsmodels.tools.numdiff import approx_fprime

import formreg as fr


@each_variant
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1"])
def test_least_squares_equals_statsmodels(variant, cov_type):
    data, new = written_out(variant), written_out(variant).iloc[::40]
    model = smf.wls("mass ~ species + bill + depth", data, weights=data["w"])
    expected = model.fit(cov_type=cov_type, use_t=True).get_prediction(new, weights=new["w"])
    found = cached_fit("ols", variant).get_robustcov_results(cov_type).get_prediction(new)
    expected_frame = expected.summary_frame(0.1).set_axis(new.index)
    pd.testing.assert_frame_equal(found.summary_frame(0.1), expected_frame, rtol=1e-6)
    close(found.conf_int(obs=True), expected.conf_int(obs=True))


@each_variant
@pytest.mark.filterwarnings("ignore:cov_type not fully supported")
def test_logit_equals_statsmodels(variant):
    data, new = written_out(variant), birds().dropna().iloc[::40]
    model = smf.glm(
        "male ~ species + bill + depth", data, family=sm.families.Binomial(), var_weights=data["w"]
    )
    expected = model.fit(tol=1e-14).get_prediction(new).summary_frame(0.1)
    found = cached_fit("logit", variant).get_prediction(new).summary_frame(0.1)
    assert list(found) == ["predicted", "se", "ci_lower", "ci_upper"]
    close(found, expected)


@each_variant
def test_multinomial_intervals_are_the_delta_method_on_the_log_odds(variant):
    fit = cached_fit("mnlogit", variant).get_robustcov_results("cluster", groups="nest")
    new = birds().dropna().iloc[::60]
    x, covariance = fit.design_matrix(new).to_numpy(), fit.cov_params().fillna(0).to_numpy()

    def log_odds(stacked):
        scores = np.column_stack([np.zeros(len(x)), x @ stacked.reshape(2, -1).T])
        return special.logit(special.softmax(scores, axis=1)).ravel()

    stacked = fit.params.fillna(0).to_numpy().ravel("F")
    slopes = approx_fprime(stacked, log_odds, 1e-6, centered=True)
    margins = stats.norm.ppf(0.975) * np.sqrt((slopes @ covariance * slopes).sum(axis=1))
    found = fit.get_prediction(new).summary_frame()
    close(found["predicted"], fit.predict(new))
    close(found["ci_lower"], special.expit(log_odds(stacked) - margins))
    close(found["ci_upper"], special.expit(log_odds(stacked) + margins))


@pytest.mark.parametrize("model", ["logit", "mnlogit"])
def test_probability_intervals_stay_inside_the_unit_interval(model):
    new = birds().dropna().iloc[:5].assign(depth=[-1e5, -50, 17, 100, 1e5])
    frame = cached_fit(model).get_prediction(new).summary_frame(0.001)
    low, middle, high = (frame[name].to_numpy() for name in ("ci_lower", "predicted", "ci_upper"))
    assert ((low >= 0) & (low <= middle) & (middle <= high) & (high <= 1)).all()


@each_weighting
def test_no_data_means_the_fitted_rows(variant):
    fit = cached_fit("ols", variant)
    expected = fit.get_prediction(birds().dropna()).summary_frame()
    pd.testing.assert_frame_equal(fit.get_prediction().summary_frame(), expected)


def test_the_precision_of_a_new_response():
    fit, new = cached_fit("ols", "weights"), birds().dropna().iloc[:3]
    for data, weights, precision in [
        (new, None, new["w"]),
        (new, 4, 4),
        (new.drop(columns="w"), None, 1),
    ]:
        found = fit.get_prediction(data, weights=weights)
        margin = stats.t.ppf(0.975, fit.df_resid) * np.sqrt(found.se**2 + fit.scale / precision)
        close(found.conf_int(obs=True)["upper"], found.predicted + margin)


@each_model
def test_rows_without_a_prediction_are_nan(model):
    new = birds().iloc[:5]  # the fourth is incomplete
    new = new.assign(twice=new["twice"] + [0, 1, 0, 0, 0])
    with pytest.warns(fr.CollinearityWarning, match="not estimable"):
        frame = cached_fit(model, "aliased").get_prediction(new).summary_frame()
    assert frame.index.equals(new.index)
    assert frame.isna().mean(axis=1).tolist() == [0, 1, 0, 1, 0]


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0"])
def test_separation_leaves_the_separated_rows_open(cov_type):
    fit, data = separated(cov_type=cov_type)
    limits, rest = fit.get_prediction(data).conf_int(), data[data["g"] != "c"]
    expected = smf.logit("y ~ x + g", rest).fit(disp=0, cov_type=cov_type).get_prediction(rest)
    close(limits[:40], expected.conf_int())
    assert (limits[40:] == [0, 1]).all(axis=None)
    fit, data = separated(complete=True, cov_type=cov_type)
    assert (fit.get_prediction(data).conf_int() == [0, 1]).all(axis=None)


def test_refusals():
    prediction = fit_of("logit").get_prediction()
    with pytest.raises(fr.FormregError, match="obs=True needs a normal"):
        prediction.conf_int(obs=True)
    with pytest.raises(fr.FormregError, match="alpha"):
        prediction.summary_frame(95)
