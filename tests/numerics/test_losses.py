import numpy as np
import pytest
from numerics_cases import assert_close
from scipy import special

from formreg.numerics.losses import Logistic, Softmax, SquaredSigmoid, output_pairs

STEP = 1e-5
SHARES, CODES = np.array([0, 1, 0.3, 1, 0, 0.9]), np.array([0, 1, 2, 2, 1, 0])


@pytest.mark.parametrize(
    ("loss", "y"),
    [
        (Logistic(), SHARES),
        (SquaredSigmoid(), SHARES),
        (Softmax(3, 0), CODES),
        (Softmax(3, 1), CODES),
        (Softmax(3, None), CODES),
    ],
)
def test_derivatives_agree_with_finite_differences(loss, y):
    scores = 2 * np.random.default_rng(0).normal(size=(loss.outputs, len(y)))
    scores[:, 0] = 0  # where the logistic loss changes its branch
    _, slopes, bends = loss.derivatives(scores, y, True)
    for (first, second), bend in zip(output_pairs(loss.outputs), bends, strict=True):
        nudge = STEP * np.eye(loss.outputs)[:, [first]]
        up, down = (loss.derivatives(scores + sign * nudge, y, False) for sign in (1, -1))
        assert_close(slopes[first], (up[0] - down[0]) / (2 * STEP), 1e-7, 1e-10)
        assert_close(bend, (up[1] - down[1])[second] / (2 * STEP), 1e-7, 1e-10)


@pytest.mark.parametrize("loss", [Logistic(), Softmax(2, 0)])
def test_a_near_certain_row_keeps_its_digits(loss):
    value, slope, [bend] = loss.derivatives(np.array([[50.0]]), np.array([1]), True)
    assert_close([value, -slope[0], bend], np.full((3, 1), np.exp(-50)), 1e-14)


@pytest.mark.parametrize("loss", [Logistic(), Softmax(2, 0)])
def test_huge_scores_stay_finite_and_right(loss):
    scores, y = np.array([[-1e4, -1e4, 1e4, 1e4, 0.5]]), np.array([0, 1, 0, 1, 1])
    expected = special.log_softmax(np.vstack([np.zeros(5), scores]), axis=0)
    values, slopes, _ = loss.derivatives(scores, y, True)
    assert_close(loss.log_probabilities(scores), expected, 1e-14)
    assert_close(values, -expected[y, np.arange(5)], 1e-14)
    assert_close(slopes[0], np.exp(expected[1]) - y, 1e-14)
