"""The rows at the foot of a table of fits that give its effects and its families' parameters."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any

from formreg.design.design import Design
from formreg.design.groups import Groups
from formreg.design.language.algebra import Term
from formreg.design.values.factors import Categorical
from formreg.families.distributional import Distributional
from formreg.render.labels import TIMES
from formreg.render.summary import Description
from formreg.results.labels import (
    absorbed_name,
    group_name,
    term_label,
    variable_name,
)
from formreg.results.showing.description import parameter_heading
from formreg.results.view import own_view
from formreg.several.journal_layout import CENSORED, COMPARED, FIXED_EFFECTS, SLOPES
from formreg.several.side_by_side import FootCell

Foot = dict[str, list[FootCell]]  # under each heading, a cell for each fit
Effect = frozenset[tuple[str, bool]]  # its variables, each with whether it is read as labels


def absorbed_rows(fits: Sequence[Any], rename: Mapping[str, str]) -> Foot:
    """Yes or No for each effect that some fit absorbs. A fit with its dummies has it too."""
    designs = [view.design if view else None for view in map(own_view, fits)]
    headings: dict[Effect, str] = {}
    for design in filter(None, designs):
        for groups, slope in _absorbed(design):
            heading = _absorbed_heading(design, groups, slope, rename)
            headings.setdefault(_effect(design, slope, groups.term.labels), heading)
    rows: Foot = {}
    for effect, heading in sorted(headings.items(), key=lambda each: _is_slope(each[0])):
        rows[heading] = [
            "" if design is None else "Yes" if effect in _effects(design) else "No"
            for design in designs
        ]
    return rows


def random_rows(fits: Sequence[Any], rename: Mapping[str, str]) -> Foot:
    """The standard deviations of all the fits, then their correlations, residuals and groups."""
    sections = [view.variance_rows(rename) if view else [] for view in map(own_view, fits)]
    rows: Foot = {}
    for own in zip_longest(*sections, fillvalue=dict[str, FootCell]()):
        rows |= {heading: [each.get(heading, "") for each in own] for one in own for heading in one}
    return rows


def family_rows(fits: Sequence[Any]) -> Foot:
    """The parameters of each family that is fitted by its full likelihood, but for alpha."""
    found = list(map(_family_parameters, fits))
    return {heading: [own.get(heading, "") for own in found] for one in found for heading in one}


def _family_parameters(fit: Any) -> dict[str, FootCell]:
    view = own_view(fit)
    if view is None or not isinstance(view.family, Distributional):
        return {}
    values = getattr(fit, "family_params", {})
    return {parameter_heading(view.family, k): float(v) for k, v in values.items() if k != "alpha"}


def counted_rows(models: Sequence[Description]) -> Foot:
    """How many rows of each fit are at a limit, and how many units an effect compares."""
    headings = (*CENSORED, *COMPARED)
    return {heading: [model.facts.get(heading, "") for model in models] for heading in headings}


def alpha_rows(fits: Sequence[Any]) -> Foot:
    """The dispersion of each negative binomial that estimates one."""
    found = map(estimated_alpha, fits)
    return {"Dispersion (alpha)": ["" if alpha is None else alpha for alpha in found]}


def estimated_alpha(fit: Any) -> float | None:
    """A negative binomial's alpha, unless it was given."""
    return view.family.values.get("alpha") if (view := own_view(fit)) else None


def group_names(design: Design) -> set[str]:
    """The names in the absorbed and random terms that `rename` can replace."""
    names = {name for g in design.groups for name in (g.term.name, absorbed_name(g))}
    return names | set(design.formula.group_columns)


def _absorbed(design: Design) -> list[tuple[Groups, Term]]:
    """Each absorbed factor, once for its effects and once for each slope."""
    absorbed = design.groups if design.formula.absorbs else ()
    return [(groups, slope) for groups in absorbed for slope in groups.term.terms]


def _effects(design: Design) -> set[Effect]:
    absorbed = {_effect(design, slope, groups.term.labels) for groups, slope in _absorbed(design)}
    return absorbed | {_effect(design, term, ()) for term in design.layout.terms}


def _effect(design: Design, term: Term, labels: Sequence[str]) -> Effect:
    """The same for `firm[t]` as for `C(firm):t`, and for `a^b` as for `b^a`."""
    factors = design.every_factor
    return frozenset(
        (variable_name(design, name), name in labels or isinstance(factors[name], Categorical))
        for name in (*labels, *term)
    )


def _is_slope(effect: Effect) -> bool:
    return not all(labelled for _, labelled in effect)


def _absorbed_heading(
    design: Design, groups: Groups, slope: Term, rename: Mapping[str, str]
) -> str:
    name = group_name(design, groups, rename)
    if not slope:
        return name + FIXED_EFFECTS
    variable = term_label(design, slope).text(rename)
    if (whole := absorbed_name(groups)) in rename:
        return f"{rename[whole]}: {variable}{SLOPES}"
    return name + TIMES + variable + SLOPES
