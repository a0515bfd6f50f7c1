import warnings

import numpy as np
import pandas as pd
import patsy
import pytest
from model_table import rows
from numpy.testing import assert_allclose
from scipy.optimize import least_squares
from scipy.special import expit
from sklearn.linear_model import LinearRegression

import formreg as fr

DATA = rows()
X = np.asarray(patsy.dmatrix("x + u + g", DATA))
YES = (DATA["answer"] == "yes").to_numpy(float)
weighted = pytest.mark.parametrize("weights", [None, "w"])


def sigmoid(formula, data=DATA, **options):
    return fr.linear_classifier(formula, data, loss="sigmoid", **options).fit()


@weighted
@pytest.mark.parametrize("response", ["answer", "colour"])
def test_squared_is_least_squares_on_indicators(response, weights):
    fit = fr.linear_classifier(f"{response} ~ x + u + g", DATA, weights=weights).fit()
    indicators = pd.get_dummies(DATA[response], dtype=float)
    theirs = LinearRegression(fit_intercept=False).fit(X, indicators, DATA.get(weights))
    shown = 1 if response == "answer" else slice(None)
    assert_allclose(fit.params, theirs.coef_.T[:, shown])
    assert_allclose(fit.predict(), theirs.predict(X)[:, shown], atol=1e-12)
    assert list(fit.predict_class()) == list(indicators.columns[theirs.predict(X).argmax(axis=1)])


@pytest.mark.parametrize("response", ["answer", "colour"])
def test_scores_are_not_passed_off_as_probabilities(response):
    fit = fr.linear_classifier(f"{response} ~ x + flag", DATA).fit()
    assert fit.predict().to_numpy().min() < 0
    for scores in (fit.metrics, fit.evaluate(DATA), fit.cross_validate().metrics):
        assert scores.index[scores.isna()].tolist() == ["cross_entropy"]
    assert "not probabilities" in " ".join(str(fit.summary()).split())


@weighted
def test_sigmoid_equals_scipy_least_squares(weights):
    fit = sigmoid("answer ~ x + u + g", weights=weights)
    root = np.sqrt(DATA["w"].to_numpy() if weights else np.ones(len(X)))
    expected = least_squares(
        lambda b: root * (expit(X @ b) - YES),
        np.zeros(X.shape[1]),
        lambda b: (root * expit(X @ b) * expit(-X @ b))[:, None] * X,
        ftol=None,
        xtol=1e-15,
        gtol=1e-12,
    )
    assert fit.converged
    assert_allclose(fit.params, expected.x, rtol=1e-6)
    assert_allclose(fit.predict(), expit(X @ fit.params))


def test_sigmoid_descends_from_the_logistic_fit():
    fit, start = sigmoid("answer ~ x + g"), fr.logit("answer ~ x + g", DATA).fit()
    losses = fit.history.iloc[:, 0]
    assert_allclose(losses.iloc[[0, -1]], [start.metrics["brier"], fit.metrics["brier"]])
    assert fit.metrics["brier"] < start.metrics["brier"]
    assert fit.metrics["cross_entropy"] > start.metrics["cross_entropy"]
    assert "not convex" in " ".join(str(fit.summary()).split())


@pytest.mark.parametrize("loss", ["squared", "sigmoid"])
def test_units_aliasing_and_the_event_do_not_matter(loss):
    expected = fr.linear_classifier("answer ~ x + u", DATA, loss=loss).fit().predict()
    formula = "answer ~ I(1.7e12 + x * 1e6) + I(u * 1e-12) + u"
    with pytest.warns(fr.CollinearityWarning):
        fit = fr.linear_classifier(formula, DATA, loss=loss, event="no").fit()
    assert np.isnan(fit.params["u"])
    assert_allclose(1 - fit.predict(), expected, atol=1e-8)


def test_sigmoid_reports_separation():
    with pytest.warns(fr.SeparationWarning):
        assert not sigmoid("I(x > 50) ~ x").converged


def test_sigmoid_reports_a_loss_that_keeps_falling():
    x = np.linspace(-1, 1, 40)
    y = (x > 0) ^ (np.arange(40) == 0)  # a step errs on just this row, which costs at most 1
    with pytest.warns(fr.ConvergenceWarning, match="keeps falling"):
        fit = sigmoid("y ~ x", {"x": x, "y": y})
    assert not fit.converged
    assert_allclose(fit.metrics["brier"], 1 / 40)


@pytest.mark.parametrize("seed", range(25))
def test_sigmoid_either_finds_a_minimum_or_warns(seed):
    random = np.random.default_rng(seed)
    x = np.c_[np.ones(40), random.standard_t(3, (40, 2))]
    y = 1.0 * (x @ [0.3, 2, -1] > random.logistic(size=40))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", fr.FormregWarning)
        fit = sigmoid("y ~ a + b", {"y": y, "a": x[:, 1], "b": x[:, 2]})
    assert fit.converged == (not caught)
    if fit.converged:
        polished = least_squares(lambda b: expit(x @ b) - y, fit.params, "3-point")
        assert_allclose(fit.params, polished.x, rtol=1e-6)
        assert ((expit(x @ (1.01 * fit.params)) - y) ** 2).mean() > fit.metrics["brier"]


def test_far_points_move_the_least_squares_boundary_but_hardly_the_logistic_one():
    y = np.arange(400) % 2
    near = pd.DataFrame({"y": y, "x": np.random.default_rng(0).normal(2 * y - 1)})
    both = pd.concat([near, pd.DataFrame({"y": 1, "x": np.linspace(10, 14, 80)})])

    def movement(model, level):
        before, after = (model("y ~ x", data).fit().params for data in (near, both))
        return abs(np.subtract(*((level - p["Intercept"]) / p["x"] for p in (before, after))))

    assert movement(fr.linear_classifier, 0.5) > 0.25
    assert movement(fr.logit, 0) < 1e-4


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("colour ~ x", {"loss": "sigmoid"}, "3 classes"),
        ("answer ~ x", {"loss": "hinge"}, "loss must be"),
        ("amount ~ x", {}, "use ols"),
    ],
)
def test_what_it_cannot_fit_is_refused(formula, options, message):
    with pytest.raises(fr.FormregError, match=message):
        fr.linear_classifier(formula, DATA, **options).fit()


@pytest.mark.parametrize(("response", "loss"), [("colour", "squared"), ("answer", "sigmoid")])
def test_a_saved_model_is_the_same(response, loss, tmp_path):
    fit = fr.linear_classifier(f"{response} ~ x + g", DATA, loss=loss).fit()
    fit.save(tmp_path / "fit.json")
    loaded = fr.load(tmp_path / "fit.json")
    assert loaded.predict(DATA).equals(fit.predict())
    assert loaded.history.equals(fit.history)
    assert str(loaded.summary()) == str(fit.summary())
