"""What to write in place of the names of statsmodels and fixest that formreg leaves out."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")

HINTS = {
    "get_margeff": "Use marginal_effects(), which allows for squares and interactions.",
    "summary2": "Use summary(), or tidy() for a DataFrame.",
    **{f"HC{n}_se": f'Use get_robustcov_results("HC{n}").bse.' for n in range(4)},
    "resid_pearson": "Use resid, or get_influence().resid_studentized_internal for ols.",
    **dict.fromkeys(("resid_response", "resid_dev", "wresid"), "Use resid."),
    "data": "statsmodels' own functions need its results. Use formreg.anova_lm or summary_col.",
    "t_test_pairwise": "Use t_test().",
    "normalized_cov_params": "Use cov_params().",
    "condition_number": "Use diagnostics().",
    "wald_test_terms": "Use anova().",
    **dict.fromkeys(("compare_f_test", "compare_lr_test"), "Use formreg.anova_lm(small, large)."),
    **dict.fromkeys(("centered_tss", "uncentered_tss", "mse_total"), "Use ssr and ess."),
    "mle_retvals": "Use converged and history.",
    "outlier_test": "Use get_influence().resid_studentized_external.",
    "fit_regularized": "Use formreg.lasso, formreg.ridge or formreg.elastic_net.",
    "drop_cols": "Remove the terms from the formula, as in 'y ~ . - id'.",
    "eval_env": "Pass functions and constants through env={...}.",
    **dict.fromkeys(("cluster", "vcov"), 'Write .fit(cov_type="cluster", groups="firm").'),
    "fepois": 'Use feglm(formula, data, "poisson").',
    **dict.fromkeys(("ivreg", "iv2sls"), "Use feols, as in 'y ~ x | d ~ z'."),
    "etable": "Use formreg.summary_col.",
    **dict.fromkeys(("iplot", "coefplot"), "Use plot_coefficients()."),
    **dict.fromkeys(("lmer", "MixedLM"), "Use mixedlm."),
    "glmer": "Use mixedglm.",
    **dict.fromkeys(
        ("gls", "glsar", "gee", "phreg"),
        "formreg does not have this model. Use statsmodels for it.",
    ),
}
KEYWORDS = {"drop_cols", "eval_env", "cluster", "vcov"}


def no_attribute(owner: str, name: str) -> AttributeError:
    """The usual error for a missing attribute, with a hint if there is one."""
    return AttributeError(
        f"{owner} has no attribute {name!r}" + (f". {HINTS[name]}" if name in HINTS else "")
    )


def hinting(function: Callable[Arguments, Value]) -> Callable[Arguments, Value]:
    """Add a hint to the usual error for a keyword that only another library takes."""

    @wraps(function)
    def checked(*arguments: Arguments.args, **options: Arguments.kwargs) -> Value:
        for name in options.keys() & KEYWORDS:
            raise TypeError(
                f"{function.__name__}() got an unexpected keyword argument {name!r}. {HINTS[name]}"
            )
        return function(*arguments, **options)

    return checked
