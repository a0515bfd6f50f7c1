"""The models that the contract tests and the stored model files cover. A new model adds a row."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest

import formreg as fr

TERMS = "center(x) + bs(u, df=4, lower_bound=0, upper_bound=1) + C(g, Sum) + flag"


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
    return pd.DataFrame(columns, index=random.permutation(count) + 1000)


@dataclass(frozen=True)
class Case:
    """A model with its response in `rows`, and the options that it is built and fitted with."""

    name: str
    model: Callable
    response: str
    classes: tuple = ()
    inferential: bool = True
    options: dict = field(default_factory=dict)
    fit_options: dict = field(default_factory=dict)

    def build(self, data, terms=TERMS, **options):
        return self.model(f"{self.response} ~ {terms}", data, **self.options | options)

    def fit(self, data, terms=TERMS, **options):
        return self.build(data, terms, **options).fit(**self.fit_options)


ALPHA = {"alpha": 0.01}
# Grouping by x gives repeated rows the folds that their frequency weights do.
SEARCH = {"alphas": [0.3, 0.03, 0.003], "cv": 3, "groups": "x"}
CASES = [
    Case("ols", fr.ols, "amount"),
    Case("logit", fr.logit, "answer", ("no", "yes")),
    Case("firth", fr.logit, "answer", ("no", "yes"), fit_options={"method": "firth"}),
    Case("mnlogit", fr.mnlogit, "colour", ("blue", "green", "red")),
    Case("lasso", fr.lasso, "amount", (), False, {}, ALPHA),
    Case("ridge", fr.ridge, "answer", ("no", "yes"), False, {"family": "binomial"}, ALPHA),
    Case(
        "elastic_net",
        fr.elastic_net,
        "colour",
        ("blue", "green", "red"),
        False,
        {"family": "multinomial"},
        ALPHA,
    ),
    Case("lasso_cv", fr.lasso, "amount", (), False, {}, SEARCH),
    Case("lda", fr.lda, "colour", ("blue", "green", "red"), False),
    Case("identity", fr.lda, "answer", ("no", "yes"), False, {"covariance": "identity"}),
    Case("squared", fr.linear_classifier, "colour", ("blue", "green", "red"), False),
    Case("sigmoid", fr.linear_classifier, "answer", ("no", "yes"), False, {"loss": "sigmoid"}),
]


def for_each(wanted=lambda case: True):
    """Run a test once for each case that is wanted."""
    return pytest.mark.parametrize("case", list(filter(wanted, CASES)), ids=lambda case: case.name)


def assert_identical(found, expected):
    """The same labels, types and bits."""
    assert type(found) is type(expected)
    pd.testing.assert_frame_equal(pd.DataFrame(found), pd.DataFrame(expected), check_exact=True)
