"""What prediction, inference, selection and reports may ask of any family."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from formreg.base.errors import check_choice
from formreg.families.links import IDENTITY, Link
from formreg.numerics.arrays import Array, Floats
from formreg.numerics.losses import Likelihood


@dataclass(frozen=True)
class Family(Likelihood):
    """How a response depends on the linear predictor.

    `linear` is shaped (predictors, rows). A mean is shaped like a prediction: (1, rows) for numbers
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
    predicts = ""  # what a table calls a prediction, if that is no mean or probability of a class
    which = "mean"  # what `mean` gives. See `predicting`.

    @property
    def outputs(self) -> int:
        """The number of coefficients for each column of the design."""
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
    def is_linear(self) -> bool:
        """Whether the prediction is the linear predictor itself."""
        return self.link is IDENTITY

    @property
    def values(self) -> dict[str, float]:
        """The distribution's own parameters that were estimated by maximum likelihood, by name."""
        return {}

    @property
    def fixed(self) -> dict[str, float]:
        """Those that were given."""
        return {}

    @property
    def predictions(self) -> tuple[str, ...]:
        """What `which=` can be."""
        several = self.ordered or self.output_classes is not None
        return ("mean",) if several else ("mean", "conditional", "linear")

    def predicting(self, which: str) -> Family:
        """The family whose `mean` is what `which=` asks for."""
        check_choice("which", which, self.predictions)
        return self if which == "mean" else self._predicting(which)

    def _predicting(self, which: str) -> Family:
        return LinearPredictor(IDENTITY) if which == "linear" else self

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
    def offset_link(self) -> Link | None:
        """The link through which an offset moves the response's mean, if that is so simple."""
        return self.link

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
        """The probabilities of less than each y, and of y at most, if the family gives those."""
        return None

    def draw_at(self, rng: np.random.Generator, linear: Floats, trials: Any) -> Array:
        """A random response for each row."""
        raise NotImplementedError

    def losses(self, linear: Floats, y: Array) -> dict[str, Floats]:
        """Each row's value of the metrics that depend on the family."""
        return {"cross_entropy": -self.log_density(linear, y)}

    def mean(self, linear: Floats) -> Floats:
        """The prediction."""
        return self.link.mean(linear)

    def mean_gradient(self, linear: Floats) -> Floats:
        """The derivative of each mean in each linear predictor, and then in the ancillaries.

        It is shaped (means, predictors + ancillary, rows).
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
        gradient = np.eye(self.outputs, self.predictors + len(self.ancillary))
        return linear[: self.outputs], gradient[:, :, None] * np.ones(linear.shape[1])

    def prediction_variance(self, scale: float) -> float | None:
        """The variance of a new response about its mean, if the response is normal."""
        return None


@dataclass(frozen=True)
class LinearPredictor(Family):
    """Predictions on the scale of the link."""

    name = "linear"
    which = "linear"


def _diagonal(derivatives: Floats) -> Floats:
    """From (outputs, rows) to (means, outputs, rows), where each mean has its own output."""
    return np.eye(len(derivatives))[:, :, None] * derivatives
