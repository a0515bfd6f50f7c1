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
from formreg.numerics.matrix.triangles import cholesky, forced_cholesky, inverse
from formreg.numerics.smoothing.reml import Penalties, Quadratic, best_logs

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
    logs: Floats  # those of the penalties of any smooths
    information: Floats  # of the coefficients, with those penalties

    @property
    def mix(self) -> Floats:
        """Turns a value for each of X and y into that for y − Xβ."""
        return np.append(-self.coefficients, 1)


@dataclass(frozen=True)
class LinearMixed:
    """The sums of a model. Under REML, the `penalties` integrate out every coefficient.

    The best penalties of any smooths are found anew at each variances, so they too are profiled.
    """

    variances: Variances
    information: Information
    by_group: Floats  # Z′W[X y]
    products: Floats  # [X y]′W[X y]
    penalties: Penalties
    observations: float

    @property
    def df(self) -> float:
        return self.observations - self.penalties.free

    def at(self, position: Floats) -> Profile | None:
        """None where the variances are so large that nothing is left of the residuals."""
        factors = self.variances.factors(position)
        precision, groupings = Precision(self.information, factors), self.variances.groupings
        right = groupings.times([factor.T for factor in factors], self.by_group)
        modes = precision.solve(right)
        left, logs = self.products - right.T @ modes, np.empty(0)
        if len(self.penalties.shapes) and left[-1, -1] > 0:
            loss = (left[-1, -1] / 2, -left[-1, :-1], left[:-1, :-1], self.observations)
            logs = best_logs(self.penalties, Quadratic(np.zeros(len(left) - 1), *loss))
            left += np.diag(np.append(self.penalties.sizes(logs), 0))
        if (upper := cholesky(left)) is None:
            return None
        residuals = self.by_group - self.information.times(groupings.times(factors, modes))
        root = inverse(upper[:-1, :-1])
        solved = (root @ upper[:-1, -1], root, upper[-1, -1] ** 2, modes, residuals)
        return Profile(precision, *solved, logs, left[:-1, :-1])

    def __call__(self, position: Floats) -> tuple[float, Floats]:
        value, rising, falling = self.parts(self.at(position))
        return value, rising - falling

    def starts(self) -> list[Floats]:
        """Variances of about the right size, and a few others."""
        start = self.variances.identity()
        for _ in range(SCALING_STEPS):
            start = self.scaled(start)
        return [start, *self.other_starts()]

    def other_starts(self) -> list[Floats]:
        """Small and large variances, if there are few effects."""
        few = self.variances.groupings.starts[-1] <= FEW_EFFECTS
        return [size * self.variances.identity() for size in (0.1, 1, 8) if few]

    def scaled(self, position: Floats) -> Floats:
        """Uncorrelated variances, moved towards the right size by Fellner and Schall's update."""
        _, rising, falling = self.parts(self.at(position))
        with np.errstate(all="ignore"):
            ratios = np.nan_to_num(falling / rising, nan=1).clip(0.1, 1e4)
        return np.asarray(position * np.sqrt(ratios))

    def unpenalised(self, profile: Profile) -> float:
        """Minus twice the full log-likelihood at these coefficients, with the scale at its best."""
        squares = profile.squares - self.penalties.sizes(profile.logs) @ profile.coefficients**2
        count = self.observations
        return float(
            profile.precision.log_determinant + count * (1 + np.log(2 * np.pi * squares / count))
        )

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

    def parts(self, profile: Profile | None) -> tuple[float, Floats, Floats]:
        """The criterion, with the gradients of its determinants and of minus its sum of squares."""
        if profile is None:
            return np.inf, np.zeros(self.variances.count), np.zeros(self.variances.count)
        groupings, gradient = self.variances.groupings, self.variances.gradient
        value = profile.precision.log_determinant
        value += self.df * (1 + np.log(2 * np.pi * profile.squares / self.df))
        rising = gradient(profile.precision.gradient())
        both = (profile.residuals, profile.modes)
        if len(own := np.flatnonzero(self.penalties.integrated)):
            root = inverse(forced_cholesky(profile.information[np.ix_(own, own)]))
            sizes = self.penalties.sizes(profile.logs)[self.penalties.penalised]
            value -= 2 * np.log(root.diagonal()).sum() + np.log(sizes).sum()
            rising -= 2 * gradient(groupings.outer(*(part[:, own] @ root for part in both)))
        falling = gradient(groupings.outer(*(part @ profile.mix for part in both)))
        return float(value), rising, 2 * self.df / profile.squares * falling
