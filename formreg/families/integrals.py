"""What follows from a density alone: its tails by quadrature, and its quantiles by bisection."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from formreg.families.links import IDENTITY, LOG, LOGIT, POSITIVE, PROBABILITY, Link
from formreg.numerics.arrays import Floats

# The distances of the nodes from the start of a tail run from 1e-12 to 1e12, so any scale is met.
STEP = 1 / 16
_EVEN = np.arange(-4, 4 + STEP / 2, STEP)
DISTANCES = np.exp(np.sinh(_EVEN))
WEIGHTS = STEP * np.cosh(_EVEN) * DISTANCES
HALVINGS = 64
ROWS_AT_ONCE = 500


def unbounding_link(means: tuple[float, float]) -> Link:
    """The link that stretches this range over all numbers."""
    return {POSITIVE: LOG, PROBABILITY: LOGIT}.get(means, IDENTITY)


@np.errstate(all="ignore")
def tail(integrand: Callable[..., Any], link: Link, start: Floats, sign: Any, *more: Any) -> Floats:
    """The integral from each `start` to the upper end of the link's range, or to the lower for −1.

    The integrand takes points and then the `more` of their rows.
    """
    totals = []
    for rows in np.array_split(np.arange(len(start)), len(start) // ROWS_AT_ONCE + 1):
        each = rows.repeat(len(DISTANCES))
        distances = np.broadcast_to(sign, len(start))[each] * np.tile(DISTANCES, len(rows))
        linear = link.linear(start[each]) + distances
        others = (values[each] if np.ndim(values) else values for values in more)
        terms = integrand(link.mean(linear), *others) * link.gradient(linear)
        totals.append(np.where(np.isfinite(terms), terms, 0).reshape(-1, len(WEIGHTS)) @ WEIGHTS)
    return np.concatenate(totals)


@np.errstate(all="ignore")
def share_below(family: Any, y: Floats, mean: Any, *parameters: Any) -> Floats:
    """The probability of y or less."""

    def density(at: Floats, *arguments: Any) -> Floats:
        return np.asarray(np.exp(family.log_pdf(at, *arguments)))

    if family.discrete:
        trials = parameters[-1] if family.response == "shares" else 1.0
        counts, ones = np.round(y * trials), np.ones(len(y))
        terms = (
            np.where(k <= counts, density(k * ones / trials, mean, *parameters), 0)
            for k in range(int(np.nanmax(counts, initial=0)) + 1)
        )
        return np.asarray(sum(terms, 0 * ones))
    # The tail that leads away from the centre has no peak for the nodes to miss.
    lower = y < mean
    beyond = tail(density, unbounding_link(family.means), y, 1 - 2 * lower, mean, *parameters)
    return np.where(lower, beyond + family.atom(mean, *parameters), 1 - beyond)


@np.errstate(all="ignore")
def quantile(family: Any, shares: Floats, mean: Any, *parameters: Any) -> Floats:
    """The least y with at least these probabilities of y or less."""
    if family.discrete:
        return _discrete_quantile(family, shares, mean, *parameters)
    link = unbounding_link(family.means)
    # The search is in the inverse sinh of the distance from the centre, which suits any scale.
    low, high = np.full((2, len(shares)), [[-40.0], [40.0]])
    for _ in range(HALVINGS):
        y = link.mean(link.linear(mean) + np.sinh(middle := (low + high) / 2))
        enough = family.cdf(y, mean, *parameters) >= shares
        low, high = np.where(enough, low, middle), np.where(enough, middle, high)
    return np.where(shares < family.atom(mean, *parameters), 0, y)


def _discrete_quantile(family: Any, shares: Floats, mean: Any, *parameters: Any) -> Floats:
    """Double each count until it is enough, and then halve the gap to one that is not."""
    trials = parameters[-1] if family.response == "shares" else 1.0
    most = trials if family.response == "shares" else 2.0**53

    def enough(counts: Floats) -> Floats:
        return np.asarray(
            (family.cdf(counts / trials, mean, *parameters) >= shares) | (counts >= most)
        )

    low, high = np.full((2, len(shares)), [[-1.0], [0.0]])
    while not (found := enough(high) | np.isnan(mean)).all():
        low, high = (
            np.where(found, low, high),
            np.where(found, high, np.minimum(2 * high + 1, most)),
        )
    while (high - low > 1).any():
        found = enough(middle := np.ceil((low + high) / 2))
        low, high = np.where(found, low, middle), np.where(found, middle, high)
    return np.asarray(high / trials)
