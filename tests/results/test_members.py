"""The contract: every model of the table, against every public member of any result.

Each member has one check here, and says which traits call for it. A model with such a trait must
agree with its oracle. Any other must refuse the member, and say why.
"""

import inspect
import re
from contextlib import nullcontext
from functools import partial

import numpy as np
import pandas as pd
import peers
import pytest
import statsmodels.api as sm
from matplotlib.figure import Figure
from model_table import CASES, TERMS, for_each, negative_binomial, poisson
from oracle import DATA, NEW, Oracle, fit_and_oracle
from scipy import stats
from sklearn.metrics import roc_auc_score
from statsmodels.stats.diagnostic import het_breuschpagan

import formreg as fr
from formreg.families import FAMILIES
from formreg.fitting.hints import find_borrowed
from formreg.results.view import view_of

CHECKS = {}
FOLDS = np.arange(len(DATA)) % 3


def close(found, expected, rtol=1e-6, atol=1e-8):
    found, expected = np.asarray(found, float), np.asarray(expected, float)
    assert found.size == expected.size
    np.testing.assert_allclose(found.ravel("F"), expected.ravel("F"), rtol, atol)


def check(traits, members=None):
    """Enter the check of some members, by default of the one that it is named after."""

    def enter(function):
        for name in (members or function.__name__).split():
            CHECKS[name] = (traits.split(), function)

    return enter


def axes():
    return Figure().subplots()


def drawn(ax, *wanted):
    """Whether some line on the axes has these x values, or these x and y values."""
    return any(
        all(
            np.shape(a) == np.shape(b) and np.allclose(a, b)
            for a, b in zip(line.get_data(), wanted, strict=False)
        )
        for line in ax.lines
    )


# Every model


@check("all")
def params(fit, oracle):
    assert list(fit.params.index) == oracle.names
    close(fit.params, oracle.params[oracle.shown])


@check("all", "nobs formula model")
def description(fit, oracle):
    assert (fit.nobs, fit.formula) == (len(DATA), oracle.case.formula())
    close(fit.model.exog, oracle.x[:, oracle.columns])
    close(fit.model.endog, oracle.y)


@check("all")
def design_matrix(fit, oracle):
    close(fit.design_matrix(NEW), oracle.design(NEW)[:, oracle.columns])


@check("all")
def fittedvalues(fit, oracle):
    means = oracle.case.has("glm") or oracle.case.has("mixed")
    close(fit.fittedvalues, oracle.mean(DATA) if means else oracle.linear(DATA))


@check("all")
def predict(fit, oracle):
    close(fit.predict(NEW), oracle.mean(NEW))


@check("all")
def resid(fit, oracle):
    close(fit.resid, oracle.observed(DATA) - oracle.mean(DATA))


@check("all")
def augment(fit, oracle):
    close(fit.augment(NEW).filter(regex="^fitted"), oracle.mean(NEW))
    close(fit.augment(NEW).filter(regex="^resid"), oracle.observed(NEW) - oracle.mean(NEW))


@check("all", "metrics glance")
def metrics(fit, oracle):
    expected = oracle.metrics(DATA)
    pd.testing.assert_series_equal(fit.metrics, expected, rtol=1e-6)
    close(fit.glance()[expected.index], expected)


@check("all")
def evaluate(fit, oracle):
    pd.testing.assert_series_equal(fit.evaluate(NEW), oracle.metrics(NEW), rtol=1e-6)


@check("all")
def cross_validate(fit, oracle):
    found, training = fit.cross_validate(FOLDS), DATA[FOLDS > 0]
    other = Oracle(oracle.case, training, getattr(oracle.case.fit(training), "alpha", None))
    other = other.population
    close(found.predictions[FOLDS == 0], other.mean(DATA[FOLDS == 0]))
    close(found.folds.iloc[0, 2:], other.metrics(DATA[FOLDS == 0]))


@check("all", "tidy summary")
def tables(fit, oracle):
    errors = oracle.peer.bse if oracle.case.has("errors") else np.nan * oracle.params
    expected = np.c_[oracle.params, np.ravel(errors, "F")][oracle.shown]
    close(fit.tidy()[["estimate", "std_error"]], expected)
    close([row[1] for row in fit.summary().tables[1].data[1:]], expected[:, 0], 5e-4)


@check("all")
def check_data(fit, oracle):
    found = fit.check_data(NEW.assign(x=NEW["x"] + 25))["share_outside"]
    close(found["x"], (NEW["x"] + 25 > DATA["x"].max()).mean())


@check("all")
def save(fit, oracle, tmp_path):
    fit.save(tmp_path / "model.json")
    close(fr.load(tmp_path / "model.json").predict(NEW), oracle.mean(NEW))


@check("all")
def to_statsmodels(fit, oracle):
    case = oracle.case
    models = "ols glm logit probit poisson negativebinomial mnlogit ordinal"
    if case.model.__name__ not in models.split() or case.name == "firth":
        with pytest.raises(fr.FormregError, match="has no to_statsmodels, which needs"):
            fit.to_statsmodels()
        return
    theirs = fit.to_statsmodels()
    assert type(theirs).__module__.startswith("statsmodels")
    close(theirs.predict(), oracle.mean(DATA))
    # Of the cutpoints, statsmodels holds only the first as it is.
    shared = slice(-1 if case.has("cutpoints") else None)
    for name in ("params", "bse", "pvalues"):
        close(*(np.ravel(getattr(result, name), "F")[shared] for result in (theirs, fit)))


@check("all")
def plot_coefficients(fit, oracle):
    slopes = oracle.coefficients(oracle.params)[oracle.columns[oracle.columns > 0], 0]
    assert drawn(fit.plot_coefficients(ax=axes()), slopes)
    assert drawn(fit.plot_coefficients(exponentiate=True, ax=axes()), np.exp(slopes))


@check("all")
def plot_effect(fit, oracle):
    oracle = oracle.population
    at = {"x": [40.0, 60.0], "u": 0.5, "g": "b", "flag": True}
    at |= {"dose": 1.0} if oracle.case.has("instrumented") else {}
    mean = np.c_[oracle.mean(pd.DataFrame(at | {"plant": "east"}))][:, 0]
    if oracle.case.has("absorbed"):  # the curve is for the mean of the plants' effects
        effects = oracle.linear(DATA.assign(plant="east")) - oracle.linear(DATA)
        linear = oracle.linear(pd.DataFrame(at | {"plant": "east"}))
        mean = oracle.case.mean(linear - effects.mean())
    assert drawn(fit.plot_effect("x", at=at, ax=axes()), at["x"], mean)


@check("all")
def report(fit, oracle, tmp_path):
    fit.report(tmp_path / "report.html", cv=None)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert f"{oracle.metrics(DATA)['rmse']:.4f}" in page
    # The dose is a fifth variable, and a report draws the effects of four.
    left_out = re.findall(r"<p><i>(.*?)</i>", page.partition("Left out")[2])
    assert left_out == ["Effect plots of 1 more variable."] * oracle.case.has("instrumented")


# Classifiers


@check("classes", "classes predict_class")
def predict_class(fit, oracle):
    assert fit.classes == list(oracle.case.classes)
    chosen = oracle.probabilities(NEW).argmax(axis=1)
    assert list(fit.predict_class(NEW)) == [oracle.case.classes[code] for code in chosen]


@check("classes")
def pred_table(fit, oracle):
    close(fit.pred_table(), pd.crosstab(oracle.y, oracle.probabilities(DATA).argmax(axis=1)))


@check("classes")
def plot_roc(fit, oracle):
    x, y = fit.plot_roc(ax=axes()).lines[0].get_data()
    actual, mean = np.c_[oracle.observed(DATA)], np.c_[oracle.mean(DATA)]
    close(np.diff(x) @ (y[1:] + y[:-1]) / 2, roc_auc_score(actual[:, 0], mean[:, 0]))


@check("classes")
def plot_calibration(fit, oracle):
    actual, mean = np.c_[oracle.observed(DATA)][:, 0], np.c_[oracle.mean(DATA)][:, 0]
    thirds = pd.DataFrame({"x": mean, "y": actual}).groupby((stats.rankdata(mean) - 0.5) // 100)
    ax = fit.plot_calibration(bins=3, ax=axes())
    assert drawn(ax, thirds["x"].mean(), thirds["y"].mean())


@check("binary")
def plot_decision_curve(fit, oracle):
    if not view_of(fit).family.probabilistic:
        with pytest.raises(fr.FormregError, match="needs probabilities"):
            fit.plot_decision_curve()
        return
    x, y = fit.plot_decision_curve(NEW, ax=axes()).lines[-1].get_data()
    event, called = np.asarray(oracle.observed(NEW) == 1), np.asarray(oracle.mean(NEW) > 0.4)
    close(y[x == 0.4], (called & event).mean() - (called & ~event).mean() * 0.4 / 0.6)


@check("binary")
def threshold_table(fit, oracle):
    event, called = oracle.observed(NEW) == 1, oracle.mean(NEW) > 0.4
    found = fit.threshold_table([0.4], data=NEW)[["sensitivity", "specificity", "ppv"]]
    close(found, [called[event].mean(), 1 - called[~event].mean(), event[called].mean()])


@check("binary")
def auc_interval(fit, oracle):
    event, risk = oracle.observed(DATA) == 1, np.asarray(oracle.mean(DATA))
    wins = (1 + np.sign(risk[event][:, None] - risk[~event])) / 2
    error = np.hypot(stats.sem(wins.mean(axis=0)), stats.sem(wins.mean(axis=1)))
    close(fit.auc_interval(0.1), stats.norm.interval(0.9, wins.mean(), error))


@check("binary")
def calibration(fit, oracle):
    y, risk = oracle.observed(NEW), np.asarray(oracle.mean(NEW))
    if not 0 < risk.min() < risk.max() < 1:
        with pytest.raises(fr.FormregError, match=r"needs (probabilities|finite log-odds)"):
            fit.calibration(NEW)
        return
    x = sm.add_constant(np.log(risk / (1 - risk)))
    level, line = sm.Logit(y, x[:, 0], offset=x[:, 1]).fit(disp=0), sm.Logit(y, x).fit(disp=0)
    expected = [[np.ravel(each.params)[-1], np.ravel(each.bse)[-1]] for each in (level, line)]
    close(fit.calibration(NEW)[["estimate", "std_error"]], expected)


# Members that statsmodels has under the same names


def as_in_statsmodels(fit, oracle, member):
    expected = getattr(oracle.peer, member)
    shown = member in ("bse", "tvalues", "pvalues")
    close(getattr(fit, member), np.ravel(expected, "F")[oracle.shown] if shown else expected)


check("errors", "bse tvalues pvalues df_model df_resid use_t")(as_in_statsmodels)
check("squares", "rsquared rsquared_adj ssr ess mse_resid mse_model")(as_in_statsmodels)
check("squares deviance mixed reweighted", "scale")(as_in_statsmodels)
check("lda", "means priors covariance")(as_in_statsmodels)
check("quantile", "q sparsity bandwidth")(as_in_statsmodels)
check("reweighted", "weights")(as_in_statsmodels)


@check("squares", "fvalue f_pvalue")
def all_slopes(fit, oracle):
    test = oracle.peer.f_test(np.eye(len(oracle.params))[oracle.shown[oracle.shown > 0]])
    close([fit.fvalue, np.log(fit.f_pvalue)], [test.fvalue, np.log(test.pvalue)])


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


@check("deviance", "resid_pearson resid_deviance resid_response")
def residuals(fit, oracle):
    close([fit.resid_pearson, fit.resid_deviance], oracle.residuals()[:2])
    close(fit.resid_response, oracle.y - oracle.mean(DATA))


@check("theta")
def theta(fit, oracle):
    close(fit.theta, 1 / oracle.peer.family.alpha)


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
    close(fit.odds_ratios(), ratios[:-2] if oracle.case.has("cutpoints") else ratios)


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
        with pytest.raises(fr.FormregError, match="needs rows that no random effects tie"):
            fit.get_robustcov_results("HC0")
    elif oracle.case.name == "firth":
        with pytest.raises(fr.FormregError, match="solves other equations"):
            fit.get_robustcov_results("HC0")
    elif oracle.case.has("wald"):
        with pytest.raises(fr.FormregError, match=r"use bootstrap\(groups"):
            fit.get_robustcov_results("HC0")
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
        full, part = (
            peers.firth_maximum(oracle.y, oracle.x, 0, at)[1] for at in (slice(None), others)
        )
        close(row["chi2"], 2 * (full - part))
    elif oracle.case.has("mixed"):
        chi2 = peer.params[span] @ np.linalg.solve(peer.cov_params()[span, span], peer.params[span])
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
def get_prediction(fit, oracle):
    if oracle.case.has("absorbed"):
        with pytest.raises(fr.FormregError, match="absorbed"):
            fit.get_prediction(NEW)
        return
    found, oracle = fit.get_prediction(NEW), oracle.population
    mean, errors = oracle.delta(lambda params: oracle.mean(NEW, params))
    close(np.ravel(found.predicted_mean), mean)
    close(np.ravel(found.se_mean), errors)


def without_errors(expected):
    """What depends on the absorbed effects has no errors, and says so."""
    return pytest.warns(fr.DataWarning, match="no standard errors") if expected else nullcontext()


@check("all")
def marginal_effects(fit, oracle):
    with without_errors(unknown := oracle.case.name == "feglm"):
        table = fit.marginal_effects(random="zero").set_index("term")[["estimate", "std_error"]]
    x = DATA["x"]
    for term, name, low, high, step in (
        ("x", "x", x - 1e-4, x + 1e-4, 2e-4),
        ("flag[T.True]", "flag", False, True, 1),
    ):
        ends = [DATA.assign(**{name: value}) for value in (low, high)]
        change = oracle.delta(partial(mean_change, oracle.population, *ends))
        close(table.loc[term], np.transpose(change) / step * [1, np.nan if unknown else 1])


def mean_change(oracle, low, high, params):
    return (oracle.mean(high, params) - oracle.mean(low, params)).mean(axis=0)


@check("all")
def marginal_predictions(fit, oracle):
    with without_errors(unknown := oracle.case.has("absorbed")):
        found = fit.marginal_predictions("g", by="flag", random="zero").query("g == 'b' and flag")
    rows = DATA[DATA["flag"]].assign(g="b")
    mean, errors = oracle.delta(lambda params: oracle.population.mean(rows, params).mean(axis=0))
    close(found[["estimate", "std_error"]], np.c_[mean, errors * (np.nan if unknown else 1)])


@check("all")
def marginal_means(fit, oracle):
    with without_errors(unknown := oracle.case.has("absorbed")):
        found = fit.marginal_means("g").tidy().query("g == 'b'")
    # Both flags count equally, and each plant as often as it was fitted.
    held = DATA.assign(g="b", **DATA[["x", "u", "dose"]].mean())
    grid = pd.concat([held.assign(flag=False), held.assign(flag=True)])

    def mean_at(params):
        linear = oracle.population.linear(grid, params).mean(axis=0, keepdims=True)
        return oracle.case.mean(linear, *params[-2:] if oracle.case.has("cutpoints") else ())

    mean, errors = oracle.delta(mean_at)
    close(found[["estimate", "std_error"]], np.c_[mean, errors * (np.nan if unknown else 1)])


@check("all")
def bootstrap(fit, oracle):
    refits = []
    selects = oracle.case.name in ("lasso", "elastic_net", "lasso_cv")
    with pytest.warns(fr.DataWarning, match="penalty shrinks") if selects else nullcontext():
        found = fit.bootstrap(lambda refit: refits.append(refit) or refit.params, reps=2)
    rows = DATA.index.get_indexer(refits[-1].resid.index)
    if oracle.case.has("mixed"):  # whole wards are drawn, and one drawn twice counts as two
        drawn = DATA.iloc[rows]
        drawn = drawn.assign(ward=drawn["ward"] + drawn.groupby(level=0).cumcount().astype(str))
        assert drawn["ward"].nunique() == DATA["ward"].nunique()
        x, offsets, wards = oracle.x[rows], oracle.offsets(drawn), drawn["ward"].to_numpy()
        close(found.draws.iloc[-1], oracle.case.peer(oracle.y[rows], x, offsets, wards).params)
        return
    assert len(rows) == len(DATA) > len(set(rows))
    expected = oracle.resampled(rows, getattr(refits[-1], "alpha", None))
    close(found.draws.iloc[-1], expected[oracle.shown])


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


@check("squares deviance cutpoints")
def diagnostics(fit, oracle):
    found = fit.diagnostics()["statistic"]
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


@check("squares deviance cutpoints mixed")
def plot_diagnostics(fit, oracle):
    linear, residuals = fit.plot_diagnostics(ax=axes()).axes[0].collections[0].get_offsets().T
    close(linear, oracle.linear(DATA))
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


@check("cutpoints")
def parallel_test(fit, oracle):
    spans = {**oracle.info.term_name_slices, "Intercept": slice(1, None)}
    close(
        fit.parallel_test()["chi2"], [peers.brant(oracle.y, oracle.x, at) for at in spans.values()]
    )


# Absorbed factors and instruments


@check("absorbed")
def fixef(fit, oracle):
    [(name, effects)] = fit.fixef().items()
    assert (name, list(effects.index)) == ("plant", sorted(set(DATA["plant"])))
    close(
        effects, oracle.params[0] + np.r_[0, oracle.params[oracle.info.term_name_slices["plant"]]]
    )


@check("within")
def rsquared_within(fit, oracle):
    dummies = np.delete(np.arange(len(oracle.params)), oracle.shown)
    close(fit.rsquared_within, 1 - oracle.peer.ssr / oracle.refit(dummies).ssr)


def first_stage_of(oracle, response):
    return sm.OLS(np.asarray(response), np.c_[oracle.x[:, :-1], DATA[["near", "far"]]]).fit()


def instruments_test(first_stage):
    return first_stage.f_test(np.eye(len(first_stage.params))[-2:])


@check("instrumented")
def first_stage(fit, oracle):
    [(name, found)], expected = fit.first_stage.items(), first_stage_of(oracle, DATA["dose"])
    assert name == "dose"
    close([found.params, found.bse], [expected.params, expected.bse])


@check("instrumented")
def anderson_rubin(fit, oracle):
    [ends] = fit.anderson_rubin(0.1)
    tests = [instruments_test(first_stage_of(oracle, oracle.y - b * DATA["dose"])) for b in ends]
    close([test.pvalue for test in tests], [0.1, 0.1])
    assert ends[0] < fit.params["dose"] < ends[1]


# Random effects


@check("mixed", "fe_params ranef cov_re variance_components singular")
def random_effects(fit, oracle):
    peer, [(name, effects)] = oracle.peer, fit.ranef().items()
    assert (name, list(effects.index), fit.singular) == ("ward", list(peer.effects.index), False)
    close(np.c_[effects, fit.ranef(se=True)["ward"]], peer.effects)
    close(fit.fe_params, oracle.params)
    close(fit.cov_re, peer.variance)
    close(fit.variance_components["variance"], [peer.variance, peer.scale][: 1 + peer.use_t])


@check("mixed", "icc rsquared_marginal rsquared_conditional")
def nakagawa(fit, oracle):
    fixed, random = np.var(oracle.x @ oracle.params, ddof=1), oracle.peer.variance
    residual = oracle.peer.scale if oracle.peer.use_t else np.log1p(1 / oracle.y.mean())
    close(fit.icc, random / (random + residual))
    shares = np.cumsum([fixed, random]) / (fixed + random + residual)
    close([fit.rsquared_marginal, fit.rsquared_conditional], shares)


# Penalties and discriminant analysis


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


SLOW = ("report", "cv_results", "plot_cv", "cross_validate", "marginal_effects", "bootstrap")


@for_each()
@pytest.mark.parametrize(
    "member", [pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW)) for name in CHECKS]
)
def test_a_member_is_right_or_refuses(case, member, request):
    (fit, oracle), (traits, function) = fit_and_oracle(case.name), CHECKS[member]
    suits = len(case.classes) == 2 if traits == ["binary"] else any(map(case.has, traits))
    if suits or (member, case.name) == ("wild_bootstrap", "gaussian"):
        wanted = list(inspect.signature(function).parameters)[2:]
        function(fit, oracle, *map(request.getfixturevalue, wanted))
        return
    if find_borrowed("result", case.model.__name__, member):  # tests/interop has these
        return
    with pytest.raises(fr.FormregError, match=f"has no {member}, which needs [a-z]") as refusal:
        getattr(fit, member)
    assert isinstance(refusal.value, AttributeError)


def test_every_member_of_every_result_has_a_check():
    fits = (fit_and_oracle(case.name)[0] for case in CASES)
    assert {name for fit in fits for name in dir(fit) if name[0] != "_"} == set(CHECKS)


def test_every_family_is_in_the_table():
    assert {case.options["family"] for case in CASES if case.model is fr.glm} == set(FAMILIES)


@for_each()
@pytest.mark.slow
def test_an_offset_is_in_every_answer_or_is_refused(case):
    if not case.has("offset"):
        with pytest.raises(fr.FormulaError, match="offset needs"):
            case.fit(DATA, f"{TERMS} + offset(w)")
        return
    fit = case.fit(DATA, f"{TERMS} + offset(w)")
    if getattr(fit, "cov_type", "") == "pearson":  # the counts were not drawn with this offset
        fit = fit.get_robustcov_results("nonrobust")
    close(case.fit(DATA, offset="w").params, fit.params)
    if case.name == "ridge":  # scikit-learn takes no offset, so check the optimality conditions
        slopes, x = fit.params.to_numpy()[1:], fit.model.exog
        residuals = fit.model.endog - case.mean(x @ fit.params + DATA["w"].to_numpy())
        close(x.T @ residuals / len(x), np.r_[0, fit.alpha * x[:, 1:].var(axis=0) * slopes])
        return
    oracle = Oracle(case, alpha=getattr(fit, "alpha", None), offset="w")
    members = ["params", "predict", "resid", "metrics", "evaluate"]
    members += ["marginal_effects", "marginal_predictions", "bootstrap"]
    members += ["bse", "llf", "get_prediction"] * case.has("errors")
    members += ["anova"] * (case.has("errors") and case.name != "firth")
    members += ["deviance", "resid_deviance", "get_influence"] * case.has("deviance")
    members += ["llnull"] * case.has("likelihood") + ["rsquared"] * case.has("squares")
    for member in members:
        function = CHECKS[member][1]
        function(fit, oracle, *[member] * (function is as_in_statsmodels))
    found, training = fit.cross_validate(FOLDS), DATA[FOLDS > 0]
    alpha = getattr(case.fit(training, offset="w"), "alpha", None)
    other = Oracle(case, training, alpha, "w").population
    close(found.predictions[FOLDS == 0], other.mean(DATA[FOLDS == 0]))
