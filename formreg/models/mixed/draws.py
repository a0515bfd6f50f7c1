"""Draw random effects: for new groups, or for the fitted groups given their rows.

Residuals about the effects' modes are shrunken, and those about the fixed part are related within
groups. About one draw of the effects given the data, they are independent and have their own
distribution, and the draw itself is normal (Waagepetersen, 2006). So ordinary tests apply.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from formreg.design.design import Encoded
from formreg.inference.diagnostics.linear import LEVEL, Finding
from formreg.numerics.arrays import Floats, Ints, weighted
from formreg.numerics.rows import Batch
from formreg.prediction.predictor import GroupEffects, Predictor, effects_by_group

SWEEPS = 40  # each leaves about two thirds of the memory of the start
STRIDE = 2.4  # in standard deviations, the step at which Metropolis's method mixes best
NUDGE = 0.01  # for the curvature by differences
NO_VARIANCE = 1e-10  # an eigenvalue of a correlation matrix that counts as zero
LEAST_GROUPS = 8  # for a skewness and a kurtosis


class _Axis(NamedTuple):
    """One standard normal value for each group of a term, which the sampler changes in place."""

    term: int
    values: Floats
    loadings: Floats  # what a unit of a value adds to each of the group's effects
    direction: Floats  # and to each row's linear predictors
    codes: Ints


def with_new_effects(
    predictor: Predictor, covariances: Sequence[Floats], rng: np.random.Generator
) -> Predictor:
    """The predictor for as many new groups."""
    terms = zip(map(_root, covariances), predictor.design.groups, strict=True)
    drawn = [root @ rng.standard_normal((root.shape[1], groups.size)) for root, groups in terms]
    return _with_effects(predictor, drawn)


def given_the_data(
    predictor: Predictor, covariances: Sequence[Floats], encoded: Encoded
) -> tuple[Predictor, dict[str, Finding]]:
    """The predictor at one seeded draw of the effects, and the checks that those are normal."""
    batch = encoded.batch(slice(None))
    rng = np.random.default_rng(_seed(batch))
    linear, axes = predictor.of_batch(batch), list(_axes(predictor, covariances, batch))

    def density(at: Floats) -> Floats:
        return weighted(predictor.family.log_density(at, batch.y), batch.weights)

    current = density(linear)
    strides = [_stride(partial(_gain, axis, current), density, linear, axis) for axis in axes]
    for _ in range(SWEEPS):
        # The groups of one term share no rows, so each takes or refuses its own step.
        for axis, stride in zip(axes, strides, strict=True):
            step = stride * rng.standard_normal(len(stride))
            moved = linear + axis.direction * step[axis.codes]
            proposed = density(moved)
            gain = _gain(axis, current, proposed) - step * (axis.values + step / 2)
            taken = gain > -rng.standard_exponential(len(step))
            axis.values[taken] += step[taken]
            rows = taken[axis.codes]
            linear, current = np.where(rows, moved, linear), np.where(rows, proposed, current)
    groups = predictor.design.groups
    effects = [np.zeros((len(own), g.size)) for own, g in zip(covariances, groups, strict=True)]
    by_name: dict[str, list[Floats]] = {}
    for axis in axes:
        effects[axis.term] += np.outer(axis.loadings, axis.values)
        if len(axis.values) >= LEAST_GROUPS:
            by_name.setdefault(groups[axis.term].term.name, []).append(axis.values)
    checks = {f"Normal effects: {name}": _normality(name, own) for name, own in by_name.items()}
    return _with_effects(predictor, effects), checks


def _seed(batch: Batch) -> int:
    """It follows the responses, in any order. One seed for all data would lean every test alike."""
    values, codes = np.unique(batch.y.reshape(batch.x.rows, -1)[:, 0] + 0.0, return_inverse=True)
    return zlib.crc32(np.r_[values, np.bincount(codes, batch.counts)].tobytes())


def _with_effects(predictor: Predictor, effects: Sequence[Floats]) -> Predictor:
    values = np.concatenate([own.ravel() for own in effects])
    return replace(predictor, effects=GroupEffects(values))


def _root(covariance: Floats) -> Floats:
    """A root with a column for each direction that varies, whatever the effects' units."""
    sizes = np.sqrt(np.diag(covariance))
    units = np.where(sizes > 0, sizes, 1)
    values, vectors = np.linalg.eigh(covariance / np.outer(units, units))
    varies = values > NO_VARIANCE
    return np.asarray(sizes[:, None] * vectors[:, varies] * np.sqrt(values[varies]))


def _axes(predictor: Predictor, covariances: Sequence[Floats], batch: Batch) -> Iterator[_Axis]:
    """They start at the modes, and are turned so that the rows hardly tie one to another."""
    assert batch.groups is not None and predictor.effects is not None
    design, ones = predictor.design, np.ones(batch.x.rows)
    modes = effects_by_group(design, predictor.effects.values)
    for term, cells in enumerate(batch.groups.groupings):
        root = _root(covariances[term])
        columns = np.array([weighted(ones, own.values) for own in cells])
        spherical = root.T @ columns
        root = root @ np.linalg.eigh(weighted(spherical, batch.weights) @ spherical.T)[1]
        place = design.formula.place_of(design.groups[term].term.part)
        part = np.eye(predictor.family.predictors)[place]
        for loadings, values in zip(root.T, np.linalg.pinv(root) @ modes[term], strict=True):
            yield _Axis(term, values, loadings, np.outer(part, loadings @ columns), cells[0].codes)


def _gain(axis: _Axis, before: Floats, after: Floats) -> Floats:
    """The change in each group's log-likelihood."""
    return np.bincount(axis.codes, after - before, len(axis.values)).astype(float)


def _stride(
    gain: Callable[[Floats], Floats],
    density: Callable[[Floats], Floats],
    linear: Floats,
    axis: _Axis,
) -> Floats:
    up, down = (gain(density(linear + step * axis.direction)) for step in (NUDGE, -NUDGE))
    return np.asarray(STRIDE / np.sqrt(1 + np.fmax(-(up + down) / NUDGE**2, 0)))


def _normality(name: str, draws: Sequence[Floats]) -> Finding:
    """Jarque and Bera's test, summed over a grouping's independent effects."""
    centred = np.array(draws) - np.mean(draws, axis=1, keepdims=True)
    z = centred / centred.std(axis=1, keepdims=True)
    shapes = (z**3).mean(axis=1) ** 2 / 6 + ((z**4).mean(axis=1) - 3) ** 2 / 24
    chi2, df = float(z.shape[1] * shapes.sum()), 2 * len(z)
    p_value = float(special.chdtrc(df, chi2))
    reading = f"No sign that the effects of {name} are other than normal."
    if p_value < LEVEL:
        reading = (
            f"The effects of {name} are not normal. Look in ranef() for groups that stand apart, "
            "and for a predictor that explains them."
        )
    return chi2, df, p_value, reading
