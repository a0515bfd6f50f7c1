"""Logistic and multinomial regression by maximum likelihood."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
import pandas as pd

from formreg.design.design import Design
from formreg.design.layout import check_classes_width
from formreg.design.response import Goal
from formreg.design.rows import Rows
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
from formreg.inference.covariance import Covariance, stacked_root
from formreg.inference.robust import CovarianceChoice
from formreg.models.fit import Fit, collinearity_notes
from formreg.models.hints import hinting
from formreg.models.logit_result import Likelihood, LikelihoodResult, LogitResult, MNLogitResult
from formreg.models.model import Inputs, Model, shown
from formreg.models.sandwich import check_available, covariance_options, with_covariance
from formreg.numerics.arrays import Floats
from formreg.numerics.likelihood import TOLERANCE, Maximum, maximise
from formreg.prediction.predictor import Predictor, class_loss

Fitted = TypeVar("Fitted", bound=LikelihoodResult)


@dataclass(frozen=True)
class Search:
    """How to look for the maximum."""

    method: str = "newton"
    tol: float = TOLERANCE
    maxiter: int | None = None
    start_params: Any = None


class _LikelihoodModel(Model, Generic[Fitted]):
    _methods: ClassVar[tuple[str, ...]]
    _result_type: type[Fitted]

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
        """Fit by minimising the cross-entropy.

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
        check_available(self._name, method, choice)
        options = {"method": method, "tol": tol, "maxiter": maxiter} | covariance_options(choice)
        estimator, finish = partial(estimate, search), partial(with_covariance, choice)
        return self._result_type(
            *self._fit(estimator, options, shown(progress, disp), choice.groups, finish)
        )


class Logit(_LikelihoodModel[LogitResult]):
    """A logistic model, ready to be fitted."""

    _methods = ("newton", "lbfgs", "bfgs", "gd", "firth")
    _result_type = LogitResult


class MNLogit(_LikelihoodModel[MNLogitResult]):
    """A multinomial model, ready to be fitted."""

    _methods = ("newton", "lbfgs", "bfgs", "gd")
    _result_type = MNLogitResult


@hinting
def logit(
    formula: str,
    data: Any,
    *,
    event: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
) -> Logit:
    """Set up a logistic regression of two classes, or of proportions.

    Parameters
    ----------
    formula, data, freq_weights, missing, env
        As for `ols`.
    event : optional
        The class whose probability is modelled. By default the last level: 1 of 0/1, True, or
        the last label in sorted order unless the column is Categorical.
    weights : str, Series or array, optional
        The number of trials behind each row, which scales its loss.

    Returns
    -------
    Logit
        Call its `fit()`.
    """
    inputs = Inputs(formula, data, weights, freq_weights, missing, env)
    return Logit("logit", inputs, Goal("shares", event=event), {"event": event})


@hinting
def mnlogit(
    formula: str,
    data: Any,
    *,
    base: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
) -> MNLogit:
    """Set up a multinomial (softmax) regression.

    Parameters
    ----------
    formula, data, weights, freq_weights, missing, env
        As for `logit`.
    base : optional
        The class that the others are compared with. By default the first level.

    Returns
    -------
    MNLogit
        Call its `fit()`.
    """
    inputs = Inputs(formula, data, weights, freq_weights, missing, env)
    return MNLogit("mnlogit", inputs, Goal("classes", base=base), {"base": base})


def estimate(search: Search, rows: Rows) -> Fit[Likelihood]:
    """Maximise the likelihood of a logistic or a multinomial model."""
    design, loss = rows.design, class_loss(rows.design.response)
    check_classes_width(design.layout, loss.outputs, loss.outputs + 1)
    # A training set can have other columns than the start was written for.
    given = None if rows.sample.choice.filters else search.start_params
    start = None if given is None else _start(given, design, loss.outputs)
    best = maximise(rows, loss, search.method, search.tol, search.maxiter, start)
    basis = best.basis
    undefined = np.tile(~basis.aliasing.kept, loss.outputs)
    if best.separation is not None:
        undefined |= best.separation.diverging.T.ravel()
    return Fit(
        Predictor(design, best.coefficients, basis.aliasing),
        Likelihood(-best.loss * rows.weight, search.method, best.converged, np.array(best.history)),
        collinearity_notes(design.layout, basis) + outcome_notes(design, best),
        Covariance(stacked_root(basis.to_params, best.root), 1.0, undefined, None),
        basis,
        best.root,
    )


def _stopped_short(iterations: int) -> Note:
    """The warning for an optimiser that did not reach the optimum."""
    text = (
        f"The optimiser did not converge in {counted(iterations, 'iteration')}, so the estimates "
        "are not to be trusted. Raise maxiter, or simplify the model."
    )
    return Note(ConvergenceWarning, text)


def outcome_notes(design: Design, best: Maximum) -> tuple[Note, ...]:
    """The warning for separation, or for stopping short."""
    if best.separation is None:
        return () if best.converged else (_stopped_short(len(best.history) - 1),)
    layout, separation = design.layout, best.separation
    terms = layout.terms_with(separation.culprits.any(axis=1))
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
