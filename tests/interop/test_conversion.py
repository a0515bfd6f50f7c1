"""`to_statsmodels`, beyond the plain fit of each model that contract/test_members.py checks."""

import numpy as np
import pytest
import statsmodels.api as sm
from model_table import rows
from numpy.testing import assert_allclose

import formreg as fr

DATA = rows().assign(team=np.arange(300) % 30)
pytestmark = pytest.mark.filterwarnings("ignore:Overdispersion")


@pytest.mark.parametrize(
    ("model", "formula", "options"),
    [
        (fr.ols, "amount ~ x + g", {}),
        (fr.ols, "amount ~ x + g", {"weights": "w"}),
        (fr.ols, "amount ~ ns(x, df=3) + offset(u)", {}),
        (fr.logit, "answer ~ x", {"event": "no", "offset": "u"}),
        (fr.logit, "cbind(count, copies) ~ x", {}),
        (fr.poisson, "count ~ x", {"exposure": "w", "freq_weights": "copies"}),
        (fr.glm, "cost ~ x", {"family": "gamma", "link": "log", "weights": "w"}),
        (fr.mnlogit, "colour ~ x", {"base": "green"}),
    ],
)
@pytest.mark.parametrize("covariance", [{}, {"cov_type": "CR1", "groups": "team"}])
def test_estimates_and_inference_carry_over(model, formula, options, covariance):
    fit = model(formula, DATA, **options).fit(**covariance)
    theirs = fit.to_statsmodels()
    for name in ("params", "bse", "pvalues"):
        assert_allclose(getattr(theirs, name), getattr(fit, name), 1e-5, 1e-12)
    assert_allclose(theirs.conf_int(), fit.conf_int(), 1e-5)
    assert fit.cov_type in str(theirs.summary())


def test_the_result_has_the_formula_where_statsmodels_reads_it_alike():
    fit = fr.ols("amount ~ center(x) + np.log(u) + g", DATA, subset=DATA["x"] > 40).fit()
    theirs = fit.to_statsmodels()
    assert_allclose(theirs.predict(DATA[:5]), fit.predict(DATA[:5]))
    assert_allclose(sm.stats.anova_lm(theirs, typ=2)["F"], fit.anova()["F"])


def test_aliased_columns_are_left_out():
    with pytest.warns(fr.CollinearityWarning):
        fit = fr.ols("amount ~ x + I(2 * x) + u", DATA).fit()
    assert fit.to_statsmodels().params.to_dict() == pytest.approx(fit.params.dropna().to_dict())


def test_what_statsmodels_cannot_hold_is_refused():
    with pytest.raises(fr.FormregError, match="without weights"):
        fr.mnlogit("colour ~ x", DATA, weights="w").fit().to_statsmodels()
    with pytest.raises(fr.FormregError, match="degrees of freedom"):
        fr.ols("amount ~ x", DATA).fit(cov_type="CR2", groups="team").to_statsmodels()
