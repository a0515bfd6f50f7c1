"""One fit with smooths of each kind, for the tests of how they are shown."""

from functools import cache

import numpy as np
import pandas as pd

import formreg as fr


def _rows(size=300):
    rng = np.random.default_rng(0)
    x, z, site = rng.uniform(0, 40, size), rng.normal(size=size), rng.integers(0, 15, size)
    linear = np.sin(x / 6) + 0.3 * z + 0.4 * rng.normal(size=15)[site]
    latent = linear + rng.logistic(size=size)
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "w": rng.uniform(1, 3, size),
            "near": x / 20 + 0.3 * rng.normal(size=size),
            "g": rng.choice(["a", "b"], size),
            "site": site,
            "y": (y := linear + 0.7 * rng.normal(size=size)),
            "limited": y.clip(0),
            "event": (latent > 0) * 1,
            "grade": pd.cut(latent, [-99, -1, 1, 99], labels=["low", "middle", "high"]),
            "count": rng.poisson(np.exp(linear + 1)) * (rng.random(size) > 0.3),
            "time": rng.exponential(np.exp(-linear)),
            "seen": rng.random(size) < 0.8,
        }
    )


DATA = _rows()
MODELS = {
    "ols": lambda: fr.ols("y ~ s(x) + z + g", DATA),
    "alone": lambda: fr.ols("y ~ s(x)", DATA),
    "varying": lambda: fr.ols("y ~ w + s(x, by=w)", DATA),
    "surface": lambda: fr.ols("y ~ s(x, near)", DATA),
    "logit": lambda: fr.logit("event ~ s(x, by=g) + z", DATA),
    "zeros": lambda: fr.glm("count ~ s(x) + g", DATA, "poisson", zero="~ s(x)"),
    "ordinal": lambda: fr.ordinal("grade ~ s(x) + z", DATA),
    "coxph": lambda: fr.coxph("Surv(time, seen) ~ s(x) + g", DATA),
    "coxph alone": lambda: fr.coxph("Surv(time, seen) ~ s(x)", DATA),
    "survreg": lambda: fr.survreg("Surv(time, seen) ~ s(x) + z", DATA),
    "tobit": lambda: fr.tobit("limited ~ s(x) + z", DATA),
    "mixedlm": lambda: fr.mixedlm("y ~ s(x) + z + (1 | site)", DATA),
    "mixedglm": lambda: fr.mixedglm("event ~ s(x) + z + (1 | site)", DATA, "binomial"),
}


@cache
def fitted(name):
    return MODELS[name]().fit()
