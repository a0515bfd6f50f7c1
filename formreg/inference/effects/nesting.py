"""Factors whose levels mean something only within those of others, as classes within schools."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from formreg.base.errors import DataError
from formreg.data.sample import Piece
from formreg.design.design import Design
from formreg.design.response import recode
from formreg.design.values.matching import level_codes
from formreg.inference.effects.postestimation import Postestimation
from formreg.numerics.arrays import Floats, Ints, Mask
from formreg.prediction.typical import plain_column

Values = Mapping[str, tuple[Any, ...]]


@dataclass(frozen=True)
class Nesting:
    """For each nested factor, those that it is nested in, and which of their combinations occur.

    Each array of `occurs` has an axis for the factor's values on the grid, and one for each parent.
    """

    parents: Mapping[str, tuple[str, ...]]
    occurs: Mapping[str, Mask]

    @classmethod
    def of(cls, fitted: Postestimation, levels: Values, grid: Values) -> Nesting:
        """As emmeans finds it, in the formula and in the rows."""
        found, cells = _in_formula(fitted.predictor.design, levels), None
        # If a combination that matters is empty, some column is aliased, unless a penalty hides it.
        complete = fitted.parameters.has_covariance and fitted.parameters.kept.all()
        if len(levels) > 1 and not complete:
            with suppress(DataError):  # without rows, what needs an empty cell is not estimable
                cells = pd.concat(fitted.rows().sample.reduce(partial(_combinations, levels)))
        for name in levels if cells is not None else ():
            others = [other for other in levels if other != name and name not in found[other]]
            counts = cells.groupby(name)[others].nunique().max()  # type: ignore[union-attr]
            found[name] |= {other for other in others if counts[other] == 1 < len(levels[other])}
        for _ in levels:
            found = {name: own.union(*map(found.__getitem__, own)) for name, own in found.items()}
        parents = {n: tuple(sorted(own)) for n, own in found.items() if own and n not in own}
        keys = {name: [name, *own] for name, own in parents.items()}
        occurs = {n: np.full([len(grid[v]) for v in key], cells is None) for n, key in keys.items()}
        if cells is not None and parents:
            used = dict.fromkeys(name for key in keys.values() for name in key)
            codes = pd.DataFrame(
                {n: np.take(level_codes(levels[n], grid[n]), cells[n]) for n in used}
            )
            for name, key in keys.items():
                occurs[name][tuple(codes.loc[codes.min(axis=1) >= 0, key].to_numpy().T)] = True
        return cls(parents, occurs)

    def above(self, names: Iterable[str]) -> list[str]:
        """The factors that any of these is nested in."""
        return list(dict.fromkeys(own for name in names for own in self.parents.get(name, ())))

    def exists(self, codes: Mapping[str, Ints]) -> Any:
        """Which of these cells pair each nested factor with its own parents."""
        found = (self._at(self.occurs[n], n, codes) for n in codes if n in self.parents)
        return np.all(list(found), axis=0)

    def shares(self, hidden: Iterable[str], codes: Mapping[str, Ints]) -> Any:
        """The weights of cells, where each hidden factor's levels share their parents' equally."""
        found = (self._at(_equally(self.occurs[n]), n, codes) for n in hidden if n in self.parents)
        return np.prod(list(found), axis=0)

    def _at(self, table: Any, name: str, codes: Mapping[str, Ints]) -> Any:
        return table[tuple(codes.get(own, 0) for own in (name, *self.parents[name]))]


def _equally(occurs: Mask) -> Floats:
    """A parent with no levels gets them all, so that its mean is found not to be estimable."""
    occurs = occurs | ~occurs.any(axis=0)
    return np.asarray(occurs / occurs.sum(axis=0))


def _in_formula(design: Design, levels: Values) -> dict[str, set[str]]:
    """A factor is nested in those that stand beside it in its smallest terms, as in a + a:b."""
    terms = [
        {name for factor in term if (name := plain_column(design, factor) or "") in levels}
        for term in design.layout.terms
    ]
    found = {}
    for name in levels:
        own = [term for term in terms if name in term]
        found[name] = set().union(*(t for t in own if not any(o < t for o in own))) - {name}
    return found


def _combinations(levels: Values, piece: Piece) -> list[pd.DataFrame]:
    codes = {name: recode(piece.column(name).labels(), own)[0] for name, own in levels.items()}
    return [pd.DataFrame(codes).drop_duplicates()]
