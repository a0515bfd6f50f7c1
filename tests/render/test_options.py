"""Each option of a table or a plot is used or refused."""

import numpy as np
import pytest
from model_table import rows

import formreg as fr

Figure = pytest.importorskip("matplotlib.figure").Figure


@pytest.fixture(scope="module")
def fit():
    return fr.logit("answer ~ x + u + g", rows()).fit()


@pytest.mark.parametrize("style", ["stacked", "journal"])
def test_stars_take_levels(fit, style):
    p = fit.pvalues["u"]
    table = fr.summary_col(fit, stars=[p / 2, 0.99, p * 1.01], style=style)
    assert next(row[1] for row in table.tables[0].data if row[0] == "u").count("*") == 2
    assert f"* p < 0.99, ** p < {p * 1.01:g}, *** p < {p / 2:g}." in " ".join(table.notes)


@pytest.mark.parametrize(
    "options",
    [
        {"stars": "yes"},
        {"stars": [5, 1]},
        {"stars": {"*": 0.1}},
        {"alpha": 0.1},
        {"intervals": 0.9},
        {"auto_notes": "no"},
        {"drop_omitted": True},
        {"odds_ratios": True, "exponentiate": False},
        {"statistics": ["rsquared"]},
        {"info_dict": {"R": lambda fit: fit.rsqared}},
        {"rename": {"x": ["Age"]}},
    ],
    ids=lambda options: ",".join(options),
)
def test_an_option_that_would_be_ignored_is_refused(fit, options):
    with pytest.raises(fr.FormregError, match=next(iter(options))):
        fr.summary_col(fit, **options)


def test_the_calls_that_those_refusals_offer_run(fit):
    assert "90% confidence" in str(fr.summary_col(fit, alpha=0.1, intervals=True))
    assert "** p < 0.01." in str(fr.summary_col(fit, stars=[0.05, 0.01]))


def test_a_rename_of_nothing_is_refused_everywhere(fit):
    rename = {"gg": "Group"}
    for frame in (fit, fit.anova(), fit.diagnostics(), fit.marginal_means("g"), rows()):
        with pytest.raises(fr.FormregError, match="'gg'"):
            fr.table(frame, rename=rename)
    with pytest.raises(fr.FormregError, match="'gg'"):
        fit.plot_coefficients(rename=rename, ax=Figure().subplots())


@pytest.mark.parametrize("missing", [None, np.nan, ""])
def test_a_name_with_no_label_stays(fit, missing):
    given, plain = {"x": "Age", "g": missing, "answer": missing}, {"x": "Age"}
    for make in (fr.table, fr.summary_col):
        assert str(make(fit, rename=given)) == str(make(fit, rename=plain))
    ax = fit.plot_coefficients(rename=given, ax=Figure().subplots())
    assert ax.get_yticklabels()[0].get_text() == "g: b"


def test_top_shortens_an_event_study():
    fit = fr.ols("amount ~ i(t, ref=0)", rows().assign(t=np.arange(300) % 6)).fit()
    assert len(fit.plot_coefficients(top=2, ax=Figure().subplots()).get_yticks()) == 2


def test_a_report_refuses_groups_that_it_would_not_use(fit, tmp_path):
    with pytest.raises(fr.FormregError, match="groups"):
        fit.report(tmp_path / "page.html", cv=None, groups="g")
