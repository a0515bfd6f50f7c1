"""Two plots on one Axes can both be read."""

import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from model_table import rows
from numpy.testing import assert_allclose

import formreg as fr
from formreg.render.plots.canvas import COLOURS

DATA = rows()
PLOTS = {
    "coefficients": lambda fit, ax: fit.plot_coefficients(ax=ax),
    "curve": lambda fit, ax: fit.plot_effect("x", ax=ax),
    "levels": lambda fit, ax: fit.plot_effect("g", "flag", ax=ax),
    "roc": lambda fit, ax: fit.plot_roc(ax=ax),
    "calibration": lambda fit, ax: fit.plot_calibration(ax=ax),
    "path": lambda fit, ax: fit.plot_path(ax=ax),
    "cv": lambda fit, ax: fit.plot_cv(ax=ax),
}


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture(scope="module")
def fit():
    model = fr.ridge("answer ~ x + g + flag", DATA[DATA["g"] != "c"], family="binomial")
    return model.fit(alphas=[1, 0.1], cv=2)


def colours(ax):
    found = [to_hex(line.get_color()).upper() for line in ax.lines]
    return [colour for colour in found if colour in COLOURS]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()] if ax.get_legend() else []


@pytest.mark.parametrize("name", PLOTS)
def test_a_second_plot_has_its_own_colours_and_keeps_the_legend(fit, ax, name):
    PLOTS[name](fit, ax)
    first, entries, remarks = colours(ax), legend(ax), len(ax.texts)
    PLOTS[name](fit, ax)
    assert len(set(colours(ax))) == 2 * len(first) > 0
    assert (legend(ax), len(ax.texts)) == (entries * 2, remarks)
    if entries:
        keys = ax.get_legend().legend_handles
        assert [to_hex(key.get_color()).upper() for key in keys] == colours(ax)
    ax.clear()
    PLOTS[name](fit, ax)
    assert (colours(ax), legend(ax)) == (first, entries)


@pytest.mark.parametrize("shared", [False, True])
def test_estimates_stay_beside_their_labels(shared):
    left, right = Figure().subplots(1, 2, sharey=True)
    fits = [fr.ols(f"amount ~ {terms}", DATA).fit() for terms in ("x + u", "w + x")]
    lines = [
        fit.plot_coefficients(ax=ax).lines[-1]
        for fit, ax in zip(fits, [left, right if shared else left], strict=True)
    ]
    names = np.array([label.get_text() for label in left.get_yticklabels()])
    for fit, line in zip(fits, lines, strict=True):
        assert_allclose(line.get_xdata(), fit.params[names[line.get_ydata().round().astype(int)]])


def test_predictions_stay_over_their_levels(ax):
    for left_out in "ac":
        fr.ols("amount ~ g", DATA[DATA["g"] != left_out]).fit().plot_effect("g", ax=ax)
    names = np.array([label.get_text() for label in ax.get_xticklabels()])
    means = DATA.groupby("g")["amount"].mean()
    for line in ax.lines:
        assert_allclose(line.get_ydata(), means[names[line.get_xdata().round().astype(int)]])


def test_entries_keep_their_own_titles_and_curves_stay_in_view(ax):
    fit = fr.logit("answer ~ x + g + flag", DATA).fit()
    fit.plot_effect("x", "flag", ax=ax)
    fit.plot_effect("x", "g", at={"x": [10, 20], "g": ["a"]}, ax=ax)
    assert legend(ax) == ["flag: False", "flag: True", "g: a"]
    assert ax.get_ylim()[1] > np.nanmax(ax.lines[0].get_ydata())


def test_a_second_fit_s_residuals_have_one_colour_and_are_in_view():
    panels = Figure().subplots(2, 2).ravel()
    for data in (DATA, DATA.assign(amount=DATA["amount"] ** 5)):
        fr.ols("amount ~ x", data).fit().plot_diagnostics(ax=panels)
    for ax in panels:
        assert [to_hex(c.get_facecolor()[0]).upper() for c in ax.collections] == list(COLOURS[:3:2])
        assert ax.collections[1].get_offsets()[:, 1].max() < ax.get_ylim()[1]
