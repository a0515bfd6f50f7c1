"""Other libraries' names: the way to those in `formreg.interop`, and hints for the rest."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar, cast

from formreg.fitting import combinations

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")
Function = TypeVar("Function", bound=Callable[..., Any])

OWN_RESULT = "For a function that needs statsmodels' own result, pass fit.to_statsmodels()."
HINTS = {
    **dict.fromkeys(("_cache", "_get_init_kwds", "pinv_wexog", "wexog"), OWN_RESULT),
    "get_margeff": "Use marginal_effects(), which allows for squares and interactions.",
    "summary2": "Use summary(), or tidy() for a DataFrame.",
    **{f"HC{n}_se": f'Use get_robustcov_results("HC{n}").bse.' for n in range(4)},
    "resid_pearson": "Use resid, or get_influence().resid_studentized_internal for ols.",
    **dict.fromkeys(("resid_response", "resid_dev", "wresid"), "Use resid."),
    "t_test_pairwise": "Use marginal_means(...).pairwise().",
    **dict.fromkeys(("resid_anscombe", "compare_lm_test", "score_test", "wendog"), OWN_RESULT),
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
    "glmmTMB": 'Use mixedglm, as in mixedglm("y ~ x + (1 | g)", data, "poisson", zero="~ z").',
    **dict.fromkeys(
        ("zeroinfl", "ZeroInflatedPoisson", "ZeroInflatedNegativeBinomialP"),
        'Use glm(formula, data, "poisson", zero="~ z"), or its "negative_binomial".',
    ),
    **dict.fromkeys(
        ("hurdle", "HurdleCountModel"),
        'Use glm(formula, data, "poisson", hurdle="~ z"), which models the odds of a zero.',
    ),
    **dict.fromkeys(("betareg", "BetaModel"), 'Use glm(formula, data, "beta", dispersion="~ z").'),
    **dict.fromkeys(("clm", "polr", "OrderedModel"), "Use ordinal."),
    "clmm": "Use ordinal, as in 'rating ~ x + (1 | judge)'.",
    "censReg": "Use tobit.",
    **dict.fromkeys(("ziformula", "exog_infl"), 'Write zero="~ z" in glm or mixedglm.'),
    **dict.fromkeys(
        ("dispformula", "exog_precision"), 'Write dispersion="~ z" in glm or mixedglm.'
    ),
    **dict.fromkeys(("random_effects", "random_effects_cov"), "For a mixed model, use ranef()."),
    "glsar": 'Use gls with correlation="ar1", or ols with cov_type="HAC".',
    **dict.fromkeys(("mmrm", "GLS"), 'Use gls(formula, data, groups="subject", time="visit").'),
    **dict.fromkeys(("geeglm", "GEE"), 'Use gee(formula, data, family, groups="subject").'),
    **dict.fromkeys(("mice", "MICE", "pool"), "Use impute, and pass its result as a model's data."),
    **dict.fromkeys(
        ("CoxPHFitter", "CoxPHSurvivalAnalysis", "PHReg", "cph", "Surv"),
        'Use coxph("Surv(time, event) ~ x", data).',
    ),
    "CoxTimeVaryingFitter": 'Use coxph("Surv(start, stop, event) ~ x", data).',
    "coxme": 'Use coxph("Surv(time, event) ~ x + (1 | g)", data).',
    "CoxnetSurvivalAnalysis": 'Use lasso or elastic_net, with family="cox".',
    **dict.fromkeys(
        ("KaplanMeierFitter", "SurvfuncRight"), 'Use survfit("Surv(time, event) ~ arm", data).'
    ),
    **dict.fromkeys(
        ("AalenJohansenFitter", "CumIncidenceRight", "cuminc"),
        'Use survfit("Surv(time, cause) ~ arm", data, censored=0).',
    ),
    **dict.fromkeys(("survdiff", "logrank_test"), "Use survfit(...).fit().logrank()."),
    **dict.fromkeys(
        ("WeibullAFTFitter", "LogNormalAFTFitter", "LogLogisticAFTFitter", "flexsurvreg"),
        'Use survreg(formula, data, "weibull"), or its "lognormal" or "loglogistic".',
    ),
    "crr": "Use finegray.",
    "ConditionalLogit": 'Use clogit("case ~ x + strata(set)", data).',
    **dict.fromkeys(("duration_col", "event_col"), 'Write "Surv(time, event) ~ x".'),
    "entry_col": 'Write "Surv(start, stop, event) ~ x".',
    "cluster_col": 'Write .fit(cov_type="cluster", groups="id").',
    **dict.fromkeys(("failcode", "cencode"), "Write event= and censored=."),
    "pred_type": 'Give times= for the survival, which="linear" for "lhr", and neither for "hr".',
    "print_summary": "Use summary().",
    **dict.fromkeys(("hazard_ratios", "hazard_ratios_"), "Use tidy(exponentiate=True)."),
    "concordance_index_": "Use concordance.",
    **dict.fromkeys(("check_assumptions", "cox_zph"), "Use diagnostics() and plot_diagnostics()."),
    "predict_survival_function": "Use predict(data, times=[...]).",
    **dict.fromkeys(("predict_partial_hazard", "predict_median"), "Use predict(data)."),
    "plot_partial_effects_on_outcome": "Use plot_survival(variable).",
}
KEYWORDS = {"drop_cols", "eval_env", "cluster", "vcov"}
KEYWORDS |= {"ziformula", "exog_infl", "dispformula", "exog_precision"}
KEYWORDS |= {"duration_col", "event_col", "entry_col", "cluster_col"}
KEYWORDS |= {"failcode", "cencode", "pred_type"}
PREDICT_OPTIONS = {"linear", "transform"}

# What gives each of statsmodels' names, by "result" or "model", the model's name and that name.
BORROWED: dict[tuple[str, str | None, str], Callable[[Any], Any]] = {}


def borrowed(owner: str, *models: str, name: str = "") -> Callable[[Function], Function]:
    """Enter a function of a "result" or a "model" as its attribute, for these models or for all."""

    def enter(function: Function) -> Function:
        for model in models or (None,):
            BORROWED[owner, model, name or function.__name__] = function
        return function

    return enter


def borrowed_method(*models: str) -> Callable[[Function], Function]:
    """Enter a function as a method of the results of these models, or of all."""

    def enter(function: Function) -> Function:
        borrowed("result", *models, name=function.__name__)(partial(partial, function))
        return function

    return enter


def find_borrowed(owner: str, model: str, name: str) -> Any:
    """The function that gives this attribute, or None."""
    return BORROWED.get((owner, model, name)) or BORROWED.get((owner, None, name))


def with_borrowed_options(predict: Function) -> Function:
    """Let `predict` take statsmodels' options, which its signature does not show."""

    @wraps(predict)
    def chosen(result: Any, *arguments: Any, **options: Any) -> Any:
        # statsmodels also has which="linear" for several classes, with a column for each.
        if PREDICT_OPTIONS.isdisjoint(options) and options.get("which", "") not in (None, "linear"):
            return predict(result, *arguments, **options)
        return BORROWED["result", None, "predict"](result)(*arguments, **options)

    return cast(Function, chosen)


def hint_for(name: str, lacks: Callable[[str], bool] = lambda member: False) -> str:
    """The hint for a name, unless it offers a member that this object `lacks` too."""
    offered = re.match(r"Use (\w+)", hint := HINTS.get(name, ""))
    return "" if offered and lacks(offered[1]) else hint


def no_attribute(owner: str, name: str, hint: str | None = None) -> AttributeError:
    """The usual error for a missing attribute, with a hint if there is one."""
    hint = hint_for(name) if hint is None else hint
    return AttributeError(f"{owner} has no attribute {name!r}" + (f". {hint}" if hint else ""))


def hinting(function: Callable[Arguments, Value]) -> Callable[Arguments, Value]:
    """Add a hint to the usual error for a keyword of another library or another model."""

    @wraps(function)
    def checked(*arguments: Arguments.args, **options: Arguments.kwargs) -> Value:
        for name in options.keys() & KEYWORDS:
            raise TypeError(
                f"{function.__name__}() got an unexpected keyword argument {name!r}. {HINTS[name]}"
            )
        for name in options.keys() & combinations.KEYWORDS:
            if text := combinations.refusal(function.__name__, combinations.KEYWORDS[name]):
                raise TypeError(text)
        return function(*arguments, **options)

    return checked
