"""What to write in place of something that a formula does not allow."""

from __future__ import annotations

from formreg.design.vocabulary import ABOUT_MISSING, is_builtin

_INSTEAD = {
    ("cat", "codes", "factorize"): (
        "Codes change with the levels present. Give scores, as in x.map({'low': 1})."
    ),
    ("select", "piecewise", "ifelse", "case_when"): (
        "Use np.where, nested for more conditions, as in np.where(a, 1, np.where(b, 2, 0))."
    ),
    ("get_dummies", "factor"): "Write C(x), which gives a column for each level.",
    ("qcut",): "Quantiles change with the rows. Give the edges, as in pd.cut(x, [0, 10, 20]).",
    ("max", "min", "pmax", "pmin"): (
        "For each row's larger or smaller value, write np.maximum(x, 0) or np.minimum(x, 0). "
        "For that of a whole column, compute a column first or pass the number through env=."
    ),
    ("ns",): "For a natural spline, write cr(x, df=4, constraints='center').",
}


def advice_for(name: str) -> str:
    """Suggest what to write in place of a function or method that is not allowed."""
    prefix, _, last = name.rpartition(".")
    if prefix.startswith("patsy") and is_builtin(last):
        return f"Write {last}, with no prefix."
    for names, advice in _INSTEAD.items():
        if last in names:
            return advice
    if last in ABOUT_MISSING:
        return "Rows with missing values go before the formula runs, so fill or flag them first."
    return (
        "A formula works row by row, so that new rows get the same treatment. Use center(x) or "
        "standardize(x), compute a column first, or pass a function through env=."
    )
