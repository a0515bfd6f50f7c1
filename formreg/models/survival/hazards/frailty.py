"""Gaussian frailties: random intercepts in a Cox model, by Laplace's approximation as in coxme."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy

from formreg.base.errors import DataError, FormulaError
from formreg.design.design import Design
from formreg.design.language.formula import Formula
from formreg.numerics.arrays import Floats
from formreg.numerics.matrix.triangles import forced_cholesky, inverse
from formreg.numerics.newton.objective import Point
from formreg.numerics.newton.optimisers import newton
from formreg.numerics.risk_sets.partial import PartialLikelihood
from formreg.storage.codec import ARRAY, record

MOST_FRAILTIES, MOST_CELLS = 3000, 50_000_000  # they are solved densely, with a column in each slot
MOST_VARIANCE = 25.0


@dataclass(frozen=True)
class Frailties:
    """The variance of each random term, and the conditional standard deviation of each effect."""

    variances: Floats
    errors: Floats


FRAILTIES = record(Frailties, variances=ARRAY, errors=ARRAY)


class Integrated(NamedTuple):
    """The fit with frailties. The fields are as in `RiskSolution`."""

    llf: float
    position: Floats
    root: Floats
    raw: Floats
    raw_root: Floats
    frailties: Frailties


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


def with_frailties(plain: PartialLikelihood, design: Design, start: Floats) -> Integrated:
    """`plain` is the likelihood without them, and `start` its maximum."""
    sizes, rank = [groups.size for groups in design.groups], len(start)
    penalised = _Penalised(plain, sizes, np.r_[start, np.zeros(sum(sizes))])
    best = scipy.optimize.minimize(
        lambda variances: penalised.at(variances)[0],
        np.full(len(sizes), 0.3),
        method="L-BFGS-B",
        jac="3-point",
        bounds=[(0, MOST_VARIANCE)] * len(sizes),
        options={"ftol": 1e-13, "gtol": 1e-5},
    )
    loss, point, to_raw = penalised.at(best.x)
    # In the reverse order, the root's first rows have only its first columns.
    whole = inverse(forced_cholesky(point.hessian[::-1, ::-1] * plain.weight))[::-1, ::-1]
    raw_root = to_raw @ whole
    frailties = Frailties(best.x, np.linalg.norm(raw_root[-sum(sizes) :], axis=1))
    raw, llf = to_raw @ point.position[:, None], -loss - plain.rows.usual_loss
    return Integrated(llf, point.position[:rank], whole[:rank, :rank], raw, raw_root, frailties)


@dataclass
class _Penalised:
    """The position ends with the effects over their standard deviations, which may be zero."""

    plain: PartialLikelihood
    sizes: list[int]
    last: Floats  # the position that starts the next search

    def at(self, variances: Floats) -> tuple[float, Point, Floats]:
        """Minus the integrated log-likelihood, the modes, and their map to the raw columns."""
        basis, count, weight = self.plain.basis, sum(self.sizes), self.plain.weight
        own = basis.coefficients(np.eye(basis.rank))
        effects = np.eye(len(own), count, count - len(own)) * np.sqrt(variances).repeat(self.sizes)
        likelihood = replace(self.plain, basis=replace(basis, to_raw=np.c_[own, effects]))
        penalty = (np.arange(basis.rank + count) >= basis.rank) / weight

        def objective(position: Floats, _: bool) -> Point:
            point, pull = likelihood(position, True), penalty * position
            loss, hessian = point.loss + pull @ position / 2, point.hessian + np.diag(penalty)
            return Point(position, float(loss), point.gradient + pull, hessian)

        point = newton(objective, objective(self.last, True), 1e-11, 50).last.point
        self.last = point.position
        logs = np.linalg.slogdet(point.hessian[basis.rank :, basis.rank :] * weight)[1]
        return float(point.loss * weight + logs / 2), point, np.c_[own, effects]
