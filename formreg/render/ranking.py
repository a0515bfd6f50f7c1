"""Which coefficients stand out, by measures that no change of units alters."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from formreg.numerics.arrays import Floats
from formreg.render.summary import Description

# Measuring the columns' standard deviations takes a pass over the rows, so it is put off.
Spreads = Callable[[], Floats | None]
TIED_DIGITS = 6


class Prominence(NamedTuple):
    """Sizes to rank by, and what they measure, as words that follow "largest"."""

    sizes: Floats
    measure: str


def prominence(model: Description, spreads: Spreads) -> Prominence:
    """Each column's largest test statistic, or else its largest standardised coefficient."""
    shape = (len(model.classes) or 1, len(model.labels))
    statistics = model.tidy["statistic"].to_numpy().reshape(shape)
    if np.isnan(statistics).all():
        estimates = model.tidy["estimate"].replace(np.inf, np.nan)  # as they diverge
        sizes, measure = standardised(estimates.to_numpy().reshape(shape), _own(model, spreads()))
    else:
        sizes, measure = _sizes(statistics), "by test statistic"
    return Prominence(sizes.max(axis=0), measure)


def standardised(coefficients: Floats, spreads: Floats | None) -> Prominence:
    """The sizes of (..., columns) coefficients, for one standard deviation of each column."""
    if spreads is None:
        return Prominence(_sizes(coefficients), "in their own units")
    return Prominence(_sizes(coefficients * spreads), "per standard deviation")


def _own(model: Description, spreads: Floats | None) -> Floats | None:
    """A spread for each label. An ordinal model lacks the first column, and cutpoints have none."""
    if spreads is None:
        return None
    others = max(sum(label.ancillary for label in model.labels), len(model.labels) - len(spreads))
    return np.append(spreads, [np.nan] * others)[-len(model.labels) :]


def _sizes(values: Floats) -> Floats:
    """Absolute values with NaN last, rounded so that rounding errors break no tie."""
    fractions, exponents = np.frexp(np.where(np.isnan(values), -1, np.abs(values)))
    return np.asarray(np.ldexp(fractions.round(TIED_DIGITS), exponents))
