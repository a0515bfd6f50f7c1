"""What awkward input, more rows and extra work cost formreg, each as a ratio within one run."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from measuring import measure, shown
from workloads import WORKLOADS, Workload

import formreg as fr

Row = tuple[str, float, float | None]  # what was timed, its time, and the time it is set against


def fitting(workload: Workload, frame: pd.DataFrame, **options) -> Callable[[], object]:
    return lambda: getattr(fr, workload.model)(workload.formula, frame).fit(**options)


def seconds(job: Callable[[], object]) -> float:
    return measure(job).seconds


def awkward(name: str) -> Iterator[Row]:
    workload, random = WORKLOADS[name], np.random.default_rng(0)
    frame = workload.frame()
    clean = seconds(fitting(workload, frame))
    factors = [f"g{j}" for j in range(len(workload.levels))]
    for dtype in ("str", "object") if factors else ():
        text = frame.astype(dict.fromkeys(factors, dtype))
        coding = seconds(lambda text=text: [pd.factorize(text[name]) for name in factors])
        yield (
            f"`{name}`, {dtype} text, less factorising",
            seconds(fitting(workload, text)) - coding,
            clean,
        )
    rows = frame.assign(x0=frame["x0"].mask(random.random(len(frame)) < 0.01))
    yield f"`{name}`, 1% of one column missing", seconds(fitting(workload, rows)), clean
    cells = frame.mask(random.random(frame.shape) < 0.01)
    yield f"`{name}`, 1% of every column missing", seconds(fitting(workload, cells)), clean
    if name == "ols-factors":
        for count in (200, 10_000, 200_000):
            options = {"cov_type": "cluster", "groups": random.integers(count, size=len(frame))}
            yield (
                f"`{name}`, {count:,} clusters",
                seconds(fitting(workload, frame, **options)),
                clean,
            )


def tenfold(name: str) -> Iterator[Row]:
    workload = WORKLOADS[name]
    times = [seconds(fitting(workload, workload.frame(rows=n))) for n in (500_000, 5_000_000)]
    yield f"`{name}`, 5 million rows against 0.5", times[1], times[0]


def dotted() -> Iterator[Row]:
    frame = Workload("ols", 100, 2000).frame()
    yield (
        "`y ~ .` on 2,000 columns: the design",
        seconds(lambda: fr.ols("y ~ .", frame).exog_names),
        None,
    )


def one_row(name: str) -> Iterator[Row]:
    workload = WORKLOADS[name]
    fit = fitting(workload, frame := workload.frame())()
    for kind, row in (("frame", frame.head(1)), ("dict", frame.iloc[0].to_dict())):
        yield (
            f"`{name}`, predicting one row of a {kind}",
            seconds(lambda row=row: fit.predict(row)),
            None,
        )


def main() -> None:
    large = ("ols-dense", "ols-factors", "logit-dense", "logit-factors")
    parts = [*map(awkward, large), *map(tenfold, large[1::2]), dotted()]
    print("| Case | Median time | Ratio |\n|---|--:|--:|")
    for part in [*parts, *map(one_row, ("ols-small", "logit-small"))]:
        for case, taken, base in part:
            print(
                f"| {case} | {shown(taken)} | {f'{taken / base:.2f}' if base else ''} |", flush=True
            )


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore", category=fr.DataWarning):
        main()
