"""The same model, with an effect of the treatment for each level of one more variable."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any

from formreg.data.gaps import after_dropping
from formreg.design.design import Design
from formreg.design.language.formula import Formula
from formreg.design.learning import DesignSpec
from formreg.design.values.expressions import Node
from formreg.fitting.fit import Estimator
from formreg.fitting.model import own_threads, relearned
from formreg.numerics.newton.likelihood import Search
from formreg.results.subgroups.treatment import factor_of, terms_with
from formreg.results.view import View, view_of


def with_interaction(treatment: str, by: str, view: View[Any]) -> View[Any]:
    """The options, knots and covariance stay. Rows that have no subgroup are left out."""
    origin = view.source("subgroups()")
    formula, sample = _crossed(view.design, treatment, by), origin.rows.sample
    spec = replace(origin.spec, formula=formula, states=view.design.states)
    choice = replace(sample.choice, required=(*sample.choice.required, by))
    rows, estimator = relearned(spec, replace(sample, choice=choice)), _for(spec, origin.estimator)
    with own_threads(rows), after_dropping(rows.tally):
        fit = estimator(rows)
        rows = fit.solution.rows if fit.solution else rows
        fit = fit.with_covariance(origin.choice, rows, origin.row_factor) if origin.choice else fit
    origin = replace(origin, model=origin.model_of(rows), rows=rows, spec=spec, estimator=estimator)
    return view_of(view.result_type(fit, replace(view.record, tally=rows.tally), origin))


def _crossed(design: Design, treatment: str, by: str) -> Formula:
    """Each term of the treatment is crossed with the variable, as `*` would cross it."""
    formula, name = design.formula, factor_of(design, by) or f"C({by})"
    terms = {frozenset(term): term for term in formula.terms}
    for term in terms_with(design, treatment):
        for part in (own for size in range(len(term) + 1) for own in combinations(term, size)):
            terms.setdefault(frozenset([*part, name]), (*part, name))
    return replace(
        formula,
        terms=tuple(terms.values()),
        factors={name: Node("C", name, (Node("column", by),)), **formula.factors},
        predictors=tuple(dict.fromkeys([*formula.predictors, name])),
        mentioned=tuple(dict.fromkeys([*formula.mentioned, by])),
    )


def _for(spec: DesignSpec, estimator: Estimator) -> Estimator:
    """An estimator may hold the old formula, or starting values for its columns."""

    def renewed(argument: Any) -> Any:
        if isinstance(argument, partial):
            return partial(argument.func, *map(renewed, argument.args), **argument.keywords)
        if isinstance(argument, Search):
            return replace(argument, start=None)
        return spec if isinstance(argument, DesignSpec) else argument

    return renewed(estimator)  # type: ignore[no-any-return]
