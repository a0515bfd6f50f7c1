"""Which terms and options each model takes, and which model takes those that it refuses."""

from __future__ import annotations

SMOOTH, RANDOM, ZEROS, DISPERSION = "s(x)", "(1 | g)", "zero=, hurdle=", "dispersion="
IMPUTED = "Imputed data"
FEATURES = (SMOOTH, RANDOM, ZEROS, DISPERSION, IMPUTED)
KEYWORDS = {"zero": ZEROS, "hurdle": ZEROS, "dispersion": DISPERSION}

# For each feature: "yes", or the model to use in this one's place, or "no" if there is none.
COMBINATIONS = {
    ("ols",): ("yes", "mixedlm", "no", "glm", "yes"),
    ("logit", "probit", "poisson", "negativebinomial"): ("yes", "mixedglm", "glm", "glm", "yes"),
    ("glm",): ("yes", "mixedglm", "yes", "yes", "yes"),
    ("mixedlm",): ("yes", "yes", "no", "mixedglm", "yes"),
    ("mixedglm",): ("yes", "yes", "yes", "yes", "yes"),
    ("ordinal", "tobit", "coxph", "survreg"): ("yes", "yes", "no", "no", "yes"),
    ("mnlogit", "feols", "feglm", "quantreg", "rlm"): ("no", "no", "no", "no", "yes"),
    ("finegray", "clogit", "gls", "gee", "did"): ("no", "no", "no", "no", "yes"),
    ("treatment_effect",): ("yes", "no", "no", "no", "yes"),
}
OTHERS = ("no", "no", "no", "no", "no")
_INSTEAD = {
    SMOOTH: " Use a spline with set degrees of freedom, such as ns(x, df=4).",
    RANDOM: ' Leave the term out, and fit with cov_type="cluster" and groups=.',
    IMPUTED: " It has no tests to pool. Fit each imputation in a loop.",
}
_NAMES = {SMOOTH: "smooths such as s(x)", RANDOM: "random effects such as (1 | g)"}
_NAMES[IMPUTED] = "imputed data"


def refusal(model: str, feature: str) -> str:
    """Why a model refuses a feature, or "" if it takes it."""
    model = "coxph" if model == "phreg" else model
    row = next((row for models, row in COMBINATIONS.items() if model in models), OTHERS)
    if (answer := row[FEATURES.index(feature)]) == "yes":
        return ""
    advice = _INSTEAD.get(feature, "") if answer == "no" else f" Use {answer}."
    name = _NAMES.get(feature, feature.replace(",", " or"))
    return f"{model} takes no {name}.{advice}"
