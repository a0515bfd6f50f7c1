"""A fit with instruments, whose tests follow the covariance that is chosen for it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy import special

from formreg.covariance.choice import CovarianceChoice, estimated_covariance
from formreg.data.sample import Dropped
from formreg.design.rows import DesignRows
from formreg.errors import DataError
from formreg.fitting.fit import Fit
from formreg.fitting.least_squares import Squares
from formreg.fitting.two_stage import Stages
from formreg.inference.hypotheses import WaldTest, joint_test, singular_text, wald_test
from formreg.inference.instruments import InstrumentTests, accepted_set
from formreg.inference.parameters import Parameters
from formreg.numerics.arrays import Floats, Mask, ratio


@dataclass(frozen=True)
class AbsorbedSquares(Squares):
    """`within` is the total that the absorbed factors leave, and `absorbed` counts their rank."""

    within: float
    absorbed: int
    dropped: Dropped
    instruments: InstrumentTests | None = None


@dataclass(frozen=True)
class InstrumentedFit(Fit[AbsorbedSquares]):
    """`choice` is kept for the regressions that are run later."""

    stages: Stages | None = None
    choice: CovarianceChoice = field(default_factory=CovarianceChoice)

    def with_covariance(self, choice: CovarianceChoice, rows: DesignRows, row_factor: bool) -> Self:
        fit = replace(super().with_covariance(choice, rows, row_factor), choice=choice)
        tests = fit._tests(rows)
        return replace(
            fit,
            details=replace(fit.details, instruments=tests),
            notes=fit.notes + tests.notes(),
            covariance_notes=fit.covariance_notes + tests.notes(),
        )

    def anderson_rubin(self, rows: DesignRows, alpha: float) -> list[tuple[float, float]]:
        """The values b for which the instruments do not predict the response less b times d."""
        assert self.stages is not None
        stages, [at] = self.stages, self.stages.endogenous
        centre, variable = self.predictor.coefficients[at, 0], stages.identity[at]
        residual = stages.identity[-1] - centre * variable
        # Steps of this size weigh the two parts alike, whatever their units.
        squares = [
            stages.regress(rows, stages.first_stage, v).residual for v in (residual, variable)
        ]
        step = np.sqrt(squares[0] / squares[1]) if min(squares) > 0 else abs(centre) or 1.0
        estimates, covariances = [], []
        for t in (-1, 0, 1):
            target = residual - t * step * variable
            parameters, tested, test = self._test(rows, stages.first_stage, target)
            estimates.append(parameters.values[tested])
            covariances.append(parameters.covariance.between(parameters.covariance.root[tested]))
        if np.isnan(test.statistic):
            raise DataError(singular_text(parameters.covariance, "the instruments"))
        if np.isnan(test.pvalue):
            raise DataError("anderson_rubin needs degrees of freedom, and this fit has none left.")
        chi2 = estimates[-1] @ np.linalg.solve(covariances[-1], estimates[-1])
        critical = special.fdtri(test.df_num, test.df_denom, 1 - alpha) * chi2 / test.statistic
        found = accepted_set(estimates, covariances, critical)
        return [(float(centre + low * step), float(centre + high * step)) for low, high in found]

    def _tests(self, rows: DesignRows) -> InstrumentTests:
        assert self.stages is not None
        stages, names = self.stages, rows.design.layout.names
        first_stages = {
            names[at]: self._test(rows, stages.first_stage, stages.identity[at])[2]
            for at in stages.endogenous
        }
        beside = np.c_[stages.identity[:, : len(names)], stages.fitted[:, stages.endogenous]]
        wu_hausman = self._test(rows, beside, stages.identity[-1], len(names))[2]
        coefficients = rows.coding.shifted(self.predictor.coefficients)[:, 0]
        residual = stages.residual(coefficients)
        if rows.coding.constant is not None:  # the response was centred too
            residual[: len(names)] += stages.within.variables.centre * rows.coding.constant
        found = stages.regress(rows, stages.first_stage, residual)
        spare = next(iter(first_stages.values())).df_num - len(stages.endogenous)
        explained = rows.tally.observations * (1 - ratio(found.residual, found.total))
        return InstrumentTests(first_stages, wu_hausman, joint_test(float(explained), spare, None))

    def _test(
        self, rows: DesignRows, columns: Floats, target: Floats, first: int | None = None
    ) -> tuple[Parameters, Mask, WaldTest]:
        """The F test of the columns from `first` on, which by default are the instruments."""
        assert self.stages is not None
        fit = self.stages.auxiliary(rows, columns, target)
        assert fit.solution is not None and fit.covariance is not None
        covariance = estimated_covariance(fit.covariance, fit.solution, self.choice, True)[0]
        aliasing, places = fit.predictor.aliasing, np.arange(columns.shape[1])
        parameters = Parameters(fit.details.coefficients, (), None, aliasing, covariance)
        first = len(self.stages.exogenous) if first is None else first
        tested = aliasing.kept & (places >= first)
        if not tested.any():
            return parameters, tested, joint_test(np.nan, 0, None)
        matrix = np.eye(len(tested))[tested]
        test = wald_test(parameters, matrix, np.zeros(len(matrix)), fit.solution.df_resid)
        return parameters, tested, test
