"""What can go wrong in a fit of several parts, each with and without a random term."""

import numpy as np
import pandas as pd
import pytest
from inference_cases import close
from matplotlib.figure import Figure
from scipy import special
from sources import CHUNKED

import formreg as fr

pytestmark = pytest.mark.filterwarnings("ignore:The fit is singular")


def rows():
    random, g = np.random.default_rng(0), np.arange(180) // 9
    x, effects = random.normal(size=180), random.normal(0, 0.6, 20)[g]
    data = pd.DataFrame({"g": g, "x": x, "f": np.resize(list("abc"), 180)})
    data["amount"] = 1 + x / 2 + effects + random.standard_t(4, 180)
    data["spent"] = data["amount"].clip(0)
    data["bounded"] = x + effects / 3 + random.choice([-1, 1], 180) * random.uniform(0.5, 1, 180)
    data["even"] = random.binomial(3, special.expit(1 + effects))  # less varied than Poisson
    counts = random.poisson(np.exp(1.5 + 0.3 * x + effects) * random.gamma(3, 1 / 3, 180))
    data["count"] = counts * (random.random(180) > 0.3)
    data["share"] = random.beta(3 * np.exp(effects), 3)
    return data.assign(w=random.integers(1, 4, 180), half=random.integers(3, 6, 180))


DATA = rows()
LAST = DATA["f"] == "c"


@pytest.fixture(params=["", " + (1 | g)"], ids=["plain", "mixed"])
def fit(request):
    def fitted(formula, family, data=DATA, **options):
        if family == "tobit":
            return fr.tobit(formula + request.param, data, **options).fit()
        model = fr.mixedglm if request.param else fr.glm
        return model(formula + request.param, data, family, **options).fit()

    fitted.mixed = bool(request.param)
    return fitted


def assert_same(found, expected, names=None, tolerance=1e-5):
    names = expected.params.index if names is None else names
    close(found.params[names], expected.params[names], 0, tolerance)
    close(found.bse[names], expected.bse[names], 10 * tolerance)


def test_zeros_and_ones_in_a_beta_are_counted_and_refused(fit):
    data = DATA.assign(share=np.r_[0, 0, 1, DATA["share"][3:]])
    with pytest.raises(fr.DataError, match=r"2 exactly 0 and 1 exactly 1.*hurdle="):
        fit("share ~ x", "beta", data)
    with pytest.raises(fr.DataError, match=r"1 row \(1 exactly 1\)"):
        fit("share ~ x", "beta", data, hurdle="~ 1")


def test_rows_beyond_a_limit_are_refused(fit):
    with pytest.raises(fr.DataError, match=f"left=0 in {(DATA['amount'] < 0).sum()} rows"):
        fit("amount ~ x", "tobit")
    with pytest.raises(fr.DataError, match=f"right=2 in {(DATA['spent'] > 2).sum()} rows"):
        fit("spent ~ x", "tobit", right=2)


@pytest.mark.parametrize("limits", [(0.1, 2.3), (0.7, 2.2)])  # float32 rounds inward, and outward
def test_a_row_at_a_limit_but_for_rounding_is_censored(fit, limits):
    exact, (left, right) = DATA.assign(spent=DATA["amount"].clip(*limits)), limits
    found = fit("spent ~ x", "tobit", exact.astype({"spent": "float32"}), left=left, right=right)
    assert_same(found, fit("spent ~ x", "tobit", exact, left=left, right=right))


def test_trials_are_resampled_with_their_rows():
    data = DATA.assign(yes=DATA["count"].clip(upper=8))
    found = fr.glm("cbind(yes, 8 - yes) ~ x", data, "beta_binomial").fit()
    draws = found.bootstrap(lambda refit: refit.params["x"], reps=4).draws
    assert (np.abs(draws - found.params["x"]) < 4 * found.bse["x"]).all(axis=None)


def test_a_tweedie_of_positive_amounts_can_be_the_gamma():
    data = DATA.assign(size=np.exp(DATA["amount"] / 2))
    with pytest.warns(fr.DataWarning, match='power is at its limit of 2.*family="gamma"'):
        found = fr.glm("size ~ x", data, "tweedie").fit()
    expected = fr.glm("size ~ x", data, "gamma", link="log", dispersion="~ 1").fit()
    assert_same(found, expected)
    close(found.llf, expected.llf, 0, 1e-5)


def test_no_part_needs_a_fixed_term():
    zero = "~ 0 + (1 | g)"
    found = fr.mixedglm("count ~ 0 + (1 | g)", DATA, "poisson", zero=zero).fit()
    larger = fr.mixedglm("count ~ 0 + x + (1 | g)", DATA, "poisson", zero=zero).fit()
    held = DATA.assign(known=larger.params["x"] * DATA["x"])
    same = fr.mixedglm("count ~ 0 + (1 | g)", held, "poisson", zero=zero, offset="known").fit()
    close(same.llf, larger.llf, 0, 1e-5)
    assert found.params.empty and found.llf < larger.llf


def test_a_tobit_with_no_fixed_term_counts_its_censored_rows():
    summary = str(fr.tobit("spent ~ 0 + (1 | g)", DATA).fit().summary())
    assert f" {(DATA['spent'] == 0).sum()} (at 0)" in summary


@pytest.mark.parametrize(
    ("parts", "rescaled"),
    [({"zero": "~ 1"}, True), ({"hurdle": "~ 1"}, False), ({"zero": "~ offset(x)"}, False)],
)
def test_points_are_rescaled_only_where_the_mean_is_proportional_to_the_exposure(parts, rescaled):
    found = fr.glm("count ~ x", DATA, "poisson", exposure="half", **parts).fit()
    ax = found.plot_effect("x", at={"half": 2}, points=True, ax=Figure().subplots())
    heights = next(own for own in ax.collections if len(own.get_offsets()) == len(DATA))
    expected = DATA["count"] * (2 / DATA["half"] if rescaled else 1)
    close(np.sort(heights.get_offsets()[:, 1]), np.sort(expected), 1e-12)


def test_a_probability_of_zero_is_called_no_rate():
    found = fr.glm("count ~ f", DATA, "poisson", hurdle="~ f", exposure="half").fit()
    assert "rates" in str(found.marginal_means("f"))
    assert "rates" not in str(found.marginal_means("f", which="zero"))


def test_a_refused_covariance_names_only_what_the_model_has():
    ratings = fr.ordinal("even ~ x + (1 | g)", DATA)
    for model in (ratings, fr.tobit("spent ~ x + (1 | g)", DATA)):
        with pytest.raises(fr.FormregError, match="it has 'cluster', 'CR1', 'CR3'"):
            model.fit(cov_type="pearson")
    with pytest.raises(fr.FormregError, match="estimates more than its mean has no HC3"):
        fr.glm("share ~ x", DATA, "beta").fit(cov_type="HC3")


@pytest.mark.parametrize("family", ["binomial", "beta_binomial"])
def test_trials_take_no_hurdle(fit, family):
    with pytest.raises(fr.FormregError, match="Use zero="):
        fit("cbind(even, 3 - even) ~ x", family, hurdle="~ 1")


@pytest.mark.parametrize(
    ("formula", "family", "parts", "simpler", "cause"),
    [
        ("even ~ x", "poisson", {"zero": "~ 1"}, "poisson", "leave out zero="),
        ("even ~ x", "negative_binomial", {}, "poisson", "alpha is at its limit of zero"),
        ("even ~ x", "negative_binomial", {"dispersion": "~ f"}, "poisson", "alpha is at its"),
        ("cbind(half, 8 - half) ~ x", "beta_binomial", {}, "binomial", "phi is at its limit"),
        ("bounded ~ x", "student_t", {"dispersion": "~ 1"}, "gaussian", "df is at its limit"),
    ],
)
def test_at_a_limit_the_fit_is_that_of_the_simpler_family(
    fit, formula, family, parts, simpler, cause
):
    with pytest.warns(fr.DataWarning, match=cause):
        found = fit(formula, family, **parts)
    expected = fit(formula, simpler, **parts if simpler == "gaussian" else {})
    assert found.converged and found.pvalues.drop(expected.params.index).isna().all()
    assert_same(found, expected)
    close(found.llf, expected.llf, 0, 1e-6)
    slopes = (own.marginal_effects(variables="x")["std_error"] for own in (found, expected))
    close(*slopes, 1e-3)


def test_an_inflation_at_its_limit_has_no_errors_of_its_own():
    with pytest.warns(fr.DataWarning, match="leave out zero="):
        found = fr.glm("even ~ f", DATA, "poisson", zero="~ 1").fit()
    with pytest.warns(fr.DataWarning, match="a part that is at its limit"):
        assert found.marginal_predictions("f", which="zero")["std_error"].isna().all()


def test_a_likelihood_with_no_maximum_says_why():
    alone = DATA.assign(first=DATA.index == 0)
    with pytest.warns(fr.ConvergenceWarning, match="fitted exactly"):
        fr.glm("amount ~ first", alone, "gaussian", dispersion="~ first").fit()
    with pytest.warns(fr.ConvergenceWarning, match="as the power falls to 1"):
        fr.glm("count ~ x", DATA, "tweedie").fit(maxiter=1)


def test_separation_in_the_zero_part_leaves_the_rest(fit):
    data = DATA.assign(count=DATA["count"].mask(LAST, DATA["count"].clip(1)))
    with pytest.warns(fr.SeparationWarning, match=r"for 'zero.f\[T.c\]'\. "):
        found = fit("count ~ x", "poisson", data, hurdle="~ f")
    zeros = fr.logit("I(count == 0) ~ f", data[~LAST]).fit()
    close([found.params.iloc[2:4], found.bse.iloc[2:4]], [zeros.params, zeros.bse], 0, 1e-5)
    assert_same(found, fit("count ~ x", "poisson", data, hurdle="~ 1"), ["Intercept", "x"])
    assert np.isnan(found.pvalues["zero.f[T.c]"])


@pytest.mark.parametrize(
    ("name", "family", "parts"), [("count", "poisson", {"zero": "~ 1"}), ("spent", "tobit", {})]
)
def test_separation_in_the_mean_leaves_the_other_rows_fit(fit, name, family, parts):
    data = DATA.assign(y=DATA[name] * ~LAST)
    with pytest.warns(fr.SeparationWarning, match=r"for 'f\[T.c\]'\. "):
        found = fit("y ~ x + f", family, data, **parts)
    assert_same(found, fit("y ~ x + f", family, data[~LAST], **parts))
    assert np.isnan(found.pvalues["f[T.c]"]) and not found.converged


@pytest.mark.parametrize("unit", [1e-8, 1e8])
@pytest.mark.parametrize(
    ("name", "family", "parts"),
    [
        ("spent", "tobit", {}),
        ("amount", "student_t", {}),
        ("amount", "gaussian", {"dispersion": "~ x"}),
    ],
)
def test_the_units_of_the_response_only_scale_the_fit(fit, name, family, parts, unit):
    found, expected = (
        fit("y ~ x", family, DATA.assign(y=k * DATA[name]), **parts) for k in (unit, 1)
    )
    close([found.params[:2] / unit, found.bse[:2] / unit], [expected.params[:2], expected.bse[:2]])
    close(found.llf + np.log(unit) * (DATA[name] != 0).sum(), expected.llf, 1e-9)


def test_a_response_far_from_zero_only_moves_the_intercept(fit):
    found, expected = (fit(f"{y} ~ x", "student_t") for y in ("I(amount + 1e8)", "amount"))
    assert found.converged
    close((found.params - [1e8, 0, 0] - expected.params) / expected.bse, [0, 0, 0], 0, 1e-3)
    close(found.bse, expected.bse, 1e-3)


def test_huge_counts_are_as_good_as_a_gamma_with_a_hurdle(fit):
    data = DATA.assign(y=1e12 * DATA["count"])
    found = fit("y ~ x", "negative_binomial", data, zero="~ x")
    assert_same(found, fit("y ~ x", "gamma", data, link="log", hurdle="~ x"))


def test_poisson_counts_too_large_for_a_mixed_model_are_refused():
    with pytest.raises(fr.DataError, match="loses its digits"):
        fr.mixedglm("I(1e12 * count) ~ x + (1 | g)", DATA, "poisson", zero="~ 1").fit()


def test_aliased_columns_offsets_and_missing_values_in_a_part(fit):
    def counts(data=DATA, **parts):
        return fit(
            "count ~ x", "negative_binomial", data, **{"zero": "~ x", "dispersion": "~ x"} | parts
        )

    expected = counts()
    with pytest.warns(fr.CollinearityWarning, match="'zero.twice', 'dispersion.twice'"):
        aliased = counts(
            DATA.assign(twice=2 * DATA["x"]), zero="~ x + twice", dispersion="~ x + twice"
        )
    assert_same(aliased, expected)
    moved = counts(zero="~ x + offset(2 * x + 20)", dispersion="~ x + offset(-x)")
    close(moved.params + np.array([0, 0, 20, 2, 0, -1]), expected.params, 0, 1e-5)
    close(moved.predict(DATA), expected.predict(DATA), 1e-5)
    more = pd.concat([DATA.assign(z=DATA["x"]), DATA[:30]], ignore_index=True)
    with pytest.warns(fr.DataWarning, match="30"):
        incomplete = counts(more, zero="~ z")
    assert incomplete.nobs == len(DATA)
    close(incomplete.params, expected.params, 0, 1e-5)


SEVERAL = [
    ("count ~ x", "negative_binomial", {"zero": "~ x"}),
    ("count ~ f", "poisson", {"hurdle": "~ x"}),
    ("share ~ x", "beta", {"dispersion": "~ f"}),
    ("amount ~ x", "student_t", {}),
    ("spent ~ x", "tobit", {}),
]


@pytest.mark.parametrize(("formula", "family", "parts"), SEVERAL)
def test_frequency_weights_repeat_rows_and_sampling_weights_get_a_sandwich(
    fit, formula, family, parts
):
    expected = fit(formula, family, DATA.loc[DATA.index.repeat(DATA["w"])], **parts)
    found = fit(formula, family, freq_weights="w", **parts)
    assert_same(found, expected)
    close(found.llf, expected.llf, 1e-9)
    if fit.mixed:
        with pytest.raises(fr.DataError, match="sampling weights"):
            fit(formula, family, weights="w", **parts)
        return
    small, large = (fit(formula, family, weights=k * DATA["w"], **parts) for k in (0.3, 100))
    close(small.params, expected.params, 0, 1e-6)
    assert_same(large, small)


@pytest.mark.parametrize("source", ["folder", "function", "dask"])
@pytest.mark.parametrize(("formula", "family", "parts"), SEVERAL)
@pytest.mark.parametrize("fit", [""], indirect=True)
def test_every_source_gives_the_same_fit(fit, formula, family, parts, source, tmp_path):
    data = DATA.sort_values("count")  # so that a chunk has only zeros
    found = fit(formula, family, CHUNKED[source](data, tmp_path), **parts)
    assert_same(found, fit(formula, family, **parts), tolerance=1e-8)
