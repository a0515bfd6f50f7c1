"""The family that a user names, in words or as one of statsmodels' objects."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from formreg.base.errors import FormregError, check_choice
from formreg.families import FAMILIES
from formreg.families.exponential import ExponentialFamily
from formreg.families.links import LINKS
from formreg.families.tweedie import Tweedie

POWERS = {1: "identity", 0: "log", -1: "inverse", -2: "inverse_squared", 0.5: "sqrt"}


def family_named(family: Any, link: str | None, power: float | None = None) -> ExponentialFamily:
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
    if ("power" in settings) != (kind is Tweedie):
        raise FormregError('family="tweedie" and power= go together, as in power=1.5.')
    check_choice("link", link := link or kind.links[0], kind.links)
    chosen = kind(LINKS[link], with_deviance=True, **settings)
    if not isinstance(given, str):
        _check_unaltered(given, chosen)
    return chosen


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
        fixed = ("power",) if getattr(own, "estimated", True) else ("alpha", "estimated")
        return own.name, own.link.name, {k: getattr(own, k) for k in fixed if hasattr(own, k)}
    name = re.sub(r"(?<=.)(?=[A-Z])", "_", type(family).__name__).lower()
    link = type(family.link).__name__.lower()
    if hasattr(family.link, "power"):
        link = POWERS.get(family.link.power, f"power {family.link.power}")
    if name == "negative_binomial":
        return name, link, {"alpha": float(family.alpha), "estimated": False}
    return name, link, {"power": float(family.var_power)} if name == "tweedie" else {}
