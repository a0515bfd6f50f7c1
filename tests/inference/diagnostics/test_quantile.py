"""Checks by quantile residuals hold their level, and find a wrong distribution."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import special, stats

import formreg as fr
from formreg.inference.diagnostics.quantile import mean_polynomials

pytestmark = pytest.mark.filterwarnings("ignore::formreg.DataWarning")


def sample(seed, size=200, groups=40):
    """Responses of many kinds. Those that start with "re" have an effect for each group."""
    rng = np.random.default_rng(seed)
    x, g = rng.normal(size=size), np.arange(size) % groups
    linear, kept = 0.8 + 0.4 * x, rng.random(size) > 0.3
    effects, slopes = 0.7 * rng.normal(size=(2, groups))[:, g]
    share, noise = special.expit(linear - 2), rng.normal(size=size)
    mean, grouped, mixing = np.exp(linear), np.exp(linear + effects), rng.gamma(2, 0.5, size)
    columns = {
        "count": rng.poisson(mean),
        "inflated": rng.poisson(mean) * kept,
        "wide": rng.poisson(mean * mixing),
        "wide_inflated": rng.poisson(3 * mean * mixing) * kept,
        "hits": rng.binomial(8, share),
        "wide_hits": rng.binomial(8, rng.beta(4 * share, 4 * (1 - share))),
        "share": rng.beta(10 * share, 10 * (1 - share)),
        "censored": (linear + noise).clip(0),
        "heavy": linear + rng.standard_t(3, size),
        "cost": mean * mixing * kept,
        "claims": rng.gamma(rng.poisson(np.sqrt(mean)), np.sqrt(mean)),
        "re_normal": linear + effects + slopes * x + noise,
        "re_skewed": linear + 2 * (rng.exponential(size=groups)[g]) + noise,
        "re_count": rng.poisson(grouped),
        "re_inflated": rng.poisson(grouped) * kept,
        "re_wide": rng.poisson(grouped * mixing),
        "re_event": rng.random(size) < special.expit(linear + effects),
        "re_rating": np.digitize(linear + effects + rng.logistic(size=size), [0, 1, 2]),
        "re_censored": (linear + effects + noise).clip(0),
    }
    return pd.DataFrame({"x": x, "g": g, **columns})


def glm(response, family, **options):
    return lambda data: fr.glm(f"{response} ~ x", data, family, **options).fit()


def mixed(response, family, **options):
    return lambda data: fr.mixedglm(f"{response} ~ x + (1 | g)", data, family, **options).fit()


RIGHT = {
    "poisson": glm("count", "poisson"),
    "binomial": glm("cbind(hits, 8 - hits)", "binomial"),
    "zero": glm("inflated", "poisson", zero="~ 1"),
    "hurdle": glm("cost", "gamma", link="log", hurdle="~ 1"),
    "zero negative": glm("wide_inflated", "negative_binomial", zero="~ 1"),
    "beta": glm("share", "beta"),
    "beta binomial": glm("cbind(wide_hits, 8 - wide_hits)", "beta_binomial"),
    "student": glm("heavy", "student_t"),
    "tweedie": glm("claims", "tweedie"),
    "tobit": lambda data: fr.tobit("censored ~ x", data).fit(),
    "mixed linear": lambda data: fr.mixedlm("re_normal ~ x + (x | g)", data).fit(),
    "mixed poisson": mixed("re_count", "poisson"),
    "mixed zero": mixed("re_inflated", "poisson", zero="~ 1"),
    "mixed event": mixed("re_event", "binomial"),
    "mixed ordinal": lambda data: fr.ordinal("re_rating ~ x + (1 | g)", data).fit(),
    "mixed tobit": lambda data: fr.tobit("re_censored ~ x + (1 | g)", data).fit(),
}
WRONG = {  # with the check that should fail
    "poisson": (glm("inflated", "poisson"), "Zeros"),
    "binomial": (glm("cbind(wide_hits, 8 - wide_hits)", "binomial"), "Zeros"),
    "zero": (glm("wide_inflated", "poisson", zero="~ 1"), "Dispersion"),
    "lognormal": (glm("cost", "lognormal", hurdle="~ 1"), "Uniformity"),
    "tobit": (lambda data: fr.tobit("heavy.clip(0) ~ x", data).fit(), "Uniformity"),
    "mixed zeros": (mixed("re_inflated", "poisson"), "Zeros"),
    "mixed wide": (mixed("re_wide", "poisson"), "Dispersion"),
    "mixed skewed": (
        lambda data: fr.mixedlm("re_skewed ~ x + (1 | g)", data).fit(),
        "Normal effects: g",
    ),
}


def rejections(fit, samples, **sizes):
    tables = [fit(sample(seed, **sizes)).diagnostics()["p_value"] for seed in range(samples)]
    return (pd.DataFrame(tables) < 0.05).sum()


@pytest.mark.parametrize(("low", "high"), [(0, 0.3), (0.2, 0.9), (0.99, 1), (0, 1)])
def test_the_draw_is_averaged_out_exactly(low, high):
    normal = stats.truncnorm(*special.ndtri([low, high]))
    expected = [normal.expect(special.hermitenorm(degree)) for degree in (2, 3, 4)]
    assert_allclose(mean_polynomials(np.array([low]), np.array([high]))[:, 0], expected, atol=1e-7)


def test_the_statistics_of_a_continuous_response_are_those_of_its_normal_scores():
    data = sample(0)
    fit = RIGHT["beta"](data)
    mean, phi = fit.fittedvalues, fit.family_params["phi"]
    z = special.ndtri(stats.beta.cdf(data["share"], mean * phi, (1 - mean) * phi))
    found = fit.diagnostics()["statistic"]
    assert list(found.index) == ["Uniformity", "Dispersion"]
    assert_allclose(found["Dispersion"], (z**2).mean())
    shape = (z**3 - 3 * z).sum() ** 2 / 6 + (z**4 - 6 * z**2 + 3).sum() ** 2 / 24
    assert_allclose(found["Uniformity"], shape / len(z), rtol=1e-3)


def test_the_zeros_that_are_expected():
    data = sample(1)
    fit = RIGHT["zero"](data)
    extra = fit.predict(which="zero")
    chances = extra + (1 - extra) * np.exp(-fit.predict(which="conditional"))
    expected = (data["inflated"] == 0).sum() / chances.sum()
    assert_allclose(fit.diagnostics().loc["Zeros", "statistic"], expected)
    fit = RIGHT["binomial"](data)
    expected = (data["hits"] == 0).sum() / ((1 - fit.fittedvalues) ** 8).sum()
    assert_allclose(fit.diagnostics().loc["Zeros", "statistic"], expected)


def test_a_poisson_model_lacks_zeros_and_its_successor_does_not():
    data = sample(2)
    assert 'zero="~ 1"' in WRONG["poisson"][0](data).diagnostics().loc["Zeros", "reading"]
    assert (RIGHT["zero"](data).diagnostics()["p_value"] > 0.05).all()


@pytest.mark.parametrize("name", ["zero", "tobit", "mixed linear", "mixed poisson"])
def test_a_right_model_is_seldom_rejected(name):
    assert rejections(RIGHT[name], 20).max() <= 3  # a true 5% passes 98 times in 100


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_model_is_found(name):
    fit, check = WRONG[name]
    assert rejections(fit, 2, size=1000, groups=100)[check] == 2


@pytest.mark.parametrize("name", RIGHT)
def test_row_order_changes_no_check_and_the_residuals_are_normal(name):
    data = sample(3)
    fit, shuffled = RIGHT[name](data), RIGHT[name](data.sample(frac=1, random_state=0))
    columns = ["statistic", "p_value"]
    assert_allclose(shuffled.diagnostics()[columns], fit.diagnostics()[columns], 1e-4, 1e-6)
    ax = fit.plot_diagnostics(ax=Figure().subplots(2)).axes[1]
    assert stats.kstest(ax.collections[0].get_offsets()[:, 1], "norm").pvalue > 0.01


def test_chunks_and_frequency_weights_give_the_checks_of_the_rows_written_out():
    data = sample(4).assign(copies=lambda d: 1 + d["g"] % 3)
    written = data.loc[data.index.repeat(data["copies"])]
    expected = RIGHT["zero"](written).diagnostics().iloc[:, :3]
    counted = glm("inflated", "poisson", zero="~ 1", freq_weights="copies")(data)
    streamed = RIGHT["zero"](lambda: [written[:150], written[150:]])
    for fit in (counted, streamed):
        assert_allclose(fit.diagnostics().iloc[:, :3], expected, 1e-5, 1e-7)


@pytest.mark.parametrize("name", ["zero", "mixed poisson"])
def test_a_report_shows_the_checks_and_the_plots(name, tmp_path):
    RIGHT[name](sample(5)).report(tmp_path / "fit.html", cv=None)
    page = (tmp_path / "fit.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("Uniformity", "model expects", "Lift", "Normal quantiles"))


@pytest.mark.parametrize(
    "fit",
    [
        glm("I(wide / 1.5)", "negative_binomial", dispersion="~ 1"),
        mixed("I(re_count / 1.5)", "poisson"),
    ],
)
def test_counts_that_are_not_whole_have_no_distribution_to_check(fit):
    with pytest.raises(fr.DataError, match="needs whole counts"):
        fit(sample(6)).diagnostics()
