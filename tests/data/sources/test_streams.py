"""Sources that are read in chunks: their passes, and what they refuse."""

import copy
import itertools
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from model_table import CLASSES, rows
from sources import Counting, as_function, cut

import formreg as fr

DATA = rows().reset_index(drop=True)
FORMULA = "amount ~ x + g"
WANTED = fr.ols(FORMULA, DATA).fit()


@pytest.mark.slow
def test_no_extra_is_imported():
    extras = (
        "pyarrow.parquet",
        "pyarrow.dataset",
        "dask",
        "polars",
        "matplotlib",
        "jinja2",
        "docx",
    )
    script = (
        "import sys, pandas; before = set(sys.modules); import formreg;"
        f"print([m for m in set(sys.modules) - before if m.startswith({extras!r})])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_csv_and_sql_readers_work(tmp_path):
    DATA.to_csv(path := tmp_path / "rows.csv", index=False)
    fit = fr.ols(FORMULA, lambda: pd.read_csv(path, chunksize=70)).fit()
    np.testing.assert_allclose(fit.params, WANTED.params, rtol=1e-9)
    with closing(sqlite3.connect(":memory:")) as database:
        DATA.to_sql("rows", database)
        fit = fr.ols(
            FORMULA, lambda: pd.read_sql("select * from rows", database, chunksize=70)
        ).fit()
        np.testing.assert_allclose(fit.params, WANTED.params, rtol=1e-9)
        np.testing.assert_allclose(fit.cross_validate().metrics, WANTED.cross_validate().metrics)


@pytest.mark.parametrize("convert", [pa.RecordBatch.from_pandas, pl.from_pandas, dict])
def test_chunks_may_be_any_table(convert):
    fit = fr.ols(FORMULA, lambda: map(convert, cut(DATA))).fit()
    np.testing.assert_allclose(fit.params, WANTED.params, rtol=1e-9)


@pytest.mark.parametrize(
    "model, formula, options, most",
    [
        (fr.ols, "amount ~ x * g + center(u) + I(center(u)**2) + bs(w, df=4)", {}, 3),
        (fr.ols, FORMULA, {"cov_type": "HC3"}, 4),
        (fr.ols, FORMULA, {"cov_type": "CR1", "groups": "count"}, 4),
        (fr.ols, FORMULA, {"cov_type": "CR1", "groups": "copies"}, 6),
        (fr.ols, FORMULA, {"cov_type": "cluster", "groups": "count"}, 6),
        (fr.linear_classifier, "colour ~ x + g", {}, 3),
        (fr.lda, "colour ~ x + g", {}, 2),
        (fr.logit, "answer ~ x + g", {}, 6),
        (fr.mnlogit, "colour ~ x + g", {}, 6),
        (fr.lasso, FORMULA, {"alpha": 0.1}, 3),
        (fr.lasso, FORMULA, {}, 5),
    ],
)
def test_the_passes_are_as_documented(model, formula, options, most):
    source = Counting(cut(DATA))
    fit = model(formula, source).fit(**options)
    assert 0 < (passes := source.passes) <= most
    fit.summary()
    assert source.passes == passes + 1


@pytest.mark.parametrize(
    "model, response, options",
    [
        (fr.probit, "answer", {}),
        (fr.ordinal, "rating", {"levels": CLASSES["rating"]}),
        (fr.poisson, "count", {"exposure": "w"}),
        (fr.negativebinomial, "claims", {}),
        (fr.glm, "cost", {"family": "gamma", "link": "log"}),
        (fr.tobit, "count", {"left": 0}),
    ],
)
def test_a_likelihood_takes_at_most_eight_passes(model, response, options):
    source, formula = Counting(cut(DATA)), f"{response} ~ x + g"
    found, expected = (
        model(formula, data, **options).fit(cov_type="nonrobust") for data in (source, DATA)
    )
    assert source.passes <= 8
    np.testing.assert_allclose(found.params, expected.params, rtol=1e-9)
    np.testing.assert_allclose(found.llnull, expected.llnull, rtol=1e-11)


@pytest.mark.slow
def test_folds_share_their_passes():
    source = Counting(cut(DATA))
    fit = fr.logit("answer ~ x + g", source).fit()
    alone, source.passes = source.passes, 0
    fit.cross_validate(10)
    assert source.passes <= alone + 4


def test_an_interrupt_in_a_shared_pass_leaves_no_thread():
    calls = itertools.count()

    def chunks():
        if next(calls) == 8:
            raise KeyboardInterrupt
        return iter(cut(DATA))

    fit, before = fr.logit("answer ~ x + g", chunks).fit(), threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        fit.cross_validate(5)
    assert threading.active_count() <= before


def test_the_bar_shows_the_pass_and_the_rows(capsys):
    fr.ols(FORMULA, as_function(cut(DATA))).fit(progress=True)
    shown = capsys.readouterr().err
    assert "pass 1" in shown and "rows" in shown


@pytest.mark.parametrize(
    "data, message",
    [
        (iter(cut(DATA)), "only once.*lambda: pd.read_csv"),
        ("rows.csv", r"no CSV.*lambda: pd.read_csv\('rows.csv', chunksize"),
        ("rows.CSV.gz", "no CSV"),
        ("nowhere.parquet", "no Parquet file or folder at nowhere.parquet"),
        (lambda: DATA, "iterator of frames, not a DataFrame.*chunksize"),
        (lambda: [1, 2], "must be a frame, not a int"),
        (list, "no rows"),
        (lambda: [DATA.head(0)], "no rows"),
        (lambda: [DATA, DATA.drop(columns="x")], "chunk 2.*no column 'x'"),
        (lambda: [DATA, DATA.assign(x="n/a")], "'x' changes its type between chunks"),
        (pl.from_pandas(DATA).lazy(), "collect"),
        ([DATA], "must be a DataFrame"),
    ],
)
def test_what_cannot_be_a_source_is_refused(data, message):
    with pytest.raises(fr.DataError, match=message):
        fr.ols(FORMULA, data).fit()


def test_weights_must_be_named():
    with pytest.raises(fr.DataError, match="`weights` must be the name"):
        fr.ols(FORMULA, as_function(cut(DATA)), weights=DATA["w"])


@pytest.mark.parametrize(
    "later, message",
    [
        (DATA[:-1], "had 300 rows, and now has 299"),
        (DATA.assign(x=DATA["x"].where(DATA.index != 7, 1.0)), "column 'x'"),
        (DATA.assign(g=DATA["g"].replace("c", "new")), "column 'g'"),
        (DATA.assign(amount=DATA["amount"].to_numpy()[::-1]), "moved between rows"),
    ],
)
def test_a_source_that_changes_is_named(later, message):
    versions = itertools.chain([DATA], itertools.repeat(later))
    with pytest.raises(fr.DataError, match=f"changed between passes.*{message}"):
        fr.ols(FORMULA, lambda: iter(cut(next(versions)))).fit()


def test_a_function_that_returns_the_same_iterator_is_told_so():
    chunks = iter(cut(DATA))
    with pytest.raises(fr.DataError, match="new iterator at each call"):
        fr.ols(FORMULA, lambda: chunks).fit()


def test_rows_may_come_in_any_order_unless_folds_go_by_position():
    seeds = itertools.count(2)
    fit = fr.ols(
        FORMULA, lambda: cut(DATA.sample(frac=1, random_state=(n := next(seeds))), n)
    ).fit()
    np.testing.assert_allclose(fit.params, WANTED.params, rtol=1e-9)
    grouped = [each.cross_validate(3, groups="copies").metrics for each in (fit, WANTED)]
    np.testing.assert_allclose(*grouped, rtol=1e-9)
    with pytest.raises(fr.DataError, match="another order"):
        fit.cross_validate()


def test_predictions_keep_the_chunks_index_and_warn_once():
    fit, new = fr.ols("amount ~ bs(x, df=4)", DATA).fit(), rows(60, seed=3).assign(x=200.0)
    with pytest.warns(fr.ExtrapolationWarning, match="60 rows") as caught:
        predictions = fit.predict(as_function(cut(new)))
    assert len(caught) == 1 and predictions.index.equals(new.index)


def test_a_corrupt_csv_is_a_data_error(tmp_path):
    (path := tmp_path / "rows.csv").write_text(DATA.to_csv(index=False) + "1," * 2 * DATA.shape[1])
    with pytest.raises(fr.DataError, match=r"corrupt.*line 302"):
        fr.ols(FORMULA, lambda: pd.read_csv(path, chunksize=70)).fit()


def test_models_and_results_can_be_copied():
    model = fr.ols(FORMULA, as_function(cut(DATA)))
    for fit in (copy.deepcopy(model).fit(), copy.copy(model.fit()), copy.deepcopy(model.fit())):
        np.testing.assert_allclose(fit.metrics, WANTED.metrics, rtol=1e-9)
