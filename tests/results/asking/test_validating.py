"""Harrell's bootstrap, against rms and against loops that are written out with statsmodels."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from sklearn.metrics import r2_score, roc_auc_score
from statsmodels.miscmodels.ordinal_model import OrderedModel

import formreg as fr

RMS = json.loads(Path(__file__).with_name("validate_answers.json").read_text())
LUNG = fr.datasets.load("lung").dropna().iloc[:100].reset_index(drop=True)
LUNG["alive"] = (LUNG["days"] > 365) * 1
TERMS = "age + sex + ecog + weight_loss"
RESPONSES = {"ols": "days", "logit": "alive", "coxph": "Surv(days, died)"}
SLOPE = "calibration_slope"


def resamples(data, reps, seed=0):
    random = np.random.default_rng(seed)
    for _ in range(reps):
        yield data.iloc[np.sort(random.integers(len(data), size=len(data)))]


def assert_as_in_the_loop(found, fit, scores, data=LUNG, reps=4, rtol=1e-6):
    """`scores` takes what `fit` gives, and some rows."""
    apparent = pd.Series(scores(fit(data), data))
    gaps = [
        pd.Series(scores(own := fit(rows), rows)) - pd.Series(scores(own, data))
        for rows in resamples(data, reps)
    ]
    optimism = sum(gaps) / reps
    expected = np.column_stack([apparent, optimism, apparent - optimism])
    assert list(found.columns) == ["apparent", "optimism", "corrected"]
    assert_allclose(found.loc[apparent.index], expected, rtol, rtol / 10)


def test_a_linear_model():
    def scores(fit, rows):
        y, mean = rows["days"], fit.predict(rows)
        slope = np.polyfit(mean, y, 1)[0]
        return {"rmse": np.sqrt(((y - mean) ** 2).mean()), "r2": r2_score(y, mean), SLOPE: slope}

    found = fr.ols(f"days ~ {TERMS}", LUNG).fit().validate(4)
    assert_as_in_the_loop(found, lambda rows: smf.ols(f"days ~ {TERMS}", rows).fit(), scores)


def test_a_logit():
    def scores(fit, rows):
        y, risks = rows["alive"], fit.predict(rows)
        line = sm.Logit(y, sm.add_constant(np.log(risks / (1 - risks)))).fit(disp=0)
        found = {"auc": roc_auc_score(y, risks), "brier": ((y - risks) ** 2).mean()}
        return found | {SLOPE: line.params.iloc[1]}

    found = fr.logit(f"alive ~ {TERMS}", LUNG).fit().validate(4)
    assert_as_in_the_loop(found, lambda d: smf.logit(f"alive ~ {TERMS}", d).fit(disp=0), scores)


def test_an_exposure_keeps_its_coefficient_of_one():
    def fit(rows):
        return smf.poisson(f"died ~ {TERMS}", rows, exposure=rows["days"]).fit(disp=0)

    def scores(fit, rows):
        x = sm.add_constant(np.log(fit.predict(rows, exposure=1)))
        return {
            SLOPE: sm.Poisson(rows["died"], x, exposure=rows["days"]).fit(disp=0).params.iloc[1]
        }

    found = fr.poisson(f"died ~ {TERMS}", LUNG, exposure="days").fit().validate(4)
    assert_as_in_the_loop(found, fit, scores)


def test_a_stratified_cox_model():
    def cox(rows, x):
        options = {"strata": rows["sex"].to_numpy(), "ties": "efron"}
        return sm.PHReg(rows["days"].to_numpy(), x, rows["died"].to_numpy(), **options).fit().params

    def scores(params, rows):
        return {SLOPE: cox(rows, rows[["age", "ecog"]].to_numpy() @ params[:, None])[0]}

    found = fr.coxph("Surv(days, died) ~ age + ecog + strata(sex)", LUNG).fit().validate(4)
    assert_as_in_the_loop(found, lambda d: cox(d, d[["age", "ecog"]].to_numpy()), scores, rtol=1e-5)


def test_ordered_classes_get_new_cutpoints(anes):
    def fit(rows, x):
        model = OrderedModel(rows["PID"].to_numpy() // 3, x, distr="logit")
        return model.fit(method="newton", disp=0).params[: x.shape[1]]

    def scores(params, rows):
        return {SLOPE: fit(rows, rows[["selfLR", "educ"]].to_numpy() @ params[:, None])[0]}

    data = anes[:150]
    found = fr.ordinal("side ~ selfLR + educ", data.assign(side=data["PID"] // 3)).fit().validate(2)
    own = lambda rows: fit(rows, rows[["selfLR", "educ"]].to_numpy(float))  # noqa: E731
    assert_as_in_the_loop(found, own, scores, data, 2, 1e-5)


def test_a_penalty_is_chosen_again_with_a_rows_copies_in_one_fold():
    def fit(rows):
        groups = rows.index.to_numpy() if rows.index.has_duplicates else None
        return fr.ridge(f"days ~ {TERMS}", rows).fit(alphas=[0.03, 0.1, 0.3, 1, 3], groups=groups)

    def scores(fit, rows):
        return {SLOPE: np.polyfit(fit.predict(rows), rows["days"], 1)[0]}

    assert_as_in_the_loop(fit(LUNG).validate(3), fit, scores, reps=3)


def test_clusters_are_drawn_whole():
    data = LUNG.assign(site=np.arange(100) // 2)
    found = fr.ols(f"days ~ {TERMS}", data).fit(cov_type="cluster", groups="site").validate(1)
    [sites] = resamples(pd.Series(range(50)), 1)
    refit = smf.ols(f"days ~ {TERMS}", data.set_index("site").loc[sites]).fit()
    expected = refit.rsquared - r2_score(data["days"], refit.predict(data))
    assert_allclose(found.loc["r2", "optimism"], expected)


# rms's name, ours, the factor between them, and about the spread of one resample's optimism.
COMPARED = {
    "ols": [("R-square", "r2", 1, 0.07), ("Slope", SLOPE, 1, 0.35)],
    "logit": [("Dxy", "auc", 2, 0.11), ("B", "brier", 1, 0.015), ("Slope", SLOPE, 1, 0.35)],
    "coxph": [("Dxy", "concordance", 2, 0.07), ("Slope", SLOPE, 1, 0.35)],
}


@pytest.mark.slow
@pytest.mark.parametrize("model", COMPARED)
def test_it_agrees_with_rms_within_monte_carlo_error(model):
    found = getattr(fr, model)(f"{RESPONSES[model]} ~ {TERMS}", LUNG).fit().validate(reps := 150)
    for theirs, ours, factor, spread in COMPARED[model]:
        apparent, optimism = RMS[model][theirs]
        assert_allclose(factor * found.loc[ours, "apparent"] - (factor - 1), apparent, 1e-3)
        gap = factor * found.loc[ours, "optimism"] - optimism
        assert abs(gap) < 3 * spread * np.sqrt(1 / reps + 1 / 2000)


def test_what_follows_a_diverging_coefficient_is_not_corrected():
    data = LUNG.assign(rare=LUNG.index.isin(LUNG.groupby("alive").head(1).index))
    with pytest.warns(fr.DataWarning, match="too many to correct 'cross_entropy'.*separation"):
        found = fr.logit("alive ~ age + ecog + rare", data).fit().validate(20)
    assert list(found.index[found["corrected"].isna()]) == ["cross_entropy", SLOPE]


def test_constant_predictions_have_no_slope():
    found = fr.ols("days ~ 1", LUNG).fit().validate(2)
    assert found.loc[SLOPE].isna().all() and found.loc["rmse"].notna().all()


def test_what_cannot_be_validated_says_why(tmp_path):
    fit = fr.ols("days ~ age", LUNG).fit()
    fit.save(tmp_path / "fit.json")
    refusals = {
        "holds no rows": fr.load(tmp_path / "fit.json"),
        "no group's own effect": fr.feols("days ~ age | sex", LUNG).fit(),
        "in memory": fr.ols("days ~ age", lambda: iter([LUNG])).fit(),
        "over time": fit.get_robustcov_results("HAC", cov_kwds={"maxlags": 2}),
        "single data set": fr.ols("days ~ age", fr.Imputations([LUNG, LUNG[::-1][::-1]])).fit(),
    }
    for cause, own in refusals.items():
        with pytest.raises(fr.FormregError, match=cause):
            own.validate(2)
    with pytest.raises(fr.FormregError, match="reps must be"):
        fit.validate(0)
