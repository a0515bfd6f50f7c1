"""The groups that have effects of their own. There may be millions, so levels stay in arrays."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, cast

import numpy as np
import pandas as pd

from formreg.base.errors import DataError, Note
from formreg.data.columns.column import Labels
from formreg.data.columns.lookalikes import similar_label_notes
from formreg.data.groups import Distinct
from formreg.data.sample import Piece, Sample
from formreg.design.language.formula import Formula
from formreg.design.language.parts import GroupTerm
from formreg.design.layout import MOST_COEFFICIENTS, Layout, lay_out
from formreg.design.values.evaluation import Evaluator
from formreg.design.values.factors import Factor
from formreg.design.values.matching import level_codes
from formreg.numerics.arrays import Ints, Mask
from formreg.numerics.threads import in_threads


@dataclass(frozen=True)
class Groups:
    """The groups of a term, with the columns that each group has an effect for.

    Attributes
    ----------
    labels : tuple of Index
        The distinct values of each of the term's label factors.
    combinations : (factors, groups) array or None
        With several factors, the codes of the labels of each group. Not every pair need occur.
    """

    term: GroupTerm
    labels: tuple[pd.Index, ...]
    combinations: Ints | None
    factors: Mapping[str, Factor]
    layout: Layout

    @classmethod
    def of(
        cls,
        term: GroupTerm,
        labels: tuple[pd.Index, ...],
        combinations: Ints | None,
        factors: Mapping[str, Factor],
    ) -> Groups:
        own = {name: factors[name] for name in term.factors}
        return cls(term, labels, combinations, own, lay_out(term.terms, own, MOST_COEFFICIENTS))

    @property
    def size(self) -> int:
        return len(self.labels[0]) if self.combinations is None else self.combinations.shape[1]

    @property
    def index(self) -> pd.Index:
        """The groups under their labels."""
        if self.combinations is None:
            return self.labels[0].rename(self.term.name)
        names = [name.removeprefix("C(").removesuffix(")") for name in self.term.labels]
        return pd.MultiIndex(self.labels, self.combinations, names=names)

    def codes(self, formula: Formula, evaluator: Evaluator) -> Ints:
        """Each row's group, or -1 for one that is unknown."""
        parts = _label_codes(formula, self.term, self.labels, evaluator)
        if self.combinations is None:
            return parts[0]
        known, keys = _keys(self.labels, self.combinations), _keys(self.labels, parts)
        return np.where(np.min(parts, axis=0) < 0, -1, pd.Index(known).get_indexer(keys))

    def of_rows(self, formula: Formula, evaluator: Evaluator, rows: Mask) -> list[Any]:
        """The distinct labels of some rows. A combination is a tuple."""
        found = (group_labels(formula, name, evaluator) for name in self.term.labels)
        columns = [labels.levels[labels.values[rows]].tolist() for labels in found]
        return list(dict.fromkeys(columns[0] if len(columns) == 1 else zip(*columns, strict=True)))


def learn_groups(
    formula: Formula,
    sample: Sample,
    evaluator_of: Callable[[Piece], Evaluator],
    factors: Mapping[str, Factor],
) -> tuple[tuple[Groups, ...], Groups | None, list[Note]]:
    """The groups of each term, and any strata. It takes a pass, and one for each combination."""
    if not formula.labelling:
        return (), None, []
    names = list(dict.fromkeys(name for term in formula.labelling for name in term.labels))
    found = sample.reduce(partial(_distinct_labels, formula, names, evaluator_of))
    labels = {name: distinct.in_order() for name, distinct in zip(names, found, strict=True)}
    groups = []
    for term in formula.labelling:
        own, combinations = tuple(labels[name] for name in term.labels), None
        if len(own) > 1:
            keys = sample.reduce(partial(_distinct_keys, formula, term, own, evaluator_of))
            combinations = np.array(np.unravel_index(keys.in_order(), tuple(map(len, own))))
        groups.append(Groups.of(term, own, combinations, factors))
    notes = [note for name in names for note in similar_label_notes(name, labels[name])]
    strata = groups.pop() if formula.strata else None
    return tuple(groups), strata, [note.withholding(chain(*labels.values())) for note in notes]


def group_labels(formula: Formula, name: str, evaluator: Evaluator) -> Labels:
    """Evaluate one of the factors that label groups."""
    return cast(Labels, evaluator.factor(name, formula.factors[name]))


def _distinct_labels(
    formula: Formula, names: list[str], evaluator_of: Callable[[Piece], Evaluator], piece: Piece
) -> tuple[Distinct, ...]:
    evaluator = evaluator_of(piece)
    return tuple(in_threads(lambda n: Distinct.of(group_labels(formula, n, evaluator)), names))


def _distinct_keys(
    formula: Formula,
    term: GroupTerm,
    levels: Sequence[pd.Index],
    evaluator_of: Callable[[Piece], Evaluator],
    piece: Piece,
) -> Distinct:
    codes = _label_codes(formula, term, levels, evaluator_of(piece))
    return Distinct(pd.Index(pd.unique(_keys(levels, codes))))


def _keys(levels: Sequence[pd.Index], codes: Any) -> Ints:
    """One number for each combination of codes."""
    if math.prod(map(len, levels)) >= 2**63:
        raise DataError("These factors have too many levels to combine. Make one column of them.")
    return np.asarray(np.ravel_multi_index(tuple(codes), tuple(map(len, levels)), "clip"))


def _label_codes(
    formula: Formula, term: GroupTerm, levels: Sequence[pd.Index], evaluator: Evaluator
) -> list[Ints]:
    pairs = zip(term.labels, levels, strict=True)
    return [_codes(group_labels(formula, name, evaluator), known) for name, known in pairs]


def _codes(labels: Labels, known: pd.Index) -> Ints:
    found, lookup = labels.levels, np.full(len(labels.levels), -1)
    # pandas would compare integers with floats by rounding them, so only like types go to it.
    if found.dtype == known.dtype or found.inferred_type == known.inferred_type == "string":
        if found.equals(known):
            return labels.values
        lookup = known[:].get_indexer(found)  # a view, since threads would race to index it
    used = np.bincount(labels.values, minlength=len(found)) > 0
    if (missed := used & (lookup < 0)).any():
        lookup[missed] = level_codes(found[missed].tolist(), known.tolist())
    return np.asarray(lookup[labels.values])
