"""Spline bases. Knots are learned by patsy's or R's rules, and patsy or SciPy evaluates them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import patsy
import scipy

from formreg.base.errors import check_choice, check_count
from formreg.numerics.arrays import Floats, weighted
from formreg.numerics.sketch import Sketch, quantiles

MOST_DF = 1000


@dataclass(frozen=True)
class BSplineBasis:
    """`patsy.bs`, but beyond the knots it continues the end polynomials, as R does."""

    knots: Floats
    degree: int
    include_intercept: bool

    @property
    def width(self) -> int:
        return len(self.knots) - self.degree - 2 + self.include_intercept

    def apply(self, x: Floats) -> Floats:
        count = len(self.knots) - self.degree - 1
        # Inner knots that equal a boundary knot make empty intervals, whose basis functions are 0.
        low = int((self.knots == self.knots[0]).sum()) - self.degree - 1
        high = int((self.knots == self.knots[-1]).sum()) - self.degree - 1
        coefficients = np.eye(count)[low : count - high, count - self.width :]
        knots = self.knots[low : len(self.knots) - high]
        return np.asarray(scipy.interpolate.BSpline(knots, coefficients, self.degree)(x))


@dataclass(frozen=True)
class NaturalBasis:
    """R's `splines::ns`: cubic between the first and the last knot, and straight beyond them."""

    knots: Floats
    intercept: bool

    @property
    def width(self) -> int:
        return len(self.knots) - 1 + self.intercept

    def apply(self, x: Floats) -> Floats:
        spline, nearest = self._spline(), np.clip(x, self.knots[0], self.knots[-1])
        basis, beyond = spline(nearest), x != nearest
        basis[beyond] += (x - nearest)[beyond, None] * spline(nearest[beyond], nu=1)
        return np.asarray(basis)

    def _spline(self) -> scipy.interpolate.BSpline:
        """The combinations of cubic B-splines that have no curvature at either end."""
        knots = np.pad(self.knots, 3, mode="edge")
        kept = np.eye(len(knots) - 4)[:, int(not self.intercept) :]
        curvatures = scipy.interpolate.BSpline(knots, kept, 3)(self.knots[[0, -1]], nu=2)
        # Any basis of this null space gives the same fit. Householder's gives R's coefficients.
        null_space = np.linalg.qr(curvatures.T, mode="complete")[0][:, 2:]
        return scipy.interpolate.BSpline(knots, kept @ null_space, 3)


@dataclass(frozen=True)
class CubicBasis:
    """`patsy.cr`, or `patsy.cc` if it is cyclic."""

    knots: Floats
    cyclic: bool
    constraints: Floats | None

    @property
    def width(self) -> int:
        return len(self.knots) - self.cyclic - _count(self.constraints)

    def apply(self, x: Floats) -> Floats:
        basis = patsy.cc if self.cyclic else patsy.cr
        ends = {"lower_bound": self.knots[0], "upper_bound": self.knots[-1]}
        return np.asarray(basis(x, knots=self.knots[1:-1], constraints=self.constraints, **ends))


@dataclass(frozen=True)
class Tensor:
    """`patsy.te`."""

    size: int
    constraints: Floats | None

    @property
    def width(self) -> int:
        return self.size - _count(self.constraints)

    def apply(self, *bases: Floats) -> Floats:
        return np.asarray(patsy.te(*bases, constraints=self.constraints))


def single(values: list[Floats]) -> Floats:
    """The one column that a transform is given."""
    if values[0].ndim != 1:
        raise ValueError("its first argument must be a single column")
    return values[0]


def observe_distribution(values: list[Floats], counts: Floats | None, exact: bool) -> Sketch:
    x = single(values)
    return Sketch.of(x, weighted(np.ones((1, len(x))), counts), exact)


def observe_tensor(
    values: list[Floats], counts: Floats | None, exact: bool
) -> tuple[Floats, float]:
    if np.prod([basis.size / len(basis) for basis in values]) > MOST_DF:
        raise ValueError(f"it would have more than {MOST_DF} columns")
    total = weighted(np.asarray(patsy.te(*values)).T, counts).sum(axis=1)
    return total, float(len(values[0]) if counts is None else counts.sum())


def bs(
    sketch: Sketch,
    df: int | None = None,
    knots: Any = None,
    degree: int = 3,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
) -> BSplineBasis:
    """Learn a B-spline basis, with its inner knots at quantiles of the data."""
    check_count("degree", degree, 0)
    if degree > 20:
        raise ValueError("the degree can be at most 20")
    probabilities = _knot_probabilities(df, knots, -degree - bool(include_intercept))
    inner = quantiles(sketch.points(), sketch.weights[0], probabilities) if knots is None else knots
    low, *inner, high = _with_ends(inner, sketch, lower_bound, upper_bound)
    all_knots = np.r_[[low] * (degree + 1), inner, [high] * (degree + 1)]
    return BSplineBasis(all_knots, int(degree), bool(include_intercept))


def ns(
    sketch: Sketch,
    df: int | None = None,
    knots: Any = None,
    intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
) -> NaturalBasis:
    """Learn a natural spline, with its inner knots at quantiles of the data within its bounds."""
    check_choice("intercept", intercept, (True, False))
    knots = None if knots is None else np.ravel(knots)
    probabilities = _knot_probabilities(df, knots, -1 - bool(intercept))
    if knots is None:
        low, high = _with_ends([], sketch, lower_bound, upper_bound)
        knots = _off_ends(_quantiles_within(sketch, low, high, probabilities), low, high)
    all_knots = _with_ends(knots, sketch, lower_bound, upper_bound)
    if np.isin(knots, all_knots[[0, -1]]).any():
        raise ValueError(
            f"its knots must lie strictly between the bounds, {all_knots[0]:g} and "
            f"{all_knots[-1]:g}; give other knots="
        )
    return NaturalBasis(all_knots, bool(intercept))


def cr(sketch: Sketch, *arguments: Any, **options: Any) -> CubicBasis:
    return _cubic(False, sketch, *arguments, **options)


def cc(sketch: Sketch, *arguments: Any, **options: Any) -> CubicBasis:
    return _cubic(True, sketch, *arguments, **options)


def te(sums: tuple[Floats, float], constraints: Any = None) -> Tensor:
    total, count = sums
    matrix = (total / count)[None] if _centred(constraints) else _constraint_matrix(constraints)
    return Tensor(len(total), matrix)


def _cubic(
    cyclic: bool,
    sketch: Sketch,
    df: int | None = None,
    knots: Any = None,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    constraints: Any = None,
) -> CubicBasis:
    """Learn a cubic regression spline, with its knots at quantiles of the distinct values."""
    centred, points = _centred(constraints), sketch.points()
    matrix = None if centred else _constraint_matrix(constraints)
    knots = None if knots is None else np.unique(knots)
    probabilities = _knot_probabilities(df, knots, cyclic + centred + _count(matrix) - 2)
    if knots is None:
        low, high = _with_ends([], sketch, lower_bound, upper_bound)
        inside = (low <= points) & (points <= high)
        # If the sketch has binned the values, a bin's row count estimates its distinct values.
        counts = sketch.weights[0] if sketch.dropped_bits else np.ones(len(points))
        knots = quantiles(points[inside], counts[inside], probabilities)
    all_knots = _with_ends(knots, sketch, lower_bound, upper_bound)
    if not np.diff(all_knots).all():
        raise ValueError("its knots are not distinct")
    if centred:
        basis = CubicBasis(all_knots, cyclic, None).apply(points)
        matrix = np.average(basis, 0, sketch.weights[0])[None]
    return CubicBasis(all_knots, cyclic, matrix)


def _knot_probabilities(df: int | None, knots: Any, extra: int) -> Floats:
    """The evenly spaced probabilities whose quantiles are the df + extra inner knots."""
    if df is None:
        if knots is None:
            raise ValueError("it needs df= or knots=")
        return np.empty(0)
    check_count("df", df, max(-extra, 1))
    if df > MOST_DF:
        raise ValueError(f"df can be at most {MOST_DF}")
    if knots is not None and len(knots) != df + extra:
        raise ValueError(f"df={df} implies {df + extra} knots, but {len(knots)} are given")
    return np.linspace(0, 1, df + extra + 2)[1:-1]


def _quantiles_within(sketch: Sketch, low: float, high: float, probabilities: Floats) -> Floats:
    points = sketch.points()
    if not (inside := (low <= points) & (points <= high)).any():
        raise ValueError(f"no value lies between the bounds, {low:g} and {high:g}")
    return quantiles(points[inside], sketch.weights[0][inside], probabilities)


def _off_ends(knots: Floats, low: float, high: float) -> Floats:
    """Move knots that tie with a bound an eighth of the way to the next knot, as R does."""
    for end in (low, high):
        if len(others := knots[knots != end]):
            nearest = others[np.abs(others - end).argmin()]
            knots = np.where(knots == end, end + (nearest - end) / 8, knots)
    return knots


def _with_ends(inner: Any, sketch: Sketch, low: float | None, high: float | None) -> Floats:
    low, high = sketch.span.low if low is None else low, sketch.span.high if high is None else high
    all_knots: Floats = np.r_[low, np.sort(np.asarray(inner, float).ravel()), high]
    if not (np.isfinite(all_knots).all() and low < high):
        raise ValueError(f"it needs a range of values, but they run from {low:g} to {high:g}")
    if (np.diff(all_knots) < 0).any():
        raise ValueError(f"a knot lies outside the range {low:g} to {high:g}; set the bounds")
    return all_knots


def _centred(constraints: Any) -> bool:
    return isinstance(constraints, str) and constraints == "center"


def _constraint_matrix(constraints: Any) -> Floats | None:
    return None if constraints is None else np.atleast_2d(np.asarray(constraints, float))


def _count(constraints: Floats | None) -> int:
    return 0 if constraints is None else len(constraints)
