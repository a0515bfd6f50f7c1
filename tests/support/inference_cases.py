"""The data and the kinds of fit that inference is tested on. r_answers.R makes the same ones."""

import json
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import formreg as fr

R = json.loads((Path(__file__).parents[1] / "inference" / "r_answers.json").read_text())
RESPONSES = {"ols": "mass", "logit": "male", "mnlogit": "island"}
WEIGHTINGS = {
    "plain": {},
    "weights": {"weights": "w"},
    "freq_weights": {"freq_weights": "f"},
    "both": {"weights": "w", "freq_weights": "f"},
}
VARIANTS = [*WEIGHTINGS, "aliased"]

each_model = pytest.mark.parametrize("model", RESPONSES)
each_weighting = pytest.mark.parametrize("variant", WEIGHTINGS)
each_variant = pytest.mark.parametrize("variant", VARIANTS)


def birds():
    """The penguins under a shuffled index. Every fit drops the same 11 incomplete rows."""
    data = fr.datasets.load("penguins")
    row, complete = np.arange(len(data)), data.notna().all(axis=1)
    bill = data["bill_length_mm"].where(complete)
    data = data.assign(
        mass=data["body_mass_g"],
        bill=bill,
        twice=2 * bill,
        depth=data["bill_depth_mm"],
        male=(data["sex"] == "male").astype(int),
        w=1 + row % 4 / 2,
        f=1 + row % 3,
        nest=row % 23,
        week=row // 20,
    )
    return data.set_axis(1000 + np.random.default_rng(0).permutation(len(data)))


def hie():
    """A sample of the health insurance experiment, as models/glm/glm_answers.R makes it too."""
    data = fr.datasets.load("randhie").iloc[::25]
    row, visits = np.arange(len(data)), data["visits"]
    cost = 40 + 25 * visits + row % 11
    return data.assign(
        years=1 + row % 5 / 4,
        w=1 + row % 3,
        site=row % 23,
        shift=row % 7 / 100,
        seen=(visits > 0).astype(int),
        often=(visits > 2).astype(int),
        rare=(visits > 2) * (row % 2),
        use=np.digitize(visits, [1, 2, 4, 8]),
        mild=2 + visits.clip(upper=6),
        cost=cost,
        paid=1 + cost.clip(upper=200) / 100,
    )


def written_out(variant):
    """The fitted rows, repeated by their frequency weights, with the precisions in `w`."""
    data, options = birds().dropna(), WEIGHTINGS.get(variant, {})
    data = data.loc[data.index.repeat(data["f"])] if "freq_weights" in options else data
    return data if "weights" in options else data.assign(w=1.0)


def terms_of(model):
    return "sex + bill + depth" if model == "mnlogit" else "species + bill + depth"


def fit_of(model, variant="plain", terms=None, data=None, **options):
    """A fit that keeps quiet about its dropped rows and its aliased column."""
    formula = f"{RESPONSES[model]} ~ {terms or terms_of(model)}"
    formula += " + twice" * (variant == "aliased")
    data = birds() if data is None else data
    options = {"cov_type": "nonrobust"} | options  # R takes the weights for counts
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fr.CollinearityWarning)
        warnings.filterwarnings("ignore", ".*missing", fr.DataWarning)
        return getattr(fr, model)(formula, data, **WEIGHTINGS.get(variant, {})).fit(**options)


cached_fit = cache(fit_of)


def covariance_named(name):
    """The options of a covariance, by its name in R's answers."""
    groups = {"one_way": "nest", "two_way": ["nest", "week"]}
    return {"cov_type": "CR1", "groups": groups[name]} if name in groups else {"cov_type": name}


def separated(complete=False, **options):
    """A logit in which level c has no events, or in which x splits the classes."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=60), "g": np.repeat(list("abc"), 20)})
    data["y"] = data["x"] > 0 if complete else (rng.random(60) < 0.5) & (data["g"] != "c")
    data["y"] = data["y"].astype(int)
    with pytest.warns(fr.SeparationWarning):
        return fr.logit("y ~ x + g", data).fit(**options), data


def close(actual, expected, rtol=1e-6, atol=0.0):
    actual, expected = np.asarray(actual, float), np.asarray(expected, float)
    assert actual.size == expected.size
    np.testing.assert_allclose(actual, expected.reshape(actual.shape), rtol, atol)
