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


def logit(y, x, offset, **options):
    return sm.Logit(y, x, offset=offset).fit(**TIGHT, **options)


def mnlogit(y, x, offset, **options):
    return sm.MNLogit(y, x).fit(**TIGHT, **options)


def glm(family, use_t=False):
    def peer(y, x, offset, **options):
        model = sm.GLM(y, x, family, offset=offset)
        # The second fit starts at the optimum, so that its working weights are the final ones.
        start = model.fit(tol=1e-14, tol_criterion="params", maxiter=300).params
        return model.fit(start, use_t=use_t, **options)

    return peer


def firth_maximum(y, x, offset, free=slice(None)):
    """The coefficients and the penalised log-likelihood, with all but the free ones at zero."""
    part, values = x[:, free], np.zeros(x[:, free].shape[1])
    for _ in range(100):  # Fisher scoring on Firth's modified score
        p = special.expit(part @ values + offset)
        w = p * (1 - p)
        leverages = w * (x * np.linalg.solve((x.T * w) @ x, x.T).T).sum(axis=1)
        values += np.linalg.solve((part.T * w) @ part, part.T @ (y - p + leverages * (0.5 - p)))
    return values, np.log(np.where(y, p, 1 - p)).sum() + np.linalg.slogdet((x.T * w) @ x)[1] / 2


def firth(y, x, offset):
    start, model = firth_maximum(y, x, offset)[0], sm.Logit(y, x, offset=offset)
    return model.fit(start, method="bfgs", maxiter=0, disp=0, warn_convergence=False)


def penalised(l1_ratio):
    def peer(y, x, offset, alpha):
        mean, spread = x[:, 1:].mean(axis=0), x[:, 1:].std(axis=0)
        options = {"l1_ratio": l1_ratio, "tol": 1e-12, "max_iter": 100_000}
        if len(set(y)) > 3:
            model, y = ElasticNet(alpha, **options), y - offset
        else:
            # Since 1.8, scikit-learn reads the penalty from l1_ratio.
            old = {"penalty": "elasticnet"} if LogisticRegression().penalty == "l2" else {}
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
