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
from formreg.numerics.objective import MeanLoss
from formreg.numerics.optimisers import Run, Step, first_order, newton
from formreg.numerics.passes import Batch, Passes
from formreg.numerics.separation import Separation, find_separation
from formreg.numerics.triangles import inverse

TOLERANCE = 1e-6
FINISHED = 1e-10  # a decrement at which one more step would not change the Hessian
MOST_ITERATIONS = {"newton": 200, "firth": 1000, "lbfgs": 2000, "gd": 20_000}
MOST_BASES = 8
WARM_ITERATIONS = 8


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
    sample = passes.thinned()
    basis = (clear_basis(sample) if sample else None) or find_basis(passes)
    if basis.rank == 0:
        raise DataError("Every column of the design is zero, so there is nothing to fit.")
    objective = MeanLoss(passes, basis, loss)
    position = np.zeros(objective.size) if start is None else position_of(basis, start)
    if method == "firth":
        return _firth(objective, position, tol, maxiter)
    if method != "newton":
        run = first_order(method, objective, position, tol, maxiter)
    else:
        warm = _warm_run(objective, sample, tol, maxiter) if sample and start is None else None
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


def _warm_run(objective: MeanLoss, sample: Passes, tol: float, maxiter: int) -> Run | None:
    """Newton's method from the fit to a sample, or None if that proves a poor start."""
    rough = replace(objective, passes=sample)
    first = rough(np.zeros(rough.size), True)
    guess = newton(rough, first, 0.05 / sample.size**0.5, 2 * WARM_ITERATIONS, until_cramped=True)
    if guess.last.cramped or _reach(rough, guess.last) > 0.7:
        return None
    start = objective(guess.last.point.position + guess.last.change, True)
    if start.loss > first.loss:
        return None
    run = newton(objective, start, tol, min(maxiter, WARM_ITERATIONS), until_cramped=True)
    return run if run.last.decrement <= tol else None


def _reach(objective: MeanLoss, step: Step) -> float:
    """A bound on how far the step moves the scores of any one row of average weight."""
    return float(np.linalg.norm(step.change) * np.sqrt(objective.passes.size))


def _settled(objective: MeanLoss, loss: ClassLoss, run: Run, tol: float) -> Maximum:
    """Finish a run by Newton steps, looking for separation only if they do not shrink.

    If a Newton step moves no row's scores by much, the optimum is finite. So a healthy fit pays
    nothing for the check.
    """
    step, history = run.last, list(run.history)

    def advance(target: float, maxiter: int) -> Step:
        more = newton(objective, step.point, target, maxiter, until_cramped=True)
        history.extend(more.history[1:])
        return more.last

    if not step.cramped and step.decrement > min(tol, TOLERANCE):
        step = advance(min(tol, TOLERANCE), MOST_ITERATIONS["newton"])
    if not step.cramped and step.decrement > FINISHED:
        step = advance(FINISHED, 2)
    if not step.cramped and step.decrement <= 100 * FINISHED and _reach(objective, step) < 1e-3:
        return _ended(objective, step, history, converged=True)
    for _ in range(MOST_BASES):
        ended = _ended(objective, step, history, converged=False)
        kept = objective.basis.aliasing.kept
        if separation := find_separation(objective.passes, loss, ended.coefficients, kept):
            return replace(ended, separation=separation)
        # Far points that are fitted perfectly no longer count, so the coordinates must change.
        objective, step = _rebased(objective, loss, step)
        step = advance(FINISHED, MOST_ITERATIONS["newton"])
        if step.decrement <= FINISHED and np.abs(step.change).max() < 1e-5:
            return _ended(objective, step, history, converged=True)
    return _ended(objective, step, history, converged=False)


def _rebased(objective: MeanLoss, loss: ClassLoss, step: Step) -> tuple[MeanLoss, Step]:
    """Coordinates that are orthonormal over the rows whose class is still in doubt."""
    basis, coordinates = objective.basis.rewriting(), objective.coordinates(step.point.position)
    gram = basis.reduce(objective.passes, partial(_doubt_gram, loss, coordinates))
    basis, factor = basis.whitened(gram.matrix() / objective.passes.weight)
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


def _firth(objective: MeanLoss, position: Floats, tol: float, maxiter: int) -> Maximum:
    penalised = FirthLoss(objective)
    start = penalised(position, True)
    if start.loss == np.inf:
        start = penalised(np.zeros(objective.size), True)
    run = newton(penalised, start, min(tol, FINISHED / 10), maxiter)
    plain = objective(run.last.point.position, True)
    ended = _ended(objective, Step.at(plain), run.history, converged=False)
    return replace(ended, converged=run.last.decrement <= tol)
