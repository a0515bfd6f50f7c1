"""Generalised linear mixed models: link(mean) = offset + Xβ + Zb, where b is normal.

The likelihood integrates b out, by Laplace's approximation or by adaptive quadrature.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from formreg.base.errors import DataError, DataWarning, FormregError, Note, check_count
from formreg.covariance.choice import CovarianceChoice
from formreg.covariance.covariance import Covariance
from formreg.covariance.scores import Scores
from formreg.covariance.validity.dispersion import Dispersion, dispersion_sums
from formreg.covariance.validity.valid import (
    Chosen,
    OwnErrors,
    check_counts,
    model_based_covariance,
)
from formreg.design.design import Design
from formreg.design.response import ResponseSpec
from formreg.design.rows import DesignRows
from formreg.families.exponential import ExponentialFamily
from formreg.families.naming import family_named
from formreg.families.negative_binomial import JointNegativeBinomial
from formreg.fitting.fit import Fit, described
from formreg.fitting.hints import hinting
from formreg.fitting.likelihood import maximum_likelihood
from formreg.fitting.model import Inputs, wants_progress
from formreg.models.glm.result import theta_of
from formreg.models.mixed.between_groups import with_group_degrees
from formreg.models.mixed.fitting import (
    Mixed,
    MixedModel,
    Optimum,
    fixed_start,
    mixed_fit,
)
from formreg.models.mixed.group_scores import Augmented, effect_rows
from formreg.models.mixed.latent.laplace import STEP, GeneralisedMixed, Scoring
from formreg.models.mixed.latent.random_effects import Groupings, Precision
from formreg.models.mixed.latent.variances import SINGULAR, Minimum, Variances, minimise
from formreg.models.mixed.random_terms import (
    check_not_fixed,
    groupings_of,
    variances_of,
    with_shared_codes,
)
from formreg.models.mixed.result import MixedResult
from formreg.models.mixed.variance_errors import variance_root
from formreg.numerics.absorbed.cross_tables import cross_tables
from formreg.numerics.absorbed.within import group_sums
from formreg.numerics.arrays import Floats, weighted
from formreg.numerics.blocks import Block
from formreg.numerics.matrix.basis import Basis
from formreg.numerics.matrix.triangles import forced_cholesky, inverse
from formreg.numerics.newton.boundary import is_bounded
from formreg.numerics.newton.likelihood import Search
from formreg.numerics.rows import Batch
from formreg.prediction.predictor import Predictor

MIXED_FAMILIES = ("binomial", "poisson", "negative_binomial")
LATENT_VARIANCES = {"logit": np.pi**2 / 3, "probit": 1.0, "cloglog": np.pi**2 / 6}
MOST_NODES = 100
NUDGE = 1e-3  # the step of central differences, in standard errors
FEW_ROWS = 2000  # up to here a second start costs little


class MixedGLMResult(MixedResult):
    """A fitted generalised linear mixed model."""

    _titles = {"mixedglm": "Generalised linear mixed model"}
    _needs = "a negative binomial family"

    @property
    def theta(self) -> float:
        """The negative binomial's 1 / alpha, as in R."""
        return theta_of(self, self._view.family)

    def _facts(self) -> dict[str, str]:
        family = self._view.family
        facts = {"Family": family.name.replace("_", " "), **family.settings}
        return facts | super()._facts()

    def _statistics(self) -> dict[str, Any]:
        return super()._statistics() | ({"theta": self.theta} if hasattr(self, "theta") else {})

    @property
    def _estimated(self) -> int:
        return super()._estimated + (self._view.family.estimated_alpha is not None)


class MixedGLM(MixedModel):
    """A generalised linear mixed model, ready to be fitted."""

    _plain = "glm"
    _kinds = ("pearson", "cluster", "CR1", "CR3")
    _why_no_others = "Only whole groups of its rows are independent, and they have no leverages."

    def fit(
        self,
        *,
        quadrature: int = 1,
        cov_type: str | None = None,
        groups: Any = None,
        cov_kwds: Mapping[str, Any] | None = None,
        use_t: bool | None = None,
        progress: bool | None = None,
        disp: bool | int | None = None,
    ) -> MixedGLMResult:
        """Fit by maximum likelihood.

        Parameters
        ----------
        quadrature : int
            The number of nodes. 1 is Laplace's approximation. More are more exact for small groups,
            and need a single random effect, such as ``(1 | subject)``.
        cov_type : {"nonrobust", "pearson", "cluster", "CR1", "CR3"}, optional
            "pearson" scales the errors by Pearson's dispersion, and is the default where counts or
            trials are evenly overdispersed. The clustered kinds are the sandwich of the marginal
            likelihood, and "cluster" chooses between them, as for `ols`.
        groups, cov_kwds
            The clusters, as for `mixedlm`.
        use_t : bool, optional
            Whether to test by t, on degrees of freedom that follow from the number of groups. By
            default, only if they are few.
        progress : bool, optional
            As for `ols`. `disp` is a synonym.

        Returns
        -------
        MixedGLMResult
        """
        check_count("quadrature", quadrature, 1)
        if quadrature > MOST_NODES:
            raise FormregError(f"quadrature takes up to {MOST_NODES} nodes, and 25 are plenty.")
        choice = self._choice(cov_type, groups, cov_kwds, use_t)
        # No sandwich mends estimates that take sampling weights for counts, so those are refused.
        usual = CovarianceChoice(None if choice.sandwich else choice.kind, use_t=use_t)
        estimator = partial(_estimate, self._family, quadrature, usual)
        show = wants_progress(progress, disp)
        return MixedGLMResult(*self._fit_mixed(estimator, {"quadrature": quadrature}, show, choice))


@hinting
def mixedglm(
    formula: str,
    data: Any,
    family: Any = "binomial",
    *,
    link: str | None = None,
    offset: Any = None,
    exposure: Any = None,
    event: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
    subset: Any = None,
) -> MixedGLM:
    """Set up a model of events or counts with random effects, as lme4's `glmer`.

    Parameters
    ----------
    formula : str
        As for `mixedlm`.
    family : {"binomial", "poisson", "negative_binomial"}
    link : {"logit", "probit", "cloglog", "log"}, optional
        Counts take the log, and events the others.
    data, offset, exposure, event, weights, freq_weights, missing, env, subset
        As for `glm`. The data must be in memory.

    Returns
    -------
    MixedGLM
        Call its `fit()`.
    """
    chosen = family_named(family, link)
    if chosen.name not in MIXED_FAMILIES or is_bounded(chosen):
        raise FormregError(
            "mixedglm takes the binomial family with a logit, probit or cloglog link, and the "
            "Poisson or negative binomial with a log link. For a normal response, use mixedlm."
        )
    if event is not None and chosen.response == "numbers":
        raise FormregError('event= needs family="binomial".')
    inputs = Inputs(
        formula, data, weights, freq_weights, missing, env, offset, exposure, subset, "random"
    )
    options = {"family": described(family), "link": link, "event": event}
    return MixedGLM("mixedglm", inputs, ResponseSpec(chosen.response, event), options, chosen)


def _estimate(family: Any, nodes: int, choice: CovarianceChoice, rows: DesignRows) -> Fit[Mixed]:
    """The fit without random effects gives the start, and columns that are well scaled."""
    design = rows.design
    _check_size(groupings_of(design)[0], nodes)
    check_counts(rows, family, choice, "A mixed model")
    rows.encoded("mixedglm")  # refuses rows that are not in memory
    start = fixed_start(rows, family, partial(maximum_likelihood, family, Search()))
    assert start.solution is not None and start.covariance is not None
    basis = start.solution.basis
    batch = _whole_batch(basis, rows)
    variances = _checked_variances(family, rows, batch)
    model, best = _maximum(family, variances, batch, nodes, start.solution.position)

    _, coefficients, ancillary = model.parts(best.position)
    fitted = _family_at(family, ancillary).in_submodels
    predictor = Predictor(design, fitted, basis.to_params @ coefficients[:, None], basis.aliasing)
    _, fixed_root, _ = model.parts(best.root)
    root = forced_cholesky(fixed_root @ fixed_root.T).T
    covariance = replace(start.covariance, root=basis.to_params @ root, withheld=None, cause="")
    if len(ancillary) and abs(ancillary[0]) < SINGULAR:
        text = 'Beyond the random effects the counts vary as Poisson ones. Use family="poisson".'
        start = replace(start, notes=(*start.notes, Note(DataWarning, text)))

    modes, _, precision = model.at(best.position)
    # The loss leaves out the terms of the likelihood that no parameter changes.
    constant = _log_likelihood(fitted, modes.linear, batch) + modes.loss.sum()
    llf = float(constant - best.value / 2)
    method = "Laplace" if nodes == 1 else f"quadrature ({nodes} nodes)"
    residual = _latent_variance(rows, fitted, batch)
    optimum = Optimum(variances, best, precision, modes.values, llf, method, residual)
    fit = mixed_fit(rows, start, predictor, covariance, optimum)
    spread = variance_root(design, variances, best, fixed_root)
    fit = replace(fit, details=replace(fit.details, variance_root=spread, deviance=best.value))

    assert fit.covariance is not None
    found = _Maximum(family, fitted, basis, variances, nodes, best, root, fit.covariance)
    usual = found.usual_at(choice, rows, batch, modes.linear, precision)
    errors = OwnErrors(partial(found.usual, choice, usual), found.scores)
    return replace(fit.with_chosen(*usual), errors=errors)


@dataclass(frozen=True)
class _Maximum:
    """What the covariances need of a fit, without its rows. `root` is the classical one's."""

    family: Any
    fitted: Any
    basis: Basis
    variances: Variances
    nodes: int
    best: Minimum
    root: Floats
    classical: Covariance

    def usual(
        self, first: CovarianceChoice, known: Chosen, choice: CovarianceChoice, rows: DesignRows
    ) -> Chosen:
        """The errors that rest on the model. Those of the `first` choice are `known`."""
        if choice == first:
            return known
        model = self._model(rows)
        modes, _, precision = model.at(self.best.position)
        return self.usual_at(choice, rows, model.batch, modes.linear, precision)

    def usual_at(
        self,
        choice: CovarianceChoice,
        rows: DesignRows,
        batch: Batch,
        linear: Floats,
        precision: Precision,
    ) -> Chosen:
        """The same, given the modes."""
        measure = partial(_dispersion, self.fitted, rows, batch, linear, precision)
        check_counts(rows, self.family, choice, "A mixed model", partial(measure, False))
        covariance, notes = model_based_covariance(
            self.classical, rows, self.fitted, choice, measure
        )
        df = covariance.df or rows.tally.observations - self.basis.rank
        return with_group_degrees(covariance, batch, self.root, choice.use_t, df), notes

    def scores(self, rows: DesignRows) -> Scores:
        """A group's score is its pull on the coefficients, as the variances move with them.

        The shares of the information, which only judge and correct for few clusters, are those of
        the last step of reweighted least squares.
        """
        model, position = self._model(rows), self.best.position
        modes, _, precision = model.at(position)
        x, groupings, factors = model.batch.x.dense, precision.groupings, precision.factors
        scaled = x * weighted(self.fitted.information(modes.linear[None]), model.batch.weights)
        right = groupings.times([f.T for f in factors], group_sums(model.batch, scaled.T))
        columns = precision.solve(right)
        upper = forced_cholesky(scaled @ x.T - right.T @ columns)
        root = inverse(upper)
        steps = NUDGE * upper @ model.parts(self.best.root)[1] @ self.best.root.T
        pulls = [model.by_effect(position + s) - model.by_effect(position - s) for s in steps]
        effects = groupings.times(factors, np.c_[columns @ root, modes.values])
        added = effect_rows((columns @ root, 0.0, 1.0), (np.transpose(pulls) / NUDGE / 4, 1.0, 0.0))
        of_rows = partial(_weight_alone, self.fitted)
        augmented = Augmented(self.basis, root, model.parts(position)[1], effects, of_rows, added)
        return augmented.scores(rows, self.fitted)

    def _model(self, rows: DesignRows) -> GeneralisedMixed:
        batch, scoring = _whole_batch(self.basis, rows), partial(_scoring, self.family)
        return GeneralisedMixed(self.variances, batch, scoring, self.nodes)


def _weight_alone(family: Any, linear: Floats, y: Floats) -> tuple[Floats, Floats]:
    return np.zeros(len(y)), family.information(linear[None])


def _whole_batch(basis: Basis, rows: DesignRows) -> Batch:
    """All the rows, with their columns in the basis."""
    batch = rows.encoded("mixedglm").batch(slice(None), shifted=True)
    columns = basis.reduce(rows, partial(_columns, basis.coefficients(np.eye(basis.rank))))
    batch = with_shared_codes(groupings_of(rows.design)[1], batch)
    return batch._replace(x=Block(np.hstack(columns)))


def _dispersion(
    family: Any,
    rows: DesignRows,
    batch: Batch,
    linear: Floats,
    precision: Precision,
    separated: bool,
) -> Dispersion:
    """That about the groups' own means. Their effects use up as many df as their leverage."""
    assert batch.groups is not None
    weights = weighted(family.information(linear[None]), batch.weights)
    df = rows.tally.observations - batch.x.width - weights @ precision.row_variances(batch.groups)
    return Dispersion.of(dispersion_sums(family, linear[None], batch), float(df), separated)


def _checked_variances(family: Any, rows: DesignRows, batch: Batch) -> Variances:
    """The random terms, once the data are known to tell them apart."""
    assert batch.groups is not None
    tables = cross_tables(batch.groups, batch.weights, rows.size)
    # A single event cannot vary more than its mean implies, so it is as if it had a residual.
    single = rows.design.response.kind == "event" and rows.weight == rows.tally.observations
    variances = variances_of(rows.design, tables, rows.weight, rows.weight if single else None)
    check_not_fixed(rows.design, tables, _explained(batch))
    if not family.counts:
        _check_events_vary(rows.design, batch)
    return variances


def _check_events_vary(design: Design, batch: Batch) -> None:
    """Where no group has both outcomes, Laplace's approximation has a maximum that is spurious."""
    outcomes = weighted(np.array([batch.y, 1 - batch.y]), batch.weights)
    _, owners = groupings_of(design)
    assert batch.groups is not None
    for groups, owner in zip(design.groups, owners, strict=True):
        codes = batch.groups.groupings[owner][0].codes
        events, others = (np.bincount(codes, outcome) for outcome in outcomes)
        if () in groups.term.terms and not (events * others).any():
            raise DataError(
                f"{design.response.name} never varies within a group of {groups.term.name}, so "
                "their variance has no finite estimate. Fit glm to one row of each group."
            )


def _maximum(
    family: Any, variances: Variances, batch: Batch, nodes: int, coefficients: Floats
) -> tuple[GeneralisedMixed, Minimum]:
    model = GeneralisedMixed(variances, batch, partial(_scoring, family), nodes)
    ancillary = [0.5] if getattr(family, "estimated", False) else []
    sizes = (0.7, 0.1) if len(batch.y) <= FEW_ROWS else (0.7,)
    starts = [np.r_[size * variances.identity(), coefficients, ancillary] for size in sizes]
    others = block_diag(
        model.coefficient_root(starts[0]), np.eye(len(ancillary)) / np.sqrt(len(batch.y))
    )
    return model, minimise(model, variances, starts, others)


def _family_at(family: Any, ancillary: Floats) -> Any:
    """The negative binomial's parameter is the root of alpha, so that zero is no bound."""
    if not len(ancillary):
        return family
    return JointNegativeBinomial(
        family.link, with_deviance=True, alpha=float(ancillary[0] ** 2 + 1e-14)
    )


def _scoring(family: Any, ancillary: Floats) -> Scoring:
    family = _family_at(family, ancillary)
    if family.link.name == family.canonical:
        return Scoring(family, None, lambda linear: family.link.hessian(linear[0]))
    weight = family.information
    return Scoring(family, weight, lambda at: (weight(at + STEP) - weight(at - STEP)) / (2 * STEP))


def _latent_variance(rows: DesignRows, family: Any, batch: Batch) -> float:
    """The residual variance on the scale of the link, by Nakagawa and others (2017)."""
    if not family.counts:
        trials = rows.weight / rows.tally.observations if rows.design.response.trials else 1
        return float(LATENT_VARIANCES[family.link.name] / trials)
    mean = weighted(batch.y, batch.weights).sum() / rows.weight
    return float(np.log1p(family.variance(mean) / mean**2))


def _check_size(groupings: Groupings, nodes: int) -> None:
    if nodes > 1 and groupings.widths != (1,):
        raise FormregError(
            "Quadrature needs a single random effect, such as (1 | g). Use quadrature=1."
        )


def _columns(to_raw: Floats, batch: Batch) -> list[Floats]:
    return [batch.x.times(to_raw)]


def _explained(batch: Batch) -> Floats:
    """The sum of squares that the fixed effects explain of each of the groups' columns."""
    scaled = weighted(batch.x.dense, batch.weights)
    sums = group_sums(batch, scaled.T) @ inverse(forced_cholesky(scaled @ batch.x.dense.T))
    return np.asarray((sums**2).sum(axis=1))


def _log_likelihood(family: ExponentialFamily, linear: Floats, batch: Batch) -> float:
    precisions = 1.0 if batch.precisions is None else batch.precisions
    return float(
        weighted(family.log_likelihood(linear[None], batch.y, precisions), batch.counts).sum()
    )
