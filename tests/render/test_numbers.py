"""A column has one number of decimals, and no number but zero is shown as zero."""

import re

import numpy as np
import pytest
from model_table import rows
from numpy.testing import assert_allclose

import formreg as fr
from formreg.render import numbers


def decimals(cells):
    """The counts of decimals among the numbers that have no exponent."""
    return {len(found) for cell in cells for found in re.findall(r"\.(\d+)(?![\de])", cell)}


@pytest.mark.parametrize("power", range(-12, 13))
def test_numbers_of_like_size_are_written_alike(power):
    values = np.array([0.031234567, -0.91234567, 1.2345678, 25.345678]) * 10.0**power
    for write, error in [
        (numbers.column(values), 5e-4),
        (numbers.with_decimals(values, 4, 2), 0.05),
    ]:
        texts = list(map(write, values))
        assert len({len(text.partition(".")[2]) for text in texts}) == 1
        assert_allclose(np.array(texts, float), values, rtol=error)


@pytest.mark.parametrize(
    ("values", "texts"),
    [
        ([-1518.4412, -41.72791], "-1518.4412 -41.7279"),
        ([1518.4412, 4172.791], "1518.44 4172.79"),
        ([2.5, -9.659e-6], "2.500000000 -0.000009659"),
        ([12.5, 0, 3e-9], "1.250e+01 0.000e+00 3.000e-09"),
        ([12.5, 2e15, np.nan, -np.inf], "1.250e+01 2.000e+15 NaN -inf"),
        ([2e8, 1e-3], "2.000e+08 1.000e-03"),
    ],
)
def test_a_column_takes_more_decimals_or_else_exponents_throughout(values, texts):
    assert numbers.aligned(values) == texts.split()


def test_a_tiny_test_statistic_rounds():
    assert numbers.aligned_statistics([12.5, -3e-7]) == ["12.500", "0.000"]


def test_tiny_units_leave_the_other_statistics_as_they_are():
    fit = fr.ols("I(amount / 1e9) ~ x", rows()).fit()
    facts = {row[2]: row[3] for row in fit.summary().tables[0].data}
    foot = fr.summary_col(fit, statistics=["rsquared", "rmse"]).tables[0].data[-2:]
    expected = [f"{fit.rsquared:.4f}", f"{fit.metrics['rmse']:.3e}"]
    assert [facts["R-squared"], facts["RMSE"]] == [cell for _, cell in foot] == expected


def test_a_tiny_r_squared_rounds():
    fit = fr.ols("y ~ x", {"y": [1, 2, 2, 1.002], "x": [1, 2, 3, 4]}).fit()
    assert 0 < fit.rsquared < 1e-5
    assert ["R-squared", "0.0000"] in [row[2:] for row in fit.summary().tables[0].data]
    assert ["R-squared", "0.00000"] in fr.summary_col(fit).tables[0].data


def test_the_small_error_of_a_ratio_sets_the_decimals():
    fit = fr.logit("answer ~ I(1e3 * (x - 50))", rows()).fit()
    error = fr.summary_col(fit, exponentiate=True, intervals=False).tables[0].data[4][1]
    assert float(error.strip("()")) == pytest.approx(fit.bse.iloc[1], rel=0.05)


def test_times_share_the_decimals_that_they_have():
    for times, texts in [([310, 26.5], "310.0 26.5"), ([310, 12345.6], "310 12346")]:
        assert list(map(numbers.for_observed(times), times)) == texts.split()


def test_ratios_near_one_set_the_decimals_of_their_column():
    assert numbers.aligned_ratios(np.log([1.00002, 2.5])) == ["1.000020", "2.500000"]


def test_float_format_holds_for_every_number_but_counts():
    data = rows()
    fits = [fr.ols("amount ~ w", data).fit(), fr.logit("answer ~ w", data).fit()]
    fits.append(fr.lasso("amount ~ x + w", data).fit(alpha=0.5))
    statistics = ["nobs", "nonzero", "f_pvalue", "llr_pvalue", "alpha", "auc"]
    table = fr.summary_col(fits, "%.6f", statistics=statistics, info_dict={"None": lambda _: 0.0})
    found = {label: cells for label, *cells in table.tables[0].data[1:]}
    assert (found.pop("Observations")[0], found.pop("Nonzero coefficients")[2]) == ("300", "1")
    assert found["w"][2] == found["None"][0] == "0.000000"
    assert decimals(cell for cells in found.values() for cell in cells) == {6}


def test_a_number_too_small_for_its_format_is_written_up_to_its_first_digit():
    texts = [numbers.formatted("%.2f", value) for value in (0.016, 0.00497, -0.00023, 3e-9)]
    assert texts == ["0.02", "0.005", "-0.0002", "3.0e-09"]


def test_a_small_number_keeps_the_unit_of_its_format():
    texts = [numbers.formatted("%+.1f%%", value) for value in (12, 0.004, -0.004)]
    assert texts == ["+12.0%", "+0.004%", "-0.004%"]
