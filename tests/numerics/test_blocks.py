import numpy as np
import pytest
from numerics_cases import MODELS, assert_close, assert_same, random_block, table

from formreg.design import design


@pytest.mark.parametrize("seed", range(25))
def test_products_equal_the_dense_ones(seed):
    rng = np.random.default_rng(seed)
    block, dense = random_block(rng)
    width, rows = dense.shape
    coefficients, series = rng.normal(size=(width, 2)), rng.normal(size=(3, rows))
    middle, groups = coefficients @ coefficients.T, rng.integers(0, 4, rows)
    checks = [
        (block.expanded(), dense),
        (block.times(coefficients), coefficients.T @ dense),
        (block.cross(series), dense @ series.T),
        (block.gram(None).matrix(), dense @ dense.T),
        (block.gram(series[0]).matrix(), dense * series[0] @ dense.T),
        (
            (block.gram(series[1] ** 2) + block.gram(None)).matrix(),
            dense * (series[1] ** 2 + 1) @ dense.T,
        ),
        (block.quadratic(middle), (dense.T @ middle @ dense).diagonal()),
        (block.grouped(series[0], groups, 5), np.eye(5)[groups].T * series[0] @ dense.T),
    ]
    for found, expected in checks:
        assert_close(found, expected, 1e-12, 1e-12)


@pytest.mark.parametrize("response", MODELS)
@pytest.mark.parametrize("terms", ["x + g * z", "C(many) + income", "x + I(x + 1e-5 * z)"])
def test_the_block_size_changes_only_rounding(response, terms, monkeypatch):
    model = MODELS[response](f"{response} ~ {terms}", table(), weights="w")
    whole = model.fit()
    monkeypatch.setattr(design, "BLOCK_ROWS", 57)
    assert_same(model.fit(), whole, "params bse llf", 1e-9)
