"""Every member of every model: frequency weights are repeated rows, and units do not matter."""

import numpy as np
import pandas as pd
import pytest
from answers import UNIT, answers, assert_same, assert_same_but_for_the_unit, held_out
from model_table import for_each, in_turn, rows
from sklearn.model_selection import KFold, TimeSeriesSplit

import formreg as fr

# The sites cross the wards of the mixed models, and on so few rows the wards can have no variance.
pytestmark = pytest.mark.filterwarnings(
    "ignore:The groups of ward cross",
    "ignore:.*The fit is singular",
    "ignore:.*is at its limit of",
    "ignore:The groups parameter is ignored by",
)

TERMS = "x + bs(u, df=3, lower_bound=0, upper_bound=1) + g"
DATA, NEW = rows(150, seed=2), rows(30, seed=3).assign(copies=1)
REPEATED = DATA.loc[DATA.index.repeat(DATA["copies"])]


def with_sites(data):
    return data.assign(site=data.index % 17)


def fit_without_groups(case, data, terms=TERMS, **options):
    """Groups would keep a row's copies together, and so hide how they are shared out."""
    fit_options = {key: value for key, value in case.fit_options.items() if key != "groups"}
    return case.build(with_sites(data), terms, **options).fit(**fit_options)


def for_each_copy(value):
    by_row = isinstance(value, pd.Series | pd.DataFrame) and value.index.equals(DATA.index)
    return value.loc[REPEATED.index] if by_row else value


@in_turn("weights", ["w", None])
@pytest.mark.filterwarnings("ignore:There is no p-value")  # Brant's, under sampling weights
def test_every_member_is_that_of_the_repeated_rows(case, weights):
    found = answers(fit_without_groups(case, DATA, weights=weights, freq_weights="copies"), NEW)
    expected = answers(fit_without_groups(case, REPEATED, weights=weights), NEW)
    assert found.keys() == expected.keys()
    for name, value in found.items():
        assert_same(for_each_copy(value), expected[name], name)


FOLDS = {
    "repeats": {"cv": 2, "repeats": 2},
    "groups": {"cv": 3, "groups": "site"},
    "column": {"cv": "flag"},
    "splitter": {"cv": KFold(3, shuffle=True, random_state=0)},
    "forward": {"cv": TimeSeriesSplit(2)},
}


@in_turn("terms", ["x + g", "center(x)"])  # a design that the folds share, and one they relearn
@pytest.mark.slow
def test_folds_of_every_kind_are_those_of_the_repeated_rows(case, terms):
    table = fit_without_groups(case, DATA, terms, freq_weights="copies")
    repeated = fit_without_groups(case, REPEATED, terms)
    for name, options in FOLDS.items():
        if name == "column" and case.has("zero"):  # the column is a predictor of that part
            continue
        found, expected = table.cross_validate(**options), repeated.cross_validate(**options)
        assert_same([found.metrics, found.folds], [expected.metrics, expected.folds], name)
        levels = list(range(expected.predictions.index.nlevels))
        means = expected.predictions.groupby(level=levels, sort=False).mean()
        assert_same(found.predictions.to_numpy(), means.to_numpy(), name)


# A search's inner folds follow the order of the rows, and a mixed model leaves out whole groups.
@for_each(lambda case: "cv" not in case.fit_options and not case.has("mixed"))
@pytest.mark.slow
def test_leave_one_out_leaves_out_one_copy(case):
    data = DATA[:24]
    repeated = data.loc[data.index.repeat(data["copies"])]
    found = case.fit(data, "u", weights="w", freq_weights="copies").cross_validate("loo")
    expected = case.fit(repeated, "u", weights="w").cross_validate("loo")
    assert_same(found.metrics, expected.metrics)
    assert_same(found.predictions.loc[repeated.index], expected.predictions)
    assert list(found.folds["nobs"]) == list(data["copies"])


@for_each(lambda case: case.has("penalty") and "cv" not in case.fit_options)
@pytest.mark.parametrize("terms", ["x + g", "center(x)"], ids=["shared", "relearned"])
@pytest.mark.parametrize(
    "cv", [4, *(pytest.param(cv, marks=pytest.mark.slow) for cv in ("loo", 20, KFold(3)))], ids=str
)
def test_the_search_for_alpha_is_that_of_the_repeated_rows(case, terms, cv):
    data = DATA[:24]
    repeated = data.loc[data.index.repeat(data["copies"])]
    options = {"alphas": [0.5, 0.1, 0.02], "cv": cv, "rule": "1se"}
    found = case.build(data, terms, weights="w", freq_weights="copies").fit(**options)
    expected = case.build(repeated, terms, weights="w").fit(**options)
    assert_same(found.cv_results, expected.cv_results, rtol=1e-5)  # folds are solved to 1e-7
    assert_same([found.alpha, found.params], [expected.alpha, expected.params])


@for_each()
@pytest.mark.slow
def test_compare_ranks_as_on_the_repeated_rows(case):
    def table(data, cv, **options):
        fits = {terms: fit_without_groups(case, data, terms, **options) for terms in ("x", "x + g")}
        return fr.compare(fits, cv=cv)

    assert_same(table(DATA, 3, freq_weights="copies"), table(REPEATED, 3))


def test_compare_by_leave_one_out_counts_every_copy():
    def table(data, **options):
        fits = {terms: fr.ols(f"amount ~ {terms}", data, **options).fit() for terms in "xu"}
        return fr.compare(fits, cv="loo")

    assert_same(table(DATA, freq_weights="copies"), table(REPEATED))


@for_each(lambda case: case.takes_chunks)
@pytest.mark.slow
def test_copies_get_the_same_folds_in_chunks(case):
    def chunks():
        return (DATA[start : start + 60] for start in (0, 60, 120))

    options = {key: value for key, value in case.fit_options.items() if key != "groups"}
    found = case.build(chunks, "x + g", freq_weights="copies").fit(**options)
    expected = case.build(REPEATED, "x + g").fit(**options)
    for pair in zip(held_out(found, 3), held_out(expected, 3), strict=True):
        assert_same(*(table.drop("auc", axis=table.ndim - 1, errors="ignore") for table in pair))


# Units


@for_each(lambda case: case.name != "identity")  # its distances are in the data's units
@pytest.mark.slow
def test_no_member_depends_on_the_unit_of_a_predictor(case):
    def in_units(unit):
        data, new = (frame.assign(x=frame["x"] * unit) for frame in (DATA, NEW))
        return answers(fit_without_groups(case, data), new)

    found, expected = in_units(UNIT), in_units(1)
    if case.name == "mixedlm":  # the restricted likelihood is a density in the columns' units
        assert_same(found.pop("llf") + np.log(UNIT), expected["llf"])
        del found["aic"], found["bic"], found["glance"]
    assert_same_but_for_the_unit(found, expected)


@for_each(lambda case: case.has("scaled") and not case.classes)
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_no_test_depends_on_the_unit_of_the_response(case, unit):
    # Under a log link, the intercept takes up the unit.
    first = int(case.name in ("inverse_gaussian", "quasipoisson", "tweedie"))

    def tests(data):
        fit = fit_without_groups(case, data)
        scores = [each[["r2", "r2_corr"]] for each in (fit.metrics, fit.cross_validate(3).metrics)]
        kinds = ("HC1", "HC3") * hasattr(fit, "get_robustcov_results")
        kinds = ("CR1", "CR2") if case.has("mixed") else kinds
        robust = [fit.get_robustcov_results(kind).pvalues[first:] for kind in kinds]
        return [fit.tvalues[first:], fit.anova().iloc[:, -2:], fit.vif(), *robust, *scores]

    assert_same(tests(DATA.assign(**{case.response: DATA[case.response] * unit})), tests(DATA))
