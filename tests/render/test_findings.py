"""No table or plot passes off a diverging estimate, a missing test or rounding error."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from every_model import quietly
from model_table import rows
from scipy import optimize, special, stats

import formreg as fr
from formreg.results.result import Result

Figure = pytest.importorskip("matplotlib.figure").Figure
DATA = rows().assign(sure=lambda d: 1 * (d["flag"] & d["answer"].eq("yes")))
TABLES = {
    "summary": lambda fit: fit.summary(),
    "table": fr.table,
    "sorted frame": lambda fit: fr.table(fit.tidy()[::-1]),
    "stacked": lambda fit: fr.summary_col(fit, stars=True),
    "intervals": lambda fit: fr.summary_col(fit, stars=True, intervals=True),
    "journal": lambda fit: fr.summary_col(fit, stars=True, style="journal"),
}
RATIO_TABLES = {
    "ratios": lambda fit: fr.summary_col(fit, odds_ratios=True),
    "odds_ratios": lambda fit: fr.table(fit.odds_ratios()),
    "exponentiated": lambda fit: fr.table(fit.tidy(exponentiate=True)),
    "unadjusted": lambda fit: fr.summary_col(fit, style="journal", unadjusted=True),
}


def cells(table, label):
    """The last row with this label, and any row that continues it."""
    lines = [row for part in table.tables for row in part.data] + [["end"]]
    at = max(at for at, row in enumerate(lines) if label in (row[0].strip(), row[1 % len(row)]))
    return " ".join(lines[at][1:] + lines[at + 1] * (lines[at + 1][0] == ""))


def drawn(fit, *terms, **options):
    ax = fit.plot_coefficients(*terms, ax=Figure().subplots(), **options)
    ax.figure.draw_without_rendering()
    bars = [bar for each in ax.collections for bar in getattr(each, "get_segments", list)()]
    return ax, ax.lines[1].get_xydata(), bars


@pytest.fixture(scope="module")
def separated():
    return quietly(fr.logit("answer ~ x + sure", DATA).fit)


@pytest.mark.parametrize("name", TABLES | RATIO_TABLES)
def test_a_diverging_estimate_is_no_number(separated, name):
    table = (TABLES | RATIO_TABLES)[name](separated)
    assert not re.search(r"\d|NaN|inf|\*", cells(table, "sure"))
    assert re.search(r"\d", cells(table, "x"))
    for text in (table.as_text(), table.as_html(), table.as_latex(), table.as_markdown()):
        assert "not estimable" in text


def test_only_the_diverging_class_and_contrast_are_hidden():
    data = DATA.assign(sure=1 * (DATA["flag"] & DATA["colour"].ne("red")))
    found = fr.table(quietly(fr.mnlogit("colour ~ sure", data).fit)).tables[0].data
    assert [row[:2] for row in found if row[2] == "not estimable"] == [["red", "sure"]]
    data = DATA.assign(answer=DATA["answer"].where(DATA["g"] != "a", "yes"))
    pairs = quietly(lambda: fr.logit("answer ~ g", data).fit().marginal_means("g").pairwise())
    estimates = [row[1] for row in fr.table(pairs).tables[0].data[1:]]
    assert estimates[:2] == ["not estimable"] * 2
    assert float(estimates[2]) == pytest.approx(pairs["estimate"][2], rel=0.01)


def test_a_report_has_no_diverging_estimate(separated, tmp_path):
    separated.report(tmp_path / "page.html", cv=None)
    lines = re.findall(r">sure</th>(.*?)</tr>", (tmp_path / "page.html").read_text(), re.DOTALL)
    assert len(lines) == 3
    assert all("not estimable" in line for line in lines[:2])


@pytest.mark.parametrize("exponentiate", [False, True])
def test_a_diverging_estimate_has_no_point(separated, exponentiate):
    ax, points, bars = drawn(separated, exponentiate=exponentiate)
    assert list(np.isfinite(points[:, 0])) == [True, False]
    assert len(bars) == 1
    assert " not estimable" in [text.get_text() for text in ax.texts]


def test_an_event_study_leaves_out_a_diverging_period():
    data = DATA.assign(t=np.arange(300) % 4)
    data["count"] *= data["t"] != 3
    _, points, bars = drawn(quietly(fr.poisson("count ~ i(t, ref=0)", data).fit))
    assert list(np.isfinite(points[:, 1])) == [True, True, True, False]
    assert len(bars) == 2


def with_inference(monkeypatch, *values):
    """A fit whose x has this error, statistic, p-value and limits."""
    usual = Result._description

    def description(self, *alpha, **options):
        model = usual(self, *alpha, **options)
        model.tidy.loc[1, "std_error":"conf_high"] = values
        return model

    monkeypatch.setattr(Result, "_description", description)
    return fr.ols("amount ~ x", DATA).fit()


@pytest.mark.parametrize("name", sorted(TABLES.keys() - {"sorted frame"}))
def test_an_estimate_with_no_test_keeps_its_value_alone(monkeypatch, name):
    fit = with_inference(monkeypatch, *[np.nan] * 5)
    found = cells(TABLES[name](fit), "x")
    assert "not estimable" in found and "*" not in found
    (estimate,) = re.findall(r"[\d.]+", found)
    assert float(estimate) == pytest.approx(fit.params["x"], abs=0.005)
    assert not drawn(fit)[2]


@pytest.mark.parametrize("name", sorted(TABLES.keys() - {"sorted frame"}))
def test_limits_are_shown_without_an_error(monkeypatch, name):
    fit = with_inference(monkeypatch, np.nan, np.nan, 0.03, 0.0625, np.inf)
    found = cells(TABLES[name](fit), "x")
    assert "0.06" in found and "inf" in found and ("0.030" in found or "**" in found)


@pytest.mark.parametrize("exponentiate", [False, True])
def test_an_endless_interval_is_an_arrow(monkeypatch, exponentiate):
    fit = with_inference(monkeypatch, np.nan, np.nan, 0.3, -np.inf, np.inf)
    ax, _, _ = drawn(fit, exponentiate=exponentiate)
    assert sum(getattr(text, "arrow_patch", None) is not None for text in ax.texts) == 2
    assert max(np.abs(ax.get_xlim())) < 2


@pytest.mark.parametrize("unit", [1, 1e-20, 1e20])
@pytest.mark.parametrize("name", TABLES)
def test_rounding_error_is_zero_in_any_units(name, unit):
    y = unit * np.array([0.1, 0.2, 0.7, 0.7, 0.1, 0.2, 1.3, 1.9, 1.7])
    fit = fr.ols(
        "y ~ b + c", pd.DataFrame({"y": y, "b": np.repeat([0, 1, 0], 3), "c": 1 * (y > unit)})
    ).fit()
    table = TABLES[name](fit)
    assert float(cells(table, "b").split()[0]) == 0
    assert float(cells(table, "c").split()[0].rstrip("*")) == pytest.approx(
        1.3 * unit, rel=0.01, abs=0
    )


@pytest.mark.parametrize("name", TABLES)
def test_rounding_error_of_an_exact_fit_is_zero(name):
    fit = quietly(fr.ols("I(0.3 * x) ~ x + u", DATA).fit)
    assert float(cells(TABLES[name](fit), "u").split()[0]) == 0


def test_rounding_error_of_tests_and_effects_is_zero():
    fit = fr.ols("y ~ a", {"y": [0.1, 0.2, 0.7, 0.7, 0.1, 0.2], "a": [*"aaabbb"]}).fit()
    frames = [
        fit.anova(effect_size=True),
        fit.marginal_effects(),
        fit.glance(),
        fit.t_test("a[T.b]"),
    ]
    frames.append(fit.marginal_means("a").pairwise())
    for table in [fit.summary(), fr.summary_col(fit), *map(fr.table, frames)]:
        assert not re.search(r"\de-\d\d", table.as_text())


def test_a_tiny_ratio_is_not_taken_for_zero():
    fit = fr.logit("answer ~ I(x + 200)", DATA).fit()
    shown = cells(fr.table(fit.tidy(exponentiate=True)), "Intercept").split()[0]
    assert shown == f"exp({fit.params['Intercept']:.3f})"


ARMS = pd.DataFrame({"treated": [0] * 20 + [1] * 25, "y": [1] * 5 + [0] * 40})


def penalised_deviance(slope):
    """In a 2 × 2 table, Firth's penalty adds half a case to each cell."""

    def deviance(intercept):
        linear = np.array([intercept, intercept + slope])
        return -2 * (
            special.log_expit(linear) @ [5.5, 0.5] + special.log_expit(-linear) @ [15.5, 25.5]
        )

    return optimize.minimize_scalar(deviance).fun


@pytest.mark.parametrize("form", ["table", "stacked", "journal", "summary", "plot"])
def test_a_firth_fit_shows_its_penalised_profile(form):
    fit = fr.logit("y ~ treated", ARMS).fit(method="firth")
    slope = fit.params["treated"]
    best, cut = penalised_deviance(slope), stats.chi2.ppf(0.95, 1)
    limits = [
        optimize.brentq(lambda b: penalised_deviance(b) - best - cut, slope, end)
        for end in (-20, 20)
    ]
    if form == "plot":
        np.testing.assert_allclose(drawn(fit)[2][0][:, 0], limits, rtol=1e-5)
        return
    options = {"float_format": "%.4f", "intervals": True, "exponentiate": False}
    table = (
        TABLES[form](fit)
        if form in ("table", "summary")
        else fr.summary_col(fit, style=form, **options)
    )
    found = list(map(float, re.findall(r"-?[\d.]+", cells(table, "treated"))))
    p_value = stats.chi2.sf(penalised_deviance(0) - best, 1)
    for expected in [*limits, *[p_value] * (form != "stacked")]:
        assert np.abs(np.subtract(found, expected)).min() < 6e-4
    assert any("penalised likelihood" in note for note in table.notes)


def test_a_loaded_firth_fit_has_its_95_percent_profiles_and_says_that_others_are_wald_s():
    fit = fr.logit("y ~ treated", ARMS).fit(method="firth")
    loaded = pickle.loads(pickle.dumps(fit))
    for make in (TABLES["summary"], TABLES["journal"], fr.table):
        assert str(make(loaded)) == str(make(fit))
    assert any("intervals are Wald's" in note for note in loaded.summary(0.1).notes)


@pytest.mark.parametrize(
    "curve", ["bs(w, df=4)", "cr(w, df=3, constraints='center')", "poly(w, 2)"]
)
def test_a_curve_has_one_row_with_its_test(curve):
    fit = fr.logit(f"answer ~ {curve} + x", DATA).fit()
    _, row, *rest = fr.summary_col(fit, style="journal", unadjusted=True).tables[0].data
    assert [own[0] for own in rest] == ["x", "N", "Events"]
    assert row[1] == row[3] == ""
    assert float(row[4]) == pytest.approx(fit.anova()["PR(>chi2)"].iloc[0], abs=5e-4)


def test_a_level_that_reads_like_a_spline_keeps_its_row():
    data = DATA.assign(g=DATA["g"].map({"a": "part 1", "b": "part 2", "c": "part 3"}))
    assert cells(fr.summary_col(fr.ols("amount ~ g", data).fit(), style="journal"), "part 2")


def test_a_summary_has_no_z_test_of_alpha():
    fit = fr.negativebinomial("claims ~ x", DATA).fit()
    alpha, error, *limits = map(float, cells(fit.summary(), "alpha").split())
    margins = stats.norm.ppf([0.025, 0.975]) * error / alpha
    assert limits == pytest.approx(alpha * np.exp(margins), rel=1e-3)


def test_an_alpha_of_zero_is_a_finding():
    fit = quietly(fr.negativebinomial("copies ~ x", DATA).fit)
    for table in (fit.summary(), fr.table(fit), fr.summary_col(fit)):
        assert float(cells(table, "alpha").split()[0]) == 0


def test_the_slope_of_a_diverging_coefficient_is_no_number(separated):
    effects = quietly(separated.marginal_effects)["estimate"]
    for slopes in (effects, separated.get_margeff().margeff):
        assert list(np.isnan(slopes)) == [False, True]
    change = separated.predict(DATA.assign(sure=1)) - separated.predict(DATA.assign(sure=0))
    assert separated.get_margeff(dummy=True).margeff[1] == pytest.approx(change.mean())


def test_the_residuals_of_an_exact_fit_are_zero():
    fit = quietly(fr.ols("I(0.3 * x) ~ x + u", DATA).fit)
    facts = {row[2]: row[3] for row in fit.summary().tables[0].data}
    assert float(facts["Residual std. error"]) == 0
    assert float(cells(fr.table(quietly(fit.anova)), "Residual").split()[0]) == 0
