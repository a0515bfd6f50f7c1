"""Least squares as a loss, for the passes that treat every family alike."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from formreg.numerics.arrays import Array, Floats


@dataclass(frozen=True)
class Squared:
    """Half the squared error."""

    outputs: int = 1

    def derivatives(
        self, scores: Floats, y: Array, curvature: bool
    ) -> tuple[Floats, Floats, list[Floats]]:
        misses = scores - y
        return misses[0] ** 2 / 2, misses, [np.ones(len(y))] if curvature else []
