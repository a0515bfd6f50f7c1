"""Draws of missing values from their predictors, which have a row for each column."""

from __future__ import annotations

from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import linalg

from formreg.numerics.arrays import Floats, Ints

DONORS = 5
NEAR = 0.1  # residual standard deviations, between the predicted means of a gap and its donor
# Normal priors on log-odds. They keep the draws finite and on the right side under separation.
SLOPE_SD, INTERCEPT_SD = 2.5, 10.0
MOST_STEPS = 50


class Regression(NamedTuple):
    """Least squares. Where predictors are collinear, `root` spans what can be estimated."""

    coefficients: Floats
    root: Floats
    residuals: Floats

    @classmethod
    def of(cls, x: Floats, y: Floats) -> Regression:
        sizes, axes = np.linalg.eigh(x @ x.T)
        kept = sizes > 1e-10 * sizes[-1]
        root = axes[:, kept] / np.sqrt(sizes[kept])
        coefficients = y @ x.T @ root @ root.T
        return cls(coefficients, root, y - coefficients @ x)

    @property
    def df(self) -> int:
        return int(self.residuals.shape[-1] - self.root.shape[1])

    def drawn(self, random: Generator) -> Floats:
        """Coefficients from their posterior."""
        sigma = np.sqrt(self.residuals @ self.residuals / random.chisquare(self.df))
        noise = random.standard_normal(self.root.shape[1])
        return np.asarray(self.coefficients + sigma * self.root @ noise)


def matched(donors: Floats, wanted: Floats, random: Generator) -> Ints:
    """For each predicted mean that is `wanted`, one of the five donors whose own are nearest."""
    donors = donors.round(9)  # equal predictors must tie
    order, count = np.argsort(donors), min(DONORS, len(donors))
    means = donors[order]
    # The nearest are a run, which moves on once the next donor is nearer than its first.
    first = np.searchsorted(means[:-count] + means[count:], 2 * wanted)
    places = first + random.integers(count, size=len(wanted))
    if (means[1:] == means[:-1]).any():
        order, places = np.argsort(donors, kind="stable"), _among_ties(means, places, random)
    return np.asarray(order[places])


def donors_for(
    values: Floats, means: Floats, wanted: Floats, random: Generator, usual: Floats | None = None
) -> Ints:
    """The `matched` donors, where they are near. `usual` is `wanted` without the draw's noise.

    Gaps often lie where donors are few, as among those who drop out. The same five would pull them
    to the middle in every imputation, and 95% intervals would cover 90%. Such a gap takes the
    observed value that is nearest to its own mean plus any donor's residual.
    """
    donors, residuals = matched(means, wanted, random), values - means
    far = np.flatnonzero(np.abs(wanted - means[donors]) > NEAR * residuals.std())
    if len(far) and usual is not None:  # a donor with the very same predictors is near enough
        own, known = usual[far].round(9), np.sort(means.round(9))
        far = far[known.take(np.searchsorted(known, own), mode="clip") != own]
    if len(far):
        order = np.argsort(values)
        middles = (values[order[1:]] + values[order[:-1]]) / 2
        built = wanted[far] + random.choice(residuals, len(far))
        donors[far] = order[np.searchsorted(middles, built)]
    return donors


def _among_ties(means: Floats, places: Ints, random: Generator) -> Ints:
    """Any donor with the same mean will do. A Bayesian bootstrap allows for their sampling."""
    ends = np.r_[0, random.exponential(size=len(means)).cumsum()]
    low = ends[np.searchsorted(means, means[places], "left")]
    high = ends[np.searchsorted(means, means[places], "right")]
    return np.asarray(np.searchsorted(ends[:-1], random.uniform(low, high), "right") - 1)


class Logistic(NamedTuple):
    """The posterior mode of a multinomial model, and the Cholesky factor of its information."""

    coefficients: Floats
    factor: Floats

    @classmethod
    def of(cls, x: Floats, codes: Ints, levels: int, last: Logistic | None = None) -> Logistic:
        """Newton's method, from the `last` fit. `x` starts with 1s, and level 0 is the base."""
        chosen = codes == np.arange(1, levels)[:, None]
        start = np.zeros((levels - 1, len(x)))
        if last and last.coefficients.shape == start.shape:  # its information serves for one step
            gradient = (chosen - _chances(last.coefficients @ x)[0]) @ x.T
            gradient -= _prior(len(x)) * last.coefficients
            step = linalg.cho_solve((last.factor, False), gradient.ravel())
            near = gradient.ravel() @ step < step.size
            start = last.coefficients + near * step.reshape(start.shape)
        prior = _prior(len(x))
        found, step, least = start, np.zeros_like(start), np.inf
        for _ in range(MOST_STEPS):
            chances, loss = _chances(linear := found @ x)
            loss += (prior * found**2).sum() / 2 - (linear * chosen).sum()
            if loss > least:
                step = step / 2
                found = found - step
                continue
            gradient = ((chosen - chances) @ x.T - prior * found).ravel()
            factor = linalg.cholesky(_information(x, chances, prior), check_finite=False)
            step = linalg.cho_solve((factor, False), gradient).reshape(found.shape)
            found, least = found + step, loss
            if gradient @ step.ravel() < 0.1:  # what is left is far within the draw's own spread
                break
        return cls(found, factor)

    def drawn(self, x: Floats, random: Generator) -> Ints:
        """Codes for these rows, under coefficients from the posterior."""
        noise = linalg.solve_triangular(self.factor, random.standard_normal(len(self.factor)))
        linear = (self.coefficients + noise.reshape(self.coefficients.shape)) @ x
        utility = np.vstack([np.zeros(x.shape[1]), linear])
        return np.asarray((utility + random.gumbel(size=utility.shape)).argmax(axis=0))


def _prior(width: int) -> Floats:
    """Its precisions."""
    return np.array([INTERCEPT_SD**-2, *[SLOPE_SD**-2] * (width - 1)])


def _chances(linear: Floats) -> tuple[Floats, float]:
    """Those of each level but the first, and the sum of the logs of their denominators."""
    top = linear.max(axis=0, initial=0)
    odds = np.exp(linear - top)
    total = odds.sum(axis=0) + np.exp(-top)
    return odds / total, float((top + np.log(total)).sum())


def _information(x: Floats, chances: Floats, prior: Floats) -> Floats:
    """Only the upper triangle is filled."""
    count, width = len(chances), len(x)
    blocks = np.zeros((count, width, count, width))
    for i, j in combinations_with_replacement(range(count), 2):
        blocks[i, :, j] = (x * (chances[i] * ((i == j) - chances[j]))) @ x.T
    return np.asarray(blocks.reshape(count * width, -1) + np.diag(np.tile(prior, count)))
