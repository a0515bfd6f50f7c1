"""A response of times to an event: what its statuses mean, and each row's values."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from formreg.base.errors import DataError, counted, listed
from formreg.data.columns.column import Labels
from formreg.design.bases.contrasts import find_level
from formreg.design.groups import Groups, group_labels
from formreg.design.language.formula import Formula
from formreg.design.values.evaluation import Evaluator
from formreg.design.values.inspection import text_for_numbers
from formreg.numerics.arrays import Floats, Ints
from formreg.numerics.risk_sets.timeline import START, STATUS, STOP, STRATUM

MOST_STATUSES = 50


def causes_of(
    name: str, found: tuple[Any, ...], event: Any, censored: Any
) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """The statuses that are events, the one of interest first, and those that are censoring."""
    if len(found) > MOST_STATUSES:
        raise DataError(
            f"The event in {name} has over {MOST_STATUSES} values, such as {listed(found[:3])}. "
            "The time comes first, as in Surv(time, event)."
        )
    if event is None and censored is None:
        if not all(level in (0, 1) for level in found):
            raise DataError(
                f"The event in {name} is coded {listed(found)}, and not as 0 and 1 or True and "
                f"False. Name the value that counts, as in event={found[-1]!r}."
            )
        return (1,), (0,)
    first, ends = (
        [_known(name, *pair, found)] for pair in (("event", event), ("censored", censored))
    )
    if censored is None:
        return tuple(first), tuple(level for level in found if level not in first)
    if first == ends:
        raise DataError(f"{event!r} cannot be both the event and the censoring.")
    others = [level for level in found if level not in (*first, *ends)]
    return (*first * (event is not None), *others), tuple(ends)


def times_of(
    formula: Formula, evaluator: Evaluator, status: Floats, strata: Groups | None
) -> Floats:
    """The (rows, 4) response. An interval has a start of NaN, and `high` for its stratum."""
    y, name = np.zeros((len(status), 4)), formula.response
    y[:, START], y[:, STOP], y[:, STATUS] = -np.inf, 1.0, status
    times = {role: _numbers(name, node, evaluator) for role, node in formula.times.items()}
    if "low" in times:
        y[:, START], (y[:, STOP], y[:, STRATUM]) = np.nan, _intervals(name, **times)
    elif times:
        _check_times(name, times)
        y[:, START], y[:, STOP] = times.get("start", -np.inf), times["stop"]
    if formula.strata:
        y[:, STRATUM] = stratum_codes(formula, evaluator, strata)
    return y


def stratum_codes(formula: Formula, evaluator: Evaluator, strata: Groups | None) -> Ints:
    """Each row's stratum. Any that the fit has not seen are numbered after its own."""
    assert formula.strata is not None
    codes = strata.codes(formula, evaluator) if strata else np.full(evaluator.piece.size, -1)
    if not (unseen := codes < 0).any():
        return codes
    own = np.zeros(unseen.sum(), np.intp)
    for name in formula.strata.labels:
        labels = group_labels(formula, name, evaluator)
        own = pd.factorize(own * len(labels.levels) + labels.values[unseen])[0]
    codes = codes.astype(np.intp)
    codes[unseen] = own + (strata.size if strata else 0)
    return codes


def _known(name: str, role: str, wanted: Any, found: tuple[Any, ...]) -> Any:
    """A status as the data has it. Censoring need not occur, but a typo would make it a cause."""
    if wanted is not None and (code := find_level(found, wanted)) is not None:
        return found[code]
    numbered = not any(isinstance(level, str) for level in found)
    if wanted is None or (role == "censored" and wanted == 0 and numbered):
        return wanted
    raise DataError(f"{role}={wanted!r} is not among the statuses of {name}: {listed(found)}.")


def _numbers(name: str, node: Any, evaluator: Evaluator) -> Floats:
    if not node.per_row:
        return np.full(evaluator.piece.size, float(evaluator.value(node)))
    found = evaluator.factor(name, node)
    if isinstance(found, Labels):
        advice = text_for_numbers(node.named("column")[0], found)
        raise DataError(f"The times in {name} must be numbers, and come before the event. {advice}")
    return np.asarray(found[0].values, float)


def _check_times(name: str, times: Mapping[str, Floats]) -> None:
    stop = times["stop"]
    start = times.get("start", stop)
    _refuse(name, ~np.isfinite(start + stop), "A time is not finite", "Censor at the last visit.")
    _refuse(name, (start < 0) | (stop < 0), "A time is negative", "Times count from zero.")
    if "start" in times:
        _refuse(
            name, stop < start, "The stop is before the start", "Write Surv(start, stop, event)."
        )
        advice = "Such a row is never at risk. Drop it, or give it a length, such as half a day."
        _refuse(name, stop == start, "The stop equals the start", advice)


def _intervals(name: str, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """An end that is missing is open, as it is in R."""
    low, high = np.where(low > -np.inf, low, 0.0), np.where(np.isnan(high), np.inf, high)
    _refuse(name, (low < 0) | (high < 0), "A time is negative", "Times count from zero.")
    _refuse(name, (high < low) | (low == np.inf), "The interval is empty", "The low end is first.")
    return low, high


def _refuse(name: str, wrong: Any, what: str, advice: str) -> None:
    if count := int(np.count_nonzero(wrong)):
        raise DataError(f"{what} in {counted(count, 'row')} of {name}. {advice}")
