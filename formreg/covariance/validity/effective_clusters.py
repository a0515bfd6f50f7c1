"""How many clusters each coefficient rests on, and how often its plain test would then reject.

With s for each cluster's share of a variance, the effective number of clusters is (Σs)² / Σs².
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from formreg.covariance.cluster_moments import Moments
from formreg.covariance.covariance import Covariance
from formreg.covariance.kinds.cluster_information import ClusterInformation
from formreg.covariance.scores import (
    Differentiate,
    Scores,
    row_information,
)
from formreg.data.sample import Piece
from formreg.numerics.arrays import Floats, Ints, Mask, ratio, weighted
from formreg.numerics.blocks import Cells
from formreg.numerics.rows import Batch
from formreg.numerics.threads import in_threads

MANY_CLUSTERS = 50
SCREENED_ROWS = 24_000
BUCKETS = 1024  # joining clusters only lowers their effective number, so a screen may do that


def most_level(clusters: int, size: int = 1) -> float:
    """How often a 5% test of `size` restrictions may reject the truth before it is given up.

    With many clusters the plain tests are the custom, so they are given more room.
    """
    return 0.075 if clusters < MANY_CLUSTERS else 0.08 if size == 1 else 0.1


def expected_level(size: int, df: Any, bias: Any, df_denom: float | None) -> Any:
    """How often a 5% test of `size` restrictions, by F or else chi-squared, rejects the truth.

    Its covariance has `df` degrees of freedom, and a mean of `bias` times the true one.
    """
    critical = special.chdtri(size, 0.05) / size
    critical = critical if df_denom is None else special.fdtri(size, df_denom, 0.95)
    left = np.maximum(df - size + 1, 1e-6)
    return special.fdtrc(size, left, critical * bias * left / np.maximum(df, left))


def coefficient_levels(
    information: ClusterInformation, moments: Moments, roots: Floats, df_denom: float | None
) -> Floats:
    """The `expected_level` of the plain test of each of these combinations."""
    roots = roots / np.linalg.norm(roots, axis=1, keepdims=True)
    shares = (roots @ information.shares * roots).sum(axis=2)
    df = moments.each(roots) * _effective(shares, information.weights) / _effective(shares)
    return np.asarray(expected_level(1, df, (roots @ moments.mean * roots).sum(axis=1), df_denom))


def joint_correction(
    covariance: Covariance, axes: Floats, df_denom: float | None
) -> tuple[float, float] | None:
    """If the plain test along these columns would not hold, Hotelling's factor on F, and its df."""
    degrees, size = covariance.plain_degrees or covariance.overall, axes.shape[1]
    if degrees is None or size < 2:
        return None
    wishart = degrees.wishart(axes.T)
    most = most_level(min(covariance.clusters), size)
    return None if expected_level(size, *wishart, df_denom) <= most else wishart.hotelling(size)


def resting_on_fewer(scores: Scores, column: str, least: float, wanted: Mask) -> Mask:
    """Which of the wanted columns may rest on fewer effective clusters than `least`.

    It is a quick screen. A subsample has fewer effective clusters than all the rows, so a column
    that passes there needs no further look.
    """
    basis, flags = scores.basis, wanted.copy()
    derivatives, scale = (
        None,
        1 / np.sqrt(scores.rows.weight),
    )  # without one leverage, go by the design
    rows, to_raw = basis.to_params, basis.coefficients(np.eye(basis.rank)) * scale
    if scores.has_leverages:
        derivatives, rows, to_raw = scores.derivatives, scores.root, scores.to_root
    for some in filter(None, [scores.thinned(SCREENED_ROWS), scores]):
        if not flags.any():
            break
        directions = to_raw @ (rows[flags] / np.linalg.norm(rows[flags], axis=1)[:, None]).T
        summarise = partial(_shares, derivatives, directions)
        shares, weights = some.reduce(summarise, partial(_buckets, column))
        # A subsample can miss the few rows that hold most of a column's information.
        seen = shares.sum(axis=0) * scores.rows.size / some.rows.size > 0.6
        flags[flags] = ~(seen & (_effective(shares, weights) >= least))
    return flags


def _effective(shares: Floats, weights: Floats | None = None) -> Floats:
    """For (clusters, combinations) shares, the effective number behind each combination.

    With the clusters' `weights`, it is the smaller of that and of the number if the rows of a
    cluster moved together, in which case large clusters count for more.
    """
    count = np.asarray(ratio(shares.sum(axis=0) ** 2, (shares**2).sum(axis=0)))
    return count if weights is None else np.minimum(count, _effective(shares * weights[:, None]))


def _buckets(column: str, piece: Piece) -> Ints:
    labels = piece.column(column).labels()
    hashes = pd.util.hash_pandas_object(labels.levels, index=False).to_numpy()
    return np.asarray((hashes % BUCKETS).astype(np.intp)[labels.values])


def _shares(
    derivatives: Differentiate | None, directions: Floats, batch: Batch
) -> tuple[Floats, Floats]:
    weights = batch.weights
    if derivatives is not None:
        weights = weighted(row_information(derivatives, batch), weights)
    members = Cells(batch.tags, BUCKETS)
    summing = members.transposed(weights)

    def of_part(part: Floats) -> Floats:
        values = batch.x.by_row(np.ascontiguousarray(part))
        return np.asarray(summing @ np.square(values, out=values))

    # A few columns at a time stay in the cache.
    parts = np.array_split(directions, directions.shape[1] // 12 + 1, axis=1)
    return np.hstack(list(in_threads(of_part, parts))), members.sums(batch.weights)
