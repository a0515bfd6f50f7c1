"""Every member of every model: frequency weights are repeated rows, and units do not matter.

The members are found with `dir`, so a new one is covered. If it takes arguments, add it to `CALLS`.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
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
UNIT = 1e7


def assert_same(found, expected, name="", rtol=1e-6):
    """The same labels and words, and the same numbers but for rounding."""
    if isinstance(found, dict):
        assert_same(list(found.items()), list(expected.items()), name, rtol)
    elif isinstance(found, list | tuple):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair, name, rtol)
    elif isinstance(found, pd.DataFrame | pd.Series):
        tables = (pd.DataFrame(found), pd.DataFrame(expected))
        pd.testing.assert_frame_equal(*tables, check_dtype=False, rtol=rtol, atol=1e-8, obj=name)
    elif isinstance(found, str | None):
        assert found == expected, name
    else:
        np.testing.assert_allclose(found, expected, rtol, 1e-8, err_msg=name)


def lines(plot, *arguments, **options):
    ax = plot(*arguments, **options, ax=Figure().subplots())
    return [np.asarray(line.get_xydata()) for line in ax.lines]


def last_two(fit):
    return np.eye(fit.params.size)[-2:]


def robust_errors(fit, new):
    if "Firth" in fit.summary().as_text():
        return None
    if hasattr(fit, "ranef"):
        return fit.get_robustcov_results("CR3").pvalues
    leverages = hasattr(fit, "get_influence") and "alpha" not in fit.params
    kinds = ["HC0", "HC1", *["HC2", "HC3"] * leverages]
    fits = [fit.get_robustcov_results(kind) for kind in kinds]
    fits.append(fit.get_robustcov_results("cluster", groups="site"))
    return [[each.tvalues, each.pvalues, each.anova()] for each in fits]


def wild_interval(fit, new):
    clustered = fit.get_robustcov_results("cluster", groups="site")
    return clustered.wild_bootstrap("g[T.b] = 0", reps=199).conf_int()


def reloaded(fit, new):
    with tempfile.TemporaryDirectory() as folder:
        fit.save(Path(folder, "model.json"))
        loaded = fr.load(Path(folder, "model.json"))
    return [loaded.predict(new), loaded.metrics, loaded.nobs]


def held_out(fit, *arguments, **options):
    found = fit.cross_validate(*arguments, **options)
    return [found.metrics, found.folds]


def effect_curve(fit, new):
    at = {"x": list(new["x"][:3]), "u": 0.5, "g": "b"}
    return [line[:, 1] for line in lines(fit.plot_effect, "x", at=at)]


def decision_curve(fit, new):
    try:
        return lines(fit.plot_decision_curve)
    except fr.FormregError as error:  # scores that are no probabilities have none
        return str(error)


def means_and_pairs(fit, new):
    means = fit.marginal_means("g", weights="proportional")
    return [means.tidy(), means.pairwise()]


def answer_or_refusal(name, fit, new):
    """Weights that are no counts are refused, as is an outcome that was given no chance."""
    try:
        return getattr(fit, name)()
    except fr.DataError as error:
        return str(error)


CALLS = {
    "auc_interval": partial(answer_or_refusal, "auc_interval"),
    "calibration": partial(answer_or_refusal, "calibration"),
    "bootstrap": lambda fit, new: fit.bootstrap(lambda f: f.predict(new), 2, "site").draws,
    "check_data": lambda fit, new: fit.check_data(new),
    "cross_validate": lambda fit, new: held_out(fit, 3, seed=5),
    "evaluate": lambda fit, new: fit.evaluate(new),
    "f_test": lambda fit, new: fit.f_test(last_two(fit)).pvalue,
    "first_stage": lambda fit, new: fit.first_stage["dose"].tvalues,
    "get_influence": lambda fit, new: fit.get_influence().summary_frame(),
    "get_prediction": lambda fit, new: fit.get_prediction(new).summary_frame(),
    "get_robustcov_results": robust_errors,
    "marginal_means": means_and_pairs,
    "marginal_predictions": lambda fit, new: fit.marginal_predictions("g"),
    "model": lambda fit, new: fit.model.exog_names,
    "plot_calibration": lambda fit, new: lines(fit.plot_calibration),
    "plot_coefficients": lambda fit, new: lines(fit.plot_coefficients),
    "plot_cv": lambda fit, new: None if fit.cv_results is None else lines(fit.plot_cv),
    "plot_decision_curve": decision_curve,
    "plot_effect": effect_curve,
    "plot_path": lambda fit, new: lines(fit.plot_path),
    "plot_lift": lambda fit, new: lines(fit.plot_lift, bins=4),
    "plot_roc": lambda fit, new: lines(fit.plot_roc),
    "save": reloaded,
    "summary": lambda fit, new: fit.summary().tables[1].data,
    "t_test": lambda fit, new: fit.t_test(last_two(fit)).summary_frame(),
    "wald_test": lambda fit, new: fit.wald_test(last_two(fit)).statistic,
    "wild_bootstrap": wild_interval,
}
# The first is the optimiser's own route, and the second is random. The others only draw or hand on
# what other members give.
NOT_COMPARED = {"history", "simulate", "report", "plot_diagnostics", "to_statsmodels"}


def answers(fit, new):
    """What each member of the fit gives."""
    found = {}
    for name in dir(fit):
        if name[0] != "_" and name not in NOT_COMPARED and hasattr(fit, name):
            member = CALLS[name](fit, new) if name in CALLS else getattr(fit, name)
            found[name] = member() if callable(member) else member
    return found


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


def of_x(labels):
    return np.array([label == "x" or label[-1:] == ("x",) for label in labels])


def by_row(power, table):
    return table.mul(np.where(of_x(table.index), UNIT**power, 1), axis=0)


def by_column(power, table):
    return by_row(power, table.T).T


def tidied(table):
    columns, table = ["estimate", "std_error", "conf_low", "conf_high"], table.copy()
    table.loc[table["term"] == "x", columns] *= UNIT
    return table


# How to take an answer back from x × UNIT to x. Every other answer must be the same as it is.
CONVERSIONS = {
    **dict.fromkeys(["params", "fe_params", "bse", "conf_int"], partial(by_row, 1)),
    **dict.fromkeys(["design_matrix", "means"], partial(by_column, -1)),
    **dict.fromkeys(["tidy", "marginal_effects"], tidied),
    "augment": lambda table: table.assign(x=table["x"] / UNIT),
    "cov_params": lambda table: by_row(1, by_column(1, table)),
    "covariance": lambda table: by_row(-1, by_column(-1, table)),
    "joint_cross_entropy": lambda value: value - np.log(UNIT),
    "odds_ratios": lambda table: np.exp(by_row(1, np.log(table))),
    "path": partial(by_column, 1),
}
# These show a coefficient or a column in its own units, so only their other parts are compared.
PARTS = {
    "diagnostics": lambda table: table.drop("Condition number", errors="ignore"),
    "plot_coefficients": len,
    "plot_path": len,
    "summary": lambda table: [row[0] for row in table],
}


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
    for name, value in found.items():
        part = PARTS.get(name, lambda whole: whole)
        converted = CONVERSIONS.get(name, lambda same: same)(value)
        assert_same(part(converted), part(expected[name]), name)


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
