import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numerics_cases import assert_close, assert_same, assert_same_covariance, repeated, table

import formreg as fr

NUMBERS = (
    "params bse tvalues pvalues nobs df_model df_resid llf aic bic llnull llr llr_pvalue prsquared"
)
FORMULAS = [
    "event ~ x + z + income",
    "event ~ g * h + x:g",
    "event ~ C(many) * x + C(g, Sum)",
    "event ~ bs(z, df=4) + np.log(income)",
    "event ~ 0 + x + z",
    "event ~ 0 + g + x",
    "event ~ 0 + cr(x, df=4) + z",
]


def reference_fit(formula, data):
    """statsmodels finds `llnull` by a rough optimiser, so it is asked for a tight one."""
    reference = smf.logit(formula, data).fit(disp=0, tol=1e-12)
    reference.set_null_options(method="newton", tol=1e-12)
    return reference


def assert_matches(fit, reference, new):
    assert fit.converged
    assert list(fit.params.index) == list(reference.params.index)
    assert_same(fit, reference, NUMBERS + " fittedvalues", 1e-6)
    assert_close(fit.conf_int(), reference.conf_int(), 1e-6)
    assert_same_covariance(fit, reference, 1e-6)
    assert_close(fit.resid, reference.resid_response, 1e-6)
    assert_close(fit.predict(new), reference.predict(new), 1e-6)
    assert_close(fit.pred_table(), reference.pred_table(), 0)


@pytest.mark.parametrize("method", ["newton", "lbfgs", "bfgs", "gd"])
class TestEveryMethod:
    def test_election_study(self, anes, method):
        formula = "vote ~ selfLR + age + C(educ) + popul"
        fit = fr.logit(formula, anes).fit(method=method)
        assert_matches(fit, reference_fit(formula, anes), anes[:9])

    def test_text_response(self, penguins, method):
        terms = "body_mass_g + bill_depth_mm + species"
        fit = fr.logit(f"sex ~ {terms}", penguins).fit(method=method)
        coded = penguins.assign(male=(penguins["sex"] == "male").astype(int))
        assert_matches(fit, reference_fit(f"male ~ {terms}", coded), penguins[:9])

    def test_history_runs_from_zero_to_the_optimum(self, method):
        fit = fr.logit("event ~ x + income", table()).fit(method=method)
        history = fit.history
        assert history["loss"].iloc[0] == pytest.approx(np.log(2))
        assert history["loss"].iloc[-1] == pytest.approx(-fit.llf / fit.nobs, rel=1e-12)
        assert history["loss"].diff().max() < 1e-13
        assert history["gradient_norm"].iloc[-1] < 1e-9


@pytest.mark.parametrize(("seed", "formula"), list(enumerate(FORMULAS)))
class TestRandomDesigns:
    def test_plain(self, seed, formula):
        data = table(seed=seed)
        assert_matches(fr.logit(formula, data).fit(), reference_fit(formula, data), data[:9])

    def test_frequencies_repeat_rows(self, seed, formula):
        data = table(seed=seed)
        fit = fr.logit(formula, data, freq_weights="copies").fit()
        assert_same(fit, reference_fit(formula, repeated(data)), NUMBERS, 1e-6)

    def test_weights_are_those_of_a_glm(self, seed, formula):
        """statsmodels' `logit` ignores weights, so its GLM is the reference."""
        data = table(seed=seed)
        fit = fr.logit(formula, data, weights="w").fit(cov_type="nonrobust")
        glm = smf.glm(formula, data, family=sm.families.Binomial(), freq_weights=data["w"])
        assert_same(fit, glm.fit(tol=1e-13), "params bse pvalues llf", 1e-6)
        assert fit.nobs == len(data)


def test_proportions_with_trials_fit_as_the_single_trials_do():
    """`llf` omits the binomial coefficient, so it too is that of the single trials."""
    data = table()
    cells = data.groupby(["g", "h"])["event"].agg(share="mean", trials="size").reset_index()
    fit = fr.logit("share ~ g + h", cells, weights="trials").fit()
    assert_same(fit, reference_fit("event ~ g + h", data), "params bse llf llnull", 1e-6)


def test_the_other_event_turns_the_signs():
    model = "event ~ x + g", table()
    assert_close(fr.logit(*model, event=0).fit().params, -reference_fit(*model).params, 1e-6)


def test_a_start_is_matched_by_name():
    model = fr.logit("event ~ x + g", table())
    best = model.fit().params
    again = model.fit(start_params=pd.Series(best[::-1]))
    assert len(again.history) == 1
    assert_close(again.params, best, 1e-12)


@pytest.mark.parametrize(
    "options",
    [
        {"start_params": [0.0]},
        {"start_params": [0.0, np.inf]},
        {"tol": 0},
        {"maxiter": -1},
        {"method": "nm"},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(fr.FormregError, match=next(iter(options))):
        fr.logit("event ~ x", table()).fit(**options)
