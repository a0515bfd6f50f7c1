"""The shapes that a table in memory may have, and the columns that are left unread."""

import subprocess
import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from model_table import rows
from numpy.testing import assert_allclose
from sources import as_folder, as_function, cut

import formreg as fr

DATA = rows(90).reset_index(drop=True)[["amount", "x", "g"]]
FIT = fr.ols("amount ~ x", DATA).fit()
COLUMNS = DATA.to_dict("list")


class Unreadable:
    def __len__(self):
        return len(DATA)

    def __array__(self, *_, **__):
        raise AssertionError("an unused column was read")


@pytest.mark.parametrize(
    "data",
    [
        COLUMNS | {"other": Unreadable(), "matrix": np.ones((90, 2))},
        pl.DataFrame(COLUMNS | {"^a.*$": pl.Series(range(90), dtype=pl.Int128)}),
        pa.table(COLUMNS | {"other": pa.nulls(90).dictionary_encode()}),
        DATA.assign(other=np.arange(90).astype(">i8")),
    ],
    ids=["dict", "polars", "arrow", "pandas"],
)
def test_an_unused_column_is_not_read(data):
    for source in (data, as_function([data])):
        assert_allclose(fr.ols("amount ~ x", source).fit().predict(source), FIT.predict())
    assert_allclose(fr.ols("amount ~ x", data).fit().get_prediction().predicted_mean, FIT.predict())


def test_augment_returns_every_column():
    for data in (COLUMNS, pl.DataFrame(COLUMNS), pa.table(COLUMNS)):
        found = fr.ols("amount ~ x", data).fit().augment()
        assert list(found) == ["amount", "x", "g", "fitted", "resid"]
        assert list(found["g"]) == COLUMNS["g"]


@pytest.mark.parametrize("name", ["x", "g", "row"])
def test_a_level_of_the_index_is_read_by_name_but_not_by_the_dot(name, tmp_path):
    flat = DATA.assign(row=DATA.index)
    data = DATA.rename_axis("row") if name == "row" else DATA.set_index(name)
    wanted = fr.ols(f"amount ~ {name}", flat).fit()
    sources = [data, pa.Table.from_pandas(data), as_folder(cut(data), tmp_path)]
    for source in [*sources, as_function(cut(data)), dd.from_pandas(data, 2, sort=False)]:
        fit = fr.ols(f"amount ~ {name}", source).fit()
        assert_allclose([fit.params], [wanted.params])
        assert_allclose(np.asarray(wanted.predict(source)), wanted.predict())
        assert not any(n.startswith(name) for n in fr.ols("amount ~ .", source).exog_names)


def test_a_column_and_env_come_before_the_index():
    data = DATA.set_axis(pd.MultiIndex.from_arrays([DATA.index, DATA.index], names=["x", "k"]))
    assert_allclose(fr.ols("amount ~ I(k * x)", data, env={"k": 1}).fit().params, FIT.params)


@pytest.mark.parametrize("index", [[5, 7], ["one", "two"]])
def test_a_series_named_after_the_predictor_is_a_column(index):
    new = pd.Series([40.0, 60.0], index, name="x")
    pd.testing.assert_series_equal(FIT.predict(new), FIT.predict(new.to_frame()))
    assert list(FIT.get_prediction(new).summary_frame().index) == index


def test_records_may_lack_a_key():
    found = FIT.predict([{"x": DATA["x"][0]}, {"g": "a"}])
    assert_allclose(found, [FIT.predict()[0], np.nan])


@pytest.mark.parametrize("role", ["weights", "freq_weights", "offset"])
def test_a_masked_value_is_missing(role):
    values = np.ma.masked_array(np.arange(90) % 3 + 1, np.arange(90) < 4)
    with pytest.warns(fr.DataWarning, match="Dropped 4"):
        fit = fr.ols("amount ~ x", DATA, **{role: values}).fit()
    assert_allclose(fit.params, fr.ols("amount ~ x", DATA[4:], **{role: values[4:]}).fit().params)


def test_arrow_layouts_of_text():
    words = pa.array(COLUMNS["g"])
    halves = [words[:40].dictionary_encode(), words[40:].dictionary_encode()]
    layouts = [pa.chunked_array(halves), pa.compute.run_end_encode(words)]
    if int(pa.__version__.partition(".")[0]) >= 18:
        layouts.append(words.cast(pa.string_view()))
    wanted = fr.ols("amount ~ g", DATA).fit().predict()
    for layout in layouts:
        for data in (pa.table(COLUMNS | {"g": layout}), COLUMNS | {"g": layout}):
            assert_allclose(fr.ols("amount ~ g", data).fit().augment()["fitted"], wanted)


def test_polars_objects_are_labels():
    data = pl.DataFrame(COLUMNS | {"g": pl.Series(COLUMNS["g"], dtype=pl.Object)})
    assert_allclose(*(fr.ols("amount ~ g", each).fit().params for each in (data, DATA)))


def test_a_response_of_words_is_offered_scores():
    with pytest.raises(fr.DataError, match=r"\.map\(.*mnlogit") as caught:
        fr.ols("g ~ x", DATA).fit()
    assert "to_numeric" not in str(caught.value)


@pytest.mark.slow
def test_periods_are_periods_in_a_process_that_has_written_none(tmp_path):
    DATA.assign(k=pd.period_range("2020", periods=3, freq="M").repeat(30)).to_parquet(
        tmp_path / "f"
    )
    script = "import sys, formreg; print(formreg.ols('amount ~ C(k)', sys.argv[1]).exog_names)"
    assert b"Period('2020-02'" in subprocess.check_output([sys.executable, "-c", script, tmp_path])
