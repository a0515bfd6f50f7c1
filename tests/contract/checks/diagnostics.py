"""Residuals, influence and the checks of assumptions."""

import numpy as np
import peers
import statsmodels.api as sm
from model_table import negative_binomial, poisson
from oracle import DATA
from scipy import stats
from statsmodels.stats.diagnostic import het_breuschpagan

from checks.common import axes, check, close
from checks.panels import first_stage_of, instruments_test


@check("deviance", "resid_pearson resid_deviance resid_response")
def residuals(fit, oracle):
    close([fit.resid_pearson, fit.resid_deviance], oracle.residuals()[:2])
    close(fit.resid_response, oracle.y - oracle.mean(DATA))


@check("squares deviance")
def get_influence(fit, oracle):
    found = fit.get_influence().summary_frame()
    if oracle.case.has("instrumented"):  # as in AER
        close(found["hat_diag"], np.diag(oracle.x @ np.linalg.pinv(oracle.peer.model.exog)))
        return
    if oracle.case.has("squares"):
        expected, width = oracle.peer.get_influence().summary_frame(), len(oracle.params)
        close(found, expected.iloc[:, np.r_[oracle.shown, width : expected.shape[1]]])
        return
    pearson, _, weighted = oracle.residuals()
    inverse, scale = np.linalg.pinv(weighted), oracle.peer.scale
    leverages = np.diag(weighted @ inverse)
    changes = inverse * pearson / (1 - leverages)  # of the coefficients, without each row
    close(found["hat_diag"], leverages)
    close(found["standard_resid"], pearson / np.sqrt(scale * (1 - leverages)))
    close(
        found["cooks_d"],
        ((weighted @ changes) ** 2).mean(axis=0) * len(DATA) / len(changes) / scale,
    )
    dfbetas = changes.T / np.sqrt(scale * (inverse**2).sum(axis=1))
    close(found.filter(like="dfb_"), dfbetas[:, oracle.columns])


@check("squares deviance cutpoints written mixed")
def diagnostics(fit, oracle):
    found = fit.diagnostics()["statistic"]
    if oracle.case.has("written") or oracle.case.has("mixed"):
        assert ("Normal effects: ward" in found, found["Uniformity"] > 0) == (
            oracle.case.has("mixed"),
            True,
        )
        if oracle.case.has("zero"):
            zeros = np.exp(oracle.log_density(DATA.assign(**{oracle.case.response: 0})))
            close(found["Zeros"], (oracle.y == 0).sum() / zeros.sum())
        return
    if oracle.case.has("instrumented"):
        first = first_stage_of(oracle, DATA["dose"])
        control = sm.OLS(oracle.y, np.c_[oracle.x, first.resid]).fit()
        sargan = len(DATA) * first_stage_of(oracle, oracle.peer.resid).rsquared
        close(found, [instruments_test(first).fvalue, control.tvalues[-1] ** 2, sargan])
        return
    if oracle.case.has("squares"):
        if not oracle.case.has("absorbed"):
            close(found["Breusch-Pagan"], het_breuschpagan(oracle.peer.resid, oracle.x)[0])
        close(found["Durbin-Watson"], sm.stats.durbin_watson(oracle.peer.resid))
        return
    if oracle.case.has("cutpoints"):
        close(found["Parallel slopes"], peers.brant(oracle.y, oracle.x, slice(1, None)))
        return
    pearson, _, weighted = oracle.residuals()
    powers = weighted[:, :1] * oracle.linear(DATA)[:, None] ** [2, 3]
    without, beside = (sm.OLS(pearson, x).fit().ssr for x in (weighted, np.c_[weighted, powers]))
    if not oracle.case.has("absorbed"):
        close(found["RESET"], (without - beside) / oracle.peer.scale)
    if not oracle.case.classes:
        close(found["Dispersion"], pearson @ pearson / oracle.peer.df_resid)
    if oracle.case.density in (poisson, negative_binomial):
        zeros = np.exp(oracle.log_density(DATA.assign(**{oracle.case.response: 0})))
        close(found["Zeros"], (oracle.y == 0).sum() / zeros.sum())


@check("squares deviance cutpoints mixed written")
def plot_diagnostics(fit, oracle):
    linear, residuals = fit.plot_diagnostics(ax=axes()).axes[0].collections[0].get_offsets().T
    close(linear, oracle.linear(DATA))
    if oracle.case.has("written") and not oracle.case.classes:  # tests/inference has their values
        assert stats.kstest(residuals, "norm").pvalue > 0.001
        return
    if oracle.case.has("scaled"):
        plain = oracle.case.has("squares") or oracle.case.has("mixed")
        close(residuals, oracle.y - oracle.mean(DATA) if plain else oracle.residuals()[1])
        return
    # A quantile residual lies within the range of probability that its response takes up.
    values = oracle.case.classes or range(oracle.y.max() + 1)
    chances = [np.exp(oracle.log_density(DATA.assign(**{oracle.case.response: v}))) for v in values]
    own = np.choose(oracle.y, chances)
    highest = np.choose(oracle.y, np.cumsum(chances, axis=0))
    assert stats.kstest((highest - stats.norm.cdf(residuals)) / own, "uniform").pvalue > 0.01
    assert (np.abs(highest - own / 2 - stats.norm.cdf(residuals)) <= own / 2).all()


@check("distribution")
def simulate(fit, oracle):
    draws = fit.simulate(200, **{"random": "fitted"} if oracle.case.has("mixed") else {})
    classes, expected = oracle.case.classes, np.c_[oracle.mean(DATA)][:, -1].sum()
    totals = (draws == classes[-1] if classes else draws).sum()
    assert draws.index.equals(DATA.index) and abs(totals.mean() - expected) < 4 * totals.sem()


@check("means")
def plot_lift(fit, oracle):
    seen, predicted = fit.plot_lift(bins=1, ax=axes()).lines
    close([*seen.get_ydata(), *predicted.get_ydata()], [oracle.y.mean(), oracle.mean(DATA).mean()])


@check("parallel")
def parallel_test(fit, oracle):
    spans = {**oracle.info.term_name_slices, "Intercept": slice(1, None)}
    close(
        fit.parallel_test()["chi2"], [peers.brant(oracle.y, oracle.x, at) for at in spans.values()]
    )


@check("smooths")
def plot_smooths(fit, oracle):
    """A fit with no smooth refuses it. tests/results/showing has the values of the curves."""
    assert fit.plot_smooths(ax=axes()).axes[0].lines
