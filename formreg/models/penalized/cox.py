"""What a penalised Cox model adds: a baseline hazard, and so chances of survival."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from formreg.base.errors import DataError, FormregError, check_choice
from formreg.design.rows import DesignRows
from formreg.fitting.fit import Fit
from formreg.models.penalized.fitting import Tuning
from formreg.models.penalized.result import TUNING, PenalizedResult
from formreg.models.penalized.solvers.risks import FollowUp, Risks
from formreg.models.survival.asked import CHANCES, checked_times
from formreg.models.survival.follow_up import check_events, event_facts
from formreg.models.survival.hazards.baseline import BASELINE, Baseline
from formreg.models.survival.hazards.result import HazardsView
from formreg.models.survival.showing.members import TimesPlots
from formreg.numerics.arrays import weighted
from formreg.prediction.predictor import Labelled, Predictor
from formreg.render.summary import EXPONENTIATED
from formreg.results.members import never
from formreg.storage.codec import record

IN_MEMORY = "A penalised Cox model"
_UNPENALISED = "an unpenalised Cox model. For chances of survival, use predict(times=)"


@dataclass(frozen=True)
class CoxTuning(Tuning):
    """`baseline` is Breslow's, at the chosen alpha."""

    baseline: Baseline


def with_baseline(
    estimate: Callable[[DesignRows], Fit[Tuning]], rows: DesignRows
) -> Fit[CoxTuning]:
    """The penalised fit, with the baseline that goes with its coefficients."""
    rows.encoded(IN_MEMORY)
    check_events(rows.design.response)
    if not rows.coding.width:
        raise DataError("The formula has no coefficient to penalise. Use coxph or survfit.")
    fit: Fit[Any] = estimate(rows)
    follow_up, risks = _risks(fit.predictor, rows)
    baseline = Baseline.of(follow_up.timeline, follow_up.increments(risks), risks.centres)
    return replace(fit, details=CoxTuning(**vars(fit.details), baseline=baseline))


def _risks(predictor: Predictor, rows: DesignRows) -> tuple[FollowUp, Risks]:
    encoded = rows.encoded(IN_MEMORY)
    assert encoded.y is not None
    follow_up = FollowUp.of(encoded.y, weighted(np.ones(rows.size), encoded.piece.weights))
    return follow_up, follow_up.risks(predictor.linear(encoded)[0])


class PenalizedCoxResult(PenalizedResult):
    """A fitted lasso, ridge or elastic net of times to an event."""

    _titles = PenalizedResult._titles
    _saved_details = record(CoxTuning, **TUNING, baseline=BASELINE)
    _needs = "a regression of times to an event"

    @property
    def concordance(self) -> float:
        """Harrell's share of the comparable pairs in which the higher risk had the event first."""
        return float(self._view.metrics.get("concordance", np.nan))

    @property
    def resid(self) -> pd.Series:
        """The martingale residuals: each row's event, less the number that was expected of it."""
        rows = self._view.rows("resid")
        follow_up, risks = _risks(self._view.predictor, rows)
        residuals = (follow_up.events - follow_up.expected(risks)) / follow_up.weights
        return pd.Series(residuals, rows.sample.index(""))

    resid_martingale = resid

    def predict(
        self, data: Any = None, *, times: Any = None, which: str = "mean", **options: Any
    ) -> Labelled:
        """Predict the chance of survival to some times, or else the hazard ratio.

        The arguments are those of `predict` for `coxph`.
        """
        if times is None:
            if which in CHANCES[1:]:
                raise FormregError(f"which={which!r} is a chance by some time, so give times=.")
            return super().predict(data, which=which, **options)
        check_choice("which", which, CHANCES)
        view = self._view
        hazards = HazardsView(view.fit, view.record, view.origin, view.saved, view.result_type)
        return hazards.chances(data, checked_times(times), which, **options)

    marginal_effects = never(_UNPENALISED)(PenalizedResult.marginal_effects)
    marginal_predictions = never(_UNPENALISED)(PenalizedResult.marginal_predictions)
    calibration = never(_UNPENALISED)(TimesPlots.calibration)
    plot_calibration = never(_UNPENALISED)(TimesPlots.plot_calibration)
    plot_survival = never(_UNPENALISED)(TimesPlots.plot_survival)

    def _facts(self) -> dict[str, str]:
        return event_facts(self._view.design) | self._view.family.settings | super()._facts()

    def _remarks(self) -> list[str]:
        return [EXPONENTIATED.format("hazard"), *super()._remarks()]
