"""Awkward frames give the plain frame's fit, or an error that names the cause."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from every_model import (
    assert_same_fit,
    every_model,
    every_route,
    quietly,
    skip_without_arrow,
    survey,
)

import formreg as fr

TERMS = "x + I(count ** 2) + group + flag"
DTYPES = [
    *(("x", dtype) for dtype in ("float32", "Float64", "double[pyarrow]", "Sparse[float]", object)),
    *(("count", dtype) for dtype in ("Int8", "UInt16", "int32[pyarrow]", "float16")),
    *(("group", dtype) for dtype in ("string", "string[pyarrow]", "category", object)),
    *(("flag", dtype) for dtype in ("boolean", "bool[pyarrow]")),
]


@pytest.fixture
def data():
    return survey()


@every_route
@pytest.mark.parametrize(("name", "dtype"), DTYPES)
def test_a_dtype_changes_no_fit_with_or_without_gaps(kind, name, dtype, data):
    skip_without_arrow(dtype)
    assert_same_fit(kind.fit(TERMS, data.astype({name: dtype})), kind.fit(TERMS, data))
    gappy = data.assign(**{name: data[name].convert_dtypes().mask(data.index < 5)})
    if name == "x" or dtype == "float16":
        gappy[name] = gappy[name].astype(float)
    with pytest.warns(fr.DataWarning, match=f"{name}: 5"):
        fit = kind.fit(TERMS, gappy.astype({name: dtype}))
    assert_same_fit(fit, kind.fit(TERMS, data[5:]))


@every_model
@pytest.mark.parametrize("terms", ["I(big ** 2)", "I(big * big)", "np.square(big)", "big:twin"])
def test_small_integers_do_not_overflow(kind, terms, data):
    data["big"] = data["twin"] = (15_000 * data["count"]).astype(np.int32)
    np.testing.assert_array_equal(kind.model(terms, data).exog[:, 1], 225e6 * data["count"] ** 2)


@every_model
def test_decimals_are_numbers(kind, data):
    assert_same_fit(kind.fit(TERMS, data.assign(x=data.x.map(Decimal))), kind.fit(TERMS, data))


@every_model
@pytest.mark.parametrize(
    ("written", "remedy"),
    [
        (lambda v: f"{v:.1f}".replace(".", ","), "decimal=','"),
        (lambda v: f"{v:.0f} ", "pd.to_numeric"),
        (lambda v: f"${1000 * v:,.0f}", "thousands=','"),
        (lambda v: f"{v:.1f}%", "str.replace"),
        (lambda v: f"{v:.2f} kg", "str.replace"),
        (lambda v: "n/a" if v < 1.2 else str(v), "'n/a'.*errors='coerce'"),
        (lambda v: "#DIV/0!" if v < 1.2 else str(v), "errors='coerce'"),
        (lambda v: "?" if v < 1.2 else v, "errors='coerce'"),
    ],
)
def test_numbers_as_text_are_refused_with_a_remedy(kind, written, remedy, data):
    with pytest.raises(fr.DataError, match=rf"'size'.*{remedy}.*C\(size\)"):
        kind.fit("size", data.assign(size=data["size"].map(written)))


@every_model
@pytest.mark.parametrize(
    "convert",
    [
        lambda k: pd.to_datetime(k, unit="D"),
        lambda k: pd.to_datetime(k, unit="D", utc=True),
        lambda k: pd.to_datetime(k, unit="D").dt.date,
        lambda k: pd.to_datetime(k, unit="D").dt.to_period("D"),
        lambda k: pd.to_datetime(k, unit="D").dt.strftime("%d/%m/%Y"),
        lambda k: pd.to_timedelta(k, unit="D"),
        lambda k: k.astype(str),
    ],
)
def test_dates_and_digits_are_levels_only_inside_c(kind, convert, data):
    data["when"] = convert(data["count"])
    with pytest.raises(fr.DataError, match=r"'when'.*number.*C\(when\)"):
        kind.fit("when", data)
    assert_same_fit(kind.fit("C(when)", data), kind.fit("C(count)", data), names=False)


@every_model
@pytest.mark.parametrize("label", ["North", " north", "ｎｏｒｔｈ", "", "  "])
def test_lookalike_and_blank_labels_are_kept_and_named(kind, label, data):
    with pytest.warns(fr.DataWarning, match=f"group.*{label!r}"):
        fit = kind.fit("group", data.assign(group=data.group.replace("west", label)))
    # A penalty depends on the reference level, so the plain label must sort to the same place.
    plain = data.assign(group=data.group.replace("west", "a" if label < "north" else "z"))
    assert_same_fit(fit, kind.fit("group", plain), names=False)


@every_model
def test_the_text_nan_is_a_label(kind, data):
    fit = kind.fit("group", data.assign(group=data.group.replace("west", "Nan")))
    assert fit.model.exog_names == ["Intercept", "group[T.north]", "group[T.south]"]
    assert fit.nobs == len(data)


@every_model
def test_incomplete_rows_go_before_anything_is_learned(kind, data):
    terms = "center(x) + bs(size, df=4) + group + I(count > 1)"
    data["w"] = 1.5 + data.flag
    gappy = data.astype({"count": float}).assign(unused=np.nan)
    gappy.loc[0, ["x", "size", "group"]] = [np.nan, 1000.0, "absent"]
    gappy.loc[[1, 2], "count"] = gappy.loc[3, "w"] = np.nan
    gappy[kind.response] = gappy[kind.response].convert_dtypes().mask(gappy.index == 4)
    with pytest.warns(fr.DataWarning, match="5 of 240 rows"):
        fit = kind.fit(terms, gappy, weights="w")
    assert_same_fit(fit, kind.fit(terms, data[5:], weights="w"))
    summary = " ".join(str(fit.summary()).split())
    assert all(count in summary for count in ("count: 2", "x: 1", "w: 1", f"{kind.response}: 1"))
    with pytest.raises(fr.DataError, match=r"5 rows.*count: 2"):
        kind.fit(terms, gappy, weights="w", missing="raise")


@every_model
@pytest.mark.parametrize(
    ("terms", "value", "named"),
    [
        ("size", np.inf, "size"),
        ("x:size", -np.inf, "size"),
        ("C(size)", np.inf, r"C\(size\)"),
        ("bs(size, 4)", np.inf, r"bs\(size, 4\)"),
        ("np.log(size)", 0, r"np.log\(size\)"),
        ("sqrt(size)", -1, r"sqrt\(size\)"),
        ("I(1 / size)", 0, r"I\(1 / size\)"),
        ("center(log(size))", -1, r"log\(size\)"),
        ("I(log(size) > 1)", -1, "size"),
    ],
)
def test_values_that_are_not_finite_are_counted(kind, terms, value, named, data):
    data.loc[:2, "size"] = value
    with pytest.raises(fr.DataError, match=f"{named}.*not finite in 3 rows"):
        kind.fit(terms, data)


@every_model
@pytest.mark.parametrize("terms", ["group", "C(group, Sum)", "C(group, levels=levels)"])
def test_a_level_with_no_rows_is_not_in_the_design(kind, terms, data):
    env = {"levels": ["east", "north", "south", "void", "west"]}
    fit = kind.fit(terms, data.assign(group=pd.Categorical(data.group, env["levels"])), env=env)
    assert_same_fit(fit, kind.fit(terms, data, env=env))
    assert len(fit.params) == 3


@every_model
@pytest.mark.parametrize("role", ["weights", "freq_weights"])
def test_zero_weights_leave_rows_out_and_negative_ones_are_refused(kind, role, data):
    data.loc[:9, ["group", "x"]] = ["absent", np.inf]
    weights = np.r_[np.zeros(10), np.ones(230)]
    assert_same_fit(kind.fit(TERMS, data, **{role: weights}), kind.fit(TERMS, data[10:]))
    with pytest.raises(fr.DataError, match=r"negative.*10 rows"):
        kind.fit(TERMS, data, **{role: 2 * weights - 1})


@every_model
def test_frames_that_cannot_be_fitted_name_the_cause(kind, data):
    causes = {
        "no rows": data[:0],
        r"No rows are left.*x: 240": data.assign(x=np.nan),
        r"No rows are left.*group: 240": data.assign(group=None),
        "'x'": pd.concat([data, data.x], axis=1),
    }
    if kind.classifies:
        causes["only one class"] = data[data[kind.response] == data[kind.response][0]]
    for cause, frame in causes.items():
        with pytest.raises(fr.DataError, match=cause):
            kind.fit(TERMS, frame)


@pytest.mark.parametrize(
    ("model", "response", "cause"),
    [
        (fr.ols, "grade", "must be numeric.*logit"),
        (fr.logit, "grade", "3 classes.*mnlogit"),
        (fr.logit, "score", "use ols"),
        (fr.mnlogit, "score", "use ols"),
    ],
)
def test_a_response_of_the_wrong_kind_points_to_the_right_model(model, response, cause, data):
    with pytest.raises(fr.DataError, match=cause):
        model(f"{response} ~ x", data).fit()


@pytest.mark.parametrize(
    "recode",
    [
        lambda y: y == 1,
        lambda y: y + 1,
        lambda y: 2.0 * y - 1,
        lambda y: y.astype("boolean"),
        lambda y: y.map({0: "no", 1: "yes"}),
        lambda y: pd.Categorical.from_codes(y + 1, ["unused", "well", "ill"]),
    ],
)
def test_the_event_is_the_last_level(recode, data):
    fit = fr.logit("passed ~ x", data.assign(passed=recode(data.passed))).fit()
    assert_same_fit(fit, fr.logit("passed ~ x", data).fit())


def test_proportions_with_trials_give_the_estimates_of_the_single_rows(data):
    cells = data.groupby(["group", "count"]).passed.agg(["mean", "size"]).reset_index()
    fit = fr.logit("mean ~ group + count", cells, weights="size").fit()
    single = fr.logit("passed ~ group + count", data).fit()
    np.testing.assert_allclose([fit.params, fit.bse], [single.params, single.bse], rtol=1e-7)


@every_model
def test_warnings_point_at_the_users_line_and_return_in_the_summary(kind, data):
    data = data.assign(twin=2 * data.x, group=data.group.replace("west", "North"))
    data.loc[0, "size"] = np.nan
    with pytest.warns(fr.FormregWarning) as caught:
        fit = kind.model("x + twin + group + bs(size, 3)", data).fit(**kind.fit_options)
    summary = "".join(str(fit.summary()).split())
    assert len(caught) == (2 if kind.penalised else 3)  # a penalty aliases no column
    assert all("".join(str(warning.message).split()) in summary for warning in caught)
    with pytest.warns(fr.ExtrapolationWarning) as later:
        fit.predict(data.assign(size=99.0))
    assert {warning.filename for warning in [*caught, *later]} == {__file__}


@every_model
def test_the_users_frame_never_changes(kind, data):
    data = data.astype({"group": "category", "count": "Int32"}).set_index("size", drop=False)
    data.iloc[0, 0] = np.nan
    before = data.copy(deep=True)
    fit = quietly(kind.fit, "center(x) * group + np.log(size) + flag", data, freq_weights="count")
    for method in (fit.predict, fit.evaluate, fit.augment, fit.design_matrix, fit.check_data):
        quietly(method, data)
    pd.testing.assert_frame_equal(data, before)
