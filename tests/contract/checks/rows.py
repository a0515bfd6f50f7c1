"""What every result gives for its own rows and for new ones."""

import pandas as pd
from oracle import DATA, NEW, Oracle

from checks.common import FOLDS, check, close


@check("all")
def params(fit, oracle):
    assert list(fit.params.index) == oracle.names
    close(fit.params, oracle.params[oracle.shown])


@check("all", "nobs formula model")
def description(fit, oracle):
    assert (fit.nobs, fit.formula) == (len(DATA), oracle.case.formula())
    close(fit.model.exog, oracle.matrix(DATA))
    close(fit.model.endog, oracle.y)


@check("all")
def design_matrix(fit, oracle):
    close(fit.design_matrix(NEW), oracle.matrix(NEW))


@check("all")
def fittedvalues(fit, oracle):
    means = any(map(oracle.case.has, ("glm", "mixed", "written"))) and not oracle.case.has(
        "cutpoints"
    )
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


@check("all")
def check_data(fit, oracle):
    found = fit.check_data(NEW.assign(x=NEW["x"] + 25))["share_outside"]
    close(found["x"], (NEW["x"] + 25 > DATA["x"].max()).mean())


@check("all")
def bootstrap(fit, oracle):
    refits = []
    found = fit.bootstrap(lambda refit: refits.append(refit) or refit.params, reps=2)
    rows = DATA.index.get_indexer(refits[-1].resid.index)
    if oracle.case.has("mixed"):  # whole wards are drawn, and one drawn twice counts as two
        drawn = DATA.iloc[rows]
        drawn = drawn.assign(ward=drawn["ward"] + drawn.groupby(level=0).cumcount().astype(str))
        assert drawn["ward"].nunique() == DATA["ward"].nunique()
        x, offsets, wards = oracle.x[rows], oracle.offsets(drawn), drawn["ward"].to_numpy()
        expected = oracle.case.peer(oracle.y[rows], x, offsets, wards).params
        close(found.draws.iloc[-1], expected[oracle.shown])
        return
    assert len(rows) == len(DATA) > len(set(rows))
    expected = oracle.resampled(rows, getattr(refits[-1], "alpha", None))
    close(found.draws.iloc[-1], expected[oracle.shown])


@check("ungrouped")
def validate(fit, oracle):
    found = fit.validate(reps=1, seed=3)
    close(found["apparent"][fit.metrics.index], fit.metrics)
    close(found["corrected"], found["apparent"] - found["optimism"])
    if oracle.case.has("history") and oracle.case.inferential and oracle.case.name != "firth":
        close(found["apparent"]["calibration_slope"], 1)  # since the likelihood is at its maximum
    if oracle.case.name == "lasso_cv":  # its folds keep a row's copies together
        return
    gaps = fit.bootstrap(lambda refit: refit.metrics - refit.evaluate(DATA), reps=2, seed=3).draws
    close(found["optimism"][fit.metrics.index], gaps.iloc[0])
