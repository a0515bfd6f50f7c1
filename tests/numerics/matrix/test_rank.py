"""Units and collinearity, for all three models."""

import numpy as np
import patsy
import pytest
from numerics_cases import MODELS, assert_close, assert_same, table

import formreg as fr

pytestmark = pytest.mark.parametrize("response", MODELS)


@pytest.fixture(scope="module")
def data():
    data, rng = table(), np.random.default_rng(1)
    shares = rng.dirichlet([2, 2, 2], len(data))
    start, duration = 1.7e9 + 1e6 * rng.random(len(data)), 1e3 * rng.random(len(data))
    return data.assign(
        step=rng.integers(-15, 15, len(data)).astype(float),
        a=shares[:, 0],
        b=shares[:, 1],
        c=shares[:, 2],
        total=shares.sum(axis=1),
        start=start,
        duration=duration,
        end=start + duration,
        same=0.1,
        zero=0.0,
        coarse=data["many"] // 5,
    )


def fitted(response, terms, data, **options):
    return MODELS[response](f"{response} ~ {terms}", data, **options).fit()


@pytest.mark.parametrize(
    ("friendly", "awkward"),
    [
        ("z + x", "z + I(x * 1e12)"),
        ("z + x", "I(z * 1e12) + I(x * 1e-12)"),
        ("z + step", "z + I(1.7e12 + 1000 * step)"),
        ("0 + g + step", "0 + g + I(1.7e12 + 1000 * step)"),
        ("h * step", "h * I(1.7e12 + 1e6 * step)"),
        ("C(many) * step", "C(many) * I(1.7e9 + 1000 * step)"),
        (
            "step + I(step**2) + I(step**3)",
            "I(step + 2000) + I((step + 2000)**2) + I((step + 2000)**3)",
        ),
    ],
)
def test_units_do_not_change_the_fit(response, data, friendly, awkward):
    expected, fit = fitted(response, friendly, data), fitted(response, awkward, data)
    assert_same(fit, expected, "llf df_resid", 1e-10)
    assert_close(fit.tvalues.iloc[-1], expected.tvalues.iloc[-1], 1e-8)
    assert_close(fit.predict(), expected.predict(), 1e-7, 1e-8)


@pytest.mark.parametrize(
    ("terms", "without", "aliased"),
    [
        ("x + I(2 * x) + z", "x + z", ["I(2 * x)"]),
        ("I(x * 1e-12) + x + z", "I(x * 1e-12) + z", ["x"]),
        ("a + b + c + x", "a + b + x", ["c"]),
        ("total + x", "x", ["total"]),
        ("same + zero + x", "x", ["same", "zero"]),
        ("start + duration + end + x", "start + duration + x", ["end"]),
        ("start + end + duration + x", "start + end + x", ["duration"]),
        ("0 + start + duration + end", "0 + start + duration", ["end"]),
        ("C(many) + C(coarse) + x", "C(many) + x", ["C(coarse)[T.1]"]),
    ],
)
def test_the_later_column_is_aliased(response, data, terms, without, aliased):
    with pytest.warns(fr.CollinearityWarning) as caught:
        fit = fitted(response, terms, data, weights="w")
    expected = fitted(response, without, data, weights="w")
    assert fit.aliased == aliased
    assert all(name in str(caught[0].message) for name in aliased)
    assert np.isnan(np.asarray(fit.params.loc[aliased])).all()
    assert_close(fit.params.drop(aliased), expected.params, 1e-7)
    assert_close(fit.bse.drop(aliased), expected.bse, 1e-8)
    assert_same(fit, expected, "llf aic df_model df_resid", 1e-10)


def test_an_empty_cell_has_no_coefficient(response, data):
    data = data[(data["g"] != "b") | (data["h"] != "v")]
    with pytest.warns(fr.CollinearityWarning):
        fit = fitted(response, "g * h", data)
    cells = fitted(response, "cell", data.assign(cell=data["g"] + data["h"]))
    assert fit.aliased == ["g[T.b]:h[T.v]"]
    assert_same(fit, cells, "llf df_resid", 1e-10)
    assert_close(fit.predict(), cells.predict(), 1e-9)


def test_more_columns_than_rows_keep_the_first(response, data):
    data, terms = data[:5].assign(event=[0, 1, 0, 1, 1], kind=[0, 1, 2, 1, 0]), "x * z * a"
    with pytest.warns(fr.FormregWarning) as caught:
        fit = fitted(response, terms, data)
    exact = fr.DataWarning if response == "amount" else fr.SeparationWarning
    assert {warning.category for warning in caught} == {fr.CollinearityWarning, exact}
    assert fit.aliased == patsy.dmatrix(terms, data).design_info.column_names[5:]
    assert np.abs(np.asarray(fit.resid)).max() < 1e-9


def test_a_nearly_aliased_column_stays_with_a_warning(response, data):
    with pytest.warns(fr.CollinearityWarning, match="Nearly"):
        fit = fitted(response, "x + I(x + 1e-9 * z)", data)
    assert not fit.aliased
    assert_close(fit.tvalues.iloc[-1], fitted(response, "x + z", data).tvalues.iloc[-1], 1e-5)


@pytest.mark.parametrize("weight", [1e-300, 1e300])
def test_weights_beyond_the_range_of_products_are_refused(response, data, weight):
    with pytest.raises(fr.DataError, match="weights"):
        fitted(response, "x", data, weights=np.full(len(data), weight))
