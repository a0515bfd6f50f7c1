"""How uncertain a mixed model's variances are, which a mean over its random effects depends on."""

from __future__ import annotations

import numpy as np

from formreg.design.design import Design
from formreg.models.mixed.latent.variances import Minimum, Variances
from formreg.numerics.arrays import Floats
from formreg.numerics.matrix.triangles import forced_cholesky, inverse


def variance_root(design: Design, variances: Variances, best: Minimum, fixed: Floats) -> Floats:
    """A root of the covariance of the entries of the terms' covariances.

    `fixed` has the coefficients' rows of the minimum's root. The first columns go with those of
    the coefficients' own triangular root, and the rest are independent of the coefficients.
    """

    def entries(position: Floats) -> Floats:
        terms = zip(design.groups, variances.whiteners, variances.roots(position), strict=True)
        halves = (groups.layout.coding.unshifted(t @ s) for groups, t, s in terms)
        return np.concatenate([(half @ half.T).ravel() for half in halves])

    # The entries are quadratic in the position, so these differences are exact.
    steps = [entries(best.position + step) - entries(best.position - step) for step in best.root.T]
    root, axes = np.transpose(steps) / 2, fixed.T @ inverse(forced_cholesky(fixed @ fixed.T))
    return np.asarray(np.c_[root @ axes, root - root @ axes @ axes.T])
