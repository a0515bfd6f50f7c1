"""Wald tests of linear hypotheses."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, special

from formreg.base.errors import CollinearityWarning, DataError, Note, warn
from formreg.covariance.covariance import Covariance
from formreg.covariance.pooled import Rubin
from formreg.covariance.validity.effective_clusters import joint_correction
from formreg.design.language.constraints import read_hypothesis
from formreg.inference.estimates import Estimates, with_warnings
from formreg.inference.parameters import Parameters
from formreg.numerics.arrays import Floats, ratio

HOTELLING = (
    "A joint test of so many restrictions on so few clusters is Hotelling's, with its own degrees "
    'of freedom. cov_type="CR1" gives the usual one.'
)


@dataclass(frozen=True, repr=False)
class TTest:
    """A t or z test of each combination. With just one, `statistic` and `pvalue` are floats."""

    _estimates: Estimates

    @property
    def effect(self) -> Floats:
        """Each combination's estimate."""
        return self._estimates.means

    @property
    def sd(self) -> Floats:
        """Their standard errors."""
        return self._estimates.errors

    @property
    def statistic(self) -> Any:
        """The distance of each estimate from its hypothesis, in standard errors."""
        return np.squeeze(self._estimates.statistics)[()]

    @property
    def tvalue(self) -> Any:
        """Another name for `statistic`."""
        return self.statistic

    @property
    def pvalue(self) -> Any:
        """The two-sided p-values."""
        return np.squeeze(self._estimates.p_values)[()]

    @property
    def df_denom(self) -> Any:
        """The degrees of freedom of t, or None for z. Under CR2 each combination has its own."""
        df = self._estimates.spread.df
        return np.squeeze(df)[()] if np.ndim(df) else df

    def conf_int(self, alpha: float = 0.05) -> Floats:
        """A row with the lower and the upper 1 − alpha limit of each effect."""
        return self._estimates.limits(alpha).T

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """A row for each combination, under statsmodels' headings, labelled by its hypothesis."""
        letter, table = "z" if self.df_denom is None else "t", self.tidy(alpha)
        headings = ["coef", "std err", letter, f"P>|{letter}|", "Conf. Int. Low", "Conf. Int. Upp."]
        columns = [*headings, "df", "fmi"][: table.shape[1] - 1]
        return pd.DataFrame(table.iloc[:, 1:].to_numpy(), list(table["hypothesis"]), columns)

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """A row for each `hypothesis`, with the columns of a fit's `tidy`."""
        return self._estimates.tidy(alpha)

    def __repr__(self) -> str:
        return str(self.summary_frame().to_string())


@dataclass(frozen=True, repr=False)
class WaldTest:
    """A joint test. Its statistic is F, or chi-squared where `df_denom` is None."""

    statistic: float
    pvalue: float
    df_num: float
    df_denom: float | None
    _label: str = field(default="joint", compare=False)
    _warnings: tuple[str, ...] = field(default=(), compare=False)
    _method: str = field(default="", compare=False)  # set if it is not the usual test

    @property
    def fvalue(self) -> float:
        """The statistic on the scale of F."""
        return self.statistic / (self.df_num if self.df_denom is None else 1)

    def tidy(self) -> pd.DataFrame:
        """One row: the `hypothesis`, `F` or `chi2`, its degrees of freedom, and `p_value`."""
        row: dict[str, Any] = {"chi2": self.statistic, "df": self.df_num}
        if self.df_denom is not None:
            row = {"F": self.statistic, "df": self.df_num, "df_denom": self.df_denom}
        table = pd.DataFrame([{"hypothesis": self._label, **row, "p_value": self.pvalue}])
        table.attrs |= {"notes": (self._method,)} if self._method else {}
        return with_warnings(table, self._warnings)

    def __repr__(self) -> str:
        name = f"chi2({self.df_num})"
        if self.df_denom is not None:
            name = f"F({self.df_num}, {round(self.df_denom, 2):.15g})"
        p_value = "< 1e-300" if self.pvalue < 1e-300 else f"= {self.pvalue:.3g}"
        return f"Wald test: {name} = {self.statistic:.5g}, p {p_value}\n{self._method}".strip()


def joint_test(chi2: float, df_num: float, df_denom: float | None) -> WaldTest:
    """Refer a statistic to chi-squared, or to F if there is a `df_denom`."""
    if not df_num:
        return WaldTest(np.nan, np.nan, 0, df_denom)
    if df_denom is None:
        return WaldTest(chi2, float(special.chdtrc(df_num, chi2)), df_num, None)
    pvalue = special.fdtrc(df_num, df_denom, chi2 / df_num)
    pvalue = special.chdtrc(df_num, chi2) if np.isinf(df_denom) else pvalue
    return WaldTest(chi2 / df_num, float(pvalue), df_num, df_denom)


def checked_hypothesis(parameters: Parameters, given: Any) -> tuple[Floats, Floats]:
    """R and q of R β = q. Refuse what the fit cannot test, and warn if it can only in part."""
    # A class may be written as a summary shows it, or as statsmodels does.
    spellings = [parameters.names(form) for form in ("{}:{}", "{}: {}", "y{}_{}")]
    matrix, null = read_hypothesis(given, spellings)
    if not matrix.any(axis=1).all():
        raise DataError("A row of the hypothesis involves no coefficient.")
    if (diverging := matrix.any(axis=0) & parameters.diverging).any():
        raise DataError(
            f"{parameters.named(diverging)} has no test: it has no finite estimate under "
            "separation, or is at its limit."
        )
    involved = np.asarray(matrix[~parameters.estimable(matrix)].any(axis=0))
    if (aliased := involved & ~parameters.kept).any():
        raise DataError(f"The hypothesis is not estimable: {parameters.named(aliased)} is aliased.")
    if involved.any():
        text = (
            f"The hypothesis on {parameters.named(involved)} is not estimable apart from the "
            f"aliased {parameters.named(~parameters.kept)}. It is tested in the model without "
            "those columns."
        )
        warn(Note(CollinearityWarning, text))
    return matrix, null


def hypothesis_labels(
    parameters: Parameters, given: Any, matrix: Floats, null: Floats
) -> tuple[str, ...]:
    """Each row of a hypothesis in words, such as "a - 2 * b = 0". A bare matrix gets none."""
    first = given[0] if isinstance(given, list | tuple) else given
    if not isinstance(first, str | Mapping | pd.Series | pd.DataFrame):
        return ()
    names = parameters.names()
    return tuple(
        f"{_sum_text(row, names)} = {value + 0.0:g}"  # adding zero turns -0 into 0
        for row, value in zip(matrix, null, strict=True)
    )


def _sum_text(weights: Floats, names: Sequence[str]) -> str:
    """A weighted sum of names, with what is added before what is subtracted."""
    text = ""
    for at in (*np.flatnonzero(weights > 0), *np.flatnonzero(weights < 0)):
        size = f"{abs(weights[at]):g}"
        plus, minus = (" + ", " - ") if text else ("", "-")
        text += plus if weights[at] > 0 else minus
        text += names[at] if size == "1" else f"{size} * {names[at]}"
    return text


def wald_test(
    parameters: Parameters, matrix: Floats, null: Floats, df_resid: float | None
) -> WaldTest:
    """The joint test of a hypothesis, by F if there is a `df_resid`."""
    rows = _independent(parameters, matrix, null)
    return all_at_null(parameters.combinations(pd.DataFrame(), matrix[rows], null[rows]), df_resid)


def all_at_null(found: Estimates, df_resid: float | None) -> WaldTest:
    """Wald's test of values of which none follows from others. It is NaN if that is singular."""
    roots, covariance = found.joint.roots, found.joint.covariance
    assert covariance is not None
    axes, triangle = np.linalg.qr(roots.T)
    gaps = linalg.solve_triangular(triangle.T, found.values - found.null, lower=True)
    return referred(covariance, wald_statistic(covariance, axes, gaps), axes, roots, df_resid)


def referred(
    covariance: Covariance, chi2: float, axes: Floats, roots: Floats, df_resid: float | None
) -> WaldTest:
    """Refer the chi-squared along axes of the covariance's root to F, if there is a `df_resid`.

    `roots` has the combinations as they were given, on which a mixed model's df depends a little.
    """
    size, usual = axes.shape[1], None if df_resid is None else covariance.df_denom(df_resid)
    if np.isnan(chi2) or not size:
        return joint_test(np.nan, size, np.nan if usual and covariance.satterthwaite else usual)
    if correction := joint_correction(covariance, axes, usual):
        return replace(joint_test(chi2 * correction[0], size, correction[1]), _method=HOTELLING)
    if df_resid is None:
        return joint_test(chi2, size, None)
    if covariance.satterthwaite:
        axes = axes @ np.linalg.svd(roots @ axes)[2].T
    factor, df_denom = covariance.joint(axes.T, df_resid)
    return joint_test(chi2 * factor, size, df_denom)


def _independent(parameters: Parameters, matrix: Floats, null: Floats) -> Floats:
    """The rows of a hypothesis that do not follow from others."""
    magnitude = np.resize(parameters.aliasing.magnitude, len(parameters.values))
    scaled = (matrix / magnitude)[:, parameters.kept]
    sizes = np.linalg.norm(scaled, axis=1)
    triangle, order = linalg.qr((scaled / sizes[:, None]).T, mode="r", pivoting=True)
    rank = int((np.abs(triangle.diagonal()) > 1e-13).sum())
    shares = linalg.solve_triangular(triangle[:rank, :rank], triangle[:rank, rank:])
    targets = (null / sizes)[order]
    if not np.allclose(targets[:rank] @ shares, targets[rank:], 1e-9, 1e-9 * np.abs(targets).max()):
        raise DataError("The parts of the hypothesis contradict each other.")
    return np.sort(order[:rank])


def wald_statistic(covariance: Covariance, axes: Floats, gaps: Floats) -> float:
    """The chi-squared of gaps along axes of the covariance's root."""
    if covariance.withholds_any(axes) or not covariance.testable:
        return np.nan
    if isinstance(covariance.satterthwaite, Rubin):
        return covariance.satterthwaite.chi_squared(axes, gaps)
    if covariance.meat is None:
        return float(ratio(gaps @ gaps, covariance.scale))
    variances, axes_of_meat = np.linalg.eigh(axes.T @ covariance.meat @ axes)
    if variances.min(initial=np.inf) <= 1e-11 * np.abs(covariance.meat.diagonal()).max():
        return np.nan
    return float(((gaps @ axes_of_meat) ** 2 / variances).sum())


def singular_text(covariance: Covariance, what: str) -> str:
    """Why a joint test has no statistic."""
    if covariance.cause:
        return f"There is no test of {what}. {covariance.cause}"
    cause = (
        f"too few {covariance.unit}s"
        if covariance.clusters
        else "too few rows behind some coefficient"
    )
    return f"The {covariance.kind} covariance is singular for {what}: there are {cause} to test it."


def methods_of(tests: Iterable[WaldTest]) -> list[str]:
    """The sentences that name each method among these tests that is not the usual one."""
    return list({test._method for test in tests} - {""})
