"""A column has one number of decimals, and no number but zero is shown as zero."""

import re

import numpy as np
import pytest
from model_table import for_each, rows
from numpy.testing import assert_allclose

import formreg as fr
from formreg.render import numbers


def decimals(cells):
    """The counts of decimals among the numbers that have no exponent."""
    return {len(found) for cell in cells for found in re.findall(r"\.(\d+)(?![\de])", cell)}


@pytest.mark.parametrize("power", range(-12, 13))
def test_numbers_of_like_size_are_written_alike(power):
    values = np.array([0.031234567, -0.91234567, 1.2345678, 25.345678]) * 10.0**power
    for write, error in [(numbers.column(values), 5e-4), (numbers.four_decimals(values), 0.05)]:
        texts = list(map(write, values))
        assert len({len(text.partition(".")[2]) for text in texts}) == 1
        assert_allclose(np.array(texts, float), values, rtol=error)


def test_an_outlying_number_leaves_the_others_short():
    assert numbers.aligned([12.5, 0, 3e-9, 2e15]) == ["12.5000", "0.0000", "3.000e-09", "2.000e+15"]


def test_ratios_near_one_set_the_decimals_of_their_column():
    assert numbers.aligned_ratios(np.log([1.00002, 2.5])) == ["1.000020", "2.500000"]


@for_each()
def test_each_column_of_a_table_has_one_number_of_decimals(case):
    data = rows()
    fit = case.fit(data.assign(u=data["u"] / 3000), "x + u + g")
    facts, coefficients = (table.data for table in fit.summary().tables[:2])
    statistics = ["nobs", "aic", "f_pvalue", "llr_pvalue", "rmse"]
    together = fr.summary_col(fit, statistics=statistics).tables[0].data
    columns = [*zip(*coefficients[1:], strict=True)][1:] + [*zip(*together[1:], strict=True)][1:]
    for column in [*columns, [cell for row in facts for cell in row[3:]]]:
        assert len(decimals(column)) <= 1, column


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
