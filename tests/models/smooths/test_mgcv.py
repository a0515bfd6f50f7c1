"""Smooths against `mgcv::gam(method="REML")` on real data."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import formreg as fr
from formreg.results.view import view_of

ANSWERS = json.loads(Path(__file__).with_name("mgcv_answers.json").read_text())
PENGUINS, ANES, OWLS, LUNG, GUNS = (
    fr.datasets.load(name).dropna() for name in ("penguins", "anes96", "owls", "lung", "guns")
)
PENGUINS = PENGUINS.assign(w=PENGUINS["year"] - 2006)
OWLS = OWLS.assign(hour=OWLS["arrival"] % 24)
MASS, CALLS, NEST = "body_mass_g ~ ", "calls ~ food + s(arrival)", " + (1 | nest)"
USUAL, BRESLOW = {"cov_type": "nonrobust"}, {"ties": "breslow"}
NB = {"family": "negative_binomial"}

CASES = {
    "gaussian": (fr.ols, MASS + "sex + s(flipper_length_mm) + s(bill_length_mm)", PENGUINS, {}, {}),
    "weighted": (fr.ols, MASS + "sex + s(bill_length_mm, k=20)", PENGUINS, {"weights": "w"}, {}),
    "by_factor": (fr.ols, MASS + "s(bill_depth_mm, by=species)", PENGUINS, {}, {}),
    "by_number": (
        fr.ols,
        MASS + "s(flipper_length_mm) + s(bill_length_mm, by=bill_depth_mm)",
        PENGUINS,
        {},
        {},
    ),
    "surface": (fr.ols, MASS + "sex + s(bill_length_mm, bill_depth_mm)", PENGUINS, {}, {}),
    "cyclic": (fr.ols, "calls ~ food + s(hour, bs='cc', bounds=(0, 24))", OWLS, {}, {}),
    "skewed": (fr.ols, "violent ~ s(prisoners) + s(population)", GUNS, {}, {}),
    "gamma": (
        fr.glm,
        MASS + "sex + s(bill_length_mm)",
        PENGUINS,
        {"family": "gamma", "link": "log"},
        {},
    ),
    "logit": (fr.logit, "vote ~ selfLR + s(age) + s(income) + s(logpopul)", ANES, {}, {}),
    "probit": (
        fr.glm,
        "vote ~ s(age) + s(ClinLR)",
        ANES,
        {"family": "binomial", "link": "probit"},
        {},
    ),
    "poisson": (fr.poisson, CALLS, OWLS, {}, USUAL),
    "quasipoisson": (fr.glm, CALLS, OWLS, {"family": "quasipoisson"}, USUAL),
    "negative_binomial": (fr.glm, CALLS, OWLS, NB, {}),
    "tweedie": (fr.glm, CALLS, OWLS, {"family": "tweedie", "power": 1.4}, {}),
    "ordinal": (fr.ordinal, "PID ~ educ + s(age) + s(income)", ANES, {}, {}),
    "cox": (fr.coxph, "Surv(days, died) ~ sex + s(age) + s(weight_loss)", LUNG, {}, BRESLOW),
    "mixed_gaussian": (fr.mixedlm, CALLS + NEST, OWLS, {}, {}),
    "mixed_poisson": (fr.mixedglm, CALLS + NEST, OWLS, {"family": "poisson"}, USUAL),
    "mixed_negative_binomial": (fr.mixedglm, CALLS + NEST, OWLS, NB, {}),
    "mixed_logit": (
        fr.mixedglm,
        "I(calls > 0) ~ food + s(arrival)" + NEST,
        OWLS,
        {"family": "binomial"},
        {},
    ),
    "mixed_ordinal": (fr.ordinal, "PID ~ s(age) + s(income) + (1 | selfLR)", ANES, {}, {}),
    "mixed_cox": (
        fr.coxph,
        "Surv(days, died) ~ sex + s(weight_loss) + (1 | centre)",
        LUNG,
        {},
        BRESLOW,
    ),
}

# These smooths share a straight line. mgcv leaves it to whichever its pivoting picks, so only the
# predictions are comparable.
OVERLAPPING = {
    "shared": "s(flipper_length_mm, by=species) + s(flipper_length_mm)",
    "beside_surface": "s(flipper_length_mm) + s(flipper_length_mm, bill_depth_mm)",
}


@cache
def fitted(name):
    model, formula, data, options, fit_options = CASES[name]
    return model(formula, data.sample(frac=1, random_state=0), **options).fit(**fit_options)


def linear(name):
    """The linear predictor of every 25th row, with its errors."""
    model, formula, data, options, _ = CASES[name]
    x, solved = model(formula, data, **options).exog[::25], view_of(fitted(name)).solved
    roots = x @ solved.covariance.root[: x.shape[1]]
    return x @ solved.values[: x.shape[1]], solved.covariance.errors(roots)


# With random effects in a family that is not normal, mgcv's coefficients are the joint mode with
# those effects, and ours maximise the likelihood that integrates them out.
MARGINAL = ("mixed_poisson", "mixed_negative_binomial", "mixed_logit", "mixed_ordinal")
# mgcv's errors take cutpoints as known, its dispersion is Fletcher's and not Pearson's, and it
# measures the size of a curve without allowing for random effects or a numeric `by`.
OTHER_ERRORS = (*MARGINAL, "ordinal", "quasipoisson", "tweedie")
OTHER_TESTS = (*OTHER_ERRORS, "by_number", "mixed_gaussian")


@pytest.mark.parametrize("name", CASES)
def test_effective_degrees_of_freedom(name):
    tolerance = 0.05 if name in MARGINAL else 1e-3
    assert_allclose(fitted(name).smooths["edf"], ANSWERS[name]["edf"], atol=tolerance)


@pytest.mark.parametrize("name", CASES)
def test_the_shape_of_the_predictions(name):
    gaps = linear(name)[0] - ANSWERS[name]["linear"]
    gaps = gaps - gaps.mean() * (name in MARGINAL or "ordinal" in name)
    assert np.abs(gaps / ANSWERS[name]["errors"]).max() < (0.2 if name in MARGINAL else 1e-3)


@pytest.mark.parametrize("name", [name for name in CASES if "ordinal" not in name])
def test_the_errors_of_predictions(name):
    tolerance = 0.06 if name in MARGINAL else 0.01 if name in OTHER_ERRORS else 2e-4
    assert_allclose(linear(name)[1], ANSWERS[name]["errors"], rtol=tolerance)


@pytest.mark.parametrize("name", OVERLAPPING)
def test_smooths_of_the_same_variable(name):
    fit, known = fr.ols(MASS + OVERLAPPING[name], PENGUINS).fit(), ANSWERS[name]
    found = fit.get_prediction(PENGUINS[::25]).summary_frame()
    assert np.abs((found["mean"] - known["linear"]) / known["errors"]).max() < 0.01
    assert_allclose(found["mean_se"], known["errors"], rtol=0.01)
    assert fit.smooths["edf"].sum() == pytest.approx(sum(known["edf"]), abs=0.01)


@pytest.mark.parametrize("name", CASES)
def test_woods_tests(name):
    smooths, known = fitted(name).smooths, ANSWERS[name]
    # mgcv's p-values are good to about 1e-5.
    tolerance = 2e-3 if name in OTHER_TESTS else 2e-5
    assert_allclose(smooths["p_value"], known["p_value"], rtol=1e-4, atol=tolerance)
    if name != "mixed_ordinal":  # its few groups call for F
        tolerance = 0.05 if name in OTHER_TESTS else 1e-4
        assert_allclose(smooths["statistic"], known["statistic"], rtol=tolerance, atol=1e-6)


@pytest.mark.parametrize("name", [n for n in CASES if n not in OTHER_ERRORS])
def test_params_hold_only_the_other_terms(name):
    assert_allclose(fitted(name).params, ANSWERS[name]["params"], rtol=1e-5)
    assert_allclose(fitted(name).bse, ANSWERS[name]["bse"], rtol=1e-4)


@pytest.mark.parametrize("name", ["gaussian", "logit", "poisson", "ordinal", "cox"])
def test_the_likelihood_leaves_out_the_penalty_and_the_criteria_count_what_is_effective(name):
    fit, known = fitted(name), ANSWERS[name]
    count = len(fit.params) + sum(known["edf"])
    assert fit.llf == pytest.approx(known["llf"][0], abs=1e-3)
    assert fit.aic == pytest.approx(2 * count - 2 * known["llf"][0], abs=3e-3)
