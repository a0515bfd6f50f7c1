"""Check that the parts read from a file fit together, so that none fails when it is used.

The checksum catches accidents. This catches a file that a script rewrote, checksum and all.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from formreg.base.errors import FormregError
from formreg.covariance.covariance import Covariance
from formreg.data.columns.times import UNITS
from formreg.design.bases.contrasts import Contrast
from formreg.design.bases.smooths import SmoothBasis
from formreg.design.bases.splines import BSplineBasis, CubicBasis, NaturalBasis, Tensor
from formreg.design.bases.transforms import MOST_DEGREE, Polynomial, Powers, Scaling, State
from formreg.design.response import Response
from formreg.design.values.factors import Factor, Numeric
from formreg.design.values.forms import NARROW, Form
from formreg.numerics.arrays import Array, has_shape
from formreg.prediction.predictor import Predictor


def require(holds: Any, part: str) -> None:
    """Refuse a part of the file. `files.reading` adds which file it is."""
    if not holds:
        raise FormregError(f"The entry for {part} does not agree with the rest.")


def valid_response(response: Response) -> bool:
    """Whether the classes, their totals and the event or base suit the kind of response."""
    count = len(response.classes)
    if response.timed:
        return not count and has_shape(response.totals, 1 + len(response.causes))
    if response.kind == "numbers":
        return count == 0
    return (
        (count == 2 if response.binary else response.kind == "classes" and count >= 2)
        and _distinct(response.classes)
        and 0 <= response.base < count
        and _positive(response.totals, count)
    )


def valid_factor(factor: Factor) -> bool:
    """Whether both codings of a factor cover exactly its levels."""
    if isinstance(factor, Numeric):
        return has_shape(factor.centre, factor.centre.size)
    codings = (factor.reduced, factor.full)
    return _distinct(factor.levels) and all(_codes(c, len(factor.levels)) for c in codings)


def valid_form(form: Form) -> bool:
    """Whether the precision and the zone are ones that exist."""
    try:
        pd.Timestamp(0, tz=form.zone or None)
    except (KeyError, ValueError):
        return False
    return form.precision in (*UNITS, *NARROW)


def valid_state(state: State) -> bool:
    """Whether what a transform learned gives the number of columns that it claims."""
    match state:
        case Scaling():
            return has_shape(state.mean, state.width) and _positive(state.scale, state.width)
        case Polynomial():
            return has_shape(state.centres, state.width) and _positive(state.norms, state.width + 1)
        case Powers():
            return 1 <= state.width <= MOST_DEGREE
        case SmoothBasis():
            sizes = [m.size * (np.diff(m.knots) > 0).all() for m in state.margins]
            return 0 < len(sizes) <= 2 and has_shape(state.means, int(np.prod(sizes)) - 1)
        case Tensor():
            rules = state.constraints
            return state.width > 0 and (rules is None or has_shape(rules, len(rules), state.size))
        case BSplineBasis() | NaturalBasis() | CubicBasis():
            knots = state.knots
            ordered = np.isfinite(knots).all() and (np.diff(knots) >= 0).all()
            if not (has_shape(knots, knots.size) and ordered and 0 < state.width <= knots.size):
                return False
            return has_shape(state.apply(knots[:1]), 1, state.width)


def _distinct(labels: Sequence[Any]) -> bool:
    return len(set(labels) - {None}) == len(labels)


def _positive(values: Array | None, count: int) -> bool:
    return values is not None and has_shape(values, count) and bool((values > 0).all())


def _codes(contrast: Contrast, levels: int) -> bool:
    if contrast.matrix is not None:
        return has_shape(contrast.matrix, levels, contrast.width)
    if contrast.reference is None:
        return contrast.width == levels
    return contrast.width == levels - 1 and 0 <= contrast.reference < levels


def check_estimates(predictor: Predictor, covariance: Covariance | None) -> None:
    """Refuse a family, coefficients or a covariance that do not suit the design."""
    family, aliasing, response = predictor.family, predictor.aliasing, predictor.response
    width, outputs = len(predictor.design.layout.names), family.outputs
    require(has_shape(predictor.coefficients, width, outputs), "coefficients")
    require(family.predictors == outputs + len(predictor.design.formula.parts), "family")
    means = len(family.mean(np.ones((family.predictors, 1))))
    by_class = bool(predictor.outputs) or family.ordered
    require(means == len(response.columns or [0]) and by_class == bool(response.columns), "family")
    require(has_shape(aliasing.kept, width, dtype=bool), "aliasing")
    effects = predictor.effects
    count = sum(g.size * len(g.layout.names) for g in predictor.design.groups)
    require(has_shape(effects.values, count) if effects else not count, "effects")
    require(
        not effects or effects.null is None or has_shape(effects.null, width + (count or 1)),
        "effects",
    )
    kept = int(aliasing.kept.sum())
    require(has_shape(aliasing.null, width, width - kept), "aliasing")
    require(has_shape(aliasing.magnitude, width), "aliasing")
    size, rank = (columns * outputs + len(family.ancillary) for columns in (width, kept))
    require(not covariance or _valid_covariance(covariance, size, rank), "covariance")
    smoothing = covariance and covariance.smoothing
    require(bool(smoothing) == bool(predictor.design.smooths), "smoothing")
    if smoothing:
        shaped = has_shape(smoothing.penalties, width) and has_shape(smoothing.root, size, rank)
        require(shaped, "smoothing")


def _valid_covariance(covariance: Covariance, size: int, rank: int) -> bool:
    withheld = covariance.withheld
    return (
        has_shape(covariance.root, size, rank)
        and has_shape(covariance.undefined, size, dtype=bool)
        and (covariance.meat is None or has_shape(covariance.meat, rank, rank))
        and not covariance.scale < 0  # it is NaN where no degrees of freedom are left
        and (withheld is None or has_shape(withheld, rank, withheld.shape[-1]))
        and (covariance.satterthwaite is None or covariance.satterthwaite.suits(rank))
    )
