"""Linear regression with absorbed factors and instruments.

It minimises Σ wᵢ (yᵢ − offsetᵢ − xᵢβ − the effects of row i's levels)². With instruments, each
endogenous column of x is replaced by its own such fit on the exogenous ones and the instruments.
"""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
import pandas as pd

from formreg.base.errors import (
    DataError,
    FormregError,
    FormregWarning,
    check_choice,
    check_share,
    listed,
)
from formreg.covariance.choice import CovarianceChoice
from formreg.covariance.solution import Solution
from formreg.data.sample import Dropped
from formreg.design.design import Design
from formreg.design.language.parsing import parse
from formreg.design.language.parts import has_bar
from formreg.design.layout import term_name
from formreg.design.learning import DesignSpec
from formreg.design.response import ResponseSpec
from formreg.design.rows import DesignRows
from formreg.families.distributions.gaussian import Gaussian
from formreg.families.links import IDENTITY
from formreg.fitting.fit import Fit
from formreg.fitting.hints import hinting
from formreg.fitting.imputed import model_function
from formreg.fitting.model import Inputs, Origin, wants_progress
from formreg.inference.diagnostics.linear import diagnostics_frame
from formreg.inference.parameters import Parameters
from formreg.models.linear.ols import METHODS, OLS
from formreg.models.linear.result import SQUARES, OLSResult, OLSView
from formreg.models.panel.absorbed import (
    UNSOLVED,
    absorbed_notes,
    predictor_of,
    variables_of,
    working_basis,
)
from formreg.models.panel.first_stage import first_stage_formulas
from formreg.models.panel.instrumented import AbsorbedSquares, InstrumentedFit
from formreg.models.panel.instruments import SAVED_TESTS, InstrumentTests
from formreg.models.panel.pruning import pruned
from formreg.models.panel.result import ABSORBED, Absorbing, absorbed_facts
from formreg.models.panel.staggering import SAVED_STAGGERING, may_be_staggered, staggering
from formreg.models.panel.two_stage import Stages, check_identified
from formreg.models.panel.view import AbsorbingView
from formreg.numerics.absorbed.within import Regression, absorb
from formreg.numerics.arrays import Floats, ratio
from formreg.numerics.matrix.basis import Basis
from formreg.numerics.merging import Moments
from formreg.numerics.rows import Batch
from formreg.results.members import only_if, unavailable
from formreg.storage.codec import (
    FLOAT,
    optional,
    record,
)


class FeolsView(AbsorbingView, OLSView):
    """Weak instruments change the test of their coefficient."""

    details: AbsorbedSquares

    @cached_property
    def full_details(self) -> AbsorbedSquares:
        """Only a summary or a file looks for a staggered treatment, so a fit pays nothing."""
        if self.origin is not None and may_be_staggered(self.origin.rows):
            with suppress(DataError):  # the frame has changed since
                return replace(self.details, staggering=staggering(self.solution("")))
        return self.details

    @property
    def weakly_identified(self) -> bool:
        tests = self.details.instruments
        return bool(tests and tests.weak) and self.record.fit_options.get("weak") != "wald"

    @cached_property
    def parameters(self) -> Parameters:
        tests = self.details.instruments
        if tests is None or tests.anderson_rubin is None:
            return self.solved
        at = self.columns.get_loc(tests.weak[0])
        return replace(self.solved, own_tests={at: tests.anderson_rubin.test})


class FeolsResult(OLSResult, Absorbing):
    """A fitted linear regression with absorbed factors, instruments or both."""

    _titles = {"feols": "Linear regression"}
    _view_type = FeolsView
    _view: FeolsView
    _saved_details = record(
        AbsorbedSquares,
        **SQUARES,
        **ABSORBED,
        within=FLOAT,
        instruments=optional(SAVED_TESTS),
        staggering=SAVED_STAGGERING,
    )
    _needs = "absorbed factors or instruments, as feols fits"

    @property
    def rsquared_within(self) -> float:
        """The share explained of the variance that the absorbed factors leave."""
        if not self._view.design.groups:
            raise unavailable(self, "rsquared_within", "absorbed factors")
        return float(1 - ratio(self.ssr, self._view.details.within))

    @property
    def ess(self) -> float:
        """The total less the residual sum of squares. With instruments it can be negative."""
        return self._view.details.total - self.ssr

    @property
    def df_model(self) -> float:
        """The number of estimated coefficients and absorbed parameters, less the constant."""
        return float(
            self._view.rank - (self._view.absorbed > 0 or self._view.details.constant is not None)
        )

    @property
    def fvalue(self) -> float:
        """Wald's F of all coefficients but any intercept. It leaves out the absorbed factors."""
        return self._wald_f.statistic

    @property
    def f_pvalue(self) -> float:
        """The p-value of `fvalue`."""
        return self._wald_f.pvalue

    @property
    def llf(self) -> float:
        """The Gaussian log-likelihood. Two-stage least squares has none, and gives NaN."""
        return np.nan if self._view.details.instruments else super().llf

    @property
    def first_stage(self) -> dict[str, OLSResult]:
        """The regression of each endogenous variable on the controls and the instruments.

        Each has this fit's rows and covariance.
        """
        choice = self._instrumented("first_stage").choice
        origin, options = self._view.source("first_stage"), self._view.record.options
        kept = {
            key: options[key] for key in ("weights", "freq_weights", "subset") if key in options
        }
        fits = {}
        for name, text in first_stage_formulas(origin.rows.design).items():
            model = cast(Feols, origin.model)._sibling(origin, text, kept)
            with warnings.catch_warnings(action="ignore", category=FormregWarning):
                fits[name] = model._fitted(choice, False)  # its summary repeats the warnings
        return fits

    @only_if(lambda predictor: predictor.design.formula.instruments, "instruments")
    def anderson_rubin(self, alpha: float = 0.05) -> list[tuple[float, float]]:
        """The 1 − alpha confidence set that holds however weak the instruments are.

        It is for one endogenous variable, and uses the fit's covariance.

        Returns
        -------
        list of (low, high)
            Usually one interval. Weak instruments give infinite ends, and instruments that
            disagree can leave the list empty.
        """
        check_share("alpha", alpha)
        fit = self._instrumented("anderson_rubin")
        if len(names := list(self._tests.first_stages)) > 1:
            raise FormregError(
                f"anderson_rubin needs one endogenous variable, not {listed(names)}."
            )
        return fit.anderson_rubin(self._view.rows("anderson_rubin()")).accepted(alpha)

    def diagnostics(self) -> pd.DataFrame:
        """With instruments, the first-stage F, Wu-Hausman and Sargan tests.

        Without them, it has those of `ols` that need no dummies: Jarque-Bera, Durbin-Watson and the
        condition number.

        Returns
        -------
        DataFrame
            A row for each, with its `statistic`, `df`, `p_value` and a plain `reading`.
        """
        if self._view.details.instruments:
            table = diagnostics_frame(self._tests.findings())
            return self._annotated(table)
        return super().diagnostics().drop(["Breusch-Pagan", "RESET"])

    def _instrumented(self, member: str) -> InstrumentedFit:
        if not self._view.details.instruments:
            raise unavailable(self, member, "instruments")
        self._view.source(member)
        return cast(InstrumentedFit, self._view.fit)

    @property
    def _tests(self) -> InstrumentTests:
        return cast(InstrumentTests, self._view.details.instruments)

    @property
    def _title(self) -> str:
        return "Two-stage least squares" if self._view.details.instruments else "Linear regression"

    def _statistics(self) -> dict[str, Any]:
        statistics = super()._statistics()
        if self._view.design.groups:
            statistics["rsquared_within"] = self.rsquared_within
        if self._view.details.instruments:
            statistics["first_stage_f"] = float(np.min(list(self._tests.strengths.values())))
        return statistics

    def _printed_statistics(self) -> dict[str, Any]:
        hidden = ("llf", "aic", "bic") if self._view.details.instruments else ()
        statistics = super()._printed_statistics()
        return {name: value for name, value in statistics.items() if name not in hidden}

    def _summary_methods(self) -> list[str]:
        found = self._view.full_details.staggering
        return [*super()._summary_methods(), *([found.remark] if found else [])]

    def _facts(self) -> dict[str, str]:
        formula, facts = self._view.design.formula, super()._facts()
        del facts["Method"]
        if formula.instruments:
            facts["Endogenous"] = ", ".join(map(term_name, formula.endogenous))
            facts["Instruments"] = ", ".join(map(term_name, formula.instruments))
        return absorbed_facts(self._view.design, self._view.details.dropped) | facts


class Feols(OLS):
    """A linear model with absorbed factors or instruments, ready to be fitted."""

    @hinting
    def fit(
        self,
        *,
        method: str = "auto",
        cov_type: str | None = None,
        groups: Any = None,
        cov_kwds: Mapping[str, Any] | None = None,
        use_t: bool | None = None,
        weak: str = "anderson-rubin",
        progress: bool | None = None,
        disp: bool | int | None = None,
    ) -> OLSResult:
        """Fit by least squares, in two stages if there are instruments.

        Parameters
        ----------
        method, cov_type, groups, cov_kwds, use_t, progress, disp
            As for `ols`.
        weak : {"anderson-rubin", "wald"}
            The tests of a variable whose instruments are weak. By default they are Anderson and
            Rubin's, or NaN where there are none. Wald's then reject far too often.

        Returns
        -------
        FeolsResult
        """
        check_choice("method", method, METHODS)
        check_choice("weak", weak, ("anderson-rubin", "wald"))
        choice = CovarianceChoice.of(cov_type, groups, cov_kwds, use_t)
        return self._fitted(choice, wants_progress(progress, disp), method, weak == "wald")

    def _fitted(
        self, choice: CovarianceChoice, show: bool | None, method: str = "auto", wald: bool = False
    ) -> OLSResult:
        formula = self._spec.formula
        if not formula.grouped and not formula.instruments:
            return super()._fitted(choice, show, method)
        singletons = self._options.get("singletons") != "keep"
        estimator, options = partial(_estimate, self._spec, singletons, wald), {"weak": "wald"}
        parts = self._fit(estimator, options if wald else {}, show, choice, row_factor=True)
        return FeolsResult(*parts)

    def _sibling(self, origin: Origin, text: str, options: Mapping[str, Any]) -> Feols:
        """A model of another formula on just the same rows."""
        old = origin.spec.formula
        formula = parse(text, old.mentioned, old.env, (), "absorbed")
        options = {**options, **({"singletons": "keep"} if formula.grouped else {})}
        spec, sample = replace(origin.spec, formula=formula), replace(origin.rows.sample, groups=())
        return self._with_spec("feols" if formula.grouped else "ols", spec, sample, options)


@model_function
def feols(
    formula: str,
    data: Any,
    *,
    singletons: str = "drop",
    offset: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
    subset: Any = None,
) -> OLS:
    """Set up a linear regression with absorbed factors (fixed effects), instruments or both.

    Parameters
    ----------
    formula : str
        As in fixest: ``"y ~ x | firm + year"``, ``"y ~ x | d ~ z"`` or ``"y ~ x | firm | d ~ z"``.
        `firm^year` absorbs each combination, and `firm[t]` a level and a slope for each firm. With
        no bar, the model is `ols`.
    data, offset, weights, freq_weights, missing, env, subset
        As for `ols`.
    singletons : {"drop", "keep"}
        What to do with a row that is alone in its level. It cannot move any coefficient, but would
        be counted among the observations and the clusters.

    Returns
    -------
    Feols
        Call its `fit()`, which takes the options of `ols`, and `weak`. After a bar there is one
        solver, so `method` is accepted, and changes no answer.
    """
    check_choice("singletons", singletons, ("drop", "keep"))
    inputs = Inputs(formula, data, weights, freq_weights, missing, env, offset, subset=subset)
    if not has_bar(formula):
        return OLS("ols", inputs, ResponseSpec("numbers"), {}, Gaussian(IDENTITY))
    inputs, options = inputs._replace(syntax="absorbed"), {"singletons": singletons}
    return Feols("feols", inputs, ResponseSpec("numbers"), options, Gaussian(IDENTITY))


def _estimate(
    spec: DesignSpec, singletons: bool, by_wald: bool, rows: DesignRows
) -> Fit[AbsorbedSquares]:
    dropped = Dropped()
    if rows.design.groups and singletons:
        rows, dropped = pruned(spec, rows, IDENTITY, True, dropped)
    design, coding = rows.design, rows.coding
    has_constant = bool(design.groups) or coding.constant is not None
    variables = variables_of(design, design.response.centre * has_constant)
    within = absorb(rows, variables, design.group_widths)
    stages = Stages.of(rows, within)
    if design.instruments:
        check_identified(design, stages, rows)
    found = stages.regress(rows, stages.fitted, stages.identity[-1])
    _check_instrumented(design, stages, found.basis)
    residual = stages.residual(found.coefficients)
    squares = found.residual
    if design.instruments:  # the residuals are those of the columns themselves, not of their fits
        squares = stages.regress(rows, stages.fitted[:, :0], residual).total
    solution = _solution(rows, stages, found, residual)
    effects = None if within.effects is None else within.effects @ residual
    if effects is not None:
        effects[: design.groups[0].size] += variables.centre
    family = Gaussian(IDENTITY, squares / rows.weight)
    estimates, aliasing = solution.estimates[:, 0], solution.basis.aliasing
    total = _total_squares(rows, has_constant)
    fit = Fit(
        predictor_of(rows, family, within, solution.basis, estimates, effects),
        AbsorbedSquares(squares, total, coding.constant, False, found.total, within.rank, dropped),
        absorbed_notes(design, found.basis, dropped),
        solution.classical(squares / (solution.df_resid or np.nan), ~aliasing.kept),
        solution,
    )
    fit = fit if within.reached else fit.without_tests(UNSOLVED)
    if not design.instruments:
        return fit
    return InstrumentedFit(**vars(fit), stages=stages, by_wald=by_wald)


def _solution(rows: DesignRows, stages: Stages, found: Regression, residual: Floats) -> Solution:
    """Its working columns are orthonormal, and its offset holds the rest of the fitted value."""
    within, coding, centre = stages.within, rows.coding, stages.within.variables.centre
    basis = working_basis(found.basis, coding)
    estimates = coding.unshifted(found.coefficients[:, None])
    if coding.constant is not None:
        estimates = estimates + centre * coding.constant[:, None]
    columns = stages.fitted @ found.basis.to_params
    explained = residual + columns @ basis.position(estimates)
    projection = within.projection(np.column_stack([columns, -explained]))
    projection.mix[-1, -1] += 1  # the response less its transformed self is its fit on the groups
    own = stages.identity[:, : coding.width] @ found.basis.to_params
    regressors = within.projection(np.c_[own, residual]) if len(stages.endogenous) else None
    projection = replace(projection, level=centre, regressors=regressors)
    return stages.solution(rows, basis, estimates[:, 0], projection)


def _check_instrumented(design: Design, stages: Stages, basis: Basis) -> None:
    """A column that is aliased only after the first stage leaves nothing identified."""
    null = basis.aliasing.unit_null()[stages.endogenous]
    aliased = stages.endogenous[(abs(null) > 1e-6).any(axis=1)]
    if lost := [design.layout.names[at] for at in aliased]:
        raise DataError(
            f"The effect of {listed(lost)} cannot be told apart: it is absorbed, or the "
            f"instruments predict nothing of it beyond the controls and the other endogenous "
            f"variables."
        )


def _total_squares(rows: DesignRows, centred: bool) -> float:
    moments = rows.intercept_only().reduce(_target_moments)
    return float(moments.squares + (0 if centred else moments.weight * moments.mean**2))


def _target_moments(batch: Batch) -> Moments:
    return Moments.of(batch.target, batch.weights)
