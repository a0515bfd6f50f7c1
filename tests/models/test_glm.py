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


@pytest.mark.parametrize("factor", [1e-9, 1e12])
def test_the_units_of_the_response_change_only_the_intercept(factor):
    data = hie()
    fit, scaled = (fr.glm(f"I(visits * {k}) ~ {TERMS}", data, "poisson").fit() for k in (1, factor))
    assert scaled.converged
    close(scaled.params - fit.params, np.log(factor) * np.eye(6)[0], 1e-9, 1e-9)


def test_a_level_whose_counts_are_all_zero_is_separated():
    data = hie().assign(visits=lambda d: d["visits"].where(d["health"] != "poor", 0))
    with pytest.warns(fr.SeparationWarning, match=r"'health\[T.poor\]'"):
        fit = fr.glm(f"visits ~ {TERMS}", data, "poisson").fit()
    others = fr.glm(f"visits ~ {TERMS}", data[data["health"] != "poor"], "poisson").fit()
    assert not fit.converged and np.isnan(fit.bse["health[T.poor]"])
    close(fit.tidy().drop(3)[["estimate", "std_error"]], others.tidy()[["estimate", "std_error"]])


def test_negative_counts_are_counted():
    with pytest.raises(fr.DataError, match=f"{(hie()['visits'] == 0).sum()} rows.*zero or more"):
        fr.glm("I(visits - 1) ~ health", hie(), "poisson").fit()
