"""CR3, which sums the squared changes that leaving out each cluster makes to the estimates."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from formreg.covariance.clusters import cluster_meat
from formreg.covariance.meat import Meat
from formreg.covariance.solution import Solution
from formreg.covariance.working import Cluster, working_clusters
from formreg.numerics.arrays import Floats


def cr3_meat(solution: Solution) -> Meat:
    """As in `clubSandwich`, there is no factor (G − 1) / G."""
    plain = cluster_meat(solution)
    clusters, to_root = working_clusters(solution, condensed=True)
    changes = np.array([_change(cluster) for cluster in clusters]) @ to_root
    return replace(plain, matrix=changes.T @ changes)


def _change(cluster: Cluster) -> Floats:
    """X′(I − XX′)⁻¹e. A direction of leverage 1 has no residual, so it adds nothing."""
    left, sizes, right = np.linalg.svd(cluster.columns, full_matrices=False)
    complement = 1 - sizes**2
    factors = sizes / np.where(complement < 1e-9, np.inf, complement)
    return np.asarray((cluster.residuals @ left * factors) @ right)
