"""Saving replaces an earlier file of its own kind, and no other."""

import zipfile

import pandas as pd
import pytest
from model_table import rows

import formreg as fr

SUFFIXES = [".txt", ".csv", ".html", ".tex", ".md", ".docx"]
OTHERS = [
    b"x,y\n1,2\n",
    b"x,y\r\n1,2\r\n",
    b"x  y\n1  2\n",
    b'{"x": [1, 2]}',
    b"PAR1\xff\x00",
    b"Notes\n-----\nWhat we found.\n",
    b"# Paper\n\n| a | b |\n| :- | -: |\n",
    b"\\documentclass{article}\n\\begin{table}[htbp]\n",
    b"<!DOCTYPE html>\n<html><body>Home</body></html>\n",
    b"Response  Age  Sex\n1  30  F\n",
    b"id    age\n---------\n1     30\n",
    b"Notes\n\n---\nkeep me",
    b"| a | b |\n| :- | -: |\n| 1 | 2 |\n\nMy notes.\n",
    b"\\begin{table}[htbp]\nMine\n\\end{table}\n",
    b"a,b\n1,2\n3,4\r\n",
    b'a,b\n1,2\n3,"x, y"\r\n',
    b'"a","b"\r\n"1","2"\r\n',
]


@pytest.fixture(scope="module")
def fit():
    return fr.ols("amount ~ x + g", rows()).fit()


def assert_kept(path, write):
    before = path.read_bytes()
    with pytest.raises(FileExistsError, match="not replaced"):
        write(path)
    assert path.read_bytes() == before


@pytest.mark.parametrize("content", OTHERS)
def test_another_file_survives(fit, content, tmp_path):
    for suffix in SUFFIXES:
        (path := tmp_path / f"mine{suffix}").write_bytes(content)
        assert_kept(path, fit.save)
        assert_kept(path, fit.summary().save)


def test_data_survives_a_table_of_itself(tmp_path):
    rows().to_csv(path := tmp_path / "data.csv")
    assert_kept(path, fr.table(rows()).save)


def test_a_manuscript_survives(fit, tmp_path):
    pytest.importorskip("docx").Document().save(path := tmp_path / "paper.docx")
    assert_kept(path, fit.summary().save)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_any_table_replaces_any_other(fit, suffix, tmp_path):
    (path := tmp_path / f"table{suffix}").touch()
    several = [fr.summary_col({"A": fit, "B": fit}, style=s) for s in ("stacked", "journal")]
    frames = [fr.table(fit, "Two\nlines"), fr.table(pd.DataFrame({"a": []})), fr.table(fit.params)]
    for table in [fit.summary(), *fit.summary().tables, *several, *frames, fit.summary()]:
        before = path.read_bytes()
        table.save(path)
        assert path.read_bytes() != before


def test_a_saved_csv_reads_as_any_other(fit, tmp_path):
    fr.table(fit, float_format="%.9f").save(path := tmp_path / "table.csv")
    assert list(pd.read_csv(path)["conf_high"]) == pytest.approx(list(fit.conf_int()[1]))


def test_models_reports_and_tables_replace_only_their_own(fit, tmp_path):
    writers = [fit.save, fit.summary().save, lambda path: fit.report(path, cv=None)]
    for place, write in enumerate(writers):
        write(path := tmp_path / f"{place}.html")
        write(path)
        for other in writers[:place] + writers[place + 1 :]:
            assert_kept(path, other)


@pytest.mark.parametrize("suffix", SUFFIXES[:-1])
def test_a_table_that_was_added_to_survives(fit, suffix, tmp_path):
    fit.summary().save(path := tmp_path / f"table{suffix}")
    saved = path.read_bytes()
    for edited in (saved + b"My notes\n", b'"My" notes\n' + saved):
        path.write_bytes(edited)
        assert_kept(path, fit.summary().save)


def test_a_zip_that_is_no_word_file_survives(fit, tmp_path):
    with zipfile.ZipFile(path := tmp_path / "data.docx", "w") as archive:
        archive.writestr("data.csv", "a,b")
    assert_kept(path, fit.summary().save)
