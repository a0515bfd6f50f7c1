"""A treatment's effect in all the rows and in each subgroup, with the tests of interaction."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from formreg.base import progress
from formreg.base.errors import (
    CollinearityWarning,
    DataError,
    DataWarning,
    FormregError,
    Note,
    SeparationWarning,
    listed,
)
from formreg.data.sample import Piece
from formreg.design.response import recode
from formreg.design.values.factors import see_labels
from formreg.families.links import IDENTITY, LOG
from formreg.inference.estimates import Estimates
from formreg.inference.hypotheses.wald import all_at_null
from formreg.numerics.arrays import Floats, Mask
from formreg.prediction.scenarios import level_label, several
from formreg.render.phrases import Phrase
from formreg.results.remarks import error_remarks
from formreg.results.subgroups.counts import Counter, subjects_name
from formreg.results.subgroups.refitting import with_interaction
from formreg.results.subgroups.treatment import Treatment
from formreg.results.view import View

OVERALL, MOST_SUBGROUPS = "Overall", 30
NUMBERS = ["estimate", "std_error", "conf_low", "conf_high"]


@dataclass(frozen=True)
class Subgroups:
    """The table, whose first row is the overall effect, with what to say of it."""

    table: pd.DataFrame
    treatment: Treatment
    subjects: str | None  # what n counts, if not rows
    errors: tuple[str | Phrase, ...]
    notes: tuple[Note, ...]

    @classmethod
    def of(cls, view: View[Any], treatment: Any, by: Any, at: Any, alpha: float) -> Subgroups:
        first = view.singles[0]
        chosen = Treatment.of(view.design, _piece(view), treatment, at)
        levels = {name: _levels(first, chosen, name) for name in several(by)}
        if not levels:
            raise FormregError("by must name at least one column of subgroups.")
        subjects = subjects_name(first, [chosen.name, *levels])
        tables, errors, notes = [], list[Any](), []
        for name, own in [(None, (None,)), *levels.items()]:
            progress.begin_stage(name or OVERALL)
            fitted = view if name is None else _refitted(view, chosen, name)
            table, said = _rows(fitted, chosen, name, own, alpha)
            counts = _counts(fitted, chosen, name, own, bool(subjects))
            tables.append(pd.concat([table, counts], axis=1))
            errors += error_remarks(fitted.fit.covariance, fitted.record)
            notes += said + (_refit_notes(view, fitted, name) if name else [])
        whole = pd.concat(tables, ignore_index=True)
        return cls(whole, chosen, subjects, tuple(dict.fromkeys(errors)), tuple(notes))


def _levels(view: View[Any], treatment: Treatment, name: str) -> tuple[Any, ...]:
    formula = view.design.formula
    if name in (treatment.name, *treatment.at, *formula.factors[formula.response].named("column")):
        raise DataError(
            f"{name!r} cannot define subgroups, as it is the treatment, is held by at, or is in "
            "the response."
        )
    labels = view.rows("").sample.carrying("by", name)[0].piece("").column(name).labels()
    seen = see_labels(labels.take(np.flatnonzero(labels.values >= 0)), None, MOST_SUBGROUPS)
    if not 2 <= len(seen.counts) <= MOST_SUBGROUPS:
        found = "fewer" if len(seen.counts) < 2 else "more. Cut a number into groups with pd.cut"
        raise DataError(
            f"Subgroups need 2 to {MOST_SUBGROUPS} values in the fitted rows, and {name!r} has "
            f"{found}."
        )
    return tuple(level for level in seen.declared() if level in seen.counts)


def _refitted(view: View[Any], treatment: Treatment, name: str) -> View[Any]:
    try:
        return view.remade(partial(with_interaction, treatment.name, name))
    except DataError as error:
        raise DataError(f"With the interaction of {name!r}: {error}") from None


def _members(piece: Piece, name: str | None, levels: tuple[Any, ...]) -> list[Mask]:
    if name is None:
        return [np.ones(piece.size, bool)]
    codes = recode(piece.column(name).labels(), levels)[0]
    return [codes == code for code in range(len(levels))]


def _counts(
    view: View[Any], treatment: Treatment, name: str | None, levels: tuple[Any, ...], whole: bool
) -> pd.DataFrame:
    """Of rows or of `whole` subjects, and averaged over any imputations."""
    each = [
        Counter.of(own, treatment, whole).counts(_members(_piece(own), name, levels))
        for own in view.singles
    ]
    return pd.concat(each).groupby(level=0).mean().round().astype(np.int64)


def _piece(view: View[Any]) -> Piece:
    return view.singles[0].rows("subgroups()").sample.piece("subgroups()")


def _rows(
    view: View[Any], treatment: Treatment, name: str | None, levels: tuple[Any, ...], alpha: float
) -> tuple[pd.DataFrame, list[Note]]:
    members = _members(piece := _piece(view), name, levels)
    contrasts = treatment.contrasts(view.design, piece, np.argmax(members, axis=1))
    contrasts[~np.any(members, axis=1)] = 0
    found, diverging = _estimates(view, contrasts)
    known = found.joint.estimable & contrasts.any(axis=1)
    table = found.tidy(alpha)[NUMBERS]
    table[diverging | ~known] = np.nan
    table.insert(0, "variable", name or OVERALL)
    table.insert(1, "level", pd.Series(levels, dtype=object))
    # Leaving out a subgroup whose effect diverges would hide the largest difference of all.
    table["p_interaction"] = np.nan if diverging.any() else _interaction(view, found, known)
    names = np.array([f"{name} = {level_label(own)}" if name else OVERALL for own in levels])
    causes = {
        "an arm has no rows there, or other terms stand for it": ~known,
        "it is infinite, as when an arm has no events. So there is no test either": diverging,
    }
    notes = [
        Note(DataWarning, f"The effect in {listed(names[flags].tolist())} is not estimable: {why}.")
        for why, flags in causes.items()
        if flags.any()
    ]
    return table, notes + found.joint.missing_errors("effect")


def _estimates(view: View[Any], contrasts: Floats) -> tuple[Estimates, Mask]:
    """The effects, and which diverge. Separation in one subgroup leaves the others as they are."""
    parameters, link = view.solved, LOG if view.family.ratio_name else IDENTITY
    matrix = np.pad(contrasts, ((0, 0), (0, len(parameters.values) - contrasts.shape[1])))
    labels, joint = pd.DataFrame(index=range(len(matrix))), parameters.joint(matrix)
    found = Estimates(labels, matrix @ parameters.values, joint, link)
    return replace(found, spread=replace(joint, separated=False)), found.diverging & joint.estimable


def _interaction(view: View[Any], found: Estimates, known: Mask) -> float:
    """Wald's test that the effects are all the same."""
    if known.sum() < 2:
        return np.nan
    first, *others = np.eye(len(known))[known]
    gaps = found.combined(pd.DataFrame(), np.array(others) - first)
    if np.isnan(gaps.joint.errors).any():
        return np.nan
    return all_at_null(gaps, None if view.covariance.df is None else view.df_resid).pvalue


def _refit_notes(view: View[Any], refit: View[Any], name: str) -> list[Note]:
    """Aliasing and separation matter only if they reach an effect, which then says so itself."""
    skipped = (CollinearityWarning, SeparationWarning)
    notes = [n for n in refit.fit.notes if n.category not in skipped and n not in view.fit.notes]
    if lost := view.record.tally.rows - refit.record.tally.rows:
        notes.append(Note(DataWarning, f"{lost:,} of the rows have no value, and are left out."))
    return [Note(note.category, f"In the subgroups of {name!r}: {note.text}") for note in notes]
