"""Set several fits side by side in one table."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress, cycle
from math import log
from typing import Any

import numpy as np
import pandas as pd

from formreg.base.errors import FormregError
from formreg.render import numbers
from formreg.render.cells import Grid, Row, Sheet
from formreg.render.dispersion import ALPHA, HOW_TO_TEST
from formreg.render.findings import NOT_ESTIMABLE
from formreg.render.labels import (
    Label,
    check_renamed,
    picked,
    ratio_notes,
    reference_notes,
    relabelled,
    substituted,
)
from formreg.render.parts import (
    by_section,
    has_parts,
    headed,
    heading,
    ratio_of,
    ratios_text,
    section_of,
)
from formreg.render.phrases import named, reworded
from formreg.render.smooths import ABOUT_EDF
from formreg.render.summary import EXPONENTIATED, ROW_FACTS, Description
from formreg.render.tables.table import Summary

MOST_NAMED = 12  # of the hidden rows, in a note
IN_BRACKETS = "Where there is no standard error, brackets hold the {} confidence interval."

FootCell = str | float  # a float has the decimals of the estimates above it


@dataclass(frozen=True)
class Look:
    """How the estimates are shown."""

    float_format: str | None
    stars: tuple[float, ...]  # the level of each further star
    intervals: bool
    ratios: bool
    journal: bool = False
    auto_notes: bool = True


@dataclass(frozen=True)
class Arrangement:
    """Which coefficients are shown, in what order and under what names."""

    order: Sequence[str]
    only_ordered: bool
    hide: Sequence[str]
    rename: Mapping[str, str]
    others: set[str]  # such as groups, which have no coefficients but can be renamed too


def side_by_side(
    models: Mapping[str, Description],
    statistics: Mapping[str, Sequence[FootCell]],
    look: Look,
    arrangement: Arrangement,
    caption: str,
    notes: Sequence[str],
) -> Summary:
    """A column for each model, or for each of its classes. `statistics` has a cell per model."""
    models, shown, hidden = arranged(models, look, arrangement)
    keys = set(map(row_key, shown))
    writers = [_writer(model, keys, look) for model in models.values()]
    blocks = [
        [_column(model, tidy, look, write) for tidy in model.by_class()]
        for model, write in zip(models.values(), writers, strict=True)
    ]
    rows: list[tuple[str, Row]] = []
    sections = {row_key(label): section_of(label) for label in shown}
    for key, text in row_labels(shown, arrangement.rename).items():
        above, below = zip(*(c.get(key, ("", "")) for block in blocks for c in block), strict=True)
        own = [(text, *above), ("", *below)] if any(below) else [(text, *above)]
        rows += [(sections[key], row) for row in own]
    body = in_parts(rows, models, look, arrangement.rename) if has_parts(shown) else None
    widths = [len(block) for block in blocks]
    footer = tuple((name, *_foot(cells, writers, widths)) for name, cells in statistics.items())
    header, spanners = _headings(models, widths)
    grid = Grid(
        header,
        body or tuple(row for _, row in rows),
        footer,
        spanners,
        "centre" if look.intervals else "point",
    )
    closing = closing_notes(models, set(shown), hidden, look, arrangement.rename)
    legend = _legend(models, look) + smooth_notes(models, shown)
    automatic = legend + closing if look.auto_notes else []
    sheet = Sheet(caption, (grid,), (*automatic, *notes))
    return Summary(sheet, sheet)


def arranged(
    models: Mapping[str, Description], look: Look, how: Arrangement
) -> tuple[dict[str, Description], list[Label], list[str]]:
    """The models with their new names, the labels to show, and the names of the rest."""
    if look.ratios and not any(model.ratio for model in models.values()):
        raise FormregError(
            "odds_ratios and exponentiate need coefficients that are log-odds or logs of ratios."
        )
    labels = _by_term([label for model in models.values() for label in model.every_label])
    others = {name for m in models.values() for name in (m.response, *m.response_columns)}
    others |= {m.facts[key] for m in models.values() for key in ROW_FACTS if key in m.facts}
    shown, hidden = _chosen(labels, others | how.others, how)
    return {name: _renamed(model, how.rename) for name, model in models.items()}, shown, hidden


def in_parts(
    rows: Sequence[tuple[str, Row]],
    models: Mapping[str, Description],
    look: Look,
    rename: Mapping[str, str],
) -> tuple[Row, ...]:
    """The rows under their parts' headings, which name the ratios if all the models agree."""

    def name(part: str) -> str:
        ratios = {
            ratio_of(part, model.ratio) if model.ratio and not label.ancillary else None
            for model in models.values()
            for label in model.every_label
            if section_of(label) == part and (part or not label.ancillary)
        }
        return heading(part, rename, ratios.pop() if look.ratios and len(ratios) == 1 else None)

    return tuple(headed(rows, name))


def closing_notes(
    models: Mapping[str, Description],
    referenced: set[Label],
    hidden: list[str],
    look: Look,
    rename: Mapping[str, str],
) -> list[str]:
    """What each model is, with the reference levels of the `referenced`, and what is not shown."""
    own = [_model_notes(model, referenced, look, rename) for model in models.values()]
    left_out = [f"Fitted but not shown: {_first_few(hidden)}."] if hidden else []
    return [*_merged_notes(list(models), own), *left_out]


def smooth_notes(models: Mapping[str, Description], shown: Sequence[Label]) -> list[str]:
    """How to read the row of a smooth, if one is shown."""
    smooths = {row.label for model in models.values() for row in model.smooths}
    return [] if smooths.isdisjoint(shown) else [ABOUT_EDF]


def stars_of(p_value: float, look: Look) -> str:
    """A star for each level that the p-value is under."""
    return "*" * sum(p_value < level for level in look.stars)


def star_legend(look: Look) -> list[str]:
    """What the stars mean, if there are any."""
    marks = [f"{'*' * count} p < {level:g}" for count, level in enumerate(look.stars, 1)]
    return [", ".join(marks) + "."] if marks else []


def row_key(label: Label) -> Hashable:
    """The key of a label's row. `x` and `C(x)` share a key, as do `a:b` and `b:a`.

    A level that is compared with a different reference level gets a different key.
    """
    parts = frozenset(part._replace(factor="", offset=0.0) for part in label.parts)
    return label.name if label.ancillary else (label.part, parts)


def renamed_warnings(model: Description, rename: Mapping[str, str]) -> tuple[str, ...]:
    """The model's warnings, which name its rows as the table does."""
    return tuple(
        relabelled(reworded(text, rename), model.every_label, rename) for text in model.warnings
    )


def _renamed(model: Description, rename: Mapping[str, str]) -> Description:
    response = named(model.response, model.response_columns).renamed(rename)
    facts = {
        key: substituted(text, rename) for key, text in model.facts.items() if key in ROW_FACTS
    }
    facts = {key: reworded(text, rename) for key, text in model.facts.items()} | facts
    facts["Response"] = response
    return replace(model, facts=facts, warnings=renamed_warnings(model, rename))


def _by_term(labels: list[Label]) -> list[Label]:
    """Each term's labels together, and periods in order, though the models have different ones."""
    terms: dict[Hashable, list[Label]] = {}
    for label in labels:
        terms.setdefault(row_key(label.whole_term()), []).append(label)
    return [label for own in terms.values() for label in sorted(own, key=lambda x: x.offset)]


def _chosen(
    labels: list[Label], others: set[str], how: Arrangement
) -> tuple[list[Label], list[str]]:
    """The labels to show, in order, and the names of those left out."""
    known = others.union(*(x.spellings | x.uses for x in labels))
    check_renamed(how.rename, known)
    first = [labels[i] for i in picked("regressor_order", labels, how.order)]
    hidden = {row_key(labels[i]) for i in picked("hide", labels, how.hide)}
    rest = sorted(labels, key=lambda label: (label.ancillary, len(label.parts)))
    rest = [] if how.only_ordered and first else rest
    shown = by_section(label for label in first + rest if row_key(label) not in hidden)
    kept = set(map(row_key, shown))
    terms = {label.term for label in shown}
    left_out = (
        (label if label.term in terms else label.whole_term()).text(how.rename)
        for label in labels
        if row_key(label) not in kept
    )
    return shown, list(dict.fromkeys(left_out))


def row_labels(labels: list[Label], rename: Mapping[str, str]) -> dict[Hashable, str]:
    """Each row's label, with its reference where that alone tells two rows apart."""
    rows: dict[Hashable, Label] = {}
    for label in labels:
        if row_key(label) not in rows or label.text(rename) != label.text():
            rows[row_key(label)] = label
    counts, texts = Counter(label.text(rename) for label in rows.values()), {}
    for key, label in rows.items():
        text, repeated = label.short(rename), counts[label.text(rename)] > 1
        references = ", ".join(part.reference for part in label.parts if part.reference)
        texts[key] = f"{text} (vs {references})" if repeated and references else text
    return texts


def _writer(model: Description, keys: set[Hashable], look: Look) -> numbers.Writer:
    """How to write a model's numbers: in the format asked for, or as suits the rows shown."""
    if look.float_format is not None:
        return partial(numbers.formatted, look.float_format)
    shown = np.resize([row_key(label) in keys for label in model.labels], len(model.tidy)) > 0
    ratios = [bool(look.ratios and model.ratio) and not label.ancillary for label in model.labels]
    values: list[float] = []
    logs: list[float] = []
    row: Any
    for row, ratio in compress(zip(model.tidy.itertuples(), cycle(ratios)), shown):
        own = logs if ratio else values
        own.append(row.estimate)
        if look.intervals or np.isnan(row.std_error):
            own += [row.conf_low, row.conf_high]
        elif row.std_error > 0:
            values += numbers.exponentials([_log_error(row)]) if ratio else [row.std_error]
    notation = numbers.with_decimals([*values, *numbers.exponentials(logs)], 4, digits=2)
    return numbers.for_ratios(notation, logs)


def _log_error(row: Any) -> float:
    """The log of a ratio's error by the delta method, which is the ratio times the error."""
    return float(row.estimate + log(row.std_error))


def _column(
    model: Description, tidy: pd.DataFrame, look: Look, number: numbers.Writer
) -> dict[Hashable, tuple[str, str]]:
    smooths = {
        row_key(row.label): (row.edf_text + stars_of(row.p_value, look), f"({row.p_text})")
        for row in model.smooths
    }
    return smooths | {
        row_key(label): _cells(row, model, look, number, label)
        for label, row in zip(model.labels, tidy.itertuples(), strict=True)
    }


def _cells(
    row: Any, model: Description, look: Look, number: numbers.Writer, label: Label
) -> tuple[str, str]:
    """An estimate, and what goes under it."""
    ratios = look.ratios and model.ratio and not label.ancillary
    write = partial(numbers.odds_ratio, write=number) if ratios else number
    if np.isinf(row.estimate):
        return NOT_ESTIMABLE, ""
    estimate = write(row.estimate) + stars_of(row.p_value, look)
    if not model.statistic or np.isnan(row.estimate):
        return estimate, ""
    if look.intervals or np.isnan(row.std_error):
        if not np.isnan(row.conf_low):
            return estimate, f"[{write(row.conf_low)}, {write(row.conf_high)}]"
        if label == ALPHA:  # it may have been taken as known
            return estimate, "[no interval]" if look.intervals else "(no SE)"
        return estimate, f"[{NOT_ESTIMABLE}]" if look.intervals else f"({NOT_ESTIMABLE})"
    if ratios and row.std_error > 0:
        return estimate, f"({numbers.exponential(_log_error(row), number)})"
    return estimate, f"({number(row.std_error)})"


def _foot(
    cells: Sequence[FootCell], writers: Sequence[numbers.Writer], widths: Sequence[int]
) -> list[str]:
    """Each model's cell under its first column."""
    row = []
    for cell, above, width in zip(cells, writers, widths, strict=True):
        write = numbers.beside(above) if isinstance(above, numbers.Notation) else above
        row += [cell if isinstance(cell, str) else write(cell)] + [""] * (width - 1)
    return row


def _headings(
    models: Mapping[str, Description], widths: Sequence[int]
) -> tuple[Row, tuple[tuple[str, int], ...]]:
    """The models' names, over their classes or responses where those differ."""
    below = [text for model in models.values() for text in model.classes or (model.response,)]
    if len(set(below)) == 1 and not any(model.classes for model in models.values()):
        return ("", *models), ()
    return ("", *below), tuple(zip(models, widths, strict=True))


def _legend(models: Mapping[str, Description], look: Look) -> list[str]:
    """How to read the cells."""
    tested = [model for model in models.values() if model.statistic]
    if not tested:
        return []
    legend = "Standard errors in parentheses."
    if look.intervals:
        legend = f"{numbers.level(tested[0].alpha)} confidence intervals in brackets."
    return [" ".join([legend, *star_legend(look)])]


def _model_notes(
    model: Description, referenced: set[Label], look: Look, rename: Mapping[str, str]
) -> list[str]:
    notes = [model.sentence()]
    if look.ratios and model.ratio and not look.journal:
        delta = model.statistic and not look.intervals
        errors = ", with delta-method standard errors" if delta else ""
        notes.append(f"{ratios_text(model.labels, model.ratio).capitalize()}{errors}.")
    elif (
        look.ratios
        and model.ratio
        and has_parts(with_ratios := [x for x in model.labels if x.parts])
    ):
        notes.append(f"{ratios_text(with_ratios, model.ratio).capitalize()}.")
    if look.ratios and not model.ratio:
        what = "Differences" if "Treatment" in model.facts else "Coefficients"
        notes.append(f"{what}, and not ratios.")
    if look.ratios and model.ratio:  # a journal's ratios leave out the ancillary parameters
        notes += ratio_notes(
            (x for x in model.labels if not (look.journal and x.ancillary)), rename
        )
    if model.statistic:
        notes.append(f"Standard errors: {model.facts['Covariance']}.")
    if (
        not look.intervals
        and (model.tidy["std_error"].isna() & model.tidy["conf_low"].notna()).any()
    ):
        notes.append(IN_BRACKETS.format(numbers.level(model.alpha)))
    notes += reference_notes((label for label in model.labels if label in referenced), rename)
    done = (HOW_TO_TEST, *[EXPONENTIATED.partition(" ")[0]] * look.ratios)
    return [*notes, *(note for note in model.notes if not note.startswith(done))]


def _merged_notes(names: list[str], notes: list[list[str]]) -> list[str]:
    """Each note once, after the names of the models that have it, unless all do."""
    by_owners: dict[tuple[str, ...], list[str]] = {}
    for note in dict.fromkeys(note for own in notes for note in own):
        owners = tuple(name for name, own in zip(names, notes, strict=True) if note in own)
        by_owners.setdefault(owners, []).append(note)
    shared = by_owners.pop(tuple(names), [])
    return shared + [f"{', '.join(owners)}: {' '.join(own)}" for owners, own in by_owners.items()]


def _first_few(names: list[str]) -> str:
    more = f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
    return ", ".join(names[:MOST_NAMED]) + more
