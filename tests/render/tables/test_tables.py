"""Each format is read back by a parser that knows nothing of formreg."""

import csv
import io
import re
import subprocess
import sys
from itertools import takewhile

import docx
import lxml.html
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from model_table import for_each, rows
from numpy.testing import assert_allclose

import formreg as fr

MARKUP = [
    "<script>alert(1)</script>",
    "a_b & 50% #1",
    "$5 | $6",
    r"\input{x} ~^",
    "**bold** _it_ `code`",
    "[link](page) &amp;",
    "β -- \"é\" 'q'",
]
LETTERS = {
    "ΚΡΗΤΗ": r"$\mathrm{K}$$\mathrm{P}$$\mathrm{H}$$\mathrm{T}$$\mathrm{H}$",
    "πώς": r"$\pi$$\acute{\omega}$$\varsigma$",
    "NOₓ m⁻³": r"NO\textsubscript{x} m\textsuperscript{$-$}³",
    "Dębica": r"D{\fontencoding{T1}\selectfont ę}bica",
    "Hue\u0301 Lǐ": r"Hué L\v{\i}",
    "a ≠ √b": r"a $\neq$ $\surd$b",
}


@pytest.fixture
def marked():
    data = rows(140).assign(g=(["!first", *MARKUP] * 18)[:140])
    return fr.ols("amount ~ g", data).fit()


@pytest.fixture
def wide():
    fits = [fr.mnlogit(f"colour ~ {terms}", rows()).fit() for terms in ("x", "u", "x + g", "g")]
    return fr.summary_col(fits, intervals=True, stars=True)


def cells(html):
    return [[cell.text_content() for cell in row] for row in lxml.html.fromstring(html).iter("tr")]


def from_markdown(text):
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text)


def word_cells(summary, path):
    summary.save(path / "table.docx")
    tables = docx.Document(path / "table.docx").tables
    return [[cell.text for cell in row.cells] for table in tables for row in table.rows]


@for_each()
def test_every_format_holds_the_estimates(case, tmp_path):
    fit = case.fit(rows())
    summary, expected = fit.summary(), fit.tidy()["estimate"]
    formats = [summary.as_html(), from_markdown(summary.as_markdown())]
    for table in [*map(cells, formats), word_cells(summary, tmp_path)]:
        start = next(at for at, row in enumerate(table) if row[1:2] == ["Estimate"])
        headings = ("colour: ", "Mean", "Zero inflation", "Dispersion")
        body = [row for row in table[start + 1 :] if not row[0].startswith(headings)]
        body = takewhile(lambda row: row[0] != "Group", body)  # the variance components follow
        assert_allclose([float(row[1]) for row in body], expected, rtol=5e-4)


def test_the_coefficient_table_keeps_patsy_s_names_for_parsers(penguins):
    fit = fr.ols("body_mass_g ~ flipper_length_mm + C(species) * sex", penguins).fit()
    table = fit.summary().tables[1]
    (from_html,) = pd.read_html(io.StringIO(table.as_html()), header=0, index_col=0)
    for frame in (from_html, pd.read_csv(io.StringIO(table.as_csv()), index_col=0)):
        assert list(frame.index) == list(fit.params.index)
        assert list(frame) == ["coef", "std err", "t", "P>|t|", "[0.025", "0.975]"]
        assert_allclose(frame["std err"], fit.bse, rtol=5e-4)


@pytest.mark.parametrize(
    ("terms", "labels", "note"),
    [
        ("C(sex, Treatment('male'))", ["Intercept", "sex: female"], "sex = male"),
        ("0 + sex", ["sex: female", "sex: male"], None),
        ("C(sex, Sum)", ["Intercept", "sex: female (vs mean)"], None),
        ("C(year, Poly)", ["Intercept", "year: Linear", "year: Quadratic"], None),
        ("sex:Q('year')", ["Intercept", "sex: female × year", "sex: male × year"], None),
        ("poly(year, 2)", ["Intercept", "poly(year, 2): part 1", "poly(year, 2): part 2"], None),
    ],
)
def test_published_labels_are_readable(penguins, terms, labels, note):
    html = fr.ols(f"body_mass_g ~ {terms}", penguins).fit().summary().as_html()
    assert [row[0] for row in cells(html)[-len(labels) :]] == labels
    assert re.findall(r"Reference level: (.*)\.<", html) == ([note] if note else [])


def test_markup_stays_text(marked, tmp_path):
    for summary in (marked.summary(), fr.summary_col([marked])):
        formats = [summary.as_html(), from_markdown(summary.as_markdown())]
        for table in [*map(cells, formats), word_cells(summary, tmp_path)]:
            assert {f"g: {level}" for level in MARKUP} <= {row[0] for row in table}


@pytest.mark.parametrize("note", ["# one", "- two", "1. three", "[x]: y", "> <b>four</b>"])
def test_a_note_is_a_plain_paragraph(marked, note):
    summary = fr.summary_col([marked], notes=note)
    for html in (summary.as_html(), from_markdown(summary.as_markdown())):
        assert lxml.html.fromstring(html).findall(".//p")[-1].text == note


def test_control_characters_break_no_row(tmp_path):
    fit = fr.ols("amount ~ g", rows(60).assign(g=["a", "b\nc", "d\x07"] * 20)).fit()
    for table in (
        cells(from_markdown(fit.summary().as_markdown())),
        word_cells(fit.summary(), tmp_path),
    ):
        assert [row[0] for row in table[-2:]] == ["g: b c", r"g: d\x07"]


def test_a_wide_table_is_cut_between_models_and_loses_no_cell(wide, tmp_path):
    wide.save(tmp_path / "t.docx")
    panels = docx.Document(tmp_path / "t.docx").tables
    columns = [[cell.text for cell in c.cells] for t in panels for c in list(t.columns)[1:]]
    found = [[f"{name}: {label}", *filter(None, rest)] for name, label, *rest in columns]
    assert found == [list(filter(None, c)) for c in zip(*wide.tables[0].data, strict=True)][1:]
    assert len(panels) > 1
    assert all(len(panel.columns) % 2 for panel in panels)  # labels, and two classes per model


def test_latex_specials_are_escaped(marked):
    latex = marked.summary().as_latex()
    assert r"a\_b \& 50\% \#1" in latex
    assert r"\$5 \textbar{} \$6" in latex
    assert r"\textbackslash{}input\{x\}" in latex


def test_small_numbers_are_not_zero_and_points_line_up():
    data = rows().assign(amount=lambda d: d["amount"] + 1e4 * d["u"], x=lambda d: d["x"] * 3e7)
    fit = fr.ols("amount ~ x + u", data).fit()
    table = fit.summary().tables[1]
    assert_allclose([float(row[1]) for row in table.data[1:]], fit.params, rtol=5e-4)
    assert table.data[-1][4] == "<1e-300"
    assert len({line.index(".") for line in table.as_text().splitlines()[2:]}) == 1
    assert cells(fit.summary().as_html())[-1][4] == "<0.001"


def test_save_goes_by_the_suffix(marked, tmp_path):
    summary = marked.summary()
    texts = {"txt": str(summary), "md": summary.as_markdown(), "TEX": summary.as_latex()}
    for suffix, text in (texts | {"html": "<!DOCTYPE html>"}).items():
        summary.save(tmp_path / f"t.{suffix}")
        assert (tmp_path / f"t.{suffix}").read_text(encoding="utf-8").startswith(text)
    summary.save(tmp_path / "t.csv")
    saved = (tmp_path / "t.csv").read_text(encoding="utf-8")
    assert list(csv.reader(io.StringIO(saved))) == list(csv.reader(io.StringIO(summary.as_csv())))
    with pytest.raises(fr.FormregError, match=r"\.docx"):
        summary.save(tmp_path / "t.pdf")


@pytest.mark.slow
def test_only_word_needs_the_extra(tmp_path):
    code = """
import sys
sys.modules.update(dict.fromkeys(["matplotlib", "jinja2", "docx"]))
import formreg as fr
fit = fr.ols("murder ~ poverty", fr.datasets.load("statecrime")).fit()
for table in (fit.summary(), fr.summary_col([fit])):
    str(table), table._repr_html_(), table.as_latex(), table.as_markdown()
table.save("t.docx")
"""
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert re.search(
        r'ImportError: This needs python-docx.*pip install "\.\[report\]"', done.stderr
    )


def test_a_label_is_not_a_formula_in_csv(crime):
    data = crime[["murder", "poverty", "urban", "white"]].set_axis(
        ["y", "=1+1", "-2+3", "@a"], axis=1
    )
    fit = fr.ols("y ~ .", data).fit()
    table = pd.read_csv(io.StringIO(fit.summary().tables[1].as_csv()), index_col=0)
    assert list(table.index) == ["Intercept", "'=1+1", "'-2+3", "'@a"]
    assert fit.params.min() < 0
    assert list(table["coef"]) == pytest.approx(list(fit.params), rel=1e-3)


def test_latex_spells_out_the_letters_that_pdflatex_lacks(marked):
    latex = fr.summary_col([marked], notes=list(LETTERS)).as_latex()
    assert [text for text in LETTERS.values() if text not in latex] == []


@pytest.mark.parametrize("level", ["b\rc", "b\r\nc", "b\n", 'b,"c"'])
def test_csv_keeps_a_label_in_its_cell(level):
    summary = fr.ols("amount ~ g", rows(60).assign(g=["a", level] * 30)).fit().summary()
    read = list(csv.reader(io.StringIO(summary.as_csv(), newline="")))
    assert read == [*summary.tables[0].data, [], *summary.tables[1].data]


def test_a_signed_number_is_a_number_in_csv(marked):
    assert f"Intercept,{marked.params.iloc[0]:+.2f}" in fr.summary_col(marked, "%+.2f").as_csv()


def test_an_extreme_intercept_leaves_the_other_ratios_plain():
    penguins = fr.datasets.load("penguins").dropna()
    fit = fr.logit("sex ~ body_mass_g + bill_depth_mm + species", penguins).fit()
    frames = (fit.odds_ratios(), fit.tidy(exponentiate=True))
    for table in (*map(fr.table, frames), fr.summary_col(fit, exponentiate=True)):
        assert "exp(-54.3" in str(table) and " 5.44" in str(table) and "e+" not in str(table)
