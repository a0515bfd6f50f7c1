"""A Firth fit's tables, whose tests and intervals come from the penalised likelihood."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import special

from formreg.base import progress
from formreg.covariance.solution import Solution
from formreg.inference.hypotheses.profiles import least_loss, profile_limits
from formreg.numerics.arrays import Floats, Mask
from formreg.render.summary import Description

TIDY_BY_WALD = "The tests and intervals are Wald's. summary() has those of the profile likelihood."
PROFILED = (
    "The tests and intervals are from the profile of the penalised likelihood. tidy() gives Wald's."
)
BY_WALD = (
    "The tests and intervals are Wald's, which are poor with few events. Those from the penalised "
    "likelihood need the fitted rows."
)


def profiles(solution: Solution, wanted: Mask, alpha: float) -> Floats:
    """Each wanted coefficient's lower and upper limit, and its likelihood-ratio statistic."""
    with progress.showing("profiles"):
        limits = profile_limits(solution, np.arange(len(wanted)), wanted, alpha)
        ratios = [_ratio(solution, row) if own else np.nan for row, own in enumerate(wanted)]
    return np.column_stack([limits, ratios])


def with_profiles(model: Description, found: Floats | None) -> Description:
    """The description with profile limits, and the signed root of each likelihood ratio as z."""
    if found is None:
        return replace(model, methods=(*model.methods, BY_WALD))
    z = np.sign(model.tidy["estimate"]) * np.sqrt(np.maximum(found[:, 2], 0))
    tidy = model.tidy.assign(statistic=z, p_value=2 * special.ndtr(-np.abs(z)))
    tidy[["conf_low", "conf_high"]] = found[:, :2]
    return replace(model, tidy=tidy, methods=(*model.methods, PROFILED))


def _ratio(solution: Solution, row: int) -> float:
    """The likelihood-ratio statistic of one coefficient's being zero."""
    axis = solution.to_params[row, :, None]
    best, held = (least_loss(solution, x) for x in (axis[:, :0], axis / np.linalg.norm(axis)))
    return 2 * solution.weight * (held - best)
