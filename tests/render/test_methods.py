"""Every table says which method replaced the usual one."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from model_table import rows

import formreg as fr
from formreg.results.result import Result

SENTENCE = "Errors are of another kind."


@pytest.fixture
def data(monkeypatch):
    """Rows whose fits have the sentence if they use x."""
    usual = Result._description

    def description(self, *alpha, **options):
        model = usual(self, *alpha, **options)
        return replace(model, methods=(SENTENCE,) * any(x.term == "x" for x in model.labels))

    monkeypatch.setattr(Result, "_description", description)
    return pd.DataFrame(np.random.default_rng(0).normal(size=(40, 3)), columns=["y", "x", "z"])


@pytest.mark.parametrize("form", ["as_text", "as_html", "as_latex", "as_markdown"])
def test_each_table_gives_the_method_once(data, form):
    fit = fr.ols("y ~ x", data).fit()
    several = [fr.summary_col([fit, fit], style=style) for style in ("stacked", "journal")]
    for table in (fit.summary(), fr.table(fit), *several):
        assert " ".join(getattr(table, form)().split()).count(SENTENCE) == 1


def test_the_report_gives_the_method(data, tmp_path):
    fr.ols("y ~ x", data).fit().report(tmp_path / "page.html", cv=None)
    assert SENTENCE in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_a_method_names_its_columns(data):
    fits = [fr.ols(f"y ~ {terms}", data).fit() for terms in ("x", "z", "x + z")]
    assert f"(1), (3): {SENTENCE}" in fr.summary_col(fits).notes
    notes = fr.summary_col(fits[2], style="journal", unadjusted=True, rename={"x": "Dose"}).notes
    assert f"In the unadjusted fit of Dose: {SENTENCE}" in notes
    assert f"When adjusted: {SENTENCE}" in notes


def test_the_aic_of_a_reml_fit_is_labelled_wherever_it_is_shown(tmp_path):
    fit, said = fr.mixedlm("amount ~ x + (1 | ward)", rows()).fit(), "maximum-likelihood fit"
    assert said in " ".join(fr.summary_col(fit, statistics=["aic"]).notes)
    assert said not in " ".join(fr.summary_col(fit).notes)
    fit.report(tmp_path / "page.html", cv=None)
    assert said in (tmp_path / "page.html").read_text(encoding="utf-8")
