"""Fit a family with random effects: link(mean) = offset + Xβ + Zb, where b is normal."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from formreg.base.errors import Note
from formreg.covariance.choice import CovarianceChoice
from formreg.covariance.scores import each_output
from formreg.covariance.validity.valid import OwnErrors, check_counts
from formreg.design.rows import DesignRows
from formreg.families.distributional import Distributional
from formreg.families.exponential import ExponentialFamily
from formreg.families.family import Family
from formreg.families.links import IDENTITY
from formreg.fitting.distributional import first_guess, lower_maxima
from formreg.fitting.fit import Estimator, Fit, collinearity_notes
from formreg.fitting.limits import limit_notes
from formreg.models.mixed.fitting import Mixed, Optimum, fixed_start, mixed_fit, with_smoothing
from formreg.models.mixed.generalised.errors import Errors
from formreg.models.mixed.generalised.search import FEW_ROWS, flat_directions, maximum
from formreg.models.mixed.generalised.setup import check_nodes, laplace_model
from formreg.models.mixed.generalised.smooths import smoothed, with_first_penalties
from formreg.models.mixed.generalised.variance_errors import variance_root
from formreg.models.mixed.latent.laplace import GeneralisedMixed, Modes
from formreg.numerics.arrays import Floats, Mask, weighted
from formreg.numerics.matrix.basis import Basis
from formreg.numerics.matrix.triangles import forced_cholesky
from formreg.numerics.merging import Span
from formreg.numerics.newton.limits import moving
from formreg.numerics.rows import Batch
from formreg.numerics.smoothing.maximum import penalties_in
from formreg.prediction.predictor import Predictor

LATENT_VARIANCES = {"logit": np.pi**2 / 3, "probit": 1.0, "cloglog": np.pi**2 / 6}


def estimate(
    family: Family, plain: Estimator, nodes: int, choice: CovarianceChoice, rows: DesignRows
) -> Fit[Mixed]:
    """`plain` fits without the random effects. That gives a start, and columns well scaled."""
    design = rows.design
    check_nodes(design, nodes)
    check_counts(rows, family, choice, "A mixed model")
    rows.encoded("A generalised mixed model")  # refuses rows that are not in memory
    start = _start(family, plain, rows)
    assert start.solution is not None and start.covariance is not None
    basis, covariance, undefined = (
        start.solution.basis,
        start.covariance,
        start.covariance.undefined,
    )
    model, family = laplace_model(rows, start.solution, nodes), start.solution.family
    rivals = []
    if (
        isinstance(family, Distributional)
        and basis.rank
        and rows.size <= FEW_ROWS
        and not design.smooths
    ):
        rivals = lower_maxima(family, rows, basis)
    model, logs = with_first_penalties(model, start.solution), None
    best = maximum(model, start.solution.position, _ran_off(model, basis, undefined), rivals)
    if design.smooths:
        model, best, logs = smoothed(model, penalties_in(basis, rows.coding), best)
    if isinstance(family, Distributional):  # which limits it reaches depends on the random effects
        undefined, notes = _limits(model, basis, rows, best.position)
        start = replace(start, notes=notes, details=None)

    # As in `glm`, a parameter of the variance function alone is no part of the covariance.
    fitted = model.family_at(best.position).in_submodels
    to_params = each_output(fitted, basis.to_params)
    fixed_root = best.root[model.variances.count :][: to_params.shape[1]]
    root = forced_cholesky(fixed_root @ fixed_root.T).T
    covariance = replace(covariance, root=to_params @ root, withheld=None, cause="")
    covariance = replace(covariance, undefined=undefined[: len(to_params)])
    covariance = with_smoothing(covariance, rows, logs)
    coefficients = basis.to_params @ model.parts(best.position)[1][:, None]
    predictor = Predictor(design, fitted, coefficients, basis.aliasing)

    modes, _, precision = model.at(best.position)
    value = best.value - model.penalty(best.position)
    llf = _left_out(fitted, modes, model.batch) - value / 2
    method = "Laplace" if nodes == 1 else f"quadrature ({nodes} nodes)"
    residual = _residual_variance(rows, fitted, model.batch, modes)
    optimum = Optimum(model.variances, best, precision, modes.values, llf, method, residual)
    fit = mixed_fit(rows, start, predictor, covariance, optimum)
    spread = variance_root(design, model.variances, best, fixed_root)
    deviance = value if isinstance(family, ExponentialFamily) else np.nan
    fit = replace(fit, details=replace(fit.details, variance_root=spread, deviance=deviance))

    assert fit.covariance is not None
    errors = Errors.of(model, fitted, basis, best, root, fit.covariance)
    usual = errors.usual_at(choice, rows, model, modes.linear, precision)
    own = OwnErrors(partial(errors.usual, choice, usual), errors.scores)
    return replace(fit.with_chosen(*usual), errors=own)


def _start(family: Family, plain: Estimator, rows: DesignRows) -> Fit[Any]:
    if isinstance(family, Distributional) and not rows.coding.width:
        null = plain(rows.intercept_only()).solution  # it learns any limits from the rows
        assert null is not None and isinstance(null.family, Distributional)
        guess = first_guess(null.family, rows)
        family = null.family.with_ancillary(guess.values[family.predictors :])
    return fixed_start(rows, family, plain)


def _ran_off(model: GeneralisedMixed, basis: Basis, undefined: Mask) -> Mask:
    """Which of a distribution's variables beyond the mean have some estimate that is not finite."""
    if not isinstance(model.family, Distributional):
        return np.zeros(1, bool)
    diverging = undefined[basis.aliasing.padded(len(model.family.ancillary)).kept]
    return np.asarray(np.bincount(model.owners, diverging * (model.owners > 0)) > 0)


def _limits(
    model: GeneralisedMixed, basis: Basis, rows: DesignRows, position: Floats
) -> tuple[Mask, tuple[Note, ...]]:
    """The estimates that are aliased or have no finite value, with the reasons."""
    family = model.family_at(position)
    diverging = moving(each_output(family, basis.to_params), flat_directions(model, position))
    spans = tuple(map(Span.of, model.batch.linear(model.parts(position)[1][:, None])))
    notes = collinearity_notes(rows.design, basis)
    notes += limit_notes(family, rows.design, diverging, spans)
    return diverging | ~basis.aliasing.padded(len(family.ancillary)).kept, notes


def _left_out(family: Family, modes: Modes, batch: Batch) -> float:
    """The terms of the log-likelihood that no parameter changes, where the loss has none."""
    if not isinstance(family, ExponentialFamily):
        return 0.0
    precisions = 1.0 if batch.precisions is None else batch.precisions
    whole = weighted(family.log_likelihood(modes.linear, batch.y, precisions), batch.counts)
    return float(whole.sum() + modes.loss.sum())


def _residual_variance(rows: DesignRows, family: Any, batch: Batch, modes: Modes) -> float:
    """That on the scale of the link, by Nakagawa and others (2017). Several parts have none."""
    if family.predictors > 1:
        return np.nan
    if family.name == "gaussian" and family.link is IDENTITY:
        return float(family.values["dispersion"])
    if isinstance(family, Distributional):  # the delta method
        return float(rows.tally.observations / modes.hessian.sum())
    if not family.counts:
        trials = rows.weight / rows.tally.observations if rows.design.response.trials else 1
        return float(LATENT_VARIANCES[family.link.name] / trials)
    mean = weighted(batch.y, batch.weights).sum() / rows.weight
    return float(np.log1p(family.variance(mean) / mean**2))
