"""Find the contrasts and effects that separation leaves without a finite estimate."""

from __future__ import annotations

import numpy as np

from formreg.inference.estimates import Estimates
from formreg.inference.intervals import DIVERGED
from formreg.numerics.arrays import Mask


def diverging(found: Estimates) -> Mask:
    """The values that grow with the diverging coefficients. Their errors grow much faster."""
    if not found.parameters.diverging.any():
        return np.zeros(len(found.values), bool)
    errors = np.linalg.norm(found.roots, axis=1)
    return np.asarray(errors > DIVERGED * np.maximum(np.abs(found.values), 1))
