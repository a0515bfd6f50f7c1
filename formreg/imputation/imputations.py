"""Several completed copies of one frame."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from formreg.base.errors import DataError, FormregError, counted, listed, suggestion
from formreg.data.sources.opening import Completed
from formreg.fitting.model import Model
from formreg.imputation.history import Filled, History
from formreg.imputation.model import PooledModel
from formreg.imputation.plots import ChainPlot, ValuesPlot
from formreg.models.linear.ols import ols
from formreg.numerics.arrays import Mask
from formreg.render.plots.canvas import Plot, show_panels

MOST_PLOTTED = 6


class Imputations(Completed):
    """A sequence of completed frames. Any model with tests takes it as its `data`.

    Each frame that it gives is a fresh copy. To add a derived column, write
    `Imputations([frame.assign(...) for frame in imputed])`.

    Parameters
    ----------
    frames : iterable of DataFrame
        Two or more that were completed elsewhere, with the same index and columns.
    """

    def __init__(self, frames: Iterable[pd.DataFrame]) -> None:
        given = tuple(frames) if isinstance(frames, Iterable) else ()
        if len(given) < 2 or not all(isinstance(frame, pd.DataFrame) for frame in given):
            raise DataError("Imputations needs two or more pandas DataFrames.")
        for part in ("index", "columns"):
            if not all(getattr(frame, part).equals(getattr(given[0], part)) for frame in given):
                raise DataError(
                    f"The frames must have the same {part}, as they are copies of one data set."
                )
        self._frames, self._history = tuple(frame.copy() for frame in given), History()

    def __len__(self) -> int:
        return len(self._frames)

    def __iter__(self) -> Iterator[pd.DataFrame]:
        return (frame.copy() for frame in self._frames)

    def __getitem__(self, place: Any) -> Any:
        if isinstance(place, slice):
            filled = self._history.filled
            filled = {name: replace(own, means=own.means[place]) for name, own in filled.items()}
            return with_history(self._frames[place], replace(self._history, filled=filled))
        if isinstance(place, str):
            raise TypeError(f"Imputations holds several frames. Write imputed[0][{place!r}].")
        return self._frames[place].copy()

    def __repr__(self) -> str:
        title = f"{len(self)} imputations of {counted(len(self._frames[0]), 'row')}"
        return "\n".join([title, *self._history.lines()])

    def shift(self, column: str, by: float, where: Any = None) -> Imputations:
        """Move a column's imputed values, to see how far a finding rests on their being right.

        Parameters
        ----------
        column : str
            A column of numbers. Its observed values, and all other columns, stay as they are.
        by : float
            What to add.
        where : str, boolean Series or array, or function of a frame, optional
            The rows in which to move them, such as "arm == 'drug'". By default all.

        Returns
        -------
        Imputations
            New ones. A column of integers becomes one of floats.
        """
        rows, place = self._filled(column).rows, self._place(column)
        if self._filled(column).levels or self._frames[0].dtypes.iloc[place].kind not in "iuf":
            raise DataError(f"Only numbers can be shifted, and {column!r} holds none.")
        if not isinstance(by, Real) or not np.isfinite(float(by)):
            raise FormregError(f"by must be a number, not {by!r}.")
        frames = list(self)
        for frame in frames:
            moves = np.zeros(len(frame))
            moves[rows] = by * _chosen(frame, where)[rows]
            frame.isetitem(place, frame.iloc[:, place] + moves)
        rows_text = f" where {where}" if isinstance(where, str) else " in the chosen rows"
        text = f"The imputed {column} is shifted by {by:g}{rows_text * (where is not None)}."
        return with_history(frames, replace(self._history, shifts=(*self._history.shifts, text)))

    def plot(self, columns: Sequence[str] | None = None, *, ax: Any = None) -> Any:
        """Plot each column's chains, and its imputed beside its observed values.

        Parameters
        ----------
        columns : list of str, optional
            By default the six with the most imputed values.
        ax : array of matplotlib Axes, optional
            Two for each column.

        Returns
        -------
        Figure
        """
        filled = self._history.filled
        if columns is None:
            drawn = [name for name, own in filled.items() if len(own.rows)]
            columns = sorted(drawn, key=lambda name: -len(filled[name].rows))[:MOST_PLOTTED]
        if not len(columns):
            raise DataError("There is nothing to plot, as impute drew no value of these frames.")
        plots: list[Plot] = []
        for name in [columns] if isinstance(columns, str) else columns:
            own = self._filled(name)
            each = [frame.iloc[:, self._place(name)] for frame in self._frames]
            plots += [ChainPlot(name, own), ValuesPlot.of(name, own, each)]
        return show_panels(plots, ax)

    def _pooled(self, build: Callable[[pd.DataFrame], Model]) -> PooledModel:
        """The models that `build` gives for each frame, to be fitted and pooled."""
        return PooledModel(list(map(build, self._frames)), self._history)

    def _filled(self, column: str) -> Filled:
        filled = self._history.filled
        if not filled:
            raise DataError("This needs to know which values were imputed, and impute filled none.")
        if (found := filled.get(str(column))) is None or not len(found.rows):
            advice = suggestion(str(column), filled.keys() - {column})
            advice = advice or f" Gaps were filled in {listed(filled)}."
            raise DataError(f"No value of {column!r} was drawn.{advice}")
        return found

    def _place(self, column: str) -> int:
        return list(map(str, self._frames[0])).index(str(column))


def with_history(frames: Iterable[pd.DataFrame], history: History) -> Imputations:
    """Imputations that know how they were made."""
    found = Imputations(frames)
    vars(found)["_history"] = history
    return found


def history_of(imputations: Imputations) -> History:
    """How they were made."""
    return imputations._history


def _chosen(frame: pd.DataFrame, where: Any) -> Mask:
    """Text is read as a formula's expressions are, and so is never run as code."""
    if where is None:
        return np.ones(len(frame), bool)
    if isinstance(where, str):
        return np.asarray(ols(f"I(1 * ({where})) ~ 1", frame, missing="raise").endog != 0)
    flags = where(frame) if callable(where) else where
    if isinstance(flags, pd.Series) and not flags.index.equals(frame.index):
        flags = flags.reindex(frame.index) if flags.index.is_unique else None
    if np.shape(flags) != (len(frame),) or not pd.Series(flags).isin([True, False]).all():
        raise DataError(f"where must be True or False for each of the {len(frame):,} rows.")
    return np.asarray(flags, bool)
