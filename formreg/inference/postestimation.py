"""What marginal effects, predictions and means need of a fit."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from formreg.design.rows import DesignRows
from formreg.families.links import IDENTITY
from formreg.inference.parameters import Parameters
from formreg.numerics.merging import Span
from formreg.prediction.predictor import Predictor
from formreg.prediction.typical import Variable

LOGARITHMS = {"np.log": 1.0, "np.log2": np.log(2), "np.log10": np.log(10)}


@dataclass(frozen=True)
class Postestimation:
    """A fit's predictor and parameters. Its rows are read only on demand, as it may hold none."""

    predictor: Predictor
    parameters: Parameters
    ranges: Mapping[str, Span]
    rows: Callable[[], DesignRows]
    variables: Callable[[], Mapping[str, Variable]]

    @property
    def log_of_base(self) -> float | None:
        """If the model is linear in a logarithm of the response, the natural log of its base."""
        formula = self.predictor.design.formula
        response = formula.factors[formula.response]
        logged = self.predictor.family.link is IDENTITY and response.kind == "function"
        return LOGARITHMS.get(response.name) if logged else None
