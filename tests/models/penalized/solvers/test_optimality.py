"""The optimality conditions of the documented objective, along whole paths and on both routes."""

from functools import partial

import numpy as np
import pytest
from penalty_cases import (
    FAMILIES,
    POWERS,
    ROUTES,
    family_options,
    formula,
    path_of,
    problem,
    take_route,
    violation,
)

import formreg as fr

pytestmark = pytest.mark.slow

ALPHAS = [2.0, 0.1, 0.02, 0.003]
OPTIONS = {
    "lasso": {},
    "net": {"l1_ratio": 0.4, "weights": "w", "freq_weights": "n"},
    "ridge": {"l1_ratio": 0.0, "unpenalized": ["x0"]},
    "raw": {"standardize": False, "l1_ratio": 0.8},
    "groups": {"group_terms": True, "weights": "w"},
    "grouped net": {"group_terms": True, "l1_ratio": 0.5, "unpenalized": ["x1"]},
}
AWKWARD = {
    "constant": lambda d, noise: d.assign(x8=0.1, x9=0.0),
    "duplicate": lambda d, noise: d.assign(x8=d.x2, x9=1 - 2 * d.x2),
    "nearly collinear": lambda d, noise: d.assign(x8=d.x2 + 1e-5 * noise, x9=d.x3 + 1e-9 * noise),
    "units": lambda d, noise: d.assign(x0=d.x0 * 1e12, x1=d.x1 * 1e-12, x2=d.x2 + 1e5),
}

each_family = pytest.mark.parametrize("family", [*FAMILIES, *POWERS])
each_penalty = pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)


@pytest.fixture(params=ROUTES)
def route(request, monkeypatch):
    take_route(monkeypatch, request.param)


def worst(frame, more, alphas=ALPHAS, *, family, **options):
    options |= family_options(family)
    model = fr.lasso(formula(frame, more), frame, **options)
    return max(violation(model.fit(alpha=alpha), frame, **options) for alpha in alphas)


@each_family
@each_penalty
def test_factors_splines_and_interactions(route, family, options):
    frame = problem(family, seed=1)
    assert worst(frame, "g + g:x3 + bs(w, df=4)", family=family, **options) < 1e-9


@each_family
@each_penalty
def test_more_columns_than_rows(route, family, options):
    frame = problem(family, 24, 30, seed=2)
    assert worst(frame, "g", [0.1, 0.003], family=family, **options) < 1e-9


@each_family
@pytest.mark.parametrize("change", AWKWARD.values(), ids=AWKWARD)
def test_awkward_columns(route, family, change):
    frame = change(problem(family, seed=3), np.random.default_rng(0).normal(size=80))
    for options in OPTIONS.values():
        assert worst(frame, "g", [0.01], family=family, **options) < 1e-9


@each_family
@pytest.mark.parametrize("standardize", [True, False])
def test_no_intercept(route, family, standardize):
    frame = problem(family, seed=4).assign(x8=2.0, x9=0.0)
    assert worst(frame, "g + 0", family=family, standardize=standardize, l1_ratio=0.9) < 1e-9


@each_family
@pytest.mark.parametrize("name", ["lasso", "groups"])
def test_whole_path_and_its_exact_top(route, family, name):
    frame, options = problem(family, 60, 3, seed=5), OPTIONS[name] | family_options(family)
    model = fr.lasso(formula(frame), frame, **options)
    top = model.fit(cv=2)
    assert violation(top, frame, **options) < 1e-9
    assert not path_of(top)[0, 1:].any()
    assert model.fit(alpha=top.path.index[0]).selected_terms == []
    assert model.fit(alpha=top.path.index[0] * (1 - 1e-7)).selected_terms != []


@each_family
def test_wide_fit_far_below_the_path(family):
    frame = problem(family, 12, 40, seed=6)
    fit = fr.lasso(formula(frame, ""), frame, **family_options(family)).fit(
        alphas=[1e-6, 0.1], cv=3
    )
    assert fit.path.index.tolist() == [0.1, 1e-6]
    assert violation(fit, frame, family=family) < 1e-9


@each_family
@each_penalty
def test_alpha_zero_is_the_unpenalised_fit(route, family, options):
    frame = problem(family, 150, 3, seed=7)
    options = options | family_options(family)
    glm = partial(fr.glm, link="log", **family_options(family))
    plain = {"gaussian": fr.ols, "binomial": fr.logit, "multinomial": fr.mnlogit}.get(family, glm)
    weights = {key: value for key, value in options.items() if "weights" in key}
    found = fr.lasso(formula(frame), frame, **options).fit(alpha=0).params
    if family == "multinomial":
        found = found.sub(found[0], axis=0).drop(columns=0)
    np.testing.assert_allclose(
        found, plain(formula(frame), frame, **weights).fit(cov_type="HC0").params, atol=1e-8
    )
