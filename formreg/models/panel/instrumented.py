"""A fit with instruments, whose tests follow the covariance that is chosen for it."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from formreg.base.errors import DataError
from formreg.covariance.choice import CovarianceChoice
from formreg.covariance.covariance import Covariance
from formreg.covariance.validity.valid import auxiliary_covariance
from formreg.data.sample import Dropped
from formreg.design.rows import DesignRows
from formreg.fitting.fit import Fit
from formreg.fitting.least_squares import Squares
from formreg.inference.hypotheses.wald import WaldTest, joint_test, singular_text, wald_test
from formreg.inference.parameters import Parameters
from formreg.models.panel.anderson_rubin import AndersonRubin
from formreg.models.panel.instruments import InstrumentTests
from formreg.models.panel.staggering import Staggering
from formreg.models.panel.two_stage import Stages
from formreg.numerics.arrays import Floats, Mask, ratio

NO_WALD = "With weak instruments, Wald's errors and tests do not hold."
WITHHELD = f'{NO_WALD} They are left out for {{}}, and what depends on it. weak="wald" gives them.'
REPLACED = (
    f"{NO_WALD} The p-value and the interval of {{}} are Anderson and Rubin's. "
    'weak="wald" gives the usual ones.'
)


@dataclass(frozen=True)
class AbsorbedSquares(Squares):
    """`within` is the total that the absorbed factors leave, and `absorbed` counts their rank."""

    within: float
    absorbed: int
    dropped: Dropped
    instruments: InstrumentTests | None = None
    staggering: Staggering | None = None


@dataclass(frozen=True)
class InstrumentedFit(Fit[AbsorbedSquares]):
    """`choice` is kept for the regressions that are run later.

    `by_wald` says that the user asked for Wald's tests even if the instruments are weak.
    """

    stages: Stages | None = None
    by_wald: bool = False
    choice: CovarianceChoice = field(default_factory=CovarianceChoice)

    def with_covariance(self, choice: CovarianceChoice, rows: DesignRows, row_factor: bool) -> Self:
        fit = replace(super().with_covariance(choice, rows, row_factor), choice=choice)
        tests, covariance = fit._tests(rows), fit.covariance
        assert covariance is not None
        if tests.weak and not self.by_wald:
            tests, covariance = fit._for_weak(rows, tests, covariance)
        fit = replace(fit, details=replace(fit.details, instruments=tests))
        return fit.with_chosen(covariance, [*fit.covariance_notes, *tests.notes()])

    def anderson_rubin(self, rows: DesignRows) -> AndersonRubin:
        """The test for the one endogenous variable, under this fit's covariance."""
        assert self.stages is not None
        stages, [at] = self.stages, self.stages.endogenous
        centre, variable = float(self.predictor.coefficients[at, 0]), stages.identity[at]
        residual = stages.identity[-1] - centre * variable
        # Steps of this size weigh the two parts alike, whatever their units.
        squares = [
            stages.regress(rows, stages.first_stage, v).residual for v in (residual, variable)
        ]
        step = float(np.sqrt(squares[0] / squares[1])) if min(squares) > 0 else abs(centre) or 1.0
        estimates, covariances = [], []
        for t in (-1, 0, 1):
            target = residual - t * step * variable
            parameters, tested, test = self._test(rows, stages.first_stage, target)
            estimates.append(parameters.values[tested])
            covariances.append(parameters.covariance.between(parameters.covariance.root[tested]))
        if not parameters.covariance.testable or test.df_denom is None:
            raise DataError("anderson_rubin needs degrees of freedom, and this fit has none left.")
        if np.isnan(test.pvalue):
            raise DataError(singular_text(parameters.covariance, "the instruments"))
        factor = test.statistic / (estimates[-1] @ np.linalg.solve(covariances[-1], estimates[-1]))
        found = (np.array(estimates), np.array(covariances), float(factor), test.df_denom)
        return AndersonRubin(centre, step, *found)

    def _for_weak(
        self, rows: DesignRows, tests: InstrumentTests, covariance: Covariance
    ) -> tuple[InstrumentTests, Covariance]:
        """Withhold Wald's errors, and give Anderson and Rubin's test where there is one."""
        method = WITHHELD
        if len(tests.first_stages) == 1 and not np.isnan(list(tests.strengths.values())).any():
            with suppress(DataError):
                tests, method = replace(tests, anderson_rubin=self.anderson_rubin(rows)), REPLACED
        covariance = covariance.without(NO_WALD, np.isin(rows.design.layout.names, tests.weak))
        method = f"{covariance.method} {method.format(', '.join(tests.weak))}".strip()
        return tests, replace(covariance, method=method)

    def _tests(self, rows: DesignRows) -> InstrumentTests:
        assert self.stages is not None
        stages, names = self.stages, rows.design.layout.names
        first_stages = {
            names[at]: self._test(rows, stages.first_stage, stages.identity[at])[2]
            for at in stages.endogenous
        }
        several = stages.endogenous if len(stages.endogenous) > 1 else ()
        conditional = {names[at]: self._conditional_test(rows, at) for at in several}
        beside = np.c_[stages.identity[:, : len(names)], stages.fitted[:, stages.endogenous]]
        wu_hausman = self._test(rows, beside, stages.identity[-1], len(names))[2]
        spare = next(iter(first_stages.values())).df_num - len(stages.endogenous)
        return InstrumentTests(first_stages, wu_hausman, self._sargan(rows, spare), conditional)

    def _conditional_test(self, rows: DesignRows, at: int) -> WaldTest:
        """The first-stage test of what is left of a column after its own 2SLS on the others."""
        assert self.stages is not None
        stages, others = self.stages, np.delete(np.arange(rows.coding.width), at)
        slopes = stages.regress(rows, stages.fitted[:, others], stages.identity[at]).coefficients
        left = stages.identity[at] - stages.identity[:, others] @ slopes
        test = self._test(rows, stages.first_stage, left)[2]
        df = test.df_num - len(stages.endogenous) + 1
        return joint_test(test.statistic * test.df_num, df, test.df_denom)

    def _sargan(self, rows: DesignRows, spare: float) -> WaldTest:
        """Whether the instruments predict the residuals, as they would not if all were valid."""
        assert self.stages is not None
        stages, width = self.stages, rows.coding.width
        residual = stages.residual(rows.coding.shifted(self.predictor.coefficients)[:, 0])
        if rows.coding.constant is not None:  # the response was centred too
            residual[:width] += stages.within.variables.centre * rows.coding.constant
        assert self.covariance is not None
        if spare and (self.covariance.clusters or self.covariance.lags is not None):
            # n R² needs independent rows, so the spare instruments are tested by the covariance.
            return self._test(rows, np.c_[stages.fitted, stages.first_stage], residual, width)[2]
        found = stages.regress(rows, stages.first_stage, residual)
        explained = rows.tally.observations * (1 - ratio(found.residual, found.total))
        return joint_test(float(explained), spare, None)

    def _test(
        self, rows: DesignRows, columns: Floats, target: Floats, first: int | None = None
    ) -> tuple[Parameters, Mask, WaldTest]:
        """The F test of the columns from `first` on, which by default are the instruments."""
        assert self.stages is not None
        fit = self.stages.auxiliary(rows, columns, target)
        assert fit.solution is not None and fit.covariance is not None
        covariance = auxiliary_covariance(fit.covariance, fit.solution, self.choice)
        aliasing, places = fit.predictor.aliasing, np.arange(columns.shape[1])
        parameters = Parameters(fit.details.coefficients, (), None, aliasing, covariance)
        first = len(self.stages.exogenous) if first is None else first
        tested = aliasing.kept & (places >= first)
        if not tested.any():
            return parameters, tested, joint_test(np.nan, 0, None)
        matrix = np.eye(len(tested))[tested]
        test = wald_test(parameters, matrix, np.zeros(len(matrix)), fit.solution.df_resid)
        return parameters, tested, test
