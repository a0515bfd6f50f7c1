"""The precision of random effects against dense algebra, however it is factored."""

from itertools import permutations

import numpy as np
import pytest
from inference_cases import close
from scipy.linalg import block_diag

from formreg.models.mixed.latent import block_cholesky
from formreg.models.mixed.latent.ordering import Ordering
from formreg.models.mixed.latent.random_effects import Groupings, Information, Precision
from formreg.numerics.absorbed.cross_tables import cross_tables
from formreg.numerics.blocks import Cells
from formreg.numerics.group_columns import GroupColumns

# Each grouping's labels, and its number of effects.
DESIGNS = {
    "one": {"school": 2},
    "nested": {"school": 1, "room": 1},
    "three levels": {"room": 2, "district": 2, "school": 3},
    "crossed": {"rater": 2, "room": 1},
    "crossed in schools": {"school": 1, "room": 1, "teacher": 2},
    "nested and crossed": {"year": 2, "school": 1, "room": 2},
    "everything": {"year": 1, "district": 1, "school": 2, "teacher": 1, "room": 1},
}


def groups(design, schools=9, seed=0):
    """Schools of unequal sizes, whose labels are in no order."""
    random = np.random.default_rng(seed)
    school = np.repeat(np.arange(schools), random.integers(1, 25, schools))
    rows = len(school)
    labels = {
        "district": np.sqrt(school).astype(int),
        "school": school,
        "room": 4 * school + random.integers(4, size=rows),
        "teacher": 3 * school + random.integers(3, size=rows),
        "rater": random.integers(schools, size=rows),
        "year": random.integers(3, size=rows),
    }
    found = []
    for name, width in design.items():
        levels, codes = np.unique(labels[name], return_inverse=True)
        codes, slopes = random.permutation(len(levels))[codes], random.normal(size=(width, rows))
        found.append(tuple(Cells(codes, len(levels), own) for own in (None, *slopes[1:])))
    return GroupColumns(tuple(found))


def information(columns, weights, ordering=None):
    widths, sizes = zip(*((len(own), own[0].size) for own in columns.groupings), strict=True)
    tables = cross_tables(columns, weights, len(weights))
    return Information.of(tables, Groupings(widths, sizes, ordering))


def orderings(count):
    """Every number of stages, in up to three orders."""
    orders = list(permutations(range(count)))
    chosen = dict.fromkeys([orders[0], orders[len(orders) // 2], orders[-1]])
    return [Ordering(order, staged + 1, 0) for order in chosen for staged in range(count)]


def assert_as_dense(columns, weights, factors):
    z, sizes = columns.matrix.toarray(), [own[0].size for own in columns.groupings]
    factor = block_diag(*(np.kron(f, np.eye(n)) for f, n in zip(factors, sizes, strict=True)))
    products = z.T * weights @ z
    whole = np.eye(len(factor)) + factor.T @ products @ factor
    inverse, right = np.linalg.inv(whole), z[:2].T + 1
    covariance, slopes = factor @ inverse @ factor.T, 2 * products @ factor @ inverse
    for ordering in orderings(len(sizes)):
        precision = Precision(information(columns, weights, ordering), factors)
        close(precision.information.times(right), products @ right, 1e-9, 1e-11)
        close(precision.log_determinant, 2 * np.log(np.linalg.cholesky(whole).diagonal()).sum())
        close(precision.effect_logs.sum(), precision.log_determinant)
        close(precision.solve(right), inverse @ right, 1e-9, 1e-11)
        close(precision.row_variances(columns), (z @ covariance * z).sum(axis=1), 1e-9, 1e-11)
        places = precision.groupings.split(np.arange(len(factor)))
        found = zip(places, precision.covariances(), precision.gradient(), strict=True)
        for own, blocks, gradient in found:
            close(blocks, covariance[own[:, None], own], 1e-9, 1e-11)
            close(gradient, slopes[own[:, None], own].sum(axis=2), 1e-9, 1e-11)


def factors_of(design):
    random = np.random.default_rng(1)
    return [random.normal(0, 0.6, (width, width)) for width in design.values()]


@pytest.mark.parametrize("name", DESIGNS)
def test_every_ordering_with_some_weights_zero_or_negative(name):
    columns = groups(DESIGNS[name])
    weights = np.resize([1.0, 0, 2.5, -0.02, 0.7], columns.matrix.shape[0])
    assert_as_dense(columns, weights, factors_of(DESIGNS[name]))


@pytest.mark.parametrize("zero", range(3))
def test_a_variance_of_zero_and_products_in_pieces(zero, monkeypatch):
    monkeypatch.setattr(block_cholesky, "MOST_CELLS", 200)
    design = DESIGNS["crossed in schools"]
    columns, factors = groups(design), factors_of(design)
    factors[zero] *= 0
    assert_as_dense(columns, np.ones(columns.matrix.shape[0]), factors)


@pytest.mark.parametrize("weight", [-1.0, np.nan])
@pytest.mark.parametrize("varying", range(3))
def test_what_is_not_positive_definite_has_no_determinant(varying, weight):
    design = DESIGNS["crossed in schools"]
    columns = groups(design)
    factors = [np.eye(n) * (1 if at == varying else 0.01) for at, n in enumerate(design.values())]
    weights = np.where(columns.cells[0].codes < 2, weight, 1)
    for ordering in orderings(3):
        precision = Precision(information(columns, weights, ordering), factors)
        assert np.isnan(precision.log_determinant)
        assert precision.solve(columns.matrix[:1].T.toarray()).shape[1] == 1


def test_the_logs_of_a_school_sum_to_its_own_determinant():
    design = DESIGNS["crossed in schools"]
    columns, factors = groups(design), factors_of(design)
    inside = columns.cells[0].codes == 0
    effects = np.unique(columns.matrix[np.flatnonzero(inside)].indices)
    alone = Precision(information(columns, 1.0 * inside), factors).log_determinant
    for ordering in orderings(3):
        precision = Precision(information(columns, np.ones(len(inside)), ordering), factors)
        close(precision.effect_logs[effects].sum(), alone)


@pytest.mark.parametrize(
    ("design", "order", "most_dense"),
    [
        ({"school": 1, "room": 1}, ["room", "school"], 0),
        ({"school": 5, "room": 1}, ["school", "room"], 0),
        ({"district": 1, "school": 2, "room": 1}, ["room", "school", "district"], 45),
        ({"year": 1, "school": 1, "room": 1}, ["room", "school", "year"], 3),
        (DESIGNS["everything"], ["room", "teacher", "school", "district", "year"], 48),
        ({"rater": 1, "room": 1}, ["room", "rater"], 2000),
    ],
)
def test_only_what_is_crossed_or_small_is_factored_densely(design, order, most_dense):
    columns = groups(design, 2000)
    found = information(columns, np.ones(columns.matrix.shape[0])).groupings
    assert [list(design)[at] for at in (found.largest, *found.others)] == order
    assert len(found.rest) - sum(found.stages) <= most_dense
    assert bool(found.stages) != ("rater" in design)
