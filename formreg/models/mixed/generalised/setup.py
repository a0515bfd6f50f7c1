"""Lay out the rows of a generalised mixed model, and refuse those that cannot be fitted."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from formreg.base.errors import DataError, FormregError
from formreg.covariance.solution import Solution
from formreg.design.design import Design
from formreg.design.rows import DesignRows
from formreg.families.distributional import Distributional
from formreg.families.family import Family
from formreg.families.links import WITH_UNITS
from formreg.models.mixed.latent.laplace import GeneralisedMixed
from formreg.models.mixed.latent.random_columns import RandomColumns
from formreg.models.mixed.latent.variances import Variances
from formreg.models.mixed.random_terms import (
    check_not_fixed,
    groupings_of,
    variances_of,
    with_shared_codes,
)
from formreg.numerics.absorbed.within import group_sums
from formreg.numerics.arrays import Floats, Ints, weighted
from formreg.numerics.blocks import Block
from formreg.numerics.group_columns import GroupColumns
from formreg.numerics.losses import output_pairs
from formreg.numerics.matrix.basis import Basis
from formreg.numerics.matrix.triangles import forced_cholesky, inverse
from formreg.numerics.risk_sets.timeline import STOP
from formreg.numerics.rows import Batch
from formreg.numerics.stacked import stacked

MOST_COUNT = 1e10  # beyond this, rounding in a Poisson's scores would decide the standard errors


def check_nodes(design: Design, nodes: int) -> None:
    """Refuse quadrature in more than one dimension."""
    if groupings_of(design)[0].widths != (1,) and nodes > 1:
        raise FormregError(
            "Quadrature needs a single random effect, such as (1 | g). Use quadrature=1."
        )


def laplace_model(rows: DesignRows, start: Solution, nodes: int) -> GeneralisedMixed:
    """The likelihood, in the coordinates of the fit without random effects."""
    design, family = rows.design, start.family
    batch, columns = whole_batch(start.basis, rows)
    _check_size(family, batch)
    free = ~rows.coding.penalised[start.basis.aliasing.kept]
    owners = start.basis.owners(rows.coding)
    fixed = stacked([Block(x.dense[free[owners == k]]) for k, x in enumerate(batch.x.parts)])
    variances = _checked_variances(family, rows, batch._replace(x=fixed), columns)
    unit = _unit(start, batch)
    terms = zip(design.groups, variances.whiteners, strict=True)
    whiteners = tuple(own if groups.term.part else unit * own for groups, own in terms)
    variances = replace(variances, whiteners=whiteners)
    return GeneralisedMixed(variances, batch, columns, family, nodes, unit)


def whole_batch(basis: Basis, rows: DesignRows) -> tuple[Batch, RandomColumns]:
    """All the rows, with their columns in the basis, and the columns of their random effects."""
    design = rows.design
    batch = rows.encoded("A mixed model").batch(slice(None), shifted=True)
    batch = with_shared_codes(groupings_of(design)[1], batch)
    to_raw, owners = basis.coefficients(np.eye(basis.rank)), basis.owners(rows.coding)
    parts = basis.reduce(rows, partial(_columns, to_raw, owners))
    batch = batch._replace(x=stacked([Block(np.hstack(part)) for part in parts]))
    return batch, RandomColumns(cast(GroupColumns, batch.groups), design.cell_places)


def is_continuous(family: Family) -> bool:
    """Whether the response is neither counted nor one of some classes."""
    return isinstance(family, Distributional) and not family.base.discrete


def _columns(to_raw: Floats, owners: Ints, batch: Batch) -> tuple[list[Floats], ...]:
    parts = batch.x.parts
    raws = np.split(to_raw, np.cumsum([part.width for part in parts])[:-1])
    return tuple([part.times(raws[at][:, owners == at])] for at, part in enumerate(parts))


def _unit(start: Solution, batch: Batch) -> float:
    """About the spread of a continuous response on the scale of its link, and otherwise 1."""
    if not is_continuous(start.family):
        return 1.0
    linear = batch.linear(start.position[: batch.x.width, None])
    information = np.abs(start.family.first_derivatives(linear, batch.y, 1).hessian[0])
    unit = float(np.average(information, weights=batch.weights) ** -0.5)
    return unit if start.family.link in WITH_UNITS else min(unit, 1.0)


def _checked_variances(
    family: Family, rows: DesignRows, batch: Batch, columns: RandomColumns
) -> Variances:
    """The random terms, once the data are known to tell them apart."""
    design, ones = rows.design, weighted(np.ones(rows.size), batch.weights)
    # The same groups in two parts have different effects, as if their columns were half alike.
    pairs = output_pairs(columns.predictors)
    tables = columns.tables([batch.weights if k == j else ones / 2 for k, j in pairs])
    # Only counts and trials can vary more than their mean implies. The others have a residual.
    residual = design.response.kind in ("event", "ordered") or is_continuous(family)
    single = residual and rows.weight == rows.tally.observations and columns.predictors == 1
    variances = variances_of(design, tables, rows.weight, rows.weight if single else None)
    parts = zip(batch.x.parts, columns.masks, strict=False)
    check_not_fixed(design, tables, np.sum([_explained(batch, x) * mask for x, mask in parts], 0))
    if not family.counts:
        _check_response_varies(design, batch)
    return variances


def _check_size(family: Family, batch: Batch) -> None:
    if family.name == "poisson" and batch.y.max() > MOST_COUNT:
        raise DataError(
            f"The counts reach {batch.y.max():.1e}, and over {MOST_COUNT:.0e} a Poisson model with "
            'random effects loses its digits. Use family="negative_binomial" or "gamma".'
        )


def _explained(batch: Batch, x: Block) -> Floats:
    """The sum of squares that these columns explain of each of the groups' columns."""
    scaled = weighted(x.dense, batch.weights)
    sums = group_sums(batch, scaled.T) @ inverse(forced_cholesky(scaled @ x.dense.T))
    return np.asarray((sums**2).sum(axis=1))


def _check_response_varies(design: Design, batch: Batch) -> None:
    """Where no group has two outcomes, Laplace's approximation has a maximum that is spurious."""
    y = batch.y[:, 0] if design.response.with_trials else batch.y
    y = y[:, STOP] if design.response.timed else y
    if design.response.kind == "shares" and ((y > 0) & (y < 1)).any():
        return
    assert batch.groups is not None
    for groups, owner in zip(design.groups, groupings_of(design)[1], strict=True):
        codes, one = batch.groups.groupings[owner][0].codes, np.zeros(groups.size)
        one[codes] = y
        if () in groups.term.terms and (one[codes] == y).all():
            raise DataError(
                f"{design.response.name} never varies within a group of {groups.term.name}, so "
                "their variance has no finite estimate. Fit one row of each group, with no random "
                "term."
            )
