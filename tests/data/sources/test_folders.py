"""Parquet as pandas, Polars and Dask write it gives the fit of the frame that was written."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from every_model import quietly
from model_table import rows
from sources import as_folder, cut

import formreg as fr
from formreg.data.sources.parquet import parquet_tables

DATA = rows().reset_index(drop=True)
COPIES = DATA["copies"]
KEYS = {
    "k": [DATA["flag"], COPIES / 2, COPIES * 10**10, COPIES.astype("category")],
    "C(k)": [
        COPIES.map({1: "01", 2: "02", 3: "10"}),
        COPIES.map({1: "9", 2: "10", 3: "11"}),
        COPIES.map({1: "a/b", 2: "c d", 3: "e=f"}),
        COPIES.astype(float),
    ],
    "k.dt.day": [pd.Timestamp("2020-01-01") + pd.to_timedelta(COPIES, "D")],
}


def assert_same_params(formula, data, wanted):
    found, wanted = (quietly(fr.ols(formula, each).fit).params for each in (data, wanted))
    pd.testing.assert_series_equal(found, wanted, rtol=1e-9, atol=0)


@pytest.mark.parametrize("term, key", [(term, key) for term in KEYS for key in KEYS[term]])
def test_a_partition_column_keeps_its_type(term, key, tmp_path):
    data = DATA.assign(k=key)
    data.to_parquet(tmp_path, partition_cols=["k"])
    assert_same_params(f"amount ~ x + {term}", tmp_path, data)


def test_partitions_of_polars_and_dask(tmp_path):
    pl.from_pandas(DATA).write_parquet(tmp_path / "polars", partition_by=["g", "flag"])
    dd.from_pandas(DATA, 2).to_parquet(
        tmp_path / "dask", partition_on=["flag", "copies"], write_metadata_file=True
    )
    for writer in ("polars", "dask"):
        assert_same_params("amount ~ x + g + flag + copies", tmp_path / writer, DATA)


@pytest.mark.parametrize("step", [1, 0.5, 10**10])
def test_a_numeric_key_is_no_silent_factor_through_dask(step, tmp_path):
    data = DATA.assign(k=(DATA["copies"] + 1) * step)
    data.to_parquet(tmp_path, partition_cols=["k"])
    frame = dd.read_parquet(tmp_path)
    for source in (frame, frame.persist()):
        with pytest.raises(fr.DataError, match=r"partition key.*k\.astype\(float\).*C\(k\)"):
            fr.ols("amount ~ x + k", source).fit()
    for advised, meant in (("k.astype(float)", "k"), ("C(k)", "C(k)")):
        found = fr.ols(f"amount ~ x + {advised}", frame).fit()
        assert found.ssr == pytest.approx(fr.ols(f"amount ~ x + {meant}", tmp_path).fit().ssr)


@pytest.mark.parametrize("gaps", [0, 0.1])
def test_a_categorical_of_numbers_stays_a_factor(gaps, tmp_path):
    data = DATA.assign(k=COPIES.astype("category").where(DATA["u"] > gaps))
    chunks = cut(data.sort_values("k", ascending=False))
    assert_same_params("amount ~ x + k", as_folder(chunks, tmp_path), data)


def test_a_polars_categorical_has_the_same_reference_in_a_file(tmp_path):
    frame = pl.from_pandas(DATA.sort_values("g", ascending=False)).cast({"g": pl.Categorical})
    frame.write_parquet(tmp_path / "rows.parquet")
    for source in (tmp_path, frame.to_arrow()):
        assert_same_params("amount ~ g", source, DATA)


def test_numbered_files_are_read_in_their_order(tmp_path):
    dd.from_pandas(DATA, 12).to_parquet(tmp_path)
    fit = fr.ols("amount ~ x", DATA).fit()
    np.testing.assert_allclose(fit.predict(tmp_path), fit.predict(DATA), rtol=1e-12)


def test_small_row_groups_are_read_together(tmp_path):
    data = DATA.astype({"g": pd.CategoricalDtype(["c", "a", "b"])}).sort_values("g")
    data.to_parquet(tmp_path / "rows.parquet", row_group_size=7)
    assert [len(frame) for frame in parquet_tables(str(tmp_path), ["x", "g"])] == [len(data)]
    assert_same_params("amount ~ x + g", tmp_path, data)


def test_notes_and_empty_files_are_passed_over_but_other_data_is_not(tmp_path):
    as_folder([pd.DataFrame(), *cut(DATA)], tmp_path)
    for name in ("_SUCCESS", ".part-000.crc", "README.md", "schema.json"):
        (tmp_path / name).write_text("a note")
    assert_same_params("amount ~ x + g", tmp_path, DATA)
    DATA.to_csv(tmp_path / "more.csv")
    with pytest.raises(fr.DataError, match=r"more\.csv cannot be read as Parquet"):
        fr.ols("amount ~ x", tmp_path)


def test_a_first_file_without_a_column_is_named(tmp_path):
    as_folder([DATA.drop(columns="x"), DATA], tmp_path)
    with pytest.raises(fr.DataError, match=r"part-000\.parquet has no column 'x'"):
        fr.ols("amount ~ x", tmp_path).fit()


def test_a_delta_table_and_a_pattern_are_refused_with_advice(tmp_path):
    (as_folder([DATA], tmp_path) / "_delta_log").mkdir()
    with pytest.raises(fr.DataError, match="Delta table"):
        fr.ols("amount ~ x", tmp_path)
    with pytest.raises(fr.DataError, match="read_parquet"):
        fr.ols("amount ~ x", tmp_path / "*.parquet")
