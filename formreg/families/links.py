"""Link functions, which tie a mean to the linear predictor."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from formreg.errors import check_choice
from formreg.numerics.arrays import Floats

Function = Callable[[Any], Floats]


@dataclass(frozen=True)
class Link:
    """A link with its inverse, and that inverse's first two derivatives."""

    name: str
    linear: Function  # of the mean
    mean: Function  # this and the rest are functions of the linear predictor
    gradient: Function
    hessian: Function

    def __reduce__(self) -> tuple[Any, ...]:
        """A link travels to a worker by name, since its functions cannot be pickled."""
        return link_named, (self.name,)


def link_named(name: str) -> Link:
    """The link of this name."""
    check_choice("link", name, LINKS)
    return LINKS[name]


def _exp(linear: Floats) -> Floats:
    """Never zero or infinite, so that a ratio of two such means is always defined."""
    return np.asarray(np.exp(np.clip(linear, -700.0, 700.0)))


def _logistic_density(linear: Floats) -> Floats:
    return np.asarray(special.expit(linear) * special.expit(-linear))


IDENTITY = Link("identity", np.positive, np.positive, np.ones_like, np.zeros_like)
LOG = Link("log", np.log, _exp, _exp, _exp)
LOGIT = Link(
    "logit",
    special.logit,
    special.expit,
    _logistic_density,
    lambda linear: -np.tanh(linear / 2) * _logistic_density(linear),
)

LINKS = {link.name: link for link in (IDENTITY, LOG, LOGIT)}
