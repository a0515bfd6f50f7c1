"""A fit's smooths as the rows of a table. Their own coefficients are never shown."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import isnan
from typing import NamedTuple

from formreg.render import numbers
from formreg.render.cells import Grid
from formreg.render.findings import NOT_ESTIMABLE
from formreg.render.labels import Label

TINY = 5e-4  # the statistic of a smooth that was penalised to nothing is shown as zero
ABOUT_EDF = (
    "A smooth's edf is its effective degrees of freedom: 1 is a straight line, and more is more "
    "curved. Its p-value tests that it has no effect at all."
)
WITHOUT_LINE = (
    "Other terms already hold a straight line of {}, so the edf and the test leave that line out."
)


class SmoothRow(NamedTuple):
    """A smooth and its test. The statistic is F if `by_f`, and otherwise chi-squared."""

    label: Label
    edf: float
    statistic: float
    p_value: float
    by_f: bool

    @property
    def edf_text(self) -> str:
        return f"edf {self.edf:.2f}"

    @property
    def p_text(self) -> str:
        if isnan(self.p_value):
            return f"p {NOT_ESTIMABLE}"
        return "p < 0.001" if self.p_value < 0.001 else f"p = {numbers.p_value(self.p_value)}"


def smooth_grid(rows: Sequence[SmoothRow], readable: bool = True) -> Grid:
    """A row for each smooth, under a reader's label or else under its name in `fit.smooths`."""
    write_p: Callable[[float], str] = numbers.published_p_value if readable else numbers.p_value
    statistics = numbers.aligned((row.statistic * (row.statistic > TINY) for row in rows), 3)
    body = tuple(
        (
            row.label.text() if readable else row.label.name,
            f"{row.edf:.2f}",
            *((NOT_ESTIMABLE, "") if isnan(row.p_value) else (statistic, write_p(row.p_value))),
        )
        for row, statistic in zip(rows, statistics, strict=True)
    )
    test = "F" if any(row.by_f for row in rows) else "Chi-squared" if readable else "chi2"
    return Grid(("Smooth", "edf", test, "p" if readable else f"P>{test}"), body)
