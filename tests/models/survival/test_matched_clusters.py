"""Clustered errors of matched sets, against each set's score and information by enumeration."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import formreg as fr

FORMULA, COLUMNS = "case ~ a + b + c + strata(set)", ["a", "b", "c"]


def sets(rng, count, sizes):
    """Sets with any number of cases, in no order."""
    codes = rng.permutation(np.arange(count).repeat(rng.choice(sizes, count)))
    frame = pd.DataFrame(rng.normal(size=(len(codes), 3)), columns=COLUMNS)
    case = 0.5 * frame["a"] + rng.logistic(size=len(codes)) > 0.5
    return frame.assign(case=case, set=codes, weight=rng.uniform(1, 3, count)[codes])


def enumerated(rows, params):
    x, cases = rows[COLUMNS].to_numpy(), rows["case"].to_numpy()
    totals = np.array([x[list(c)].sum(0) for c in combinations(range(len(x)), cases.sum())])
    chances = special.softmax(totals @ params)
    gaps, weight = totals - chances @ totals, rows["weight"].iloc[0]
    return weight * (x[cases].sum(0) - chances @ totals), weight * (gaps.T * chances) @ gaps


@pytest.mark.parametrize("most_copies", [1, 2])
def test_cr3_is_one_newton_step_without_each_set(most_copies):
    rng = np.random.default_rng(0)
    data = sets(rng, 30, [1, 2, 3, 5])
    data["copies"] = rng.integers(1, most_copies + 1, len(data))
    model = fr.clogit(FORMULA, data, weights="weight", freq_weights="copies")
    fit, members = model.fit(cov_type="CR3"), data.loc[data.index.repeat(data["copies"])]
    parts = [enumerated(rows, fit.params.to_numpy()) for _, rows in members.groupby("set")]
    whole = sum(information for _, information in parts)
    steps = np.array([np.linalg.solve(whole - own, score) for score, own in parts])
    assert_allclose(fit.cov_params(), steps.T @ steps, 1e-6)
