"""Gaussian frailties: random intercepts in a Cox model, by Laplace's approximation as in coxme."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from formreg.base.errors import DataError, FormulaError
from formreg.design.design import Design
from formreg.design.language.formula import Formula
from formreg.numerics.arrays import Floats
from formreg.numerics.matrix.basis import Basis
from formreg.numerics.matrix.triangles import Triangle
from formreg.numerics.newton.maximum import Maximum
from formreg.numerics.smoothing.maximum import penalties_in
from formreg.numerics.smoothing.reml import Penalties
from formreg.storage.codec import ARRAY, record

MOST_FRAILTIES, MOST_CELLS = 3000, 50_000_000  # they are solved densely, with a column in each slot
NOTHING = 1e-5  # about half of the degrees of freedom of effects that count as none


@dataclass(frozen=True)
class Frailties:
    """The variance of each random term, and the conditional standard deviation of each effect."""

    variances: Floats
    errors: Floats


FRAILTIES = record(Frailties, variances=ARRAY, errors=ARRAY)


def check_frailty_terms(formula: Formula) -> None:
    """Refuse random slopes."""
    if any(term.terms != ((),) for term in formula.grouped):
        raise FormulaError(
            "A frailty is an intercept, such as (1 | g). survreg takes random slopes."
        )


def check_frailty_count(design: Design, slots: int) -> None:
    """Refuse more frailties than can be solved for."""
    count = sum(groups.size for groups in design.groups)
    if count > MOST_FRAILTIES or count * slots > MOST_CELLS:
        raise DataError(
            f"There are {count:,} frailties and {slots:,} distinct times. The limits are "
            f"{MOST_FRAILTIES:,}, and {MOST_CELLS:,} for their product. Round the times, or leave "
            'the term out and fit with cov_type="cluster" and groups=, or use survreg.'
        )
    if single := [groups.term.name for groups in design.groups if groups.size == 1]:
        raise DataError(f"{single[0]} has only one group in the rows fitted. Remove that term.")


def with_frailty_columns(basis: Basis, design: Design) -> tuple[Basis, Penalties]:
    """The basis with a coordinate for each frailty, and the penalties of smooths and frailties.

    A frailty's penalty is one over its variance. Without smooths, that is estimated by maximum
    likelihood, as in coxme, and with them by REML, as in mgcv.
    """
    sizes = [groups.size for groups in design.groups]
    count, own = sum(sizes), penalties_in(basis, design.coding)
    shapes = block_diag(own.shapes, np.eye(len(sizes)).repeat(sizes, axis=1))
    to_raw = block_diag(basis.coefficients(np.eye(basis.rank)), np.eye(count))
    wider = replace(basis, to_params=np.pad(basis.to_params, ((0, 0), (0, count))), to_raw=to_raw)
    return wider, Penalties(shapes, shapes.any(axis=0) | bool(design.smooths))


def integrated(best: Maximum, design: Design) -> tuple[Maximum, Frailties]:
    """The maximum with the frailties integrated out of its loss, and with a triangular root.

    The first rows of that root, which are the coefficients', have only its first columns.
    """
    assert best.logs is not None
    sizes = [groups.size for groups in design.groups]
    variances, own = np.exp(-best.logs[-len(sizes) :]), slice(-sum(sizes), None)
    root, spreads = Triangle.of(best.root.T).upper.T, np.sqrt(variances).repeat(sizes)
    shrinkage = np.log(np.abs(root.diagonal()[own]) / spreads)
    loss = best.loss + ((best.position[own] / spreads) ** 2).sum() / 2 - shrinkage.sum()
    # Where the data have no say in the effects, the variance is zero.
    varies = np.add.reduceat(-shrinkage, np.cumsum(sizes) - sizes) > NOTHING
    position, each = best.position.copy(), varies.repeat(sizes)
    position[own] *= each
    frailties = Frailties(variances * varies, np.linalg.norm(root[own], axis=1) * each)
    return replace(best, position=position, root=root, loss=float(loss)), frailties
