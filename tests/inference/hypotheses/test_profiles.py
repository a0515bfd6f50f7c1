import numpy as np
import pandas as pd
import pytest
from inference_cases import R, cached_fit, close, each_variant, fit_of, separated
from scipy import optimize, special, stats

import formreg as fr

DROP = stats.chi2.ppf(0.95, 1)


def log_limits(fit):
    return np.log(fit.odds_ratios("profile")[["conf_low", "conf_high"]].to_numpy())


def deviance_at(loss, best, column, value):
    """Twice the rise of the least loss when one coefficient is held at a value."""
    found = optimize.minimize(
        lambda rest: loss(np.insert(rest, column, value)),
        np.delete(best, column),
        jac="3-point",
        tol=1e-8,
    )
    return 2 * (found.fun - loss(best))


@each_variant
def test_profiles_equal_confint(variant):
    limits = log_limits(cached_fit("logit", variant))
    close(limits[:5], R["logit"]["plain" if variant == "aliased" else variant]["profile"])
    assert np.isnan(limits[5:]).all()


@pytest.mark.parametrize("model", ["logit", "mnlogit"])
def test_wald_odds_ratios_use_the_chosen_covariance(model):
    fit = fit_of(model, "both", cov_type="HC1")
    estimates, errors = (values.to_numpy().ravel("F") for values in (fit.params, fit.bse))
    expected = estimates[:, None] + np.outer(errors, stats.norm.ppf([0.5, 0.05, 0.95]))
    close(fit.odds_ratios(alpha=0.1), np.exp(expected))


@pytest.mark.parametrize("kind", [None, "weights", "freq_weights"])
def test_firth_profiles_the_penalised_likelihood(kind):
    data = separated()[1].assign(w=np.resize([1, 2, 3], 60) if kind else 1)
    fit = fr.logit("y ~ x + g", data, **{kind: "w"} if kind else {}).fit(
        method="firth", cov_type="nonrobust"
    )
    x, y, w, best = (np.asarray(v) for v in (fit.model.exog, data["y"], data["w"], fit.params))

    def loss(params):
        scores = x @ params
        information = x.T * (w * special.expit(scores) * special.expit(-scores)) @ x
        return w @ (np.logaddexp(0, scores) - y * scores) - np.linalg.slogdet(information)[1] / 2

    for column, limits in enumerate(log_limits(fit)):
        assert limits[0] < best[column] < limits[1]
        close([deviance_at(loss, best, column, limit) for limit in limits], [DROP, DROP])
    close(fit.anova().loc["x", "chi2"], deviance_at(loss, best, 3, 0.0))


def test_multinomial_profiles():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.normal(size=40), "y": rng.integers(3, size=40)})
    fit = fr.mnlogit("y ~ x", data).fit()
    x, y, best = np.asarray(fit.model.exog), data["y"].to_numpy(), fit.params.to_numpy().ravel("F")

    def loss(params):
        scores = np.column_stack([np.zeros(40), x @ params.reshape(2, 2).T])
        return -special.log_softmax(scores, axis=1)[np.arange(40), y].sum()

    for column, limits in enumerate(log_limits(fit)):
        close([deviance_at(loss, best, column, limit) for limit in limits], [DROP, DROP])


def test_separation_leaves_the_finite_profiles():
    fit, data = separated()
    limits = log_limits(fit)
    close(limits[[0, 1, 3]], log_limits(fr.logit("y ~ x + g", data[data["g"] != "c"]).fit()))
    assert np.isnan(limits[2]).all()


def test_refusals():
    with pytest.raises(fr.FormregError, match="cannot use the HC1"):
        fit_of("logit", cov_type="HC1").odds_ratios("profile")
    with pytest.raises(fr.FormregError, match="ci must be"):
        cached_fit("logit").odds_ratios("exact")


def test_a_firth_fits_odds_ratios_are_profiled_by_default(crime):
    fit = fr.logit("I(murder > 8) ~ poverty", crime).fit(method="firth")
    close(fit.odds_ratios(), fit.odds_ratios("profile"))
    assert not np.allclose(fit.odds_ratios(), fit.odds_ratios("wald"), rtol=0.01)
    assert "Wald's" in fit.tidy().attrs["notes"][0]
