"""The subjects and the events of each arm, in each subgroup."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from formreg.base.errors import DataError
from formreg.data.units import Units, is_within
from formreg.fitting.independence import units_of
from formreg.numerics.arrays import Floats, Mask, weighted
from formreg.numerics.risk_sets.timeline import EVENT, STATUS
from formreg.results.subgroups.treatment import Treatment
from formreg.results.view import View

ARMS = {"treated": 1, "control": 0}


@dataclass(frozen=True)
class Counter:
    """Of one fit's rows. With `subjects`, n counts those, and otherwise the sum of `sizes`."""

    arms: Sequence[Mask]
    sizes: Floats
    events: Floats | None
    subjects: Units | None

    @classmethod
    def of(cls, view: View[Any], treatment: Treatment, by_subject: bool) -> Counter:
        rows, response = view.rows("subgroups()"), view.response
        piece, y = rows.sample.piece(""), rows.encoded("").y
        assert y is not None
        sizes = weighted(np.ones(piece.size), piece.weights if response.trials else piece.counts)
        events = None
        if response.timed and "low" not in view.design.formula.times:
            events = sizes * (y[:, STATUS] == EVENT)
        elif view.family.counts or (response.binary and not by_subject):
            events = sizes * response.observed(y)[0]
        whole = events is not None and np.allclose(events, events.round())
        subjects = _units(view) if by_subject else None
        return cls(treatment.members(piece), sizes, events if whole else None, subjects)

    def counts(self, members: Sequence[Mask]) -> pd.DataFrame:
        """A row for each subgroup."""
        found = {}
        for arm, code in ARMS.items():
            cells = [rows & self.arms[code] for rows in members]
            found[f"n_{arm}"] = [self._size(rows) for rows in cells]
            if self.events is not None:
                found[f"events_{arm}"] = [self.events[rows].sum() for rows in cells]
        return pd.DataFrame(found)

    def _size(self, rows: Mask) -> float:
        if self.subjects is None:
            return float(self.sizes[rows].sum())
        return len(np.unique(self.subjects.codes[rows]))


def subjects_name(view: View[Any], columns: Sequence[str]) -> str | None:
    """That of the fit's groups, if each has one arm and one subgroup in all its rows."""
    if (units := _units(view)) is None or not units.grouped or units.strata is not None:
        return None
    sample = view.rows("").sample
    for name in columns:
        codes = sample.carrying("by", name)[0].piece("").column(name).labels().values
        if not is_within(units.codes, codes.astype(np.intp) + 1):
            return None
    random = (own.term.name for own in view.design.groups if own.size == len(units.copies))
    name = next(iter([*sample.groups, *random]), "group")
    return "group" if name.startswith("(") else name  # the labels were given as values


def _units(view: View[Any]) -> Units | None:
    with suppress(DataError):  # crossed groups are no subjects
        return units_of(origin := view.source(""), "", origin.rows.sample)
    return None
