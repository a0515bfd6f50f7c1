"""What mixed models do with awkward input, and what they add to a result."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from inference_cases import close

import formreg as fr

SLEEP, CBPP = fr.datasets.load("sleepstudy"), fr.datasets.load("cbpp")
SLOPES = "reaction ~ days + (days | subject)"


def pupils(seed=0):
    """Eight schools, which all call their three classes a, b and c."""
    random = np.random.default_rng(seed)
    school, room = np.divmod(np.arange(240) // 10, 3)
    x, rater = random.normal(size=240), random.integers(6, size=240)
    y = x + random.normal(size=8)[school] + random.normal(size=24)[3 * school + room]
    y += random.normal(size=6)[rater] + random.normal(size=240)
    columns = {"school": school, "class": np.array([*"abc"])[room], "rater": rater}
    return pd.DataFrame({"y": y, "x": x, **columns})


PUPILS = pupils()


@pytest.mark.parametrize(("model", "response"), [(fr.mixedlm, "reaction"), (fr.mixedglm, "slow")])
def test_time_in_days_or_in_epoch_seconds_is_the_same_fit(model, response):
    rows = SLEEP.assign(slow=SLEEP["reaction"] > 300, seconds=1.7e9 + 86400 * SLEEP["days"])
    days, seconds = (
        model(f"{response} ~ {time} + ({time} | subject)", rows).fit()
        for time in ("days", "seconds")
    )
    assert seconds.converged and not seconds.singular
    close(seconds.fittedvalues, days.fittedvalues, 1e-6)
    close(seconds.pvalues["seconds"], days.pvalues["days"], 1e-6)
    close(seconds.cov_re.iloc[1, 1] * 86400**2, days.cov_re.iloc[1, 1], 1e-6)


def test_a_variance_of_zero_gives_least_squares_and_names_the_term():
    rows = SLEEP.assign(
        y=SLEEP["reaction"] - SLEEP.groupby("subject")["reaction"].transform("mean")
    )
    with pytest.warns(fr.DataWarning, match=r"\(1 \| subject\) has a variance of zero.*Leave"):
        fit = fr.mixedlm("y ~ days + (1 | subject)", rows).fit()
    plain = smf.ols("y ~ days", rows).fit()
    assert fit.singular and fit.converged and fit.icc == 0
    close([fit.params, fit.bse, fit.pvalues], [plain.params, plain.bse, plain.pvalues], 1e-6)


def test_a_perfect_correlation_offers_simpler_terms():
    noise = np.tile([1, -1, -1, 1, 0, 0, 1, -1, -1, 1], 18)  # it has no mean and no slope
    rows = SLEEP.assign(y=SLEEP["subject"] % 5 * (3 + SLEEP["days"]) + noise)
    with pytest.warns(fr.DataWarning, match=r"±1.*\(1 \| subject\) or \(1 \+ days \|\| subject\)"):
        fit = fr.mixedlm("y ~ days + (days | subject)", rows).fit()
    assert fit.singular and fit.converged
    close(fit.cov_re.iloc[0, 1] ** 2, np.diag(fit.cov_re).prod())


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        ("(1 | row)", "Each group of row has one row"),
        ("(1 | study)", "only one group"),
        ("(age | subject)", "'age' never varies within a group of subject"),
        ("C(subject) + (1 | subject)", "already fit each group of subject"),
        ("(C(days) | subject)", "cannot be told apart from each other, or from the residual"),
        ("days", "no random term"),
        ("(1 | subject/study)", "subject and subject:study put the rows in the same groups"),
        ("(1 | subject) + (days | subject)", r"intercept is repeated.*\(0 \+ x \| subject\)"),
        ("(C(days > 4) || subject)", r"\|\| does not part them"),
        ("days * (days | subject)", "Add each random term in brackets"),
        ("(days + (1 | subject))", "Add each random term in brackets"),
        ("(1 | subject + age)", "for crossed groups"),
    ],
)
def test_what_cannot_be_told_apart_is_refused(terms, cause):
    rows = SLEEP.assign(row=range(len(SLEEP)), study="a", age=SLEEP["subject"] % 7)
    with pytest.raises(fr.FormregError, match=cause):
        fr.mixedlm(f"reaction ~ {terms}", rows).fit()


def test_a_logical_or_is_no_random_term():
    fit = fr.mixedlm("y ~ I((x > 1) | (x < -1)) + (1 | (school/class))", PUPILS).fit()
    assert list(fit.ranef()) == ["school", "school:class"]


@pytest.mark.parametrize(("ratio", "error"), [(1e3, 1e-6), (1e4, 1e-4)])
def test_groups_that_differ_far_more_than_their_rows(ratio, error):
    """The residual variance is a difference of sums, so it loses two digits for each tenfold."""
    rows = SLEEP.assign(y=20 * ratio * (SLEEP["subject"] % 5) + SLEEP["reaction"])
    fit = fr.mixedlm("y ~ days + (1 | subject)", rows).fit()
    close(fit.scale, smf.ols("y ~ days + C(subject)", rows).fit().scale, error)
    close(fit.tidy()["df"], [17, 161], 1e-3)


@pytest.mark.parametrize("noise", [0, 1e-9, 1e-7])
@pytest.mark.parametrize("slope", ["1", "days"])
def test_groups_that_leave_no_residual_are_refused(noise, slope):
    level = SLEEP["subject"] % 5 + (slope == "days") * SLEEP["days"] * (SLEEP["subject"] % 3)
    rows = SLEEP.assign(y=level + noise * SLEEP["reaction"])
    with pytest.raises(fr.DataError, match="groups' effects fit y exactly"):
        fr.mixedlm(f"y ~ days + ({slope} | subject)", rows).fit()


def test_an_event_that_never_varies_within_a_group_is_refused():
    with pytest.raises(fr.DataError, match="never varies within a group of school"):
        fr.mixedglm("y ~ x + (1 | school)", PUPILS.assign(y=PUPILS["school"] % 2)).fit()


@pytest.mark.filterwarnings("ignore:Overdispersion")
@pytest.mark.parametrize("family", ["binomial", "poisson", "negative_binomial"])
def test_a_level_with_no_events_leaves_the_fit_of_the_other_rows(family):
    y = PUPILS["y"] > 0 if family == "binomial" else np.exp(PUPILS["y"] / 2).round()
    rows = PUPILS.assign(room=PUPILS["class"], y=y * (PUPILS["class"] != "c") * 1)
    with pytest.warns(fr.SeparationWarning):
        fit = fr.mixedglm("y ~ room + (1 | school)", rows, family).fit()
    rest = fr.mixedglm("y ~ room + (1 | school)", rows[rows["room"] != "c"], family).fit()
    close([fit.params.iloc[:2], fit.bse.iloc[:2]], [rest.params, rest.bse], 1e-5)
    assert np.isnan(fit.bse.iloc[2])


def test_anova_lm_tests_the_random_terms_against_none():
    """The statistics are lme4's."""
    plain = fr.ols("reaction ~ days", SLEEP, weights=1 + SLEEP["days"]).fit()
    mixed = fr.mixedlm(SLOPES, SLEEP, weights=1 + SLEEP["days"]).fit(reml=False)
    close(fr.anova_lm(plain, mixed).loc[1, ["chi2", "df_diff"]], [174.593849, 3], 1e-5)
    formula = "cbind(incidence, size - incidence) ~ C(period)"
    plain, model = (
        fr.glm(formula, CBPP, "binomial").fit(cov_type="nonrobust"),
        fr.mixedglm(f"{formula} + (1 | herd)", CBPP),
    )
    close(fr.anova_lm(plain, model.fit()).loc[1, ["chi2", "df_diff"]], [14.0058352, 1], 1e-5)
    with pytest.raises(fr.FormregError, match="same quadrature"):
        fr.anova_lm(model.fit(), model.fit(quadrature=5))


def test_a_slope_for_a_factor_of_many_levels_is_refused_with_a_term_that_fits():
    at = np.arange(3000)
    rows = pd.DataFrame({"y": np.sin(at), "a": at % 50, "g": at // 100})
    with pytest.raises(fr.DataError, match=r"50 correlated effects.*1,275.*\(1 \| g/C\(a\)\)"):
        fr.mixedlm("y ~ (C(a) | g)", rows).fit()


@pytest.mark.parametrize("reml", [True, False])
@pytest.mark.parametrize("terms", ["(1 | a) + (1 | b)", "(x | a) + (1 | b)"])
def test_average_information_finds_the_minimum_of_the_general_search(terms, reml, monkeypatch):
    rng, size = np.random.default_rng(0), 12_000
    a, b, x = rng.integers(0, 700, size), rng.integers(0, 510, size), rng.normal(size=size)
    effects = rng.normal(size=(3, 700))
    y = x + effects[0, a] + x * effects[1, a] / 2 + effects[2, b] / 2 + rng.normal(size=size)
    model = fr.mixedlm(f"y ~ x + {terms}", pd.DataFrame({"y": y, "x": x, "a": a, "b": b}))
    with monkeypatch.context() as patch:
        patch.setattr("formreg.models.mixed.mixedlm.minimise", None)
        found = model.fit(reml=reml)
    monkeypatch.setattr("formreg.models.mixed.latent.average_information.MANY_CROSSED", np.inf)
    expected = model.fit(reml=reml)
    assert found.llf == pytest.approx(expected.llf, abs=1e-5)
    close(found.params, expected.params, 1e-6)
    close(found.bse, expected.bse, 1e-4)  # a thousandth of the error of a variance
    close(found.tidy()["df"], expected.tidy()["df"], 0.02)


def test_too_many_crossed_levels_are_refused():
    rows = pd.DataFrame({"y": np.sin(range(39_000)), "a": np.arange(39_000) // 3})
    with pytest.raises(
        fr.DataError, match="13,000 crossed random effects, and the limit is 12,000"
    ):
        fr.mixedlm("y ~ (1 | a) + (1 | b)", rows.assign(b=rows.index % 13_000)).fit()


def test_labels_that_schools_reuse_are_nested():
    fit = fr.mixedlm("y ~ x + (1 | school/class)", PUPILS).fit()
    rows = PUPILS.assign(room=PUPILS["class"] + PUPILS["school"].astype(str))
    close(fit.llf, fr.mixedlm("y ~ x + (1 | school) + (1 | room)", rows).fit().llf)
    assert [len(effects) for effects in fit.ranef().values()] == [8, 24]
    assert "Groups: school:class 24" in " ".join(str(fit.summary()).split())


def test_cross_validation_holds_out_whole_groups():
    found = fr.mixedlm(SLOPES, SLEEP).fit().cross_validate(3).predictions
    folds = found.groupby(SLEEP["subject"]).first()  # a fold's subjects all get the same line
    assert folds.nunique() == 3
    held = SLEEP["subject"].map(folds) == folds.iloc[0]
    other = fr.mixedlm(SLOPES, SLEEP[~held]).fit()
    close(found[held], other.predict(SLEEP[held], random=False))


def test_a_new_group_is_refused_or_predicted_as_an_average_one():
    fit, new = fr.mixedlm(SLOPES, SLEEP).fit(), pd.DataFrame({"days": 2, "subject": [308, 1]})
    with pytest.raises(fr.DataError, match="population"):
        fit.predict(new)
    average, own = fit.params @ [1, 2], fit.ranef()["subject"].loc[308] @ [1, 2]
    close(fit.predict(new, unseen="population"), [average + own, average])
    close(fit.predict(new[["days"]], random=False), [average, average])


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "options",
    [{}, {"re_formula": "~x"}, {"re_formula": "1", "vc_formula": {"room": "0 + C(room)"}}],
)
def test_statsmodels_arguments(options):
    rows = PUPILS.assign(room=PUPILS["class"], y=PUPILS["y"] + PUPILS["school"] % 3 * PUPILS["x"])
    ours, theirs = (
        model("y ~ x", rows, groups=rows["school"], **options).fit(method="bfgs")
        for model in (fr.mixedlm, smf.mixedlm)
    )
    assert 0 < ours.llf - theirs.llf + 1e-9 < 1e-4
    close(ours.predict(rows), theirs.predict(rows), 1e-3, 1e-4)


@pytest.mark.slow
def test_a_bootstrap_of_crossed_groups_gives_no_errors():
    fit = fr.mixedlm("y ~ x + (1 | school) + (1 | rater)", PUPILS).fit()
    with pytest.raises(fr.DataError, match="rater and school cross"):
        fit.bootstrap(reps=2)
    with pytest.warns(fr.DataWarning, match="groups of rater cross"):
        found = fit.bootstrap(reps=2, groups="school")
    assert found.draws.notna().all(axis=None)
    assert found.tidy(method="percentile").iloc[:, 1:].isna().all(axis=None)


@pytest.mark.slow
def test_a_school_that_is_drawn_twice_has_twice_the_classes():
    fit = fr.mixedlm("y ~ x + (1 | school/class)", PUPILS).fit()
    found = fit.bootstrap(lambda refit: len(refit.ranef()["school:class"]), reps=3)
    assert (found.draws == 24).all(axis=None)


@pytest.mark.slow
def test_the_report_and_a_table_of_models(tmp_path):
    pytest.importorskip("matplotlib")
    fit = fr.mixedlm(SLOPES, SLEEP).fit()
    fit.report(tmp_path / "report.html", cv=None)
    assert "Random effects of subject" in (tmp_path / "report.html").read_text(encoding="utf-8")
    table = " ".join(str(fr.summary_col([fr.ols("reaction ~ days", SLEEP).fit(), fit])).split())
    assert "SD of days: subject 5.922" in table and "Groups: subject 18" in table


@pytest.mark.parametrize(
    ("options", "fitting", "cause"),
    [
        ({"family": "quasibinomial"}, {}, "random terms need a likelihood"),
        ({"link": "log"}, {}, "a mean that the binomial family cannot have"),
        ({}, {"quadrature": 5}, "single random effect"),
        ({}, {"cov_type": "HC1"}, "has no HC1 covariance"),
    ],
)
def test_options_that_do_not_apply_are_refused(options, fitting, cause):
    formula = "cbind(incidence, size - incidence) ~ (period | herd)"
    with pytest.raises(fr.FormregError, match=cause):
        fr.mixedglm(formula, CBPP, **options).fit(**fitting)
