import numpy as np
from numerics_cases import assert_close

from formreg.numerics import sketch
from formreg.numerics.sketch import Sketch, quantiles

SHARES = np.linspace(0, 1, 11)


def sketched(values, counts, cuts, exact):
    pieces = zip(np.split(values, cuts), np.split(counts, cuts), strict=True)
    first, *rest = (Sketch.of(part, weights[None], exact) for part, weights in pieces)
    return sum(rest, first)


def test_exact_quantiles_are_those_of_the_repeated_values():
    rng = np.random.default_rng(0)
    values, counts = rng.normal(size=300).round(1), rng.integers(1, 4, 300)
    whole = sketched(values, counts, [10, 200], exact=True)
    expected = np.quantile(np.repeat(values, counts), SHARES)
    assert_close(quantiles(whole.points(), whole.weights[0], SHARES), expected, 1e-14)


def test_a_bounded_sketch_is_close_and_ignores_how_rows_were_split(monkeypatch):
    monkeypatch.setattr(sketch, "MOST_BINS", 1024)
    values, counts = np.random.default_rng(0).normal(size=20_000), np.ones(20_000)
    one, other = (sketched(values, counts, cuts, exact=False) for cuts in ([], [50, 9000]))
    assert len(one.values) <= 1024
    assert_close(one.points(), other.points(), 0)
    found = quantiles(one.points(), one.weights[0], SHARES)
    assert_close(found, np.quantile(values, SHARES), 0.02)
