"""Labels keep their identity, and those that only look alike are named in a warning."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from model_table import rows
from numpy.testing import assert_allclose
from sklearn.model_selection import GroupKFold
from sources import as_function

import formreg as fr
from formreg.data.columns.digits import as_printed

DATA = rows(120).reset_index(drop=True)
CODES = np.arange(120) % 6
LONG = 2**60 + CODES


def errors(data, groups):
    return fr.ols("amount ~ x", data).fit(cov_type="cluster", groups=groups).bse


def with_stray(label, stray):
    labels = np.array([label, "one", "two", "three", "four", "five"], object)[CODES]
    labels[:12:6] = stray
    return DATA.assign(k=pd.Series(labels, dtype=object))


@pytest.mark.parametrize(
    "groups",
    [
        [*LONG[:-1].tolist(), None],
        pd.Series(LONG[:-1]),
        np.ma.masked_array(LONG, np.arange(120) == 119),
        pa.array([*LONG[:-1].tolist(), None]),
        pl.Series([*LONG[:-1].tolist(), None], dtype=pl.Int128),
    ],
    ids=["list", "short Series", "masked", "arrow", "polars"],
)
def test_a_gap_does_not_round_long_groups(groups):
    fit = fr.ols("amount ~ x", DATA, weights=DATA.index < 119)
    assert_allclose(fit.fit(cov_type="cluster", groups=groups).bse, errors(DATA[:-1], CODES[:-1]))


def test_chunks_of_signed_and_unsigned_groups():
    first, second = DATA[:60].assign(k=LONG[:60]), DATA[60:].assign(k=LONG[60:].astype("u8"))
    assert_allclose(errors(as_function([first, second]), "k"), errors(DATA, CODES))


@pytest.mark.parametrize(
    "term", ["C(k + 1)", "C(k % 10)", "C(k.astype(str))", "pd.Categorical(k)", "C(10**17 + code)"]
)
def test_an_expression_keeps_long_labels_apart(term):
    data = DATA.assign(k=10**18 + CODES, code=CODES)
    fit, wanted = (fr.ols(f"amount ~ {each}", data).fit() for each in (term, "C(code)"))
    assert_allclose(fit.params, wanted.params)


def test_long_labels_find_the_floats_that_a_fit_knows_them_by():
    data = DATA.assign(k=2**60 + 1 + 5000 * CODES)
    with pytest.warns(fr.DataWarning, match="too long for a float"):
        fit = fr.ols("amount ~ C(k)", data.astype({"k": float})).fit()
    assert_allclose(fit.predict(data), fit.predict())
    with pytest.raises(fr.DataError, match="never saw"):
        fr.ols("amount ~ C(k)", DATA.assign(k=LONG)).fit().predict({"k": 2**60 + 7})


def test_decimals_that_differ_beyond_a_float_are_levels():
    data = DATA.assign(k=[Decimal(f"0.1000000000000000000{code}") for code in CODES])
    assert len(fr.ols("amount ~ C(k)", data).fit().params) == 6


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_narrow_floats_are_read_as_they_print(dtype):
    random = np.random.default_rng(0)
    values = (random.normal(size=5000) * 10.0 ** random.integers(-3, 2, 5000)).astype(dtype)
    assert (as_printed(values).astype(dtype) == values).all()
    typed = np.array(
        [f"{v:.{np.finfo(dtype).precision}g}" for v in values[abs(values) > 1e-3]], float
    )
    assert (as_printed(typed.astype(dtype)) == typed).all()


STRAYS = [
    *(("north pole", s) for s in ("north  pole", "north\xa0pole", "\ufeffnorth pole")),
    *(("north", s) for s in ("north\0", "north.", '"north"', "nor\xadth", "nоrth", "nörth")),
    ("north-east", "north–east"),
    (7, "7"),
    (7, "07"),
    (b"north", "north"),
    (0.3, 0.1 + 0.2),
]


@pytest.mark.parametrize(("label", "stray"), STRAYS)
def test_lookalikes_warn_wherever_labels_are_used(label, stray):
    data = with_stray(label, stray)
    fit = fr.ols("amount ~ x", data).fit()
    for use in (
        fr.ols("amount ~ C(k)", data).fit,
        fr.lda("k ~ x", data).fit,
        lambda: errors(as_function([data[:20], data[20:]]), "k"),
        lambda: fit.cross_validate("k"),
        lambda: fit.cross_validate(2, groups="k"),
    ):
        with pytest.warns(fr.DataWarning, match="k.* labels that"):
            use()


def test_lookalike_groups_warn_in_every_kind_of_fold():
    data = with_stray("north", "North")
    fit = fr.ols("amount ~ x", data).fit()
    for use in (
        lambda: fit.cross_validate("loo", groups="k"),
        lambda: fit.cross_validate(GroupKFold(2), groups="k"),
        lambda: fr.compare({"a": fit, "b": fit}, cv=2, groups="k"),
        lambda: fr.lasso("amount ~ x", data).fit(alphas=[1, 0.1], cv=2, groups="k"),
    ):
        with pytest.warns(fr.DataWarning, match="'North', 'north'"):
            use()


def test_the_summary_warns_of_the_clusters_in_use():
    with pytest.warns(fr.DataWarning):
        fit = fr.ols("amount ~ x", with_stray("north", "North")).fit(cov_type="cluster", groups="k")
    assert "labels that differ" in str(fit.summary())
    assert "labels that differ" not in str(fit.get_robustcov_results("HC1").summary())


def test_labels_that_are_meant_to_differ_give_no_warning():
    labels = np.array(["A", "A+", "A-", "C#", "0.5", "5"])[CODES]
    assert len(fr.ols("amount ~ C(k)", DATA.assign(k=labels)).fit().params) == 6


def test_floats_that_are_too_long_to_be_labels_warn():
    with pytest.warns(fr.DataWarning, match="too long for a float"):
        errors(DATA, 2.0**60 + 1024 * CODES)


def test_a_comparison_warns_of_a_lookalike_that_it_misses():
    data = with_stray("north", "North ")
    with pytest.warns(fr.DataWarning, match="does not match 'North '"):
        fr.ols("amount ~ I(k == 'north')", data).fit()
    for term in ("k.isin(['north', 'North '])", "I(k.str.strip().str.lower() == 'north')"):
        fr.ols(f"amount ~ {term}", data).fit()


@pytest.mark.parametrize("term", ["copies.isin(['1'])", "g.isin([1])"])
def test_text_is_not_looked_for_among_numbers(term):
    with pytest.raises(fr.FormulaError, match="mixes text with numbers"):
        fr.ols(f"amount ~ {term}", DATA).fit()


def test_a_float_never_picks_one_of_the_long_labels_that_round_to_it():
    data = pd.DataFrame({"y": np.arange(12.0) ** 2, "x": np.sqrt(np.arange(12))})
    data["firm"] = 2**60 + np.arange(12) % 3
    fit = fr.ols("y ~ x + C(firm)", data).fit()
    row = data.iloc[1]  # pandas gives a row one type, here float64
    with pytest.raises(fr.DataError, match="A float rounds so long a label"):
        fit.predict(row)
    assert fit.predict(row, unseen="nan").isna().all()


def test_accuracy_warns_of_labels_that_look_alike():
    with pytest.warns(fr.DataWarning, match="'North', 'north '"):
        assert fr.metrics.accuracy(["North", "South"], ["north ", "South"]) == 0.5


def test_long_clusters_that_one_chunk_holds_as_floats_are_warned_of():
    data = pd.DataFrame({"y": np.arange(12.0) ** 2, "firm": 2**60 + np.arange(12) % 3})
    chunks = [data, data.astype({"firm": float})]
    with pytest.warns(fr.DataWarning, match="too long for a float"):
        fr.ols("y ~ 1", lambda: iter(chunks)).fit(cov_type="cluster", groups="firm")
