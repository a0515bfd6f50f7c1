"""The planned visits of a study: their order, and how many steps lie between them."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from formreg.base.errors import DataError, listed
from formreg.data.columns.column import Labels
from formreg.numerics.arrays import Ints

NUMBER = re.compile(r"(?:(?<!\w)-)?\d+(?:\.\d+)?")
LEAST_FILLED = 0.75  # of an even grid, for its empty places to be visits that nobody attended


@dataclass(frozen=True)
class Schedule:
    """Every visit in order, whether or not any fitted row has it, with its place in time."""

    labels: pd.Index
    steps: Ints

    @classmethod
    def of(cls, name: str, times: Labels, needs_order: bool) -> Schedule:
        """From all the rows. A Categorical's order holds, unless it is only the alphabet's."""
        labels = times.levels
        if labels.dtype.kind in "iufmM" and times.kind != "category":
            return cls(labels.sort_values(), _steps(labels.sort_values()))
        texts = list(map(str, labels))
        if times.kind != "category" or not (times.ordered or texts != sorted(texts)):
            labels = labels[_text_order(name, texts, needs_order)]
        return cls(labels, np.arange(len(labels)))

    def places(self, times: Labels) -> Ints:
        """Each row's visit."""
        return np.asarray(self.labels.get_indexer(times.levels)[times.values])

    def take(self, visits: Ints) -> Schedule:
        return Schedule(self.labels[visits], self.steps[visits])

    @property
    def lags(self) -> Ints:
        """The steps between each two visits."""
        return np.asarray(np.abs(self.steps[:, None] - self.steps))


def _steps(times: pd.Index) -> Ints:
    """Visits 1, 2, 4 and 5 lack the third. Weeks 2, 4, 8 and 24 are only uneven, and lack none."""
    if len(times) > 2:
        gaps = np.asarray((times[1:] - times[:-1]) / (times[1:] - times[:-1]).min(), float)
        whole = np.allclose(gaps, gaps.round(), rtol=0, atol=1e-6)
        if whole and len(times) >= LEAST_FILLED * (gaps.round().sum() + 1):
            return np.array([0, *gaps.round().cumsum()], np.intp)
    return np.arange(len(times))


def _text_order(name: str, texts: list[str], needed: bool) -> Ints:
    """By their numbers, if the labels differ only in those, so that week 2 comes before week 12."""
    numbers = [NUMBER.findall(text) for text in texts]
    alike = len({NUMBER.sub("", text).lower().rstrip("s") for text in texts}) == 1
    if alike and all(len(found) == 1 for found in numbers):
        return np.argsort([float(found[0]) for found in numbers], kind="stable")
    if needed and len(texts) > 2:
        raise DataError(
            f"This correlation depends on the order of the visits, and that of {listed(texts)} is "
            f"not known. Give {name} as numbers, or as pd.Categorical(..., ordered=True)."
        )
    return np.argsort(texts)
