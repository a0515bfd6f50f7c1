"""Patsy's stateful transforms, such as center and bs. Their learned state is plain numbers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.linalg import eigh_tridiagonal

from formreg.base.errors import check_count
from formreg.design.bases import smooths, splines
from formreg.design.bases.smooths import SmoothBasis
from formreg.design.bases.splines import BSplineBasis, CubicBasis, NaturalBasis, Tensor
from formreg.numerics.arrays import Floats, ratio
from formreg.numerics.merging import Moments

MOST_DEGREE = 30
MOST_POINTS = 2000


@dataclass(frozen=True)
class Scaling:
    """Subtract a mean and divide by a scale, for each column."""

    mean: Floats
    scale: Floats

    @property
    def width(self) -> int:
        return len(self.mean)

    def apply(self, x: Floats) -> Floats:
        return np.asarray((x - self.mean) / self.scale)


@dataclass(frozen=True)
class Polynomial:
    """Orthonormal polynomials of x − origin, by their three-term recurrence, as in R's `poly`."""

    origin: float
    centres: Floats
    norms: Floats

    @property
    def width(self) -> int:
        return len(self.centres)

    def apply(self, x: Floats) -> Floats:
        x = x - self.origin
        terms = [np.zeros_like(x), np.full_like(x, 1 / self.norms[0])]
        for degree, centre in enumerate(self.centres):
            raised = (x - centre) * terms[-1] - self.norms[degree] * terms[-2]
            terms.append(raised / self.norms[degree + 1])
        return np.stack(terms[2:], axis=1)


@dataclass(frozen=True)
class Powers:
    """x, x², and so on."""

    width: int

    def apply(self, x: Floats) -> Floats:
        return x[:, None] ** np.arange(1, self.width + 1)


State: TypeAlias = (
    Scaling | Polynomial | Powers | BSplineBasis | NaturalBasis | CubicBasis | Tensor | SmoothBasis
)


class Transform(NamedTuple):
    """The two steps of learning a transform.

    `observe(values, counts, exact)` gives a mergeable summary of some rows. Then `learn(summary,
    *options)` turns the merged summary into the transform's state.
    """

    observe: Callable[[list[Floats], Floats | None, bool], Any]
    learn: Callable[..., State]


@dataclass(frozen=True)
class _Measure:
    """A discrete measure: weighted points with the same polynomial moments as the data."""

    origin: float
    points: Floats
    weights: Floats

    def __add__(self, other: _Measure) -> _Measure:
        points = np.r_[self.points, other.points + (other.origin - self.origin)]
        return _measure(self.origin, points, np.r_[self.weights, other.weights])

    def recurrence(self, degree: int) -> tuple[Floats, Floats]:
        """The orthogonal polynomials' recurrence coefficients, by the Stieltjes procedure."""
        centres, norms = [], [np.sqrt(self.weights.sum())]
        before, current = np.zeros(len(self.points)), np.sqrt(self.weights) / norms[0]
        for _ in range(degree):
            centres.append(self.points @ current**2)
            raised = (self.points - centres[-1]) * current - norms[-1] * before
            norms.append(np.linalg.norm(raised))
            before, current = current, raised / norms[-1]
        return np.array(centres), np.array(norms)


def _measure(origin: float, points: Floats, weights: Floats | None) -> _Measure:
    points, which = np.unique(points, return_inverse=True)
    measure = _Measure(origin, points, np.bincount(which, weights).astype(float))
    if len(points) <= MOST_POINTS:
        return measure
    # Compress to a Gauss quadrature rule, which keeps the moments up to twice the highest degree.
    centres, norms = measure.recurrence(MOST_DEGREE + 1)
    nodes, vectors = eigh_tridiagonal(centres, norms[1:-1])
    return _Measure(origin, nodes, (norms[0] * vectors[0]) ** 2)


def _observe_measure(values: list[Floats], counts: Floats | None, exact: bool) -> _Measure:
    x = splines.single(values)
    origin = float(np.median(x))
    return _measure(origin, x - origin, counts)


def _poly(measure: _Measure, degree: int = 1, raw: bool = False) -> Polynomial | Powers:
    check_count("degree", degree, 1)
    if degree > MOST_DEGREE:
        raise ValueError(f"the degree can be at most {MOST_DEGREE}; use a spline")
    if raw:
        return Powers(degree)
    if degree >= len(measure.points):
        raise ValueError(f"the degree must be under the {len(measure.points)} distinct values")
    return Polynomial(measure.origin, *measure.recurrence(degree))


def _observe_moments(values: list[Floats], counts: Floats | None, exact: bool) -> Moments:
    return Moments.of(np.atleast_2d(values[0].T), counts)


def _center(moments: Moments) -> Scaling:
    return _standardize(moments, rescale=False)


def _standardize(
    moments: Moments, center: bool = True, rescale: bool = True, ddof: int = 0
) -> Scaling:
    ones = np.ones(len(moments.mean))
    variance = ratio(moments.squares, moments.weight - ddof) if rescale else ones
    if not (variance > 0).all():
        raise ValueError("the values are all the same, so they cannot be scaled")
    return Scaling(moments.mean if center else 0 * ones, np.sqrt(variance))


TRANSFORMS = {
    "center": Transform(_observe_moments, _center),
    "standardize": Transform(_observe_moments, _standardize),
    "scale": Transform(_observe_moments, _standardize),
    "poly": Transform(_observe_measure, _poly),
    "bs": Transform(splines.observe_distribution, splines.bs),
    "ns": Transform(splines.observe_distribution, splines.ns),
    "cr": Transform(splines.observe_distribution, splines.cr),
    "cc": Transform(splines.observe_distribution, splines.cc),
    "te": Transform(splines.observe_tensor, splines.te),
}


def transform_of(call: str) -> Transform:
    """That of a call's text. `s` is apart, since it must be a whole term, and may be the user's."""
    return TRANSFORMS.get(call.partition("(")[0], Transform(smooths.observe, smooths.learn))
