"""The baseline table, against pandas and cells that are written out."""

import datetime
from itertools import combinations

import docx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import formreg as fr

LUNG = fr.datasets.load("lung")


def cells(data, *arguments, **options):
    return fr.describe(pd.DataFrame(data), *arguments, **options).tables[0].data


def test_the_common_case():
    columns = ["age", "weight_loss", "ecog", "died"]
    data = LUNG.astype({"ecog": "category"})
    assert cells(data, columns, by="sex", median="weight_loss") == [
        [
            "Characteristic",
            "Overall (n = 228)",
            "sex: female (n = 90)",
            "sex: male (n = 138)",
            "SMD",
        ],
        ["age, mean (SD)", "62.4 (9.1)", "61.1 (8.8)", "63.3 (9.1)", "0.25"],
        [
            "weight_loss, median (IQR)",
            "7.0 (0.0 to 15.8)",
            "4.0 (0.0 to 11.0)",
            "8.0 (0.8 to 18.5)",
            "0.26",
        ],
        ["  Missing", "14", "4", "10", ""],
        ["ecog, n (%)", "", "", "", "0.16"],
        ["  0", "63 (27.8)", "27 (30.0)", "36 (26.3)", ""],
        ["  1", "113 (49.8)", "42 (46.7)", "71 (51.8)", ""],
        ["  2", "50 (22.0)", "21 (23.3)", "29 (21.2)", ""],
        ["  3", "1 (0.4)", "0 (0.0)", "1 (0.7)", ""],
        ["  Missing", "1", "0", "1", ""],
        ["died, n (%)", "165 (72.4)", "53 (58.9)", "112 (81.2)", "0.50"],
    ]


def test_the_numbers_are_those_of_pandas_in_any_row_order():
    data = fr.datasets.load("penguins")
    table = fr.describe(data.sample(frac=1, random_state=0), by="species")
    found = table.tidy().query("group != 'Overall'").set_index("variable")
    mass = data.groupby("species")["body_mass_g"].describe()
    ours, theirs = (
        ["n", "mean", "sd", "q1", "median", "q3"],
        ["count", "mean", "std", "25%", "50%", "75%"],
    )
    assert_allclose(found.loc["body_mass_g", ours], mass[theirs])
    pairs = combinations(mass[["mean", "std"]].to_numpy(), 2)
    smd = np.mean([abs(a - b) / np.sqrt((s**2 + t**2) / 2) for (a, s), (b, t) in pairs])
    assert_allclose(found.loc["body_mass_g", "smd"], smd)
    shares = pd.crosstab(data["sex"], data["species"], normalize="columns")
    assert_allclose(found.loc["sex", "percent"], 100 * shares.to_numpy().ravel())
    assert isinstance(table, fr.Summary) and str(table) == str(fr.describe(data, by="species"))
    assert "∞" in str(table) and "no value in common" in table.notes[-1]


def test_weights_change_all_but_the_counts():
    data = LUNG[["age", "died", "sex"]].assign(w=np.arange(len(LUNG)) % 4)
    found, scaled = (
        fr.describe(data.assign(w=data["w"] * k), by="sex", weights="w") for k in (1, 1e-3)
    )
    repeated = fr.describe(data.loc[data.index.repeat(data["w"])], ["age", "died"], by="sex").tidy()
    assert_allclose(found.tidy()[["mean", "percent"]], repeated[["mean", "percent"]])
    assert_allclose(found.tidy()["median"], repeated["median"], atol=1)
    pd.testing.assert_frame_equal(found.tidy(), scaled.tidy())
    assert found.tidy()["n"][0] == 171 and "Counts are unweighted" in str(found)


@pytest.mark.parametrize("dtype", [bool, int, float, "boolean", "Int8", object])
def test_yes_or_no_has_one_row(dtype):
    data = {"x": pd.Series([True, False, False, True, True]).astype(dtype)}
    assert cells(data)[1:] == [["x, n (%)", "3 (60)"]]
    assert cells({"x": data["x"][1:3]})[1:] == [["x, n (%)", "0 (0)"]]


@pytest.mark.parametrize(("ordered", "levels"), [(True, "low mid top"), (False, "low top")])
def test_only_a_scale_keeps_its_unused_levels(ordered, levels):
    data = {"x": pd.Categorical(["top", "low", "low"], ["low", "mid", "top"], ordered)}
    assert [row[0].strip() for row in cells(data)[2:]] == levels.split()


@pytest.mark.parametrize(
    ("values", "mean", "median"),
    [
        ([0.0011, 0.0023, 0.0035], "0.0023 (0.0012)", "0.0023 (0.0017 to 0.0029)"),
        ([10, 30, 50], "30.0 (20.0)", "30 (20 to 40)"),
        ([21000, 33000, 45000], "33,000 (12,000)", "33,000 (27,000 to 39,000)"),
        ([2001, 2003, 2005], "2003.0 (2.0)", "2003 (2002 to 2004)"),
        ([-2.02, -0.01, 2], "0.0 (2.0)", "0.0 (-1.0 to 1.0)"),
        ([1e-9, 2e-9, 3e-9], "2.00e-09 (1.00e-09)", "2.00e-09 (1.50e-09 to 2.50e-09)"),
        ([2.5], "2.5 (—)", "2.5 (2.5 to 2.5)"),
        ([np.nan], "—", "—"),
    ],
)
def test_decimals_suit_the_variable(values, mean, median):
    assert (cells({"x": values})[1][1], cells({"x": values}, median="x")[1][1]) == (mean, median)


def test_only_none_is_0_percent():
    rows = cells({"x": ["a"] + ["b"] * 9999})
    assert [row[1] for row in rows[2:]] == ["1 (<0.1)", "9,999 (>99.9)"]


def test_identifiers_text_and_dates_are_left_out_or_refused():
    data = pd.DataFrame({"row": range(40), "patientId": np.arange(40) // 2 * 7, "covid": 1})
    data["note"], data["seen"] = [f"n{i}" for i in range(40)], pd.date_range("2020", periods=40)
    data["wait"], data["wave"] = pd.to_timedelta(range(40), "h"), datetime.date(2020, 1, 1)
    with pytest.warns(fr.DataWarning, match="'row'.*'patientId'.*'note'.*'seen' .40 dates"):
        rows = cells(data)
    assert rows[1:] == [
        ["covid, n (%)", "40 (100)"],
        ["wait, days, mean (SD)", "0.81 (0.49)"],
        ["wave, n (%)", ""],
        ["  2020-01-01", "40 (100)"],
    ]
    assert cells(data, "row")[1] == ["row, mean (SD)", "19.5 (11.7)"]
    for name in ("note", "seen"):
        with pytest.raises(fr.DataError, match=f"cannot summarise '{name}'"):
            cells(data, name)


def test_missing_and_empty_groups():
    arm = pd.Categorical(["a", "a", "b", "b", "c", None], ["none", "c", "b", "a"], ordered=True)
    table = fr.describe({"arm": arm, "x": [2, 4, 6, 8, np.nan, 10]}, by="arm")
    assert table.tables[0].data == [
        [
            "Characteristic",
            "Overall (n = 6)",
            "arm: c (n = 1)",
            "arm: b (n = 2)",
            "arm: a (n = 2)",
            "SMD",
        ],
        ["x, mean (SD)", "6.0 (3.2)", "—", "7.0 (1.4)", "3.0 (1.4)", "2.83"],
        ["  Missing", "1", "1", "0", "0", ""],
    ]
    assert "Overall includes 1 with no value of arm." in table.notes


def test_renaming():
    data = {"a": ["x", "y"], "b": ["x", "Missing"], "c": [None, "Missing"]}
    rename = {"a": "A", "x": "Ex", "b: x": "Own", "Overall": "All", "Baseline characteristics": "T"}
    table = fr.describe(data, rename=rename)
    assert (table.title, table.tables[0].data[0][1]) == ("T", "All (n = 2)")
    labels = [row[0].strip().removesuffix(", n (%)") for row in table.tables[0].data[1:]]
    assert labels == ["A", "Ex", "y", "b", "Missing", "Own", "c", "Missing", "No value"]


def test_text_stays_text_in_every_format(tmp_path):
    odd = "<b>50% & $x_1$ | {0}"
    table = fr.describe({"=1+1": [odd, odd, ""], "g": [odd, "b", "b"]}, by="g")
    assert "<b>" not in table.as_html() + table.as_markdown()
    assert r"50\% \& \$x\_1\$" in table.as_latex() and "\n'=1+1" in table.as_csv().replace('"', "")
    table.save(tmp_path / "table.docx")
    [saved] = docx.Document(tmp_path / "table.docx").tables
    assert [cell.text.strip() for cell in saved.columns[0].cells][-2:] == ["(blank)", odd]
    assert [cell.text for cell in saved.rows[-1].cells][1:4] == ["2 (67)", "1 (100)", "1 (50)"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"columns": ["agee"]}, "Did you mean 'age'"),
        ({"columns": []}, "no column to describe"),
        ({"by": "days"}, "pd.cut"),
        ({"by": ["sex", "ecog"]}, "one column"),
        ({"median": ["sex"]}, "no median"),
        ({"columns": ["age"], "median": ["days"]}, "not among the columns"),
        ({"weights": "ecog"}, "missing in 1 row"),
        ({"weights": -np.ones(228)}, "not be negative"),
        ({"rename": {"agee": "Age"}}, "agee"),
        ({"data": LUNG[:0]}, "no rows"),
        ({"data": LUNG.assign(age=np.inf)}, "infinite"),
        ({"data": lambda: iter([LUNG])}, "in memory"),
    ],
)
def test_refusals(options, cause):
    with pytest.raises(fr.FormregError, match=cause):
        fr.describe(**{"data": LUNG} | options)
