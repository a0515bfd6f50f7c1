"""What `impute` fills, keeps, leaves out and refuses."""

import datetime
import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from level_samples import dropouts
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from threadpoolctl import threadpool_limits

import formreg as fr
from formreg.imputation.chained.draws import Logistic, matched
from formreg.imputation.chained.outcome import hazard_predictors, outcome_formula

TRIAL, LUNG = fr.datasets.load("depression"), fr.datasets.load("lung")


def holes(frame, share=0.2, seed=0):
    return frame.mask(np.random.default_rng(seed).random(frame.shape) < share)


def numbers(count=200, seed=1):
    x, z, noise = np.random.default_rng(seed).normal(size=(3, count))
    return pd.DataFrame({"x": x, "z": z, "y": x + z + noise / 2})


def every_type():
    base = numbers(120)
    steps, grade = (10 * base["x"]).round().astype(int), pd.cut(base["y"], 3, labels=[*"lmh"])
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(steps, "D")
    columns = {
        "single": base["x"].astype("float32"),
        "whole": steps.astype("Int64"),
        "flag": (base["z"] > 0).astype("boolean"),
        "loose flag": (base["y"] > 0).astype(object),
        "ordered": grade.cat.add_categories("unused"),
        "text": grade.astype("string").str.upper(),
        "day": days,
        "zoned": days.dt.tz_localize("UTC"),
        "date": days.dt.date,
        "span": days - days.min(),
        "constant": 1.0,
        7: base["z"],
    }
    frame = holes(pd.DataFrame(columns), 0.1).assign(complete=base["y"] > 1)
    return frame.set_axis(np.arange(120)[::-1] // 2)


def test_gaps_are_filled_and_nothing_else_changes():
    data = every_type()
    before = data.copy()
    for frame in fr.impute(data, 2, iterations=2):
        assert not frame.isna().any(axis=None)
        assert frame.dtypes.equals(data.dtypes)
        assert_frame_equal(frame.mask(data.isna()), data.mask(data.isna()))
        assert all(frame[name].isin(data[name].dropna()).all() for name in data)
        assert isinstance(frame["date"].iloc[0], datetime.date)
    assert_frame_equal(data, before)


@pytest.mark.parametrize(("data", "groups"), [(holes(numbers().round()), None), (TRIAL, "patient")])
def test_a_seed_gives_the_same_imputations_in_any_row_order(data, groups):
    first, again, other = (
        fr.impute(rows, 2, groups=groups, iterations=2, seed=seed)
        for rows, seed in ((data, 0), (data.sample(frac=1, random_state=0), 0), (data, 1))
    )
    assert_frame_equal(again[1].sort_index(), first[1])
    assert not first[0].equals(first[1])
    assert not first[0].equals(other[0])


def test_threads_change_nothing():
    data = holes(numbers(20_000))
    with threadpool_limits(1):
        alone = fr.impute(data, 2, iterations=1)
    with threadpool_limits(2):
        assert_frame_equal(fr.impute(data, 2, iterations=1)[1], alone[1], check_exact=True)


def test_a_donor_is_one_of_the_five_nearest():
    random = np.random.default_rng(0)
    donors, wanted = random.normal(size=40), random.normal(0, 2, 3000)
    chosen = donors[matched(donors, wanted, random)]
    ranks = (np.abs(donors - wanted[:, None]) < np.abs(chosen - wanted)[:, None]).sum(axis=1)
    assert_allclose(np.bincount(ranks) / 3000, [0.2] * 5, atol=0.03)


def test_gaps_beyond_the_donors_are_not_pulled_to_the_middle():
    full = numbers(2000).assign(x=lambda frame: frame["z"] / 2 + frame["x"])
    gaps = full["z"] > 1
    imputed = fr.impute(full.assign(x=full["x"].mask(gaps))[["x", "z"]], 10, iterations=1)
    found = np.mean([frame["x"][gaps] for frame in imputed])
    assert found == pytest.approx(full["x"][gaps].mean(), abs=0.12)


def test_tied_donors_all_give():
    donors = np.repeat([0.0, 1.0], 50)
    chosen = matched(donors, np.full(2000, 0.1), np.random.default_rng(0))
    assert chosen.max() < 50
    assert len(set(chosen)) > 40


def test_the_multinomial_posterior_is_that_of_statsmodels_in_a_large_sample():
    data = numbers(5000)
    x = sm.add_constant(data["x"].to_numpy())
    codes = np.digitize(data["y"], [-1, 1])
    found, expected = Logistic.of(x.T, codes, 3), sm.MNLogit(codes, x).fit(disp=0)
    errors = np.sqrt(np.linalg.inv(found.factor.T @ found.factor).diagonal())
    assert_allclose(found.coefficients, expected.params.T, atol=0.1 * errors.min())
    assert_allclose(errors, expected.bse.T.ravel(), rtol=0.02)


def test_separated_labels_stay_on_their_side():
    full = numbers().assign(sex=lambda f: np.where(f["x"] > 0, "f", "m"), code=lambda f: f["x"] > 0)
    data = full.assign(sex=holes(full[["sex"]])["sex"])
    gaps = data["sex"].isna()
    assert np.mean([(f["sex"] == full["sex"])[gaps] for f in fr.impute(data, 5)]) > 0.95


def test_a_twin_does_not_cut_a_column_off_from_the_others():
    data = holes(numbers(2000), 0.3)
    data.loc[::7, "y"] = np.nan  # so that y is filled after both
    imputed = fr.impute(data.assign(twin=2 * data["x"], one=1), 5)
    assert_allclose(fr.ols("y ~ x + z", imputed).fit().params, [0, 1, 1], atol=0.05)


def test_identifiers_and_text_are_left_out_and_named():
    data = holes(numbers()).assign(row=range(200), note=[None, *(f"n{i}" for i in range(199))])
    with pytest.warns(fr.DataWarning, match=r"'row' \(an identifier\), 'note' \(.*free text"):
        imputed = fr.impute(data, 2)
    assert "Left out (an identifier): 'row'" in repr(imputed)
    assert imputed[0]["note"].equals(data["note"])
    with pytest.raises(fr.DataError, match="left out 'row'"):
        fr.ols("y ~ x + row", imputed).fit()
    fr.ols("y ~ x + row", fr.impute(data, 2, columns=["y", "x", "row"])).fit()
    with pytest.raises(fr.DataError, match="'note' cannot be imputed"):
        fr.impute(data, columns=["y", "note"])


def test_a_model_is_refused_if_the_imputation_ignored_its_outcome_or_subjects():
    imputed = fr.impute(numbers().assign(x=holes(numbers())["x"]), 2, columns=["x", "z"])
    with pytest.raises(fr.DataError, match="left out 'y'"):
        fr.ols("y ~ x", pickle.loads(pickle.dumps(imputed))).fit()
    with pytest.raises(fr.DataError, match="groups='patient'"):
        fr.gls("bdi ~ arm", fr.impute(TRIAL, 2), groups="patient", time="month").fit()


def test_clusters_are_subjects_too_and_values_can_stand_for_their_column():
    model = fr.ols("bdi ~ arm", fr.impute(TRIAL, 2, iterations=1))
    for ask in (model.fit, model.fit().get_robustcov_results):
        with pytest.raises(fr.DataError, match="groups='patient'"):
            ask(cov_type="cluster", groups="patient")
    imputed = fr.impute(TRIAL, 2, groups="patient", iterations=1)
    named, given = (
        fr.gee("bdi ~ arm", imputed, groups=own).fit() for own in ("patient", TRIAL["patient"])
    )
    assert given.bse.equals(named.bse)


def test_subgroups_are_refused_by_a_column_that_the_imputation_left_out():
    early = TRIAL[TRIAL["month"] == 5]
    fit = fr.ols("bdi ~ arm", fr.impute(early, 2, columns=["bdi", "arm", "drug"])).fit()
    assert list(fit.subgroups("arm", "drug")["level"][1:]) == ["no", "yes"]
    for own in (fit, fit.get_robustcov_results("HC1")):
        with pytest.raises(fr.DataError, match="left out 'episode'"):
            own.subgroups("arm", ["drug", "episode"])


@pytest.mark.parametrize(
    ("data", "options", "text"),
    [
        (numbers().assign(x=np.nan), {}, "no observed value of 'x'"),
        (numbers().assign(x=[1, 2, 4] + [np.nan] * 197), {}, "'x' has 3 observed values"),
        (numbers().assign(x=np.inf), {}, "infinite"),
        (numbers(), {"columns": ["xx"]}, "no column 'xx'"),
        (numbers(), {"m": 1}, "at least 2"),
        (numbers().head(0), {}, "no rows"),
        ("rows.parquet", {}, "in memory"),
        (holes(TRIAL), {"groups": "patient"}, "subject is unknown"),
        (
            TRIAL.assign(bdi=TRIAL["bdi"].where(TRIAL["month"] < 8)),
            {"groups": "patient"},
            "month 8",
        ),
        (holes(LUNG), {"outcome": "Surv(days, died)"}, "outcome has missing"),
    ],
)
def test_what_cannot_be_imputed_is_refused(data, options, text):
    with pytest.raises(fr.FormregError, match=text):
        fr.impute(data, **options)


def test_the_hazard_is_nelson_and_aalens():
    event, hazard = hazard_predictors(outcome_formula("Surv(days, died)", list(LUNG)), LUNG)
    days, died = LUNG["days"].to_numpy(), LUNG["died"].to_numpy()
    steps = died / (days[:, None] <= days).sum(axis=1)
    assert_allclose(hazard, (days[:, None] >= days) @ steps)
    assert_allclose(event, died)


def test_an_outcome_may_have_several_causes():
    data = LUNG.assign(cause=np.where(LUNG["died"], LUNG["sex"], "none"))
    assert "cumulative hazard" in repr(fr.impute(data, 2, outcome="Surv(days, cause)"))


@pytest.mark.parametrize("visits", [True, False])
def test_what_is_constant_within_subjects_stays_so(visits):
    data = TRIAL.assign(**holes(TRIAL[["baseline", "drug"]], 0.6))
    data = data if visits else data.drop(columns="month")
    imputed = fr.impute(data, 2, groups="patient", iterations=2)
    assert ("own model" if visits else "random intercept") in repr(imputed)
    for frame in imputed:
        assert not frame.isna().any(axis=None)
        assert (frame.groupby("patient")[["baseline", "drug"]].nunique() == 1).all(axis=None)


def test_visits_without_a_row_and_labels_in_the_index_are_no_obstacle():
    data = TRIAL.sample(frac=0.85, random_state=0).set_index(["patient", "month"])
    imputed = fr.impute(data, 2, groups="patient", iterations=2)
    assert "Each month has its own model" in repr(imputed)
    assert imputed[0].index.equals(data.index)
    assert imputed[0]["bdi"].notna().all()


def test_uneven_groups_keep_their_correlation():
    random = np.random.default_rng(0)
    g = np.repeat(np.arange(300), random.integers(1, 16, 300))
    effects, x = random.normal(size=300)[g], random.normal(size=len(g))
    full = pd.DataFrame({"g": g, "x": x, "y": x + effects + random.normal(size=len(g))})
    full["high"] = pd.array(3 * random.normal(size=300)[g] > random.logistic(size=len(g)))
    data = full.assign(**holes(full[["y", "high"]], 0.4))
    imputed = fr.impute(data, 3, groups="g", iterations=3)
    for formula in ("y ~ x + (1 | g)", "I(1.0 * high) ~ (1 | g)"):
        found, expected = (fr.mixedlm(formula, own).fit().icc for own in (imputed, full))
        assert found == pytest.approx(expected, abs=0.05)


def test_a_shift_moves_only_the_chosen_imputed_values():
    imputed, treated = fr.impute(TRIAL, 2, groups="patient"), TRIAL["arm"] == "therapy"
    for where in ("arm == 'therapy'", treated[::-1], treated.to_numpy(), lambda frame: treated):
        moves = imputed.shift("bdi", 2.5, where)[1]["bdi"] - imputed[1]["bdi"]
        assert_allclose(moves, 2.5 * (treated & TRIAL["bdi"].isna()))
    assert "shifted by -1" in repr(imputed.shift("bdi", -1))
    with pytest.raises(fr.DataError, match="No value of 'baseline'"):
        imputed.shift("baseline", 1)
    with pytest.raises(fr.DataError, match="True or False"):
        imputed.shift("bdi", 1, treated[:10])
    with pytest.raises(fr.DataError, match="which values were imputed"):
        fr.Imputations(imputed).shift("bdi", 1)


def test_frames_from_elsewhere_must_match_and_are_copied():
    frames = [numbers(), numbers(seed=2)]
    imputed = fr.Imputations(frames)
    frames[0].loc[0, "x"] = 99
    assert_frame_equal(imputed[0], numbers())
    with pytest.raises(fr.DataError, match="same index"):
        fr.Imputations([numbers(), numbers()[::-1]])


def test_the_plot_has_each_chain_and_each_imputation():
    data = every_type()
    imputed = fr.impute(data, 3, iterations=4)
    chains, values, *_ = imputed.plot(["single", "ordered", "day"]).axes
    ends = [frame["single"][data["single"].isna().to_numpy()].mean() for frame in imputed]
    assert_allclose([line.get_ydata()[-1] for line in chains.lines], ends, rtol=1e-5)
    assert len(values.lines) == 4
    plt.close("all")


def test_progress_is_shown_when_asked_for(capsys):
    fr.impute(holes(numbers()), 2, progress=True)
    assert "impute" in capsys.readouterr().err


def test_imputed_visits_keep_the_arms_apart_and_the_visits_together():
    data, formula = dropouts(np.random.default_rng(0), 3000), "y ~ baseline + arm * C(visit)"
    with pytest.warns(fr.DataWarning, match="Dropped"):
        observed = fr.gls(formula, data, groups="g", time="visit").fit()
    imputed = fr.impute(data, 5, groups="g", iterations=3)
    pooled = fr.gls(formula, imputed, groups="g", time="visit").fit()
    assert ((pooled.params - observed.params).abs() < observed.bse).all()
    assert_allclose(pooled.residual_covariance, observed.residual_covariance, rtol=0.05)
