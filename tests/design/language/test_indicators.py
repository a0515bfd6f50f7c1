"""i(): its columns, their names, and the event study that it is drawn as."""

import pickle

import numpy as np
import pandas as pd
import pytest
from inference_cases import close
from matplotlib.figure import Figure
from panels import panel

import formreg as fr

DATA = panel().assign(treated=lambda d: d["worker"] % 2 == 0)
YEARS = [2001, 2002, 2004, 2005]


@pytest.mark.parametrize("treated", [DATA["treated"], DATA["treated"] * 1, DATA["x"]])
def test_the_columns_are_indicators_times_the_variable(treated):
    fit = fr.ols("y ~ i(year, treated, ref=2003)", DATA.assign(treated=treated)).fit()
    expected = {f"year::{year}:treated": (DATA["year"] == year) * 1.0 * treated for year in YEARS}
    pd.testing.assert_frame_equal(fit.design_matrix().iloc[:, 1:], pd.DataFrame(expected))
    close(pickle.loads(pickle.dumps(fit)).predict(DATA.assign(treated=treated)), fit.fittedvalues)


@pytest.mark.parametrize(
    ("terms", "years"),
    [
        ("i(year, ref=[2001, 2003])", [2002, 2004, 2005]),
        ("0 + i(year, ref=2003)", YEARS),
        ("i(year)", [2002, 2003, 2004, 2005]),
        ("0 + i(year)", [2001, 2002, 2003, 2004, 2005]),
    ],
)
def test_which_levels_have_columns(terms, years):
    for data in (DATA, DATA.astype({"year": float})):
        names = fr.ols(f"y ~ {terms}", data).exog_names
        assert [name for name in names if name != "Intercept"] == [f"year::{y}" for y in years]


def test_a_reference_that_is_no_level_lists_the_levels():
    with pytest.raises(fr.DataError, match=r"ref=0 is not a level.*2001, 2002, 2003, 2004, 2005"):
        fr.ols("y ~ i(year, ref=0)", DATA).fit()
    with pytest.raises(fr.FormulaError, match="needs its name"):
        fr.ols("y ~ i(year, 2003)", DATA)


def test_a_column_named_i_is_a_column():
    assert fr.ols("y ~ i", DATA.rename(columns={"x": "i"})).exog_names == ["Intercept", "i"]


def test_it_is_drawn_as_an_event_study():
    fit = fr.feols("y ~ x + i(year, treated, ref=2003) | worker + year", DATA).fit()
    ax = fit.plot_coefficients(ax=Figure().subplots())
    estimates = np.insert(fit.params.filter(like="year").to_numpy(), 2, 0)
    close(ax.lines[-1].get_xydata(), np.c_[np.arange(2001, 2006), estimates])
    assert fit.plot_coefficients(["x"], ax=Figure().subplots()).get_xlabel() != "year"


def test_an_event_study_leaves_out_the_code_of_the_never_treated():
    data = DATA.assign(since=(DATA["year"] - 2003).where(DATA["worker"] % 2 == 0, -1000))
    fit = fr.feols("y ~ i(since, ref=[-1, -1000]) | worker + year", data).fit()
    ax = fit.plot_coefficients(ax=Figure().subplots())
    assert list(ax.lines[-1].get_xdata()) == [-2, -1, 0, 1, 2]
