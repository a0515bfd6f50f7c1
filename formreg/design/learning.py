"""Learn a design from the data: each transform's state, each factor's levels, and the response.

This takes one pass over the data. Another is needed whenever a transform's output is the input of
another transform or of a categorical factor.
"""

from __future__ import annotations

import ast
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from pandas.api.types import is_hashable, is_list_like

from formreg.base.errors import DataError, DataWarning, Note, counted, listed
from formreg.data.columns.column import Labels
from formreg.data.columns.lookalikes import near_miss_note, near_misses, similar_label_notes
from formreg.data.columns.times import UNITS
from formreg.data.gaps import after_dropping, lost_rows
from formreg.data.sample import Piece, Sample, Tally, describe_missing, no_rows
from formreg.data.totals import SeenTotals, see_totals, total_notes
from formreg.design.bases.contrasts import NAMED_LEVEL, contrasts_for
from formreg.design.bases.transforms import State, transform_of
from formreg.design.design import Design, Instruments, numeric_source
from formreg.design.groups import learn_groups
from formreg.design.language.formula import Formula
from formreg.design.language.indicators import indicator_contrasts, is_indicator
from formreg.design.layout import (
    MOST_COEFFICIENTS,
    check_least_width,
    lay_out,
    lay_out_parts,
    too_many_terms,
    too_wide,
)
from formreg.design.offsets import check_offset, offset_values
from formreg.design.response import TIMED, ResponseSpec, SeenResponse, learn_response, see_response
from formreg.design.roles import check_exogenous
from formreg.design.screening import check_first_rows, check_keys
from formreg.design.turning import turned
from formreg.design.values import comparing, inspection, vocabulary
from formreg.design.values.evaluation import Evaluator, blaming, check_finite
from formreg.design.values.expressions import Node
from formreg.design.values.factors import (
    Categorical,
    Factor,
    Numeric,
    SeenLabels,
    SeenNumbers,
    see_labels,
    see_numbers,
)
from formreg.design.values.forms import Form, chunk_zone_notes, common_form, count_note, form_of
from formreg.design.values.matching import respelled
from formreg.design.values.probing import check_expression


@dataclass(frozen=True)
class DesignSpec:
    """A formula, with what the model asks of the design."""

    formula: Formula
    response: ResponseSpec
    missing: str = "drop"
    most_columns: int = MOST_COEFFICIENTS
    states: Mapping[str, State] | None = None  # those of the transforms, if they are known already


class _Seen(NamedTuple):
    kinds: dict[str, frozenset[str]]
    forms: dict[str, frozenset[Form]]
    near_misses: dict[str, frozenset[str]]
    transforms: dict[str, Any]
    numbers: dict[str, SeenNumbers]
    labels: dict[str, SeenLabels]
    offsets: dict[str, int]  # the number of rows in which each offset is not finite
    response: SeenResponse | None
    totals: SeenTotals | None = None


def learn(spec: DesignSpec, sample: Sample) -> tuple[Design, Tally, list[Note]]:
    """The design of these rows, with their count and any warnings."""
    if len(spec.formula.terms) > spec.most_columns:
        raise too_many_terms(len(spec.formula.terms), spec.most_columns)
    check_exogenous(spec.formula)
    with ExitStack() as explanations:
        return _learned(spec, sample, explanations)


def _learned(
    spec: DesignSpec, sample: Sample, explanations: ExitStack
) -> tuple[Design, Tally, list[Note]]:
    formula, first = spec.formula, True
    # A subset of the rows, such as a training fold, may lack a level that the formula names.
    lenient = bool(sample.choice.filters)
    calls = {n.name: n for f in formula.factors.values() for n in f.walk() if n.kind == "transform"}
    states = dict(spec.states or {})
    factors: dict[str, Factor] = {}
    notes: list[Note] = []
    forms: dict[str, Form] = {}
    laid_out = {*formula.predictors, *(n for t in formula.instruments for n in t)}
    laid_out |= {name for term in formula.grouped for name in term.factors}
    labels_only = {name for term in formula.labelling for name in term.labels} - laid_out
    waiting = [
        n for n, f in formula.factors.items() if n not in labels_only or f.named("transform")
    ]
    while waiting:
        # Each pass learns the transforms and the factors whose inner transforms are all known.
        due = [n for n in calls.values() if n.name not in states and _can_run(n.arguments, states)]
        ready = [name for name in waiting if not calls or _can_run([formula.factors[name]], states)]
        observed = [name for name in ready if name not in labels_only]
        observe_piece = partial(
            _observe,
            spec,
            dict(states),
            forms,
            due,
            observed,
            sample.in_memory,
            first and not lenient,
        )
        tally, seen = sample.survey(observe_piece)
        _check_rows(spec, tally)
        if seen is None:
            raise no_rows(tally)
        if first:
            explanations.enter_context(after_dropping(tally))
        notes, first = notes + total_notes(sample, seen.totals), False
        kinds = {name: _one_kind(name, found) for name, found in seen.kinds.items()}
        if seen.forms and not forms:
            forms = {name: common_form(name, found) for name, found in seen.forms.items()}
            notes += _form_notes(formula, seen.forms, forms)
            if any(len(seen.forms[name]) > 1 for name in formula.computed_from & set(forms)):
                continue  # the chunks were evaluated in different forms
        notes += [near_miss_note(name, found) for name, found in seen.near_misses.items() if found]
        states |= {
            node.name: _learn_state(node, seen.transforms[node.name], formula) for node in due
        }
        for name, numbers in seen.numbers.items():
            check_finite(name, numbers.broken)
            factors[name] = Numeric(numbers.centres / numbers.rows)
        waiting = [name for name in waiting if not (name in labels_only and name in ready)]
        for name, undefined in seen.offsets.items():
            check_offset(name, undefined)
            waiting.remove(name)
        _check_labels(spec, seen.labels, lenient)
        if not lenient:
            inspection.check_repeated_header(_bare_text(formula, seen))
            check_keys(formula, sample, seen.labels)
        for name, labels in seen.labels.items():
            factors[name] = _categorical(name, labels, spec, lenient, notes)
        if seen.response is not None:
            name, wanted = formula.response, spec.response
            response, remarks = learn_response(name, wanted, seen.response, tally.weight, lenient)
            notes += remarks
            waiting.remove(name)
        waiting = [name for name in waiting if name not in factors]
        factors |= _known_from_states(waiting, formula, states)
        waiting = [name for name in waiting if name not in factors]
    if spec.states:  # a smooth's columns must keep their centre of zero, as if it were just learned
        factors |= _known_from_states(list(factors), formula, states)
    evaluator_of = partial(Evaluator, env=formula.env, states=states, forms=forms)
    groups, strata, remarks = learn_groups(formula, sample, evaluator_of, factors)
    if not lenient:
        check_first_rows(formula, sample, tally, factors, groups)
    factors |= {name: turned(factors[name]) for name in formula.turned}
    own = {name: factors[name] for name in formula.predictors}
    layout = lay_out_parts(
        formula.terms_by_part,
        own,
        spec.most_columns,
        formula.without_intercept,
        formula.strata.labels if formula.strata else (),
    )
    instruments = _instruments(spec, factors) if formula.instruments else None
    design = Design(formula, states, own, kinds, response, layout, forms, groups, instruments)
    notes += remarks
    return replace(design, strata=strata), tally, lost_rows(tally) + notes


def _instruments(spec: DesignSpec, factors: Mapping[str, Factor]) -> Instruments:
    terms = (*spec.formula.exogenous, *spec.formula.instruments)
    own = {name: factors[name] for term in terms for name in term}
    return Instruments(own, lay_out(terms, own, spec.most_columns, spec.formula.absorbs))


def _can_run(nodes: Any, states: Mapping[str, State]) -> bool:
    """Whether every transform in these expressions has been learned."""
    return all(name in states for node in nodes for name in node.named("transform"))


def _observe(
    spec: DesignSpec,
    states: Mapping[str, State],
    forms: Mapping[str, Form],
    due: list[Node],
    ready: list[str],
    exact: bool,
    with_totals: bool,
    piece: Piece,
) -> _Seen:
    """Summarise one piece for the transforms that are `due` and the factors that are `ready`."""
    formula = spec.formula
    evaluator = Evaluator(piece, formula.env, states, forms)
    columns = {name: piece.chunk.columns[name] for name in formula.fitted_columns}
    kinds = {name: frozenset([column.kind]) for name, column in columns.items()}
    stored = ((name, form_of(column)) for name, column in columns.items())
    seen = _Seen(
        kinds, {name: frozenset([form]) for name, form in stored if form}, {}, {}, {}, {}, {}, None
    )
    if with_totals:
        seen = seen._replace(totals=see_totals(formula.fitted_columns, piece))
    for node in due:
        for argument in node.arguments:
            check_expression(node.name, argument, evaluator)
        with blaming(node.name):
            observe = transform_of(node.name).observe
            seen.transforms[node.name] = observe(evaluator.arguments(node), piece.counts, exact)
    for name in ready:
        check_expression(name, formula.factors[name], evaluator)
        seen.near_misses[name] = _near_misses(name, formula.factors[name], evaluator)
        if name == formula.response:
            found = evaluator.factor(name, formula.factors[name])
            weights = piece.counts if spec.response.kind in TIMED else piece.weights
            seen = seen._replace(response=see_response(name, spec.response, found, weights))
            continue
        if name in formula.offsets:
            seen.offsets[name] = int((~np.isfinite(offset_values(name, formula, evaluator))).sum())
            continue
        found, positions = numeric_source(name, evaluator, formula)
        if isinstance(found, Labels):
            seen.labels[name] = see_labels(found, piece.counts, spec.most_columns)
        else:
            seen.numbers[name] = see_numbers(name, found, positions)
    return seen


def _near_misses(name: str, node: Node, evaluator: Evaluator) -> frozenset[str]:
    """The labels that a test such as sex == "female" passes over, though they look the same."""
    named: dict[str, set[str]] = {}
    for column, constant in comparing.compared_labels(node):
        with blaming(name):
            value = evaluator.value(constant)
        values = value if is_list_like(value) else [value]
        named.setdefault(column, set()).update(v for v in values if isinstance(v, str))
    found: frozenset[str] = frozenset()
    for column, words in named.items():
        if words and isinstance(labels := evaluator.piece.column(column), Labels):
            present = np.flatnonzero(np.bincount(labels.values))[: inspection.MOST_INSPECTED]
            found |= near_misses(labels.levels[present].tolist(), words)
    return found


def _form_notes(
    formula: Formula, seen: Mapping[str, frozenset[Form]], forms: Mapping[str, Form]
) -> list[Note]:
    notes = [n for c in seen if c in formula.computed_from for n in chunk_zone_notes(c, seen[c])]
    for term, node in formula.factors.items():
        names = [name for name in comparing.counted_columns(node) if name in forms]
        notes += [count_note(term, n, forms[n]) for n in names[:1] if forms[n].precision in UNITS]
    return notes


def _check_rows(spec: DesignSpec, tally: Tally) -> None:
    if spec.missing == "raise" and tally.incomplete:
        raise DataError(
            f"There are missing values in {counted(tally.incomplete, 'row')} "
            f'({describe_missing(tally)}). Fill them, or pass missing="drop".'
        )


def _one_kind(name: str, kinds: frozenset[str]) -> str:
    plain = kinds - {"category"}
    if len(plain) > 1:
        raise DataError(
            f"Column {name!r} changes its type between chunks ({listed(sorted(plain))}). "
            "Look for stray text in it, or fix its dtype where the chunks are read."
        )
    return "category" if "category" in kinds else min(kinds)


def _constants(node: Node, formula: Formula) -> tuple[list[Any], dict[str, Any]]:
    """The arguments of a call that are not columns."""
    evaluator = Evaluator(Piece.empty(), formula.env, {})
    given = [evaluator.value(argument) for argument in node.arguments if not argument.per_row]
    return given, {key: evaluator.value(option) for key, option in node.options}


def _learn_state(node: Node, summary: Any, formula: Formula) -> State:
    with blaming(node.name):
        given, options = _constants(node, formula)
        return transform_of(node.name).learn(summary, *given, **options)


def _known_from_states(
    names: list[str], formula: Formula, states: Mapping[str, State]
) -> dict[str, Factor]:
    """The factors that need no further pass: transforms, and arithmetic on transforms.

    These are numeric, their width is known from their state, and zero serves as their centre.
    """
    known: dict[str, Factor] = {}
    for name in names:
        node = formula.factors[name]
        if name not in formula.predictors or not _can_run([node], states):
            continue
        node = node.arguments[0] if (node.kind, node.name) == ("function", "I") else node
        if node.kind == "transform":
            known[name] = Numeric(np.zeros(states[node.name].width))
        elif _plain_arithmetic(node) and all(states[n].width == 1 for n in node.named("transform")):
            known[name] = Numeric(np.zeros(1))
    return known


def _plain_arithmetic(node: Node) -> bool:
    if node.kind != "operator":
        return node.kind in ("transform", "constant")
    arithmetic = node.name in vocabulary.ARITHMETIC or node.name is ast.USub
    return arithmetic and all(map(_plain_arithmetic, node.arguments))


def _bare_text(formula: Formula, seen: _Seen) -> dict[str, Mapping[Any, float]]:
    """The count of each label, for each text column that is a factor on its own."""
    labels = dict(seen.labels)
    if seen.response and seen.response.labels:
        labels[formula.response] = seen.response.labels
    return {
        node.name: found.counts
        for name, found in labels.items()
        if (node := formula.factors[name]).kind == "column" and found.kind == "text"
    }


def _check_labels(spec: DesignSpec, labels: Mapping[str, SeenLabels], lenient: bool) -> None:
    """Refuse labels that were meant as numbers, or that would give too many columns."""
    least = {}
    for name, seen in labels.items():
        node = spec.formula.factors[name]
        if node.kind == "column" and not lenient:
            inspection.check_bare_labels(node.name, seen.kind, seen.counts)
        elif node.kind != "C" and not lenient:
            inspection.check_computed_labels(name, seen.kind, seen.counts)
        if len(seen.counts) > spec.most_columns:
            raise too_wide(name, spec.most_columns)
        # A contrast matrix that is written out, or comes from env, may have only one column.
        custom = any(inner.kind in ("env", "call", "list") for inner in node.walk())
        least[name] = min(len(seen.counts) - 1, 1) if custom else len(seen.counts) - 1
    check_least_width(spec.formula.terms, least, spec.most_columns)


def _categorical(
    name: str, seen: SeenLabels, spec: DesignSpec, lenient: bool, notes: list[Note]
) -> Categorical:
    node = spec.formula.factors[name]
    with blaming(name):
        given, options = _constants(node, spec.formula) if node.kind == "C" else ([], {})
        if is_indicator(node):
            levels = tuple(level for level in seen.declared() if level in seen.counts)
            notes += similar_label_notes(name, levels)
            return indicator_contrasts(name, node.name, levels, options["ref"], lenient)
        contrast, declared = _options_of_c(*given, **options)
        declared = seen.declared() if declared is None else respelled(declared, list(seen.counts))
        contrast = _with_respelled_level(contrast, list(seen.counts))
        allowed = set(declared)
        if undeclared := [level for level in seen.counts if level not in allowed]:
            raise DataError(f"{name} has the level {listed(undeclared)}, which levels= leaves out.")
        levels = tuple(level for level in declared if level in seen.counts)
        factor = Categorical(levels, *contrasts_for(name, levels, contrast, declared, lenient))
    notes += similar_label_notes(name, levels)
    if len(levels) == 1:
        text = f"{name} has only the level {levels[0]!r} in the rows fitted, so it has no effect."
        notes.append(Note(DataWarning, text))
    return factor


def _with_respelled_level(contrast: Any, levels: list[Any]) -> Any:
    """Let the level in Treatment() or Sum() be stored in another way than the column's."""
    key = NAMED_LEVEL.get(type(contrast))
    if key is None or not is_hashable(wanted := getattr(contrast, key)):
        return contrast
    return type(contrast)(*respelled([wanted], levels))


def _options_of_c(contrast: Any = None, levels: Any = None) -> tuple[Any, list[Any] | None]:
    if levels is None:
        return contrast, None
    levels = [level.item() if isinstance(level, np.generic) else level for level in levels]
    if len(set(levels)) < len(levels):
        raise ValueError("levels= repeats a level")
    return contrast, levels
