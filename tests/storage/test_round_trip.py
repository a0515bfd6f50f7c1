"""What a model file holds, and that it predicts the same bits in another process."""

import collections
import datetime as dt
import decimal
import enum
import pickle
import subprocess
import sys
import uuid

import numpy as np
import pandas as pd
import patsy
import pytest
from model_table import CASES, any_dispersion, assert_identical, for_each, rows

import formreg as fr

DATA = rows()
DAYS = pd.date_range("2021-03-27", periods=3)
LEVELS = {
    "text": ['"é"\\', "日本\n", "nan"],
    "integer": [-1, 2**62, 2**62 + 1],
    "float": [0.1, 1 / 3, 1e30],
    "bool": [True, False, True],
    "mixed": pd.Index([1, "1a", 2.5], dtype=object),
    "date": [dt.date(1500, 1, 1), dt.date(2020, 2, 29), dt.date(9999, 12, 31)],
    "time": [dt.time(1), dt.time(2, 3), dt.time(4, 5, 6, 7)],
    "timestamp": DAYS + pd.Timedelta(1, "ns"),
    "zoned": pd.date_range("2021-10-31", periods=3, freq="h", tz="UTC").tz_convert("Europe/Paris"),
    "offset": DAYS.tz_localize(dt.timezone(dt.timedelta(hours=5.5))),
    "duration": pd.to_timedelta([-1, 10**9 + 1, 10**17]),
    "interval": pd.IntervalIndex.from_breaks([-np.inf, 0.1, 2, np.inf], closed="left"),
    "date_interval": pd.interval_range(DAYS[0], periods=3),
    "month": pd.period_range("2020-11", periods=3, freq="M"),
    "quarter": pd.period_range("2020Q1", periods=3, freq="Q-MAR"),
    "decimal": pd.CategoricalIndex([decimal.Decimal(v) for v in ("0.1", "2", "3.30")]),
    "ordered": pd.CategoricalIndex(["lo", "mid", "hi"], ["lo", "mid", "none", "hi"], True),
    "tuple": pd.Index([(1, "a"), (1, "b"), (2, "a")], tupleize_cols=False),
    "uuid": [uuid.UUID(int=n) for n in range(3)],
    "bytes": [b"a", b"b", b"\xff"],
}
TERMS = [
    "bs(x, df=5) + cr(u, df=4, constraints='center')",
    "cc(u, df=4, constraints='center') + poly(x, 3) + poly(w, 2, raw=True)",
    "te(cr(x, df=3), cr(u, df=3), constraints='center')",
    "standardize(x) * C(g, Helmert) + center(np.log(w)):flag",
    "C(g, Poly) + C(copies, Diff) + C(flag, Sum) + bs(center(x), degree=0, df=2)",
    "C(g, Treatment('b')) + C(copies, [[1, 0], [2, 1], [0, 5]])",
    "0 + C(g, levels=['c', 'a', 'b']) + pd.cut(u, [0, 0.4, 1]) + `x` + Q('w')",
    "1",
]
PREDICT = """
import pathlib, pickle, sys, warnings
import formreg as fr
warnings.simplefilter("error")
for path in pathlib.Path(sys.argv[1]).glob("*.json"):
    fit, data = pickle.loads(path.with_suffix(".in").read_bytes())
    found = [fr.load(path).predict(data), fit.predict(data)]
    path.with_suffix(".out").write_bytes(pickle.dumps(found))
"""


def with_levels(kind):
    levels = pd.Index(LEVELS[kind], tupleize_cols=False)
    return DATA.assign(level=levels.take(DATA["copies"] - 1))


def reloaded(fit, folder, env=None):
    fit.save(folder / "model.json")
    return fr.load(folder / "model.json", env)


@pytest.mark.slow
@any_dispersion
@pytest.mark.filterwarnings("ignore:The minimum .* is not unique")  # one formula has only factors
def test_a_new_process_predicts_the_same_bits(tmp_path):
    pairs = [(case, terms) for case in CASES if case.own_route for terms in TERMS]
    with_intercept = (fr.lda, fr.ordinal)  # these refuse a formula without one
    fits = [
        (c.fit(DATA, t), DATA) for c, t in pairs if c.model not in with_intercept or t[0] != "0"
    ]
    for data in map(with_levels, LEVELS):
        fits.append((fr.ols("amount ~ C(level) * x", data).fit(), data))
        fits.append((fr.mnlogit("level ~ x", data).fit(), data))
    for number, (fit, data) in enumerate(fits):
        fit.save(tmp_path / f"{number}.json")
        (tmp_path / f"{number}.in").write_bytes(pickle.dumps((fit, data)))
    subprocess.run([sys.executable, "-c", PREDICT, tmp_path], check=True)
    for number, (fit, data) in enumerate(fits):
        from_file, from_pickle = pickle.loads((tmp_path / f"{number}.out").read_bytes())
        assert_identical(from_file, fit.predict(data))
        assert_identical(from_pickle, fit.predict(data))


@pytest.mark.parametrize("kind", LEVELS)
def test_classes_keep_their_value_and_type(kind, tmp_path):
    fit = fr.mnlogit("level ~ x", with_levels(kind)).fit()
    loaded = reloaded(fit, tmp_path)
    assert [(type(c), str(c)) for c in loaded.classes] == [(type(c), str(c)) for c in fit.classes]


@for_each()
def test_no_row_is_saved_and_the_size_does_not_grow(case, tmp_path):
    sizes = []
    for count in (200, 20_000):
        data = rows(count)
        fit = case.fit(data, "center(x) + g", weights=data["w"].to_numpy())
        fit.save(tmp_path / "model.json")
        text = (tmp_path / "model.json").read_text()
        sizes.append([len(text), len(pickle.dumps(fit))])
        values = data[["x", "w", "amount"]].head(200).to_numpy().ravel().tolist()
        assert sum(repr(value) in text for value in values) <= 3  # two ends and a middle value
    assert np.less(sizes[1], np.multiply(sizes[0], 1.1)).all()


@pytest.mark.parametrize(
    ("formula", "count"),
    [("amount ~ x + I(2 * x)", 300), ("amount ~ x + u + w", 2)],
)
@pytest.mark.filterwarnings("ignore:The fit is exact")
def test_an_aliased_fit_comes_back_with_its_warning(formula, count, tmp_path):
    with pytest.warns(fr.CollinearityWarning):
        fit = fr.ols(formula, DATA[:count]).fit()
    loaded = reloaded(fit, tmp_path)
    assert_identical(loaded.tidy(), fit.tidy())
    assert_identical(loaded.predict(DATA[:count]), fit.predict())
    assert "Aliased" in str(loaded.summary())


def test_separation_and_proportions_come_back(tmp_path):
    with pytest.warns(fr.SeparationWarning):
        separated = fr.logit("I(x > 50) ~ x + g", DATA).fit()
    for fit in (separated, fr.logit("u ~ x", DATA, weights="copies").fit()):
        loaded = reloaded(fit, tmp_path)
        assert str(loaded.summary()) == str(fit.summary())
        assert_identical(loaded.history, fit.history)


def test_a_dot_keeps_its_meaning(tmp_path):
    fit = fr.ols("amount ~ . - u", DATA[["amount", "x", "u", "g", "w"]], weights="w").fit()
    assert_identical(reloaded(fit, tmp_path).predict(DATA.drop(columns="u")), fit.predict())


def halve(values):
    return values / 2


@pytest.mark.parametrize("wrong", [None, {}, {"other": halve}, {"halve": None}, ["halve"]])
def test_a_function_is_asked_for_by_name(wrong, tmp_path):
    fit = fr.ols("amount ~ center(halve(x))", DATA, env={"halve": halve, "unused": print}).fit()
    with pytest.raises(fr.ModelFileError, match=r"env=\{'halve': halve\}"):
        reloaded(fit, tmp_path, wrong)
    assert_identical(reloaded(fit, tmp_path, {"halve": halve}).predict(DATA), fit.predict())


def test_a_pickle_carries_its_functions():
    fit = fr.ols("amount ~ root(x)", DATA, env={"root": np.cbrt}).fit()
    assert_identical(pickle.loads(pickle.dumps(fit)).predict(DATA), fit.predict())


@pytest.mark.parametrize(
    ("term", "value"),
    [
        ("I(x ** k)", np.float64(0.3)),
        ("g.isin(k)", {"a", "c"}),
        ("g.isin(k)", np.array(["a", "c"])),
        ("copies.isin(k)", np.array([1, "a"], object)),
        ("g.map(k)", {"a": 1.5, "b": 2, "c": 7}),
        ("bs(x, knots=k)", np.array([45.0, 55.0])),
        ("C(g, k)", patsy.Sum(0)),
        ("C(g, k(0))", patsy.Sum),
        ("C(g, levels=k)", pd.Index(["c", "b", "a"])),
    ],
)
def test_constants_and_what_only_the_fit_used_need_no_env(term, value, tmp_path):
    fit = fr.ols(f"amount ~ {term}", DATA, env={"k": value}).fit()
    assert_identical(reloaded(reloaded(fit, tmp_path), tmp_path).predict(DATA), fit.predict())


@pytest.mark.parametrize(
    ("term", "value"),
    [("g.map(k)", collections.defaultdict(float, a=1.0)), ("level.isin(k)", DAYS.to_numpy()[:1])],
)
def test_a_constant_that_json_would_alter_is_asked_for(term, value, tmp_path):
    data = DATA.assign(level=DAYS.take(DATA["copies"] - 1))
    fit = fr.ols(f"amount ~ {term}", data, env={"k": value}).fit()
    with pytest.raises(fr.ModelFileError, match="'k'"):
        reloaded(fit, tmp_path)
    assert_identical(reloaded(fit, tmp_path, {"k": value}).predict(data), fit.predict())


def test_an_unusual_level_is_refused_with_its_type(tmp_path):
    members = list(enum.Enum("Size", "small medium large"))
    fit = fr.ols("amount ~ g", DATA.assign(g=[members[n - 1] for n in DATA["copies"]])).fit()
    with pytest.raises(fr.ModelFileError, match=r"Size.*to text"):
        fit.save(tmp_path / "model.json")
    assert not list(tmp_path.iterdir())
