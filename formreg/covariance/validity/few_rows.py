"""The degrees of freedom of a default sandwich, for the coefficients that few rows inform.

With s for each row's share of a variance, the effective number of rows is (Σs)² / Σs².
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from formreg.covariance.between_groups import BetweenGroups
from formreg.covariance.covariance import Covariance
from formreg.covariance.scores import (
    Differentiate,
    Scores,
    row_information,
)
from formreg.covariance.validity.effective_clusters import expected_level, most_level
from formreg.numerics.arrays import Floats, ratio, weighted
from formreg.numerics.rows import Batch

SPENT = 1.5  # one df goes on the estimate, and the rest makes up for residuals that are too small
METHOD = "Few rows inform some estimates, so their tests use t, on their own degrees of freedom."


def for_few_rows(scores: Scores, covariance: Covariance, growing: bool) -> Covariance:
    """The same errors, with t wherever the plain test would not hold.

    If `growing`, a row's dispersion is taken to be in proportion to its information.
    """
    counts = np.tile(_effective_rows(scores, growing), scores.family.outputs)
    wanted = ~(covariance.undefined | covariance.withholds(covariance.root))[: len(counts)]
    wanted = scores.unpenalised(wanted)
    left = np.maximum(counts - 1, 1)
    few = wanted & (expected_level(1, left, left / (left + 1), covariance.df) > most_level(1))
    if not few.any():
        return covariance
    axes = tuple(r[:, None] / np.linalg.norm(r) for r in covariance.root[: len(counts)][few])
    degrees = BetweenGroups(axes, np.maximum(counts[few] - SPENT, 1))
    method = f"{covariance.method} {METHOD}"
    return replace(covariance, df=scores.df_resid, satterthwaite=degrees, method=method)


def _effective_rows(scores: Scores, growing: bool) -> Floats:
    """For each column. Without one leverage for each row, it goes by the design and the weights."""
    basis = scores.basis
    derivatives, rows, to_raw = None, basis.to_params, basis.coefficients(np.eye(basis.rank))
    if scores.has_leverages:
        derivatives, rows, to_raw = scores.derivatives, scores.root, scores.to_root
    directions = to_raw @ rows.T / np.linalg.norm(rows, axis=1).clip(1e-300)
    sums = scores.reduce(partial(_share_sums, derivatives, directions, growing))
    return np.asarray(ratio(sums[0] ** 2, sums[1]))


def _share_sums(
    derivatives: Differentiate | None, directions: Floats, growing: bool, batch: Batch
) -> Floats:
    information = weighted(np.ones(batch.x.rows), batch.precisions)
    if derivatives is not None:
        hessian = row_information(derivatives, batch)
        information = information * np.abs(hessian)
    variances = weighted(information, information if growing else batch.precisions)
    shares = batch.x.by_row(directions).T ** 2 * variances
    return np.array([weighted(shares**power, batch.counts).sum(axis=1) for power in (1, 2)])
