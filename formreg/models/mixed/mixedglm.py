"""Generalised linear mixed models: any family that has a likelihood, with random effects."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from formreg.base.errors import FormregError
from formreg.families.distribution import Distribution
from formreg.families.exponential import ExponentialFamily
from formreg.families.naming import family_in_parts, family_named
from formreg.fitting.imputed import model_function
from formreg.fitting.model import Inputs
from formreg.inference.parameters import Parameters
from formreg.models.glm.distributional import (
    FamilyParameters,
    family_title,
    part_remarks,
    with_dispersion,
)
from formreg.models.glm.glm import family_options, response_of
from formreg.models.mixed.fitting import Mixed
from formreg.models.mixed.generalised.model import GeneralisedModel
from formreg.models.mixed.result import MixedResult
from formreg.models.mixed.view import MixedView


class MixedGLMView(MixedView):
    """`params` has what that of `glm` has for the same family."""

    @cached_property
    def reported(self) -> Parameters:
        return with_dispersion(self.solved, self.family)


class MixedGLMResult(FamilyParameters[Mixed], MixedResult):
    """A fitted generalised linear mixed model."""

    _titles = {"mixedglm": "Generalised linear mixed model"}
    _view_type = MixedGLMView
    _needs = "a negative binomial family"

    def _facts(self) -> dict[str, str]:
        family = self._view.family
        return {"Family": family_title(family), **family.settings} | super()._facts()

    def _statistics(self) -> dict[str, Any]:
        own = {"theta": self.theta} if hasattr(self, "theta") else dict(self.family_params)
        return super()._statistics() | own

    def _remarks(self) -> list[str]:
        return super()._remarks() + part_remarks(self._view.family)


class MixedGLM(GeneralisedModel[MixedGLMResult]):
    """A generalised linear mixed model, ready to be fitted."""

    _result_type = MixedGLMResult


@model_function
def mixedglm(
    formula: str,
    data: Any,
    family: Any = "binomial",
    *,
    link: str | None = None,
    power: float | None = None,
    zero: str | None = None,
    hurdle: str | None = None,
    dispersion: str | None = None,
    offset: Any = None,
    exposure: Any = None,
    event: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
    subset: Any = None,
) -> MixedGLM:
    """Set up a generalised linear model with random effects, as lme4's `glmer` or glmmTMB.

    Parameters
    ----------
    formula : str
        As for `mixedlm`.
    family : str
        Any of `glm`'s that has a likelihood, so not the quasi ones.
    link : str, optional
        One under which every linear predictor gives a valid mean. The gamma and the inverse
        Gaussian family therefore have the log by default.
    zero, hurdle, dispersion : str, optional
        As for `glm`. They can have random terms too.
    data, power, offset, exposure, event, weights, freq_weights, missing, env, subset
        As for `glm`. The data must be in memory.

    Returns
    -------
    MixedGLM
        Call its `fit()`.
    """
    parts = {"zero": zero, "hurdle": hurdle, "dispersion": dispersion}
    base = _unbounded(family, link, power)
    full = family_in_parts(base, **parts)
    chosen = base if isinstance(base, ExponentialFamily) and not full.estimated else full
    given = (formula, data, weights, freq_weights, missing, env, offset, exposure, subset)
    options = family_options(family, link, power, event)
    inputs = Inputs(*given, "random", parts)
    return MixedGLM("mixedglm", inputs, response_of(chosen, event), options, chosen)


def _unbounded(family: Any, link: str | None, power: float | None) -> Distribution:
    """The family, under a link that leaves a normal effect free to take any value."""
    base = family_named(family, link, power)
    if np.isinf(base.bounds).all():
        return base
    each = {own: family_named(base.name, own, power).bounds for own in base.links}
    suited = [own for own, bounds in each.items() if np.isinf(bounds).all()]
    if link is None and isinstance(family, str) and suited:
        return family_named(family, suited[0], power)
    raise FormregError(
        f"Under the {base.link.name} link, a large random effect would give a mean that the "
        f"{base.name} family cannot have. {f'Use link={suited[0]!r}.' if suited else 'Use glm.'}"
    )
