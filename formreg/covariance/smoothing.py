"""What penalties leave of a fit's degrees of freedom."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from formreg.numerics.arrays import Floats, Ints, Mask


@dataclass(frozen=True)
class Smoothing:
    """The penalties of a fit with smooths.

    Attributes
    ----------
    penalties : (columns,) array
        What each adds to the diagonal of the information.
    root : (parameters, rank) array
        A root of the inverse of that penalised information. Any ancillary parameters come last.
    """

    penalties: Floats
    root: Floats

    @cached_property
    def edf(self) -> Floats:
        """Each column's effective degrees of freedom, which are 1 if it has no penalty."""
        return np.asarray(self._kept - self._prior_shares.diagonal()).clip(0)

    @property
    def test_df(self) -> Floats:
        """Those of the fit with its bias corrected, which Wood's test takes."""
        return np.asarray(self._kept - (self._prior_shares**2).sum(axis=1)).clip(0)

    @property
    def shrunk(self) -> float:
        """The degrees of freedom that the penalties take away."""
        return float(self._prior_shares.trace())

    def information(self, columns: Ints) -> Floats:
        """That of some columns which are not aliased, without the penalties."""
        halves = self._in_root(self.root, np.eye(len(self.root))[:, columns])
        return np.asarray(halves.T @ halves - np.diag(self.penalties[columns]))

    def bias(self, root: Floats) -> Floats:
        """The part of the covariance that allows for smoothing, as a meat for another root.

        A sandwich measures only how the estimates vary. Bands that cover need their bias too.
        """
        scaled = self.root[: len(self.penalties)].T * np.sqrt(self.penalties)
        halves = self._in_root(root, self.root @ scaled)
        return np.asarray(halves @ halves.T)

    @property
    def _kept(self) -> Mask:
        return np.asarray(self.root[: len(self.penalties)].any(axis=1))

    @cached_property
    def _prior_shares(self) -> Floats:
        """The covariance relative to the prior's, if the ancillary parameters were known."""
        own, others = np.split(self.root, [len(self.penalties)])
        axes = np.linalg.qr(others.T)[0]
        scaled = (own - own @ axes @ axes.T) * np.sqrt(self.penalties)[:, None]
        return np.asarray(scaled @ scaled.T)

    @staticmethod
    def _in_root(root: Floats, changes: Floats) -> Floats:
        """Changes of the parameters in the coordinates of a root."""
        sizes = np.linalg.norm(root, axis=1, keepdims=True)
        kept = sizes[:, 0] > 0
        return np.asarray(np.linalg.solve(root[kept] / sizes[kept], changes[kept] / sizes[kept]))
