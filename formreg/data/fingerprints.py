"""Tell whether a source that is read in chunks gave the same rows as before."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from formreg.data.columns import Column, Labels, checksum
from formreg.data.source import Chunk
from formreg.errors import DataError, listed
from formreg.numerics.arrays import Ints, scrambled

WRAP = 2**64


class Fingerprint(NamedTuple):
    """Sums of hashes, which ignore the order and the chunking, and a record of both."""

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
    """What earlier passes saw of each column, and of each set of columns."""

    rows: int | None = None
    columns: dict[str, int] = field(default_factory=dict)
    passes: dict[tuple[str, ...], Fingerprint] = field(default_factory=dict)

    def check(self, found: Fingerprint, in_order: bool) -> None:
        """Record a pass, refusing one that differs from those before."""
        self.rows = found.rows if self.rows is None else self.rows
        if found.rows != self.rows:
            advice = "" if found.rows else " The function must return a new iterator at each call."
            raise _changed(f"it had {self.rows:,} rows, and now has {found.rows:,}.{advice}")
        sums = {name: total % WRAP for name, total in found.columns.items()}
        if changed := [
            n for n, total in sums.items() if self.columns.setdefault(n, total) != total
        ]:
            raise _changed(f"column {listed(changed)} has other values.")
        first = self.passes.setdefault(tuple(sums), found)
        if (first.whole_rows - found.whole_rows) % WRAP:
            raise _changed("its values have moved between rows.")
        if in_order and first.order != found.order:
            raise _changed(
                "its rows come in another order or in other chunks, and folds go by position. "
                "Fix the order, with ORDER BY or Dask's .persist(), or assign folds with groups= "
                "or a column as cv=."
            )


def _changed(how: str) -> DataError:
    return DataError(f"The data changed between passes: {how} Every pass must see the same rows.")


def _bits(column: Column) -> Ints:
    """A word for each value, which is the same for 1 and 1.0, and for every kind of gap."""
    if isinstance(column, Labels):
        words = np.append(_level_words(column.levels), np.uint64(0))
        return np.asarray(words[column.values])
    bits = column.values.astype(np.float64, copy=False).view(np.uint64)
    bits = bits ^ (bits >> np.uint64(32))  # round numbers differ only in their high bits
    return bits if column.missing is None else np.where(column.missing, np.uint64(0), bits)


def _level_words(levels: pd.Index) -> Ints:
    return np.asarray(pd.util.hash_array(levels.astype(str).to_numpy(object), categorize=False))
