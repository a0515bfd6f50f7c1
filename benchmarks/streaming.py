"""Fit each model that takes chunks to 20 million rows, from Parquet and on a Dask cluster.

One of the cluster's two workers is killed during each fit. `quantreg` and `rlm` are left out, since
they hold their design in memory, and refuse one of this size.
"""

from __future__ import annotations

import argparse
import logging
import os
import signal
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from measuring import apart, resident_gigabytes, shown

import formreg as fr
from formreg.data.sources.cluster import DaskSource
from formreg.data.sources.streams import ParquetSource

FILE_ROWS, FEW_FILES, FILES = 1_000_000, 2, 20
PEOPLE, FIRMS = 100_000, 1_000
LAST_DAY = 1500
PATIENCE = 3600
TERMS = "x0 + x1 + x2 + x3 + x4 + g"
# A job's name is that of its model, up to any hyphen.
JOBS = {
    "ols": (f"y ~ {TERMS}", {}),
    "logit": (f"event ~ {TERMS}", {}),
    "probit": (f"event ~ {TERMS}", {}),
    "mnlogit": (f"grade ~ {TERMS}", {}),
    "ordinal": (f"grade ~ {TERMS}", {}),
    "poisson": (f"count ~ {TERMS}", {}),
    "negativebinomial": (f"count ~ {TERMS}", {}),
    "glm": (f"cost ~ {TERMS}", {"family": "gamma", "link": "log"}),
    "glm-zeros": (f"visits ~ {TERMS}", {"family": "poisson", "zero": "~ x0"}),
    "logit-smooth": (f"event ~ {TERMS.replace('x0', 's(x0)')}", {}),
    "coxph": (f"Surv(day, died) ~ {TERMS}", {}),
    "survreg": (f"Surv(day, died) ~ {TERMS}", {}),
    "feols": (f"y ~ {TERMS} | person + firm", {}),
    "feglm": (f"count ~ {TERMS} | person + firm", {"family": "poisson"}),
    "mixedlm": (f"y ~ {TERMS} + (1 | person)", {}),
    "lasso": (f"y ~ {TERMS}", {}),
    "ridge": (f"y ~ {TERMS}", {}),
    "elastic_net": (f"y ~ {TERMS}", {}),
    "lda": (f"grade ~ {TERMS}", {}),
    "linear_classifier": (f"event ~ {TERMS}", {}),
}


class Run(NamedTuple):
    """A fit's time, the peak memory of its largest process, its passes and its coefficients."""

    seconds: float
    gigabytes: float
    passes: int
    params: np.ndarray


def write(folder: Path, files: int) -> None:
    """Files from one model, with a response of each kind."""
    shared = np.random.default_rng(0)
    by_level, by_person, by_firm = (shared.normal(0, 0.3, count) for count in (10, PEOPLE, FIRMS))
    for number in range(files):
        random = np.random.default_rng([1, number])
        x = random.standard_normal((5, FILE_ROWS))
        g, person, firm = (random.integers(count, size=FILE_ROWS) for count in (10, PEOPLE, FIRMS))
        linear = [0.4, -0.3, 0.2, 0.1, 0] @ x + by_level[g] + by_person[person] + by_firm[firm]
        latent = linear + random.logistic(size=FILE_ROWS)
        columns = {
            **{f"x{j}": values for j, values in enumerate(x)},
            "g": pd.Categorical.from_codes(g, [*"abcdefghij"]),
            "person": person,
            "firm": firm,
            "y": latent,
            "event": (latent > 0).astype(np.int8),
            "grade": np.digitize(latent, [-1, 1]).astype(np.int8),
            "count": random.poisson(np.exp(linear)),
            "cost": random.gamma(2, np.exp(linear)),
        }
        day = np.ceil(random.exponential(1000 * np.exp(-linear)))
        columns |= {"day": np.minimum(day, LAST_DAY), "died": day <= LAST_DAY}
        columns["visits"] = columns["count"] * (random.logistic(size=FILE_ROWS) > x[0] / 2 - 1)
        path = folder / f"part-{number:02}.parquet"
        pd.DataFrame(columns).to_parquet(path, index=False, row_group_size=250_000)


def fit(model: str, data: object, source: type, at_pass=lambda number: None) -> Run:
    """Fit, and count the passes of this type of source."""
    (formula, options), passes, run = JOBS[model], [], source.run

    def counted(*arguments):
        passes.append(at_pass(len(passes)))
        return run(*arguments)

    make = getattr(fr, model.partition("-")[0])
    source.run, start = counted, time.perf_counter()
    params = np.asarray(make(formula, data, **options).fit().params)
    return Run(time.perf_counter() - start, resident_gigabytes("VmHWM"), len(passes), params)


def from_parquet(model: str, folder: Path) -> Run:
    return fit(model, folder, ParquetSource)


def on_cluster(model: str, folder: Path) -> Run:
    """A worker is killed a moment into the second pass, and Dask starts another."""
    import dask.dataframe as dd
    from dask.distributed import Client

    options = {"dashboard_address": None, "silence_logs": logging.CRITICAL}
    with Client(n_workers=2, threads_per_worker=1, **options) as client:
        victim = min(client.run(os.getpid).values())
        killer = threading.Timer(0.3, os.kill, (victim, signal.SIGKILL))
        found = fit(model, dd.read_parquet(folder), DaskSource, lambda n: n == 1 and killer.start())
        if not killer.finished.is_set():
            raise AssertionError("The fit ended before the worker was killed.")
        peaks = client.run(resident_gigabytes, "VmHWM").values()
    return found._replace(gigabytes=max(found.gigabytes, *peaks))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=JOBS, default=list(JOBS))
    models = parser.parse_args().models
    print("| Model | Passes | Parquet | Peak GB | At 2 million rows | Dask | Peak GB |")
    print("|---|" + "--:|" * 6)
    with tempfile.TemporaryDirectory() as few, tempfile.TemporaryDirectory() as many:
        write(Path(few), FEW_FILES)
        write(Path(many), FILES)
        for model in models:
            jobs = ((from_parquet, few), (from_parquet, many), (on_cluster, many))
            small, large, spread = (apart(f, model, Path(at), patience=PATIENCE) for f, at in jobs)
            np.testing.assert_allclose(spread.params, large.params, 1e-6, 1e-9)
            cells = f"{shown(large.seconds)} | {large.gigabytes:.2f} | {small.gigabytes:.2f}"
            cells += f" | {shown(spread.seconds)} | {spread.gigabytes:.2f}"
            print(f"| `{model}` | {large.passes} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
