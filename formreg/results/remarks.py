"""Say what a prediction is, on a plot or under a table."""

from __future__ import annotations

from collections.abc import Iterable

from formreg.covariance.covariance import Covariance
from formreg.design.bases.contrasts import level_text
from formreg.design.design import Design
from formreg.families.links import IDENTITY
from formreg.fitting.fit import Record
from formreg.inference.effects.postestimation import Postestimation
from formreg.prediction.predictor import Predictor
from formreg.prediction.typical import plain_column
from formreg.render.phrases import Phrase, joined, named
from formreg.render.summary import AS_GIVEN
from formreg.results.labels import factor_name
from formreg.results.showing.description import column_text, errors_text


def prediction_name(predictor: Predictor) -> str:
    """What a prediction is, for an axis."""
    response = predictor.response
    name = factor_name(predictor.design, response.name)
    if predictor.design.formula.trials:
        return "Probability of a success"
    if not response.classes or response.kind == "shares":
        return Phrase("Predicted {}", name)
    event = f" = {level_text(response.classes[response.event])}" if response.binary else ""
    kind = "Probability" if predictor.family.probabilistic else "Score"
    return Phrase("{} of {}{}", kind, name, event)


def scale_remarks(design: Design, undone: bool = False) -> list[str]:
    """What became of a response that was computed in the formula, if it was."""
    response = design.response
    if response.classes or plain_column(design, response.name):
        return []
    name = factor_name(design, response.name)
    if undone:
        return [Phrase("Averaged and tested as {}, and then transformed back.", name)]
    return [Phrase("On the scale of {}, and not transformed back.", name)]


def group_remarks(predictor: Predictor, averaged: Postestimation | None = None) -> list[str]:
    """Whose predictions these are. Those `averaged` over the rows keep their absorbed effects."""
    formula = predictor.design.formula
    if averaged and averaged.random:
        return ["Averaged over the random effects too, and so for the population of groups."]
    if formula.syntax == "random" and predictor.family.link is not IDENTITY:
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
