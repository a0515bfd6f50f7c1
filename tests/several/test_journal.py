"""The journal style of `summary_col`, absorbed factors, and fits from other libraries."""

import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from model_table import CASES, rows

import formreg as fr
from formreg.results.view import view_of

DATA = rows()
FIRMS = fr.datasets.load("grunfeld")


def journal(fits, **options):
    """The table, and its rows by their labels."""
    table = fr.summary_col(fits, style="journal", **options)
    return table, {row[0].strip(): row[1:] for row in table.tables[0].data}


def figures(cell):
    return [float(text) for text in re.findall(r"-?\d[\d.]*(?:e[-+]\d+)?", cell)]


def check_row(cell, fit, term, exponentiate):
    tidy = fit.tidy(exponentiate=exponentiate).set_index("term")
    expected = tidy.loc[[term], ["estimate", "conf_low", "conf_high"]].iloc[0]
    if view_of(fit).record.fit_options.get("method") == "firth":
        expected = fit.odds_ratios(ci="profile").loc[term]
        expected = expected if exponentiate else np.log(expected)
    assert figures(cell) == pytest.approx(list(expected), rel=1e-6)


def test_a_logit_has_odds_ratios_references_overall_tests_and_events():
    fit = fr.logit("answer ~ g + x", DATA).fit()
    _, found = journal(fit)
    assert list(found) == ["", "g", "a", "b", "c", "x", "N", "Events"]
    assert found[""] == ["OR (95% CI)", "p"]
    assert found["g"] == ["", f"{fit.anova().loc['g', 'PR(>chi2)']:.3f}"]
    assert found["a"] == ["1 (reference)", ""]
    assert found["b"][0] == "{:.2f} ({:.2f} to {:.2f})".format(*fit.odds_ratios().iloc[1])
    assert found["Events"][0] == str((DATA["answer"] == "yes").sum())
    assert journal(fit, exponentiate=False)[1][""] == ["Estimate (95% CI)", "p"]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Overdispersion")
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_every_model_has_a_table_and_its_unadjusted_terms_are_fitted_alone(case):
    fit, options = case.fit(DATA, "g + x"), {"float_format": "%.9e", "exponentiate": False}
    if not case.inferential:
        assert figures(journal(fit, **options)[1]["x"][0]) == pytest.approx(
            [fit.params.to_numpy().reshape(4, -1)[-1, 0]]
        )
        with pytest.raises(fr.FormregError, match="with standard errors"):
            journal(fit, unadjusted=True)
        return
    if "instrumented" in case.traits:
        with pytest.raises(fr.FormregError, match="without its instruments"):
            journal(fit, unadjusted=True)
        return
    _, found = journal(fit, unadjusted=True, **options)
    bare = {part: "~ 1" for part in ("zero", "hurdle", "dispersion") if part in case.options}
    check_row(found["x"][0], case.fit(DATA, "x", **bare), "x", False)
    check_row(found["b"][0], case.fit(DATA, "g", **bare), "g[T.b]", False)


@pytest.mark.filterwarnings("ignore:Overdispersion", "ignore:Dropped")
@pytest.mark.parametrize(
    "covariance",
    [
        {"cov_type": "cluster", "groups": np.arange(300) // 5},
        {"cov_type": "HAC", "cov_kwds": {"time": np.arange(300)[::-1]}},
    ],
)
def test_unadjusted_fits_keep_the_rows_weights_offset_and_covariance(covariance):
    data = DATA.assign(u=DATA["u"].where(DATA["u"] > 0.1))
    options = {"exposure": "w", "freq_weights": "copies"} if "groups" in covariance else {}
    full = fr.poisson("count ~ x + u", data, **options).fit().get_robustcov_results(**covariance)
    alone = fr.poisson("count ~ x", data, subset=data["u"].notna(), **options).fit(**covariance)
    _, found = journal(full, unadjusted=True, float_format="%.9f")
    check_row(found["x"][0], alone, "x", True)
    counts = data["count"] * (data["copies"] if options else 1)
    assert found["Events"][0] == f"{counts[data['u'].notna()].sum():,}"


@pytest.mark.parametrize(("model", "options"), [(fr.feols, {}), (fr.feglm, {"family": "poisson"})])
def test_unadjusted_fits_keep_the_absorbed_factors(model, options):
    data = DATA.assign(cell=np.arange(300) ** 2 // 700)
    full, alone = (model(f"count ~ {x} | cell", data, **options).fit() for x in ("x + u", "x"))
    _, found = journal(full, unadjusted=True, float_format="%.9f", exponentiate=False)
    check_row(found["x"][0], alone, "x", False)
    assert found["cell fixed effects"][::2] == ["Yes", "Yes"]


def test_an_unadjusted_interaction_is_fitted_with_its_parts():
    _, found = journal(
        fr.ols("amount ~ g * x + u", DATA).fit(), unadjusted=True, float_format="%.9f"
    )
    check_row(found["c"][0], fr.ols("amount ~ g * x", DATA).fit(), "g[T.c]:x", False)


def test_models_share_the_unadjusted_columns_only_if_they_share_the_rows():
    small, large = (fr.logit(f"answer ~ {x}", DATA).fit() for x in ("x", "x + g"))
    assert len(journal([small, large], unadjusted=True)[1][""]) == 6
    fewer = fr.logit("answer ~ x + g", DATA[:200]).fit()
    assert journal([small, fewer], unadjusted=True)[1]["N"][::2] == ["300", "300", "200", "200"]


def test_an_aliased_or_diverging_estimate_does_not_pass_for_a_finding():
    data = DATA.assign(twice=2 * DATA["x"], sure=DATA["flag"] & DATA["answer"].eq("yes"))
    with pytest.warns(fr.FormregWarning):
        fit = fr.logit("answer ~ x + twice + sure", data).fit()
    _, found = journal(fit)
    assert found["twice"] == ["not estimable", ""]
    assert found["True"] == ["not estimable", ""]


def test_events_count_rows_or_trials():
    events = str((DATA["answer"] == "no").sum())
    fit = fr.logit("answer ~ x", DATA, event="no", weights="w").fit(cov_type="HC1")
    assert journal(fit)[1]["Events"][0] == events
    _, found = journal(fr.logit("cbind(count, copies) ~ x", DATA).fit())
    totals = [DATA["count"].sum() + DATA["copies"].sum(), DATA["count"].sum()]
    assert [found["Trials"][0], found["Events"][0]] == [f"{total:,}" for total in totals]


def test_a_loaded_model_has_wald_tests_and_no_unadjusted_fits(tmp_path):
    fr.logit("answer ~ g", DATA).fit().save(tmp_path / "model.json")
    loaded = fr.load(tmp_path / "model.json")
    assert "is the Wald test" in str(journal(loaded)[0])
    with pytest.raises(fr.DataError, match="needs the fitted rows"):
        journal(loaded, unadjusted=True)


def test_absorbed_factors_have_rows_and_the_clusters_are_named():
    formulas = ("invest ~ value", "invest ~ value | firm", "invest ~ value | firm + year")
    fits = [fr.feols(text, FIRMS).fit(cov_type="cluster", groups="firm") for text in formulas]
    table = fr.summary_col(fits, rename={"firm": "Firm"})
    assert ["Firm fixed effects", "No", "Yes", "Yes"] in table.tables[0].data
    assert ["year fixed effects", "No", "No", "Yes"] in table.tables[0].data
    assert "Standard errors: CR2, clustered by Firm (11 groups)." in table.notes


def test_ratios_are_named_once_and_a_quasi_fit_has_no_pseudo_r_squared():
    fit = fr.glm("count ~ x", DATA, family="quasipoisson").fit()
    text = str(fr.summary_col(fit, exponentiate=True))
    assert text.lower().count("rate ratios") == 1
    assert "NaN" not in text


def test_a_fit_of_statsmodels_shares_the_rows_of_formregs():
    data = DATA.assign(y=DATA["answer"].eq("yes") * 1)
    fits = [fr.logit("y ~ g + x", data).fit(), smf.logit("y ~ g + x", data).fit(disp=0)]
    for options in ({"stars": True}, {"odds_ratios": True}):
        _, *cells = fr.summary_col(fits, **options).tables[0].data
        assert [row[1] for row in cells] == [row[2] for row in cells]


def test_any_object_with_estimates_errors_and_p_values_has_a_column():
    params = pd.Series({"a": 1.0, "b": 2.0})
    fit = SimpleNamespace(params=params, bse=params[::-1] / 4, pvalues=params / 25)
    table = fr.summary_col(fit, "%.2f", stars=True)
    assert [row[1] for row in table.tables[0].data[1:]] == ["1.00**", "(0.25)", "2.00*", "(0.50)"]
    table, found = journal(fit)
    assert found["a"] == ["1.00 (0.51 to 1.49)", "0.040"]
    assert "The intervals are from the normal distribution." in table.notes
    with pytest.raises(fr.FormregError, match="one number for each"):
        fr.summary_col(SimpleNamespace(params=params, bse=[1.0], pvalues=params))


@pytest.mark.parametrize(
    "options",
    [{"style": "clinical"}, {"unadjusted": True}, {"style": "journal", "intervals": False}],
)
def test_options_that_do_not_suit_the_style_are_refused(options):
    with pytest.raises(fr.FormregError, match="style"):
        fr.summary_col(fr.ols("amount ~ x", DATA).fit(), **options)


def notes_of(table):
    return " ".join(str(table).split())


def test_each_model_names_the_test_that_it_has():
    herds = fr.datasets.load("cbpp")
    formula = "cbind(incidence, size - incidence) ~ C(period)"
    mixed = fr.mixedglm(formula + " + (1 | herd)", herds, family="binomial").fit()
    table, _ = journal(mixed, unadjusted=True)
    assert "is the Wald test of" in notes_of(table)
    assert "keep the random effects" in notes_of(table)
    table, _ = journal({"A": mixed, "B": fr.logit("answer ~ g", DATA).fit()})
    assert "whole term: Wald in A; likelihood-ratio in B." in notes_of(table)
    assert "term, over all classes." in notes_of(journal(fr.mnlogit("g ~ answer", DATA).fit())[0])


@pytest.mark.parametrize(("link", "cov_type"), [("probit", "nonrobust"), ("logit", "HC1")])
def test_unadjusted_columns_are_not_shared_across_links_or_covariances(link, cov_type):
    first = fr.glm("answer ~ g", DATA, family="binomial").fit()
    second = fr.glm("answer ~ x", DATA, family="binomial", link=link).fit(cov_type=cov_type)
    _, found = journal([first, second], unadjusted=True, float_format="%.9e")
    assert found["x"][0] == ""
    check_row(found["x"][4], second, "x", link == "logit")


@pytest.mark.parametrize(("terms", "noted"), [("g * x", True), ("g + x", False), ("g:x", False)])
def test_a_term_in_an_interaction_does_not_pass_for_an_overall_effect(terms, noted):
    table, _ = journal(fr.logit(f"answer ~ {terms}", DATA).fit())
    assert ("is part of an interaction" in notes_of(table)) == noted


@pytest.mark.parametrize(("terms", "noted"), [("0 + g + x", True), ("g", False), ("0 + x", False)])
def test_odds_do_not_pass_for_odds_ratios(terms, noted):
    fit = fr.logit(f"answer ~ {terms}", DATA).fit()
    tidy = fr.table(fit.tidy(exponentiate=True))
    for table in (journal(fit)[0], fr.summary_col(fit, exponentiate=True), tidy):
        assert ("the rows of g are baselines, not ratios" in notes_of(table)) == noted
    assert "odds ratios, with standard errors on the log scale" in notes_of(tidy)


def test_cutpoints_do_not_pass_for_ratios():
    fit = fr.ordinal("g ~ x", DATA.assign(g=pd.Categorical(DATA["g"], ordered=True))).fit()
    for table in (fr.summary_col(fit, exponentiate=True), fr.table(fit.tidy(exponentiate=True))):
        assert "Not exponentiated: a|b, b|c." in notes_of(table)
    assert "Not exponentiated" not in notes_of(journal(fit)[0])


def test_unadjusted_columns_are_not_shared_by_samples_that_only_have_one_size():
    fits = [fr.ols("amount ~ g", DATA[:150]).fit(), fr.ols("amount ~ x", DATA[150:]).fit()]
    assert journal(fits, unadjusted=True)[1]["x"][0] == ""
    fits = [fr.ols(f"amount ~ {terms}", DATA).fit() for terms in ("g", "x", "g + x")]
    assert len(journal(fits, unadjusted=True)[1]["x"]) == 8


def test_a_factor_with_slopes_or_dummies_has_fixed_effects():
    terms = ("value", "value | firm[year]", "value | firm", "value + C(firm) + firm:year")
    fits = [fr.feols(f"invest ~ {text}", FIRMS).fit() for text in terms]
    rows = fr.summary_col(fits, rename={"firm": "Firm", "year": "Year"}).tables[0].data
    assert ["Firm fixed effects", "No", "Yes", "Yes", "Yes"] in rows
    assert ["Firm × Year slopes", "No", "Yes", "No", "Yes"] in rows
    fit = fr.feols("invest ~ value + capital | firm[year]", FIRMS).fit()
    assert journal(fit, unadjusted=True)[1]["firm × year slopes"][::2] == ["Yes", "Yes"]


def test_random_effects_are_in_order_and_renamed():
    sleep = fr.datasets.load("sleepstudy")
    terms = ("(1 | subject)", "(days | subject)", "(days || subject)")
    fits = [fr.mixedlm(f"reaction ~ days + {text}", sleep).fit() for text in terms]
    _, found = journal(fits, rename={"days": "Day", "subject": "Person"})
    correlation = "Correlation of Intercept and Day: Person"
    spreads = ["SD of Intercept: Person", "SD of Day: Person", correlation, "Residual SD"]
    assert list(found)[3:] == [*spreads, "Groups: Person", "N"]
    assert found[correlation][::2] == ["", "0.066", ""]  # as in lme4


@pytest.mark.parametrize("term", ["i(since, ref=-1)", "C(since, Treatment(-1))"])
def test_an_event_study_is_in_order_of_time(term):
    short, long = (
        fr.ols(f"invest ~ {term}", FIRMS.assign(since=(FIRMS["year"] - 1945).clip(-k, k))).fit()
        for k in (2, 3)
    )
    assert list(journal([short, long])[1])[3:-1] == [str(since) for since in range(-3, 4)]
    assert list(journal(short, hide=[short.params.index[-1]])[1])[3:-1] == ["-2", "-1", "0", "1"]
    labels = [row[0] for row in fr.summary_col([short, long]).tables[0].data]
    assert labels[3:15:2] == [f"since: {since}" for since in (-3, -2, 0, 1, 2, 3)]


def test_a_reference_comes_last_if_it_is_the_last_period_and_first_among_words():
    data = FIRMS[FIRMS["year"] < 1938]
    found = journal(fr.ols("invest ~ i(year, ref=1937)", data).fit())[1]
    assert list(found)[3:-1] == ["1935", "1936", "1937"]
    found = journal(fr.ols("amount ~ C(g, Treatment('b'))", DATA).fit())[1]
    assert list(found)[3:-1] == ["b", "a", "c"]


@pytest.mark.parametrize("style", ["stacked", "journal"])
def test_notes_are_in_a_readers_words_and_can_be_left_out(style):
    fit = fr.ols("amount ~ x", DATA, subset=DATA["u"] > 0.1, weights="w").fit()
    counts = fr.glm("count ~ x", DATA, family="quasipoisson", exposure=DATA["w"]).fit()
    assert "of count (with an exposure)." in str(fr.summary_col(counts, style=style))
    table = fr.summary_col(fit, style=style, rename={"w": "Size"})
    assert table.notes[1:] == (
        "Linear regression of amount (weights: Size; on a subset of the rows).",
        "Standard errors: classical.",
    )
    assert fr.summary_col(fit, style=style, notes="Mine.", auto_notes=False).notes == ("Mine.",)
