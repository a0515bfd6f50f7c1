"""CR3, which sums the squared changes that leaving out each cluster makes to the estimates."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from formreg.covariance.kinds.working import Cluster, fitted_exactly, working_clusters
from formreg.covariance.meat import Meat
from formreg.covariance.solution import Solution
from formreg.numerics.arrays import Floats


def cr3_meat(solution: Solution, plain: Meat) -> Meat:
    """As in `clubSandwich`, there is no factor (G − 1) / G."""
    clusters, to_root = working_clusters(solution, condensed=True)
    changes = np.array([_change(cluster) for cluster in clusters]) @ to_root
    exact = fitted_exactly(clusters, to_root) if solution.absorbed else None
    return replace(plain, matrix=changes.T @ changes, fitted_exactly=exact)


def _change(cluster: Cluster) -> Floats:
    """X′(I − XX′)⁻¹e. A direction of leverage 1 has no residual, so it adds nothing."""
    left, sizes, right = np.linalg.svd(cluster.columns, full_matrices=False)
    complement = 1 - sizes**2
    factors = sizes / np.where(complement < 1e-9, np.inf, complement)
    return np.asarray((cluster.residuals @ left * factors) @ right)
