"""The timeline of a design's rows, and what a summary says of their events."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from formreg.base.errors import DataError
from formreg.data.sample import Piece
from formreg.design.design import Design
from formreg.design.response import Response
from formreg.design.rows import DesignRows
from formreg.numerics.arrays import Floats
from formreg.numerics.risk_sets.timeline import EVENT, Endings, Timeline
from formreg.render import numbers

Edit = Callable[[Floats], Floats]  # of a (rows, 4) response


def timeline_of(rows: DesignRows, statuses: int, edit: Edit | None = None) -> Timeline:
    """The distinct times in each stratum. Later statuses are joined to the last."""
    if not rows.in_memory:
        return Timeline.of(rows.sample.reduce(partial(_of_piece, rows.design, statuses, edit)))
    encoded = rows.encoded("")
    assert encoded.y is not None
    return Timeline.of(_endings(encoded.y, statuses, edit, encoded.piece))


def check_events(response: Response) -> None:
    """Refuse rows of which none has the event."""
    assert response.totals is not None
    if len(response.totals) < 2 or not response.totals[EVENT]:
        raise DataError(
            f"{response.name} has no event in the rows fitted, so nothing can be fitted."
        )


def event_facts(design: Design) -> dict[str, str]:
    """The counts of events and of strata, under their headings."""
    assert design.response.totals is not None
    _, events, *competing = design.response.totals
    facts = {"Events": numbers.count(events)}
    facts |= {"Competing events": numbers.count(sum(competing))} if competing else {}
    return facts | ({"Strata": numbers.count(design.strata.size)} if design.strata else {})


def _of_piece(design: Design, statuses: int, edit: Edit | None, piece: Piece) -> Endings:
    return _endings(design.response_of(piece, design.evaluator(piece))[0], statuses, edit, piece)


def _endings(y: Floats, statuses: int, edit: Edit | None, piece: Piece) -> Endings:
    return Endings.of(edit(y) if edit else y, piece.counts, piece.weights, statuses)
