"""Fit the models of an outcome and a treatment, and compare the adjusted arms."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
from scipy import special

from formreg.base.errors import (
    CollinearityWarning,
    DataError,
    DataWarning,
    Note,
    SeparationWarning,
    counted,
    listed,
)
from formreg.causal.adjusted.balance import balance_tables
from formreg.causal.arms import Mean, Step, Weights, arm_mean, balancing, population
from formreg.causal.found import Found, Values
from formreg.causal.model import Part
from formreg.covariance.choice import CovarianceChoice
from formreg.covariance.influence import Influence, Side
from formreg.data.groups import Grouping
from formreg.design.bases.contrasts import level_text
from formreg.design.rows import DesignRows
from formreg.families.distributions.binomial import Binomial
from formreg.families.exponential import ExponentialFamily
from formreg.families.links import LOGIT
from formreg.fitting.deviance import generalised_linear
from formreg.fitting.fit import Fit
from formreg.fitting.likelihood import maximum_likelihood
from formreg.numerics.arrays import Floats, Mask, ratio, weighted
from formreg.numerics.newton.likelihood import Search

METHODS = {"aipw": "doubly robust", "ipw": "weighting", "standardization": "standardisation"}
ARMS = ("controls", "treated")
# Chances of being in an arm at which weights become unsteady, and at which it has nobody alike.
SMALL, HOPELESS = 0.01, 1e-4
MANY = 0.01  # of the population


class Held(NamedTuple):
    """What a result keeps of its rows, which a model file does not."""

    index: pd.Index
    treated: Mask
    propensities: Floats
    weights: Floats
    sampling: Floats


class Arm(NamedTuple):
    """An arm's mean outcome, with what its outcome's model adds to leverages, bias and notes."""

    mean: Mean
    leverages: Floats
    bias: float = 0.0
    notes: tuple[Note, ...] = ()


def adjusted(
    of_outcome: Part,
    of_treatment: Part,
    family: ExponentialFamily,
    estimand: str,
    method: str,
    choice: CovarianceChoice,
) -> tuple[Found, Held]:
    """The effect, the two means and their ratio."""
    (given, notes), (arms, others) = of_outcome.rows(choice), of_treatment.rows(choice)
    notes += [note for note in others if not note.text.startswith("Dropped")]
    piece, rows, arms = given.sample.piece(""), _rescaled(given), _rescaled(arms)
    treated = cast(Floats, arms.encoded("").y) > 0
    assigned = maximum_likelihood(Binomial(LOGIT), Search(), arms)
    propensity, log_odds = _step(assigned, arms, sampling := _sampling(rows))
    notes += _overlap_notes(estimand, treated, log_odds, sampling, assigned)
    target = population(estimand, treated, log_odds).shares(sampling)
    weights = [balancing(estimand, treated, log_odds, arm) for arm in (False, True)]

    pair = []
    for arm, own in zip((False, True), weights, strict=True):
        used = "ipw" if estimand == "ATT" and arm else method  # their own mean needs no model
        shares = None if used == "standardization" else own.shares(sampling)
        modelled = None if used == "ipw" else family
        pair.append(_arm(rows, treated == arm, ARMS[arm], modelled, target, shares, propensity))
        notes += pair[-1].notes
    bias = _bias(assigned, [arm.mean.by_propensity for arm in pair])
    bias += np.diag([arm.bias for arm in pair])

    both = weighted(weights[0].values + weights[1].values, piece.precisions)
    response = arms.design.response
    levels = [response.classes[1 - response.event], response.classes[response.event]]
    labels: dict[str, Any] = {"effect": {"term": [estimand]}, "means": {response.name: levels}}
    labels["ratio"] = {"term": [f"{estimand} ratio"]}
    found = {
        name: Values.of(
            labels[name],
            values,
            _influence(rows, treated, mix, pair, both),
            choice.kind,
            bias=mix @ bias @ mix.T,
        )
        for name, values, mix in _compared(np.concatenate([arm.mean.values for arm in pair]))
    }
    facts = _facts(rows) | {"Treatment": f"{response.name} = {level_text(levels[1])}"}
    facts |= {"Treatment formula": " ".join(of_treatment.formula.split()), "Family": family.name}
    facts |= {"Estimator": METHODS[method]}
    record = of_outcome.record(given.tally, method, choice, of_treatment)
    held = Held(rows.sample.index(""), treated, special.expit(log_odds), both, sampling)
    tables = balance_tables([rows, arms], treated, both)
    tables["response"] = {"columns": of_outcome.response_columns}
    counts = {"Treated": float(weighted(1.0 * treated, piece.counts).sum())}
    counts |= dict(
        zip(("Effective controls", "Effective treated"), tables["sizes"]["after"], strict=True)
    )
    formulas = [of_outcome.formula, of_treatment.formula]
    return Found(formulas, record, facts, counts, found, tuple(dict.fromkeys(notes)), tables), held


def _rescaled(rows: DesignRows) -> DesignRows:
    """Sampling weights must average 1, or their unit would decide how far a smooth bends."""
    if rows.sample.choice.precisions is None:
        return rows
    mean = rows.tally.weight / rows.tally.observations
    sample = rows.sample.where(
        lambda piece: replace(piece, precisions=cast(Floats, piece.precisions) / mean)
    )
    return DesignRows(rows.design, sample, sample.tally())


def _sampling(rows: DesignRows) -> Floats:
    return weighted(np.ones(rows.size), rows.sample.piece("").weights)


def _arm(
    rows: DesignRows,
    members: Mask,
    name: str,
    family: ExponentialFamily | None,
    target: Weights,
    shares: Weights | None,
    propensity: Step,
) -> Arm:
    """With no `family` it is by weighting alone, and with no `shares` by the outcome's model."""
    y, weights = cast(Floats, rows.encoded("").y)[None], _sampling(rows) * members
    if family is None:
        return Arm(arm_mean(y, target, shares, None, propensity), 0 * weights)
    fit = _in_arm(family, rows, members, target.values > 0, name)
    outcome = _step(fit, rows, weights)[0]
    mean = arm_mean(y, target, shares, outcome, propensity)
    notes = tuple(Note(note.category, f"In the {name}: {note.text}") for note in fit.notes)
    bias = _bias(fit, [mean.by_outcome]).item()
    return Arm(mean, _added_leverages(fit, outcome, weights), bias, notes)


def _bias(fit: Fit[Any], gradients: Sequence[Floats | None]) -> Floats:
    """The covariance that allows for a fit's smoothing, in means that have these gradients."""
    assert fit.covariance is not None
    zero = np.zeros(fit.covariance.root.shape[1])
    stacked = np.vstack([zero if own is None else own for own in gradients])
    return np.asarray(np.dot(stacked, fit.covariance.bias) @ stacked.T)


def _compared(means: Floats) -> Iterator[tuple[str, Floats, Floats]]:
    """What is estimated from the two means, with its gradient in them. A ratio is a logarithm."""
    signs = np.array([[-1.0, 1.0]])
    yield "effect", np.diff(means), signs
    yield "means", means, np.eye(2)
    if means.min() > 0:
        yield "ratio", np.diff(np.log(means)), signs / means


def _facts(rows: DesignRows) -> dict[str, str]:
    response = rows.design.response
    event = {"Event": level_text(response.classes[response.event])} if response.binary else {}
    return {"Response": response.name, **event}


def _step(fit: Fit[Any], rows: DesignRows, weights: Floats) -> tuple[Step, Floats]:
    """A fit on all the rows, with its linear predictor. A row it did not fit has no weight."""
    assert fit.solution is not None
    solution, family = fit.solution, fit.solution.family
    directions = np.c_[solution.to_root, solution.coefficients]
    found = np.hstack(solution.basis.reduce(rows, lambda batch: [batch.x.times(directions)]))
    encoded = rows.encoded("")
    linear = found[-1:] + (0 if encoded.offset is None else encoded.offset)
    scores = -weights * np.nan_to_num(family.derivatives(linear, encoded.y, False).gradient[0])  # type: ignore[arg-type]
    return Step(
        found[:-1], scores, family.link.mean(linear), family.link.gradient(linear[0])
    ), linear[0]


def _added_leverages(fit: Fit[Any], step: Step, weights: Floats) -> Floats:
    """Each row's leverage in the outcome's model, beyond that of a plain mean."""
    assert fit.solution is not None
    variances = cast(ExponentialFamily, fit.solution.family).variance(step.fitted[0])
    information = weights * np.nan_to_num(ratio(step.slopes**2, variances))
    own = information * (step.columns**2).sum(axis=0)
    own *= (len(step.columns) - fit.solution.shrunk) / own.sum()
    return np.asarray((own - information / information.sum()).clip(0))


def _in_arm(
    family: ExponentialFamily, rows: DesignRows, own: Mask, target: Mask, name: str
) -> Fit[Any]:
    """The outcome's model in one arm, with the knots and levels of both."""
    sample = rows.sample.where(lambda piece: own)
    in_arm = DesignRows(rows.design, sample, sample.tally())
    y = cast(Floats, in_arm.encoded("").y)
    if y.min() == y.max() and not family.quadratic:
        raise DataError(
            f"{rows.design.response.name} is the same in all the {name}, so it has no model there, "
            "and the effect no valid error."
        )
    simple = family.quadratic or family.values
    fit = (generalised_linear if simple else maximum_likelihood)(family, Search(), in_arm)
    aliasing = fit.predictor.aliasing
    if not aliasing.kept.all() and not aliasing.estimable(rows.encoded("").matrix()[target]).all():
        columns = listed(np.array(rows.design.layout.names)[~aliasing.kept])
        raise DataError(
            f"The {name} cannot tell of {columns}, as when none of them has a level, so the "
            "outcome cannot be predicted for the others. Join rare levels, or leave those rows out."
        )
    return replace(fit, notes=tuple(n for n in fit.notes if n.category is not CollinearityWarning))


def _overlap_notes(
    estimand: str, treated: Mask, log_odds: Floats, sampling: Floats, fit: Fit[Any]
) -> list[Note]:
    """Refuse a population of which a part could not be in one arm, and warn short of that."""
    rarer = special.expit(-(np.abs(log_odds) if estimand != "ATT" else log_odds))
    shares = sampling * (treated | (estimand != "ATT"))
    shares, separated = (
        shares / shares.sum(),
        any(n.category is SeparationWarning for n in fit.notes),
    )
    if not (fit.details.converged or separated):
        raise DataError(f"The treatment's model failed. {fit.notes[-1].text}")
    hopeless = (rarer < HOPELESS) & (shares > 0)
    if estimand == "overlap":
        if hopeless.all():
            raise DataError("The covariates tell the arms apart perfectly, so there is no overlap.")
        return []
    advice = 'See plot_overlap(), and consider estimand="overlap", or leave such rows out.'
    if shares @ hopeless > MANY or (separated and (hopeless & (rarer < 1e-8)).any()):
        raise DataError(
            f"The arms lack overlap: in {counted(hopeless.sum(), 'row')} the propensity is all but "
            f"0 or 1, so the other arm has nobody like them, and the {estimand} cannot be "
            'estimated. Use estimand="overlap", or leave such rows out.'
        )
    if shares @ (near := (rarer < SMALL) & (shares > 0)) <= MANY:
        return []
    text = (
        f"The propensity is within {SMALL} of 0 or 1 in {counted(near.sum(), 'row')}, so the arms "
        f"overlap poorly, and the {estimand} leans on a few rows or on the outcome's model. "
        + advice
    )
    return [Note(DataWarning, text)]


def _influence(
    rows: DesignRows,
    treated: Mask,
    mix: Floats,
    pair: Sequence[Arm],
    balanced: Floats,
) -> Influence:
    """That on some mixes of the two means, summed over any clusters.

    `balanced` has the weights of one copy of each row, which say how few rows a mean leans on.
    """
    sample, piece = rows.sample, rows.sample.piece("")
    copies = weighted(np.ones(rows.size), piece.counts)
    if len(sample.groups) > 1:
        raise DataError("groups= must be one column.")
    codes = Grouping.of(sample, sample.groups[0]).codes(piece) if sample.groups else None

    def summed(values: Floats) -> Floats:
        return (
            values / copies if codes is None else np.array([np.bincount(codes, v) for v in values])
        )

    sides, of_means = [], np.vstack([arm.mean.influence for arm in pair])
    for arm, leverages in enumerate(own.leverages for own in pair):
        own, used = treated == arm, 1.0 * (mix[:, arm] != 0)
        shares = balanced * copies * own / (balanced * copies @ own)
        # A cluster's is the mean of its rows'.
        of_rows, totals = summed(np.array([leverages / copies * shares, shares]))
        fitted = np.outer(used, np.nan_to_num(ratio(of_rows, totals)))
        parts = (summed(mix @ of_means * own), summed(used[:, None] * shares))
        sides.append(Side(*parts, fitted, np.ones(len(mix))))
    scores = sides[0].scores + sides[1].scores
    return Influence(scores, sides, copies, "row") if codes is None else Influence(scores, sides)
