"""Lasso, ridge and elastic net, which minimise the mean loss plus a penalty on the coefficients."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np

from formreg.base.errors import FormregError, FormulaError, check_choice, check_share, listed
from formreg.design.language.algebra import Term
from formreg.design.language.formula import Formula
from formreg.design.language.parsing import parse
from formreg.design.layout import term_name
from formreg.design.response import ResponseSpec
from formreg.families.distributions.binomial import Binomial
from formreg.families.distributions.gaussian import Gaussian
from formreg.families.distributions.tweedie import Tweedie
from formreg.families.family import Family
from formreg.families.links import IDENTITY, LOGIT
from formreg.families.naming import family_named
from formreg.fitting.fit import Estimator, described
from formreg.fitting.imputed import model_function
from formreg.fitting.model import Inputs, Model, wants_progress
from formreg.models.penalized.cox import PenalizedCoxResult, with_baseline
from formreg.models.penalized.fitting import AlphaOptions, PenaltyOptions, estimate
from formreg.models.penalized.result import PenalizedClassifierResult, PenalizedResult
from formreg.models.survival.hazards.model import relative_risk

# The multinomial family is made once the classes are known.
PLAIN_FAMILIES: dict[str, Family | None] = {
    "gaussian": Gaussian(IDENTITY),
    "binomial": Binomial(LOGIT),
    "multinomial": None,
    "cox": relative_risk("cox", "breslow"),
}
LOG_FAMILIES = ("poisson", "gamma", "tweedie")
MOST_PENALIZED_COLUMNS = 100_000


class Penalized(Model):
    """A penalised model, ready to be fitted."""

    def __init__(
        self,
        name: str,
        inputs: Inputs,
        family: str,
        power: float | None,
        event: Any,
        l1_ratio: float,
        standardize: bool,
        unpenalized: Sequence[str],
        group_terms: bool,
    ) -> None:
        chosen = _family(family, power)
        check_share("l1_ratio", l1_ratio, ends=True)
        check_choice("standardize", standardize, (True, False))
        check_choice("group_terms", group_terms, (True, False))
        if event is not None and family not in ("binomial", "cox"):
            raise FormregError('event= needs family="binomial" or "cox".')
        names = _term_names(unpenalized)
        l1_ratio, standardize, group_terms = float(l1_ratio), bool(standardize), bool(group_terms)
        options = {"family": family, "l1_ratio": l1_ratio, "standardize": standardize}
        options |= {"unpenalized": names, "group_terms": group_terms, "event": event}
        if name == "ridge":
            del options["l1_ratio"]  # it takes no such argument
        if isinstance(chosen, Tweedie):
            options["power"] = float(chosen.power)
        kind = "times" if family == "cox" else getattr(chosen, "response", "classes")
        response, inputs = ResponseSpec(kind, event), inputs._replace(baseline=family == "cox")
        super().__init__(name, inputs, response, options, chosen, MOST_PENALIZED_COLUMNS)
        formula = self._spec.formula
        if "low" in formula.times:
            raise FormulaError("A Cox model needs the order of the events, which intervals lack.")
        if group_terms and not (standardize and () in formula.terms):
            raise FormregError(
                "group_terms=True measures each term by its centred columns, so it needs an "
                "intercept and standardize=True."
            )
        free = _free_terms(formula, names)
        self._penalty = PenaltyOptions(l1_ratio, standardize, free, group_terms)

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
    ) -> PenalizedResult | PenalizedClassifierResult:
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
            For classes, a `PenalizedClassifierResult`, and for times a `PenalizedCoxResult`.
        """
        check_choice("rule", rule, ("min", "1se"))
        fit_options: dict[str, Any] = {"alpha": alpha, "groups": described(groups)}
        if isinstance(alpha, str) and alpha == "cv":
            if cv is None:
                raise FormregError('alpha="cv" needs folds. Pass cv, or a number as alpha.')
            options = AlphaOptions(None if alphas is None else _checked(alphas), cv, rule, seed)
            folds = int(cv) if isinstance(cv, Integral) else described(cv)
            fit_options |= {"alphas": options.alphas, "cv": folds, "rule": rule, "seed": seed}
        elif not _is_alpha(alpha):
            raise FormregError(
                f'alpha must be "cv" or a finite number of at least 0, not {alpha!r}. '
                "To choose among several, pass them as alphas."
            )
        elif alphas is not None:
            raise FormregError("Pass a number as alpha, or alphas to choose among, but not both.")
        else:
            fit_options["alpha"] = float(alpha)
            options = AlphaOptions((float(alpha),), None, rule, seed)
        estimator: Estimator = partial(estimate, self._family, self._spec, self._penalty, options)
        kind = (
            PenalizedResult if self._spec.response.kind == "numbers" else PenalizedClassifierResult
        )
        if self._spec.response.kind == "times":
            estimator, kind = partial(with_baseline, estimator), PenalizedCoxResult
        return kind(
            *self._fit(estimator, fit_options, wants_progress(progress, disp), groups=groups)
        )


@model_function
def lasso(
    formula: str,
    data: Any,
    *,
    family: str = "gaussian",
    power: float | None = None,
    l1_ratio: float = 1.0,
    standardize: bool = True,
    unpenalized: Sequence[str] = (),
    group_terms: bool = False,
    event: Any = None,
    offset: Any = None,
    exposure: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
    subset: Any = None,
) -> Penalized:
    """Set up a penalised regression, which minimises

        mean loss + alpha * (l1_ratio * ‖w‖₁ + (1 − l1_ratio) / 2 * ‖w‖₂²)

    The loss is half the squared error, the cross-entropy of classes, or else half the deviance.
    The intercept is not penalised.

    Parameters
    ----------
    formula, data, offset, weights, freq_weights, missing, env, subset
        As for `ols`.
    family : {"gaussian", "binomial", "multinomial", "poisson", "gamma", "tweedie", "cox"}
        Poisson, gamma and Tweedie have a log link. "cox" takes the formulas of `coxph` but for
        frailties, and Breslow's method for ties. Its data must be in memory.
    power : float, optional
        For the Tweedie family, the power of the mean that the variance is in proportion to.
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
        As for `logit`, or for `coxph`.
    exposure : str, Series or array, optional
        As for `glm`. It needs a family with a log link.

    Returns
    -------
    Penalized
        Call its `fit()`.
    """
    inputs = Inputs(formula, data, weights, freq_weights, missing, env, offset, exposure, subset)
    return Penalized(
        "lasso", inputs, family, power, event, l1_ratio, standardize, unpenalized, group_terms
    )


@model_function
def ridge(
    formula: str,
    data: Any,
    *,
    family: str = "gaussian",
    power: float | None = None,
    standardize: bool = True,
    unpenalized: Sequence[str] = (),
    group_terms: bool = False,
    event: Any = None,
    offset: Any = None,
    exposure: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
    subset: Any = None,
) -> Penalized:
    """Set up a ridge regression: `lasso` with `l1_ratio` 0, and its other parameters."""
    inputs = Inputs(formula, data, weights, freq_weights, missing, env, offset, exposure, subset)
    return Penalized(
        "ridge", inputs, family, power, event, 0.0, standardize, unpenalized, group_terms
    )


@model_function
def elastic_net(
    formula: str,
    data: Any,
    *,
    family: str = "gaussian",
    power: float | None = None,
    l1_ratio: float = 0.5,
    standardize: bool = True,
    unpenalized: Sequence[str] = (),
    group_terms: bool = False,
    event: Any = None,
    offset: Any = None,
    exposure: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
    subset: Any = None,
) -> Penalized:
    """Set up an elastic net: `lasso` with `l1_ratio` 0.5 by default, and its other parameters."""
    inputs = Inputs(formula, data, weights, freq_weights, missing, env, offset, exposure, subset)
    options = (family, power, event, l1_ratio, standardize, unpenalized, group_terms)
    return Penalized("elastic_net", inputs, *options)


def _family(name: str, power: float | None) -> Family | None:
    check_choice("family", name, (*PLAIN_FAMILIES, *LOG_FAMILIES))
    if name == "tweedie" and power is None:
        raise FormregError(
            "A penalised fit does not estimate the power. Give one, as in power=1.5."
        )
    if name in LOG_FAMILIES or power is not None:
        return family_named(name, "log", power)
    return PLAIN_FAMILIES[name]


def _is_alpha(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) < np.inf


def _checked(alphas: Any) -> tuple[float, ...]:
    """The distinct alphas, from the largest down."""
    values = list(alphas) if np.iterable(alphas) else []
    if not values or not all(map(_is_alpha, values)):
        raise FormregError(
            f"alphas must be a list of finite numbers of at least 0, not {alphas!r}."
        )
    return tuple(sorted(set(map(float, values)), reverse=True))


def _term_names(given: Any) -> list[str]:
    if given is None:
        return []
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not all(isinstance(name, str) for name in names):
        raise FormregError(f'unpenalized must list terms as text, as in ["age"], not {given!r}.')
    return list(map(str, names))


def _free_terms(formula: Formula, names: Sequence[str]) -> tuple[Term, ...]:
    """The intercept and the named terms, however they are spaced, quoted or ordered."""
    by_name = {term_name(term): term for term in formula.terms}
    by_identity = {_identity(formula, term): term for term in formula.terms}
    free: list[Term] = [()] if () in formula.terms else []
    for name in names:
        try:
            if name in by_name:
                free.append(by_name[name])
            else:
                asked = parse(f"_ ~ 0 + {name}", ["_", *formula.mentioned], formula.env)
                free += [by_identity[_identity(asked, term)] for term in asked.terms]
        except (FormulaError, KeyError):
            terms = listed([term_name(term) for term in formula.terms if term], 12)
            raise FormulaError(
                f"unpenalized has {name!r}, which is none of the terms: {terms}."
            ) from None
    return tuple(free)


def _identity(formula: Formula, term: Term) -> frozenset[str]:
    nodes = {factor: formula.factors[factor] for factor in term}
    return frozenset(
        str(node.name) if node.kind == "column" else factor.replace('"', "'")
        for factor, node in nodes.items()
    )
