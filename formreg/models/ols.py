"""Linear regression by least squares."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from formreg.design.response import Goal
from formreg.design.rows import Rows
from formreg.errors import check_choice
from formreg.inference.covariance import Covariance
from formreg.inference.robust import CovarianceChoice
from formreg.models.fit import Fit, collinearity_notes
from formreg.models.hints import hinting
from formreg.models.model import Inputs, Model, shown
from formreg.models.ols_result import OLSResult, Squares
from formreg.models.sandwich import covariance_options, with_covariance
from formreg.numerics import least_squares
from formreg.prediction.predictor import Predictor


class OLS(Model):
    """A linear model, ready to be fitted."""

    def fit(
        self,
        *,
        method: str = "auto",
        cov_type: str = "nonrobust",
        groups: Any = None,
        cov_kwds: Mapping[str, Any] | None = None,
        use_t: bool | None = None,
        progress: bool | None = None,
        disp: bool | int | None = None,
    ) -> OLSResult:
        """Fit by least squares.

        Parameters
        ----------
        method : {"auto", "normal", "qr"}
            "auto" (also "pinv") solves the normal equations, and refines the answer in extra
            precision if the problem is small. "normal" skips that refinement. Both turn to QR
            where the normal equations cannot be trusted. "qr" goes there at once.
        cov_type : {"nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster"}
            The covariance behind every test and interval, as in R's `sandwich`.
        groups : str, Series, array, or two of them
            The clusters. ``cov_kwds={"groups": ...}`` works too.
        use_t : bool, optional
            False gives z in place of t.
        progress : bool, optional
            Whether to show a progress bar. By default, only on a terminal or in a notebook, and
            after two seconds. `disp` is a synonym.

        Returns
        -------
        OLSResult
        """
        check_choice("method", method, ("auto", "pinv", "normal", "qr"))
        estimator = partial(_estimate, "auto" if method == "pinv" else method)
        choice = CovarianceChoice.of(cov_type, groups, cov_kwds, use_t)
        options, finish = (
            {"method": method} | covariance_options(choice),
            partial(with_covariance, choice),
        )
        return OLSResult(
            *self._fit(estimator, options, shown(progress, disp), choice.groups, finish)
        )


@hinting
def ols(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
) -> OLS:
    """Set up a linear regression.

    Parameters
    ----------
    formula : str
        A patsy formula, such as ``"y ~ x + C(group) * np.log(z)"``.
    data : DataFrame or other source
        A pandas or Polars frame, a dict of columns, an Arrow table, the path of Parquet data,
        a function that returns an iterator of frames, or a Dask DataFrame.
    weights : str, Series or array, optional
        Precisions, which scale each row's loss. Rows of zero weight are left out.
    freq_weights : str, Series or array, optional
        Whole numbers. Every result is that of the data with its rows repeated.
    missing : {"drop", "raise"}
        What to do with rows that lack a value in a column that is used.
    env : dict, optional
        Functions and constants for the formula, which never reads the caller's variables.

    Returns
    -------
    OLS
        Call its `fit()`.

    Examples
    --------
    >>> import formreg as fr
    >>> fit = fr.ols("murder ~ poverty + single", fr.datasets.load("statecrime")).fit()
    >>> round(fit.rsquared, 2)
    0.79
    """
    return OLS("ols", Inputs(formula, data, weights, freq_weights, missing, env), Goal("numbers"))


def _estimate(method: str, rows: Rows) -> Fit[Squares]:
    design = rows.design
    solution = least_squares.solve(rows, np.atleast_2d, design.response.centre, method)
    basis, response = solution.basis, solution.targets
    residual, total = float(solution.residual_squares[0]), float(response.squares[0])
    if solution.constant is None:
        total += rows.weight * float(response.mean[0]) ** 2
    df = rows.tally.observations - basis.rank
    inverse_root = np.eye(basis.rank) / np.sqrt(rows.weight)
    root = basis.to_params / np.sqrt(rows.weight)
    return Fit(
        Predictor(design, solution.coefficients, basis.aliasing, residual / rows.weight),
        Squares(residual, total, solution.constant, basis.by_qr),
        collinearity_notes(design.layout, basis),
        Covariance(root, residual / df if df else np.nan, ~basis.aliasing.kept, df),
        basis,
        inverse_root,
    )
