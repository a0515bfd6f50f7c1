"""Seeded panels of workers and firms, and their fits with dummies by plain linear algebra."""

import numpy as np
import pandas as pd


def panel(workers=60, firms=12, years=5, mobility=1.0, seed=0, kept=0.85):
    """An unbalanced panel. With little mobility, workers move only to the next firm."""
    random = np.random.default_rng(seed)
    count = workers * years
    worker, year = np.divmod(np.arange(count), years)
    firm = random.integers(firms, size=count)
    if mobility < 1:
        moves = (random.uniform(size=(workers, years)) < mobility).cumsum(axis=1).ravel()
        firm = (worker * firms // workers + moves) % firms
    effect = random.normal(size=workers)[worker] + random.normal(size=firms)[firm] + 0.1 * year
    x, u, z, other, shock = random.normal(size=(5, count)) + np.outer([0.5, 0, 0.2, 0, 0], effect)
    d = z + 0.5 * other + 0.5 * shock + 0.3 * x + random.normal(size=count)
    signal = 0.5 * x - 0.3 * u + effect
    columns = {"worker": worker, "firm": firm, "year": 2001 + year, "region": worker % 7}
    columns |= {"x": x, "u": u, "z": z, "other": other, "d": d, "y": signal + d + shock}
    columns["g"] = random.choice(list("abc"), count)
    columns |= {"w": random.uniform(0.5, 2, count), "copies": random.integers(1, 4, count)}
    columns["count"] = random.poisson(np.exp(1 + 0.4 * signal))
    columns["flag"] = (0.5 * signal > random.logistic(size=count)).astype(int)
    columns["cost"] = random.gamma(4, np.exp(0.3 * signal))
    return pd.DataFrame(columns).sample(frac=kept, random_state=seed)


def fitted_rows(fit, data):
    return data.loc[fit.fittedvalues.index]
