"""Every member of a fit with smooths, under frequency weights and after saving."""

import pickle

import numpy as np
import pandas as pd
import pytest
from answers import CALLS, answers, assert_same
from model_table import rows
from smooth_table import SMOOTH_CASES

import formreg as fr
from formreg.results.showing.smooth_plots import smooth_plots
from formreg.results.view import view_of

pytestmark = [
    pytest.mark.filterwarnings("ignore:The groups of ward cross", "ignore:.*The fit is singular"),
    pytest.mark.parametrize("case", SMOOTH_CASES, ids=lambda case: case.name),
]

DATA = rows(200, seed=2).assign(site=lambda frame: frame.index % 17)
NEW = rows(30, seed=3).assign(copies=1)
RTOL = 1e-4  # the search for the penalties ends sooner than that for the coefficients


def drawn(fit, new):
    """Each curve with its band, and each surface. The marks of the rows are no part of them."""
    assert fit.plot_smooths().axes
    plots = smooth_plots(view_of(fit))
    curves = [curve.values for plot in plots for curve in getattr(plot, "curves", ())]
    return curves + [plot.heights for plot in plots if hasattr(plot, "heights")]


def every_answer(case, data, **options):
    fit = case.fit(data, "x + u + g", **options)
    return answers(fit, NEW, CALLS | {"plot_smooths": drawn})


def test_every_member_is_that_of_the_repeated_rows(case):
    repeated = DATA.loc[DATA.index.repeat(DATA["copies"])]
    found, expected = every_answer(case, DATA, freq_weights="copies"), every_answer(case, repeated)
    assert found.keys() == expected.keys()
    assert len(found["smooths"]) and "diagnostics" in found
    for name, value in found.items():
        by_row = isinstance(value, pd.Series | pd.DataFrame) and value.index.equals(DATA.index)
        assert_same(value.loc[repeated.index] if by_row else value, expected[name], name, RTOL)


@pytest.mark.parametrize("route", ["file", "pickle"])
def test_a_saved_result_does_all_that_needs_no_rows(case, route, tmp_path):
    fit = case.fit(DATA, "x + u + g")
    fit.save(tmp_path / "model.json")
    loaded = (
        fr.load(tmp_path / "model.json") if route == "file" else pickle.loads(pickle.dumps(fit))
    )
    assert str(loaded.summary()) == str(fit.summary())

    def asked(own):
        tables = [own.smooths, own.tidy(), own.glance(), own.anova(), own.vif()]
        return [*tables, own.get_prediction(NEW).summary_frame()]

    assert_same(asked(loaded), asked(fit), rtol=1e-12)
    # Without the rows, a surface has no blanks, and the curve of a level spans all the knots.
    for found, expected in zip(drawn(loaded, NEW), drawn(fit, NEW), strict=True):
        assert np.isfinite(found).all()
        if case.name != "logit_smooth":
            assert_same(found[np.isfinite(expected)], expected[np.isfinite(expected)], rtol=1e-12)
