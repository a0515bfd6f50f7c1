"""The sandwich of an estimator in several steps, with the rule for few clusters.

Its stacked scores, times their bread, are each cluster's influence on each value. Every value here
compares a mean of the treated with one of the controls, so a cluster's leverage on it is its share
of that mean. That is all that CR2 and its degrees of freedom need.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from formreg.covariance.cluster_moments import FixedDegrees
from formreg.covariance.covariance import Covariance
from formreg.covariance.validity.effective_clusters import expected_level, most_level
from formreg.covariance.validity.few_clusters import METHOD
from formreg.numerics.arrays import Floats, Mask, ratio

PLAIN = ("HC0", "CR1")
WHOLE = 1 - 1e-9  # a leverage that leaves no residual
MOST_LEVERAGE = 0.99
ONE_CLUSTER = "What rests on one treated or one control {} has no standard error."


class Side(NamedTuple):
    """The treated or the controls. The arrays are (values, clusters).

    Attributes
    ----------
    scores : array
        The part of the influence that is from this side's rows.
    shares : array
        Each cluster's share of this side's mean.
    fitted : array
        The leverage that any covariates add. One column stands for all the clusters.
    spreads : (values,) array
        The variance of a cluster's own mean, in units that both sides share.
    """

    scores: Floats
    shares: Floats
    fitted: Floats
    spreads: Floats

    @property
    def leverages(self) -> Floats:
        return np.asarray((self.shares + self.fitted).clip(max=MOST_LEVERAGE))


@dataclass(frozen=True)
class Influence:
    """`scores` is (values, clusters). There need be no `sides` where every share is tiny.

    A cluster that has `copies` stands for that many, and its scores and shares are those of one.
    """

    scores: Floats
    sides: Sequence[Side] = ()
    copies: Any = 1.0
    unit: str = "cluster"

    def take(self, flags: Any) -> Influence:
        """That on some of the values."""
        sides = [Side(*(part[flags] for part in side)) for side in self.sides]
        return replace(self, scores=self.scores[flags], sides=sides)

    @cached_property
    def single(self) -> Mask:
        """The values that rest on one cluster of a side, or that its covariates fit exactly."""
        flags = np.zeros(len(self.scores), bool)
        for side in self.sides:
            least = np.where(side.shares > 0, side.shares + side.fitted, np.inf).min(axis=1)
            flags |= (least > WHOLE) & side.shares.any(axis=1)
        return flags

    def covariance(self, kind: str | None, jointly: bool = False, bias: Any = 0.0) -> Covariance:
        """The plain sandwich for each value whose test holds, and CR2 for the others.

        With `jointly`, it is for the test of them all, which fails much sooner, and so has CR2.
        `bias` is the covariance that allows for any smoothing, which a sandwich lacks.
        """
        count, corrected = len(self.scores), self._corrected(kind, jointly)
        scores = self.scores
        if corrected.any():
            stretched = sum(side.scores / np.sqrt(1 - side.leverages) for side in self.sides)
            scores = np.where(corrected[:, None], stretched, scores)
        matrix = scores @ scores.T if np.ndim(self.copies) == 0 else scores * self.copies @ scores.T
        matrix += bias
        sizes = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1))
        covariance = Covariance(
            *(np.diag(sizes), 1.0, np.zeros(count, bool), None),
            kind=kind or ("HC0" if self.unit == "row" else "cluster"),
            meat=matrix / np.outer(sizes, sizes),
            clusters=() if self.unit == "row" else (self._clusters,),
        )
        if corrected.any():
            df, together, _ = self._degrees
            degrees = FixedDegrees(np.eye(count), df, together if jointly else float(df.min()))
            method = "" if kind == "CR2" else METHOD.format("CR2")
            covariance = replace(
                covariance, df=degrees.fewest, kind="CR2", satterthwaite=degrees, method=method
            )
        if self.single.any():
            covariance = covariance.without(ONE_CLUSTER.format(self.unit), self.single)
        return covariance

    def tails(self, kind: str | None) -> Floats | None:
        """Each value's degrees of freedom, and the factor by which its error is too small.

        A plain test that holds at 5% does not hold in the far tails, which a band reaches.
        """
        if not self._correctable(kind):
            return None
        df, _, bias = self._degrees
        return np.array([df, np.where(self._corrected(kind, False), 1, bias**-0.5)])

    @property
    def _clusters(self) -> int:
        return int(np.sum(np.ones(self.scores.shape[1]) * self.copies))

    def _correctable(self, kind: str | None) -> bool:
        return bool(self.sides and kind not in PLAIN and len(self.scores))

    def _corrected(self, kind: str | None, jointly: bool) -> Mask:
        if not self._correctable(kind):
            return np.zeros(len(self.scores), bool)
        df, _, bias = self._degrees
        too_often = expected_level(1, df, bias, None) > most_level(self._clusters)
        return np.asarray((too_often | jointly | (kind == "CR2")) & ~self.single)

    @cached_property
    def _degrees(self) -> tuple[Floats, float, Floats]:
        """Satterthwaite's for each value, a Wishart's for all, and the plain variances' bias.

        The working model gives the means of one side's clusters the same variance.
        """
        variances = np.hstack([side.shares**2 * side.spreads[:, None] for side in self.sides])
        left = 1 - np.hstack([side.leverages for side in self.sides])
        copies = np.tile(np.ones(self.scores.shape[1]) * self.copies, len(self.sides))
        variances = np.nan_to_num(ratio(variances, (variances @ copies)[:, None]))
        spread = variances * np.sqrt(copies / left)
        products, count = spread @ spread.T, len(spread)
        together = count * (count + 1) / max(products.sum() + products.trace(), 1e-12)
        df = 1 / products.diagonal().clip(1e-12, 1)
        return df, max(together, 1.0), variances * left @ copies
