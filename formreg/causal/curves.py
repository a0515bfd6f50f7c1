"""Effects along event times, cohorts or periods, with bands that hold for all of them at once."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from formreg.causal.result import with_method
from formreg.inference.estimates import Estimates
from formreg.numerics.arrays import Floats

DRAWS = 20_000  # they give the critical value to about 0.01


@dataclass(frozen=True, repr=False, eq=False)
class Effects:
    """A `did` fit's effects by event time, cohort, period or cell."""

    _estimates: Estimates
    _others: pd.DataFrame  # the rows that have no estimate of their own, such as a base period

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """A row for each effect, with its test and its 1 − alpha interval.

        `simultaneous_low` and `simultaneous_high` are a band that holds every true effect at once,
        with that confidence. A base period has an effect of zero, and no error.
        """
        found = self._estimates
        table = with_method(found, found.tidy(alpha))
        margins = _simultaneous(found, alpha) * found.errors
        place = table.columns.get_loc("conf_high") + 1
        table.insert(place, "simultaneous_high", found.values + margins)
        table.insert(place, "simultaneous_low", found.values - margins)
        whole = pd.concat([table, self._others]) if len(self._others) else table
        whole = whole.sort_values(list(found.labels)) if len(self._others) else whole
        whole = whole.reset_index(drop=True)
        whole.attrs = table.attrs
        return whole

    def __repr__(self) -> str:
        return str(self.tidy().to_string(index=False))


def _simultaneous(found: Estimates, alpha: float) -> Floats:
    """The critical values that the largest of the statistics exceeds with the chance alpha."""
    known = np.flatnonzero(found.errors > 0)
    if len(known) > 1:
        errors = found.errors[known]
        values, axes = np.linalg.eigh(found.joint.matrix(known) / np.outer(errors, errors))
        root = axes * np.sqrt(values.clip(0)) @ axes.T  # this one does not depend on any signs
        draws = np.random.default_rng(0).standard_normal((DRAWS, len(known))) @ root
        each = 2 * special.ndtr(-np.quantile(np.abs(draws).max(axis=1), 1 - alpha))
        alpha = float(np.clip(each, alpha / len(known), alpha))
    return np.asarray(found.critical(alpha))
