"""Least squares on the indicators of classes, whose predictions can leave [0, 1]."""

from __future__ import annotations

from dataclasses import dataclass

from formreg.families.family import Family


@dataclass(frozen=True)
class LinearProbability(Family):
    """A score for each of `classes` classes, or if that is None, for the event alone."""

    classes: int | None

    name = "linear_probability"
    probabilistic = False

    @property
    def output_classes(self) -> list[int] | None:
        return None if self.classes is None else list(range(self.classes))
