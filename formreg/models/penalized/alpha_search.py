"""Fit a penalised path to rows, and choose its alpha by cross-validation, as cv.glmnet does."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from formreg.base import progress
from formreg.base.errors import DataError, listed
from formreg.data.lockstep import in_lockstep
from formreg.data.sample import Piece, Sample
from formreg.design.design import Design
from formreg.design.layout import MOST_COEFFICIENTS, term_name
from formreg.design.response import Response
from formreg.design.rows import DesignRows, reduce_blocks
from formreg.families.family import Family
from formreg.models.penalized.solvers.calibration import has_log_link
from formreg.models.penalized.solvers.risks import Added, WideRisks
from formreg.models.penalized.solvers.scaling import Scheme
from formreg.models.penalized.solvers.training import (
    Path,
    Scored,
    Summed,
    Tall,
    Wide,
    as_matrix,
    collinear_columns,
    needs_rows,
    row_losses,
)
from formreg.numerics.arrays import Floats, weighted
from formreg.numerics.rows import Batch
from formreg.numerics.squares import fold_sums
from formreg.numerics.threads import in_threads
from formreg.validation.folds import Folds, share_design

TOLERANCE = 1e-11
FOLD_TOLERANCE = 1e-7  # held-out losses need fewer digits than coefficients do
MOST_DENSE_CELLS = 125_000_000  # 1 GB, of which the solver makes a few copies
MANY_COEFFICIENTS = 2000
FEW_ROWS = 3  # with fewer in a fold, cv.glmnet takes the standard error over rows, not folds


@dataclass(frozen=True)
class Trainer:
    """Functions that give the family, the penalty and the design for any training rows."""

    family: Callable[[Response], Family]
    scheme: Callable[[Design], Scheme]
    relearn: Callable[[Sample], DesignRows]


@dataclass(frozen=True)
class Curve:
    """The held-out loss at each alpha, with its standard error over the folds."""

    loss: Floats
    std_error: Floats
    left_out: float

    def choice(self, rule: str) -> int:
        """The index of the largest alpha whose loss is least, or for "1se" within one SE of it."""
        best = int(self.loss.argmin())
        return int(np.argmax(self.loss <= self.loss[best] + (rule == "1se") * self.std_error[best]))


class _FoldLosses(NamedTuple):
    """A fold's weighted sums at each alpha: of its rows' losses and, if known, their squares."""

    losses: Floats
    weight: float
    left_out: float = 0.0
    squares: Floats | None = None


def fit_path(trainer: Trainer, rows: DesignRows, alphas: Any, tol: float = TOLERANCE) -> Path:
    """The path on all the rows."""
    scheme = replace(trainer.scheme(rows.design), switched_off=np.array_equal(alphas, [0]))
    family = trainer.family(rows.design.response)
    training = _training(rows, family, _needs_matrix(rows, family, scheme))
    return _path(training, scheme, rows, alphas, tol)


def search(
    trainer: Trainer, rows: DesignRows, rounds: Sequence[Folds], alphas: Sequence[float] | None
) -> tuple[Path, Curve]:
    """The path on all the rows, and its held-out losses."""
    if sum(map(len, rounds)) < 2:
        raise DataError("alpha cannot be chosen from one split. `cv` must give at least two.")
    scheme, by_row = trainer.scheme(rows.design), _has_small_folds(rows, rounds)
    family = trainer.family(rows.design.response)
    dense = _needs_matrix(rows, family, scheme)
    shared = None if by_row else _shared_design(rounds[0].over(rows), family, rounds, dense)
    whole = shared[0] if shared else _training(rows, family, dense)
    path = _with_squares(whole, _path(whole, scheme, rows, alphas, TOLERANCE))

    def shared_losses(split: _Split, fold: int) -> _FoldLosses:
        train, test = split(fold)
        with _naming_fold(rounds[0], fold):
            fitted = _path(train, scheme, rows, path.alphas, _fold_tolerance(family))
        return _FoldLosses(*test.losses(fitted.coefficients))

    every = [(folds, fold) for folds in rounds for fold in range(len(folds))]
    if shared:
        mapper = in_threads if dense else map
        outcomes = mapper(partial(shared_losses, shared[1]), range(len(every)))
    else:
        jobs = [partial(_relearned_losses, trainer, *pair, path.alphas) for pair in every]
        outcomes = in_lockstep(rows.sample, jobs)
    results = []
    for outcome in outcomes:
        results.append(outcome)
        progress.begin_stage(f"{len(results)} of {len(every)} paths")
    return path, _curve(results, rows.tally.observations if by_row else None)


def unshifted(design: Design, family: Family, coefficients: Floats) -> Floats:
    """A path's coefficients in the data's own units."""
    if not design.layout.has_intercept:
        return coefficients
    given = coefficients.copy()
    centre = design.response.centre * family.quadratic
    given[:, 0] += centre - design.layout.coding.shift @ coefficients
    if given.shape[2] > 1:
        given[:, 0] -= given[:, 0].mean(axis=1, keepdims=True)
    return given


_Training = Summed | Tall | Wide
_Split = Callable[[int], tuple[_Training, Scored]]  # a fold's training and test rows


def _target(design: Design, batch: Batch) -> Floats:
    """For a squared loss, the response less its offset, and shifted if there is an intercept."""
    return np.asarray(batch.target - design.response.centre * design.layout.has_intercept)


def _needs_matrix(rows: DesignRows, family: Family, scheme: Scheme) -> bool:
    """Whether to hold the design matrix, because X′X would be too large, slow or imprecise."""
    width, count = rows.coding.width, rows.coding.width * family.outputs
    fits = rows.sample.in_memory and rows.size * width <= MOST_DENSE_CELLS
    # A ridge keeps every column active, but is rotated to at most one column for each row.
    solved_for = count // width * min(width, rows.size) if scheme.l1_ratio == 0 else 0
    large, timed = width > rows.size or count > MANY_COEFFICIENTS, rows.design.response.timed
    if fits and (large or timed) and solved_for <= MOST_COEFFICIENTS:
        return True
    if timed and not fits:
        raise DataError(
            f"A penalised Cox model holds its design in memory, with at most {MOST_DENSE_CELLS:,} "
            f"cells, and this has {rows.size * width:,}. Fit fewer rows or columns, or use coxph."
        )
    if count > MOST_COEFFICIENTS:
        terms = rows.design.layout.terms
        raise DataError(
            f"{count:,} coefficients on {rows.size:,} rows are too many, most of them from "
            f"{term_name(max(terms, key=lambda term: len(terms[term])))}. Past "
            f"{MOST_COEFFICIENTS:,}, the design must be in memory, with at most "
            f"{MOST_DENSE_CELLS:,} cells, and for a ridge at most {MOST_COEFFICIENTS:,} rows. "
            "Leave out an identifier, or join rare levels."
        )
    if not needs_rows(scheme, rows):
        return False
    if not fits and len(collinear := collinear_columns(scheme, rows)):
        raise DataError(
            f"The columns {listed(rows.design.layout.names[i] for i in collinear)} are unpenalised "
            "or grouped, and so nearly collinear that fitting them needs all rows in memory. "
            "Use center() or poly() on them."
        )
    return fits


def _training(rows: DesignRows, family: Family, dense: bool) -> _Training:
    design, shifted = rows.design, rows.design.layout.has_intercept
    if dense:
        parts = rows.reduce(lambda batch: [rows.coding.columns(batch.x)], shifted=shifted)
        encoded = rows.encoded("")
        assert encoded.y is not None
        y, offset, weights = encoded.y, encoded.offset, encoded.piece.weights
        offset = np.zeros(len(y)) if offset is None else offset
        if family.quadratic:
            y, offset = y - offset - design.response.centre * shifted, 0 * offset
        kind = WideRisks if design.response.timed else Wide
        return kind(np.hstack(parts), y, weighted(np.ones(len(y)), weights), offset, family)
    if not family.quadratic:
        return Tall(rows, family)
    summarise = partial(fold_sums.sums_of, partial(_target, design))
    return Summed(rows.reduce(summarise, shifted=shifted), rows.coding)


def _path(training: _Training, scheme: Scheme, rows: DesignRows, alphas: Any, tol: float) -> Path:
    wide = rows.coding.width - scheme.intercept > rows.tally.observations
    return training.problem(scheme).path(alphas, wide, tol)


def _with_squares(training: _Training, path: Path) -> Path:
    """Add the residual sums of squares from X′X, which saves a pass over the rows.

    A nearly perfect fit is left without them, because the subtraction would lose its digits.
    """
    if not isinstance(training, Summed):
        return path
    squares = training.losses(path.coefficients)[0]
    return replace(path, squares=squares) if squares.min() > 1e-3 * training.sums.squares else path


def _has_small_folds(rows: DesignRows, rounds: Sequence[Folds]) -> bool:
    """Whether folds are so small that the standard error is taken over rows.

    With one row in each fold, the two standard errors are the same.
    """
    folds = rounds[0]
    plain = len(rounds) == 1 and folds.training_rows is None and not rows.design.response.timed
    most = np.inf if folds.single_rows else FEW_ROWS * len(folds)
    return plain and len(folds) < rows.tally.observations < most


def _shared_design(
    rows: DesignRows, family: Family, rounds: Sequence[Folds], dense: bool
) -> tuple[_Training, _Split] | None:
    """All the rows and a way to split them, or None if each fold must learn its own design."""
    folds, design = rounds[0], rows.design
    summable = family.quadratic and len(folds) * rows.coding.width**2 <= fold_sums.MOST_ENTRIES
    by_copy = folds.single_rows and rows.sample.choice.counts is not None and folds.split is None
    if len(rounds) > 1 or by_copy or not (dense or summable) or not share_design(rows, folds):
        return None
    if dense:
        whole, assigned = _training(rows, family, dense), folds.assign(rows.sample.piece(""))
        assert isinstance(whole, Wide)
        return whole, lambda fold: whole.split(assigned == fold)
    summarise = partial(fold_sums.sums_by_fold, partial(_target, design))
    by_fold = rows.reduce(summarise, shifted=design.layout.has_intercept, tag=folds.assign)
    tests = [by_fold[fold] for fold in sorted(by_fold)]
    trains, summed = fold_sums.all_but_each(tests), partial(Summed, coding=rows.coding)
    return summed(fold_sums.total(tests)), lambda fold: (summed(trains[fold]), summed(tests[fold]))


def _relearned_losses(
    trainer: Trainer, folds: Folds, fold: int, alphas: Floats, sample: Sample
) -> _FoldLosses:
    """Learn the design and fit the path on a fold's training rows, then score its test rows."""
    sample = sample.where(folds.split) if folds.split else sample
    with _naming_fold(folds, fold):
        train = trainer.relearn(folds.training(sample, fold))
        family = trainer.family(train.design.response)
        path = fit_path(trainer, train, alphas, _fold_tolerance(family))
    if train.design.response.timed:
        return _added_losses(train, family, path, folds, folds.testing(sample, fold).piece(""))
    raw = train.coding.contrasts @ as_matrix(unshifted(train.design, family, path.coefficients))
    return folds.testing(sample, fold).reduce(partial(_piece_losses, train.design, family, raw))


def _added_losses(
    train: DesignRows, family: Family, path: Path, folds: Folds, piece: Piece
) -> _FoldLosses:
    """What the held-out rows add to the partial-likelihood deviance of the training rows."""
    own: Any = _training(train, family, True)
    encoded = train.design.encode(piece, with_response=True, strict=False)
    batch, counts = encoded.batch(slice(None)), weighted(np.ones(piece.size), piece.counts)
    known = np.ones(piece.size, bool) if encoded.unseen is None else ~encoded.unseen
    # Leaving one out holds out each copy of a row in turn.
    turns = counts.sum() if folds.single_rows and folds.split is None else 1.0
    both = WideRisks(
        np.hstack([own.columns, train.coding.columns(batch.x)]),
        np.vstack([own.y, batch.y]),
        np.r_[own.weights, weighted(np.ones(piece.size), piece.weights) / turns],
        np.r_[own.offset, np.zeros(piece.size) if batch.offset is None else batch.offset],
        family,
    ).take(np.r_[np.ones(train.size, bool), known])
    losses, weight = Added(both, own).losses(path.coefficients)
    return _FoldLosses(turns * losses, turns * weight, float(counts @ ~known))


def _fold_tolerance(family: Family) -> float:
    """The deviance of a large count magnifies any error in the log of its mean."""
    return FOLD_TOLERANCE / 100 if has_log_link(family) else FOLD_TOLERANCE


@contextmanager
def _naming_fold(folds: Folds, fold: int) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise DataError(
            f"alpha cannot be chosen, as the training rows of fold {folds.labels[fold]} cannot be "
            f"fitted. {error}"
        ) from error


def _piece_losses(design: Design, family: Family, raw: Floats, piece: Piece) -> _FoldLosses:
    encoded = design.encode(piece, with_response=True, strict=False)
    known = np.ones(piece.size) if encoded.unseen is None else 1.0 - encoded.unseen
    weights = known if piece.weights is None else known * piece.weights

    def sums(batch: Batch) -> tuple[Floats, Floats]:
        each = row_losses(family, batch.linear(raw), batch.y)
        return each @ batch.tags, each**2 @ batch.tags

    losses, squares = reduce_blocks(encoded, sums, tag=lambda _: weights)
    left_out = (1 - known).sum() if piece.counts is None else (1 - known) @ piece.counts
    return _FoldLosses(losses, float(weights.sum()), float(left_out), squares)


def _curve(results: Sequence[_FoldLosses], observations: float | None) -> Curve:
    """Pool the folds. The standard error is over folds, or over rows if given `observations`."""
    left_out, scored = sum(f.left_out for f in results), [f for f in results if f.weight > 0]
    if len(scored) < 2:
        raise DataError(
            "alpha cannot be chosen: the held-out rows have levels that no other fold has. "
            "Join rare levels, or pass a number as alpha."
        )
    weights = np.array([fold.weight for fold in scored])
    means = np.array([fold.losses for fold in scored]) / weights[:, None]
    loss = np.average(means, axis=0, weights=weights)
    if observations is None:
        variance = np.average((means - loss) ** 2, axis=0, weights=weights)
        return Curve(loss, np.sqrt(variance / (len(scored) - 1)), left_out)
    squares = np.array([fold.squares for fold in scored]).sum(axis=0)
    variance = np.maximum(squares / weights.sum() - loss**2, 0)
    return Curve(loss, np.sqrt(variance / (observations - left_out - 1)), left_out)
