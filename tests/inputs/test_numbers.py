"""Hard numbers give the right fit, or name the problem, for every model."""

import numpy as np
import pytest
from every_model import each, every_classifier, every_model, penalised, quietly, survey

import formreg as fr

aliasing = each("ols", "logit", "mnlogit", "lda", "squared", "sigmoid")


@pytest.fixture
def data():
    return survey()


@pytest.fixture
def separated(data):
    return data.assign(passed=data.x > 0, grade=np.digitize(data.x, [-0.5, 0.5]))


@every_model
@pytest.mark.parametrize(("scale", "shift"), [(1e12, 0), (1e-12, 0), (64e6, 1.7e12)])
def test_units_only_rescale_the_slope(kind, scale, shift, data):
    fit, plain = (kind.fit("x + group", data.assign(x=x)) for x in (data.x * scale + shift, data.x))
    np.testing.assert_allclose(fit.params.loc["x"] * scale, plain.params.loc["x"], 1e-6, 1e-9)


@aliasing
def test_a_cubic_in_the_calendar_year(kind, data):
    cubic, year = "t + I(t**2) + I(t**3)", np.round(3 * data["size"])
    fit, plain = (kind.fit(cubic, data.assign(t=t)) for t in (year + 1990, year))
    np.testing.assert_allclose(fit.predict(), plain.predict(), atol=1e-6)


@aliasing
def test_a_collinear_column_is_nan_and_changes_no_prediction(kind, data):
    with pytest.warns(fr.CollinearityWarning, match="twin"):
        fit = kind.fit("x + size + twin", data.assign(twin=data.x - 2 * data["size"]))
    plain = kind.fit("x + size", data)
    assert np.isnan(fit.params.loc["twin"]).all()
    np.testing.assert_allclose(fit.params[:3], plain.params, rtol=1e-6)
    np.testing.assert_allclose(fit.predict(), plain.predict(), atol=1e-8)


@penalised
def test_a_penalty_shares_a_slope_between_twins(kind, data):
    fit = kind.fit("x + twin", data.assign(twin=data.x))
    if kind.name == "lasso":  # any split has the same cost
        expected = kind.fit("x", data).params["x"]
        assert fit.params["x"] + fit.params["twin"] == pytest.approx(expected)
    else:
        np.testing.assert_allclose(fit.params.loc["x"], fit.params.loc["twin"], atol=1e-7)
        assert np.abs(fit.params.loc["x"]).max() > 0.05


@every_model
def test_an_empty_cell_is_nan_or_under_a_penalty_zero(kind, data):
    data, cell = data[~(data.flag & (data.group == "west"))], "group[T.west]:flag[T.True]"
    if kind.penalised:
        fit = kind.fit("group * flag", data)
        assert np.all(fit.params.loc[cell] == 0)
    else:
        with pytest.warns(fr.CollinearityWarning, match="west"):
            fit = kind.fit("group * flag", data)
        assert np.isnan(fit.params.loc[cell]).all()
    plain = kind.fit("group + flag + I(1.0 * flag * (group == 'south'))", data)
    np.testing.assert_allclose(fit.predict(), plain.predict(), atol=1e-7)


@every_model
def test_more_columns_than_rows(kind):
    noise = np.random.default_rng(0).normal(size=(20, 12))
    data = survey(12)[[kind.response]].assign(**{f"z{k}": z for k, z in enumerate(noise)})
    if kind.name == "lda":
        with pytest.raises(fr.DataError, match=r'12 rows.*covariance="identity"'):
            kind.fit(".", data)
    elif kind.penalised:
        fit = kind.fit(".", data)
        assert np.isfinite(fit.params).all(axis=None)
        np.testing.assert_allclose(np.mean(fit.resid, axis=0), 0, atol=1e-7)
    else:
        with pytest.warns(fr.FormregWarning) as caught:
            fit = kind.fit(".", data)
        assert fr.CollinearityWarning in {warning.category for warning in caught}
        assert np.isnan(fit.params[12:]).all(axis=None)
        np.testing.assert_allclose(fit.resid, 0, atol=1e-4)


@every_classifier
def test_separation_is_named_where_the_estimates_diverge(kind, separated):
    if kind.name in ("logit", "mnlogit", "sigmoid"):
        with pytest.warns(fr.SeparationWarning, match=r"\bx\b"):
            assert not kind.fit("x", separated).converged
    else:  # a penalty, a covariance or a quadratic loss keeps the optimum finite
        fit = kind.fit("x", separated)
        assert np.abs(fit.params).max(axis=None) < 50
        assert fit.metrics["accuracy"] > 0.6


@every_classifier
def test_huge_scores_give_finite_predictions(kind, data):
    fit, new = kind.fit("x", data), data[:2].assign(x=[-1e5, 1e5])
    found, metrics = np.asarray(fit.predict(new)), fit.evaluate(new)
    if kind.name == "squared":  # its scores are not probabilities
        np.testing.assert_allclose(found, np.c_[[1, 1], new.x] @ fit.params.to_numpy())
    else:
        np.testing.assert_allclose(np.abs(found[0] - found[1]).max(), 1)
        assert np.isfinite(metrics["cross_entropy"])


@each("logit", "mnlogit", "sigmoid")
def test_a_far_point_on_its_own_side_changes_no_estimate(kind, data):
    data.loc[0, ["x", "passed", "grade"]] = [1e5, 1, "mid"]
    np.testing.assert_allclose(kind.fit("x", data).params, kind.fit("x", data[1:]).params, 1e-6)


@each("ols", "lasso", "ridge", "elastic_net", "squared")
def test_a_far_point_leaves_the_fit_at_its_optimum(kind, data):
    data.loc[0, "x"] = 1e5
    fit, x = kind.fit("x", data), (data.x - data.x.mean()) / data.x.std(ddof=0)
    slope = np.atleast_1d(fit.params.loc["x"]) * data.x.std(ddof=0)
    alpha = kind.fit_options.get("alpha", 0)
    l1 = {"lasso": 1, "elastic_net": 0.5}.get(kind.name, 0)
    pull = x.to_numpy() @ np.asarray(fit.resid) / len(data) - alpha * (1 - l1) * slope
    expected = np.where(slope, alpha * l1 * np.sign(slope), np.clip(pull, -alpha * l1, alpha * l1))
    np.testing.assert_allclose(pull, expected, atol=1e-7)


def test_a_far_point_enters_the_pooled_variance(data):
    data.loc[0, "x"] = 1e5
    classes = data.groupby("passed").x
    variance = ((data.x - classes.transform("mean")) ** 2).sum() / (len(data) - 2)
    slope = fr.lda("passed ~ x", data).fit().params["x"]
    np.testing.assert_allclose(slope, classes.mean().diff()[1] / variance, rtol=1e-9)


@each("mnlogit", "lda")
@pytest.mark.parametrize("others", ["grade", "passed"])
def test_a_rare_base_class_does_not_break_cross_validation(kind, others, data):
    data["grade"] = data[others].astype(str).mask(data.index == data.x.abs().idxmin(), "rare")
    folds, results = np.arange(len(data)) % 3, []
    for base in ("rare", None):
        with pytest.warns(fr.FormregWarning) as caught:
            results.append(quietly(kind.fit, "x", data, base=base).cross_validate(folds))
        assert any("Left 1 held-out row" in str(warning.message) for warning in caught)
    np.testing.assert_allclose(results[0].predictions, results[1].predictions, atol=1e-7)
