"""Standard errors, intervals and tests."""

import numpy as np
import pytest
from oracle import DATA
from scipy import stats

import formreg as fr
from checks.common import check, close


@check("errors", "cov_params cov_type aliased")
def covariance(fit, oracle):
    close(
        fit.cov_params(), np.asarray(oracle.peer.cov_params())[np.ix_(oracle.shown, oracle.shown)]
    )
    kind = {"quantreg": "robust", "rlm": "H1"}.get(oracle.case.name, "nonrobust")
    assert (fit.cov_type, fit.aliased) == (kind, [])


def by_t(case):
    return case.has("scaled") or case.has("quantile")


def limits(oracle, alpha):
    law = stats.t(oracle.peer.df_resid) if by_t(oracle.case) else stats.norm
    if oracle.case.has("mixed"):
        law = stats.t([[oracle.peer.df(row)] for row in np.eye(len(oracle.params))])
    margins = np.ravel(oracle.peer.bse, "F")[:, None] * law.ppf([alpha / 2, 1 - alpha / 2])
    return (oracle.params[:, None] + margins)[oracle.shown]


@check("errors")
def conf_int(fit, oracle):
    close(fit.conf_int(0.1), limits(oracle, 0.1))


@check("odds")
def odds_ratios(fit, oracle):
    ratios = np.exp(np.c_[oracle.params, limits(oracle, 0.05)])
    close(fit.odds_ratios("wald"), ratios[:-2] if oracle.case.has("cutpoints") else ratios)


@check("errors", "t_test f_test wald_test")
def hypotheses(fit, oracle):
    matrix = np.random.default_rng(0).normal(size=(2, len(oracle.shown)))
    wide = matrix @ np.eye(len(oracle.params))[oracle.shown]
    effects, covariance = wide @ oracle.params, wide @ oracle.peer.cov_params() @ wide.T
    chi2 = effects @ np.linalg.solve(covariance, effects)
    close(fit.t_test(matrix).statistic, effects / np.sqrt(np.diag(covariance)))
    df = oracle.peer.df_resid
    if oracle.case.name == "mixedlm":  # as lmerTest pools those of independent contrasts
        own = np.array([oracle.peer.df(row) for row in np.linalg.eigh(covariance)[1].T @ wide])
        df = 2 / (1 - 2 / (own / (own - 2)).sum())
    close(fit.f_test(matrix).pvalue, stats.f.sf(chi2 / 2, 2, df))
    close(fit.wald_test(matrix).statistic, chi2 / 2 if by_t(oracle.case) else chi2)


@check("errors")
def get_robustcov_results(fit, oracle):
    if oracle.case.has("mixed"):
        with pytest.raises(fr.FormregError, match="Only whole groups"):
            fit.get_robustcov_results("HC0")
    elif oracle.case.name == "firth":
        with pytest.raises(fr.FormregError, match="solves other equations"):
            fit.get_robustcov_results("HC0")
    elif oracle.case.has("wald"):  # their own tests compare with R
        close(fit.get_robustcov_results("HC0").get_robustcov_results(None).bse, fit.bse)
    elif oracle.case.has("glm"):  # statsmodels' bread is the observed information, and R's is not
        pearson, _, weighted = oracle.residuals()
        errors = np.linalg.norm(np.linalg.pinv(weighted) * pearson, axis=1)
        close(fit.get_robustcov_results("HC0").bse, errors[oracle.shown])
    else:
        errors = np.ravel(oracle.refit(cov_type="HC0").bse, "F")
        close(fit.get_robustcov_results("HC0").bse, errors[oracle.shown])


@check("errors")
def anova(fit, oracle):
    span, peer = oracle.info.term_name_slices["C(g, Sum)"], oracle.peer
    others = np.delete(np.arange(oracle.x.shape[1]), span)
    row = fit.anova().loc["C(g, Sum)"]
    if oracle.case.name == "firth":
        close(row["chi2"], peer.penalised_chi2)
    elif oracle.case.has("mixed"):
        span = np.arange(len(oracle.params))[span] - oracle.case.has("cutpoints")
        chi2 = peer.params[span] @ np.linalg.solve(
            peer.cov_params()[np.ix_(span, span)], peer.params[span]
        )
        close(2 * row["F"] if peer.use_t else row["chi2"], chi2)
    elif oracle.case.has("instrumented") or oracle.case.has("wald"):
        statistic = row["F"] if by_t(oracle.case) else row["chi2"] / 2
        close(statistic, peer.f_test(np.eye(len(oracle.params))[span]).fvalue)
    elif oracle.case.has("scaled"):
        name = "ssr" if oracle.case.has("squares") else "deviance"
        close(
            row["F"], (getattr(oracle.refit(others), name) - getattr(peer, name)) / 2 / peer.scale
        )
    else:
        close(row["chi2"], 2 * (peer.llf - oracle.submodel(others).llf))


@check("errors")
def vif(fit, oracle):
    columns = oracle.info.column_names
    column = np.array([columns.index(name) if name in columns else 0 for name in oracle.names])
    column, own = np.resize(column, len(oracle.shown)), columns.index("center(x)")
    covariance = np.asarray(oracle.peer.cov_params())[np.ix_(oracle.shown, oracle.shown)]
    if oracle.case.has("quantile"):  # a sandwich does not change how collinear the columns are
        covariance = np.linalg.inv(oracle.x.T @ oracle.x)
    own = column == own
    own, rest, both = (
        np.linalg.det(covariance[np.ix_(at, at)]) for at in (own, (column > 0) & ~own, column > 0)
    )
    close(fit.vif().loc["center(x)", "gvif"], own * rest / both)


@check("squares", "fvalue f_pvalue")
def all_slopes(fit, oracle):
    test = oracle.peer.f_test(np.eye(len(oracle.params))[oracle.shown[oracle.shown > 0]])
    close([fit.fvalue, np.log(fit.f_pvalue)], [test.fvalue, np.log(test.pvalue)])


@check("squares")
def wild_bootstrap(fit, oracle):
    clustered = fit.get_robustcov_results("cluster", groups=np.arange(len(DATA)) % 50)
    if oracle.case.has("instrumented"):
        with pytest.raises(fr.FormregError, match="instruments"):
            clustered.wild_bootstrap("dose = 0")
        return
    found = clustered.wild_bootstrap(np.eye(len(fit.params))[-1])
    # With so many clusters, the interval is near that of t.
    close(found.conf_int(), clustered.conf_int().iloc[-1], 0, clustered.bse.iloc[-1] / 4)


@check("errors")
def smooths(fit, oracle):
    """The table's formula has none. tests/models/smooths compares those that there are with R's."""
    assert fit.smooths.empty and list(fit.smooths) == ["term", "edf", "statistic", "p_value"]
