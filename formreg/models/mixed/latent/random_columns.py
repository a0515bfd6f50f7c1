"""Z, for a model whose random effects may enter several linear predictors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from formreg.numerics.absorbed.cross_tables import Tables, as_sparse, cross_tables
from formreg.numerics.arrays import Floats, Ints, Mask
from formreg.numerics.group_columns import GroupColumns
from formreg.numerics.losses import output_pairs


@dataclass(frozen=True)
class RandomColumns:
    """`places` has the number of the linear predictor that each set of cells enters."""

    groups: GroupColumns
    places: tuple[int, ...]

    @property
    def predictors(self) -> int:
        """The number of linear predictors, up to the last that has a random effect."""
        return max(self.places) + 1

    @cached_property
    def masks(self) -> Mask:
        """(predictors, effects): which effects each one has."""
        places = np.repeat(self.places, np.diff(self.groups.starts))
        return np.asarray(places == np.arange(self.predictors)[:, None])

    @cached_property
    def pairs(self) -> Ints:
        """For two sets of cells, the place of their predictors among the `output_pairs`."""
        pairs = output_pairs(self.predictors)
        return np.array(
            [[pairs.index((min(k, j), max(k, j))) for j in self.places] for k in self.places]
        )

    def times(self, effects: Floats) -> Floats:
        """Z times (effects, ...) values, shaped (predictors, rows, ...)."""
        return np.array([matrix @ effects for matrix in self._matrices])

    def sums(self, values: Floats) -> Floats:
        """Z′ times (predictors, rows, ...) values. Any further predictors are ignored."""
        return np.asarray(sum(z @ own for z, own in zip(self._transposed, values, strict=False)))

    def tables(self, weights: Sequence[Floats | None]) -> Tables:
        """Z′WZ, given the rows' weights for each of the `output_pairs`."""
        each = [cross_tables(self.groups, own, self.groups.matrix.shape[0]) for own in weights]
        return {cells: each[self.pairs[cells]][cells] for cells in each[0]}

    @cached_property
    def _matrices(self) -> list[Any]:
        matrix = self.groups.matrix
        return [matrix if own.all() else matrix @ as_sparse(1.0 * own) for own in self.masks]

    @cached_property
    def _transposed(self) -> list[Any]:
        return [matrix.T for matrix in self._matrices]
