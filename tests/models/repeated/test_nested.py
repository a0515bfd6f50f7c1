"""Likelihood-ratio tests between fits of repeated measures."""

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
