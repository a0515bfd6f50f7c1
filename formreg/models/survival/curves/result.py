"""What fitted curves offer."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from formreg.base.errors import DataError, FormregError, check_share, counted
from formreg.models.survival.curves import tables
from formreg.models.survival.curves.comparison import CurveTest
from formreg.models.survival.curves.figure import CurvePlot, Look
from formreg.models.survival.curves.fitted import SAVED, FittedCurves
from formreg.numerics.arrays import Floats
from formreg.render.options import check_flags, new_names
from formreg.render.plots.canvas import show
from formreg.render.tables.table import Summary
from formreg.results.saving import READERS, restore
from formreg.storage.files import stamped, write_document


@dataclass(frozen=True, repr=False, eq=False)
class SurvfitResult:
    """Survival curves or cumulative incidences by group. It never changes, and holds no rows."""

    _fitted: FittedCurves

    @property
    def formula(self) -> str:
        """The formula, as it was given."""
        return self._fitted.formula

    @property
    def nobs(self) -> int:
        """The number of rows, each as many times as its frequency weight."""
        return round(self._fitted.record.tally.observations)

    def tidy(self, times: Any = None, alpha: float = 0.05) -> pd.DataFrame:
        """The chance of survival, or each cause's cumulative incidence, by group and time.

        Parameters
        ----------
        times : number or list of numbers, optional
            They are put in order. By default, each time at which one of the group's rows ends.
        alpha : float
            The intervals have a level of 1 − alpha, and are made on the log scale.

        Returns
        -------
        DataFrame
            The groups' columns, `cause` if there are several, `time`, `at_risk`, `events` since the
            row before, `estimate`, `std_error`, `conf_low` and `conf_high`. The counts are
            weighted. Beyond a group's follow-up the estimate is NaN, unless nobody was left.
        """
        check_share("alpha", alpha)
        return tables.curve_frame(self._fitted, _times("times", times), alpha)

    def medians(self, alpha: float = 0.05) -> pd.DataFrame:
        """The time at which each curve reaches a half, with its interval. NaN if not reached."""
        check_share("alpha", alpha)
        return tables.median_frame(self._fitted, alpha)

    def restricted_means(self, horizon: float, alpha: float = 0.05) -> pd.DataFrame:
        """The area under each curve up to `horizon`, with its error and interval.

        That is the mean time free of the event, or with several causes the mean time lost to each.
        It is NaN for a group whose follow-up ends sooner.
        """
        check_share("alpha", alpha)
        if (times := _times("horizon", horizon)) is None or np.ndim(horizon):
            raise FormregError(f"horizon must be one time, not {horizon!r}.")
        return tables.mean_frame(self._fitted, float(times[0]), alpha)

    def logrank(self, cause: Any = None) -> CurveTest:
        """Test that all groups have the same curve, within any `strata()`.

        It is the log-rank test, in its robust form if the errors are robust. With several causes it
        is Gray's test of one `cause`: by default `event`, or else the first. `summary()` has all.

        Returns
        -------
        CurveTest
            It has `statistic`, `df`, `pvalue` and `tidy()`.
        """
        if self._fitted.untested:
            raise DataError(self._fitted.untested)
        if not (test := self._fitted.tests[self._fitted.place_of(cause)]).df:
            raise DataError("No event happens while two groups are at risk, so there is no test.")
        return test

    def summary(self, alpha: float = 0.05) -> Summary:
        """Each group's size, events, and median or last incidence, and the tests."""
        check_share("alpha", alpha)
        return tables.summary_of(self._fitted, alpha)

    def plot(
        self,
        times: Any = None,
        *,
        cause: Any = None,
        alpha: float = 0.05,
        bands: bool = True,
        marks: bool = True,
        at_risk: bool = True,
        test: bool = True,
        rename: Mapping[str, str] | None = None,
        ax: Any = None,
    ) -> Any:
        """Draw the curves with the numbers at risk beneath, and return the Axes.

        Parameters
        ----------
        times : list of numbers, optional
            The ticks, under which the numbers at risk stand. The axis ends at the last.
        cause : optional
            The one to draw. By default that is `event`, or all if none was named.
        alpha : float
            The bands are pointwise intervals of level 1 − alpha.
        bands, marks, at_risk, test : bool
            Whether to show the bands, the censored times, the numbers at risk and the p-value.
        rename : dict, optional
            New names for variables, labels or causes.
        ax : matplotlib Axes, optional
            Give its figure ``layout="constrained"``, which makes room for the numbers.
        """
        check_share("alpha", alpha)
        check_flags(bands=bands, marks=marks, at_risk=at_risk, test=test)
        look = Look(alpha, bands, marks, at_risk, test, new_names(rename))
        return show(CurvePlot.of(self._fitted, _times("times", times), cause, look), ax)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the curves as JSON, with each group's distinct times. `formreg.load` reads it."""
        write_document(self._document(), path)

    def __repr__(self) -> str:
        events = counted(self._fitted.counts[:, 1:].sum(), "event")
        return f"<formreg survfit result: {self.formula}, {self.nobs:,} rows, {events}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, (self._document(), {})

    def _document(self) -> dict[str, Any]:
        return stamped({"result": "SurvfitResult", **SAVED.write(self._fitted)})


def _times(name: str, given: Any) -> Floats | None:
    """The distinct times in order."""
    if given is None:
        return None
    times = np.ravel(given)
    if (
        times.dtype.kind not in "iuf"
        or not len(times)
        or not (np.isfinite(times) & (times >= 0)).all()
    ):
        raise FormregError(f"{name} must be finite numbers that are not negative, not {given!r}.")
    return np.unique(times.astype(float))


def _read(document: dict[str, Any], _: Mapping[str, Any]) -> SurvfitResult:
    result = SurvfitResult(SAVED.read(document))
    result.summary()  # so that a damaged file fails here
    return result


READERS["SurvfitResult"] = _read
