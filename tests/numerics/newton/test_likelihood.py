"""Starts, stops, far points and large fits."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from numerics_cases import MODELS, assert_close, assert_same, count_passes, table
from scipy import special

import formreg as fr
from formreg.design.rows import DesignRows
from formreg.numerics.blocks import Block
from formreg.numerics.newton import convergence

METHODS = ["newton", "lbfgs", "gd"]
LARGE = 64_000


def model(response, data, terms="x + z", **options):
    return MODELS[response](f"{response} ~ {terms}", data, **options)


def with_first(data, **values):
    data = data.copy()
    for name, value in values.items():
        data.loc[0, name] = value
    return data


@pytest.mark.parametrize("response", ["event", "kind"])
@pytest.mark.parametrize("method", METHODS)
class TestEveryMethod:
    @pytest.mark.parametrize("far", [1e4, 1e12, 1e20])
    def test_a_far_point_that_agrees_changes_nothing(self, response, method, far):
        data = with_first(table(), x=far, event=1, kind=2)
        fit = model(response, data).fit(method=method)
        assert fit.converged
        assert_same(fit, model(response, data[1:]).fit(), "params bse llf", 1e-8)

    @pytest.mark.parametrize("size", [10, 1e4, 1e10, 1e300])
    def test_a_bad_start_reaches_the_same_optimum(self, response, method, size):
        best = model(response, table()).fit()
        fit = model(response, table()).fit(method=method, start_params=-size * best.params)
        assert fit.converged
        assert_same(fit, best, "params bse", 1e-8)

    @pytest.mark.parametrize("tol", [1e-30, 0.1])
    def test_any_tolerance_ends_at_the_optimum(self, response, method, tol):
        fit = model(response, table()).fit(method=method, tol=tol)
        assert fit.converged
        assert_same(fit, model(response, table()).fit(), "params bse", 1e-8)

    @pytest.mark.parametrize("maxiter", [0, 2])
    def test_stopping_short_is_reported(self, response, method, maxiter):
        with pytest.warns(fr.ConvergenceWarning, match=f"in {maxiter} iterations"):
            fit = model(response, table()).fit(method=method, maxiter=maxiter)
        assert not fit.converged
        assert len(fit.history) == maxiter + 1
        assert fit.llf < model(response, table()).fit().llf

    def test_a_healthy_fit_never_looks_for_separation(self, response, method, monkeypatch):
        monkeypatch.delattr(convergence, "find_separation")
        assert model(response, table(), "x + income + C(many)").fit(method=method).converged


def test_a_tiny_decrement_beside_a_fill_value_is_not_taken_for_convergence():
    data = with_first(table(), x=9.97e36, event=1)
    assert_same(model("event", data).fit(), model("event", data[1:]).fit(), "params bse", 1e-8)


@pytest.mark.parametrize("far", [1e4, 1e12, 1e30])
def test_a_far_point_that_disagrees_balances_the_rest(far):
    data = with_first(table(), x=far, event=0)
    fit = model("event", data).fit()
    columns = np.c_[np.ones(len(data)), data[["x", "z"]]]
    chances = special.expit(columns @ fit.params)
    assert np.abs((data["event"] - chances) @ columns).max() < 1e-7
    information = columns.T * (chances * (1 - chances)) @ columns
    assert_close(fit.bse, np.linalg.inv(information).diagonal() ** 0.5, 1e-7)


@pytest.mark.parametrize("response", ["event", "kind"])
def test_huge_scores_give_finite_predictions_and_metrics(response):
    fit = model(response, table()).fit()
    new = table(2).assign(x=[-1e5, 1e5], event=[1, 0], kind=[2, 0])
    assert_close(np.asarray(fit.predict(new)).reshape(2, -1)[:, -1], [0, 1], 0)
    assert 1e4 < fit.evaluate(new)["cross_entropy"] < np.inf


@pytest.fixture(scope="module")
def large():
    return table(LARGE)[["x", "z", "many", "event", "kind"]].assign(w=1.0)


AWKWARD = {
    "sorted": lambda data: data.sort_values(["event", "kind", "x"]),
    "rare level": lambda data: data.assign(many=np.r_[[99] * 12, data["many"][12:]]),
    "rare events": lambda data: data.assign(
        event=np.r_[[1] * 80, [0] * (LARGE - 80)], kind=np.r_[[2] * 80, data["event"][80:]]
    ),
    "far point that agrees": lambda data: with_first(data, x=1e10, event=1, kind=2),
    "far point that disagrees": lambda data: with_first(data, x=1e6, event=0, kind=0),
    "one huge weight": lambda data: with_first(data, w=1e8),
    "wild weights": lambda data: data.assign(w=np.exp(4 * data["z"].to_numpy()[::-1])),
}


@pytest.mark.parametrize(
    ("response", "case"), [*(("event", case) for case in AWKWARD), ("kind", "rare events")]
)
@pytest.mark.slow
def test_starting_from_a_sample_changes_no_estimate(large, response, case, monkeypatch):
    awkward = model(response, AWKWARD[case](large), "x + z + C(many)", weights="w")
    passes = count_passes(monkeypatch)
    warm = awkward.fit(cov_type="nonrobust")
    assert min(passes) == LARGE / 16
    monkeypatch.setattr(DesignRows, "thinned", lambda rows: None)
    cold = awkward.fit(cov_type="nonrobust")
    assert warm.converged
    assert_close((warm.params - cold.params) / cold.bse, 0 * cold.bse, 0, 1e-7)
    assert_same(warm, cold, "bse llf", 1e-7)


def test_a_healthy_large_fit_takes_five_passes_and_two_hessians(large, monkeypatch):
    passes, products, grams = count_passes(monkeypatch), [], Block.grams
    monkeypatch.setattr(Block, "grams", lambda x, w: products.append(x.rows) or grams(x, w))
    fit = model("event", large).fit()
    assert passes.count(LARGE) <= 5
    assert sum(products) < 3 * LARGE  # two over all rows, and the rest over the sample
    assert_same(fit, smf.logit("event ~ x + z", large).fit(disp=0), "params bse llf", 1e-8)


def test_the_sample_does_not_hide_separation_or_aliasing(large):
    data = large.assign(rare=np.arange(LARGE) == large["event"].idxmax())
    with pytest.warns(fr.SeparationWarning, match="'rare' can"):
        model("event", data, "x + rare").fit()
    with pytest.warns(fr.CollinearityWarning):
        assert model("event", data, "x + I(2 * x)").fit().aliased == ["I(2 * x)"]
