"""Responses of which only a centre or a quantile is modelled, and no distribution."""

from __future__ import annotations

from dataclasses import dataclass

from formreg.families.family import Family
from formreg.numerics.arrays import Array, Floats
from formreg.numerics.quantiles import check_loss


class Location(Family):
    """The linear predictor is the centre of the response."""

    name = "location"
    estimates_scale = True


@dataclass(frozen=True)
class Quantile(Location):
    """The linear predictor is the response's quantile `q`."""

    q: float

    name = "quantile"
    own_metric = "check_loss"

    def losses(self, linear: Floats, y: Array) -> dict[str, Floats]:
        return super().losses(linear, y) | {"check_loss": check_loss(y - linear[0], self.q)}
