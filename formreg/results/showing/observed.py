"""The rows of the data that an effect plot shows behind its predictions."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from formreg.base.errors import FormregError, counted
from formreg.data.sample import Piece
from formreg.design.design import Design
from formreg.design.offsets import total_offset
from formreg.design.response import recode
from formreg.design.rows import DesignRows
from formreg.families.links import IDENTITY, LOG, Link
from formreg.numerics.arrays import Array, Floats, Mask
from formreg.numerics.merging import Span
from formreg.prediction.scenarios import set_to, value_text
from formreg.prediction.scoring import response_values
from formreg.render.plots.effect import Observed
from formreg.results.showing.row_sample import AT_RANDOM, Smallest, random_keys
from formreg.results.view import View

Levels = Mapping[str, tuple[Any, ...]]
Heights = Callable[[Piece], Array]


def observed_rows(
    rows: DesignRows,
    link: Link | None,
    variable: str,
    by: str | None,
    levels: Levels,
    held: Mapping[str, Any],
) -> tuple[Observed, str]:
    """A sample of the rows, and a remark on it.

    `levels` has those that are drawn, for each variable that has levels. Other rows are left out.
    `held` has the values at which the predictions hold other variables.
    """
    if rows.design.response.columns:
        raise FormregError(
            "points=True needs a response of numbers or of one event, and this one has a "
            "probability for each class."
        )
    sample = rows.sample.where(partial(_at_levels, levels))
    heights, how = _heights(rows.design, link, held)
    tally, drawn = sample.survey(partial(_of_piece, heights, variable, by, levels))
    if drawn is None:
        return Observed(np.empty(0, int), np.empty(0), np.empty(0, int)), "No row has these values."
    x, y, groups = drawn.values
    remark = f"Points are the observed rows{how}."
    if len(x) < tally.rows:
        remark = f"Points are {len(x):,} of {counted(tally.rows, 'observed row')}, at random{how}."
    return Observed(np.array(x.tolist()), y.astype(float), groups.astype(int)), remark


def within_data(
    view: View[Any], variable: str, along: Array | tuple[str, ...], by: str, groups: tuple[Any, ...]
) -> Mask:
    """(groups, along): the stretch that covers each group's own rows, or all if that is unknown."""
    inside, fitted = np.ones((len(groups), len(along)), bool), view.singles[0]
    if isinstance(along, tuple) or along.dtype.kind != "f" or fitted.origin is None:
        return inside
    spans = fitted.rows("plot_effect()").sample.reduce(partial(_spans, variable, by, groups))
    for group, span in spans.items():
        if span.low <= span.high:  # one step to each side, so that a single value still shows
            inside[group, :-1] &= along[1:] >= span.low
            inside[group, 1:] &= along[:-1] <= span.high
    return inside


def _spans(variable: str, by: str, groups: tuple[Any, ...], piece: Piece) -> dict[int, Span]:
    x, levels = piece.column(variable).values.astype(float), {by: groups}
    places = np.where(_at_levels(levels, piece), _values(piece, by, levels), -1)
    each = (x[places == group] for group in range(len(groups)))
    return dict(enumerate(Span(own.min(initial=np.inf), own.max(initial=-np.inf)) for own in each))


def _heights(design: Design, link: Link | None, held: Mapping[str, Any]) -> tuple[Heights, str]:
    """What gives the rows' responses on the scale of the predictions, and words that say how."""
    offsets = set(design.formula.offsets)
    setting = {name: v for name, v in held.items() if offsets & set(design.readers.get(name, ()))}
    # Only an offset that multiplies or adds to the mean can be taken out of a single response.
    movable = not (design.response.classes or any(map(design.formula.offset_place, offsets)))
    if setting and movable and link is not None and link in (LOG, IDENTITY):
        values = ", ".join(f"{name} = {value_text(value)}" for name, value in setting.items())
        verb = "rescaled" if link is LOG else "shifted"
        return partial(_moved, design, link, setting), f", {verb} to {values}"
    how = ", as shares of their trials" if design.response.trials else ""
    if offsets:
        how += f", each at its own {'exposure' if 'exposure=' in offsets else 'offset'}"
    return partial(response_values, design), how


def _moved(design: Design, link: Link, setting: Mapping[str, Any], piece: Piece) -> Floats:
    """The responses, brought from the rows' own offsets to those at the setting."""
    own, wanted = (
        np.array(total_offset(design.formula, design.evaluator(each)), ndmin=2)[0]
        for each in (piece, set_to(piece.compact(), setting))
    )
    y = response_values(design, piece)
    return np.asarray(y * np.exp(wanted - own) if link is LOG else y + wanted - own)


def _at_levels(levels: Levels, piece: Piece) -> Array:
    shown = np.ones(piece.size, bool)
    for name, wanted in levels.items():
        if (others := recode(piece.column(name).labels(), wanted)[1]) is not None:
            shown &= ~others
    return shown


def _of_piece(
    heights: Heights, variable: str, by: str | None, levels: Levels, piece: Piece
) -> Smallest:
    chosen = Smallest(random_keys(piece), np.arange(piece.size)[None], AT_RANDOM).trimmed()
    piece = piece.take(chosen.values[0])
    groups = np.full(piece.size, 0 if by is None else -1)
    if by is not None and by in levels:
        groups = _values(piece, by, levels)
    columns = [_values(piece, variable, levels), heights(piece), groups]
    return Smallest(chosen.keys, np.array(columns, object), AT_RANDOM)


def _values(piece: Piece, name: str, levels: Levels) -> Array:
    """Each row's place among the levels, or else its number or date."""
    labels = piece.column(name).labels()
    if name in levels:
        return recode(labels, levels[name])[0]
    return np.asarray(labels.levels.take(labels.values), object)
