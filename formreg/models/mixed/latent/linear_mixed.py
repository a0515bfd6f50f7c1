"""The likelihood of a linear mixed model, with the coefficients and the scale profiled out.

It follows from [Z X y]′W[Z X y], so an iteration costs nothing for each row.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from formreg.models.mixed.latent.random_effects import Information, Precision
from formreg.models.mixed.latent.variances import Variances
from formreg.numerics.arrays import Floats
from formreg.numerics.matrix.triangles import cholesky, inverse

SCALING_STEPS = 4
FEW_EFFECTS = 600  # up to here a fit is quick, and its likelihood may have several maxima


class Profile(NamedTuple):
    """The model at some variances, relative to the residual one.

    Attributes
    ----------
    root : (columns, columns) array
        A root of the coefficients' covariance, at scale 1.
    squares : float
        The penalised sum of squared residuals.
    modes, residuals : (effects, columns + 1) array
        For each of X and y, its u and what is left of Z′W times it.
    """

    precision: Precision
    coefficients: Floats
    root: Floats
    squares: float
    modes: Floats
    residuals: Floats

    @property
    def mix(self) -> Floats:
        """Turns a value for each of X and y into that for y − Xβ."""
        return np.append(-self.coefficients, 1)


@dataclass(frozen=True)
class LinearMixed:
    """The sums of a model. `df` is the observations, less the coefficients under REML."""

    variances: Variances
    information: Information
    by_group: Floats  # Z′W[X y]
    products: Floats  # [X y]′W[X y]
    reml: bool
    df: float

    def at(self, position: Floats) -> Profile | None:
        """None where the variances are so large that nothing is left of the residuals."""
        factors = self.variances.factors(position)
        precision, groupings = Precision(self.information, factors), self.variances.groupings
        right = groupings.times([factor.T for factor in factors], self.by_group)
        modes = precision.solve(right)
        if (upper := cholesky(self.products - right.T @ modes)) is None:
            return None
        residuals = self.by_group - self.information.times(groupings.times(factors, modes))
        root = inverse(upper[:-1, :-1])
        return Profile(precision, root @ upper[:-1, -1], root, upper[-1, -1] ** 2, modes, residuals)

    def __call__(self, position: Floats) -> tuple[float, Floats]:
        value, rising, falling = self._parts(position)
        return value, rising - falling

    def starts(self) -> list[Floats]:
        """Variances of about the right size, by Fellner and Schall's update, and a few others."""
        start = identity = self.variances.identity()
        for _ in range(SCALING_STEPS):
            _, rising, falling = self._parts(start)
            with np.errstate(all="ignore"):
                start = start * np.sqrt(np.nan_to_num(falling / rising, nan=1).clip(0.1, 1e4))
        few = self.variances.groupings.starts[-1] <= FEW_EFFECTS
        return [start, *(size * identity for size in (0.1, 1, 8) if few)]

    def covariance_changes(self, profile: Profile, root: Floats) -> Floats:
        """How the coefficients' covariance changes, relative to itself, with the variances.

        There is a matrix for each column of the variances' `root`, and a last for the scale. Those
        are independent, and each is one standard error long.
        """
        groupings, changes = self.variances.groupings, []
        size = len(profile.root)
        for direction in root.T:
            moved = groupings.times(self.variances.factors(direction), profile.modes)
            half = profile.residuals.T @ moved
            fall = half + half.T  # of [X y]′V⁻¹[X y]
            scale = -profile.mix @ fall @ profile.mix / profile.squares
            changes.append(profile.root.T @ fall[:-1, :-1] @ profile.root + scale * np.eye(size))
        return np.array([*changes, np.sqrt(2 / self.df) * np.eye(size)])

    def _parts(self, position: Floats) -> tuple[float, Floats, Floats]:
        """The criterion, with the gradients of its determinants and of minus its sum of squares."""
        if (profile := self.at(position)) is None:
            return np.inf, 0 * position, 0 * position
        groupings, gradient = self.variances.groupings, self.variances.gradient
        value = profile.precision.log_determinant
        value += self.df * (1 + np.log(2 * np.pi * profile.squares / self.df))
        rising = gradient(profile.precision.gradient())
        both = (profile.residuals, profile.modes)
        if self.reml:
            value -= 2 * np.log(profile.root.diagonal()).sum()
            rising -= 2 * gradient(groupings.outer(*(part[:, :-1] @ profile.root for part in both)))
        falling = gradient(groupings.outer(*(part @ profile.mix for part in both)))
        return float(value), rising, 2 * self.df / profile.squares * falling
