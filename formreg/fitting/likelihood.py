"""Fit any family by maximum likelihood."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
import pandas as pd

from formreg.covariance.choice import CovarianceChoice
from formreg.covariance.solution import Solution
from formreg.design.design import Design
from formreg.design.rows import DesignRows
from formreg.errors import (
    ConvergenceWarning,
    FormregError,
    Note,
    SeparationWarning,
    check_choice,
    check_count,
    counted,
    listed,
)
from formreg.families.family import Family
from formreg.fitting.fit import Fit, collinearity_notes
from formreg.fitting.model import Model, wants_progress
from formreg.fitting.null_model import null_model
from formreg.numerics.arrays import Floats
from formreg.numerics.likelihood import TOLERANCE, Search, maximise
from formreg.numerics.maximum import Maximum
from formreg.prediction.predictor import Predictor

Fitted = TypeVar("Fitted")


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

    _methods: ClassVar[tuple[str, ...]] = ("newton", "lbfgs", "bfgs", "gd")
    _result_type: Callable[..., Fitted]

    def fit(
        self,
        *,
        method: str = "newton",
        tol: float = TOLERANCE,
        maxiter: int | None = None,
        start_params: Any = None,
        cov_type: str = "nonrobust",
        groups: Any = None,
        cov_kwds: Mapping[str, Any] | None = None,
        use_t: bool | None = None,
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
            As for `ols`. `mnlogit` has no "HC2" or "HC3".
        use_t : bool, optional
            True gives t in place of z.
        progress : bool, optional
            Whether to show a progress bar. By default, only on a terminal or in a notebook, and
            after two seconds. `disp` is a synonym.

        Returns
        -------
        LogitResult or MNLogitResult
        """
        check_choice("method", method, self._methods)
        if not isinstance(tol, Real) or not 0 < tol < np.inf:
            raise FormregError(f"tol must be a positive number, not {tol!r}.")
        if maxiter is not None:
            check_count("maxiter", maxiter, 0)
        search = Search("lbfgs" if method == "bfgs" else method, tol, maxiter, start_params)
        choice = CovarianceChoice.of(cov_type, groups, cov_kwds, use_t)
        options = {"method": method, "tol": tol, "maxiter": maxiter}
        estimator = partial(self._estimate, self._family, search)
        return self._result_type(
            *self._fit(estimator, options, wants_progress(progress, disp), choice)
        )

    @staticmethod
    def _estimate(family: Any, search: Search, rows: DesignRows) -> Fit[MaximumLikelihood]:
        return maximum_likelihood(family, search, rows)


def maximum_likelihood(family: Family, search: Search, rows: DesignRows) -> Fit[MaximumLikelihood]:
    """The fit, with log-likelihoods that leave out whatever the family's loss does."""
    design = rows.design
    # A training set can have other columns than the start was written for.
    given = None if rows.sample.choice.filters else search.start
    search = replace(search, start=None if given is None else _start(given, design, family.outputs))
    null = null_model(rows, family)
    best = maximise(rows, family, search, null.start, null.unit)
    basis, firth = best.objective.basis, search.method == "firth"
    solution = Solution(rows, basis, family, best.coefficients, best.root, null.unit, firth)
    undefined = np.tile(~basis.aliasing.kept, family.outputs)
    if best.separation is not None:
        undefined |= best.separation.diverging.T.ravel()
    history = np.array(best.history)
    return Fit(
        Predictor(design, family, solution.estimates, basis.aliasing),
        MaximumLikelihood(-best.loss, -null.loss, search.method, best.converged, history),
        collinearity_notes(design.layout, basis) + convergence_notes(design, best),
        solution.classical(1.0, undefined),
        solution,
    )


def convergence_notes(design: Design, best: Maximum) -> tuple[Note, ...]:
    """The warning for separation, or for stopping short."""
    if best.separation is None:
        text = (
            f"The optimiser did not converge in {counted(len(best.history) - 1, 'iteration')}, so "
            "the estimates are not to be trusted. Raise maxiter, or simplify the model."
        )
        return () if best.converged else (Note(ConvergenceWarning, text),)
    layout, separation = design.layout, best.separation
    terms = layout.terms_with(separation.sufficient.any(axis=1))
    terms = [term for term in terms if term != "Intercept"] or terms
    diverging = [layout.names[at] for at in np.flatnonzero(separation.diverging.any(axis=1))]
    remedy = 'logit(...).fit(method="firth") (Firth) or ' if design.response.binary else ""
    text = (
        f"Separation: {listed(terms)} can predict {design.response.name} perfectly in some or all "
        f"rows, so the fit did not converge. There is no finite estimate or p-value for "
        f"{listed(diverging)}. Use {remedy}a penalty such as ridge, or join rare levels."
    )
    return (Note(SeparationWarning, text),)


def _start(given: Any, design: Design, outputs: int) -> Floats:
    names = list(design.layout.names)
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
