"""Fit from Parquet files that are never all in memory, at two sizes. It writes about 4 GB."""

from __future__ import annotations

import pickle
import tempfile
import time
from pathlib import Path

import numpy as np
from measuring import apart, resident_gigabytes, shown
from workloads import WORKLOADS

import formreg as fr
from formreg.data.streams import ParquetSource

FILE_ROWS = 1_000_000
SIZES = (2, 20)  # in files


def write(name: str, folder: Path, numbers: range) -> None:
    """Each file is a resample of one frame, since another seed would set another model."""
    frame = WORKLOADS[name].frame(rows=2 * FILE_ROWS)
    for number in numbers:
        rows = np.random.default_rng(number).integers(len(frame), size=FILE_ROWS)
        path = folder / f"part-{number:02}.parquet"
        frame.take(rows).to_parquet(path, index=False, row_group_size=250_000)


def fit(name: str, folder: Path) -> tuple[float, float, list[int]]:
    """The time, the whole process's peak memory, and the bytes of each pass's summary."""
    workload, sizes, run = WORKLOADS[name], [], ParquetSource.run

    def noted(*arguments):
        sizes.append(len(pickle.dumps(outcome := run(*arguments))))
        return outcome

    ParquetSource.run = noted
    start = time.perf_counter()
    getattr(fr, workload.model)(workload.formula, folder).fit()
    return time.perf_counter() - start, resident_gigabytes("VmHWM"), sizes


def main() -> None:
    print("| Workload | Rows | Time | Passes | Peak GB | Largest summary |\n|---|" + "--:|" * 5)
    for name in ("ols-factors", "logit-factors"):
        with tempfile.TemporaryDirectory() as folder:
            for written, files in zip((0, *SIZES), SIZES, strict=False):
                apart(write, name, Path(folder), range(written, files), patience=3600)
                seconds, peak, sizes = apart(fit, name, Path(folder), patience=3600)
                cells = f"{shown(seconds)} | {len(sizes)} | {peak:.2f} | {max(sizes) / 1000:.0f} kB"
                print(f"| `{name}` | {files * FILE_ROWS:,} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
