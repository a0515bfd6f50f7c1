"""Run the workloads on formreg and its peers, and print a Markdown table."""

from __future__ import annotations

import argparse
from functools import partial

import numpy as np
from contestants import CONTESTANTS, Answer, has_glmnet
from measuring import PATIENCE_SECONDS, Measure, apart, measure, shown
from workloads import WORKLOADS

WARM_UP_ROWS = 10_000
# Slopes must agree to this share of a standard error, or for a lasso of the largest slope.
AGREEMENT = {"slopes": 0.05, "errors": 1e-3, "lasso": 0.05}


def check_agreement(wanted: Answer, scales: np.ndarray, found: Answer) -> None:
    """Refuse to time a peer whose answer is not formreg's."""
    gaps = np.abs(found.slopes - wanted.slopes)
    if wanted.errors is None:
        gaps = {"lasso": (gaps * scales).max() / np.abs(wanted.slopes * scales).max()}
    else:
        gaps = {"slopes": (gaps / wanted.errors).max()}
    if found.errors is not None:
        gaps["errors"] = np.abs(found.errors / wanted.errors - 1).max()
    if any(not gap <= AGREEMENT[what] for what, gap in gaps.items()):
        raise AssertionError(f"The answers differ: {gaps}")


def run(name: str, library: str, wanted: Answer | None) -> Measure:
    """One library on one workload."""
    workload = WORKLOADS[name]
    frame = workload.frame()
    scales = frame.iloc[:, : workload.numeric].std().to_numpy()[:, None]
    contestant = CONTESTANTS[library][0]
    if workload.rows > WARM_UP_ROWS:  # so that no first run pays for imports or a JIT compiler
        contestant(workload, frame.head(WARM_UP_ROWS))()
    job = contestant(workload, frame)
    check = partial(check_agreement, wanted, scales) if wanted else None
    if library != "glmnet":
        return measure(job, check)
    check_agreement(wanted, scales, answer := job())
    return Measure(answer.seconds, np.nan, answer)


def floor(name: str) -> float:
    """The time BLAS takes for one X′X of the workload's dense design."""
    workload = WORKLOADS[name]
    width = 1 + workload.numeric + sum(count - 1 for count in workload.levels)
    design = np.ones((workload.rows, width))
    return measure(lambda: design.T @ design).seconds


def compare(name: str, libraries: list[str]) -> None:
    """Print one workload's rows."""
    own, bare = apart(run, name, "formreg", None), apart(floor, name)
    print(f"| `{name}` | **formreg** | {shown(own.seconds)} | {own.gigabytes:.2f} | |", flush=True)
    for library in libraries:
        if WORKLOADS[name].model not in CONTESTANTS[library][1]:
            continue
        peer = apart(run, name, library, own.answer, patience=PATIENCE_SECONDS + 10)
        if peer is None:
            cells = f"over {PATIENCE_SECONDS} s | | over {PATIENCE_SECONDS / own.seconds:.0f}"
        else:
            memory = "" if np.isnan(peer.gigabytes) else f"{peer.gigabytes:.2f}"
            cells = f"{shown(peer.seconds)} | {memory} | {peer.seconds / own.seconds:.1f}"
        print(f"| | {library} | {cells} |", flush=True)
    print(f"| | *one dense X′X* | {shown(bare)} | | |", flush=True)


def main() -> None:
    peers = [name for name in CONTESTANTS if name != "formreg"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--peers", nargs="*", choices=peers, default=peers)
    arguments = parser.parse_args()
    libraries = [name for name in arguments.peers if name != "glmnet" or has_glmnet()]
    print("| Workload | Library | Median time | Peak GB | Times formreg's |\n|---|---|--:|--:|--:|")
    for name in arguments.workloads:
        compare(name, libraries)


if __name__ == "__main__":
    main()
