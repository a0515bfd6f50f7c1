"""Linear regression, which minimises Σ wᵢ (yᵢ − offsetᵢ − xᵢβ)²."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

from formreg.base.errors import check_choice
from formreg.covariance.choice import CovarianceChoice
from formreg.design.response import ResponseSpec
from formreg.families.distributions.gaussian import Gaussian
from formreg.families.links import IDENTITY
from formreg.fitting.hints import hinting
from formreg.fitting.imputed import model_function
from formreg.fitting.least_squares import ordinary_least_squares
from formreg.fitting.model import Inputs, Model, wants_progress
from formreg.models.linear.result import OLSResult

METHODS = ("auto", "pinv", "normal", "qr")


class OLS(Model):
    """A linear model, ready to be fitted."""

    @hinting
    def fit(
        self,
        *,
        method: str = "auto",
        cov_type: str | None = None,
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
            "auto" (also "pinv") solves the normal equations, and refines the answer to its last
            digits if the problem is small. "normal" refines only as far as ten digits need. Both
            turn to QR where the normal equations cannot be trusted. "qr" goes there at once.
        cov_type : str, optional
            The covariance behind every test and interval: "nonrobust", which is the default;
            "HC0" to "HC3" for unequal variances; "cluster" for groups, which takes the first of
            "CR1", "CR2" and "CR3" that holds and can be had; "HAC" or "driscoll-kraay" for errors
            that are related over time; or "survey".
        groups : str, Series, array, or two of them
            The clusters. ``cov_kwds={"groups": ...}`` works too.
        cov_kwds : dict, optional
            For "HAC": `maxlags`, `use_correction`, and the columns `time` and `panel`. For
            "driscoll-kraay": `maxlags` and `time`. For "survey": `groups` and `strata`.
        use_t : bool, optional
            False gives z in place of t.
        progress : bool, optional
            Whether to show a progress bar. By default, only on a terminal or in a notebook, and
            after two seconds. `disp` is a synonym.

        Returns
        -------
        OLSResult
        """
        check_choice("method", method, METHODS)
        choice = CovarianceChoice.of(cov_type, groups, cov_kwds, use_t)
        return self._fitted(choice, wants_progress(progress, disp), method)

    def _fitted(
        self, choice: CovarianceChoice, show: bool | None, method: str = "auto"
    ) -> OLSResult:
        solver = "auto" if method == "pinv" else method
        estimator = partial(ordinary_least_squares, Gaussian(IDENTITY), solver)
        return OLSResult(*self._fit(estimator, {"method": method}, show, choice, row_factor=True))


@model_function
def ols(
    formula: str,
    data: Any,
    *,
    offset: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
    subset: Any = None,
) -> OLS:
    """Set up a linear regression.

    Parameters
    ----------
    formula : str
        A patsy formula, such as ``"y ~ x + C(group) * np.log(z)"``.
    data : DataFrame or other source
        A pandas or Polars frame, a dict of columns, an Arrow table, the path of Parquet data,
        a pyarrow Dataset, a DuckDB relation, a function that returns an iterator of frames, or a
        Dask DataFrame.
    offset : str, Series or array, optional
        A term with a coefficient of 1, like ``offset(x)`` in the formula.
    weights : str, Series or array, optional
        Precisions, which scale each row's loss. Rows of zero weight are left out.
    freq_weights : str, Series or array, optional
        Whole numbers. Every result is that of the data with its rows repeated.
    missing : {"drop", "raise"}
        What to do with rows that lack a value in a column that is used.
    env : dict, optional
        Functions and constants for the formula. It finds the functions that it calls in the
        caller's scope too, but never variables.
    subset : str, mask or index labels, optional
        The rows to fit. For data that is read in chunks, the name of a column of True and False.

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
    inputs = Inputs(formula, data, weights, freq_weights, missing, env, offset, subset=subset)
    return OLS("ols", inputs, ResponseSpec("numbers"), {}, Gaussian(IDENTITY))
