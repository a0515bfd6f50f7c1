"""Answers do not depend on how the rows are cut into chunks."""

import numpy as np
import pandas as pd
import pytest
from every_model import quietly
from model_table import for_each, rows
from sklearn.metrics import roc_auc_score
from sources import as_dask, as_folder, as_function, cut

import formreg as fr
from formreg.numerics import sketch
from formreg.results.view import view_of

pytestmark = pytest.mark.slow

DATA = rows(400).reset_index(drop=True)
TERMS = "standardize(x) + poly(u, 2) + g + C(copies) + flag"


def sorted_by_response(case):
    return cut(DATA.sort_values(case.response), 5)


def level_comes_last(case):
    return [DATA[DATA["g"] != "a"], DATA[DATA["g"] == "a"]]


def empty_and_blank_chunks(case):
    blank = DATA.head(5).assign(x=np.nan, g=None, flag=None)
    return [DATA.head(0), DATA[:150], blank, DATA.head(0), DATA[150:], blank]


def integers_then_floats(case):
    return [
        DATA[:150].assign(x=DATA["x"][:150].round().astype(int)),
        DATA[150:].astype({"copies": float}),
    ]


def categories_differ(case):
    first, second = level_comes_last(case)
    return [
        first.astype({"g": pd.CategoricalDtype(["c", "b"])}),
        second.astype({"g": "category"}),
        DATA[:50].astype({"g": "category"}),
    ]


SPLITS = [
    sorted_by_response,
    level_comes_last,
    empty_and_blank_chunks,
    integers_then_floats,
    categories_differ,
]


def assert_same_fit(fit, other):
    assert list(fit.params.index) == list(other.params.index)
    for part in (lambda f: f.tidy()[["estimate", "std_error"]], lambda f: f.metrics):
        np.testing.assert_allclose(part(fit), part(other), rtol=1e-9, atol=1e-10)
    assert fit.summary().notes == other.summary().notes


@for_each(lambda case: case.takes_chunks and case.own_route)
@pytest.mark.parametrize("split", SPLITS)
def test_every_model_gives_the_answer_of_the_joined_chunks(case, split):
    chunks = split(case)
    whole = pd.concat(
        [chunk.astype({"g": object, "flag": object}) for chunk in chunks if len(chunk)]
    )
    assert_same_fit(quietly(case.fit, as_function(chunks), TERMS), quietly(case.fit, whole, TERMS))


@for_each(lambda case: case.name == "mnlogit")
@pytest.mark.parametrize("split", SPLITS)
def test_files_and_partitions_may_differ_in_the_same_ways(case, split, tmp_path):
    chunks = split(case)
    wanted = quietly(case.fit, as_function(chunks), TERMS)
    assert_same_fit(quietly(case.fit, as_folder(chunks, tmp_path), TERMS), wanted)
    assert_same_fit(quietly(case.fit, as_dask(chunks), TERMS), wanted)


def test_an_order_that_the_chunks_agree_on_is_kept():
    ordered = DATA.astype({"g": pd.CategoricalDtype(["c", "a", "b"])})
    parts = [ordered[ordered["g"] != "b"], ordered[ordered["g"] != "c"]]
    chunks = [part.assign(g=part["g"].cat.remove_unused_categories()) for part in parts]
    fit = fr.ols("amount ~ g", as_function(chunks)).fit()
    assert list(fit.params.index) == ["Intercept", "g[T.a]", "g[T.b]"]


@pytest.mark.parametrize("terms", ["year + I(year**2) + I(year**3)", "x + I(2 * x) + g:flag"])
@pytest.mark.parametrize("model, response", [(fr.ols, "amount"), (fr.logit, "answer")])
def test_hard_designs_give_the_same_answer(model, response, terms):
    data = DATA.assign(year=1990 + DATA.index % 30)
    fits = [quietly(model(f"{response} ~ {terms}", d).fit) for d in (as_function(cut(data)), data)]
    assert_same_fit(*fits)


def test_separation_is_found_across_chunks():
    data = DATA.assign(answer=DATA["answer"].where(DATA["g"] != "c", "yes"))
    with pytest.warns(fr.SeparationWarning, match="'g'"):
        fit = fr.logit("answer ~ x + g", as_function(cut(data))).fit()
    assert list(fit.bse.index[fit.bse.isna()]) == ["g[T.c]"]


def test_a_penalty_that_needs_the_rows_says_so():
    data, terms = DATA.assign(year=1990 + DATA.index % 10), ["year", "I(year**2)", "I(year**3)"]
    model = fr.lasso(f"amount ~ x + {' + '.join(terms)}", as_function(cut(data)), unpenalized=terms)
    with pytest.raises(fr.DataError, match=r"year.*needs all rows in memory"):
        model.fit(alpha=0.1)


def test_a_grouped_spline_that_spans_the_constant_needs_no_rows():
    found, wanted = (
        fr.lasso("amount ~ cr(x, df=4) + g", data, group_terms=True).fit(alpha=0.01).params
        for data in (as_function(cut(DATA)), DATA)
    )
    np.testing.assert_allclose(found, wanted, rtol=1e-9)


def test_knots_and_auc_stay_within_their_bounds_past_the_sketch(monkeypatch):
    monkeypatch.setattr(sketch, "MOST_BINS", 2**10)
    random = np.random.default_rng(0)
    x = random.uniform(1, 2, 20_000)  # one binade, so each bin is 2**-10 wide
    data = pd.DataFrame({"x": x, "y": 4 * (x - 1.5) > random.logistic(size=len(x))})
    fit = fr.logit("y ~ bs(x, df=6)", as_function(cut(data, 7))).fit()
    knots = next(iter(view_of(fit).design.states.values())).knots[3:-3]
    np.testing.assert_allclose(knots, np.quantile(x, np.linspace(0, 1, 5)), rtol=0, atol=2**-11)
    assert fit.metrics["auc"] == pytest.approx(
        roc_auc_score(data["y"], fit.predict(data)), abs=2**-10
    )
    other = fr.logit("y ~ bs(x, df=6)", as_function(cut(data, 2))).fit()
    assert_same_fit(fit, other)


@for_each()
def test_equal_rows_get_equal_predictions_wherever_they_stand(case):
    fit = case.fit(DATA, TERMS)
    alone = fit.predict(DATA.head(1)).to_numpy()
    for count in (2, 7, 35):
        assert (fit.predict(DATA.iloc[[0] * count]).to_numpy() == alone).all()


def test_the_auc_is_as_fine_near_one_as_near_zero(monkeypatch):
    monkeypatch.setattr(sketch, "MOST_BINS", 2**12)
    random = np.random.default_rng(0)
    x = random.uniform(0, 2, 20_000)
    data = pd.DataFrame({"x": x, "y": x - 1 > random.logistic(size=len(x))})
    fit, beyond = fr.logit("y ~ x", data).fit(), data.assign(x=x + 12)
    found = fit.evaluate(as_function(cut(beyond)))["auc"]
    assert found == pytest.approx(roc_auc_score(data["y"], x), abs=1e-4)
