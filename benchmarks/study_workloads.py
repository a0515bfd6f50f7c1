"""Seeded frames and formulas for families with several parts, and for nested groups."""

from __future__ import annotations

from functools import partial

import numpy as np
import pandas as pd
from more_workloads import Job
from scipy import special

TEN = " + ".join(f"x{j}" for j in range(10))


def predictors(rng: np.random.Generator, n: int, count: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Normal columns, and a sum of small effects of them."""
    x = rng.standard_normal((n, count))
    return pd.DataFrame(x).add_prefix("x"), x @ rng.normal(0, 0.6 / np.sqrt(count), count)


def sites(kind: str, spread: float, rng: np.random.Generator, n: int) -> pd.DataFrame:
    """Twenty rows at each site, of counts with extra zeros, of shares or of ratings."""
    (frame, signal), site = predictors(rng, n, 10), np.arange(n) // 20
    signal += rng.normal(0, spread, n // 20)[site]
    if kind == "zeros":
        present = rng.logistic(size=n) > frame["x1"] / 2 - 1
        y = rng.poisson(rng.gamma(2, np.exp(0.7 + signal) / 2)) * present
    elif kind == "share":
        y = rng.beta(12 * special.expit(signal), 12 * special.expit(-signal)).clip(1e-9, 1 - 1e-9)
    else:
        y = np.digitize(signal + rng.logistic(size=n), [-2, -0.5, 0.5, 1.5])
    return frame.assign(y=y, site=site)


def pupils(rng: np.random.Generator, n: int) -> pd.DataFrame:
    """Ten pupils in each room, and four rooms in each school."""
    (frame, signal), room = predictors(rng, n, 4), np.arange(n) // 10
    signal += rng.normal(0, 0.5, n // 40)[room // 4] + rng.normal(0, 0.3, n // 10)[room]
    return frame.assign(y=signal + rng.standard_normal(n), school=room // 4, room=room)


ZEROS = {"family": "negative_binomial", "zero": "~ x1 + x2"}
SHARES = {"family": "beta", "dispersion": "~ x1"}
BY_SITE = f"y ~ {TEN} + (1 | site)"

JOBS = {
    "zero-inflated": Job("glm", f"y ~ {TEN}", 200_000, partial(sites, "zeros", 0), ZEROS),
    "beta": Job("glm", f"y ~ {TEN}", 200_000, partial(sites, "share", 0), SHARES),
    "mixed-zeros": Job("mixedglm", BY_SITE, 50_000, partial(sites, "zeros", 0.5), ZEROS),
    "mixed-ordinal": Job("ordinal", BY_SITE, 20_000, partial(sites, "rating", 0.8)),
    "mixed-nested": Job("mixedlm", "y ~ x0 + x1 + x2 + x3 + (1 | school/room)", 1_000_000, pupils),
}
