"""How the distribution of one fit is a special case of another's, or why it is none."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from formreg.base.errors import DataError, FormregError
from formreg.families.distribution import Distribution, Parameter
from formreg.families.distributional import Distributional
from formreg.families.family import Family
from formreg.families.links import IDENTITY, LOGIT, PROBIT
from formreg.families.observation import Censored
from formreg.models.glm.distributional import family_title
from formreg.results.view import View

ONE_MODEL = (
    "anova_lm needs unpenalised fits of one model, family and link, such as all ols, or of a "
    "family and its limit, such as negative binomial and Poisson."
)
RANK_THEM = "Use formreg.compare."
WEIBULL_AND_EXPONENTIAL = ("weibull", "exponential")


@dataclass(frozen=True)
class Assumed:
    """What a fit assumes of its response, apart from its terms.

    Attributes
    ----------
    family : str
        The name of the family, before any zeros are added or any values censored.
    zeros : str
        "zero" or "hurdle", if the fit has such a part.
    limits : (float, float)
        Those at which the response is censored.
    parameters : tuple of Parameter
        Those beyond the mean that are estimated by maximum likelihood.
    """

    family: str
    zeros: str = ""
    limits: tuple[float, float] = (-np.inf, np.inf)
    parameters: tuple[Parameter, ...] = ()

    @classmethod
    def of(cls, view: View[Any]) -> Assumed:
        family = view.family
        if not isinstance(family, Distributional):
            own = family.estimated_parameters if isinstance(family, Distribution) else ()
            return cls(family.name, parameters=tuple(p for p in own if p.name in family.values))
        observed = family.observed
        found = (*observed.own_parameters, *family.base.estimated_parameters)
        assumed = cls(family.name, observed.argument, parameters=found)
        if isinstance(observed, Censored):
            return replace(assumed, limits=(observed.left, observed.right))
        return assumed

    def at_limits_in(self, other: Assumed) -> tuple[Parameter, ...] | None:
        """The parameters at whose limits this becomes the other, or None if it never does."""
        if (self.family, other.family) == WEIBULL_AND_EXPONENTIAL:
            return ()  # a scale of 1 is inside its range
        simpler = {other.family} - {self.family}
        simpler |= {""} if self.zeros != other.zeros else set()  # an inflation's limit has no name
        found = tuple(p for p in self.parameters if p.limit and p.limit[1] in simpler)
        reached = len(found) == len(simpler) and other.zeros in ("", self.zeros)
        return found if reached and self.limits == other.limits else None


def check_related(one: View[Any], other: View[Any], beside_mixed: bool) -> None:
    """Refuse two fits unless, given the right terms, one could be a special case of the other."""
    first, second = pair = Assumed.of(one), Assumed.of(other)
    if len(ties := {view.family.settings.get("Ties") for view in (one, other)} - {None}) > 1:
        raise FormregError(
            f"These fits take ties in different ways ({' and '.join(sorted(map(str, ties)))}), so "
            "their likelihoods cannot be compared. Give both the same ties=."
        )
    if first.limits != second.limits:
        texts = (f"left={a.limits[0]:g}, right={a.limits[1]:g}" for a in pair)
        raise FormregError(
            f"Fits that are censored at other limits ({' and '.join(texts)}) are not nested, and "
            "their likelihoods cannot be compared. Fit each by tobit, with the same limits."
        )
    if first.zeros != second.zeros and "hurdle" in (first.zeros, second.zeros):
        rival = "zero inflation" if first.zeros and second.zeros else "a fit with no hurdle"
        raise FormregError(f"A hurdle and {rival} are not nested. {RANK_THEM}")
    # Where only the terms differ, another model's name means other conventions.
    named = not (beside_mixed or any(_has_one_likelihood(v.family) for v in (one, other)))
    if _settings(one, beside_mixed, named) != _settings(other, beside_mixed, named):
        raise FormregError(ONE_MODEL)
    if first.at_limits_in(second) is None and second.at_limits_in(first) is None:
        families = (one.family, other.family)
        names = (own.settings.get("Distribution") or family_title(own) for own in families)
        raise FormregError(
            f"The {' and the '.join(names)} family are not nested. {RANK_THEM} {ONE_MODEL}"
        )


def _has_one_likelihood(family: Family) -> bool:
    return isinstance(family, Distributional) or (family.counts and not family.estimates_scale)


def _settings(view: View[Any], beside_mixed: bool, named: bool) -> tuple[Any, ...]:
    """What fits must share. One of fixed effects is a mixed one whose variances are zero."""
    family, response = view.family, view.response
    order: tuple[Any, ...] = tuple(response.classes) if family.ordered else ()
    if response.binary and family.link not in (LOGIT, PROBIT, IDENTITY):  # no mirror image
        order = (response.classes[response.event],)
    absorbs = beside_mixed and view.design.formula.absorbs
    settings = [value for name, value in family.settings.items() if name != "Distribution"]
    return named and view.record.model, absorbs, order, response.timed, *settings


def limits_tested(smaller: View[Any], larger: View[Any]) -> tuple[Parameter, ...]:
    """The larger's parameters that the smaller holds at the end of their range."""
    few, more = (view.design.formula for view in (smaller, larger))
    found = Assumed.of(larger).at_limits_in(Assumed.of(smaller))
    if found is None:
        raise DataError(
            f"The {family_title(larger.family)} fit {more.with_arguments!r} is not nested in the "
            f"{family_title(smaller.family)} fit {few.with_arguments!r}. Give both the same "
            "terms, or use formreg.compare."
        )
    for part in (parameter.part for parameter in found):
        if (place := more.place_of(part)) and _has_terms(larger, part, place):
            raise FormregError(
                f"{part}={more.parts[place - 1].text!r} has no valid test against a fit without "
                "that part: there its terms have no effect whatever their values, so the "
                f'likelihood ratio is not χ². Put a fit with {part}="~ 1" between the two.'
            )
    return found


def _has_terms(view: View[Any], part: str, place: int) -> bool:
    """Whether a part has anything but its intercept to estimate."""
    formula = view.design.formula
    terms = formula.terms_by_part[place]
    return not terms or any(terms) or any(groups.part == part for groups in formula.grouped)


def limit_text(parameter: Parameter) -> str:
    """The hypothesis that a parameter is at its limit."""
    assert parameter.limit is not None
    if parameter.part == "zero":
        return "a share of extra zeros of 0"
    return f"{parameter.name} = {parameter.value(parameter.limit[0]):g}".replace("inf", "∞")
