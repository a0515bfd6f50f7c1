"""One view of a fit, through which everything that is asked of a result or shown of it goes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Generic, Self

import pandas as pd

from formreg.base.errors import DataError, check_choice
from formreg.covariance.covariance import Covariance
from formreg.covariance.solution import Solution
from formreg.data.sample import Sample
from formreg.design.design import Design
from formreg.design.response import Response
from formreg.design.rows import DesignRows
from formreg.families.distributional import Distributional
from formreg.families.family import Family
from formreg.fitting.fit import Details, Fit, Measured, Record
from formreg.fitting.independence import fitted_units, sampling_of
from formreg.fitting.model import Origin, no_rows_kept
from formreg.inference.effects.postestimation import Postestimation
from formreg.inference.intervals import RowErrors
from formreg.inference.parameters import Parameters
from formreg.numerics.arrays import Floats
from formreg.numerics.merging import Span
from formreg.prediction.checking import fitted_ranges
from formreg.prediction.new_rows import NewRows
from formreg.prediction.predictor import Predictor
from formreg.prediction.risks import Sampling
from formreg.prediction.scoring import score
from formreg.prediction.typical import Variable, observed_variables, remembered_variables
from formreg.results.spreads import fitted_spreads, guessed_spreads
from formreg.validation.held_out import Candidate
from formreg.validation.shortcuts import least_squares_shortcut


@dataclass(frozen=True, eq=False)
class View(Generic[Details]):
    """A fit, how it was made, and what follows from those. A topic overrides what differs for it.

    A loaded fit has no `origin`, and has `saved` in its place. `result_type` makes a result of the
    same kind from another fit, record and origin.
    """

    fit: Fit[Details]
    record: Record
    origin: Origin | None
    saved: Measured | None
    result_type: Callable[..., Any]

    @property
    def predictor(self) -> Predictor:
        return self.fit.predictor

    @property
    def design(self) -> Design:
        return self.predictor.design

    @property
    def family(self) -> Family:
        return self.predictor.family

    @property
    def response(self) -> Response:
        return self.predictor.response

    @property
    def columns(self) -> pd.Index:
        return pd.Index(self.design.layout.names)

    @property
    def details(self) -> Details:
        return self.fit.details

    @property
    def full_details(self) -> Details:
        """The details, with any that are measured only when they are wanted."""
        return self.fit.details

    @cached_property
    def solved(self) -> Parameters:
        warnings = tuple(note.text for note in self.fit.notes)
        found = Parameters.of(self.predictor, self.fit.covariance)
        # A full likelihood counts as converged at a limit, and never under separation.
        full = isinstance(self.predictor.family, Distributional)
        at_limit = full and getattr(self.fit.details, "converged", False)
        return replace(found, warnings=warnings, at_limit=at_limit)

    @cached_property
    def reported(self) -> Parameters:
        """The parameters as users know them, which for most models is as they were solved for."""
        return self.solved

    @cached_property
    def parameters(self) -> Parameters:
        """What `params` holds. A smooth's coefficients mean nothing singly, and are left out."""
        names = self.design.layout.names
        hidden = {names[at] for smooth in self.design.smooths for at in smooth.columns}
        return self.reported.without(hidden) if hidden else self.reported

    @property
    def covariance(self) -> Covariance:
        return self.parameters.covariance

    @property
    def absorbed(self) -> int:
        """The number of absorbed parameters."""
        return 0

    @property
    def variance_parameters(self) -> int:
        """The number of variances and covariances of random effects."""
        return 0

    @property
    def shrunk(self) -> float:
        """The degrees of freedom that the penalties of smooths take away."""
        smoothing = self.fit.covariance and self.fit.covariance.smoothing
        return smoothing.shrunk if smoothing else 0

    @property
    def rank(self) -> float:
        """The number of estimated parameters, in which a smooth counts its effective ones."""
        return int(self.covariance.root.shape[1]) + self.absorbed - self.shrunk

    @property
    def df_resid(self) -> float:
        return float(round(self.record.tally.observations) - self.rank)

    @property
    def residual_squares(self) -> float:
        """The sum of the squared Pearson residuals, for a family that estimates its scale."""
        return self.covariance.scale * self.df_resid

    @property
    def imputations(self) -> Sequence[View[Any]]:
        """The single fits' views, if this one pools them. `result_type` then takes those fits."""
        return ()

    @property
    def singles(self) -> Sequence[View[Any]]:
        """Those of the imputations, or else just this one. Only these can have rows."""
        return self.imputations or [self]

    @property
    def refits(self) -> bool:
        """Whether terms are tested by the fits without them, which penalties would not nest."""
        return not self.design.smooths

    @property
    def has_likelihood(self) -> bool:
        return True

    @property
    def stopped_short(self) -> bool:
        """Whether the optimiser did not converge, for any cause but separation."""
        return False

    @property
    def weakly_identified(self) -> bool:
        """Whether some estimates are far from normal, as with weak instruments."""
        return False

    def source(self, purpose: str) -> Origin:
        """The way back to the rows, once they are known to be unchanged."""
        if self.origin is None:
            raise no_rows_kept(purpose)
        self.origin.rows.sample.verify()
        return self.origin

    def rows(self, purpose: str) -> DesignRows:
        return self.source(purpose).rows.fresh()

    def solution(self, purpose: str) -> Solution:
        rows = self.rows(purpose)
        assert self.fit.solution is not None
        return replace(self.fit.solution, rows=rows)

    def optimum(self, purpose: str) -> Solution:
        """The solution, for a purpose that compares other likelihoods with its own."""
        if self.stopped_short:
            raise DataError(f"{purpose} needs the maximum, and this fit did not converge.")
        return self.solution(purpose)

    def refitted(self, reml: bool) -> Any:
        """The result by REML or by maximum likelihood, or None if it would be this one."""
        return None

    def remade(self, remake: Callable[[View[Any]], View[Any]]) -> View[Any]:
        """The view of another fit to the same rows. Imputations each get one, and are pooled."""
        return remake(self)

    def predicting(self, which: str) -> Self:
        """The view of the same fit, whose predictions are what `which=` asks for."""
        if which == "mean":
            return self
        return replace(self, fit=replace(self.fit, predictor=self.predictor.predicting(which)))

    @property
    def settable_design(self) -> Design:
        """The design of `absolute`, which has every variable that a question can set."""
        return self.design

    def absolute(self) -> tuple[View[Any], str]:
        """A view whose predictions can be averaged, and what a heading must then add."""
        if is_relative(self.predictor):
            raise DataError(
                "The model gives only ratios between rows, which the coefficients show."
            )
        return self, ""

    def postestimation(self, purpose: str, random: str = "zero") -> Postestimation:
        """What effects and means need. `random` says what to do with any random effects."""
        check_choice("random", random, ("average", "zero"))
        rows = partial(self.rows, purpose)
        return Postestimation(
            self.predictor, self.solved, self.ranges, rows, lambda: self.variables
        )

    def row_errors(self, predictor: Predictor, rows: NewRows) -> RowErrors:
        """What gives the errors of these rows' predictions."""
        return RowErrors(self.solved.covariance)

    def candidate(self, purpose: str) -> Candidate:
        """What cross-validation needs."""
        origin, solution, shortcut = self.source(purpose), self.fit.solution, None
        if solution and solution.family.quadratic and not (solution.projection or self.shrunk):
            shortcut = partial(least_squares_shortcut, self.predictor, solution.basis)
        rows = origin.rows.fresh()
        if rows.design.formula.absorbs:  # whole clusters cannot be held out if they are absorbed
            rows = replace(rows, sample=replace(rows.sample, groups=()))
        parts = (rows, self.family, origin.refit, partial(fitted_units, origin))
        return Candidate(*parts, shortcut, sampling=self.sampling(rows.sample))

    def sampling(self, sample: Sample) -> Sampling:
        return sampling_of(self.fit, self.origin, sample)

    def variance_rows(self, rename: Mapping[str, str]) -> list[dict[str, str | float]]:
        """Its rows on random effects at the foot of a table of fits, a dict for each section."""
        return []

    def profiles(self, alpha: float) -> Floats | None:
        """Limits and tests that need the rows, for a model whose tables show those."""
        return None

    @cached_property
    def metrics(self) -> Mapping[str, float]:
        if self.saved:
            return self.saved.metrics
        return score(self.predictor, self.rows("metrics").sample)[0]

    @cached_property
    def ranges(self) -> Mapping[str, Span]:
        if self.saved:
            return self.saved.ranges
        if self.origin is None:
            return {}
        return fitted_ranges(self.design, self.rows("check_data()").sample)

    @cached_property
    def spreads(self) -> Floats | None:
        """Each design column's standard deviation, or None if nothing tells it."""
        if self.saved and self.saved.spreads is not None:
            return self.saved.spreads
        if self.origin is None:
            return guessed_spreads(self.predictor, self.ranges)
        with suppress(DataError, OSError):  # the estimates can be drawn though the rows changed
            return fitted_spreads(self.rows(""))
        return None

    @cached_property
    def variables(self) -> Mapping[str, Variable]:
        if self.origin is None:
            return remembered_variables(self.design, self.ranges)
        return observed_variables(self.design.without_groups(), self.rows("plot_effect()").sample)


def is_relative(predictor: Predictor) -> bool:
    """Whether a prediction is only a ratio to a baseline, as a hazard ratio is."""
    return predictor.design.formula.baseline and predictor.family.ratio_name is not None


class Viewed(Generic[Details]):
    """The base of each class that gives results some of their members."""

    _view: View[Details]


def view_of(result: Viewed[Details]) -> View[Details]:
    """A result's view, for code outside its class."""
    return result._view


def own_view(given: Any) -> View[Any] | None:
    """The same for an argument that may be no result of formreg's, and then None."""
    return given._view if isinstance(given, Viewed) else None
