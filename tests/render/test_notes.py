"""What published tables say under and about their numbers, and under which names."""

import json
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import formreg as fr
from formreg.render import numbers

# These columns are spelled like words of the notes, which must stay as they are.
NAMES = {"a": "Falls", "each": "Ward", "equal": "Arm", "weights": "Mass", "rates": "Years"}
NAMES |= {"over": "Site {0}", "unused": "Not in any model"}


@pytest.fixture(scope="module")
def data():
    random, size = np.random.default_rng(3), 120
    return pd.DataFrame(
        {
            "a": random.negative_binomial(8, 0.75, size),
            "each": np.resize(["east", "west"], size),
            "equal": np.resize(["drug", "drug", "none", "none"], size),
            "over": random.choice(list("xyz"), size),
            "weights": np.resize([1.0, 2.0, 6.0], size),
            "rates": random.uniform(0.9, 1.1, size),
            "id": np.arange(size) // 4,
        }
    )


@pytest.fixture(scope="module")
def counts(data):
    model = fr.poisson("a ~ equal * each + over + weights", data, exposure="rates")
    return model.fit(cov_type="cluster", groups="id")


def row(table, label):
    return next(cells[1:] for cells in table.tables[0].data if cells[0].strip() == label)


def test_new_names_reach_the_notes_and_spare_their_words(counts):
    pairs = counts.marginal_means("equal", by="each", at={"rates": 100}).pairwise()
    for frame in (pairs, pickle.loads(pickle.dumps(pairs)).copy()):
        assert fr.table(frame, rename=NAMES | {"id": "Home"}).notes == (
            "Predicted Falls.",
            "Averaged over Site {0}, with equal weights.",
            "Held at Mass = 3.",
            "These are rates for Years = 100.",
            "Standard errors: clustered by Home (30 groups).",
            "Each contrast is a ratio.",
            "Not adjusted, since there is only one comparison within each Ward.",
        )
    assert json.loads(json.dumps(pairs.attrs))["notes"][0] == "Predicted a."


def test_one_dict_serves_every_table(counts):
    for frame in (counts, counts.anova(), counts.marginal_effects()):
        assert "Arm" in str(fr.table(frame, rename=NAMES))
    assert "Dispersion" in str(fr.table(counts.diagnostics(), rename=NAMES))
    assert "regression of Falls (exposure: Years)" in str(fr.summary_col(counts, rename=NAMES))


def test_a_variable_called_p_does_not_rename_the_p_values(data):
    fit = fr.ols("a ~ p", data.assign(p=data["weights"])).fit()
    header, _, slope = fr.table(fit, rename={"p": "Price"}).tables[0].data
    assert "p" in header and slope[0] == "Price"


def test_effects_say_what_they_are_of(counts, data):
    effects = counts.marginal_effects({"rates": 100, "weights": 2}, variables="equal")
    assert fr.table(effects, rename=NAMES).notes == (
        "Predicted Falls: changes, averaged over the fitted rows.",
        "These are for Years = 100, Mass = 2.",
        "Standard errors: clustered by id (30 groups).",
    )
    fit = fr.poisson("a ~ equal", data, exposure=data["rates"].to_numpy()).fit()
    assert "keeps its own exposure, so" in fit.marginal_effects().attrs["notes"][-1]


def test_means_state_the_null_that_they_test(counts):
    table = counts.marginal_means("over").tidy()
    assert "tests a mean of 1 in these units" in table.attrs["notes"][-1]
    on_log_scale = np.log(table["estimate"] / 1) / (table["std_error"] / table["estimate"])
    assert_allclose(table["statistic"], on_log_scale)


def test_warnings_travel_under_the_new_names(data):
    with pytest.warns(fr.DataWarning):
        fit = fr.ols("a ~ equal", data.assign(a=data["a"].where(data.index > 1))).fit()
    warning = "Warning: Dropped 2 of 120 rows with missing values (Falls: 2)."
    bootstrap = fr.table(fit.bootstrap(reps=20), rename=NAMES)
    assert row(bootstrap, "Arm: none") and warning in bootstrap.notes
    assert warning in fr.table(fit.diagnostics(), rename=NAMES).notes


def test_alpha_is_published_without_a_test_or_a_negative_limit(data):
    fit = fr.negativebinomial("a ~ equal", data).fit()
    alpha, error = fit.params["alpha"], fit.bse["alpha"]
    assert fit.conf_int().loc["alpha", 0] < 0 < alpha
    low, high = (f"{alpha * np.exp(z * error / alpha):.4f}" for z in (-1.959964, 1.959964))
    cells = row(fr.table(fit, float_format="%.4f"), "alpha")
    assert cells == [f"{alpha:.4f}", f"{error:.4f}", "", "", low, high]
    table = fr.summary_col(fit, "%.4f", intervals=True)
    assert f"[{low}, {high}]" in str(table) and "anova_lm" not in str(table)
    assert "anova_lm" in str(fit.summary())


def test_both_negative_binomials_show_alpha(data):
    data = data.assign(a=data["a"] ** 2)
    fits = [fr.negativebinomial("a ~ equal", data).fit()]
    fits += [fr.glm("a ~ equal", data, "negative_binomial").fit()]
    alpha = f"{fits[0].params['alpha']:.3f}"
    assert fits[0].pvalues["alpha"] < 0.01
    assert row(fr.summary_col(fits, "%.3f", stars=True), "alpha") == [alpha, alpha]
    journal = fr.summary_col(fits, style="journal")
    assert row(journal, "Dispersion (alpha)") == [alpha, "", alpha, ""]
    assert "fixed at 1" not in str(journal)


def test_an_event_study_with_a_multiplier_has_its_reference_row(data):
    data = data.assign(year=np.resize([1989, 1990, 1991], len(data)), ban=data["id"] % 2)
    fit = fr.ols("a ~ i(year, ban, ref=1990)", data).fit()
    rows = fr.summary_col(fit, style="journal").tables[0].data
    assert [cells[0].strip() for cells in rows[3:6]] == ["1989", "1990", "1991"]
    assert rows[4][1] == "0 (reference)"


def test_a_renamed_spline_reads_as_words(data):
    fit = fr.ols("a ~ ns(rates, df=3)", data).fit()
    table = fr.summary_col(fit, style="journal", rename={"rates": "Age, years"})
    assert row(table, "Age, years (natural spline, df=3)")


def test_a_note_of_several_models_is_given_once(data):
    model = fr.ols("a ~ weights", data)
    notes = fr.summary_col([model.fit(), model.fit(cov_type="HC1"), model.fit()]).notes
    assert notes[-2:] == (
        "(1), (3): Standard errors: classical.",
        "(2): Standard errors: robust (HC1).",
    )


@pytest.mark.parametrize(
    ("ratio", "text"), [(1.00096, "1.001"), (0.9971, "0.997"), (1.0002, "1.0002")]
)
def test_a_ratio_near_one_gets_the_fewest_decimals(ratio, text):
    assert numbers.odds_ratio(np.log(ratio), "{:.2f}".format) == text


def test_latex_notes_are_no_larger_than_their_table():
    frame = pd.DataFrame(np.full((1, 9), 1000000), columns=list("abcdefghi"))
    sizes = re.findall(r"\\(\w+size|small)\b", fr.table(frame, notes="Mine.").as_latex())
    assert sizes == ["scriptsize", "scriptsize"]


@pytest.mark.parametrize("value", ["plain text", "[1]", 3, 2.5, None, [1], {"x": 1}, np.ones(2)])
def test_a_users_own_attrs_break_nothing(value):
    frame = pd.DataFrame({"term": ["x"], "estimate": [1.5], "conf_low": [1.0]})
    expected = fr.table(frame).tables[0].data
    keys = ("labels", "notes", "warnings", "headings", "label_columns", "conf_alpha")
    frame.attrs = dict.fromkeys(keys, value)
    assert fr.table(frame).tables[0].data == expected


def test_a_share_of_trials_is_not_named_as_an_event():
    doses = pd.DataFrame({"dead": [1, 2, 5, 7], "alive": [9, 8, 4, 2], "dose": [1.0, 2, 3, 4]})
    doses = doses.eval("total = dead + alive").eval("share = dead / total")
    counted = fr.logit("cbind(dead, alive) ~ dose", doses).fit()
    shared = fr.logit("share ~ dose", doses, weights="total").fit()
    assert counted.marginal_means({"dose": [1, 2]}).notes[0] == "Probability of a success."
    assert shared.marginal_means({"dose": [1, 2]}).notes[0] == "Predicted share."


@pytest.mark.parametrize(
    ("terms", "said"), [("species * bill_depth_mm", True), ("species + sex", False)]
)
def test_a_journal_says_when_a_heading_is_tested_without_its_interaction(penguins, terms, said):
    table = fr.summary_col(fr.ols(f"body_mass_g ~ {terms}", penguins).fit(), style="journal")
    assert ("leaves out the interactions" in " ".join(table.notes)) == said


def test_a_model_without_ratios_says_so_beside_one_with_them(penguins):
    fits = [
        fr.ols("year ~ sex", penguins).fit(),
        fr.poisson("year ~ sex", penguins).fit(cov_type="HC1"),
    ]
    notes = fr.summary_col(fits, model_names=["Linear", "Rates"], exponentiate=True).notes
    (own,) = (note for note in notes if "Coefficients, and not ratios." in note)
    assert own.startswith("Linear") and "Rates" not in own
    assert "dispersion" not in " ".join(notes)  # robust errors do not depend on it
