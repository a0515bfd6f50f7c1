"""Least squares on within-transformed variables, in one stage or in two."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from formreg.base.errors import DataError, FormulaError, listed
from formreg.covariance.solution import Solution
from formreg.design.design import Design
from formreg.design.rows import DesignRows
from formreg.families.distributions.gaussian import Gaussian
from formreg.families.links import IDENTITY
from formreg.fitting.fit import Fit
from formreg.numerics.absorbed.within import Projection, Regression, Within, regress
from formreg.numerics.arrays import Floats, Ints, ratio
from formreg.numerics.matrix.basis import Basis, find_basis
from formreg.prediction.predictor import Predictor


@dataclass(frozen=True)
class Stages:
    """The regressions among a design's variables. A mix is a vector with an entry for each.

    Attributes
    ----------
    exogenous, endogenous, instruments : array of int
        Places among the variables. The instruments are the excluded ones.
    fitted : (variables, columns) array
        The design's columns as mixes, with each endogenous one replaced by its first-stage fit.
    """

    within: Within
    exogenous: Ints
    endogenous: Ints
    instruments: Ints
    fitted: Floats

    @classmethod
    def of(cls, rows: DesignRows, within: Within) -> Stages:
        """Run the first stages, if there are any."""
        layout, count = rows.design.layout, len(within.noise)
        spans = [layout.terms[term] for term in rows.design.formula.endogenous]
        endogenous, width = np.array([at for span in spans for at in span], int), len(layout.names)
        exogenous, fitted = np.delete(np.arange(width), endogenous), np.eye(count, width)
        stages = cls(within, exogenous, endogenous, np.arange(width, count - 1), fitted)
        for at in endogenous:
            first = stages.regress(rows, stages.first_stage, stages.identity[at])
            fitted[:, at] = stages.first_stage @ first.coefficients
        return stages

    @property
    def identity(self) -> Floats:
        """Each variable as a mix."""
        return np.eye(len(self.fitted))

    @property
    def first_stage(self) -> Floats:
        """The columns of a first stage, with the excluded instruments last."""
        return self.identity[:, np.r_[self.exogenous, self.instruments]]

    def regress(self, rows: DesignRows, columns: Floats, target: Floats) -> Regression:
        return regress(self.within.rows(rows, columns, target))

    def residual(self, coefficients: Floats) -> Floats:
        """The response less the design's own columns times these coefficients."""
        return np.asarray(self.identity[-1] - self.identity[:, : len(coefficients)] @ coefficients)

    def auxiliary(self, rows: DesignRows, columns: Floats, target: Floats) -> Fit[Regression]:
        """A regression that serves a test. Its predictor has no meaning."""
        found, family = self.regress(rows, columns, target), Gaussian(IDENTITY)
        basis = replace(found.basis, to_raw=np.eye(found.basis.rank))
        projection = self.within.projection(np.column_stack([columns @ basis.to_params, target]))
        solution = replace(
            self.solution(rows, basis, found.coefficients, projection), auxiliary=True
        )
        predictor = Predictor(rows.design, family, solution.estimates, basis.aliasing)
        scale = ratio(found.residual, solution.df_resid)
        return Fit(predictor, found, (), solution.classical(scale, ~basis.aliasing.kept), solution)

    def solution(
        self, rows: DesignRows, basis: Basis, estimates: Floats, projection: Projection
    ) -> Solution:
        root, family = np.eye(basis.rank) / np.sqrt(rows.weight), Gaussian(IDENTITY)
        parts = (rows, basis, family, estimates[:, None], root)
        return Solution(*parts, projection=projection, absorbed=self.within.rank)


def check_identified(design: Design, stages: Stages, rows: DesignRows) -> None:
    """Refuse instruments that add nothing, or that are too few."""
    assert design.instruments is not None
    layout, own = design.instruments.layout, design.layout.names
    names = [layout.names[at] for term in design.formula.instruments for at in layout.terms[term]]
    endogenous = [own[at] for at in stages.endogenous]
    if {own[at] for at in stages.exogenous} != set(layout.names) - set(names):
        raise FormulaError(
            "The controls are coded differently beside the endogenous variables and beside the "
            "instruments. Add an intercept, and the main effects of their interactions."
        )
    first = stages.within.rows(rows, stages.first_stage, stages.identity[-1])
    kept = find_basis(first).aliasing.kept[len(stages.exogenous) :]
    useless = layout.terms_with(np.isin(layout.names, list(compress(names, ~kept))))
    useful = layout.terms_with(np.isin(layout.names, list(compress(names, kept))))
    if lost := [term for term in useless if term not in useful]:
        raise DataError(
            f"The instrument {listed(lost)} has no variation of its own: it is absorbed, or is a "
            "combination of the controls and the other instruments. Remove it."
        )
    if kept.sum() < len(endogenous):
        raise DataError(
            f"There are fewer instruments ({listed(compress(names, kept))}) than endogenous "
            f"variables ({listed(endogenous)}). Each needs at least one of its own."
        )
