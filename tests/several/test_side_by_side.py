import numpy as np
import pytest
import statsmodels.formula.api as smf
from model_table import CASES, rows
from numpy.testing import assert_allclose
from statsmodels.iolib.summary2 import summary_col

import formreg as fr


@pytest.fixture
def fits(penguins):
    terms = ("flipper_length_mm + C(species)", "flipper_length_mm + species * sex")
    return [fr.ols(f"body_mass_g ~ {right}", penguins).fit() for right in terms]


def cells(table, below=False):
    """The cells of each labelled row, or of the row under it."""
    data = table.tables[0].data
    return {
        row[0]: data[at + below][1:]
        for at, row in enumerate(data[: -1 if below else None])
        if row[0]
    }


def test_the_cells_are_statsmodels(crime):
    formulas = ["murder ~ poverty + urban", "murder ~ poverty + urban + single + white"]
    options = {"stars": True, "regressor_order": ["Intercept", "poverty", "urban", "single"]}
    ours = fr.summary_col([fr.ols(f, crime).fit() for f in formulas], **options)
    theirs = summary_col([smf.ols(f, crime).fit() for f in formulas], **options).tables[0]
    assert ours.tables[0].data[1:11] == theirs.reset_index().to_numpy().tolist()[:10]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Overdispersion")
def test_any_mix_with_a_column_per_class():
    fits = {case.name: case.fit(rows()) for case in CASES}
    table = fr.summary_col(fits, float_format="%.8f")
    expected = [np.ravel(fit.params.loc["center(x)"]) for fit in fits.values()]
    assert_allclose(np.array(cells(table)["center(x)"], float), np.concatenate(expected), atol=1e-8)
    assert {"mnlogit: green", "mnlogit: red"} <= set(table.tables[0].data[0])
    notes = " ".join(table.notes)
    assert "(event: yes)" in notes
    assert "(base class: blue)" in notes


def test_order_hide_and_rename_take_columns_and_terms(fits):
    table = fr.summary_col(
        fits,
        regressor_order=["flipper_length_mm", "species[T.Gentoo]"],
        hide=["Intercept", "species:sex"],
        rename={"species": "Species", "sex[T.male]": "Male"},
        statistics=[],
    )
    shown = ["flipper_length_mm", "Species: Gentoo", "Species: Chinstrap", "Male"]
    assert list(cells(table)) == shown
    assert all(cells(table)["Species: Gentoo"])  # `species` and `C(species)` share the row
    assert table.notes[-1] == "Fitted but not shown: Intercept, Species × sex."
    only = fr.summary_col(fits, regressor_order=["sex"], drop_omitted=True, statistics=[])
    assert list(cells(only)) == ["sex: male"]


def test_other_reference_levels_get_other_rows(fits, penguins):
    other = fr.ols("body_mass_g ~ C(species, Treatment('Chinstrap'))", penguins).fit()
    found = cells(fr.summary_col([fits[0], other]))
    assert found["species: Gentoo (vs Adelie)"][1] == ""
    assert found["species: Gentoo (vs Chinstrap)"][0] == ""


def test_odds_ratios_leave_a_regression_alone(anes):
    fits = [fr.logit("vote ~ PID", anes).fit(), fr.ols("vote ~ PID", anes).fit()]
    theirs = smf.logit("vote ~ PID", anes).fit(disp=0)
    table = fr.summary_col(fits, odds_ratios=True, alpha=0.1)
    ratio, (low, high) = np.exp(theirs.params["PID"]), np.exp(theirs.conf_int(0.1).loc["PID"])
    assert cells(table)["PID"] == [f"{ratio:.4f}", f"{fits[1].params['PID']:.4f}"]
    assert cells(table, below=True)["PID"][0] == f"[{low:.4f}, {high:.4f}]"
    assert table.notes[0] == "90% confidence intervals in brackets."
    errors = cells(fr.summary_col(fits, odds_ratios=True, intervals=False), below=True)
    assert errors["PID"][0] == f"({ratio * theirs.bse['PID']:.4f})"


def test_the_foot(fits, penguins):
    fits = [fits[0], fr.logit("sex ~ body_mass_g", penguins).fit()]
    info = {"SSR": lambda fit: fit.ssr, "Sample": lambda fit: "all"}
    found = cells(fr.summary_col(fits, "%.1f", statistics=["nobs", "aic", "auc"], info_dict=info))
    assert found["Observations"] == ["333", "333"]
    assert found["AIC"] == [f"{fit.aic:.1f}" for fit in fits]
    assert found["Area under ROC curve (AUC)"] == ["", f"{fits[1].metrics['auc']:.1f}"]
    assert (found["SSR"], found["Sample"]) == ([f"{fits[0].ssr:.1f}", ""], ["all", "all"])


@pytest.mark.parametrize("form", [None, "%.3f"])
def test_a_small_coefficient_is_not_zero(crime, form):
    fit = fr.ols("murder ~ poverty", crime.assign(poverty=crime["poverty"] * 1e8)).fit()
    (cell,) = cells(fr.summary_col(fit, form))["poverty"]
    assert_allclose(float(cell), fit.params["poverty"], rtol=0.05)


def test_notes_give_covariance_and_lost_rows(fits):
    with pytest.warns(fr.DataWarning):
        gappy = fr.ols("body_mass_g ~ sex", fr.datasets.load("penguins")).fit(cov_type="HC3")
    note = fr.summary_col([fits[0], gappy], model_names=["A", "B"]).notes[-1]
    assert note.startswith("B: Standard errors: robust (HC3). Reference level: sex = female.")
    assert "Dropped 11 of 344 rows" in note


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hide": ["specie"]}, "Did you mean 'species'"),
        ({"regressor_order": ["x"]}, "regressor_order has 'x'"),
        ({"rename": {"x": "y"}}, "rename has 'x'"),
        ({"model_names": ["one"]}, "for 2 models"),
        ({"float_format": ".2f"}, "float_format"),
        ({"statistics": ["r"]}, "statistics must be"),
        ({"odds_ratios": True}, "log-odds"),
        ({"info_dict": ["N"]}, "must be a dict"),
        ({"info_dict": {"N": 3}}, "needs a function"),
    ],
)
def test_bad_options_are_named(fits, options, message):
    with pytest.raises(fr.FormregError, match=message):
        fr.summary_col(fits, **options)


@pytest.mark.parametrize("scale", [1e3, 1e12, 1e-6, -1e-6])
def test_an_odds_ratio_is_never_rounded_to_one_zero_or_infinity(penguins, scale):
    fit = fr.logit("sex ~ m", penguins.assign(m=penguins["body_mass_g"] * scale)).fit()
    table = fr.summary_col(fit, odds_ratios=True)
    texts = [*cells(table)["m"], *cells(table, below=True)["m"][0][1:-1].split(", ")]
    logs = [float(t[4:-1]) if t.startswith("exp") else np.log(float(t)) for t in texts]
    assert_allclose(logs, [fit.params["m"], *fit.conf_int().loc["m"]], rtol=0.05)


def test_a_huge_number_gets_an_exponent(crime):
    fit = fr.ols("murder ~ poverty", crime.assign(poverty=crime["poverty"] * 1e-20)).fit()
    assert cells(fr.summary_col(fit, "%.1f"))["poverty"] == [f"{fit.params['poverty']:.2e}"]


def test_a_response_can_be_renamed(fits, penguins):
    both = [fits[0], fr.logit("sex ~ body_mass_g", penguins).fit()]
    table = fr.summary_col(both, rename={"body_mass_g": "Mass (g)"})
    assert table.tables[0].data[0] == ["", "(1): Mass (g)", "(2): sex"]
    assert "Linear regression of Mass (g)." in str(
        fr.summary_col(fits, rename={"body_mass_g": "Mass (g)"})
    )


def labels(formula, data=None, **options):
    fit = fr.ols(formula, rows() if data is None else data).fit()
    return list(cells(fr.summary_col(fit, statistics=[], **options)))


def test_a_variable_is_found_in_functions_splines_and_interactions():
    formula = "amount ~ w + u + np.log(x) + poly(x, 2) + w:x + I(u**2)"
    of_x = ["np.log(x)", "poly(x, 2): part 1", "poly(x, 2): part 2", "w × x"]
    assert labels(formula, hide=["x"]) == ["Intercept", "w", "u", "I(u ** 2)"]
    assert labels(formula, regressor_order=["x"])[:4] == of_x
    assert labels(formula, regressor_order=["w", "x"])[:5] == ["w", *of_x]
    assert labels(formula, regressor_order=["x", "u"], drop_omitted=True) == [*of_x, "u"]


def test_a_variable_that_is_a_term_finds_that_term_alone():
    formula = "amount ~ u + x + I(x**2) + u:x"
    assert labels(formula, hide=["x"]) == ["Intercept", "u", "I(x ** 2)", "u × x"]
    assert labels(formula, regressor_order=["x"]) == ["x", "Intercept", "u", "I(x ** 2)", "u × x"]


@pytest.mark.parametrize(
    ("term", "old", "label"),
    [
        ("I(x * xx)", "x", r"I(N\1 * xx)"),
        ("np.log(log)", "log", r"np.log(N\1)"),
        ("center(center)", "center", r"center(N\1)"),
        ("bs(df, df=3)", "df", r"N\1 (B-spline, df=3): part 3"),
        ("I(g == 'g')", "g", r"I(N\1 == 'g'): True"),
        ("np.log(Q('a b'))", "a b", r"np.log(N\1)"),
        ("np.log(`a b`):u", "a b", r"np.log(N\1) × u"),
    ],
)
def test_rename_changes_only_the_variable(term, old, label):
    data = rows().assign(g=["g", "h"] * 150)
    data = data.assign(**dict.fromkeys(["xx", "log", "center", "df", "a b"], data["w"]))
    assert labels(f"amount ~ {term}", data, rename={old: r"N\1"})[-1] == label


def test_rename_reaches_a_computed_response_and_the_notes():
    fit = fr.ols("np.log(cost) ~ C(x > 50)", rows()).fit()
    notes = fr.summary_col(fit, rename={"cost": "Cost", "x": "Age"}).notes
    assert "Linear regression of np.log(Cost)." in notes
    assert "Reference level: C(Age > 50) = False." in notes
