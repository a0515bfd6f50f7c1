"""How often the intervals of `did` and `treatment_effect` miss the truth, which should be 5%.

    python benchmarks/effect_levels.py [--samples 1000] [NAME ...]

An interval that is withheld misses nothing. Of several pointwise intervals, the table has the one
that misses most. That one is high partly by chance, so any interval that is over the limit is
measured again on twice as many new samples, and those alone decide. Every sample has its own seed.
"""

from __future__ import annotations

import argparse
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit

import formreg as fr

MOST_RATE = 0.08
Outcomes = dict[tuple[str, Any], float]  # 1 for a miss, 0 for none, and NaN if it is withheld


def misses(table: pd.DataFrame, truth: Any, kind: str = "conf") -> np.ndarray:
    low, high = table[f"{kind}_low"].to_numpy(), table[f"{kind}_high"].to_numpy()
    return np.where(np.isnan(low), np.nan, (truth < low) | (high < truth))


def rollout(
    random: Generator,
    cohorts: dict[int, int],
    never: int,
    periods: int,
    *,
    growing: bool = False,
    confounded: bool = False,
    groups: int = 0,
    weighted: bool = False,
    **fitting: Any,
) -> Outcomes:
    """Cohorts of these sizes by their starts, with errors that drift.

    Effects that are `growing` differ by cohort too, and the sizes are then only the expected ones.
    If it is `confounded`, the treated have a larger x, and x moves the trend.
    """
    expected = np.repeat([*cohorts, periods], [*cohorts.values(), never])
    starts = random.choice(expected, len(expected)) if growing else expected
    units, time = len(starts), np.arange(periods)

    def effects(start: np.ndarray) -> np.ndarray:
        return growing * (time - start[:, None] + 1).clip(0) * (1 - start[:, None] / periods)

    x = random.normal(0.5 * (starts < periods))
    y = random.normal(size=(units, periods)).cumsum(axis=1) / 2 + effects(starts)
    y += random.normal(size=y.shape) + confounded * np.outer(x, time) / 2
    cluster = np.arange(units) * (groups or units) // units
    y += bool(groups) * random.normal(size=y.shape).cumsum(axis=1)[cluster] / 2
    each = {"unit": np.arange(units), "g": cluster, "x": x, "w": random.lognormal(size=units)}
    data = pd.DataFrame({name: own.repeat(periods) for name, own in each.items()})
    data = data.assign(t=np.tile(time, units), y=y.ravel(), d=(time >= starts[:, None]).ravel())
    model = fr.did(
        "y ~ x" if confounded else "y ~ 1",
        data,
        unit="unit",
        time="t",
        treated="d",
        weights="w" if weighted else None,
    )
    fit = model.fit(groups="g" if groups else None, **fitting)

    treated = expected[expected < periods]
    truth, lags = effects(treated), time - treated[:, None]
    study, by_cohort = fit.event_study().tidy(), fit.by_cohort().tidy()
    by_lag = np.array([truth[lags == lag].mean() for lag in study["event_time"]])
    own = [truth[(lags >= 0) & (treated == start)[:, None]].mean() for start in by_cohort["cohort"]]
    found = {("ATT", 0): misses(fit.tidy(), truth[lags >= 0].mean())[0]}
    for name, table, values in (("Event time", study, by_lag), ("Cohort", by_cohort, own)):
        pairs = zip(table.iloc[:, 0], misses(table, np.array(values)), strict=True)
        found |= {(name, key): missed for key, missed in pairs}
    found["Band", 0] = pd.Series(misses(study, by_lag, "simultaneous")).max()
    try:
        p_value = fit.pretrend_test().pvalue
    except fr.DataError:
        p_value = np.nan
    return found | {("Leads", 0): np.nan if np.isnan(p_value) else float(p_value < 0.05)}


def observed(
    random: Generator,
    rows: int,
    formulas: Sequence[str] = ("x + I(x**2)",) * 2,
    *,
    clusters: int = 0,
    treated: int = 0,
    method: str = "aipw",
    estimand: str = "ATE",
    binary: bool = False,
    **fitting: Any,
) -> Outcomes:
    """Both the treatment and the outcome follow x and its square, and there is no effect.

    With `clusters`, the first few of those are the `treated`, and each has a shock of its own.
    """
    x, g = random.uniform(-2, 2, rows), np.arange(rows) % (clusters or rows)
    d = g < treated if treated else random.random(rows) < expit(x / 2 + x**2 / 2 - 1)
    y = x + x**2 + random.normal(size=rows) + bool(clusters) * random.normal(size=rows)[g]
    data = pd.DataFrame({"x": x, "g": g, "d": d, "y": y})
    if binary:
        data["y"] = random.random(rows) < expit(x / 2 + x**2 / 2 - 1)
    family = "binomial" if binary else "gaussian"
    outcome, treatment = f"y ~ {formulas[0]}", f"d ~ {formulas[1]}"
    model = fr.treatment_effect(outcome, treatment, data, estimand=estimand, family=family)
    table = model.fit(method=method, groups="g" if clusters else None, **fitting).tidy()
    return {("Effect", 0): misses(table, 0)[0], ("Bias", 0): table["estimate"][0]}


def panel(*given: Any, **options: Any) -> Callable[..., Outcomes]:
    return lambda random, **fitting: rollout(random, *given, **options, **fitting)


RIGHT, WRONG = "x + I(x**2)", "x"
TEN = dict(zip(range(2, 12), (1, 1, 2, 2, 3, 3, 4, 4, 5, 5), strict=True))
PANELS = {
    "growing": panel({2: 50, 4: 50, 6: 50}, 50, 8, growing=True),
    "growing-confounded": panel({2: 40, 4: 40}, 60, 6, growing=True, confounded=True),
    "one-unit": panel({4: 1}, 49, 8),
    "two-units": panel({4: 2}, 48, 8),
    "small-cohorts": panel({2: 1, 3: 2, 4: 3, 5: 5}, 39, 8),
    "small-confounded": panel({2: 3, 4: 5}, 42, 6, confounded=True),
    "few-controls": panel({2: 20, 4: 27}, 3, 6),
    "ten-cohorts": panel(TEN, 20, 13),
    "ten-cohorts-weighted": panel(TEN, 20, 13, weighted=True),
    "ten-clusters": panel({2: 20, 4: 30}, 50, 6, groups=10),
    **{
        f"{leads}-leads-{treated}-treated": panel({leads + 1: treated}, 50 - treated, leads + 3)
        for leads in (7, 19)
        for treated in (5, 25)
    },
}
STUDIES = {
    "both-right": partial(observed, rows=500),
    "outcome-wrong": partial(observed, rows=500, formulas=(WRONG, RIGHT)),
    "treatment-wrong": partial(observed, rows=500, formulas=(RIGHT, WRONG)),
    "smooths": partial(observed, rows=300, formulas=("s(x)", "s(x)")),
    "smooths-weighting": partial(observed, rows=300, formulas=("1", "s(x)"), method="ipw"),
    "60-rows": partial(observed, rows=60),
    "events-att": partial(observed, rows=150, binary=True, estimand="ATT"),
    "weighting": partial(observed, rows=150, method="ipw"),
    "5-treated-rows": partial(observed, rows=100, treated=5, formulas=("x", "x")),
    "4-of-8-clusters": partial(observed, rows=240, clusters=8, treated=4),
    "2-of-30-clusters": partial(observed, rows=300, clusters=30, treated=2),
}
SITUATIONS: dict[str, Callable[..., Outcomes]] = PANELS | STUDIES


def measured(name: str, seeds: range, **fitting: Any) -> pd.DataFrame:
    """The outcomes of each sample. One that is refused has none."""

    def outcomes(seed: int) -> Outcomes:
        try:
            return SITUATIONS[name](np.random.default_rng(seed), **fitting)
        except fr.DataError:
            return {}

    with warnings.catch_warnings(action="ignore", category=fr.FormregWarning):
        return pd.DataFrame(list(map(outcomes, seeds)))


def rates(found: pd.DataFrame) -> pd.Series:
    """That of each interval or test, by its kind and place. It is NaN if always withheld."""
    each = (found == 1).mean().where(found.notna().any())
    each.index = pd.MultiIndex.from_tuples(found.columns)
    return each[each.index.get_level_values(0) != "Bias"]


def worst(each: pd.Series) -> str:
    """The largest rate of each kind."""
    largest = each.groupby(level=0, sort=False).max()
    text = ", ".join(f"{kind} {rate:.1%}" for kind, rate in largest.items())
    return text.replace("nan%", "withheld")


def holds(name: str, count: int) -> bool:
    """Print the rates, and say whether they are within the limit."""
    each = rates(found := measured(name, range(count)))
    bias = found.get(("Bias", 0))
    remark = "" if bias is None else f", Bias {bias.mean():.3f} ± {bias.sem():.3f}"
    print(f"{name}: {worst(each)}{remark}", flush=True)
    if (high := each.index[each > MOST_RATE]).empty:
        return True
    again = rates(measured(name, range(count, 3 * count))).reindex(high)
    print(f"    those over {MOST_RATE:.0%}, on new samples: {worst(again)}", flush=True)
    return not (again > MOST_RATE).any()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(SITUATIONS))
    parser.add_argument("--samples", type=int, default=1000)
    arguments = parser.parse_args()
    names = arguments.names or SITUATIONS
    if failed := [name for name in names if not holds(name, arguments.samples)]:
        raise SystemExit(f"Over {MOST_RATE:.0%}: {', '.join(failed)}")


if __name__ == "__main__":
    main()
