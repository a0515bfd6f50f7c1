"""Effect sizes, and the quick way to test a term of many columns."""

import warnings

import numpy as np
import pandas as pd
import pytest
from model_table import rows

import formreg as fr
from formreg.inference.hypotheses import submodels
from formreg.results.asking.term_tests import term_tests
from formreg.results.view import view_of

DATA = rows().assign(many=[f"m{row % 23}" for row in range(300)])
DATA = DATA.assign(nested=DATA["many"].str.len() * 1e3, twice=2 * DATA["x"])


@pytest.mark.parametrize("typ", [1, 2, 3])
def test_partial_eta_squared_is_a_share_of_sums_of_squares_under_any_covariance(typ):
    model = fr.ols("amount ~ C(g, Sum) * x", DATA, weights="w")
    table = model.fit().anova(typ, effect_size=True)
    squares = table["sum_sq"].to_numpy()
    expected = np.r_[squares[:-1] / (squares[:-1] + squares[-1]), np.nan]
    np.testing.assert_allclose(table.iloc[:, -1], expected)
    robust = model.fit(cov_type="HC3").anova(typ, effect_size=True)
    np.testing.assert_allclose(robust["partial_eta_sq"], expected)


def test_only_a_linear_fit_has_an_effect_size():
    with pytest.raises(fr.FormregError, match="linear fit"):
        fr.logit("answer ~ x", DATA).fit().anova(effect_size=True)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1"])
@pytest.mark.parametrize("typ", [1, 2, 3])
@pytest.mark.parametrize(
    "formula",
    [
        "amount ~ g + many + x",
        "amount ~ 0 + many + g",
        "amount ~ many * flag + x",
        "amount ~ many * g",
        "amount ~ many + nested + x + twice",
        "amount ~ C(nested) + many + u",
        "colour ~ many + x",
    ],
)
def test_a_large_term_has_the_same_test_either_way(formula, typ, cov_type, monkeypatch):
    model = fr.mnlogit if formula.startswith("colour") else fr.ols
    with warnings.catch_warnings(action="ignore", category=fr.FormregWarning):
        fit = model(formula, DATA).fit(cov_type=cov_type)
        expected = term_tests(view_of(fit), typ, refit=False)[0]
        monkeypatch.setattr(submodels, "MANY_COLUMNS", 0)
        pd.testing.assert_frame_equal(
            term_tests(view_of(fit), typ, refit=False)[0], expected, rtol=1e-8
        )


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC3"])
def test_a_note_says_if_the_effect_sizes_are_not_from_the_squares_shown(cov_type):
    fit = fr.ols("invest ~ value", fr.datasets.load("grunfeld")).fit(cov_type=cov_type)
    note = fit.anova(effect_size=True).attrs["notes"][0]
    assert ("ordinary sums of squares" in note) == (cov_type == "HC3")
