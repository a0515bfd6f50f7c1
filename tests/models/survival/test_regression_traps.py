"""Awkward times, events, columns and sets give the right answer, or an error with the cause."""

import re

import numpy as np
import pytest
from cohorts import INFERT, LUNG, MGUS, NEW
from numpy.testing import assert_allclose

import formreg as fr

TIMED, LATE = "Surv(months, died) ~ ", "Surv(entry, months, died) ~ "
MATCHED = "case ~ spontaneous + induced + strata(set)"
MALE = 1.0 * (LUNG["sex"] == "male")
each_model = pytest.mark.parametrize("model", [fr.coxph, fr.survreg])


def cox(terms, data=LUNG, **options):
    return fr.coxph(TIMED + terms, data, **options).fit()


def curves(fit, new=NEW, time=12):
    return fit.get_prediction(new, times=time).summary_frame().to_numpy()


def check_same(fit, other):
    assert_allclose(np.r_[fit.params, fit.bse], np.r_[other.params, other.bse], 1e-7)


@each_model
@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [
        ("months", -1, "negative in 1 row"),
        ("entry", -1, "negative in 1 row"),
        ("entry", LUNG["months"][0], "stop equals the start in 1 row"),
        ("entry", 99, "stop is before the start in 1 row"),
        ("months", np.inf, "finite"),
        ("died", 2, "coded 0, 1, 2"),
    ],
)
def test_a_wrong_row(model, column, value, cause):
    data = LUNG.assign(**{column: LUNG[column].mask(LUNG.index == 0, value)})
    with pytest.raises(fr.DataError, match=cause):
        model(LATE + "age", data).fit()


def test_a_row_whose_length_is_only_rounding():
    data = LUNG.assign(entry=LUNG["entry"].mask(LUNG.index == 0, LUNG["months"] - 1e-12))
    with pytest.raises(fr.DataError, match="only by rounding in 1 row"):
        fr.coxph(LATE + "age", data).fit()


def test_times_that_differ_by_rounding_are_tied():
    noise = 1 + 1e-13 * (LUNG["age"] - 60)
    data = LUNG.assign(months=LUNG["months"] * noise, entry=LUNG["entry"] / noise)
    fit, other = (fr.coxph(LATE + "age", own).fit() for own in (data, LUNG))
    check_same(fit, other)
    assert_allclose(curves(fit), curves(other), 1e-9)


def test_an_event_at_time_zero():
    data = LUNG.assign(months=LUNG["months"] - 1)
    check_same(cox("age", data), cox("age"))
    with pytest.raises(fr.DataError, match="event is at time zero in 9 rows"):
        fr.survreg(TIMED + "age", data).fit()


def test_splitting_the_follow_up_changes_nothing():
    months = LUNG.loc[LUNG.index.repeat(LUNG["months"])].reset_index(names="id")
    stop = months.groupby("id").cumcount() + 1
    data = months.assign(
        entry=stop - 1, months=stop, died=months["died"] * (stop == months["months"])
    )
    check_same(fr.survreg(LATE + "age", data).fit(), fr.survreg(TIMED + "age", LUNG).fit())
    check_same(fr.coxph(LATE + "age", data).fit(), cox("age"))


@each_model
@pytest.mark.parametrize(
    ("codes", "event"), [((False, True), None), ((1, 2), 2), ((1, 0), 0), (("no", "yes"), "yes")]
)
def test_event_codings(model, codes, event):
    data = LUNG.assign(died=np.array(codes)[LUNG["died"]])
    check_same(model(TIMED + "age", data, event=event).fit(), model(TIMED + "age", LUNG).fit())


@each_model
@pytest.mark.parametrize(
    ("died", "event", "cause"),
    [(LUNG["died"] + 1, None, "event=2"), (LUNG["died"], 3, "not among"), (0, None, "no event")],
)
def test_codings_that_are_refused(model, died, event, cause):
    with pytest.raises(fr.DataError, match=cause):
        model(TIMED + "age", LUNG.assign(died=died), event=event).fit()


@pytest.mark.parametrize("censored", [0, "Censor"])
def test_a_wrong_code_does_not_make_censoring_a_cause(censored):
    with pytest.raises(fr.DataError, match="not among the statuses"):
        fr.finegray("Surv(months, outcome) ~ age", MGUS, event="death", censored=censored).fit()


def test_finegray_with_nothing_to_compete_is_cox():
    fit = fr.finegray(TIMED + "age + sex", LUNG, event=1, censored=0).fit()
    other = fr.coxph(TIMED + "age + sex", LUNG).fit(ties="breslow", cov_type="HC0")
    check_same(fit, other)
    assert_allclose(fit.predict(NEW, times=12), 1 - other.predict(NEW, times=12), 1e-9)


def test_an_arm_with_no_events():
    with pytest.warns(fr.SeparationWarning, match="sex"):
        fit = cox("age + sex", LUNG.assign(died=LUNG["died"] * MALE))
    men = cox("age", LUNG[MALE == 1])
    assert np.isnan(fit.bse["sex[T.male]"])
    assert_allclose([fit.params["age"], fit.bse["age"]], np.r_[men.params, men.bse], 1e-6)
    assert_allclose(curves(fit, NEW[1:]), curves(men, NEW[1:]), 1e-6)
    assert_allclose(curves(fit, NEW[:1]), [[1, np.nan, np.nan, np.nan]], 1e-6)


def test_an_arm_with_no_events_in_survreg():
    with pytest.warns(fr.SeparationWarning, match="sex"):
        fit = fr.survreg(TIMED + "age + sex", LUNG.assign(died=LUNG["died"] * MALE)).fit()
    men = fr.survreg(TIMED + "age", LUNG[MALE == 1]).fit()
    assert_allclose([fit.params["age"], fit.bse["age"]], [men.params["age"], men.bse["age"]], 1e-5)


def test_before_the_first_event_and_after_follow_up():
    fit = cox("age + strata(sex)")
    assert_allclose(curves(fit, time=0.5), [[1, 0, 1, 1]] * 2, atol=1e-100)
    with pytest.warns(fr.ExtrapolationWarning, match="sex is 'female'"):
        chances = fit.predict(NEW, times=34)
    assert chances.isna().to_numpy().ravel().tolist() == [True, False]


def test_an_adjusted_chance_outlasts_the_other_strata():
    fit = cox("age + strata(sex)")
    with pytest.warns(fr.ExtrapolationWarning):
        found = fit.marginal_predictions("sex", times=34)
    men = fit.predict(LUNG.assign(sex="male"), times=34)
    assert_allclose(found["estimate"], [np.nan, men.to_numpy().mean()], 1e-9)
    assert found["std_error"].isna().tolist() == [True, False]


@pytest.mark.parametrize(
    ("z", "others", "keeping"),
    [
        (2 * LUNG["age"] + 3, "", [113, 143]),
        (2 * LUNG["age"] + 3, "+ strata(sex)", [113, 143]),
        (MALE, "+ strata(sex)", [0, 1]),
        (LUNG["age"] + 5 * MALE, "+ strata(sex) + (1 | grade)", [55, 75]),
    ],
)
def test_new_rows_that_break_an_aliasing(z, others, keeping, tmp_path):
    with pytest.warns(fr.CollinearityWarning, match="'z'.* is constant"):
        fit = cox(f"age + z {others}", LUNG.assign(z=z))
    expected = curves(cox(f"age {others}"))
    assert_allclose(curves(fit, NEW.assign(z=keeping)), expected, 1e-6)
    fit.save(tmp_path / "model.json")
    for own in (fit, fr.load(tmp_path / "model.json")):
        with pytest.warns(fr.CollinearityWarning, match="not estimable"):
            found = own.predict(NEW.assign(z=np.add(keeping, [0, 0.1])), times=12)
        assert_allclose(found.iloc[:, 0], [expected[0, 0], np.nan], 1e-6)


def test_a_hazard_ratio_that_breaks_an_aliasing_in_every_stratum():
    with pytest.warns(fr.CollinearityWarning):
        fit = cox("age + z + male + strata(sex)", LUNG.assign(z=2 * LUNG["age"], male=MALE))
    with pytest.warns(fr.CollinearityWarning, match="not estimable"):
        ratios = fit.predict(NEW.assign(z=[110, 141], male=1))
    assert ratios.isna().tolist() == [False, True]


@pytest.mark.parametrize(("origin", "unit"), [(1e9, 1), (-1e9, 1), (0, 1e-50), (0, 1e50)])
def test_extreme_columns(origin, unit):
    data, new = (own.assign(age=origin + unit * own["age"]) for own in (LUNG, NEW))
    for time in (0, 12):
        expected = curves(cox("age + sex"), time=time)
        assert_allclose(curves(cox("age + sex", data), new, time), expected, 1e-6, 1e-100)


@pytest.mark.parametrize(("origin", "unit"), [(1.7e9, 1), (0, 1e-12), (0, 1e12)])
def test_extreme_times(origin, unit):
    fit = cox("age", LUNG.assign(months=origin + unit * LUNG["months"]))
    assert_allclose(curves(fit, time=origin + 12 * unit), curves(cox("age")), 1e-9)


@pytest.mark.parametrize("sets", ["set", "pooled"])
def test_sets_that_lie_far_apart(sets):
    formula = MATCHED.replace("set", sets)
    data = INFERT.assign(induced=INFERT["induced"] + 1e6 * INFERT[sets])
    check_same(fr.clogit(formula, data).fit(), fr.clogit(formula, INFERT).fit())


@pytest.mark.parametrize("terms", ["age", "age + strata(sex)"])
@pytest.mark.parametrize("size", [-400, 1000])
def test_a_large_offset(terms, size):
    terms, moved = f"{terms} + offset(shift)", LUNG.assign(shift=LUNG["shift"] + size)
    fit, plain = cox(terms, moved), cox(terms)
    check_same(fit, plain)
    assert_allclose([fit.llf, fit.llnull], [plain.llf, plain.llnull], 1e-10)
    assert_allclose(curves(fit, moved[:3]), curves(plain, LUNG[:3]), 1e-7)


@pytest.mark.parametrize("sets", ["set", "pooled"])
def test_an_offset_that_is_constant_within_sets(sets):
    formula = MATCHED.replace("set", sets)
    fit = fr.clogit(formula, INFERT, offset=1000.0 * INFERT[sets]).fit()
    check_same(fit, fr.clogit(formula, INFERT).fit())


def test_an_offset_that_is_no_log():
    with pytest.raises(fr.DataError, match="offset varies too much"):
        cox("age", offset=100 * LUNG["age"])


@each_model
def test_a_term_cannot_use_the_time_that_it_predicts(model):
    with pytest.raises(fr.FormulaError, match="'months', the time that they are to predict"):
        model(TIMED + "age:np.log(months)", LUNG).fit()
    fit = model("Surv(months - entry, died) ~ entry", LUNG).fit()
    check_same(fit, model(TIMED + "entry", LUNG.eval("months = months - entry")).fit())


@pytest.mark.parametrize("second", ["old", "age > 62"])
def test_one_of_two_variables_of_the_strata_can_be_set(second, tmp_path):
    data = LUNG.assign(old=LUNG["age"] > 62)
    fit = cox(f"shift + strata(sex, {second})", data)

    def mean(**values):
        return fit.predict(data.assign(**values), times=12).to_numpy().mean()

    means = [mean(sex="female"), mean(sex="male")]
    assert_allclose(fit.marginal_predictions("sex", times=12)["estimate"], means, 1e-10)
    effects = fit.marginal_effects(times=12)
    expected = [means[1] - means[0], mean(old=True, age=70) - mean(old=False, age=50)]
    assert_allclose(effects["estimate"][1:], expected, 1e-10)
    if second == "old":
        fit.report(tmp_path / "fit.html", focus="sex", cv=None)
        assert "Means by sex at months" in (tmp_path / "fit.html").read_text()


def test_strata_that_lack_a_combination_cannot_be_set():
    fit = cox("age + strata(sex, old)", LUNG.assign(old=(LUNG["age"] > 62) * MALE))
    with pytest.raises(fr.DataError, match="every combination"):
        fit.marginal_predictions("sex", times=12)
    assert list(fit.marginal_effects(times=12)["term"]) == ["age"]


def test_events_and_sets_are_counted_without_their_weights():
    fit = cox("age", weights=1 + MALE / 2)
    matched = fr.clogit(MATCHED, INFERT, weights=INFERT["set"] / 10).fit()
    for shown in (fit.summary(), fr.summary_col([fit])):
        assert re.search(rf"Events +{LUNG['died'].sum()}\s", str(shown))
    for shown in (matched.summary(), fr.summary_col([matched])):
        assert re.search(r"Sets +83\s.*Cases +83\s", str(shown), re.DOTALL)


def test_ratios_are_drawn_against_the_reference_and_readings_name_their_terms(tmp_path):
    cox("C(sex, Treatment('male')) + age").report(tmp_path / "fit.html", cv=None)
    page = (tmp_path / "fit.html").read_text()
    assert "Against sex = male." in page
    assert "No sign that the hazard ratio of age changes" in page


def test_calls_that_need_another_model_name_it():
    with pytest.raises(fr.FormregError, match="curves have no coefficients"):
        fr.summary_col([fr.survfit(TIMED + "sex", LUNG).fit()])
    with pytest.raises(fr.FormulaError, match='family="cox"'):
        fr.lasso(TIMED + "age", LUNG)


@pytest.mark.parametrize(
    ("term", "advice"),
    [("frailty(sex)", "Gaussian frailty"), ("tt(age)", "Split"), ("Surv(age)", "whole response")],
)
def test_terms_of_r_get_their_counterparts(term, advice):
    with pytest.raises(fr.FormulaError, match=advice):
        cox(term)


def test_with_no_terms_the_hazard_is_nelson_and_aalen():
    fit, months = fr.coxph(TIMED + "1", LUNG).fit(ties="breslow"), LUNG["months"]
    hazard = sum(LUNG["died"][months == t].sum() / (months >= t).sum() for t in range(1, 13))
    assert_allclose(fit.predict(NEW, times=12), np.exp(-hazard), 1e-12)
    assert "Events" in str(fit.summary())


def test_the_scale_of_sampling_weights_changes_no_error():
    for terms in ("1", "age"):
        fits = (cox(terms, weights=size * LUNG["w"]) for size in (1, 1000))
        assert_allclose(*map(curves, fits), 1e-7)


def test_columns_named_strata_and_surv():
    data = LUNG.assign(strata=LUNG["ecog"], Surv=LUNG["age"])
    check_same(cox("Surv + strata", data), cox("age + ecog"))
    check_same(cox("Surv + strata(strata)", data), cox("age + strata(ecog)"))


def test_a_function_of_the_user_named_strata():
    env = {"strata": np.sqrt}
    check_same(cox("strata(age)", env=env), cox("np.sqrt(age)"))
    fits = (fr.feols(f"days ~ {f}(age) | sex", LUNG, env=env).fit() for f in ("strata", "np.sqrt"))
    check_same(*fits)


def test_one_huge_time_ties_no_others():
    months = LUNG["months"].mask(LUNG["months"] == LUNG["months"].max(), 1e12)
    check_same(cox("age", LUNG.assign(months=months)), cox("age"))


def test_a_function_of_the_user_named_surv():
    fit = fr.ols("Surv(days, died) ~ age", LUNG, env={"Surv": np.multiply}).fit()
    check_same(fit, fr.ols("I(days * died) ~ age", LUNG).fit())


@pytest.mark.parametrize("sets", ["set", "pooled"])
def test_a_variable_that_is_constant_within_sets(sets):
    formula = MATCHED.replace("set", sets)
    with pytest.warns(fr.CollinearityWarning, match="'z'.* constant within each set"):
        fit = fr.clogit(f"{formula} + z", INFERT.assign(z=np.sqrt(INFERT[sets]))).fit()
    assert_allclose(fit.params, np.r_[fr.clogit(formula, INFERT).fit().params, np.nan], 1e-8)


def test_weights_that_vary_within_a_set():
    with pytest.raises(fr.DataError, match="vary within 83 sets"):
        fr.clogit(MATCHED, INFERT, weights=1 + INFERT["case"]).fit()


def test_sets_that_say_nothing_are_counted():
    sets = INFERT["set"]
    fit = fr.clogit(MATCHED, INFERT.assign(case=INFERT["case"].mask(sets < 6, sets % 2))).fit()
    assert fit.uninformative_sets == 5
    check_same(fit, fr.clogit(MATCHED, INFERT[sets >= 6]).fit())
