import numpy as np
import pytest
from numerics_cases import fractions

from formreg.numerics.matrix.double_double import DoubleDouble, precise_product


def test_a_sum_loses_nothing():
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(2, 50)) * 10.0 ** rng.integers(-20, 20, (2, 50))
    total = DoubleDouble.sum(first, second)
    exact = fractions(first) + fractions(second)
    assert (fractions(total.high) + fractions(total.low) == exact).all()


@pytest.mark.parametrize("shared", [1, 7, 500])
def test_a_product_has_38_more_bits_in_any_units(shared):
    rng = np.random.default_rng(shared)
    units = 10.0 ** rng.integers(-12, 12, shared)
    left, right = (
        rng.normal(size=(3, shared)) / units,
        rng.normal(size=(shared, 2)) * units[:, None],
    )
    product = precise_product(left, right)
    error = fractions(product.high) + fractions(product.low) - fractions(left) @ fractions(right)
    assert (np.abs(error.astype(float)) <= 2.0 ** -(52 + 38) * (np.abs(left) @ np.abs(right))).all()
