"""A column of any type, in any container and in any role, gives the answers of plain codes."""

import datetime as dt
import uuid
from decimal import Decimal

import dask
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from model_table import CASES, rows
from numpy.testing import assert_allclose
from sources import as_dask, as_folder, as_function, cut

import formreg as fr

DATA = rows(160).reset_index(drop=True)
CODES = np.random.default_rng(1).permutation(160) % 4
STEPS = range(4)
TIMES = pd.to_datetime(
    ["2020-01-01 00:00", "2020-02-01 00:00", "2020-03-01 06:30", "2021-01-01 00:00"]
)
DAYS = [dt.date(2020, 1 + step, 1) for step in STEPS]
WORDS = ["a", "b", "c", "straße"]

# Four ascending values, and a test that only the second passes.
TYPES = {
    "int8": (np.int8([1, 2, 3, 4]), "k == 2"),
    "big-endian": (np.array([1, 2, 3, 4], ">i4"), "k == 2"),
    "int64": (2**60 + np.arange(4), f"k == {2**60 + 1}"),
    "Int64": (pd.array(2**60 + np.arange(4)), "k - 2**60 == 1"),
    "uint64": (np.uint64([1, 2**63, 2**63 + 1, 2**63 + 2]), f"k.isin([{2**63}])"),
    "UInt64": (pd.array([2**63 + s for s in STEPS], "UInt64"), "k % 4 == 1"),
    "long Decimal": ([Decimal(10**20 + s) for s in STEPS], f"k.astype(str) == '{10**20 + 1}'"),
    "Decimal": ([Decimal(s) / 10 for s in (1, 2, 3, 4)], "k == 0.2"),
    "float32": (np.float32([0.1, 0.2, 0.3, 0.4]), "(k > 0.1) & (k * 10 < 3)"),
    "Float32": (pd.array([0.1, 1 / 3, 0.5, 0.7], "Float32"), "k.between(0.2, 1 / 3)"),
    "object": (pd.Series(WORDS, dtype=object), "k.str.upper() == 'B'"),
    "string": (pd.array(WORDS, "string"), "k.str.contains('^(?=b)')"),
    "Arrow string": (pd.array(WORDS, pd.ArrowDtype(pa.string())), "k.isin(['b'])"),
    "Categorical": (pd.Categorical(["1.1", "1.10", "1.2", "1.3"]), "k == '1.10'"),
    "bytes": ([b"a", b"b", b"c", b"d"], "k.map(second) == 1"),
    "date": (DAYS, "k.isin(['2020-02-01'])"),
    "Arrow date": (pd.array(DAYS, pd.ArrowDtype(pa.date32())), "k.dt.month == 2"),
    "datetime": (pd.Series(TIMES.to_pydatetime(), dtype=object), "k.dt.date == '2020-02-01'"),
    "seconds": (TIMES.as_unit("s"), "k.dt.dayofyear == 32"),
    "zoned": (TIMES.tz_localize("Asia/Tokyo"), "k.isin(['2020-02-01'])"),
    "duration": (pd.to_timedelta([1, 2, 3, 4], "D"), "k.isin(['2 days'])"),
    "time": ([dt.time(hour) for hour in STEPS], "k.map(second) == 1"),
}
NOT_IN_ARROW = {
    "long int": ([10**30 + step for step in STEPS], f"k // 1 == {10**30 + 1}"),
    "UUID": ([uuid.UUID(int=2**127 + step) for step in STEPS], "k.map(second) == 1"),
    "period": (pd.period_range("2020Q1", periods=4, freq="Q"), "k.isin(['2020Q2'])"),
}


def indexed(frame):
    return frame.drop(columns="k").set_axis(pd.Index(frame["k"], frame["k"].dtype))


def partitioned(frame, folder):
    frame.to_parquet(folder, partition_cols=["k"], index=False)
    return folder


def sorted_chunks(frame):
    """Each chunk has only some of the values, as in data that was sorted."""
    return cut(frame.iloc[np.argsort(CODES)], 4)


def on_dask(frame, _):
    with dask.config.set({"dataframe.convert-string": False}):  # or every object becomes text
        return as_dask(sorted_chunks(frame))


PLAIN = {
    "frame": lambda frame, _: frame,
    "index": lambda frame, _: indexed(frame),
    "dict": lambda frame, _: {name: column.array for name, column in frame.items()},
    "function": lambda frame, _: as_function(sorted_chunks(frame)),
}
BY_ARROW = {
    "arrow": lambda frame, _: pa.Table.from_pandas(frame),
    "arrow dtypes": lambda frame, _: pa.table(frame).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda frame, _: pl.from_arrow(pa.table(frame)),
    "folder": lambda frame, folder: as_folder(sorted_chunks(frame), folder),
    "stored index": lambda frame, folder: as_folder([indexed(frame)], folder),
    "partitions": partitioned,
    "dask": on_dask,
}
PAIRS = [(kind, holder) for kind in TYPES for holder in PLAIN | BY_ARROW if kind != "big-endian"]
PAIRS += [(kind, holder) for kind in NOT_IN_ARROW for holder in PLAIN]
PAIRS += [("big-endian", "frame"), ("big-endian", "dict")]
MODELS = [case for case in CASES if "groups" not in case.fit_options and case.takes_chunks]
COMMON = DATA[
    [
        "x",
        "flag",
        "plant",
        "ward",
        "dose",
        "near",
        "far",
        *dict.fromkeys(case.response for case in CASES),
    ]
]


def frame_of(kind):
    values = pd.Series((TYPES | NOT_IN_ARROW)[kind][0])
    swapped = kind == "big-endian"
    return COMMON.assign(
        k=values.to_numpy()[CODES] if swapped else values.take(CODES).set_axis(DATA.index)
    )


def assert_close(found, wanted):
    assert_allclose(np.asarray(found, float), np.asarray(wanted, float), rtol=1e-6, atol=1e-8)


# The quick tests take every twelfth pair, which meets each container and most types.
@pytest.mark.parametrize(
    ("kind", "holder"),
    [
        pytest.param(*pair, marks=[pytest.mark.slow] * bool(at % 12))
        for at, pair in enumerate(PAIRS)
    ],
)
def test_a_column_means_the_same_in_every_container_and_role(kind, holder, tmp_path):
    frame, plain = frame_of(kind), COMMON.assign(k=CODES)
    data = (PLAIN | BY_ARROW)[holder](frame, tmp_path)
    case = MODELS[PAIRS.index((kind, holder)) % len(MODELS)]
    fit, home, wanted = (case.fit(each, "x + C(k)") for each in (data, frame, plain))
    assert list(fit.params.index) == list(home.params.index)
    assert_close(fit.params, wanted.params)
    assert_close(fit.predict(frame), wanted.predict())
    assert_close(np.sort(home.predict(data), axis=0), np.sort(wanted.predict(), axis=0))

    values, test = (TYPES | NOT_IN_ARROW)[kind]
    env = {"second": {value: int(at == 1) for at, value in enumerate(values)}}
    # The test picks one cluster, so it shares a column with x to keep the errors meaningful.
    terms, clustered = "amount ~ I(x + 5 * ({}))", {"cov_type": "cluster", "groups": "k"}
    fit = fr.ols(terms.format(test), data, env=env).fit(**clustered)
    wanted = fr.ols(terms.format("k == 1"), plain).fit(**clustered)
    assert_close([fit.params, fit.bse], [wanted.params, wanted.bse])
    assert_close(fit.predict(frame), wanted.predict())


@pytest.mark.parametrize("kind", [*TYPES, *NOT_IN_ARROW])
def test_a_column_names_classes_and_folds_and_survives_saving(kind, tmp_path):
    frame, plain = frame_of(kind), COMMON.assign(k=CODES)
    fit, wanted = (fr.lda("k ~ x", each).fit() for each in (frame, plain))
    assert_close(fit.predict(), wanted.predict())
    fit, wanted = (fr.ols("amount ~ x", each).fit() for each in (frame, plain))
    for folds in ("k", frame["k"], frame["k"].array, frame["k"].tolist()):
        assert_close(fit.cross_validate(folds).metrics, wanted.cross_validate("k").metrics)
    fit = fr.ols("amount ~ C(k)", frame).fit()
    fit.save(tmp_path / "model.json")
    loaded = fr.load(tmp_path / "model.json")
    assert_close(loaded.predict([{"k": value} for value in frame["k"]]), fit.predict())
    assert_close(loaded.predict({"k": frame["k"][0]}), fit.predict()[:1])


@pytest.mark.parametrize("kind", [*TYPES, *NOT_IN_ARROW])
def test_the_metrics_find_a_fits_classes_in_the_column(kind):
    frame = frame_of(kind)
    fit = fr.lda("k ~ x", frame).fit()
    for actual in (frame["k"], frame["k"].to_numpy()):
        assert_close(fr.metrics.accuracy(actual, fit.predict_class()), fit.metrics["accuracy"])
        assert_close(fr.metrics.auc(actual, fit.predict()), fit.metrics["auc"])


def test_dates_are_scored_against_their_midnights():
    assert fr.metrics.accuracy(pd.to_datetime(DAYS).as_unit("ns").to_numpy(), DAYS) == 1


def test_a_dict_may_hold_any_object_that_the_formula_does_not_use():
    fit = fr.ols("amount ~ x", DATA).fit()
    assert_close(fit.predict({"x": DATA["x"], "note": object()}), fit.predict())
