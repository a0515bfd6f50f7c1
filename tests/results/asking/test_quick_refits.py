"""Resamples that are fitted together, against the same ones fitted one at a time."""

import warnings

import numpy as np
import pandas as pd
import pytest
from model_table import for_each, rows

import formreg as fr
from formreg.results.asking.quick_refits import QuickRefits
from formreg.results.asking.refits import Refits

DATA = rows(150)


def one_at_a_time(fit, monkeypatch, **options):
    with monkeypatch.context() as patch:
        patch.setattr(QuickRefits, "of", lambda fit: None)
        return fit.bootstrap(**options)


def assert_same_draws(fit, monkeypatch, **options):
    with warnings.catch_warnings(action="ignore", category=fr.DataWarning):
        found, expected = fit.bootstrap(**options), one_at_a_time(fit, monkeypatch, **options)
    assert found.draws.index.equals(expected.draws.index)
    spread = expected.bse.fillna(1)
    np.testing.assert_allclose(found.draws / spread, expected.draws / spread, 1e-9, 1e-8)
    return found


@for_each(lambda case: case.inferential and not case.has("mixed"))
def test_every_model_draws_the_same(case, monkeypatch):
    assert_same_draws(case.fit(DATA, "x + g"), monkeypatch, reps=4)


@pytest.mark.parametrize("groups", [None, "ward"])
@pytest.mark.parametrize(
    "options", [{}, {"weights": "w"}, {"freq_weights": "copies", "weights": "w"}, {"offset": "u"}]
)
@pytest.mark.parametrize(
    ("model", "response"), [(fr.ols, "amount"), (fr.logit, "answer"), (fr.poisson, "count")]
)
def test_weights_offsets_and_groups_need_no_fit_of_their_own(
    model, response, options, groups, monkeypatch
):
    fit = model(f"{response} ~ x + g", DATA, **options).fit(cov_type="HC0")
    found = assert_same_draws(fit, monkeypatch, reps=5, groups=groups)
    monkeypatch.setattr(Refits, "_value", None)
    assert fit.bootstrap(reps=5, groups=groups).draws.equals(found.draws)


@pytest.mark.parametrize(
    ("model", "response"), [(fr.ols, "amount"), (fr.logit, "answer"), (fr.poisson, "count")]
)
def test_the_same_resamples_lack_a_value(model, response, monkeypatch):
    data = DATA.sort_values("answer").assign(rare=np.isin(np.arange(150), [0, 1, 149]))
    data.loc[data["rare"], "count"] = [0, 0, 2]
    found = assert_same_draws(model(f"{response} ~ x + rare", data).fit(), monkeypatch, reps=60)
    assert 0 < found.draws["rare[T.True]"].isna().sum() < 60


@pytest.mark.parametrize(
    "formula",
    ["amount ~ x + I(2 * x) + g", "I(1e9 + amount) ~ I(x + 1e8)", "I(1e-30 * amount) ~ x"],
)
def test_aliased_columns_and_odd_units(formula, monkeypatch):
    with warnings.catch_warnings(action="ignore", category=fr.CollinearityWarning):
        assert_same_draws(fr.ols(formula, DATA).fit(), monkeypatch, reps=5)


def test_an_estimated_alpha_is_estimated_again_even_where_it_was_zero(monkeypatch):
    data = pd.DataFrame({"x": DATA["u"], "y": np.random.default_rng(3).poisson(3, 150)})
    with pytest.warns(fr.DataWarning, match="limit of zero"):
        fit = fr.glm("y ~ x", data, "negative_binomial").fit()
    assert_same_draws(fit, monkeypatch, reps=10)


def test_two_ordered_classes_draw_as_a_logit_does():
    data = DATA.assign(high=(DATA["amount"] > DATA["amount"].median()).astype(int))
    ordered, logit = (m("high ~ x", data).fit().bootstrap(reps=5) for m in (fr.ordinal, fr.logit))
    expected = np.c_[logit.draws["x"], -logit.draws["Intercept"]]
    np.testing.assert_allclose(ordered.draws[["x", "0|1"]], expected, 1e-9)
