"""Fit a distribution by its full likelihood, with a linear predictor for each of its parts."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from formreg.base.errors import (
    DataError,
    DataWarning,
    Note,
)
from formreg.design.rows import DesignRows
from formreg.families.distributional import Distributional
from formreg.families.exponential import ExponentialFamily
from formreg.families.links import ANY, IDENTITY, WITH_UNITS
from formreg.families.observation import Hurdle, ZeroInflated
from formreg.fitting.fit import Fit
from formreg.fitting.likelihood import MaximumLikelihood, convergence_notes, fit_at
from formreg.fitting.limits import limit_notes
from formreg.fitting.null_model import NullModel, first_intercept
from formreg.fitting.smoothed import on_sample, with_smooths
from formreg.numerics.arrays import Floats, weighted
from formreg.numerics.matrix.basis import Basis
from formreg.numerics.merging import Moments, Span
from formreg.numerics.newton.inner_rows import of_inner_rows
from formreg.numerics.newton.likelihood import Search, mean_loss, usable_start
from formreg.numerics.newton.maximum import Maximum
from formreg.numerics.newton.objective import MeanLoss
from formreg.numerics.newton.several_starts import distinct_ends, highest_maximum, rough_end
from formreg.numerics.rows import Batch, Rows
from formreg.numerics.subsample import rough_rows

NEAR_LIMIT = 3.0  # how far toward a limit another start lies, on the scale of the link


class Guess(NamedTuple):
    """A rough value of each of the family's variables, and the size of the mean's predictor."""

    values: Floats
    stride: float


def full_likelihood(
    family: Distributional, search: Search, rows: DesignRows, with_null: bool = True
) -> Fit[MaximumLikelihood]:
    """The fit, with the observed information of all its parameters."""
    guess, sample, bare_sample = rows.together(
        partial(first_guess, family), rough_rows, lambda own: rough_rows(own.intercept_only())
    )
    family = family.with_ancillary(guess.values[family.predictors :])

    def null_loss(own: DesignRows) -> float:
        bare = own.intercept_only()
        return _maximum(family, Search(), guess, bare_sample, bare).loss if with_null else np.nan

    best, loss = rows.together(partial(_maximum, family, search, guess, sample), null_loss)
    null = NullModel(loss, _constants(rows, guess.values))
    notes = _notes(family.with_ancillary(best.ancillary), best, rows)
    fit = fit_at(best, null, family, search, rows, notes)
    # At a limit, the estimates are those of a simpler model, and so are finished.
    finished = best.converged or all(note.category is DataWarning for note in notes)
    return replace(fit, details=replace(fit.details, converged=finished))


def lower_maxima(family: Distributional, rows: DesignRows, basis: Basis) -> list[Floats]:
    """Positions near the likelihood's other maxima, one of which a larger model may prefer."""
    objective = MeanLoss(rows, basis, family)
    starts = list(_starts(family, rows, objective, first_guess(family, rows).values))
    return distinct_ends(objective, starts, Search(), np.inf)[1:]


def first_guess(family: Distributional, rows: DesignRows) -> Guess:
    """Check the response, and find a start from its moments."""
    faults, zeros, moments, offsets = rows.intercept_only().reduce(partial(_sums, family))
    family.observed.refuse(faults)
    name, base = rows.design.response.name, family.base
    if family.observed.argument and not 0 < zeros < rows.weight * (1 - 1e-12):
        raise DataError(
            f"{family.observed.argument}= needs some zeros and some other values, but {name} is "
            f"zero in {'every' if zeros else 'no'} row."
        )
    assert moments is not None
    mean, mean_offset, exposure = moments.mean
    variance = float(moments.squares[0] / moments.weight)
    if not variance and not base.discrete:
        raise DataError(f"The response {name} does not vary, so it has no spread to estimate.")
    mean = np.clip(mean, 1e-3, 1 - 1e-3) if base.response == "shares" and zeros else mean
    intercept = first_intercept(rows, base, mean, mean_offset, exposure, offsets)
    starts = zip(base.parameters, base.start(mean, variance or 1e-3), strict=True)
    linear = {p.name: p.linear(value) for p, value in starts if p.name not in base.fixed}
    # The base has zeros of its own, so at first half of them are taken for extra ones.
    linear["zero"] = special.logit(
        zeros / rows.weight / (1 + (type(family.observed) is ZeroInflated))
    )
    stride = (
        abs(base.link.linear(np.hypot(mean, variance**0.5))) if base.link in WITH_UNITS else 1.0
    )
    values = np.array([intercept, *(linear[parameter.name] for parameter in family.estimated)])
    return Guess(values, variance**0.5 or 1.0 if base.link is IDENTITY else float(stride))


def _sums(family: Distributional, batch: Batch) -> tuple[Floats, float, Moments | None, Span]:
    """The faults, the weight of the zeros, moments of the base's rows, and the mean's offsets."""
    y = family.observed.roughly(family.split(batch.y)[0])
    weights = weighted(np.ones(batch.x.rows), batch.weights)
    offset = batch.linear(np.zeros((batch.x.width, 1)))[0]
    own = y != 0 if family.observed.argument else np.ones(len(y), bool)
    series = np.stack([y, offset, np.exp(offset.clip(-700, 700))])[:, own]
    moments = Moments.of(series, weights[own]) if own.any() else None
    return family.faults(batch.y), float(weights @ (y == 0)), moments, Span.of(offset)


def _maximum(
    family: Distributional, search: Search, guess: Guess, sample: Rows | None, rows: DesignRows
) -> Maximum:
    objective = mean_loss(rows, family, stride=guess.stride, sample=sample)
    rough = on_sample(objective, sample)
    starts = list(_starts(family, rows, rough, guess.values))
    if not rough(starts[0], False).loss < np.inf:
        raise DataError(
            f"No start was found at which every row has a likelihood under the {family.link.name} "
            "link. Add an intercept, use another link, or give the response smaller units."
        )
    if search.start is not None:
        starts.append(usable_start(objective, search.start, starts[0]))
    if rows.design.smooths:
        return with_smooths(objective, rough, starts, search, rows)
    return highest_maximum(
        objective, rough, family, search, starts, None if rows.in_memory else sample
    )


def _starts(
    family: Distributional, rows: DesignRows, rough: MeanLoss, values: Floats
) -> Iterator[Floats]:
    """The guess, and then the other ways in which the family could explain the same rows."""

    def position(at: Floats) -> Floats:
        return np.append(rough.basis.position(_constants(rows, at)), at[family.predictors :])

    yield position(values)
    if not any(rows.design.layout.terms):  # with no slopes, one start is enough
        return
    for step, parameter in zip(np.eye(len(values))[1:], family.estimated, strict=True):
        if parameter.limit:
            yield position(values + NEAR_LIMIT * np.sign(parameter.limit[0]) * step)
    if type(family.observed) is ZeroInflated and family.counts:
        # A hurdle tells its two parts apart at once, and they are close to those of an inflation.
        hurdle = replace(rough, loss=replace(family, observed=Hurdle(family.base)))
        yield rough_end(hurdle, position(values), Search(maxiter=8)).position
    if family.base.means == ANY and not isinstance(family.base, ExponentialFamily):
        # Heavy tails can disown some outlying rows, but not from a fit that goes through them.
        yield rough_end(of_inner_rows(rough), position(values), Search(maxiter=8)).position


def _constants(rows: DesignRows, values: Floats) -> Floats:
    """The (columns, 1) coefficients that give each part one value, if it has a constant."""
    pairs = zip(rows.coding.parts or [rows.coding], values, strict=False)
    own = [np.zeros(c.width) if c.constant is None else value * c.constant for c, value in pairs]
    return np.concatenate(own)[:, None]


def _notes(family: Distributional, best: Maximum, rows: DesignRows) -> tuple[Note, ...]:
    """Why some estimates have no finite value, or why the fit did not settle."""
    if (separation := best.separation) is None:
        cause = f" {family.base.no_maximum}" * (not family.base.discrete)
        return tuple(Note(n.category, n.text + cause) for n in convergence_notes(rows.design, best))
    basis = best.objective.basis
    coefficients = basis.coefficients(best.objective.coordinates(best.position))
    diverging = np.r_[separation.diverging[:, 0], separation.ancillary]
    return limit_notes(
        family, rows.design, diverging, basis.reduce(rows, partial(_spans, coefficients))
    )


def _spans(coefficients: Floats, batch: Batch) -> tuple[Span, ...]:
    return tuple(map(Span.of, batch.linear(coefficients)))
