"""A family and its link under statsmodels' names, for a `glm` that was given them in words."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from formreg.base.errors import UnavailableError
from formreg.families.exponential import ExponentialFamily
from formreg.families.family import Family
from formreg.families.links import Link


def exponential(family: Family, name: str) -> ExponentialFamily:
    """The family, for an attribute that rests on its variance function."""
    if not isinstance(family, ExponentialFamily):
        raise UnavailableError(
            f"{name} needs one of statsmodels' GLM families, and this model has a full likelihood "
            "of its own. Use family_params, predict() or diagnostics()."
        )
    return family


@dataclass(frozen=True, repr=False)
class LinkFunctions:
    """Call it for the linear predictor of a mean."""

    _link: Link

    def __call__(self, mean: Any) -> Any:
        return self._link.linear(np.asarray(mean, float))

    def inverse(self, linear: Any) -> Any:
        return self._link.mean(np.asarray(linear, float))

    def inverse_deriv(self, linear: Any) -> Any:
        return self._link.gradient(np.asarray(linear, float))

    def deriv(self, mean: Any) -> Any:
        return 1 / self.inverse_deriv(self(mean))

    def __repr__(self) -> str:
        return f"<formreg {self._link.name} link>"


@dataclass(frozen=True, repr=False)
class FamilyFunctions:
    """The functions of a mean that a family defines."""

    _family: ExponentialFamily

    @property
    def link(self) -> LinkFunctions:
        return LinkFunctions(self._family.link)

    def variance(self, mean: Any) -> Any:
        return self._family.variance(np.asarray(mean, float))

    def fitted(self, linear: Any) -> Any:
        return self.link.inverse(linear)

    def predict(self, mean: Any) -> Any:
        return self.link(mean)

    def weights(self, mean: Any) -> Any:
        return 1 / (self.link.deriv(mean) ** 2 * self.variance(mean))

    def __repr__(self) -> str:
        return f"<formreg {self._family.name} family, {self._family.link.name} link>"
