"""Effects and predictions of a mixed model, averaged over its random effects."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from inference_cases import close
from scipy import integrate, special, stats
from statsmodels.tools.numdiff import approx_fprime, approx_hess

import formreg as fr
from formreg.results.showing.effect_plot import effect_plot
from formreg.results.view import view_of

RANDOM, G = np.random.default_rng(0), np.arange(40).repeat(12)
DATA = pd.DataFrame({"g": G, "h": np.arange(480) % 9, "x": RANDOM.normal(2, 1, 480)})
DATA["arm"] = RANDOM.choice(["a", "b"], 480)
LINEAR = RANDOM.normal(size=40)[G] + (0.5 + RANDOM.normal(size=40)[G]) * (DATA["x"] - 2)
LINEAR += RANDOM.normal(size=9)[DATA["h"]] + 2 * RANDOM.normal(size=40)[G] * (DATA["arm"] == "b")
DATA["y"] = (RANDOM.logistic(size=480) < LINEAR - 1).astype(int)
DATA["count"] = RANDOM.poisson(np.exp(0.3 * DATA["x"] + RANDOM.normal(size=40)[G]))


@pytest.fixture(scope="module")
def slopes():
    with pytest.warns(fr.DataWarning, match="singular"):
        return fr.mixedglm("y ~ x + arm + (x + arm | g) + (1 | h)", DATA).fit()


def average(fit, rows):
    """By adaptive integration, with each row's variance written out."""
    z = np.c_[np.ones(len(rows)), rows["arm"] == "b", rows["x"]]
    spread = np.sqrt((z @ fit.cov_re["g"].to_numpy() * z).sum(axis=1) + fit.cov_re["h"].iloc[0, 0])
    linear = z @ fit.params.to_numpy()

    def mean(node):
        return special.expit(linear + spread * node).mean() * stats.norm.pdf(node)

    return integrate.quad(mean, -9, 9, epsabs=1e-13, epsrel=1e-13)[0]


def test_slopes_and_several_terms_are_integrated_over(slopes):
    means = [average(slopes, DATA.assign(arm=arm)) for arm in "ab"]
    close(slopes.marginal_predictions("arm")["estimate"], means)
    down, up = (average(slopes, DATA.assign(x=DATA["x"] + step)) for step in (-1e-4, 1e-4))
    close(slopes.marginal_effects()["estimate"], [(up - down) / 2e-4, means[1] - means[0]])


def test_the_errors_follow_the_coefficients_and_the_variances_together(slopes):
    fit = view_of(slopes).fit
    root = fit.details.variance_root
    of_coefficients = np.pad(fit.covariance.root, ((0, 0), (0, root.shape[1] - 3)))

    def effects(step):
        entries = np.concatenate([own.ravel() for own in fit.details.covariances]) + root @ step
        details = replace(fit.details, covariances=(entries[:9].reshape(3, 3), entries[9:, None]))
        moved = fit.predictor.coefficients + (of_coefficients @ step)[:, None]
        other = replace(fit, details=details, predictor=replace(fit.predictor, coefficients=moved))
        return type(slopes)(
            other, view_of(slopes).record, view_of(slopes).origin
        ).marginal_effects()["estimate"]

    changes = [(effects(step) - effects(-step)) / 2e-4 for step in 1e-4 * np.eye(root.shape[1])]
    close(slopes.marginal_effects()["std_error"], np.linalg.norm(changes, axis=0), 1e-5)


def test_a_mean_count_has_the_error_of_the_whole_likelihood():
    fit = fr.mixedglm("count ~ x + (1 | g)", DATA, "poisson").fit(quadrature=25)
    nodes = np.linspace(-7, 7, 701)

    def log_likelihood(at):
        means = np.exp(at[0] + at[1] * DATA[["x"]].to_numpy() + at[2] * nodes)
        logs = stats.poisson.logpmf(DATA[["count"]], means).reshape(40, 12, -1).sum(axis=1)
        return special.logsumexp(logs - nodes**2 / 2, axis=1).sum()

    def mean(at):
        return np.exp(at[0] + at[1] + at[2] ** 2 / 2)

    best = np.r_[fit.params, np.sqrt(fit.cov_re.iloc[0, 0])]
    gradient = approx_fprime(best, mean, centered=True)
    error = np.sqrt(gradient @ np.linalg.solve(-approx_hess(best, log_likelihood), gradient))
    close(
        fit.marginal_predictions({"x": [1]})[["estimate", "std_error"]], [mean(best), error], 1e-4
    )
    limits = fit.marginal_predictions({"x": [1]})[["conf_low", "conf_high"]].to_numpy()
    close(np.log(limits).mean(), np.log(mean(best)))


def test_each_table_and_plot_says_whom_it_is_for(slopes):
    typical = slopes.marginal_predictions("arm", random="zero")
    close(
        typical["estimate"], [slopes.predict(DATA.assign(arm=a), random=False).mean() for a in "ab"]
    )
    for notes in (typical.attrs["notes"], slopes.marginal_means("arm").notes):
        assert any("typical group" in note for note in notes)
    assert "population of groups" in slopes.marginal_effects().attrs["notes"][1]
    view = view_of(slopes)
    held, averaged = (
        effect_plot(view, "arm", fitted=f)[0] for f in (None, view.postestimation("", "average"))
    )
    assert "typical group" in held.remark and "population of groups" in averaged.remark
    close(averaged.values[..., 0], slopes.marginal_predictions("arm")["estimate"])
    with pytest.raises(fr.FormregError, match="random must be one of"):
        slopes.marginal_effects(random=False)
