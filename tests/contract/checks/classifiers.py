"""The members of a result whose response is one of classes."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from oracle import DATA, NEW
from scipy import stats
from sklearn.metrics import roc_auc_score

import formreg as fr
from checks.common import axes, check, close, drawn
from formreg.results.view import view_of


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
