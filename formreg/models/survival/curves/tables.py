"""The frames and the summary of fitted curves."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from formreg.base.errors import FormulaError
from formreg.models.survival.curves.curve import Curve, Estimate
from formreg.models.survival.curves.fitted import FittedCurves, label_text
from formreg.numerics.arrays import Floats
from formreg.render import numbers
from formreg.render.cells import Grid, Sheet
from formreg.render.tables.table import Summary

COLUMNS = ("time", "at_risk", "events", *Estimate._fields)


def check_variables(variables: Sequence[str], competing: bool) -> None:
    """Refuse a variable whose column in a frame would be taken for one of the results."""
    for name in set(variables) & {*COLUMNS, *["cause"] * competing}:
        raise FormulaError(
            f"The tables of survfit have a column {name!r} of their own. Rename that variable, "
            f"or write I({name})."
        )


def curve_frame(fitted: FittedCurves, times: Floats | None, alpha: float) -> pd.DataFrame:
    """The curves at these rising times, or each at its own."""
    parts = []
    for curve in fitted.curves:
        own = curve.times if times is None else times
        counts = {"at_risk": curve.at_risk(own)[:, None], "events": curve.events(own)}
        parts.append({"time": own[:, None], **counts, **curve.at(own, alpha)._asdict()})
    notes = [] if times is None else _beyond_follow_up(fitted, times[-1])
    return _frame(fitted, parts, alpha, notes)


def median_frame(fitted: FittedCurves, alpha: float) -> pd.DataFrame:
    """The time at which each curve reaches a half."""
    names = ("estimate", "conf_low", "conf_high")
    found = np.array([curve.medians(alpha)[:, None] for curve in fitted.curves])
    notes = ["A missing median or limit is not reached within follow-up."]
    parts = [dict(zip(names, own, strict=True)) for own in found]
    frame = _frame(fitted, parts, alpha, notes if np.isnan(found).any() else [])
    frame.attrs["headings"] = {"estimate": "Median"}
    return frame


def mean_frame(fitted: FittedCurves, horizon: float, alpha: float) -> pd.DataFrame:
    """The area under each curve up to a time."""
    areas = (curve.area(horizon, alpha)._asdict() for curve in fitted.curves)
    parts = [{name: values[None] for name, values in own.items()} for own in areas]
    what = "lost to each cause" if fitted.competing else "free of the event"
    notes = [f"The mean time {what} up to {horizon:g}.", *_beyond_follow_up(fitted, horizon)]
    frame = _frame(fitted, parts, alpha, notes)
    frame.attrs["headings"] = {"estimate": "Restricted mean"}
    return frame


def summary_of(fitted: FittedCurves, alpha: float) -> Summary:
    """The facts, a row for each curve, and the tests."""
    tally, level = fitted.record.tally, numbers.level(alpha)
    facts = {"Observations": numbers.count(tally.observations)}
    facts |= {"Events": numbers.count(fitted.counts[:, 1:].sum()), "Errors": fitted.errors}
    grids = [Grid((), tuple(facts.items()), align="left"), _curve_grid(fitted, alpha)]
    if tests := [test for test in fitted.tests if test.df]:
        body = tuple(
            (test.title, f"{test.statistic:.2f}", str(test.df), numbers.p_value(test.pvalue))
            for test in tests
        )
        grids.append(Grid(("", "chi2", "df", "p"), body))
    notes = [f"{level} intervals, from the log of the curve.", *_without_events(fitted)]
    notes += [fitted.untested] if fitted.untested and len(fitted.curves) > 1 else []
    notes += [f"Warning: {note.text}" for note in fitted.notes]
    title = "Aalen-Johansen cumulative incidence" if fitted.competing else "Kaplan-Meier survival"
    sheet = Sheet(f"{title}: {fitted.formula}", tuple(grids), tuple(notes))
    return Summary(sheet, sheet)


def _curve_grid(fitted: FittedCurves, alpha: float) -> Grid:
    """Medians of survival. An incidence seldom has one, so it is given at the last time instead."""
    level, body = numbers.level(alpha), []
    times = [c.times[-1:] if fitted.competing else c.medians(alpha)[:, 0] for c in fitted.curves]
    write = numbers.for_observed(np.concatenate(times))
    each = zip(fitted.labels, fitted.curves, fitted.counts, times, strict=True)
    for labels, curve, counts, own in each:
        names = tuple(map(label_text, labels)) or ("All",)
        cells = [_time(curve, value, write) for value in own]
        for at, cause in enumerate(fitted.causes):
            sizes = (numbers.count(counts.sum()), numbers.count(counts[1 + at]))
            if fitted.competing:
                estimate, _, low, high = np.array(curve.at(own, alpha))[:, 0, at]
                shares = (f"{value:.3f}" for value in (estimate, low, high))
                body.append((*names, label_text(cause), *sizes, *cells, *shares))
            else:
                body.append((*names, *sizes, *cells))
    stub = (*(fitted.variables or ("",)), *["cause"] * fitted.competing)
    shown = ("By time", "Incidence") if fitted.competing else ("Median",)
    header = (*stub, "N", "Events", *shown, f"{level} low", f"{level} high")
    return Grid(header, tuple(body), worded=tuple(range(1, len(stub))), stub=len(stub))


def _time(curve: Curve, value: float, write: numbers.Writer) -> str:
    if np.isnan(value):
        return "not reached" if np.isinf(curve.exhausted) else "not estimable"
    return write(value)


def _frame(
    fitted: FittedCurves, parts: Sequence[Mapping[str, Floats]], alpha: float, notes: list[str]
) -> pd.DataFrame:
    """Each group's (times, causes) values, by group, then by cause, then by time."""
    causes, sizes = len(fitted.causes), np.array([len(part["estimate"]) for part in parts])
    groups = np.arange(len(parts)).repeat(sizes * causes)
    columns: dict[str, Any] = {
        name: pd.Series(list(labels)).array.take(groups)
        for name, labels in zip(fitted.variables, zip(*fitted.labels, strict=True), strict=True)
    }
    if fitted.competing:
        codes = np.tile(np.arange(causes), len(parts)).repeat(sizes.repeat(causes))
        columns["cause"] = pd.Series(list(fitted.causes)).array.take(codes)
    for name in parts[0]:
        whole = (np.broadcast_to(part[name], part["estimate"].shape) for part in parts)
        columns[name] = np.concatenate([values.T.ravel() for values in whole])
    frame = pd.DataFrame(columns)
    frame.attrs = {"conf_alpha": float(alpha), "notes": (*notes, *_without_events(fitted))}
    frame.attrs["warnings"] = tuple(note.text for note in fitted.notes)
    return frame


def _beyond_follow_up(fitted: FittedCurves, time: float) -> list[str]:
    return [
        f"Follow-up of {name} ends at {curve.times[-1]:g}, so it has no estimate beyond that."
        for name, curve in zip(fitted.names, fitted.curves, strict=True)
        if not curve.known(np.array(time))
    ]


def _without_events(fitted: FittedCurves) -> list[str]:
    kinds = [f" of {cause}" * fitted.competing for cause in fitted.causes]
    return [
        f"There are no events{kinds[cause]} in {fitted.names[group]}, so its curve is flat, and "
        "an error of 0 does not mean that the risk is nil."
        for group, cause in np.argwhere(fitted.counts[:, 1:] == 0)
    ]
