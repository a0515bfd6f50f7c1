"""One list of models, and a frame that suits them all, for tests that every model must pass."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pytest
from model_table import CASES

import formreg as fr

RESPONSES = {
    "amount": "score",
    "answer": "passed",
    "colour": "grade",
    "count": "visits",
    "cost": "paid",
}


@dataclass(frozen=True)
class Kind:
    """A model of the table, with the column of `survey()` that it takes as its response."""

    name: str
    build: Callable
    response: str
    fit_options: dict

    @classmethod
    def of(cls, case):
        build = partial(case.model, **case.options)
        return cls(case.name, build, RESPONSES[case.response], case.fit_options)

    @property
    def classifies(self):
        return self.response in ("passed", "grade")

    @property
    def penalised(self):
        return "alpha" in self.fit_options

    def model(self, terms, data, **options):
        return self.build(f"{self.response} ~ {terms}", data, **options)

    def fit(self, terms, data, **options):
        return self.model(terms, data, **options).fit(**self.fit_options)


def each(*names):
    """Run a test once for each model named."""
    return pytest.mark.parametrize("kind", [MODELS[name] for name in names], ids=names)


# The other cases read their rows as one of these does.
READERS = [
    "ols",
    "logit",
    "mnlogit",
    "lasso",
    "ridge",
    "elastic_net",
    "lda",
    "squared",
    "sigmoid",
    "poisson",
]
MODELS = {case.name: Kind.of(case) for case in CASES if case.name in READERS}
every_model = each(*MODELS)
every_classifier = each(*(name for name, kind in MODELS.items() if kind.classifies))
unpenalised = each(*(name for name, kind in MODELS.items() if not kind.penalised))
penalised = each(*(name for name, kind in MODELS.items() if kind.penalised))
# All models read columns and formulas in one place, so long tables take one per kind of response.
every_route = each("lasso", "logit", "lda")


def skip_without_arrow(case):
    """Skip a case whose name or dtype mentions Arrow, where pyarrow is not installed."""
    if "arrow" in str(case):
        pytest.importorskip("pyarrow")


def survey(rows=240, seed=0):
    """Clean rows, noisy enough that no model is separated. Every number is exact in float32."""
    rng = np.random.default_rng(seed)
    x = np.round(rng.normal(size=rows) * 64) / 64
    group = rng.choice(["north", "south", "west"], rows).astype(object)
    signal = 0.5 * x + 0.4 * (group == "south")
    return pd.DataFrame(
        {
            "x": x,
            "size": np.round(rng.uniform(1, 9, rows) * 64) / 64,
            "count": rng.integers(1, 5, rows),
            "group": group,
            "flag": rng.random(rows) < 0.5,
            "score": np.round((signal + rng.normal(size=rows)) * 64) / 64,
            "passed": (signal + rng.logistic(size=rows) > 0).astype(np.int64),
            "grade": np.array(["high", "low", "mid"], object)[
                np.digitize(signal + rng.logistic(size=rows), [-0.6, 0.8])
            ],
            "visits": rng.poisson(np.exp(0.5 + 0.3 * signal)),
            "paid": np.ceil(rng.gamma(4, 1 / (8 - signal)) * 64) / 64,
        }
    )


def assert_same_fit(fit, other, *, names=True, rtol=1e-7):
    """The same coefficients, standard errors where there are any, rows and metrics."""
    found, expected = fit.tidy(), other.tidy()
    if names:
        assert list(found["term"]) == list(expected["term"])
    columns = ["estimate", "std_error"]
    np.testing.assert_allclose(found[columns], expected[columns], rtol=rtol, atol=1e-9)
    assert fit.nobs == other.nobs
    np.testing.assert_allclose(fit.metrics, other.metrics, rtol=rtol, atol=1e-9)


def quietly(action, *arguments, **options):
    """The result of an action whose warnings about the fit are beside the point."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fr.FormregWarning)
        return action(*arguments, **options)


def weighted_fit(case, data, *terms):
    """A case's fit with the weights w."""
    return case.fit(data, *terms, weights="w")
