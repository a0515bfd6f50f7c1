"""Predictions with errors, marginal effects and means."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from model_table import TERMS
from oracle import DATA, NEW

import formreg as fr
from checks.common import axes, check, close


@check("errors")
def get_prediction(fit, oracle):
    found, oracle = fit.get_prediction(NEW), oracle.population
    mean, errors = oracle.delta(lambda params: oracle.mean(NEW, params))
    close(np.ravel(found.predicted_mean), mean)
    close(np.ravel(found.se_mean), errors)


@check("all")
def marginal_effects(fit, oracle):
    table = fit.marginal_effects(random="zero").set_index("term")[["estimate", "std_error"]]
    x = DATA["x"]
    for term, name, low, high, step in (
        ("x", "x", x - 1e-4, x + 1e-4, 2e-4),
        ("flag[T.True]", "flag", False, True, 1),
    ):
        ends = [DATA.assign(**{name: value}) for value in (low, high)]
        change = oracle.delta(partial(mean_change, oracle.population, *ends))
        close(table.loc[term], np.transpose(change) / step)


def mean_change(oracle, low, high, params):
    return (oracle.mean(high, params) - oracle.mean(low, params)).mean(axis=0)


@check("all")
def marginal_predictions(fit, oracle):
    found = fit.marginal_predictions("g", by="flag", random="zero").query("g == 'b' and flag")
    rows = DATA[DATA["flag"]].assign(g="b")
    mean, errors = oracle.delta(lambda params: oracle.population.mean(rows, params).mean(axis=0))
    close(found[["estimate", "std_error"]], np.c_[mean, errors])


@check("all")
def marginal_means(fit, oracle):
    found = fit.marginal_means("g").tidy().query("g == 'b'")
    # Both flags count equally, and each plant as often as it was fitted.
    held = DATA.assign(g="b", **DATA[["x", "u", "dose"]].mean())
    grid = pd.concat([held.assign(flag=False), held.assign(flag=True)])

    def mean_at(params):
        linear = oracle.population.linear(grid, params).mean(axis=0, keepdims=True)
        return oracle.case.mean(linear, *map(np.mean, oracle.further(grid, params)))

    mean, errors = oracle.delta(mean_at)
    close(found[["estimate", "std_error"]], np.c_[mean, errors])


@check("effect", "subgroups plot_subgroups")
def subgroups(fit, oracle):
    if oracle.case.has("zero"):  # the flag is in both parts, so no one ratio is its effect
        with pytest.raises(fr.DataError, match="mean alone"):
            fit.subgroups("flag", "g")
        return
    found = fit.subgroups("flag", "g")
    whole = oracle.case.fit(DATA, f"{TERMS} + flag:C(g, Sum)")
    names = list(whole.params.index)
    crossed = np.eye(len(names))[[at for at, name in enumerate(names) if ":" in name]]
    rows = np.equal(names, "flag[T.True]") + np.array([[1, 0], [0, 1], [-1, -1]]) @ crossed
    expected = np.vstack([fit.t_test("flag[T.True]").conf_int(), whole.t_test(rows).conf_int()])
    ratios = "ratio" in found.attrs["notes"][0]
    close(found[["conf_low", "conf_high"]], np.exp(expected) if ratios else expected, 1e-5)
    close(found["p_interaction"][1], whole.wald_test(crossed).pvalue, 1e-5)
    squares = fit.plot_subgroups("flag", "g", ax=axes()).collections[-1].get_offsets()
    close(squares[:, 0].compressed(), found["estimate"][1:])
