"""Gather what a lift chart shows, in one pass and in bounded memory."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from formreg.base.errors import DataError, Note
from formreg.data.gaps import lost_rows
from formreg.data.sample import Piece, no_rows
from formreg.families.links import LOG
from formreg.families.location import Location
from formreg.numerics.arrays import weighted
from formreg.numerics.sketch import Sketch
from formreg.prediction.new_rows import NewRows, WarningCounts
from formreg.prediction.predictor import Predictor
from formreg.render.plots.classifier import USUAL_BINS
from formreg.render.plots.lift import LiftPlot
from formreg.results.asking.classifier import Scored
from formreg.results.view import View


def predicts_means(predictor: Predictor) -> bool:
    """Whether the response is numbers or shares, and a prediction is their mean."""
    numeric = predictor.response.kind in ("numbers", "shares")
    return numeric and not isinstance(predictor.family, Location)


def lift_plot(
    view: View[Any], data: Any = None, bins: int = USUAL_BINS
) -> tuple[LiftPlot, list[Note]]:
    """The chart of some new rows, or of the fitted ones, with any warnings about new rows."""
    sample = Scored.of(view, data, "plot_lift() without data").sample
    tally, found = sample.survey(partial(_of_piece, view.predictor))
    if found is None:
        raise no_rows(tally)
    totals, exposed, beyond, undetermined = found
    if totals is None:
        raise DataError(WarningCounts({}, undetermined).notes()[0].text)
    notes = lost_rows(tally) + WarningCounts(beyond, undetermined).notes()
    quantity = "Share" if view.response.kind == "shares" else f"Mean of {view.response.name}"
    remark = "On the fitted rows." if data is None else "On the rows given."
    if exposed:
        quantity = f"{view.response.name} per unit of exposure"
        remark += " Weighted by exposure."
    return LiftPlot(totals, bins, quantity, remark), [] if data is None else notes


def _of_piece(predictor: Predictor, piece: Piece) -> tuple[Sketch | None, bool, Any, int]:
    """Under the log link an offset is the log of an exposure, and rows rank by their rate."""
    rows = NewRows.of_piece(predictor, piece, strict=True, with_response=True)
    encoded, family = rows.encoded, predictor.family
    assert encoded is not None and encoded.y is not None
    ranks = mean = family.mean(predictor.linear(encoded))[0]
    exposure, exposed = np.ones(piece.size), False
    if family.link is LOG and encoded.offset is not None and not predictor.response.binary:
        offsets = np.array(encoded.offset, ndmin=2)
        exposure, exposed = np.exp(offsets[0]), bool(offsets[0].any())
        offsets[0] = 0  # dividing by the exposure would let rounding part rows that are tied
        at_one = replace(encoded, offset=offsets.reshape(encoded.offset.shape))
        ranks = family.mean(predictor.linear(at_one))[0]
    series = np.stack([exposure, predictor.response.observed(encoded.y)[0], mean])
    usable = np.ones(piece.size, bool) if rows.unusable is None else ~rows.unusable
    series = weighted(series, piece.weights)[:, usable]
    totals = Sketch.of(ranks[usable], series, exact=False) if usable.any() else None
    return totals, exposed, dict(encoded.beyond), int((~usable).sum())
