"""The multinomial distribution, with the softmax of a linear predictor for each class."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from formreg.families.family import Family
from formreg.numerics.arrays import Array, Floats
from formreg.numerics.losses import SATURATED_LOG_ODDS, Derivatives, Margin, output_pairs


@dataclass(frozen=True)
class Multinomial(Family):
    """`y` holds the codes of classes. The base class, if there is one, has log-odds of zero.

    Its link is the logit only in that a probability's interval is made on its log-odds.
    """

    classes: int
    base: int | None

    name = "multinomial"

    @property
    def output_classes(self) -> list[int]:
        return [code for code in range(self.classes) if code != self.base]

    @property
    def ratio_name(self) -> str | None:
        """Without a base class, only the differences between classes' coefficients are log-odds."""
        return None if self.base is None else "odds"

    def derivatives(self, linear: Floats, y: Array, with_hessian: bool) -> Derivatives:
        gaps, own = self._gaps(linear), self.output_classes
        odds, behind = np.exp(gaps), gaps < 0
        # Summing the rest without the leading class keeps 1 − p from rounding to zero.
        rest = (odds * behind).sum(axis=0) + (self.classes - 1 - behind.sum(axis=0))
        probabilities = odds[own] / (1 + rest)
        complements = np.where(behind[own], 1 - probabilities, rest / (1 + rest))
        hessian = [
            probabilities[k] * (complements[k] if k == j else -probabilities[j])
            for k, j in (output_pairs(self.outputs) if with_hessian else [])
        ]
        gradient = np.where(np.array(own)[:, None] == y, -complements, probabilities)
        return Derivatives(np.log1p(rest) - gaps[y, np.arange(len(y))], gradient, hessian)

    def margins(self, linear: Floats, y: Array) -> Iterator[Margin]:
        for step in range(1, self.classes):
            signs = (self._contrasts[y] - self._contrasts[(y + step) % self.classes]).T
            yield Margin(signs, (signs * linear).sum(axis=0) >= SATURATED_LOG_ODDS)

    def log_density(self, linear: Floats, y: Array) -> Floats:
        return np.asarray(self._log_probabilities(linear)[y, np.arange(len(y))])

    def draw_at(self, rng: np.random.Generator, linear: Floats, trials: Any) -> Array:
        at_most = self.mean(linear).cumsum(axis=0)[:-1]
        return np.asarray((rng.random(linear.shape[1]) >= at_most).sum(axis=0))

    def mean(self, linear: Floats) -> Floats:
        return np.exp(self._log_probabilities(linear))

    def mean_gradient(self, linear: Floats) -> Floats:
        mean = self.mean(linear)
        return np.asarray(mean[:, None] * (self._contrasts[:, :, None] - mean[self.output_classes]))

    def mean_hessian(self, linear: Floats, direction: Floats) -> Floats:
        mean, own = self.mean(linear), self.output_classes
        change = (self.mean_gradient(linear) * direction).sum(axis=1)
        direct = change[:, None] * (self._contrasts[:, :, None] - mean[own])
        return np.asarray(direct - mean[:, None] * change[own])

    def on_link_scale(self, linear: Floats) -> tuple[Floats, Floats]:
        logs, itself = self._log_probabilities(linear), np.eye(self.classes, dtype=bool)[:, :, None]
        # A class is set against the rest, which counts as a mix of the other classes.
        others = np.where(itself, -np.inf, logs)
        rest = special.logsumexp(others, axis=1)
        gradient = itself - np.exp(others - rest[:, None])
        return logs - rest, gradient[:, self.output_classes]

    @property
    def _contrasts(self) -> Floats:
        """(classes, outputs): how each class's log-odds depend on the linear predictor."""
        return np.eye(self.classes)[:, self.output_classes]

    def _log_probabilities(self, linear: Floats) -> Floats:
        gaps = self._gaps(linear)
        return np.asarray(gaps - np.log(np.exp(gaps).sum(axis=0)))

    def _gaps(self, linear: Floats) -> Floats:
        """Every class's linear predictor less the row's largest."""
        if self.base is not None:
            linear = np.insert(linear, self.base, 0.0, axis=0)
        return np.asarray(linear - linear.max(axis=0))
