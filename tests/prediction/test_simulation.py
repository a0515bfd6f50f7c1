"""New responses have the distribution that the fit describes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import formreg as fr

pytestmark = pytest.mark.filterwarnings("ignore::formreg.DataWarning")
REPS = 400


@pytest.fixture(scope="module")
def data():
    rng, size = np.random.default_rng(0), 240
    x, g, n = rng.normal(size=size), np.arange(size) % 30, rng.integers(2, 9, size)
    effects, slopes = rng.normal(size=(2, 30))[:, g]
    linear, kept = 0.5 + 0.5 * x, rng.random(size) > 0.3
    amount = np.exp(linear) * rng.gamma(3, 1 / 3, size)
    latent = linear + effects + rng.logistic(size=size)
    columns = {
        "y": linear + effects + slopes * x + rng.normal(size=size),
        "amount": amount,
        "cost": amount * kept,
        "count": rng.poisson(2 * amount) * kept,
        "hits": rng.binomial(n, special.expit(linear + rng.normal(size=size))),
        "share": amount / (1 + amount),
        "answer": np.where(latent > 0, "yes", "no"),
        "rating": pd.cut(latent, [-np.inf, 0, 1, np.inf], labels=["low", "mid", "high"]),
    }
    return pd.DataFrame({"x": x, "g": g, "n": n, **columns}).rename(index="row {}".format)


def glm(response, family, **options):
    return lambda data: fr.glm(f"{response} ~ x", data, family, **options)


NUMERIC = {
    "ols": lambda data: fr.ols("y ~ x", data),
    "absorbed": lambda data: fr.feols("y ~ x | g", data),
    "poisson": lambda data: fr.poisson("count ~ x", data, exposure="n"),
    "negative binomial": lambda data: fr.negativebinomial("count ~ x", data),
    "gamma": glm("amount", "gamma", link="log", weights="n"),
    "inverse gaussian": glm("amount", "inverse_gaussian", link="log"),
    "tweedie": glm("cost", "tweedie"),
    "zero": glm("count", "negative_binomial", zero="~ x"),
    "hurdle": glm("count", "poisson", hurdle="~ x"),
    "lognormal": glm("cost", "lognormal", hurdle="~ 1", dispersion="~ x"),
    "beta": glm("share", "beta"),
    "student": glm("y", "student_t"),
    "binomial": glm("cbind(hits, n - hits)", "binomial"),
    "beta binomial": glm("cbind(hits, n - hits)", "beta_binomial"),
    "tobit": lambda data: fr.tobit("y.clip(0, 2) ~ x", data, right=2),
}


def assert_means(draws, means):
    """Each row's mean is as near as chance allows, and so is their total."""
    errors = np.std(draws, axis=1) / np.sqrt(REPS)
    gaps = np.mean(draws, axis=1) - np.asarray(means)
    assert abs(gaps.sum()) < 4 * np.linalg.norm(errors)
    assert np.median(np.abs(gaps) / errors) < 0.9  # 0.67 by chance, give or take 0.05


@pytest.mark.parametrize("name", NUMERIC)
def test_the_draws_have_the_predicted_means(name, data):
    fit = NUMERIC[name](data).fit()
    draws = fit.simulate(REPS)
    assert draws.index.equals(data.index)
    assert_means(draws.to_numpy(), fit.predict())


@pytest.mark.parametrize("model", [fr.mnlogit, fr.ordinal])
def test_classes_come_as_labels_with_their_probabilities(model, data):
    fit = model("rating ~ x", data).fit()
    draws = fit.simulate(REPS).to_numpy()
    for label, chances in fit.predict().items():
        assert_means(draws == label, chances)


def test_a_rating_keeps_its_order_and_an_event_its_label(data):
    assert (
        fr.ordinal("rating ~ x + (1 | g)", data).fit().simulate()[0].dtype == data["rating"].dtype
    )
    fit = fr.logit("answer ~ x", data, event="no").fit()
    assert_means(fit.simulate(REPS).to_numpy() == "no", fit.predict())


def test_shares_are_whole_successes_of_the_rows_own_trials(data):
    fit = fr.glm("cbind(hits, n - hits) ~ x", data, "binomial", weights=2 + 0 * data["n"]).fit()
    successes = fit.simulate(20).mul(data["n"], axis=0)
    assert_allclose(successes, successes.round(), atol=1e-12)


def test_weights_divide_the_variance(data):
    fit = fr.ols("y ~ x", data, weights="n").fit()
    errors = fit.simulate(50).sub(fit.fittedvalues, axis=0)
    z = errors.mul(np.sqrt(data["n"] / fit.scale), axis=0)
    assert stats.kstest(z.to_numpy().ravel(), "norm").pvalue > 0.01


def test_each_copy_of_a_row_has_a_draw_and_a_dropped_row_has_none(data):
    gapped = data.assign(x=data["x"].mask(data["g"] == 0))
    draws = fr.ols("y ~ x", gapped, freq_weights="n").fit().simulate()[0]
    assert draws.index.equals(data.index.repeat(data["n"] * (data["g"] != 0)))
    assert draws.is_unique


def test_a_mixed_model_draws_new_effects_unless_told_to_keep_them(data):
    fit = fr.mixedlm("y ~ x + (x | g)", data).fit()
    draws = fit.simulate(2000)
    own = (data["g"] < 2).to_numpy()
    z, g = np.c_[np.ones(own.sum()), data["x"][own]], data["g"][own].to_numpy()
    expected = z @ fit.cov_re.to_numpy() @ z.T * (g[:, None] == g) + fit.scale * np.eye(len(g))
    sizes = np.sqrt(np.outer(np.diag(expected), np.diag(expected)))
    assert_allclose(np.cov(draws[own]) / sizes, expected / sizes, atol=0.12)  # 4 standard errors
    assert_means(fit.simulate(REPS, random="fitted").to_numpy(), fit.fittedvalues)


def test_the_seed_decides_the_draws(data):
    fit = fr.ols("y ~ x", data).fit()
    assert fit.simulate(2, seed=1).equals(fit.simulate(2, seed=1))
    assert not fit.simulate(2, seed=1).equals(fit.simulate(2, seed=2))
    with pytest.raises(fr.FormregError, match="reps"):
        fit.simulate(0)


@pytest.mark.parametrize(
    "model",
    [
        glm("count", "quasipoisson"),
        glm("share", "binomial"),
        lambda data: fr.quantreg("y ~ x", data),
        lambda data: fr.rlm("y ~ x", data),
        lambda data: fr.feols("y ~ 1 | amount ~ x", data),
    ],
)
def test_a_model_with_no_distribution_says_so(model, data):
    with pytest.raises(AttributeError, match="no simulate, which needs a model of the response's"):
        model(data).fit().simulate()
