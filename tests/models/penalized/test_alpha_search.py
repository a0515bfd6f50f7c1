"""The search for alpha, against fitting each fold's training rows from scratch."""

import numpy as np
import pandas as pd
import pytest
from penalty_cases import FAMILIES, ROUTES, formula, problem, take_route
from sklearn.model_selection import ShuffleSplit, TimeSeriesSplit

import formreg as fr
from formreg.models.penalized.alpha_search import Curve

ALPHAS = [0.2, 0.01]


def splits_of(folds):
    return [(folds != fold, folds == fold) for fold in np.unique(folds)]


def refitted(text, frame, splits, family="gaussian", by_row=False, **options):
    """cv.glmnet's cvm and cvsd. Rows whose level or class a fit never saw are left out."""
    scored = []
    for fold, (train, test) in enumerate(splits):
        train, test = frame.iloc[train], frame.iloc[test]
        test = test[test.g.isin(train.g) & (test.y.isin(train.y) | (family == "gaussian"))]
        model = fr.lasso(text, train, family=family, **options)
        losses = {a: row_losses(model.fit(alpha=a).predict(test), test, family) for a in ALPHAS}
        weights = test.w if "weights" in options else 1.0
        scored.append(pd.DataFrame(losses, test.index).assign(w=weights, fold=fold))
    rows = pd.concat(scored, ignore_index=True)
    units = rows.index if by_row else rows.fold
    weights = rows.w.groupby(units).sum()
    means = rows[ALPHAS].mul(rows.w, axis=0).groupby(units).sum().div(weights, axis=0).to_numpy()
    loss = np.average(means, axis=0, weights=weights)
    spread = np.average((means - loss) ** 2, axis=0, weights=weights)
    return np.c_[loss, np.sqrt(spread / (len(means) - 1))]


def row_losses(predicted, test, family):
    if family == "gaussian":
        return (predicted - test.y) ** 2
    if family == "binomial":
        return -np.log(np.where(test.y == 1, predicted, 1 - predicted))
    return -np.log([predicted.at[row, label] for row, label in test.y.items()])


def searched(text, frame, cv, **options):
    fit = fr.lasso(text, frame, **options).fit(alphas=ALPHAS, cv=cv)
    return fit.cv_results[["loss", "std_error"]]


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("more", "options"),
    [
        ("g", {"weights": "w", "l1_ratio": 0.5}),
        ("g + g:x0", {"group_terms": True, "unpenalized": ["x1"]}),
        ("g + 0", {"l1_ratio": 0}),
        ("scale(w)", {"standardize": False}),
    ],
)
@pytest.mark.slow
def test_every_shortcut_equals_refitting(monkeypatch, route, family, more, options):
    frame, folds = problem(family, 70, 3), np.minimum(np.arange(70) % 4, 2)
    frame["x9"] = np.where(folds == 0, frame.w, 0.1)  # constant in one training set
    expected = refitted(formula(frame, more), frame, splits_of(folds), family, **options)
    take_route(monkeypatch, route)
    found = searched(formula(frame, more), frame, folds, family=family, **options)
    np.testing.assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_more_columns_than_rows(l1_ratio):
    frame, folds = problem("gaussian", 30, 50), np.arange(30) % 3
    expected = refitted(formula(frame), frame, splits_of(folds), l1_ratio=l1_ratio)
    found = searched(formula(frame), frame, folds, l1_ratio=l1_ratio)
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_fold_sums_over_many_blocks_and_coded_factors():
    frame, folds = problem("gaussian", 40_000, 2), np.arange(40_000) // 15_000
    frame["k"] = np.random.default_rng(0).integers(12, size=len(frame))
    expected = refitted("y ~ x0 * C(k) + x1", frame, splits_of(folds), weights="w")
    found = searched("y ~ x0 * C(k) + x1", frame, folds, weights="w")
    np.testing.assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.parametrize(("count", "by_row"), [(4, False), (5, True), (12, True)])
def test_under_three_rows_a_fold_the_error_is_over_rows(count, by_row):
    frame, folds = problem("gaussian", 12, 2).assign(g="a"), np.arange(12) % count
    expected = refitted("y ~ x0 + x1", frame, splits_of(folds), by_row=by_row, weights="w")
    found = searched("y ~ x0 + x1", frame, "loo" if count == 12 else folds, weights="w")
    np.testing.assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.parametrize("cv", [TimeSeriesSplit(3), ShuffleSplit(3, test_size=20, random_state=0)])
def test_splitters_that_are_not_partitions(cv):
    frame = problem("gaussian")
    expected = refitted(formula(frame), frame, cv.split(frame))
    np.testing.assert_allclose(searched(formula(frame), frame, cv), expected, rtol=1e-5)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(("column", "rare"), [("g", "z"), ("g", "First"), ("y", -1), ("y", 9)])
def test_a_rare_level_or_class_is_left_out_and_counted(monkeypatch, route, column, rare):
    frame, folds = problem("multinomial", 60, 2), np.arange(60) % 3
    frame.loc[[0, 3], column] = rare
    expected = refitted(formula(frame), frame, splits_of(folds), "multinomial")
    take_route(monkeypatch, route)
    with pytest.warns(fr.DataWarning, match="In choosing alpha: Left 2 held-out rows"):
        found = searched(formula(frame), frame, folds, family="multinomial")
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_groups_stay_together():
    frame = problem("gaussian").assign(site=np.arange(80) // 20)
    fit = fr.lasso(formula(frame), frame).fit(alphas=ALPHAS, cv=4, groups="site")
    expected = refitted(formula(frame), frame, splits_of(frame.site.to_numpy()))
    np.testing.assert_allclose(fit.cv_results[["loss", "std_error"]], expected, rtol=1e-5)


def test_the_seed_decides_the_folds():
    model = fr.lasso("y ~ x0 + x1", problem("gaussian"))
    first, again, other = (model.fit(alphas=ALPHAS, seed=seed).cv_results for seed in (0, 0, 1))
    assert first.equals(again)
    assert not first.equals(other)


def test_the_rules_take_the_largest_alpha_that_qualifies():
    curve = Curve(np.array([5, 3.1, 3, 2, 2, 2.5]), np.array([9, 9, 9, 1, 5, 9]), 0)
    assert (curve.choice("min"), curve.choice("1se")) == (3, 2)


def test_the_rules_reach_the_fit():
    frame = problem("gaussian")
    least, sparse = (fr.lasso(formula(frame), frame).fit(cv=5, rule=r) for r in ("min", "1se"))
    table = least.cv_results
    assert least.alpha == table.loss.idxmin()
    limit = table.loss.min() + table.std_error[least.alpha]
    assert sparse.alpha == table.index[table.loss <= limit].max() > least.alpha


@pytest.mark.parametrize(
    ("family", "change", "cv", "message"),
    [
        ("binomial", {"y": np.arange(80) == 0}, 3, "fold .* only one class"),
        ("gaussian", {"g": [f"id{row}" for row in range(80)]}, 3, "levels that no other fold has"),
        ("gaussian", {}, ShuffleSplit(1), "one split"),
    ],
)
def test_folds_that_cannot_choose_say_why(family, change, cv, message):
    frame = problem(family).assign(**change)
    with pytest.raises(fr.DataError, match=message):
        searched("y ~ x0 + g", frame, cv, family=family)


def test_leaving_one_out_of_wide_data_holds_out_one_copy_at_a_time():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(6, 12))).add_prefix("x")
    counts, search = np.arange(6) % 2 + 1, {"alphas": [0.3, 0.1], "cv": "loo"}
    fit = fr.ridge("x0 ~ .", data, freq_weights=counts).fit(**search)
    copies = fr.ridge("x0 ~ .", data.loc[data.index.repeat(counts)]).fit(**search)
    np.testing.assert_allclose(fit.cv_results["loss"], copies.cv_results["loss"], 1e-6)
