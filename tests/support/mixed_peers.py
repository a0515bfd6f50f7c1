"""Peers for models with one random intercept, from their likelihoods written out."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
from scipy import optimize, special, stats
from statsmodels.genmod import families
from statsmodels.tools.numdiff import approx_fprime, approx_fprime_cs


def maximum(function, start):
    """Where a function that takes complex numbers is largest, and minus its inverse Hessian."""

    def gradient(at):
        return approx_fprime_cs(at, function).ravel()

    at = optimize.minimize(lambda at: -function(at), start, jac=lambda at: -gradient(at)).x
    for _ in range(3):
        covariance = -np.linalg.inv(approx_fprime(at, gradient, centered=True))
        at = at + covariance @ gradient(at)
    return at, covariance


def finished(params, covariance, groups, effects, errors, df, **members):
    """`df` gives the degrees of freedom of a contrast."""
    bse, own = np.sqrt(np.diag(covariance)), np.array([df(row) for row in np.eye(len(params))])
    return SimpleNamespace(
        params=params,
        bse=bse,
        tvalues=params / bse,
        pvalues=2 * stats.t.sf(np.abs(params / bse), own),
        cov_params=lambda: covariance,
        df=df,
        df_model=len(params) - 1,
        df_resid=len(groups) - len(params),
        effects=pd.DataFrame({"effect": effects, "error": errors}, np.unique(groups)),
        **members,
    )


def linear(y, x, offset, groups):
    """By REML, with Satterthwaite's degrees of freedom."""
    y, z = y - offset, pd.get_dummies(groups).to_numpy(float)
    sizes = z.sum(axis=0)

    def at(spreads):
        between, within = spreads**2
        shrinkage = between / (within + sizes * between)
        both = np.c_[x, y]
        sums = (both.T @ both - (both.T @ z * shrinkage) @ z.T @ both) / within
        covariance = np.linalg.inv(sums[:-1, :-1])
        params = covariance @ sums[:-1, -1]
        logs = np.log(1 + sizes * between / within).sum() - np.log(np.linalg.det(covariance))
        logs += len(y) * np.log(within) + (len(y) - len(params)) * np.log(2 * np.pi)
        return -(logs + sums[-1, -1] - params @ sums[:-1, -1]) / 2, params, covariance, shrinkage

    def df(row):
        slope = approx_fprime_cs(spreads, lambda spreads: row @ at(spreads)[2] @ row).ravel()
        return 2 * (row @ covariance @ row) ** 2 / (slope @ uncertainty @ slope)

    spreads, uncertainty = maximum(lambda spreads: at(spreads)[0], np.ones(2))
    llf, params, covariance, shrinkage = at(spreads)
    effects, errors = shrinkage * (z.T @ (y - x @ params)), np.sqrt(shrinkage * spreads[1] ** 2)
    members = {"llf": llf, "scale": spreads[1] ** 2, "variance": spreads[0] ** 2, "use_t": True}
    return finished(params, covariance, groups, effects, errors, df, **members)


def poisson(y, x, offset, groups):
    """By Laplace's approximation. The last parameter is the effects' standard deviation."""
    z = pd.get_dummies(groups).to_numpy(float)

    def at(params):
        fixed, variance = x @ params[:-1] + offset, params[-1] ** 2
        totals, effects = np.exp(fixed) @ z, np.zeros(z.shape[1])
        for _ in range(40):
            precisions = totals * np.exp(effects) + 1 / variance
            effects = effects + (y @ z - totals * np.exp(effects) - effects / variance) / precisions
        linear = fixed + z @ effects
        rows = y * linear - np.exp(linear) - special.gammaln(y + 1)
        llf = rows.sum() - (effects**2 / variance + np.log(precisions * variance)).sum() / 2
        return llf, effects, precisions**-0.5

    start = np.r_[np.linalg.lstsq(x, np.log(y + 0.5) - offset, rcond=None)[0], 0.5]
    params, covariance = maximum(lambda params: at(params)[0], start)
    llf, *effects = at(params)
    members = {"llf": llf, "scale": 1, "variance": params[-1] ** 2, "use_t": False}
    members["family"] = families.Poisson()
    return finished(
        params[:-1], covariance[:-1, :-1], groups, *effects, lambda row: np.inf, **members
    )
