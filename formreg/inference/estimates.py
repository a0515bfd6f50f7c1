"""Labelled values with a joint covariance: coefficients, contrasts, means, effects, predictions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, special

from formreg.base.errors import (
    CollinearityWarning,
    DataWarning,
    Note,
    SeparationWarning,
    check_share,
    listed,
)
from formreg.covariance.covariance import Covariance
from formreg.covariance.pooled import Rubin, missing_information
from formreg.families.links import IDENTITY, Link
from formreg.inference.multiplicity import adjusted
from formreg.numerics.arrays import Floats, Ints, Mask, ratio
from formreg.prediction.predictor import class_index

INFERRED = ("std_error", "statistic", "p_value", "conf_low", "conf_high")
DIVERGED = 100.0  # a standard error of log-odds that leaves every probability open


@dataclass(frozen=True)
class Joint:
    """How some values vary together. Each array has a row for each value, and is linear in it.

    Attributes
    ----------
    roots : array
        Each value's gradient times the covariance's root. Any columns past the covariance's rank
        are for other sources of error, which are independent and have a variance of 1.
    aliased, unmeasured : array or None
        How each value depends on what has no estimate, and on what has no error. Either can cancel
        from a contrast. `cause` says why the second has none.
    separated : bool
        Whether some parameter diverges, so that no value has an error.
    """

    roots: Floats
    covariance: Covariance | None
    aliased: Floats | None = None
    unmeasured: Floats | None = None
    cause: str = ""
    separated: bool = False

    @cached_property
    def errors(self) -> Floats:
        if self.covariance is None or self.separated:
            return np.full(len(self.roots), np.nan)
        others = np.linalg.norm(self.roots[:, self._own.shape[1] :], axis=1)
        errors = np.hypot(self.covariance.errors(self._own), others)
        return np.where(self.estimable & self._free_of(self.unmeasured), errors, np.nan)

    @cached_property
    def df(self) -> Any:
        return self.covariance.along(self._own).df if self.covariance else None

    @property
    def estimable(self) -> Mask:
        return self._free_of(self.aliased)

    @property
    def missing_shares(self) -> Floats | None:
        """If they are pooled, the share of each one's variance that lies between imputations."""
        degrees = self.covariance and self.covariance.satterthwaite
        return degrees.shares(self._own) if isinstance(degrees, Rubin) else None

    def matrix(self, rows: Any = slice(None)) -> Floats:
        """The covariance of some of the values, which is NaN for those that have no error."""
        assert self.covariance is not None
        others, blank = self.roots[rows, self._own.shape[1] :], np.isnan(self.errors[rows])
        matrix = self.covariance.between(self._own[rows]) + others @ others.T
        return np.where(blank | blank[:, None], np.nan, matrix)

    def combined(self, weights: Any) -> Joint:
        """That of linear combinations of the values. The weights may be sparse."""

        def left(loads: Floats | None) -> Floats | None:
            if loads is None:
                return None
            sums, sizes = weights @ loads, abs(weights) @ np.abs(loads)
            return np.where(np.abs(sums) > 1e-9 * sizes.max(1, keepdims=True, initial=0), sums, 0)

        aliased, unmeasured = left(self.aliased), left(self.unmeasured)
        return replace(self, roots=weights @ self.roots, aliased=aliased, unmeasured=unmeasured)

    def missing_errors(self, what: str) -> list[Note]:
        """Why some errors are missing. `what` is a singular, such as "effect"."""
        if self.separated:
            return [Note(SeparationWarning, f"Under separation, {what}s have no standard errors.")]
        if not self._free_of(self.unmeasured).all():
            return [Note(DataWarning, f"These {what}s have no standard errors. {self.cause}")]
        if self.covariance and self.covariance.withholds(self._own).any():
            text = f"Some {what}s have no standard errors. {self.covariance.cause}"
            return [Note(DataWarning, text)]
        return []

    @property
    def _own(self) -> Floats:
        return self.roots[:, : self.covariance.root.shape[1] if self.covariance else 0]

    def _free_of(self, loads: Floats | None) -> Mask:
        return np.ones(len(self.roots), bool) if loads is None else np.asarray(~loads.any(axis=1))


class Separate(NamedTuple):
    """The errors alone, of values that are too many for their covariance to be kept."""

    errors: Floats
    df: Any
    estimable: bool = True


@dataclass(frozen=True, eq=False)
class Estimates:
    """Labelled values, with all that their tests and intervals need.

    Attributes
    ----------
    labels : DataFrame
        A row for each value. In a table, the last `trailing` columns come after the numbers.
    values : array
        On the scale of `link`, where tests and intervals are made. Tables show their means.
    spread : Joint or Separate
        Its `df` is None for z, and an array if each value has its own.
    null : float or array
        What each value is tested against.
    ends : function, optional
        Takes the place of the link's `limits`, for intervals of another shape.
    warnings : tuple of str
        The fit's, which go with every table.
    """

    labels: pd.DataFrame
    values: Floats
    spread: Joint | Separate
    link: Link = IDENTITY
    null: float | Floats = 0.0
    ends: Callable[[Floats, Floats], Floats] | None = None
    trailing: int = 0
    warnings: tuple[str, ...] = ()

    @classmethod
    def of(cls, labels: pd.DataFrame, values: Floats, matrix: Floats, df: Any = None) -> Estimates:
        """From plain values, their covariance matrix, and the degrees of freedom of t."""
        root = np.diag(sizes := np.sqrt(matrix.diagonal()))
        correlations = np.nan_to_num(ratio(matrix, np.outer(sizes, sizes)))
        covariance = Covariance(root, 1.0, np.isnan(sizes), df, "given", correlations)
        return cls(labels, values, Joint(root, covariance))

    @property
    def joint(self) -> Joint:
        assert isinstance(self.spread, Joint)
        return self.spread

    @cached_property
    def means(self) -> Floats:
        """The values transformed back, with NaN for those that are not estimable."""
        return self.link.mean(self._centres)

    @cached_property
    def errors(self) -> Floats:
        """The standard errors of `means`."""
        return self.spread.errors * np.abs(self.link.gradient(self._centres))

    @property
    def statistics(self) -> Floats:
        """The t or z statistics. With no degrees of freedom left, there are none."""
        df = self.spread.df
        testable = df is None or np.ndim(df) or df > 0
        return np.asarray(
            ratio(self.values - self.null, self.spread.errors if testable else np.nan)
        )

    @property
    def p_values(self) -> Floats:
        df, low = self.spread.df, -np.abs(self.statistics)
        return np.asarray(2 * (special.ndtr(low) if df is None else special.stdtr(df, low)))

    @property
    def diverging(self) -> Mask:
        """The values that grow with the diverging coefficients. Their errors grow much faster."""
        errors = np.linalg.norm(self.joint.roots, axis=1) * self.joint.separated
        return np.asarray(errors > DIVERGED * np.maximum(np.abs(self.values), 1))

    def critical(self, alpha: float) -> Any:
        """The multiple of a standard error that gives a 1 − alpha interval."""
        check_share("alpha", alpha)
        df = self.spread.df
        return -(special.ndtri(alpha / 2) if df is None else special.stdtrit(df, alpha / 2))

    def limits(self, alpha: float) -> Floats:
        """The lower and then the upper 1 − alpha limits of `means`."""
        return self._limits(self.critical(alpha))

    def combined(self, labels: pd.DataFrame, weights: Any, link: Link = IDENTITY) -> Estimates:
        """Linear combinations of the values, to be shown through another link."""
        parts = (labels, weights @ self.values, self.joint.combined(weights), link)
        return Estimates(*parts, warnings=self.warnings)

    def unlinked(self) -> Estimates:
        """The means as values of their own, by the delta method."""
        slopes = sparse.diags(self.link.gradient(self.values)).tocsr()
        return replace(self.combined(self.labels, slopes), values=self.link.mean(self.values))

    @np.errstate(over="ignore")
    def tidy(
        self, alpha: float, adjust: str = "none", families: Iterable[Ints] = ()
    ) -> pd.DataFrame:
        """The table that users get. Each of `families` is rows to `adjust` for being several."""
        errors, df = self.spread.errors, self.spread.df
        p_values, critical = self.p_values, np.full(len(errors), self.critical(alpha))
        for rows in filter(len, (rows[errors[rows] > 0] for rows in families)):
            p_values[rows], critical[rows] = self._adjusted(adjust, rows, alpha)
        found = (self.errors, self.statistics, p_values, *self._limits(critical))
        columns = {"estimate": self.means, **dict(zip(INFERRED, found, strict=True))}
        columns |= {"df": np.where(np.isnan(errors), np.nan, df)} if np.ndim(df) else {}
        if isinstance(self.spread, Joint) and (shares := self.spread.missing_shares) is not None:
            columns["fmi"] = missing_information(shares, columns["df"])
        labels = _clear_of(self.labels, *columns, "df")
        leading = labels.shape[1] - self.trailing
        parts = (labels.iloc[:, :leading], pd.DataFrame(columns), labels.iloc[:, leading:])
        table = pd.concat(parts, axis=1)
        if isinstance(self.spread, Separate) or self.spread.covariance:
            table.attrs["conf_alpha"] = float(alpha)
        return with_warnings(table, self.warnings)

    def notes(self, what: str, names: Sequence[str]) -> list[Note]:
        """Why some values or errors are missing. `what` is a singular, such as "effect"."""
        notes = self.joint.missing_errors(what)
        if unknown := dict.fromkeys(compress(names, ~self.joint.estimable)):
            text = "An empty cell or other aliasing leaves the {} of {} not estimable."
            notes.append(Note(CollinearityWarning, text.format(what, listed(unknown))))
        return notes

    @property
    def _centres(self) -> Floats:
        known = self.spread.estimable
        return self.values if np.all(known) else np.where(known, self.values, np.nan)

    @np.errstate(over="ignore")
    def _limits(self, critical: Any) -> Floats:
        margins = critical * self.spread.errors
        ends = self.ends or (np.add if self.link is IDENTITY else self.link.limits)
        return ends(self._centres, np.array([-margins, margins]))

    def _adjusted(self, adjust: str, rows: Ints, alpha: float) -> tuple[Floats, Floats]:
        errors, df = self.joint.errors[rows], self.joint.df
        df = np.broadcast_to(np.inf if df is None else df, self.values.shape)[rows]
        matrix = self.joint.matrix(rows) / np.outer(errors, errors) if adjust == "dunnett" else df
        return adjusted(adjust, (self.values - self.null)[rows] / errors, df, matrix, alpha)


def with_warnings(table: pd.DataFrame, warnings: tuple[str, ...]) -> pd.DataFrame:
    """The frame, with the warnings that `formreg.table` prints under it."""
    if warnings:
        table.attrs["warnings"] = warnings
    return table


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
    clashes = {name: f"{name}_" for name in taken if name in labels}
    return labels.rename(columns=clashes) if clashes else labels
