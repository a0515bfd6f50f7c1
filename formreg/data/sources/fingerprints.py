"""Tell whether a source that is read in chunks gave the same rows as before."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from formreg.base.errors import DataError, listed
from formreg.data.columns.column import Column, Labels, checksum
from formreg.data.columns.times import UNITS
from formreg.data.sources.source import Chunk
from formreg.numerics.arrays import Array, Ints, scrambled

MODULUS = 2**64


class Fingerprint(NamedTuple):
    """Hashes of the rows of one pass.

    `columns` and `whole_rows` are sums of hashes, so they do not depend on the order of the rows or
    on the chunking. `order` has each chunk's size and checksum, which depend on both.
    """

    rows: int
    columns: dict[str, int]
    whole_rows: int
    order: list[tuple[int, int]]

    @classmethod
    def of(cls, chunk: Chunk) -> Fingerprint:
        sums, rows = {}, np.zeros(chunk.size, np.uint64)
        for name, column in chunk.columns.items():
            bits = _bits(column)
            sums[name] = int(bits.sum())
            rows *= np.uint64(0x9E3779B97F4A7C15)
            rows += bits
        hashes = scrambled(rows, 0)
        return cls(chunk.size, sums, int(hashes.sum()), [(chunk.size, checksum(hashes))])


@dataclass
class Ledger:
    """The fingerprints of earlier passes, for each column and for each set of columns."""

    rows: int | None = None
    columns: dict[str, int] = field(default_factory=dict)
    passes: dict[tuple[str, ...], Fingerprint] = field(default_factory=dict)

    def check(self, found: Fingerprint, in_order: bool) -> None:
        """Record a pass, refusing one that differs from those before."""
        self.rows = found.rows if self.rows is None else self.rows
        if found.rows != self.rows:
            advice = "" if found.rows else " The function must return a new iterator at each call."
            raise _changed_error(f"it had {self.rows:,} rows, and now has {found.rows:,}.{advice}")
        sums = {name: total % MODULUS for name, total in found.columns.items()}
        changed = [name for name in sums if self.columns.setdefault(name, sums[name]) != sums[name]]
        if changed:
            raise _changed_error(
                f"column {listed(changed)} has other values. If it comes from a query, save that "
                "as a table, since a parallel sum can differ in its last digits at each run."
            )
        first = self.passes.setdefault(tuple(sums), found)
        if (first.whole_rows - found.whole_rows) % MODULUS:
            raise _changed_error("its values have moved between rows.")
        if in_order and first.order != found.order:
            raise _changed_error(
                "its rows come in another order or in other chunks, and this work goes by "
                "position. Fix the order, with ORDER BY a unique key or Dask's .persist(). Folds "
                'can also go by groups= or a column as cv=, and HAC errors by "time" in cov_kwds.'
            )


def _changed_error(how: str) -> DataError:
    return DataError(f"The data changed between passes: {how} Every pass must see the same rows.")


def _bits(column: Column) -> Ints:
    """A 64-bit hash of each value. 1 and 1.0 hash alike, and every missing value hashes to 0."""
    if isinstance(column, Labels):
        return np.asarray(np.append(_level_bits(column.levels), np.uint64(0))[column.values])
    bits = _number_bits(column.values)
    return bits if column.missing is None else np.where(column.missing, np.uint64(0), bits)


def _level_bits(levels: pd.Index) -> Ints:
    """Hash each level on its own. Pandas formats times to suit the others in their chunk."""
    if levels.dtype.kind in "iuf":
        return _number_bits(levels.to_numpy())
    if isinstance(levels, pd.DatetimeIndex | pd.TimedeltaIndex):
        return scrambled(levels.asi8.view(np.uint64) * np.uint64(UNITS[levels.unit]), 0)
    texts = levels if levels.inferred_type == "string" else [str(level) for level in levels]
    return np.asarray(pd.util.hash_array(np.asarray(texts, object), categorize=False))


def _number_bits(values: Array) -> Ints:
    bits = values.astype(np.float64, copy=False).view(np.uint64)
    return bits ^ (bits >> np.uint64(32))  # round numbers differ only in their high bits
