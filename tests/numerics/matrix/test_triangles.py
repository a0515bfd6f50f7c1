import numpy as np
from numerics_cases import assert_close

from formreg.numerics.matrix.triangles import Triangle, cholesky, forced_cholesky, skipping_cholesky

ROWS = np.random.default_rng(0).normal(size=(20, 4))


def test_merged_triangles_factor_all_the_rows():
    upper = (Triangle.of(ROWS[:2]) + Triangle.of(ROWS[2:])).upper
    assert_close(upper.T @ upper, ROWS.T @ ROWS, 1e-12)


def test_the_later_of_dependent_columns_is_skipped():
    columns = np.insert(ROWS, 2, ROWS[:, 0] - ROWS[:, 1], axis=1)
    factor, kept = skipping_cholesky(columns.T @ columns, 1e-9)
    assert kept.tolist() == [True, True, False, True, True]
    assert_close(factor.T @ factor, columns.T @ columns, 1e-12)


def test_a_singular_matrix_is_factored_with_the_least_change():
    singular = np.ones((3, 3))
    factor = forced_cholesky(singular)
    assert cholesky(singular) is None
    assert_close(factor.T @ factor, singular, 1e-14)
