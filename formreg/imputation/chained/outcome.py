"""The predictors that stand for a time to an event, as White and Royston advise."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from formreg.base.errors import DataError, FormulaError, listed
from formreg.design.language.formula import Formula
from formreg.design.language.parsing import parse
from formreg.fitting.model import rows_of
from formreg.models.survival.hazards.coxph import coxph
from formreg.numerics.arrays import Floats
from formreg.numerics.risk_sets.timeline import START, STATUS, STOP


def outcome_formula(outcome: Any, names: list[str]) -> Formula:
    if not isinstance(outcome, str) or "~" in outcome:
        raise FormulaError(
            f'outcome must be a response, as in "Surv(time, event)", not {outcome!r}.'
        )
    return parse(f"{outcome} ~ 1", names, None)


def hazard_predictors(formula: Formula, frame: pd.DataFrame) -> list[Floats]:
    """The event and Nelson and Aalen's cumulative hazard. If it is not 0/1, those of each value."""
    if "stop" not in formula.times:
        return []
    if gaps := [name for name in formula.columns if frame[name].isna().any()]:
        raise DataError(
            f"The outcome has missing values in {listed(gaps)}, and a censored time cannot be "
            "imputed as if it were a number. Drop those rows."
        )
    status, causes = formula.factors[formula.response].arguments[0], [None]
    if status.kind == "column" and not {*frame[status.name]} <= {0, 1}:
        causes = sorted(set(frame[status.name]), key=repr)
    found = []
    for cause in causes:
        y = np.asarray(rows_of(coxph(formula.text, frame, event=cause)).encoded("outcome=").y)
        if len(y) < len(frame):
            raise DataError("Some rows of the outcome are never at risk. Drop those rows.")
        events = y[:, STATUS] == 1
        found += [1.0 * events, _cumulative_hazard(y[:, START], y[:, STOP], events)]
    return found


def _cumulative_hazard(start: Floats, stop: Floats, events: Any) -> Floats:
    """Over each row's own time at risk."""
    times, counts = np.unique(stop[events], return_counts=True)
    at_risk = np.searchsorted(np.sort(start), times) - np.searchsorted(np.sort(stop), times)
    total = np.r_[0, np.cumsum(counts / at_risk)]
    before, after = (total[np.searchsorted(times, own, "right")] for own in (start, stop))
    return np.asarray(after - before)
