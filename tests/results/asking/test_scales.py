"""The units and the range of means and predictions. scales_answers.R stores emmeans' answers."""

import json
from pathlib import Path

import numpy as np
import pytest
from inference_cases import close

import formreg as fr

R = json.loads(Path(__file__).with_name("scales_answers.json").read_text())
BIRDS = fr.datasets.load("penguins").dropna()
BIRDS = BIRDS.rename(columns={"body_mass_g": "mass", "bill_length_mm": "bill"})
DOCTORS = fr.datasets.load("doctors")
NUMBERS = ["estimate", "std_error", "conf_low", "conf_high"]
DEATHS = "deaths ~ smoker + C(age)"


def notes_of(table):
    return " ".join(table.attrs["notes"])


@pytest.mark.parametrize(
    ("response", "link", "name"),
    [
        ("np.sqrt(mass)", "sqrt", "Back-transformed mean of mass."),
        ("sqrt(mass)", "sqrt", "Back-transformed mean of mass."),
        ("I(1 / mass)", "inverse", "Harmonic mean of mass."),
        ("I((1 / mass))", "inverse", "Harmonic mean of mass."),
        ("I(1000/mass)", "inverse", "Harmonic mean of mass."),
    ],
)
def test_a_root_and_a_reciprocal_are_transformed_back(response, link, name):
    means = fr.ols(f"{response} ~ species + sex + bill", BIRDS).fit().marginal_means("species")
    close(means.tidy()[NUMBERS], R[link]["means"])
    pairs = means.pairwise("none")
    close(pairs[NUMBERS], R[link]["pairs"])
    assert means.notes[0] == name and f"on the {link} scale" in notes_of(pairs)


@pytest.mark.parametrize("log", ["log", "log2", "log10"])
def test_a_logarithm_needs_no_prefix_to_give_geometric_means(log):
    fit = fr.ols(f"{log}(mass) ~ sex", BIRDS).fit()
    female, male = np.exp(np.log(BIRDS["mass"]).groupby(BIRDS["sex"]).mean())
    close(fit.marginal_means("sex").tidy()["estimate"], [female, male])
    close(fit.marginal_effects(scale="ratio")["estimate"], [male / female])


@pytest.mark.parametrize(("response", "q"), [("np.log(mass)", 0.87), ("I(1 / mass)", 0.13)])
def test_a_quantile_that_is_transformed_back_is_named_as_one(response, q):
    means = fr.quantreg(f"{response} ~ sex", BIRDS).fit(q=0.87).marginal_means("sex")
    by_sex = BIRDS.groupby("sex")["mass"]
    close(means.tidy()["estimate"], by_sex.agg(np.quantile, q, method="inverted_cdf"))
    assert means.notes[0] == f"Quantile {q} of mass."


@pytest.mark.parametrize("response", ["np.sqrt(y)", "I(1 / y)"])
def test_a_root_or_a_reciprocal_below_zero_is_warned_of(response):
    steep = np.array([0.1, 0.2, 0.1, 0.3, 9.0])
    data = {"x": range(5), "y": steep**2 if "sqrt" in response else 1 / steep}
    fit = fr.ols(f"{response} ~ x", data).fit()
    assert np.polyval(np.polyfit(range(5), steep, 1), 0) < 0
    with pytest.warns(fr.DataWarning, match="the mean of '0' is below zero"):
        fit.marginal_means("x", at={"x": [0, 4]})
    fit.marginal_means("x", at={"x": [0, 4]}, scale="link")


def test_a_mixed_model_says_that_its_probabilities_are_for_a_typical_group():
    formula = "cbind(incidence, size - incidence) ~ period + (1 | herd)"
    fit = fr.mixedglm(formula, fr.datasets.load("cbpp"), family="binomial").fit()
    predictions = fit.marginal_predictions("period", random="zero")
    for table in (fit.marginal_means("period").tidy(), predictions):
        close(table["estimate"], fit.predict(table[["period"]], random=False))
        assert "For a typical group" in notes_of(table)


@pytest.mark.parametrize("response", ["np.log1p(mass)", "I(1 / mass + 2)", "I(bill / mass)"])
def test_any_other_response_is_left_as_it_is_and_says_so(response):
    fit = fr.ols(f"{response} ~ sex", BIRDS).fit()
    for table in (fit.marginal_means("sex").tidy(), fit.marginal_predictions("sex")):
        close(table["estimate"], fit.predict({"sex": ["female", "male"]}))
        assert f"scale of {response}, and not transformed back" in notes_of(table)


@pytest.mark.parametrize(
    ("offset", "options"), [("", {"exposure": "years"}), ("+ offset(np.log(years))", {})]
)
def test_rates_are_for_the_exposure_given(offset, options):
    fit = fr.poisson(DEATHS + offset, DOCTORS, **options).fit()
    rates = fit.marginal_means("smoker", at={"years": 1000})
    close(rates.tidy()[NUMBERS], R["rates"], 1e-6)
    assert "rates for years = 1000." in rates.notes[-1]
    assert "keeps its own years" in notes_of(fit.marginal_predictions("smoker"))
    assert "for years = 1000." in notes_of(fit.marginal_predictions("smoker", at={"years": 1000}))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "years"}, "Give it one value"),
        ({"at": {"years": [1, 2]}}, "Give it one value"),
        ({"at": {"years": 0}}, "must be positive"),
    ],
)
def test_an_exposure_takes_one_positive_value(options, message):
    with pytest.raises(fr.DataError, match=message):
        fr.poisson(DEATHS, DOCTORS, exposure="years").fit().marginal_means("smoker", **options)


def test_an_offset_needs_all_its_variables():
    fit = fr.poisson(f"{DEATHS} + offset(np.log(years * k))", DOCTORS.assign(k=2)).fit()
    rates = fit.marginal_means("smoker", at={"years": 1000, "k": 2})
    close(rates.tidy()[NUMBERS], R["rates"], 1e-6)
    with pytest.raises(fr.DataError, match="also depends on 'k'"):
        fit.marginal_means("smoker", at={"years": 1000})


def test_the_interval_of_a_probability_stops_at_zero_and_one():
    fit = fr.logit("sex ~ mass", BIRDS[::12]).fit()
    table = fit.marginal_predictions({"mass": [3000, 4200, 5700]})
    margins = np.outer(table["std_error"], [-1.959963985, 1.959963985])
    symmetric = table[["estimate"]].to_numpy() + margins
    assert symmetric.min() < 0 and symmetric.max() > 1
    close(table[["conf_low", "conf_high"]], symmetric.clip(0, 1))
    assert "cut off" in notes_of(table)
    assert "cut off" not in notes_of(fit.marginal_predictions({"mass": [4200]}))


@pytest.mark.parametrize("link", ["log", "identity"])
def test_a_probability_stops_at_one_though_its_link_does_not(link):
    data = {"y": [0] + [1] * 19 + [0, 1] * 10, "g": ["a"] * 20 + ["b"] * 20}
    table = fr.glm("y ~ g", data, "binomial", link=link).fit().marginal_predictions("g")
    risks = np.array([0.95, 0.5])
    symmetric = risks + 1.959963985 * np.sqrt(risks * (1 - risks) / 20)
    assert symmetric[0] > 1
    close(table["conf_high"], symmetric.clip(0, 1))


def test_a_probability_beyond_one_keeps_its_whole_interval():
    data = {"y": [0, 0, 0, 1, 0, 1, 0, 1, 1, 0, 1, 0, 1, 1, 0, 1], "x": np.arange(16) // 4}
    fit = fr.glm("y ~ x", data, "binomial", link="log").fit()
    with pytest.warns(fr.ExtrapolationWarning):
        row = fit.marginal_predictions({"x": [5]}).iloc[0]
    assert row["estimate"] > 1
    close(row["conf_high"], row["estimate"] + 1.959963985 * row["std_error"])


def test_only_a_value_far_outside_the_data_is_warned_of():
    fit = fr.ols("mass ~ sex * bill", BIRDS).fit()
    for call in (
        lambda bill: fit.marginal_predictions("sex", at={"bill": bill}),
        lambda bill: fit.marginal_predictions({"bill": [40, bill]}),
        lambda bill: fit.marginal_effects({"bill": bill}),
        lambda bill: fit.marginal_means("sex", at={"bill": bill}),
    ):
        call(60)
        with pytest.warns(fr.ExtrapolationWarning, match="bill = 90 .* 32.1 to 59.6"):
            call(90)


def test_a_t_test_compares_slopes_as_emtrends_does():
    chinstrap, gentoo = "bill:species[T.Chinstrap]", "bill:species[T.Gentoo]"
    fit = fr.ols("mass ~ bill * species", BIRDS).fit()
    test = fit.t_test([chinstrap, gentoo, f"{gentoo} - {chinstrap}"])
    close(np.c_[test.effect, test.sd, test.conf_int()], R["slopes"])
