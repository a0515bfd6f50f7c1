"""What Kenward and Roger's method needs of a linear mixed model, from its sums alone.

The rows' covariance V moves by Z E Z′ with each entry of a term's covariance, and by V itself with
the scale. So all follows from A = Z′V⁻¹Z and B = Z′V⁻¹X, and nothing is as long as the rows.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from formreg.base.errors import DataError
from formreg.models.mixed.latent.linear_mixed import LinearMixed, Profile
from formreg.models.mixed.latent.random_effects import Information, Precision
from formreg.numerics.arrays import Floats, Ints

MOST_ENTRIES = 5e7  # all the effects, times the most that are tied together
AT_ONCE = 2**22  # entries in memory


def changes_of(model: LinearMixed, profile: Profile, position: Floats) -> tuple[Floats, Floats]:
    """The `changes` of the coefficients' covariance, by the expected information, and their Q."""
    precision, directions = profile.precision, list(_directions(model, position))
    b = profile.residuals[:, :-1] @ profile.root
    moved = np.array([precision.groupings.times(own, b) for own in directions])
    first, through = b.T @ moved, np.array([_times_a(precision, own) for own in moved])
    single, double = _traces(precision, directions)
    double += _inner(first, first) - 2 * _inner(moved, through)
    single -= first.trace(axis1=1, axis2=2)
    root = _inverse_root(np.block([[double, single[:, None]], [single, model.df]]) / 2)
    # A change of scale alone widens nothing: it adds as much to Q as to the squared changes.
    own, moved, through = (np.tensordot(root[:-1].T, part, 1) for part in (first, moved, through))
    changes = own + root[-1, :, None, None] * np.eye(b.shape[1])
    second = moved.swapaxes(1, 2) @ through - own @ own + changes @ changes
    return changes, second.sum(axis=0)


def _directions(model: LinearMixed, position: Floats) -> Iterator[list[Floats]]:
    """Each E, as a matrix for each grouping. To keep digits, all are about equally well known."""
    variances, groupings = model.variances, model.variances.groupings
    noise = variances.identity() * np.sqrt(variances.counts() / model.observations)
    factors = variances.factors(variances.positive(position) + noise)
    for owner, own in variances.places:
        axes = factors[owner][:, own].T
        for i, j in zip(*np.tril_indices(len(axes)), strict=True):
            direction = [np.zeros((width, width)) for width in groupings.widths]
            direction[owner] = np.outer(axes[i], axes[j]) + np.outer(axes[j], axes[i])
            yield direction


def _times_a(precision: Precision, effects: Floats) -> Floats:
    information, factors, times = (
        precision.information,
        precision.factors,
        precision.groupings.times,
    )
    plain = information.times(effects)
    modes = precision.solve(times([factor.T for factor in factors], plain))
    return plain - information.times(times(factors, modes))


def _traces(precision: Precision, directions: list[list[Floats]]) -> tuple[Floats, Floats]:
    """That of each A E, and that of the product of each two.

    A has no entry between components, so one column serves for an effect of every component.
    """
    places, count = _places_in_components(precision.information), len(directions)
    if len(places) * (largest := places.max() + 1) > MOST_ENTRIES:
        raise DataError(
            f'df="kenward-roger" would take too long: the groups tie {largest:,} of the '
            f'{len(places):,} random effects together. Use df="satterthwaite".'
        )
    single, double = np.zeros(count), np.zeros((count, count))
    moves = [partial(precision.groupings.times, own) for own in directions]
    for start in range(0, largest, step := max(AT_ONCE // (count * len(places)), 1)):
        columns = 1.0 * (places[:, None] == np.arange(start, min(start + step, largest)))
        solved = _times_a(precision, columns)
        left = np.array([move(solved) for move in moves])
        single += _inner(left, columns[None])[:, 0]
        double += _inner(left, np.array([_times_a(precision, move(columns)) for move in moves]))
    return single, double


def _places_in_components(information: Information) -> Ints:
    """Each effect's number among those that shared groups and rows tie it to."""
    groupings = information.groupings
    effects = np.arange(groupings.starts[-1])
    parts = groupings.split(effects)
    edges = [np.array([effects, np.concatenate([np.tile(own[0], len(own)) for own in parts])])]
    if groupings.others:
        down, across = sparse.vstack([information.links, information.among]).nonzero()
        edges.append(
            np.array([np.r_[groupings.first, groupings.rest][down], groupings.rest[across]])
        )
    ends = np.hstack(edges).astype(np.int32)
    graph = sparse.csr_matrix((np.ones(ends.shape[1]), tuple(ends)), (len(effects),) * 2)
    components = csgraph.connected_components(graph, directed=False)[1]
    order, places = np.argsort(components, kind="stable"), np.empty_like(effects)
    places[order] = effects - np.searchsorted(components[order], components[order])
    return places


def _inner(left: Floats, right: Floats) -> Floats:
    return np.tensordot(left, right, ([1, 2], [1, 2]))


def _inverse_root(information: Floats) -> Floats:
    """A direction that the design cannot tell changes no error, and is left out."""
    sizes = np.sqrt(information.diagonal().clip(1e-3))
    values, axes = np.linalg.eigh(information / np.outer(sizes, sizes))
    return np.asarray(axes[:, values > 1e-9] / np.sqrt(values[values > 1e-9]) / sizes[:, None])
