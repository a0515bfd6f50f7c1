"""The lift chart has the means that sorting and grouping the rows gives."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import formreg as fr


def policies(seed, size=500):
    rng = np.random.default_rng(seed)
    x, years, w = rng.normal(size=size), rng.uniform(0.1, 2, size), rng.integers(1, 4, size)
    claims = rng.poisson(years * np.exp(0.5 * x))
    return pd.DataFrame({"x": x, "years": years, "w": w, "claims": claims, "high": x > 0})


def drawn(fit, *data, **options):
    observed, predicted = fit.plot_lift(*data, ax=Figure().subplots(), **options).lines
    return np.c_[observed.get_xydata(), predicted.get_ydata()]


def by_hand(data, means, exposure, ranks):
    table = pd.DataFrame({"exposure": exposure, "y": data["claims"], "mean": means})
    table = table.mul(data["w"], axis=0).iloc[np.argsort(ranks.to_numpy())]
    shares = (table["exposure"].cumsum() - table["exposure"] / 2) / table["exposure"].sum()
    sums = table.groupby(1 + shares * 10 // 1).sum()
    return sums[["y", "mean"]].div(sums["exposure"], axis=0).reset_index()


@pytest.mark.parametrize(
    "model",
    [
        lambda data: fr.poisson("claims ~ x", data, exposure="years", freq_weights="w"),
        lambda data: fr.glm(
            "claims ~ x + offset(np.log(years))", data, "poisson", hurdle="~ x", freq_weights="w"
        ),
    ],
)
def test_rates_by_decile_of_exposure(model):
    data, new = policies(0), policies(1)
    fit = model(data).fit()
    rates = fit.predict(data.assign(years=1.0))
    assert_allclose(drawn(fit), by_hand(data, fit.predict(), data["years"], rates))
    expected = by_hand(new, fit.predict(new), new["years"], fit.predict(new.assign(years=1.0)))
    assert_allclose(drawn(fit, new), expected)
    assert_allclose(drawn(fit, lambda: [new[:200], new[200:]]), expected)


def test_means_by_decile_of_weight():
    data = policies(2)
    fit = fr.ols("claims ~ x", data, weights="w").fit()
    assert_allclose(drawn(fit), by_hand(data, fit.predict(), 1.0, fit.predict()))


def test_rows_with_one_rate_stay_in_one_bin():
    data = policies(3)
    sums = data.groupby("high").sum()
    found = drawn(fr.poisson("claims ~ high", data, exposure="years").fit())
    assert_allclose(found[:, 1:].T, [sums["claims"] / sums["years"]] * 2)


def test_two_fits_share_the_axes():
    data, ax = policies(4), Figure().subplots()
    for terms in ("x", "high"):
        fr.ols(f"claims ~ {terms}", data).fit().plot_lift(bins=5, label=terms, ax=ax)
    assert len({line.get_color() for line in ax.lines}) == 2
    assert ax.get_legend().get_texts()[2].get_text() == "high: Observed"


@pytest.mark.parametrize(("model", "formula"), [(fr.quantreg, "years ~ x"), (fr.logit, "high ~ w")])
def test_a_fit_that_predicts_no_numeric_mean_says_so(model, formula):
    with pytest.raises(AttributeError, match="mean of a numeric response"):
        model(formula, policies(5)).fit().plot_lift()
