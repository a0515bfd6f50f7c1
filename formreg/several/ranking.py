"""Rank models of one response by their scores on the same rows and folds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from formreg.base.errors import DataError, DataWarning, FormregError, Note, check_choice, listed
from formreg.data.aligning import common_rows, reduce_together
from formreg.data.sample import Piece, Sample
from formreg.data.units import is_within
from formreg.design.design import Design
from formreg.design.rows import DesignRows
from formreg.families.distribution import Distribution
from formreg.families.distributional import Distributional
from formreg.families.family import Family
from formreg.families.observation import Censored
from formreg.numerics.arrays import Array, Floats
from formreg.numerics.risk_sets.timeline import COMPETING, START, STATUS, STOP, STRATUM
from formreg.prediction.predictor import class_index
from formreg.prediction.risks import units_or_cause
from formreg.prediction.scoring import response_values
from formreg.validation.cross_validation import CrossValidation, validate
from formreg.validation.folds import Folds, make_folds, with_groups
from formreg.validation.held_out import Candidate

OF_EVERY_MODEL = ("rmse", "mae", "r2", "r2_corr")
OF_CLASSIFIERS = ("accuracy", "zero_one_loss", "brier", "auc")
HIGHER_IS_BETTER = ("r2", "r2_corr", "accuracy", "auc", "concordance")


def compare_candidates(
    named: Mapping[Any, Candidate], cv: Any, groups: Any, seed: int, metric: str | None
) -> tuple[pd.DataFrame, list[Note]]:
    """The ranking, with any warnings."""
    designs = [candidate.rows.design for candidate in named.values()]
    families = [candidate.family for candidate in named.values()]
    classifying = [bool(design.response.classes) for design in designs]
    timed = any(design.response.timed for design in designs)
    usual, comparable = (
        _metrics_of_times(designs, families)
        if timed
        else _comparable_metrics(families, all(classifying))
    )
    if metric == "cross_entropy" and metric not in comparable and not timed:
        raise FormregError(
            "cross_entropy cannot rank these models: a value that one gives a probability, another "
            'gives a density. Use metric="rmse".'
        )
    check_choice("metric", usual if metric is None else metric, comparable)
    candidates = [replace(candidate, whose=f" for {name!r}") for name, candidate in named.items()]
    candidates, notes = _on_common_rows(candidates, groups)
    samples = [candidate.rows.sample for candidate in candidates]
    check_same_response(list(named), designs, samples)
    candidates = _with_common_classes(candidates)
    leader = candidates[classifying.index(any(classifying))]  # a classifier, to stratify by
    grouped = next((sample for sample in samples if sample.groups), samples[0])
    sample, rounds = make_folds(grouped, leader.rows.design, cv, seed)
    if not sample.in_memory:
        candidates = [_with_sample(candidate, sample) for candidate in candidates]
    results, fold_notes = validate(candidates, rounds, groups)
    if metric is None and timed:
        metric = usual
    if metric is None:  # a quasi family has no density, and nor has a count that is not whole
        scored = all(np.isfinite(result.metrics["cross_entropy"]) for result in results)
        by_density = scored and "cross_entropy" in comparable and _differ_in_shape(families)
        metric = "cross_entropy" if by_density else usual
    table = _ranked(dict(zip(named, results, strict=True)), metric, rounds[0].single_rows)
    if cause := next(filter(None, (_dependence(c, rounds, groups) for c in candidates)), ""):
        table["std_error"] = np.nan
        notes.append(Note(DataWarning, f"{cause} So std_error is NaN."))
    if "cross_entropy" not in comparable and not timed:
        atoms = list(map(_atoms, families))
        kept = None if None in atoms else max(atoms, key=atoms.count)
        others = [name for name, own in zip(named, atoms, strict=True) if own != kept]
        table.loc[others, "cross_entropy"] = np.nan
    unshared = {"mean_deviance", *(family.own_metric for family in families)} - set(comparable)
    return table.drop(columns=list(unshared), errors="ignore"), notes + fold_notes


def _dependence(candidate: Candidate, rounds: Sequence[Folds], groups: Any) -> str:
    """Why the folds' scores are not independent, if a fit says that their rows are related."""
    split = "The folds split the fit's clusters or groups, so their scores are related."
    sample = candidate.rows.sample
    if not candidate.sampling.clustered:
        return ""
    if not sample.in_memory:
        return "" if len(sample.groups) == 1 else split
    for folds in rounds:
        piece = folds.over(candidate.rows).sample.piece("")
        units = units_or_cause(
            partial(candidate.units, "An error over folds", groups, piece.places)
        )
        if isinstance(units, str):
            return units
        held = (numbers := folds.assign(piece)) >= 0
        if units.grouped and not is_within(units.codes[held], numbers[held]):
            return split
    return ""


def _comparable_metrics(families: Sequence[Family], classifiers: bool) -> tuple[str, list[str]]:
    """The metric to rank by unless the user names one, and all that mean the same in each model."""
    first, usual, names = families[0], "rmse", list(OF_EVERY_MODEL)
    # The cross-entropy of a density cannot be compared with that of a probability.
    if len(set(map(_atoms, families))) == 1:
        names.append("cross_entropy")
    if classifiers:
        usual, names = "brier", [*names, *OF_CLASSIFIERS]
    by_deviance = not any(isinstance(family.in_submodels, Distributional) for family in families)
    if by_deviance and all(family.name == first.name for family in families):
        names.append("mean_deviance")
    if first.own_metric and all(family == first for family in families):
        usual, names = first.own_metric, [*names, first.own_metric]
    return usual, names


def _metrics_of_times(
    designs: Sequence[Design], families: Sequence[Family]
) -> tuple[str, list[str]]:
    """The same for times to an event. A partial and a full likelihood share only the ranks."""
    if not all(design.response.timed for design in designs):
        raise DataError(
            "A model of times or matched sets can only be compared with others of them."
        )
    own = {str(family.own_metric) for family in families}
    names = [*(own if len(own) == 1 else ()), "concordance"]
    return names[0], names


def _differ_in_shape(families: Sequence[Family]) -> bool:
    """Whether these are models that can agree in their means, and differ in all the rest."""
    full = any(isinstance(family, Distributional) for family in families)
    return full or all(family.counts for family in families)


def _atoms(family: Family) -> frozenset[float] | None:
    """The values that have a probability where the rest have a density, or None if all have one."""
    observed = family.observed if isinstance(family, Distributional) else None
    base = observed.base if observed else family
    if not isinstance(base, Distribution):
        return frozenset() if family.estimates_scale else None
    if base.discrete:
        return None
    if isinstance(observed, Censored):
        return frozenset(filter(np.isfinite, (observed.left, observed.right)))
    # An amount with a positive mean can only be exactly zero if it is so with some probability.
    own_zeros = base.means[0] == 0 and base.in_support(np.zeros(1))[0]
    return frozenset([0.0] if own_zeros or (observed and observed.argument) else [])


def check_same_response(
    names: Sequence[Any], designs: Sequence[Design], samples: Sequence[Sample]
) -> None:
    """Refuse models whose aligned rows differ in their response or their weights."""
    differing = reduce_together(samples, partial(_differing, designs))
    for what, advice in (
        ("response", "Models must have one response, on one scale, in rows with the same index."),
        ("events", "Give every model the same event=, and the same competing events."),
        ("strata", "Rows are compared within strata, so give every model the same strata()."),
        ("weights", "Give every model the same weights."),
    ):
        if indices := sorted(index for kind, index in differing if kind == what):
            first, other = (f"{names[k]!r} ({designs[k].response.name})" for k in (0, indices[0]))
            raise DataError(f"The models {first} and {other} differ in their {what}. {advice}")


def _differing(designs: Sequence[Design], pieces: Sequence[Piece]) -> frozenset[tuple[str, int]]:
    """Which models differ from the first, as pairs of what differs and an index."""
    kinds = {design.response.kind for design in designs}
    numeric = bool(kinds & {"numbers", "shares"})
    values = [_comparable(d, piece, numeric) for d, piece in zip(designs, pieces, strict=True)]
    found = [("response", values)]
    if all(design.response.timed for design in designs):
        parts = zip(*map(_parts_of_times, values), strict=True)
        found = list(zip(("response", "events", "strata"), map(list, parts), strict=True))
    for role in ("precisions", "counts"):
        weights = [getattr(piece, role) for piece in pieces]
        found.append(("weights", [np.ones(pieces[0].size) if w is None else w for w in weights]))
    return frozenset(
        (what, index)
        for what, arrays in found
        for index in range(1, len(arrays))
        if not np.array_equal(arrays[index], arrays[0])
    )


def _parts_of_times(y: Floats) -> tuple[Array, Array, Array]:
    """The times, the statuses and the strata, whose names and order do not matter."""
    statuses = y[:, STATUS].clip(0, COMPETING)
    if np.isnan(y[:, START]).any():  # intervals have their high ends in the place of strata
        return y[:, [STOP, STRATUM]], statuses, np.zeros(len(y))
    return y[:, [START, STOP]], statuses, pd.factorize(y[:, STRATUM])[0]


def _comparable(design: Design, piece: Piece, numeric: bool) -> Array:
    """The response in a form that can be compared across models.

    Classes are compared as labels. If another model's response is numeric, only the classes 0 and
    1 can equal it, so any others become NaN.
    """
    response, y = design.response, response_values(design, piece)
    if not response.classes:
        return y
    shares = response.indicators(y)
    if numeric:
        return shares[1] if response.classes == (0, 1) else np.full(len(y), np.nan)
    return np.asarray(class_index(response.classes).take(shares.argmax(axis=0)))


def _on_common_rows(candidates: list[Candidate], groups: Any) -> tuple[list[Candidate], list[Note]]:
    given = [with_groups(candidate.rows.sample, groups) for candidate in candidates]
    samples = common_rows(given)
    _check_same_groups(given, samples)
    aligned = list(map(_with_sample, candidates, samples))
    sizes, shared = sorted({candidate.rows.size for candidate in candidates}), aligned[0].rows.size
    text = (
        f"The models were fitted to {listed(sizes)} rows, and are scored on the {shared:,} shared."
    )
    return aligned, [Note(DataWarning, text)] if sizes != [shared] else []


def _with_common_classes(candidates: list[Candidate]) -> list[Candidate]:
    """Drop any class that only some models have, as it would change what their scores mean."""
    classes = [frozenset(candidate.rows.design.response.classes) for candidate in candidates]
    if len(set(filter(None, classes))) < 2:
        return candidates
    designs = [candidate.refit(candidate.rows.sample)[0].design for candidate in candidates]
    return [
        replace(candidate, rows=replace(candidate.rows, design=design), shortcut=None)
        for candidate, design in zip(candidates, designs, strict=True)
    ]


def _check_same_groups(given: Sequence[Sample], aligned: Sequence[Sample]) -> None:
    """Refuse fits whose groups differ. Data in chunks is compared by the column's name."""
    groupings = [
        pd.factorize(sample.piece("").column(own.groups[0]).labels().values)[0]
        if sample.in_memory
        else own.groups[0]
        for own, sample in zip(given, aligned, strict=True)
        if own.groups
    ]
    if not all(np.array_equal(other, groupings[0]) for other in groupings[1:]):
        raise DataError("The models were fitted with different groups. Choose one with groups=.")


def _with_sample(candidate: Candidate, sample: Sample) -> Candidate:
    """The candidate on another sample. Its shortcut is valid only if no row was dropped."""
    rows = DesignRows(candidate.rows.design, sample, sample.tally())
    same = rows.size == candidate.rows.size
    return replace(candidate, rows=rows, shortcut=candidate.shortcut if same else None)


def _ranked(results: Mapping[Any, CrossValidation], metric: str, single_rows: bool) -> pd.DataFrame:
    table = pd.DataFrame(
        [result.metrics for result in results.values()], class_index(results, "model")
    )
    if metric not in table or table[metric].isna().all():
        raise FormregError(
            f"{metric} is NaN for every model on these folds, so it cannot rank them. "
            "Choose another metric, or larger folds."
        )
    table = table.sort_values(metric, ascending=metric not in HIGHER_IS_BETTER, kind="stable")
    folds = [results[name].folds for name in table.index]
    differences = [own.reindex(columns=[metric])[metric] - folds[0][metric] for own in folds]
    table.insert(0, "nobs", folds[0]["nobs"].sum())
    # Leaving out one row gives a line of the table to all of its copies, each of which is a fold.
    copies = folds[0]["nobs"].to_numpy(float) if single_rows else np.ones(len(folds[0]))
    errors = [_standard_error(difference.to_numpy(), copies) for difference in differences]
    return table.assign(difference=table[metric] - table[metric].iloc[0], std_error=errors)


def _standard_error(values: Floats, copies: Floats) -> float:
    """That of the mean of the values that are not NaN, each repeated by its copies."""
    known = ~np.isnan(values)
    values, copies, count = values[known], copies[known], copies[known].sum()
    if count < 2:
        return np.nan
    with np.errstate(invalid="ignore"):
        squares = copies @ (values - copies @ values / count) ** 2
    return float(np.sqrt(squares / (count - 1) / count))
