"""Averages for the population of a mixed model's groups, and not for a typical one."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from formreg.base.errors import check_choice
from formreg.families.links import IDENTITY
from formreg.fitting.fit import Fit
from formreg.inference.effects.integration import RandomEffects
from formreg.inference.effects.postestimation import Postestimation


def over_groups(fitted: Postestimation, fit: Fit[Any], random: str = "average") -> Postestimation:
    """With any random effects to average over. Under the identity link they cancel."""
    check_choice("random", random, ("average", "zero"))
    design, link, details = fit.predictor.design, fit.predictor.family.link, fit.details
    if random == "zero" or design.formula.syntax != "random" or link is IDENTITY:
        return fitted
    effects = RandomEffects.of(design, details.covariances, details.variance_root)
    return replace(fitted, random=effects)
