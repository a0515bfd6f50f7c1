"""Store a model file of each kind of effect, with the tables that it must keep giving.

Never replace the files of a format that has been released: later releases must open them.
"""

import json
from pathlib import Path

import formreg as fr

CASTLE = fr.datasets.load("castle").assign(state=lambda d: "Secret " + d["state"].astype(str))
NHEFS = fr.datasets.load("nhefs").drop(columns="pressure").dropna()
NHEFS["clinic"] = [f"Secret {row % 80}" for row in range(len(NHEFS))]


def did(data=CASTLE):
    return fr.did("np.log(homicide) ~ 1", data, unit="state", time="year", treated="law").fit()


def treatment_effect(data=NHEFS):
    formulas = ("died ~ age + sex", "quit ~ age + exercise")
    return fr.treatment_effect(*formulas, data, family="binomial").fit(groups="clinic")


MAKERS = {"did": did, "treatment_effect": treatment_effect}


def tables(fit):
    found = {"tidy": fit.tidy(), "glance": fit.glance()}
    if isinstance(fit, fr.DidResult):
        members = ("event_study", "by_cohort", "by_time", "cells", "pretrend_test")
        return found | {name: getattr(fit, name)().tidy() for name in members}
    return found | {"means": fit.means(), "balance": fit.balance()}


if __name__ == "__main__":
    for name, make in MAKERS.items():
        if not (path := Path(__file__).with_name(f"{name}.json")).exists():
            (fit := make(CASTLE.query("year > 2004") if name == "did" else NHEFS)).save(path)
            numbers = {
                k: t.select_dtypes("number").to_numpy().tolist() for k, t in tables(fit).items()
            }
            path.with_suffix(".expected").write_text(json.dumps(numbers) + "\n")
