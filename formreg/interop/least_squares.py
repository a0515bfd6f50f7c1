"""The members of statsmodels' result for a linear regression."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from formreg.base.errors import FormregError, check_choice
from formreg.fitting.hints import borrowed, borrowed_method
from formreg.interop.arrays import Arrays
from formreg.models.linear.result import OLSResult
from formreg.numerics.arrays import Floats
from formreg.results.view import view_of
from formreg.several.anova_lm import anova_lm

attribute, method = borrowed("result", "ols"), borrowed_method("ols")


def _robust_errors(kind: str, fit: OLSResult) -> pd.Series:
    return fit.get_robustcov_results(kind).bse


for _kind in ("HC0", "HC1", "HC2", "HC3"):
    borrowed("result", "ols", name=f"{_kind}_se")(partial(_robust_errors, _kind))


@borrowed("result", "ols", "mnlogit")
def resid_response(fit: OLSResult) -> Any:
    return fit.resid


@attribute
def wresid(fit: OLSResult) -> pd.Series:
    return fit.resid * np.sqrt(Arrays.of(fit.model, "wresid").precisions)


@attribute
def resid_pearson(fit: OLSResult) -> pd.Series:
    return wresid(fit) / np.sqrt(fit.scale)


@attribute
def centered_tss(fit: OLSResult) -> float:
    y, weights = _response(fit, "centered_tss")
    return float(weights @ (y - np.average(y, weights=weights)) ** 2)


@attribute
def uncentered_tss(fit: OLSResult) -> float:
    y, weights = _response(fit, "uncentered_tss")
    return float(weights @ y**2)


@attribute
def mse_total(fit: OLSResult) -> float:
    return view_of(fit).details.total / (fit.df_model + fit.df_resid)


@attribute
def eigenvals(fit: OLSResult) -> Floats:
    """Those of X′WX, the largest first."""
    arrays = Arrays.of(fit.model, "eigenvals")
    whitened = arrays.encoded.matrix() * np.sqrt(arrays.precisions * arrays.counts)[:, None]
    return np.asarray(np.linalg.svd(whitened, compute_uv=False) ** 2)


@attribute
def condition_number(fit: OLSResult) -> float:
    """That of the columns in their own units. `diagnostics()` scales them first."""
    values = eigenvals(fit)
    return float(np.sqrt(values[0] / values[-1])) if values[-1] else np.inf


@method
def compare_f_test(fit: OLSResult, restricted: OLSResult) -> tuple[float, float, float]:
    """F, its p-value and its degrees of freedom."""
    step = _step(restricted, fit)
    return float(step["F"]), float(step["Pr(>F)"]), float(step["df_diff"])


@method
def compare_lr_test(fit: OLSResult, restricted: OLSResult) -> tuple[float, float, float]:
    """The likelihood-ratio statistic, its p-value and its degrees of freedom."""
    statistic, df = 2 * (fit.llf - restricted.llf), float(_step(restricted, fit)["df_diff"])
    return statistic, float(special.chdtrc(df, statistic)), df


@method
def outlier_test(
    fit: OLSResult,
    method: str = "bonf",
    alpha: float = 0.05,
    labels: Any = None,
    order: bool = False,
    cutoff: float | None = None,
) -> pd.DataFrame:
    """Test each studentised residual, and adjust for their number. `alpha` changes no p-value."""
    residuals = fit.get_influence().resid_studentized_external
    p_values = 2 * special.stdtr(fit.df_resid - 1, -np.abs(residuals.to_numpy()))
    copies = Arrays.of(fit.model, "outlier_test()").copies
    adjusted = np.empty_like(p_values)
    adjusted[copies] = _adjusted(p_values[copies], method)
    table = pd.DataFrame(
        {"student_resid": residuals.to_numpy(), "unadj_p": p_values, f"{method}(p)": adjusted},
        residuals.index if labels is None else labels,
    )
    if order:
        table = table.sort_values("student_resid", key=np.abs, ascending=False)
    return table if cutoff is None else table[table.iloc[:, -1] < cutoff]


SHORT_NAMES = {"b": "bonferroni", "bonf": "bonferroni", "s": "sidak", "h": "holm"}
SHORT_NAMES |= {"hs": "holm-sidak", "sh": "simes-hochberg"}


@np.errstate(divide="ignore")
def _adjusted(p_values: Floats, method: str) -> Floats:
    """A row of leverage 1 has no p-value, and is no test."""
    order = np.argsort(p_values)[: np.isfinite(p_values).sum()]
    p, count = p_values[order], len(order)
    ranks = np.arange(1, count + 1)
    left = count + 1 - ranks
    by_method = {
        "bonferroni": p * count,
        "sidak": -np.expm1(count * np.log1p(-p)),
        "holm": np.maximum.accumulate(p * left),
        "holm-sidak": np.maximum.accumulate(-np.expm1(left * np.log1p(-p))),
        "simes-hochberg": _step_up(p * left),
        "fdr_bh": _step_up(p * count / ranks),
        "fdr_by": _step_up(p * count / ranks * (1 / ranks).sum()),
    }
    check_choice("method", name := SHORT_NAMES.get(method.lower(), method.lower()), by_method)
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.minimum(by_method[name], 1)
    return adjusted


def _step_up(values: Floats) -> Floats:
    return np.minimum.accumulate(values[::-1])[::-1]


def _step(restricted: OLSResult, fit: OLSResult) -> pd.Series:
    """`anova_lm` refuses fits that are not nested, or not on the same rows."""
    step = anova_lm(restricted, fit).iloc[-1]
    if step["df_diff"] <= 0:
        raise FormregError("The restricted fit must have fewer coefficients than this one.")
    return step


def _response(fit: OLSResult, purpose: str) -> tuple[Floats, Floats]:
    """The response less any offset, and its weights."""
    arrays = Arrays.of(fit.model, purpose)
    offset = 0.0 if arrays.encoded.offset is None else arrays.encoded.offset
    return arrays.endog.to_numpy() - offset, arrays.precisions * arrays.counts
