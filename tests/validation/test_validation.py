import pickle
import pickletools
from functools import partial

import numpy as np
import pandas as pd
import pytest
from model_table import rows
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import linear_model, metrics
from sklearn import model_selection as splitters
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import formreg as fr
from formreg.base import progress
from formreg.validation import cross_validation as validation

DATA = rows(150)
X = pd.get_dummies(DATA[["x", "u", "g"]], drop_first=True).to_numpy(float)
FOLDS = np.random.default_rng(1).permutation(150) % 3
KFOLD = splitters.KFold(4, shuffle=True, random_state=0)
LOGISTIC = linear_model.LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12)
SEARCH = {"cv": 3, "alphas": [0.3, 0.1, 0.05, 0.03, 0.01, 0.003]}
MODELS = {
    "ols": (fr.ols, "amount", {}),
    "logit": (fr.logit, "answer", {}),
    "firth": (fr.logit, "answer", {"method": "firth"}),
    "mnlogit": (fr.mnlogit, "colour", {}),
    "lasso": (fr.lasso, "amount", {"cv": 3}),
    "ridge": (fr.ridge, "amount", SEARCH),
    "binomial": (partial(fr.elastic_net, family="binomial"), "answer", SEARCH),
    "multinomial": (partial(fr.lasso, family="multinomial"), "colour", SEARCH),
    "squared": (fr.linear_classifier, "colour", {}),
    "sigmoid": (partial(fr.linear_classifier, loss="sigmoid"), "answer", {}),
    "lda": (fr.lda, "colour", {}),
}


def fitted(name, terms, data, **options):
    model, response, fit_options = MODELS[name]
    return model(f"{response} ~ {terms}", data, **options).fit(**fit_options)


@pytest.mark.parametrize("name", ["ols", "logit", "mnlogit"])
@pytest.mark.parametrize("weights", [None, "w"])
def test_predictions_equal_cross_val_predict(name, weights):
    found = fitted(name, "x + u + g", DATA, weights=weights).cross_validate(KFOLD).predictions
    expected = splitters.cross_val_predict(
        linear_model.LinearRegression() if name == "ols" else LOGISTIC,
        X,
        DATA[MODELS[name][1]].to_numpy(),
        cv=KFOLD,
        method="predict" if name == "ols" else "predict_proba",
        params={"sample_weight": DATA["w"].to_numpy()} if weights else None,
    )
    assert_allclose(found, expected[:, 1] if name == "logit" else expected, atol=1e-8)
    assert found.index.equals(DATA.index)


def test_a_lasso_standardises_in_each_training_set():
    found = fr.lasso("amount ~ x + u + g", DATA).fit(alpha=0.05).cross_validate(KFOLD).predictions
    pipeline = make_pipeline(StandardScaler(), linear_model.Lasso(0.05, tol=1e-12))
    expected = splitters.cross_val_predict(pipeline, X, DATA["amount"], cv=KFOLD)
    assert_allclose(found, expected, atol=1e-8)


@pytest.mark.filterwarnings("ignore::formreg.ConvergenceWarning")
@pytest.mark.parametrize("terms", ["x + g", "scale(x) + bs(u, df=4)"])
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.slow
def test_a_fold_never_sees_its_own_responses(name, terms):
    response, inside = MODELS[name][1], FOLDS == 0
    changed = DATA.copy()
    changed.loc[inside, response] = DATA.loc[inside, response].to_numpy()[::-1]
    before, after = (
        fitted(name, terms, data).cross_validate(FOLDS).predictions for data in (DATA, changed)
    )
    assert_allclose(after[inside], before[inside], atol=1e-12)
    assert np.abs(after - before)[~inside].to_numpy().max() > 0.01


@pytest.mark.parametrize("name", ["ols", "lasso", "lda"])
def test_knots_are_learned_again_and_extrapolation_is_silent(name):
    terms, folds = "center(x) + bs(u, df=4)", DATA["u"] > 0.5
    found = fitted(name, terms, DATA).cross_validate(folds).predictions
    with pytest.warns(fr.ExtrapolationWarning):
        expected = fitted(name, terms, DATA[~folds]).predict(DATA[folds])
    assert_allclose(found[folds], expected, atol=1e-9)


def test_groups_reach_the_inner_search():
    data, inside = DATA.assign(site=np.arange(150) // 10), np.arange(150) < 50
    model = partial(fr.lasso, "amount ~ x + u + g + w + copies")
    found = model(data).fit(cv=3).cross_validate(inside, groups="site").predictions[inside]
    grouped, plain = (model(data[~inside]).fit(cv=3, groups=by) for by in ("site", None))
    assert grouped.alpha != plain.alpha
    assert_allclose(found, grouped.predict(data[inside]))


def test_regression_metrics_are_pooled_and_r2_corr_is_within_folds():
    result = fitted("ols", "x + g", DATA, weights="w").cross_validate(FOLDS)
    y, guess, w = DATA["amount"], result.predictions, DATA["w"]
    surprises, correlations, within = np.empty(150), [], np.zeros((2, 2))
    for inside in (fold == FOLDS for fold in range(3)):
        train = fitted("ols", "x + g", DATA[~inside], weights="w")
        sd = np.sqrt(train.ssr / w[~inside].sum())
        surprises[inside] = -stats.norm.logpdf(y[inside], guess[inside], sd)
        c = np.cov(y[inside], guess[inside], aweights=w[inside], ddof=0)
        within += c * w[inside].sum()
        correlations.append(c[0, 1] ** 2 / c[0, 0] / c[1, 1])
    expected = [
        metrics.root_mean_squared_error(y, guess, sample_weight=w),
        metrics.mean_absolute_error(y, guess, sample_weight=w),
        metrics.r2_score(y, guess, sample_weight=w),
        within[0, 1] ** 2 / within[0, 0] / within[1, 1],
        np.average(surprises, weights=w),
    ]
    assert_allclose(result.metrics, expected)
    assert_allclose(result.folds["r2_corr"], correlations)


def test_classifier_metrics_are_pooled_but_auc_is_a_mean():
    result = fitted("mnlogit", "x + g", DATA).cross_validate(FOLDS)
    y, chances = DATA["colour"].to_numpy(), result.predictions
    areas = [
        metrics.roc_auc_score(y[k == FOLDS], chances[k == FOLDS], multi_class="ovr")
        for k in range(3)
    ]
    expected = [metrics.log_loss(y, chances), (chances.idxmax(axis=1) == y).mean(), np.mean(areas)]
    assert_allclose(result.metrics[["cross_entropy", "accuracy", "auc"]], expected)


def test_leave_one_out_of_a_classifier():
    data, loo = DATA[:30], splitters.LeaveOneOut()
    y = data["answer"].to_numpy()
    expected = splitters.cross_val_predict(LOGISTIC, X[:30, 1:2], y, cv=loo, method="predict_proba")
    for cv in ("loo", loo):
        result = fitted("logit", "u", data).cross_validate(cv)
        assert_allclose(result.predictions, expected[:, 1], atol=1e-8)
        assert_allclose(result.folds["brier"], (expected[:, 1] - (y == "yes")) ** 2, atol=1e-8)
        assert result.metrics[["auc", "r2_corr"]].isna().all()


@pytest.mark.parametrize("name", ["ols", "mnlogit"])
def test_repeats_add_an_outer_level_and_pool(name):
    fit = fitted(name, "x", DATA)
    result = fit.cross_validate(3, repeats=2, seed=4)
    assert result.folds.index.names == ["repeat", "fold"]
    assert result.predictions.loc[0].equals(fit.cross_validate(3, seed=4).predictions)
    assert not result.predictions.loc[1].equals(result.predictions.loc[0])
    assert_allclose(result.metrics["mae"], result.folds["mae"].mean())


@pytest.mark.parametrize(
    "splitter",
    [
        splitters.TimeSeriesSplit(4, gap=3),
        splitters.ShuffleSplit(3, test_size=0.3, random_state=0),
        splitters.RepeatedKFold(n_splits=3, n_repeats=2, random_state=0),
        splitters.GroupKFold(3),
    ],
    ids=lambda splitter: type(splitter).__name__,
)
def test_splitters_score_as_in_scikit_learn(splitter):
    groups = np.arange(150) % 11 if isinstance(splitter, splitters.GroupKFold) else None
    found = fitted("ols", "x + u + g", DATA).cross_validate(splitter, groups).folds["r2"]
    model = linear_model.LinearRegression()
    expected = splitters.cross_val_score(model, X, DATA["amount"], groups=groups, cv=splitter)
    assert_allclose(found, expected)


def test_an_array_of_folds_follows_the_data_and_not_the_fitted_rows():
    data = DATA.assign(x=DATA["x"].mask(np.arange(150) < 9), part=np.array(list("abc"))[FOLDS])
    with pytest.warns(fr.DataWarning):
        fit = fitted("ols", "x", data)
    expected = fitted("ols", "x", DATA[9:]).cross_validate(FOLDS[9:]).predictions
    for cv in (data["part"].tolist(), data["part"].sort_index(), "part"):
        result = fit.cross_validate(cv)
        pd.testing.assert_series_equal(result.predictions, expected)
        assert result.folds.index.tolist() == ["a", "b", "c"]


@pytest.mark.parametrize("name", ["ols", "logit", "lda"])
def test_frequency_weights_equal_repeated_rows(name):
    data = DATA.assign(part=FOLDS)
    found = fitted(name, "x + poly(u, 2)", data, freq_weights="copies").cross_validate("part")
    repeated = data.loc[data.index.repeat(data["copies"])]
    expected = fitted(name, "x + poly(u, 2)", repeated).cross_validate("part")
    assert_allclose(found.folds, expected.folds)
    assert_allclose(found.metrics, expected.metrics)


@pytest.mark.parametrize("name", ["ols", "squared", "lda"])
@pytest.mark.parametrize("rare", ["A", "z"])
def test_a_rare_level_is_left_out_counted_and_warned_of(name, rare):
    inside = np.flatnonzero(FOLDS == 1)[:2]
    data = DATA.assign(g=DATA["g"].mask(np.isin(np.arange(150), inside), rare * 2))
    with pytest.warns(fr.DataWarning, match="Left 2 held-out rows out"):
        result = fitted(name, "x + g", data).cross_validate(FOLDS)
    assert result.folds[["nobs", "left_out"]].to_numpy().tolist() == [[50, 0], [48, 2], [50, 0]]
    blank = pd.DataFrame(result.predictions).isna().all(axis=1)
    assert np.flatnonzero(blank).tolist() == inside.tolist()
    assert np.isfinite(result.metrics["rmse"])


@pytest.mark.filterwarnings("ignore::formreg.SeparationWarning")
@pytest.mark.parametrize("name", ["mnlogit", "squared", "lda"])
@pytest.mark.parametrize("others", ["colour", "answer"])
def test_a_rare_class_is_left_out_counted_and_warned_of(name, others):
    data = DATA.assign(colour=DATA[others].mask(np.arange(150) == 0, "amber"))
    with pytest.warns(fr.DataWarning, match="Left 1 held-out row out"):
        result = fitted(name, "x", data).cross_validate(FOLDS)
    chances, y = result.predictions[1:], data["colour"][1:]
    assert result.folds["left_out"].sum() == 1
    misses = pd.get_dummies(y, dtype=float).sub(chances, fill_value=0)
    assert_allclose(result.metrics["brier"], (misses**2).sum(axis=1).mean())
    assert_allclose(result.metrics["accuracy"], (chances.idxmax(axis=1) == y).mean())


def test_a_training_set_that_cannot_be_fitted_is_named():
    with pytest.raises(fr.DataError, match=r"fold 'no' cannot be fitted.*only one class"):
        fitted("logit", "x", DATA).cross_validate("answer")


def test_levels_that_never_recur_are_an_error():
    with pytest.raises(fr.DataError, match="No held-out row"):
        fitted("ols", "g", DATA).cross_validate(3, groups="g")


def test_the_training_fits_warn_once_for_each_kind():
    with pytest.warns(fr.CollinearityWarning):
        fit = fitted("logit", "x + I(2 * x)", DATA)
    with pytest.warns(fr.CollinearityWarning, match="In 3 training sets") as caught:
        fit.cross_validate(3)
    assert [warning.filename for warning in caught] == [__file__]


def test_progress_names_each_fold_and_an_interrupt_stops_the_run(monkeypatch):
    fit, stages = fitted("logit", "x", DATA), []

    def interrupt(stage):
        stages.append(stage)
        if len(stages) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(progress, "begin_stage", interrupt)
    with pytest.raises(KeyboardInterrupt):
        fit.cross_validate(5)
    assert stages == ["fold 1 of 5", "fold 2 of 5"]


@pytest.mark.parametrize("name", ["ols", "lda"])
def test_the_scoring_pass_could_travel_to_a_worker_without_the_rows(name, monkeypatch):
    sent, reduce_together = [], validation.reduce_together

    def spy(samples, summarise):
        sent.append(pickle.dumps(summarise))
        return reduce_together(samples, pickle.loads(sent[-1]))

    monkeypatch.setattr(validation, "reduce_together", spy)
    fitted(name, "x + g", DATA).cross_validate(3)
    names = {value for _, value, _ in pickletools.genops(sent[0]) if isinstance(value, str)}
    assert "Predictor" in names
    assert not names & {"Sample", "Rows", "Piece", "DataFrame"}


def test_r2_corr_does_not_grow_as_folds_shrink():
    noise = pd.DataFrame(np.random.default_rng(3).normal(size=(240, 4)), columns=list("abcy"))
    folds = np.arange(240) % 80
    found = fr.ols("y ~ .", noise).fit().cross_validate(folds)
    pairs = pd.DataFrame({"y": noise["y"], "predicted": found.predictions})
    within = pairs - pairs.groupby(folds).transform("mean")
    assert found.metrics["r2_corr"] == pytest.approx(within.corr().iloc[0, 1] ** 2)
    assert found.metrics["r2_corr"] < 0.05 < 0.4 < found.folds["r2_corr"].mean()
