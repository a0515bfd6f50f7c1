"""Ratios on a log axis, and labels that keep apart."""

from itertools import pairwise

import numpy as np
import pytest
from matplotlib.figure import Figure
from model_table import rows

import formreg as fr

DATA = rows()


def test_a_forest_plot_has_ratios_and_their_intervals_on_a_log_axis():
    fit = fr.logit("answer ~ g + x", DATA).fit()
    ax = fit.plot_coefficients(exponentiate=True, ax=Figure().subplots())
    limits = np.array(ax.collections[0].get_segments())[:, :, 0]
    np.testing.assert_allclose(limits, fit.odds_ratios().iloc[1:, 1:])
    assert (ax.get_xscale(), ax.lines[0].get_xdata()[0]) == ("log", 1)
    assert ax.get_xlabel().startswith("Odds ratio")


def test_an_event_study_of_ratios_has_its_reference_at_one():
    fit = fr.logit("answer ~ i(copies, ref=2)", DATA).fit()
    ax = fit.plot_coefficients(exponentiate=True, ax=Figure().subplots())
    np.testing.assert_allclose(ax.lines[1].get_ydata(), np.insert(np.exp(fit.params)[1:], 1, 1))
    assert ax.get_yscale() == "log"


def test_a_ratio_that_cannot_be_drawn_is_refused():
    with pytest.raises(fr.DataError, match="cannot be drawn"):
        fr.ols("I(1e4 * amount) ~ x", DATA).fit().plot_coefficients(exponentiate=True)


@pytest.mark.parametrize("height", [3, 8])
def test_the_labels_of_splines_differ_and_do_not_overlap(height):
    fit = fr.ols("amount ~ bs(u, df=6, lower_bound=0) * flag + ns(x, knots=[45, 55])", DATA).fit()
    ax = fit.plot_coefficients(ax=Figure((6, height), layout="constrained").subplots())
    ax.figure.draw_without_rendering()
    labels = ax.get_yticklabels()
    assert len({label.get_text() for label in labels}) == len(fit.params) - 1
    assert "ns(x): part 1" in [label.get_text() for label in labels]
    assert not any(a.overlaps(b) for a, b in pairwise(x.get_window_extent() for x in labels))


def test_a_forest_plot_says_what_its_ratios_are_of():
    votes = fr.datasets.load("anes96")
    ax = (
        fr.ordinal("PID ~ age", votes)
        .fit()
        .plot_coefficients(exponentiate=True, ax=Figure().subplots())
    )
    assert " ".join(ax.get_xlabel().split()) == "Odds ratio of a higher PID, with 95% interval"
    ax = (
        fr.logit("vote ~ 0 + C(PID)", votes)
        .fit()
        .plot_coefficients(exponentiate=True, ax=Figure().subplots())
    )
    assert "baselines, not ratios" in " ".join(" ".join(t.get_text() for t in ax.texts).split())
