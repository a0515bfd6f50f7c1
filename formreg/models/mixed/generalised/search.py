"""Find the maximum of a generalised mixed model's likelihood, which may lie at a family's limit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from formreg.families.distributional import Distributional
from formreg.fitting.distributional import NEAR_LIMIT
from formreg.fitting.limits import AT_LIMIT
from formreg.models.mixed.latent.laplace import GeneralisedMixed
from formreg.models.mixed.latent.variances import Minimum, finished, rough_minimum
from formreg.numerics.arrays import Floats, Mask, weighted

FEW_ROWS = 2000  # up to here a second start costs little
WIDEST = 10.0  # the most that a first step of the coefficients moves the linear predictor
LIMIT = 30.0  # on the scale of a link, this is as good as infinite
LADDER = (2.0, 5.0, 8.0, 11.0, 14.0, 17.0)  # the places on the way there that are tried
FLAT = 1e-3  # an information that counts as none


def maximum(
    model: GeneralisedMixed, start: Floats, diverging: Mask, rivals: Sequence[Floats]
) -> Minimum:
    """`start` is the fit without random effects, in which the flagged variables ran off.

    `rivals` are that fit's lower maxima.
    """
    variances, sizes = model.variances, (0.7, 0.1) if model.batch.x.rows <= FEW_ROWS else (0.7,)
    starts = [np.r_[size * variances.identity(), start] for size in sizes]
    for variable in np.flatnonzero(diverging).tolist():  # with random effects, it may be finite
        level = np.clip(_level(model, starts[0], variable), -NEAR_LIMIT, NEAR_LIMIT)
        starts = [_with_level(model, own, variable, level) for own in starts]
    starts += [np.r_[sizes[0] * variances.identity(), rival] for rival in rivals]
    others = others_root(model, starts[0])
    value, position = rough_minimum(model, variances, starts, others)
    for variable, end in _limits(model):
        # Near a limit the likelihood is so flat that a search can stop short of it, or pass a peak.
        near = end * _level(model, position, variable) > AT_LIMIT
        tried = [_with_level(model, position, variable, end * x) for x in (LIMIT, *LADDER * near)]
        values = np.array([model(own)[0] for own in tried])
        if values.min() < value + 1e-7:
            chosen = tried[int(np.argmax(values < values.min() + 1e-7))]
            value, position = rough_minimum(model, variances, [chosen], others_root(model, chosen))
    if len(model.family.ancillary) or model.family.predictors > 1:  # the spread has changed
        others = others_root(model, position)
    return finished(model, variances, position, others)


def flat_directions(model: GeneralisedMixed, position: Floats) -> Floats:
    """Those of the coefficients and the ancillary parameters in which the likelihood is level."""
    values, axes = np.linalg.eigh(model.information(position))
    return np.asarray(axes[:, np.abs(values) < FLAT])


def others_root(model: GeneralisedMixed, position: Floats) -> Floats:
    """About a root of the covariance of all but the variances."""
    values, axes = np.linalg.eigh(np.nan_to_num(model.information(position)))
    # Under separation a direction has no information, and a step of its error would overflow.
    return np.asarray(axes / np.sqrt(np.abs(values) + WIDEST**-2))


def _limits(model: GeneralisedMixed) -> Iterator[tuple[int, float]]:
    """Each variable at one end of which the family is a simpler one, with the sign of that end."""
    if isinstance(model.family, Distributional):
        for variable, parameter in enumerate(model.family.estimated, 1):
            if parameter.limit:
                yield variable, float(np.sign(parameter.limit[0]))


def _constant(model: GeneralisedMixed, variable: int) -> Floats:
    """The coordinates that give a variable the value 1 in every row. The basis is orthonormal."""
    batch = model.batch
    if variable >= len(batch.x.parts):
        return np.ones(1)
    weights = weighted(np.ones(batch.x.rows), batch.weights)
    return np.asarray(batch.x.parts[variable].dense @ weights / weights.sum())


def _level(model: GeneralisedMixed, position: Floats, variable: int) -> float:
    """A variable's mean over the rows, without any offset or random effect."""
    own = position[model.variances.count :][model.owners == variable]
    return float(_constant(model, variable) @ own)


def _with_level(model: GeneralisedMixed, position: Floats, variable: int, level: float) -> Floats:
    moved = position.copy()
    moved[model.variances.count :][model.owners == variable] = level * _constant(model, variable)
    return moved
