"""Changes to a frame that must change no fit."""

import numpy as np
import pandas as pd
import pytest
from every_model import assert_same_fit, every_model, every_route, skip_without_arrow, survey
from model_table import any_dispersion

TERMS = [
    "center(x) * group + I(center(x) ** 2) + flag",
    "poly(x, 3) + scale(size, ddof=1):group",
    "bs(x, df=5) + C(count, Sum)",
    "cr(x, df=4, constraints='center') + cc(size, df=3, constraints='center')",
    "te(cr(x, df=3), cr(size, df=3), constraints='center')",
]
pytestmark = [pytest.mark.slow, any_dispersion, pytest.mark.parametrize("seed", range(len(TERMS)))]


@every_model
def test_row_order_and_index(kind, seed):
    data, rng = survey(seed=seed), np.random.default_rng(seed)
    expected, order = kind.fit(TERMS[seed], data, weights="size"), rng.permutation(len(data))
    repeated = rng.integers(0, 9, len(data))
    for index in (order, repeated, pd.MultiIndex.from_arrays([data.group, repeated])):
        moved = data.take(order).set_axis(index)
        fit = kind.fit(TERMS[seed], moved, weights=moved["size"])
        assert_same_fit(fit, expected)
        assert fit.resid.index.equals(moved.index)
        np.testing.assert_allclose(fit.resid, expected.resid.take(order), atol=1e-8)


@every_route
@pytest.mark.parametrize("backend", ["numpy_nullable", "pyarrow"])
def test_dtype_backend(kind, seed, backend):
    skip_without_arrow(backend)
    data = survey(seed=seed)
    fit = kind.fit(TERMS[seed], data.convert_dtypes(dtype_backend=backend))
    assert_same_fit(fit, kind.fit(TERMS[seed], data))


@every_model
def test_shifting_or_scaling_a_column(kind, seed):
    data = survey(seed=seed)
    expected = kind.fit(TERMS[seed], data).predict()
    for x in (data.x + 2000, data.x * 1e12, data.x * 1e-12, data.x * 64e6 + 1.7e12):
        fit = kind.fit(TERMS[seed], data.assign(x=x))
        np.testing.assert_allclose(fit.predict(), expected, atol=1e-7)


@every_model
def test_frequency_weights_are_repeated_rows(kind, seed):
    data = survey(seed=seed)
    data["times"] = np.random.default_rng(seed).integers(0, 4, len(data))
    repeated = data.loc[data.index.repeat(data.times)]
    for weights in (None, "size"):
        fit = kind.fit(TERMS[seed], data, weights=weights, freq_weights="times")
        assert_same_fit(fit, kind.fit(TERMS[seed], repeated, weights=weights))
