"""Fit any family by maximum likelihood."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from types import MappingProxyType
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
import pandas as pd

from formreg.base.errors import (
    ConvergenceWarning,
    FormregError,
    Note,
    SeparationWarning,
    check_choice,
    check_count,
    counted,
    listed,
)
from formreg.covariance.solution import Solution
from formreg.design.design import Design
from formreg.design.rows import DesignRows
from formreg.families.family import Family
from formreg.fitting.fit import Fit, collinearity_notes
from formreg.fitting.hints import hinting
from formreg.fitting.model import Model, wants_progress
from formreg.fitting.null_model import NullModel, first_null, fitted_null
from formreg.fitting.smoothed import on_sample, penalties_at, with_smooths
from formreg.numerics.arrays import Floats
from formreg.numerics.newton.boundary import is_bounded, rows_on_boundary
from formreg.numerics.newton.likelihood import TOLERANCE, Search, maximise, mean_loss
from formreg.numerics.newton.maximum import Maximum
from formreg.numerics.rows import Rows
from formreg.numerics.subsample import rough_rows
from formreg.prediction.predictor import Predictor

Fitted = TypeVar("Fitted")
METHODS = ("newton", "lbfgs", "bfgs", "gd")
SYNONYMS = {"bfgs": "lbfgs", "IRLS": "newton"}  # statsmodels' names, which reach the same estimates


@dataclass(frozen=True)
class MaximumLikelihood:
    """The maximum, and the way there: a row of (loss, gradient norm) for each iteration."""

    llf: float
    llnull: float
    method: str
    converged: bool
    history: Floats
    deviance: float = np.nan
    null_deviance: float = np.nan
    pearson_chi2: float = np.nan


class LikelihoodModel(Model, Generic[Fitted]):
    """A model that is fitted by maximum likelihood. A subclass gives its estimator."""

    _methods: ClassVar[tuple[str, ...]] = METHODS
    _result_type: Callable[..., Fitted]
    _own_options: Mapping[str, Any] = MappingProxyType({})  # those that a subclass adds to `fit`

    @hinting
    def fit(
        self,
        *,
        method: str = "newton",
        tol: float = TOLERANCE,
        maxiter: int | None = None,
        start_params: Any = None,
        cov_type: str | None = None,
        groups: Any = None,
        cov_kwds: Mapping[str, Any] | None = None,
        use_t: bool | None = None,
        scale: str | float | None = None,
        progress: bool | None = None,
        disp: bool | int | None = None,
    ) -> Fitted:
        """Fit by maximum likelihood.

        Parameters
        ----------
        method : {"newton", "lbfgs", "gd", "firth"}
            Newton's method, L-BFGS (also "bfgs") or gradient descent, which all reach the same
            estimates. "firth", for `logit` only, adds a penalty that keeps them finite under
            separation.
        tol : float
            The Newton decrement of the mean loss at which to stop. It has no units. A fit that
            gets there is finished with Newton steps, so the default gives full accuracy.
        maxiter : int, optional
            The most iterations. The default suits the method.
        start_params : array, Series or DataFrame, optional
            Where to start, shaped like `params`.
        cov_type, groups, cov_kwds
            As for `ols`, and "pearson" for classical errors times the root of the dispersion. The
            default is that for overdispersed counts or trials, "HC2" if their dispersion grows with
            the mean, "HC1" under sampling weights, and otherwise "nonrobust". `mnlogit`, `ordinal`
            and `negativebinomial` do not take "HC2", "HC3", "CR2" or "CR3".
        use_t : bool, optional
            True gives t in place of z.
        scale : {"X2", "dev"} or float, optional
            For `glm`, the dispersion behind classical errors, in place of the family's own:
            Pearson's, the deviance's, or a number.
        progress : bool, optional
            Whether to show a progress bar. By default, only on a terminal or in a notebook, and
            after two seconds. `disp` is a synonym.

        Returns
        -------
        Result
            Of the model's own type, such as `LogitResult`.
        """
        check_choice("method", method, self._methods)
        if not isinstance(tol, Real) or not 0 < tol < np.inf:
            raise FormregError(f"tol must be a positive number, not {tol!r}.")
        if maxiter is not None:
            check_count("maxiter", maxiter, 0)
        search = Search(SYNONYMS.get(method, method), tol, maxiter, start_params)
        cov_type = "nonrobust" if cov_type is None and scale is not None else cov_type
        choice = self._choice(cov_type, groups, cov_kwds, use_t)
        options = {"method": method, "tol": tol, "maxiter": maxiter, **self._own_options}
        estimator = self._estimator(search)
        if scale is not None:
            estimator, options["scale"] = self._with_scale(estimator, scale), scale
        return self._result_type(
            *self._fit(estimator, options, wants_progress(progress, disp), choice)
        )

    def _estimator(self, search: Search) -> partial[Any]:
        return partial(self._estimate, self._family, search)

    @staticmethod
    def _estimate(family: Any, search: Search, rows: DesignRows) -> Fit[MaximumLikelihood]:
        return maximum_likelihood(family, search, rows)

    def _with_scale(self, estimator: partial[Any], scale: str | float) -> partial[Any]:
        raise FormregError(f"scale= is for glm, and {self._name} has no dispersion to set.")


def maximum_likelihood(family: Family, search: Search, rows: DesignRows) -> Fit[MaximumLikelihood]:
    """The fit, with log-likelihoods that leave out whatever the family's loss does."""
    start = given_start(search, rows, rows.design.layout.names, family.outputs)
    return fit_from(partial(first_null, family=family), family, replace(search, start=start), rows)


def fit_from(
    guess: Callable[[DesignRows], NullModel], family: Family, search: Search, rows: DesignRows
) -> Fit[MaximumLikelihood]:
    """The same, given how to start the null model, and a search whose start is checked."""
    first, sample = rows.together(guess, rough_rows)
    null, best = rows.together(
        partial(fitted_null, family=family, first=first),
        partial(_maximum, first, family, search, sample),
    )
    return fit_at(best, null, family, search, rows, convergence_notes(rows.design, best))


def _maximum(
    null: NullModel, family: Family, search: Search, sample: Rows | None, rows: DesignRows
) -> Maximum:
    if not rows.design.smooths:
        return maximise(rows, family, search, null.start, null.unit, null.stride, sample)
    objective = mean_loss(rows, family, null.unit, null.stride, sample)
    rough = on_sample(objective, sample)
    return with_smooths(objective, rough, [objective.position(null.start)], search, rows)


def fit_at(
    best: Maximum,
    null: NullModel,
    family: Family,
    search: Search,
    rows: DesignRows,
    notes: tuple[Note, ...],
) -> Fit[MaximumLikelihood]:
    """The fit where a search ended. The `notes` say why that is no finite optimum, if it is not."""
    design, basis, firth = rows.design, best.objective.basis, search.method == "firth"
    family = family.with_ancillary(best.ancillary)
    solution = Solution(
        rows, basis, family, best.coefficients, best.root, null.unit, firth, null.start
    )
    solution = replace(solution, penalties=penalties_at(rows, best.logs))
    undefined = ~np.tile(basis.aliasing.padded(len(best.ancillary)).kept, family.outputs)
    if best.separation is not None:
        undefined |= np.r_[best.separation.diverging.T.ravel(), best.separation.ancillary]
    history = np.array(best.history)
    fit = Fit(
        Predictor(design, family, solution.estimates, basis.aliasing),
        MaximumLikelihood(-best.loss, -null.loss, search.method, best.converged, history),
        collinearity_notes(design, basis),
        solution.classical(1.0, undefined),
        solution,
    )
    notes = notes or _boundary_notes(family, best)
    if notes and best.separation is None:  # Wald's tests hold only at an optimum inside the bounds
        return fit.without_tests(notes[0])
    return replace(fit, notes=fit.notes + notes)


def convergence_notes(design: Design, best: Maximum) -> tuple[Note, ...]:
    """The warning for separation, or for stopping short."""
    if best.separation is None:
        text = (
            f"The optimiser did not converge in {counted(len(best.history) - 1, 'iteration')}, so "
            "the estimates are unfinished, and have no tests. Raise maxiter, or simplify the model."
        )
        return () if best.converged else (Note(ConvergenceWarning, text),)
    layout, separation, response = design.layout, best.separation, design.response
    terms = layout.terms_with(separation.sufficient.any(axis=1))
    terms = [term for term in terms if term != "Intercept"] or terms
    diverging = design.names_of(separation.diverging.any(axis=1))
    remedy = 'logit(...).fit(method="firth") (Firth) or ' if response.binary else ""
    remedy = f"Use {remedy}a penalty such as ridge, or join rare levels."
    if design.smooths:  # which neither of those takes
        remedy = "Join rare levels, or leave out or lower the k of a smooth that separates."
    if response.ordered:  # its users see cutpoints, and no intercept
        diverging = [name for name in diverging if name != "Intercept"]
        remedy = "Join rare levels or neighbouring classes."
    cases = "in some or all rows" if response.classes else "in rows where it is zero"
    text = (
        f"Separation: {listed(terms)} can predict {response.name} perfectly {cases}, so the fit "
        f"did not converge. There is no finite estimate or p-value for {listed(diverging)}. "
        f"{remedy}"
    )
    return (Note(SeparationWarning, text),)


def _boundary_notes(family: Family, best: Maximum) -> tuple[Note, ...]:
    if not is_bounded(family) or not (count := rows_on_boundary(best, family)):
        return ()
    remedy = ', or a Poisson model with cov_type="HC1"' * (family.ratio_name == "risk")
    text = (
        f"The optimum is on the boundary: the mean of {counted(count, 'row')} is at the limit of "
        f"what the {family.name} family allows under the {family.link.name} link. The estimates "
        f"hold, but have no standard errors or Wald tests. Use another link{remedy}."
    )
    return (Note(ConvergenceWarning, text),)


def given_start(
    search: Search, rows: DesignRows, names: Sequence[str], outputs: int = 1
) -> Floats | None:
    """The user's `start_params` for parameters of these names, shaped (names, outputs)."""
    given, names = search.start, list(names)
    # A training set can have other columns than the start was written for.
    if given is None or rows.sample.choice.filters:
        return None
    if isinstance(given, pd.Series | pd.DataFrame) and set(given.index) == set(names):
        given = given.loc[names]
    try:
        values = np.array(given, float)
    except (TypeError, ValueError):
        raise FormregError(f"start_params must be numbers, not {given!r}.") from None
    if (
        values.shape not in ((len(names), outputs), (len(names) * outputs,))
        or np.isinf(values).any()
    ):
        raise FormregError(
            f"start_params must be {len(names) * outputs} finite numbers, shaped like params, "
            f"but its shape is {values.shape}."
        )
    return np.where(np.isnan(values), 0.0, values).reshape(len(names), outputs, order="F")
