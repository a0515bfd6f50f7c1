"""The errors of what depends on the absorbed effects, without writing out their dummies.

The working columns are orthogonal to the groups' columns D. A value whose gradient in the effects
is g needs one more working column, D (D′WD)⁻ g, and the fit's own sandwich then gives its error.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
from scipy import linalg, sparse

from formreg.base.errors import DataError
from formreg.covariance.absorbed import (
    MOST_DUMMIES,
    Leverage,
    clusters_of_levels,
    equations_of,
    every_dummy,
)
from formreg.covariance.between_groups import BetweenGroups
from formreg.covariance.choice import (
    WITH_LEVERAGE,
    CovarianceChoice,
    carrying,
    cluster_factor,
    robust_meat,
)
from formreg.covariance.covariance import Covariance
from formreg.covariance.kinds.cluster_information import ClusterInformation
from formreg.covariance.scores import Scores
from formreg.covariance.solution import Solution
from formreg.covariance.validity.few_clusters import corrected_meat
from formreg.data.groups import Grouping
from formreg.design.design import Encoded
from formreg.fitting.model import Origin
from formreg.inference.intervals import RowErrors
from formreg.numerics.absorbed.absorbing import ERROR, Equations
from formreg.numerics.absorbed.within import Projection
from formreg.numerics.arrays import Floats, Ints, Mask, scrambled
from formreg.numerics.matrix.aliasing import Aliasing
from formreg.numerics.matrix.basis import Basis
from formreg.numerics.rows import Batch

FEW, MOST_CELLS = 32, 50_000_000  # more than a few added columns may have this many entries
NEEDS = "The error of the absorbed effects"
ONE_UNIT = "They depend on the effect of an absorbed level that lies within one {}."
TOO_MANY = (
    "Their errors would need {:,} columns for the absorbed effects, which is too many for a fit of "
    "this size. Ask for fewer at a time, and avoid HC2, HC3, CR2 and CR3, which need every level."
)
UNSOLVED = "The absorbed effects behind them could not be solved, as very few rows link the levels."


@dataclass(frozen=True)
class Widening:
    """Gives a fit's covariance more columns, and with it the rows of its root for the effects."""

    covariance: Covariance
    solution: Solution
    origin: Origin

    def along(self, gradients: Any) -> tuple[Covariance, Floats]:
        """Wide enough for these (values, effects) gradients, which may be sparse."""
        robust, rank = self.covariance.robust, self.solution.absorbed
        every = self.covariance.kind in WITH_LEVERAGE or gradients.shape[0] >= rank
        count = gradients.shape[1 if every else 0]
        cells = count * max(gradients.shape[1], self.solution.rows.size * robust)
        if count > MOST_DUMMIES or (count > FEW and cells > MOST_CELLS):
            raise DataError(TOO_MANY.format(count))
        effects = every_dummy(self._equations, NEEDS) if every else self._spanning(gradients)
        covariance, of_effects = self._padded(effects)
        return self._sandwiched(covariance, effects) if robust else covariance, of_effects

    def for_rows(self, encoded: Encoded, unusable: Mask | None) -> RowErrors:
        """What the predictions for some rows need."""
        matrix = group_matrix(encoded.batch(slice(None)))
        matrix = matrix if unusable is None else matrix[np.flatnonzero(~unusable)]
        if matrix.shape[0] > FEW and not self.covariance.robust:
            with suppress(DataError):  # each row's own variance is enough, and that is a leverage
                leverage = Leverage.of(self._own, NEEDS)
                covariance, of_effects = self._padded(np.zeros((matrix.shape[1], 1)))
                return RowErrors(covariance, partial(self._with_leverage, of_effects, leverage))
        keys = matrix @ (scrambled(np.arange(matrix.shape[1]), 0) / 2.0**64)
        covariance, of_effects = self.along(matrix[np.unique(keys, return_index=True)[1]])
        return RowErrors(covariance, partial(_with_groups, of_effects), covariance.cause)

    def _with_leverage(
        self, of_effects: Floats, leverage: Leverage, batch: Batch, roots: Floats
    ) -> Floats:
        roots = _with_groups(of_effects, batch, roots)
        roots[:, -1] = np.sqrt(leverage.of_groups(group_matrix(batch) @ self._unshifting))
        return roots

    @property
    def _own(self) -> Scores:
        return self.solution.scores

    @cached_property
    def _equations(self) -> Equations:
        return equations_of(self._own)

    @cached_property
    def _unshifting(self) -> Any:
        """Turns the effects of a pass, whose slopes' columns are shifted, into those reported."""
        blocks = [
            sparse.kron(g.layout.coding.unshifted(np.eye(len(g.layout.names))), sparse.eye(g.size))
            for g in self.solution.rows.design.groups
        ]
        return sparse.csr_array(sparse.block_diag(blocks))

    def _spanning(self, gradients: Any) -> Floats:
        """Effects whose columns are orthonormal, and span those that these gradients need."""
        equations, sums = self._equations, (gradients @ self._unshifting).T
        sums = sums.toarray() if sparse.issparse(sums) else sums
        sizes = np.linalg.norm(sums / np.sqrt(equations.diagonal + 1e-300)[:, None], axis=0)
        if not (sums := sums[:, sizes > 0] / sizes[sizes > 0]).size:
            return np.zeros(sums.shape)
        effects, reached = equations.solve(sums, np.full(sums.shape[1], ERROR))
        if not reached:
            raise DataError(UNSOLVED)
        values, axes = np.linalg.eigh(effects.T @ equations.times(effects))
        kept = values > 1e-12 * values.max()
        return np.asarray(effects @ (axes[:, kept] / np.sqrt(values[kept])))

    def _padded(self, effects: Floats) -> tuple[Covariance, Floats]:
        """The classical covariance with the columns of these effects."""
        old, design, count = self.covariance, self.solution.rows.design, effects.shape[1]
        projection = cast(Projection, self.solution.projection)
        # The effects fall as a coefficient rises, by its column's fit on the groups.
        fitted = cast(Floats, (projection.regressors or projection).effects)[:, :-1]
        of_effects = self._unshifting @ np.c_[-fitted @ self.solution.inverse_root, effects]
        new = replace(old, root=np.pad(old.root, ((0, 0), (0, count))))
        of_effects[: design.groups[0].size] -= design.layout.coding.shift @ new.root
        if old.withheld is not None:
            unfinished = old.withholds(old.root)[~old.undefined].all()
            # A column that lies in one cluster is partly absorbed, and so takes the effects along.
            lost = np.eye(count) * (unfinished or bool(old.clusters))
            new = replace(new, withheld=linalg.block_diag(old.withheld, lost))
        return new, of_effects

    def _sandwiched(self, covariance: Covariance, effects: Floats) -> Covariance:
        """The same with the middle of the fit's own kind."""
        given, row_factor = self.origin.choice or CovarianceChoice(), self.origin.row_factor
        kind = "cluster" if given.kind == "cluster" else covariance.kind
        scores, options = carrying(_widened(self.solution, effects).scores, given)
        meat = robust_meat(scores, kind, options, row_factor)
        if kind in ("cluster", "CR1"):  # the added columns are no new parameters
            own, wide = (cluster_factor(s, meat.clusters, row_factor) for s in (self._own, scores))
            meat = replace(meat, matrix=meat.matrix * (own / wide))
        if kind != covariance.kind:  # the fit found its clusters too few
            ways = [ClusterInformation.of(scores, column) for column in scores.rows.sample.groups]
            meat = corrected_meat(scores, ways, meat, own, row_factor)[1]
        padding, degrees = ((0, effects.shape[1]), (0, 0)), covariance.satterthwaite
        if isinstance(degrees, BetweenGroups):
            degrees = replace(degrees, axes=tuple(np.pad(axis, padding) for axis in degrees.axes))
        degrees = degrees and (meat.satterthwaite or degrees)
        covariance = replace(covariance, meat=meat.matrix, satterthwaite=degrees)
        lost = np.pad(
            self._in_one_unit(scores, effects), ((len(self._own.inverse_root), 0), (0, 0))
        )
        cause = ONE_UNIT.format(covariance.unit)
        return covariance.withholding(cause, lost) if lost.any() else covariance

    def _in_one_unit(self, scores: Scores, effects: Floats) -> Floats:
        """A root of the columns' products within the levels that lie in one cluster, or one row.

        The scores sum to zero in such a level, so a sandwich would call its effect certain.
        """
        rows, equations = scores.rows, self._equations
        groups, sample = rows.design.groups, rows.sample
        ends = np.cumsum([g.size * len(g.layout.names) for g in groups])[:-1]
        widths = np.repeat(rows.design.group_widths, np.diff([0, *ends, len(effects)]))
        alone = rows.reduce(_row_counts) <= widths
        for column in sample.groups if self.covariance.clusters else ():
            tag = Grouping.of(sample, column).codes
            found = rows.reduce(partial(clusters_of_levels, range(len(groups))), tag=tag)
            pairs = zip(found, rows.design.group_widths, strict=True)
            alone |= np.concatenate([np.tile(own.low == own.high, width) for own, width in pairs])
        sums = equations.times(effects) * alone[:, None]
        inverses = sparse.block_diag([inverse for inverse, _ in equations.inverses], "csr")
        values, axes = np.linalg.eigh(sums.T @ (inverses @ sums))
        return np.asarray(axes * np.sqrt(values.clip(0, 1)))


def _widened(solution: Solution, effects: Floats) -> Solution:
    """The same fit with working columns for these effects, whose coefficients are zero."""
    root = linalg.block_diag(solution.inverse_root, np.eye(effects.shape[1]))
    each, width = np.eye(len(root)), len(root)
    return replace(
        solution,
        basis=Basis(each, each, Aliasing.none(width), np.zeros(width, bool), False),
        estimates=np.pad(solution.coefficients, ((0, effects.shape[1]), (0, 0))),
        inverse_root=root,
        projection=_with_columns(solution.projection, effects),
        absorbed=solution.absorbed - effects.shape[1],
    )


def _with_columns(old: Projection | None, effects: Floats) -> Projection | None:
    if old is None or old.effects is None:
        return None
    return replace(
        old,
        mix=np.c_[old.mix[:, :-1], np.zeros((len(old.mix), effects.shape[1])), old.mix[:, -1]],
        effects=np.c_[old.effects[:, :-1], -effects, old.effects[:, -1]],
        regressors=_with_columns(old.regressors, effects),
    )


def group_matrix(batch: Batch) -> Any:
    """The groups\' columns of a batch, as a sparse matrix."""
    assert batch.groups is not None
    return batch.groups.matrix


def _with_groups(of_effects: Floats, batch: Batch, roots: Floats) -> Floats:
    return np.asarray(roots + group_matrix(batch) @ of_effects)


def _row_counts(batch: Batch) -> Ints:
    matrix = group_matrix(batch)
    return np.bincount(matrix.indices, minlength=matrix.shape[1])
