"""Means, contrasts and averages against the answers of emmeans and marginaleffects.

means_answers.R stores those.
"""

import json
import pickle
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from inference_cases import close
from matplotlib.figure import Figure
from scipy import stats

import formreg as fr
from formreg.inference.effects.contrasts import contrast_weights
from formreg.inference.multiplicity import adjusted

R = json.loads((Path(__file__).parent / "means_answers.json").read_text())
BIRDS = fr.datasets.load("penguins").dropna()
BIRDS = BIRDS.rename(columns={"body_mass_g": "mass", "bill_length_mm": "bill"})
BIRDS["w"] = 1 + np.arange(1, len(BIRDS) + 1) % 3
HIE = fr.datasets.load("randhie").iloc[::10]
HIE = HIE.assign(seen=(HIE["visits"] > 0) * 1, years=1 + np.arange(len(HIE)) % 5 / 4)
NUMBERS = ["estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high"]
MASS, PLAN = "mass ~ species * sex + C(year) + bill", "health + deductible + diseases"
MODELS = {
    "mass": lambda: fr.ols(MASS, BIRDS).fit(),
    "robust": lambda: fr.ols(MASS, BIRDS).fit(cov_type="HC3"),
    "logged": lambda: fr.ols(
        "np.log(mass) ~ species * sex + np.log(bill)", BIRDS, weights="w"
    ).fit(),
    "seen": lambda: fr.logit("seen ~ health * deductible + diseases", HIE).fit(),
    "probit": lambda: fr.glm(f"seen ~ {PLAN}", HIE, "binomial", link="probit").fit(),
    "visits": lambda: fr.glm(f"visits ~ {PLAN}", HIE, "quasipoisson", exposure="years").fit(),
    "rated": lambda: fr.ordinal("visits.clip(0, 3) ~ health + diseases", HIE).fit(),
}
MEANS = {
    "species": ("mass", "species", {}),
    "by_sex": ("mass", "species", {"by": "sex"}),
    "both": ("mass", ["species", "sex"], {}),
    "proportional": ("mass", "species", {"weights": "proportional"}),
    "at": ("mass", "sex", {"at": {"bill": 40, "year": [2007, 2009]}}),
    "number": ("mass", "bill", {"at": {"bill": [40, 45, 50]}}),
    "robust": ("robust", "species", {}),
    "logged": ("logged", "species", {"weights": "proportional"}),
    "seen": ("seen", "health", {}),
    "seen_by": ("seen", "deductible", {"by": "health"}),
    "probit": ("probit", "health", {}),
    "visits": ("visits", "health", {}),
    "latent": ("rated", "health", {"scale": "link"}),
}


@cache
def fit_of(name):
    return MODELS[name]()


def assert_as_emmeans(table, expected, tukey=False):
    """R's own Tukey p-values have an absolute error of up to 1e-8."""
    expected = np.array(expected, float)
    close(table[NUMBERS[:3]], expected[:, :3])
    close(table["p_value"], expected[:, 3], 1e-6, 1e-8 * tukey)
    close(table[NUMBERS[4:]], expected[:, 4:], 1e-6)


@pytest.mark.parametrize("name", MEANS)
def test_means_and_their_pairs(name):
    model, variables, options = MEANS[name]
    means = fit_of(model).marginal_means(variables, **options)
    assert_as_emmeans(means.tidy(), R["means"][name]["means"])
    assert_as_emmeans(means.pairwise(), R["means"][name]["pairs"], tukey=True)


@pytest.mark.parametrize(
    ("name", "kind", "adjust"),
    [
        ("control", "control", "holm"),
        ("consecutive", "consecutive", "fdr"),
        ("poly", "poly", "bonferroni"),
        ("given", {"late": [-1, 0.5, 0.5], "last": {2009: 1, 2008: -1}}, "none"),
    ],
)
def test_other_contrasts(name, kind, adjust):
    table = fit_of("mass").marginal_means("year").contrast(kind, adjust)
    assert_as_emmeans(table, R["contrasts"][name])


def test_dunnetts_adjustment():
    table = fit_of("seen").marginal_means("health").contrast("control", "dunnett")
    expected = np.array(R["contrasts"]["dunnett"])
    assert list(table["contrast"]) == [f"{name} / excellent" for name in ("fair", "good", "poor")]
    close(table["p_value"], expected[:, 3], 0, 1e-3)
    close(
        np.log(table["conf_high"] / table["estimate"]),
        np.log(expected[:, 5] / expected[:, 0]),
        1e-3,
    )


def test_polynomials_are_in_whole_numbers():
    for expected in map(np.atleast_2d, R["polynomials"]):
        close(contrast_weights("poly", ["cell"] * expected.shape[1], "-")[1], expected)


@pytest.mark.parametrize("df", [1, 2.5, 30, 1e4, np.inf])
@pytest.mark.parametrize("means", [3, 40])
def test_tukeys_distribution_is_scipys(means, df):
    count = means * (means - 1) // 2
    t = np.resize([0.5, 2.0, 4.0], count)
    p_values, critical = adjusted("tukey", t, np.full(count, df), None, 0.05)
    law = stats.studentized_range(means, df)
    close(p_values[:3], law.sf(np.sqrt(2) * t[:3]), 1e-7)
    close(law.sf(np.sqrt(2) * critical[0]), 0.05, 1e-7)


def test_an_empty_cell_has_no_mean_under_any_coding():
    for species in ("species", "C(species, Sum)"):
        with pytest.warns(fr.CollinearityWarning, match="Aliased"):
            fit = fr.ols(f"mass ~ {species} * island", BIRDS).fit()
        with pytest.warns(fr.CollinearityWarning, match="'Chinstrap Biscoe'.* not estimable"):
            means = fit.marginal_means("species", by="island")
        assert_as_emmeans(means.tidy(), R["means"]["cells"]["means"])
        with pytest.warns(fr.CollinearityWarning, match="not estimable"):
            assert_as_emmeans(means.pairwise(), R["means"]["cells"]["pairs"], tukey=True)


@pytest.mark.parametrize(
    ("model", "variable", "note"),
    [
        ("mass", "species", "averages over an interaction with sex"),
        ("mass", "year", "Averaged over species, sex, with equal weights"),
        ("logged", "sex", "Geometric mean of mass"),
        ("visits", "health", "rates for one unit of exposure"),
    ],
)
def test_the_means_say_what_they_are(model, variable, note):
    means = fit_of(model).marginal_means(variable)
    assert note in repr(means) and note in " ".join(means.pairwise().attrs["notes"])


def test_labels_plots_and_pickles():
    means = fit_of("mass").marginal_means("species", by="sex")
    table, pairs = means.tidy(), means.pairwise()
    assert list(table.columns) == ["species", "sex", *NUMBERS]
    assert pairs.iloc[3, :2].tolist() == ["Adelie - Chinstrap", "male"]
    lines = means.plot(ax=Figure().subplots()).lines
    close(lines[-1].get_ydata(), table.query("sex == 'male'")["estimate"])
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(means)).pairwise(), pairs)


def test_small_sample_degrees_of_freedom_carry_through():
    fit = fr.ols("mass ~ species + bill", BIRDS).fit(cov_type="CR2", groups=np.arange(333) % 9)
    pair = fit.marginal_means("species").contrast("control", "none")
    close(pair[[*NUMBERS, "df"]], fit.tidy().iloc[1:3][[*NUMBERS, "df"]])


def test_many_factors_need_no_whole_grid():
    random = np.random.default_rng(0)
    data = pd.DataFrame({f"f{k}": random.choice(list("abcd"), 600) for k in range(40)})
    terms = " + ".join(f"C({name}, Sum)" for name in data)
    fit = fr.ols(f"y ~ {terms}", data.assign(y=random.normal(size=600))).fit()
    close(
        fit.marginal_means("f0").tidy()["estimate"][:3], fit.params.iloc[0] + fit.params.iloc[1:4]
    )


def test_averages_are_those_of_marginaleffects():
    fit, columns = fit_of("seen"), ["estimate", "std_error", "conf_low", "conf_high"]
    ratio = fit.marginal_effects(variables="deductible", scale="ratio")
    close(ratio[["estimate", "conf_low", "conf_high", "p_value"]], R["averages"]["ratio"])
    found = {
        "change": fit.marginal_effects(variables={"diseases": [5, 20]}),
        "by": fit.marginal_effects(variables={"deductible": [0, 1]}, by="health"),
        "predictions": fit.marginal_predictions("health"),
        "predictions_by": fit.marginal_predictions({"diseases": [5, 20]}, by="deductible"),
    }
    for name, table in found.items():
        close(table[columns], R["averages"][name])
    assert [ratio["contrast"][0], found["change"]["contrast"][0]] == ["1 / 0", "20 - 5"]
    assert list(found["by"]["health"]) == ["excellent", "fair", "good", "poor"]


def test_averages_keep_each_rows_exposure():
    fit = fit_of("visits")
    low, high = (fit.predict(HIE.assign(deductible=value)).mean() for value in (0, 1))
    close(fit.marginal_predictions("deductible")["estimate"], [low, high])
    close(fit.marginal_effects(variables={"deductible": [0, 1]})["estimate"], high - low)
    ratios = fit.marginal_effects(scale="ratio").set_index("term")
    expected = fit.tidy(exponentiate=True).set_index("term").loc[ratios.index]
    close(ratios[["estimate", *NUMBERS[2:]]], expected[["estimate", *NUMBERS[2:]]])


def test_an_averaged_plot_draws_the_marginal_predictions():
    fit = fit_of("seen")
    x, y = fit.plot_effect("diseases", average=True, ax=Figure().subplots()).lines[0].get_data()
    close(y, [fit.predict(HIE.assign(diseases=value)).mean() for value in x])


@pytest.mark.slow
def test_the_report_shows_the_variables_in_focus(tmp_path):
    fit = fit_of("mass")
    fit.report(tmp_path / "report.html", cv=None, focus=["year", "bill"])
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(
        text in page for text in ("Means by year", "Means by bill", "2008 - 2007", "Effect of year")
    )
    assert f"{fit.marginal_means('year').tidy()['estimate'][0]:.0f}"[:3] in page.replace(",", "")


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "adjust"), [("pairwise", "tukey"), ("control", "dunnett")])
def test_adjusted_intervals_cover_together(kind, adjust):
    random, groups = np.random.default_rng(0), np.repeat(list("abcde"), 4)
    fit = fr.ols("y ~ g", pd.DataFrame({"g": groups, "y": random.normal(size=20)})).fit()
    table = fit.marginal_means("g").contrast(kind, adjust)
    critical = ((table["conf_high"] - table["estimate"]) / table["std_error"]).to_numpy()
    # The multiples do not depend on the response, so many data sets can be tried at once.
    y = random.normal(size=(100_000, 5, 4))
    gaps = y.mean(axis=2) @ contrast_weights(kind, list("abcde"), "-")[1].T
    errors = np.sqrt(y.var(axis=2, ddof=1).mean(axis=1, keepdims=True) / 2)
    assert (np.abs(gaps) <= critical * errors).all(axis=1).mean() == pytest.approx(0.95, abs=0.002)


@pytest.mark.parametrize("log", ["np.log", "np.log10"])
def test_ratios_of_a_logged_response_are_geometric(log):
    found = fr.ols(f"{log}(mass) ~ sex + bill", BIRDS).fit().marginal_effects(scale="ratio")
    expected = fr.ols("np.log(mass) ~ sex + bill", BIRDS).fit().tidy(exponentiate=True)[1:]
    close(found[["estimate", *NUMBERS[2:]]], expected[["estimate", *NUMBERS[2:]]])
    assert list(found["contrast"]) == ["male / female (geometric)", "(bill + 1) / bill (geometric)"]


def test_weights_that_do_not_cancel_give_no_ratio():
    fit = fit_of("seen")
    found = fit.marginal_means("deductible").contrast({"sum": [1, 1]})
    close(
        found["estimate"], fit.marginal_means("deductible", scale="link").tidy()["estimate"].sum()
    )
    assert "on the logit scale" in found.attrs["notes"][-1]


@pytest.mark.parametrize("name", ["class", "contrast", "estimate"])
def test_a_variable_gives_way_to_the_tables_own_columns(name):
    fit = fr.mnlogit(f"species ~ sex + Q('{name}')", BIRDS.assign(**{name: BIRDS["w"] > 1})).fit()
    pairs = fit.marginal_means("sex", by=name).pairwise()
    for table in (pairs, fit.marginal_effects(variables="sex", by=name)):
        assert set(table["class"]) == set(BIRDS["species"])
        assert set(table[f"{name}_"]) == {False, True}
        assert table["contrast"].str.contains("male").all() and table["estimate"].dtype == float


def test_subgroups_and_dates_read_as_in_the_data():
    size = pd.qcut(BIRDS["bill"], 3, labels=["short", "medium", "long"])
    data = BIRDS.assign(size=size, day=pd.to_datetime(BIRDS["year"].astype(str)))
    found = fr.ols("mass ~ C(day)", data).fit().marginal_effects(by="size")
    assert list(found["size"][::2]) == ["short", "medium", "long"]
    assert found["contrast"][0] == "2008-01-01 - 2007-01-01"


def test_the_means_say_that_a_computed_factor_stays_at_one_level():
    means = fr.ols("mass ~ sex + pd.cut(bill, [30, 40, 50, 60])", BIRDS).fit().marginal_means("sex")
    assert "stays at one level" in means.notes[-1]


def test_a_variable_cannot_be_both_varied_and_held():
    with pytest.raises(fr.FormregError, match="both variables and at"):
        fit_of("mass").marginal_predictions("bill", at={"bill": [40, 50]})


@pytest.mark.parametrize("adjust", ["holm", "fdr", "tukey"])
def test_the_note_says_how_and_within_what_the_contrasts_are_adjusted(adjust):
    note = fit_of("mass").marginal_means("species", by="sex").pairwise(adjust).attrs["notes"][-1]
    assert "3 comparisons within each sex" in note
    assert ("intervals are Bonferroni's" in note) == (adjust != "tukey")
