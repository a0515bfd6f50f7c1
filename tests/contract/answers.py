"""What every member of a result gives, in a form that two fits can be compared by.

The members are found with `dir`, so a new one is covered. If it takes arguments, add it to `CALLS`.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import formreg as fr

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


def within_subgroups(member, fit, new):
    """The treatment may be in a smooth, which is refused."""
    try:
        return getattr(fit, member)({"g": ["a", "b"]}, "copies")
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
    "plot_subgroups": partial(within_subgroups, "plot_subgroups"),
    "save": reloaded,
    "subgroups": partial(within_subgroups, "subgroups"),
    "summary": lambda fit, new: fit.summary().tables[1].data,
    "t_test": lambda fit, new: fit.t_test(last_two(fit)).summary_frame(),
    "wald_test": lambda fit, new: fit.wald_test(last_two(fit)).statistic,
    "wild_bootstrap": wild_interval,
}
# The first is the optimiser's own route, and the next two are random. The others only draw or hand
# on what other members give.
NOT_COMPARED = {"history", "simulate", "validate", "report", "plot_diagnostics", "to_statsmodels"}
NOT_COMPARED |= {"plot_subgroups"}


def answers(fit, new, calls=CALLS, left_out=NOT_COMPARED):
    """What each member of the fit gives."""
    found = {}
    for name in dir(fit):
        if name[0] != "_" and name not in left_out and hasattr(fit, name):
            member = calls[name](fit, new) if name in calls else getattr(fit, name)
            found[name] = member() if callable(member) else member
    return found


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
    **dict.fromkeys(["design_matrix", "means", "resid_schoenfeld"], partial(by_column, -1)),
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


def assert_same_but_for_the_unit(found, expected):
    """The answers with x × UNIT, and those with x."""
    for name, value in found.items():
        part = PARTS.get(name, lambda whole: whole)
        converted = CONVERSIONS.get(name, lambda same: same)(value)
        assert_same(part(converted), part(expected[name]), name)
