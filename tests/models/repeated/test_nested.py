"""Likelihood-ratio tests between fits of repeated measures."""

import numpy as np
import pandas as pd
import pytest
from inference_cases import close
from scipy import stats
from visits import FORMULA, SETS, R, trial_fit

import formreg as fr

pytestmark = pytest.mark.filterwarnings("ignore:The REML fits were refitted")
DATA, ADDITIVE = SETS["depression"], "bdi ~ baseline + arm + C(month)"


def test_nested_covariances_are_tested_by_mmrms_likelihoods():
    chain = [["ar1", "equal"], ["toeplitz", "equal"], ["toeplitz", "by_time"]]
    chain.append(["unstructured", "by_time"])
    by_ml = [c for c in R["mmrm"] if c["set"] == "depression" and not c["reml"]]
    llf = [next(c["llf"] for c in by_ml if c["structure"] == own) for own in chain]
    table = fr.anova_lm(*(trial_fit(correlation=c, variances=v) for c, v in chain))
    close(table["llf"], llf, 1e-9)
    gains = 2 * table["llf"].diff()[1:]
    close(table["PR(>chi2)"][1:], stats.chi2.sf(gains, [2, 3, 3]))


def test_least_squares_is_nested_in_any_covariance_and_not_at_a_boundary():
    plain, fit = fr.ols(ADDITIVE, DATA).fit(), trial_fit(DATA, ADDITIVE, correlation="ar1")
    gain = 2 * (fit.model.fit(reml=False).llf - plain.llf)
    close(fr.anova_lm(plain, fit)["PR(>chi2)"][1], stats.chi2.sf(gain, 1), 1e-5)


def test_nested_means_get_the_likelihood_ratio_or_with_few_subjects_f():
    fits = [trial_fit(DATA, own, fit={"reml": False}) for own in (ADDITIVE, FORMULA)]
    close(fr.anova_lm(*fits)["PR(>chi2)"][1], stats.chi2.sf(2 * (fits[1].llf - fits[0].llf), 3))
    fits = [trial_fit(DATA.query("patient < 40"), own) for own in (ADDITIVE, FORMULA)]
    close(fr.anova_lm(*fits)["Pr(>F)"][1], fits[1].anova().loc["arm:C(month)", "PR(>F)"])


def test_covariances_on_few_subjects_get_the_restricted_ratio_under_any_coding():
    few = DATA.query("patient < 20").assign(w=lambda rows: 1 + rows["patient"] % 3)
    plain = fr.ols(FORMULA, few, weights="w").fit()
    recoded = "bdi ~ I(10 * baseline) + C(month) / arm"
    options = {"weights": "w", "correlation": "toeplitz"}
    table = fr.anova_lm(plain, trial_fit(few, recoded, **options))
    x, df = plain.design_matrix().to_numpy(), plain.df_resid
    w = few.loc[plain.resid.index, "w"].to_numpy()
    determinants = np.linalg.slogdet(x.T * w @ x)[1] - np.log(w).sum()
    restricted = -(df * (np.log(2 * np.pi * plain.scale) + 1) + determinants) / 2
    close(table["chi2"][1], 2 * (trial_fit(few, **options).llf - restricted), 1e-6)
    assert "by REML" in table.attrs["notes"][0]


def test_without_dropout_the_corrected_ratio_is_near_boxs_test_of_compound_symmetry():
    y = np.random.default_rng(0).normal(size=(20, 5)) @ np.vstack([np.eye(4), np.ones(4)])
    patient, month = np.divmod(np.arange(80), 4)
    data = pd.DataFrame({"patient": patient, "month": month, "y": y.ravel()})
    fits = [
        trial_fit(data, "y ~ C(month)", correlation=c) for c in ("exchangeable", "unstructured")
    ]
    found = np.cov(y.T)
    variance, covariance = found.trace() / 4, (found.sum() - found.trace()) / 12
    symmetric = (variance - covariance) ** 3 * (variance + 3 * covariance)
    factor = 1 - 4 * 5**2 * 5 / (6 * 19 * 3 * 16)
    box = 19 * factor * np.log(symmetric / np.linalg.det(found))
    assert fr.anova_lm(*fits)["chi2"][1] == pytest.approx(box, rel=0.01)


def test_terms_and_a_covariance_are_not_tested_at_once_on_few_subjects():
    few = DATA.query("patient < 20")
    fits = trial_fit(few, ADDITIVE, correlation="ar1"), trial_fit(few)
    with pytest.warns(fr.DataWarning, match="So it is NaN"):
        assert np.isnan(fr.anova_lm(*fits)["PR(>chi2)"][1])


@pytest.mark.parametrize(
    ("one", "other", "cause"),
    [
        ({"correlation": "ar1"}, {"correlation": "exchangeable"}, "is not nested in"),
        (
            {"correlation": "ar1", "variances": "by_time"},
            {"variances": "equal"},
            "is not nested in",
        ),
        (
            {"correlation": "ar1", "time": DATA["month"].replace(2, 6)},
            {"correlation": "toeplitz"},
            "is not nested in",
        ),
        (
            {"correlation": "ar1", "groups": 2 * DATA["patient"] + (DATA["month"] > 3)},
            {},
            "differ in their groups= or time=",
        ),
        ({"formula": ADDITIVE}, {"correlation": "ar1"}, "is not nested in"),
        ({"model": fr.gee, "formula": ADDITIVE}, {"model": fr.gee}, r"Use anova\(\)"),
    ],
)
def test_fits_that_are_not_nested_are_refused(one, other, cause):
    with pytest.raises(fr.FormregError, match=cause):
        fr.anova_lm(trial_fit(**one), trial_fit(**other))


def test_a_mixed_model_is_not_tested_against_gls_but_has_the_same_criterion():
    mixed = fr.mixedlm(f"{FORMULA} + (1 | patient)", DATA).fit()
    close(mixed.aic, trial_fit(correlation="exchangeable").aic, 1e-9)
    with pytest.raises(fr.DataError, match="only against another, or against ols"):
        fr.anova_lm(mixed, trial_fit())
