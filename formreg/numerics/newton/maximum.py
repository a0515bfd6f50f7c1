"""The outcome of maximising a likelihood."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from formreg.numerics.arrays import Floats
from formreg.numerics.matrix.triangles import inverse
from formreg.numerics.newton.objective import MeanLoss
from formreg.numerics.newton.optimisers import Run
from formreg.numerics.newton.separation import Separation


@dataclass(frozen=True)
class Maximum:
    """Where a fit ended. `position` and `root` are in the coordinates of the objective's basis."""

    objective: MeanLoss
    position: Floats
    root: Floats  # root @ root.T is the inverse of the total information
    loss: float  # summed over the rows
    history: list[tuple[float, float]]
    converged: bool
    separation: Separation | None = None
    logs: Floats | None = None  # those of any penalties, which `root` then allows for

    @classmethod
    def at(cls, objective: MeanLoss, run: Run, converged: bool) -> Maximum:
        """The end of a run. If it converged, its last step is taken too, which costs no pass."""
        step = run.last
        position = step.point.position + (step.change if converged else 0)
        root = inverse(step.factor) / np.sqrt(objective.weight)
        loss = step.point.loss * objective.weight
        return cls(objective, position, root, loss, run.history, converged)

    @property
    def ancillary(self) -> Floats:
        return self.position[self.objective.size :]

    @property
    def coefficients(self) -> Floats:
        """(columns, outputs), with zeros for aliased columns."""
        return self.objective.basis.to_params @ self.objective.coordinates(self.position)
