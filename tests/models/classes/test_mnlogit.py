import numpy as np
import pytest
import statsmodels.formula.api as smf
from numerics_cases import assert_close, assert_same, assert_same_covariance, repeated, table

import formreg as fr

ESTIMATES = "params bse tvalues pvalues llf llnull llr llr_pvalue prsquared df_model"
NUMBERS = ESTIMATES + " nobs df_resid aic bic"
FORMULAS = [
    "kind ~ x + z + income",
    "kind ~ g * h + x:g",
    "kind ~ C(many) + x + C(g, Sum)",
    "kind ~ 0 + x + z",
    "kind ~ 0 + g + x",
]


def reference_fit(formula, data):
    """statsmodels finds `llnull` by a rough optimiser, so it is asked for a tight one."""
    reference = smf.mnlogit(formula, data).fit(disp=0, tol=1e-12)
    reference.set_null_options(method="newton", tol=1e-12)
    return reference


def assert_matches(fit, reference, new):
    assert fit.converged
    assert list(fit.params.index) == list(reference.params.index)
    assert_same(fit, reference, NUMBERS, 1e-6)
    assert_close(fit.conf_int(), reference.conf_int(), 1e-6)
    assert_same_covariance(fit, reference, 1e-6)
    assert_close(fit.predict(new), reference.predict(new), 1e-6)
    assert_close(fit.pred_table(), reference.pred_table(), 0)


@pytest.mark.parametrize("method", ["newton", "lbfgs", "gd"])
class TestEveryMethod:
    def test_election_study(self, anes, method):
        formula = "PID ~ selfLR + age + educ + income + popul"
        fit = fr.mnlogit(formula, anes).fit(method=method)
        assert_matches(fit, reference_fit(formula, anes), anes[:9])

    def test_text_response(self, penguins, method):
        """statsmodels numbers the columns from 0. Here they carry the classes' labels."""
        terms = "body_mass_g + bill_length_mm"
        fit = fr.mnlogit(f"species ~ {terms}", penguins).fit(method=method)
        coded = penguins.assign(code=penguins["species"].factorize(sort=True)[0])
        assert_matches(fit, reference_fit(f"code ~ {terms}", coded), penguins[:9])
        assert list(fit.params.columns) == ["Chinstrap", "Gentoo"]


@pytest.mark.parametrize(("seed", "formula"), list(enumerate(FORMULAS)))
class TestRandomDesigns:
    def test_plain(self, seed, formula):
        data = table(seed=seed)
        assert_matches(fr.mnlogit(formula, data).fit(), reference_fit(formula, data), data[:9])

    def test_both_kinds_of_weight_repeat_rows(self, seed, formula):
        """statsmodels has no weights here. Only frequencies count as observations."""
        data = table(seed=seed)
        reference = reference_fit(formula, repeated(data))
        counted = fr.mnlogit(formula, data, freq_weights="copies").fit()
        weighted = fr.mnlogit(formula, data, weights="copies").fit(cov_type="nonrobust")
        assert_same(counted, reference, NUMBERS, 1e-6)
        assert_same(weighted, reference, ESTIMATES, 1e-6)
        assert weighted.nobs == len(data)


def test_another_base_gives_differences_of_the_coefficients():
    model = "kind ~ x + g", table()
    reference = reference_fit(*model)
    first, second = reference.params.to_numpy().T
    fit = fr.mnlogit(*model, base=1).fit()
    assert list(fit.params.columns) == [0, 2]
    assert_close(fit.params, np.column_stack([-first, second - first]), 1e-6)
    assert_close(fit.predict(), reference.predict(), 1e-6)


def test_two_classes_are_a_logit():
    model = "event ~ x + g", table()
    fit, reference = fr.mnlogit(*model).fit(), smf.logit(*model).fit(disp=0)
    assert_close(fit.params[1], reference.params, 1e-6)
    assert_close(fit.bse[1], reference.bse, 1e-6)


def test_a_start_is_shaped_like_params_or_stacked_by_class():
    model = fr.mnlogit("kind ~ x + g", table())
    best = model.fit().params
    for start in (best, best.to_numpy().ravel("F")):
        assert len(model.fit(start_params=start).history) == 1


def test_firth_is_refused():
    with pytest.raises(fr.FormregError, match="method"):
        fr.mnlogit("kind ~ x", table()).fit(method="firth")
