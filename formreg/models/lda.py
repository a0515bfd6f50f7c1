"""Linear discriminant analysis."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from formreg import progress as progress_bar
from formreg.design.layout import check_classes_width
from formreg.design.response import Goal, Response
from formreg.design.rows import Rows
from formreg.errors import (
    DataError,
    FormregError,
    FormulaError,
    Note,
    check_choice,
    counted,
    listed,
)
from formreg.models.fit import Fit, collinearity_notes
from formreg.models.hints import hinting
from formreg.models.lda_result import Gaussians, LDAResult
from formreg.models.model import Inputs, Model, shown
from formreg.numerics.aliasing import Aliasing
from formreg.numerics.arrays import Floats
from formreg.numerics.discriminant import ClassSums, Pooled, class_sums, pooled_covariance
from formreg.prediction.predictor import Predictor, event_code


class LDA(Model):
    """A discriminant analysis, ready to be fitted."""

    def fit(self, *, progress: bool | None = None, disp: bool | int | None = None) -> LDAResult:
        """Estimate each class's mean and their shared covariance.

        Parameters
        ----------
        progress : bool, optional
            Whether to show a progress bar. `disp` is a synonym.

        Returns
        -------
        LDAResult
        """
        with progress_bar.showing("lda", show := shown(progress, disp)):
            priors = self._options["priors"]
            if priors is not None:  # by label, since a training set may lack a class
                priors = _by_class(priors, self._learned()[0].design.response)
            estimator = partial(_estimate, self._options["covariance"], priors)
            return LDAResult(*self._fit(estimator, {}, show))


@hinting
def lda(
    formula: str,
    data: Any,
    *,
    covariance: str = "pooled",
    priors: Any = None,
    event: Any = None,
    base: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
) -> LDA:
    """Set up a linear discriminant analysis: Gaussian classes, and Bayes' rule.

    Parameters
    ----------
    formula, data, weights, freq_weights, missing, env
        As for `ols`.
    covariance : {"pooled", "identity"}
        The covariance that the classes share. The pooled one divides by n − K.
    priors : sequence, dict or Series, optional
        Each class's probability, in class order or by label. By default, its share of the rows.
    event, base : optional
        As for `logit` with two classes, and for `mnlogit` with more.

    Returns
    -------
    LDA
        Call its `fit()`.
    """
    check_choice("covariance", covariance, ("pooled", "identity"))
    if priors is not None:
        by_label = isinstance(priors, Mapping | pd.Series)
        priors = dict(priors.items()) if by_label else np.ravel(priors).tolist()
    options = {"covariance": covariance, "priors": priors, "event": event, "base": base}
    inputs = Inputs(formula, data, weights, freq_weights, missing, env)
    model = LDA("lda", inputs, Goal("either", event, base), options)
    if () not in model._request.formula.terms:
        raise FormulaError("lda needs the intercept, which carries the priors and the class means.")
    return model


def _by_class(priors: Any, response: Response) -> dict[Any, float]:
    classes = response.classes
    if isinstance(priors, list) and len(priors) == len(classes):
        priors = dict(zip(classes, priors, strict=True))
    if not isinstance(priors, dict) or set(priors) != set(classes):
        raise DataError(f"priors needs one number for each class: {listed(classes, 12)}.")
    values = np.array(list(priors.values()))
    if values.dtype.kind not in "iuf" or not ((values > 0).all() and abs(values.sum() - 1) < 1e-6):
        raise FormregError(f"priors must be positive and sum to 1, not {values.tolist()}.")
    return priors


def _estimate(covariance: str, given: Mapping[Any, float] | None, rows: Rows) -> Fit[Gaussians]:
    design, response = rows.design, rows.design.response
    check_classes_width(design.layout, len(response.classes) - 1, len(response.classes))
    sums = class_sums(rows, response.indicators)
    priors = sums.by_class[0] if given is None else np.array([given[c] for c in response.classes])
    priors, centred = priors / priors.sum(), sums.means(rows)
    centred[:, 0] = 0.0
    whitener, log_determinant = None, 0.0
    aliasing = Aliasing.none(rows.coding.width)
    notes: tuple[Note, ...] = ()
    if covariance == "pooled":
        pooled = _pooled(rows, sums)
        unbiased = rows.tally.observations / (rows.tally.observations - len(priors))
        whitener = pooled.whitener / np.sqrt(unbiased)
        log_determinant = pooled.log_determinant + whitener.shape[1] * float(np.log(unbiased))
        aliasing, notes = pooled.basis.aliasing, collinearity_notes(design.layout, pooled.basis)
    details = Gaussians(centred + rows.coding.shift, priors, whitener, log_determinant)
    coefficients = _log_odds(response, details, centred)
    return Fit(Predictor(design, coefficients, aliasing), details, notes)


def _pooled(rows: Rows, sums: ClassSums) -> Pooled:
    count = len(rows.design.response.classes)
    if rows.tally.observations <= count:
        raise DataError("A pooled covariance needs more rows than classes.")
    pooled = pooled_covariance(rows, rows.design.response.indicators, sums)
    if pooled.whitener.shape[1] > rows.size - count:
        raise DataError(
            f"{rows.size:,} rows in {count} classes give a pooled covariance for at most "
            f'{counted(rows.size - count, "column")}. Remove terms, or use covariance="identity".'
        )
    if pooled.flat.any():
        names = [rows.design.layout.names[at] for at in np.flatnonzero(pooled.flat)]
        what = "varies" if len(names) == 1 else "have a combination that varies"
        raise DataError(
            f"{listed(names)} {what} only between the classes, and not within them, so the pooled "
            'covariance is singular. Remove a term, or use covariance="identity".'
        )
    return pooled


def _log_odds(response: Response, gaussians: Gaussians, centred: Floats) -> Floats:
    """Each class against the base: Σ⁻¹(μ − μ₀) · (x − (μ + μ₀) / 2) + ln(p / p₀)."""
    base = 1 - event_code(response) if response.binary else response.special
    others = [code for code in range(len(centred)) if code != base]
    slopes, whitener = (centred[others] - centred[base]).T, gaussians.whitener
    slopes = slopes if whitener is None else whitener @ (whitener.T @ slopes)
    middles = (gaussians.means[others] + gaussians.means[base]).T / 2
    prior_odds = gaussians.priors[others] / gaussians.priors[base]
    slopes[0] = np.log(prior_odds) - (middles * slopes).sum(axis=0)
    return np.asarray(slopes)
