"""What every result with standard errors has in statsmodels: tests of terms, and `summary2`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from formreg.base.errors import FormregError
from formreg.design.layout import term_name
from formreg.fitting.hints import borrowed, borrowed_method
from formreg.interop.likelihood import DISCRETE
from formreg.render.tables.table import Summary
from formreg.results.inferential import InferentialResult
from formreg.results.members import unavailable
from formreg.results.view import view_of

MODELS = ("ols", "glm", *DISCRETE)
ROBUST = ("quantreg", "rlm")


@borrowed("result")
def k_constant(fit: Any) -> int:
    """1 if the design holds a constant, if only as a sum of its columns."""
    view = view_of(fit)
    constant = getattr(view.details, "constant", view.design.layout.coding.constant)
    return int((constant is not None and constant is not False) or view.design.formula.absorbs)


@borrowed("result", *MODELS)
def normalized_cov_params(fit: InferentialResult[Any]) -> pd.DataFrame:
    """The classical covariance at a scale of 1."""
    root, undefined = view_of(fit).covariance.root, view_of(fit).covariance.undefined
    index = view_of(fit).parameters.index()
    matrix = np.where(undefined | undefined[:, None], np.nan, root @ root.T)
    return pd.DataFrame(matrix, index, index)


@dataclass(frozen=True, repr=False)
class TermTests:
    """A Wald test of each term, in `table`."""

    table: pd.DataFrame
    distribution: str

    @property
    def statistic(self) -> Any:
        return self.table["statistic"].to_numpy()

    @property
    def pvalues(self) -> Any:
        return self.table["pvalue"].to_numpy()

    def summary_frame(self) -> pd.DataFrame:
        names = [self.distribution, f"P>{self.distribution}", "df constraint", "df denom"]
        return self.table.set_axis(names[: self.table.shape[1]], axis=1)

    def __repr__(self) -> str:
        return str(self.summary_frame().to_string())


@borrowed_method(*MODELS, *ROBUST)
def wald_test_terms(
    fit: InferentialResult[Any],
    skip_single: bool = False,
    extra_constraints: Sequence[tuple[str, Any]] | None = None,
    combine_terms: Sequence[str] | None = None,
    scalar: bool = True,
) -> TermTests:
    """Test that each term's coefficients are zero, in every class. They are always scalars."""
    if view_of(fit).design.smooths:
        raise unavailable(fit, "wald_test_terms", "a model with no smooths. Use anova()")
    layout, identity = view_of(fit).design.layout, np.eye(len(view_of(fit).parameters.values))
    starts = np.arange(view_of(fit).family.outputs) * len(layout.names)
    terms = {
        term_name(term): identity[np.add.outer(starts, np.array(span, int)).ravel()]
        for term, span in layout.terms.items()
    }
    tests = [pair for pair in terms.items() if len(pair[1]) > (1 if skip_single else 0)]
    for part in combine_terms or ():
        if not (matrices := [matrix for name, matrix in terms.items() if part in name]):
            raise FormregError(f"combine_terms has {part!r}, which is in no term's name.")
        tests.append((part, np.vstack(matrices)))
    tests += extra_constraints or ()
    found = (fit.wald_test(matrix) for _, matrix in tests)
    table = pd.DataFrame(
        [(test.statistic, test.pvalue, int(test.df_num), test.df_denom) for test in found],
        [name for name, _ in tests],
        ["statistic", "pvalue", "df_constraint", "df_denom"],
    )
    return TermTests(table, "F") if fit.use_t else TermTests(table.iloc[:, :3], "chi2")


@dataclass(frozen=True, repr=False)
class SummaryFrames:
    """It prints and exports as `summary()` does, but its `tables` are DataFrames."""

    _summary: Summary
    tables: list[pd.DataFrame]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("as_") or name == "_repr_html_":
            return getattr(self._summary, name)
        raise AttributeError(f"summary2() has no attribute {name!r}. Use summary().")

    def __repr__(self) -> str:
        return repr(self._summary)


@borrowed_method(*MODELS, *ROBUST)
def summary2(fit: InferentialResult[Any], *, alpha: float = 0.05) -> SummaryFrames:
    """The facts, and then the coefficients of each class."""
    summary, letter = fit.summary(alpha), "t" if fit.use_t else "z"
    headings = {
        "estimate": "Coef.",
        "std_error": "Std.Err.",
        "statistic": letter,
        "p_value": f"P>|{letter}|",
        "conf_low": f"[{alpha / 2:g}",
        "conf_high": f"{1 - alpha / 2:g}]",
    }
    tidy = fit.tidy(alpha).set_index("term").rename_axis(None)
    parts = [part for _, part in tidy.groupby("class", sort=False)] if "class" in tidy else [tidy]
    frames = [part[list(headings)].rename(columns=headings) for part in parts]
    return SummaryFrames(summary, [pd.DataFrame(summary.tables[0].data), *frames])
