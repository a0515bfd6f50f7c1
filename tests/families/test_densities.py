"""Each density against SciPy's, and each way of observing it against sums and integrals."""

import numpy as np
import pytest
from family_cases import FULL, MEANS, TRIALS, each
from model_table import tweedie
from numerics_cases import assert_close
from scipy import stats

from formreg.families import FAMILIES
from formreg.families.distributions.negative_binomial import NegativeBinomial
from formreg.families.distributions.poisson import Poisson
from formreg.families.distributions.tweedie import Tweedie
from formreg.families.links import LOG
from formreg.families.naming import family_named

COUNTS, AMOUNTS = np.array([0, 1, 2, 6, 0, 3.0]), np.array([0.3, 0.01, 0.95, 0.6, 0.2, 0.5])
SCIPY = {  # the parameters after the mean, and the same distribution
    "gaussian": ([0.3], stats.norm(MEANS, 0.3**0.5)),
    "binomial": ([TRIALS], stats.binom(TRIALS, MEANS)),
    "poisson": ([], stats.poisson(MEANS)),
    "gamma": ([0.3], stats.gamma(1 / 0.3, scale=0.3 * MEANS)),
    "inverse_gaussian": ([0.3], stats.invgauss(0.3 * MEANS, scale=1 / 0.3)),
    "negative_binomial": ([0.3], stats.nbinom(1 / 0.3, 1 / (1 + 0.3 * MEANS))),
    "beta": ([7.0], stats.beta(7 * MEANS, 7 * (1 - MEANS))),
    "beta_binomial": ([7.0, TRIALS], stats.betabinom(int(TRIALS), 7 * MEANS, 7 * (1 - MEANS))),
    "student_t": ([0.3, 2.5], stats.t(2.5, MEANS, 0.3)),
    "lognormal": ([0.3], stats.lognorm(0.3, scale=MEANS)),
}


@pytest.mark.parametrize(
    "name", sorted(FAMILIES.keys() - {"quasibinomial", "quasipoisson", "tweedie"})
)
def test_a_distribution_is_scipys(name):
    family, (parameters, peer) = family_named(name, None), SCIPY[name]
    at, log = (COUNTS, peer.logpmf) if family.discrete else (AMOUNTS, peer.logpdf)
    unit = TRIALS if family.response == "shares" else 1
    assert_close(family.log_pdf(at / unit, MEANS, *parameters), log(at), 1e-11)
    assert_close(family.cdf(at / unit, MEANS, *parameters), peer.cdf(at), 1e-11)
    assert_close(family.expectation(MEANS, *parameters), peer.mean() / unit, 1e-13)


def values_and_weights(family):
    """Every value that a response can have, with 1 for a probability and a width for a density."""
    if family.base.discrete:
        y = np.arange(TRIALS + 1) / TRIALS if family.base.response == "shares" else np.arange(200.0)
        return y, np.ones(len(y))
    low, high = family.observed.means
    steps = np.arange(-400, 400) / 100
    far, widths = np.exp(3 * np.sinh(steps)), 3 * np.cosh(steps) / 100
    far, widths = far[far < 1e15], widths[far < 1e15]
    if np.isfinite([low, high]).all():
        y, widths = low + (high - low) * far / (1 + far), widths * (high - low) / (1 + far) ** 2
    else:
        start = next(end for end in (low, high, 0.5) if np.isfinite(end))
        y, widths = np.r_[start - far, start + far], np.r_[widths, widths]
    widths = widths * np.resize(far, len(y))
    inside = (low < y) & (y < high)
    atoms = [0.0] * (bool(family.observed.argument) or family.name == "tweedie")
    if family.observed.title.startswith("censored"):
        atoms = [limit for limit in (low, high) if np.isfinite(limit)]
    return np.r_[y[inside], atoms], np.r_[widths[inside], np.ones(len(atoms))]


@each([family for family in FULL if family.link.name == family.base.links[0]])
def test_a_density_sums_to_one_and_gives_the_predictions_and_the_draws(family):
    y, widths = values_and_weights(family)
    linear = np.r_[family.link.linear(0.6), [-0.8] * len(family.parts)][:, None]
    trials = [TRIALS] * (family.base.response == "shares")
    arguments = [*family.arguments([*linear[:, 0], *family.scalars]), *trials]
    with np.errstate(all="ignore"):
        chances = np.nan_to_num(np.exp(family.observed.log_pdf(y, *arguments))) * widths
    assert_close([chances.sum(), chances @ y], [1, family.mean(linear)[0, 0]], 1e-8)
    drawn = family.draw_at(np.random.default_rng(0), linear.repeat(2000, axis=1), TRIALS)
    point = np.quantile(drawn, 0.7, method="lower")
    given = np.array([[point, TRIALS]]) if trials else np.array([point])
    [below], [at_most] = family.cumulative(linear, given, TRIALS)
    assert_close([np.mean(drawn < point), np.mean(drawn <= point)], [below, at_most], 0, 0.035)
    if family.base.discrete:
        assert_close([chances[y < point].sum(), chances[y <= point].sum()], [below, at_most], 1e-10)


@pytest.mark.parametrize("power", [1.02, 1.3, 1.5, 1.8, 1.98])
@pytest.mark.parametrize("dispersion", [0.01, 1, 30])
def test_tweedies_density_is_that_of_a_poisson_sum_of_gamma_amounts(power, dispersion):
    y, mean = np.array([0, 1e-3, 0.4, 3, 3, 40]), np.array([2, 0.5, 0.4, 1, 20, 35])
    found = Tweedie(LOG, power=power).log_pdf(y, mean, dispersion, power)
    assert_close(found, tweedie(y, mean, dispersion, power, most=20_000), 1e-9, 1e-10)


def test_the_densities_of_huge_counts_keep_their_digits():
    """A Poisson count is then as good as normal, and a negative binomial one as good as gamma."""
    mean, y = np.array([1e14]), np.array([1.3e14])
    assert_close(Poisson(LOG).log_pdf(mean, mean), stats.norm.logpdf(0, 0, mean**0.5), 1e-12)
    found = NegativeBinomial(LOG).log_pdf(y, mean, 0.5)
    assert_close(found, stats.gamma.logpdf(y, 2, scale=mean / 2), 1e-12)
