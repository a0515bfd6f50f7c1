import numpy as np
import pandas as pd
import polars as pl
import pytest
from sources import CHUNKED

import formreg as fr

DATA = fr.datasets.load("penguins").dropna().rename(index="bird {}".format)
DATA = DATA.assign(late=DATA["year"] > 2007)
LATE = DATA["late"]
FORMULA = "body_mass_g ~ center(bill_length_mm) + species"


def same(fit, other):
    assert fit.nobs == other.nobs
    np.testing.assert_allclose(fit.params, other.params, 1e-8)


@pytest.mark.parametrize(
    "subset",
    [
        "late",
        LATE,
        LATE[::-1],
        LATE.to_numpy(),
        LATE.tolist(),
        LATE.astype("boolean").where(LATE),
        pl.Series(LATE.to_numpy()),
        DATA.index[LATE],
        list(DATA.index[LATE])[::-1],
    ],
)
def test_each_form_chooses_the_same_rows(subset):
    fit = fr.ols(FORMULA, DATA, subset=subset).fit()
    same(fit, fr.ols(FORMULA, DATA[LATE]).fit())
    assert fit.resid.index.equals(DATA.index[LATE])
    assert "Subset" in str(fit.summary()) and "dropped" not in str(fit.summary())


@pytest.mark.parametrize(
    ("models", "response"),
    [
        ("glm poisson negativebinomial lasso ridge elastic_net", "body_mass_g"),
        ("logit probit lda linear_classifier", "sex"),
        ("mnlogit ordinal", "year"),
    ],
)
@pytest.mark.filterwarnings("ignore:Overdispersion")
@pytest.mark.slow
def test_every_model_takes_a_subset(models, response):
    heavy, formula = DATA["body_mass_g"] > 3500, f"{response} ~ bill_length_mm"
    for model in (getattr(fr, name) for name in models.split()):
        same(model(formula, DATA, subset=heavy).fit(), model(formula, DATA[heavy]).fit())


@pytest.mark.parametrize("source", CHUNKED)
def test_chunks_take_a_name(source, tmp_path):
    data = CHUNKED[source](DATA, tmp_path)
    same(fr.ols(FORMULA, data, subset="late").fit(), fr.ols(FORMULA, DATA[LATE]).fit())
    with pytest.raises(fr.DataError, match="`subset` must be the name"):
        fr.ols(FORMULA, data, subset=LATE)


def test_rows_outside_are_neither_checked_nor_counted():
    data = DATA.assign(w=np.where(LATE, 1, -1), body_mass_g=DATA["body_mass_g"].where(LATE))
    fit = fr.ols(FORMULA, data, weights="w", subset="late", missing="raise").fit()
    same(fit, fr.ols(FORMULA, DATA[LATE]).fit())
    data.iloc[-1, data.columns.get_loc("body_mass_g")] = np.nan
    with pytest.warns(fr.DataWarning, match=rf"Dropped 1 of {LATE.sum()} rows.*body_mass_g: 1\)"):
        fr.ols(FORMULA, data, subset="late").fit()


def test_the_design_is_learned_as_strictly_as_on_those_rows_alone():
    formula, others = "body_mass_g ~ C(species, Treatment('Gentoo'))", DATA["species"] != "Gentoo"
    with pytest.raises(fr.FormregError, match="Gentoo"):
        fr.ols(formula, DATA, subset=others).fit()


def test_a_dot_leaves_out_only_a_subset_that_is_named():
    data = DATA[["body_mass_g", "year", "late"]]
    for subset, columns in (("late", data), (data["year"] > 2007, data.drop(columns="late"))):
        assert fr.ols("body_mass_g ~ .", columns, subset=subset).exog_names == ["Intercept", "year"]


def test_cross_validation_stays_within_the_subset():
    fits = fr.ols(FORMULA, DATA, subset="late").fit(), fr.ols(FORMULA, DATA[LATE]).fit()
    pd.testing.assert_series_equal(
        *(f.cross_validate(groups="year", cv=2).predictions for f in fits)
    )


@pytest.mark.parametrize(
    ("subset", "text"),
    [
        (LATE & False, "`subset` chooses no rows"),
        ([True, False], "True or False for each of the data's 333 rows"),
        (LATE.iloc[1:], "True or False for each"),
        (["bird 1", "bird 1000"], "bird 1000"),
        (["bird 1", "bird 1"], "repeats a label"),
        ("year", "must be True or False, not 2007"),
        ("year > 2007", "no column"),
    ],
)
def test_a_bad_subset_is_named(subset, text):
    with pytest.raises(fr.DataError, match=text):
        fr.ols(FORMULA, DATA, subset=subset).fit()
