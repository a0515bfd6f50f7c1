"""Each way of giving an offset, on the fitted rows and on new ones."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from inference_cases import close
from model_table import any_dispersion
from sources import CHUNKED

import formreg as fr

pytestmark = any_dispersion

DOCTORS = fr.datasets.load("doctors")
FORMULA = "deaths ~ smoker + age"
PEER = smf.glm(FORMULA, DOCTORS, family=sm.families.Poisson(), exposure=DOCTORS["years"]).fit()
NEW = DOCTORS.iloc[[1, 7]].assign(years=[100, 2000])
EXPECTED = PEER.predict(NEW, exposure=NEW["years"])


def rates(formula=FORMULA, data=DOCTORS, **options):
    return fr.glm(formula, data, "poisson", **options).fit(cov_type="nonrobust")


@pytest.mark.parametrize(
    ("extra", "options"),
    [
        ("", {"exposure": "years"}),
        (" + offset(np.log(years))", {}),
        (" + offset(np.log(years) / 4) + offset(0.75 * np.log(years))", {}),
    ],
)
def test_a_named_column_is_read_from_new_data(extra, options, tmp_path):
    fit = rates(FORMULA + extra, **options)
    close(fit.params, PEER.params)
    fit.save(tmp_path / "rates.json")
    for each in (fit, fr.load(tmp_path / "rates.json")):
        close(each.predict(NEW), EXPECTED)
        close(each.predict(NEW.iloc[0].to_dict()), EXPECTED.iloc[0])
        with pytest.raises(fr.DataError, match="'years'"):
            each.predict(NEW.drop(columns="years"))


@pytest.mark.parametrize("argument", ["offset", "exposure"])
@pytest.mark.slow
def test_values_must_come_with_new_data_too(argument, tmp_path):
    old, new = (np.log(d["years"]) if argument == "offset" else d["years"] for d in (DOCTORS, NEW))
    fit = rates(**{argument: old.to_numpy()})
    close(fit.augment()["fitted"], PEER.mu)
    close(
        fit.get_prediction().se_mean,
        PEER.get_prediction(DOCTORS, exposure=DOCTORS["years"]).se_mean,
        1e-5,
    )
    close(fit.design_matrix(NEW), PEER.model.exog[[1, 7]])
    assert fit.check_data(NEW)["ok"].all()
    fit.report(tmp_path / "rates.html", cv=None)
    fit.save(tmp_path / "rates.json")
    for each in (fit, fr.load(tmp_path / "rates.json")):
        close(each.predict(NEW, **{argument: new}), EXPECTED)
        close(each.get_prediction(NEW, **{argument: new}).predicted_mean, EXPECTED)
        close(each.evaluate(NEW, **{argument: new})["mae"], (NEW["deaths"] - EXPECTED).abs().mean())
        for method in (each.predict, each.get_prediction, each.evaluate, each.augment):
            with pytest.raises(fr.DataError, match=f"Pass {argument}="):
                method(NEW)


def test_one_number_gives_a_rate():
    close(rates(exposure="years").predict(NEW, exposure=1000), 1000 * EXPECTED / NEW["years"])


def test_the_dot_leaves_out_the_offset():
    for fit in (rates("deaths ~ .", exposure="years"), rates("deaths ~ . + offset(np.log(years))")):
        close(fit.params, PEER.params)


def test_a_column_may_be_named_offset():
    data = DOCTORS.rename(columns={"age": "offset"})
    close(rates("deaths ~ smoker + offset", data, exposure="years").params, PEER.params)


@pytest.mark.parametrize("options", [{"exposure": "years"}, {}])
def test_the_effect_of_a_variable_that_is_in_the_offset_too(options):
    fit = rates("deaths ~ years" + " + offset(np.log(years))" * (not options), **options)
    up, down = (fit.predict(DOCTORS.assign(years=DOCTORS["years"] + step)) for step in (0.1, -0.1))
    close(fit.marginal_effects()["estimate"], (up - down).mean() / 0.2)


def test_fits_are_nested_only_if_their_offsets_are():
    fixed, free = rates(exposure="years"), rates(f"{FORMULA} + np.log(years)")
    close(fr.anova_lm(fixed, free)["chi2"][1], fixed.deviance - free.deviance)
    with pytest.raises(fr.DataError, match="not nested"):
        fr.anova_lm(rates("deaths ~ age"), fixed)


@pytest.mark.parametrize("source", CHUNKED)
def test_from_chunks(source, tmp_path):
    data = CHUNKED[source](DOCTORS, tmp_path)
    fit, whole = rates(data=data, exposure="years"), rates(exposure="years")
    close([*fit.params, *fit.bse, fit.null_deviance], [*PEER.params, *PEER.bse, PEER.null_deviance])
    close(fit.cross_validate(5).metrics, whole.cross_validate(5).metrics)
    with pytest.raises(fr.DataError, match=r"exposure must be positive.* 6 rows"):
        rates(
            FORMULA,
            CHUNKED[source](DOCTORS.assign(t=DOCTORS["age"] - 60), tmp_path),
            exposure="t",
        )


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("deaths ~ smoker:offset(age)", {}, "term of its own"),
        ("deaths ~ I(2 * offset(age))", {}, "outermost"),
        ("deaths ~ offset(smoker)", {}, "'smoker' holds text"),
        ("deaths ~ offset(np.log(age - 40))", {}, "not finite in 2 rows"),
        (FORMULA, {"exposure": "years", "family": "gaussian"}, "needs a log or cloglog link"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(fr.FormregError, match=message):
        fr.glm(formula, DOCTORS, **{"family": "poisson"} | options).fit()
