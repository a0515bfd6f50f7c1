"""Fits as a clinical journal prints them: an estimate with its interval, and a p-value."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle, groupby
from typing import Any

import numpy as np

from formreg.render import numbers
from formreg.render.cells import INDENT, Grid, Row, Sheet
from formreg.render.dispersion import ALPHA
from formreg.render.findings import NOT_ESTIMABLE
from formreg.render.labels import TIMES, Label, interaction_notes, reference_notes
from formreg.render.parts import has_parts, section_of
from formreg.render.phrases import reworded
from formreg.render.summary import Description
from formreg.render.tables.table import Summary
from formreg.several.side_by_side import (
    Arrangement,
    FootCell,
    Look,
    arranged,
    closing_notes,
    in_parts,
    renamed_warnings,
    row_key,
    row_labels,
    smooth_notes,
    star_legend,
    stars_of,
)

CENSORED = ("Left-censored", "Right-censored")
EVENTS = ("Subjects", "Clusters", "Sets", "Trials", "Events", "Competing events", "Cases")
COMPARED = ("Units", "Treated", "Clusters")
COUNTS = ("N", *EVENTS, *CENSORED)  # the foot's rows that hold for unadjusted fits too
FIXED_EFFECTS, SLOPES = ABSORBED = " fixed effects", " slopes"  # as do those that end in these
WITHOUT_INTERACTIONS = (
    "Each heading's test leaves out the interactions that contain its term, so it need not agree "
    "with the rows under it."
)
CURVES = "A spline or polynomial has no single estimate. Its row has the test of the whole term."

Line = tuple[Hashable, str]  # the key of a row's cells, and its label


@dataclass(frozen=True)
class Tested:
    """A model, the overall p-value of each of its terms by name, and the kind of those tests."""

    model: Description
    p_values: Mapping[str, float]
    test: str = ""


@dataclass(frozen=True)
class _Block:
    """Two columns, of estimates with their intervals and of p-values, by the keys of the rows."""

    name: str
    heading: str
    cells: Mapping[Hashable, tuple[str, str]]
    foot: Row


def journal_table(
    fits: Mapping[str, Tested],
    alone: Mapping[str, Tested],
    statistics: Mapping[str, Sequence[FootCell]],
    look: Look,
    arrangement: Arrangement,
    caption: str,
    notes: Sequence[str],
) -> Summary:
    """Two columns for each model or class. `alone` has the models' terms fitted one at a time."""
    models, shown, hidden = arranged({n: fit.model for n, fit in fits.items()}, look, arrangement)
    write = partial(numbers.formatted, look.float_format or "%.3f")
    # The unadjusted fits have one notation, so that their columns can be merged.
    of_alone = _notation([fit.model for fit in alone.values()], shown, look, ())
    adjusted, unadjusted = [], []
    for at, (name, fit) in enumerate(fits.items()):
        foot = {
            h: c if isinstance(c := row[at], str) else write(c) for h, row in statistics.items()
        }
        own = _notation([fit.model], shown, look, arrangement.order)
        adjusted.append(_blocks(name, fit, tuple(foot.values()), look, arrangement.order, own))
        if alone:
            shared = (heading in COUNTS or heading.endswith(ABSORBED) for heading in foot)
            counts = tuple(cell * kept for cell, kept in zip(foot.values(), shared, strict=True))
            unadjusted.append(_blocks("Unadjusted", alone[name], counts, look, (), of_alone))
    blocks = _in_order(unadjusted, adjusted, list(models.values()))
    rows = _rows(blocks, shown, arrangement.rename)
    several = has_parts(shown) and any(part for part, _ in rows)
    body = in_parts(rows, models, look, arrangement.rename) if several else [r for _, r in rows]
    grid = _grid(blocks, body, list(statistics))
    legend = _legend(fits, blocks, look) + _unadjusted_notes(
        list(alone.values()), arrangement.rename
    )
    labels = [label for model in models.values() for label in model.labels]
    legend += [CURVES] * any(label.in_basis for label in shown) + smooth_notes(models, shown)
    legend += interaction_notes(labels)
    if interaction_notes(filter(has_heading, labels)) and any(fit.test for fit in fits.values()):
        legend.append(WITHOUT_INTERACTIONS)
    if alone:  # a method of the adjusted fit may not be that of the unadjusted ones
        models = {name: _as_adjusted(model) for name, model in models.items()}
    closing = closing_notes(models, set(), hidden, look, arrangement.rename)
    closing += _references_in_interactions(shown, arrangement.rename)
    automatic = legend + closing if look.auto_notes else []
    sheet = Sheet(caption, (grid,), (*automatic, *notes))
    return Summary(sheet, sheet)


def has_heading(label: Label) -> bool:
    """Whether a column goes under its term's heading, as a factor's or a spline's does."""
    return any(part.level is not None for part in label.parts)


def _term_key(label: Label) -> Hashable:
    return "term", row_key(label.whole_term())


def _reference(label: Label) -> str | None:
    """The reference level of a column of one factor, which numbers may multiply."""
    references = [part.reference for part in label.parts if part.level is not None]
    return references[0] if len(references) == 1 else None


def _lines(shown: Sequence[Label], rename: Mapping[str, str]) -> list[Line]:
    """The rows, with a factor's levels indented under its heading.

    The reference comes first, unless it has a place among the levels, as a period has.
    """
    texts = row_labels(list(shown), rename)
    groups: dict[Hashable, dict[Hashable, str]] = {}
    references: dict[Hashable, dict[Hashable, str]] = {}
    for label in shown:
        key, term = row_key(label), _term_key(label)
        if not has_heading(label):
            groups[key] = {key: texts[key]}
            continue
        group = groups.setdefault(term, {term: label.whole_term().short(rename)})
        if label.in_basis:
            continue
        if (reference := _reference(label)) is not None:
            references[term] = {(term, reference): INDENT + reference}
            group |= references[term] if label.offset >= 0 else {}
        renamed = rename.keys() & {label.name, label.unprefixed(label.name), label.short()}
        levels = TIMES.join(part.level for part in label.parts if part.level is not None)
        group.setdefault(key, INDENT + (texts[key] if renamed else levels))
    return [line for key, own in groups.items() for line in (own | references.get(key, {})).items()]


def _blocks(
    name: str, fit: Tested, foot: Row, look: Look, wanted: Sequence[str], notation: numbers.Notation
) -> list[_Block]:
    """A block for each class. Among ratios, an intercept is shown only if it is `wanted`."""
    model = fit.model
    blocks: list[_Block] = []
    ratios = bool(look.ratios and model.ratio)
    heading = f"{model.ratio} ratio".capitalize() if ratios else "Estimate"
    if ratios and has_parts(x for x in model.labels if x.parts or _is_wanted(x, wanted)):
        heading = "Ratio"  # each part has a kind of its own
    heading = heading.replace("Odds ratio", "OR")
    heading += f" ({numbers.level(model.alpha)} CI)" if model.statistic else ""
    for tidy, title in zip(model.by_class(), model.classes or [""], strict=True):
        cells: dict[Hashable, tuple[str, str]] = {}
        for label, row in zip(model.labels, tidy.itertuples(), strict=True):
            if not _has_row(label, ratios, wanted):
                continue
            if has_heading(label):
                overall = np.nan if blocks else fit.p_values.get(label.term, np.nan)
                cells[_term_key(label)] = "", _p_value(overall)
            if label.in_basis:
                continue
            estimate = _estimate(row, ratios, bool(model.statistic), look, notation)
            cells[row_key(label)] = estimate, _p_value(row.p_value)
            if (reference := _reference(label)) is not None:
                cells[_term_key(label), reference] = f"{ratios:d} (reference)", ""
        for smooth in model.smooths:
            cells[_term_key(smooth.label)] = (
                "",
                _p_value(fit.p_values.get(smooth.label.term, np.nan)),
            )
            edf = smooth.edf_text + stars_of(smooth.p_value, look)
            cells[row_key(smooth.label)] = edf, _p_value(smooth.p_value)
        blocks.append(_Block(": ".join(filter(None, [name, title])), heading, cells, foot))
        foot = ("",) * len(foot)
    return blocks


def _has_row(label: Label, ratios: bool, wanted: Sequence[str]) -> bool:
    no_ratio = not label.parts and (label.ancillary or not _is_wanted(label, wanted))
    return not (ratios and no_ratio) and label != ALPHA  # that is at the foot


def _notation(
    models: Sequence[Description], shown: Sequence[Label], look: Look, wanted: Sequence[str]
) -> numbers.Notation:
    """One for the estimates and limits that these models show."""
    keys, rows = {row_key(label) for label in shown if not label.in_basis}, []
    for model in models:
        ratios = bool(look.ratios and model.ratio)
        limits = model.tidy[["estimate", "conf_low", "conf_high"]].to_numpy()
        for values, label in zip(limits, cycle(model.labels)):
            if row_key(label) in keys and _has_row(label, ratios, wanted):
                rows.append(numbers.exponentials(values) if ratios else list(values))
    return numbers.for_intervals(rows)


def _is_wanted(label: Label, wanted: Sequence[str]) -> bool:
    return label.name in wanted or label.unprefixed(label.name) in wanted


def _estimate(
    row: Any, ratios: bool, with_interval: bool, look: Look, write: numbers.Writer
) -> str:
    if not np.isfinite(row.estimate):
        return NOT_ESTIMABLE
    values = [row.estimate, row.conf_low, row.conf_high]
    as_ratio = numbers.exponential
    if look.float_format is not None:  # its decimals may not tell a ratio from 1
        write, as_ratio = partial(numbers.formatted, look.float_format), numbers.odds_ratio
    estimate, low, high = (as_ratio(value, write) if ratios else write(value) for value in values)
    estimate += stars_of(row.p_value, look)
    if np.isnan(row.conf_low):
        return estimate + f" ({NOT_ESTIMABLE})" * with_interval
    return f"{estimate} ({low} to {high})"


def _p_value(value: float) -> str:
    return "" if np.isnan(value) else numbers.published_p_value(value)


def _in_order(
    unadjusted: list[list[_Block]], adjusted: list[list[_Block]], models: list[Description]
) -> list[_Block]:
    """Each model's blocks. The unadjusted ones come once if they agree, or else before each."""
    if not unadjusted:
        return [block for own in adjusted for block in own]
    alike = len({(model.sentence(), model.classes) for model in models}) == 1
    merged = [_merged(each) for each in zip(*unadjusted, strict=True)] if alike else [None]
    if all(merged):
        return [*filter(None, merged), *(block for own in adjusted for block in own)]
    blocks = []
    for before, own in zip(unadjusted, adjusted, strict=True):
        pairs = zip(before, own, strict=True)
        blocks += [replace(block, name=f"{other.name}, unadjusted") for block, other in pairs] + own
    return blocks


def _merged(blocks: Sequence[_Block]) -> _Block | None:
    """One block with the cells of all, unless two of them differ in a row.

    Each must share a row with the longest, or nothing shows that the data and the model agree.
    """
    longest = max((block.cells.keys() for block in blocks), key=len)
    if any(longest.isdisjoint(block.cells) for block in blocks):
        return None
    cells = {key: pair for block in blocks for key, pair in block.cells.items()}
    agree = all(b.foot == blocks[0].foot and b.cells.items() <= cells.items() for b in blocks)
    return replace(blocks[0], cells=cells) if agree else None


def _rows(
    blocks: Sequence[_Block], shown: Sequence[Label], rename: Mapping[str, str]
) -> list[tuple[str, Row]]:
    """Each row that has some cell, with its part."""
    sections = groupby(shown, section_of) if has_parts(shown) else [("", iter(shown))]
    return [
        (part, (text, *(cell for block in blocks for cell in block.cells.get(key, ("", "")))))
        for part, labels in sections
        for key, text in _lines(list(labels), rename)
        if any(key in block.cells for block in blocks)
    ]


def _grid(blocks: Sequence[_Block], body: Sequence[Row], statistics: Sequence[str]) -> Grid:
    footer = tuple(
        (heading, *(cell for block in blocks for cell in (block.foot[at], "")))
        for at, heading in enumerate(statistics)
    )
    header = ("", *(text for block in blocks for text in (block.heading, "p")))
    spanners = tuple((block.name, 2) for block in blocks if block.name)
    return Grid(header, tuple(body), footer, spanners, worded=tuple(range(1, len(header), 2)))


def _legend(fits: Mapping[str, Tested], blocks: Sequence[_Block], look: Look) -> list[str]:
    meanings = {"CI)": "CI = confidence interval", "OR": "OR = odds ratio"}
    used = [text for short, text in meanings.items() if any(short in b.heading for b in blocks)]
    legend = ["; ".join(used) + "."] if used else []
    tests = {name: fit.test for name, fit in fits.items() if fit.test}
    beside = "The p-value beside a heading is the {}test of the whole term{}."
    scope = ", over all classes" * any(len(fits[name].model.classes) > 1 for name in tests)
    if len(kinds := set(tests.values())) == 1:
        legend.append(beside.format(f"{kinds.pop()} ", scope))
    elif tests:
        each = "; ".join(f"{test} in {name}" for name, test in tests.items())
        legend.append(beside.format("", f"{scope}: {each}"))
    return legend + star_legend(look)


def _as_adjusted(model: Description) -> Description:
    return replace(model, methods=tuple(f"When adjusted: {text}" for text in model.methods))


def _unadjusted_notes(alone: Sequence[Tested], rename: Mapping[str, str]) -> list[str]:
    """What the unadjusted fits hold, with their methods and warnings."""
    notes = [remark for fit in alone for remark in fit.model.remarks]
    notes += [reworded(text, rename) for fit in alone for text in fit.model.methods]
    notes += [f"Warning: {text}" for fit in alone for text in renamed_warnings(fit.model, rename)]
    return list(dict.fromkeys(notes))


def _references_in_interactions(shown: Sequence[Label], rename: Mapping[str, str]) -> list[str]:
    """The reference levels that have no row of their own."""
    shown = [label for label in shown if not label.in_basis]
    own = {p.variable for x in shown if _reference(x) is not None for p in x.parts}
    others = (replace(x, parts=tuple(p for p in x.parts if p.variable not in own)) for x in shown)
    return reference_notes(others, rename)
