"""The normal likelihood of repeated measures, with the coefficients profiled out.

A covariance is inverted once for each pattern of visits. In the sums below, i is a subject, k a
pattern, a to d are visits, p and r coefficients, and j and l parameters of the covariance.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from formreg.models.repeated.structures import Structure
from formreg.models.repeated.subjects import Subjects
from formreg.numerics.arrays import Floats
from formreg.numerics.blocks import Cells
from formreg.numerics.matrix.triangles import cholesky, inverse
from formreg.numerics.newton.objective import Point

# NumPy orders the products by their cost, which differs for many visits and for many parameters.
_summed = partial(np.einsum, optimize=("optimal", 10**9))


class Profile(NamedTuple):
    """The fit at one covariance V.

    Attributes
    ----------
    loss : float
        Minus the log-likelihood, without its constant.
    root : array
        A root of the coefficients' covariance.
    inverses : (patterns, visits, visits) array
    columns, residuals : (subjects, visits, ...) array
        V⁻¹ times X times the root, and V⁻¹ times the residuals.
    """

    loss: float
    coefficients: Floats
    root: Floats
    inverses: Floats
    columns: Floats
    residuals: Floats

    def changes(self, directions: Floats) -> Floats:
        """How the coefficients' covariance moves, relative to itself, as V moves in these ways."""
        return np.asarray(_summed("iap,jab,ibr->jpr", self.columns, directions, self.columns))


@dataclass(frozen=True)
class RepeatedNormal:
    """`table` is [X y] as `Subjects.spread` gives it."""

    subjects: Subjects
    table: Floats
    structure: Structure
    reml: bool

    def at(self, position: Floats) -> Profile | None:
        """None where that is no covariance."""
        if cholesky(covariance := self.structure.matrix(position)) is None:
            return None
        (seen, which), own = self.subjects.patterns, self.subjects.by_pattern(covariance)
        inverses = np.linalg.inv(own) * seen[:, :, None]
        solved, width = inverses[which] @ self.table, self.table.shape[2]
        if (upper := cholesky(self.table.reshape(-1, width).T @ solved.reshape(-1, width))) is None:
            return None
        root = inverse(upper[:-1, :-1])
        coefficients = root @ upper[:-1, -1]
        loss = (np.linalg.slogdet(own)[1] @ self._counts + upper[-1, -1] ** 2) / 2
        loss -= self.reml * np.log(root.diagonal()).sum()
        columns, residuals = solved[..., :-1] @ root, solved @ np.append(-coefficients, 1)
        return Profile(float(loss), coefficients, root, inverses, columns, residuals)

    @np.errstate(all="ignore")  # a trial step may overflow, and is then refused
    def __call__(self, position: Floats, _: bool) -> Point:
        """Far from the minimum the observed information misleads, and the expected one is used."""
        if (profile := self.at(position)) is None:
            return Point(position, np.inf, 0 * position, np.eye(len(position)))
        gradient, expected, observed = self.derivatives(position, profile)
        hessian = expected if cholesky(observed) is None else observed
        return Point(position, profile.loss, gradient, hessian)

    def derivatives(self, position: Floats, profile: Profile) -> tuple[Floats, Floats, Floats]:
        """The gradient, the expected information and the observed one."""
        slopes, residuals, columns = (
            self.structure.slopes(position),
            profile.residuals,
            profile.columns,
        )
        met = self._by_pattern(residuals[:, :, None] * residuals[:, None])
        left = profile.inverses * self._counts[:, None, None]
        fitted = self._by_pattern(columns @ columns.swapaxes(1, 2)) if self.reml else 0 * left
        in_matrix = (left - fitted - met).sum(axis=0) / 2
        traces = partial(_summed, "kab,jbc,kcd,lda->jl", profile.inverses, slopes)
        expected = traces(left / 2 - fitted, slopes)
        if self.reml:
            changes = profile.changes(slopes).reshape(len(slopes), -1)
            expected += changes @ changes.T / 2
        pulls = _summed("iap,jab,ib->jp", columns, slopes, residuals)
        observed = traces(met, slopes) - pulls @ pulls.T - expected
        observed += self.structure.bends(position, in_matrix)
        return np.tensordot(slopes, in_matrix), expected, observed

    def second_changes(self, profile: Profile, directions: Floats) -> Floats:
        """Kenward and Roger's Q, summed over these independent directions of V."""
        middles = _summed("jab,kbc,jcd->kad", directions, profile.inverses, directions)
        moved = middles[self.subjects.patterns[1]] @ profile.columns
        return np.tensordot(profile.columns, moved, ([0, 1], [0, 1]))

    def start(self) -> Floats:
        """From the moments of y, with the correlations shrunk until they are possible."""
        seen, y = self.subjects.patterns[0], self.table[..., -1]
        pairs, owners = seen.T * self._counts @ seen, self.structure.owners
        self.structure.correlation.check(pairs)
        variances = owners @ (y**2).sum(axis=0) / (owners @ pairs.diagonal())
        sizes = np.sqrt(variances.clip(1e-8 * variances.max()))
        y = y / (sizes @ owners)
        values = self.structure.correlation.nearest(y.T @ y, pairs).clip(-0.99, 0.99)
        while np.linalg.eigvalsh(self.structure.correlation.matrix(values))[0] < 0.01:
            values = 0.9 * values
        return np.append(np.log(sizes), values)

    @cached_property
    def _counts(self) -> Floats:
        return np.bincount(self.subjects.patterns[1]).astype(float)

    def _by_pattern(self, matrices: Floats) -> Floats:
        members = Cells(self.subjects.patterns[1], len(self._counts)).transposed(None)
        sums = members @ matrices.reshape(len(matrices), -1)
        return np.asarray(sums.reshape(-1, *matrices.shape[1:]))
