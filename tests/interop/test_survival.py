"""statsmodels' call for a Cox model, and other libraries' names."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import formreg as fr
from formreg.sklearn import FormulaRegressor
from tests.support.cohorts import LUNG

FORMULA, DIED = "days ~ age + ecog", LUNG["died"].to_numpy()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"status": "died", "ties": "efron"},
        {"status": DIED, "strata": LUNG["sex"].to_numpy(str), "offset": LUNG["shift"].to_numpy()},
        {"status": LUNG["died"], "entry": LUNG["days"].to_numpy() // 3 + 0.5},
        {"entry": LUNG["days"].to_numpy() // 3 + 0.5},
    ],
)
def test_the_call_gives_statsmodels_fit(options):
    before = LUNG.copy()
    ours, theirs = (library.phreg(FORMULA, LUNG, **options).fit() for library in (fr, smf))
    for name in ("params", "bse", "tvalues", "pvalues", "llf"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-6)
    assert LUNG.equals(before)


def test_the_baseline_and_the_residuals_have_statsmodels_shapes():
    ours, theirs = (library.phreg(FORMULA, LUNG, status=DIED).fit() for library in (fr, smf))
    assert_allclose(ours.schoenfeld_residuals, theirs.schoenfeld_residuals, atol=1e-6)
    assert_allclose(ours.baseline_cumulative_hazard, theirs.baseline_cumulative_hazard, 1e-6)
    values = (fit.baseline_cumulative_hazard_function[0]([1, 99.5, 2000]) for fit in (ours, theirs))
    assert_allclose(*values, 1e-6)


def test_groups_give_clustered_errors():
    ours = fr.phreg(FORMULA, LUNG, status=DIED).fit(groups=LUNG["centre"])
    same = fr.coxph("Surv(days, died) ~ age + ecog", LUNG)
    assert_allclose(ours.bse, same.fit(ties="breslow", cov_type="cluster", groups="centre").bse)


def test_a_status_of_the_wrong_length_is_refused():
    with pytest.raises(fr.DataError, match="status needs a value for each"):
        fr.phreg(FORMULA, LUNG, status=np.ones(3))


def test_other_names_get_hints():
    fit = fr.phreg(FORMULA, LUNG, status="died").fit()
    with pytest.raises(AttributeError, match="Use coxph"):
        _ = fr.CoxPHFitter
    with pytest.raises(AttributeError, match="times="):
        _ = fit.predict_survival_function
    with pytest.raises(TypeError, match="times="):
        fit.predict(pred_type="surv")
    with pytest.raises(TypeError, match="Surv"):
        fr.coxph("age", LUNG, duration_col="days")


@pytest.mark.parametrize("model", ["coxph", "finegray", "survreg", "clogit", "phreg", "survfit"])
def test_scikit_learn_refuses_these_models_by_name(model):
    with pytest.raises(fr.FormregError, match=f"This {model} model needs censored"):
        FormulaRegressor("age", model).fit(LUNG, LUNG["days"])
