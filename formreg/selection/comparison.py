"""Rank models of one response by their scores on the same rows and folds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from formreg.data.aligning import common_rows, reduce_together
from formreg.data.groups import grouped_by
from formreg.data.sample import Piece, Sample
from formreg.design.design import Design
from formreg.design.rows import Rows
from formreg.errors import DataError, DataWarning, Note, check_choice, listed
from formreg.numerics.arrays import Array
from formreg.prediction.predictor import class_index
from formreg.prediction.scoring import response_values
from formreg.selection.folds import make_folds
from formreg.selection.held_out import Contender
from formreg.selection.validation import CrossValidation, validate

OF_EVERY_MODEL = ("rmse", "mae", "r2", "r2_corr")
OF_CLASSIFIERS = ("accuracy", "zero_one_loss", "brier", "auc")
HIGHER_IS_BETTER = ("r2", "r2_corr", "accuracy", "auc")


def compare_contenders(
    named: Mapping[Any, Contender], cv: Any, groups: Any, seed: int, metric: str | None
) -> tuple[pd.DataFrame, list[Note]]:
    """The ranking, with any warnings."""
    designs = [contender.rows.design for contender in named.values()]
    classifying = [bool(design.response.classes) for design in designs]
    mixed = any(classifying) and not all(classifying)
    metric = ("brier" if all(classifying) else "rmse") if metric is None else metric
    choices = OF_EVERY_MODEL + ("cross_entropy",) * (not mixed) + OF_CLASSIFIERS * all(classifying)
    check_choice("metric", metric, choices)
    contenders, notes = _on_common_rows(list(named.values()), groups)
    samples = [contender.rows.sample for contender in contenders]
    check_same_response(list(named), designs, samples)
    leader = classifying.index(True) if any(classifying) else 0
    grouped = next((sample for sample in samples if sample.groups), samples[0])
    sample, rounds = make_folds(
        grouped if grouped.groups else samples[leader],
        designs[samples.index(grouped) if grouped.groups else leader],
        cv,
        seed,
    )
    if not sample.in_memory:
        contenders = [_on(contender, sample) for contender in contenders]
    results, remarks = validate(contenders, rounds)
    table = _ranked(dict(zip(named, results, strict=True)), metric)
    if mixed:  # a density and a probability have no common scale
        table.loc[
            [n for n, c in zip(named, classifying, strict=True) if not c], "cross_entropy"
        ] = np.nan
    return table, notes + remarks


def check_same_response(
    names: Sequence[Any], designs: Sequence[Design], samples: Sequence[Sample]
) -> None:
    """Refuse models whose aligned rows differ in their response or their weights."""
    differing = reduce_together(samples, partial(_differing, designs))
    for what, advice in (
        ("response", "Scores of different responses, or on different scales, cannot be compared."),
        ("weights", "Give every model the same weights."),
    ):
        if places := sorted(place for kind, place in differing if kind == what):
            first, other = (f"{names[k]!r} ({designs[k].response.name})" for k in (0, places[0]))
            raise DataError(f"The models {first} and {other} differ in their {what}. {advice}")


def _differing(designs: Sequence[Design], pieces: Sequence[Piece]) -> frozenset[tuple[str, int]]:
    kinds = {design.response.kind for design in designs}
    numeric = bool(kinds & {"numbers", "shares"})
    values = [_comparable(d, piece, numeric) for d, piece in zip(designs, pieces, strict=True)]
    weights = [np.ones(piece.size) if piece.weights is None else piece.weights for piece in pieces]
    return frozenset(
        (what, place)
        for what, arrays in (("response", values), ("weights", weights))
        for place, array in enumerate(arrays)
        if not np.array_equal(array, arrays[0])
    )


def _comparable(design: Design, piece: Piece, numeric: bool) -> Array:
    """The response as labels, or as numbers beside a regression, which only 0/1 classes can be."""
    response, y = design.response, response_values(design, piece)
    if not response.classes:
        return y
    shares = response.indicators(y)
    if numeric:
        return shares[1] if response.classes == (0, 1) else np.full(len(y), np.nan)
    return np.asarray(class_index(response.classes).take(shares.argmax(axis=0)))


def _on_common_rows(contenders: list[Contender], groups: Any) -> tuple[list[Contender], list[Note]]:
    samples = common_rows([grouped_by(c.rows.sample, groups) for c in contenders])
    aligned = [
        _on(contender, sample) for contender, sample in zip(contenders, samples, strict=True)
    ]
    sizes, shared = sorted({contender.rows.size for contender in contenders}), aligned[0].rows.size
    text = (
        f"The models were fitted to {listed(sizes)} rows, and are scored on the {shared:,} shared."
    )
    return aligned, [Note(DataWarning, text)] if sizes != [shared] else []


def _on(contender: Contender, sample: Sample) -> Contender:
    """The contender on other rows. Its shortcut updates the fit to its own rows, so may go."""
    rows = Rows(contender.rows.design, sample, sample.tally())
    same = rows.size == contender.rows.size
    return replace(contender, rows=rows, shortcut=contender.shortcut if same else None)


def _ranked(results: Mapping[Any, CrossValidation], metric: str) -> pd.DataFrame:
    table = pd.DataFrame(
        [result.metrics for result in results.values()], class_index(results, "model")
    )
    table = table.sort_values(metric, ascending=metric not in HIGHER_IS_BETTER, kind="stable")
    best = results[table.index[0]].folds
    gaps = [results[name].folds[metric] - best[metric] for name in table.index]
    table.insert(0, "nobs", best["nobs"].sum())
    with np.errstate(invalid="ignore"):
        errors = [gap.sem() for gap in gaps]
    return table.assign(difference=table[metric] - table[metric].iloc[0], std_error=errors)
