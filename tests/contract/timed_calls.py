"""The arguments that the members of models of times and of matched sets are called with."""

from functools import partial

import pytest
from answers import CALLS, held_out, lines
from timed_table import TIMES

import formreg as fr


def robust_errors(fit, new):
    return fit.get_robustcov_results("CR1", groups="site").tidy()[["statistic", "p_value"]]


OF_SETS = {
    "get_prediction": lambda fit, new: fit.get_prediction(new, which="linear").summary_frame(),
    "marginal_effects": lambda fit, new: fit.marginal_effects(which="linear"),
    "marginal_predictions": lambda fit, new: fit.marginal_predictions("g", which="linear"),
}
AT_TIMES = {
    "calibration": lambda fit, new: fit.calibration(times=TIMES),
    "get_prediction": lambda fit, new: fit.get_prediction(new, times=TIMES).summary_frame(),
    "marginal_effects": lambda fit, new: fit.marginal_effects(times=TIMES[0]),
    "marginal_predictions": lambda fit, new: fit.marginal_predictions("g", times=TIMES[0]),
    "plot_calibration": lambda fit, new: lines(fit.plot_calibration, times=TIMES[0]),
    "plot_survival": lambda fit, new: lines(fit.plot_survival, "g", times=TIMES),
}


def refused(call, cause, fit, new):
    with pytest.raises(fr.FormregError, match=f"{cause}|holds no rows"):
        call(fit, new)


def calls_of(case):
    """What `answers` takes for a case of timed_table.py."""
    calls = CALLS | (AT_TIMES if case.has("curves") else OF_SETS if case.has("sets") else {})
    calls["cross_validate"] = lambda fit, new: held_out(fit, "fold")
    calls["get_robustcov_results"] = robust_errors
    calls["t_test"] = lambda fit, new: fit.t_test("g[T.b] = g[T.c], u = 0").summary_frame()
    if case.has("frailty"):
        calls["get_robustcov_results"] = partial(refused, robust_errors, "no robust errors")
    if "entry" in case.response:
        calls["calibration"] = partial(refused, calls["calibration"], "followed from time zero")
    return calls
