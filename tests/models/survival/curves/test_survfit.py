"""The traps of curves, their levels in simulations, their files and their figure."""

import pickle
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import formreg as fr
from formreg.models.survival.curves.estimates import risks_at

LUNG, MGUS = fr.datasets.load("lung"), fr.datasets.load("mgus")
BY_SEX = "Surv(days, died) ~ sex"
SMALL = pd.DataFrame({"t": [1, 2, 3, 4, 2, 5], "d": [1, 1, 1, 1, 0, 0], "arm": list("aaaabb")})


def incidences(**options):
    return fr.survfit("Surv(months, outcome) ~ sex", MGUS, censored="censored", **options).fit()


def test_an_arm_with_no_events_has_no_median_and_says_so():
    fit = fr.survfit("Surv(t, d) ~ arm", SMALL).fit()
    assert_array_equal(fit.medians().estimate, [2.5, np.nan])  # the middle of the stretch at a half
    assert "no events in arm = b" in " ".join(fit.summary().notes)
    assert "not reached" in str(fit.summary())
    assert_allclose(
        fit.logrank().statistic, (4 - 2 / 3 - 3 / 5 - 2 / 3 - 1 / 2) ** 2 / (4 / 9 + 0.49)
    )


def test_only_a_curve_with_nobody_left_is_known_beyond_follow_up():
    fit = fr.survfit("Surv(t, d) ~ arm", SMALL).fit()
    assert_array_equal(fit.tidy([9, 5]).estimate, [0, 0, 1, np.nan])
    assert_allclose(fit.restricted_means(9).estimate, [2.5, np.nan])
    assert "Follow-up of arm = b ends at 5" in str(fr.table(fit.tidy(9)))


def test_a_cohort_with_no_events_has_a_flat_curve_and_no_test():
    fit = fr.survfit("Surv(t, d) ~ arm", SMALL.assign(d=0)).fit()
    assert (fit.tidy().estimate == 1).all()
    with pytest.raises(fr.DataError, match="no events"):
        fit.logrank()


@pytest.mark.parametrize("weights", [None, "w"])
def test_groups_that_are_never_at_risk_together_have_no_test(weights):
    rows = LUNG.assign(start=2000 * (LUNG.sex == "male"), w=LUNG.age / 7)
    fit = fr.survfit("Surv(start, start + days, died) ~ sex", rows, weights=weights).fit()
    with pytest.raises(fr.DataError, match="two groups are at risk"):
        fit.logrank()


def test_censoring_a_competing_cause_is_warned_of():
    with pytest.warns(fr.DataWarning, match="overstates its risk"):
        naive = fr.survfit("Surv(months, outcome) ~ sex", MGUS, event="progression").fit()
    proper = incidences(event="progression")
    risks = proper.tidy(240).query("cause == 'progression'").estimate.to_numpy()
    assert (1 - naive.tidy(240).estimate > 1.5 * risks).all()
    assert proper.logrank().cause == "progression"


def test_times_that_differ_by_rounding_are_tied():
    rows = pd.DataFrame({"t": [0.1 + 0.2, 0.3, 0.1 + 0.2, 1], "d": [1, 0, 1, 0]})
    fit = fr.survfit("Surv(t, d) ~ 1", rows).fit()
    assert len(fit.tidy()) == 2
    for time in (0.3, 0.1 + 0.2, 0.7 - 0.4):
        assert_allclose(fit.tidy(time)[["at_risk", "events", "estimate"]], [[4, 2, 0.5]])


def test_the_numbers_at_risk_follow_late_entry_between_events():
    rows = LUNG.assign(start=LUNG.days * (LUNG.age % 4) // 5)
    times = np.arange(1, 1100, 7)
    found = fr.survfit("Surv(start, days, died) ~ 1", rows).fit().tidy([0, *times]).at_risk
    expected = [((rows.start < time) & (time <= rows.days)).sum() for time in times]
    assert_array_equal(found, [(rows.start == 0).sum(), *expected])


def test_a_curve_that_ends_before_others_enter_is_warned_of():
    rows = pd.DataFrame({"s": [0, 2, 2], "t": [1, 3, 4], "d": [1, 1, 0]})
    with pytest.warns(fr.DataWarning, match="enter later cannot move the curve"):
        fr.survfit("Surv(s, t, d) ~ 1", rows).fit()


def test_a_group_that_is_one_cluster_has_no_errors():
    with pytest.warns(fr.DataWarning, match="1 cluster, so it has no errors"):
        fit = fr.survfit(BY_SEX, LUNG).fit(cov_type="cluster", groups="sex")
    assert fit.tidy(365).std_error.isna().all()


@pytest.mark.parametrize("weights", [None, "age"])
def test_frequency_weights_are_copies(weights):
    copies = LUNG.age % 3
    fit = fr.survfit(BY_SEX, LUNG, weights=weights, freq_weights=copies).fit()
    long = fr.survfit(BY_SEX, LUNG.loc[LUNG.index.repeat(copies)], weights=weights).fit()
    assert_frame_equal(fit.tidy(), long.tidy(), rtol=1e-9)
    assert_allclose(fit.logrank().statistic, long.logrank().statistic)


def test_groups_are_combinations_in_the_order_of_their_categories():
    rows = LUNG.assign(sex=pd.Categorical(LUNG.sex, ["male", "female"]), old=(LUNG.age > 60) * 0.5)
    found = fr.survfit("Surv(days, died) ~ sex + old", rows).fit().tidy(200)
    assert found[["sex", "old"]].to_numpy().tolist() == [
        [sex, old] for sex in ("male", "female") for old in (0, 0.5)
    ]
    alone = fr.survfit("Surv(days, died) ~ 1", rows, subset=(rows.sex == "male") & (rows.old > 0))
    assert_allclose(found.estimate[1], alone.fit().tidy(200).estimate[0])


def test_strata_leave_the_curves_alone_unless_they_are_the_only_groups():
    expected = fr.survfit(BY_SEX, LUNG).fit().tidy()
    for right in ("sex + strata(age > 60)", "strata(sex)", "C(sex)"):
        assert_frame_equal(fr.survfit(f"Surv(days, died) ~ {right}", LUNG).fit().tidy(), expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fr.survfit("days ~ sex", LUNG), "needs a response such as Surv"),
        (lambda: fr.survfit("Surv(-days, died) ~ 1", LUNG).fit(), "negative"),
        (lambda: fr.survfit("Surv(days, died + 1) ~ 1", LUNG).fit(), "Name the value"),
        (lambda: fr.survfit("Surv(days, days, type='interval2') ~ 1", LUNG), "use survreg"),
        (lambda: fr.survfit(f"{BY_SEX} + offset(age)", LUNG), "offset"),
        (lambda: fr.survfit("Surv(t, d) ~ time", SMALL.assign(time=SMALL.arm)).fit(), "Rename"),
        (lambda: fr.survfit(BY_SEX, LUNG).fit(cov_type="HC3"), "no HC3"),
        (lambda: fr.survfit("Surv(days, died) ~ 1", LUNG).fit().logrank(), "this fit has 1"),
        (lambda: fr.survfit("Surv(days, died) ~ age", LUNG).fit().plot(), "cut a number"),
        (lambda: incidences(weights="age").logrank(), "Use finegray"),
        (lambda: incidences().logrank("relapse"), "cause must be one of"),
        (lambda: incidences().tidy([-1]), "not negative"),
        (lambda: incidences().restricted_means([1, 2]), "one time"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(fr.FormregError, match=message):
        call()


def test_files_and_pickles_keep_every_answer(tmp_path):
    fit = incidences(event="progression")
    fit.save(path := tmp_path / "curves.json")
    for copy in (fr.load(path), pickle.loads(pickle.dumps(fit))):
        assert_frame_equal(copy.tidy(), fit.tidy(), check_exact=True)
        assert_frame_equal(copy.restricted_means(99.5), fit.restricted_means(99.5))
        assert (str(copy.summary()), repr(copy)) == (str(fit.summary()), repr(fit))
    restore, (document, env) = fit.__reduce__()
    document["curves"][0]["estimates"] = document["counts"]
    with pytest.raises(fr.ModelFileError, match="estimates"):
        restore(document, env)


def test_a_stored_file_of_format_3_still_opens():
    stored = fr.load(Path(__file__).with_name("format_3.json"))
    fit = fr.survfit("Surv(t, d) ~ arm", SMALL).fit()
    assert_frame_equal(stored.tidy(), fit.tidy())
    assert str(stored.summary()) == str(fit.summary())


@pytest.mark.parametrize("weights", [None, "age"])
def test_the_risks_of_plain_arrays_are_the_curves(weights):
    status = MGUS.outcome.map({"censored": 0, "progression": 1, "death": 2})
    y = np.column_stack([np.full(len(MGUS), -np.inf), MGUS.months, status, MGUS.age])
    found = risks_at(y, MGUS.sex.to_numpy(), 120, None, weights and MGUS.age.to_numpy(float))
    expected = incidences(weights=weights).tidy(120).query("cause == 'progression'")
    assert_allclose(np.transpose(found), expected[list(found._fields)])


@pytest.mark.slow
def test_intervals_and_tests_hold_their_level_in_weighted_clusters():
    """Each pair shares its time of event, so errors that ignored the pairs would be too small."""
    rng, covered = np.random.default_rng(0), []
    pair = np.arange(150).repeat(2)
    for _ in range(200):
        event, end = rng.exponential(size=150)[pair], rng.uniform(0, 4, 300)
        rows = {"t": np.minimum(event, end), "d": event < end, "arm": pair % 2}
        model = fr.survfit("Surv(t, d) ~ arm", pd.DataFrame(rows), weights=rng.uniform(1, 3, 300))
        fit = model.fit(cov_type="cluster", groups=pair)
        frames = ((fit.tidy(1), np.exp(-1)), (fit.restricted_means(1.5), 1 - np.exp(-1.5)))
        inside = [((own.conf_low < true) & (true < own.conf_high)).mean() for own, true in frames]
        covered.append([*inside, fit.logrank().pvalue > 0.05])
    assert_allclose(np.mean(covered, axis=0), 0.95, atol=0.035)


@pytest.mark.parametrize(
    "names", [["all"], ["a", "$b$"], [f"{n} " + "long " * 17 for n in range(6)]]
)
def test_the_numbers_at_risk_stand_under_their_ticks_and_no_text_collides(names):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    rows = LUNG.assign(arm=np.array(names)[LUNG.age % len(names)])
    right, times = "arm" if len(names) > 1 else "1", [0, 250, 500, 750]
    ax = fr.survfit(f"Surv(days, died) ~ {right}", rows).fit().plot(times)
    ax.figure.canvas.draw()
    counts = [text for text in ax.texts if text.get_text().isdigit()]
    expected = [(own.days >= time).sum() for _, own in rows.groupby("arm") for time in times]
    assert [int(text.get_text()) for text in counts] == expected
    centres = [text.get_window_extent().intervalx.mean() for text in counts]
    ticks = [ax.transData.transform((time, 0))[0] for time in times]
    assert_allclose(centres, ticks * len(names), atol=1)
    texts = [*ax.texts, ax.xaxis.label, *filter(None, [ax.get_legend()])]
    boxes = [text.get_window_extent() for text in texts if getattr(text, "get_text", object)()]
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert all(ax.figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    pyplot.close(ax.figure)
