"""Predictions with their uncertainty."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from formreg.base.errors import FormregError
from formreg.covariance.covariance import Covariance
from formreg.data.sample import Choice
from formreg.data.sources.frames import FrameSource
from formreg.design.response import Response
from formreg.design.rows import per_row
from formreg.inference.estimates import DIVERGED, Estimates, Separate
from formreg.inference.parameters import Parameters
from formreg.inference.pooling import pooled
from formreg.numerics.arrays import Floats
from formreg.numerics.rows import Batch
from formreg.prediction.new_rows import NewRows
from formreg.prediction.predictor import Predictor, class_index, labelled, labelled_predictions

SIDES = ("lower", "upper")
MOST_CELLS = 1_000_000  # rows times coefficients that are worked on at once


@dataclass(frozen=True, repr=False)
class Prediction:
    """Predicted means or probabilities with their intervals.

    An interval is made on the scale of the link, so that of a probability stays inside [0, 1].
    """

    _estimates: Estimates  # one class after another
    _noise: Floats | None  # the variance of a new response about its mean
    _index: pd.Index
    _heading: str  # "mean" or "predicted", since statsmodels' headings differ by model
    _response: Response

    @property
    def predicted_mean(self) -> Any:
        """The predictions, shaped like `predict()`. Also `predicted`."""
        return labelled_predictions(
            self._response, self._shaped(self._estimates.means), self._index
        )

    @property
    def se_mean(self) -> Any:
        """Their standard errors. Also `se`."""
        return self._labelled(self._estimates.errors)

    predicted = predicted_mean
    se = se_mean

    def conf_int(self, alpha: float = 0.05, *, obs: bool = False) -> pd.DataFrame:
        """The `lower` and `upper` 1 − alpha limits of the mean, or with `obs` of a new response."""
        found = self._estimates
        if obs and self._noise is None:
            raise FormregError("obs=True needs a normal response, as ols has.")
        if obs:
            errors = np.sqrt(found.errors**2 + self._noise)
            found = Estimates(found.labels, found.means, Separate(errors, found.spread.df))
        limits = found.limits(alpha)
        return _side_by_side(dict(zip(SIDES, map(self._labelled, limits), strict=True)))

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The predictions, errors and limits under statsmodels' headings.

        For `ols` and `glm`: `mean`, `mean_se`, `mean_ci_lower` and `mean_ci_upper`, and for a
        normal response `obs_ci_lower` and `obs_ci_upper`. For the others: `predicted`, `se`,
        `ci_lower` and `ci_upper`, each with a column per class if there are several.
        """
        prefix = "mean_" if self._heading == "mean" else ""
        limits = {prefix: self.conf_int(alpha)}
        if self._noise is not None:
            limits["obs_"] = self.conf_int(alpha, obs=True)
        parts = {f"{kind}ci_{side}": limits[kind][side] for kind in limits for side in SIDES}
        return _side_by_side({self._heading: self.predicted, f"{prefix}se": self.se} | parts)

    def _pooled_with(self, others: Sequence[Any], df_resid: float) -> Prediction:
        """These predictions and those of the other imputations, by Rubin's rules."""
        each: list[Any] = [self, *others]
        noise = None if self._noise is None else np.mean([own._noise for own in each], axis=0)
        return replace(
            self, _estimates=pooled([own._estimates for own in each], df_resid), _noise=noise
        )

    def __repr__(self) -> str:
        return repr(self.summary_frame())

    def _labelled(self, values: Floats) -> Any:
        return labelled(self._shaped(values), self._index, self._response.columns)

    def _shaped(self, values: Floats) -> Floats:
        return values.reshape(len(self._response.columns or [0]), -1)


def pooled_prediction(each: Sequence[Prediction], df_resid: float) -> Prediction:
    """One prediction from that of each imputation."""
    return each[0]._pooled_with(each[1:], df_resid)


class RowErrors(NamedTuple):
    """What predictions' errors come from.

    `of_groups` adds the absorbed effects' part to a batch's roots. A `cause` is the warning for any
    errors that are missing.
    """

    covariance: Covariance
    of_groups: Callable[[Batch, Floats], Floats] | None = None
    cause: str = ""


def predictions(predictor: Predictor, errors: RowErrors, rows: NewRows) -> Estimates:
    """The means of some rows, one class after another."""
    family, covariance = predictor.family, errors.covariance
    count = len(predictor.response.columns or [0])
    found = np.full((3 * count, rows.size), np.nan)
    if rows.encoded is not None:
        compute = partial(_with_errors, predictor, errors, raw_roots(predictor, errors))
        most = max(MOST_CELLS // (covariance.root.shape[1] * count or 1), 1)
        found = rows.spread(per_row(rows.encoded, compute, most), rows.unusable)
    centres, sizes, df = found.reshape(3, -1)
    spread = Separate(sizes, df if covariance.satterthwaite else covariance.df)
    return Estimates(pd.DataFrame(), centres, spread, family.interval_link)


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


def raw_roots(predictor: Predictor, errors: RowErrors) -> Floats:
    """The covariance's root for a block's raw columns, one output after another."""
    contrasts, size = predictor.design.layout.coding.contrasts, predictor.coefficients.size
    by_output = np.split(errors.covariance.root[:size], predictor.family.outputs)
    return np.vstack([contrasts @ root for root in by_output])


def row_roots(
    predictor: Predictor, errors: RowErrors, roots: Floats, batch: Batch, gradient: Floats
) -> Floats:
    """(values, rows, rank): the roots of values whose gradient is shaped like `mean_gradient`."""
    count = predictor.family.predictors
    ancillary = errors.covariance.root[predictor.coefficients.size :]
    by_output = batch.x.by_predictor(roots)
    if errors.of_groups:
        by_output = errors.of_groups(batch, by_output[0].T).T[None]
    combined = np.einsum("mor,okr->mrk", gradient[:, :count], by_output)
    if len(ancillary):
        combined += gradient[:, count:].swapaxes(1, 2) @ ancillary
    return np.asarray(combined)


def _with_errors(predictor: Predictor, errors: RowErrors, roots: Floats, batch: Batch) -> Floats:
    """The link of each mean, then its standard error by the delta method, and then its df."""
    covariance = errors.covariance
    centres, gradient = predictor.family.on_link_scale(predictor.of_batch(batch))
    combined = row_roots(predictor, errors, roots, batch, gradient)
    df = covariance.along(combined).df if covariance.satterthwaite else np.zeros_like(centres)
    return np.vstack([centres, _errors(predictor, covariance, combined), df])


def _errors(predictor: Predictor, covariance: Covariance, roots: Floats) -> Floats:
    errors = covariance.errors(roots)
    if covariance.meat is None or not Parameters.of(predictor, covariance).diverging.any():
        return errors
    # Separated rows have no residuals, so a sandwich would call their log-odds certain.
    classical = np.linalg.norm(roots, axis=-1)
    return np.where(classical > DIVERGED, classical, errors)


def _side_by_side(parts: dict[str, Any]) -> pd.DataFrame:
    first = next(iter(parts.values()))
    columns = pd.Index(parts)
    if isinstance(first, pd.DataFrame):
        columns = pd.MultiIndex.from_product(
            [columns, class_index(first.columns)], names=[None, first.columns.name or "class"]
        )
    return pd.DataFrame(np.column_stack(list(parts.values())), first.index, columns)
