"""The plots that results draw."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from formreg.errors import warn
from formreg.reports.canvas import show, show_panels
from formreg.reports.coefficient_plot import USUAL_TOP, CoefficientPlot
from formreg.results.effect_plot import effect_plot
from formreg.results.event_plot import event_plot

if TYPE_CHECKING:
    from formreg.results.result import Result


def plot_coefficients(
    self: Result[Any],
    terms: Sequence[str] | None = None,
    *,
    top: int | None = USUAL_TOP,
    alpha: float = 0.05,
    exponentiate: bool = False,
    ax: Any = None,
) -> Any:
    """Plot the estimates, with 1 − alpha intervals if there are any, and return the Axes.

    An `i()` term with a reference is drawn alone, as an event study, unless `terms` asks for more.

    Parameters
    ----------
    terms : list of str, optional
        Columns, whole terms, or variables that are no term, as in a spline.
        By default, all but the intercept.
    top : int or None
        The most rows to draw: those with the largest test statistics, or else the largest
        estimates for one standard deviation of their columns.
    alpha : float
    exponentiate : bool
        Draw ratios, such as odds ratios, on a log axis: a forest plot.
    ax : matplotlib Axes, optional
    """
    model = self._description(alpha)
    events = event_plot(self._predictor.design, model, terms, exponentiate)
    plot = events or CoefficientPlot.of(model, lambda: self._spreads, terms, top, exponentiate)
    return show(plot, ax)


def plot_effect(
    self: Result[Any],
    variable: str,
    by: str | None = None,
    *,
    at: Mapping[str, Any] | None = None,
    average: bool = False,
    alpha: float = 0.05,
    ax: Any = None,
) -> Any:
    """Plot the predicted mean or probability along a variable, and return the Axes.

    Parameters
    ----------
    variable, by : str
        Columns of the data. There is a curve for each level of `by`, or for three values.
    at : dict, optional
        Values to hold other variables at, in place of their mean or commonest level.
        For `variable` and `by`, a list of the values to show.
    average : bool
        Draw `marginal_predictions`, which average over the fitted rows, and hold nothing still.
    alpha : float
        For the 1 − alpha intervals, where the model has them.
    ax : matplotlib Axes, optional
    """
    fitted = self._postestimation("plot_effect(average=True)") if average else None
    plot, notes = effect_plot(self._fit, self._variables, variable, by, at, alpha, fitted)
    warn(*notes)
    return show(plot, ax)


def plot_diagnostics(self: Any, *, ax: Any = None) -> Any:
    """Plot the residuals four ways, and return the Figure.

    The panels show them against the fitted values, against normal quantiles, by their size,
    and against leverage. Past 2,000 rows, the points are a sample that the plot describes.

    Counts and classes get randomised quantile residuals, which are normal if the model is right.
    Other generalised linear models get deviance residuals.

    Parameters
    ----------
    ax : matplotlib Axes, or up to four, optional
        With fewer than four, the first panels are drawn.
    """
    return show_panels(self._panels(), ax)
