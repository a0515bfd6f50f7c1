"""The base of all sources that are read in chunks. Subclasses decide where the work runs."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from formreg.base import progress
from formreg.base.errors import DataError
from formreg.data.columns.column import read_column
from formreg.data.sources.fingerprints import Fingerprint, Ledger
from formreg.data.sources.source import Chunk, locate
from formreg.data.sources.tables import Table
from formreg.numerics.rows import Summary


class Outcome(NamedTuple):
    """The summary of some chunks, with their fingerprint.

    An error is held in `failure` until the fingerprint has been checked. If the data changed
    between passes, that is the real cause, and it is reported instead.
    """

    fingerprint: Fingerprint
    summary: Any
    failure: Failure | None


Work = Callable[[int, Table], Outcome | None]


class ChunkedSource:
    """A source that is read afresh in each pass. Two with the same `identity` are the same data."""

    indexed: Sequence[str] = ()

    def __init__(self, names: Sequence[str], indexed: Sequence[str], identity: Hashable) -> None:
        self.names, self.indexed, self.identity, self._ledger = names, indexed, identity, Ledger()

    def reduce(
        self, names: Sequence[str], summarise: Callable[[Chunk], Summary], *, in_order: bool = False
    ) -> Summary | None:
        locate(self.names, names)
        progress.begin_pass()
        work = partial(_outcome, tuple(names), summarise, self._ledger.rows is not None)
        found = self.run(names, work) or Outcome(Fingerprint(0, {}, 0, []), None, None)
        self._ledger.check(found.fingerprint, in_order)
        if found.failure is not None:
            raise found.failure.error
        summary: Summary | None = found.summary
        return summary

    def run(self, names: Sequence[str], work: Work) -> Outcome | None:
        """Call `work` on each numbered table of these columns, and merge the results in order."""
        raise NotImplementedError

    def with_column(self, role: str, values: Any) -> tuple[ChunkedSource, str]:
        if not isinstance(values, str):
            raise DataError(
                f"This data is read in chunks, so `{role}` must be the name of one of its columns. "
                "A Series or an array needs all rows in memory."
            )
        locate(self.names, [values])
        return self, values

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ChunkedSource) and self.identity == other.identity

    def __hash__(self) -> int:
        return hash(self.identity)


@dataclass(frozen=True)
class Failure:
    """An error that can be merged like a summary. Merging keeps the first error."""

    error: Exception

    def __add__(self, other: Failure) -> Failure:
        return self


def chunk_of(names: Sequence[str], number: int, table: Table) -> Chunk:
    """Read these columns of one table into a chunk."""
    try:
        found = table.series(names)
    except DataError as error:
        raise DataError(f"In chunk {number + 1}: {error}") from None
    columns = {name: read_column(name, series) for name, series in found.items()}
    return Chunk(number, len(table), columns, table.frame.index)


def _outcome(
    names: Sequence[str],
    summarise: Callable[[Chunk], Any],
    seen_before: bool,
    number: int,
    table: Table,
) -> Outcome | None:
    if not len(table):
        return None
    chunk = chunk_of(names, number, table)
    fingerprint = Fingerprint.of(chunk)
    try:
        return Outcome(fingerprint, summarise(chunk), None)
    except (ValueError, LookupError) as error:
        if not seen_before:
            raise
        return Outcome(fingerprint, None, Failure(error))
