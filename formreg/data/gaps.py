"""Say what became of the rows with missing values, and know merged cells among them."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from formreg.base.errors import DataError, DataWarning, Note
from formreg.data.sample import Piece, Sample, Tally, describe_missing


def fill_advice(column: str) -> str:
    """The remedy for merged cells, which give a value only to the first row of each group."""
    own = "labels" if column.startswith("(") else f"df[{column!r}]"  # if passed beside the data
    return f"If it is written only on each group's first row, fill it with {own}.ffill()."


def lost_rows(tally: Tally) -> list[Note]:
    """The warning for rows that were dropped."""
    if not tally.incomplete:
        return []
    text, worst = _dropped(tally), max(tally.missing, key=tally.missing.__getitem__)
    if 2 * tally.missing[worst] >= tally.rows + tally.incomplete:
        text += f" {worst} is missing in at least half. {fill_advice(worst)}"
    return [Note(DataWarning, text)]


@contextmanager
def after_dropping(tally: Tally) -> Iterator[None]:
    """Add the dropped rows to an error about the rows that are left, as they may be its cause."""
    try:
        yield
    except DataError as error:
        if tally.incomplete and _dropped(tally) not in str(error):
            told = ".ffill()" in str(error)
            error.args = (f"{error}\n{_dropped(tally) if told else lost_rows(tally)[0].text}",)
        raise


def check_merged(sample: Sample, tally: Tally, column: str, labels: Collection[Any]) -> None:
    """Refuse a column that has each of its labels once, and none in many rows with a response."""
    check_blank(sample, column, labels)
    unlabelled = tally.missing.get(column, 0) - tally.missing.get(sample.choice.required[0], 0)
    if len(labels) == tally.rows and _are_many(unlabelled, len(labels)):
        raise DataError(
            f"{column} has each of its labels in one row and is missing in others, as merged cells "
            f"are. {fill_advice(column)} Otherwise drop those rows first."
        )


def check_blank(sample: Sample, column: str, labels: Collection[Any]) -> None:
    """The same where the empty cells were read as the label "", which sorts first."""
    if len(labels) < 3 or not isinstance(first := next(iter(labels)), str) or first:
        return
    blanks, others = sample.reduce(partial(_count_blanks, column))
    if others == len(labels) - 1 and _are_many(blanks, others):
        raise DataError(
            f"{column} has each of its labels in one row and is blank in others, as merged cells "
            f"are. Make the blanks missing with .replace('', None). {fill_advice(column)}"
        )


def _dropped(tally: Tally) -> str:
    total = tally.rows + tally.incomplete + tally.weightless
    text = f"Dropped {tally.incomplete:,} of {total:,} rows with missing values"
    return f"{text} ({describe_missing(tally)})."


def _are_many(unlabelled: int, labelled: int) -> bool:
    return unlabelled >= max(labelled / 2, 2)


def _count_blanks(column: str, piece: Piece) -> tuple[int, int]:
    labels = piece.column(column).labels()
    blanks = int(np.count_nonzero(np.asarray(labels.levels == "")[labels.values]))
    return blanks, piece.size - blanks
