"""Automatic derivatives against differences, and against closed forms where those lose digits."""

import numpy as np
import pytest
from numerics_cases import assert_close
from scipy import special

from formreg.numerics import jets

A, B = np.array([0.3, 1.7, 4.0, 25.0]), np.array([2.0, 0.4, 4.0, 1.1])
FUNCTIONS = {
    **{f.__name__: lambda a, b, f=f: f(a * b / 9) for f in jets.DERIVATIVES},
    "arithmetic": lambda a, b: (2 - a) * (b + 1) / (a + b) - 3 / b + (-a) / 4,
    "shared": lambda a, b: (a * b) * (a + b) * a,
    "powers": lambda a, b: a**b + 2**b + a**-1.5 + np.square(a - b),
    "logaddexp": lambda a, b: np.logaddexp(a, b) + np.logaddexp(0, -a),
    "betaln": special.betaln,
    "where": lambda a, b: np.where(a > 1, a * b, np.where(b < 3, np.log(b), 1.0)),
    "stirling_error": lambda a, b: jets.stirling_error(a * b),
    "log_rising": lambda a, b: jets.log_rising(a / b, 3.0),
}


def variables(*values):
    return [jets.variable(value, at) for at, value in enumerate(values)]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_rule_agrees_with_differences(name):
    function = FUNCTIONS[name]
    found = function(*variables(A, B))
    expected = jets.by_differences(function, variables(A, B), [1e-3, 1e-3])
    assert_close(found.value, function(A, B), 1e-14)
    for own, other in ((found.first, expected.first), (found.second, expected.second)):
        for key in other:
            assert_close(own.get(key, 0) + 0 * A, other[key], 1e-6, 1e-7)


def test_differences_are_exact_for_a_polynomial():
    found = jets.by_differences(lambda a, b, c: c * a**3 * b, [*variables(A, B), 2.0], [0.1] * 3)
    assert_close([found.first[0], found.first[1]], [6 * A**2 * B, 2 * A**3], 1e-10)
    assert_close([found.second[0, 0], found.second[0, 1]], [12 * A * B, 6 * A**2], 1e-10)


def test_far_tails_keep_their_digits():
    [x] = variables(np.array([-1e3]))
    assert_close(special.log_ndtr(x).first[0], [1e3 + 1e-3], 1e-11)
    assert_close(special.expit(-x / 20).first[0], [-np.exp(-50) / 20], 1e-13)
    assert_close(np.logaddexp(0, -x).first[0], [-1], 1e-15)
    assert_close(jets.log_rising(1e9, 3.0), np.log1p(1e-9) + np.log1p(2e-9), 1e-6)


@pytest.mark.parametrize("function", [np.sin, np.asarray, np.sum, bool, special.erf])
def test_what_has_no_rule_never_drops_the_derivatives(function):
    with pytest.raises(TypeError):
        function(jets.variable(A, 0))
