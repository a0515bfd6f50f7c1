"""Each least-squares shortcut against plain refitting."""

from dataclasses import replace

import numpy as np
import pytest
from every_model import quietly
from model_table import rows
from numpy.testing import assert_allclose

import formreg as fr
from formreg.results.view import view_of
from formreg.validation.cross_validation import cross_validate

PLACE = np.arange(40)
DATA = rows(40).assign(
    lone=1.0 * (PLACE == 3),
    far=lambda d: d["u"].mask(PLACE == 5, 1e6),
    rare=lambda d: d["g"].mask(PLACE == 7, "rare"),
    stamp=lambda d: 1.7e9 + d["x"] * 1e4,
    year=1990.0 + PLACE % 30,
    wild=lambda d: d["amount"].mask(PLACE == 2, 1e9),
)
CASES = {
    "plain": ("amount ~ x * g + u", {}, 0),
    "no intercept": ("amount ~ 0 + x + u", {}, 0),
    "weights": ("amount ~ x + C(g, Sum)", {"weights": "w"}, 0),
    "aliased": ("amount ~ x + u + I(x - u)", {}, 0),
    "offset": ("I(amount + 1000) ~ stamp", {}, 0),
    "cubic": ("amount ~ year + I(year**2) + I(year**3)", {}, 0),
    "leverage 1": ("amount ~ x + lone", {"weights": "w"}, 1),
    "far point": ("amount ~ far", {}, 1),
    "rare level": ("amount ~ x + rare", {}, 1),
    "wild response": ("wild ~ x", {}, 1),
}


def both_ways(fit, cv):
    """The result with the shortcut, its count of refits, and the result without it."""
    candidate, refits = view_of(fit).candidate(""), []

    def counting(sample):
        refits.append(sample)
        return candidate.refit(sample)

    quick = cross_validate(replace(candidate, refit=counting), cv, None, 1, 0)[0]
    return quick, len(refits), cross_validate(replace(candidate, shortcut=None), cv, None, 1, 0)[0]


@pytest.mark.parametrize("cv", [5, "loo"])
@pytest.mark.parametrize("case", CASES)
def test_a_shortcut_equals_refitting(case, cv):
    formula, options, expected_refits = CASES[case]
    quick, refits, plain = both_ways(quietly(fr.ols(formula, DATA, **options).fit), cv)
    assert_allclose(quick.predictions, plain.predictions, rtol=1e-7, atol=1e-7)
    assert_allclose(quick.folds, plain.folds, rtol=1e-6)
    assert_allclose(quick.metrics, plain.metrics, rtol=1e-7)
    assert refits == expected_refits


def test_fold_sums_with_both_kinds_of_weight():
    fit = fr.ols("amount ~ x + g", DATA, weights="w", freq_weights="copies").fit()
    quick, refits, plain = both_ways(fit, 4)
    assert refits == 0
    assert_allclose(quick.folds, plain.folds)


@pytest.mark.parametrize("formula", ["amount ~ bs(u, df=4)", "center(amount) ~ x"])
def test_a_design_that_learns_from_the_rows_is_refitted(formula):
    assert both_ways(fr.ols(formula, DATA).fit(), 4)[1] == 4
