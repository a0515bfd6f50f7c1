"""The plots that results draw."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from formreg.base.errors import check_count, warn
from formreg.fitting.fit import Details
from formreg.render.labels import check_renamed
from formreg.render.options import check_flags, new_names
from formreg.render.plots.canvas import show, show_panels
from formreg.render.plots.classifier import USUAL_BINS
from formreg.render.plots.coefficients import USUAL_TOP, CoefficientPlot
from formreg.render.plots.residuals import Panel
from formreg.results.members import only_if
from formreg.results.showing.describing import Describing, shown_spreads
from formreg.results.showing.effect_plot import effect_plot
from formreg.results.showing.event_plot import event_plot
from formreg.results.showing.lift_plot import lift_plot, predicts_means
from formreg.results.showing.smooth_plots import smooth_plots


class Plotting(Describing[Details]):
    def plot_coefficients(
        self,
        terms: Sequence[str] | None = None,
        *,
        top: int | None = USUAL_TOP,
        alpha: float = 0.05,
        exponentiate: bool = False,
        rename: Mapping[str, str] | None = None,
        label: str | None = None,
        ax: Any = None,
    ) -> Any:
        """Plot the estimates, with 1 − alpha intervals if there are any, and return the Axes.

        An `i()` term with a reference is drawn alone, as an event study, unless `terms` asks for
        more.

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
        rename : dict, optional
            New names for variables, terms or columns, as in `summary_col`. A name that this model
            lacks is passed over, so one dict serves several models, but it is an error if all are.
        label : str, optional
            Names this plot in the legend, to tell it from others on the same axes.
        ax : matplotlib Axes, optional
        """
        model, names = self._description(alpha).with_valid_alpha(), new_names(rename)
        check_renamed(
            names, {model.response}.union(*(x.spellings | x.uses for x in model.every_label))
        )
        check_flags(exponentiate=exponentiate)
        events = event_plot(self._view.design, model, terms, exponentiate, names)
        if top is not None and top != USUAL_TOP:
            check_count("top", top, 1)
            events = events if events and (~events.references).sum() <= top else None
        plot = events or CoefficientPlot.of(
            model, partial(shown_spreads, self._view), terms, top, exponentiate, names
        )
        return show(replace(plot, label=label), ax)

    def plot_effect(
        self,
        variable: str,
        by: str | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        reference: Any = None,
        average: bool = False,
        points: bool = False,
        alpha: float = 0.05,
        rename: Mapping[str, str] | None = None,
        label: str | None = None,
        ax: Any = None,
    ) -> Any:
        """Plot the predicted mean or probability along a variable, and return the Axes.

        A response such as `np.log(y)` is drawn on that scale, and not in the units of `y`.

        Parameters
        ----------
        variable, by : str
            Columns of the data. There is a curve for each level of `by`, or for three values.
            A level's curve covers only the range of its own rows, unless `at` gives the values.
        at : dict, optional
            Values to hold other variables at, in place of their mean or commonest level.
            For `variable` and `by`, a list of the values to show.
        reference : optional
            A value of `variable`. Each curve is then compared with itself at that value: by odds,
            rate, hazard or time ratios where the model has those, and otherwise by differences.
        average : bool
            Draw `marginal_predictions`, which average over the fitted rows, and hold nothing still.
        points : bool
            Draw the observed rows behind the predictions: all of them, or 2,000 at random.
            Counts and amounts are brought to the exposure or offset at which the curve is held.
        alpha : float
            For the 1 − alpha intervals, where the model has them.
        rename : dict, optional
            New names for variables, the response and levels.
        label : str, optional
            Names this plot in the legend, to tell it from others on the same axes.
        ax : matplotlib Axes, optional
        """
        check_flags(average=average, points=points)
        fitted = (
            self._view.postestimation("plot_effect(average=True)", "average") if average else None
        )
        data = self._view.rows("plot_effect(points=True)") if points else None
        plot, notes = effect_plot(self._view, variable, by, at, alpha, fitted, data, reference)
        plot = plot.renamed(new_names(rename), self._view.design.formula.inputs)
        warn(*notes)
        return show(replace(plot, label=label), ax)

    @only_if(lambda predictor: predictor.design.smooths, "a smooth term, such as s(x)")
    def plot_smooths(
        self,
        terms: Sequence[str] | None = None,
        *,
        alpha: float = 0.05,
        rename: Mapping[str, str] | None = None,
        ax: Any = None,
    ) -> Any:
        """Plot each smooth, centred and on the scale of the link, and return the Figure.

        The levels of a `by` share a panel, and a numeric `by` is drawn as that number's slope.
        A surface is drawn as contours. Marks show up to 2,000 of the rows, if the fit has them.

        Parameters
        ----------
        terms : list of str, optional
            Smooths, or their variables. By default, all.
        alpha : float
            For the 1 − alpha bands, which include the uncertainty of the overall mean.
        rename : dict, optional
            New names for variables or smooths, as in `summary_col`.
        ax : matplotlib Axes, or several, optional
            With fewer axes than panels, the first panels are drawn.
        """
        return show_panels(smooth_plots(self._view, terms, alpha, new_names(rename)), ax)

    @only_if(predicts_means, "a model of the mean of a numeric response")
    def plot_lift(
        self, data: Any = None, *, bins: int = USUAL_BINS, label: str | None = None, ax: Any = None
    ) -> Any:
        """Plot the observed and the predicted mean by decile of prediction, and return the Axes.

        Rows count by their weights. With an exposure, or any offset under the log link, they are
        sorted by their predicted rate, the deciles hold equal exposure, and the means are rates.

        Parameters
        ----------
        data : DataFrame or other source, optional
            Rows with the response. By default the fitted rows, which flatter the model.
        bins : int
            The number of groups. Rows with the same prediction stay in one.
        label : str, optional
            Names this plot in the legend, to tell it from others on the same axes.
        ax : matplotlib Axes, optional
        """
        check_count("bins", bins, 1)
        plot, notes = lift_plot(self._view, data, bins)
        warn(*notes)
        return show(replace(plot, label=label), ax)


class DiagnosticPlots:
    def plot_diagnostics(self, *, ax: Any = None) -> Any:
        """Plot the residuals in several ways, and return the Figure.

        The panels show them against the fitted values, against normal quantiles, by their size,
        and against leverage. In place of the last, a mixed model has the normal quantiles of each
        random effect. Past 2,000 rows, the points are a sample that the plot describes.

        Each panel names its three most extreme rows or groups, by their labels in the data.

        Counts, classes and all fits by a full likelihood get randomised quantile residuals, which
        are normal if the model is right. Other generalised linear models get deviance residuals.

        Parameters
        ----------
        ax : matplotlib Axes, or several, optional
            With fewer axes than panels, the first panels are drawn.
        """
        return show_panels([replace(panel, named=True) for panel in self._panels()], ax)

    def _panels(self) -> list[Panel]:
        raise NotImplementedError
