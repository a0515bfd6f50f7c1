"""The unit and zone of a time, and the width of a float, change no prediction."""

import datetime as dt

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from model_table import rows
from numpy.testing import assert_allclose
from sources import as_function

import formreg as fr

DATA = rows(120).reset_index(drop=True)
WHEN = pd.Series(pd.date_range("2020-10-25", periods=120, freq="7h"))
DOSES = np.array([0.1, 0.2, 0.3])[DATA["copies"] - 1]


def reloaded(fit, folder):
    fit.save(folder / "model.json")
    return fr.load(folder / "model.json")


ZONES = ["America/New_York", dt.timezone(dt.timedelta(hours=-3.5))]
ZONES += ["dateutil/Europe/Paris"] * (pd.__version__ >= "3")  # pandas 2.2.0 itself can fail on it


@pytest.mark.parametrize("zone", ZONES)
@pytest.mark.parametrize("term", ["t.dt.hour", "C(t.dt.date)", "I(t > '2020-11-05')"])
def test_new_times_are_read_in_the_fitted_zone(zone, term, tmp_path):
    data = DATA.assign(t=WHEN.dt.tz_localize("UTC").dt.tz_convert(zone))
    fit = fr.ols(f"amount ~ {term}", data).fit()
    moved = data.assign(t=data["t"].dt.tz_convert("Asia/Tokyo"))
    for model in (fit, reloaded(fit, tmp_path)):
        assert_allclose(model.predict(moved), fit.predict())
        assert_allclose(model.predict(moved.iloc[3]), fit.predict()[3])


def test_times_with_and_without_a_zone_warn():
    fit = fr.ols("amount ~ t.dt.hour", DATA.assign(t=WHEN)).fit()
    with pytest.warns(fr.DataWarning, match="'t'.*zone"):
        assert_allclose(fit.predict({"t": WHEN.dt.tz_localize("Asia/Tokyo")}), fit.predict())


def test_chunks_in_several_zones_are_read_in_utc():
    data = DATA.assign(t=WHEN.dt.tz_localize("UTC"))
    chunks = [data[:50].assign(t=data["t"].dt.tz_convert("Asia/Tokyo")), data[50:]]
    with pytest.warns(fr.DataWarning, match="read in UTC"):
        fit = fr.ols("amount ~ center(t.dt.hour)", as_function(chunks)).fit()
    assert_allclose(fit.params, fr.ols("amount ~ center(t.dt.hour)", data).fit().params)


@pytest.mark.parametrize("term", ["pd.to_numeric(t)", "center(t.astype(int))"])
@pytest.mark.parametrize("values", [WHEN, WHEN - WHEN[0]], ids=["instants", "durations"])
def test_a_count_keeps_the_fitted_unit(term, values, tmp_path):
    coarse, fine = (DATA.assign(t=values.dt.as_unit(unit)) for unit in ("s", "us"))
    for data in (coarse, as_function([coarse[:50], fine[50:]])):
        with pytest.warns(fr.DataWarning, match="counts 't' in the unit"):
            fit = fr.ols(f"amount ~ {term}", data).fit()
        wanted = np.polyval(np.polyfit(DATA.index, DATA["amount"], 1), DATA.index)
        assert_allclose(fit.predict(coarse), wanted, atol=1e-8)
        assert_allclose(reloaded(fit, tmp_path).predict(fine), wanted, atol=1e-8)


def test_a_date_and_its_midnight_are_one_level():
    days = pd.to_datetime(DATA["copies"], unit="D")
    instants, dates = DATA.assign(t=days), DATA.assign(t=days.dt.date)
    for data, other in ((instants, dates), (dates, instants)):
        fit = fr.ols("amount ~ C(t, Treatment(day))", data, env={"day": other["t"][0]}).fit()
        assert_allclose(fit.predict(other), fit.predict())


def test_a_users_function_gets_dates_as_dates():
    data, holidays = DATA.assign(t=WHEN.dt.date), {dt.date(2020, 11, 1)}
    env = {"holiday": lambda day: day in holidays}
    found = fr.ols("amount ~ t.apply(holiday)", data, env=env).exog[:, 1]
    assert list(found) == list(data["t"].isin(holidays))


@pytest.mark.parametrize(
    "term",
    [
        "C(d, Treatment(0.2))",
        "I(d >= 0.3)",
        "np.floor(d * 10)",
        "pd.cut(d, [0, 0.1, 0.2, 1])",
        "d.map({0.1: 1, 0.2: 5, 0.3: 2})",
        "np.where(d.isin([0.2]), x, 0)",
    ],
)
def test_float32_falls_on_the_same_side_as_float64(term):
    wide, narrow = DATA.assign(d=DOSES), DATA.assign(d=np.float32(DOSES))
    fit, wanted = (fr.ols(f"amount ~ {term}", data).fit() for data in (narrow, wide))
    pd.testing.assert_series_equal(fit.params, wanted.params)
    for new in (wide, narrow.astype({"d": float}), narrow.to_dict("records")):
        assert_allclose(fit.predict(new), wanted.predict())
    assert_allclose(wanted.predict(narrow), wanted.predict())


def test_a_threshold_that_was_taken_from_a_float32_column():
    data = DATA.assign(d=np.float32(DOSES))
    model = fr.ols("amount ~ I(d >= top)", data, env={"top": float(data["d"].max())})
    assert list(model.exog[:, 1]) == list(DOSES == 0.3)


def test_a_model_of_format_1_still_widens_float32():
    data = DATA.assign(d=np.float32(DOSES))
    fit = fr.ols("amount ~ C(np.log(d))", data.astype({"d": float})).fit()
    restore, (document, *others) = fit.__reduce__()
    document["design"]["forms"] = None
    assert_allclose(restore(document, *others).predict(data), fit.predict())


@pytest.mark.parametrize("years", [(1500, 2000, 9999), (1990, 2000, 2010)])
def test_int96_times_of_any_year(years, tmp_path):
    data = DATA.assign(year=np.array(years)[DATA["copies"] - 1])
    table = pa.table({"y": data["amount"], "t": [dt.datetime(year, 2, 3) for year in data["year"]]})
    pq.write_table(table, tmp_path / "rows", use_deprecated_int96_timestamps=True)
    fit = fr.ols("y ~ t.dt.year", tmp_path).fit()
    assert_allclose(fit.params, fr.ols("amount ~ year", data).fit().params)
