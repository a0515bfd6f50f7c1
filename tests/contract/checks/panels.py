"""Absorbed factors and instruments."""

import numpy as np
import statsmodels.api as sm
from oracle import DATA

from checks.common import check, close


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
