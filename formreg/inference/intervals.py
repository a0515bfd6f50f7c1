"""Predictions with their uncertainty."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logsumexp

from formreg.data.frames import FrameSource
from formreg.data.sample import Choice
from formreg.design.response import Response
from formreg.design.rows import per_row
from formreg.errors import FormregError
from formreg.inference.covariance import Covariance
from formreg.numerics.arrays import Floats
from formreg.numerics.passes import Batch
from formreg.prediction.new_rows import NewRows
from formreg.prediction.predictor import Predictor, class_index, labelled

DIVERGED = 100.0  # a standard error of log-odds that leaves every probability open


@dataclass(frozen=True, repr=False)
class Prediction:
    """Predicted means or probabilities with their intervals.

    A probability's interval is made on its log-odds, so it stays inside [0, 1].
    """

    _centres: Floats  # means, or log-odds, shaped (1 or classes, rows)
    _errors: Floats
    _noise: Floats | None  # the variance of a new response about its mean
    _index: pd.Index
    _response: Response
    _covariance: Covariance

    @property
    def predicted_mean(self) -> Any:
        """The predictions, shaped like `predict()`. Also `predicted`."""
        return self._labelled(self._scaled(self._centres))

    @property
    def se_mean(self) -> Any:
        """Their standard errors. Also `se`."""
        slope = expit(self._centres) * expit(-self._centres) if self._response.classes else 1.0
        return self._labelled(self._errors * slope)

    predicted = predicted_mean
    se = se_mean

    def conf_int(self, alpha: float = 0.05, *, obs: bool = False) -> pd.DataFrame:
        """The `lower` and `upper` 1 − alpha limits of the mean, or with `obs` of a new response."""
        if obs and self._noise is None:
            raise FormregError("obs=True is for ols. A new response of a classifier is a class.")
        errors = np.sqrt(self._errors**2 + self._noise) if obs else self._errors
        margins = self._covariance.critical(alpha) * errors
        limits = {"lower": self._centres - margins, "upper": self._centres + margins}
        return _side_by_side({k: self._labelled(self._scaled(v)) for k, v in limits.items()})

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The predictions, errors and limits under statsmodels' headings.

        For ols: `mean`, `mean_se`, `mean_ci_lower`, `mean_ci_upper`, `obs_ci_lower` and
        `obs_ci_upper`. For a classifier: `predicted`, `se`, `ci_lower` and `ci_upper`, each with a
        column per class if it is multinomial.
        """
        sides, mean = ("lower", "upper"), self.conf_int(alpha)
        if self._response.classes:
            parts = {"predicted": self.predicted_mean, "se": self.se_mean}
            return _side_by_side(parts | {f"ci_{side}": mean[side] for side in sides})
        limits = {"mean": mean, "obs": self.conf_int(alpha, obs=True)}
        parts = {f"{kind}_ci_{side}": limits[kind][side] for kind in limits for side in sides}
        return _side_by_side({"mean": self.predicted_mean, "mean_se": self.se_mean} | parts)

    def __repr__(self) -> str:
        return repr(self.summary_frame())

    def _scaled(self, values: Floats) -> Floats:
        return np.asarray(expit(values)) if self._response.classes else values

    def _labelled(self, values: Floats) -> Any:
        several = self._response.kind == "classes"
        return labelled(values, self._index, self._response.classes if several else None)


def prediction_of(
    predictor: Predictor, covariance: Covariance, rows: NewRows, index: pd.Index, weights: Any
) -> Prediction:
    """The prediction for some rows. `weights` are the precisions of their new responses."""
    response = predictor.response
    count = len(response.classes) if response.kind == "classes" else 1
    both = np.full((2 * count, rows.size), np.nan)
    if rows.encoded is not None:
        contrasts, outputs = (
            predictor.design.layout.coding.contrasts,
            predictor.coefficients.shape[1],
        )
        roots = [contrasts @ root for root in np.split(covariance.root, outputs)]
        compute = partial(
            _with_errors, predictor, covariance, contrasts @ predictor.coefficients, roots
        )
        both = rows.spread(per_row(rows.encoded, compute), rows.unusable)
    noise = None if response.classes else covariance.scale / np.asarray(weights, float)
    return Prediction(both[:count], both[count:], noise, index, response, covariance)


def new_precisions(source: FrameSource, weights: Any) -> Floats | float:
    """The precision of each new response. It is NaN where a weight is missing or zero."""
    if weights is None:
        return 1.0
    size = len(source.frame)
    source, name = source.with_column(
        "weights", np.full(size, weights) if isinstance(weights, Real) else weights
    )
    piece = Choice((), name).pick(source.chunk([name]))[0]
    precisions = np.full(size, np.nan)
    precisions[piece.places] = piece.precisions
    return precisions


def _with_errors(
    predictor: Predictor,
    covariance: Covariance,
    coefficients: Floats,
    roots: list[Floats],
    batch: Batch,
) -> Floats:
    linear, by_output = batch.x.times(coefficients), [batch.x.times(root) for root in roots]
    if predictor.response.kind != "classes":
        return np.vstack([linear, _errors(predictor, covariance, by_output[0].T)])
    logs, odds, errors = predictor.log_chances(linear), [], []
    for own in range(len(logs)):
        # The log-odds of a class against the rest, which counts as a mix of the other classes.
        others = np.where(np.arange(len(logs))[:, None] == own, -np.inf, logs)
        rest = logsumexp(others, axis=0)
        slopes = -np.exp(others - rest)
        slopes[own] = 1.0
        root = sum(s * r for s, r in zip(slopes[predictor.softmax.scored], by_output, strict=True))
        odds.append(logs[own] - rest)
        errors.append(_errors(predictor, covariance, np.transpose(root)))
    return np.vstack(odds + errors)


def _errors(predictor: Predictor, covariance: Covariance, roots: Floats) -> Floats:
    errors, kept = covariance.errors(roots), predictor.aliasing.kept
    if covariance.meat is None or not (covariance.undefined.reshape(-1, len(kept)) & kept).any():
        return errors
    # Separated rows have no residuals, so a sandwich would call their log-odds certain.
    classical = np.linalg.norm(roots, axis=-1)
    return np.where(classical > DIVERGED, classical, errors)


def _side_by_side(parts: dict[str, Any]) -> pd.DataFrame:
    first = next(iter(parts.values()))
    columns = pd.Index(parts)
    if isinstance(first, pd.DataFrame):
        columns = pd.MultiIndex.from_product(
            [columns, class_index(first.columns)], names=[None, "class"]
        )
    return pd.DataFrame(np.column_stack(list(parts.values())), first.index, columns)
