"""Every table has a row for each smooth, and none for its columns."""

import re

import pytest
from matplotlib.figure import Figure
from smooth_fits import DATA, MODELS, fitted

import formreg as fr

COLUMN = re.compile(r"\)\[\d+\]|part \d")


@pytest.mark.parametrize("name", MODELS)
def test_each_table_in_each_format(name):
    fit = fitted(name)
    tables = fit.summary(), fr.table(fit), fr.summary_col(fit), fr.summary_col(fit, style="journal")
    for table in tables:
        assert sum("effective degrees of freedom" in note for note in table.notes) == 1
        for text in (table.as_text(), table.as_html(), table.as_latex(), table.as_markdown()):
            assert all(f"{edf:.2f}" in text for edf in fit.smooths["edf"])
            assert not COLUMN.search(text)


def test_a_summary_has_the_frame_and_fractional_df():
    fit = fitted("zeros")
    facts, _, smooths = (table.data for table in fit.summary().tables)
    assert smooths[0] == ["Smooth", "edf", "chi2", "P>chi2"]
    assert [row[0] for row in smooths[1:]] == ["s(x)", "zero.s(x)"]
    statistics = [float(row[2]) for row in smooths[1:]]
    assert statistics == pytest.approx(list(fit.smooths["statistic"]), abs=1e-3)
    assert ["Df model", f"{fit.df_model:.2f}"] in [row[:2] for row in facts]
    assert len(fitted("coxph alone").summary().tables) == 2


def test_smooths_are_renamed_ordered_and_hidden():
    def labels(**options):
        fits = [fitted(name) for name in ("ols", "logit", "surface")]
        return [row[0] for row in fr.summary_col(fits, **options).tables[0].data if row[0]]

    assert {"Age (smooth)", "Age (smooth, by=g): b", "s(Age, near)"} < {
        *labels(rename={"x": "Age"})
    }
    assert "Dose: a" in labels(rename={"s(x, by=g)": "Dose"})
    assert labels(regressor_order=["s(x)"])[0] == "s(x)"
    assert not any("s(" in label for label in labels(hide=["x"]))


def test_an_unadjusted_smooth_is_fitted_alone():
    rows = fr.summary_col(fitted("ols"), style="journal", unadjusted=True).tables[0].data
    edfs = [f"edf {fitted(name).smooths['edf'][0]:.2f}" for name in ("alone", "ols")]
    assert next(row for row in rows if row[0] == "s(x)")[1::2] == edfs


def test_a_heading_of_two_levels_has_the_test_of_its_one_row():
    fit = fitted("coxph")
    rows = fr.summary_col(fit, style="journal").tables[0].data
    assert next(row for row in rows if row[0] == "g")[2] == f"{fit.pvalues['g[T.b]']:.3f}"


def test_a_plot_of_coefficients_has_no_smooth():
    ax = fitted("ols").plot_coefficients(rename={"x": "Age"}, ax=Figure().subplots())
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["g: b", "z"]
    for name, terms in (("alone", None), ("coxph alone", None), ("ols", ["z", "x"])):
        with pytest.raises(fr.DataError, match="plot_smooths"):
            fitted(name).plot_coefficients(terms)


def test_the_report(tmp_path):
    fr.coxph("Surv(time, seen) ~ s(x) + z", DATA).fit().report(tmp_path / "fit.html", cv=None)
    page = (tmp_path / "fit.html").read_text(encoding="utf-8")
    assert all(part in page for part in ("<h2>Smooths", "<h3>s(x)", "<h3>Effect of x"))
    assert not COLUMN.search(page)
