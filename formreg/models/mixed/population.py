"""Means over the normal distribution of a mixed model's random effects.

A row's random part z′b is normal, with a variance that is linear in the entries of the terms'
covariances. So one Gauss-Hermite rule for each linear predictor serves any number of terms and
slopes.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from math import prod
from typing import Any

import numpy as np
from scipy import special

from formreg.design.design import Design, Encoded
from formreg.design.values.factors import Numeric
from formreg.families.family import Family
from formreg.families.links import IDENTITY
from formreg.inference.effects.averaging import Rows, encoded_at, moved_by
from formreg.inference.effects.differentiation import slope_batch
from formreg.inference.effects.estimands import Level, Setting
from formreg.inference.effects.postestimation import Postestimation
from formreg.inference.estimates import Joint
from formreg.numerics.arrays import Floats, Ints

LEAST_NODES, MOST_NODES = 24, 1000
NODES_PER_VARIANCE = 24  # a wider distribution needs more, to follow the bend of the link
STEP = 1e-3  # of the linear predictor, for the mean's third and fourth derivatives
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
    places : array
        The number of the linear predictor that each entry belongs to.
    root : (entries, k) array or None
        A root of their covariance. Its first columns go with those of the coefficients' root.
    """

    terms: tuple[Design, ...]
    entries: Floats
    places: Ints
    root: Floats | None

    @classmethod
    def of(
        cls, design: Design, covariances: Sequence[Floats], root: Floats | None
    ) -> RandomEffects:
        plain, terms = design.without_groups(), []
        for groups in design.groups:
            formula = replace(plain.formula, predictors=tuple(groups.factors), offsets=(), parts=())
            terms.append(
                replace(plain, formula=formula, factors=groups.factors, layout=groups.layout)
            )
        entries = np.concatenate([own.ravel() for own in covariances])
        places = [design.formula.place_of(groups.term.part) for groups in design.groups]
        return cls(
            tuple(terms), entries, np.repeat(places, [own.size for own in covariances]), root
        )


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

    `places` has the linear predictor that each entry belongs to. Each gradient is (means, variables
    + entries, rows). A mean's derivative in a variance is half its second one in that predictor.
    """

    family: Family
    linear: Floats
    entries: Floats
    places: Ints
    products: Floats

    @property
    def mean(self) -> Floats:
        return self._expected(self.family.mean)

    @cached_property
    def gradient(self) -> Floats:
        in_variances = {k: second[:, k] / 2 for k, second in self._seconds.items()}
        in_entries = self._by_entry(in_variances) * self.products
        return np.concatenate([self._expected(self.family.mean_gradient), in_entries], axis=1)

    def slope(self, direction: Floats, changes: Floats) -> tuple[Floats, Floats]:
        """The slope and its gradient, given the slopes of the predictors and the products."""
        seconds, count, step = self._seconds, len(direction), STEP * self._unit
        widening = {k: self.entries * (self.places == k) @ changes / 2 for k in seconds}
        value = (self.gradient[:, :count] * direction).sum(axis=1)
        in_variables = self._expected(partial(self.family.mean_hessian, direction=direction))
        in_variances = {}
        for k, second in seconds.items():
            below, above = ({j: self._second(j, k, s) for j in seconds} for s in (-step, step))
            third = (above[k] - below[k]) / (2 * step)
            value = value + second[:, k] * widening[k]
            in_variables = in_variables + third * widening[k]
            fourth = sum(
                (above[j] - 2 * seconds[j] + below[j])[:, j] * widening[j] for j in seconds
            )
            in_variances[k] = ((third[:, :count] * direction).sum(axis=1) + fourth / step**2) / 2
        in_entries = self._by_entry(in_variances) * self.products
        in_entries += self._by_entry({k: own[:, k] / 2 for k, own in seconds.items()}) * changes
        return value, np.concatenate([in_variables, in_entries], axis=1)

    def _by_entry(self, by_predictor: Mapping[int, Floats]) -> Floats:
        return np.stack([by_predictor[k] for k in self.places.tolist()], axis=1)

    @cached_property
    def _seconds(self) -> dict[int, Floats]:
        return {k: self._second(k) for k in np.unique(self.places).tolist()}

    def _second(self, k: int, shifted: int = 0, shift: float = 0.0) -> Floats:
        """The derivative of the gradient in one predictor, after a shift of another."""
        axes = np.eye(len(self.linear))[:, :, None]
        function = partial(self.family.mean_hessian, direction=axes[k])
        return self._expected(function, shift * axes[shifted])

    @property
    def _unit(self) -> float:
        """The width over which the mean bends, which at a limit of censoring is the residual's."""
        censored = self.family.link is IDENTITY
        return float(self.family.values.get("dispersion", 1.0) ** 0.5) if censored else 1.0

    @cached_property
    def _rules(self) -> list[list[tuple[Floats, float]]]:
        """For each predictor, its move at each node that counts, with that node's weight."""
        found, places = [], np.unique(self.places)
        least = LEAST_NODES // len(places)  # the work is the product of the predictors' nodes
        for k in places:
            variances = (self.entries * (self.places == k) @ self.products).clip(0)
            widest = variances.max() / self._unit**2
            count = min(least + int(NODES_PER_VARIANCE * widest), MOST_NODES)
            nodes, weights = special.roots_hermitenorm(count)
            near = np.abs(nodes) < 8 + widest**0.5  # under a log link, the mass lies further out
            sizes = np.eye(len(self.linear))[k][:, None] * np.sqrt(variances)
            pairs = zip(nodes[near], weights[near] / weights.sum(), strict=True)
            found.append([(z * sizes, weight) for z, weight in pairs])
        return found

    def _expected(self, function: Callable[[Floats], Floats], shift: Any = 0.0) -> Floats:
        each = (zip(*nodes, strict=True) for nodes in product(*self._rules))
        centre = self.linear + shift
        return np.asarray(
            sum(prod(weights) * function(sum(moves, centre)) for moves, weights in each)
        )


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
        return self._as_fitted.gradient[:, : self.family.predictors] * self.weights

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
        random = self.random
        return Integrated(
            self.family, linear, random.entries, random.places, products(columns, columns)
        )
