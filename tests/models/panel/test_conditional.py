"""A logit `feglm` with one factor of short levels, against the conditional logits of others."""

import level_samples as samples
import numpy as np
import pytest
from numpy.testing import assert_allclose
from statsmodels.discrete.conditional_models import ConditionalLogit

import formreg as fr


def panel(length, levels):
    data = samples.short_levels(random := np.random.default_rng(0), length, levels)
    z = random.normal(size=len(data))
    return data.assign(z=z, town=data["g"] // 5, t=data.index % length, n=1 + (z > 1))


DATA = panel(4, 300)


def model_of(data=DATA, formula="y ~ x + z | g", **options):
    return fr.feglm(formula, data, "binomial", **options)


@pytest.mark.parametrize("length", [2, 8])
def test_the_estimates_and_errors_are_those_of_statsmodels(length):
    data = panel(length, 80)
    fit = model_of(data).fit()
    used = data.loc[fit.resid.index]
    peer = ConditionalLogit(used["y"], used[["x", "z"]], groups=used["g"]).fit(method="newton")
    assert_allclose([fit.params, fit.bse], [peer.params, peer.bse], 1e-5)
    assert "conditional likelihood" in " ".join(str(fit.summary()).split())


@pytest.mark.parametrize("groups", ["g", "town"])
@pytest.mark.parametrize("options", [{}, {"freq_weights": "n", "offset": "t"}])
def test_clustered_errors_are_those_of_clogit(groups, options):
    fit = model_of(**options).fit(cov_type="cluster", groups=groups)
    used = DATA.loc[fit.resid.index]
    peer = fr.clogit("y ~ x + z + strata(g)", used, **options).fit(
        cov_type="cluster", groups=groups
    )
    later = model_of(**options).fit().get_robustcov_results("cluster", groups=groups)
    for own in (fit, later):
        assert_allclose([own.params, own.bse, own.pvalues], [peer.params, peer.bse, peer.pvalues])


@pytest.mark.parametrize("options", [{"cov_type": "HC1"}, {"cov_type": "cluster", "groups": "t"}])
def test_errors_that_would_split_the_levels_are_refused(options):
    with pytest.raises(fr.FormregError, match="hold them whole"):
        model_of().fit(**options)


def test_each_level_is_fitted_its_own_number_of_events():
    fit = model_of().fit()
    used = DATA.loc[fit.resid.index]
    linear = used[["x", "z"]] @ fit.params + used["g"].map(fit.fixef()["g"])
    assert_allclose(fit.predict(used), 1 / (1 + np.exp(-linear)))
    assert fit.resid.groupby(used["g"]).sum().abs().max() < 1e-5


def test_what_depends_on_the_levels_says_why_it_has_no_error(tmp_path):
    fit = model_of().fit()
    with pytest.warns(fr.DataWarning, match="effects of short levels"):
        assert fit.marginal_effects()["std_error"].isna().all()
    with pytest.warns(fr.DataWarning, match="effects of short levels"):
        assert fit.get_prediction().conf_int().isna().all(axis=None)
    assert_allclose(fit.marginal_effects(which="linear")["std_error"], fit.bse, 1e-6)
    fit.save(tmp_path / "fit.json")
    assert str(fr.load(tmp_path / "fit.json").summary()) == str(fit.summary())


def test_a_column_that_the_levels_absorb_changes_nothing():
    data = DATA.assign(y=DATA["y"].map({0: "stays", 1: "leaves"}))
    with pytest.warns(fr.CollinearityWarning, match="town"):
        fit = model_of(data, "y ~ town + x + z | g", event="leaves").fit()
    plain = model_of().fit()
    assert_allclose([fit.params[1:], fit.bse[1:]], [plain.params, plain.bse])


def test_the_plain_fit_of_pairs_has_twice_the_slopes():
    model = model_of(panel(2, 300))
    assert_allclose(model.fit(bias_correction=False).params, 2 * model.fit().params, 1e-7)
