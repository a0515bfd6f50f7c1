"""One smooth's own part of the linear predictor, with errors that cover across the curve."""

from __future__ import annotations

import numpy as np
import pandas as pd

from formreg.design.design import Design
from formreg.design.language.algebra import Term, part_of
from formreg.design.smooths import Smooth
from formreg.inference.estimates import Estimates, Joint
from formreg.inference.parameters import Parameters
from formreg.numerics.arrays import Floats
from formreg.numerics.risk_sets.timeline import EVENT
from formreg.prediction.predictor import Predictor


def smooth_at(
    predictor: Predictor, parameters: Parameters, smooth: Smooth, points: Floats
) -> Estimates:
    """The centred smooth at (variables, points), or with a numeric `by` that number's slope.

    The errors of a centred smooth include that of the overall mean, as with mgcv's `seWithMean`.
    Otherwise the band of a straight one would pinch to nothing (Marra and Wood, 2012).
    """
    design, basis, covariance = predictor.design, smooth.basis, parameters.covariance
    own = smooth.columns[: basis.width]
    columns = basis.apply(*points) + basis.means - smooth.means
    values, roots = columns @ parameters.values[own], columns @ covariance.root[own]
    if len(smooth.term) > 1 and not smooth.level:
        slope = _columns_of(design, smooth, smooth.term[1:])
        values, roots = (
            values + parameters.values[slope].sum(),
            roots + covariance.root[slope].sum(0),
        )
    elif design.formula.baseline and (totals := design.response.totals) is not None:
        # There is no intercept, but the events give the log of the mean hazard this error.
        roots = np.column_stack([roots, np.full(len(roots), totals[EVENT] ** -0.5)])
    else:
        roots = roots + _root_of_mean(design, parameters, smooth)
    lost = parameters.separated or parameters.diverging[own].any()
    return Estimates(pd.DataFrame(), values, Joint(roots, covariance, separated=bool(lost)))


def _root_of_mean(design: Design, parameters: Parameters, smooth: Smooth) -> Floats:
    """That of the mean linear predictor, in which each row counts by its information.

    The information's row for the constant has the columns' weighted sums, so no rows are needed.
    """
    root, constant = parameters.covariance.root, np.zeros(len(parameters.values))
    constant[_columns_of(design, smooth, ())] = 1
    if not part_of(smooth.term) and (ones := design.layout.coding.constant) is not None:
        constant[: len(ones)] = ones  # as in "0 + group"
    sizes = np.linalg.norm(root, axis=1)
    kept = sizes > 0
    scaled = root[kept] / sizes[kept, None], constant[kept] / sizes[kept]
    direction = np.linalg.lstsq(*scaled, rcond=None)[0]
    return np.asarray(direction / (direction @ direction or 1))


def _columns_of(design: Design, smooth: Smooth, factors: Term) -> list[int]:
    """Those of the term of these factors, in the smooth's part of the model."""
    return [
        at
        for term, span in design.layout.terms.items()
        if (term[:], part_of(term)) == (factors, part_of(smooth.term))
        for at in span
    ]
