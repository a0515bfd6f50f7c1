"""The losses of robust regression, as functions of a residual over the scale."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from formreg.numerics.arrays import Floats


@runtime_checkable
class Norm(Protocol):
    """A loss whose derivative is ψ. The names are those of statsmodels, so that its norms serve."""

    def weights(self, z: Floats) -> Floats:
        """ψ(z) / z."""

    def psi_deriv(self, z: Floats) -> Floats:
        """The derivative of ψ."""


@dataclass(frozen=True)
class Huber:
    """Squared up to `t`, and linear beyond. It is 95% efficient for normal errors."""

    t: float = 1.345

    def weights(self, z: Floats) -> Floats:
        return np.asarray(self.t / np.maximum(np.abs(z), self.t))

    def psi_deriv(self, z: Floats) -> Floats:
        return np.asarray(np.abs(z) <= self.t, float)


@dataclass(frozen=True)
class Bisquare:
    """Tukey's loss, which is level beyond `c`. It is 95% efficient for normal errors."""

    c: float = 4.685

    def weights(self, z: Floats) -> Floats:
        return np.asarray((1 - self._share(z)) ** 2)

    def psi_deriv(self, z: Floats) -> Floats:
        share = self._share(z)
        return np.asarray((1 - share) * (1 - 5 * share))

    def _share(self, z: Floats) -> Floats:
        return np.asarray(np.minimum(np.abs(z) / self.c, 1) ** 2)


NORMS: dict[str, Norm] = {"huber": Huber(), "bisquare": Bisquare()}
