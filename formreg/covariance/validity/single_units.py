"""Withhold the robust errors of what rests on a single cluster or row.

The model fits such a unit exactly, so it leaves no residual from which to estimate its variance.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy import linalg

from formreg.base.errors import DataWarning, Note
from formreg.covariance.absorbed import in_one_cluster
from formreg.covariance.covariance import Covariance
from formreg.covariance.meat import Meat
from formreg.covariance.scores import (
    Differentiate,
    Scores,
    row_information,
)
from formreg.data.groups import Grouping
from formreg.numerics.arrays import Floats, Mask, weighted
from formreg.numerics.matrix.triangles import cholesky
from formreg.numerics.newton.objective import Products, hessian_sums
from formreg.numerics.rows import Batch

SINGULAR = 1e-9  # an eigenvalue of a whitened meat, relative to the largest, that counts as zero
FEW_ROWS = 9.5  # fewer rows than this can leave no residuals by chance
OWN_DUMMIES = "The clusters' own dummies, and what depends on them, have no clustered errors."


def without_single_units(scores: Scores, covariance: Covariance, meat: Meat) -> Covariance:
    """The covariance, with no errors for what loads on a direction that one unit alone informs."""
    found = [] if meat.fitted_exactly is None else [meat.fitted_exactly]
    for way, plain in enumerate([] if found else meat.plain or [meat.matrix]):
        found.append(_unmeasured(scores, covariance, way, plain + covariance.bias))
    cause = f"What rests on one {covariance.unit} has no standard error."
    return covariance.withholding(cause, np.hstack(found)) if np.hstack(found).size else covariance


def single_unit_notes(scores: Scores, covariance: Covariance, known: Mask) -> list[Note]:
    """Name the coefficients with no error, apart from those `known` and the clusters' dummies."""
    flags = covariance.withholds(covariance.root) & ~(covariance.undefined | known)
    if not (flags := flags & ~own_dummies(scores, covariance)).any():
        return []
    unit = covariance.unit
    text = (
        f"There is no robust standard error for {scores.named(flags)}, so the tests and "
        f"intervals are NaN. Each rests on one {unit} that the model fits exactly, as with a dummy "
        f"or a treatment for that {unit} alone. The other errors hold."
    )
    return [Note(DataWarning, text)]


def own_dummies(scores: Scores, covariance: Covariance) -> Mask:
    """A dummy for every cluster is a usual way to write fixed effects, and needs no warning."""
    layout, flags = scores.rows.design.layout, covariance.withholds(covariance.root)
    own, size = np.zeros_like(flags), scores.size
    withheld, by_output = (v[:size].reshape(scores.family.outputs, -1) for v in (flags, own))
    for span in layout.terms.values() if covariance.clusters else ():
        if len(span) >= max(min(covariance.clusters) - 1, 2) and withheld[:, span].mean() > 0.5:
            by_output[:, [*span, *layout.terms.get((), ())]] = True
    return own & (~own & ~covariance.undefined).any()  # unless the model is nothing else


def _unmeasured(scores: Scores, covariance: Covariance, way: int, meat: Floats) -> Floats:
    """The combinations of columns that are zero outside one unit, in the root's coordinates.

    The scores are orthogonal to such a combination, so the meat is singular along it.
    """
    if not covariance.clusters:
        found = _null_space(meat, meat.diagonal().max())
        return _of_few_rows(scores, found) if found.size and scores.has_leverages else found
    found = _null_space(meat, max(meat.diagonal().max(), SINGULAR * covariance.scale))
    if (
        found.size or not scores.balanced
    ):  # it is also singular where columns outnumber their clusters
        found = _within_one_cluster(scores, way)
    if scores.absorbed and not scores.auxiliary:
        # Absorbing a factor spreads such a column over all the rows.
        kept = ~covariance.undefined
        if (flags := in_one_cluster(scores, way)[kept]).any():
            columns = np.linalg.inv(covariance.root[kept])[:, flags]
            found = linalg.orth(np.hstack([found, columns / np.linalg.norm(columns, axis=0)]), 1e-6)
    return found


def _of_few_rows(scores: Scores, directions: Floats) -> Floats:
    """Those of these directions that few rows inform.

    Many rows with no residuals are a finding, as when nobody is treated unless they are invited.
    """
    parts = (scores.derivatives, scores.to_root @ directions)
    leverages, axes = np.linalg.eigh(scores.reduce(partial(_leverage_sums, *parts)))
    return np.asarray(directions @ axes[:, leverages > 1 / FEW_ROWS])


def _leverage_sums(derivatives: Differentiate, directions: Floats, batch: Batch) -> Floats:
    """The information along the directions, with each row's weighted by its own leverage."""
    hessian = row_information(derivatives, batch)
    values = batch.x.times(directions)
    leverages = weighted(hessian * (values**2).sum(axis=0), batch.precisions)
    return np.asarray(values * weighted(hessian * leverages, batch.weights) @ values.T)


def _null_space(matrix: Floats, size: float) -> Floats:
    least = SINGULAR * size
    if cholesky(matrix - least * np.eye(len(matrix))) is not None:
        return np.empty((len(matrix), 0))
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray(vectors[:, values <= least])


def _within_one_cluster(scores: Scores, way: int) -> Floats:
    """The whitened combinations of columns that are zero outside a single cluster.

    Give each cluster its own number r, and let M(r) be the whitened information with the rows
    weighted by r. Then M(r²) − M(r)² is a variance of r, which is zero only within a cluster.
    """
    # What spreads over several clusters in a subsample does so in all the rows, which saves a pass.
    if subsample := scores.thinned():
        moments = enumerate(_moments(subsample, way, (0, 1, 2)), 1)
        whole, first, second = (own + scores.prior / order for order, own in moments)
        if not _null_space(np.block([[whole, first], [first, second]]), 1.0).size:
            return np.empty((len(whole), 0))
    first, second = _moments(scores, way, (1, 2))
    # A penalty belongs to no cluster, so it counts as spread evenly over them all.
    first, second = first + scores.prior / 2, second + scores.prior / 3
    return _null_space(second - first @ first, 1.0)


def _moments(scores: Scores, way: int, powers: Sequence[int]) -> list[Floats]:
    """M(r) for these powers of r."""
    sample = scores.rows.sample
    grouping = Grouping.of(sample, sample.groups[way])
    count = len(grouping.labels)
    summarise = partial(_numbered_sums, scores.derivatives, count, powers)
    return [scores.whitened(products) for products in scores.reduce(summarise, tag=grouping.codes)]


def _numbered_sums(
    derivatives: Differentiate, count: int, powers: Sequence[int], batch: Batch
) -> tuple[Products, ...]:
    found = derivatives(batch, True)
    numbers = (weighted((batch.tags / count) ** power, batch.weights) for power in powers)
    return tuple(hessian_sums(found, batch.x, values) for values in numbers)
