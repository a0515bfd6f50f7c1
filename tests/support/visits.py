"""The data of the tests of repeated visits, in shuffled order, with R's answers for them."""

import json
from pathlib import Path

import pandas as pd

import formreg as fr

R = json.loads((Path(__file__).parents[1] / "models/repeated/repeated_answers.json").read_text())
TRIAL = fr.datasets.load("depression")
FORMULA = "bdi ~ baseline + arm * C(month)"

SETS = {name: pd.DataFrame(columns) for name, columns in R["sets"].items()}
SETS["depression"] = TRIAL.dropna()
SETS["gaps"] = TRIAL.dropna().query("(patient + 3 * month) % 7 != 0")
SETS["gaps"] = SETS["gaps"].eval("w = 1 + (patient + month) % 3")
SETS["cbpp"] = fr.datasets.load("cbpp")
SETS = {name: data.sample(frac=1, random_state=0) for name, data in SETS.items()}


def trial_fit(data=SETS["depression"], formula=FORMULA, model=fr.gls, fit=None, **options):
    return model(formula, data, **{"groups": "patient", "time": "month"} | options).fit(**fit or {})
