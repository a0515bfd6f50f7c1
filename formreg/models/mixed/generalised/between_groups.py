"""The degrees of freedom of a generalised mixed model with few groups."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import linalg

from formreg.covariance.between_groups import BetweenGroups
from formreg.covariance.covariance import Covariance
from formreg.covariance.validity.effective_clusters import expected_level, most_level
from formreg.models.mixed.latent.laplace import GeneralisedMixed
from formreg.models.mixed.latent.random_columns import RandomColumns
from formreg.numerics.arrays import Floats
from formreg.numerics.blocks import Cells

BETWEEN = 0.9  # the share of a column's squares between groups, above which they set its df
METHOD = "With few groups, what varies between them is tested by t."


def with_group_degrees(
    covariance: Covariance,
    model: GeneralisedMixed,
    root: Floats,
    use_t: bool | None,
    df_resid: float,
) -> Covariance:
    """The covariance, with t in the place of z if that was asked for or the groups are few.

    `root` is the covariance's, in the model's coordinates.
    """
    axes, degrees = [], []
    for place, grouping in _by_part(model.columns) if use_t is not False else ():
        count = grouping[0].size
        if not use_t and count > 50 * len(root):  # no model could leave so many groups few df
            continue
        own = np.eye(len(root))[:, model.owners[: len(root)] == place]
        between = own @ _between(model.batch.x.parts[place].dense, grouping)
        left = max(count - np.ceil(between.shape[1] / len(grouping)), 1)
        # The likelihood's estimate of their variance is too small by the share left / count.
        few = expected_level(1, left, left / count, None) > most_level(count)
        if between.size and (use_t or few):
            axes.append(linalg.orth(np.linalg.solve(root, between)))
            degrees.append(max(left - 1, 1.0))  # one fewer makes up for that
    if not axes:
        return replace(covariance, df=df_resid) if use_t else covariance
    method = f"{covariance.method} {METHOD * (use_t is None)}".strip()
    found = BetweenGroups(tuple(axes), np.array(degrees))
    return replace(covariance, df=df_resid, satterthwaite=found, method=method)


def _by_part(columns: RandomColumns) -> Iterator[tuple[int, tuple[Cells, ...]]]:
    """Each grouping's cells in each linear predictor, after that predictor's number."""
    places = iter(columns.places)
    for grouping in columns.groups.groupings:
        placed = [(next(places), cells) for cells in grouping]
        for place in sorted({at for at, _ in placed}):
            yield place, tuple(cells for at, cells in placed if at == place)


def _between(columns: Floats, grouping: tuple[Cells, ...]) -> Floats:
    """The combinations of the (columns, rows) that the groups' own columns can nearly stand for."""
    blocks = np.array([[a.sums(b.values) for b in grouping] for a in grouping]).T
    sums = np.stack([cells.transposed(None) @ columns.T for cells in grouping], axis=1)
    explained = np.tensordot(sums, np.linalg.pinv(blocks, hermitian=True) @ sums, ([0, 1], [0, 1]))
    # The columns of smooths need not be independent, since their penalties identify them.
    squares, axes = np.linalg.eigh(columns @ columns.T)
    spanned = squares > 1e-12 * squares.max(initial=0)
    whitener = axes[:, spanned] / np.sqrt(squares[spanned])
    shares, combinations = np.linalg.eigh(whitener.T @ explained @ whitener)
    return np.asarray(whitener @ combinations[:, shares > BETWEEN])
