"""glm against R's stored answers, which glm_answers.R makes, and on awkward input."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from inference_cases import close

import formreg as fr
from formreg.families import FAMILIES

R = json.loads((Path(__file__).parent / "glm_answers.json").read_text())
RESPONSES = {"binomial": "seen", "poisson": "visits"}
MODELS = [name for name in R if name.partition("-")[0] in FAMILIES]
TERMS = "health + diseases + deductible"

each_model = pytest.mark.parametrize("name", MODELS)
each_weighting = pytest.mark.parametrize("variant", ["plain", "weights"])


def hie():
    data = fr.datasets.load("randhie").iloc[::25]
    row = np.arange(len(data))
    return data.assign(
        years=1 + row % 5 / 4,
        w=1 + row % 3,
        site=row % 23,
        shift=row % 7 / 100,
        seen=(data["visits"] > 0).astype(int),
        cost=40 + 25 * data["visits"] + row % 11,
    )


@cache
def fit_of(name, variant):
    family, link = name.split("-")
    offset = (
        {"exposure": "years"} if link == "log" and family != "binomial" else {"offset": "shift"}
    )
    weights = "w" if variant == "weights" else None
    formula = f"{RESPONSES.get(family, 'cost')} ~ {TERMS}"
    return fr.glm(formula, hie(), family, link=link, weights=weights, **offset).fit()


@each_model
@each_weighting
def test_estimates_deviances_and_residuals(name, variant):
    fit, expected = fit_of(name, variant), R[name][variant]
    for member in ("params", "pvalues", "scale", "deviance", "null_deviance", "pearson_chi2"):
        close(getattr(fit, member), expected[member])
    for member in ("resid_deviance", "resid_pearson"):
        close(getattr(fit, member).iloc[:5], expected[member])


@each_model
@each_weighting
@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster"])
def test_standard_errors(name, variant, cov_type):
    groups = "site" if cov_type == "cluster" else None
    fit = fit_of(name, variant).get_robustcov_results(cov_type, groups=groups)
    close(fit.bse, R[name][variant]["errors"][cov_type])


@each_model
@each_weighting
def test_predictions_term_tests_and_effects(name, variant):
    fit, expected = fit_of(name, variant), R[name][variant]
    prediction = fit.get_prediction(hie().iloc[[2, 49, 399]])
    close(prediction.predicted_mean, expected["predicted"])
    close(prediction.se_mean, expected["se"])
    tests = fit.anova().iloc[:3]
    close(tests["F" if "F" in tests else "chi2"], expected["anova"])
    close(tests.iloc[:, -1], expected["anova_p"])
    effects = fit.marginal_effects().set_index("term")
    for term, values in expected["effects"].items():
        close(effects.loc[term, ["estimate", "std_error"]], values)
