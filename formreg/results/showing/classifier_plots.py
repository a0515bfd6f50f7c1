"""The plots of a result whose response is one of classes."""

from __future__ import annotations

from functools import partial
from typing import Any

from formreg.base.errors import check_count
from formreg.fitting.fit import Details
from formreg.numerics.sketch import Sketch
from formreg.prediction.scenarios import level_label
from formreg.prediction.scoring import rankings_of
from formreg.render.plots.canvas import Plot, show
from formreg.render.plots.classifier import (
    USUAL_BINS,
    CalibrationPlot,
    RocPlot,
    named_rankings,
    one_class,
)
from formreg.render.plots.decision import DecisionPlot
from formreg.results.asking.classifier import Scored, risks_of
from formreg.results.members import for_classifiers, for_two_classes
from formreg.results.view import View, Viewed


class ClassifierPlots(Viewed[Details]):
    @for_classifiers
    def plot_roc(self, data: Any = None, *, label: str | None = None, ax: Any = None) -> Any:
        """Plot the ROC curve of the event, or of each class against the rest, and return the Axes.

        Parameters
        ----------
        data : DataFrame or other source, optional
            Rows with the response. By default, the fitted rows.
        label : str, optional
            Names this plot in the legend, to tell it from others on the same axes.
        ax : matplotlib Axes, optional
        """
        scored = Scored.of(self._view, data, "plot_roc() without data")
        return show(RocPlot(_rankings(self._view, scored, label), _rows_text(data)), ax)

    @for_classifiers
    def plot_calibration(
        self,
        data: Any = None,
        *,
        bins: int = USUAL_BINS,
        label: str | None = None,
        ax: Any = None,
    ) -> Any:
        """Plot how often each class occurs against its prediction, and return the Axes.

        Each point has Wilson's 95% interval, and a smooth curve has its band, unless the rows are
        related or their weights not counts.

        Parameters
        ----------
        data, label, ax
            As for `plot_roc`.
        bins : int
            The rows are sorted by prediction, and cut into this many groups of about equal weight.
        """
        check_count("bins", bins, 1)
        scored = Scored.of(self._view, data, "plot_calibration() without data")
        rankings, sampling = (
            _rankings(self._view, scored, label),
            self._view.sampling(scored.sample),
        )
        return show(CalibrationPlot(rankings, _rows_text(data), bins, sampling), ax)

    @for_two_classes
    def plot_decision_curve(
        self, data: Any = None, *, label: str | None = None, ax: Any = None
    ) -> Any:
        """Plot the net benefit at each threshold, beside treating all or none, and return the Axes.

        Parameters
        ----------
        data, label, ax
            As for `plot_roc`.
        """
        risks = risks_of(self._view, data, "plot_decision_curve() without data")
        return show(DecisionPlot.of(risks, label, _rows_text(data)), ax)


def curves(view: View[Any]) -> list[Plot]:
    """The ROC and the calibration curve, for a report."""
    scored = Scored.of(view, None, "This")
    ranked, sampling = (_rankings(view, scored), _rows_text(None)), view.sampling(scored.sample)
    return [RocPlot(*ranked), CalibrationPlot(*ranked, USUAL_BINS, sampling)]


def _rows_text(data: Any) -> str:
    return "On the fitted rows." if data is None else "On the rows given."


def _rankings(view: View[Any], scored: Scored, label: str | None = None) -> dict[str, Sketch]:
    """The ranking of each class with rows both in and outside it."""
    response = view.response
    found = scored.summed(partial(rankings_of, response, scored.sample.in_memory))
    classes = (
        view.response.classes
        if len(view.response.classes) > 2
        else [view.response.classes[response.event]]
    )
    rankings = {
        level_label(name): ranking
        for name, ranking in zip(classes, found, strict=True)
        if ranking.weights.any(axis=1).all()
    }
    if not rankings:
        raise one_class()
    return named_rankings(rankings, label)
