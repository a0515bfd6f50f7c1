"""A binomial response that is written as successes and failures."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from sklearn.metrics import brier_score_loss, log_loss, roc_auc_score

import formreg as fr

TRAYS = pd.DataFrame(
    {
        "warmth": [8.0, 11, 14, 17, 20, 23, 26, 29],
        "sown": [12, 9, 15, 11, 14, 8, 10, 13],
        "grew": [0, 2, 6, 4, 10, 5, 10, 11],
    }
).eval("lost = sown - grew")
SEEDS = TRAYS.loc[TRAYS.index.repeat(TRAYS["sown"])].reset_index()
SEEDS["up"] = 1 * (SEEDS.groupby("index").cumcount() < SEEDS["grew"])
FORMULA = "cbind(grew, lost) ~ warmth"


@pytest.mark.parametrize("left", ["cbind(grew, lost)", "cbind(grew, sown - grew)", "grew + lost"])
def test_the_fit_is_that_of_the_single_trials(left):
    fit = fr.logit(f"{left} ~ warmth", TRAYS).fit()
    peer = smf.logit("up ~ warmth", SEEDS).fit(disp=0)
    assert_allclose([*fit.params, *fit.bse, fit.llr], [*peer.params, *peer.bse, peer.llr], 1e-6)
    scores = [f(SEEDS["up"], peer.predict()) for f in (brier_score_loss, log_loss, roc_auc_score)]
    assert_allclose(fit.metrics[["brier", "cross_entropy", "auc"]], scores)
    assert fit.nobs == len(TRAYS)


def test_the_deviance_is_that_of_the_groups():
    fit = fr.glm(FORMULA, TRAYS, "binomial").fit()
    peer = smf.glm("grew + lost ~ warmth", TRAYS, family=sm.families.Binomial()).fit()
    assert_allclose([fit.deviance, fit.pearson_chi2], [peer.deviance, peer.pearson_chi2])


def test_a_penalised_fit_is_that_of_the_single_trials():
    counts, seeds = (
        fr.ridge(formula, data, family="binomial").fit(alpha=0.1)
        for formula, data in ((FORMULA, TRAYS), ("up ~ warmth", SEEDS))
    )
    assert_allclose(counts.params, seeds.params)


def test_proportions_with_their_trials_as_weights_are_the_same_model():
    counts = fr.logit(FORMULA, TRAYS).fit()
    shares = fr.logit("I(grew / sown) ~ warmth", TRAYS, weights="sown").fit()
    assert_allclose(counts.bse, shares.bse)
    assert_allclose(counts.cross_validate("loo").metrics, shares.cross_validate("loo").metrics)


def test_a_row_with_no_trials_is_left_out():
    data = pd.concat([TRAYS, TRAYS[:1] * 0], ignore_index=True)
    assert_allclose(fr.logit(FORMULA, data).fit().bse, fr.logit(FORMULA, TRAYS).fit().bse)


def test_the_dot_leaves_out_both_counts():
    fit = fr.logit("cbind(grew, lost) ~ .", TRAYS.drop(columns="sown")).fit()
    assert list(fit.params.index) == ["Intercept", "warmth"]


def test_chunks_and_a_loaded_model_keep_the_trials(tmp_path):
    fit = fr.logit(FORMULA, TRAYS).fit()
    assert_allclose(fr.logit(FORMULA, lambda: (TRAYS[:3], TRAYS[3:])).fit().bse, fit.bse)
    fit.save(tmp_path / "seeds.json")
    loaded = fr.load(tmp_path / "seeds.json")
    assert_allclose(loaded.evaluate(TRAYS), fit.metrics)
    assert_allclose(loaded.predict(TRAYS[["warmth"]]), fit.predict())


@pytest.mark.parametrize(
    ("model", "left", "message"),
    [
        (fr.logit, "cbind(grew, grew - sown)", "failures is negative or not finite in 7 rows"),
        (fr.logit, "cbind(grew, lost, sown)", "those two counts"),
        (fr.logit, "grew", r"write cbind\(successes, failures\)"),
        (fr.logit, "grew / sown", r"write cbind\(grew, sown - grew\)"),
        (fr.logit, "grew | trials(sown)", r"write cbind\("),
        (fr.ols, "grew + lost", r"need a binomial model.*I\(\)"),
        (fr.mnlogit, "cbind(grew, lost)", "need a binomial model"),
    ],
)
def test_other_ways_to_write_counts_get_advice(model, left, message):
    with pytest.raises(fr.FormregError, match=message):
        model(f"{left} ~ warmth", TRAYS).fit()


def test_a_count_that_is_missing_drops_its_row():
    with pytest.warns(fr.DataWarning, match="lost: 1"):
        fit = fr.logit(FORMULA, TRAYS.assign(lost=np.r_[np.nan, TRAYS["lost"][1:]])).fit()
    assert_allclose(fit.params, fr.logit(FORMULA, TRAYS[1:]).fit().params)
