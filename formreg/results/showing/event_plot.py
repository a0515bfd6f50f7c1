"""Find the `i()` term that a plot of coefficients should draw as an event study."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from formreg.design.design import Design
from formreg.design.language.indicators import indicator_text
from formreg.design.layout import term_name
from formreg.design.values.factors import Categorical
from formreg.render import numbers
from formreg.render.labels import picked
from formreg.render.plots.events import EventPlot
from formreg.render.plots.intervals import untested_remarks
from formreg.render.plots.ratio_axis import as_ratios, scale_name
from formreg.render.summary import Description


def event_plot(
    design: Design,
    model: Description,
    terms: Sequence[str] | None,
    exponentiate: bool = False,
    rename: Mapping[str, str] | None = None,
) -> EventPlot | None:
    """The plot of the one `i()` term with a reference that `terms` picks, or else of the first."""
    labels = model.every_label
    wanted = range(len(labels)) if terms is None else picked("terms", labels, terms)
    names = {labels[at].term for at in wanted}
    if model.classes or (terms is not None and len(names) > 1):
        return None
    for term in (term for term in design.layout.terms if term_name(term) in names):
        rows = [at for at, label in enumerate(model.labels) if label.term == term_name(term)]
        factor = design.factors[term[0]] if term else None
        if not (isinstance(factor, Categorical) and factor.stem and set(rows) <= set(wanted)):
            continue
        if len(rows) == factor.full.width < len(factor.levels):
            return _plot(factor, model, rows, exponentiate, rename or {})
    return None


def _plot(
    factor: Categorical,
    model: Description,
    rows: list[int],
    exponentiate: bool,
    rename: Mapping[str, str],
) -> EventPlot:
    coding = factor.full.dense()
    references, values = coding.sum(axis=1) == 0, np.zeros((len(coding), 3))
    values[~references] = model.tidy[["estimate", "conf_low", "conf_high"]].to_numpy()[rows]
    along: Any = tuple(map(indicator_text, factor.levels))
    if all(isinstance(level, Real) and not isinstance(level, bool) for level in factor.levels):
        along = np.array(factor.levels, float)
        # A far reference, such as -1000 for the never treated, is a code and not a time.
        low, high = along[~references].min(), along[~references].max()
        reach = 2 * (high - low) or np.abs(along[references] - low).min()
        near = (low - reach <= along) & (along <= high + reach)
        along, values, references = along[near], values[near], references[near]
    scale = scale_name(model, exponentiate)
    scale += f", with {numbers.level(model.alpha)} interval" if model.statistic else ""
    remark = " ".join([*untested_remarks(model, values), *model.methods])
    values = as_ratios(values) if exponentiate else values
    label = model.labels[rows[0]].whole_term()
    variable = label.text(rename) if rename.keys() & (label.spellings | label.uses) else factor.stem
    return EventPlot(str(variable), along, values, references, scale, exponentiate, remark)
