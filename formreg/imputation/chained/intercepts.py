"""A random intercept for each subject, through which its other rows inform a missing value."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from formreg.imputation.chained.draws import Regression
from formreg.numerics.arrays import Floats, Ints


def subject_means(x: Floats, subjects: Ints, count: int) -> Floats:
    """(columns, subjects). They are zero for a subject with no rows."""
    sums = np.array([np.bincount(subjects, own, count) for own in x]).reshape(len(x), count)
    return np.asarray(sums / np.bincount(subjects, minlength=count).clip(1))


class Intercepts(NamedTuple):
    """`subjects` are those of the observed rows, and `ratio` the variance between over within."""

    subjects: Ints
    sizes: Ints
    ratio: float

    @classmethod
    def of(cls, residuals: Floats, subjects: Ints, count: int) -> Intercepts:
        """By the analysis of variance of these residuals."""
        sizes = np.bincount(subjects, minlength=count)
        within = residuals - subject_means(residuals, subjects, count)[:, subjects]
        df = len(subjects) - np.count_nonzero(sizes)
        if not df:
            return cls(subjects, sizes, 0.0)
        total = (residuals**2).sum() / len(subjects)
        return cls(subjects, sizes, max(total / max((within**2).sum() / df, 1e-6 * total) - 1, 0))

    def means(self, x: Floats) -> Floats:
        return subject_means(x, self.subjects, len(self.sizes))

    def regression(self, x: Floats, y: Floats) -> Regression:
        """Generalised least squares."""
        both, share = np.vstack([x, y]), 1 - (1 + self.sizes * self.ratio) ** -0.5
        both -= (share * self.means(both))[:, self.subjects]
        return Regression.of(both[:-1], both[-1])

    def drawn(self, residuals: Floats, variance: float, random: Generator) -> Floats:
        """Each subject's intercept, from its posterior. `variance` is that within subjects."""
        spread = self.ratio / (1 + self.sizes * self.ratio)
        centres = spread * self.sizes * self.means(residuals[None])[0]
        return np.asarray(random.normal(centres, np.sqrt(variance * spread)))

    def of_others(self, residuals: Floats, wanted: Ints) -> tuple[Floats, Floats]:
        """The intercepts that other rows predict, for the observed rows and for these subjects."""
        sums, sizes = self.sizes * self.means(residuals), self.sizes[self.subjects] - 1
        own = (sums[:, self.subjects] - residuals) * self.ratio / (1 + sizes * self.ratio)
        return own, (sums * self.ratio / (1 + self.sizes * self.ratio))[:, wanted]
