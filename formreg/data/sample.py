"""Choose the rows to use: those of the subset that are complete, have weight and pass filters."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from formreg.base.errors import DataError, counted
from formreg.data.columns.column import Column, Labels
from formreg.data.sources.frames import FrameSource
from formreg.data.sources.source import Chunk, Source
from formreg.numerics.arrays import Floats, Ints, Mask, weighted
from formreg.numerics.rows import Summary


@dataclass(frozen=True)
class Piece:
    """The chosen rows of one chunk. `positions` is None if all its rows are chosen.

    `precisions` holds these rows' `weights`, and `counts` holds their `freq_weights`.
    """

    chunk: Chunk
    positions: Ints | None = None
    precisions: Floats | None = None
    counts: Floats | None = None
    folds: Ints | None = None  # set once each row's copies have been shared out among folds

    @classmethod
    def empty(cls) -> Piece:
        return cls(Chunk(0, 0, {}))

    @property
    def size(self) -> int:
        return self.chunk.size if self.positions is None else len(self.positions)

    @property
    def places(self) -> Ints:
        """The position of each row in the chunk."""
        return np.arange(self.size) if self.positions is None else self.positions

    @property
    def weights(self) -> Floats | None:
        """Both kinds of weight, multiplied."""
        if self.precisions is None or self.counts is None:
            return self.counts if self.precisions is None else self.precisions
        return self.precisions * self.counts

    def column(self, name: str) -> Column:
        column = self.chunk.columns[name]
        return column if self.positions is None else column.take(self.positions)

    def take(self, rows: Ints | Mask) -> Piece:
        """Some of these rows, given by their place among them."""
        per_row = (v if v is None else v[rows] for v in (self.precisions, self.counts, self.folds))
        return Piece(self.chunk, self.places[rows], *per_row)

    def compact(self) -> Piece:
        """The same rows as a chunk of their own."""
        columns = {name: self.column(name) for name in self.chunk.columns}
        return replace(self, chunk=Chunk(self.chunk.number, self.size, columns), positions=None)

    def with_values(self, name: str, column: Column) -> Piece:
        """Replace one column. The piece must be compact, so that it has all its chunk's rows."""
        columns = {**self.chunk.columns, name: column}
        return replace(self, chunk=replace(self.chunk, columns=columns))


Filter = Callable[[Piece], Ints | Mask | Piece]  # gives the rows to keep, or the new piece itself


class Tally(NamedTuple):
    """Counts of the rows used and dropped. Dropped rows are counted without their weights."""

    rows: int
    observations: float  # rows, each as many times as its frequency weight
    weight: float
    log_precision: float  # the sum of log(weights), which the log-likelihood needs
    incomplete: int  # rows dropped for a missing value
    weightless: int  # rows dropped for a weight of zero
    missing: dict[str, int]  # missing values by column
    fractional: int = 0  # rows whose `weights` are not whole numbers
    excluded: int = 0  # rows outside the subset


@dataclass(frozen=True)
class Dropped:
    """The numbers of observations that absorbed factors fit exactly, and that were dropped."""

    singletons: float = 0.0
    separated: float = 0.0


@dataclass(frozen=True)
class Choice:
    """The rule that picks rows from a chunk. It holds no data, so it can be sent to a worker."""

    required: tuple[str, ...]
    precisions: str | None = None
    counts: str | None = None
    filters: tuple[Filter, ...] = ()
    trials: Callable[[Piece], Floats] | None = None  # multiplies the precisions
    subset: str | None = None  # rows outside it are not even counted as dropped
    either: tuple[str, ...] = ()  # required columns of which a row needs only one

    @property
    def names(self) -> tuple[str, ...]:
        others = [name for name in (self.precisions, self.counts, self.subset) if name is not None]
        return tuple(dict.fromkeys([*self.required, *others]))

    def pick(self, chunk: Chunk) -> tuple[Piece, Tally]:
        piece = Piece(chunk, None if self.subset is None else _members(chunk, self.subset))
        masks = {name: chunk.columns[name].missing for name in self.names}
        missing = {name: mask for name, mask in masks.items() if mask is not None}
        if self.either:
            ends = [missing.pop(name, np.zeros(chunk.size, bool)) for name in self.either]
            missing |= {self.either[0]: both} if (both := np.all(ends, axis=0)).any() else {}
        if piece.positions is not None:
            within = {name: mask[piece.positions] for name, mask in missing.items()}
            missing = {name: mask for name, mask in within.items() if mask.any()}
        wanted = piece.size
        if missing:
            kept = np.flatnonzero(~reduce(np.logical_or, missing.values()))
            piece = Piece(chunk, kept) if piece.positions is None else piece.take(kept)
        complete = piece.size
        precisions = _weights(piece, self.precisions, "weights")
        counts = _weights(piece, self.counts, "freq_weights")
        if self.trials is not None and piece.size:
            precisions = weighted(self.trials(piece), precisions)
        piece = Piece(chunk, piece.positions, precisions, counts)
        if (weights := piece.weights) is not None and not weights.all():
            piece = piece.take(weights > 0)
        lost = (wanted - complete, complete - piece.size)
        for choose in self.filters:
            chosen = choose(piece) if piece.size else piece
            piece = chosen if isinstance(chosen, Piece) else piece.take(chosen)
        missing_counts = {name: int(np.count_nonzero(mask)) for name, mask in missing.items()}
        fractional = 0 if piece.precisions is None else np.count_nonzero(piece.precisions % 1)
        return piece, Tally(
            *_totals(piece), *lost, missing_counts, int(fractional), chunk.size - wanted
        )


@dataclass(frozen=True)
class Sample:
    """A source with a choice of rows.

    The `carried` columns are read too, but a missing value in them does not drop the row.
    """

    source: Source
    choice: Choice
    carried: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()  # the carried columns that hold group labels
    positional: bool = False  # whether passes rely on the rows keeping their order
    _picked: list[tuple[Piece, Tally]] = field(default_factory=list, init=False, compare=False)
    # What `Grouping.of` has found, since each of the steps of a clustered covariance asks for it.
    groupings: dict[str, Any] = field(default_factory=dict, init=False, compare=False)

    @property
    def in_memory(self) -> bool:
        return isinstance(self.source, FrameSource)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.choice.names + self.carried))

    def survey(self, summarise: Callable[[Piece], Summary]) -> tuple[Tally, Summary | None]:
        """Count the rows, and merge the summaries of the pieces that have any."""
        if self.in_memory:
            piece, tally = self._whole()
            return tally, summarise(piece) if piece.size else None
        work = partial(_survey, self.choice, summarise)
        found = self.source.reduce(self.names, work, in_order=self.positional)
        return found or (Tally(0, 0.0, 0.0, 0.0, 0, 0, {}), None)

    def reduce(self, summarise: Callable[[Piece], Summary]) -> Summary:
        """Merge the summaries of the pieces."""
        tally, summary = self.survey(summarise)
        if summary is None:
            raise no_rows(tally)
        return summary

    def tally(self) -> Tally:
        """Count the rows."""
        return self.survey(bool)[0]

    def piece(self, purpose: str) -> Piece:
        """All rows as one piece. If the data is read in chunks, the error names `purpose`."""
        self._in_memory(purpose)
        return self._whole()[0]

    def frame(self, purpose: str, *, cells: bool = False) -> pd.DataFrame:
        """The frame that the rows come from. With `cells`, check that it has not been edited."""
        source = self._in_memory(purpose)
        return source.unchanged_frame() if cells else source.frame

    def as_source(self, purpose: str, *, cells: bool = False) -> FrameSource:
        """The chosen rows as a source of their own, to be treated as new data is."""
        self.frame(purpose, cells=cells)
        return self._in_memory(purpose).take(self.piece(purpose).places)

    def index(self, purpose: str) -> pd.Index:
        """The labels of the rows."""
        index, positions = self.frame(purpose).index, self.piece(purpose).positions
        return index.view() if positions is None else index.take(positions)

    def verify(self) -> None:
        """Refuse to go on if the values have changed. Other sources check at each pass."""
        if isinstance(self.source, FrameSource):
            self.source.verify()

    def where(self, choose: Filter) -> Sample:
        """The rows of this sample that pass a filter."""
        return replace(self, choice=replace(self.choice, filters=(*self.choice.filters, choose)))

    def carrying(self, role: str, values: Any) -> tuple[Sample, str]:
        """The same rows with one more column, and that column's name."""
        source, name = self.source.with_column(role, values)
        return replace(self, source=source, carried=(*self.carried, name)), name

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds only the columns in use."""
        source = self.source
        source = source.only(self.names) if isinstance(source, FrameSource) else source
        return vars(self) | {"source": source, "_picked": [], "groupings": {}}

    def __deepcopy__(self, memo: dict[int, Any]) -> Sample:
        """A copy keeps every column, since a later fit may name one as its groups."""
        return replace(self, source=deepcopy(self.source, memo))

    def _in_memory(self, purpose: str) -> FrameSource:
        if not isinstance(self.source, FrameSource):
            raise DataError(
                f"{purpose} needs all rows in memory, and this data is read in chunks. "
                "Pass a pandas DataFrame with the rows that you need."
            )
        return self.source

    def _whole(self) -> tuple[Piece, Tally]:
        if not self._picked:
            assert isinstance(self.source, FrameSource)
            self._picked.append(self.choice.pick(self.source.chunk(self.names)))
        return self._picked[0]


def sample_of(
    source: Source,
    required: Sequence[str],
    weights: Any = None,
    freq_weights: Any = None,
    trials: Callable[[Piece], Floats] | None = None,
    either: tuple[str, ...] = (),
) -> Sample:
    """The rows that are complete in the required columns and in the weights."""
    precisions = counts = None
    if weights is not None:
        source, precisions = source.with_column("weights", weights)
    if freq_weights is not None:
        source, counts = source.with_column("freq_weights", freq_weights)
    return Sample(source, Choice(tuple(required), precisions, counts, trials=trials, either=either))


def describe_missing(tally: Tally) -> str:
    """The missing values by column, as in "age: 3, sex: 11"."""
    worst = sorted(tally.missing.items(), key=lambda item: -item[1])
    more = f" and {counted(len(worst) - 8, 'more column')}" if len(worst) > 8 else ""
    return ", ".join(f"{name}: {count:,}" for name, count in worst[:8]) + more


def no_rows(tally: Tally) -> DataError:
    """The error for a sample with nothing in it."""
    causes = []
    if tally.incomplete:
        rows = counted(tally.incomplete, "row")
        causes.append(f"{rows} with missing values ({describe_missing(tally)})")
    if tally.weightless:
        causes.append(f"{counted(tally.weightless, 'row')} of zero weight")
    if not causes:
        return DataError(f"{'`subset` chooses' if tally.excluded else 'The data has'} no rows.")
    return DataError(f"No rows are left after dropping {' and '.join(causes)}.")


def _survey(
    choice: Choice, summarise: Callable[[Piece], Summary], chunk: Chunk
) -> tuple[Tally, Summary | None]:
    piece, tally = choice.pick(chunk)
    return tally, summarise(piece) if piece.size else None


def _totals(piece: Piece) -> tuple[int, float, float, float]:
    weights, counts = piece.weights, piece.counts
    observations = float(piece.size if counts is None else counts.sum())
    logs = np.zeros(1) if piece.precisions is None else np.log(piece.precisions)
    log_precision = float(logs.sum() if counts is None else (logs * counts).sum())
    weight = float(piece.size if weights is None else weights.sum())
    return piece.size, observations, weight, log_precision


def _members(chunk: Chunk, name: str) -> Ints:
    """The rows in which a column is true. As in R and pandas, a missing value is not."""
    labels = chunk.columns[name].labels()
    if others := [level for level in labels.levels.tolist() if level not in (False, True)]:
        raise DataError(f"`subset` (column {name!r}) must be True or False, not {others[0]!r}.")
    return np.flatnonzero(np.append(np.asarray(labels.levels, bool), False)[labels.values])


def _weights(piece: Piece, name: str | None, role: str) -> Floats | None:
    if name is None:
        return None
    column = piece.column(name)
    what = f"`{role}`" if name.strip("()") == role else f"`{role}` (column {name!r})"
    if isinstance(column, Labels) and column.kind != "bool" and piece.size:
        example = column.levels[column.values[0]]
        raise DataError(f"{what} must be numbers, not {example!r}. Convert with pd.to_numeric.")
    values = column.values.astype(np.float64)
    rules = {"be finite": np.isinf(values), "not be negative": values < 0}
    if role == "freq_weights":
        rules["be whole numbers (use `weights` for others)"] = values != np.round(values)
    for rule, violated in rules.items():
        if violated.any():
            raise DataError(
                f"{what} must {rule}. This fails in {counted(violated.sum(), 'row')}, "
                f"as with {values[violated][0]:g}."
            )
    return values
