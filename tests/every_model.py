"""One list of models, and a frame that suits them all, for tests that every model must pass."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import formreg as fr


@dataclass(frozen=True)
class Kind:
    """A model, with the column of `survey()` that it takes as its response."""

    name: str
    build: Callable
    response: str

    @property
    def classifies(self):
        return self.response != "score"

    def model(self, terms, data, **options):
        return self.build(f"{self.response} ~ {terms}", data, **options)

    def fit(self, terms, data, **options):
        return self.model(terms, data, **options).fit()


MODELS = [
    Kind("ols", fr.ols, "score"),
    Kind("logit", fr.logit, "passed"),
    Kind("mnlogit", fr.mnlogit, "grade"),
]
every_model = pytest.mark.parametrize("kind", MODELS, ids=lambda kind: kind.name)
every_classifier = pytest.mark.parametrize(
    "kind", [kind for kind in MODELS if kind.classifies], ids=lambda kind: kind.name
)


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
