"""What prediction, inference, selection and reports may ask of any family."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from formreg.families.links import Link
from formreg.numerics.arrays import Array, Floats
from formreg.numerics.losses import Likelihood


@dataclass(frozen=True)
class Family(Likelihood):
    """How a response depends on the linear predictor.

    `linear` is shaped (outputs, rows). A mean is shaped like a prediction: (1, rows) for numbers
    or an event's probability, and (classes, rows) for several classes. The methods here give each
    output a mean of its own, through the link.
    """

    link: Link

    name: ClassVar[str]
    estimates_scale: ClassVar[bool] = False  # if so, tests use t and F
    probabilistic: ClassVar[bool] = True  # False if predictions for classes are only scores
    ordered: ClassVar[bool] = False  # whether the response is one of ordered classes
    own_metric: ClassVar[str] = ""  # one of `losses`, if it ranks fits better than rmse does
    counts: ClassVar[bool] = False  # whether the response is a count
    means: ClassVar[tuple[float, float]] = (-np.inf, np.inf)  # the open interval of a mean

    @property
    def outputs(self) -> int:
        """The number of linear predictors for each row."""
        return len(self.output_classes or [0])

    @property
    def output_classes(self) -> list[int] | None:
        """The code of each output's class, or None if there is one set of coefficients."""
        return None

    @property
    def quadratic(self) -> bool:
        """Whether the loss is a squared error of the linear predictor, so one step solves it."""
        return False

    @property
    def estimates_ancillary(self) -> bool:
        """Whether a fit estimates other parameters on which the coefficients depend."""
        return len(self.ancillary) > 0

    @property
    def estimated_alpha(self) -> float | None:
        """The overdispersion of counts, if the fit estimates it."""
        return None

    @property
    def fixes_variance(self) -> bool:
        """Whether nothing about the variance is estimated, so that the data may exceed it."""
        return False

    @property
    def ratio_name(self) -> str | None:
        """What the exponential of a coefficient is a ratio of, such as "odds", if anything."""
        return None

    @property
    def settings(self) -> dict[str, str]:
        """What a summary says of the family beyond its name. Nested fits must share it."""
        return {"Link": self.link.name}

    @property
    def interval_link(self) -> Link:
        """The link on whose scale the interval of a mean is made."""
        return self.link

    @property
    def in_submodels(self) -> Family:
        """The family that a test of a term refits, which may hold an ancillary parameter fixed."""
        return self

    def log_density(self, linear: Floats, y: Array) -> Floats:
        """The log of each response's density or probability. It is NaN if there is none."""
        return np.full(len(y), np.nan)

    def cumulative(self, linear: Floats, y: Array, trials: Any) -> tuple[Floats, Floats] | None:
        """If the response is discrete, the probabilities of less than each y, and of y at most."""
        return None

    def losses(self, linear: Floats, y: Array) -> dict[str, Floats]:
        """Each row's value of the metrics that depend on the family."""
        return {"cross_entropy": -self.log_density(linear, y)}

    def mean(self, linear: Floats) -> Floats:
        """The prediction."""
        return self.link.mean(linear)

    def mean_gradient(self, linear: Floats) -> Floats:
        """The derivative of each mean in each output, and then in each ancillary parameter.

        It is shaped (means, outputs + ancillary, rows).
        """
        return _diagonal(self.link.gradient(linear))

    def mean_hessian(self, linear: Floats, direction: Floats) -> Floats:
        """How `mean_gradient` changes as the linear predictor moves in this direction."""
        return _diagonal(self.link.hessian(linear) * direction)

    def on_link_scale(self, linear: Floats) -> tuple[Floats, Floats]:
        """The `interval_link` of each mean, and its gradient, shaped like `mean_gradient`."""
        return linear, _diagonal(np.ones_like(linear))

    def latent(self, linear: Floats) -> tuple[Floats, Floats]:
        """The linear predictor as users know it, and its gradient, shaped like `mean_gradient`."""
        gradient = np.eye(self.outputs, self.outputs + len(self.ancillary))
        return linear, gradient[:, :, None] * np.ones(linear.shape[1])

    def prediction_variance(self, scale: float) -> float | None:
        """The variance of a new response about its mean, if the response is normal."""
        return None


def _diagonal(derivatives: Floats) -> Floats:
    """From (outputs, rows) to (means, outputs, rows), where each mean has its own output."""
    return np.eye(len(derivatives))[:, :, None] * derivatives
