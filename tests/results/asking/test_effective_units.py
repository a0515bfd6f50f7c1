"""What one unit alone informs has no bootstrap error, and takes no other's with it."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import formreg as fr

RANDOM, ROW = np.random.default_rng(0), np.arange(400)
DATA = pd.DataFrame({"x": RANDOM.normal(size=400), "y": RANDOM.normal(size=400), "g": ROW // 8})
DATA = DATA.assign(row=1 * (ROW == 0), k=np.where(ROW == 0, "z", np.where(ROW % 2, "a", "b")))


@pytest.mark.parametrize(
    ("term", "groups"), [("row", None), ("k", None), ("row", "g"), ("I(1 * (g == 0))", "g")]
)
def test_only_the_dummy_of_one_unit_has_no_error(term, groups):
    formula = f"y ~ x + {term}"
    with pytest.warns(fr.DataWarning):
        errors = fr.ols(formula, DATA).fit().bootstrap(reps=199, groups=groups).bse
    expected = smf.ols(formula, DATA).fit().bse
    assert list(errors.index[errors.isna()]) == [expected.idxmax()]
    assert_allclose(errors[["Intercept", "x"]], expected[["Intercept", "x"]], rtol=0.25)


def test_a_separated_fit_leaks_no_warning_of_numpy():
    random = np.random.default_rng(0)
    data = pd.DataFrame({"x": random.normal(size=30), "b": random.binomial(1, 0.5, 30)})
    data["s"] = data["b"] * (np.arange(30) < 8) * 1.0
    with warnings.catch_warnings(action="error"):
        warnings.simplefilter("ignore", fr.FormregWarning)
        drawn = fr.logit("b ~ x + s", data).fit().bootstrap(reps=99)
        assert "NaN" in str(drawn) and drawn.conf_int(method="bca").loc["s"].isna().all()
