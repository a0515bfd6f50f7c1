"""Wald tests of linear hypotheses."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, special

from formreg.errors import CollinearityWarning, DataError, Note, listed
from formreg.inference.covariance import Covariance
from formreg.numerics.aliasing import Aliasing
from formreg.numerics.arrays import Floats, Mask, ratio


@dataclass(frozen=True, repr=False)
class TTest:
    """A t or z test of each linear combination. With just one, `statistic` and `pvalue` are floats.

    Attributes
    ----------
    effect, sd : array
        Each combination's estimate and standard error.
    """

    effect: Floats
    sd: Floats
    _null: Floats
    _covariance: Covariance

    @property
    def statistic(self) -> Any:
        """The distance of each estimate from its hypothesis, in standard errors."""
        return np.squeeze(ratio(self.effect - self._null, self.sd))[()]

    @property
    def tvalue(self) -> Any:
        """Another name for `statistic`."""
        return self.statistic

    @property
    def pvalue(self) -> Any:
        """The two-sided p-values."""
        return self._covariance.p_values(self.statistic)[()]

    @property
    def df_denom(self) -> float | None:
        """The degrees of freedom of t, or None for z."""
        return self._covariance.df

    def conf_int(self, alpha: float = 0.05) -> Floats:
        """A row with the lower and the upper 1 − alpha limit of each effect."""
        margins = self._covariance.critical(alpha) * self.sd
        return np.column_stack([self.effect - margins, self.effect + margins])

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """A row for each combination, under statsmodels' headings."""
        letter, limits = "z" if self.df_denom is None else "t", self.conf_int(alpha)
        columns = {"coef": self.effect, "std err": self.sd, letter: self.statistic}
        columns |= {f"P>|{letter}|": self.pvalue}
        columns |= {"Conf. Int. Low": limits[:, 0], "Conf. Int. Upp.": limits[:, 1]}
        return pd.DataFrame(columns, [f"c{row}" for row in range(len(self.effect))])

    def __repr__(self) -> str:
        return str(self.summary_frame().to_string())


@dataclass(frozen=True)
class WaldTest:
    """A joint test. Its statistic is F, or chi-squared where `df_denom` is None."""

    statistic: float
    pvalue: float
    df_num: int
    df_denom: float | None

    @property
    def fvalue(self) -> float:
        """The statistic on the scale of F."""
        return self.statistic / (self.df_num if self.df_denom is None else 1)


def joint_test(chi2: float, df_num: int, df_denom: float | None) -> WaldTest:
    """Refer a statistic to chi-squared, or to F if there is a `df_denom`."""
    if not df_num:
        return WaldTest(np.nan, np.nan, 0, df_denom)
    if df_denom is None:
        return WaldTest(chi2, float(special.chdtrc(df_num, chi2)), df_num, None)
    pvalue = float(special.fdtrc(df_num, df_denom, chi2 / df_num))
    return WaldTest(chi2 / df_num, pvalue, df_num, df_denom)


@dataclass(frozen=True)
class Estimates:
    """The coefficients of one class after another, with zeros where they are aliased."""

    values: Floats
    names: list[str]
    covariance: Covariance
    aliasing: Aliasing

    @property
    def kept(self) -> Mask:
        return np.resize(self.aliasing.kept, len(self.values))

    @property
    def diverging(self) -> Mask:
        """The coefficients that separation leaves without a finite estimate."""
        return self.covariance.undefined & self.kept

    def estimable(self, matrix: Floats) -> Mask:
        """Whether each row of combinations is estimable in every class."""
        by_class = matrix.reshape(-1, len(self.aliasing.kept))
        return np.asarray(self.aliasing.estimable(by_class).reshape(len(matrix), -1).all(axis=1))

    def check(self, matrix: Floats) -> list[Note]:
        """Refuse a hypothesis that the fit cannot speak to, or warn if it does so only in part."""
        if not matrix.any(axis=1).all():
            raise DataError("A row of the hypothesis involves no coefficient.")
        diverging = matrix.any(axis=0) & self.diverging
        if diverging.any():
            raise DataError(f"{self._named(diverging)} has no finite estimate under separation.")
        doubtful = np.asarray(matrix[~self.estimable(matrix)].any(axis=0))
        if (doubtful & ~self.kept).any():
            raise DataError(
                f"The hypothesis is not estimable: {self._named(doubtful & ~self.kept)} is aliased."
            )
        text = (
            f"The hypothesis on {self._named(doubtful)} is not estimable apart from the aliased "
            f"{self._named(~self.kept)}. It is tested in the model without those columns."
        )
        return [Note(CollinearityWarning, text)] if doubtful.any() else []

    def t_test(self, matrix: Floats, null: Floats) -> TTest:
        errors = self.covariance.errors(matrix @ self.covariance.root)
        return TTest(matrix @ self.values, errors, null, self.covariance)

    def chi2(self, matrix: Floats, null: Floats) -> tuple[float, int]:
        """Wald's statistic and its degrees of freedom. It is NaN if the covariance is singular."""
        rows = self._independent(matrix, null)
        axes, triangle = np.linalg.qr((matrix[rows] @ self.covariance.root).T)
        gaps = linalg.solve_triangular(triangle.T, (matrix @ self.values - null)[rows], lower=True)
        return wald_statistic(self.covariance, axes, gaps), len(rows)

    def _independent(self, matrix: Floats, null: Floats) -> Floats:
        """The rows that do not follow from others."""
        scaled = (matrix / np.resize(self.aliasing.magnitude, len(self.values)))[:, self.kept]
        sizes = np.linalg.norm(scaled, axis=1)
        triangle, order = linalg.qr((scaled / sizes[:, None]).T, mode="r", pivoting=True)
        rank = int((np.abs(triangle.diagonal()) > 1e-13).sum())
        shares = linalg.solve_triangular(triangle[:rank, :rank], triangle[:rank, rank:])
        targets = (null / sizes)[order]
        if not np.allclose(
            targets[:rank] @ shares, targets[rank:], 1e-9, 1e-9 * np.abs(targets).max()
        ):
            raise DataError("The parts of the hypothesis contradict each other.")
        return np.sort(order[:rank])

    def _named(self, flags: Mask) -> str:
        return listed(self.names[at] for at in np.flatnonzero(flags))


def wald_statistic(covariance: Covariance, axes: Floats, gaps: Floats) -> float:
    """The chi-squared of gaps along axes of the covariance's root."""
    if covariance.meat is None:
        return float(ratio(gaps @ gaps, covariance.scale))
    variances, turn = np.linalg.eigh(axes.T @ covariance.meat @ axes)
    if variances.min(initial=np.inf) <= 1e-11 * np.abs(covariance.meat.diagonal()).max():
        return np.nan
    return float(((gaps @ turn) ** 2 / variances).sum())


def singular_text(covariance: Covariance, what: str) -> str:
    """Why a joint test has no statistic."""
    cause = "too few clusters" if covariance.clusters else "too few rows behind some coefficient"
    return f"The {covariance.kind} covariance is singular for {what}: there are {cause} to test it."
