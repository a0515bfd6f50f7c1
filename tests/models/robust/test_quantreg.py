"""Quantile regression against R's rq, statsmodels, and a search of every vertex."""

import json
import warnings
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from every_model import quietly
from model_table import rows
from numpy.testing import assert_allclose
from sklearn.metrics import mean_pinball_loss

import formreg as fr
from formreg.models.robust import held
from formreg.models.robust.simplex import exact_minimum
from formreg.models.robust.sparsity import BANDWIDTHS

R = json.loads(Path(__file__).with_name("robust_answers.json").read_text(encoding="utf-8"))
DATA, FORMULA = rows(), "amount ~ x + u"


def as_in_r(answer, vcov="nid"):
    data = fr.datasets.load(answer["data"])
    return fr.quantreg(answer["formula"], data, weights=answer["weights"]).fit(
        answer["q"], vcov=vcov
    )


@pytest.mark.parametrize("answer", R["continuous"])
def test_the_estimates_are_those_of_rq(answer):
    assert_allclose(as_in_r(answer).params, answer["params"], rtol=1e-11)


@pytest.mark.parametrize("answer", R["continuous"])
def test_the_default_errors_are_those_of_rq_by_nid(answer):
    assert_allclose(as_in_r(answer).bse, answer["nid"], rtol=1e-8)
    # Under the weights a few states carry the fit, and in the tails 51 are too few.
    if answer["weights"] is None and 0.4 < answer["q"] < 0.7:
        fit = as_in_r(answer, None)
        assert_allclose(fit.bse, answer["nid"], rtol=1e-8)
        assert fit.cov_type == "nid" and 'vcov="robust"' in str(fit.summary())


@pytest.mark.parametrize("q", [0.1, 0.5])
def test_the_nearby_fits_of_many_rows_are_the_exact_ones(q):
    data = rows(6000).assign(rare=lambda d: d["x"] > 80).eval("amount = amount * (1 + 4 * u)")
    model = fr.quantreg("amount ~ x + u + rare", data)
    x, reach = model.exog, BANDWIDTHS["hsheather"](6000, q)
    high, low = (quietly(model.fit, at, vcov="iid").params for at in (q + reach, q - reach))
    gaps = x @ (high - low) - np.finfo(float).eps ** 0.5
    bread = np.linalg.inv(x.T * np.maximum(2 * reach / gaps, 0) @ x)
    expected = np.sqrt(q * (1 - q) * np.diag(bread @ x.T @ x @ bread))
    assert_allclose(quietly(model.fit, q, vcov="nid").bse[["x", "u"]], expected[2:], rtol=1e-6)


def test_a_level_of_one_row_has_no_density_and_so_no_error():
    with pytest.warns(fr.DataWarning, match="'lone' is NaN"):
        fit = fr.quantreg("amount ~ x + lone", DATA.assign(lone=1 * (DATA.index == 1000))).fit(0.3)
    assert fit.bse.isna().tolist() == [False, False, True]


@pytest.mark.parametrize("answer", R["tied"])
def test_with_many_ties_the_loss_is_that_of_rq(answer):
    fit = quietly(as_in_r, answer)
    assert_allclose(fit.metrics["check_loss"] * fit.nobs, answer["loss"], rtol=1e-12)


def best_vertices(x, y, q):
    bases = (list(at) for at in combinations(range(len(y)), x.shape[1]))
    fits = np.array(
        [np.linalg.solve(x[at], y[at]) for at in bases if abs(np.linalg.det(x[at])) > 0.5]
    )
    residuals = y - fits @ x.T
    losses = np.maximum(q * residuals, (q - 1) * residuals).sum(axis=1)
    return fits[losses < losses.min() + 1e-9]


@pytest.mark.parametrize("seed", range(60))
def test_it_warns_just_if_several_vertices_are_best(seed):
    random, q = np.random.default_rng(seed), (0.25, 0.5, 0.7)[seed % 3]
    data = pd.DataFrame(random.integers(0, 3, (12, 3)), columns=["y", "a", "b"])
    with warnings.catch_warnings(record=True, action="always") as caught:
        fit = fr.quantreg("y ~ a + b", data).fit(q)
    x, y = fit.model.exog, fit.model.endog
    best = best_vertices(x, y, q)
    several = np.ptp(best, axis=0).max() > 1e-9
    assert np.abs(best - fit.params.to_numpy()).max(axis=1).min() < 1e-12
    assert any("not unique" in str(each.message) for each in caught) == several
    # The simplex method needs no good start.
    found = exact_minimum(x.T, y, q, random.normal(size=len(y)))
    assert np.abs(best - found.coordinates).max(axis=1).min() < 1e-12
    assert found.unique != several


@pytest.mark.parametrize(
    "options",
    [{"kernel": kernel} for kernel in ("epa", "biw", "cos", "gau", "par")]
    + [{"vcov": "robust", "bandwidth": rule} for rule in ("bofinger", "chamberlain")]
    + [{"vcov": "iid"}],
    ids=str,
)
def test_the_errors_are_those_of_statsmodels(options):
    model, peer = fr.quantreg(FORMULA, DATA), smf.quantreg(FORMULA, DATA)
    for q in (0.21, 0.5, 0.87):
        fit, expected = model.fit(q, **options), peer.fit(q, p_tol=1e-10, max_iter=9999, **options)
        for name in ("params", "bse", "prsquared", "sparsity", "bandwidth"):
            # statsmodels stops short of the minimum.
            assert_allclose(getattr(fit, name), getattr(expected, name), 1e-4, err_msg=name)


def test_a_weight_multiplies_its_row():
    fit = fr.quantreg(FORMULA, DATA, weights="w").fit(0.3, vcov="robust")
    peer = smf.quantreg("I(w * amount) ~ 0 + w + w:x + w:u", DATA).fit(0.3, p_tol=1e-10)
    assert_allclose([fit.params, fit.bse], [peer.params, peer.bse], 1e-4)
    even = fr.quantreg(FORMULA, DATA.assign(w=0.3), weights="w").fit(0.3)
    assert_allclose(even.prsquared, fr.quantreg(FORMULA, DATA).fit(0.3).prsquared, 1e-12)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_units_and_far_outliers_change_nothing(unit):
    fit = fr.quantreg(FORMULA, DATA).fit(0.3)
    moved = DATA["amount"].mask(fit.resid == fit.resid.max(), 1e15) * unit
    other = fr.quantreg(FORMULA, DATA.assign(amount=moved)).fit(0.3)
    assert_allclose(other.params / unit, fit.params, 1e-10)


def test_an_aliased_column_is_nan_and_a_subset_counts():
    with pytest.warns(fr.CollinearityWarning):
        fit = fr.quantreg(f"{FORMULA} + I(2 * x)", DATA, subset="flag").fit(0.31)
    expected = fr.quantreg(FORMULA, DATA[DATA["flag"]]).fit(0.31)
    assert_allclose([fit.params, fit.bse], [[*expected.params, np.nan], [*expected.bse, np.nan]])


@pytest.mark.parametrize(
    ("formula", "q", "cause"),
    [(FORMULA, 0.001, "too few lie beyond"), ("I(2 * x - u) ~ x + u", 0.5, "are equal")],
)
def test_errors_without_a_density_are_nan(formula, q, cause, tmp_path):
    with pytest.warns(fr.DataWarning, match=cause):
        fit = fr.quantreg(formula, DATA).fit(q, vcov="robust")
    with pytest.warns(fr.DataWarning, match="too few rows or too many ties"):
        assert fr.quantreg(formula, DATA).fit(q).bse.isna().all()
    fit.save(tmp_path / "model.json")
    assert fr.load(tmp_path / "model.json").bse.isna().all()
    assert fit.anova()["F"].isna().all()


def test_fits_at_one_quantile_are_ranked_by_its_loss():
    small, large = (fr.quantreg(f, DATA).fit(0.9) for f in ("amount ~ u", FORMULA))
    table = fr.compare({"small": small, "large": large})
    held_out = large.cross_validate().predictions
    expected = mean_pinball_loss(DATA["amount"], held_out, alpha=0.9)
    assert_allclose(table.loc["large", "check_loss"], expected)
    assert_allclose(table["difference"], table["check_loss"] - expected, atol=1e-12)
    assert "check_loss" not in fr.compare({"upper": large, "middle": large.model.fit(0.5)})


def test_what_cannot_be_done_is_refused(monkeypatch):
    model = fr.quantreg(FORMULA, DATA)
    for q in (0, 1, 50, [0.1, 0.9]):
        with pytest.raises(fr.FormregError, match="q must be a number between 0 and 1"):
            model.fit(q)
    with pytest.raises(fr.FormregError, match="needs a likelihood"):
        fr.anova_lm(fr.quantreg("amount ~ x", DATA).fit(), model.fit())
    monkeypatch.setattr(held, "MOST_HELD_CELLS", 100)
    with pytest.raises(fr.DataError, match="holds its design in memory"):
        model.fit()
