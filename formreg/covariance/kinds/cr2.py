"""CR2, Bell and McCaffrey's clustered covariance, as `clubSandwich` has it.

Each cluster's residuals are stretched so that the covariance is unbiased under a working model.
That model has independent errors: of equal variance for `lm`, and of the family's for `glm`.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from formreg.base.errors import DataError
from formreg.covariance.cluster_moments import Moments
from formreg.covariance.kinds.working import fitted_exactly
from formreg.covariance.meat import Meat
from formreg.covariance.scores import (
    Cluster,
    Scores,
)
from formreg.numerics.arrays import Floats

MOST_MOMENTS = 50_000_000  # clusters × coefficients², which the degrees of freedom keep
MOST_ROWS = 4000  # of a cluster that needs a rows × rows eigendecomposition
INSTEAD = 'Use cov_type="cluster", which chooses a method that can be had.'


def cr2_meat(scores: Scores, plain: Meat, equal_variances: bool) -> Meat:
    """With `equal_variances`, the working model ignores the weights."""
    condensed = scores.family.quadratic and scores.rows.sample.choice.precisions is None
    if not condensed:
        scores.rows.sample.frame('cov_type="CR2", with weights or in a model that is not linear,')
    if plain.clusters[0] * len(plain.matrix) ** 2 > MOST_MOMENTS:
        raise DataError(
            f"CR2 needs too much memory for {plain.clusters[0]:,} clusters and "
            f"{len(plain.matrix):,} coefficients. {INSTEAD}"
        )
    assert scores.working is not None
    clusters, to_root = scores.working(scores, condensed)
    models = [_working_model(cluster, equal_variances) for cluster in clusters]
    # The working residuals have the covariance Φ + Z · middle · Z′, where Φ is that of the errors.
    identity, prior = np.eye(len(to_root)), scores.prior
    middle, spans = -identity, [cluster.columns for cluster in clusters]
    if equal_variances and scores.rows.sample.choice.precisions is not None:
        scaled = [x * phi[:, None] for x, (_, phi) in zip(spans, models, strict=True)]
        prior = prior * scores.rows.weight / scores.rows.tally.observations
        total = sum(x.T @ y for x, y in zip(spans, scaled, strict=True)) + prior
        middle = np.block([[total, -identity], [-identity, 0 * identity]])
        spans = [np.hstack(pair) for pair in zip(spans, scaled, strict=True)]
    sums, own, loadings = [], [], []
    for cluster, (theta, phi), span in zip(clusters, models, spans, strict=True):
        adjusted = _adjusted(cluster.columns @ to_root, theta, phi, span, middle)
        sums.append(cluster.residuals @ adjusted)
        loadings.append(loading := span.T @ adjusted)
        own.append((adjusted.T * phi) @ adjusted + loading.T @ middle @ loading)
    smallest = min(cluster.size for cluster in clusters)
    return replace(
        plain,
        matrix=np.transpose(sums) @ sums,
        satterthwaite=Moments.of(
            np.array(own), np.array(loadings), middle, smallest, prior
        ).pooled(),
        fitted_exactly=fitted_exactly(clusters, to_root) if scores.absorbed else None,
    )


def _working_model(cluster: Cluster, equal_variances: bool) -> tuple[Floats, Floats]:
    """Θ and Φ: the variance of each error, and that of the error times the root of its weight."""
    ones = np.ones(len(cluster.residuals))
    if cluster.variances is None or cluster.precisions is None:  # as in plain least squares
        return ones, ones
    if equal_variances:
        return ones, cluster.precisions
    return cluster.variances / cluster.precisions, ones


def _adjusted(columns: Floats, theta: Floats, phi: Floats, span: Floats, middle: Floats) -> Floats:
    """T (T S T)^−½ Φ^½ X, where S is the covariance of the working residuals and T = Θ Φ^−½."""
    scale = (theta / np.sqrt(phi))[:, None]
    span, columns = scale * span, np.sqrt(phi)[:, None] * columns
    if theta.min() == theta.max():  # then all happens in the span, which has few columns
        axes, span = np.linalg.qr(span)
        return np.asarray(
            scale * axes @ _inverse_root(theta[: len(span)], span, middle, axes.T @ columns)
        )
    if len(theta) > MOST_ROWS:
        raise DataError(
            f"CR2 for this model takes clusters of up to {MOST_ROWS:,} rows, and one has "
            f"{len(theta):,}. {INSTEAD}"
        )
    return np.asarray(scale * _inverse_root(theta, span, middle, columns))


def _inverse_root(theta: Floats, span: Floats, middle: Floats, columns: Floats) -> Floats:
    """(Θ² + Z · middle · Z′)^−½ times the columns, without the directions of no variance."""
    values, vectors = np.linalg.eigh(np.diag(theta**2) + span @ middle @ span.T)
    kept = values > 1e-12 * max(values[-1], theta.max() ** 2)
    return np.asarray(vectors[:, kept] / np.sqrt(values[kept]) @ (vectors[:, kept].T @ columns))
