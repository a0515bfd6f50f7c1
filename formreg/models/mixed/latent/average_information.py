"""Search for the variances of large crossed models, where each likelihood costs a dense inverse.

The average of the observed and the expected information needs no traces (Gilmour, Thompson and
Cullis, 1995). With many groups it is near both, so a few Newton steps take the place of the dozen
likelihoods that the general search needs.
"""

from __future__ import annotations

import numpy as np

from formreg.models.mixed.latent.linear_mixed import LinearMixed, Profile
from formreg.models.mixed.latent.variances import CONVERGED, MANY_GROUPS, Minimum
from formreg.numerics.arrays import Floats
from formreg.numerics.matrix.triangles import cholesky, inverse

MANY_CROSSED = 500  # effects that are factored densely
MOST_STEPS = 8


def by_average_information(
    model: LinearMixed, start: Floats | None = None
) -> tuple[Minimum, Profile] | None:
    """The minimum, or None if the model is small or the steps do not settle well away from zero."""
    variances = model.variances
    assert variances.groupings.ordering is not None
    if variances.groupings.ordering.crossed < MANY_CROSSED or min(variances.counts()) < MANY_GROUPS:
        return None
    position, last = model.scaled(variances.identity()) if start is None else start, np.inf
    for _ in range(MOST_STEPS):
        if (profile := model.at(position)) is None:
            break
        value, rising, falling = model.parts(profile)
        if not value < last or (upper := cholesky(_information(model, profile, position))) is None:
            break
        root = inverse(upper)
        steps = root.T @ (falling - rising) / 2
        if np.linalg.norm(steps) < CONVERGED:
            inside = (np.linalg.norm(root, axis=1) < variances.sizes(position) / 4).all()
            if inside and not any(variances.singular(position)):
                return Minimum(position, value, root, True), profile
            break
        position, last = variances.positive(position + root @ steps), value
        del profile  # or two dense factors would be in memory at once
    return None


def _information(model: LinearMixed, profile: Profile, position: Floats) -> Floats:
    """Half of y′P VᵢP Vⱼ Py over the scale, less the part that estimating the scale takes."""
    variances, information = model.variances, model.information
    groupings, factors = variances.groupings, profile.precision.factors
    residuals, modes = profile.residuals @ profile.mix, profile.modes @ profile.mix

    def moved(direction: Floats) -> Floats:
        """The effects a for which Za is VᵢPy."""
        changes = variances.factors(direction)
        crossed = [own @ change.T for own, change in zip(factors, changes, strict=True)]
        return groupings.times(changes, modes) + groupings.times(crossed, residuals)

    effects = np.column_stack([moved(direction) for direction in np.eye(len(position))])
    summed = information.times(effects)
    by_groups = groupings.times([factor.T for factor in factors], summed)
    by_fixed = profile.root.T @ profile.residuals[:, :-1].T @ effects
    products = effects.T @ summed - by_groups.T @ profile.precision.solve(by_groups)
    by_scale = residuals @ effects / np.sqrt(profile.squares)
    products -= by_fixed.T @ by_fixed + np.outer(by_scale, by_scale)
    return np.asarray(products * model.df / profile.squares / 2)
