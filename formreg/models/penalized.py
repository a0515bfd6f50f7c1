"""Lasso, ridge and elastic net."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from formreg.design.algebra import Term
from formreg.design.formula import Formula, parse
from formreg.design.layout import term_name
from formreg.design.response import Goal
from formreg.errors import FormregError, FormulaError, check_choice, check_share, listed
from formreg.models.fit import described
from formreg.models.hints import hinting
from formreg.models.model import Inputs, Model, shown
from formreg.models.penalized_result import PenalizedClassifierResult, PenalizedResult
from formreg.models.penalty_fit import AlphaOptions, PenaltyOptions, estimate

GOALS = {"gaussian": "numbers", "binomial": "shares", "multinomial": "classes"}
MOST_PENALIZED_COLUMNS = 100_000


class Penalized(Model):
    """A penalised model, ready to be fitted."""

    def __init__(
        self,
        name: str,
        inputs: Inputs,
        family: str,
        event: Any,
        l1_ratio: float,
        standardize: bool,
        unpenalized: Sequence[str],
        group_terms: bool,
    ) -> None:
        check_choice("family", family, GOALS)
        check_share("l1_ratio", l1_ratio, ends=True)
        check_choice("standardize", standardize, (True, False))
        check_choice("group_terms", group_terms, (True, False))
        if event is not None and family != "binomial":
            raise FormregError('event= needs family="binomial".')
        names = [unpenalized] if isinstance(unpenalized, str) else list(unpenalized or ())
        options = {"family": family, "l1_ratio": l1_ratio, "standardize": standardize}
        options |= {"unpenalized": names, "group_terms": group_terms, "event": event}
        super().__init__(name, inputs, Goal(GOALS[family], event), options, MOST_PENALIZED_COLUMNS)
        formula = self._request.formula
        if group_terms and not (standardize and () in formula.terms):
            raise FormregError(
                "group_terms=True measures each term by its centred columns, so it needs an "
                "intercept and standardize=True."
            )
        free = _free_terms(formula, names)
        self._penalty = PenaltyOptions(float(l1_ratio), bool(standardize), free, bool(group_terms))

    def fit(
        self,
        *,
        alpha: float | str = "cv",
        alphas: Any = None,
        cv: Any = 10,
        groups: Any = None,
        rule: str = "min",
        seed: int = 0,
        progress: bool | None = None,
        disp: bool | int | None = None,
    ) -> PenalizedResult:
        """Fit a path of alphas and choose one by cross-validation, or fit a given alpha.

        Parameters
        ----------
        alpha : "cv" or float
            The strength of the penalty.
        alphas : sequence of float, optional
            The alphas to choose from. By default 100, down from the least that zeroes everything.
        cv, groups, seed
            The folds, as for `cross_validate`.
        rule : {"min", "1se"}
            Take the alpha with the least held-out loss, or the largest within one standard error
            of that.
        progress : bool, optional
            Whether to show a progress bar. `disp` is a synonym.

        Returns
        -------
        PenalizedResult
            For classes, a `PenalizedClassifierResult`.
        """
        check_choice("rule", rule, ("min", "1se"))
        fit_options: dict[str, Any] = {"alpha": alpha, "groups": described(groups)}
        if isinstance(alpha, str) and alpha == "cv":
            if cv is None:
                raise FormregError('alpha="cv" needs folds. Pass cv, or a number as alpha.')
            options = AlphaOptions(None if alphas is None else _checked(alphas), cv, rule, seed)
            folds = cv if isinstance(cv, int) else described(cv)
            fit_options |= {"alphas": options.alphas, "cv": folds, "rule": rule, "seed": seed}
        elif isinstance(alpha, Real) and alphas is None:
            options = AlphaOptions(_checked([alpha]), None, rule, seed)
        else:
            raise FormregError(f'alpha must be "cv", or a number without alphas, not {alpha!r}.')
        estimator = partial(estimate, self._request, self._penalty, options)
        kind = (
            PenalizedResult if self._request.goal.kind == "numbers" else PenalizedClassifierResult
        )
        return kind(*self._fit(estimator, fit_options, shown(progress, disp), groups))


@hinting
def lasso(
    formula: str,
    data: Any,
    *,
    family: str = "gaussian",
    l1_ratio: float = 1.0,
    standardize: bool = True,
    unpenalized: Sequence[str] = (),
    group_terms: bool = False,
    event: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
) -> Penalized:
    """Set up a penalised regression, which minimises

        mean loss + alpha * (l1_ratio * ‖w‖₁ + (1 − l1_ratio) / 2 * ‖w‖₂²)

    The loss is half the squared error, or the cross-entropy. The intercept is not penalised.

    Parameters
    ----------
    formula, data, weights, freq_weights, missing, env
        As for `ols`.
    family : {"gaussian", "binomial", "multinomial"}
    l1_ratio : float
        From 0, a ridge, to 1, a lasso.
    standardize : bool
        Whether w holds the coefficients of standardised columns. Either way, `params` is in the
        data's own units.
    unpenalized : list of str
        Terms to keep out of the penalty, such as ``["age", "C(site)"]``.
    group_terms : bool
        Whether the columns of a factor or a spline enter and leave together.
    event : optional
        As for `logit`.

    Returns
    -------
    Penalized
        Call its `fit()`.
    """
    inputs = Inputs(formula, data, weights, freq_weights, missing, env)
    return Penalized(
        "lasso", inputs, family, event, l1_ratio, standardize, unpenalized, group_terms
    )


@hinting
def ridge(
    formula: str,
    data: Any,
    *,
    family: str = "gaussian",
    standardize: bool = True,
    unpenalized: Sequence[str] = (),
    group_terms: bool = False,
    event: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
) -> Penalized:
    """Set up a ridge regression: `lasso` with `l1_ratio` 0, and its other parameters."""
    inputs = Inputs(formula, data, weights, freq_weights, missing, env)
    return Penalized("ridge", inputs, family, event, 0.0, standardize, unpenalized, group_terms)


@hinting
def elastic_net(
    formula: str,
    data: Any,
    *,
    family: str = "gaussian",
    l1_ratio: float = 0.5,
    standardize: bool = True,
    unpenalized: Sequence[str] = (),
    group_terms: bool = False,
    event: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
) -> Penalized:
    """Set up an elastic net: `lasso` with `l1_ratio` 0.5 by default, and its other parameters."""
    inputs = Inputs(formula, data, weights, freq_weights, missing, env)
    options = (family, event, l1_ratio, standardize, unpenalized, group_terms)
    return Penalized("elastic_net", inputs, *options)


def _checked(alphas: Any) -> tuple[float, ...]:
    values = np.asarray(alphas)
    numeric = values.ndim == 1 and values.size and values.dtype.kind in "iuf"
    if not numeric or not (np.isfinite(values) & (values >= 0)).all():
        raise FormregError(f"An alpha must be a finite number of at least 0, in a list: {alphas!r}")
    return tuple(np.unique(values.astype(float))[::-1].tolist())


def _free_terms(formula: Formula, names: Sequence[str]) -> tuple[Term, ...]:
    """The intercept and the named terms, however they are spaced, quoted or ordered."""
    known = {frozenset(_identity(formula, f) for f in term): term for term in formula.terms}
    free: list[Term] = [()] if () in formula.terms else []
    for name in (name for name in names if name != "Intercept"):
        exact = [term for term in formula.terms if term_name(term) == name]
        try:
            asked = (
                None if exact else parse(f"_ ~ 0 + {name}", ["_", *formula.mentioned], formula.env)
            )
            keys = (
                [frozenset(_identity(asked, f) for f in term) for term in asked.terms]
                if asked
                else []
            )
            free += exact + [known[key] for key in keys]
        except (FormulaError, KeyError):
            terms = listed([term_name(term) for term in formula.terms if term], 12)
            raise FormulaError(
                f"unpenalized has {name!r}, which is none of the terms: {terms}."
            ) from None
    return tuple(free)


def _identity(formula: Formula, factor: str) -> str:
    node = formula.factors[factor]
    return str(node.name) if node.kind == "column" else factor.replace('"', "'")
