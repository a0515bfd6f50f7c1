"""Random effects, penalties and discriminant analysis."""

import numpy as np
from oracle import DATA, Oracle
from scipy import stats

from checks.common import FOLDS, axes, check, close, drawn


@check("mixed", "fe_params ranef cov_re variance_components singular")
def random_effects(fit, oracle):
    peer, [(name, effects)] = oracle.peer, fit.ranef().items()
    assert (name, list(effects.index), fit.singular) == ("ward", list(peer.effects.index), False)
    close(np.c_[effects, fit.ranef(se=True)["ward"]], peer.effects)
    close(fit.fe_params, oracle.params[oracle.shown])
    close(fit.cov_re, peer.variance)
    normal = peer.use_t or oracle.case.has("censored")
    close(fit.variance_components["variance"], [peer.variance, residual_of(oracle)][: 1 + normal])


def residual_of(oracle):
    """The residual variance on the scale of the link."""
    return {
        "mixedlm": oracle.peer.scale,
        "mixedglm": np.log1p(1 / oracle.y.mean()),
        "mixed_tobit": np.exp(2 * oracle.params[-1]),
        "mixed_ordinal": np.pi**2 / 3,
    }[oracle.case.name]


@check("mixed", "icc rsquared_marginal rsquared_conditional")
def nakagawa(fit, oracle):
    fixed, random = np.var(oracle.population.linear(DATA), ddof=1), oracle.peer.variance
    residual = residual_of(oracle)
    close(fit.icc, random / (random + residual))
    shares = np.cumsum([fixed, random]) / (fixed + random + residual)
    close([fit.rsquared_marginal, fit.rsquared_conditional], shares)


@check("penalty", "alpha path selected_terms plot_path")
def path(fit, oracle):
    assert fit.alpha in np.atleast_1d(oracle.case.fit_options.get("alphas", 0.01))
    close(fit.path.loc[fit.alpha], oracle.params)
    kept = oracle.params.reshape(-1, oracle.x.shape[1]).any(axis=0)
    terms = [name for name, span in oracle.info.term_name_slices.items() if kept[span].any()]
    assert fit.selected_terms == terms[1:]
    heights = fit.plot_path(ax=axes()).lines[-1].get_ydata()[fit.path.index.get_loc(fit.alpha)]
    assert np.isclose(heights, oracle.params).any()


@check("penalty", "cv_results plot_cv")
def search(fit, oracle):
    case, alphas, losses = oracle.case, [0.1, 0.02], []
    for alpha in alphas:
        for fold in range(3):
            other, test = Oracle(case, DATA[fold != FOLDS], alpha), DATA[fold == FOLDS]
            scores = other.metrics(test)
            losses.append(scores["cross_entropy"] if case.classes else scores["rmse"] ** 2)
    searched = case.build(DATA).fit(alphas=alphas, cv=FOLDS)
    expected = np.reshape(losses, (2, 3)).mean(axis=1)
    close(searched.cv_results["loss"], expected)
    assert drawn(searched.plot_cv(ax=axes()), alphas, expected)


@check("lda")
def joint_cross_entropy(fit, oracle):
    peer = oracle.peer
    deviations = oracle.x[:, 1:] - peer.means[oracle.y]
    densities = stats.multivariate_normal(cov=peer.covariance).logpdf(deviations)
    close(fit.joint_cross_entropy(), -(densities + np.log(peer.priors[oracle.y])).mean())
