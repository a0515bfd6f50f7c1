"""Dask frames on the schedulers that need no cluster."""

import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from model_table import rows

import formreg as fr
from formreg.data.sources.cluster import DaskSource

DATA = rows(600).reset_index(drop=True)
NAMES = pd.DataFrame({"copies": [1, 2, 3], "name": ["one", "two", "three"]})
STEPS = {
    "empty partitions": lambda frame: frame[frame["x"] > 45].set_index("u").query("u > 0.6"),
    "merge": lambda frame: frame.merge(dd.from_pandas(NAMES, 2), on="copies"),
    "shuffle": lambda frame: frame.shuffle("g"),
    "repartition": lambda frame: frame.repartition(npartitions=2),
    "unknown categories": lambda frame: frame.astype({"g": "category"}),
}


@pytest.mark.parametrize("step", STEPS)
def test_a_derived_frame_gives_the_answer_of_its_rows(step):
    frame = STEPS[step](dd.from_pandas(DATA, 3))
    found, wanted = (fr.ols("amount ~ x + g", data).fit() for data in (frame, frame.compute()))
    pd.testing.assert_frame_equal(found.tidy(), wanted.tidy(), rtol=1e-9)


def test_a_shuffled_frame_can_be_cross_validated_once_persisted():
    frame = dd.from_pandas(DATA, 3).shuffle("g").persist()
    found, wanted = (
        fr.ols("amount ~ x", data).fit().cross_validate(3).metrics
        for data in (frame, frame.compute())
    )
    np.testing.assert_allclose(found, wanted, rtol=1e-9)


@pytest.fixture
def sizes(monkeypatch):
    """The pickled size of what each pass brings to the client."""
    found, run = [], DaskSource.run

    def measured(*arguments):
        found.append(len(pickle.dumps(outcome := run(*arguments))))
        return outcome

    monkeypatch.setattr(DaskSource, "run", measured)
    with dask.config.set(scheduler="sync"):
        yield found


def test_what_reaches_the_client_does_not_grow_with_the_rows(sizes, monkeypatch):
    monkeypatch.setattr("formreg.numerics.subsample.LEAST_ROWS", 500)
    monkeypatch.setattr("formreg.numerics.subsample.MOST_CELLS", 16 * 500)
    fr.logit("answer ~ x + g", dd.from_pandas(rows(20_000), npartitions=2, sort=False)).fit()
    *summaries, subsample = sorted(sizes)
    assert 0 < max(summaries) < 4000 and subsample < 4000 + 500 * 8 * 6


def test_a_clusters_label_reaches_the_client_once(sizes):
    data = rows(20_000).reset_index(drop=True).assign(site=lambda frame: frame.index % 1000)
    fr.ols("amount ~ x", dd.from_pandas(data, 20)).fit(cov_type="cluster", groups="site")
    assert max(sizes) < 8 * 1000 * (2 + 2) + 4000


@pytest.mark.parametrize("model, response", [(fr.ols, "amount"), (fr.mnlogit, "colour")])
def test_predictions_are_lazy(model, response):
    fit, read = model(f"{response} ~ x + g", DATA).fit(), []
    new = DATA.assign(x=DATA["x"].where(DATA.index % 50 > 0))

    def partition(number):
        read.append(number)
        return new[number * 300 : (number + 1) * 300]

    frame = dd.from_map(partition, range(2), meta=new.head(0))
    lazy = fit.predict(frame)
    assert isinstance(lazy, dd.Series | dd.DataFrame) and not read
    found = pd.DataFrame(lazy.compute(scheduler="sync"))
    pd.testing.assert_frame_equal(found, pd.DataFrame(fit.predict(new)), rtol=1e-12)
    if response == "colour":
        labels = fit.predict_class(frame).compute(scheduler="sync")
        assert labels.dropna().tolist() == fit.predict_class(new).dropna().tolist()


@pytest.mark.parametrize("model, classes", [(fr.ols, 2), (fr.logit, 2), (fr.mnlogit, 4)])
def test_the_traffic_is_as_documented(model, classes, sizes):
    random, p, m = np.random.default_rng(0), 60, classes - 1
    data = pd.DataFrame(random.normal(size=(2000, p - 1))).add_prefix("x")
    model("y ~ .", dd.from_pandas(data.assign(y=random.integers(0, classes, 2000)), 2)).fit()
    assert sizes[-1] == pytest.approx(4 * m * (m + 1) * p**2, rel=0.1)
