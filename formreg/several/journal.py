"""What a journal's table needs of a fit: tests of whole terms, unadjusted fits, and events."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from formreg.base.errors import FormregError
from formreg.data.sample import Piece
from formreg.design.design import Design
from formreg.design.language.algebra import Term, part_of
from formreg.design.language.formula import Formula
from formreg.design.layout import term_name
from formreg.fitting.model import own_threads, relearned
from formreg.numerics.arrays import Floats, weighted
from formreg.numerics.risk_sets.timeline import COMPETING, EVENT
from formreg.prediction.scoring import response_values
from formreg.render import numbers
from formreg.render.phrases import Phrase, joined
from formreg.render.summary import Description
from formreg.results.asking.term_tests import term_tests
from formreg.results.labels import term_label
from formreg.results.showing.describing import description_of
from formreg.results.view import View, own_view
from formreg.several.journal_layout import Tested, has_heading


def tested(fit: Any, model: Description) -> Tested:
    """The model with its type 2 tests. They are Wald's if it cannot be refitted."""
    view = own_view(fit)
    if not (view and view.fit.covariance) or not any(map(has_heading, model.labels)):
        return Tested(model, {})
    refit = view.refits and view.origin is not None
    refit = refit and not (view.stopped_short or view.covariance.robust)
    table, notes = term_tests(view, 2, refit)
    p_values = table["PR(>F)" if "F" in table else "PR(>chi2)"]
    warnings = (*model.warnings, *(note.text for note in notes))
    test = "F" if "F" in table else "likelihood-ratio"
    if not refit and (view.covariance.robust or not view.family.quadratic):
        test = "Wald"
    return Tested(replace(model, warnings=warnings), p_values.to_dict(), test)


def one_at_a_time(fit: Any, model: Description) -> Tested:
    """The model, with each term's rows taken from a fit of that term alone to the same rows."""
    view = _separable(fit)
    terms = [term for term in view.design.layout.terms if term]
    labels, smooths, p_values, warnings = [], [], {}, []
    methods: dict[str, list[Phrase]] = {}
    by_class: list[list[pd.DataFrame]] = [[] for _ in model.by_class()]
    for term, name in zip(terms, map(term_name, terms), strict=True):
        single = _fitted_alone(view, term)
        found = tested(single, description_of(single, model.alpha))
        own = [at for at, label in enumerate(found.model.labels) if label.term == name]
        labels += [found.model.labels[at] for at in own]
        smooths += [row for row in found.model.smooths if row.label.term == name]
        for parts, tidy in zip(by_class, found.model.by_class(), strict=True):
            parts.append(tidy.iloc[own])
        p_values[name] = found.p_values.get(name, np.nan)
        whole = term_label(view.design, term)
        shown = Phrase(whole.in_part("{}"), joined(":", whole.parts))
        warnings += [
            Phrase("In the unadjusted fit of {}: {}", shown, text) for text in found.model.warnings
        ]
        for sentence in found.model.methods:
            methods.setdefault(sentence, []).append(shown)
    remarks = ["Unadjusted: each term is fitted alone, to the same rows."]
    if view.design.formula.absorbs:
        remarks.append("The unadjusted fits keep the absorbed factors.")
    elif view.design.groups:
        remarks.append("The unadjusted fits keep the random effects.")
    if view.design.formula.strata:
        sets = "matched sets" if view.response.kind == "sets" else "strata"
        remarks.append(f"The unadjusted fits keep the {sets}.")
    if view.design.formula.parts:
        remarks.append("In the unadjusted fits, each other part has only its intercept.")
    if any(len(term_label(view.design, term).parts) > 1 for term in terms):
        remarks.append("An unadjusted interaction is fitted with its parts.")
    tidy = pd.concat(part for parts in by_class for part in parts)
    said = tuple(_about(names, len(terms), sentence) for sentence, names in methods.items())
    model = replace(model, tidy=tidy, labels=tuple(labels), methods=said, smooths=tuple(smooths))
    return Tested(replace(model, warnings=tuple(warnings), remarks=tuple(remarks)), p_values)


def _about(names: list[Phrase], terms: int, sentence: str) -> Phrase:
    """A sentence, after the unadjusted fits that it is about."""
    if len(names) == terms:
        return Phrase("In the unadjusted fits: {}", sentence)
    form = f"In the unadjusted fit{'s' * (len(names) > 1)} of {{}}: {{}}"
    return Phrase(form, joined(", ", names), sentence)


def _separable(fit: Any) -> View[Any]:
    """The view of a fit whose terms can each be fitted alone."""
    view = own_view(fit)
    if view is None or view.fit.covariance is None:
        raise FormregError("unadjusted=True needs formreg's own fits, with standard errors.")
    formula = view.design.formula
    if formula.instruments:
        raise FormregError("unadjusted=True cannot fit a term without its instruments.")
    by_part = formula.terms_by_part
    if not any(map(any, by_part)) or (any(map(all, by_part)) and not formula.absorbs):
        raise FormregError("unadjusted=True needs a model with an intercept and some terms.")
    return view


def _fitted_alone(view: View[Any], term: Term) -> Any:
    """The fit of a term and those that it contains, with the same rows, offsets and covariance."""
    if view.imputations:
        return view.result_type([_fitted_alone(own, term) for own in view.imputations])
    origin = view.source("unadjusted=True")
    spec = replace(origin.spec, formula=_within(origin.spec.formula, term))
    try:
        rows = relearned(spec, origin.rows.sample)
        with own_threads(rows):
            single = origin.estimator(rows)
            if origin.choice:
                single = single.with_covariance(origin.choice, rows, origin.row_factor)
    except FormregError as error:
        raise type(error)(f"{term_name(term)} cannot be fitted alone. {error}") from error
    return view.result_type(single, view.record, replace(origin, rows=rows, spec=spec))


def _within(formula: Formula, term: Term) -> Formula:
    """The formula of a term and those that it contains, and of the other parts' intercepts."""

    def kept(terms: tuple[Term, ...]) -> tuple[Term, ...]:
        return tuple(t for t in terms if not t or (part_of(t) == part_of(term) and {*t} <= {*term}))

    parts = tuple(replace(part, terms=kept(part.terms)) for part in formula.parts)
    return replace(formula.within(term), terms=kept(formula.terms), parts=parts)


def event_counts(fit: Any) -> dict[str, str]:
    """The events of a binary or count response, and the trials behind proportions.

    As N does, they count a row by its frequency weight. Its other weights count only as trials.
    """
    if (view := own_view(fit)) is None:
        return {}
    response, counts = view.response, view.family.counts
    if response.trials and response.totals is not None:
        if view.record.fit_options.get("cov_type") == "survey":
            return {}
        totals = {"Trials": response.totals.sum(), "Events": response.totals[response.event]}
        return {heading: numbers.count(total) for heading, total in totals.items()}
    if response.kind == "event" and response.totals is not None:
        if "weights" not in view.record.options:
            return {"Events": numbers.count(response.totals[response.event])}
    elif not counts:
        return {}
    if view.singles[0].origin is None:
        return {}
    sums = [own.rows("").sample.reduce(partial(_events, own.design)) for own in view.singles]
    events, fractions = np.mean(sums, axis=0)
    return {} if fractions else {"Events": numbers.count(events)}


def follow_up_counts(fit: Any) -> dict[str, str]:
    """The events among times and any subjects behind the rows, or the matched sets and cases."""
    if (view := own_view(fit)) is None or not view.response.timed:
        return {}
    design, totals = view.design, view.response.totals
    counts: dict[str, float] = {}
    if totals is not None and "low" not in design.formula.times:
        counts["Cases" if view.response.kind == "sets" else "Events"] = totals[EVENT]
        counts["Competing events"] = sum(totals[COMPETING:])
    if view.response.kind == "sets":
        counts["Sets"] = view.details.sets
    elif view.fit.covariance and len(clusters := view.covariance.clusters) == 1:
        counts["Subjects" if "start" in design.formula.times else "Clusters"] = clusters[0]
    return {heading: numbers.count(count) for heading, count in counts.items() if count}


def _events(design: Design, piece: Piece) -> Floats:
    """The sum of the response, and how many of its values are not whole numbers."""
    y = response_values(design, piece)
    return np.array([weighted(y, piece.counts).sum(), np.count_nonzero(y % 1)])
