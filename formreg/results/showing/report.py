"""Gather the parts of a report, and note why any cannot be had."""

from __future__ import annotations

import os
import platform
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from formreg.base import progress
from formreg.base.errors import DataError, FormregError, Note, counted
from formreg.base.replacing import write_atomically
from formreg.design.design import Design
from formreg.design.layout import term_name
from formreg.design.values.factors import Categorical
from formreg.fitting.fit import Details
from formreg.fitting.model import no_rows_kept
from formreg.inference.effects.marginal import marginal_effects, marginal_predictions
from formreg.prediction.scenarios import chosen_variables
from formreg.prediction.typical import plain_column, usual_values
from formreg.render import numbers, page, sections
from formreg.render.cells import Grid, Sheet
from formreg.render.parts import has_parts
from formreg.render.plots.canvas import Plot
from formreg.render.plots.coefficients import USUAL_TOP, CoefficientPlot
from formreg.render.ranking import prominence
from formreg.render.summary import Description
from formreg.results.asking.grid_means import marginal_means
from formreg.results.asking.term_tests import term_tests
from formreg.results.remarks import prediction_name
from formreg.results.showing.classifier_plots import curves
from formreg.results.showing.describing import Describing, shown_spreads
from formreg.results.showing.description import METRICS
from formreg.results.showing.effect_plot import MOST_GROUPS, effect_plot
from formreg.results.showing.event_plot import event_plot
from formreg.results.showing.recipe import recipe
from formreg.results.showing.smooth_plots import smooth_plots
from formreg.results.view import View
from formreg.validation.cross_validation import cross_validate

PlotMakers = dict[str, Callable[[], Sequence[Plot]]]
MOST_EFFECTS = 4
MOST_ESTIMATES = 60  # of all classes together, so that their plot fits a printed page
MOST_TEST_WORK = 1e10  # terms × coefficients³, or for refits terms × rows × coefficients²
MOST_REFITS = 30


@dataclass
class _Draft:
    """The parts so far."""

    warnings: list[str]
    tables: dict[str, Sheet]
    plots: list[Plot]
    left_out: dict[str, list[str]] = field(default_factory=dict)

    @contextmanager
    def part(self, name: str, *, needed: bool = False) -> Iterator[None]:
        """Go on without a part that the data cannot give. A bad argument is still an error."""
        try:
            yield
        except DataError as error:
            if needed:
                raise
            reason = str(error)
            if reason.endswith(str(no_rows_kept(""))):
                reason = "This report is of a saved model, which holds no rows of data."
            self.left_out.setdefault(reason, []).append(name)

    def add_warnings(self, part: str, notes: Sequence[Note]) -> None:
        self.warnings += [f"{part}: {n.text}" for n in notes if n.text not in self.warnings]


class Reporting(Describing[Details]):
    def report(
        self,
        path: str | os.PathLike[str],
        *,
        cv: Any = 5,
        groups: Any = None,
        seed: int = 0,
        title: str | None = None,
        focus: Any = None,
    ) -> None:
        """Write one self-contained web page on the model, for a reader who did not fit it.

        A part that cannot be had is left out, and the page says why. Warnings go on the page.

        Parameters
        ----------
        path : str or path
            Ending in .html. Only an earlier report is replaced.
        cv, groups, seed
            As for `cross_validate`. With `cv=None` there are no cross-validated scores.
        title : str, optional
        focus : str or list, optional
            The variables that the study is about. Their effects and means are always shown.
        """
        page.check_path(path)
        if cv is None and groups is not None:
            raise FormregError("groups= is for the cross-validation, which cv=None leaves out.")
        page.check_extra()
        focused = list(chosen_variables(self._view.settable_design, focus))
        with progress.showing("report"):
            model = self._description(scored=True).with_valid_alpha()
            folds = {"cv": cv, "groups": groups, "seed": seed}
            parts = (self._plots(), self._reported_checks)
            finished = _page(self._view, model, *parts, title, focused, folds)
        write_atomically(path, page.as_html(finished).encode(), page.KIND)

    def _plots(self) -> PlotMakers:
        """The model's own plots for a report, under the names that it lists if they fail."""
        return {}

    def _reported_checks(self) -> pd.DataFrame | None:
        """The table of `diagnostics()`, if a report shows it."""
        return None


def _page(
    view: View[Any],
    model: Description,
    makers: PlotMakers,
    checks: Callable[[], pd.DataFrame | None],
    title: str | None,
    focus: list[str],
    folds: Mapping[str, Any],
) -> page.Page:
    # Beside smooths, an intercept or cutpoints alone are not worth a plot.
    only_smooths = bool(model.smooths) and not any(label.parts for label in model.labels)
    tables = {"Coefficients": sections.coefficients(model)}
    if only_smooths and not model.labels:
        tables = {}
    if model.ratio and not only_smooths:
        heading = "Ratios" if has_parts(model.labels) else f"{model.ratio.capitalize()} ratios"
        tables[heading] = sections.ratios(model)
    if model.smooths:
        tables["Smooths"] = sections.smooths(model)
    if model.components:
        reading = "How far the groups' own intercepts and slopes lie from the average."
        tables["Variance components"] = Sheet(reading, (model.components,), ())
    top = int(np.clip(MOST_ESTIMATES // max(len(model.classes), 1), 1, USUAL_TOP))
    draft = _Draft(list(model.warnings), tables, [])
    if not only_smooths:
        with draft.part("Coefficient plot"):
            draft.plots.append(CoefficientPlot.of(model, partial(shown_spreads, view), top=top))
    draft.plots += smooth_plots(view) if model.smooths else []
    draft.plots += filter(None, [event_plot(view.design, model, None)])
    if model.statistic and any(label.parts for label in model.labels):
        with draft.part("Term tests"):
            table, kind, notes = _term_tests(view)
            draft.tables["Term tests"] = sections.term_tests(model, table, kind)
            draft.add_warnings("Term tests", notes)
    if focus:
        with draft.part("Effects and means"):
            _add_focus(draft, view, focus)
    validated = _add_scores(draft, view, folds)
    with draft.part("Diagnostics"):
        if (found := checks()) is not None:
            draft.tables["Diagnostics"] = _checks_sheet(found)
    _add_effects(draft, view, model, focus)
    if view.response.classes:
        makers["ROC and calibration curves"] = partial(curves, view)
    for name, make in makers.items():
        with draft.part(name):
            draft.plots += make()
    versions = dict(view.record.versions)
    if view.origin is not None:  # a saved model may have been fitted by another Python
        versions["Python"] = platform.python_version()
    return page.Page(
        title or f"{model.title} of {model.response}",
        model,
        tuple(draft.warnings),
        draft.left_out,
        draft.tables,
        tuple(draft.plots),
        recipe(view.design, view.record, folds if validated else {}),
        versions,
    )


def _checks_sheet(table: pd.DataFrame) -> Sheet:
    cells = (
        table.index,
        numbers.aligned_statistics(table["statistic"], 4),
        map(numbers.p_value, table["p_value"]),
    )
    grid = Grid(("Check", "Statistic", "p-value"), tuple(zip(*cells, strict=True)))
    reading = "Whether the data look as the model expects. A small p-value says that they do not."
    return Sheet(reading, (grid,), tuple(dict.fromkeys(table["reading"])))


def _term_tests(view: View[Any]) -> tuple[pd.DataFrame, str, list[Note]]:
    """`anova()`, but by Wald tests where refitting for each term is impossible or slow."""
    terms, size = len(view.design.layout.terms), len(view.solved.values)
    if terms * size**3 > MOST_TEST_WORK:
        raise DataError(f"With {size:,} coefficients they are slow. anova() gives them.")
    quick = terms <= MOST_REFITS and terms * view.record.tally.rows * size**2 <= MOST_TEST_WORK
    refit = quick and view.origin is not None and not view.covariance.robust
    refit = refit and view.refits
    table, notes = term_tests(view, 2, refit)
    kind = "F" if "F" in table else "Likelihood-ratio" if refit else "Wald"
    # The smooths have a table of their own, and the residual has no test.
    table = table.drop([smooth.name for smooth in view.design.smooths], errors="ignore")
    return table.iloc[: _plain_terms(view.design)], kind, notes


def _plain_terms(design: Design) -> int:
    """The number of terms that are neither the intercept nor part of a smooth."""
    hidden = {at for smooth in design.smooths for at in smooth.columns}
    plain = sum(hidden.isdisjoint(span) for span in design.layout.terms.values())
    return plain - design.layout.has_intercept


def _add_scores(draft: _Draft, view: View[Any], folds: Mapping[str, Any]) -> bool:
    """Add what scores there are, and say whether some are cross-validated."""
    columns, remarks = {}, []
    with draft.part("Training scores"):
        columns["Training"] = view.metrics
    if folds["cv"] is not None:
        # Only the report's own folds may be left out. If the user's fail, that is their mistake.
        own = folds["groups"] is not None or not isinstance(folds["cv"], Integral | str)
        with draft.part("Cross-validated scores", needed=own and view.origin is not None):
            found, notes = cross_validate(view.candidate("This"), repeats=1, **folds)
            columns["Cross-validated"] = found.metrics
            remarks.append(f"Cross-validated over {counted(len(found.folds), 'fold')}.")
            if "partial_deviance" in found.metrics and view.response.kind == "times":
                remarks.append("A fold has fewer rows at risk, which lowers its partial deviance.")
            draft.add_warnings("Cross-validation", notes)
    if columns:
        draft.tables["Scores"] = sections.scores(columns, METRICS, remarks)
    return "Cross-validated" in columns


def _add_focus(draft: _Draft, view: View[Any], focus: list[str]) -> None:
    """The average effects of the variables in focus, and the means at their levels."""
    view, when = view.absolute()
    fitted = view.postestimation("This")
    with draft.part("Effects"):
        averaged = view.postestimation("This", "average")
        effects, notes = marginal_effects(averaged, focus, None, None, "difference")
        draft.tables[f"Effects{when}"] = sections.effects(effects.tidy(0.05))
        draft.add_warnings("Effects", notes)
    for variable in focus:
        with draft.part(heading := f"Means by {variable}{when}"):
            values = {variable: usual_values(fitted.variables()[variable])}
            if when:  # a chance by some time is averaged over the rows, as the adjusted curves are
                found, notes = marginal_predictions(fitted, values, None, None)
                remark = f"{prediction_name(fitted.predictor)}, averaged over the fitted rows."
                draft.tables[heading] = sections.means(found.tidy(0.05), (remark,))
            else:
                means, notes = marginal_means(fitted, values, None, None, "equal", "response")
                draft.tables[heading] = sections.means(means.tidy(), means.notes)
            draft.add_warnings(heading, notes)


def _add_effects(draft: _Draft, view: View[Any], model: Description, focus: list[str]) -> None:
    """Effect plots of the variables in focus, and of those whose coefficients stand out most."""
    design, sizes = view.design, prominence(model, partial(shown_spreads, view)).sizes
    # A smooth has no statistic of one column, so it counts as the z that has its p-value.
    z = -special.ndtri(np.nan_to_num([row.p_value for row in model.smooths], nan=1) / 2)
    sizes, labels = np.r_[sizes, z], model.every_label
    terms = {term_name(term): term for term in design.layout.terms}
    ranked = dict.fromkeys(
        column
        for at in np.argsort(-sizes, kind="stable")
        for factor in terms.get(labels[at].term, ())
        for column in design.formula.factors[factor].named("column")
        if not (design.formula.absorbs and column in design.formula.group_columns)
    )
    focus = [name for name in focus if name in design.readers]  # a stratum has no ratio to draw
    views: dict[str, str | None] = {}
    for variable in dict.fromkeys([*focus, *ranked]):
        if len(views) >= MOST_EFFECTS and variable not in focus:
            break
        by = None if model.classes else _interacting_factor(design, variable)
        # An earlier plot with its two variables swapped adds nothing, unless it was asked for.
        if by is None or views.get(by) != variable or variable in focus:
            views[variable] = by
    for variable, by in views.items():
        with draft.part(f"The effect plot of {variable}"):
            draft.plots.append(effect_plot(view, variable, by)[0])
    if others := len(ranked.keys() - {*views, *views.values()}):
        reason = f"Only the {MOST_EFFECTS} whose coefficients stand out most are drawn."
        draft.left_out[reason] = [f"Effect plots of {counted(others, 'more variable')}"]


def _interacting_factor(design: Design, variable: str) -> str | None:
    """A factor with few levels that the variable interacts with."""
    for term in design.layout.terms:
        if any(variable in design.formula.factors[name].named("column") for name in term):
            for name in term:
                factor, column = design.factors[name], plain_column(design, name)
                few = isinstance(factor, Categorical) and len(factor.levels) <= MOST_GROUPS
                if few and column not in (None, variable):
                    return column
    return None
