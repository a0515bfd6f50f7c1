"""The result of a linear discriminant analysis."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from formreg.data.sample import no_rows
from formreg.design.design import Design
from formreg.design.learning import lost_rows
from formreg.design.rows import Rows
from formreg.errors import warn
from formreg.models.classifier import ClassifierResult
from formreg.numerics.arrays import Floats, weighted
from formreg.numerics.passes import Batch
from formreg.prediction.predictor import class_index


@dataclass(frozen=True)
class Gaussians:
    """The classes' distributions. The intercept's column is zero in `means` and `whitener`."""

    means: Floats  # (classes, columns)
    priors: Floats
    whitener: Floats | None  # whitener @ whitener.T is the inverse covariance; None for identity
    log_determinant: float


class LDAResult(ClassifierResult[Gaussians]):
    """A fitted discriminant analysis, whose `params` has the form of `logit` or `mnlogit`."""

    _details_type = Gaussians

    @property
    def means(self) -> pd.DataFrame:
        """The mean of each column (columns) in each class (rows)."""
        means = self._fit.details.means[:, 1:]
        return pd.DataFrame(means, class_index(self.classes), self._terms[1:], copy=True)

    @property
    def priors(self) -> pd.Series:
        """Each class's probability before the predictors are seen."""
        return pd.Series(self._fit.details.priors, class_index(self.classes), copy=True)

    @property
    def covariance(self) -> pd.DataFrame:
        """The covariance that the classes share. It is NaN for aliased columns."""
        names, whitener = self._terms[1:], self._fit.details.whitener
        if whitener is None:
            return pd.DataFrame(np.eye(len(names)), names, names)
        kept = self._predictor.aliasing.kept[1:]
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
        design = self._predictor.design
        if data is None:
            rows = self._rows("joint_cross_entropy() without data")
        else:
            sample = self._new_sample(data)
            if not (tally := sample.tally()).rows:
                raise no_rows(tally)
            rows = Rows(design, sample, tally)
            warn(*lost_rows(tally))
        return rows.reduce(partial(_joint_surprise, design, self._fit.details)) / rows.weight

    def _facts(self) -> dict[str, str]:
        priors = "class shares" if self._record.options["priors"] is None else "as given"
        return {"Class covariance": self._record.options["covariance"], "Priors": priors}

    def _remarks(self) -> list[str]:
        return [
            "The coefficients are log-odds, as in a logistic model. They follow from the class "
            "means and covariance, and come without standard errors."
        ]


def _joint_surprise(design: Design, gaussians: Gaussians, batch: Batch) -> float:
    indicators, whitener = design.response.indicators(batch.y), gaussians.whitener
    offsets = design.layout.coding.columns(batch.x) - gaussians.means.T @ indicators
    white = offsets[1:] if whitener is None else whitener.T @ offsets
    constant = len(white) * np.log(2 * np.pi) + gaussians.log_determinant
    surprises = ((white**2).sum(axis=0) + constant) / 2 - np.log(gaussians.priors) @ indicators
    return float(weighted(surprises, batch.weights).sum())
