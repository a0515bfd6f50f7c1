"""What a figure for a paper needs: matplotlib's own calls, labels, new names and the data."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import dates, rc_context
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from model_table import rows
from numpy.testing import assert_allclose
from scipy.stats import binomtest
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_auc_score, roc_curve

import formreg as fr

DATA = rows()
EVENT = (DATA["answer"] == "yes").to_numpy()
PLOTS = {
    "coefficients": lambda fit, **options: fit.plot_coefficients(**options),
    "effect": lambda fit, **options: fit.plot_effect("x", **options),
    "means": lambda fit, **options: fit.marginal_means("g").plot(**options),
    "roc": lambda fit, **options: fit.plot_roc(**options),
    "calibration": lambda fit, **options: fit.plot_calibration(**options),
    "decision": lambda fit, **options: fit.plot_decision_curve(**options),
}


@pytest.fixture
def ax():
    return Figure(layout="constrained").subplots()


@pytest.fixture(scope="module")
def fit():
    return fr.logit("answer ~ x + g + flag", DATA).fit()


def headings(ax):
    titles = [ax.get_title(place) for place in ("left", "center", "right")]
    return [" ".join(text.split()) for text in titles + [t.get_text() for t in ax.texts] if text]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def names(ax):
    return [text.partition(" (AUC")[0] for text in legend(ax) if not text.startswith("Treat")]


# Titles and labels


@pytest.mark.parametrize("name", PLOTS)
def test_a_title_of_one_s_own_replaces_the_title_and_the_note(fit, ax, name):
    PLOTS[name](fit, ax=ax)
    assert len(headings(ax)) == 2
    ax.set(title="")
    assert headings(ax) == []


@pytest.mark.parametrize("usual", ["left", "center"])
@pytest.mark.parametrize("place", ["left", "center", "right"])
def test_one_s_own_title_stands_alone_wherever_it_is(fit, ax, usual, place):
    with rc_context({"axes.titlelocation": usual}):
        fit.plot_roc(ax=ax).set_title("A", loc=place)
        assert headings(ax) == ["A"]
        assert headings(fit.plot_roc(ax=ax)) == ["A"]


def test_editing_the_title_keeps_the_note(fit, ax):
    fit.plot_roc(ax=ax).title.set(text="Mine", fontsize=9)
    assert headings(ax) == ["Mine", "On the fitted rows."]


def test_one_s_own_labels_may_be_mathematics_and_the_data_s_are_not(ax):
    fit = fr.ols(
        "amount ~ g + Q('$x$')", DATA.assign(g=["$a$", "b", "c"] * 100, **{"$x$": DATA["x"]})
    ).fit()

    def width(text):
        ax.figure.draw_without_rendering()
        return text.get_window_extent().width

    for _ in range(2):
        fit.plot_effect("$x$", ax=ax)
    assert headings(ax)[1].count(r"\$") == 2 and r"\\$" not in headings(ax)[1]
    literal = width(ax.xaxis.label)
    assert width(ax.set_xlabel("$x$")) < literal / 2


# Several plots on one Axes


@pytest.mark.parametrize("name", PLOTS)
def test_labels_make_the_legend_in_their_order(fit, ax, name):
    for label in ("Small", "_B", "Full"):
        PLOTS[name](fit, label=label, ax=ax)
    assert names(ax) == ["Small", "_B", "Full"]
    ax.figure.draw_without_rendering()
    corners = [tuple(text.get_window_extent().p0.round()) for text in ax.get_legend().get_texts()]
    assert name == "decision" or sorted(corners, key=lambda p: (-p[1], p[0])) == corners
    ax.legend(loc="lower right")
    assert [text.strip() for text in names(ax)] == ["Small", "_B", "Full"]


def test_a_label_leads_the_names_of_several_series(fit, ax):
    assert legend(fit.plot_effect("x", "flag", label="A", ax=ax)) == ["A: False", "A: True"]
    ax.clear()
    assert names(fr.mnlogit("g ~ x", DATA).fit().plot_roc(label="A", ax=ax)) == [
        "A: a",
        "A: b",
        "A: c",
    ]


@pytest.mark.parametrize("name", ["roc", "calibration"])
def test_the_diagonal_takes_no_name_from_a_curve(fit, ax, name):
    for _ in range(2):
        PLOTS[name](fit, ax=ax)
    keys = ax.legend(["A", "B"]).legend_handles
    assert [to_hex(key.get_color()) for key in keys] == ["#0072b2", "#d55e00"]
    assert len(ax.lines) == 3


def test_rename_reaches_the_rows_the_axis_and_the_note(fit, ax):
    rename = {"g": "Group", "x": "Age", "flag[T.True]": "Flagged", "answer": "Reply", "other": "?"}
    fit.plot_coefficients(rename=rename, ax=ax)
    ticks = {label.get_text() for label in ax.get_yticklabels()}
    assert ticks == {"Group: b", "Group: c", "Flagged", "Age"}
    assert "Reply = yes" in ax.get_xlabel() and "Group = a" in headings(ax)[1]
    with pytest.raises(fr.FormregError, match="rename must be a dict"):
        fit.plot_coefficients(rename=["Age"])


def test_an_event_study_is_renamed_and_labelled(ax):
    study = fr.ols("amount ~ i(copies, ref=2)", DATA).fit()
    study.plot_coefficients(rename={"copies": "Years"}, label="All", ax=ax)
    assert (ax.get_xlabel(), legend(ax)) == ("Years", ["All"])


# Means


def joins(ax):
    return [line for line in ax.lines if line.get_linestyle() != "None"]


def test_means_keep_the_spacing_of_numbers(ax):
    means = fr.ols("amount ~ x", DATA).fit().marginal_means("x", at={"x": [60, 40, 42]})
    (line,) = joins(means.plot(ax=ax))
    slope, intercept = np.polyfit(DATA["x"], DATA["amount"], 1)
    assert_allclose(line.get_data(), [[40, 42, 60], intercept + slope * np.array([40, 42, 60])])


@pytest.mark.parametrize(
    "levels", [[0, 1, 8], pd.to_datetime(["2020-01-01", "2020-01-02", "2020-01-09"])]
)
def test_a_factor_of_numbers_or_dates_keeps_their_spacing(ax, levels):
    data = DATA.assign(week=list(levels) * 100)
    x, y = (
        fr.ols("amount ~ C(week)", data)
        .fit()
        .marginal_means("week")
        .plot(ax=ax)
        .lines[0]
        .get_data()
    )
    assert_allclose([x - x[0], y], [[0, 1, 8], data.groupby("week")["amount"].mean()])
    assert not joins(ax)


def test_lines_join_levels_only_in_an_interaction_plot(fit, ax):
    assert not joins(fit.marginal_means("g").plot(ax=ax))
    assert len(joins(fit.marginal_means("g", by="flag").plot(ax=ax))) == 2


# The data behind an effect


def test_points_are_the_rows_in_the_colours_of_their_curves(ax):
    fit = fr.ols("np.log(cost) ~ x + g", DATA).fit()
    dots = fit.plot_effect("x", "g", at={"g": ["c", "a"]}, points=True, ax=ax).collections[0]
    shown = DATA[DATA["g"] != "b"]
    assert_allclose(dots.get_offsets(), np.c_[shown["x"], np.log(shown["cost"])])
    curves = dict(zip(legend(ax), (to_hex(line.get_color()) for line in ax.lines), strict=True))
    assert list(map(to_hex, dots.get_facecolor())) == list(shown["g"].map(curves))
    assert "On the scale of np.log(cost), and not transformed back." in headings(ax)[1]


def test_points_lie_at_their_levels_and_events_are_in_view(fit, ax):
    x, y = fit.plot_effect("g", points=True, ax=ax).collections[0].get_offsets().T
    assert list(np.array(["a", "b", "c"])[x.round().astype(int)]) == list(DATA["g"])
    assert list(y) == list(EVENT) and ax.get_ylim()[1] > 1
    assert "scale" not in headings(ax)[1]


def heights(ax):
    return np.asarray(ax.collections[0].get_offsets())[:, 1]


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize(
    ("offset", "options"), [("", {"exposure": "cost"}), (" + offset(np.log(cost))", {})]
)
def test_counts_are_brought_to_the_exposure_of_the_curve(offset, options, average, ax):
    fit = fr.glm(f"count ~ x + g{offset}", DATA, "quasipoisson", **options).fit()
    fit.plot_effect("x", at={"cost": 100}, points=True, average=average, ax=ax)
    assert_allclose(heights(ax), 100 * DATA["count"] / DATA["cost"])
    assert "rescaled to cost = 100" in headings(ax)[1]


def test_an_offset_that_adds_shifts_the_points_to_its_mean(ax):
    fr.ols("amount ~ x + offset(2 * u)", DATA).fit().plot_effect("x", points=True, ax=ax)
    assert_allclose(heights(ax), DATA["amount"] - 2 * (DATA["u"] - DATA["u"].mean()))
    assert "shifted to u = " in headings(ax)[1]


@pytest.mark.parametrize(("variable", "average"), [("cost", False), ("x", True)])
def test_counts_stay_as_they_are_if_the_exposure_is_not_held(variable, average, ax):
    fit = fr.glm("count ~ x", DATA, "quasipoisson", exposure="cost").fit()
    fit.plot_effect(variable, average=average, points=True, ax=ax)
    assert_allclose(heights(ax), DATA["count"])
    assert "each at its own exposure" in headings(ax)[1]


def test_successes_are_shares_of_their_trials_whatever_the_offset(ax):
    fit = fr.glm("cbind(count, rest) ~ x + offset(u)", DATA.assign(rest=3), "quasibinomial").fit()
    fit.plot_effect("x", points=True, ax=ax)
    assert_allclose(heights(ax), DATA["count"] / (DATA["count"] + 3))
    assert "shares of their trials, each at its own offset" in headings(ax)[1]


def test_points_lie_at_their_dates(ax):
    data = DATA.assign(day=pd.date_range("2020-01-01", periods=300, tz="Europe/Paris"))
    fr.ols("amount ~ day.dt.dayofyear", data).fit().plot_effect("day", points=True, ax=ax)
    assert_allclose(ax.collections[0].get_offsets()[:, 0], dates.date2num(data["day"]), atol=1e-6)


def test_points_of_many_rows_are_a_sample_from_all_chunks(ax, tmp_path):
    pytest.importorskip("pyarrow")
    data = rows(9000).sort_values("x")[["x", "amount"]]
    for part in range(3):
        data.iloc[3000 * part : 3000 * (part + 1)].to_parquet(tmp_path / f"{part}.parquet")
    fr.ols("amount ~ x", tmp_path).fit().plot_effect("x", points=True, ax=ax)
    x, y = np.asarray(ax.collections[0].get_offsets()).T
    assert_allclose(data.set_index("x")["amount"][x], y)
    assert abs(x.mean() - data["x"].mean()) < 0.1 * data["x"].std()
    assert "2,000 of 9,000 observed rows" in headings(ax)[1]


def test_points_need_one_response_and_the_rows(fit, tmp_path):
    with pytest.raises(fr.FormregError, match="probability for each class"):
        fr.mnlogit("g ~ x", DATA).fit().plot_effect("x", points=True)
    fit.save(tmp_path / "model.json")
    with pytest.raises(fr.DataError, match=r"points=True"):
        fr.load(tmp_path / "model.json").plot_effect("x", points=True)


# Risk scores


def net_benefit(risks, thresholds):
    treated = np.asarray(risks) > thresholds[:, None]
    return (treated & EVENT).mean(1) - (treated & ~EVENT).mean(1) * thresholds / (1 - thresholds)


def bars(ax):
    segments = [own for each in ax.collections for own in getattr(each, "get_segments", list)()]
    return np.array([segment[:, 1] for segment in segments if len(segment) == 2])


def wilson(events, trials):
    return [
        binomtest(k, n).proportion_ci(method="wilson") for k, n in zip(events, trials, strict=True)
    ]


def test_calibration_has_wilson_s_intervals_however_the_rows_are_counted():
    cells = DATA.assign(y=EVENT).groupby(["g", "y"]).size().rename("n").reset_index()
    groups = DATA.assign(y=EVENT).groupby("g")["y"].agg(k="sum", n="size").reset_index()
    groups = groups.iloc[np.argsort(groups["k"] / groups["n"])]
    for model in (
        fr.logit("answer ~ g", DATA),
        fr.logit("y ~ g", cells, freq_weights="n"),
        fr.glm("cbind(k, n - k) ~ 0 + g", groups, "binomial"),
    ):
        ax = model.fit().plot_calibration(ax=Figure().subplots())
        assert_allclose(bars(ax), wilson(groups["k"], groups["n"]))
        assert "95% Wilson intervals." in headings(ax)[1]


def test_repeats_do_not_narrow_the_intervals(fit, ax):
    fit.cross_validate(repeats=3).plot_calibration(bins=1, ax=ax)
    assert_allclose(bars(ax), wilson([EVENT.sum()], [len(EVENT)]))


def test_calibration_says_what_its_intervals_cannot_allow_for():
    weighted = fr.logit("answer ~ x", DATA, weights=np.full(300, 2)).fit(cov_type="HC1")
    ax = weighted.plot_calibration(ax=Figure().subplots())
    assert not len(bars(ax)) and "No intervals" in headings(ax)[1]
    clustered = fr.logit("answer ~ x", DATA).fit(cov_type="cluster", groups=np.arange(300) // 5)
    ax = clustered.plot_calibration(ax=Figure().subplots())
    assert not len(bars(ax)) and "No intervals" in headings(ax)[1]


def test_held_out_curves_are_those_of_the_held_out_predictions(fit):
    held_out = fit.cross_validate()
    risks, (roc, calibration, decision) = held_out.predictions, Figure().subplots(3)
    expected = roc_curve(EVENT, risks, drop_intermediate=False)[:2]
    assert_allclose(held_out.plot_roc(label="A", ax=roc).lines[0].get_data(), expected)
    assert legend(roc) == [f"A (AUC {roc_auc_score(EVENT, risks):.3f})"]
    expected = calibration_curve(EVENT, risks, n_bins=6, strategy="quantile")[::-1]
    assert_allclose(held_out.plot_calibration(bins=6, ax=calibration).lines[0].get_data(), expected)
    everyone, no_one, model = held_out.plot_decision_curve(ax=decision).lines
    for line, given in ((everyone, np.ones(300)), (no_one, np.zeros(300)), (model, risks)):
        assert_allclose(line.get_ydata(), net_benefit(given, line.get_xdata()), atol=1e-12)


def test_decision_curves_share_their_references_if_they_share_their_rows(fit, ax):
    fit.plot_decision_curve(label="A", ax=ax)
    fit.cross_validate().plot_decision_curve(label="B", ax=ax)
    fit.plot_decision_curve(DATA.head(50), label="C", ax=ax)
    assert legend(ax) == ["Treat all", "Treat none", "A", "B", "Treat all (C)", "C"]


def test_curves_that_cannot_be_drawn_are_refused(fit):
    with pytest.raises(fr.DataError, match="at least two classes"):
        fit.plot_decision_curve(DATA[EVENT])
    with pytest.raises(fr.FormregError, match=r"no plot_roc.*two classes"):
        fr.ols("amount ~ x", DATA).fit().cross_validate().plot_roc()
