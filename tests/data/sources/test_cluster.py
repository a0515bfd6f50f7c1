"""Dask frames on a real cluster of two worker processes, on loopback."""

import os

import dask.dataframe as dd
import distributed
import numpy as np
import pytest
from model_table import CASES, any_dispersion, rows

import formreg as fr

DATA = rows(600).reset_index(drop=True)

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("cluster")]


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "processes": True, "silence_logs": 50}
    with (
        distributed.LocalCluster(host="127.0.0.1", dashboard_address=None, **options) as cluster,
        distributed.Client(cluster) as connected,
    ):
        yield connected


@any_dispersion
def test_every_model_gives_the_in_memory_answer(client):
    frame = dd.from_pandas(DATA, npartitions=3).persist()
    for case in (case for case in CASES if case.takes_chunks and case.own_route):
        found, wanted = (case.fit(data, weights="w") for data in (frame, DATA))
        np.testing.assert_allclose(found.params, wanted.params, rtol=1e-9, atol=1e-10)
        np.testing.assert_allclose(found.metrics, wanted.metrics, rtol=1e-9)


def test_inference_and_folds_merge_as_a_tree(client):
    def analysis(data):
        fit = fr.ols("amount ~ center(x) + g", data).fit(cov_type="cluster", groups="copies")
        checks = fit.diagnostics()["statistic"]
        return np.r_[
            fit.bse, checks, fit.cross_validate(3).metrics, fit.marginal_effects()["estimate"]
        ]

    np.testing.assert_allclose(
        analysis(dd.from_pandas(DATA, npartitions=10)), analysis(DATA), rtol=1e-9
    )


def test_an_error_inside_a_worker_arrives_as_usual(client):
    frame = dd.from_pandas(DATA, npartitions=3)
    with pytest.raises(fr.FormulaError, match=r"x\.dt\.year"):
        fr.ols("amount ~ x.dt.year", frame).fit()
    with pytest.raises(fr.DataError, match="must not be negative"):
        fr.ols("amount ~ x", frame, weights="amount").fit()
    with pytest.raises(fr.DataError, match="never saw"):
        fr.ols("amount ~ g", DATA[DATA["g"] != "a"]).fit().predict(frame).compute()


def test_losing_a_worker_in_mid_fit_changes_nothing(client, tmp_path):
    def partition(number):
        # The worker that reads this partition for the third time dies, and only that once.
        reads = tmp_path / f"reads-{number}"
        reads.write_text(text := (reads.read_text() if reads.exists() else "") + ".")
        if number == 2 and len(text) == 3:
            os._exit(1)
        return DATA[number * 150 : (number + 1) * 150]

    before = set(client.run(os.getpid).values())
    fit = fr.logit("answer ~ x + g", dd.from_map(partition, range(4), meta=DATA.head(0))).fit()
    client.wait_for_workers(2, timeout=60)
    assert len(before - set(client.run(os.getpid).values())) == 1
    wanted = fr.logit("answer ~ x + g", DATA).fit()
    np.testing.assert_allclose([fit.params, fit.bse], [wanted.params, wanted.bse], rtol=1e-9)
