import numpy as np
import pytest
import statsmodels.formula.api as smf
from numerics_cases import assert_close, assert_same, assert_same_covariance, repeated, table

import formreg as fr

NUMBERS = (
    "params bse tvalues pvalues nobs df_model df_resid llf aic bic rsquared rsquared_adj "
    "ssr ess scale mse_resid mse_model fvalue f_pvalue"
)
FORMULAS = [
    "amount ~ x + z + income",
    "amount ~ g * h + x:g",
    "amount ~ C(many) * x + C(g, Sum)",
    "amount ~ bs(x, df=5) + np.log(income)",
    "amount ~ 0 + x + z",
    "amount ~ 0 + g + x",
    "amount ~ 0 + C(many) + z",
    "amount ~ 0 + cr(x, df=4) + z",
    "amount ~ 0 + I(w / 3) + I(1 - w / 3) + x",
]


def assert_matches(fit, reference, new):
    assert list(fit.params.index) == list(reference.params.index)
    assert_same(fit, reference, NUMBERS, 1e-8)
    assert_close(fit.conf_int(0.1), reference.conf_int(0.1), 1e-8)
    assert_same_covariance(fit, reference, 1e-8)
    assert_close(fit.fittedvalues, reference.fittedvalues, 1e-8)
    assert_close(fit.resid, reference.resid, 1e-8, 1e-8 * reference.scale**0.5)
    assert_close(fit.predict(new), reference.predict(new), 1e-8)


@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("penguins", "body_mass_g ~ flipper_length_mm + species * sex"),
        ("statecrime", "murder ~ poverty + single + np.log(urban)"),
        ("anes96", "selfLR ~ age + C(educ) + income"),
        ("longley", "TOTEMP ~ GNPDEFL + GNP + UNEMP + ARMED + POP + YEAR"),
    ],
)
@pytest.mark.parametrize("method", ["auto", "pinv", "normal", "qr"])
def test_data_sets_match_statsmodels(name, formula, method):
    data = fr.datasets.load(name).dropna()
    fit = fr.ols(formula, data).fit(method=method)
    assert_matches(fit, smf.ols(formula, data).fit(), data.iloc[::3])


@pytest.mark.parametrize(("seed", "formula"), list(enumerate(FORMULAS)))
class TestRandomDesigns:
    def test_plain(self, seed, formula):
        data = table(seed=seed)
        assert_matches(fr.ols(formula, data).fit(), smf.ols(formula, data).fit(), data[:9])

    def test_weights_are_those_of_wls(self, seed, formula):
        """statsmodels' `ols` ignores weights, so its `wls` is the reference."""
        data = table(seed=seed)
        reference = smf.wls(formula, data, weights=data["w"]).fit()
        assert_matches(fr.ols(formula, data, weights="w").fit(), reference, data[:9])

    def test_frequencies_repeat_rows(self, seed, formula):
        data = table(seed=seed)
        long = repeated(data)
        fit = fr.ols(formula, data, weights="w", freq_weights="copies").fit()
        assert_same(fit, smf.wls(formula, long, weights=long["w"]).fit(), NUMBERS, 1e-8)


def test_a_fit_too_large_for_extra_precision_matches_statsmodels():
    data, formula = table(20_000), "amount ~ x + income + C(many) + g * h"
    reference = smf.ols(formula, data).fit(method="qr")  # its default is off by 2e-10 here
    assert_matches(fr.ols(formula, data).fit(), reference, data[:9])


def test_the_mean_alone_explains_nothing():
    data = table()
    fit = fr.ols("amount ~ 1", data).fit()
    assert_same(fit, smf.ols("amount ~ 1", data).fit(), "params bse llf ssr", 1e-8)
    assert fit.rsquared == 0
    assert np.isnan(fit.fvalue)


def test_as_many_rows_as_columns_leave_no_errors():
    data = table(3)
    with pytest.warns(fr.DataWarning, match="a coefficient for each row"):
        fit = fr.ols("amount ~ x + z", data).fit()
    assert_close(fit.fittedvalues, data["amount"], 1e-12)
    assert fit.df_resid == 0
    assert fit.bse.isna().all()


def test_an_unknown_method_is_refused():
    with pytest.raises(fr.FormregError, match="method"):
        fr.ols("amount ~ x", table()).fit(method="svd")
