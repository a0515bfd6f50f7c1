"""Ordinal regression: P(Y ≤ j) = F(cutpoint j − offset − xβ), by maximum likelihood."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from formreg.base import progress
from formreg.base.errors import (
    DataError,
    DataWarning,
    FormregError,
    FormulaError,
    Note,
    check_choice,
    listed,
    warn,
)
from formreg.design.language.formula import Formula
from formreg.design.language.parts import has_random_terms
from formreg.design.response import Response, ResponseSpec
from formreg.design.rows import DesignRows
from formreg.families.cumulative import Cumulative
from formreg.families.links import LINKS
from formreg.fitting.fit import Details, Fit
from formreg.fitting.imputed import model_function
from formreg.fitting.likelihood import LikelihoodModel, MaximumLikelihood, fit_from, given_start
from formreg.fitting.model import Inputs, Model
from formreg.fitting.null_model import null_at
from formreg.inference.diagnostics.linear import condition_row, diagnostics_frame, finding_of
from formreg.inference.estimates import DIVERGED
from formreg.inference.hypotheses.wald import joint_test
from formreg.inference.parameters import Parameters
from formreg.models.classes.parallel import brant_table
from formreg.models.glm.likelihood import LikelihoodResult, LikelihoodView
from formreg.models.mixed.fitting import Mixed
from formreg.models.mixed.generalised.model import GeneralisedModel
from formreg.models.mixed.result import MixedResult
from formreg.models.mixed.view import MixedView
from formreg.numerics.newton.likelihood import Search
from formreg.prediction.predictor import Predictor
from formreg.render.plots.residuals import Panel, Residuals, diagnostic_panels
from formreg.results.inferential import DEPENDENT
from formreg.results.labels import term_labels
from formreg.results.showing.plots import DiagnosticPlots
from formreg.results.showing.residual_sample import sample_residuals
from formreg.results.view import View

ORDINAL_LINKS = ("logit", "probit", "cloglog")
MOST_ORDERED = 50


class _Cutpoints(View[Details]):
    """The cutpoints are reported after the slopes, in the intercept's place."""

    @cached_property
    def reported(self) -> Parameters:
        solved, width, names = (
            self.solved,
            len(self.columns),
            _cutpoint_names(self.response.classes),
        )
        # A cutpoint is a threshold less the intercept, and the first threshold is zero.
        gradient = np.eye(len(names), len(solved.values), width - 1)
        gradient[0], gradient[:, 0] = 0, -1
        # Under separation both of them can diverge while their difference stays finite.
        errors = np.linalg.norm(gradient @ solved.covariance.root, axis=1)
        undefined = (np.abs(gradient) @ solved.diverging > 0) & (errors > DIVERGED)
        cutpoints = dict(zip(names, gradient @ solved.values, strict=True))
        return solved.reported(slice(1, width), cutpoints, gradient, undefined)


class OrdinalView(_Cutpoints[MaximumLikelihood], LikelihoodView):
    """That of a fit with no random effects."""


class MixedOrdinalView(_Cutpoints[Mixed], MixedView):
    """That of a fit with random effects."""


class OrdinalResult(DiagnosticPlots, LikelihoodResult):
    """A fitted ordinal regression. `params` holds the slopes, and then the cutpoints."""

    _titles = {"ordinal": "Ordinal regression"}
    _view_type = OrdinalView
    _needs = "a response of ordered classes"

    @property
    def fittedvalues(self) -> pd.Series:
        """The linear predictor of the fitted rows, on the scale of the cutpoints."""
        return super().fittedvalues - self._view.predictor.coefficients[0, 0]

    def parallel_test(self) -> pd.DataFrame:
        """Brant's test that each slope is the same at every cutpoint.

        Under the logit link, that is the assumption of proportional odds. After clustered or survey
        errors, or under sampling weights, it has no p-values.

        Returns
        -------
        DataFrame
            `chi2`, `df` and `PR(>chi2)`, in a row `Overall` and a row for each term.
        """
        table = self._brant("parallel_test()")
        if not self._independent:
            table["PR(>chi2)"] = np.nan
            warn(Note(DataWarning, DEPENDENT))
        table.attrs["labels"] = term_labels(self._view.design)
        return table

    def diagnostics(self) -> pd.DataFrame:
        """The overall `parallel_test` and the condition number, each with a plain `reading`."""
        chi2, df, _ = self._brant("diagnostics()").iloc[0]
        parallel = finding_of("Parallel slopes", joint_test(chi2, int(df), None))
        condition = condition_row(self._view.solution("diagnostics()"))
        table = diagnostics_frame({"Parallel slopes": parallel, "Condition number": condition})
        return self._checks(table)

    def _brant(self, purpose: str) -> pd.DataFrame:
        if len(self.classes) < 3 or not self.df_model:
            raise DataError("Brant's test needs three classes or more, and at least one slope.")
        with progress.showing("Brant's test"):
            return brant_table(self._view.optimum(purpose))

    def _panels(self) -> list[Panel]:
        sample = sample_residuals(self._view.solution("plot_diagnostics()"), 1.0, quantiles=True)
        intercept = self._view.predictor.coefficients[0, 0]
        return diagnostic_panels(replace(sample, fitted=sample.fitted - intercept))

    def _facts(self) -> dict[str, str]:
        return self._view.family.settings | super()._facts()

    def _remarks(self) -> list[str]:
        return _remarks(self._view.response)


class MixedOrdinalResult(MixedResult):
    """A fitted ordinal regression with random effects. `params` is as in `OrdinalResult`."""

    _titles = {"ordinal": "Mixed ordinal regression"}
    _view_type = MixedOrdinalView

    @property
    def fittedvalues(self) -> pd.Series:
        """The linear predictor with the groups' effects, on the scale of the cutpoints."""
        linear = super(MixedResult, self).fittedvalues
        return linear - self._view.predictor.coefficients[0, 0]

    def _residuals(self, rows: DesignRows, predictor: Predictor) -> Residuals:
        sample = super()._residuals(rows, predictor)
        return replace(sample, fitted=sample.fitted - predictor.coefficients[0, 0])

    def _facts(self) -> dict[str, str]:
        return self._view.family.settings | super()._facts()

    def _remarks(self) -> list[str]:
        return _remarks(self._view.response)


def _fit_classes(family: Cumulative, search: Search, rows: DesignRows) -> Fit[MaximumLikelihood]:
    response, names = rows.design.response, rows.design.layout.names
    if len(response.classes) > MOST_ORDERED:
        raise DataError(
            f"The response {response.name} has {len(response.classes)} classes, and ordinal "
            f"takes up to {MOST_ORDERED}. Join some, as with pd.cut, or use ols."
        )
    assert response.totals is not None
    cutpoints = family.link.linear(np.cumsum(response.totals)[:-1] / response.totals.sum())
    family = family.with_ancillary(cutpoints[1:] - cutpoints[0])
    null = partial(null_at, family=family, intercept=-cutpoints[0])
    start = given_start(search, rows, [*names[1:], *_cutpoint_names(response.classes)])
    if start is not None:  # the cutpoints' spacing always starts from the classes' totals
        start = np.vstack([-start[len(names) - 1], start[: len(names) - 1]])
    return fit_from(null, family, replace(search, start=start), rows)


class _Ordered(Model):
    def _check(self, formula: Formula) -> None:
        if () not in formula.terms:
            raise FormulaError(
                "An ordinal model's cutpoints take the place of the intercept, so it cannot be "
                "removed. Write the formula without 0 or - 1."
            )


class Ordinal(_Ordered, LikelihoodModel[OrdinalResult]):
    """An ordinal model, ready to be fitted."""

    _result_type = OrdinalResult
    _estimate = staticmethod(_fit_classes)


class MixedOrdinal(_Ordered, GeneralisedModel[MixedOrdinalResult]):
    """An ordinal model with random effects, ready to be fitted."""

    _result_type = MixedOrdinalResult
    _estimate = staticmethod(_fit_classes)


@model_function
def ordinal(
    formula: str,
    data: Any,
    *,
    link: str = "logit",
    levels: Sequence[Any] | None = None,
    offset: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
    subset: Any = None,
) -> Any:
    """Set up a regression of ordered classes, such as ratings.

    Parameters
    ----------
    formula : str
        It can have random terms, as for `mixedlm`. The model is then R's `ordinal::clmm`.
    data, offset, weights, freq_weights, missing, env, subset
        As for `logit`.
    link : {"logit", "probit", "cloglog"}
        The logit gives the proportional odds model.
    levels : list, optional
        The classes from low to high. An ordered Categorical and numbers have their own order.

    Returns
    -------
    Model
        Call its `fit()`. That gives an `OrdinalResult`, or with random terms a
        `MixedOrdinalResult`.
    """
    check_choice("link", link, ORDINAL_LINKS)
    order = None if levels is None else _checked_levels(levels)
    inputs = Inputs(formula, data, weights, freq_weights, missing, env, offset, subset=subset)
    response, options = ResponseSpec("ordered", levels=order), {"link": link, "levels": order}
    family = Cumulative(LINKS[link])
    if has_random_terms(formula):
        return MixedOrdinal("ordinal", inputs._replace(syntax="random"), response, options, family)
    return Ordinal("ordinal", inputs, response, options, family)


def _remarks(response: Response) -> list[str]:
    remarks = ["A positive coefficient makes the higher classes more likely."]
    if response.empty:
        remarks.append(f"Classes with no rows are left out: {listed(response.empty)}.")
    return remarks


def _checked_levels(levels: Any) -> tuple[Any, ...]:
    order = pd.Index(levels).tolist() if pd.api.types.is_list_like(levels, False) else []
    if len(order) < 2 or len(set(order)) < len(order):
        raise FormregError(f"levels must list each class once, from low to high, not {levels!r}.")
    return tuple(order)


def _cutpoint_names(classes: Sequence[Any]) -> list[str]:
    return [f"{low}|{high}" for low, high in pairwise(classes)]
