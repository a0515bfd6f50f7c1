"""ns against R's stored answers, which ns_answers.R makes, and in the rest of the library."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sources import CHUNKED

import formreg as fr

R = json.loads((Path(__file__).parent / "ns_answers.json").read_text())
AT = np.array(R["at"])
HIE = fr.datasets.load("randhie")
HIE = HIE.assign(years=1 + HIE.index % 5 / 4, w=1 + HIE.index % 3)
FEW = HIE.iloc[::40].assign(x=lambda d: d["diseases"] + d.index % 13 / 7)
CURVE = "visits ~ ns(x, df=4)"

extrapolates = pytest.mark.filterwarnings("ignore::formreg.ExtrapolationWarning")


@extrapolates
@pytest.mark.filterwarnings("ignore::formreg.CollinearityWarning")  # coinsurance has five values
@pytest.mark.parametrize("spline", R["bases"])
def test_the_columns_are_those_of_r(spline):
    fit = fr.ols(f"w ~ 0 + {spline}", HIE).fit()
    found = fit.design_matrix(dict.fromkeys(("diseases", "coinsurance", "visits"), AT))
    assert_allclose(found, R["bases"][spline], rtol=1e-10, atol=1e-11)


@extrapolates
@pytest.mark.parametrize(
    ("name", "formula", "weights"),
    [
        ("randhie", "visits ~ ns(diseases, df=4)", "w"),
        ("doctors", "deaths ~ smoker + ns(age, df=3)", None),
    ],
)
@pytest.mark.filterwarnings("ignore:Overdispersion")
def test_a_fit_is_that_of_r(name, formula, weights):
    data, years = (HIE, 2) if name == "randhie" else (fr.datasets.load(name), 1000)
    fit = fr.glm(formula, data, "poisson", exposure="years", weights=weights).fit()
    new = pd.DataFrame({"diseases": AT, "age": AT, "smoker": "yes", "years": years})
    assert_allclose(fit.params, R[name]["params"], rtol=1e-8)
    assert_allclose(fit.predict(new), R[name]["predicted"], rtol=1e-8)


def test_it_is_straight_beyond_the_data_and_warns():
    fit = fr.ols(CURVE, FEW).fit()
    with pytest.warns(fr.ExtrapolationWarning, match=r"ns\(x, df=4\).*3 rows"):
        found = fit.predict({"x": FEW["x"].max() + np.array([0, 10, 20, 30])})
    assert_allclose(np.diff(found, 2), 0, atol=1e-11)


@pytest.mark.parametrize(("factor", "shift"), [(1e12, 0), (1e-12, 0), (1, 1e6)])
def test_units_change_nothing(factor, shift):
    found = fr.ols(CURVE, FEW.assign(x=FEW["x"] * factor + shift)).fit()
    assert_allclose(found.params, fr.ols(CURVE, FEW).fit().params, rtol=1e-8)


@pytest.mark.parametrize("source", CHUNKED)
def test_chunks_learn_the_same_knots(source, tmp_path):
    found = fr.ols(CURVE, CHUNKED[source](FEW, tmp_path)).fit()
    assert_allclose(found.params, fr.ols(CURVE, FEW).fit().params, rtol=1e-9)


def test_frequency_weights_are_repeated_rows():
    repeated = fr.ols(CURVE, FEW.loc[FEW.index.repeat(FEW["w"])]).fit()
    assert_allclose(fr.ols(CURVE, FEW, freq_weights="w").fit().params, repeated.params, rtol=1e-9)


@extrapolates
def test_each_fold_learns_its_own_knots():
    folds = FEW["w"].to_numpy()
    found = fr.ols(CURVE, FEW).fit().cross_validate(cv=folds).predictions
    for fold in (1, 2, 3):
        expected = fr.ols(CURVE, FEW[folds != fold]).fit().predict(FEW[folds == fold])
        assert_allclose(found[folds == fold], expected)


def test_it_is_saved_and_plotted(tmp_path):
    fit = fr.ols(CURVE, FEW).fit()
    fit.save(tmp_path / "model.json")
    loaded = fr.load(tmp_path / "model.json")
    assert loaded.predict(FEW).equals(fit.predict(FEW))
    x, y = loaded.plot_effect("x", ax=Figure().subplots()).lines[0].get_data()
    assert_allclose(y, fit.predict({"x": x}))


@extrapolates
def test_the_marginal_effect_is_the_mean_slope():
    fit = fr.ols(CURVE, FEW).fit()
    above, below = (fit.predict({"x": FEW["x"] + step}).mean() for step in (1e-5, -1e-5))
    assert_allclose(fit.marginal_effects()["estimate"], (above - below) / 2e-5, rtol=1e-6)


def test_a_column_can_be_named_ns():
    data = FEW.assign(ns=FEW["x"])
    assert fr.ols("visits ~ ns", data).fit().params.index[1] == "ns"
    found = fr.ols("visits ~ ns(ns, df=4)", data).fit()
    assert_allclose(found.params, fr.ols(CURVE, FEW).fit().params)
