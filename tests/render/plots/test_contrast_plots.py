"""The plot of contrasts shows the rows of their table, each at its own place."""

import numpy as np
import pandas as pd
import pytest
from inference_cases import close
from matplotlib.figure import Figure
from visits import FORMULA, SETS, trial_fit

import formreg as fr

DATA = SETS["depression"].assign(
    care=lambda own: own["arm"].mask((own["arm"] == "therapy") & (own["drug"] == "yes"), "both"),
    grade=lambda own: pd.cut(own["bdi"], [-1, 8, 18, 99], labels=["low", "mid", "top"]),
)


def drawn(means, *arguments, **options):
    """The axes, and for each series the places, the estimates and the limits."""
    ax = means.plot_contrasts(*arguments, **options, ax=Figure().subplots())
    points = [line.get_xydata() for line in ax.lines if line.get_marker() != "None"]
    bars = [np.array(own.get_segments())[:, :, 1] for own in ax.collections]
    return ax, [np.hstack(pair) for pair in zip(points, bars, strict=True)]


def values(table):
    return table[["estimate", "conf_low", "conf_high"]]


def test_the_difference_between_the_arms_is_drawn_at_each_visit():
    means = trial_fit().marginal_means("arm", by="month")
    ax, [series] = drawn(means, alpha=0.1)
    close(series, np.c_[[2, 3, 5, 8], values(means.contrast("control", alpha=0.1))])
    assert list(ax.get_xticks()) == [2, 3, 5, 8]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("month", "Difference in predicted bdi")
    assert ax.get_title().startswith("therapy − control")


def test_each_contrast_and_each_further_variable_has_a_series_of_ratios():
    fit = trial_fit(DATA, "I(bdi > 10) ~ care * (C(month) + episode)", fr.gee, family="binomial")
    means = fit.marginal_means("care", by=["month", "episode"], at={"month": [8, 2, 5]})
    (ax, series), table = drawn(means), means.contrast("control").sort_values("month")
    names = [text.get_text().split(", ") for text in ax.get_legend().get_texts()]
    assert len(names) == 4 and (ax.get_yscale(), ax.get_ylabel()) == ("log", "Odds ratio")
    for (episode, contrast), own in zip(names, series, strict=True):
        rows = table[(table["episode"] == episode) & (table["contrast"] == contrast)]
        close(own[:, 1:], values(rows))


def test_each_class_has_a_series():
    means = fr.mnlogit("grade ~ care * episode", DATA).fit().marginal_means("care", by="episode")
    (ax, series), table = drawn(means), means.contrast("control")
    for text, own in zip(ax.get_legend().get_texts(), series, strict=True):
        grade, contrast = text.get_text().replace("−", "-").split(", ")
        close(
            own[:, 1:], values(table[(table["class"] == grade) & (table["contrast"] == contrast)])
        )


def test_with_no_by_the_contrasts_stand_side_by_side():
    means = fr.ols("bdi ~ care", DATA).fit().marginal_means("care")
    close(np.vstack(drawn(means, "pairwise", "tukey")[1])[:, 1:], values(means.pairwise()))


@pytest.mark.filterwarnings("ignore::formreg.FormregWarning")
def test_a_ratio_that_diverges_is_left_out():
    data = DATA.assign(
        ill=(DATA["bdi"] > 10) & ~((DATA["arm"] == "therapy") & (DATA["month"] == 8))
    )
    means = fr.logit("ill ~ arm * C(month)", data).fit().marginal_means("arm", by="month")
    ax = means.plot_contrasts(ax=Figure().subplots())
    assert list(np.isnan(ax.lines[0].get_ydata())) == [False, False, False, True]
    assert ax.get_ylim()[0] > 0.01


def test_a_pooled_fit_draws_its_pooled_contrasts():
    frames = [DATA.assign(bdi=DATA["bdi"] + DATA.index % step) for step in (2, 5, 9)]
    means = trial_fit(fr.Imputations(frames), FORMULA).marginal_means("arm", by="month")
    close(drawn(means)[1][0][:, 1:], values(means.contrast("control")))
