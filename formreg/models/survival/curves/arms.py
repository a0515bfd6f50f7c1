"""The groups that have a curve each, and the strata within which a test compares them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from formreg.design.design import Design
from formreg.design.language.formula import Formula
from formreg.design.language.parts import GroupTerm
from formreg.design.values.expressions import Node
from formreg.design.values.factors import Categorical
from formreg.design.values.matching import level_codes
from formreg.numerics.arrays import Floats, Ints
from formreg.numerics.risk_sets.timeline import STRATUM


def with_groups_as_strata(formula: Formula) -> Formula:
    """The formula with every variable as labels. A `strata()` on its own gives the groups."""
    strata = formula.strata.labels if formula.strata else ()
    groups, factors = formula.predictors or strata, dict(formula.factors)
    for name in groups:
        if factors[name].kind != "C":
            factors[name] = Node("C", f"C({name})", (factors[name],))
    labels = tuple(dict.fromkeys(groups + strata))
    cells = GroupTerm(", ".join(labels), labels) if labels else None
    return replace(formula, terms=((),), factors=factors, predictors=groups, strata=cells)


class Arms(NamedTuple):
    """The groups' variables and labels, and the group and test stratum of each design stratum."""

    variables: tuple[str, ...]
    labels: tuple[tuple[Any, ...], ...]
    stratified_by: tuple[str, ...]
    groups: Ints
    strata: Ints

    @classmethod
    def of(cls, design: Design) -> Arms:
        """The groups are in the order of their factors' levels."""
        if (cells := design.strata) is None:
            return cls((), ((),), (), np.zeros(1, np.intp), np.zeros(1, np.intp))
        codes = np.arange(cells.size)[None] if cells.combinations is None else cells.combinations
        factors = [own for own in design.factors.values() if isinstance(own, Categorical)]
        ranks = [
            np.asarray(level_codes(labels.tolist(), factor.levels))[own]
            for factor, labels, own in zip(factors, cells.labels, codes, strict=False)
        ]
        found, groups = np.unique(ranks, axis=1, return_inverse=True)
        labels = (tuple(f.levels[at] for f, at in zip(factors, g, strict=True)) for g in found.T)
        others = np.vstack([0 * codes[0], codes[len(factors) :]])
        strata = np.unique(others, axis=1, return_inverse=True)[1]
        names = tuple(_plain(design.formula, name) for name in cells.term.labels)
        count = len(factors)
        return cls(names[:count], tuple(labels), names[count:], groups.ravel(), strata.ravel())

    def group_of(self, y: Floats) -> Ints:
        return self.groups[y[:, STRATUM].astype(np.intp)]

    def by_group(self, y: Floats) -> Floats:
        """The response with the groups for its strata."""
        return np.column_stack([y[:, :STRATUM], self.group_of(y)])

    def by_stratum(self, y: Floats) -> Floats:
        """The response with only the test's strata."""
        return np.column_stack([y[:, :STRATUM], self.strata[y[:, STRATUM].astype(np.intp)]])


def _plain(formula: Formula, name: str) -> str:
    """A factor's column, if it is no more than that."""
    inner = formula.factors[name].arguments[0]
    if inner.kind == "column":
        return str(inner.name)
    return name.removeprefix("strata(")[:-1] if name.startswith("strata(") else name
