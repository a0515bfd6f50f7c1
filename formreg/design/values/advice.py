"""What to write in place of something that a formula does not allow."""

from __future__ import annotations

import re
from collections.abc import Collection

from formreg.design.values.vocabulary import ABOUT_MISSING, is_builtin

R_CONSTANTS = {"TRUE": "True", "FALSE": "False", "NULL": "None", "Inf": "np.inf"}
ABOUT_GAPS = "Rows with missing values go before the formula runs, so fill or flag them first."
ABOUT_RANDOM = (
    "Random effects need mixedlm, for normal numbers, or mixedglm, ordinal or tobit. For classes "
    'with no order, leave the term out, and fit with cov_type="cluster" and groups=.'
)
_INSTEAD = {
    ("cat", "codes", "factorize"): (
        "Codes change with the levels present. Give scores, as in x.map({'low': 1})."
    ),
    ("select", "piecewise", "ifelse", "case_when"): (
        "Use np.where, nested for more conditions, as in np.where(a, 1, np.where(b, 2, 0))."
    ),
    ("get_dummies", "factor", "ordered", "i", "fe"): (
        "Write C(x), which gives a column for each level."
    ),
    ("cut",): "Write pd.cut with the edges, as in pd.cut(x, [0, 10, 20]).",
    ("qcut",): "Quantiles change with the rows. Give the edges, as in pd.cut(x, [0, 10, 20]).",
    ("max", "min", "pmax", "pmin"): (
        "For each row's larger or smaller value, write np.maximum(x, 0) or np.minimum(x, 0). "
        "For that of a whole column, compute a column first or pass the number through env=."
    ),
    ("ti", "t2"): "For a smooth surface, write s(x, z). It can stand beside s(x) and s(z).",
    ("relevel", "fct_relevel", "ref"): (
        "To choose the reference level, write C(x, Treatment('b'))."
    ),
    ("shift", "lag", "lead", "diff", "pct_change", "cumsum", "rolling", "rank", "groupby"): (
        "It depends on other rows, so compute a column first. With the rows in order of time and "
        "no gaps, data.groupby('id')['x'].shift(1) is the lag, .shift(-1) the lead, and .diff() "
        "the difference."
    ),
    ("ln",): "Write np.log(x).",
    ("c",): "Write a list, as in [1, 2]. For a binomial response, write cbind(a, b).",
    ("trials",): "For a binomial response, write cbind(successes, failures).",
    ("rcs",): (
        "A restricted cubic spline has one degree of freedom fewer than its knots, so for "
        "rcs(x, 3) write ns(x, df=2). Its default knots differ: for the same curve, give them, as "
        "in ns(x, knots=[5], lower_bound=2, upper_bound=8)."
    ),
    ("pol",): "Write poly(x, 2, raw=True).",
    ("lsp",): "For a linear spline, write bs(x, degree=1, knots=[5]).",
    ("us", "un", "cs", "csh", "ar1", "ar1h", "toep", "toeph", "ad", "adh", "corAR1", "Error"): (
        "For the covariance of residuals, leave the term out, and use "
        'gls(formula, data, groups="id", time="visit"). Its correlation= is "unstructured", "ar1", '
        '"exchangeable" or "toeplitz".'
    ),
    ("strata",): "For an intercept in each stratum, write C(x), or absorb it in feols or feglm.",
    ("interaction",): "Write a:b.",
    ("numeric",): "Write x.astype(float).",
    ("integer",): "Write np.trunc(x.astype(float)).",
    ("cbind",): "It is for the response of a binomial model. On the right, write a + b.",
    ("weights",): "Pass the weights to the model, as weights= or freq_weights=.",
    ("cluster",): 'Fit with cov_type="cluster" and groups=.',
    ("Surv",): "It is the whole response, as in Surv(time, event) ~ x.",
    ("frailty",): "For a Gaussian frailty, write (1 | g).",
    ("tt",): "Split the follow-up into periods, as Surv(start, stop, event), and write x:period.",
}
_OTHER_SYNTAX = {
    r"%\s*in\s*%": "For nested terms, write b/a. To test for membership, write a.isin([...]).",
    r"!(?!=)|&\s*&|\|\s*\|": "For not, and and or, write ~, & and | inside I(), as in I(~a & b).",
    r"\[\s*[afip]w\w*\s*=": "Pass the weights to the model, as weights= or freq_weights=.",
    r"\bif\b": "To fit some of the rows, pass data[mask].",
    r"[‘’“”–—−×]": "Retype its typeset quotes, dashes or × as plain ', - or *.",
    r"[²³]": "For a power, write I(x**2).",
    r"[<>=]=?\s*$": "Wrap a comparison in I(), as in I(x > -1).",
    r"\bis\.na\(": ABOUT_GAPS,
}


def advice_for(name: str) -> str:
    """Suggest what to write in place of a function or method that is not allowed."""
    prefix, _, last = name.rpartition(".")
    if prefix.startswith("patsy") and is_builtin(last):
        return f"Write {last}, with no prefix."
    if prefix == "contr":
        return "Write C(x, Treatment), C(x, Sum), C(x, Helmert) or C(x, Poly)."
    for names, advice in _INSTEAD.items():
        if last in names:
            return advice
    if last in ABOUT_MISSING:
        return ABOUT_GAPS
    return (
        "A formula works row by row, so that new rows get the same treatment. Use center(x) or "
        "standardize(x), compute a column first, or pass a function through env=."
    )


def syntax_advice(code: str) -> str:
    """What to write in place of a factor that Python cannot parse, which may be R's."""
    if converter := re.search(r"\bas\.(factor|ordered|numeric|integer)\(", code):
        return advice_for(converter[1])
    for pattern, advice in _OTHER_SYNTAX.items():
        if re.search(pattern, code):
            return advice
    return "Put backticks around a column name that has spaces."


def extra_argument_advice(function: str) -> str:
    """What to write in place of a call with an argument that the function does not take."""
    if function in ("log", "np.log"):
        return "For another base, write log2(x), log10(x) or I(log(x) / log(5))."
    return "To test for equality, write ==." if function == "I" else "Compute a column first."


def constant_advice(value: object, columns: Collection[str]) -> str:
    """What to write in place of a term that uses no column, which may be one's name in quotes."""
    if isinstance(value, str) and value in columns:
        return f"Quotes make text. For the column, write `{value}`."
    return "Add its values as a column."


def prefix_advice(prefix: str, column: str) -> str:
    """What to write for `prefix.column`, which is Stata's notation or a frame's name."""
    if prefix == "i":
        return f"For a factor, write C({column})."
    if base := re.fullmatch(r"i?b(\d+)", prefix):
        return (
            f"If the column holds the codes, write C({column}, Treatment({base[1]})). If it holds "
            f"their labels, as from pd.read_stata, give the label of code {base[1]} in quotes: "
            "among labels, a number is a position from 0."
        )
    if prefix == "ibn":
        return f"For a factor with no reference level, write 0 + C({column})."
    if level := re.fullmatch(r"i(\d+)", prefix):
        return f"For the indicator of that code, write I({column} == {level[1]})."
    if re.fullmatch(r"[LFDSlf]\d*|[LFD]{2}", prefix):
        return f"A formula has no lags or differences. {advice_for('shift')}"
    return f"Write {column}, as a formula reads the columns of `data` by name."
