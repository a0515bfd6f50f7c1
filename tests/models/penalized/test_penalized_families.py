"""Penalised counts and amounts, against the answers of penalized_answers.R and on awkward input."""

import json
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from penalty_cases import POWERS, ROUTES, family_options, formula, problem, take_route, violation
from sources import CHUNKED

import formreg as fr

R = json.loads((Path(__file__).parent / "penalized_answers.json").read_text())
TERMS = {
    "randhie": "health + coinsurance + deductible + diseases",
    "doctors": "smoker + age + I(age**2)",
}

each_family = pytest.mark.parametrize("family", POWERS)


@pytest.fixture(params=ROUTES)
def route(request, monkeypatch):
    take_route(monkeypatch, request.param)


def real_data(name):
    data = fr.datasets.load(name)
    row = np.arange(len(data))
    data = data.assign(w=1 + row % 3, fold=row % 4)
    if name == "doctors":
        return data.assign(count=data["deaths"], cost=data["deaths"])
    visits = data["visits"]
    return data.assign(years=1 + row % 5 / 4, count=visits, cost=40 + 25 * visits + row % 11)


def real_model(name):
    source, family, model, variant = name.split("-")
    data, options = real_data(source), family_options(family)
    text = f"{'cost' if family == 'gamma' else 'count'} ~ {TERMS[source]}"
    weights = "w" if variant == "weights" else None
    return getattr(fr, model)(text, data, exposure="years", weights=weights, **options), data


def lasso(family, frame, more="g", **options):
    return fr.lasso(formula(frame, more), frame, **family_options(family) | options)


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.slow] * ("randhie" in n)) for n in R["fits"]]
)
def test_the_path_and_the_search_are_glmnets(name):
    (model, data), expected = real_model(name), R["fits"][name]
    fit = model.fit(alphas=R["alphas"], cv=data["fold"])
    assert_allclose(fit.path, expected["path"], rtol=1e-6)
    assert_allclose(fit.cv_results["loss"], expected["loss"], rtol=1e-6)
    assert_allclose(fit.cv_results["std_error"], expected["std_error"], rtol=1e-6)
    assert fit.alpha == expected["min"]
    assert model.fit(alphas=R["alphas"], cv=data["fold"], rule="1se").alpha == expected["1se"]
    if top := expected["top"]:
        assert not model.fit(alpha=top * (1 + 1e-6)).selected_terms
        assert model.fit(alpha=top * (1 - 1e-6)).selected_terms


@each_family
@pytest.mark.parametrize("factor", [1e-9, 1e15])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.0])
@pytest.mark.slow
def test_the_units_of_the_response_move_only_alpha_and_the_intercept(
    route, family, factor, l1_ratio
):
    frame = problem(family, 60, 2)
    plain = lasso(family, frame, l1_ratio=l1_ratio).fit(cv=2)
    scaled = lasso(family, frame.assign(y=frame["y"] * factor), l1_ratio=l1_ratio).fit(cv=2)
    size, path = factor ** (2 - POWERS[family]), scaled.path
    path["Intercept"] -= np.log(factor)
    assert_allclose(path.index, plain.path.index * size, rtol=1e-9)
    assert_allclose(path, plain.path, atol=1e-9)
    assert_allclose(scaled.cv_results["loss"], plain.cv_results["loss"] * size, rtol=1e-6)


@each_family
@pytest.mark.parametrize("factor", [1e-9, 1e7, 1e15])
def test_a_factor_can_stand_in_for_the_intercept(route, family, factor):
    frame = problem(family, 60, 2)
    alpha, scaled = 0.05 * factor ** (2 - POWERS[family]), frame.assign(y=frame["y"] * factor)
    found = lasso(family, scaled, "g + 0", unpenalized=["g"]).fit(alpha=alpha)
    expected = lasso(family, frame, unpenalized=["g"]).fit(alpha=0.05)
    assert_allclose(found.predict(), expected.predict() * factor, rtol=1e-8)


@pytest.mark.parametrize("power", [1, 1.01, 1.99, 2.5, 3, 4])
@pytest.mark.parametrize("shape", [(80, 5), (24, 30)])
def test_any_power_is_optimal(route, power, shape):
    frame = problem("gamma", *shape)
    fit = lasso("tweedie", frame, power=power).fit(alphas=[1, 0.1, 0.01], cv=2)
    assert violation(fit, frame, family="tweedie", power=power) < 1e-9


@each_family
def test_the_three_ways_to_give_an_exposure_agree(route, family):
    frame = problem(family).assign(far=lambda d: np.log(d["w"]) + 100)
    expected = lasso(family, frame, exposure="w").fit(alpha=0.05).predict(frame)
    for model in (
        lasso(family, frame, "g + offset(np.log(w))"),
        lasso(family, frame, offset="far"),
    ):
        assert_allclose(model.fit(alpha=0.05).predict(frame), expected, rtol=1e-9)


@each_family
@pytest.mark.parametrize("source", ["folder", "dask"])
@pytest.mark.slow
def test_chunks_give_the_same_search(family, source, tmp_path):
    frame, options = problem(family), family_options(family) | {"exposure": "w", "weights": "n"}
    found, expected = (
        fr.lasso(formula(frame), data, **options).fit(alphas=[0.1, 0.01], cv=2, groups="x0")
        for data in (CHUNKED[source](frame, tmp_path), frame)
    )
    assert_allclose(found.path, expected.path, atol=1e-9)
    assert_allclose(found.cv_results, expected.cv_results, rtol=1e-6)


@each_family
def test_the_loss_is_called_the_deviance(family):
    fit = lasso(family, problem(family)).fit(alphas=[0.1, 0.01], cv=2)
    assert fit.plot_cv(ax=Figure().subplots()).get_ylabel() == "Held-out mean deviance"
    assert "Held-out mean deviance" in str(fit.summary())


@each_family
def test_a_saved_fit_is_the_same(family, tmp_path):
    frame = problem(family)
    fit = lasso(family, frame, exposure="w").fit(alphas=[0.1, 0.01], cv=2)
    fit.save(tmp_path / "fit.json")
    loaded = fr.load(tmp_path / "fit.json")
    assert loaded.predict(frame).equals(fit.predict(frame))
    assert loaded.evaluate(frame).equals(fit.evaluate(frame))
    assert str(loaded.summary()) == str(fit.summary())


@each_family
def test_cross_validation_scores_the_deviance_that_chose_alpha(family):
    frame = problem(family)
    folds = np.arange(len(frame)) % 3
    model = lasso(family, frame, exposure="w", weights="n")
    expected = model.fit(alphas=[0.1, 0.01], cv=folds).cv_results["loss"][0.1]
    found = model.fit(alpha=0.1).cross_validate(cv=folds).metrics["mean_deviance"]
    assert_allclose(found, expected, rtol=1e-7)


@pytest.mark.slow
def test_the_report_gives_the_power_and_the_deviance(tmp_path):
    fit = lasso("tweedie", problem("tweedie"), exposure="w").fit(alphas=[0.1, 0.01], cv=2)
    fit.report(tmp_path / "fit.html", cv=2)
    page = (tmp_path / "fit.html").read_text(encoding="utf-8")
    assert "Variance power" in page and "Held-out mean deviance" in page


def test_an_exposure_given_as_an_offset_is_refused():
    frame = problem("poisson").assign(days=lambda d: 365 * d["w"])
    with pytest.raises(fr.DataError, match="must be a logarithm"):
        lasso("poisson", frame, offset="days").fit()


@pytest.mark.parametrize("family", ["poisson", "tweedie"])
def test_a_level_of_zeros_needs_the_penalty(route, family):
    frame = problem(family).assign(y=lambda d: d["y"] * (d["g"] != "c"))
    assert -10 < lasso(family, frame).fit(alpha=0.01).params["g[T.c]"] < 0
    with pytest.warns(fr.SeparationWarning):
        lasso(family, frame, unpenalized=["g"]).fit(alpha=0.01)


@pytest.mark.parametrize(("family", "value"), [("poisson", -1), ("tweedie", -1), ("gamma", 0)])
@pytest.mark.parametrize("alpha", ["cv", 0.1])
def test_a_response_outside_the_support_is_refused(route, family, value, alpha):
    frame = problem(family)
    frame.loc[[3, 70], "y"] = value
    with pytest.raises(fr.DataError, match=f"^The response fails in 2 rows: for the {family}"):
        lasso(family, frame).fit(alpha=alpha)


def test_a_response_of_zeros_is_refused(route):
    frame = problem("poisson").assign(y=0)
    with pytest.raises(fr.DataError, match="averages 0"):
        lasso("poisson", frame).fit()
    frame.loc[0, "y"] = 3
    with pytest.raises(fr.DataError, match=r"training rows of fold.*averages 0"):
        lasso("poisson", frame).fit(alphas=[0.1, 0.01])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"family": "tweedie"}, "does not estimate the power"),
        ({"family": "tweedie", "power": 0.5}, "1 or more"),
        ({"family": "poisson", "power": 1.5}, 'power= is for family="tweedie"'),
        ({"family": "poisson", "event": 1}, 'needs family="binomial"'),
        ({"exposure": "w"}, "needs a log"),
    ],
)
def test_options_that_do_not_suit_the_family_are_refused(options, cause):
    with pytest.raises(fr.FormregError, match=cause):
        fr.ridge("y ~ x0", problem("poisson"), **options)
