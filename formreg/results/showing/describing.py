"""The members that tabulate a fit, and the places where each model adds its own words."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from formreg.base.errors import DataError
from formreg.fitting.fit import Details
from formreg.numerics.arrays import Floats
from formreg.render.parts import has_parts
from formreg.render.smooths import ABOUT_EDF, WITHOUT_LINE, SmoothRow
from formreg.render.summary import Description, summarise
from formreg.render.tables.frames import frame_of
from formreg.render.tables.table import Summary
from formreg.results.asking.term_tests import smooth_tests
from formreg.results.findings import with_findings
from formreg.results.labels import exponentiated_notes, parameter_labels, smooth_label, with_labels
from formreg.results.showing.description import describe, with_scores
from formreg.results.view import View, Viewed


class Describing(Viewed[Details]):
    _titles: ClassVar[Mapping[str, str]] = {}  # by the name of each model that gives this result

    @property
    def nobs(self) -> int:
        """The number of rows fitted, each as many times as its frequency weight."""
        return round(self._view.record.tally.observations)

    def tidy(self, alpha: float = 0.05, *, exponentiate: bool = False) -> pd.DataFrame:
        """A row per coefficient, with its test and 1 − alpha interval where the model has them.

        With `exponentiate`, the estimates and limits are ratios, such as odds or rate ratios.
        Standard errors stay on the log scale, and cutpoints and `alpha` stay as they are.
        """
        predictor, parameters = self._view.predictor, self._view.parameters
        labels = parameter_labels(predictor.design, parameters)
        table = with_labels(with_findings(parameters.tidy(alpha, exponentiate), parameters), labels)
        if has_parts(labels):
            table["part"] = [x.name.partition(".")[0] if x.part else "mean" for x in labels]
        notes = self._tidy_notes()
        if exponentiate:
            ratio = predictor.family.ratio_name
            notes += exponentiated_notes(labels, ratio, parameters.has_covariance)
            table.attrs["ratios"] = True
        table.attrs |= {"notes": tuple(notes)} if notes else {}
        return table

    def glance(self) -> pd.DataFrame:
        """One row with the fit's statistics and its metrics."""
        row = {"nobs": self.nobs, **self._statistics(), **self._view.metrics}
        # Only robust fits have these, so they come last and move no other column.
        names = sorted(row, key=lambda name: name.startswith("wald"))
        return pd.DataFrame([row], columns=names)

    def summary(self, alpha: float = 0.05) -> Summary:
        """The facts of the fit, its coefficients with 1 − alpha intervals, and any warnings."""
        return summarise(self._description(alpha, scored=True))

    @property
    def _title(self) -> str:
        return self._titles[self._view.record.model]

    def _statistics(self) -> dict[str, Any]:
        """The model's own statistics, under the names of their attributes."""
        return {}

    def _printed_statistics(self) -> dict[str, Any]:
        """Those of them that a summary shows."""
        return self._statistics()

    def _facts(self) -> dict[str, str]:
        """The model's own facts for a summary, under their headings."""
        return {}

    def _remarks(self) -> list[str]:
        """What a reader of this model's summary needs to be told."""
        return []

    def _method_notes(self) -> list[str]:
        """Which methods stand in for usual ones that would not hold, and how to get those."""
        covariance = self._view.fit.covariance
        return [covariance.method] if covariance and covariance.method else []

    def _tidy_notes(self) -> list[str]:
        return self._method_notes()

    def _summary_methods(self) -> list[str]:
        """The same for the statistics that only a summary is sure to show."""
        return []

    def _scores(self) -> dict[str, float]:
        """The metrics that a summary shows. It does without them if the rows have changed."""
        names = ["cross_entropy"] if self._view.response.classes else ["rmse", "mae", "concordance"]
        with suppress(DataError, OSError):
            return {
                name: v for name in names if np.isfinite(v := self._view.metrics.get(name, np.nan))
            }
        return {}

    def _description(self, alpha: float = 0.05, scored: bool = False) -> Description:
        """Only a summary is `scored`, since that takes a pass over the rows."""
        statistics = with_scores(self._printed_statistics(), self._scores() if scored else {})
        parts = (self._facts(), statistics, self._remarks())
        model = describe(
            self._title, self._view.fit, self._view.record, self._view.parameters, alpha, *parts
        )
        about_summary = self._summary_methods() if scored else []
        methods = dict.fromkeys([*self._method_notes(), *about_summary, *_lost_lines(self._view)])
        return replace(model, methods=tuple(methods), smooths=_smooth_rows(self._view))


def _smooth_rows(view: View[Any]) -> tuple[SmoothRow, ...]:
    tests = smooth_tests(view) if view.design.smooths else {}
    labels = (smooth_label(view.design, smooth) for smooth in view.design.smooths)
    return tuple(
        SmoothRow(label, test.edf, test.statistic, test.p_value, test.df_denom is not None)
        for label, test in zip(labels, tests.values(), strict=True)
    )


def _lost_lines(view: View[Any]) -> list[str]:
    """How to read the row of a smooth whose straight line is aliased."""
    design, kept = view.design, view.predictor.aliasing.kept
    lost = [own for own in design.smooths if not kept[own.columns].all()]
    names = ", ".join(own.name for own in lost)
    return [WITHOUT_LINE.format(names)] * bool(lost)


def shown_spreads(view: View[Any]) -> Floats | None:
    """The standard deviations of the columns that a description has, which are no smooth's."""
    hidden = [at for smooth in view.design.smooths for at in smooth.columns]
    return None if view.spreads is None else np.delete(view.spreads, hidden)


def description_of(
    result: Describing[Any], alpha: float = 0.05, scored: bool = False
) -> Description:
    """A result's description, for code outside its class."""
    return result._description(alpha, scored)


def method_notes_of(result: Describing[Any]) -> list[str]:
    """Which methods a result used, for code outside its class."""
    return result._method_notes()


def statistics_of(result: Describing[Any]) -> dict[str, Any]:
    """A result's own statistics, for code outside its class."""
    return {"nobs": result.nobs, **result._statistics()}


@frame_of.register(Describing)
def _as_summarised(result: Describing[Any]) -> pd.DataFrame:
    """A table of a fit must agree with its summary."""
    model, frame = result._description(), result.tidy()
    frame = frame.assign(**model.tidy[["statistic", "p_value", "conf_low", "conf_high"]])
    smooths = [f"{row.label.text()}: {row.edf_text}, {row.p_text}." for row in model.smooths]
    frame.attrs["notes"] = (*smooths, *[ABOUT_EDF] * bool(smooths), *model.methods)
    return frame
