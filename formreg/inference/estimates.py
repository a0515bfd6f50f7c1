"""Functions of the parameters, with their errors by the delta method."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from formreg.base.errors import (
    CollinearityWarning,
    DataWarning,
    Note,
    SeparationWarning,
    check_share,
    listed,
)
from formreg.covariance.covariance import Covariance
from formreg.families.links import IDENTITY, Link
from formreg.inference.hypotheses.multiplicity import adjusted
from formreg.inference.parameters import INFERRED, Parameters, estimates_table, with_warnings
from formreg.numerics.arrays import Floats, Mask
from formreg.prediction.predictor import class_index


@dataclass(frozen=True)
class Estimates:
    """Some values, each with its gradient in the parameters.

    Attributes
    ----------
    absorbed : bool or array
        The values that depend on absorbed effects. Those have no covariance, so these have no
        error.
    """

    parameters: Parameters
    values: Floats
    gradients: Floats
    absorbed: bool | Mask = False

    def take(self, rows: slice) -> Estimates:
        """Some of the values."""
        absorbed = np.broadcast_to(self.absorbed, self.values.shape)[rows]
        return Estimates(self.parameters, self.values[rows], self.gradients[rows], absorbed)

    def combined(self, weights: Floats) -> Estimates:
        """Linear combinations of the values. Absorbed effects cancel if the weights do."""
        absorbed = np.abs(weights @ np.broadcast_to(self.absorbed, self.values.shape)) > 1e-12
        return Estimates(self.parameters, weights @ self.values, weights @ self.gradients, absorbed)

    @cached_property
    def estimable(self) -> Mask:
        return self.parameters.estimable(self.gradients)

    @cached_property
    def roots(self) -> Floats:
        return self.gradients @ self.parameters.covariance.root

    @cached_property
    def errors(self) -> Floats:
        """NaN where there is no error to be had."""
        if not self.parameters.has_covariance or self.parameters.diverging.any():
            return np.full(len(self.values), np.nan)
        known = self.estimable & ~np.asarray(self.absorbed)
        return np.where(known, self.parameters.covariance.errors(self.roots), np.nan)

    @cached_property
    def covariance(self) -> Covariance | None:
        """The fit's covariance, with the degrees of freedom of each of these values."""
        return (
            self.parameters.covariance.along(self.roots) if self.parameters.has_covariance else None
        )

    def table(self, labels: pd.DataFrame, alpha: float) -> pd.DataFrame:
        """The values under their labels, with the columns of `tidy`."""
        check_share("alpha", alpha)
        values = np.where(self.estimable, self.values, np.nan)
        labels = _clear_of(labels, "estimate", *INFERRED, "df")
        table = estimates_table(labels, values, self.errors, self.covariance, alpha)
        return with_warnings(table, self.parameters.warnings)

    def adjusted_table(self, labels: pd.DataFrame, adjust: str, alpha: float) -> pd.DataFrame:
        """The same table, with its tests and intervals adjusted for multiple comparisons."""
        table, known = self.table(labels, alpha), self.errors > 0
        if self.covariance is None or not known.any():
            return table
        values, errors = self.values[known], self.errors[known]
        df = np.inf if self.covariance.df is None else self.covariance.df
        roots = self.roots[known] / errors[:, None]
        correlations = self.covariance.between(roots) if adjust == "dunnett" else np.empty(0)
        p_values, critical = adjusted(
            adjust, values / errors, np.broadcast_to(df, known.shape)[known], correlations, alpha
        )
        found = np.column_stack([p_values, values - critical * errors, values + critical * errors])
        table.loc[known, ["p_value", "conf_low", "conf_high"]] = found
        return table

    def notes(self, what: str, names: Sequence[str]) -> list[Note]:
        """Why some values or errors are missing. `what` is a singular, such as "effect"."""
        notes = []
        if self.parameters.diverging.any():
            text = f"Under separation, {what}s have no standard errors."
            notes.append(Note(SeparationWarning, text))
        elif np.any(self.absorbed):
            text = f"These {what}s depend on the absorbed factors, and so have no standard errors."
            notes.append(Note(DataWarning, text))
        elif (
            self.parameters.has_covariance
            and self.parameters.covariance.withholds(self.roots).any()
        ):
            text = f"Some {what}s have no standard errors. {self.parameters.covariance.cause}"
            notes.append(Note(DataWarning, text))
        if not self.estimable.all():
            unknown = listed(dict.fromkeys(compress(names, ~self.estimable)))
            text = f"An empty cell or other aliasing leaves the {what} of {unknown} not estimable."
            notes.append(Note(CollinearityWarning, text))
        return notes


@np.errstate(over="ignore")
def back_transformed(table: pd.DataFrame, link: Link) -> pd.DataFrame:
    """Turn estimates and limits on a link's scale into means or ratios. The tests stay."""
    if link is IDENTITY:
        return table
    centres = table["estimate"].to_numpy()
    margins = table["conf_high"].to_numpy() - centres
    low, high = link.limits(centres, np.array([-margins, margins]))
    errors = table["std_error"] * np.abs(link.gradient(centres))
    return table.assign(estimate=link.mean(centres), std_error=errors, conf_low=low, conf_high=high)


def by_class(labels: pd.DataFrame, classes: Sequence[Any] | None) -> pd.DataFrame:
    """The labels once for each class, if there are classes, under a first column for those."""
    if classes is None:
        return labels
    repeated = pd.concat([labels] * len(classes), ignore_index=True)
    return led_by("class", class_index(classes).repeat(len(labels)), repeated)


def led_by(name: str, values: Any, labels: pd.DataFrame) -> pd.DataFrame:
    """The labels after a new first column."""
    return pd.concat([pd.Series(values, labels.index, name=name), _clear_of(labels, name)], axis=1)


def _clear_of(labels: pd.DataFrame, *taken: str) -> pd.DataFrame:
    """A variable that has the name of one of the table's own columns gets a trailing underscore."""
    return labels.rename(columns={name: f"{name}_" for name in taken})
