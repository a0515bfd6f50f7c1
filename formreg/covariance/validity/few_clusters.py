"""What cov_type="cluster" does where the clusters are too few or too uneven for its plain tests."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from formreg.base.errors import DataError
from formreg.covariance.choice import CovarianceChoice, cluster_factor, from_meat
from formreg.covariance.cluster_moments import ClusterDegrees, OneWishart, TwoWayDegrees
from formreg.covariance.covariance import Covariance
from formreg.covariance.kinds.cluster_information import ClusterInformation
from formreg.covariance.kinds.cr2 import cr2_meat
from formreg.covariance.meat import Meat
from formreg.covariance.scores import (
    Scores,
)
from formreg.covariance.validity.effective_clusters import (
    coefficient_levels,
    most_level,
    resting_on_fewer,
)
from formreg.numerics.arrays import Mask

ENOUGH = 30  # effective clusters, with which a coefficient needs no closer look
FEWEST = 15  # the same, where a closer look cannot be afforded and the test is withheld instead
# Up to these numbers of clusters and of rows × coefficients², a close look costs little.
QUICK_CLUSTERS, QUICK_PRODUCTS = 100, 1e9
# Beyond these numbers of clusters and of clusters × coefficients², it cannot be afforded.
MOST_CLUSTERS, MOST_CELLS = 20_000, 2e7
# What a default may spend on CR2: rows × coefficients, and the sum of the clusters' rows cubed.
MOST_CR2_CELLS, MOST_CR2_CUBES = 5e7, 2e10
USUAL = 'cov_type="CR1" gives the usual ones.'
METHOD = (
    "Few clusters inform some estimates, so the errors are {}, and each test has its own degrees "
    f"of freedom. {USUAL}"
)
TOO_LARGE = (
    "Too few clusters inform it for plain clustered errors, and the fit is too large to correct "
    f"them. Join rare levels, or absorb them. {USUAL}"
)


def for_few_clusters(
    scores: Scores, plain: Covariance, meat: Meat, choice: CovarianceChoice, row_factor: bool
) -> tuple[Covariance, Meat]:
    """The plain covariance if its tests hold, and otherwise CR2 or CR3, with the meat of either."""
    count, rank = max(plain.clusters), plain.root.shape[1]
    wanted = scores.unpenalised(~(plain.undefined | plain.withholds(plain.root)))
    affordable = count <= MOST_CLUSTERS and count * rank**2 <= MOST_CELLS
    quick = count <= QUICK_CLUSTERS and scores.rows.size * rank**2 <= QUICK_PRODUCTS
    plain = replace(plain, overall=OneWishart(min(plain.clusters) - 1.0))
    if not wanted.any():
        return plain, meat
    if not (quick and affordable):
        least = ENOUGH if affordable else min(FEWEST, min(plain.clusters) / 2)
        if not (doubtful := _screened(scores, least, wanted)).any():
            return plain, meat
        if not affordable:
            return plain.without(TOO_LARGE, doubtful), meat
    ways = [ClusterInformation.of(scores, column) for column in scores.rows.sample.groups]
    factor = cluster_factor(scores, plain.clusters, row_factor)
    moments = [
        way.plain_moments(factor * scores.cluster_adjustment(len(way.sizes))) for way in ways
    ]
    levels = [
        coefficient_levels(way, own, plain.root[wanted], plain.df)
        for way, own in zip(ways, moments, strict=True)
    ]
    if not (np.array(levels) > most_level(min(plain.clusters))).any():
        return _with_degrees(scores, plain, _together(moments), wanted), meat
    kind, meat = corrected_meat(scores, ways, meat, factor, row_factor)
    covariance = from_meat(plain, scores, meat, replace(choice, kind=kind))
    method = f"{plain.method} {METHOD.format(kind)}".strip()
    return replace(covariance, method=method, overall=None), meat


def _together(ways: Sequence[ClusterDegrees]) -> ClusterDegrees:
    return TwoWayDegrees(*ways) if len(ways) == 2 else ways[0]


def _screened(scores: Scores, least: float, wanted: Mask) -> Mask:
    """The coefficients that may rest on too few clusters, of either grouping."""
    size, outputs = scores.size, scores.family.outputs
    columns = np.asarray(wanted[:size].reshape(outputs, -1).any(axis=0))
    found = [resting_on_fewer(scores, c, least, columns) for c in scores.rows.sample.groups]
    flags = np.tile(np.any(found, axis=0), outputs)
    return np.asarray(wanted & np.pad(flags, (0, len(wanted) - size)))


def _with_degrees(
    scores: Scores, plain: Covariance, degrees: ClusterDegrees, wanted: Mask
) -> Covariance:
    """The plain covariance, with what its joint tests must know."""
    slopes = wanted[: scores.size].reshape(scores.family.outputs, -1).copy()
    if not scores.auxiliary:
        slopes[:, scores.rows.design.layout.terms.get((), [])] = False
    roots = plain.root[: slopes.size][slopes.ravel()]
    overall = OneWishart(*degrees.wishart(roots)) if len(roots) else plain.overall
    return replace(plain, plain_degrees=degrees, overall=overall)


def corrected_meat(
    scores: Scores, ways: list[ClusterInformation], meat: Meat, factor: float, row_factor: bool
) -> tuple[str, Meat]:
    """CR2 where it can be had, and otherwise CR3, given the plain meat and its factor."""
    if len(ways) == 1 and _can_afford_cr2(scores, ways[0]):
        with suppress(DataError):  # it needs the rows in memory, or too many dummies
            return "CR2", cr2_meat(scores, meat, row_factor)
    matrices, moments = zip(*(way.jackknife() for way in ways), strict=True)
    # With two groupings, what they share is taken out once, as it is from the plain covariance.
    shared = factor * sum(meat.plain) - meat.matrix
    return "CR3", replace(meat, matrix=sum(matrices) - shared, satterthwaite=_together(moments))


def _can_afford_cr2(scores: Scores, information: ClusterInformation) -> bool:
    rows = scores.rows
    if scores.working is None:
        return False
    if scores.family.quadratic and rows.sample.choice.precisions is None:
        return True
    cubes = 0 if scores.family.quadratic else (information.sizes**3).sum()
    small = rows.size * scores.basis.rank <= MOST_CR2_CELLS and cubes <= MOST_CR2_CUBES
    return scores.has_leverages and small
