"""The samples of the study of levels. Unless it is said otherwise, `d` and `x` have no effect."""

from __future__ import annotations

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy import special


def panel(random: Generator, treated: int, periods: int = 10, units: int = 50) -> pd.DataFrame:
    """The first units are treated in the later periods, and each unit's errors drift."""
    unit, time = np.divmod(np.arange(units * periods), periods)
    drift = random.normal(size=(units, periods)).cumsum(axis=1).ravel()
    data = pd.DataFrame({"g": unit, "t": time, "y": drift / 2 + random.normal(size=len(unit))})
    data["treated"] = 1 * (unit < treated)
    return data.assign(d=data["treated"] * (time >= periods // 2))


def trial(random: Generator, clusters: int, unevenness: float = 0.0) -> pd.DataFrame:
    """Half of the clusters are treated, and a third of the variance lies between clusters."""
    sizes = np.ceil(30 * np.exp(unevenness * random.normal(size=clusters))).astype(int)
    g = np.repeat(np.arange(clusters), sizes)
    y = random.normal(0, 0.7, clusters)[g] + random.normal(size=len(g))
    columns = {"g": g, "d": g % 2, "x": random.normal(size=len(g)), "y": y}
    return pd.DataFrame(columns).assign(grade=np.digitize(y, [-0.5, 0.5]))


def one_row(random: Generator) -> pd.DataFrame:
    return pd.DataFrame({"x": 1 * (np.arange(100) == 0), "y": random.normal(size=100)})


def counts(random: Generator) -> pd.DataFrame:
    """Negative binomial counts in 20 groups, with a dispersion of about 4."""
    g = np.arange(200) // 10
    mean = np.exp(1.5 + 0.3 * random.normal(size=20)[g]) * random.gamma(2, 0.5, 200)
    return pd.DataFrame({"g": g, "x": random.normal(size=200), "y": random.poisson(mean)})


def trials(random: Generator) -> pd.DataFrame:
    """Successes in 20 trials, whose chance differs from row to row."""
    y = random.binomial(20, random.beta(3, 3, 60))
    return pd.DataFrame({"x": random.normal(size=60), "y": y})


def lifetimes(random: Generator) -> pd.DataFrame:
    """Exponential times, censored at 3, for which the Poisson likelihood is right."""
    time = random.exponential(size=400)
    return pd.DataFrame({"x": np.arange(400) % 2, "time": time.clip(max=3), "y": 1 * (time < 3)})


def weighted(random: Generator) -> pd.DataFrame:
    x, y, logs = random.normal(size=(3, 500))
    columns = {"x": x, "y": y, "count": random.poisson(2, 500), "w": 1000 * np.exp(0.7 * logs)}
    return pd.DataFrame(columns).assign(whole=columns["w"].round())


def surveyed_counts(random: Generator) -> pd.DataFrame:
    """Poisson and negative binomial counts and events, with whole sampling weights of each size."""
    columns = {"x": random.normal(size=300), "g": np.arange(300) % 30}
    columns |= {"count": random.poisson(2, 300), "y": random.negative_binomial(2, 0.4, 300)}
    columns |= {"event": random.binomial(1, 0.3, 300), "w": random.lognormal(5, 1, 300)}
    columns |= {"large": random.integers(100, 4000, 300), "small": random.integers(1, 6, 300)}
    return pd.DataFrame(columns).assign(whole=columns["w"].round() + 1)


def small_level(random: Generator) -> pd.DataFrame:
    columns = {"x": 1 * (np.arange(300) < 4), "y": random.poisson(5, 300)}
    return pd.DataFrame(columns).assign(w=random.uniform(0.9, 1.1, 300))


def uneven_exposures(random: Generator) -> pd.DataFrame:
    """Negative binomial counts, whose dispersion grows with the exposure."""
    time = random.lognormal(0, 1.5, 300)
    y = random.poisson(5 * time * random.gamma(2, 0.5, 300))
    return pd.DataFrame(
        {"x": random.normal(size=300), "time": time, "y": y, "g": np.arange(300) % 30}
    )


def uneven_trials(random: Generator) -> pd.DataFrame:
    """Beta-binomial successes, whose dispersion grows with the trials."""
    n = random.integers(2, 201, 300)
    y = random.binomial(n, random.beta(3, 3, 300))
    return pd.DataFrame({"x": random.normal(size=300), "n": n, "y": y})


def unequal_spread(random: Generator) -> pd.DataFrame:
    x = 1 * (np.arange(400) < 80)
    return pd.DataFrame({"x": x, "y": random.normal(size=400) * (1 + 3 * x)})


def rare_dummy(random: Generator, rows: int) -> pd.DataFrame:
    return pd.DataFrame({"x": 1 * (np.arange(300) < rows), "y": random.normal(size=300)})


def unmodelled_slopes(random: Generator, units: int) -> pd.DataFrame:
    """Each unit has a level and a slope of its own, and the slopes average zero."""
    g, x = np.arange(15 * units) // 15, random.normal(size=15 * units)
    levels, slopes = random.normal(0, 0.5, (2, units))
    linear = levels[g] + x * slopes[g]
    columns = {"y": linear + random.normal(size=len(g)), "count": random.poisson(np.exp(linear))}
    return pd.DataFrame(columns).assign(g=g, x=x)


def short_levels(random: Generator, length: int, levels: int) -> pd.DataFrame:
    """Events whose log-odds have a slope of 1 in x, and an effect of each level."""
    g, x = np.arange(length * levels) // length, random.normal(size=length * levels)
    effects = random.normal(size=levels) * (levels > 1)
    return pd.DataFrame({"g": g, "x": x, "y": 1 * (x + effects[g] > random.logistic(size=len(g)))})


def few_groups(random: Generator) -> pd.DataFrame:
    g = np.arange(120) // 20
    y = random.poisson(np.exp(1 + 0.7 * random.normal(size=6)[g]))
    return pd.DataFrame({"g": g, "x": g % 2, "y": y})


def instruments(random: Generator, strength: float) -> pd.DataFrame:
    """A shock moves both x and y. z moves x by `strength`, and u and z move `twin` alike."""
    z, u, shock, *noise = random.normal(size=(6, 300))
    pull = strength * (z + u * (strength == 1))
    columns = {"x": pull + shock + 0.3 * noise[0], "twin": pull - shock + 0.3 * noise[1]}
    columns |= {"y": shock + 0.7 * noise[2], "z": z, "u": u, "judge": np.arange(300) % 11}
    return pd.DataFrame(columns)


def many_groups(random: Generator) -> pd.DataFrame:
    """Counts whose log-mean has a slope of a half in x, and a standard normal group effect."""
    g, x = np.arange(480) // 8, np.arange(480) % 2
    y = random.poisson(np.exp(x / 2 + random.normal(size=60)[g]))
    return pd.DataFrame({"g": g, "x": x, "y": y})


def varying_slopes(random: Generator, units: int) -> pd.DataFrame:
    """Each unit has a slope of its own, and those average zero. A stratum has two units."""
    g, x = np.arange(10 * units) // 10, random.normal(size=10 * units)
    columns = {"g": g, "x": x, "y": x * random.normal(size=units)[g] + random.normal(size=len(g))}
    return pd.DataFrame(columns).assign(stratum=g // 2, unit=g % 2, w=random.uniform(1, 3, len(g)))


def rare_events(random: Generator) -> pd.DataFrame:
    return pd.DataFrame({"x": np.arange(60) % 2, "y": 1 * (random.uniform(size=60) < 0.08)})


def unrelated(random: Generator) -> pd.DataFrame:
    return pd.DataFrame(random.normal(size=(200, 7)), columns=[*"yxabcde"])


def extra_zeros(random: Generator) -> pd.DataFrame:
    """Negative binomial counts. `x` raises the odds of an extra zero, and nothing else."""
    x = random.normal(size=150)
    kept = random.logistic(size=150) > x / 2 - 1
    return pd.DataFrame({"x": x, "y": kept * random.negative_binomial(3, 0.45, 150)})


def shares(random: Generator) -> pd.DataFrame:
    return pd.DataFrame({"x": random.normal(size=60), "y": random.beta(2, 5, 60)})


def censored(random: Generator) -> pd.DataFrame:
    """The latent slope is 1, and half of the rows are at the limit."""
    x, noise = random.normal(size=(2, 80))
    return pd.DataFrame({"x": x, "y": (x + noise).clip(0)})


def ratings(random: Generator) -> pd.DataFrame:
    """Each of 20 people gives 6 ratings, and `x` is the same in all of a person's rows."""
    g = np.arange(120) // 6
    latent = random.normal(size=20)[g] + random.logistic(size=120)
    return pd.DataFrame({"g": g, "x": g % 2, "y": np.digitize(latent, [-1.5, 0, 1.5])})


def recurrences(random: Generator, subjects: int) -> pd.DataFrame:
    """Each subject is followed to time 1, and has events at a rate of its own, which averages 4."""
    events = random.poisson(random.gamma(2, 2, subjects))
    g = np.repeat(np.arange(subjects), events + 1)
    event = np.r_[g[1:] == g[:-1], False]
    stop = np.where(event, random.uniform(size=len(g)), 1.0)
    data = pd.DataFrame({"g": g, "d": g % 2, "stop": stop[np.lexsort((stop, g))], "event": event})
    return data.assign(start=data.groupby("g")["stop"].shift(fill_value=0.0))


def cohort(
    random: Generator, clusters: int = 150, size: int = 1, effect: float = 0.5
) -> pd.DataFrame:
    """The hazard is exp(effect × z) over all clusters, within which the times are alike.

    `d` is commoner where `z` is high. Of the events, those of `cause` 2 are a random 40%.
    """
    g = np.arange(clusters * size) // size
    z, own = random.normal(size=(2, len(g)))
    shared = (random.normal(size=clusters)[g] + 2 * own) / np.sqrt(5)
    time, end = -special.log_ndtr(shared) / np.exp(effect * z), random.uniform(0, 3, len(g))
    event, d = time <= end, 1 * (z + random.logistic(size=len(g)) > 0)
    columns = {"g": g, "z": z, "d": d, "time": np.minimum(time, end), "event": event}
    cause = event * (1 + (random.uniform(size=len(g)) < 0.4))
    return pd.DataFrame(columns).assign(cause=cause, w=random.lognormal(2, 0.6, len(g)))


def matched_sets(random: Generator) -> pd.DataFrame:
    """There are 40 sets of a case and two controls, with a sampling weight for each set."""
    g = np.arange(120) // 3
    columns = {"g": g, "case": np.arange(120) % 3 == 0, "x": random.normal(size=120)}
    return pd.DataFrame(columns).assign(w=random.lognormal(0, 0.6, 40)[g])


def curved(random: Generator, rows: int, bend: float = 1.0) -> pd.DataFrame:
    """Each response rises with `signal`, which is a wave in `u`, or with no `bend` a line."""
    u, x, z, noise = *random.uniform(size=(3, rows)), random.normal(size=rows)
    signal, g = u + bend * np.sin(2 * np.pi * u), np.arange(rows) % 20
    latent, mean = signal - 0.5 + random.logistic(size=rows), np.exp(signal / 2)
    time, end = random.exponential(np.exp(-signal)), random.uniform(0, 3, rows)
    columns = {"u": u, "x": x, "z": z, "g": g, "signal": signal, "y": signal + noise}
    return pd.DataFrame(columns).assign(
        grouped=signal + noise + random.normal(size=20)[g],
        success=1 * (latent > 0),
        grade=np.digitize(latent, [-1, 0, 1]),
        count=random.poisson(mean),
        spread=random.poisson(3 * mean * random.gamma(2, 0.5, rows)),
        time=np.minimum(time, end),
        event=time <= end,
    )


def curved_clusters(random: Generator, clusters: int) -> pd.DataFrame:
    """Half of the variance of `x` and of `y` lies between the clusters."""
    g = np.arange(clusters * 10) // 10
    x, y = random.normal(size=(2, clusters))[:, g] + random.normal(size=(2, len(g)))
    return pd.DataFrame({"g": g, "x": x, "y": y})


def visits(random: Generator, subjects: int) -> pd.DataFrame:
    """Four visits whose variance grows. A third drop out, more often after a high response."""
    t = np.arange(4)
    covariance = (0.3 + 0.7 * 0.6 ** abs(t[:, None] - t)) * np.outer(1 + t / 4, 1 + t / 4)
    y = random.multivariate_normal(np.zeros(4), covariance, subjects)
    stays = random.uniform(size=(subjects, 3)) > special.expit(0.7 * y[:, :3] - 2.2)
    g, t = np.nonzero(np.c_[np.ones(subjects), stays].cumprod(axis=1))
    x = random.normal(size=subjects)[g]
    return pd.DataFrame({"g": g, "t": t, "d": g % 2, "baseline": x, "y": y[g, t] + x / 2})


def incomplete(random: Generator, response: str, rows: int = 300) -> pd.DataFrame:
    """The slopes of `x` and `z` are 0.5 and 0.3. `x` and `d` go missing by the outcome and `z`."""
    z, noise = random.normal(size=(2, rows))
    x, d = 0.5 * z + 0.87 * noise, z > random.logistic(size=rows)
    signal, columns = 0.5 * x + 0.3 * z + 0.4 * d, {}
    if response == "time":
        time, end = random.exponential(np.exp(-signal)), random.uniform(0, 3, rows)
        columns = {"time": np.minimum(time, end), "event": time <= end}
        push = np.where(columns["event"] & (time < 0.5), z, -z)
    elif response == "event":
        columns = {"y": 1 * (signal > random.logistic(size=rows))}
        push = np.where(columns["y"], z, -z)
    else:
        columns = {"y": signal + random.normal(size=rows)}
        push = columns["y"]
    data = pd.DataFrame({"x": x, "d": np.where(d, "yes", "no"), "z": z, **columns})
    lost = special.expit([1.5 * push - 1.2, push - 2.5]) > random.random((2, rows))
    return data.assign(x=data["x"].mask(lost[0]), d=data["d"].mask(lost[1]))


def dropouts(random: Generator, patients: int = 150) -> pd.DataFrame:
    """The arms part by 0.3 at each of four visits, and those who do badly tend to leave."""
    visit, baseline = np.arange(4), random.normal(size=(patients, 1))
    arm, sizes = np.arange(patients)[:, None] % 2, 1 + visit / 10
    covariance = (0.3 + 0.7 * 0.7 ** abs(visit[:, None] - visit)) * np.outer(sizes, sizes)
    y = baseline / 2 + 0.3 * arm * visit + random.multivariate_normal([0] * 4, covariance, patients)
    left = (special.expit(y[:, :-1] - 2.4) > random.random((patients, 3))).cumsum(axis=1) > 0
    y[:, 1:][left] = np.nan
    g, visit = np.divmod(np.arange(y.size), 4)
    columns = {"g": g, "visit": visit, "arm": arm[g, 0], "baseline": baseline[g, 0]}
    return pd.DataFrame(columns).assign(y=y.ravel())
