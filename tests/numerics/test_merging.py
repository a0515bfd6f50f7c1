from functools import reduce

import numpy as np
from numerics_cases import assert_close, fractions

from formreg.numerics.merging import Moments, Span, merge


def test_summaries_merge_part_by_part():
    left = (1, [1], {"a": 1}, frozenset("a"), None, Span(0, 1))
    right = (2, [2], {"a": 1, "b": 5}, frozenset("b"), 7, Span(-1, 0))
    assert merge(left, right) == (3, [1, 2], {"a": 2, "b": 5}, frozenset("ab"), 7, Span(-1, 1))


def test_merged_moments_keep_the_digits_beside_an_offset():
    rng = np.random.default_rng(0)
    values, weights = 1e6 + rng.normal(size=90), rng.random(90)
    parts = map(Moments.of, np.split(values, [1, 40]), np.split(weights, [1, 40]))
    moments = reduce(merge, parts)
    values, weights = fractions(values), fractions(weights)
    mean = values @ weights / weights.sum()
    assert_close(moments.mean, mean, 1e-15)
    assert_close(moments.squares, (values - mean) ** 2 @ weights, 1e-10)
