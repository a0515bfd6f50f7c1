"""Means over the normal distribution of a mixed model's random effects.

A row's random part z′b is normal, with a variance that is linear in the entries of the terms'
covariances. So one Gauss-Hermite rule serves any number of terms and slopes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy import special

from formreg.design.design import Design, Encoded
from formreg.design.values.factors import Numeric
from formreg.families.links import Function, Link
from formreg.inference.effects.averaging import Rows, encoded_at, moved_by
from formreg.inference.effects.differentiation import slope_batch
from formreg.inference.effects.estimands import Level, Setting
from formreg.inference.effects.postestimation import Postestimation
from formreg.inference.estimates import Joint
from formreg.numerics.arrays import Floats

LEAST_NODES, MOST_NODES = 24, 1000
NODES_PER_VARIANCE = 24  # a wider distribution needs more, to follow the bend of the link
STEP = 1e-3  # of the linear predictor, for the link's third and fourth derivatives
NO_ROOT = "This saved fit lacks the uncertainty of its variances. Fit it again."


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


@dataclass(frozen=True)
class Population(Postestimation):
    """Effects and predictions that are averaged over the random effects."""

    random: RandomEffects

    over_random = True

    def rows_type(self, count: int) -> Callable[..., Rows]:
        return partial(_PopulationRows, random=self.random)

    @property
    def slope_variables(self) -> set[str]:
        return {name for term in self.random.terms for name in term.formula.variables}

    def joint(self, gradients: Floats) -> Joint:
        own, of_variances = np.split(gradients, [-len(self.random.entries)], axis=1)
        joint = self.parameters.joint(own)
        if self.random.root is None:
            return replace(joint, unmeasured=np.eye(len(own)), cause=NO_ROOT)
        roots = of_variances @ self.random.root
        roots[:, : joint.roots.shape[1]] += joint.roots
        return replace(joint, roots=roots)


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


@dataclass(frozen=True)
class _PopulationRows(Rows):
    """Rows whose means are over the random effects. Their variances come last in each gradient."""

    random: RandomEffects

    def _means(self, quantity: Setting | Level, linear: Floats) -> tuple[Floats, Floats]:
        columns = [moved_by(quantity, term, own).matrix().T for term, own in self._terms]
        found = self._integrated(linear, columns)
        return found.mean, found.gradient

    def _slopes(self, variable: str, direction: Floats) -> tuple[Floats, Floats]:
        slopes = [0 * columns for columns in self._columns]
        for at, (term, own) in enumerate(self._terms):
            if any(isinstance(term.factors[n], Numeric) for n in term.readers.get(variable, ())):
                block = slope_batch(term, own, variable, self.ranges.get(variable)).x
                slopes[at] = term.layout.coding.columns(block)
        changes = products(slopes, self._columns) + products(self._columns, slopes)
        values, series = self._as_fitted.slope(direction, changes)
        return values @ self.weights, series * self.weights

    @cached_property
    def _mean_gradient(self) -> Floats:
        return self._as_fitted.gradient[:, :1] * self.weights

    @cached_property
    def _terms(self) -> list[tuple[Design, Encoded]]:
        return [(term, encoded_at(term, self.encoded.piece, {})) for term in self.random.terms]

    @cached_property
    def _columns(self) -> list[Floats]:
        return [own.matrix().T for _, own in self._terms]

    @cached_property
    def _as_fitted(self) -> Integrated:
        return self._integrated(self.linear, self._columns)

    def _integrated(self, linear: Floats, columns: Sequence[Floats]) -> Integrated:
        return Integrated(self.family.link, linear, self.random.entries, products(columns, columns))
