"""Automatic differentiation, so that a formula for a density also gives its derivatives.

A jet is a value with its first and second derivatives. NumPy's arithmetic, and the functions in
`RULES`, carry those along by the chain rule. Anything else raises a TypeError.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from scipy import special

from formreg.numerics import stirling

Pair = tuple[int, int]


@dataclass(frozen=True, eq=False)
class Jet(NDArrayOperatorsMixin):
    """The derivatives are keyed by a variable's number, or by two in order. Zeros are left out.

    Each entry is a number or has a value for each row, so what is constant stays cheap.
    """

    value: Any
    first: Mapping[int, Any]
    second: Mapping[Pair, Any]

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if ufunc in COMPARISONS:
            return ufunc(*map(value_of, inputs))
        if ufunc not in RULES or method != "__call__" or options:
            return NotImplemented
        return RULES[ufunc](*inputs)

    def __array_function__(self, function: Any, types: Any, inputs: Any, options: Any) -> Any:
        return _where(*inputs) if function is np.where else NotImplemented

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise TypeError("A jet cannot become a plain array, which would lose its derivatives.")

    def __bool__(self) -> bool:
        raise TypeError("A jet is neither true nor false.")


def variable(value: Any, number: int) -> Jet:
    """What the derivatives under this number are taken in."""
    return Jet(value, {number: 1}, {})


def value_of(given: Any) -> Any:
    """The value of a jet, or a constant as it is."""
    return given.value if isinstance(given, Jet) else given


def has_jets(*given: Any) -> bool:
    """Whether any derivatives are wanted."""
    return any(isinstance(each, Jet) for each in given)


def as_jet(given: Any) -> Jet:
    """A constant is a jet whose derivatives are zero."""
    return given if isinstance(given, Jet) else Jet(given, {}, {})


def composed(
    value: Any, arguments: Sequence[Any], first: Sequence[Any], second: Mapping[Pair, Any]
) -> Jet:
    """The jet of a function, from its value and its own derivatives in its arguments."""
    jets, found = list(map(as_jet, arguments)), Jet(value, {}, {})
    for jet, slope in zip(jets, first, strict=True):
        for i, change in jet.first.items():
            _add(found.first, i, _times(slope, change))
        for pair, change in jet.second.items():
            _add(found.second, pair, _times(slope, change))
    for (a, b), curvature in second.items():
        for i, one in jets[a].first.items() if jets[b].first else ():
            half = _times(curvature, one)
            for j, other in jets[b].first.items():
                if a != b or i <= j:
                    # Two arguments that share a variable contribute in both orders.
                    term = _times(half, other) if a == b or i != j else 2 * half * other
                    _add(found.second, (min(i, j), max(i, j)), term)
    return found


def applied(function: Callable[[Any], Any], derivatives: Callable[..., Any], given: Any) -> Any:
    """A function of one argument. `derivatives` takes that and the value, and gives the two."""
    if not isinstance(given, Jet):
        return function(given)
    value = function(given.value)
    first, second = derivatives(given.value, value)
    return composed(value, [given], [first], {(0, 0): second})


def by_differences(function: Callable[..., Any], given: Sequence[Any], steps: Sequence[Any]) -> Jet:
    """The jet of any function, by central differences at two sizes of step."""
    values, places = list(map(value_of, given)), [k for k, v in enumerate(given) if has_jets(v)]
    centre = function(*values)

    def along(*moved: int) -> tuple[Any, Any]:
        """The slope and the curvature, per step, as these arguments move together."""
        far_low, low, high, far_high = (
            function(*(v + size * steps[k] if k in moved else v for k, v in enumerate(values)))
            for size in (-2, -1, 1, 2)
        )
        slope = (8 * (high - low) - (far_high - far_low)) / 12
        return slope, (16 * (high + low - 2 * centre) - (far_high + far_low - 2 * centre)) / 12

    own = {k: along(k) for k in places}
    second = {(k, k): own[k][1] / steps[k] ** 2 for k in places}
    for j, k in combinations(places, 2):
        second[j, k] = (along(j, k)[1] - own[j][1] - own[k][1]) / (2 * steps[j] * steps[k])
    first = [own[k][0] / steps[k] if k in own else 0 for k in range(len(given))]
    return composed(centre, given, first, second)


def stirling_error(z: Any) -> Any:
    """log Γ(z) less Stirling's formula for it."""
    return applied(stirling.stirling_error, lambda x, _: stirling.stirling_error_slopes(x), z)


def log_rising(z: Any, count: Any) -> Any:
    """log Γ(z + count) − log Γ(z) − count · log z, which keeps its digits however large z is."""
    errors = stirling_error(z + count) - stirling_error(z)
    return (z + (count - 0.5)) * np.log1p(count / z) - count + errors


def _times(first: Any, second: Any) -> Any:
    """A derivative is often the integer 1, and a product with that need not touch every row."""
    if type(first) is int and first == 1:
        return second
    return first if type(second) is int and second == 1 else first * second


def _add(totals: Any, key: Any, term: Any) -> None:
    totals[key] = totals[key] + term if key in totals else term


def _where(condition: Any, chosen: Any, otherwise: Any) -> Jet:
    a, b = as_jet(chosen), as_jet(otherwise)

    def merged(one: Mapping[Any, Any], other: Mapping[Any, Any]) -> dict[Any, Any]:
        return {k: np.where(condition, one.get(k, 0), other.get(k, 0)) for k in {**one, **other}}

    value = np.where(condition, a.value, b.value)
    return Jet(value, merged(a.first, b.first), merged(a.second, b.second))


def _sum(a: Any, b: Any) -> Jet:
    return composed(value_of(a) + value_of(b), [a, b], [1, 1], {})


def _difference(a: Any, b: Any) -> Jet:
    return composed(value_of(a) - value_of(b), [a, b], [1, -1], {})


def _product(a: Any, b: Any) -> Jet:
    x, y = value_of(a), value_of(b)
    return composed(x * y, [a, b], [y, x], {(0, 1): 1})


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(exponent, Jet):
        return np.exp(exponent * np.log(base))
    if np.ndim(exponent) == 0 and exponent == 2:  # which must hold at zero too
        return composed(base.value**2, [base], [2 * base.value], {(0, 0): 2})
    value = base.value**exponent
    slope = exponent * value / base.value
    return composed(value, [base], [slope], {(0, 0): (exponent - 1) * slope / base.value})


def _log_of_sum(a: Any, b: Any) -> Jet:
    """log(exp(a) + exp(b)). NumPy's own takes several times as long."""
    x, y = value_of(a), value_of(b)
    odds = np.exp(-np.abs(x - y))
    larger = 1 / (1 + odds)
    smaller = odds * larger
    shares, both = [np.where(w, larger, smaller) for w in (x > y, x <= y)], smaller * larger
    second = {(0, 0): both, (0, 1): -both, (1, 1): both}
    return composed(np.maximum(x, y) + np.log1p(odds), [a, b], shares, second)


def _of_log(x: Any) -> tuple[Any, Any]:
    slope = 1 / x
    return slope, -slope * slope


def _of_expit(x: Any, value: Any) -> tuple[Any, Any]:
    complement = special.expit(-x)
    return value * complement, value * complement * (complement - value)


def _of_ndtr(x: Any, _: Any) -> tuple[Any, Any]:
    density = np.exp(-x * x / 2) / np.sqrt(2 * np.pi)
    return density, -x * density


def _of_log_ndtr(x: Any, _: Any) -> tuple[Any, Any]:
    ratio = np.sqrt(2 / np.pi) / special.erfcx(-x / np.sqrt(2))  # density over probability
    return ratio, -np.clip(ratio * (ratio + x), 0, 1)


# The two derivatives of each function, from its argument and its value.
DERIVATIVES: dict[Any, Callable[[Any, Any], tuple[Any, Any]]] = {
    np.exp: lambda x, value: (value, value),
    np.expm1: lambda x, value: (np.exp(x),) * 2,
    np.log: lambda x, value: _of_log(x),
    np.log1p: lambda x, value: _of_log(1 + x),
    np.sqrt: lambda x, value: (0.5 / value, -0.25 / (x * value)),
    special.expit: _of_expit,
    special.ndtr: _of_ndtr,
    special.log_ndtr: _of_log_ndtr,
    special.gammaln: lambda x, value: stirling.log_gamma_slopes(x),
}
RULES: dict[Any, Callable[..., Any]] = {
    **{ufunc: partial(applied, ufunc, rule) for ufunc, rule in DERIVATIVES.items()},
    np.add: _sum,
    np.subtract: _difference,
    np.multiply: _product,
    np.true_divide: lambda a, b: _product(a, _power(b, -1.0) if has_jets(b) else 1 / b),
    np.negative: lambda a: _product(-1, a),
    np.power: _power,
    np.square: lambda a: _power(a, 2),
    np.logaddexp: _log_of_sum,
    special.betaln: lambda a, b: special.gammaln(a) + special.gammaln(b) - special.gammaln(a + b),
}
COMPARISONS = {np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal}
