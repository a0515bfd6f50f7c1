from importlib import resources

import pandas as pd
import pytest
import statsmodels.api as sm

import formreg as fr


def test_the_names():
    names = """anes96 castle cbpp cigarettes depression doctors grunfeld guns infert longley lung
        mgus nhanes nhefs owls penguins randhie sleepstudy statecrime wine"""
    assert fr.datasets.names() == names.split()


@pytest.mark.parametrize("name", ["anes96", "grunfeld", "longley", "statecrime"])
def test_a_table_equals_statsmodels_copy(name):
    ours, theirs = fr.datasets.load(name), getattr(sm.datasets, name).load_pandas().data
    ours = ours.set_index("state") if name == "statecrime" else ours
    pd.testing.assert_frame_equal(
        ours, theirs, check_dtype=False, check_like=True, rtol=1e-15, atol=0
    )


def test_penguins_is_the_whole_palmerpenguins_table():
    penguins = fr.datasets.load("penguins")
    measures = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]
    assert list(penguins.columns) == ["species", "island", *measures, "sex", "year"]
    assert dict(penguins["species"].value_counts()) == {
        "Adelie": 152,
        "Gentoo": 124,
        "Chinstrap": 68,
    }
    assert penguins.isna().sum().tolist() == [0, 0, 2, 2, 2, 2, 11, 0]
    assert penguins[measures].mean().round(2).tolist() == [43.92, 17.15, 200.92, 4201.75]


@pytest.mark.parametrize("name", fr.datasets.names())
def test_the_readme_gives_the_licence_and_every_column(name):
    readme = resources.files("formreg.datasets").joinpath("README.md").read_text(encoding="utf-8")
    section = readme.split(f"## {name}\n")[1].split("\n## ")[0]
    assert any(terms in section for terms in ("CC0", "Public domain", "licence is"))
    assert [c for c in fr.datasets.load(name) if f"`{c}`" not in section] == []


def test_each_load_is_a_fresh_copy():
    fr.datasets.load("longley").pop("GNP")
    assert "GNP" in fr.datasets.load("longley")


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(fr.FormregError, match=r"'anes96', 'castle'.*not 'iris'"):
        fr.datasets.load("iris")
