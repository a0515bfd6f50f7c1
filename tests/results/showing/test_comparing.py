"""An effect against a reference has the differences or the ratios of the predictions."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from smooth_fits import DATA, MODELS, fitted

import formreg as fr
from formreg.results.showing.effect_plot import effect_plot
from formreg.results.view import view_of

HELD = {"z": 0.5, "g": "b", "w": 2.0, "near": 1.0}


def drawn(fit, by=None, **options):
    return effect_plot(view_of(fit), "x", by, **{"reference": 20} | options)[0]


@pytest.mark.parametrize(
    ("model", "response", "back"), [("ols", "y", np.asarray), ("logit", "event", np.exp)]
)
def test_limits_are_statsmodels_contrasts_within_each_level(model, response, back):
    formula = f"{response} ~ (x + I(x**2)) * g + z"
    plot = drawn(getattr(fr, model)(formula, DATA).fit(), "g")
    theirs = getattr(smf, model)(formula, DATA).fit(**({"disp": 0} if model == "logit" else {}))
    away = plot.along != 20
    for level, values in enumerate(plot.values[0]):
        linear, square = plot.along[away] - 20, plot.along[away] ** 2 - 400
        gaps = {"x": linear, "I(x ** 2)": square}
        gaps |= {f"{name}:g[T.b]": gap * level for name, gap in gaps.items()}
        test = theirs.t_test(
            np.column_stack([gaps.get(n, 0 * linear) for n in theirs.params.index])
        )
        assert_allclose(values[away], back(np.c_[test.effect, test.conf_int()]), rtol=1e-6)
        assert (values[~away] == back(0)).all()


@pytest.mark.parametrize("name", MODELS)
def test_every_model_with_a_smooth(name):
    fit = fitted(name)
    held = {key: value for key, value in HELD.items() if key in view_of(fit).design.readers}
    plot = drawn(fit, at=held)
    which = "mean" if name in ("zeros", "tobit") else "linear"
    view = view_of(fit).predicting(which) if name != "ordinal" else view_of(fit)
    plain = effect_plot(view, "x", at=held | {"x": plot.along})[0].values[0, 0, :, 0]
    if name == "ordinal":
        plain = np.log(1 / plain - 1)
    elif name == "zeros":
        plain = np.log(plain)
    gaps = plain - plain[plot.along == 20]
    assert plot.ratios == (name not in ("ols", "alone", "varying", "surface", "tobit", "mixedlm"))
    assert_allclose(plot.values[0, 0, :, 0], np.exp(gaps) if plot.ratios else gaps, atol=1e-9)
    assert ((np.ptp(plot.values[0, 0], axis=1) > 0) == (plot.along != 20)).all()


def test_averages_and_curved_links_have_the_errors_of_marginal_effects():
    fit, at = fr.probit("event ~ ns(x, df=3)", DATA).fit(), {"x": [10, 30]}
    effect = fit.marginal_effects(variables={"x": [20, 30]})
    expected = effect[["estimate", "conf_low", "conf_high"]].to_numpy()[0]
    for averaged in (None, view_of(fit).postestimation("")):
        assert_allclose(drawn(fit, at=at, fitted=averaged).values[0, 0, -1], expected)


@pytest.mark.parametrize("name", ["coxph alone", "survreg"])
def test_a_chance_of_survival_is_compared_by_its_difference(name):
    at = {"z": 0} if name == "survreg" else {}
    ax = fitted(name).plot_effect("x", times=1, reference=20, at=at, ax=Figure().subplots())
    x, y = ax.lines[0].get_data()
    chances = np.ravel(fitted(name).predict({"x": x, **at}, times=1))
    assert_allclose(y, chances - chances[x == 20], atol=1e-12)
    assert ax.get_ylabel() == "Difference in survival probability"


@pytest.mark.parametrize(
    ("variable", "options", "message"),
    [
        ("x", {"reference": [1, 2]}, "one value"),
        ("x", {"reference": "20"}, "must be a number"),
        ("g", {"reference": "c"}, "must be one of"),
        ("x", {"reference": 20, "points": True}, "Give one"),
    ],
)
def test_a_bad_reference(variable, options, message):
    with pytest.raises(fr.FormregError, match=message):
        fitted("ols").plot_effect(variable, **options)


def test_a_reference_beyond_the_data_warns():
    with pytest.warns(fr.ExtrapolationWarning):
        fitted("ols").plot_effect("x", reference=60, ax=Figure().subplots())
