"""How far the arms differ in their covariates, before and after weighting."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from formreg.data.columns.column import Labels
from formreg.design.rows import DesignRows
from formreg.design.values.factors import Categorical, in_order
from formreg.metrics.balance import Spread, difference_of_means
from formreg.numerics.arrays import Floats, Mask, weighted
from formreg.prediction.scenarios import level_label
from formreg.prediction.typical import plain_column

STAGES = ("before", "after")
MOST_LEVELS = 20  # of labels that a formula only computes with, which could be identifiers


def balance_tables(
    both: Sequence[DesignRows], treated: Mask, weights: Floats
) -> dict[str, dict[str, Sequence[Any]]]:
    """The standardised differences, and the effective sizes of the controls and the treated.

    `weights` are those of one copy of each row.
    """
    piece, covariates = both[0].sample.piece(""), dict(_covariates(both))
    copies = weighted(np.ones(piece.size), piece.counts)
    differences: dict[str, Sequence[Any]] = {"covariate": list(covariates)}
    sizes: dict[str, Sequence[Any]] = {}
    for stage, own in zip(
        STAGES, (weighted(copies, piece.precisions), copies * weights), strict=True
    ):
        arms = [(arm, own[arm], copies[arm]) for arm in (treated, ~treated)]
        differences[stage] = [
            difference_of_means(*(_spread(values[arm], *rest) for arm, *rest in arms))
            for values in covariates.values()
        ]
        sizes[stage] = [float(w.sum() ** 2 / (w**2 / n).sum()) for _, w, n in arms[::-1]]
    return {"balance": differences, "sizes": sizes}


def _spread(values: Any, weights: Floats, copies: Floats) -> Spread:
    """An indicator has the variance p(1 − p), and a number's counts every copy of a row."""
    mean, variance = Spread.of(1.0 * values, weights)
    total = np.inf if values.dtype == bool else max(copies.sum(), 2)
    return Spread(mean, variance * (1 - 1 / len(values)) / (1 - 1 / total))


def _covariates(both: Sequence[DesignRows]) -> Iterator[tuple[str, Any]]:
    """The data's own columns that the formulas read, with an indicator for each level."""
    piece, designs = both[0].sample.piece(""), [rows.design for rows in both]
    labelled = {
        plain_column(design, name)
        for design in designs
        for name, factor in design.factors.items()
        if isinstance(factor, Categorical)
    }
    for name in dict.fromkeys(name for design in designs for name in design.readers):
        column = piece.column(name)
        if isinstance(column, Labels):
            yield from _indicators(name, column, name in labelled)
        elif np.isin(column.values, (0, 1)).all():
            yield name, column.values == 1
        elif name in labelled:
            yield from _indicators(name, column.labels(), True)
        else:
            yield name, column.values.astype(float)


def _indicators(name: str, labels: Labels, as_factor: bool) -> Iterator[tuple[str, Mask]]:
    """Of two levels, the second says it all."""
    used = np.unique(labels.values)
    codes = dict(zip(labels.levels[used].tolist(), used, strict=True))
    levels = list(codes) if labels.ordered else in_order(codes)
    if as_factor or len(levels) <= MOST_LEVELS:
        for level in levels[1:] if len(levels) == 2 else levels:
            yield f"{name}: {level_label(level)}", labels.values == codes[level]
