"""A generalised linear model with absorbed factors: link(mean) = offset + xβ + their effects."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from formreg.base.errors import (
    ConvergenceWarning,
    DataError,
    FormregError,
    FormulaError,
    Note,
    check_choice,
    counted,
)
from formreg.covariance.solution import Solution
from formreg.data.sample import Dropped
from formreg.design.language.formula import Formula
from formreg.design.language.parts import has_bar
from formreg.design.learning import DesignSpec
from formreg.design.rows import DesignRows
from formreg.families.exponential import Expected, ExponentialFamily
from formreg.fitting.deviance import Scale, with_deviances
from formreg.fitting.fit import Fit
from formreg.fitting.imputed import model_function
from formreg.fitting.likelihood import MaximumLikelihood
from formreg.fitting.model import Inputs
from formreg.fitting.null_model import first_null, null_model
from formreg.models.glm.deviance import DEVIANCE
from formreg.models.glm.glm import GLM, glm_of
from formreg.models.glm.result import GLMResult, GLMView
from formreg.models.panel.absorbed import (
    UNSOLVED,
    absorbed_notes,
    group_totals,
    predictor_of,
    variables_of,
    working_basis,
)
from formreg.models.panel.conditional import (
    BY_CONDITIONING,
    CONDITIONAL,
    ROUGH_EFFECTS,
    ConditionalFit,
    least_biased,
)
from formreg.models.panel.effect_errors import Widening
from formreg.models.panel.incidental import METHOD, STILL_BIASED, Correction, bias_correction
from formreg.models.panel.pruning import pruned, without
from formreg.models.panel.result import ABSORBED, Absorbing, absorbed_facts
from formreg.models.panel.view import AbsorbingView
from formreg.numerics.absorbed.newton import AbsorbedFit, AbsorbedLikelihood, Effects, is_separated
from formreg.numerics.absorbed.within import (
    Projection,
    Regression,
    Within,
    absorb,
    regress,
)
from formreg.numerics.arrays import Floats, weighted
from formreg.numerics.matrix.basis import Basis
from formreg.numerics.matrix.triangles import forced_cholesky, inverse
from formreg.numerics.merging import merge
from formreg.numerics.newton.boundary import ON_BOUNDARY, is_bounded
from formreg.numerics.newton.likelihood import Search
from formreg.numerics.rows import Batch, Transformed, after
from formreg.storage.codec import (
    FLAG,
    record,
)

MOST_ITERATIONS = 200


@dataclass(frozen=True)
class AbsorbedMaximum(MaximumLikelihood):
    """`absorbed` counts the absorbed parameters. If `corrected`, the estimates are no maximum."""

    absorbed: int = 0
    dropped: Dropped = field(default_factory=Dropped)
    corrected: bool = False


class FeglmView(AbsorbingView, GLMView):
    """Estimates that are corrected for bias are no maximum, so no likelihood ratio tests them."""

    details: AbsorbedMaximum

    @property
    def refits(self) -> bool:
        return not self.details.corrected

    def widening(self) -> Widening:
        if self.details.method == CONDITIONAL:
            raise DataError(ROUGH_EFFECTS)
        return super().widening()


class FeglmResult(GLMResult, Absorbing):
    """A fitted generalised linear model with absorbed factors."""

    _titles = {"feglm": "Generalised linear model"}
    _view_type = FeglmView
    _view: FeglmView
    _saved_details = record(AbsorbedMaximum, **DEVIANCE, **ABSORBED, corrected=FLAG)
    _needs = "absorbed factors"

    @property
    def df_model(self) -> float:
        """The number of estimated coefficients and absorbed parameters, less the constant."""
        return float(self._view.rank - 1)

    def diagnostics(self) -> pd.DataFrame:
        """Those of `glm` but RESET, which would need the dummies."""
        return super().diagnostics().drop("RESET")

    def _method_notes(self) -> list[str]:
        details = self._view.details
        method = BY_CONDITIONING if details.method == CONDITIONAL else METHOD
        return [method] * details.corrected + super()._method_notes()

    def _facts(self) -> dict[str, str]:
        return absorbed_facts(self._view.design, self._view.details.dropped) | super()._facts()


class Feglm(GLM):
    """A generalised linear model with absorbed factors, ready to be fitted."""

    _methods = ("newton", "IRLS")
    _result_type = FeglmResult

    def fit(self, *, bias_correction: bool | None = None, **options: Any) -> GLMResult:
        """Fit by maximum likelihood.

        Parameters
        ----------
        bias_correction : bool, optional
            Short levels inflate the slopes of a binomial model. Where that bias is material, a
            logit with one factor is by default fitted as by `clogit`. Others get an analytic
            correction, or are refused if too short for it. True always gives that correction.
        **options
            As for `glm`.

        Returns
        -------
        FeglmResult
        """
        check_choice("bias_correction", bias_correction, (None, True, False))
        if bias_correction and self._family.response != "shares":  # type: ignore[union-attr]
            raise FormregError("bias_correction is for the binomial family. No other needs it.")
        model = copy.copy(self)
        model._own_options = {"bias_correction": bias_correction}
        return GLM.fit(model, **options)

    def _check(self, formula: Formula) -> None:
        if not formula.grouped or formula.instruments:
            raise FormulaError(
                "After the |, feglm takes absorbed factors. Only feols has instruments."
            )
        if self._family and self._family.values:
            raise FormregError(
                'feglm does not estimate alpha. Use family="poisson" with clustered errors, which '
                "hold under overdispersion, or fix alpha with a statsmodels family."
            )

    def _estimator(self, search: Search) -> partial[Any]:
        if search.start is not None:
            raise FormregError("feglm takes no start_params, as it finds its own start.")
        singletons = self._options["singletons"] == "drop"
        correct = self._own_options["bias_correction"]
        return partial(_estimate, self._spec, self._family, singletons, correct, search)


@model_function
def feglm(
    formula: str,
    data: Any,
    family: Any = "gaussian",
    *,
    link: str | None = None,
    power: float | None = None,
    singletons: str = "drop",
    offset: Any = None,
    exposure: Any = None,
    event: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
    subset: Any = None,
) -> GLM:
    """Set up a generalised linear model with absorbed factors (fixed effects).

    Rows that can be fitted perfectly, such as those of a level whose counts are all zero, say
    nothing of the coefficients. They are dropped, and the summary counts them.

    Parameters
    ----------
    formula, singletons
        As for `feols`, but without instruments. With no bar, the model is `glm`.
    data, family, link, power, offset, exposure, event, weights, freq_weights, missing, env, subset
        As for `glm`.

    Returns
    -------
    Feglm
        Call its `fit()`, which takes the options of `glm`. With absorbed factors it takes
        `bias_correction` too, but no `start_params`, and always uses Newton's method. It stops when
        the fitted values stand still, so `tol` is accepted, and changes no answer.
    """
    check_choice("singletons", singletons, ("drop", "keep"))
    inputs = Inputs(formula, data, weights, freq_weights, missing, env, offset, exposure, subset)
    if not has_bar(formula):
        return glm_of(GLM, "glm", inputs, family, link, power, event)
    inputs = inputs._replace(syntax="absorbed")
    return glm_of(Feglm, "feglm", inputs, family, link, power, event, singletons=singletons)


def _estimate(
    spec: DesignSpec,
    family: Any,
    singletons: bool,
    correct: bool | None,
    search: Search,
    rows: DesignRows,
    scale: Scale = None,
) -> Fit[MaximumLikelihood]:
    first_null(rows, family)  # this refuses a bad response before any row is dropped
    dropped, maxiter = Dropped(), MOST_ITERATIONS if search.maxiter is None else search.maxiter
    while True:
        rows, dropped = pruned(spec, rows, family.link, singletons, dropped)
        null, (within, first) = rows.together(
            partial(null_model, family=family), partial(_first_step, family=family)
        )
        # The columns are transformed once, under the first step's weights, and the offset stays.
        mix = np.eye(len(within.noise), rows.coding.width) @ first.basis.to_params
        columns = replace(within.projection(np.c_[mix, np.zeros(len(mix))]), level=0.0)
        held = columns.over(rows).holding()
        problem = AbsorbedLikelihood(
            held, rows.design.group_widths, family, Expected(family), null.unit
        )
        best = _maximum(problem, family, _starts(rows, within, first), maxiter)
        if best.separating is None:
            break
        before = rows.tally.observations
        rows = without(spec, rows, partial(after, columns, partial(is_separated, best.separating)))
        dropped = replace(dropped, separated=dropped.separated + before - rows.tally.observations)
    _check_inside(rows, held, family, best)
    solved = partial(_solution, rows, family, within, first.basis, columns, null.unit)
    correction = _correction(spec, search, solved(best)[0], correct) if best.converged else None
    if correction is not None:
        step = correction.step
        best = problem.at(best, best.position.plus(Effects(step, -best.fitted @ step)))
    solution, effects = solved(best)
    # The average group goes by the rows' own weights, and not by the working ones.
    within = replace(within, means=rows.reduce(group_totals, shifted=True) / rows.weight)
    basis, history = solution.basis, np.array(best.history)
    details = AbsorbedMaximum(-best.loss, -null.loss, "newton", best.converged, history)
    fit: Fit[MaximumLikelihood] = Fit(
        predictor_of(rows, family, within, basis, solution.estimates[:, 0], effects),
        replace(details, absorbed=within.rank, dropped=dropped, corrected=bool(correction)),
        absorbed_notes(rows.design, basis, dropped),
        solution.classical(1.0, ~basis.aliasing.kept),
        solution,
    )
    if correction and correction.matched:
        fit = ConditionalFit.of(fit, correction.matched)
    if not (best.converged and within.reached):
        fit = fit.without_tests(UNSOLVED if best.converged else _unconverged(best))
    elif correction and correction.still_biased.any():
        fit = fit.without_tests(STILL_BIASED, correction.still_biased)
    return with_deviances(fit, scale)


def _maximum(
    problem: AbsorbedLikelihood,
    family: ExponentialFamily,
    starts: tuple[Effects, Effects],
    maxiter: int,
) -> AbsorbedFit:
    """Steps by the expected information can circle the optimum for ever under the cloglog link.

    A binomial likelihood is concave under each unbounded link, so its own Hessian is safe to use.
    """
    if family.response != "shares" or is_bounded(family) or family.link.name == family.canonical:
        return problem.maximise(*starts, maxiter)
    best = replace(problem, scoring=family).maximise(*starts, maxiter)
    return problem.at(best, best.position) if best.converged else best


def _correction(
    spec: DesignSpec, search: Search, solution: Solution, correct: bool | None
) -> Correction | None:
    """Only events and trials have this bias. With no trials, proportions are means like others."""
    response = solution.rows.design.response
    if correct is False or not (correct or response.kind == "event" or response.trials):
        return None
    return bias_correction(solution, True) if correct else least_biased(spec, search, solution)


def _first_step(rows: DesignRows, family: ExponentialFamily) -> tuple[Within, Regression]:
    """A step of reweighted least squares from means near the responses. It finds the rank too."""
    mean = _mean_response(rows)
    working = Transformed(rows, partial(_first_working, family, mean), rows.coding).holding()
    variables = variables_of(rows.design, float(family.link.linear(mean)))
    within = absorb(working, variables, rows.design.group_widths)
    each = np.eye(len(variables.shift))
    return within, regress(within.rows(working, each[:, :-1], each[-1]))


def _starts(rows: DesignRows, within: Within, first: Regression) -> tuple[Effects, Effects]:
    """The start that the first step gives, and a fallback that gives every row the mean."""
    assert within.effects is not None
    level = within.variables.centre * (np.arange(len(within.effects)) < rows.design.groups[0].size)
    safe = Effects(0 * first.coordinates, level)
    return Effects(first.coordinates, within.effects[:, -1] + level), safe


def _solution(
    rows: DesignRows,
    family: ExponentialFamily,
    within: Within,
    basis: Basis,
    columns: Projection,
    unit: float,
    best: AbsorbedFit,
) -> tuple[Solution, Floats]:
    """The solution, with columns transformed under the final weights, and the groups' effects."""
    assert columns.effects is not None
    (coordinates, groups), first = best.position, columns.effects[:, :-1]
    offset = groups + best.fitted @ coordinates
    projection = replace(columns, effects=np.c_[first + best.fitted, -offset])
    basis, root = working_basis(basis, rows.coding), inverse(forced_cholesky(best.information))
    parts = (rows, basis, family, basis.to_params @ coordinates[:, None], root, unit)
    solution = Solution(*parts, expected=True, projection=projection, absorbed=within.rank)
    return solution, groups - first @ coordinates


def _check_inside(
    rows: DesignRows, working: Transformed, family: ExponentialFamily, best: AbsorbedFit
) -> None:
    """Refuse a fit that ends at a bound of its link, where Newton's method cannot go on."""
    if not is_bounded(family):
        return
    mean = _mean_response(rows)
    near = ON_BOUNDARY * abs(float(family.link.linear(mean)))
    if count := working.reduce(partial(_rows_at_bound, family, best.position, near)):
        raise DataError(
            f"The fit ends on the boundary: the mean of {counted(count, 'row')} is at the limit of "
            f"what the {family.name} family allows under the {family.link.name} link. Use the "
            "family's usual link, or glm with dummies."
        )


@np.errstate(all="ignore")
def _rows_at_bound(family: ExponentialFamily, position: Effects, near: float, batch: Batch) -> int:
    gaps = merge(position.linear(batch), batch.offset) - family.link.linear(batch.y)
    return int((np.isin(batch.y, family.means) & (np.abs(gaps) < near)).sum())


def _unconverged(best: AbsorbedFit) -> Note:
    text = (
        f"The optimiser did not converge in {counted(len(best.history) - 1, 'iteration')}, so the "
        "estimates are unfinished, and have no tests. Raise maxiter, or use the usual link."
    )
    return Note(ConvergenceWarning, text)


@np.errstate(all="ignore")
def _first_working(family: ExponentialFamily, mean: float, batch: Batch) -> Batch:
    """The working response and weights, with each response pulled off its limit to the mean."""
    pull = 0.5 if family.response == "shares" else 0.1
    linear = family.link.linear(batch.y + pull * (mean - batch.y))
    linear = np.where(np.isfinite(linear), linear, family.link.linear(mean))[None]
    usual = family.information(family.link.linear(np.full((1, 1), mean)))
    weights = family.information(linear) / usual
    response = linear[0] + family.working_residuals(linear, batch.y)
    return batch._replace(y=response, weights=weighted(weights, batch.weights))


def _mean_response(rows: DesignRows) -> float:
    return rows.intercept_only().reduce(_response_sum) / rows.weight


def _response_sum(batch: Batch) -> float:
    return float(weighted(batch.y, batch.weights).sum())
