"""Run the jobs of the other models, each beside its fastest peer, and print a Markdown table."""

from __future__ import annotations

import argparse
import io
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import more_workloads
import numpy as np
import pandas as pd
import study_workloads
from measuring import FirstRun, apart, first_run, median_seconds, shown
from more_workloads import Job

import formreg as fr

JOBS = more_workloads.JOBS | study_workloads.JOBS
PEERS = {
    "poisson-factors": "glum",
    **dict.fromkeys(("negbin", "median", "zero-inflated", "beta", "gee"), "statsmodels"),
    **dict.fromkeys(("ordinal", "mixed-ordinal"), "ordinal"),
    **dict.fromkeys(("absorb-easy", "absorb-hard", "absorb-poisson"), "fixest"),
    **dict.fromkeys(("mixed-slopes", "mixed-crossed", "mixed-nested"), "lme4"),
    "mixed-crossed-large": "lme4",
    **dict.fromkeys(("smooth-small", "smooth", "smooth-binary"), "mgcv"),
    **dict.fromkeys(("mixed-binary", "mixed-zeros"), "glmmTMB"),
    "cox": "lifelines",
    **dict.fromkeys(("cox-recurrent", "weibull", "matched"), "survival"),
    "fine-gray": "cmprsk",
    "staggered": "diff_diff",
    "staggered-r": "did",
    "imputed": "mice",
    "mmrm": "mmrm",
}
AGREEMENT = {"estimate": 0.05, "std_error": 0.01}  # as shares of a standard error
BY_CHANCE = {"estimate": 0.5, "std_error": 0.15}  # for jobs whose answers are random
PATIENCE = 1800


def formreg(job: Job, frame: pd.DataFrame) -> pd.DataFrame:
    data = fr.impute(frame, m=20) if job is JOBS["imputed"] else frame
    fit = getattr(fr, job.model)(job.formula, data, **job.options).fit(**job.fit)
    return pd.DataFrame({"estimate": fit.params, "std_error": fit.bse})


def glum(job: Job, frame: pd.DataFrame) -> pd.DataFrame:
    from glum import GeneralizedLinearRegressor

    model = GeneralizedLinearRegressor(family="poisson", alpha=0, drop_first=True, robust=False)
    x, offset = frame.drop(columns=["y", "years"]), np.log(frame["years"].to_numpy())
    model.fit(x, frame["y"].to_numpy(), offset=offset, store_covariance_matrix=True)
    return pd.DataFrame({"estimate": model.coef_}, model.feature_names_)


def statsmodels(job: Job, frame: pd.DataFrame) -> pd.DataFrame:
    import statsmodels.api as sm
    import statsmodels.formula.api as smf
    from statsmodels.discrete.count_model import ZeroInflatedNegativeBinomialP
    from statsmodels.othermod.betareg import BetaModel

    if job.model == "quantreg":
        fit = smf.quantreg(job.formula, frame).fit(**job.fit)
        return pd.DataFrame({"estimate": fit.params})  # its errors are not formreg's default ones
    if job.model == "gee":
        options = {"family": sm.families.Binomial(), "cov_struct": sm.cov_struct.Exchangeable()}
        fit = smf.gee(job.formula, job.options["groups"], frame, **options).fit()
    elif "zero" in job.options:
        zero = frame[["x1", "x2"]].assign(Intercept=1.0)
        model = ZeroInflatedNegativeBinomialP.from_formula(job.formula, frame, exog_infl=zero)
        fit = model.fit(maxiter=500, disp=0)
    elif "dispersion" in job.options:
        precision = job.options["dispersion"]
        fit = BetaModel.from_formula(job.formula, frame, precision).fit(disp=0)
    else:  # its default optimiser stops short of the answer, and Newton's method is no slower
        model = smf.negativebinomial(job.formula, frame, exposure=frame["years"])
        fit = model.fit(method="newton", disp=0)
    return pd.DataFrame({"estimate": fit.params, "std_error": fit.bse})


def lifelines(job: Job, frame: pd.DataFrame) -> pd.DataFrame:
    from lifelines import CoxPHFitter

    fit = CoxPHFitter().fit(frame, "days", "died", formula=job.formula.partition("~")[2])
    return pd.DataFrame({"estimate": fit.params_, "std_error": fit.standard_errors_})


def diff_diff(job: Job, frame: pd.DataFrame) -> pd.DataFrame:
    from diff_diff import CallawaySantAnna

    model = CallawaySantAnna(control_group="not_yet_treated", base_period="universal")
    fit = model.fit(frame, "y", "unit", "year", "first", covariates=["x0"])
    return pd.DataFrame({"estimate": fit.overall_att, "std_error": fit.overall_se}, ["ATT"])


def family_of(job: Job) -> str:
    return job.options.get("family", "binomial" if job.model == "logit" else "gaussian")


def in_r(peer: str, job: Job, frame: pd.DataFrame) -> tuple[float, pd.DataFrame]:
    """Timed inside R, from a data frame, so that starting R and reading the rows do not count."""
    numbers = frame.apply(lambda c: c.cat.codes.where(c.notna()) if c.dtype == "category" else c)
    with tempfile.NamedTemporaryFile() as cells:
        numbers.to_numpy(float).T.tofile(cells.name)
        script, family = Path(__file__).with_suffix(".R"), family_of(job)
        command = ["Rscript", script, peer, job.formula, family, cells.name, ",".join(frame)]
        command.append(job.options.get("zero", "~ 0"))
        seconds, table = subprocess.check_output(command, text=True).split("\n", 1)
    return float(seconds), pd.read_csv(io.StringIO(table), sep=" ", names=list(AGREEMENT))


def warmed(
    run: Callable[[Job, pd.DataFrame], pd.DataFrame], job: Job
) -> Callable[[], pd.DataFrame]:
    """The job, after a small run that pays for imports and compilers."""
    run(job, job.frame(rows=min(20_000, job.rows)))
    return partial(run, job, job.frame())


def memory(name: str) -> FirstRun:
    return first_run(warmed(formreg, JOBS[name]))


def race(name: str) -> tuple[float, float, pd.DataFrame]:
    """formreg's time, the peer's, and the peer's answer."""
    job, peer = JOBS[name], PEERS[name]
    ours = warmed(formreg, job)
    if peer in globals():
        theirs = warmed(globals()[peer], job)
        return *median_seconds(ours, theirs, rounds=3), theirs()
    before = median_seconds(ours, rounds=3)[0]
    seconds, answer = in_r(peer, job, job.frame())
    return (before + median_seconds(ours, rounds=3)[0]) / 2, seconds, answer


def largest_gap(ours: pd.DataFrame, theirs: pd.DataFrame, drawn: bool = False) -> float:
    """Refuse a peer whose answer is not formreg's."""
    slopes = [name for name in ours.index if name[0] == "x" or name == "ATT"]
    gaps = (theirs.loc[slopes] - ours.loc[slopes, theirs.columns]).abs()
    gaps = gaps.div(ours.loc[slopes, "std_error"], axis=0).max(skipna=False)
    if not all(gap <= (BY_CHANCE if drawn else AGREEMENT)[column] for column, gap in gaps.items()):
        raise AssertionError(f"The answers differ: {dict(gaps)}")
    return gaps["estimate"]


def lacking(peer: str) -> str:
    """What must be installed before a peer can run, if anything."""
    if peer in globals():
        return "" if find_spec(peer) else peer
    command = ["Rscript", "-e", f"library({peer})"]
    found = shutil.which("Rscript") and not subprocess.run(command, capture_output=True).returncode
    return "" if found else f"R and its package {peer}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    known = [name for name, job in JOBS.items() if hasattr(fr, job.model)]
    parser.add_argument("--workloads", nargs="+", choices=known, default=known)
    print("| Workload | formreg GB | Peer | Gap | Peer time | formreg time | Ratio |")
    print("|---|--:|---|--:|--:|--:|--:|")
    for name in parser.parse_args().workloads:
        if needed := lacking(PEERS[name]):
            print(f"| `{name}` | | needs {needed} | | | | |")
            continue
        own, (ours, theirs, answer) = apart(memory, name), apart(race, name, patience=PATIENCE)
        gap = largest_gap(own.answer, answer, drawn=name == "imputed")
        cells = f"{gap:.0e} | {shown(theirs)} | {shown(ours)}"
        print(
            f"| `{name}` | {own.gigabytes:.2f} | {PEERS[name]} | {cells} | {theirs / ours:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
