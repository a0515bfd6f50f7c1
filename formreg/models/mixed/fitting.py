"""What the linear and the generalised mixed models share."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from formreg.base.errors import (
    ConvergenceWarning,
    FormregError,
    FormulaError,
    Note,
    SeparationWarning,
)
from formreg.covariance.choice import CLUSTERED, CovarianceChoice
from formreg.covariance.covariance import Covariance
from formreg.covariance.smoothing import Smoothing
from formreg.covariance.solution import Solution
from formreg.design.design import Design
from formreg.design.language.formula import Formula
from formreg.design.rows import DesignRows
from formreg.families.family import Family
from formreg.fitting.fit import Estimator, Fit, Record
from formreg.fitting.model import Model, Origin
from formreg.fitting.smoothed import penalties_at
from formreg.models.mixed.latent.random_effects import Precision
from formreg.models.mixed.latent.stacks import sandwiched
from formreg.models.mixed.latent.variances import Minimum, Variances
from formreg.models.mixed.random_terms import singular_notes
from formreg.numerics.arrays import Floats, weighted
from formreg.numerics.matrix.aliasing import Aliasing
from formreg.numerics.matrix.basis import Basis
from formreg.numerics.merging import Moments
from formreg.numerics.rows import Batch
from formreg.prediction.predictor import GroupEffects, Predictor, effects_by_group

LEAST_GROUPS = 5  # for the default folds


@dataclass(frozen=True)
class Mixed:
    """The details of a mixed model.

    Attributes
    ----------
    method : str
        "REML", "ML", "Laplace" or "quadrature", with its number of nodes.
    covariances : tuple of arrays
        That of a group's effects, for each term.
    errors : array
        The conditional standard deviation of each effect.
    parts : (3,) array
        Nakagawa's variances: of the fixed effects, of the random ones, and the residual.
    population : bool
        Whether predictions leave out the groups' effects by default.
    full_llf : float
        Under REML, the maximum of the full log-likelihood, once `find_full_llf` has given it.
    variance_root : array or None
        Of a generalised model, how uncertain the covariances are. See `variance_root`.
    deviance : float
        Of a generalised model, −2 `llf` less the terms that no parameter changes. It is not saved.
    """

    llf: float
    method: str
    converged: bool
    singular: bool
    covariances: tuple[Floats, ...]
    errors: Floats
    parts: Floats
    population: bool = False
    full_llf: float = np.nan
    find_full_llf: Callable[[], float] | None = None
    variance_root: Floats | None = None
    deviance: float = np.nan


class Optimum(NamedTuple):
    """What a solver found. `residual` is the residual variance on the scale of the link."""

    variances: Variances
    best: Minimum
    precision: Precision
    modes: Floats
    llf: float
    method: str
    residual: float


class MixedModel(Model):
    """A model with random effects."""

    _population = False  # whether predictions leave out the groups' effects by default
    _plain: ClassVar[str]  # the same model without random effects
    _why_no_others = "Only whole groups of its rows are independent."

    @property
    def _kinds(self) -> tuple[str, ...]:
        """Those of covariance, beside the usual one."""
        return CLUSTERED

    def _check(self, formula: Formula) -> None:
        if not formula.grouped:
            raise FormulaError(
                "The formula has no random term. Add one, as in y ~ x + (1 | subject), or use "
                f"{self._plain}."
            )

    def _fit_mixed(
        self,
        estimator: Estimator,
        options: Mapping[str, Any],
        show: bool | None,
        choice: CovarianceChoice,
    ) -> tuple[Fit[Any], Record, Origin]:
        fit, record, origin = self._fit(estimator, options, show, choice)
        details = replace(fit.details, population=self._population)
        return replace(fit, details=details), record, origin

    def _choice(self, *options: Any) -> CovarianceChoice:
        kind, groups, cov_kwds, use_t = options
        clustered = isinstance(kind, str) and kind.lower() in map(str.lower, CLUSTERED)
        named = isinstance(cov_kwds, Mapping) and cov_kwds.get("groups") is not None
        if clustered and groups is None and not named:
            groups = self._outermost()
        choice = super()._choice(kind, groups, cov_kwds, use_t)
        return choice.among(self._kinds, self._name, self._why_no_others)

    def _groups(self, choice: CovarianceChoice) -> Any:
        """Without clusters, folds keep whole the coarsest groups of which there are enough."""
        if choice.groups is not None:
            return choice.groups
        design = self._learned()[0].design
        enough = [groups for groups in design.groups if groups.size >= LEAST_GROUPS]
        chosen = min(enough or design.groups, key=lambda groups: groups.size)
        label = chosen.term.labels[int(np.argmax([len(labels) for labels in chosen.labels]))]
        return design.formula.factors[label].named("column")[0]

    def _outermost(self) -> str:
        """The column of the coarsest grouping, which gives the clusters by default."""
        design = self._learned()[0].design
        term = min(design.groups, key=lambda groups: groups.size).term
        node = design.formula.factors[term.labels[0]].arguments[0]
        if len(term.labels) > 1 or node.kind != "column":
            raise FormregError(
                f"The groups of {term.name} are not one column, so give the clusters as groups=."
            )
        return node.named("column")[0]


def fixed_start(rows: DesignRows, family: Family, estimator: Estimator) -> Fit[Any]:
    """The fit without the random effects. With no fixed term either, there is nothing to solve."""
    if rows.coding.width:
        return estimator(rows)
    none, empty = np.zeros(0, bool), np.zeros((0, 0))
    aliasing = Aliasing(none, empty, np.zeros(0))
    basis = Basis(empty, np.zeros((rows.coding.contrasts.shape[0], 0)), aliasing, none, False)
    count = len(family.ancillary)
    solution = Solution(rows, basis, family, np.zeros((0, 1)), np.eye(count))
    predictor = Predictor(rows.design, family, solution.estimates, aliasing)
    return Fit(predictor, None, (), solution.classical(1.0, np.zeros(count, bool)), solution)


def with_smoothing(covariance: Covariance, rows: DesignRows, logs: Floats | None) -> Covariance:
    """The covariance with these logs of the penalties of any smooths."""
    penalties = penalties_at(rows, logs)
    return (
        covariance
        if penalties is None
        else replace(covariance, smoothing=Smoothing(penalties, covariance.root))
    )


def mixed_fit(
    rows: DesignRows,
    start: Fit[Any],
    predictor: Predictor,
    covariance: Covariance,
    optimum: Optimum,
) -> Fit[Mixed]:
    """The fit with its effects, their variances and its warnings. `start` has no random effects."""
    design, best = predictor.design, optimum.best
    shifted = [covariance.scale * own for own in optimum.variances.covariances(best.position)]
    effects, errors, covariances = _in_own_units(design, optimum, shifted, covariance.scale)
    singular = optimum.variances.singular(best.position)
    notes = [*start.notes, *singular_notes(design, singular, covariances)]
    separated = any(note.category is SeparationWarning for note in notes)
    details = Mixed(
        llf=optimum.llf,
        method=optimum.method,
        converged=best.converged and not separated and getattr(start.details, "converged", True),
        singular=any(singular),
        covariances=covariances,
        errors=errors,
        parts=np.array([*_explained_variances(rows, predictor, shifted), optimum.residual]),
    )
    fit = Fit(replace(predictor, effects=GroupEffects(effects)), details, tuple(notes), covariance)
    if best.converged or separated:
        return fit
    text = (
        "The variances did not converge, so the estimates are unfinished, and have no tests. That "
        "happens when the random effects can fit the rows almost exactly. Simplify the random term."
    )
    return fit.without_tests(Note(ConvergenceWarning, text))


def _in_own_units(
    design: Design, optimum: Optimum, shifted: Sequence[Floats], scale: float
) -> tuple[Floats, Floats, tuple[Floats, ...]]:
    """The effects, their conditional standard deviations, and each term's covariance.

    The solver's columns are shifted to keep digits, so its intercepts are not those at zero.
    """
    variances, precision = optimum.variances, optimum.precision
    modes = effects_by_group(design, variances.groupings.times(precision.factors, optimum.modes))
    blocks = precision.covariances()
    effects, errors, covariances = [], [], []
    for at, groups in enumerate(design.groups):
        unshift = groups.layout.coding.unshifted(np.eye(len(groups.layout.names)))
        owner, own = variances.places[at]
        conditional = np.einsum("iig->ig", sandwiched(unshift, blocks[owner][own, own]))
        varies = shifted[at].any()  # a variance of zero leaves only rounding in the effects
        effects.append(varies * (unshift @ modes[at]).ravel())
        errors.append(varies * np.sqrt(scale * conditional.clip(0)).ravel())
        covariances.append(unshift @ shifted[at] @ unshift.T)
    return np.concatenate(effects), np.concatenate(errors), tuple(covariances)


def _explained_variances(
    rows: DesignRows, predictor: Predictor, shifted: Sequence[Floats]
) -> tuple[float, float]:
    """The variance of the fixed part over the rows, and the mean variance of the random part."""
    terms = zip(rows.design.groups, shifted, strict=True)
    in_mean = [covariance * (not groups.term.part) for groups, covariance in terms]
    fixed, random = rows.reduce(partial(_variance_sums, predictor.raw, in_mean), shifted=True)
    return float(fixed.squares / (fixed.weight - 1)), float(random / fixed.weight)


def _variance_sums(
    raw: Floats, covariances: Sequence[Floats], batch: Batch
) -> tuple[Moments, float]:
    assert batch.groups is not None
    random, ones = 0.0, np.ones(batch.x.rows)
    for cells, covariance in zip(batch.groups.groupings, covariances, strict=True):
        columns = np.array([weighted(ones, part.values) for part in cells])
        random += float((weighted(columns, batch.counts) @ columns.T * covariance).sum())
    return Moments.of(batch.x.times(raw)[0], batch.counts), random
