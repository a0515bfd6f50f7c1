"""The models that the contract tests and the stored model files cover. A new model adds a row."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import peers
import pytest
import statsmodels.api as sm
from scipy import special, stats

import formreg as fr

TERMS = "center(x) + bs(u, df=4, lower_bound=0, upper_bound=1) + C(g, Sum) + flag"
CLASSES = {"answer": ("no", "yes"), "colour": ("blue", "green", "red")}


def rows(count=300, seed=0):
    """Seeded rows under an unsorted index, with a response for each kind of model."""
    random = np.random.default_rng(seed)
    x, u = random.normal(50, 10, count), random.uniform(0, 1, count)
    g, flag = random.choice(["a", "b", "c"], count), random.uniform(size=count) < 0.4
    signal = (x - 50) / 10 + np.sin(3 * u) + 0.5 * (g == "b") - flag
    scores = np.outer(signal, [0, 1, -0.7]) + random.gumbel(size=(count, 3))
    columns = {
        "x": x,
        "u": u,
        "g": g,
        "flag": flag,
        "w": random.uniform(0.5, 2, count),
        "copies": random.integers(1, 4, count),
        "amount": signal + random.normal(size=count),
        "answer": np.where(signal > random.logistic(size=count), "yes", "no"),
        "colour": np.array(["blue", "green", "red"])[scores.argmax(axis=1)],
    }
    index = random.permutation(count) + 1000
    columns["count"] = random.poisson(np.exp(0.5 + 0.3 * signal))
    columns["cost"] = random.gamma(4, 1 / (8 - signal))
    return pd.DataFrame(columns, index)


@dataclass(frozen=True)
class Case:
    """A model, its response in `rows`, and how to reach its answers without formreg.

    `mean` turns a (rows, outputs) linear predictor into predictions. `density(y, mean, scale)` is
    the log-density. `traits` say which members the result must have: see results/test_members.py.
    """

    name: str
    model: Callable
    response: str
    peer: Callable
    mean: Callable
    density: Callable
    traits: str
    options: dict = field(default_factory=dict)
    fit_options: dict = field(default_factory=dict)

    @property
    def classes(self):
        return CLASSES.get(self.response, ())

    @property
    def inferential(self):
        return self.has("errors")

    def has(self, trait):
        return trait in ["all", *self.traits.split(), *["classes"] * bool(self.classes)]

    def build(self, data, terms=TERMS, **options):
        return self.model(f"{self.response} ~ {terms}", data, **self.options | options)

    def fit(self, data, terms=TERMS, **options):
        return self.build(data, terms, **options).fit(**self.fit_options)


def glm_case(family, response, peer_family, density, *, scaled=False):
    """A family of `glm`, given statsmodels' family and the log-density at (y, mean, scale)."""
    peer, inverse = peers.glm(peer_family, scaled), peer_family.link.inverse
    traits = "errors offset likelihood history glm" + " scaled" * scaled
    traits += " odds" * isinstance(peer_family, sm.families.Binomial)
    options = {"family": family}
    return Case(family, fr.glm, response, peer, inverse, density, traits, options)


def softmax(linear):
    """With a column fewer than there are colours, the first is the base."""
    return special.softmax(np.c_[np.zeros((len(linear), 3 - linear.shape[1])), linear], axis=1)


def normal(y, mean, scale):
    return stats.norm.logpdf(y, mean, np.sqrt(scale))


def categorical(y, mean, scale):
    return np.log(np.where(y, mean, 1 - mean) if mean.ndim == 1 else mean[np.arange(len(y)), y])


NUMBERS, SCORES = (np.positive, normal), (np.positive, lambda y, *_: np.full(len(y), np.nan))
EVENT, COLOURS = (special.expit, categorical), (softmax, categorical)
LOGISTIC = "errors likelihood history odds"
ALPHA = {"alpha": 0.01}
# Grouping by x gives repeated rows the folds that their frequency weights do.
SEARCH = {"alphas": [0.3, 0.03, 0.003], "cv": 3, "groups": "x"}
BINOMIAL, MULTINOMIAL = {"family": "binomial"}, {"family": "multinomial"}

# fmt: off
CASES = [
    Case("ols", fr.ols, "amount", peers.ols, *NUMBERS, "errors offset scaled squares"),
    Case("logit", fr.logit, "answer", peers.logit, *EVENT, f"{LOGISTIC} offset"),
    Case("firth", fr.logit, "answer", peers.firth, *EVENT, f"{LOGISTIC} offset",
         {}, {"method": "firth"}),
    Case("mnlogit", fr.mnlogit, "colour", peers.mnlogit, *COLOURS, LOGISTIC),
    Case("lasso", fr.lasso, "amount", peers.penalised(1), *NUMBERS, "penalty offset", {}, ALPHA),
    Case("ridge", fr.ridge, "answer", peers.penalised(0), *EVENT, "penalty offset",
         BINOMIAL, ALPHA),
    Case("elastic_net", fr.elastic_net, "colour", peers.penalised(0.5), *COLOURS, "penalty",
         MULTINOMIAL, ALPHA),
    Case("lasso_cv", fr.lasso, "amount", peers.penalised(1), *NUMBERS, "penalty offset",
         {}, SEARCH),
    Case("lda", fr.lda, "colour", peers.lda(True), *COLOURS, "lda"),
    Case("identity", fr.lda, "answer", peers.lda(False), *EVENT, "lda", {"covariance": "identity"}),
    Case("squared", fr.linear_classifier, "colour", peers.indicators, *SCORES, "history"),
    Case("sigmoid", fr.linear_classifier, "answer", peers.sigmoid, *EVENT, "history",
         {"loss": "sigmoid"}),
    glm_case("gaussian", "amount", sm.families.Gaussian(), normal, scaled=True),
    glm_case("binomial", "answer", sm.families.Binomial(), categorical),
    glm_case("poisson", "count", sm.families.Poisson(), lambda y, m, _: stats.poisson.logpmf(y, m)),
]
# fmt: on


def for_each(wanted=lambda case: True):
    """Run a test once for each case that is wanted."""
    return pytest.mark.parametrize("case", list(filter(wanted, CASES)), ids=lambda case: case.name)


def assert_identical(found, expected):
    """The same labels, types and bits."""
    assert type(found) is type(expected)
    pd.testing.assert_frame_equal(pd.DataFrame(found), pd.DataFrame(expected), check_exact=True)
