"""Each model fitted without formreg. A peer takes the response, the design matrix and the offset.

It returns statsmodels' results where there are such, and otherwise an object with `params`.
"""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import optimize, special
from sklearn.linear_model import ElasticNet, LogisticRegression

TIGHT = {"disp": 0, "tol": 1e-13}


def ols(y, x, offset, **options):
    return sm.OLS(y - offset, x).fit(use_t=True, **options)


QUANTILE = 0.4137  # no count of rows times this is whole, so minima are seldom tied


def quantreg(y, x, offset):
    """statsmodels stops at residuals of 1e-6, so it comes nearer the minimum in larger units."""
    unit = 1e3
    fit = sm.QuantReg((y - offset) * unit, x * unit).fit(QUANTILE, p_tol=1e-13, max_iter=20_000)
    fit.sparsity, fit.bandwidth = fit.sparsity / unit, fit.bandwidth / unit
    return fit


def rlm(y, x, offset):
    return sm.RLM(y - offset, x).fit(conv="coefs", tol=1e-13, maxiter=500)


def two_stage(y, x, offset, instruments, **options):
    """The last column is endogenous. The residuals are those of x, and not of its fitted values."""
    z, y = np.c_[x[:, :-1], instruments], y - offset
    fitted = z @ np.linalg.lstsq(z, x, rcond=None)[0]
    params = np.linalg.solve(fitted.T @ x, fitted.T @ y)
    fit = ols(y - (x - fitted) @ params, fitted, 0, **options)
    fit._results._cache["centered_tss"] = len(y) * y.var()
    return fit


def with_family(fit, family):
    """A discrete model's fit, with the family that gives its variance and deviance."""
    fit.family = family
    return fit


def logit(y, x, offset, **options):
    return with_family(
        sm.Logit(y, x, offset=offset).fit(**TIGHT, **options), sm.families.Binomial()
    )


def probit(y, x, offset, **options):
    family = sm.families.Binomial(sm.families.links.Probit())
    return with_family(sm.Probit(y, x, offset=offset).fit(**TIGHT, **options), family)


def poisson(y, x, offset, **options):
    return with_family(
        sm.Poisson(y, x, offset=offset).fit(**TIGHT, **options), sm.families.Poisson()
    )


def negativebinomial(y, x, offset, **options):
    model = sm.NegativeBinomial(y, x, offset=offset)
    start = model.fit(disp=0, maxiter=500).params
    fit = model.fit(start, "newton", disp=0, tol=1e-11, **options)
    return with_family(fit, sm.families.NegativeBinomial(alpha=fit.params[-1]))


def glm_nb(y, x, offset, **options):
    return glm(negativebinomial(y, x, offset).family)(y, x, offset, **options)


def brant(y, x, tested):
    """The statistic of Brant (1990) for the tested columns, from a logit at each cutpoint."""
    fits = [sm.Logit(1.0 * (y > code), x).fit(**TIGHT) for code in range(y.max())]

    def covariance(one, other):
        p, q = one.predict(), other.predict()
        middle = (x.T * (np.minimum(p, q) - p * q)) @ x
        return (one.cov_params() @ middle @ other.cov_params())[tested, tested]

    slopes = np.array([fit.params[tested] for fit in fits])
    contrasts = np.kron(
        np.c_[np.ones(len(fits) - 1), -np.eye(len(fits) - 1)], np.eye(len(slopes.T))
    )
    gaps, joint = (
        contrasts @ slopes.ravel(),
        np.block([[covariance(a, b) for b in fits] for a in fits]),
    )
    return gaps @ np.linalg.solve(contrasts @ joint @ contrasts.T, gaps)


def mnlogit(y, x, offset, **options):
    return sm.MNLogit(y, x).fit(**TIGHT, **options)


def glm(family, scaled=False):
    def peer(y, x, offset, **options):
        model = sm.GLM(y, x, family, offset=offset)
        # The second fit starts at the optimum, so that its working weights are the final ones.
        start = model.fit(tol=1e-14, tol_criterion="params", maxiter=300).params
        return model.fit(start, use_t=scaled, scale="X2" if scaled else None, **options)

    return peer


def penalised(l1_ratio):
    def peer(y, x, offset, alpha):
        mean, spread = x[:, 1:].mean(axis=0), x[:, 1:].std(axis=0)
        options = {"l1_ratio": l1_ratio, "tol": 1e-12, "max_iter": 100_000}
        if len(set(y)) > 3:
            model, y = ElasticNet(alpha, **options), y - offset
        else:
            # Since 1.8, scikit-learn reads the penalty from l1_ratio.
            old = {"penalty": "elasticnet"} if LogisticRegression().l1_ratio is None else {}
            model = LogisticRegression(C=1 / (alpha * len(y)), solver="saga", **options, **old)
        model.fit((x[:, 1:] - mean) / spread, y)
        slopes = np.atleast_2d(model.coef_) / spread
        params = np.c_[model.intercept_ - slopes @ mean, slopes].T
        params[0] -= params[0].mean() * (len(slopes) > 1)
        return SimpleNamespace(params=params)

    return peer


def lda(pooled):
    def peer(y, x, offset):
        columns = pd.DataFrame(x[:, 1:])
        means, priors = columns.groupby(y).mean().to_numpy(), np.bincount(y.astype(int)) / len(y)
        within = (columns - columns.groupby(y).transform("mean")).to_numpy()
        covariance = within.T @ within / (len(y) - len(priors)) if pooled else np.eye(len(means.T))
        slopes = np.linalg.solve(covariance, means.T)
        each = np.vstack([np.log(priors) - (means.T * slopes).sum(axis=0) / 2, slopes])
        params = each[:, 1:] - each[:, :1]
        return SimpleNamespace(params=params, means=means, priors=priors, covariance=covariance)

    return peer


def indicators(y, x, offset):
    return SimpleNamespace(params=np.linalg.lstsq(x, pd.get_dummies(y, dtype=float), None)[0])


def sigmoid(y, x, offset):
    def gradient(values):
        p = special.expit(x @ values)
        return x.T @ ((p - y) * p * (1 - p))

    start = optimize.least_squares(lambda b: special.expit(x @ b) - y, logit(y, x, 0 * y).params).x
    return SimpleNamespace(params=optimize.root(gradient, start, tol=1e-13).x)
