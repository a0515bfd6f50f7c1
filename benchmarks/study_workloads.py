"""Seeded jobs for families with several parts, nested groups, times to an event and visits."""

from __future__ import annotations

from functools import partial

import numpy as np
import pandas as pd
from more_workloads import FIXED, Job, ratings
from scipy import special

TEN, TWENTY = (" + ".join(f"x{j}" for j in range(count)) for count in (10, 20))


def predictors(rng: np.random.Generator, n: int, count: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Normal columns, and a sum of small effects of them."""
    x = rng.standard_normal((n, count))
    return pd.DataFrame(x).add_prefix("x"), x @ rng.normal(0, 0.6 / np.sqrt(count), count)


def sites(kind: str, spread: float, rng: np.random.Generator, n: int) -> pd.DataFrame:
    """Twenty rows at each site, of counts with extra zeros, of shares, of events or of ratings."""
    (frame, signal), site = predictors(rng, n, 10), np.arange(n) // 20
    signal += rng.normal(0, spread, n // 20)[site]
    if kind == "zeros":
        present = rng.logistic(size=n) > frame["x1"] / 2 - 1
        y = rng.poisson(rng.gamma(2, np.exp(0.7 + signal) / 2)) * present
    elif kind == "share":
        y = rng.beta(12 * special.expit(signal), 12 * special.expit(-signal)).clip(1e-9, 1 - 1e-9)
    elif kind == "event":
        y = 1 * (signal > rng.logistic(size=n))
    else:
        y = np.digitize(signal + rng.logistic(size=n), [-2, -0.5, 0.5, 1.5])
    return frame.assign(y=y, site=site)


def pupils(rng: np.random.Generator, n: int) -> pd.DataFrame:
    """Ten pupils in each room, and four rooms in each school."""
    (frame, signal), room = predictors(rng, n, 4), np.arange(n) // 10
    signal += rng.normal(0, 0.5, n // 40)[room // 4] + rng.normal(0, 0.3, n // 10)[room]
    return frame.assign(y=signal + rng.standard_normal(n), school=room // 4, room=room)


def registry(rng: np.random.Generator, n: int) -> pd.DataFrame:
    """Whole days to censoring, which is cause 0, or to one of two causes, in twenty regions."""
    (frame, signal), region = predictors(rng, n, 20), rng.integers(20, size=n)
    signal += rng.normal(0, 0.2, 20)[region]
    death = 3000 * rng.weibull(1.3, n) * np.exp(-signal / 1.3)
    times = [rng.uniform(1, 3650, n), death, rng.exponential(8000, n)]
    days, cause = np.ceil(np.min(times, axis=0)), np.argmin(times, axis=0)
    return frame.assign(days=days, cause=cause, died=1 * (cause == 1), g0=pd.Categorical(region))


def episodes(rng: np.random.Generator, n: int) -> pd.DataFrame:
    """Five intervals in a row for each patient, with predictors that change and repeated events."""
    (frame, signal), patient = predictors(rng, n, 10), np.arange(n) // 5
    signal += rng.normal(0, 0.3, n // 5)[patient]
    wait, limit = rng.exponential(600 * np.exp(-signal)), rng.uniform(30, 400, n)
    days = np.ceil(np.minimum(wait, limit))
    stop = days.reshape(-1, 5).cumsum(axis=1).ravel()
    frame = frame.assign(start=stop - days, stop=stop, event=1 * (wait <= limit))
    return frame.assign(patient=patient, centre=patient % 50)


def matched(rng: np.random.Generator, n: int) -> pd.DataFrame:
    """Sets of five, each with one case."""
    frame, signal = predictors(rng, n, 10)
    utility = (signal + rng.gumbel(size=n)).reshape(-1, 5)
    case = utility == utility.max(axis=1, keepdims=True)
    return frame.assign(case=1 * case.ravel(), set=np.arange(n) // 5)


def curves(kind: str, rng: np.random.Generator, n: int) -> pd.DataFrame:
    """One slope, three curves, and a variable with no effect."""
    x0, (a, b, c, d) = rng.standard_normal(n), rng.random((4, n))
    bump = 1.5 * np.exp(-40 * (c - 0.3) ** 2)
    signal = 0.3 * x0 + np.sin(2 * np.pi * a) + np.exp(2 * b) / 3 + bump - 1.5
    binary = kind == "binary"
    y = (signal + rng.logistic(size=n) > 0) * 1 if binary else signal + rng.standard_normal(n)
    return pd.DataFrame({"y": y, "x0": x0, "a": a, "b": b, "c": c, "d": d})


def trial(rng: np.random.Generator, n: int) -> pd.DataFrame:
    """Ten planned visits in two arms, with a variance that grows, dropout and missed visits."""
    patients, visit = n // 10, np.arange(10)
    sizes, lags = 1 + visit / 10, abs(visit[:, None] - visit)
    covariance = (0.3 + 0.7 * 0.8**lags) * np.outer(sizes, sizes)
    x0, arm = rng.standard_normal((patients, 1)), rng.integers(2, size=(patients, 1))
    y = 0.3 * x0 + 0.1 * arm * visit + rng.multivariate_normal(np.zeros(10), covariance, patients)
    seen = (visit < rng.geometric(0.05, (patients, 1))) & (rng.random(y.shape) > 0.03)
    patient, visit = np.nonzero(seen)
    frame = pd.DataFrame({"y": y[seen], "x0": x0[patient, 0], "subject": patient})
    return frame.assign(g0=pd.Categorical(arm[patient, 0]), g1=pd.Categorical(visit))


def gaps(rng: np.random.Generator, n: int) -> pd.DataFrame:
    """Ten numbers and two factors, each of which lacks a tenth of its values."""
    frame, signal = predictors(rng, n, 10)
    for j, cuts in enumerate([[0], [-1, 0, 1]]):
        frame[f"g{j}"] = pd.Categorical(np.digitize(frame[f"x{j}"] + rng.logistic(size=n), cuts))
    return frame.mask(rng.random(frame.shape) < 0.1).assign(y=signal + rng.standard_normal(n))


def rollout(rng: np.random.Generator, n: int) -> pd.DataFrame:
    """Twenty years of units that start in one of eight or never, with an effect that grows."""
    (unit, year), x0 = np.divmod(np.arange(n), 20), rng.standard_normal(n // 20)
    ever = rng.logistic(size=n // 20) + 0.3 * x0 > -0.5
    first = (ever * rng.choice(np.arange(4, 20, 2), n // 20))[unit]
    treated = (first > 0) & (year >= first)
    y = rng.normal(size=n // 20)[unit] + 0.05 * year * x0[unit] + rng.standard_normal(n)
    y += treated * 0.1 * (1 + year - first)
    columns = {"y": y, "x0": x0[unit], "unit": unit, "year": year, "first": first}
    return pd.DataFrame(columns).assign(treated=treated)


CURVES = "y ~ x0 + s(a) + s(b) + s(c) + s(d)"
ZEROS = {"family": "negative_binomial", "zero": "~ x1 + x2"}
SHARES = {"family": "beta", "dispersion": "~ x1"}
BY_SITE = f"y ~ {TEN} + (1 | site)"
DEATHS = f"Surv(days, died) ~ {TWENTY} + g0"
RECURRENCES = f"Surv(start, stop, event) ~ {TEN} + strata(centre)"
BY_PATIENT = {"cov_type": "cluster", "groups": "patient"}
CAUSES = {"event": 1, "censored": 0}
ROLES = {"unit": "unit", "time": "year", "treated": "treated"}
VISITS = {"groups": "subject", "time": "g1"}
EXCHANGEABLE = {"family": "binomial", "groups": "site", "correlation": "exchangeable"}

JOBS = {
    "mixed-crossed-large": Job("mixedlm", f"{FIXED} + (1 | rater) + (1 | item)", 300_000, ratings),
    "smooth-small": Job("ols", CURVES, 2_000, partial(curves, "gaussian")),
    "smooth": Job("ols", CURVES, 1_000_000, partial(curves, "gaussian")),
    "smooth-binary": Job("logit", CURVES, 1_000_000, partial(curves, "binary")),
    "zero-inflated": Job("glm", f"y ~ {TEN}", 200_000, partial(sites, "zeros", 0), ZEROS),
    "beta": Job("glm", f"y ~ {TEN}", 200_000, partial(sites, "share", 0), SHARES),
    "mixed-zeros": Job("mixedglm", BY_SITE, 50_000, partial(sites, "zeros", 0.5), ZEROS),
    "mixed-ordinal": Job("ordinal", BY_SITE, 20_000, partial(sites, "rating", 0.8)),
    "mixed-nested": Job("mixedlm", "y ~ x0 + x1 + x2 + x3 + (1 | school/room)", 1_000_000, pupils),
    "imputed": Job("ols", f"y ~ {TEN} + g0 + g1", 5_000, gaps),
    "cox": Job("coxph", DEATHS, 1_000_000, registry),
    "cox-recurrent": Job("coxph", RECURRENCES, 500_000, episodes, fit=BY_PATIENT),
    "fine-gray": Job("finegray", f"Surv(days, cause) ~ {TEN}", 10_000, registry, CAUSES),
    "weibull": Job("survreg", DEATHS, 500_000, registry),
    "matched": Job("clogit", f"case ~ {TEN} + strata(set)", 500_000, matched),
    "mmrm": Job("gls", "y ~ x0 + g0 * g1", 20_000, trial, VISITS),
    "gee": Job("gee", f"y ~ {TEN}", 200_000, partial(sites, "event", 0.8), EXCHANGEABLE),
    "staggered": Job("did", "y ~ x0", 1_000_000, rollout, ROLES),
    "staggered-r": Job("did", "y ~ x0", 1_000_000, rollout, ROLES),
}
