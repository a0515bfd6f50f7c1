"""A frame stored row by row, against the same values stored column by column."""

import numpy as np
import pandas as pd
import pytest

import formreg as fr
from formreg.data.columns.row_major import LEAST_ROWS, side_by_side

ROWS = LEAST_ROWS + 1234


def cells():
    return np.random.default_rng(0).normal(5, 1, size=(ROWS, 7))


def frame_of(values):
    return pd.DataFrame(values, columns=[*"abcdef", "y"], copy=False)


def test_runs_are_the_columns_that_lie_side_by_side():
    values, other = cells(), cells()
    columns = [*values.T[[0]], values[:, 1], values[:, 2], None, *values.T[3:6], other[:, 6]]
    runs = dict(side_by_side(columns))
    assert list(runs) == [range(1, 3), range(4, 7)]
    assert np.array_equal(np.hstack(list(runs.values())), values[:, 1:6])


@pytest.mark.filterwarnings("ignore:Dropped")
@pytest.mark.parametrize("rows", [slice(None), slice(None, None, -1), slice(3, None)])
@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize(
    "formula", ["y ~ .", "y ~ c + b + a", "y ~ a + b * c + np.log(d**2) + e + f"]
)
def test_the_fit_is_the_same_to_the_last_digit(formula, gaps, rows):
    values = cells()[rows]
    values[::50, 2] = np.nan if gaps else 0
    by_row, by_column = frame_of(values), frame_of(np.asfortranarray(values))
    found, expected = (fr.ols(formula, frame).fit(cov_type="HC1") for frame in (by_row, by_column))
    assert found.tidy().equals(expected.tidy())
    assert found.predict(by_row).equals(expected.predict(by_column))


def test_an_infinity_is_named_and_an_edit_is_noticed():
    values = cells()
    fit = fr.ols("y ~ .", frame_of(values)).fit()
    assert len(fit.resid) == ROWS
    values[77, 3] = np.inf
    with pytest.raises(fr.DataError, match="'d'"):
        fit.get_robustcov_results("HC3")
    with pytest.raises(fr.DataError, match=r"d .*finite"):
        fr.ols("y ~ .", frame_of(values)).fit()
