"""Linear mixed models: y = offset + Xβ + Zb + e, where b and e are normal."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from formreg.base.errors import DataError, FormregError, FormulaError, check_choice
from formreg.covariance.scores import Scores
from formreg.covariance.validity.exact import exact_fit_notes
from formreg.covariance.validity.valid import OwnErrors
from formreg.data.sources.opening import open_source
from formreg.data.sources.source import Source
from formreg.design.response import ResponseSpec
from formreg.design.rows import DesignRows
from formreg.families.distributions.gaussian import Gaussian
from formreg.families.links import IDENTITY
from formreg.fitting.fit import Fit
from formreg.fitting.imputed import model_function
from formreg.fitting.least_squares import ordinary_least_squares
from formreg.fitting.model import Inputs, wants_progress
from formreg.models.mixed.fitting import (
    Mixed,
    MixedModel,
    Optimum,
    fixed_start,
    mixed_fit,
    with_smoothing,
)
from formreg.models.mixed.group_scores import Augmented, effect_rows, linear_clusters
from formreg.models.mixed.latent.average_information import by_average_information
from formreg.models.mixed.latent.kenward_roger import changes_of
from formreg.models.mixed.latent.linear_mixed import LinearMixed, Profile
from formreg.models.mixed.latent.random_effects import Information
from formreg.models.mixed.latent.variances import Minimum, minimise
from formreg.models.mixed.random_terms import (
    check_not_fixed,
    groupings_of,
    variances_of,
    with_shared_codes,
    with_shifted_groups,
)
from formreg.models.mixed.result import MixedResult
from formreg.models.mixed.satterthwaite import VarianceChanges, by_kenward_roger, check_df
from formreg.models.mixed.view import MixedView
from formreg.numerics.absorbed.cross_tables import Tables, cross_tables
from formreg.numerics.absorbed.within import group_sums
from formreg.numerics.arrays import Floats, weighted
from formreg.numerics.matrix.basis import Basis
from formreg.numerics.rows import Batch, after
from formreg.numerics.smoothing.maximum import penalties_in
from formreg.prediction.predictor import Predictor

# The share of the sum of squares below which rounding shows in the degrees of freedom.
LEAST_RESIDUAL = 1e-9
BY_ML = "AIC and BIC are those of the maximum-likelihood fit, since REML's cannot be compared."
OPTIMISERS = ("bfgs", "lbfgs", "cg", "ncg", "nm", "newton", "powell", "basinhopping", "minimize")


class MixedLMView(MixedView):
    """A linear mixed model has two likelihoods."""

    @cached_property
    def full_details(self) -> Mixed:
        """The full likelihood is left for later, since it takes a second search."""
        details = self.details
        find = details.find_full_llf
        return replace(details, full_llf=find()) if find else details

    def refitted(self, reml: bool) -> Any:
        if reml == (self.details.method == "REML"):
            return None
        origin = self.source("anova_lm")
        fit = _estimate(reml, "satterthwaite", rows := origin.rows.fresh())
        fit = fit.with_covariance(origin.choice, rows, False) if origin.choice else fit
        return self.result_type(fit, self.record, origin)


class MixedLMResult(MixedResult):
    """A fitted linear mixed model."""

    _titles = {"mixedlm": "Linear mixed model"}
    _view_type = MixedLMView

    @property
    def _comparable_llf(self) -> float:
        """The restricted likelihood changes with the predictors, and even with their units."""
        return self._view.full_details.full_llf if self._view.details.method == "REML" else self.llf

    def _summary_methods(self) -> list[str]:
        return [BY_ML] * (self._view.details.method == "REML")


class MixedLM(MixedModel):
    """A linear mixed model, ready to be fitted."""

    _plain = "ols"
    _population = False

    def fit(
        self,
        *,
        reml: bool = True,
        df: str = "satterthwaite",
        method: Any = None,
        cov_type: str | None = None,
        groups: Any = None,
        cov_kwds: Mapping[str, Any] | None = None,
        use_t: bool | None = None,
        progress: bool | None = None,
        disp: bool | int | None = None,
    ) -> MixedLMResult:
        """Fit the model.

        Parameters
        ----------
        reml : bool
            False maximises the full likelihood, which underestimates variances with few groups.
        df : {"satterthwaite", "kenward-roger"}
            The degrees of freedom of tests. Kenward and Roger's method, as in `pbkrtest`, also
            widens the errors to allow for estimating the variances.
        method : optional
            "ML" is `reml=False`, and "REML" the default, as in nlme. statsmodels' names of
            optimisers are accepted too, and change no answer.
        cov_type : {"nonrobust", "cluster", "CR1", "CR2", "CR3"}, optional
            The clustered kinds hold even if the random terms are wrong, and are `clubSandwich`'s.
            "cluster" chooses among them, as for `ols`.
        groups : str, Series or array, optional
            The clusters, which must hold the groups of every random term whole. By default, the
            outermost groups. ``cov_kwds={"groups": ...}`` works too.
        use_t : bool, optional
            False gives z in place of t.
        progress : bool, optional
            As for `ols`. `disp` is a synonym.

        Returns
        -------
        MixedLMResult
        """
        check_choice("reml", reml, (True, False))
        choice = self._choice(cov_type, groups, cov_kwds, use_t)
        reml, show = _wants_reml(reml, method), wants_progress(progress, disp)
        check_df(df, reml, choice.sandwich)
        options = {"reml": reml} | ({"df": df} if df == "kenward-roger" else {})
        return MixedLMResult(*self._fit_mixed(partial(_estimate, reml, df), options, show, choice))


@model_function
def mixedlm(
    formula: str,
    data: Any,
    *,
    groups: Any = None,
    re_formula: str | None = None,
    vc_formula: Mapping[str, str] | None = None,
    offset: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
    subset: Any = None,
) -> MixedLM:
    """Set up a linear regression with random effects, as lme4's `lmer`.

    Parameters
    ----------
    formula : str
        With random terms such as ``(1 | subject)``, ``(1 + time | subject)``,
        ``(time || subject)`` for no correlation, or ``(1 | school/class)`` for nested groups.
    groups, re_formula, vc_formula : optional
        statsmodels' way to give the random terms. Predictions then leave out the groups' effects
        by default, as they do there.
    data, offset, weights, freq_weights, missing, env, subset
        As for `ols`.

    Returns
    -------
    MixedLM
        Call its `fit()`.
    """
    if groups is not None:
        formula, data = _with_random_terms(formula, data, groups, re_formula, vc_formula or {})
    elif re_formula is not None or vc_formula is not None:
        raise FormregError("re_formula and vc_formula need groups=.")
    inputs = Inputs(
        formula, data, weights, freq_weights, missing, env, offset, None, subset, "random"
    )
    model = MixedLM("mixedlm", inputs, ResponseSpec("numbers"), {}, Gaussian(IDENTITY))
    model._population = groups is not None
    return model


def _wants_reml(reml: bool, method: Any) -> bool:
    names = [] if method is None else method if isinstance(method, list | tuple) else [method]
    names = [name.lower() if isinstance(name, str) else name for name in names]
    for name in names:
        check_choice("method", name, ("reml", "ml", *OPTIMISERS))
    if "reml" in names and not reml:
        raise FormregError('method="REML" contradicts reml=False. Give one of them.')
    return reml and "ml" not in names


def _with_random_terms(
    formula: str, data: Any, groups: Any, re_formula: str | None, vc_formula: Mapping[str, str]
) -> tuple[str, Source]:
    """statsmodels' arguments in lme4's form."""
    if isinstance(groups, pd.Series) and isinstance(data, pd.DataFrame):
        groups = groups.name if groups.equals(data.get(groups.name)) else groups
    source, column = open_source(data).with_column("groups", groups)
    column = column if column.isidentifier() else f"`{column}`"
    terms = [] if vc_formula and re_formula is None else [(re_formula or "1", column)]
    for text in vc_formula.values():
        parts = re.fullmatch(r"~?0\+(?:C\(([^(),]+)\))?:?([^+*:]*)", "".join(text.split()))
        if parts is None or not any(parts.groups()):
            raise FormulaError(
                f'vc_formula takes "0 + C(a)", "0 + C(a):x" or "0 + x", and not {text!r}. Write it '
                "in the formula, as in (1 | g:a)."
            )
        factor, slope = parts.groups()
        terms.append((f"0 + {slope}" if slope else "1", f"{column}:{factor}" if factor else column))
    written = (f"({left.strip().removeprefix('~').strip()} | {right})" for left, right in terms)
    return " + ".join([formula, *written]), source


def _estimate(reml: bool, df: str, rows: DesignRows) -> Fit[Mixed]:
    """To keep digits, the sums are of least squares' residuals and orthonormal columns."""
    design, count = rows.design, rows.tally.observations
    if df == "kenward-roger" and design.smooths:
        raise FormregError('df="kenward-roger" takes no smooths. Use df="satterthwaite", or bs().')
    _, owners = groupings_of(design)
    family = Gaussian(IDENTITY)
    start = fixed_start(rows, family, partial(ordinary_least_squares, family, "normal"))
    assert start.solution is not None and start.covariance is not None
    basis = start.solution.basis
    if start.solution.df_resid <= 0 or exact_fit_notes(start.solution, start.covariance.scale):
        raise DataError(
            f"The fixed effects fit {design.response.name} exactly, so no variance is left."
        )
    penalties, to_basis = (
        penalties_in(basis, rows.coding, reml),
        np.eye(basis.rank) / rows.weight**0.5,
    )
    penalties = replace(penalties, shapes=penalties.shapes / rows.weight)
    origin = start.solution.position * ~penalties.penalised  # a penalty pulls toward zero
    parts = (basis.coefficients(origin[:, None]), basis.coefficients(to_basis))
    summarise = partial(_sums, owners, *parts, rows.size)
    if basis.to_raw is None:  # such passes are unshifted, but the groups' columns must not be
        summarise = partial(after, partial(with_shifted_groups, design), summarise)
    tables, by_group, products = start.solution.reduce(summarise)
    variances = variances_of(design, tables, count, count)
    check_not_fixed(design, tables, by_group[:, :-1] ** 2 @ ~penalties.penalised)
    information = Information.of(tables, variances.groupings)
    model = LinearMixed(variances, information, by_group, products, penalties, count)
    best, profile = by_average_information(model) or _searched(model, model.starts())
    if profile is None or profile.squares < LEAST_RESIDUAL * products[-1, -1]:
        raise DataError(
            f"The groups' effects fit {design.response.name} exactly, or so nearly that the "
            "residual variance is lost in rounding. If it is constant within groups, fit ols to "
            "one row of each. Otherwise absorb the groups with feols."
        )
    scale, to_params = profile.squares / model.df, basis.to_params @ to_basis
    covariance = replace(
        start.covariance,
        root=to_params @ profile.root,
        scale=scale,
        satterthwaite=VarianceChanges(model.covariance_changes(profile, best.root)),
    )
    if df == "kenward-roger":
        changes, second = changes_of(model, profile, best.position)
        covariance = by_kenward_roger(covariance, VarianceChanges(changes), second)
    covariance = with_smoothing(covariance, rows, profile.logs)
    llf = (rows.tally.log_precision - (best.value if reml else model.unpenalised(profile))) / 2
    if reml:  # that likelihood is of the design's own columns, not the orthonormal ones
        free = basis.aliasing.kept & ~rows.coding.penalised
        llf += np.linalg.slogdet(to_params[free][:, ~penalties.penalised])[1]
    estimates = (basis.to_params @ origin + to_params @ profile.coefficients)[:, None]
    predictor = Predictor(
        design, Gaussian(IDENTITY, scale * count / rows.weight), estimates, basis.aliasing
    )
    modes, method = profile.modes @ profile.mix, "REML" if reml else "ML"
    optimum = Optimum(variances, best, profile.precision, modes, float(llf), method, scale)
    fit = mixed_fit(rows, start, predictor, covariance, optimum)
    by_ml = replace(model, penalties=replace(penalties, integrated=penalties.penalised))
    full = partial(_full_llf, by_ml, best, rows.tally.log_precision)
    details = replace(fit.details, find_full_llf=full if reml else None)
    assert fit.covariance is not None
    scores = partial(_scores, basis, origin, to_basis, profile)
    errors = OwnErrors.fixed((fit.covariance, []), count - basis.rank, scores)
    return replace(fit, details=details, errors=errors)


def _searched(model: LinearMixed, starts: Sequence[Floats]) -> tuple[Minimum, Profile | None]:
    best = minimise(model, model.variances, starts, np.empty((0, 0)))
    return best, model.at(best.position)


def _scores(
    basis: Basis, start: Floats, to_basis: Floats, profile: Profile, rows: DesignRows
) -> Scores:
    """The `profile` is of the residuals at `start`, in coordinates that `to_basis` translates."""
    precision = profile.precision
    modes = np.c_[profile.modes[:, :-1] @ profile.root, profile.modes @ profile.mix]
    root, effects = to_basis @ profile.root, precision.groupings.times(precision.factors, modes)
    coordinates = np.c_[root, start + to_basis @ profile.coefficients]
    of_batch = partial(_less_modes, basis.coefficients(coordinates), effects)
    added = effect_rows((modes[:, :-1], modes[:, -1], 1.0))
    augmented = Augmented(basis, basis.to_params @ root, of_batch, added)
    scores = augmented.scores(rows, Gaussian(IDENTITY))
    return replace(scores, working=partial(linear_clusters, augmented, precision))


def _less_modes(coefficients: Floats, effects: Floats, batch: Batch) -> tuple[Floats, Floats]:
    """The last column of each argument has the estimates, and the others go with the root's."""
    assert batch.groups is not None
    fixed, random = batch.x.times(coefficients), (batch.groups.matrix @ effects).T
    residuals = batch.target - fixed[-1] - random[-1]
    return fixed[:-1] - random[:-1], np.c_[residuals, np.ones(len(residuals))]


def _full_llf(model: LinearMixed, restricted: Minimum, log_precision: float) -> float:
    """The maximum of the full likelihood, which needs only the sums that are at hand."""
    starts = [restricted.position, *model.other_starts()]
    _, profile = by_average_information(model, starts[0]) or _searched(model, starts)
    return (log_precision - model.unpenalised(profile)) / 2 if profile else np.nan


def _sums(
    owners: Sequence[int], coefficients: Floats, to_root: Floats, rows: int, batch: Batch
) -> tuple[Tables, Floats, Floats]:
    """Z′WZ, Z′W[X y] and [X y]′W[X y], where X is orthonormal and y the residuals."""
    batch = with_shared_codes(owners, batch)
    assert batch.groups is not None
    values = batch.x.by_row(np.c_[to_root, -coefficients])
    values[:, -1] += batch.target
    scaled = weighted(values.T, batch.weights).T
    return (
        cross_tables(batch.groups, batch.weights, rows),
        group_sums(batch, scaled),
        scaled.T @ values,
    )
