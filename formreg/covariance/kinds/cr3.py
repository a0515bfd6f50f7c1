"""CR3, which sums the squared changes that leaving out each cluster makes to the estimates."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from formreg.covariance.kinds.cluster_information import ClusterInformation
from formreg.covariance.kinds.working import fitted_exactly
from formreg.covariance.meat import Meat
from formreg.covariance.scores import (
    Cluster,
    Scores,
)
from formreg.numerics.arrays import Floats


def cr3_meat(scores: Scores, plain: Meat) -> Meat:
    """As in `clubSandwich`, there is no factor (G − 1) / G."""
    if scores.working is None or scores.whole_groups:
        information = ClusterInformation.of(scores, scores.rows.sample.groups[0])
        return replace(plain, matrix=information.jackknife()[0])
    clusters, to_root = scores.working(scores, True)
    changes = np.array([_change(cluster) for cluster in clusters]) @ to_root
    exact = fitted_exactly(clusters, to_root) if scores.absorbed else None
    return replace(plain, matrix=changes.T @ changes, fitted_exactly=exact)


def _change(cluster: Cluster) -> Floats:
    """X′(I − XX′)⁻¹e. A direction of leverage 1 has no residual, so it adds nothing."""
    left, sizes, right = np.linalg.svd(cluster.columns, full_matrices=False)
    complement = 1 - sizes**2
    factors = sizes / np.where(complement < 1e-9, np.inf, complement)
    return np.asarray((cluster.residuals @ left * factors) @ right)
