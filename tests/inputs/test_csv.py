"""A table as people save it, read with plain `pd.read_csv`: the clean fit, or the remedy."""

import io

import pandas as pd
import pytest
from every_model import assert_same_fit, every_classifier, every_model, every_route, survey

import formreg as fr

TERMS = "x + size + group"
DATA = survey()
CSV = DATA.to_csv(index=False)
HEADER = CSV.splitlines()[0]


def read(text):
    return pd.read_csv(io.BytesIO(text.encode()))


def first_rows(name, value):
    return DATA.assign(**{name: [value] * 3 + list(DATA[name][3:])}).to_csv(index=False)


@every_model
@pytest.mark.parametrize(
    "text",
    ["\ufeff" + CSV, CSV.replace("\n", "\r\n\r\n"), DATA.to_csv(), DATA.to_csv(quoting=1)],
    ids=["byte order mark", "blank lines", "index", "quotes"],
)
def test_harmless_habits_give_the_clean_fit(kind, text):
    assert_same_fit(kind.fit(TERMS, read(text)), kind.fit(TERMS, DATA))


@every_model
@pytest.mark.parametrize("name", ["x", "group"])
def test_blank_cells_lose_their_rows(kind, name):
    with pytest.warns(fr.DataWarning, match=f"{name}: 3"):
        assert_same_fit(kind.fit(TERMS, read(first_rows(name, ""))), kind.fit(TERMS, DATA[3:]))


SPOILED = {
    "sep=';'": DATA.to_csv(index=False, sep=";"),
    "sep=';', and decimal=','": DATA.assign(x=DATA.x + 0.001).to_csv(sep=";", decimal=","),
    r"sep='\\t'": DATA.to_csv(index=False, sep="\t"),
    "'Scores'.*skiprows=": "Scores\n" + CSV,
    "'Survey'.*skiprows=": "Survey,,,,,,,\n" + CSV,
    "'Survey'.*title.*skiprows=": "Survey, second wave\n" + CSV,
    "Did you mean '[A-Z]+'": CSV.replace(HEADER, HEADER.upper()),
    "Did you mean ' [a-z]+'": CSV.replace(",", ", "),
    "text.*decimal=','": DATA.to_csv(index=False, decimal=","),
    r"'size'.*'-'.*to_numeric": first_rows("size", "-"),
    r"'size'.*thousands='\.'": first_rows("size", "1.234.567"),
    "'(x|score)'.*header": CSV + CSV,
}


@every_route
@pytest.mark.parametrize("remedy", SPOILED)
def test_a_misread_file_is_answered_with_the_remedy(kind, remedy):
    with pytest.raises(fr.FormregError, match=remedy):
        kind.fit(TERMS, read(SPOILED[remedy]))


@every_classifier
def test_a_repeated_header_is_seen_in_columns_of_labels(kind):
    with pytest.raises(fr.DataError, match=f"'group', '{kind.response}'.*header"):
        kind.fit("group", read(CSV + CSV))


def test_a_column_may_hold_its_own_name_as_a_common_label():
    data = DATA.assign(group=DATA.group.replace("west", "group"))
    data["grade"] = DATA.grade.mask(data.group == "group", "grade")
    assert "group[T.north]" in fr.mnlogit("grade ~ group", data).exog_names


@every_model
def test_a_row_of_totals_is_named(kind):
    data = read(first_rows("group", "Total"))[2:]
    with pytest.warns(fr.FormregWarning) as caught:
        kind.fit(TERMS, data)
    assert any("group has the label 'Total'" in str(warning.message) for warning in caught)
