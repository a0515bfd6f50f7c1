"""The statistics of a whole fit."""

import numpy as np
import peers
import pytest
from oracle import DATA
from scipy import stats

from checks.common import CHECKS, check, close


def as_in_statsmodels(fit, oracle, member):
    expected = getattr(oracle.peer, member)
    shown = member in ("bse", "tvalues", "pvalues")
    close(getattr(fit, member), np.ravel(expected, "F")[oracle.shown] if shown else expected)


check("errors", "bse tvalues pvalues df_model df_resid use_t")(as_in_statsmodels)
check("squares", "rsquared rsquared_adj ssr ess mse_resid mse_model")(as_in_statsmodels)
check("lda", "means priors covariance")(as_in_statsmodels)
check("quantile", "q sparsity bandwidth")(as_in_statsmodels)
check("reweighted", "weights")(as_in_statsmodels)


@check("errors", "llf aic bic")
def likelihood(fit, oracle):
    undefined = any(map(oracle.case.has, ("quasi", "instrumented", "wald")))
    llf = np.nan if undefined else oracle.peer.llf
    count = len(oracle.params) + (oracle.case.name == "negative_binomial")  # as R counts theta
    count += oracle.case.has("mixed") * (1 + oracle.case.has("scaled"))  # and the variances
    close(fit.llf, llf)
    llf = fit.model.fit(reml=False).llf if oracle.case.name == "mixedlm" else llf
    close([fit.aic, fit.bic], [2 * count - 2 * llf, np.log(len(DATA)) * count - 2 * llf])


@check("deviance", "deviance null_deviance pearson_chi2")
def deviances(fit, oracle):
    pearson, deviance, _ = oracle.residuals()
    null = oracle.refit([0], peers.glm(oracle.peer.family))
    close([fit.deviance, fit.pearson_chi2], [deviance @ deviance, pearson @ pearson])
    close(fit.null_deviance, null.deviance)


@check("squares deviance mixed reweighted censored")
def scale(fit, oracle):
    close(
        fit.scale, np.exp(oracle.params[-1]) if oracle.case.has("censored") else oracle.peer.scale
    )


@check("theta")
def theta(fit, oracle):
    written = oracle.case.has("written")
    close(fit.theta, np.exp(-oracle.params[-1]) if written else 1 / oracle.peer.family.alpha)


@check("family")
def family_params(fit, oracle):
    last, before = np.exp(oracle.params[[-1, -2]])
    expected = {
        "beta": {"phi": 1 / last},
        "student_t": {"sigma": before, "df": last},
        "lognormal": {"sigma": last},
        "zero_inflated": {"alpha": last},
        "mixedglm": {},
    }.get(oracle.case.name, {"scale": last})
    assert dict(fit.family_params) == pytest.approx(expected, rel=1e-6)


@check("likelihood quantile")
def prsquared(fit, oracle):
    if oracle.case.has("quantile"):
        close(fit.prsquared, oracle.peer.prsquared)
    else:
        CHECKS["llnull"][1](fit, oracle)


@check("likelihood", "llnull llr llr_pvalue")
def against_the_null(fit, oracle):
    peer, null = oracle.peer, (oracle.submodel if oracle.case.has("glm") else oracle.refit)([0])
    if oracle.case.name == "firth":  # its null model has no penalty
        null = peers.logit(oracle.y, oracle.x[:, :1], oracle.offsets(DATA))
    llnull, llr = null.llf, 2 * (peer.llf - null.llf)
    if oracle.case.has("scaled"):
        llnull, llr = peer.llnull, (null.deviance - peer.deviance) / peer.scale
    if oracle.case.has("quasi"):
        llnull = np.nan
    close([fit.llnull, fit.llr, fit.prsquared], [llnull, llr, 1 - peer.llf / llnull])
    law = stats.f(peer.df_model, peer.df_resid, scale=peer.df_model)
    law = law if oracle.case.has("scaled") else stats.chi2(peer.df_model)
    close(np.log(fit.llr_pvalue), law.logsf(llr))


@check("history mixed reweighted")
def converged(fit, oracle):
    assert fit.converged


@check("history")
def history(fit, oracle):
    assert fit.history["gradient_norm"].iloc[-1] < 1e-6
    assert (fit.history["loss"].diff().iloc[1:] < 1e-12).all()
