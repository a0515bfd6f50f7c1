"""Fits by the full likelihood against the stored answers of R, which parts_answers.R makes."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from inference_cases import close

import formreg as fr

R = json.loads((Path(__file__).parent / "parts_answers.json").read_text())
CASES = R["cases"]
TOLERANCE = 1e-3  # of an estimate in standard errors, and relative for an error

pytestmark = pytest.mark.filterwarnings("ignore:The fit is singular")


def each_with(key):
    places = [at for at, case in enumerate(CASES) if key in case]
    names = [f"{at}-{CASES[at]['peer']}-{CASES[at]['family']}" for at in places]
    return pytest.mark.parametrize("at", places, ids=names)


def data_of(case):
    name = case["data"]
    return pd.DataFrame(R["data"][name]) if name in R["data"] else fr.datasets.load(name)


@cache
def fitted(at):
    case = CASES[at]
    texts = {
        key: case[key].replace("log(", "np.log(")
        for key in ("formula", "zero", "hurdle", "dispersion")
        if key in case
    }
    formula, data = texts.pop("formula"), data_of(case)
    if case["family"] == "tobit":
        return fr.tobit(formula, data, right=case.get("right")).fit()
    if case["family"] == "ordinal":
        return fr.ordinal(formula, data, link=case["link"]).fit(quadrature=case["nodes"])
    model = fr.mixedglm if "sd" in case else fr.glm
    return model(formula, data, case["family"], link=case["link"], **texts).fit()


def assert_agree(values, errors, expected):
    close(errors, expected[1], TOLERANCE, 1e-9)
    assert np.all(np.abs(np.subtract(values, expected[0])) <= TOLERANCE * np.array(errors) + 1e-9)


@each_with("params")
def test_the_estimates_and_the_likelihood(at):
    fit, case = fitted(at), CASES[at]
    expected = dict(case["params"])
    names = [
        name.replace("[T.", "").replace("]", "").replace("/", "|") for name in fit.params.index
    ]
    if "dispersion.Intercept" in expected.keys() - names:  # it is then reported as one value
        close(np.log(fit.family_params.iloc[0]), expected.pop("dispersion.Intercept")[0], 0, 1e-4)
    if "theta" in case:
        close(fit.theta, case["theta"], 1e-4)
    if case["family"] in ("student_t", "tweedie"):
        close(fit.family_params.iloc[-1], case["shape"], 1e-4)
    order = [names.index(name) for name in expected]
    assert fit.converged
    close(fit.llf, case["llf"], 0, 1e-5)
    if order:
        assert_agree(
            fit.params.iloc[order], fit.bse.iloc[order], np.transpose([*expected.values()])
        )


@each_with("sd")
def test_the_spreads_of_the_random_effects(at):
    expected = np.atleast_1d(CASES[at]["sd"])
    found = fitted(at).variance_components["sd"][: len(expected)]
    close(np.sort(found), np.sort(expected), TOLERANCE, 1e-4)


@each_with("fitted")
def test_the_fitted_means(at):
    close(fitted(at).fittedvalues[:4], CASES[at]["fitted"], 1e-4)


@each_with("predictions")
def test_each_kind_of_prediction_with_its_error(at):
    for which, expected in CASES[at]["predictions"].items():
        found = fitted(at).get_prediction(data_of(CASES[at])[:2], which=which)
        assert_agree(found.predicted_mean, found.se_mean, expected)


def assert_effect(at, expected, **options):
    [row] = fitted(at).marginal_effects(variables=CASES[at]["variable"], **options).itertuples()
    assert_agree(row.estimate, row.std_error, expected)


@each_with("effects")
def test_each_kind_of_average_effect_with_its_error(at):
    options = {"random": "zero"} if "sd" in CASES[at] else {}
    for which, expected in CASES[at]["effects"].items():
        assert_effect(at, expected, which=which, **options)


@each_with("average")
def test_the_effect_averaged_over_the_random_intercepts(at):
    assert_effect(at, CASES[at]["average"], random="average")
