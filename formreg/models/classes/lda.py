"""Linear discriminant analysis: normal classes with one covariance, and Bayes' rule."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from formreg.base import progress as progress_bar
from formreg.base.errors import (
    DataError,
    FormregError,
    FormulaError,
    Note,
    check_choice,
    counted,
    listed,
    warn,
)
from formreg.data.gaps import lost_rows
from formreg.data.sample import no_rows
from formreg.design.design import Design
from formreg.design.language.formula import Formula
from formreg.design.layout import check_classes_width
from formreg.design.response import Response, ResponseSpec
from formreg.design.rows import DesignRows
from formreg.families.distributions.binomial import Binomial
from formreg.families.links import LOGIT
from formreg.families.multinomial import Multinomial
from formreg.fitting.fit import Fit, collinearity_notes
from formreg.fitting.imputed import model_function
from formreg.fitting.model import Inputs, Model, wants_progress
from formreg.models.classes.discriminant import ClassSums, Pooled, class_sums, pooled_covariance
from formreg.numerics.arrays import Floats, weighted
from formreg.numerics.matrix.aliasing import Aliasing
from formreg.numerics.rows import Batch
from formreg.prediction.predictor import Predictor, class_index
from formreg.results.asking.predicting import new_sample
from formreg.results.result import Result
from formreg.storage.codec import (
    ARRAY,
    FLOAT,
    optional,
    record,
)


@dataclass(frozen=True)
class Gaussians:
    """The classes' distributions. The intercept's column is zero in `means` and `whitener`."""

    means: Floats  # (classes, columns)
    priors: Floats
    whitener: Floats | None  # whitener @ whitener.T is the inverse covariance; None for identity
    log_determinant: float


class LDAResult(Result[Gaussians]):
    """A fitted discriminant analysis, whose `params` has the form of `logit` or `mnlogit`."""

    _titles = {"lda": "Linear discriminant analysis"}
    _saved_details = record(
        Gaussians, means=ARRAY, priors=ARRAY, whitener=optional(ARRAY), log_determinant=FLOAT
    )
    _needs = "the class distributions of lda"

    @property
    def means(self) -> pd.DataFrame:
        """The mean of each column (columns) in each class (rows)."""
        means = self._view.details.means[:, 1:]
        return pd.DataFrame(means, class_index(self.classes), self._view.columns[1:], copy=True)

    @property
    def priors(self) -> pd.Series:
        """Each class's probability before the predictors are seen."""
        return pd.Series(self._view.details.priors, class_index(self.classes), copy=True)

    @property
    def covariance(self) -> pd.DataFrame:
        """The covariance that the classes share. It is NaN for aliased columns."""
        names, whitener = self._view.columns[1:], self._view.details.whitener
        if whitener is None:
            return pd.DataFrame(np.eye(len(names)), names, names)
        kept = self._view.predictor.aliasing.kept[1:]
        sizes = np.abs(whitener[1:][kept]).max(axis=1, initial=0.0)
        root = np.linalg.inv(whitener[1:][kept] / sizes[:, None]) / sizes
        return pd.DataFrame(root.T @ root, names[kept], names[kept]).reindex(
            index=names, columns=names
        )

    def joint_cross_entropy(self, data: Any = None) -> float:
        """The mean of −ln p(x, y), in nats, on `data` or on the fitted rows.

        It scores the model of the predictors too, where `cross_entropy` scores only p(y | x).
        Aliased columns are left out of x.
        """
        design = self._view.design
        if data is None:
            rows = self._view.rows("joint_cross_entropy() without data")
        else:
            sample = new_sample(self._view, data)
            if not (tally := sample.tally()).rows:
                raise no_rows(tally)
            rows = DesignRows(design, sample, tally)
            warn(*lost_rows(tally))
        return rows.reduce(partial(_joint_loss, design, self._view.details)) / rows.weight

    def _facts(self) -> dict[str, str]:
        priors = "class shares" if self._view.record.options["priors"] is None else "as given"
        return {"Class covariance": self._view.record.options["covariance"], "Priors": priors}

    def _remarks(self) -> list[str]:
        return [
            "The coefficients are log-odds, as in a logistic model. They follow from the class "
            "means and covariance, and come without standard errors."
        ]


class LDA(Model):
    """A discriminant analysis, ready to be fitted."""

    def _check(self, formula: Formula) -> None:
        if () not in formula.terms:
            raise FormulaError(
                "lda needs the intercept, which carries the priors and the class means."
            )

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
        with progress_bar.showing("lda", show := wants_progress(progress, disp)):
            priors = self._options["priors"]
            if priors is not None:  # by label, since a training set may lack a class
                priors = _by_class(priors, self._learned()[0].design.response)
            estimator = partial(_estimate, self._options["covariance"], priors)
            return LDAResult(*self._fit(estimator, {}, show))


@model_function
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
    subset: Any = None,
) -> LDA:
    """Set up a linear discriminant analysis: Gaussian classes, and Bayes' rule.

    Parameters
    ----------
    formula, data, weights, freq_weights, missing, env, subset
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
    inputs = Inputs(formula, data, weights, freq_weights, missing, env, subset=subset)
    return LDA("lda", inputs, ResponseSpec("either", event, base), options)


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


def _estimate(
    covariance: str, given: Mapping[Any, float] | None, rows: DesignRows
) -> Fit[Gaussians]:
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
        aliasing, notes = pooled.basis.aliasing, collinearity_notes(design, pooled.basis)
    details = Gaussians(centred + rows.coding.shift, priors, whitener, log_determinant)
    coefficients = _log_odds(response, details, centred)
    count = len(response.classes)
    family = Binomial(LOGIT) if response.binary else Multinomial(LOGIT, count, response.base)
    return Fit(Predictor(design, family, coefficients, aliasing), details, notes)


def _pooled(rows: DesignRows, sums: ClassSums) -> Pooled:
    count = len(rows.design.response.classes)
    if rows.tally.observations <= count:
        raise DataError("A pooled covariance needs more rows than classes.")
    pooled = pooled_covariance(rows, rows.design.response.indicators, sums)
    if pooled.whitener.shape[1] > rows.size - count:
        raise DataError(
            f"{rows.size:,} rows in {count} classes give a pooled covariance for at most "
            f'{counted(rows.size - count, "column")}. Remove terms, or use covariance="identity".'
        )
    if pooled.between_only.any():
        names = [rows.design.layout.names[at] for at in np.flatnonzero(pooled.between_only)]
        what = "varies" if len(names) == 1 else "have a combination that varies"
        raise DataError(
            f"{listed(names)} {what} only between the classes, and not within them, so the pooled "
            'covariance is singular. Remove a term, or use covariance="identity".'
        )
    return pooled


def _log_odds(response: Response, gaussians: Gaussians, centred: Floats) -> Floats:
    """Each class against the base: Σ⁻¹(μ − μ₀) · (x − (μ + μ₀) / 2) + ln(p / p₀)."""
    base = response.base
    others = [code for code in range(len(centred)) if code != base]
    slopes, whitener = (centred[others] - centred[base]).T, gaussians.whitener
    slopes = slopes if whitener is None else whitener @ (whitener.T @ slopes)
    middles = (gaussians.means[others] + gaussians.means[base]).T / 2
    prior_odds = gaussians.priors[others] / gaussians.priors[base]
    slopes[0] = np.log(prior_odds) - (middles * slopes).sum(axis=0)
    return np.asarray(slopes)


def _joint_loss(design: Design, gaussians: Gaussians, batch: Batch) -> float:
    indicators, whitener = design.response.indicators(batch.y), gaussians.whitener
    deviations = design.layout.coding.columns(batch.x) - gaussians.means.T @ indicators
    white = deviations[1:] if whitener is None else whitener.T @ deviations
    constant = len(white) * np.log(2 * np.pi) + gaussians.log_determinant
    losses = ((white**2).sum(axis=0) + constant) / 2 - np.log(gaussians.priors) @ indicators
    return float(weighted(losses, batch.weights).sum())
