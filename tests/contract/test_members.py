"""The contract: every model of the table, against every public member of any result.

Each member has one check in `checks`, and says which traits call for it. A model with such a trait
must agree with its oracle. Any other must refuse the member, and say why.
"""

import inspect

import numpy as np
import pytest
from checks.common import CHECKS, FOLDS, close
from checks.statistics import as_in_statsmodels
from model_table import CASES, TERMS, for_each, marks_of
from oracle import DATA, Oracle, fit_and_oracle
from timed_table import TIMED_CASES

import formreg as fr
from formreg.families import FAMILIES
from formreg.fitting.hints import find_borrowed

SLOW = ("report", "cv_results", "cross_validate", "marginal_effects", "bootstrap")


def has_member(case, member):
    traits = CHECKS[member][0]
    suits = len(case.classes) == 2 if traits == ["binary"] else any(map(case.has, traits))
    return suits or (member, case.name) == ("wild_bootstrap", "gaussian")


def checks_of(case):
    """Each check that suits the case, under its first member. One of several members runs once."""
    found = {}
    for member, (_, function) in CHECKS.items():
        if has_member(case, member):
            found.setdefault(member if function is as_in_statsmodels else function, member)
    for member in found.values():
        marks = [*marks_of(case), *[pytest.mark.slow] * (member in SLOW)]
        yield pytest.param(case, member, id=f"{case.name}-{member}", marks=marks)


@pytest.mark.parametrize(("case", "member"), [pair for case in CASES for pair in checks_of(case)])
def test_a_member_is_right(case, member, request):
    function = CHECKS[member][1]
    wanted = list(inspect.signature(function).parameters)[2:]
    function(*fit_and_oracle(case.name), *map(request.getfixturevalue, wanted))


@for_each()
def test_every_other_member_refuses_and_says_why(case):
    fit = fit_and_oracle(case.name)[0]
    for member in CHECKS:
        borrowed = find_borrowed("result", case.model.__name__, member)  # tests/interop has these
        if not (has_member(case, member) or borrowed):
            with pytest.raises(fr.FormregError, match=f"has no {member}, which needs [a-z]") as no:
                getattr(fit, member)
            assert isinstance(no.value, AttributeError)


def test_every_member_of_every_result_has_a_check():
    fits = (fit_and_oracle(case.name)[0] for case in CASES)
    assert {name for fit in fits for name in dir(fit) if name[0] != "_"} == set(CHECKS)


def test_every_family_is_in_the_table():
    families = {case.options["family"] for case in (*CASES, *TIMED_CASES) if case.model is fr.glm}
    assert families == set(FAMILIES)


@for_each()
@pytest.mark.slow
def test_an_offset_is_in_every_answer_or_is_refused(case):
    if not case.has("offset"):
        with pytest.raises(fr.FormulaError, match="offset needs"):
            case.fit(DATA, f"{TERMS} + offset(w)")
        return
    fit = case.fit(DATA, f"{TERMS} + offset(w)")
    if getattr(fit, "cov_type", "") == "pearson":  # the counts were not drawn with this offset
        fit = fit.get_robustcov_results("nonrobust")
    close(case.fit(DATA, offset="w").params, fit.params)
    if case.name == "ridge":  # scikit-learn takes no offset, so check the optimality conditions
        slopes, x = fit.params.to_numpy()[1:], fit.model.exog
        residuals = fit.model.endog - case.mean(x @ fit.params + DATA["w"].to_numpy())
        close(x.T @ residuals / len(x), np.r_[0, fit.alpha * x[:, 1:].var(axis=0) * slopes])
        return
    oracle = Oracle(case, alpha=getattr(fit, "alpha", None), offset="w")
    members = ["params", "predict", "resid", "metrics", "evaluate"]
    members += ["marginal_effects", "marginal_predictions", "bootstrap"]
    members += ["bse", "llf", "get_prediction"] * case.has("errors")
    members += ["anova"] * (case.has("errors") and case.name != "firth")
    members += ["deviance", "resid_deviance", "get_influence"] * case.has("deviance")
    members += ["llnull"] * case.has("likelihood") + ["rsquared"] * case.has("squares")
    for member in members:
        function = CHECKS[member][1]
        function(fit, oracle, *[member] * (function is as_in_statsmodels))
    found, training = fit.cross_validate(FOLDS), DATA[FOLDS > 0]
    alpha = getattr(case.fit(training, offset="w"), "alpha", None)
    other = Oracle(case, training, alpha, "w").population
    close(found.predictions[FOLDS == 0], other.mean(DATA[FOLDS == 0]))
