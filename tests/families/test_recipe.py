"""A new family is one class with its log-density, and an entry in `FAMILIES`."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numerics_cases import assert_close
from scipy import stats
from written_out import peer_of

import formreg as fr
from formreg.families import FAMILIES
from formreg.families.distribution import Distribution, Parameter
from formreg.families.distributions.beta import Beta
from formreg.families.distributions.gamma import Gamma
from formreg.families.links import IDENTITY


class Logistic(Distribution):
    """Numbers with somewhat longer tails than the normal's."""

    name = "logistic"
    links = ("identity",)
    parameters = (Parameter("sigma"),)

    def log_pdf(self, y, mean, sigma):
        z = (y - mean) / sigma
        return -z - 2 * np.logaddexp(0, -z) - np.log(sigma)


class FromSciPy(Logistic):
    """No automatic derivative passes through SciPy's density."""

    name = "from_scipy"

    def log_pdf(self, y, mean, sigma):
        return stats.logistic.logpdf(y, mean, sigma)


@dataclass(frozen=True)
class Stretched(Logistic):
    stretch: float = 2.0

    name = "stretched"

    def log_pdf(self, y, mean, sigma):
        return super().log_pdf(y, mean, self.stretch * sigma)


def written_out(y, linear, spread):
    z = (y - linear) / np.exp(spread)
    return -z - 2 * np.log(1 + np.exp(-z)) - spread


@pytest.fixture
def data(monkeypatch):
    for kind in (Logistic, FromSciPy, Stretched):
        monkeypatch.setitem(FAMILIES, kind.name, kind)
    random, g = np.random.default_rng(0), np.arange(150) // 6
    x = random.normal(size=150)
    return pd.DataFrame({"g": g, "x": x, "y": random.logistic(x + random.normal(size=25)[g], 0.7)})


def fitted(data, name, mixed, **parts):
    model, formula = (fr.mixedglm, "y ~ x + (1 | g)") if mixed else (fr.glm, "y ~ x")
    return model(formula, data, name, **parts).fit()


@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize("name", ["logistic", "from_scipy"])
def test_it_fits_as_its_density_says(data, name, mixed):
    fit, x = fitted(data, name, mixed), np.c_[np.ones(150), data["x"]]
    peer = peer_of(written_out, [0.0])(data["y"].to_numpy(), x, 0, data["g"] if mixed else None)
    assert fit.converged
    assert_close([*fit.params, fit.llf], [*peer.params, peer.llf], 0, 1e-5)
    assert_close(fit.bse, np.sqrt(peer.covariance.diagonal()), 1e-4)


@pytest.mark.parametrize("mixed", [False, True])
def test_it_reports_and_saves_its_own_fields(data, mixed, tmp_path):
    fit = fitted(data, "stretched", mixed, dispersion="~ x")
    assert "Stretched" in str(fit.summary()) and "log of sigma" in str(fit.summary())
    fit.report(tmp_path / "fit.html")
    assert "dispersion" in (tmp_path / "fit.html").read_text(encoding="utf-8")
    fit.save(tmp_path / "fit.json")
    text = (tmp_path / "fit.json").read_text(encoding="utf-8")
    loaded = fr.load(tmp_path / "fit.json")
    assert '"stretch"' in text and loaded._view.family == fit._view.family
    assert_close(loaded.predict(data), fit.predict(data), 1e-14)


def test_its_distribution_function_and_draws_follow_from_the_density():
    family, y = Logistic(IDENTITY), np.array([-9, 0.3, 1, 4.0])
    assert_close(family.cdf(y, np.ones(4), 0.7), stats.logistic.cdf(y, 1, 0.7), 1e-10)
    drawn = family.draw(np.random.default_rng(0), np.ones(20), 0.7)
    assert_close(drawn, stats.logistic.ppf(np.random.default_rng(0).random(20), 1, 0.7), 1e-8)


@pytest.mark.parametrize(
    ("base", "method", "slip", "complaint"),
    [
        (Logistic, "log_pdf", lambda _, y, mean, s: -(((y - mean) / s) ** 2), "does not sum to 1"),
        (Logistic, "log_pdf", lambda _, *given: stats.gumbel_r.logpdf(*given), "expectation is"),
        (Logistic, "cdf", lambda _, *given: stats.norm.cdf(*given), "cdf does not follow"),
        (Beta, "draw", lambda _, rng, mean, phi: rng.beta(phi, mean * phi), "draw does not"),
        (Gamma, "variance_gradient", lambda _, mean: mean, "variance_gradient is not"),
        (Gamma, "unit_deviance", lambda _, y, mean: (y - mean) ** 2, "unit_deviance does not"),
        (Gamma, "log_pdf", lambda _, y, m, s: stats.lognorm.logpdf(y, s, 0, m), "Subclass Distr"),
    ],
)
def test_one_whose_parts_disagree_is_never_fitted(data, monkeypatch, base, method, slip, complaint):
    monkeypatch.setitem(FAMILIES, "slip", type("Slip", (base,), {"name": "slip", method: slip}))
    with pytest.raises(fr.FormregError, match=f"disagrees with itself: .*{complaint}"):
        fr.glm("y ~ x", data, "slip")
