"""Means over the normal distribution of a mixed model's random effects.

A row's random part z′b is normal, with a variance that is linear in the entries of the terms'
covariances. So one Gauss-Hermite rule serves any number of terms and slopes.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from formreg.design.design import Design
from formreg.families.links import Function, Link
from formreg.inference.estimates import Estimates
from formreg.numerics.arrays import Floats

LEAST_NODES, MOST_NODES = 24, 1000
NODES_PER_VARIANCE = 24  # a wider distribution needs more, to follow the bend of the link
STEP = 1e-3  # of the linear predictor, for the link's third and fourth derivatives


@dataclass(frozen=True)
class RandomEffects:
    """The distribution of the random effects.

    Attributes
    ----------
    terms : tuple of Design
        The columns z of each term.
    entries : array
        The entries of one term's covariance after another.
    root : (entries, k) array or None
        A root of their covariance. Its first columns go with those of the coefficients' root.
    """

    terms: tuple[Design, ...]
    entries: Floats
    root: Floats | None

    @classmethod
    def of(
        cls, design: Design, covariances: Sequence[Floats], root: Floats | None
    ) -> RandomEffects:
        plain, terms = design.without_groups(), []
        for groups in design.groups:
            formula = replace(plain.formula, predictors=tuple(groups.factors), offsets=())
            terms.append(
                replace(plain, formula=formula, factors=groups.factors, layout=groups.layout)
            )
        return cls(tuple(terms), np.concatenate([own.ravel() for own in covariances]), root)

    @property
    def variables(self) -> set[str]:
        """Those that have random slopes."""
        return {name for term in self.terms for name in term.formula.variables}


def products(first: Sequence[Floats], second: Sequence[Floats]) -> Floats:
    """For each entry of a covariance, the product of two of its term's (columns, rows) values."""
    pairs = zip(first, second, strict=True)
    return np.vstack([(one[:, None] * other).reshape(-1, one.shape[1]) for one, other in pairs])


@dataclass(frozen=True)
class Integrated:
    """The means of some rows over the random effects, where `products` are those of their z.

    Each gradient is (1, 1 + entries, rows): in the linear predictor, and then in the entries. A
    mean's derivative in the variance is half its second derivative in the linear predictor.
    """

    link: Link
    linear: Floats
    entries: Floats
    products: Floats

    @property
    def mean(self) -> Floats:
        return self._expected(self.link.mean)

    @cached_property
    def gradient(self) -> Floats:
        return np.vstack([self._expected(self.link.gradient), self._second / 2 * self.products])[
            None
        ]

    def slope(self, direction: Floats, changes: Floats) -> tuple[Floats, Floats]:
        """The slope and its gradient, given the slopes of the linear predictor and the products."""
        below, above = (self._expected(self.link.hessian, step) for step in (-STEP, STEP))
        third, fourth = (above - below) / (2 * STEP), (above - 2 * self._second + below) / STEP**2
        widening = self.entries @ changes / 2
        in_variance = (third * direction + fourth * widening) / 2
        gradient = [
            self._second * direction + third * widening,
            in_variance * self.products + self._second / 2 * changes,
        ]
        return self.gradient[:, 0] * direction + self._second * widening, np.vstack(gradient)[None]

    @cached_property
    def _second(self) -> Floats:
        return self._expected(self.link.hessian)

    @cached_property
    def _rule(self) -> tuple[Floats, Floats, Floats]:
        """Each row's standard deviation, and the nodes that count with their weights."""
        variances = (self.entries @ self.products).clip(0)
        count = min(LEAST_NODES + int(NODES_PER_VARIANCE * variances.max()), MOST_NODES)
        (nodes, weights), sizes = special.roots_hermitenorm(count), np.sqrt(variances)
        near = np.abs(nodes) < 8 + sizes.max()  # under a log link, the mass lies further out
        return sizes, nodes[near], weights[near] / weights.sum()

    def _expected(self, function: Function, shift: float = 0.0) -> Floats:
        sizes, nodes, weights = self._rule
        pairs = zip(nodes, weights, strict=True)
        return np.asarray(sum(w * function(self.linear + (shift + z * sizes)) for z, w in pairs))


@dataclass(frozen=True, kw_only=True)
class IntegratedEstimates(Estimates):
    """Values that depend on the variances too. `spread` is that gradient times their root."""

    spread: Floats

    @cached_property
    def roots(self) -> Floats:
        own = super().roots
        return own + self.spread[:, : own.shape[1]]

    @cached_property
    def errors(self) -> Floats:
        others = np.linalg.norm(self.spread[:, self.roots.shape[1] :], axis=1)
        return np.asarray(np.hypot(super().errors, others))
