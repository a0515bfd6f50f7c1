"""DuckDB relations and pyarrow Datasets give the fit of the same rows in a frame."""

import duckdb
import pyarrow.dataset as ds
import pytest
from numpy.testing import assert_allclose

import formreg as fr

PENGUINS = fr.datasets.load("penguins").dropna()
FORMULA = "body_mass_g ~ flipper_length_mm + sex + island"


def assert_same_fit(formula, source, frame):
    found, expected = (fr.ols(formula, data).fit() for data in (source, frame))
    assert list(found.params.index) == list(expected.params.index)
    assert_allclose(found.params, expected.params, rtol=1e-9)
    assert_allclose(found.bse, expected.bse, rtol=1e-9)


def test_a_join_that_is_filtered_in_sql():
    sizes = PENGUINS.groupby("island", observed=True).size().rename("birds").reset_index()
    connection = duckdb.connect()
    connection.register("penguins", PENGUINS)
    connection.register("sizes", sizes)
    joined = connection.sql("FROM penguins JOIN sizes USING (island) WHERE year > 2007")
    expected = PENGUINS.merge(sizes).query("year > 2007")
    assert_same_fit("body_mass_g ~ birds + sex", joined, expected)


def test_names_that_sql_must_quote_and_types_that_only_sql_has():
    frame = PENGUINS.assign(**{'bill "mm", long': PENGUINS["bill_length_mm"]})
    relation = duckdb.connect().from_df(frame)
    relation = relation.select("* REPLACE (bill_depth_mm::DECIMAL(4, 1) AS bill_depth_mm)")
    assert_same_fit("body_mass_g ~ bill_depth_mm + Q('bill \"mm\", long')", relation, frame)


def test_a_query_that_changes_between_passes_is_refused():
    with pytest.raises(fr.DataError, match="changed between passes"):
        fr.ols("y ~ x", duckdb.sql("SELECT random() y, range x FROM range(99)")).fit()


def test_a_partitioned_dataset_keeps_its_filter_and_its_factors_of_numbers(tmp_path):
    frame = PENGUINS.astype({"year": "category"})
    frame.to_parquet(tmp_path, partition_cols=["island"])
    dataset = ds.dataset(tmp_path, partitioning="hive").filter(ds.field("body_mass_g") > 3200)
    assert_same_fit(FORMULA + " + year", dataset, frame.query("body_mass_g > 3200"))


def test_a_dataset_with_a_broken_file_names_it(tmp_path):
    PENGUINS.to_parquet(tmp_path / "a.parquet")
    (tmp_path / "b.parquet").write_text("not Parquet")
    with pytest.raises(fr.DataError, match=r"b\.parquet"):
        fr.ols(FORMULA, ds.dataset(tmp_path)).fit()


def in_a_new_order_at_each_run():
    return duckdb.connect().from_df(PENGUINS.reset_index(names="bird")).order("random()")


def test_predictions_need_rows_that_keep_their_order():
    fit, relation = fr.ols(FORMULA, PENGUINS).fit(), in_a_new_order_at_each_run()
    with pytest.raises(fr.DataError, match="ORDER BY a unique key"):
        fit.predict(relation)
    assert_allclose(fit.predict(relation.order("bird")), fit.fittedvalues)


def test_hac_errors_need_a_time_or_rows_that_keep_their_order():
    model = fr.ols(FORMULA, in_a_new_order_at_each_run())
    with pytest.raises(fr.DataError, match='HAC errors by "time"'):
        model.fit(cov_type="HAC", cov_kwds={"maxlags": 3})
    options = {"cov_type": "HAC", "cov_kwds": {"maxlags": 3, "time": "bird"}}
    expected = fr.ols(FORMULA, PENGUINS.reset_index(names="bird")).fit(**options)
    assert_allclose(model.fit(**options).bse, expected.bse, rtol=1e-9)


def test_an_interval_is_refused_by_name():
    relation = duckdb.sql("SELECT i * i y, to_days(i::int) stay FROM range(20) t(i)")
    with pytest.raises(fr.DataError, match="'stay' holds SQL intervals"):
        fr.ols("y ~ stay.dt.days", relation).fit()
