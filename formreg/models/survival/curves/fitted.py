"""All that a fit of curves keeps, and its form in the model file."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from formreg.base.errors import FormregError, Note, listed
from formreg.design.bases.contrasts import find_level
from formreg.fitting.fit import Record
from formreg.models.survival.curves.comparison import CurveTest
from formreg.models.survival.curves.curve import Curve
from formreg.numerics.arrays import Floats, has_shape
from formreg.storage import schema
from formreg.storage.codec import ARRAY, FLOAT, INTEGER, LABEL, TEXT, record, sequence
from formreg.storage.consistency import require


@dataclass(frozen=True)
class FittedCurves:
    """A curve for each group, and no rows.

    Attributes
    ----------
    labels : tuple of tuples
        Each group's value of each of the `variables`.
    counts : (groups, statuses) array
        The rows that end in each way, without their sampling weights.
    errors : str
        How the standard errors were made.
    untested : str
        Why there are no `tests`, if there are none.
    """

    formula: str
    time_name: str
    record: Record
    variables: tuple[str, ...]
    labels: tuple[tuple[Any, ...], ...]
    causes: tuple[Any, ...]
    curves: tuple[Curve, ...]
    counts: Floats
    errors: str
    tests: tuple[CurveTest, ...]
    untested: str
    notes: tuple[Note, ...]

    @property
    def competing(self) -> bool:
        return len(self.causes) > 1

    @property
    def names(self) -> list[str]:
        """The groups as a sentence names them."""
        return [group_name(self.variables, labels) for labels in self.labels]

    def place_of(self, cause: Any) -> int:
        """The number of a cause. None is the first, which is `event` if that was given."""
        if (place := 0 if cause is None else find_level(self.causes, cause)) is None:
            raise FormregError(f"cause must be one of {listed(self.causes)}, not {cause!r}.")
        return place


def group_name(variables: Sequence[str], labels: Sequence[Any]) -> str:
    """Such as "sex = male, stage = 2"."""
    pairs = zip(variables, labels, strict=True)
    return ", ".join(f"{name} = {label_text(label)}" for name, label in pairs) or "the sample"


def label_text(label: Any) -> str:
    """A whole number needs no decimal point."""
    return f"{label:.12g}" if isinstance(label, float) else str(label)


def _checked(**parts: Any) -> FittedCurves:
    fitted = FittedCurves(**parts)
    groups, causes = len(fitted.labels), len(fitted.causes)
    require(len(fitted.curves) == groups and has_shape(fitted.counts, groups, causes + 1), "groups")
    require(len(fitted.tests) == (0 if fitted.untested else causes), "tests")
    for curve in fitted.curves:
        size = len(curve.times)
        require(bool(size and (np.diff(curve.times) > 0).all()), "times")
        require(has_shape(curve.ended, size, causes + 1), "ended")
        require(has_shape(curve.estimates, size, causes), "estimates")
        require(has_shape(curve.variances, size, causes, 3), "variances")
        require(has_shape(curve.entered, len(curve.starts)), "entered")
    return fitted


_ARRAYS = dict.fromkeys(("times", "ended", "estimates", "variances", "starts", "entered"), ARRAY)
SAVED = record(
    _checked,
    formula=TEXT,
    time_name=TEXT,
    record=record(Record, **schema.RECORD),
    variables=sequence(TEXT),
    labels=sequence(sequence(LABEL)),
    causes=sequence(LABEL),
    curves=sequence(record(Curve, **_ARRAYS, tolerance=FLOAT)),
    counts=ARRAY,
    errors=TEXT,
    tests=sequence(record(CurveTest, method=TEXT, cause=LABEL, statistic=FLOAT, df=INTEGER)),
    untested=TEXT,
    notes=schema.FIT["notes"],
)
