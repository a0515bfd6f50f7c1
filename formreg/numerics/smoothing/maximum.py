"""Maximise a likelihood whose design has penalised columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np

from formreg.numerics.arrays import Floats
from formreg.numerics.matrix.basis import Basis
from formreg.numerics.newton.likelihood import Search
from formreg.numerics.newton.limits import follow_to_limits
from formreg.numerics.newton.maximum import Maximum
from formreg.numerics.newton.objective import MeanLoss, Objective, Point
from formreg.numerics.newton.optimisers import Run
from formreg.numerics.newton.several_starts import distinct_ends
from formreg.numerics.rows import Coding
from formreg.numerics.smoothing.reml import Penalties
from formreg.numerics.smoothing.search import MOST_ROUNDS, Penalised, Problem, penalised, settle

ROUGH_ROUNDS = 15


def penalties_in(basis: Basis, coding: Coding, reml: bool = True) -> Penalties:
    """The design's penalties in a basis, where a penalised column is only scaled."""
    shapes = coding.penalty_rows @ basis.to_params**2
    return Penalties(shapes, shapes.any(axis=0) | reml)


def problem_of(objective: MeanLoss, penalties: Penalties | None = None) -> Problem:
    """The objective with some penalties, which by default are those of its design."""
    penalties = penalties or penalties_in(objective.basis, objective.rows.coding)
    coefficients = np.arange(objective.size + len(objective.loss.ancillary)) < objective.size
    return Problem(objective, objective.weight, penalties, coefficients)


def smoothed_maximum(
    problem: Problem, rough: MeanLoss, starts: Sequence[Floats], search: Search
) -> Maximum:
    """The maximum of the `problem_of` a likelihood, with a loss that leaves out the penalties.

    `rough` is that likelihood on a sample of the rows.
    """
    objective = cast(MeanLoss, problem.objective)
    sampled = replace(problem, objective=rough, weight=rough.weight, recount=None)
    start = _best_start(sampled, rough, starts) if len(starts) > 1 else starts[0]
    if rough.rows is not objective.rows:
        start = _nearer(sampled, rough.rows.size, start)
    rounds = MOST_ROUNDS if search.maxiter is None else search.maxiter
    found = settle(replace(problem, hessian=partial(_hessian, rough)), start, rounds=rounds)
    last, run = _Scaled.of(objective, found.objective), Run(found.last, found.history)
    best = follow_to_limits(last, run) if found.converged else Maximum.at(last, run, False)
    scales = found.objective.scales
    position = best.position * scales
    added = (found.objective.sizes * position / 2 + found.objective.tilt) @ position
    loss, root = best.loss - added * objective.weight, scales[:, None] * best.root
    return replace(
        best, objective=objective, position=position, root=root, loss=loss, logs=found.logs
    )


@dataclass(frozen=True, kw_only=True)
class _Scaled(MeanLoss):
    """A penalised objective with the basis of its own coordinates, which some solvers need."""

    penalised: Objective

    @classmethod
    def of(cls, plain: MeanLoss, objective: Penalised) -> _Scaled:
        to_params = plain.basis.to_params * objective.scales[: plain.size]
        basis = replace(plain.basis, to_params=to_params, to_raw=None)
        return cls(plain.rows, basis, plain.loss, plain.unit, penalised=objective)

    def __call__(self, position: Floats, with_hessian: bool) -> Point:
        return self.penalised(position, with_hessian)


def _best_start(problem: Problem, rough: MeanLoss, starts: Sequence[Floats]) -> Floats:
    """Near the highest maximum that these lead to, under middling penalties."""
    first, own = rough(starts[0], True), np.ix_(problem.coefficients, problem.coefficients)
    objective = penalised(
        problem, first, problem.penalties.start(first.hessian[own] * rough.weight)
    )
    scaled = [start / objective.scales for start in starts]
    best = distinct_ends(_Scaled.of(rough, objective), scaled, Search())[0]
    return np.asarray(best * objective.scales)


def _nearer(problem: Problem, rows: int, start: Floats) -> Floats:
    """The fit to a sample. That can be separated where all rows are not, and is then no start."""
    problem = replace(problem, observations=problem.observations and rows)
    found = settle(problem, start, 0.1 / rows**0.5, ROUGH_ROUNDS)
    return found.position if found.converged and np.abs(found.last.change).max() < 0.1 else start


def _hessian(objective: Objective, position: Floats) -> Floats:
    return objective(position, True).hessian
