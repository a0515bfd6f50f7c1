import numpy as np
import pandas as pd
import patsy
import pytest
from every_model import assert_same_fit, survey

import formreg as fr

ACROSS_ROWS = {
    "demean": lambda x: x - x.mean(),
    "share_of_largest": lambda x: x / x.max(),
    "above_least": lambda x: x - x.min(),
    "lag": lambda x: x.shift(fill_value=0),
    "rank": lambda x: x.rank(),
    "running": np.cumsum,
}


@pytest.mark.parametrize("function", ACROSS_ROWS)
@pytest.mark.parametrize("terms", ["f(x)", "f(count)", "center(f(x))", "bs(f(x), 4)"])
def test_a_function_that_looks_at_other_rows_is_refused(function, terms):
    with pytest.raises(fr.FormulaError, match="row by row"):
        fr.ols(f"score ~ {terms}", survey(), env={"f": ACROSS_ROWS[function]}).fit()


def test_imports_and_numbers_in_env_do_not_hide_the_built_in_names():
    formula = "score ~ bs(size, 4) + center(x) + C(group, Sum) + log(count)"
    env = {"bs": patsy.bs, "center": patsy.center, "C": 1.0, "Sum": patsy.Sum, "log": np.log}
    assert_same_fit(fr.ols(formula, survey(), env=env).fit(), fr.ols(formula, survey()).fit())


@pytest.mark.parametrize("terms", ["I(group > 'south')", "group.between('south', 'north')"])
def test_categories_are_never_silently_compared_by_alphabet(terms):
    data = survey()
    data["group"] = pd.Categorical(data.group, ["west", "south", "north"], ordered=True)
    with pytest.raises(fr.FormulaError, match=r"group\.isin"):
        fr.ols(f"score ~ {terms}", data).fit()


def test_numbered_categories_in_their_own_order_are_not_compared_by_value():
    data = survey()
    data["rank"] = data["count"].astype("category").cat.reorder_categories([4, 3, 2, 1])
    with pytest.raises(fr.FormulaError, match=r"by value.*rank.isin"):
        fr.ols("score ~ I(rank > 2)", data).fit()
