"""The bias of short levels in a binomial `feglm`, against R's alpaca and known slopes."""

import json
from pathlib import Path

import level_samples as samples
import numpy as np
import pytest
from numpy.testing import assert_allclose

import formreg as fr

R = json.loads(Path(__file__).with_name("bias_answers.json").read_text(encoding="utf-8"))


def model_of(length, levels, **options):
    data = samples.short_levels(np.random.default_rng(0), length, levels)
    return fr.feglm("y ~ x | g", data, "binomial", **options)


@pytest.mark.parametrize("answer", R, ids=lambda each: f"{each['factors']}, {each['link']}")
def test_the_correction_is_that_of_alpaca(answer):
    guns = fr.datasets.load("guns").query("year >= 1988")
    guns = guns.assign(rose=guns["murder"] > guns.groupby("state")["murder"].transform("median"))
    formula = f"rose ~ np.log(robbery) + law | {answer['factors']}"
    fit = fr.feglm(formula, guns, "binomial", link=answer["link"]).fit(bias_correction=True)
    assert_allclose([fit.params, fit.bse], [answer["params"], answer["errors"]], rtol=1e-5)
    assert "bias_correction=False" in str(fr.summary_col(fit))


def test_the_correction_finds_the_true_slope():
    model = model_of(8, 1000)
    fit = model.fit(bias_correction=True)
    assert (
        abs(fit.params["x"] - 1)
        < 2 * fit.bse["x"]
        < model.fit(bias_correction=False).params["x"] - 1
    )
    assert fit.resid.groupby(fit.resid.index // 8).sum().abs().max() < 1e-5  # effects are refitted


def test_long_levels_keep_the_maximum():
    model = model_of(400, 10)
    assert model.fit().params.equals(model.fit(bias_correction=False).params)


@pytest.mark.parametrize("length", [2, 4])
def test_levels_too_short_to_correct_are_refused(length):
    with pytest.raises(fr.DataError, match=r"too few rows.*bias_correction=False"):
        model_of(length, 300, link="probit").fit()
    assert model_of(length, 300).fit(bias_correction=False).params["x"] > 1.2


def test_so_many_short_levels_that_the_remaining_bias_shows_have_no_tests():
    model = model_of(6, 8000, link="probit")
    with pytest.warns(fr.DataWarning, match="bias left"):
        fit = model.fit()
    forced = model.fit(bias_correction=True)
    assert fit.params.equals(forced.params) and fit.bse.isna().all() and forced.bse.notna().all()


@pytest.mark.parametrize("seed", [9, 10])
def test_the_cloglog_link_converges_to_the_fit_with_dummies(seed):
    data = samples.short_levels(np.random.default_rng(seed), 8, 25)
    fit = fr.feglm("y ~ x | g", data, "binomial", link="cloglog").fit(bias_correction=False)
    dummies = fr.glm("y ~ x + C(g)", data.loc[fit.resid.index], "binomial", link="cloglog").fit()
    assert fit.converged
    assert_allclose([fit.params["x"], fit.bse["x"]], [dummies.params["x"], dummies.bse["x"]], 1e-6)
