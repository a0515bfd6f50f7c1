"""Curves, errors and tests against the stored answers of R's survival and cmprsk."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import formreg as fr

R = json.loads(Path(__file__).with_name("survfit_answers.json").read_text())
KINDS = ["plain", "weights", "clusters", "late", "late_weights", "late_clusters"]


def derived(data):
    """The columns of survfit_answers.R, with the rows shuffled."""
    return data.assign(
        entry=data.months * (data.age % 4) // 5,
        w=1 + data.age % 3 / 2,
        band=(data.age > 60) * 1 + (data.age > 70),
        id=np.arange(len(data)) + 1,
    ).sample(frac=1, random_state=0)


LUNG = derived(fr.datasets.load("lung").assign(months=lambda rows: np.ceil(rows.days / 30)))
MGUS = derived(fr.datasets.load("mgus"))


def fitted(kind, name, right="sex", data=None):
    times = "entry, months" if "late" in kind else "months"
    status, rows, censored = (
        ("died", LUNG, None) if name == "lung" else ("outcome", MGUS, "censored")
    )
    weights = "w" if kind in ("weights", "clusters", "late_weights") else None
    formula, rows = f"Surv({times}, {status}) ~ {right}", rows if data is None else data(rows)
    model = fr.survfit(formula, rows, censored=censored, weights=weights)
    return model.fit(cov_type="cluster", groups="age") if "clusters" in kind else model.fit()


def assert_agrees(frame, expected):
    for column, values in expected.items():
        assert_allclose(frame[column], np.array(values, float), 1e-9, 1e-12, err_msg=column)


@pytest.mark.parametrize("kind", KINDS)
def test_kaplan_meier(kind):
    fit, expected = fitted(kind, "lung"), R["lung"][kind]
    assert_agrees(fit.tidy([1, 6, 12.5, 24]), expected["curves"])
    assert_agrees(fit.medians(), expected["medians"])
    assert_agrees(fit.restricted_means(18.5), expected["means"])


@pytest.mark.parametrize("kind", KINDS)
def test_aalen_johansen(kind):
    fit, expected = fitted(kind, "mgus"), R["mgus"][kind]
    assert_agrees(fit.tidy([12, 60, 120.5, 300]), expected["curves"])
    assert_agrees(fit.restricted_means(200.5), expected["means"])


def test_one_curve_at_its_own_times():
    assert_agrees(fr.survfit("Surv(days, died) ~ 1", LUNG).fit().tidy(), R["whole"])


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "late"])
def test_log_rank(kind):
    tests = [fitted(kind, "lung", right).logrank() for right in ("band", "band + strata(sex)")]
    assert_allclose([test.statistic for test in tests], R["lung"][kind]["test"], 1e-9)
    assert [test.df for test in tests] == [2, 2]


def test_log_rank_with_late_entry():
    fit = fr.survfit("Surv(entry, months + id / 1000, died) ~ band + strata(sex)", LUNG).fit()
    assert_allclose(fit.logrank().statistic, R["late_test"], 1e-9)


@pytest.mark.parametrize("right", R["gray"])
def test_grays_test(right):
    fit = fitted("plain", "mgus", right)
    found = [fit.logrank(cause).statistic for cause in ("death", "progression")]
    assert_allclose(found, R["gray"][right], 1e-9)


@pytest.mark.parametrize("source", ["chunks", "parquet", "dask"])
@pytest.mark.parametrize("kind", ["plain", "late_weights", "clusters"])
def test_rows_that_stream(kind, source, tmp_path):
    def streamed(rows):
        if source == "dask":
            return pytest.importorskip("dask.dataframe").from_pandas(rows, npartitions=3)
        if source == "parquet":
            rows.to_parquet(tmp_path / "rows.parquet", row_group_size=100, index=False)
            return tmp_path / "rows.parquet"
        rows = rows.sort_values("sex")  # so that most chunks lack a group
        return lambda: (rows.iloc[start : start + 100] for start in range(0, len(rows), 100))

    fit = fitted(kind, "mgus", data=streamed)
    assert_agrees(fit.tidy([12, 60, 120.5, 300]), R["mgus"][kind]["curves"])
    test = fitted(kind, "lung", "band + strata(sex)", streamed).logrank()
    assert_allclose(test.statistic, R["lung"][kind]["test"][1], 1e-9)
