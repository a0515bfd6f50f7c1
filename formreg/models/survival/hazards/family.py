"""The families of relative risks, and of the chances that follow from them at one time."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from formreg.families.family import Family
from formreg.families.links import CLOGLOG, LOG, Link
from formreg.numerics.arrays import Array, Floats
from formreg.storage.codec import named
from formreg.storage.schema import LINK, OTHER_FAMILIES

RATIOS = {"cox": "hazard", "fine_gray": "subdistribution hazard", "matched": "odds"}
TIES = ("efron", "breslow", "exact")


@dataclass(frozen=True)
class RelativeRisk(Family):
    """A row's risk is a baseline times the exponential of its linear predictor.

    Its likelihood compares rows with each other, and so is in `numerics.risk_sets`.
    """

    kind: str = "cox"
    ties: str = "efron"

    name = "relative_risk"
    means = (0.0, np.inf)
    has_margins = False
    own_metric = "partial_deviance"

    @property
    def ratio_name(self) -> str:
        return RATIOS[self.kind]

    @property
    def predicts(self) -> str:  # type: ignore[override]
        return f"{self.ratio_name.capitalize()} ratio"

    @property
    def settings(self) -> dict[str, str]:
        return {"Ties": self.ties.capitalize()} if self.kind == "cox" else {}

    @property
    def predictions(self) -> tuple[str, ...]:
        return "mean", "linear"

    def losses(self, linear: Floats, y: Array) -> dict[str, Floats]:
        return {}


@dataclass(frozen=True)
class Risk(Family):
    """The chance of the event by some time. The linear predictor is the log cumulative hazard."""

    link: Link = CLOGLOG

    name = "risk"
    means = (0.0, 1.0)
    predicts = "Risk of the event"


@dataclass(frozen=True)
class Survival(Risk):
    """One less that chance. As in R, its intervals are made on the scale of its log."""

    name = "survival"
    predicts = "Survival probability"

    @property
    def interval_link(self) -> Link:
        return LOG

    def mean(self, linear: Floats) -> Floats:
        return np.exp(-LOG.mean(linear))

    def mean_gradient(self, linear: Floats) -> Floats:
        return -super().mean_gradient(linear)

    def mean_hessian(self, linear: Floats, direction: Floats) -> Floats:
        return -super().mean_hessian(linear, direction)

    def on_link_scale(self, linear: Floats) -> tuple[Floats, Floats]:
        return -LOG.mean(linear), -LOG.mean(linear)[None]


OTHER_FAMILIES["relative_risk"] = (
    RelativeRisk,
    {"link": LINK, "kind": named({k: k for k in RATIOS}), "ties": named({t: t for t in TIES})},
)
