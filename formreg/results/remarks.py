"""Say what a prediction and its errors are, on a plot or under a table."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from formreg.base.errors import counted
from formreg.covariance.covariance import Covariance
from formreg.design.design import Design
from formreg.fitting.fit import Record
from formreg.inference.effects.postestimation import Postestimation
from formreg.prediction.predictor import Predictor
from formreg.prediction.scenarios import level_label
from formreg.prediction.typical import plain_column
from formreg.render import numbers
from formreg.render.options import texts
from formreg.render.phrases import Phrase, joined, named
from formreg.render.summary import AS_GIVEN
from formreg.results.labels import factor_name

ERRORS = {  # a reader's words for the kinds of covariance that need any
    "nonrobust": "classical",
    "pearson": "scaled by Pearson's dispersion",
    "cluster": "clustered",
    "driscoll-kraay": "Driscoll-Kraay",
    **{kind: f"robust ({kind})" for kind in ("HC0", "HC1", "HC2", "HC3")},
}
PREDICTIONS = {  # by `which=`
    "conditional": "Conditional mean of {}",
    "zero": "Probability of the zero part of {}",
    "linear": "Linear predictor of {}",
}


def prediction_name(predictor: Predictor) -> str:
    """What a prediction is, for an axis."""
    response = predictor.response
    name = factor_name(predictor.design, response.name)
    if (which := predictor.family.which) != "mean":
        return Phrase(PREDICTIONS[which], name)
    if predictor.family.predicts:
        return predictor.family.predicts
    if predictor.design.formula.trials:
        return "Probability of a success"
    if not response.classes or response.kind == "shares":
        return Phrase("Predicted {}", name)
    event = f" = {level_label(response.classes[response.event])}" if response.binary else ""
    kind = "Probability" if predictor.family.probabilistic else "Score"
    return Phrase("{} of {}{}", kind, name, event)


def scale_remarks(design: Design, undone: bool = False) -> list[str]:
    """What became of a response that was computed in the formula, if it was."""
    response = design.response
    if response.classes or response.timed or plain_column(design, response.name):
        return []
    name = factor_name(design, response.name)
    if undone:
        return [Phrase("Averaged and tested as {}, and then transformed back.", name)]
    return [Phrase("On the scale of {}, and not transformed back.", name)]


def group_remarks(predictor: Predictor, averaged: Postestimation | None = None) -> list[str]:
    """Whose predictions these are. Those `averaged` over the rows keep their absorbed effects."""
    formula = predictor.design.formula
    if averaged and averaged.over_random:
        return ["Averaged over the random effects too, and so for the population of groups."]
    if formula.syntax == "random" and not predictor.family.is_linear:
        return ["For a typical group, whose random effects are zero, and not for the population."]
    left_out = formula.syntax == "random" or (formula.absorbs and not averaged)
    return ["For an average group."] if left_out else []


def error_remarks(covariance: Covariance | None, record: Record) -> list[str]:
    """The kind of standard errors, unless they are classical, and why they were chosen."""
    if covariance is None:
        return []
    kind = [Phrase("Standard errors: {}.", errors_text(covariance, record))] * covariance.robust
    return [*kind, *filter(None, [covariance.method])]


def input_name(name: str) -> Phrase:
    """A column's name, or a plain word for an offset or exposure that was passed as values."""
    return Phrase("{}", named(name.strip("()") if column_text(name) == AS_GIVEN else name))


def values_text(pairs: Iterable[tuple[str, str]]) -> Phrase:
    """Variables with their values, as in "age = 40, dose = 2"."""
    return joined(", ", (Phrase("{} = {}", input_name(name), text) for name, text in pairs))


def errors_text(covariance: Covariance, record: Record) -> str:
    """The kind of covariance in a paper's words, with the columns that it is clustered by."""
    text, groups = ERRORS.get(covariance.kind, covariance.kind), cluster_names(record)
    if groups and covariance.unit == "cluster":
        text += ", clustered" * (covariance.kind != "cluster")
        text = Phrase("{} by {}", text, joined(" and ", map(named, groups)))
    return Phrase("{}{}", text, counts_text(covariance))


def cluster_names(record: Record) -> list[str]:
    """The columns that the errors are clustered by, if they all have names."""
    names = list(map(column_text, texts(record.fit_options.get("groups"))))
    return [] if AS_GIVEN in names else names


def column_text(recorded: Any) -> str:
    """The name of a column that a fit recorded, without the stand-in for values that have none."""
    return (
        AS_GIVEN if re.fullmatch(r"<\w+>|\((offset|exposure)\)", str(recorded)) else str(recorded)
    )


def counts_text(covariance: Covariance) -> str:
    parts = []
    if counts := " and ".join(map(numbers.count, covariance.clusters)):
        parts.append(f"{counts} {'periods' if covariance.unit == 'period' else 'groups'}")
    if covariance.strata:
        parts.append(f"{covariance.strata:,} {'stratum' if covariance.strata == 1 else 'strata'}")
    if covariance.lags is not None:
        parts.append(counted(covariance.lags, "lag"))
    return f" ({', '.join(parts)})" if parts else ""
