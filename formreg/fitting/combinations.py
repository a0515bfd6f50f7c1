"""Which terms and options each model takes, and which model takes those that it refuses."""

from __future__ import annotations

RANDOM, ZEROS, DISPERSION = "(1 | g)", "zero=, hurdle=", "dispersion="
FEATURES = (RANDOM, ZEROS, DISPERSION)
KEYWORDS = {"zero": ZEROS, "hurdle": ZEROS, "dispersion": DISPERSION}

# For each feature: "yes", or the model to use in this one's place, or "no" if there is none.
COMBINATIONS = {
    ("ols",): ("mixedlm", "no", "glm"),
    ("logit", "probit", "poisson", "negativebinomial"): ("mixedglm", "glm", "glm"),
    ("glm",): ("mixedglm", "yes", "yes"),
    ("mixedlm",): ("yes", "no", "mixedglm"),
    ("mixedglm",): ("yes", "yes", "yes"),
    ("ordinal", "tobit", "coxph", "survreg"): ("yes", "no", "no"),
}
OTHERS = ("no", "no", "no")
_INSTEAD = {RANDOM: ' Leave the term out, and fit with cov_type="cluster" and groups=.'}


def refusal(model: str, feature: str) -> str:
    """Why a model refuses a feature, or "" if it takes it."""
    row = next((row for models, row in COMBINATIONS.items() if model in models), OTHERS)
    if (answer := row[FEATURES.index(feature)]) == "yes":
        return ""
    advice = _INSTEAD.get(feature, "") if answer == "no" else f" Use {answer}."
    name = "random effects such as (1 | g)" if feature == RANDOM else feature.replace(",", " or")
    return f"{model} takes no {name}.{advice}"
