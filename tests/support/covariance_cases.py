"""The data and the models behind covariance/r_answers.json."""

import json
from functools import partial
from pathlib import Path

import numpy as np

import formreg as fr

R = json.loads((Path(__file__).parents[1] / "covariance" / "r_answers.json").read_text())

FIRMS = fr.datasets.load("grunfeld").assign(
    high=lambda d: (d["invest"] > 0.1 * d["value"]).astype(int),
    count=lambda d: d["invest"].round(),
    w=lambda d: 1 + (d.index + 1) % 7 / 2,
    copies=lambda d: d.index % 3,
    size=lambda d: np.digitize(d["invest"] / d["value"], [0.08, 0.15]),
)
UNBALANCED = FIRMS[(FIRMS.index + 1) % 6 != 0]
GAPS = UNBALANCED[UNBALANCED["year"] != 1944]

LOGS = "np.log(value) + np.log(capital)"
MODELS = {
    "ols": partial(fr.ols, "invest ~ value + capital"),
    "weighted": partial(fr.ols, "invest ~ value + capital", weights="w"),
    "gaussian": partial(fr.glm, "invest ~ value + capital", weights="w"),
    "logit": partial(fr.logit, "high ~ value + capital"),
    "poisson": partial(fr.poisson, f"count ~ {LOGS}", weights="w"),
    "gamma": partial(fr.glm, f"invest ~ {LOGS}", family="gamma", link="log"),
    "probit": partial(fr.probit, f"high ~ {LOGS}"),
    "inverse": partial(fr.glm, f"I(invest / value) ~ {LOGS}", family="gamma"),
    "dummies": partial(fr.ols, "invest ~ firm + C(year) + value + capital"),
    "weighted_dummies": partial(fr.ols, "invest ~ firm + value + capital", weights="w"),
    "mnlogit": partial(fr.mnlogit, f"size ~ {LOGS}"),
    "ordinal": partial(fr.ordinal, f"size ~ {LOGS}"),
    "negativebinomial": partial(fr.negativebinomial, f"count ~ {LOGS}"),
}
WITHOUT_LEVERAGE = ["mnlogit", "ordinal", "negativebinomial"]


def close(found, expected, rtol=1e-6):
    np.testing.assert_allclose(np.asarray(found, float), np.asarray(expected, float), rtol)


def repeated(data):
    return data.loc[data.index.repeat(data["copies"])]
