"""Fits with smooths: a model of each kind on curved rows, and those that the contract covers."""

from functools import cache, partial

import numpy as np
import pandas as pd
from timed_table import WARD, TimedCase

import formreg as fr


def curved_rows(count=240, seed=0):
    """Every response follows a wave in x, a line in z and the level b of g. w has no effect."""
    random = np.random.default_rng(seed)
    x, w = random.uniform(size=(2, count))
    z, g, site = random.normal(size=count), random.choice([*"abc"], count), np.arange(count) % 30
    signal, lift = np.sin(6 * x) + 0.4 * z + 0.3 * (g == "b"), random.normal(0, 0.6, 30)[site]
    y, latent = signal + random.normal(0, 0.6, count), signal + random.logistic(size=count)
    time, end = random.exponential(np.exp(-signal)), random.exponential(3, count)
    return pd.DataFrame({"x": x, "z": z, "w": w, "g": g, "site": site, "y": y}).assign(
        grouped=y + lift,
        success=1 * (latent > 0),
        grade=np.digitize(signal + latent, [-1, 0, 1]),
        count=random.poisson(np.exp(0.5 + 0.7 * signal)),
        visits=random.poisson(np.exp(0.7 * signal + lift)),
        claims=random.poisson(random.gamma(2, np.exp(0.3 + 0.7 * signal))),
        caught=random.poisson(np.exp(1.5 + signal / 2)) * (random.uniform(size=count) > 0.3),
        cost=random.gamma(4, np.exp(signal / 2)),
        paid=y.clip(-0.5),
        time=np.minimum(time, end),
        event=time < end,
    )


CURVED = curved_rows()
MODELS = {
    "ols": (fr.ols, "y ~ {}"),
    "logit": (fr.logit, "success ~ {}"),
    "probit": (fr.probit, "success ~ {}"),
    "poisson": (fr.poisson, "count ~ {}"),
    "negativebinomial": (fr.negativebinomial, "claims ~ {}"),
    "gamma": (partial(fr.glm, family="gamma", link="log"), "cost ~ {}"),
    "zero": (partial(fr.glm, family="poisson", zero="~ s(w)"), "caught ~ {}"),
    "dispersion": (partial(fr.glm, family="gaussian", dispersion="~ s(w)"), "y ~ {}"),
    "ordinal": (fr.ordinal, "grade ~ {}"),
    "tobit": (partial(fr.tobit, left=-0.5), "paid ~ {}"),
    "coxph": (fr.coxph, "Surv(time, event) ~ {}"),
    "survreg": (fr.survreg, "Surv(time, event) ~ {}"),
    "mixedlm": (fr.mixedlm, "grouped ~ {} + (1 | site)"),
    "mixedglm": (partial(fr.mixedglm, family="poisson"), "visits ~ {} + (1 | site)"),
}
TIMED, MIXED = ("coxph", "survreg"), ("mixedlm", "mixedglm")


def smooth_model(name, terms="s(x) + z + g", data=CURVED, **options):
    function, formula = MODELS[name]
    return function(formula.format(terms), data, **options)


@cache
def smooth_fit(name, terms="s(x) + z + g"):
    return smooth_model(name, terms).fit()


# These add their smooths to any terms, on the rows of model_table.py.
SHARE = "s(share, bounds=(0, 1)"
SURFACE = "s(near, far, k=3, bounds=[(-5, 5), (-5, 5)])"
SMOOTH_CASES = [
    TimedCase("ols_smooth", fr.ols, "amount", f"{SHARE}) + {SURFACE}", ""),
    TimedCase("logit_smooth", fr.logit, "answer", f"{SHARE}, k=5, by=flag)", ""),
    TimedCase("mixedlm_smooth", fr.mixedlm, "amount", f"{SHARE}, bs='cc') + {WARD}", ""),
]
