"""Every result's tables, plots and files."""

import re

import numpy as np
import pandas as pd
import pytest
from oracle import DATA, NEW

import formreg as fr
from checks.common import axes, check, close, drawn


@check("all", "tidy summary")
def tables(fit, oracle):
    errors = oracle.peer.bse if oracle.case.has("errors") else np.nan * oracle.params
    expected = np.c_[oracle.params, np.ravel(errors, "F")][oracle.shown]
    close(fit.tidy()[["estimate", "std_error"]], expected)
    close([row[1] for row in fit.summary().tables[1].data[1:] if row[1]], expected[:, 0], 5e-4)


@check("all")
def save(fit, oracle, tmp_path):
    fit.save(tmp_path / "model.json")
    close(fr.load(tmp_path / "model.json").predict(NEW), oracle.mean(NEW))


@check("all")
def to_statsmodels(fit, oracle):
    case = oracle.case
    models = "ols glm logit probit poisson negativebinomial mnlogit ordinal"
    if case.model.__name__ not in models.split() or case.name == "firth" or case.has("written"):
        with pytest.raises(fr.FormregError, match="has no to_statsmodels, which needs"):
            fit.to_statsmodels()
        return
    theirs = fit.to_statsmodels()
    assert type(theirs).__module__.startswith("statsmodels")
    close(theirs.predict(), oracle.mean(DATA))
    # Of the cutpoints, statsmodels holds only the first as it is.
    shared = slice(-1 if case.has("cutpoints") else None)
    for name in ("params", "bse", "pvalues"):
        close(*(np.ravel(getattr(result, name), "F")[shared] for result in (theirs, fit)))


@check("all")
def plot_coefficients(fit, oracle):
    slopes = oracle.coefficients(oracle.params)[oracle.columns[oracle.columns > 0], 0]
    slopes = np.r_[slopes, [oracle.params[-2]] * oracle.case.has("zero")]
    assert drawn(fit.plot_coefficients(ax=axes()), slopes)
    assert drawn(fit.plot_coefficients(exponentiate=True, ax=axes()), np.exp(slopes))


@check("all")
def plot_effect(fit, oracle):
    oracle = oracle.population
    at = {"x": [40.0, 60.0], "u": 0.5, "g": "b", "flag": True}
    at |= {"dose": 1.0} if oracle.case.has("instrumented") else {}
    mean = np.c_[oracle.mean(pd.DataFrame(at | {"plant": "east"}))][:, 0]
    if oracle.case.has("absorbed"):  # the curve is for the mean of the plants' effects
        effects = oracle.linear(DATA.assign(plant="east")) - oracle.linear(DATA)
        linear = oracle.linear(pd.DataFrame(at | {"plant": "east"}))
        mean = oracle.case.mean(linear - effects.mean())
    assert drawn(fit.plot_effect("x", at=at, ax=axes()), at["x"], mean)


@check("all")
def report(fit, oracle, tmp_path):
    fit.report(tmp_path / "report.html", cv=None)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert f"{oracle.metrics(DATA)['rmse']:.4f}" in page
    # The dose is a fifth variable, and a report draws the effects of four.
    left_out = re.findall(r"<p><i>(.*?)</i>", page.partition("Left out")[2])
    assert left_out == ["Effect plots of 1 more variable."] * oracle.case.has("instrumented")
