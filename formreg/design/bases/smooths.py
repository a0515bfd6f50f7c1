"""The bases of `s()`: mgcv's cubic regression splines, alone or as a tensor product.

A spline's coefficients are first its values at the knots. They are then turned to the axes of its
penalty, so that the penalty is a weight on the square of each. The first axis is the constant,
which the model has already, and so it is left out.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from formreg.base.errors import check_choice, check_count
from formreg.design.bases.splines import observe_distribution
from formreg.numerics.arrays import Floats, Ints
from formreg.numerics.sketch import Sketch, quantiles
from formreg.numerics.threads import in_threads

KNOTS = {1: 10, 2: 5}  # on each margin, by the number of variables
MOST_COLUMNS = 400
CHUNK = 8000  # the rows that are evaluated together, within the processor's cache
STEPS = 100  # with fewer whole values, a cycle's last one is clearly a step short of its first


@dataclass(frozen=True)
class Margin:
    """A cubic spline of one variable. Beyond its knots it is straight, or repeats if cyclic."""

    knots: Floats
    cyclic: bool

    @property
    def size(self) -> int:
        return len(self.knots) - self.cyclic

    @property
    def axes(self) -> Floats:
        """The values at the knots of each column."""
        return self._parts[0]

    @property
    def roughness(self) -> Floats:
        """Each column's integral of its squared second derivative, over a range of length 1."""
        return self._parts[1]

    def columns(self, x: Floats) -> Floats:
        """(size, rows)."""
        return np.asarray(self._parts[2].T @ self._local(x))

    def means(self, x: Floats, weights: Floats) -> Floats:
        """Each column's weighted mean, over sorted values that lie within the knots."""
        ends = np.searchsorted(x, self.knots[1:-1])
        sums = np.zeros((2, len(self.knots)))
        for at, (own, counts) in enumerate(
            zip(np.split(x, ends), np.split(weights, ends), strict=True)
        ):
            after = (own - self.knots[at]) / (self.knots[at + 1] - self.knots[at])
            shares = _shares(after, self._places[at + 1] - self._places[at])
            sums[:, at : at + 2] += np.reshape([share @ counts for share in shares], (2, 2))
        return np.asarray(sums.ravel() @ self._parts[2] / weights.sum())

    @cached_property
    def _places(self) -> Floats:
        return np.asarray((self.knots - self.knots[0]) / np.ptp(self.knots))

    @cached_property
    def _parts(self) -> tuple[Floats, Floats, Floats]:
        """The axes, their roughness, and their values and then their curvatures at every knot."""
        gaps, size, count = np.diff(self._places), self.size, len(self.knots)
        at_knots = np.eye(size)[np.arange(count) % size]
        left, right = at_knots[:-1], at_knots[1:]
        # For the slope to be continuous at a knot, spread @ curvatures = bends @ values.
        bends = -(right - left).T / gaps @ (right - left)
        both = left + right
        spread = (both.T * gaps @ both + left.T * gaps @ left + right.T * gaps @ right) / 6
        bent = slice(None) if self.cyclic else slice(1, -1)  # a natural spline's ends are straight
        lower = np.linalg.cholesky(spread[bent, bent])
        root = np.linalg.solve(lower, bends[bent])
        straight = [np.ones(size)] + [self._places - self._places.mean()] * (not self.cyclic)
        _, sizes, wiggles = np.linalg.svd(root)
        rank = size - len(straight)
        axes = np.vstack([*(v / np.linalg.norm(v) for v in straight), wiggles[:rank][::-1]]).T
        # The sign of an axis is arbitrary, and a model file must find the same one on any machine.
        axes = axes * np.sign(np.cos(np.arange(size) ** 1.5) @ axes)
        curvatures = np.zeros((size, size))
        curvatures[bent, len(straight) :] = np.linalg.solve(lower.T, root @ axes[:, size - rank :])
        roughness = np.r_[np.zeros(len(straight)), sizes[:rank][::-1] ** 2]
        return axes, roughness, np.vstack([at_knots @ axes, at_knots @ curvatures])

    def _local(self, x: Floats) -> Floats:
        """The weight of each knot's value and curvature. A row has only four that are not zero."""
        places, count, rows = self._places, len(self.knots), len(x)
        x = (x - self.knots[0]) / np.ptp(self.knots)
        x = x % 1 if self.cyclic else x
        interval: Ints = (x >= places[1:-1, None]).sum(axis=0, dtype=np.int16).astype(np.intp)
        gap = np.diff(places).take(interval)
        shares = _shares((x - places.take(interval)) / gap, gap)
        local, first = np.zeros(2 * count * rows), interval * rows + np.arange(rows)
        for start, share in zip((0, 1, count, count + 1), shares, strict=True):
            local[start * rows :][first] = share
        return local.reshape(-1, rows)


@dataclass(frozen=True)
class SmoothBasis:
    """The products of its margins' columns, without the constant, and less their `means`."""

    margins: tuple[Margin, ...]
    means: Floats

    @property
    def width(self) -> int:
        return len(self.means)

    @property
    def penalties(self) -> Floats:
        """(margins, width): each column's roughness along each variable."""
        grids = np.meshgrid(*(margin.roughness for margin in self.margins), indexing="ij")
        return np.reshape(grids, (len(grids), -1))[:, 1:]

    def apply(self, *values: Floats) -> Floats:
        columns = np.empty((self.width, len(values[0])))

        def fill(start: int) -> None:
            rows = slice(start, start + CHUNK)
            each = (m.columns(x[rows]) for m, x in zip(self.margins, values, strict=True))
            np.subtract(reduce(_products, each)[1:], self.means[:, None], out=columns[:, rows])

        list(in_threads(fill, range(0, len(values[0]), CHUNK)))
        return columns.T

    def beyond(self, *values: Floats) -> int:
        """The number of rows outside the knots."""
        pairs = zip(self.margins, values, strict=True)
        flags = [(x < m.knots[0]) | (x > m.knots[-1]) for m, x in pairs if not m.cyclic]
        return int(np.count_nonzero(reduce(np.logical_or, flags))) if flags else 0

    def first_of_mgcv(self, means: Floats) -> Floats:
        """mgcv's first column as a mix of these, given their means over the rows.

        mgcv centres by a Householder reflection, and a sign in its tests depends on that column.
        """
        axes = reduce(np.kron, (margin.axes for margin in self.margins))
        normal = axes @ np.r_[axes[0, 0], means]
        normal[0] += np.copysign(np.linalg.norm(normal), normal[0])
        return np.asarray((axes[1] - 2 * normal[1] / (normal @ normal) * normal @ axes)[1:])


def observe(values: list[Floats], counts: Floats | None, exact: bool) -> tuple[Sketch, ...]:
    """The distribution of each variable."""
    return tuple(observe_distribution([x], counts, exact) for x in values)


def learn(
    sketches: tuple[Sketch, ...], k: Any = None, bs: Any = "cr", bounds: Any = None
) -> SmoothBasis:
    """Learn a smooth's knots. The products of two margins are centred by a later pass."""
    count = len(sketches)
    options = (
        _each("k", KNOTS[count] if k is None else k, count),
        _each("bs", bs, count),
        [bounds] if count == 1 else _each("bounds", bounds, count),
    )
    margins = tuple(map(_margin, sketches, *options))
    if (size := int(np.prod([margin.size for margin in margins]))) > MOST_COLUMNS:
        raise ValueError(f"it would have {size} columns, and can have {MOST_COLUMNS}; lower k")
    basis = SmoothBasis(margins, np.zeros(size - 1))
    if count > 1:
        return basis
    return replace(basis, means=margins[0].means(sketches[0].points(), sketches[0].weights[0])[1:])


def _each(name: str, given: Any, count: int) -> list[Any]:
    if not isinstance(given, list | tuple):
        return [given] * count
    if len(given) != count:
        raise ValueError(f"{name} must be one value, or have one for each variable")
    return list(given)


def _margin(sketch: Sketch, k: int, bs: str, bounds: Any) -> Margin:
    """The knots are at quantiles of the distinct values, and there are no more than of those."""
    check_choice("bs", bs, ("cr", "cc"))
    check_count("k", k, 3 + (bs == "cc"))
    points = sketch.points()
    if len(points) < 2:
        raise ValueError(f"a smooth needs a range of values, but every row has {points[0]:g}")
    # If the sketch has binned the values, a bin's row count estimates its distinct values.
    counts = sketch.weights[0] if sketch.dropped_bits else np.ones(len(points))
    if bounds is not None:
        points, counts = _with_bounds(points, counts, bounds)
    elif bs == "cc" and len(points) < STEPS and not (points % 1).any():
        raise ValueError(
            f"it would take {points[0]:g} and {points[-1]:g} for the same point of the cycle. Give "
            "its ends, such as bounds=(0.5, 12.5) for months or bounds=(0, 24) for hours"
        )
    if bs == "cc" and len(points) < 3:
        raise ValueError("a cycle needs more than two values")
    return Margin(quantiles(points, counts, np.linspace(0, 1, min(k, len(points)))), bs == "cc")


def _with_bounds(points: Floats, counts: Floats, bounds: Any) -> tuple[Floats, Floats]:
    if np.shape(bounds) != (2,) or not np.isfinite(bounds).all():
        raise ValueError("bounds must be (low, high), and of two variables a pair or None for each")
    low, high = bounds
    if points[0] < low or points[-1] > high:
        raise ValueError(f"the values run from {points[0]:g} to {points[-1]:g}, beyond the bounds")
    below, above = [low] * bool(low < points[0]), [high] * bool(high > points[-1])
    return np.r_[below, points, above], np.r_[[1] * len(below), counts, [1] * len(above)]


def _shares(after: Floats, gap: Any) -> tuple[Floats, ...]:
    """The weights of the values at the ends of an interval, and then those of the curvatures.

    `after` is how far along it each row is. Beyond the outer knots, the spline goes straight on.
    """
    before, bend = 1 - after, gap * gap / 6
    curved = (bend * share * (share * np.maximum(share, 0) - 1) for share in (before, after))
    return before, after, *curved


def _products(first: Floats, second: Floats) -> Floats:
    return np.asarray((first[:, None] * second).reshape(-1, first.shape[1]))
