"""Arrow tables, Polars frames and Parquet files."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from every_model import quietly
from model_table import rows
from sources import as_folder, cut

import formreg as fr

DATA = rows()


def assert_same_params(formula, data, wanted):
    found, wanted = (quietly(fr.ols(formula, each).fit).params for each in (data, wanted))
    pd.testing.assert_series_equal(found, wanted, rtol=1e-9, atol=0)


def test_partition_columns_come_from_the_folders_names(tmp_path):
    data = DATA.assign(g=DATA["g"].where(DATA["u"] > 0.1))
    data.to_parquet(tmp_path, partition_cols=["g", "copies"])
    assert_same_params("amount ~ x + g + copies + C(copies):u", tmp_path, data)


def test_the_dot_leaves_out_a_stored_index(tmp_path):
    data = DATA[["amount", "x", "g"]].rename_axis("id")
    data.to_parquet(tmp_path / "rows.parquet")
    assert_same_params("amount ~ .", tmp_path / "rows.parquet", data)
    assert_same_params("amount ~ .", pa.Table.from_pandas(data), data)


def test_types_are_read_as_pandas_holds_them(tmp_path):
    days = [dt.date(2020 + k, 1, 1) for k in DATA["copies"]]
    data = DATA.assign(
        k=DATA["copies"].astype("Int64").where(DATA["u"] > 0.1),
        g=pd.Categorical(DATA["g"], ["c", "a", "b"]),
        flag=DATA["flag"].astype("boolean").where(DATA["u"] < 0.9),
        price=[Decimal(f"{value:.2f}") for value in DATA["x"]],
        day=days,
        nested=[[1, 2]] * len(DATA),
    )
    data.to_parquet(tmp_path / "rows.parquet")
    wanted = data.assign(day=pd.to_datetime(data["day"]))
    for source in (tmp_path / "rows.parquet", pa.Table.from_pandas(data)):
        assert_same_params("amount ~ C(k) + g + flag + price + u:day.dt.year", source, wanted)


def test_a_polars_enum_keeps_its_order_and_a_categorical_is_sorted():
    frame = pl.DataFrame(DATA.sort_values("g", ascending=False).to_dict("list"))
    for kind, reference in ((pl.Enum(["b", "a", "c"]), ["b", "a", "c"]), (pl.Categorical, None)):
        wanted = DATA.assign(g=pd.Categorical(DATA["g"], reference))
        assert_same_params("amount ~ g", frame.cast({"g": kind}), wanted)


def test_only_the_formulas_columns_are_read(tmp_path, monkeypatch):
    asked, read = set(), pq.ParquetFile.iter_batches

    def noting(file, *arguments, columns):
        asked.update(columns)
        return read(file, *arguments, columns=columns)

    monkeypatch.setattr(pq.ParquetFile, "iter_batches", noting)
    fr.ols("amount ~ x", as_folder(cut(DATA), tmp_path), weights="w").fit()
    assert asked == {"amount", "x", "w"}


def test_a_formula_without_columns_predicts_every_row(tmp_path):
    predictions = fr.ols("amount ~ 1", DATA).fit().predict(as_folder(cut(DATA), tmp_path))
    np.testing.assert_allclose(predictions, np.full(len(DATA), DATA["amount"].mean()))


@pytest.mark.parametrize("name", ["part-000.parquet", "part-002.parquet"])
def test_a_corrupt_file_is_named(name, tmp_path):
    file = as_folder(cut(DATA), tmp_path) / name
    file.write_bytes(file.read_bytes()[:-100])
    with pytest.raises(fr.DataError, match=name):
        fr.ols("amount ~ x", tmp_path).fit()


def test_a_file_without_a_column_is_named(tmp_path):
    as_folder([DATA, DATA.drop(columns="x")], tmp_path)
    with pytest.raises(fr.DataError, match=r"part-001\.parquet has no column 'x'"):
        fr.ols("amount ~ x", tmp_path).fit()


def test_a_file_added_after_the_fit_is_a_change(tmp_path):
    fit = fr.ols("amount ~ x", as_folder(cut(DATA), tmp_path)).fit()
    DATA.to_parquet(tmp_path / "more.parquet")
    with pytest.raises(fr.DataError, match="changed between passes"):
        _ = fit.metrics


def test_an_empty_folder_is_refused(tmp_path):
    with pytest.raises(fr.DataError, match="no Parquet files"):
        fr.ols("amount ~ x", tmp_path)
