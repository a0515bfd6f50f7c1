"""Maximum likelihood for any cross-entropy: start well, optimise, and judge the outcome."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from formreg.errors import DataError
from formreg.numerics.arrays import Floats, weighted
from formreg.numerics.basis import Basis, block_gram, clear_basis, find_basis
from formreg.numerics.blocks import Gram
from formreg.numerics.firth import FirthLoss
from formreg.numerics.losses import ClassLoss
from formreg.numerics.merging import Span
from formreg.numerics.objective import MeanLoss, Point
from formreg.numerics.optimisers import Run, Step, first_order, newton, record
from formreg.numerics.pairs import DECIDED
from formreg.numerics.passes import Batch, Passes
from formreg.numerics.separation import Separation, find_separation
from formreg.numerics.triangles import inverse

TOLERANCE = 1e-6
FINISHED = 1e-10  # a decrement at which one more step would not change the Hessian
MOST_ITERATIONS = {"newton": 200, "firth": 1000, "lbfgs": 2000, "gd": 5000}
MOST_BASES = 16
WILD_LOSS = 100.0  # zero coefficients have a mean loss of log(classes)
WARM_ITERATIONS = 8
BORROWED_ERROR = 0.15  # of a borrowed Hessian, per unit of distance from the exact one
ROUND = 40  # Newton steps between two looks at a fit that will not settle
STILL = 1e-6  # a relative change of a margin that counts as none


@dataclass(frozen=True)
class Maximum:
    """The outcome of a fit. `position` and `root` are in the coordinates of `basis`."""

    basis: Basis
    position: Floats
    root: Floats  # root @ root.T is the inverse of the total information
    loss: float
    history: list[tuple[float, float]]
    converged: bool
    separation: Separation | None = None

    @property
    def coefficients(self) -> Floats:
        """(columns, outputs), with zeros for aliased columns."""
        return self.basis.to_params @ self.position.reshape(-1, self.basis.rank).T


def maximise(
    passes: Passes,
    loss: ClassLoss,
    method: str = "newton",
    tol: float = TOLERANCE,
    maxiter: int | None = None,
    start: Floats | None = None,
) -> Maximum:
    """Fit by "newton", "lbfgs", "gd" or "firth", from (columns, outputs) coefficients if given."""
    maxiter = MOST_ITERATIONS[method] if maxiter is None else maxiter
    tol = max(tol, FINISHED)  # the last Newton step takes it from there to rounding error
    sample = passes.thinned()
    basis = (clear_basis(sample) if sample else None) or find_basis(passes)
    if basis.rank == 0:
        raise DataError("Every column of the design is zero, so there is nothing to fit.")
    objective = MeanLoss(passes, basis, loss)
    position = np.zeros(objective.size) if start is None else _first_position(objective, start)
    if method == "firth":
        return _firth(objective, loss, position, tol, maxiter)
    if method != "newton":
        run = first_order(method, objective, position, tol, maxiter)
    else:
        unhurried = start is None and maxiter > WARM_ITERATIONS + 2
        warm = _warm_run(objective, sample) if sample and unhurried else None
        run = warm or newton(objective, objective(position, True), tol, maxiter, until_cramped=True)
    outcome = _settled(objective, loss, run, tol)
    out_of_steps = run.iterations >= maxiter and run.last.decrement > tol
    if out_of_steps and outcome.separation is None:
        return _ended(objective, run.last, run.history, converged=False)
    return outcome


def position_of(basis: Basis, coefficients: Floats) -> Floats:
    """The position with these (columns, outputs) coefficients."""
    kept = basis.aliasing.kept
    return np.asarray(np.linalg.solve(basis.to_params[kept], coefficients[kept]).T.ravel())


def _first_position(objective: MeanLoss, start: Floats) -> Floats:
    """The position of the start, or zero if its scores are too wild to lead anywhere."""
    with np.errstate(over="ignore", invalid="ignore"):
        position = position_of(objective.basis, start)
    usable = np.abs(position).max() < 1e100 and objective(position, False).loss < WILD_LOSS
    return position if usable else np.zeros(objective.size)


def _warm_run(objective: MeanLoss, sample: Passes) -> Run | None:
    """Newton's method from the fit to a sample, or None if that proves a poor start."""
    rough = replace(objective, passes=sample)
    first = rough(np.zeros(rough.size), True)
    guess = newton(rough, first, 0.05 / sample.size**0.5, 2 * WARM_ITERATIONS, until_cramped=True)
    if guess.last.cramped or _reach(rough, guess.last) > 0.7:
        return None
    start = _borrowing(objective, rough, 0.0, guess.last.point.position + guess.last.change, True)
    if start.loss > first.loss:
        return None
    opening = newton(objective, start, 0.0, 1)
    exact = opening.last.point
    correction = exact.hessian - rough(exact.position, True).hessian
    borrowing = partial(_borrowing, objective, rough, correction)
    # Stop where one more step should finish, so that the next pass can give the covariance.
    tol = FINISHED / max(BORROWED_ERROR * opening.last.decrement, 1e-5)
    run = newton(borrowing, exact, tol, WARM_ITERATIONS, until_cramped=True)
    if run.last.decrement > tol:
        return None
    last = objective(run.last.point.position + run.last.change, True)
    return Run(Step.at(last), [*opening.history, *run.history[1:], record(last)])


def _borrowing(
    objective: MeanLoss, rough: MeanLoss, correction: Floats | float, position: Floats, _: bool
) -> Point:
    """The exact loss and gradient, with the sample's Hessian, which is most of a pass's cost."""
    return replace(objective(position, False), hessian=rough(position, True).hessian + correction)


def _reach(objective: MeanLoss, step: Step) -> float:
    """A bound on how far the step moves the scores of any one row of average weight."""
    return float(np.linalg.norm(step.change) * np.sqrt(objective.passes.size))


def _settled(objective: MeanLoss, loss: ClassLoss, run: Run, tol: float) -> Maximum:
    """Finish a run by Newton steps, looking for separation only if they do not shrink.

    If a Newton step moves no row's scores by much, the optimum is finite. So a healthy fit pays
    nothing for the check.
    """
    step, history = run.last, list(run.history)

    def advance(target: float, maxiter: int, until_cramped: bool = True) -> Step:
        more = newton(objective, step.point, target, maxiter, until_cramped=until_cramped)
        history.extend(more.history[1:])
        return more.last

    if not step.cramped and step.decrement > min(tol, TOLERANCE):
        step = advance(min(tol, TOLERANCE), MOST_ITERATIONS["newton"])
    if not step.cramped and step.decrement > FINISHED:
        step = advance(FINISHED, 2)
    if not step.cramped and step.decrement <= 100 * FINISHED and _reach(objective, step) < 1e-3:
        if _reach(objective, step) > STILL:
            step = advance(0.0, 1)  # the step would still change a far point's curvature
        return _ended(objective, step, history, converged=True)
    step, separation = advance(TOLERANCE / 10, ROUND, until_cramped=False), None
    for round_ in range(MOST_BASES):
        undecided_move, any_move = _moves(objective, loss, step)
        if round_ and any_move < STILL and step.decrement <= 100 * FINISHED:
            return _ended(objective, advance(0.0, 1), history, converged=True)
        ended = _ended(objective, step, history, converged=False)
        kept = objective.basis.aliasing.kept
        separation = find_separation(objective.passes, loss, ended.coefficients, kept) or separation
        if separation and undecided_move < STILL:
            return replace(ended, separation=separation)
        # Far points that are fitted perfectly no longer count, so the coordinates must change.
        rebased, same = _rebased(objective, loss, step)
        if not same.point.loss <= step.point.loss + STILL:
            break
        objective, step = rebased, same
        step = advance(min(FINISHED, 1e-5 * step.decrement), ROUND, until_cramped=not step.cramped)
    return replace(_ended(objective, step, history, converged=False), separation=separation)


def _moves(objective: MeanLoss, loss: ClassLoss, step: Step) -> tuple[float, float]:
    """The most that the Newton step changes the margin of an undecided pair, and of any pair.

    The decrement cannot tell this: it overlooks a far point that holds the fit back.
    """
    at, change = (
        objective.basis.coefficients(objective.coordinates(vector))
        for vector in (step.point.position, step.change)
    )
    spans = objective.basis.reduce(objective.passes, partial(_row_moves, loss, at, change))
    return spans[0].high, spans[1].high


def _row_moves(loss: ClassLoss, at: Floats, change: Floats, batch: Batch) -> tuple[Span, Span]:
    own = loss.indicators(batch.y).argmax(axis=0), np.arange(batch.x.rows)
    scores, shifts = (loss.contrasts @ batch.x.times(vector) for vector in (at, change))
    margins = scores[own] - scores
    moves = np.abs(shifts[own] - shifts) / np.maximum(np.abs(margins), 1)
    return Span.of(moves * (margins < DECIDED)), Span.of(moves)


def _rebased(objective: MeanLoss, loss: ClassLoss, step: Step) -> tuple[MeanLoss, Step]:
    """Coordinates that are orthonormal over the rows whose class is still in doubt."""
    basis, coordinates = objective.basis.rewriting(), objective.coordinates(step.point.position)
    gram = basis.reduce(objective.passes, partial(_doubt_gram, loss, coordinates))
    doubt = gram.matrix() / objective.passes.weight
    # The ridge limits the stretch, which also magnifies the rounding error of far points' scores.
    basis, factor = basis.whitened(doubt + (1e-8 * doubt.max() + 1e-30) * np.eye(basis.rank))
    objective = replace(objective, basis=basis)
    return objective, Step.at(objective((factor @ coordinates).T.ravel(), True))


def _doubt_gram(loss: ClassLoss, coordinates: Floats, batch: Batch) -> Gram:
    chances = np.exp(loss.log_probabilities(batch.x.times(coordinates)))
    runner_up = np.sort(chances, axis=0)[-2]
    return block_gram(batch._replace(weights=weighted(runner_up, batch.weights)))


def _ended(
    objective: MeanLoss, step: Step, history: list[tuple[float, float]], converged: bool
) -> Maximum:
    # The last Newton step costs no pass, as its Hessian is the one taken for the covariance.
    position = step.point.position + (step.change if converged else 0)
    root = inverse(step.factor) / np.sqrt(objective.passes.weight)
    return Maximum(objective.basis, position, root, step.point.loss, list(history), converged)


def _firth(
    objective: MeanLoss, loss: ClassLoss, position: Floats, tol: float, maxiter: int
) -> Maximum:
    """The better of two optima, since a far point gives the penalised likelihood a second one."""
    best, lowest = _firth_from(objective, position, tol, maxiter)
    if not best.converged:
        return best
    plain = _settled(objective, loss, Run(Step.at(objective(best.position, True)), []), tol)
    if not plain.converged:
        return best
    other, value = _firth_from(replace(objective, basis=plain.basis), plain.position, tol, maxiter)
    return other if other.converged and value < lowest - 1e-10 else best


def _firth_from(
    objective: MeanLoss, position: Floats, tol: float, maxiter: int
) -> tuple[Maximum, float]:
    """The nearest optimum, with its penalised loss in terms that do not depend on the basis."""
    penalised, basis = FirthLoss(objective), objective.basis
    start = penalised(position, True)
    if start.loss == np.inf:
        start = penalised(np.zeros(objective.size), True)
    run = newton(penalised, start, FINISHED / 10, maxiter)
    last = Step.at(objective(run.last.point.position, True))
    ended = _ended(objective, last, run.history, converged=False)
    volume = np.linalg.slogdet(basis.to_params[basis.aliasing.kept])[1]
    value = run.last.point.loss + volume / objective.passes.weight
    return replace(ended, converged=run.last.decrement <= tol), value
