"""Several completed copies of one frame."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import pandas as pd

from formreg.base.errors import DataError
from formreg.data.sources.opening import Completed
from formreg.fitting.model import Model
from formreg.imputation.model import PooledModel


class Imputations(Completed, Sequence[pd.DataFrame]):
    """A sequence of completed frames. Any model with tests takes it as its `data`.

    Parameters
    ----------
    frames : iterable of DataFrame
        Two or more that were completed elsewhere, with the same index and columns.
    """

    def __init__(self, frames: Iterable[pd.DataFrame]) -> None:
        self._frames = tuple(frames)
        self._left_out: frozenset[str] = frozenset()  # the columns that informed no imputation
        if len(self._frames) < 2 or not all(isinstance(f, pd.DataFrame) for f in self._frames):
            raise DataError("Imputations needs two or more pandas DataFrames.")

    def __len__(self) -> int:
        return len(self._frames)

    def __getitem__(self, place: Any) -> Any:
        return self._frames[place].copy()

    def pooled(self, build: Callable[[pd.DataFrame], Model]) -> PooledModel:
        """The models that `build` gives for each frame, to be fitted and pooled."""
        return PooledModel(list(map(build, self._frames)), self._left_out)
