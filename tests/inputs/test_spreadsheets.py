"""Totals, units, respelt dates and merged cells: the cause is named, and the remedy works."""

import re
from datetime import date

import numpy as np
import pandas as pd
import pytest
from every_model import quietly
from numpy.testing import assert_allclose
from sources import CHUNKED, IN_MEMORY, Counting, cut

import formreg as fr

RNG = np.random.default_rng(5)
DAYS = pd.date_range("2023-01-08", periods=10)
CLEAN = pd.DataFrame(
    {
        "clinic": np.repeat(["east", "hill", "lake", "north", "south", "west"], 10),
        "day": np.tile(DAYS.strftime("%Y-%m-%d"), 6),
        "t": np.tile(np.arange(10), 6),
        "x": RNG.normal(12, 6, 60).round(1),
        "y": RNG.poisson(np.repeat([14, 20, 26, 17, 30, 22], 10)),
    }
)
USES = {
    "factor": lambda data, k: fr.ols(f"y ~ x + C({k})", data).fit(),
    "counts": lambda data, k: fr.poisson(f"y ~ x + i({k})", data).fit(),
    "penalty": lambda data, k: fr.ridge(f"y ~ x + C({k})", data).fit(alpha=0.1),
    "random": lambda data, k: fr.mixedlm(f"y ~ x + (1 | {k})", data).fit(),
    "absorbed": lambda data, k: fr.feols(f"y ~ x | {k}", data).fit(),
    "clusters": lambda data, k: fr.ols("y ~ x", data).fit(cov_type="cluster", groups=k),
    "strata": lambda data, k: fr.ols("y ~ x", data).fit(cov_type="survey", cov_kwds={"strata": k}),
    "panel": lambda data, k: fr.ols("y ~ x", data).fit(cov_type="HAC", cov_kwds={"panel": k}),
}
each_use = pytest.mark.parametrize("use", USES.values(), ids=USES)
SOURCES = IN_MEMORY | CHUNKED
each_source = pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)


def refusal(call, *arguments):
    with pytest.raises(fr.DataError) as caught:
        call(*arguments)
    return str(caught.value)


def advised(pattern, message, df):
    """Run the code that a message recommends."""
    return eval(re.search(pattern, message)[1], {"pd": pd, "df": df})


def with_sums(by, label, data=CLEAN):
    sums = CLEAN.groupby(by, as_index=False).agg({"y": "sum", "x": "mean"})
    return pd.concat([data, sums.assign(clinic=label)], ignore_index=True)


def with_total(label="Total", data=CLEAN, y=None):
    row = {"clinic": [label], "x": 12.0, "y": CLEAN["y"].sum() if y is None else y}
    return pd.concat([data, pd.DataFrame(row)], ignore_index=True)


SUBTOTALS = with_sums("clinic", lambda sums: sums["clinic"].str.title() + " total")
TOTALS = {
    **{label: with_total(label) for label in ("Total", "GRAND TOTAL:", "All", "All clinics")},
    "subtotals": with_sums("clinic", "Subtotal"),
    "named subtotals": SUBTOTALS,
    "one subtotal": SUBTOTALS[:61],
    "subtotals and total": with_total("Grand Total", SUBTOTALS),
    "under one label": with_total("Total", with_sums("clinic", "Total")),
    "each day": with_sums("day", "All"),
    "of dropped rows": with_total(data=CLEAN.assign(x=CLEAN["x"].mask(CLEAN["t"] == 0))),
    "rounded": with_total(y=CLEAN["y"].sum() + 1),
    "mean": with_total("All", y=CLEAN["y"].mean()),
}


@each_use
@pytest.mark.parametrize("case", TOTALS)
def test_rows_of_totals_are_refused_and_the_advice_drops_just_those(use, case):
    message = refusal(quietly, use, TOTALS[case], "clinic")
    assert list(advised(r"Keep (.*\])\.", message, TOTALS[case]).index) == list(CLEAN.index)


@each_source
@pytest.mark.parametrize("use", ["factor", "random", "clusters"])
def test_totals_are_refused_in_every_source(source, use, tmp_path):
    data = source(SUBTOTALS[["clinic", "x", "y"]], tmp_path)
    assert "'North total'" in refusal(USES[use], data, "clinic")


@each_source
def test_a_total_is_found_though_the_fit_does_not_use_its_label(source, tmp_path):
    data = source(with_total()[["clinic", "x", "y"]], tmp_path)
    assert "clinic has rows of totals" in refusal(fr.ols("y ~ x", data).fit)


def test_the_margin_of_a_table_of_counts_is_refused():
    table = pd.crosstab(CLEAN["clinic"], CLEAN["x"] > 12, margins=True).iloc[:, :2]
    cells = table.rename_axis(columns="high").stack().reset_index(name="n")
    assert "'All'" in refusal(fr.logit("high ~ clinic", cells, freq_weights="n").fit)


@pytest.mark.parametrize(
    ("terms", "data", "text"),
    [
        ("x + clinic", with_total(y=500), "label 'Total', as a row of totals"),
        ("x + clinic", with_sums("day", "All")[3:], "label 'All', as a row of totals"),
        ("x", with_total().drop(columns="clinic"), "sum of all the others"),
    ],
)
def test_a_likely_total_is_only_warned_of(terms, data, text):
    with pytest.warns(fr.DataWarning, match=text):
        assert fr.ols(f"y ~ {terms}", data).fit().nobs == len(data)


@each_use
@pytest.mark.parametrize("label", ["Total", "All", "Total Care", "All Saints"])
def test_a_level_that_only_has_such_a_name_is_fitted(use, label):
    named = CLEAN.replace({"clinic": {"east": label}})
    found, expected = (quietly(use, data, "clinic") for data in (named, CLEAN))
    assert_allclose(found.fittedvalues, expected.fittedvalues)
    assert "totals" not in str(found.summary())


def test_as_many_events_under_such_a_name_as_under_the_others_are_no_total():
    data = {"surgery": ["total"] * 10 + ["partial"] * 30, "y": [1, 0] * 10 + [0] * 20}
    assert fr.logit("y ~ surgery", data).fit().nobs == 40


def test_clean_labels_take_no_further_pass():
    source = Counting(cut(CLEAN))
    fr.ols("y ~ x + clinic + C(day)", source).fit()
    assert source.passes == 2


@pytest.mark.parametrize(
    "form",
    [
        "{} °C",
        "{}°",
        "{}kg",
        "{} mg/dL",
        "{} m²",
        "{} µg/m³",
        "{} km/h",
        "{} mm Hg",
        "{} kg/m2",
        "{}%",
        "{} ‰",
        "€{}",
        "R$ {}",
        "{} zł",
        "CHF {}",
        "₩{}",
        "{} years old",
        "{} per 1000",
    ],
)
@pytest.mark.parametrize("rows", [12, 60])
def test_numbers_with_a_unit_are_refused_and_the_advice_converts_them(form, rows):
    data = CLEAN[:rows].assign(x=CLEAN["x"].map(form.format))
    message = refusal(fr.ols("y ~ x", data).fit)
    assert "mostly numbers" in message
    assert_allclose(advised(r"Convert it with (.*\))\. If", message, data), CLEAN["x"][:rows])


def test_whole_degrees_are_numbers_too():
    data = CLEAN.assign(x=[f"{n % 15} °C" for n in range(60)])
    assert "mostly numbers" in refusal(fr.ols("y ~ x", data).fit)


def test_mixed_units_are_not_just_to_be_stripped():
    data = CLEAN.assign(x=CLEAN["x"].astype(str) + np.resize([" mg/dL", " mmol/L"], 60))
    assert "several units" in refusal(fr.ols("y ~ x", data).fit)


@pytest.mark.parametrize(
    "labels",
    [["5 mg/kg", "10 mg/kg", "20 mg/kg"], [f"{n:02} {'x' * n} county" for n in range(1, 26)]],
)
def test_doses_and_numbered_names_stay_factors(labels):
    assert len(fr.ols("y ~ k", CLEAN.assign(k=np.resize(labels, 60))).fit().params) == len(labels)


def respelt(form, first="%Y-%m-%d"):
    days = pd.to_datetime(CLEAN["day"])
    later = days.dt.strftime(form) if form else days.astype(object)
    return CLEAN.assign(day=[*days.dt.strftime(first)[:30], *later[30:]])


@pytest.mark.parametrize(
    "form",
    [
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d.%m.%Y",
        "%Y/%m/%d",
        "%Y%m%d",
        "%d-%b-%y",
        "%B %d, %Y",
        "%m/%d/%y",
        "%Y-%m-%d 00:00:00",
        "%Y-%m-%dT00:00",
        None,
    ],
)
def test_a_date_in_two_spellings_is_refused_and_the_advice_joins_them(form):
    data = respelt(form)
    message = refusal(USES["absorbed"], data, "day")
    joined = advised("(.*)", "df['day']" + re.search(r"with (\.map.*)\.$", message)[1], data)
    assert list(joined) == list(pd.to_datetime(CLEAN["day"]))


@each_use
def test_respelt_dates_are_refused_in_every_use(use):
    assert "same date" in refusal(use, respelt("%d/%m/%Y"), "day")


@each_source
def test_respelt_dates_are_refused_in_every_source(source, tmp_path):
    assert "same date" in refusal(USES["factor"], source(respelt("%d/%m/%Y"), tmp_path), "day")


def fit_of_labels(*labels):
    return USES["factor"](CLEAN.assign(k=np.resize(np.array(labels, object), 60)), "k")


@pytest.mark.parametrize(
    "labels",
    [
        ("2023-01", "Jan 2023"),
        ("14/01/2023", "01/14/2023"),
        ("1/14/2023", "01/14/2023"),
        (date(2023, 1, 2), "2 Jan 2023"),
    ],
)
def test_months_and_mixed_orders_count_too(labels):
    assert "same date" in refusal(fit_of_labels, *labels)


@pytest.mark.parametrize("labels", [("2023-02-01", "01/02/2023"), ("1.2.10", "1.02.10")])
def test_labels_that_may_be_one_date_are_only_warned_of(labels):
    with pytest.warns(fr.DataWarning, match="may spell the same date"):
        assert len(fit_of_labels(*labels).params) == 3


@pytest.mark.parametrize(
    "labels",
    [
        ("01/02/2023", "02/01/2023"),
        ("2023-01-02", "01/02/2023", "14/02/2023"),
        ("2023-01-02 10:00", "2023-01-02 11:00", "2023-01-02"),
        ("1-2", "10-12", "site 12", "May 1", "1 May"),
    ],
)
def test_other_dates_stay_apart_in_silence(labels):
    assert len(fit_of_labels(*labels).params) == len(labels) + 1


def merged(empty=None, data=CLEAN):
    return data.assign(clinic=data["clinic"].mask(data["clinic"].duplicated(), empty))


@each_use
@pytest.mark.parametrize(
    "data",
    [merged(), merged(""), merged(np.nan, CLEAN.assign(clinic=CLEAN.index // 10))],
    ids=["missing", "blank", "numbers"],
)
def test_labels_on_first_rows_only_are_refused_and_the_advice_fills_them(use, data):
    message = refusal(use, data, "clinic")
    assert "missing" in message
    filled = advised(r"fill it with (.*?\(\))", message, data.replace("", None))
    assert list(pd.factorize(filled)[0]) == list(CLEAN.index // 10)


@each_source
def test_merged_cells_are_refused_in_every_source(source, tmp_path):
    data = source(merged(None, CLEAN.astype({"clinic": object})), tmp_path)
    assert "merged cells" in refusal(USES["factor"], data, "clinic")


def test_merged_labels_that_recur_are_warned_of():
    data = CLEAN.assign(arm=merged()["clinic"].str.len().map({4: "short", 5: "long"}))
    with pytest.warns(fr.DataWarning, match=r"Dropped 54 of 60.*df\['arm'\]\.ffill"):
        assert fr.ols("y ~ arm", data).fit().nobs == 6


def test_a_row_for_each_level_is_fitted_above_empty_rows():
    table = pd.DataFrame({"k": ["a", "b", None, None], "y": [3, 9, None, None]})
    assert_allclose(np.exp(quietly(fr.poisson("y ~ k", table).fit).params), [3, 3])


@pytest.mark.parametrize(
    "model",
    [
        lambda data: fr.logit("I(t > 0) ~ x", data),
        lambda data: fr.feols("y ~ x | clinic", data),
        lambda data: fr.mixedlm("y ~ x + (1 | clinic)", data),
    ],
)
def test_a_refusal_of_the_rows_that_are_left_names_those_dropped(model):
    message = refusal(model(CLEAN.assign(x=CLEAN["x"].where(CLEAN["t"] == 0))).fit)
    assert message.count("Dropped 54 of 60 rows with missing values (x: 54)") == 1


@pytest.mark.parametrize("how", ["missing", "subset"])
def test_an_unused_label_of_a_total_is_found_though_a_row_is_left_out(how):
    data = with_total()
    others = data.index != 3
    model = fr.ols("y ~ x", data, subset=others)
    if how == "missing":
        model = fr.ols("y ~ x", data.assign(x=data["x"].where(others)))
    assert "clinic has rows of totals" in refusal(quietly, model.fit)
    assert fr.ols("y ~ x", data, subset=data["clinic"] != "Total").fit().nobs == 60


@pytest.mark.parametrize(
    "means",
    [
        {"Partial": [3] * 40, "Total": [6] * 20},
        {"none": [1] * 9, "A": [3] * 9, "B": [3] * 9, "both": [7] * 9},
    ],
)
def test_a_real_level_as_large_as_the_others_together_is_no_total(means):
    labels = [label for label, own in means.items() for _ in own]
    draws = np.random.default_rng(0).poisson(np.concatenate([*means.values()]), (400, len(labels)))
    own = np.equal(labels, labels[-1])
    equal = draws[draws[:, own].sum(axis=1) == draws[:, ~own].sum(axis=1)]
    assert len(equal)
    for y in (*equal, *draws[:10]):
        assert "totals" not in str(fr.ols("y ~ g", {"g": labels, "y": y}).fit().summary())


@pytest.mark.parametrize("order", [["year", "sex"], ["sex", "year"]])
def test_small_totals_of_two_rows_each_are_refused(order):
    wide = pd.DataFrame(np.random.default_rng(0).poisson(3, (20, 2)), columns=["F", "M"])
    wide = wide.assign(Total=wide.sum(axis=1)).rename_axis(index="year", columns="sex")
    data = wide.stack().reset_index(name="y").sort_values(order)
    assert "rows of totals" in refusal(fr.ols("y ~ sex", data).fit)


RANKS = ["1st", "2nd", "3rd", *(f"{n}th" for n in range(4, 21)), "21st", "22nd"]


@pytest.mark.parametrize(
    "labels",
    [
        [f"{n}{letter}" for n in range(1, 7) for letter in "ABC"],
        [f"{n}{arm}" for n in range(1, 9) for arm in "pq"],
        [f"{n}{arm}" for n in range(1, 23) for arm in "pq"],
        ["K", *RANKS[:12]],
        [f"{rank} Precinct" for rank in RANKS],
        [f"{rank} Street" for rank in RANKS[3:18]],
    ],
)
def test_ranks_and_lettered_numbers_stay_factors(labels):
    assert len(fr.ols("y ~ k", CLEAN.assign(k=np.resize(labels, 60))).fit().params) == len(labels)


@pytest.mark.parametrize("form", ["{}g", "{} m", "{} kg", "{}.5 mg"])
def test_whole_numbers_with_a_short_unit_are_refused(form):
    data = CLEAN.assign(x=[form.format(n % 15) for n in range(60)])
    assert "mostly numbers" in refusal(fr.ols("y ~ x", data).fit)
