import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from penalty_cases import FAMILIES, ROUTES, formula, path_of, problem, spread, take_route
from sklearn.linear_model import ElasticNet, Lasso, LogisticRegression, Ridge
from sklearn.model_selection import KFold

import formreg as fr
from formreg.models.penalized.fitting import Tuning

each_family = pytest.mark.parametrize("family", FAMILIES)


def scikit_learn(family, alpha, l1_ratio, weight, intercept):
    shared = {"fit_intercept": intercept, "tol": 1e-11, "max_iter": 100_000}
    if family != "gaussian":
        # Newer releases go by l1_ratio alone, and warn of `penalty`.
        kind = {"penalty": "elasticnet"} if LogisticRegression().l1_ratio is None else {}
        shared |= kind | {"solver": "saga", "random_state": 0}
        return LogisticRegression(C=1 / (weight * alpha), l1_ratio=l1_ratio, **shared)
    if l1_ratio == 0:
        return Ridge(weight * alpha, **shared)
    if l1_ratio == 1:
        return Lasso(alpha, **shared)
    return ElasticNet(alpha, l1_ratio=l1_ratio, **shared)


@each_family
@pytest.mark.parametrize(
    ("model", "l1_ratio"), [(fr.lasso, 1), (fr.elastic_net, 0.5), (fr.ridge, 0)]
)
@pytest.mark.parametrize(
    "variant", ["plain", "weights", "freq_weights", "both weights", "raw", "no intercept"]
)
def test_coefficients_equal_scikit_learns(family, model, l1_ratio, variant):
    frame, intercept = problem(family, 60, 4), variant != "no intercept"
    options = {
        "weights": {"weights": "w"},
        "freq_weights": {"freq_weights": "n"},
        "both weights": {"weights": "w", "freq_weights": "n"},
    }.get(variant, {})
    weights = frame[list(options.values())].prod(axis=1).to_numpy(float)
    text = formula(frame, "g" if intercept else "g + 0")
    fit = model(text, frame, family=family, standardize=variant != "raw", **options).fit(alpha=0.03)
    x = fit.model.exog[:, int(intercept) :]
    mean = np.average(x, axis=0, weights=weights) * intercept
    scale = spread(x, weights) if variant != "raw" else np.ones(x.shape[1])
    # Saga's step size is only safe for weights up to 1.
    weights = weights / weights.max()
    reference = scikit_learn(family, 0.03, l1_ratio, weights.sum(), intercept)
    reference.fit((x - mean) / scale, frame.y, sample_weight=weights)
    found = path_of(fit)[0]
    slopes, expected = found[int(intercept) :], np.atleast_2d(reference.coef_).T
    np.testing.assert_allclose(slopes * scale[:, None], expected, atol=1e-6)
    np.testing.assert_array_equal(slopes == 0, expected == 0)
    gaps = intercept * found[0] + mean @ slopes - reference.intercept_
    # A shift common to all classes is a matter of convention.
    np.testing.assert_allclose(gaps, gaps.mean() * (family == "multinomial"), atol=1e-6)


@pytest.mark.parametrize("route", ROUTES)
@each_family
def test_units_and_offsets_change_nothing(monkeypatch, route, family):
    take_route(monkeypatch, route)
    frame = problem(family).assign(x2=lambda d: d.x2.round())
    awkward = frame.assign(x0=frame.x0 * 1e12, x1=frame.x1 * 1e-12, x2=frame.x2 + 1.7e12)
    plain, found = (
        fr.elastic_net(formula(d), d, family=family).fit(alpha=0.01) for d in (frame, awkward)
    )
    units = np.array([1, 1, 1, 1e12, 1e-12, 1, 1, 1])[:, None]
    np.testing.assert_allclose(path_of(found)[0, 1:] * units, path_of(plain)[0, 1:], atol=1e-9)


@pytest.mark.parametrize(("factor", "offset"), [(1e12, 0), (1e-12, 0), (1, 1e9)])
def test_the_responses_units_scale_the_lasso(factor, offset):
    frame = problem("gaussian").assign(y=lambda d: d.y.round())
    plain = fr.lasso(formula(frame), frame).fit(cv=3)
    found = fr.lasso(formula(frame), frame.assign(y=frame.y * factor + offset)).fit(cv=3)
    assert found.alpha / factor == pytest.approx(plain.alpha, rel=1e-9)
    np.testing.assert_allclose(found.params[1:] / factor, plain.params[1:], atol=1e-9)


@pytest.mark.parametrize("model", [fr.lasso, fr.ridge])
@pytest.mark.parametrize("columns", [4, 30, 70])
def test_freq_weights_equal_repeated_rows(model, columns):
    frame = problem("gaussian", 24, columns).assign(fold=np.arange(24) % 3)
    found = model(formula(frame, ""), frame, freq_weights="n").fit(cv="fold")
    expected = model(formula(frame, ""), frame.loc[frame.index.repeat(frame.n)]).fit(cv="fold")
    np.testing.assert_allclose(found.path.index, expected.path.index, rtol=1e-10)
    np.testing.assert_allclose(found.path, expected.path, atol=1e-7)
    np.testing.assert_allclose(found.cv_results, expected.cv_results, rtol=1e-5)


def test_constant_and_duplicate_columns():
    frame = problem("gaussian")
    more = frame.assign(x8=0.1, x9=frame.x0)
    plain, found = (fr.lasso(formula(d), d).fit(alpha=0.05) for d in (frame, more))
    assert found.params["x8"] == 0
    assert found.params[["x0", "x9"]].abs().sum() == pytest.approx(abs(plain.params["x0"]))
    np.testing.assert_allclose(found.predict(), plain.predict(), atol=1e-9)


@pytest.mark.parametrize("text", ["y ~ 1", "y ~ 0 + zero", "constant ~ x0 + g"])
@pytest.mark.parametrize("model", [fr.lasso, fr.ridge])
def test_nothing_to_select(model, text):
    frame = problem("gaussian").assign(zero=0.0, constant=0.1)
    fit = model(text, frame).fit(cv=2)
    expected = {"y ~ 1": frame.y.mean(), "y ~ 0 + zero": 0}.get(text, 0.1)
    assert fit.selected_terms == []
    np.testing.assert_allclose(fit.predict(), expected)


@pytest.mark.parametrize(("rows", "columns", "fraction"), [(40, 5, 1e-4), (20, 21, 1e-2)])
@pytest.mark.parametrize("l1_ratio", [1, 0.25])
def test_the_ends_of_the_path(rows, columns, fraction, l1_ratio):
    frame = problem("gaussian", rows, columns)
    fit = fr.lasso(formula(frame, ""), frame, l1_ratio=l1_ratio).fit(cv=2)
    x = fit.model.exog[:, 1:]
    top = np.abs((frame.y - frame.y.mean()) @ x / x.std(axis=0)).max() / rows / l1_ratio
    np.testing.assert_allclose(fit.path.index, np.geomspace(top, top * fraction, 100), rtol=1e-10)
    assert fit.path.columns.equals(fit.params.index)
    np.testing.assert_array_equal(fit.path.loc[fit.alpha], fit.params)


@each_family
@pytest.mark.parametrize("columns", [12, 90])
@pytest.mark.slow
def test_a_ridge_path_brackets_the_best_alpha(family, columns):
    random = np.random.default_rng(0)
    hidden = random.normal(size=(70, 1))
    frame = pd.DataFrame(0.3 * hidden + random.normal(size=(70, columns))).add_prefix("x")
    y = hidden[:, 0] + 0.5 * random.normal(size=70)
    cuts = {"binomial": [0], "multinomial": [-0.5, 0.5]}
    frame["y"] = np.digitize(y, cuts[family]) if family in cuts else y
    fit = fr.ridge("y ~ .", frame, family=family).fit(cv=3)
    assert 10 < fit.path.index.get_loc(fit.alpha) < 90
    sizes = np.linalg.norm(path_of(fit)[:, 1:], axis=(1, 2))
    assert sizes[0] < 0.01 * sizes[-1]


def test_grouping_does_not_change_a_ridge():
    frame = problem("gaussian")
    plain, found = (fr.ridge(formula(frame), frame, group_terms=g).fit(cv=2) for g in (False, True))
    pd.testing.assert_frame_equal(found.path, plain.path)


@pytest.mark.parametrize("classes", [2, 3, 4])
@pytest.mark.parametrize("alpha", [0.02, 0])
@pytest.mark.parametrize("options", [{}, {"l1_ratio": 0}, {"group_terms": True}])
def test_multinomial_conventions(classes, alpha, options):
    frame = problem("multinomial", 150, 3, classes=classes)
    model = fr.lasso(formula(frame), frame, family="multinomial", unpenalized=["x2"], **options)
    fit = model.fit(alpha=alpha)
    assert fit.params.columns.tolist() == list(range(classes))
    assert fit.path.columns.tolist() == [(k, t) for k in range(classes) for t in fit.params.index]
    np.testing.assert_allclose(fit.params.loc[["Intercept", "x2"]].sum(axis=1), 0, atol=1e-12)
    held = fit.params.drop(["Intercept", "x2"])
    np.testing.assert_allclose(held.agg("mean" if options else "median", axis=1), 0, atol=1e-9)


@each_family
def test_a_group_lasso_ignores_the_coding(family):
    frame = problem(family, 120)
    first, *others = (
        fr.lasso(formula(frame, g), frame, family=family, group_terms=True).fit(alpha=0.02)
        for g in ("g", "C(g, Treatment('c'))", "C(g, Sum)", "C(g, Poly)")
    )
    assert "g" in first.selected_terms
    for fit in others:
        np.testing.assert_allclose(fit.predict(), first.predict(), atol=1e-9)


def test_groups_enter_as_wholes():
    frame = problem("gaussian")
    model = fr.lasso("y ~ g + bs(x0, df=4) + x1", frame, group_terms=True)
    path = model.fit(cv=2).path
    for term, width in [("g[", 3), ("bs(", 4)]:
        assert set(np.count_nonzero(path.filter(like=term), axis=1)) == {0, width}


@pytest.mark.parametrize(
    "names",
    [
        ["x0:g", "bs(x1, df=3)"],
        ["g : Q('x0')", "bs(x1,df = 3)", "Intercept"],
        np.array(["x0:g", "bs(x1, df=3)"]),
        pd.Index(["x0:g", "bs(x1, df=3)"]),
        "x0:g + bs(x1, df=3)",
    ],
)
def test_unpenalized_terms_get_least_squares_when_the_rest_are_out(names):
    frame = problem("gaussian")
    fit = fr.lasso("y ~ x0:g + bs(x1, df=3) + x2 + x3", frame, unpenalized=names).fit(alpha=10)
    expected = fr.ols("y ~ x0:g + bs(x1, df=3)", frame).fit().params
    assert fit.selected_terms == ["x0:g", "bs(x1, df=3)"]
    np.testing.assert_allclose(fit.params, expected.reindex(fit.params.index, fill_value=0))


def test_event_flips_the_signs():
    frame = problem("binomial")
    plain, flipped = (
        fr.lasso(formula(frame), frame, family="binomial", event=e).fit(alpha=0.02) for e in (1, 0)
    )
    np.testing.assert_allclose(flipped.params, -plain.params, atol=1e-9)


def test_only_unpenalised_separation_is_warned_of():
    frame = problem("binomial").assign(y=lambda d: d.x0 > d.x0.median())
    assert fr.lasso("y ~ x0 + x1", frame, family="binomial").fit(alpha=0.01).params["x0"] > 0
    with pytest.warns(fr.SeparationWarning):
        fr.lasso("y ~ x0 + x1", frame, family="binomial", unpenalized=["x0"]).fit(alpha=0.01)


def test_a_direction_too_flat_to_solve_is_warned_of():
    frame = problem("gaussian")
    frame = frame.assign(x9=frame.x0 + 3e-8 * frame.x1)
    with pytest.warns(fr.ConvergenceWarning, match="nearly collinear"):
        fr.lasso("y ~ x0 + x9", frame).fit(alpha=1e-15)


@each_family
@pytest.mark.parametrize(
    ("options", "fit_options"),
    [
        ({}, {"alpha": 0}),
        ({"unpenalized": ["poly(t, 3, raw=True)"]}, {"alphas": [0.1, 0.01], "cv": 3}),
        ({"group_terms": True}, {"alphas": [0.1, 0.01], "cv": 3}),
    ],
)
def test_a_cubic_in_the_calendar_year(family, options, fit_options):
    frame = problem(family, 150).assign(t=lambda d: d.x0.rank() // 14)
    plain, found = (
        fr.lasso("y ~ poly(t, 3, raw=True) + x1", d, family=family, **options).fit(**fit_options)
        for d in (frame, frame.assign(t=frame.t + 2010))
    )
    assert "poly(t, 3, raw=True)" in found.selected_terms
    np.testing.assert_allclose(found.predict(), plain.predict(), atol=1e-6)


@each_family
def test_alpha_zero_shares_a_coefficient_between_duplicates(family):
    frame = problem(family, 150).assign(x0=lambda d: d.x0.round(3) + 1e6)
    plain = fr.ridge("y ~ x0 + x1", frame, family=family).fit(alpha=0)
    found = fr.ridge("y ~ x0 + x1 + I(x0 / 3)", frame, family=family).fit(alpha=0)
    np.testing.assert_allclose(2 * found.params.loc["x0"], plain.params.loc["x0"], rtol=1e-7)
    np.testing.assert_allclose(found.predict(), plain.predict(), atol=1e-7)


def test_the_summary_says_why_it_has_no_p_values():
    fit = fr.lasso("y ~ x0 + g", problem("gaussian")).fit(alpha=0.1)
    assert "no standard errors or p-values" in str(fit.summary())
    assert "P>" not in str(fit.summary())
    assert fit.cv_results is None


@pytest.mark.parametrize(
    ("family", "options", "fit_options"),
    [
        ("gaussian", {"l1_ratio": Fraction(1, 2)}, {"alpha": Fraction(1, 10)}),
        ("gaussian", {"unpenalized": np.array(["g"])}, {"cv": np.int64(3), "seed": np.int64(1)}),
        ("gaussian", {"weights": np.arange(1, 81)}, {"groups": np.arange(80) // 4, "cv": 2}),
        ("gaussian", {"standardize": False}, {"cv": KFold(2), "rule": "1se"}),
        ("binomial", {"event": np.int64(0)}, {"alpha": np.float32(0.1)}),
        ("multinomial", {"group_terms": True}, {"alphas": [1, 0.1], "cv": np.arange(80) % 2}),
    ],
)
def test_any_options_survive_saving(tmp_path, family, options, fit_options):
    frame = problem(family)
    fit = fr.lasso(formula(frame), frame, family=family, **options).fit(**fit_options)
    fit.save(tmp_path / "fit.json")
    for loaded in (fr.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        assert (loaded.alpha, loaded.selected_terms) == (fit.alpha, fit.selected_terms)
        assert loaded.path.equals(fit.path)
        assert pd.DataFrame(loaded.cv_results).equals(pd.DataFrame(fit.cv_results))
        assert loaded.predict(frame).equals(fit.predict(frame))
        assert str(loaded.summary()) == str(fit.summary())


@pytest.mark.parametrize(
    ("chosen", "length", "held_out"), [(2, 2, None), (0, 3, None), (0, 2, np.zeros((2, 3)))]
)
def test_a_path_whose_parts_disagree_is_refused(chosen, length, held_out):
    with pytest.raises(fr.FormregError, match="does not agree"):
        Tuning(np.array([1.0, 0.1]), np.zeros((length, 4, 1)), chosen, held_out)


@pytest.mark.parametrize(
    ("options", "fit_options", "message"),
    [
        ({"family": "quasipoisson"}, {}, "family must be"),
        ({"l1_ratio": 1.5}, {}, "l1_ratio must be"),
        ({"event": 1}, {}, "binomial"),
        ({"group_terms": True, "standardize": False}, {}, "standardize=True"),
        ({"unpenalized": ["g[T.b]"]}, {}, "none of the terms: 'x0', 'g'"),
        ({"unpenalized": [1]}, {}, "as text"),
        ({"unpenalized": 5}, {}, "as text"),
        *[({}, {"alpha": a}, "alpha must be") for a in (-1, np.nan, np.inf, True, None, [1, 2])],
        *[({}, {"alphas": a}, "alphas must be") for a in ([], 50, [-1], [[1], [1, 2]], "cv")],
        ({}, {"alpha": 1, "alphas": [1]}, "not both"),
        ({}, {"rule": "best"}, "rule must be"),
        ({}, {"cv": None}, "needs folds"),
    ],
)
def test_bad_options_are_named(options, fit_options, message):
    with pytest.raises(fr.FormregError, match=message):
        fr.lasso("y ~ x0 + g", problem("gaussian"), **options).fit(**fit_options)


def test_a_wide_path_that_ends_at_zero_stays_near_its_limit():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(30, 80))).add_prefix("x")
    data["y"] = data["x0"] + rng.normal(size=30)
    path = fr.lasso("y ~ .", data).fit(alphas=[0.5, 0.1, 0]).path
    assert path.loc[0.0].abs().max() < 1


def test_a_ridge_on_an_identifier_is_refused_before_its_matrix_is_built():
    data = pd.DataFrame({"id": np.arange(10_100), "y": np.arange(10_100) % 7})
    with pytest.raises(fr.DataError, match=r"10,100 coefficients on 10,100 rows.*C\(id\)"):
        fr.ridge("y ~ C(id)", data).fit(alpha=0.01)
