"""What the fits with absorbed factors or instruments share."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from formreg.base.errors import ConvergenceWarning, Note, counted
from formreg.data.sample import Dropped
from formreg.design.design import Design
from formreg.design.rows import DesignRows
from formreg.families.family import Family
from formreg.fitting.fit import collinearity_notes
from formreg.numerics.absorbed.within import Variables, Within, group_sums
from formreg.numerics.arrays import Floats, weighted
from formreg.numerics.matrix.aliasing import Aliasing
from formreg.numerics.matrix.basis import Basis
from formreg.numerics.rows import Batch, Coding
from formreg.prediction.predictor import GroupEffects, Predictor, effects_by_group

PROBE_NOISE = 1e-4  # of a random null vector of the effects, whose entries are of size 1
UNSOLVED = Note(
    ConvergenceWarning,
    "The absorbed factors were not solved to the bound that keeps the coefficients exact, as very "
    "few rows link their levels. The estimates may be off, and have no tests.",
)


def variables_of(design: Design, centre: float) -> Variables:
    """The design's columns, the excluded instruments, and the response less `centre`."""
    instruments = None
    if design.instruments:
        layout = design.instruments.layout
        places = [at for term in design.formula.instruments for at in layout.terms[term]]
        instruments = Coding(layout.coding.contrasts[:, places], layout.coding.shift[places], None)
    return Variables(design.layout.coding, instruments, centre)


def working_basis(basis: Basis, coding: Coding) -> Basis:
    """The basis of projected columns that are already orthonormal, in the design's own terms."""
    aliasing = basis.aliasing
    magnitude = aliasing.magnitude + np.abs(coding.shift) * (coding.constant is not None)
    aliasing = Aliasing(aliasing.kept, coding.unshifted(aliasing.null), magnitude)
    to_params = coding.unshifted(basis.to_params) * aliasing.kept[:, None]
    return replace(basis, to_params=to_params, to_raw=np.eye(basis.rank), aliasing=aliasing)


def predictor_of(
    rows: DesignRows, family: Family, within: Within, basis: Basis, slopes: Floats, effects: Any
) -> Predictor:
    """The predictor, given the coefficients and the effects of the shifted columns."""
    design = rows.design
    plain = Predictor(replace(design, instruments=None), family, slopes[:, None], basis.aliasing)
    if within.effects is None or within.null is None or within.means is None:
        return plain
    # One random mix stands for all the combinations of columns that the factors absorb.
    null = basis.aliasing.null
    mix = null @ (np.cos(np.arange(null.shape[1]) ** 2.0) + 2) / (30 * null.shape[1] or 1)
    of_groups = within.null / PROBE_NOISE - within.effects[:, : len(mix)] @ mix
    values = _unshifted(design, slopes, effects)
    mean = float(within.means @ effects - design.layout.coding.shift @ slopes)
    probe = np.r_[mix, _unshifted(design, mix, of_groups)]
    return replace(plain, effects=GroupEffects(_normalised(design, values), mean, probe))


def absorbed_notes(design: Design, basis: Basis, dropped: Dropped) -> tuple[Note, ...]:
    """The warnings for aliased columns."""
    notes = collinearity_notes(design, basis)
    if design.groups and not basis.aliasing.kept.all():
        absorbed = "is absorbed by the factors after the |, or is empty or a combination"
        text = notes[0].text.replace("is empty or a combination", absorbed)
        if dropped.separated:
            text += (
                f" The fit dropped {counted(dropped.separated, 'row')} that could be fitted "
                "perfectly, and a column that separates those has no finite coefficient."
            )
        notes = (replace(notes[0], text=text), *notes[1:])
    return notes


def group_totals(batch: Batch) -> Floats:
    """The weighted sum of each of the groups' columns."""
    return group_sums(batch, weighted(np.ones(batch.x.rows), batch.weights))


def _unshifted(design: Design, slopes: Floats, effects: Floats) -> Floats:
    """The effects that go with the columns as given, and not with the shifted ones."""
    parts = zip(effects_by_group(design, effects), design.groups, strict=True)
    effects = np.concatenate([g.layout.coding.unshifted(part).ravel() for part, g in parts])
    effects[: design.groups[0].size] -= design.layout.coding.shift @ slopes
    return effects


def _normalised(design: Design, effects: Floats) -> Floats:
    """As with dummies, each factor but the first has an effect of zero at its first level."""
    first, *others = effects_by_group(design, effects)
    for part in others:
        first[0] += part[0, 0]
        part[0] -= part[0, 0]
    return effects
