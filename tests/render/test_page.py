import subprocess
import sys

import lxml.html
import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from browser import CHROMIUM, new_tab
from every_model import quietly, weighted_fit
from model_table import assert_identical, for_each, rows
from numpy.testing import assert_allclose

import formreg as fr

pytestmark = pytest.mark.slow

DATA = rows()


@pytest.fixture
def report(tmp_path):
    def written(fit, **options):
        fit.report(tmp_path / "report.html", **options)
        return lxml.html.parse(tmp_path / "report.html").getroot()

    return written


def table(page, heading):
    """The numbers under a heading, by column."""
    found = page.xpath(f"//section[h2='{heading}']//tr[not(@class='section')]")
    header, *body = ([cell.text_content().lstrip("<") for cell in row] for row in found)
    return pd.DataFrame(body, columns=header).set_index("").replace("", "nan").astype(float)


def plots(page):
    return page.xpath("//figure//h3/text()")


def top(page):
    return page.find(".//header").text_content()


@for_each(lambda case: case.own_route)
def test_each_model_s_page(case, report):
    fit = weighted_fit(case, DATA, "x + g")
    page = report(fit, cv=2, seed=3)
    assert_allclose(table(page, "Coefficients")["Estimate"], fit.tidy()["estimate"], rtol=5e-4)
    scores = np.c_[fit.metrics, fit.cross_validate(2, seed=3).metrics]
    assert_allclose(table(page, "Scores"), scores[~np.isnan(scores[:, 0])], rtol=5e-4)
    assert ("Term tests" in page.xpath("//h2/text()")) == case.inferential
    assert ("ROC curve" in plots(page)) == bool(case.classes)
    assert {"Coefficients", "Effect of x", "Effect of g"} <= set(plots(page))
    assert "Left out" not in top(page)
    again = {"data": DATA}
    exec(page.xpath("//section/pre/text()")[0], again)
    assert_identical(again["fit"].params, fit.params)


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
def test_the_page_in_a_browser(tmp_path):
    marked = "<script>console.error(1)</script><img src=x.png>"
    data = fr.datasets.load("penguins").replace("Gentoo", marked).replace("Adelie", "!東京")
    formula, path = "body_mass_g ~ flipper_length_mm + species * sex", tmp_path / "mass.html"
    quietly(fr.ols(formula, data).fit).report(path, title=marked)
    theirs = smf.ols(formula, data).fit()
    with new_tab(tmp_path / "profile") as tab:
        for width in (1100, 360):
            tab.open(path, width)
            text = tab.evaluate("document.body.innerText")
            assert f"{theirs.params['flipper_length_mm']:.4f}" in text
            assert f"{sm.stats.anova_lm(theirs, typ=2)['F']['sex']:.4f}" in text
            assert "Dropped 11 of 344 rows" in text
            assert f"species: {marked}" in text
            assert tab.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True] * 7
            assert tab.evaluate("document.documentElement.scrollWidth") <= width
            asked = [event["request"]["url"] for event in tab.heard("Network.requestWillBeSent")]
            assert [url for url in asked if not url.startswith("data:")] == [path.as_uri()]
            noise = ("Log.entryAdded", "Runtime.consoleAPICalled", "Runtime.exceptionThrown")
            assert tab.heard(*noise) == []


def test_a_loaded_model_says_what_needs_rows(report, anes, tmp_path):
    fr.logit("vote ~ C(PID) + age", anes).fit().save(tmp_path / "model.json")
    page = report(fr.load(tmp_path / "model.json"))
    assert "Cross-validated scores. ROC and calibration curves. This report is of a saved" in top(
        page
    )
    assert list(table(page, "Scores")) == ["Training"]
    assert sorted(plots(page)) == ["Coefficients", "Effect of PID", "Effect of age"]
    theirs = smf.logit("vote ~ C(PID) + age", anes).fit(disp=0).wald_test_terms(scalar=True)
    expected = theirs.table["statistic"][1:].astype(float)
    assert_allclose(table(page, "Term tests")["Chi-squared"], expected, rtol=5e-4)
    assert "Wald tests" in page.text_content()


@pytest.mark.parametrize(
    ("model", "formula", "count", "options", "said"),
    [
        (fr.ols, "amount ~ x", 2, {}, "Residual plots. The fit is exact"),
        (fr.ols, "amount ~ 0 + x", 4, {}, "Cross-validated scores. cv=5 needs at least 5 rows"),
        (fr.logit, "I(x > 50) ~ x", 40, {}, "Separation"),
        (fr.logit, "answer ~ x", 40, {"method": "gd", "maxiter": 1}, "Term tests. A likelihood"),
    ],
)
def test_a_part_that_cannot_be_had_is_named(report, model, formula, count, options, said):
    assert said in top(report(quietly(model(formula, DATA[:count]).fit, **options)))


def test_rows_that_changed_cost_only_their_parts(report):
    values = DATA[["amount", "x"]].to_numpy(copy=True)
    fit = fr.ols("y ~ x", pd.DataFrame(values, columns=["y", "x"], copy=False)).fit()
    values[0] = 0
    page = report(fit)
    assert "changed" in top(page)
    assert plots(page) == ["Coefficients"]


def test_a_wide_lasso_lists_what_it_kept(report):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 300))).add_prefix("x")
    fit = fr.lasso("y ~ .", data.assign(y=data["x7"] - data["x200"])).fit(alphas=[1, 0.1], cv=2)
    page = report(fit, cv=None)
    assert list(table(page, "Coefficients").index) == ["Intercept", "x7", "x200"]
    assert list(table(page, "Scores")) == ["Training"]
    assert "298 of 301" in page.text_content()
    assert {"Effect of x7", "Effect of x200", "Coefficient path"} <= set(plots(page))


def test_the_user_s_style_neither_shows_nor_changes(tmp_path):
    fit = fr.lda("answer ~ x", DATA).fit()
    fit.report(tmp_path / "plain.html", cv=None)
    with mpl.rc_context({"axes.facecolor": "black", "font.size": 30}):
        before = dict(mpl.rcParams.copy())
        fit.report(tmp_path / "styled.html", cv=None)
        assert dict(mpl.rcParams.copy()) == before
    assert (tmp_path / "plain.html").read_bytes() == (tmp_path / "styled.html").read_bytes()


def test_bad_arguments_are_errors(tmp_path):
    fit = fr.ols("amount ~ x", DATA).fit()
    with pytest.raises(fr.FormregError, match=r"\.html"):
        fit.report(tmp_path / "report.pdf")
    for options in ({"cv": "ten"}, {"cv": 1}, {"groups": "nowhere"}, {"cv": [0, 1]}):
        with pytest.raises(fr.FormregError):
            fit.report(tmp_path / "report.html", **options)
    assert list(tmp_path.iterdir()) == []


def test_extras_load_late_and_pyplot_never(tmp_path):
    code = """
import sys
import formreg as fr
assert not {"matplotlib", "jinja2", "docx"} & set(sys.modules)
fit = fr.lasso("murder ~ poverty", fr.datasets.load("statecrime")).fit(alpha=0.1)
fit.report("a.html")
assert "matplotlib.pyplot" not in sys.modules
sys.modules["jinja2"] = None
fit.report("b.html")
"""
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert "ImportError: This needs jinja2" in done.stderr
    assert 'pip install ".[report]"' in done.stderr


def test_odds_ratios_have_intervals_on_their_own_scale(report, anes):
    page = report(fr.logit("vote ~ PID", anes).fit(), cv=None)
    theirs = smf.logit("vote ~ PID", anes).fit(disp=0)
    expected = np.exp(np.c_[theirs.params, theirs.conf_int()])
    assert_allclose(table(page, "Odds ratios"), expected, rtol=5e-4)


def test_the_effects_drawn_do_not_depend_on_units(report):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 5))).add_prefix("x")
    data = data.assign(y=data @ [1, 2, 3, 4, 9], x4=data["x4"] * 1000)
    drawn = plots(report(fr.ridge("y ~ .", data).fit(alpha=0.01), cv=None))
    assert drawn[1] == "Effect of x4"
    assert "Effect of x0" not in drawn
