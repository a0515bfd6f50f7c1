"""A fit on its rows, in the coordinates that it was solved in."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import cast

import numpy as np

from formreg.covariance.covariance import Covariance
from formreg.covariance.kinds.working import working_clusters
from formreg.covariance.scores import Scores, each_output, pass_in
from formreg.covariance.smoothing import Smoothing
from formreg.data.sample import Sample
from formreg.design.rows import DesignRows, Tagger
from formreg.families.exponential import Expected, ExponentialFamily
from formreg.families.family import Family
from formreg.numerics.absorbed.within import Projection
from formreg.numerics.arrays import Floats, Mask
from formreg.numerics.losses import Derivatives, Loss
from formreg.numerics.matrix.basis import Basis
from formreg.numerics.matrix.triangles import inverse
from formreg.numerics.newton.firth import FirthLoss
from formreg.numerics.newton.objective import MeanLoss, Objective
from formreg.numerics.newton.optimisers import Step
from formreg.numerics.rows import Batch, Summary, after


@dataclass(frozen=True)
class Solution:
    """All that a further pass over the fitted rows needs.

    Attributes
    ----------
    estimates : (columns, outputs) array
        The coefficients of the design.
    inverse_root : array
        Times its transpose, it is the bread: the inverse of the information, in the basis.
    unit : float
        The natural size of the loss, as in `MeanLoss`.
    null : (columns, outputs) array or None
        The coefficients of a safe start for any submodel, or None for zeros.
    expected : bool
        Whether the information is the expected one, where that differs from the observed.
    dispersion : float
        Pearson's estimate, if it was measured.
    projection : Projection or None
        With absorbed factors or instruments, what turns a batch into a working one.
    absorbed : int
        The number of absorbed parameters.
    auxiliary : bool
        Whether the columns are others than the design's, as in a first stage.
    penalties : (columns,) array or None
        What any smooths add to the diagonal of the information.
    """

    rows: DesignRows
    basis: Basis
    family: Family
    estimates: Floats
    inverse_root: Floats
    unit: float = 1.0
    firth: bool = False
    null: Floats | None = None
    expected: bool = False
    dispersion: float = np.nan
    projection: Projection | None = None
    absorbed: int = 0
    auxiliary: bool = False
    penalties: Floats | None = None

    @cached_property
    def smoothing(self) -> Smoothing | None:
        if self.penalties is None:
            return None
        return Smoothing(self.penalties, self.to_params @ self.inverse_root)

    @property
    def shrunk(self) -> float:
        """The degrees of freedom that penalties take away."""
        return self.smoothing.shrunk if self.smoothing else 0

    @cached_property
    def position(self) -> Floats:
        """The estimates in the basis, one output after another, and then any ancillary ones."""
        return self.mean_loss.position(self.estimates)

    @property
    def mean_loss(self) -> MeanLoss:
        rows = self.projection.over(self.rows) if self.projection else self.rows
        return MeanLoss(rows, self.basis, self.family, self.unit)

    @property
    def objective(self) -> Objective:
        """What the fit minimised."""
        return FirthLoss(self.mean_loss) if self.firth else self.mean_loss

    @property
    def loss(self) -> Loss:
        """The loss whose Hessian is the information behind `inverse_root`."""
        return Expected(cast(ExponentialFamily, self.family)) if self.expected else self.family

    @property
    def to_params(self) -> Floats:
        """Turns a position into the coefficients of every output and the ancillary parameters."""
        return each_output(self.family, self.basis.to_params)

    @property
    def weight(self) -> float:
        """What turns the objective into a sum over the rows."""
        return self.rows.weight * self.unit

    @property
    def coefficients(self) -> Floats:
        """The estimates as coefficients of a working block."""
        return self.basis.coefficients(self.mean_loss.coordinates(self.position))

    @cached_property
    def scores(self) -> Scores:
        """What every sandwich is made from."""
        coefficients = self.coefficients
        return Scores(
            self.rows,
            self.basis,
            self.family,
            self.inverse_root,
            derivatives=partial(_derivatives, self.loss, coefficients),
            run=partial(_pass, self.basis, self.projection),
            working=partial(working_clusters, coefficients),
            absorbed=self.absorbed,
            auxiliary=self.auxiliary,
            balanced=True,
            shrunk=self.shrunk,
        )

    @property
    def df_resid(self) -> float:
        """The observations less the estimated parameters."""
        return self.rows.tally.observations - len(self.inverse_root) - self.absorbed + self.shrunk

    @property
    def to_root(self) -> Floats:
        """Turns the scores of a working block into the coordinates of the covariance's root."""
        return self.scores.to_root

    def on(self, sample: Sample) -> Solution:
        """The same solution, where the rows carry more columns or come in another order."""
        return replace(self, rows=replace(self.rows, sample=sample))

    def classical(self, scale: float, undefined: Mask) -> Covariance:
        """The covariance that holds if the model does."""
        df = self.df_resid if self.family.estimates_scale else None
        root = self.to_params @ self.inverse_root
        return Covariance(root, scale, undefined, df, smoothing=self.smoothing)

    def as_glm(self) -> Solution:
        """The same estimates as R's `glm` has them: with the expected information, and with any
        ancillary parameter held fixed."""
        family = cast(ExponentialFamily, self.family.in_submodels)
        if self.expected or family.link.name == family.canonical:
            return self
        fixed = replace(self, family=family, expected=True)
        objective = replace(fixed.mean_loss, loss=fixed.loss)
        point = objective(fixed.position, True)
        if self.penalties is not None:
            # A full likelihood is divided by the dispersion, and a deviance is not.
            full = family is not self.family and family.estimates_scale
            fixed = replace(fixed, penalties=self.penalties * (family.dispersion if full else 1))
            sizes = np.diag(fixed.penalties @ self.basis.to_params**2) / self.weight
            point = replace(point, hessian=point.hessian + sizes)
        factor = Step.at(point).factor
        return replace(fixed, inverse_root=inverse(factor) / np.sqrt(self.weight))

    def reduce(self, summarise: Callable[[Batch], Summary], tag: Tagger | None = None) -> Summary:
        """Run a pass over the working blocks."""
        return _pass(self.basis, self.projection, self.rows, summarise, tag)


def _derivatives(loss: Loss, coefficients: Floats, batch: Batch, with_hessian: bool) -> Derivatives:
    return loss.derivatives(batch.linear(coefficients), batch.y, with_hessian)


def _pass(
    basis: Basis,
    projection: Projection | None,
    rows: DesignRows,
    summarise: Callable[[Batch], Summary],
    tag: Tagger | None,
) -> Summary:
    if projection:
        return rows.reduce(partial(after, projection, summarise), shifted=True, tag=tag)
    return pass_in(basis, rows, summarise, tag)
