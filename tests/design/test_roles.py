"""Nothing that is built from an endogenous variable passes as exogenous."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import formreg as fr

RNG = np.random.default_rng(2)
DATA = pd.DataFrame(RNG.uniform(1, 2, (200, 4)), columns=["y", "x", "z", "d"])
DATA = DATA.assign(d=DATA["d"] + 3 * DATA["z"], g=np.arange(200) % 8)


@pytest.mark.parametrize(
    ("formula", "role"),
    [
        ("y ~ x + x:d | d ~ z", "a control"),
        ("y ~ I(d**2) | d ~ z", "a control"),
        ("y ~ d | np.log(d) ~ z", "a control"),
        ("y ~ i(g, d) | d ~ z", "a control"),
        ("y ~ x | d ~ z + z:d", "an instrument"),
        ("y ~ x + offset(d) | d ~ z", "an offset"),
        ("y ~ x | g[d] | d ~ z", "absorbed"),
    ],
)
def test_it_is_refused(formula, role):
    with pytest.raises(fr.FormulaError, match=f"endogenous too, and cannot be {role}"):
        fr.feols(formula, DATA).fit()


def test_so_is_an_offset_that_is_given_as_an_argument():
    with pytest.raises(fr.FormulaError, match="cannot be an offset"):
        fr.feols("y ~ x | d ~ z", DATA, offset="d").fit()


def test_the_advised_formulas_are_two_stage_least_squares():
    x, d, z = (DATA[name].to_numpy() for name in "xdz")
    columns, instruments = (np.c_[x**0, x, own, own * x] for own in (d, z))
    expected = np.linalg.solve(instruments.T @ columns, instruments.T @ DATA["y"])
    assert_allclose(fr.feols("y ~ x | d + d:x ~ z + z:x", DATA).fit().params, expected)
    moved = fr.feols("I(y - d) ~ x | d + d:x ~ z + z:x", DATA).fit()
    assert_allclose(moved.params, expected - [0, 0, 1, 0])
