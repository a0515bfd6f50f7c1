"""Seeded problems for the numerical tests, with answers that share no code with formreg."""

from fractions import Fraction

import numpy as np
import pandas as pd
from scipy import linalg, optimize, sparse

import formreg as fr
from formreg.design.rows import DesignRows
from formreg.numerics.blocks import Block, Cells

MODELS = {"amount": fr.ols, "event": fr.logit, "kind": fr.mnlogit}  # by their response


def table(rows=400, seed=0):
    """Numbers, factors, weights and a response for each model. `many` is kept as codes."""
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, rows))
    g, h = rng.choice(list("abc"), rows), rng.choice(list("uv"), rows)
    score = 0.8 * x - 0.4 * z + 0.5 * (g == "b")
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "g": g,
            "h": h,
            "many": rng.permutation(rows) % 10,
            "income": rng.lognormal(11, 0.5, rows),
            "w": rng.uniform(0.2, 3, rows),
            "copies": rng.integers(1, 4, rows),
            "amount": 2 + score + rng.normal(size=rows),
            "event": (score + rng.logistic(size=rows) > 0).astype(int),
            "kind": np.digitize(score + rng.logistic(size=rows), [-0.7, 0.9]),
        }
    )


def repeated(data):
    return data.loc[data.index.repeat(data["copies"])].reset_index(drop=True)


def assert_close(found, expected, rtol, atol=0.0):
    """Equal in shape and value. A NaN never passes."""
    found, expected = np.asarray(found, float), np.asarray(expected, float)
    assert found.shape == expected.shape
    np.testing.assert_allclose(found, expected, rtol, atol, equal_nan=False)


def assert_same(fit, reference, names, rtol):
    for name in names.split():
        assert_close(getattr(fit, name), getattr(reference, name), rtol)


def assert_same_covariance(fit, reference, tolerance):
    """Each entry is judged against its two standard errors, since some are zero by design."""
    errors = np.ravel(np.asarray(reference.bse), "F")
    found, expected = (f.cov_params() / np.outer(errors, errors) for f in (fit, reference))
    assert_close(found, expected, 0, tolerance)


def count_passes(monkeypatch):
    """A list that gains the number of rows of every pass from now on."""
    sizes, reduce = [], DesignRows.reduce

    def counted(rows, *args, **options):
        sizes.append(rows.size)
        return reduce(rows, *args, **options)

    monkeypatch.setattr(DesignRows, "reduce", counted)
    return sizes


def random_block(rng, rows=40):
    """A block with every kind of part, and the (width, rows) matrix that it stands for."""
    dense = np.vstack([np.ones(rows), rng.normal(size=(rng.integers(0, 4), rows))])
    shared = rng.integers(0, 5, rows)
    choices = [
        Cells(shared, 5),
        Cells(shared, 5, rng.normal(size=rows)),
        Cells(rng.integers(0, 3, rows), 4),
        Cells(rng.integers(0, 7, rows), 7, rng.normal(size=rows)),
    ]
    cells = tuple(part for part in choices if rng.random() < 0.6)
    written = [np.eye(c.size)[c.codes].T * (1 if c.values is None else c.values) for c in cells]
    return Block(dense, cells), np.vstack([dense, *written])


def fractions(values):
    return np.vectorize(Fraction, otypes=[object])(np.asarray(values, float))


def exact_least_squares(columns, y, weights=None):
    """The coefficients, standard errors and residual sum of squares, in exact arithmetic."""
    x, y = fractions(columns), fractions(y)
    rows, width = x.shape
    w = fractions(np.ones(rows) if weights is None else weights)
    system = np.column_stack([(x.T * w) @ x, (x.T * w) @ y, fractions(np.eye(width))])
    for pivot in range(width):
        row = system[pivot] / system[pivot, pivot]
        system = system - np.outer(system[:, pivot], row)
        system[pivot] = row
    coefficients = system[:, width]
    ssr = w @ (y - x @ coefficients) ** 2
    variances = system[:, width + 1 :].diagonal() * ssr / (rows - width)
    return coefficients.astype(float), np.sqrt(variances.astype(float)), float(ssr)


def diverging_by_lp(columns, codes):
    """The (columns, classes − 1) coefficients with no finite estimate, by one plain programme."""
    contrasts = np.eye(codes.max() + 1)[:, 1:]
    pairs = np.array(
        [
            np.kron(contrasts[own] - contrast, row)
            for row, own in zip(columns, codes, strict=True)
            for contrast in np.delete(contrasts, own, axis=0)
        ]
    )
    count, size = pairs.shape
    result = optimize.linprog(
        np.r_[np.zeros(size), -np.ones(count)],
        sparse.hstack([sparse.csr_array(-pairs), sparse.identity(count)]),
        np.zeros(count),
        bounds=[(None, None)] * size + [(0, 1)] * count,
    )
    null = linalg.null_space(pairs * (result.x[size:, None] < 0.5), 1e-10)
    return (np.abs(null).max(axis=1, initial=0) > 1e-8).reshape(-1, columns.shape[1]).T
