"""Predict for rows that the model was not fitted on, which may be incomplete or unfamiliar."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from formreg.base.errors import (
    CollinearityWarning,
    DataError,
    ExtrapolationWarning,
    FormregError,
    Note,
    check_choice,
    counted,
    listed,
)
from formreg.data.sample import Choice, Piece
from formreg.data.sources.frames import FrameSource
from formreg.data.sources.opening import open_source
from formreg.data.sources.source import Chunk
from formreg.design.design import Encoded, extrapolation_notes
from formreg.design.offsets import check_given, check_offsets, with_offsets
from formreg.numerics.arrays import Floats, Mask
from formreg.numerics.newton.boundary import is_bounded
from formreg.prediction.predictor import Predictor


class WarningCounts(NamedTuple):
    """Counts of the rows whose predictions need a warning.

    They lie beyond each spline's range, are left undetermined by aliasing, or have no valid mean.
    """

    beyond: dict[str, int]
    undetermined: int = 0
    invalid: int = 0

    def notes(self) -> list[Note]:
        notes = extrapolation_notes(self.beyond)
        if self.undetermined:
            text = (
                f"The prediction is not estimable, and so NaN, in "
                f"{counted(self.undetermined, 'row')}: columns that were aliased in the fit are "
                "not so there, or no fitted rows link their absorbed levels. Remove any aliased "
                "terms to predict them."
            )
            notes.append(Note(CollinearityWarning, text))
        if self.invalid:
            text = (
                f"The prediction is outside the range that the family and its link allow in "
                f"{counted(self.invalid, 'row')}. Distrust it there, or fit with a link that has "
                "no bound: logit for a probability, and otherwise log."
            )
            notes.append(Note(ExtrapolationWarning, text))
        return notes


@dataclass(frozen=True)
class NewRows:
    """A chunk's complete rows, encoded. `encoded` is None if there are none."""

    size: int
    encoded: Encoded | None
    undetermined: Mask | None = None
    invalid: int = 0

    @classmethod
    def of(
        cls, predictor: Predictor, chunk: Chunk, unseen: str = "raise", with_response: bool = False
    ) -> NewRows:
        check_choice("unseen", unseen, ("raise", "nan"))
        piece = Choice(tuple(chunk.columns)).pick(chunk)[0]
        if not piece.size:
            return cls(chunk.size, None)
        return cls.of_piece(predictor, piece, unseen == "raise", with_response)

    @classmethod
    def of_piece(
        cls, predictor: Predictor, piece: Piece, strict: bool, with_response: bool
    ) -> NewRows:
        encoded = predictor.design.encode(piece, with_response=with_response, strict=strict)
        undetermined = predictor.undetermined(encoded)
        if undetermined is not None and encoded.unseen is not None:
            undetermined = undetermined & ~encoded.unseen
        rows = cls(piece.chunk.size, encoded, undetermined)
        if not is_bounded(predictor.family):
            return rows
        linear, (low, high) = rows.linear(predictor), predictor.family.bounds
        return replace(rows, invalid=int(((linear[0] < low) | (linear[0] > high)).sum()))

    @property
    def unusable(self) -> Mask | None:
        """The encoded rows that have no prediction."""
        masks = [self.undetermined, self.encoded.unseen if self.encoded else None]
        present = [mask for mask in masks if mask is not None]
        return np.logical_or.reduce(present) if present else None

    def spread(self, values: Floats, blank: Mask | None) -> Floats:
        """Put (k, encoded rows) values in their places in the chunk, with NaN elsewhere."""
        assert self.encoded is not None
        if blank is not None:
            values = np.where(blank, np.nan, values)
        if self.encoded.piece.positions is None:
            return values
        whole = np.full((len(values), self.size), np.nan)
        whole[:, self.encoded.piece.positions] = values
        return whole

    def linear(self, predictor: Predictor) -> Floats:
        """The (outputs, rows) linear predictor for the whole chunk."""
        if self.encoded is None:
            return np.full((predictor.family.predictors, self.size), np.nan)
        return self.spread(predictor.linear(self.encoded), self.unusable)

    def warning_counts(self) -> WarningCounts:
        count = 0 if self.undetermined is None else int(self.undetermined.sum())
        return WarningCounts(dict(self.encoded.beyond) if self.encoded else {}, count, self.invalid)

    def notes(self) -> list[Note]:
        return self.warning_counts().notes()


def frame_source(data: Any, purpose: str, wanted: Collection[str] = ()) -> FrameSource:
    """New data for a purpose that needs it in memory."""
    source = open_source(data, lasting=False, wanted=wanted)
    if not isinstance(source, FrameSource):
        raise DataError(f"{purpose} needs all rows in memory. Pass a pandas DataFrame.")
    return source


def read_new(
    predictor: Predictor, data: Any, purpose: str, unseen: str = "raise"
) -> tuple[NewRows, pd.Index]:
    """The predictors of new data in memory, with its index."""
    source = frame_source(data, purpose, predictor.design.formula.inputs)
    check_given(predictor.design.formula, source.names)
    chunk = source.chunk(predictor.design.formula.inputs)
    return NewRows.of(predictor, chunk, unseen), source.frame.index.view()


def with_new_offsets(
    predictor: Predictor, data: Any, offset: Any, exposure: Any
) -> tuple[Predictor, Any]:
    """The predictor and new data, with the `offset=` and `exposure=` that came with that data."""
    if offset is None and exposure is None:
        return predictor, data
    if data is None:
        raise FormregError(
            "offset= and exposure= go with new data. The fitted rows keep their own."
        )
    formula = predictor.design.formula
    source = open_source(data, lasting=False, wanted=formula.variables)
    for argument, values in (("offset=", offset), ("exposure=", exposure)):
        if values is not None and formula.offsets and argument not in formula.offsets:
            raise FormregError(
                f"The model was fitted with {listed(formula.offsets)}, and {argument} would count "
                "on top of that. Give the new rows their values in the way that the fit had them."
            )
    if isinstance(source, FrameSource):  # one number serves every row
        size = len(source.frame)
        offset, exposure = (
            np.full(size, v) if isinstance(v, Real) else v for v in (offset, exposure)
        )
    formula, source = with_offsets(formula, source, offset, exposure)
    check_offsets(formula, predictor.family)
    return predictor.with_formula(formula), source
