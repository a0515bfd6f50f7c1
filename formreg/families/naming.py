"""The family that a user names, in words or as one of statsmodels' objects."""

from __future__ import annotations

import re
from collections.abc import Hashable
from typing import Any, cast

import numpy as np

from formreg.base.errors import FormregError, check_choice
from formreg.families import FAMILIES
from formreg.families.checking import check_family
from formreg.families.distribution import Distribution
from formreg.families.distributional import Distributional
from formreg.families.distributions.tweedie import Tweedie
from formreg.families.exponential import ExponentialFamily
from formreg.families.links import LINKS
from formreg.families.observation import Hurdle, Observed, ZeroInflated

_WITH_LIKELIHOOD = 'Use "negative_binomial" for counts, or "beta_binomial" for trials.'
POWERS = {1: "identity", 0: "log", -1: "inverse", -2: "inverse_squared", 0.5: "sqrt"}


def family_named(family: Any, link: str | None, power: float | None = None) -> Distribution:
    """The family and link for `family=`, `link=` and `power=`."""
    given = family
    settings: dict[str, Any] = {} if power is None else {"power": power}
    if hasattr(family, "variance") and not isinstance(family, str):
        if link is not None or settings or isinstance(family, type):
            raise FormregError(
                "A statsmodels family is given with its own link and power, as in "
                "family=sm.families.Gamma(sm.families.links.Log())."
            )
        family, link, settings = _read_statsmodels(family)
    check_choice("family", family, FAMILIES)
    kind = FAMILIES[family]
    if "power" in settings and kind is not Tweedie:
        raise FormregError('power= is for family="tweedie".')
    if kind is Tweedie and not settings:
        settings["estimated"] = True
    if issubclass(kind, ExponentialFamily):
        settings["with_deviance"] = True
    check_family(cast(Hashable, kind))
    check_choice("link", link := link or kind.links[0], kind.links)
    chosen = kind(LINKS[link], **settings)
    if not isinstance(given, str) and isinstance(chosen, ExponentialFamily):
        _check_unaltered(given, chosen)
    return chosen


def family_in_parts(base: Distribution, zero: Any, hurdle: Any, dispersion: Any) -> Distributional:
    """The full likelihood, with a part for each of these formulas that is given."""
    if not base.has_likelihood:
        remedy = "Leave out power= to estimate it." if base.fixed else _WITH_LIKELIHOOD
        raise FormregError(
            f"zero=, hurdle=, dispersion= and random terms need a likelihood, and this {base.name} "
            f"family has none. {remedy}"
        )
    if zero is not None and hurdle is not None:
        raise FormregError("zero= and hurdle= are two models of the same zeros. Give one of them.")
    if hurdle is not None and base.response == "shares":
        raise FormregError(
            "hurdle= is not for successes out of trials, whose mean share would then depend on the "
            "number of trials. Use zero=."
        )
    spreads = [p for p in base.estimated_parameters if p.part == "dispersion"]
    if dispersion is not None and not spreads:
        raise FormregError(
            f"dispersion= needs a family with a spread to estimate, and this {base.name} family "
            f"has none. {_WITH_LIKELIHOOD * base.discrete}".strip()
        )
    kind = ZeroInflated if zero is not None else Observed if hurdle is None else Hurdle
    parts = ["zero"] * (kind is not Observed) + ["dispersion"] * (dispersion is not None)
    return Distributional.of(kind(base), parts)


def _check_unaltered(given: Any, chosen: ExponentialFamily) -> None:
    """Refuse the settings of a statsmodels family that its name, link and power leave out."""
    if getattr(given, "eql", False):
        raise FormregError(
            "formreg has no extended quasi-likelihood. Leave out eql=True: the estimates are the "
            "same, and llf is then Tweedie's own."
        )
    means = np.array([0.2, 0.7])
    if not hasattr(given, "_family") and not np.allclose(
        given.variance(means), chosen.variance(means)
    ):
        raise FormregError(
            f"The variance function of this family is not that of the {chosen.name} family. "
            'For a power of the mean, write family="tweedie" with power=.'
        )


def _read_statsmodels(family: Any) -> tuple[str, str, dict[str, Any]]:
    """Its names and settings. They are read from the object, so statsmodels is not imported."""
    if isinstance(own := getattr(family, "_family", None), ExponentialFamily):  # a fit's `family`
        return own.name, own.link.name, {**own.fixed, "estimated": False} if own.fixed else {}
    name = re.sub(r"(?<=.)(?=[A-Z])", "_", type(family).__name__).lower()
    link = type(family.link).__name__.lower()
    if hasattr(family.link, "power"):
        link = POWERS.get(family.link.power, f"power {family.link.power}")
    if name == "negative_binomial":
        return name, link, {"alpha": float(family.alpha), "estimated": False}
    return name, link, {"power": float(family.var_power)} if name == "tweedie" else {}
