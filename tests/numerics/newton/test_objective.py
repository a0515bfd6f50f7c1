from dataclasses import dataclass

import numpy as np
import pytest
from numerics_cases import assert_close, random_block

from formreg.families.distributions.binomial import Binomial
from formreg.families.links import LOGIT
from formreg.families.multinomial import Multinomial
from formreg.models.classes.linear_classifier import SquaredSigmoid
from formreg.numerics.matrix.basis import find_basis
from formreg.numerics.newton.firth import FirthLoss
from formreg.numerics.newton.objective import MeanLoss, restricted
from formreg.numerics.rows import Batch, Coding


@dataclass
class OneBatch:
    batch: Batch

    def __post_init__(self):
        width = self.batch.x.width
        self.coding = Coding(np.eye(width), np.zeros(width), None)
        self.size, self.weight = self.batch.x.rows, self.batch.weights.sum()

    def reduce(self, summarise, *, shifted=False):
        return summarise(self.batch)


def mean_loss(loss, rng):
    y = rng.integers(0, loss.outputs + 1, 80)
    passes = OneBatch(Batch(random_block(rng, 80)[0], y, rng.uniform(0.5, 2, 80)))
    return MeanLoss(passes, find_basis(passes), loss)


def differences(function, position, step=1e-5):
    nudges = step * np.eye(len(position))
    return np.array([function(position + n) - function(position - n) for n in nudges]) / (2 * step)


def assert_derivatives(objective, position):
    point = objective(position, True)
    slopes = differences(lambda at: objective(at, False).loss, position)
    bends = differences(lambda at: objective(at, False).gradient, position)
    assert_close(point.gradient, slopes, 1e-6, 1e-9)
    assert_close(point.hessian, bends, 1e-6, 1e-9)


@pytest.mark.parametrize("loss", [Binomial(LOGIT), SquaredSigmoid(), Multinomial(LOGIT, 3, 1)])
@pytest.mark.parametrize("seed", range(3))
def test_gradient_and_hessian_agree_with_finite_differences(loss, seed):
    rng = np.random.default_rng(seed)
    objective = mean_loss(loss, rng)
    position = 0.3 * rng.normal(size=objective.size)
    assert_derivatives(objective, position)
    plane = restricted(objective, position, rng.normal(size=(objective.size, 2)))
    assert_derivatives(plane, np.array([0.1, -0.2]))


@pytest.mark.parametrize("seed", range(3))
def test_firths_gradient_agrees_with_finite_differences(seed):
    rng = np.random.default_rng(seed)
    penalised = FirthLoss(mean_loss(Binomial(LOGIT), rng))
    position = 0.3 * rng.normal(size=penalised.plain.size)
    slopes = differences(lambda at: penalised(at, False).loss, position)
    assert_close(penalised(position, True).gradient, slopes, 1e-6, 1e-9)
