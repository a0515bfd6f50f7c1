"""Rank models of one response by their scores on the same rows and folds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from formreg.data.aligning import common_rows, reduce_together
from formreg.data.sample import Piece, Sample
from formreg.design.design import Design
from formreg.design.rows import Rows
from formreg.errors import DataError, DataWarning, FormregError, Note, check_choice, listed
from formreg.numerics.arrays import Array
from formreg.prediction.predictor import class_index
from formreg.prediction.scoring import response_values
from formreg.selection.folds import make_folds, with_groups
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
    contenders = [replace(contender, whose=f" for {name!r}") for name, contender in named.items()]
    contenders, notes = _on_common_rows(contenders, groups)
    samples = [contender.rows.sample for contender in contenders]
    check_same_response(list(named), designs, samples)
    contenders = _with_common_classes(contenders)
    leader = contenders[classifying.index(any(classifying))]  # a classifier, to stratify by
    grouped = next((sample for sample in samples if sample.groups), samples[0])
    sample, rounds = make_folds(grouped, leader.rows.design, cv, seed)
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
        ("response", "Models must have one response, on one scale, in rows with the same index."),
        ("weights", "Give every model the same weights."),
    ):
        if places := sorted(place for kind, place in differing if kind == what):
            first, other = (f"{names[k]!r} ({designs[k].response.name})" for k in (0, places[0]))
            raise DataError(f"The models {first} and {other} differ in their {what}. {advice}")


def _differing(designs: Sequence[Design], pieces: Sequence[Piece]) -> frozenset[tuple[str, int]]:
    kinds = {design.response.kind for design in designs}
    numeric = bool(kinds & {"numbers", "shares"})
    values = [_comparable(d, piece, numeric) for d, piece in zip(designs, pieces, strict=True)]
    found = [("response", values)]
    for role in ("precisions", "counts"):
        weights = [getattr(piece, role) for piece in pieces]
        found.append(("weights", [np.ones(pieces[0].size) if w is None else w for w in weights]))
    return frozenset(
        (what, place)
        for what, arrays in found
        for place in range(1, len(arrays))
        if not np.array_equal(arrays[place], arrays[0])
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
    given = [with_groups(contender.rows.sample, groups) for contender in contenders]
    samples = common_rows(given)
    _check_same_groups(given, samples)
    aligned = [
        _on(contender, sample) for contender, sample in zip(contenders, samples, strict=True)
    ]
    sizes, shared = sorted({contender.rows.size for contender in contenders}), aligned[0].rows.size
    text = (
        f"The models were fitted to {listed(sizes)} rows, and are scored on the {shared:,} shared."
    )
    return aligned, [Note(DataWarning, text)] if sizes != [shared] else []


def _with_common_classes(contenders: list[Contender]) -> list[Contender]:
    """Drop any class that only some models have, as it would change what their scores mean."""
    classes = [frozenset(contender.rows.design.response.classes) for contender in contenders]
    if len(set(filter(None, classes))) < 2:
        return contenders
    designs = [contender.refit(contender.rows.sample)[0].design for contender in contenders]
    return [
        replace(contender, rows=replace(contender.rows, design=design), shortcut=None)
        for contender, design in zip(contenders, designs, strict=True)
    ]


def _check_same_groups(given: Sequence[Sample], aligned: Sequence[Sample]) -> None:
    """Refuse fits that would keep different rows together. In chunks, groups are named columns."""
    ties = [
        pd.factorize(sample.piece("").column(own.groups[0]).labels().values)[0]
        if sample.in_memory
        else own.groups[0]
        for own, sample in zip(given, aligned, strict=True)
        if own.groups
    ]
    if not all(np.array_equal(other, ties[0]) for other in ties[1:]):
        raise DataError("The models were fitted with different groups. Choose one with groups=.")


def _on(contender: Contender, sample: Sample) -> Contender:
    """The contender on other rows. Its shortcut updates the fit to its own rows, so may go."""
    rows = Rows(contender.rows.design, sample, sample.tally())
    same = rows.size == contender.rows.size
    return replace(contender, rows=rows, shortcut=contender.shortcut if same else None)


def _ranked(results: Mapping[Any, CrossValidation], metric: str) -> pd.DataFrame:
    table = pd.DataFrame(
        [result.metrics for result in results.values()], class_index(results, "model")
    )
    if table[metric].isna().all():
        raise FormregError(
            f"{metric} is NaN for every model on these folds, so it cannot rank them. "
            "Choose another metric, or larger folds."
        )
    table = table.sort_values(metric, ascending=metric not in HIGHER_IS_BETTER, kind="stable")
    folds = [results[name].folds for name in table.index]
    gaps = [own[metric] - folds[0][metric] for own in folds]
    table.insert(0, "nobs", folds[0]["nobs"].sum())
    with np.errstate(invalid="ignore"):
        errors = [gap.sem() for gap in gaps]
    return table.assign(difference=table[metric] - table[metric].iloc[0], std_error=errors)
