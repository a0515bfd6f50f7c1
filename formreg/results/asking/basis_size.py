"""Check that each smooth has enough knots, by what a fit with twice as many adds to it."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from formreg.base import progress
from formreg.base.errors import DataError
from formreg.design.bases.smooths import MOST_COLUMNS
from formreg.design.design import Design
from formreg.design.language.smooths import smooth_in
from formreg.design.smooths import Smooth
from formreg.design.values.expressions import Node
from formreg.fitting.fit import Fit
from formreg.fitting.model import own_threads, relearned
from formreg.inference.diagnostics.linear import LEVEL, Finding
from formreg.inference.hypotheses.profiles import complement
from formreg.inference.hypotheses.smooths import leading_test
from formreg.inference.parameters import Parameters
from formreg.numerics.arrays import Floats
from formreg.results.view import View

NO_TEST = (np.nan, np.nan, np.nan)


def basis_findings(view: View[Any]) -> dict[str, Finding]:
    """A finding for each smooth. The tests use the fit's own kind of covariance."""
    names = [f"k of {smooth.name}" for smooth in view.design.smooths]
    try:
        with progress.showing("more knots"):
            fit = _with_more_knots(view)
    except DataError as error:
        return dict.fromkeys(names, (*NO_TEST, f"There is no fit with more knots. {error}"))
    parameters = Parameters.of(fit.predictor, fit.covariance)
    df_resid = None if parameters.covariance.df is None else view.df_resid
    pairs = zip(names, view.design.smooths, fit.predictor.design.smooths, strict=True)
    return {name: _finding(own, richer, parameters, df_resid) for name, own, richer in pairs}


def _finding(
    smooth: Smooth, richer: Smooth, parameters: Parameters, df_resid: float | None
) -> Finding:
    if richer.basis.width <= smooth.basis.width:
        return *NO_TEST, f"{smooth.name} has as many knots as it can have."
    departures = _departures(smooth, richer)
    matrix = np.zeros((len(departures), len(parameters.values)))
    matrix[:, richer.columns[: richer.basis.width]] = departures
    test = leading_test(parameters, matrix, df_resid)
    if np.isnan(test.pvalue):
        return *NO_TEST, "The fit with more knots has no test."
    reading = f"No sign that {smooth.name} needs more knots."
    if test.pvalue < LEVEL:
        k = max(len(margin.knots) for margin in richer.basis.margins)
        reading = f"{smooth.name} has too few knots to follow the data. Try k={k}."
    return test.statistic, test.df_num, test.pvalue, reading


def _departures(smooth: Smooth, richer: Smooth) -> Floats:
    """The combinations of the richer coefficients that are zero for any curve of the smooth."""
    pairs = list(zip(smooth.basis.margins, richer.basis.margins, strict=True))
    at_knots = reduce(np.kron, (own.columns(more.knots[: more.size]).T for own, more in pairs))
    return np.asarray(complement(at_knots).T @ reduce(np.kron, (m.axes for _, m in pairs))[:, 1:])


def _with_more_knots(view: View[Any]) -> Fit[Any]:
    origin = view.source("diagnostics()")
    formula = origin.spec.formula
    factors = {name: _doubled(node, view.design) for name, node in formula.factors.items()}
    spec = replace(origin.spec, formula=replace(formula, factors=factors))
    rows = relearned(spec, origin.rows.sample)
    with own_threads(rows):
        fit = origin.estimator(rows)
        return fit.with_covariance(origin.choice, rows, origin.row_factor) if origin.choice else fit


def _doubled(node: Node, design: Design) -> Node:
    """A factor, with a knot between each two of its own if it is a smooth."""
    if not (call := smooth_in(node)):
        return node
    basis: Any = design.states[call.name]
    most = round(MOST_COLUMNS ** (1 / len(basis.margins)))
    counts = (min(2 * len(margin.knots) - 1, most) for margin in basis.margins)
    k = Node("list", None, tuple(Node("constant", count) for count in counts))
    doubled = replace(call, options=tuple((dict(call.options) | {"k": k}).items()))
    return doubled if call is node else replace(node, arguments=(doubled,))
