import numpy as np
import pytest
from scipy import integrate, stats

from formreg.numerics.chi_squares import weighted_tail


@pytest.mark.parametrize("count", [1, 2, 5, 60])
@pytest.mark.parametrize("statistic", [1e-6, 0.3, 4, 70, 900])
def test_equal_weights_give_chi_squared_and_f(count, statistic):
    weights = np.full(count, 3.0)
    found = [weighted_tail(3 * statistic, weights, df) for df in (None, 2.5, 200)]
    by_f = [stats.f.sf(statistic / count, count, df) for df in (2.5, 200)]
    assert found == pytest.approx([stats.chi2.sf(statistic, count), *by_f], rel=1e-7, abs=0)


@pytest.mark.parametrize("statistic", [0.01, 2, 40])
def test_two_weights_against_an_integral_over_the_angle(statistic):
    def tail(angle):
        return np.exp(-statistic / 2 / (1.1 * np.cos(angle) ** 2 + 0.2 * np.sin(angle) ** 2))

    expected = integrate.quad(tail, 0, np.pi / 2, epsabs=0)[0] * 2 / np.pi
    assert weighted_tail(statistic, np.array([1.1, 0.2])) == pytest.approx(expected, rel=1e-7)
