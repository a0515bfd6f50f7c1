"""Tables of counts. contract/test_invariance.py compares every model with its repeated rows."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold

import formreg as fr

CELLS = pd.DataFrame({"arm": list("aabbcc"), "well": [0, 1] * 3, "people": [7, 3, 5, 5, 2, 8]})


def fit_of(times):
    return fr.logit("well ~ arm", CELLS, freq_weights=CELLS["people"] * times).fit()


def test_copies_too_many_to_go_through_are_drawn():
    fit = fit_of(10**9)
    found = fit.cross_validate(4)
    assert found.folds["nobs"].sum() == 30 * 10**9
    np.testing.assert_allclose(found.folds["nobs"], 7.5e9, rtol=1e-3)
    auc = roc_auc_score(CELLS["well"], fit.predict(), sample_weight=CELLS["people"])
    assert found.metrics["auc"] == pytest.approx(auc, rel=1e-3)
    assert found.folds.equals(fit.cross_validate(4).folds)


def test_copies_that_cannot_be_shared_out_are_refused():
    with pytest.raises(fr.DataError, match="Pass a number of folds"):
        fit_of(10**6).cross_validate(KFold(3))
    with pytest.raises(fr.DataError, match="Pass groups="):
        fit_of(1e17).cross_validate()
