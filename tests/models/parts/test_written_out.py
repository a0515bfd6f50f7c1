"""Fits against their likelihoods, written out and searched or integrated by brute force."""

import numpy as np
import pandas as pd
import pytest
import written_out
from inference_cases import close
from scipy import optimize, special

import formreg as fr
from formreg.models.mixed.generalised import estimation

POINTS = np.linspace(-6, 6, 61)  # of a standard normal effect, by the trapezoid rule
WEIGHTS = np.exp(-(POINTS**2) / 2) / np.exp(-(POINTS**2) / 2).sum()


def rows():
    random, g = np.random.default_rng(1), np.arange(150) // 5
    x, effects = random.normal(size=150), random.normal(0, 0.7, 30)[g]
    latent = 0.5 + x / 2 + effects + random.standard_t(6, 150)
    counts = random.poisson(np.exp(1.5 + 0.3 * x + effects) * random.gamma(3, 1 / 3, 150))
    columns = {"g": g, "h": np.arange(150) % 7, "x": x, "amount": latent, "spent": latent.clip(0)}
    columns |= {"grade": np.digitize(latent, [0, 1]), "share": random.beta(3 * np.exp(effects), 3)}
    return pd.DataFrame(columns | {"count": counts * (random.random(150) > 0.3)})


DATA = rows()


def by_extreme_values(y, linear, low, high):
    first, second = np.exp(-np.exp(low - linear)), np.exp(-np.exp(high - linear))
    return np.log(np.where(y == 0, 1 - first, np.where(y == 1, first - second, second)) + 1e-300)


def by_halves(y, linear, spread):
    """A tobit with limits at 0 and 2."""
    above = written_out.tobit(0, 2 - linear, spread)
    return np.where(y < 2, written_out.tobit(y, linear, spread), above)


def model(family, formula, **options):
    if family in ("tobit", "ordinal"):
        return getattr(fr, family)(formula, DATA, **options)
    return fr.mixedglm(formula, DATA, family, **options)


MIXED = {  # the response, the options, the density and a start of its further parameters
    "tobit": ("spent", {}, written_out.tobit, [0.0]),
    "tobit with two limits": ("np.minimum(spent, 2)", {"right": 2}, by_halves, [0.0]),
    "ordinal": ("grade", {"link": "cloglog"}, by_extreme_values, [-1.0, 0.0]),
    "beta": ("share", {}, written_out.beta, [-1.5]),
    "lognormal": ("share", {}, written_out.lognormal, [-0.5]),
    "negative_binomial": ("count", {"zero": "~ 1"}, written_out.zero_inflated, [-1.0, -1.0]),
}


@pytest.mark.parametrize(
    ("name", "with_slope"),
    [*((name, True) for name in MIXED), *((name, False) for name in ("tobit", "ordinal", "beta"))],
)
def test_quadrature_and_its_sandwich_are_those_of_the_marginal_likelihood(name, with_slope):
    response, options, density, start = MIXED[name]
    y = DATA["spent"].clip(upper=2) if "two" in name else DATA[response]
    x = np.c_[np.ones(150), DATA["x"]][:, int(name == "ordinal") : 2 * with_slope]
    width = x.shape[1]

    def of_groups(at):
        linear = at[:width].T @ x.T + at[-1][:, None] * POINTS[:, None, None]
        each = density(y.to_numpy(), linear, *at[width:-1, :, None])
        return np.log(np.tensordot(WEIGHTS, np.exp(each.reshape(len(POINTS), -1, 30, 5).sum(3)), 1))

    at, covariance, scores = written_out.maximum(of_groups, np.r_[np.zeros(width), start, 0.6])
    fixed = "x" if with_slope else "1" if name == "ordinal" else "0"
    mixed = model(name.split()[0], f"{response} ~ {fixed} + (1 | g)", **options)
    fit = mixed.fit(quadrature=25)
    shown = slice(len(fit.params))
    close([*fit.params, fit.llf], [*at[shown], of_groups(at[:, None]).sum()], 0, 1e-4)
    close(fit.variance_components["sd"].iloc[0], abs(at[-1]), 1e-4)
    close(fit.bse, np.sqrt(covariance.diagonal())[shown], 1e-3)
    if with_slope:
        sandwich = covariance @ scores @ scores.T @ covariance * 30 / 29
        clustered = mixed.fit(quadrature=25, cov_type="CR1")
        close(clustered.bse, np.sqrt(sandwich.diagonal())[shown], 1e-3)


@pytest.mark.filterwarnings("ignore::formreg.FormregWarning")
@pytest.mark.parametrize(
    ("family", "formula", "options", "nodes"),
    [
        ("negative_binomial", "count ~ x + (x | g)", {"zero": "~ x + (1 | g)"}, 1),
        ("poisson", "count ~ x + (1 | g) + (1 | h)", {"hurdle": "~ (1 | h)"}, 1),
        ("poisson", "count ~ x + (1 | g)", {"zero": "~ x"}, 5),
        ("beta", "share ~ x + (1 | g)", {"dispersion": "~ x + (1 | h)"}, 1),
        ("student_t", "amount ~ x + (1 | g)", {}, 1),
        ("tweedie", "spent ~ x + (1 | g)", {}, 1),
        ("binomial", "I(count > 2) ~ x + (1 | g)", {"link": "probit"}, 1),
        ("tobit", "spent ~ x + (x | g)", {}, 1),
        ("ordinal", "grade ~ x + (1 | g) + (1 | h)", {}, 1),
        ("ordinal", "grade ~ x + (1 | g)", {"link": "probit"}, 5),
    ],
)
def test_the_gradient_of_the_criterion(family, formula, options, nodes, monkeypatch):
    def check(criterion, start, *_):
        at = np.r_[0.5 * criterion.variances.identity() + 0.1, start + 0.05]
        steps = 3e-4 * np.eye(len(at))
        slopes = [(criterion(at + step)[0] - criterion(at - step)[0]) / 6e-4 for step in steps]
        close(criterion(at)[1], slopes, 1e-5, 1e-4)
        raise StopIteration

    monkeypatch.setattr(estimation, "maximum", check)
    with pytest.raises(StopIteration):
        model(family, formula, **options).fit(quadrature=nodes)


def with_outliers(seed):
    """A fifth of the rows lie together, far out in x and well off the line of the others."""
    random, far = np.random.default_rng(seed), np.arange(60) < 12
    x, g = random.normal(size=60), np.arange(60) % 10
    y = x + 0.7 * random.normal(size=10)[g] + random.standard_t(2, 60) / 2
    return pd.DataFrame({"g": g, "x": x + 4 * far, "y": y - random.uniform(2, 8) * far})


def inflated(seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=60)
    counts = random.poisson(np.exp(1 + 0.7 * x) * random.gamma(1, 1, 60))
    return pd.DataFrame({"x": x, "y": counts * (random.random(60) > special.expit(x - 1))})


@pytest.mark.filterwarnings("ignore::formreg.FormregWarning")
@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("family", ["student_t", "negative_binomial"])
def test_no_random_start_finds_a_higher_maximum(family, seed):
    counts = family == "negative_binomial"
    data = inflated(seed) if counts else with_outliers(seed)
    fit = fr.glm("y ~ x", data, family, zero="~ x" if counts else None).fit()
    y, x = data["y"].to_numpy(), data["x"].to_numpy()

    def loss(at):
        if counts:
            return -written_out.zero_inflated(y, at[0] + at[1] * x, at[2] + at[3] * x, at[4]).sum()
        return -written_out.student_t(y, at[0] + at[1] * x, at[2], at[3]).sum()

    starts = np.random.default_rng(0).normal(0, 1.5, (8, 4 + counts))
    with np.errstate(all="ignore"):
        ends = [optimize.minimize(loss, at, bounds=[(-6, 6)] * len(at)).fun for at in starts]
    assert fit.llf > -np.nanmin(ends) - 1e-6


def test_a_random_term_can_favour_the_lower_maximum_of_the_fit_without_it():
    random, far = np.random.default_rng(2), np.arange(200) < 40
    random.choice(3)
    x, g = random.normal(size=(2, 200))[0], np.arange(200) % 10
    y = x + 0.7 * random.normal(size=10)[g] + random.standard_t(2, 200) / 2
    data = pd.DataFrame({"g": g, "x": x + 4 * far, "y": y - random.uniform(2, 8) * far})
    assert fr.glm("y ~ x", data, "student_t").fit().params["x"] < 0
    close(fr.mixedglm("y ~ x + (1 | g)", data, "student_t").fit().params["x"], 1, 0.1)
