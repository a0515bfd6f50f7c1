"""Results as code written for statsmodels uses them, and after the data has changed."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from model_table import assert_identical, rows
from numpy.testing import assert_allclose, assert_array_equal

import formreg as fr

PAIRS = [
    ("ols", "age ~ np.log(popul + 1) + C(educ) + TVnews"),
    ("logit", "vote ~ selfLR * age + C(TVnews)"),
    ("mnlogit", "PID ~ selfLR + age"),
]


@pytest.mark.parametrize(("name", "formula"), PAIRS)
def test_statsmodels_code_gives_the_same_numbers(anes, name, formula):
    ours, theirs = (getattr(m, name)(formula=formula, data=anes).fit(disp=0) for m in (fr, smf))
    assert ours.model.exog_names == theirs.model.exog_names
    assert_allclose(ours.model.exog, theirs.model.exog, rtol=1e-14)
    assert_array_equal(ours.model.endog, theirs.model.endog)
    for member in ("params", "bse", "pvalues", "llf", "aic", "bic", "df_resid"):
        assert_allclose(getattr(ours, member), getattr(theirs, member), rtol=1e-6, atol=1e-10)
    # statsmodels' own `fittedvalues` fails on a multinomial from a formula.
    assert_allclose(ours.fittedvalues, theirs.model.exog @ np.asarray(theirs.params), atol=1e-6)
    assert_allclose(ours.predict(exog=anes[:9]), theirs.predict(exog=anes[:9]), rtol=1e-6)
    assert_allclose(ours.conf_int(alpha=0.1), theirs.conf_int(alpha=0.1), rtol=1e-6)
    assert list(ours.conf_int().columns) == list(theirs.conf_int().columns)
    if name != "ols":
        assert_array_equal(ours.pred_table(), theirs.pred_table())


@pytest.mark.parametrize(("name", "formula"), PAIRS[:2])
def test_the_coefficient_table_reads_like_statsmodels(anes, name, formula):
    fits = (getattr(module, name)(formula, anes).fit(disp=0) for module in (fr, smf))
    ours, theirs = (np.array(fit.summary().tables[1].data) for fit in fits)
    assert_array_equal(ours[0], theirs[0])
    assert_array_equal(ours[:, 0], theirs[:, 0])
    # statsmodels rounds to three decimals.
    assert_allclose(ours[1:, 1:].astype(float), theirs[1:, 1:].astype(float), atol=1.1e-3)


def test_names_left_out_say_what_to_write(crime):
    model = fr.ols("murder ~ poverty", crime)
    fit = model.fit()
    hints = [
        (fit, "get_margeff", "marginal_effects"),
        (fit, "compare_lm_test", "to_statsmodels"),
        (model, "fit_regularized", "lasso"),
        (fr, "fepois", "feglm"),
    ]
    for owner, name, hint in hints:
        assert not hasattr(owner, name)
        with pytest.raises(AttributeError, match=f"{name}.*{hint}"):
            getattr(owner, name)
    for build in (fr.ols, fr.logit, fr.mnlogit):
        with pytest.raises(TypeError, match=r"drop_cols.*Remove"):
            build("murder ~ poverty", crime, drop_cols=["urban"])


def set_a_cell(column, value):
    def edit(data):
        data.loc[data.index[:50], column] = value

    return edit


EDITS = {
    "number": set_a_cell("x", 0.0),
    "missing": set_a_cell("x", np.nan),
    "response": set_a_cell("amount", 0.0),
    "weight": set_a_cell("w", 9.0),
    "text": set_a_cell("g", "c"),
    "bool": set_a_cell("flag", True),
    "nullable": set_a_cell("copies", 7),
    "category": set_a_cell("colour", "red"),
    "column": lambda data: data.__setitem__("x", 1.0),
    "reversed": lambda data: data.update(data[::-1].set_axis(data.index)[["x"]]),
    "dropped": lambda data: data.pop("x"),
    "index": lambda data: setattr(data, "index", range(len(data))),
}
USES = {
    "resid": lambda fit: fit.resid,
    "predict": lambda fit: fit.predict(),
    "metrics": lambda fit: fit.metrics,
    "design_matrix": lambda fit: fit.design_matrix(),
    "exog": lambda fit: fit.model.exog,
    "augment": lambda fit: fit.augment()[["fitted", "resid"]],
}


def assert_original_or_refused(fit, untouched):
    assert_identical(fit.tidy(), untouched.tidy())
    for use in USES.values():
        try:
            found = use(fit)
        except fr.DataError as error:
            assert "changed" in str(error)
        else:
            assert_identical(found, use(untouched))


@pytest.mark.parametrize("edit", EDITS)
def test_a_frame_changed_in_place_never_changes_an_answer(edit):
    frames = [rows().astype({"copies": "Int64", "colour": "category"}) for _ in range(2)]
    formula = "amount ~ x + g + flag + copies + colour"
    fit, untouched = (fr.ols(formula, frame, weights="w").fit() for frame in frames)
    EDITS[edit](frames[0])
    assert_original_or_refused(fit, untouched)


def arrays():
    return {name: np.array(column.tolist()) for name, column in rows().items()}


@pytest.mark.parametrize("column", ["x", "amount", "copies", "g", "flag", "w"])
def test_an_array_changed_in_place_never_changes_an_answer(column):
    tables = [arrays(), arrays()]
    formula = "amount ~ x + g + flag + copies"
    fit, untouched = (fr.ols(formula, table, weights=table["w"]).fit() for table in tables)
    tables[0][column].sort()
    assert_original_or_refused(fit, untouched)


def test_estimates_are_saved_even_if_the_rows_have_changed(tmp_path):
    table = arrays()
    fit = fr.ols("amount ~ x", table).fit()
    table["x"] += 1
    with pytest.warns(fr.DataWarning, match="without its metrics"):
        fit.save(tmp_path / "model.json")
    loaded = fr.load(tmp_path / "model.json")
    assert_identical(loaded.params, fit.params)
    assert pd.isna(loaded.check_data(table).loc["x", "share_outside"])
