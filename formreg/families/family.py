"""What prediction, inference, selection and reports may ask of any family."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from formreg.families.links import Link
from formreg.numerics.arrays import Array, Floats
from formreg.numerics.losses import Derivatives, Margin


@dataclass(frozen=True)
class Family:
    """How a response depends on the linear predictor.

    `linear` is shaped (outputs, rows). A mean is shaped like a prediction: (1, rows) for numbers
    or an event's probability, and (classes, rows) for several classes. The methods here give each
    output a mean of its own, through the link.
    """

    link: Link

    name: ClassVar[str]
    estimates_scale: ClassVar[bool] = False  # if so, tests use t and F
    probabilistic: ClassVar[bool] = True  # False if predictions for classes are only scores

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
    def ratio_name(self) -> str | None:
        """What the exponential of a coefficient is a ratio of, such as "odds", if anything."""
        return None

    def derivatives(self, linear: Floats, y: Array, with_hessian: bool) -> Derivatives:
        """The loss, which is the negative log-likelihood up to a constant, and its derivatives."""
        raise NotImplementedError

    def margins(self, linear: Floats, y: Array) -> Iterator[Margin]:
        """The directions in which each row's loss could fall for ever."""
        raise NotImplementedError

    def log_density(self, linear: Floats, y: Array) -> Floats:
        """The log of each response's density or probability. It is NaN if there is none."""
        return np.full(len(y), np.nan)

    def losses(self, linear: Floats, y: Array) -> dict[str, Floats]:
        """Each row's value of the metrics that depend on the family."""
        return {"cross_entropy": -self.log_density(linear, y)}

    def mean(self, linear: Floats) -> Floats:
        """The prediction."""
        return self.link.mean(linear)

    def mean_gradient(self, linear: Floats) -> Floats:
        """The derivative of each mean in each output, shaped (means, outputs, rows)."""
        return self.link.gradient(linear)[None]

    def mean_hessian(self, linear: Floats, direction: Floats) -> Floats:
        """How `mean_gradient` changes as the linear predictor moves in this direction."""
        return np.asarray(self.link.hessian(linear) * direction)[None]

    def on_link_scale(self, linear: Floats) -> tuple[Floats, Floats]:
        """The link of each mean, which intervals are made on, and its gradient in the outputs."""
        return linear, np.ones((1, 1, linear.shape[1]))

    def prediction_variance(self, scale: float) -> float | None:
        """The variance of a new response about its mean, if the response is normal."""
        return None
