"""Fit a penalised path to rows, and choose its alpha by cross-validation, as cv.glmnet does."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from formreg import progress
from formreg.data.sample import Piece, Sample
from formreg.design.design import Design
from formreg.design.layout import too_wide
from formreg.design.learning import MOST_COEFFICIENTS
from formreg.design.rows import Rows, reduce_blocks
from formreg.errors import DataError
from formreg.numerics import fold_sums
from formreg.numerics.arrays import Floats
from formreg.numerics.losses import Logistic, Loss, Softmax
from formreg.numerics.passes import Batch
from formreg.numerics.threads import in_threads
from formreg.penalties.scaling import Scheme
from formreg.penalties.training import Path, Summed, Tall, Wide, path_losses, side_by_side
from formreg.selection.folds import Folds, share_design

TOLERANCE = 1e-11
FOLD_TOLERANCE = 1e-7  # held-out losses need fewer digits than coefficients do
MOST_DENSE_CELLS = 250_000_000
MANY_COEFFICIENTS = 2000


@dataclass(frozen=True)
class Trainer:
    """How to penalise any design, and how to learn one from training rows."""

    scheme: Callable[[Design], Scheme]
    relearn: Callable[[Sample], Rows]


@dataclass(frozen=True)
class Curve:
    """The held-out loss at each alpha, with its standard error over the folds."""

    loss: Floats
    std_error: Floats
    left_out: float

    def choice(self, rule: str) -> int:
        """The place of the largest alpha with the least loss, or within a standard error of it."""
        best = int(self.loss.argmin())
        return int(np.argmax(self.loss <= self.loss[best] + (rule == "1se") * self.std_error[best]))


def fit_path(trainer: Trainer, rows: Rows, alphas: Sequence[float] | None) -> Path:
    """The path on all the rows."""
    return _path(_training(rows), trainer.scheme(rows.design), rows, alphas, TOLERANCE)


def search(
    trainer: Trainer, rows: Rows, rounds: Sequence[Folds], alphas: Sequence[float] | None
) -> tuple[Path, Curve]:
    """The path on all the rows, and its held-out losses."""
    scheme, shared = trainer.scheme(rows.design), _shared_pairs(rows, rounds)
    whole = shared[0] if shared else _training(rows)
    path = _path(whole, scheme, rows, alphas, TOLERANCE)

    def shared_losses(pair: Callable[[], _Pair]) -> tuple[Floats, float, float]:
        train, test = pair()
        return *test.losses(_path(train, scheme, rows, path.alphas, FOLD_TOLERANCE).coefficients), 0

    every = [(folds, fold) for folds in rounds for fold in range(len(folds))]
    if shared:
        outcomes = (in_threads if isinstance(whole, Wide) else map)(shared_losses, shared[1])
    else:
        outcomes = (_relearned_losses(trainer, rows, *at, path.alphas) for at in every)
    found = []
    for outcome in outcomes:
        found.append(outcome)
        progress.begin_stage(f"{len(found)} of {len(every)} paths")
    return path, _curve(found)


def unshifted(design: Design, coefficients: Floats) -> Floats:
    """A path's coefficients in the data's own units."""
    if not design.layout.has_intercept:
        return coefficients
    given = coefficients.copy()
    given[:, 0] += design.response.centre - design.layout.coding.shift @ coefficients
    if given.shape[2] > 1:
        given[:, 0] -= given[:, 0].mean(axis=1, keepdims=True)
    return given


_Training = Summed | Tall | Wide
_Pair = tuple[_Training, Summed | Wide]


def _loss(design: Design) -> Loss | None:
    response = design.response
    if response.kind == "numbers":
        return None
    return Logistic() if response.binary else Softmax(len(response.classes), None)


def _target(design: Design, batch: Batch) -> Floats:
    centre = design.response.centre if design.layout.has_intercept else 0.0
    return batch.y - centre if centre else batch.y


def _is_wide(rows: Rows) -> bool:
    """Whether to hold the matrix, because X′X would be too large or too dear."""
    width, loss = rows.coding.width, _loss(rows.design)
    count = width * (loss.outputs if loss else 1)
    fits = rows.sample.in_memory and rows.size * width <= MOST_DENSE_CELLS
    if fits and (width > rows.size or count > MANY_COEFFICIENTS):
        return True
    if count > MOST_COEFFICIENTS:
        layout = rows.design.layout
        raise too_wide(
            ":".join(max(layout.terms, key=lambda t: len(layout.terms[t]))), MOST_COEFFICIENTS
        )
    return False


def _training(rows: Rows) -> _Training:
    design, loss, shifted = rows.design, _loss(rows.design), rows.design.layout.has_intercept
    if _is_wide(rows):
        parts = rows.reduce(
            lambda b: [(rows.coding.columns(b.x), _target(design, b))], shifted=shifted
        )
        weights = rows.sample.piece("").weights
        columns, y = (np.concatenate(part, axis=-1) for part in zip(*parts, strict=True))
        return Wide(columns, y, np.ones(len(y)) if weights is None else weights, loss)
    if loss is not None:
        return Tall(rows, loss)
    summarise = partial(fold_sums.sums_of, partial(_target, design))
    return Summed(rows.reduce(summarise, shifted=shifted), rows.coding)


def _path(
    training: _Training,
    scheme: Scheme,
    rows: Rows,
    alphas: Sequence[float] | Floats | None,
    tol: float,
) -> Path:
    wide = rows.coding.width - scheme.intercept > rows.tally.observations
    return training.problem(scheme).path(None if alphas is None else list(alphas), wide, tol)


def _shared_pairs(
    rows: Rows, rounds: Sequence[Folds]
) -> tuple[_Training, list[Callable[[], _Pair]]] | None:
    """All the rows, and each fold's training and test rows, where one design serves them all."""
    folds, design = rounds[0], rows.design
    summable = _loss(design) is None and len(folds) * rows.coding.width**2 <= fold_sums.MOST_ENTRIES
    if len(rounds) > 1 or not (_is_wide(rows) or summable) or not share_design(rows, folds):
        return None
    if _is_wide(rows):
        whole, assigned = _training(rows), folds.assign(rows.sample.piece(""))
        assert isinstance(whole, Wide)
        return whole, [partial(_split, whole, assigned == fold) for fold in range(len(folds))]
    summarise = partial(fold_sums.sums_by_fold, partial(_target, design))
    by_fold = rows.reduce(summarise, shifted=design.layout.has_intercept, tag=folds.assign)
    tests = [by_fold[fold] for fold in sorted(by_fold)]
    pairs = zip(fold_sums.all_but_each(tests), tests, strict=True)
    summed = partial(Summed, coding=rows.coding)
    return summed(fold_sums.total(tests)), [partial(_both, summed(a), summed(b)) for a, b in pairs]


def _split(whole: Wide, held_out: Floats) -> _Pair:
    return whole.take(~held_out), whole.take(held_out)


def _both(train: Summed, test: Summed) -> _Pair:
    return train, test


def _relearned_losses(
    trainer: Trainer, rows: Rows, folds: Folds, fold: int, alphas: Floats
) -> tuple[Floats, float, float]:
    try:
        train = trainer.relearn(folds.training(rows.sample, fold))
    except DataError as error:
        raise DataError(
            f"alpha cannot be chosen, as the training rows of fold {fold} cannot be fitted. {error}"
        ) from error
    path = _path(_training(train), trainer.scheme(train.design), train, alphas, FOLD_TOLERANCE)
    raw = train.coding.contrasts @ side_by_side(unshifted(train.design, path.coefficients))
    return folds.testing(rows.sample, fold).reduce(partial(_piece_losses, train.design, raw))


def _piece_losses(design: Design, raw: Floats, piece: Piece) -> tuple[Floats, float, float]:
    encoded, loss = design.encode(piece, with_response=True, strict=False), _loss(design)
    known = np.ones(piece.size) if encoded.unseen is None else 1.0 - encoded.unseen
    weights = known if piece.weights is None else known * piece.weights
    losses = reduce_blocks(
        encoded, lambda b: path_losses(loss, b.x.times(raw), b.y, b.tags), tag=lambda _: weights
    )
    left_out = (1 - known).sum() if piece.counts is None else (1 - known) @ piece.counts
    return losses, float(weights.sum()), float(left_out)


def _curve(found: Sequence[tuple[Floats, float, float]]) -> Curve:
    losses, weights, left_out = (np.array(part) for part in zip(*found, strict=True))
    if np.count_nonzero(weights) < 2:
        raise DataError(
            "alpha cannot be chosen: the held-out rows have levels that no other fold has. "
            "Join rare levels, or pass a number as alpha."
        )
    means, weights = losses[weights > 0] / weights[weights > 0, None], weights[weights > 0]
    loss = np.average(means, axis=0, weights=weights)
    spread = np.average((means - loss) ** 2, axis=0, weights=weights)
    return Curve(loss, np.sqrt(spread / (len(weights) - 1)), float(left_out.sum()))
