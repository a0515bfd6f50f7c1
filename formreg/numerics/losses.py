"""Losses as functions of each row's scores. A new family is one class here.

Scores are shaped (outputs, rows).
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Protocol

import numpy as np
from scipy.special import expit

from formreg.numerics.arrays import Array, Floats


class Loss(Protocol):
    """A loss with its first two derivatives in the scores."""

    @property
    def outputs(self) -> int:
        """The number of scores per row."""

    def derivatives(
        self, scores: Floats, y: Array, curvature: bool
    ) -> tuple[Floats, Floats, list[Floats]]:
        """Each row's loss, its slopes and, if asked, its curvature for each of `output_pairs`."""


class ClassLoss(Loss, Protocol):
    """A cross-entropy, which can also give the probability of each class."""

    @property
    def contrasts(self) -> Floats:
        """(classes, outputs): how each class's log-odds depend on the scores."""

    def indicators(self, y: Array) -> Floats:
        """(classes, rows): the share of each row that belongs to each class."""

    def log_probabilities(self, scores: Floats) -> Floats:
        """(classes, rows), finite for any finite scores."""


def output_pairs(outputs: int) -> list[tuple[int, int]]:
    """The upper triangle of a curvature matrix, row by row."""
    return list(combinations_with_replacement(range(outputs), 2))


@dataclass(frozen=True)
class Logistic:
    """Cross-entropy of the event's log-odds. `y` is the event's share, and the event is class 1."""

    outputs: int = 1

    @property
    def contrasts(self) -> Floats:
        return np.array([[0.0], [1.0]])

    def indicators(self, y: Array) -> Floats:
        return np.stack([1 - y, y])

    def log_probabilities(self, scores: Floats) -> Floats:
        return np.asarray(-np.logaddexp(0, np.concatenate([scores, -scores])))

    def derivatives(
        self, scores: Floats, y: Array, curvature: bool
    ) -> tuple[Floats, Floats, list[Floats]]:
        # Working with the less likely outcome keeps small probabilities from rounding to zero.
        score = scores[0]
        odds = np.exp(-np.abs(score))
        likely = 1 / (1 + odds)
        unlikely, miss = odds * likely, (~np.signbit(score)) - y
        slope = miss - np.copysign(unlikely, score)
        return np.log1p(odds) + miss * score, slope[None], [unlikely * likely] if curvature else []


@dataclass(frozen=True)
class Softmax:
    """Cross-entropy of a score per class, but for the base if there is one. `y` holds codes."""

    classes: int
    base: int | None

    @property
    def outputs(self) -> int:
        return len(self.scored)

    @property
    def scored(self) -> list[int]:
        """The classes that have a score of their own."""
        return [code for code in range(self.classes) if code != self.base]

    @property
    def contrasts(self) -> Floats:
        return np.eye(self.classes)[:, self.scored]

    def indicators(self, y: Array) -> Floats:
        return np.asarray(np.arange(self.classes)[:, None] == y, float)

    def log_probabilities(self, scores: Floats) -> Floats:
        gaps = self._gaps(scores)
        return np.asarray(gaps - np.log(np.exp(gaps).sum(axis=0)))

    def derivatives(
        self, scores: Floats, y: Array, curvature: bool
    ) -> tuple[Floats, Floats, list[Floats]]:
        gaps = self._gaps(scores)
        odds, behind = np.exp(gaps), gaps < 0
        # Summing the rest without the leading class keeps 1 − p from rounding to zero.
        rest = (odds * behind).sum(axis=0) + (self.classes - 1 - behind.sum(axis=0))
        chances = odds[self.scored] / (1 + rest)
        against = np.where(behind[self.scored], 1 - chances, rest / (1 + rest))
        values = np.log1p(rest) - gaps[y, np.arange(len(y))]
        pairs = output_pairs(self.outputs) if curvature else []
        bends = [chances[k] * (against[k] if k == j else -chances[j]) for k, j in pairs]
        return values, np.where(np.array(self.scored)[:, None] == y, -against, chances), bends

    def _gaps(self, scores: Floats) -> Floats:
        """Every class's score less the row's largest."""
        if self.base is not None:
            scores = np.insert(scores, self.base, 0.0, axis=0)
        return np.asarray(scores - scores.max(axis=0))


@dataclass(frozen=True)
class SquaredSigmoid:
    """The squared error of a sigmoid. It is not convex, so its curvature can be negative."""

    outputs: int = 1

    def derivatives(
        self, scores: Floats, y: Array, curvature: bool
    ) -> tuple[Floats, Floats, list[Floats]]:
        chance, against = expit(scores[0]), expit(-scores[0])
        miss, rise = (1 - y) * chance - y * against, chance * against
        bends = [2 * rise * (rise + miss * (against - chance))] if curvature else []
        return miss**2, (2 * miss * rise)[None], bends
