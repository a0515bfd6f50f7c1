"""Awkward formulas work, or are refused with the cause, for every model."""

import random

import numpy as np
import pandas as pd
import pytest
from every_model import (
    assert_same_fit,
    every_model,
    every_route,
    penalised,
    quietly,
    survey,
    unpenalised,
)
from model_table import any_dispersion

import formreg as fr


@pytest.fixture
def data():
    return survey()


@every_model
@any_dispersion
def test_the_dot_is_every_other_column_but_the_weights(kind, data):
    data = data[["x", "group", kind.response, "count"]]
    data = data.assign(count=data["count"] + 0.5)  # whole weights on classes are ambiguous
    expected = kind.fit("x + group", data, weights="count")
    assert_same_fit(kind.fit(".", data, weights="count"), expected)
    junk = data.assign(id=[[1]] * len(data), gaps=np.nan)
    assert_same_fit(kind.fit(". - id - gaps", junk, weights="count"), expected)


def test_thousands_of_terms_need_no_recursion():
    names = [f"x{k}" for k in range(2000)]
    data = pd.DataFrame(np.ones((2, 2001)), columns=["y", *names])
    assert fr.ols("y ~ " + " + ".join(names), data).exog_names == ["Intercept", *names]


@every_route
@pytest.mark.parametrize("name", ["C", "I", "np", "class", "log", "体重", "वज़न", "µg", "a.b"])
def test_any_word_can_name_a_column(kind, name, data):
    fit = kind.fit(f"{name} + np.log({name}):C(group) + I(x)", data.rename(columns={"size": name}))
    assert_same_fit(fit, kind.fit("size + np.log(size):C(group) + I(x)", data), names=False)
    assert name in fit.params.index


@every_route
@pytest.mark.parametrize("name", ["body mass", "mass (g)", "2019", "a+b", "it's", "50% ~ #1"])
def test_quoted_names_work(kind, name, data):
    expected, renamed = kind.fit("size + log(size)", data), data.rename(columns={"size": name})
    for written in (f"`{name}`", f'Q("{name}")'):
        assert_same_fit(kind.fit(f"{written} +\n log({written})", renamed), expected, names=False)


@every_model
def test_common_functions_need_no_import(kind, data):
    terms = "log(size) + exp(x) + sqrt(size) + np.where(flag, x, 0) + scale(x)"
    x, size = data.x, data["size"]
    columns = [
        np.log(size),
        np.exp(x),
        np.sqrt(size),
        x * data.flag,
        (x - x.mean()) / x.std(ddof=0),
    ]
    np.testing.assert_allclose(kind.model(terms, data).exog.T[1:], columns, atol=1e-14)


@every_route
@pytest.mark.parametrize(
    ("terms", "advice"),
    [
        *((terms, r"I\(x\*\*2\)") for terms in ("I(x^2)", "x^2", "x**2", "size + x ** 2")),
        ("(x + size)^2", r"\(a \+ b\)\*\*2"),
        ("2 * x", r"I\(2 \* x\)"),
        ("Size", "Did you mean 'size'"),
        ("np.log(grup)", "Did you mean 'group'"),
        ("data", "env="),
        ("data['x']", "Write x,"),
        ("data.x", "Write x,"),
        ("body mass", "backticks"),
        ("centre(x)", "Did you mean 'center'"),
        ("x.fillna(0)", "fill or flag"),
        ("np.select([x > 0, x < -1], [1, 2])", r"np.where\(a, 1, np.where"),
        ("group.cat.codes", r"x.map\("),
        ("pd.get_dummies(group)", r"C\(x\)"),
        ("pd.qcut(x, 4)", r"pd.cut\(x, \["),
        ("factor(count)", r"C\(x\)"),
        ("rcs(x, 3)", r"ns\(x"),
        ("max(x, 0)", "np.maximum"),
        ("I(x if flag else 0)", "np.where"),
        ("x + (1 | group)", "random effects.*(Use mixed|cluster).*feols"),
        ("x +", "ends too early"),
        ("(x + size", "not closed"),
        ("x ~ size", "one ~"),
    ],
)
def test_a_slip_is_answered_with_what_to_write(kind, terms, advice, data):
    with pytest.raises(fr.FormulaError, match=advice):
        kind.model(terms, data)


@every_route
@pytest.mark.parametrize(
    "terms",
    [
        "I(x - x.mean())",
        "x.shift()",
        "np.cumsum(x)",
        "np.add.accumulate(x)",
        "x[::-1]",
        "__import__('math')",
        "x.__class__",
        "x.map(lambda v: v)",
        "I([v for v in x])",
        "np.exp(x, size)",
        "np.exp(x, out=size)",
        "x.clip(0, inplace=True)",
    ],
)
def test_more_than_row_wise_is_refused_before_anything_runs(kind, terms, data):
    calls = []
    with pytest.raises(fr.FormulaError, match=r"(?i)compute a column"):
        kind.model(f"spy(x) + {terms}", data, env={"spy": calls.append})
    assert not calls


@every_model
def test_functions_and_constants_come_through_env(kind, data):
    env = {"hinge": lambda x, at: np.maximum(x - at, 0), "knee": 4}
    expected = kind.fit("np.maximum(size - 4, 0)", data)
    assert_same_fit(kind.fit("hinge(size, at=knee)", data, env=env), expected, names=False)


@pytest.fixture(scope="module")
def wide():
    data = survey(10_100).assign(id=range(10_100), name=lambda d: "row" + d.id.astype(str))
    codes = pd.Categorical(data.group)
    return data.assign(**{f"f{k}": codes for k in range(30)})


@every_route
@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        ("*".join(f"f{k}" for k in range(30)), "20,000 terms"),
        ("(" * 51 + "x" + ")" * 51, "50 nested brackets"),
        ("abs(" * 51 + "x" + ")" * 51, "50 nested brackets"),
        ("+" * 500 + "x", "50 nested signs"),
    ],
    ids=range(4),
)
def test_limits_on_a_formula_name_their_cause(kind, terms, cause, wide):
    with pytest.raises(fr.FormulaError, match=cause):
        kind.model(terms, wide)


@penalised
def test_a_penalty_raises_the_limit_on_coefficients(kind, wide):
    assert len(kind.model("x + name", wide).exog_names) == 10_101
    with pytest.raises(fr.DataError, match=r"100,000 coefficients.*name:C") as caught:
        kind.fit("name:C(id % 500)", wide)
    assert "penalty" not in str(caught.value)


@pytest.mark.parametrize("model", [fr.mnlogit, fr.lda, fr.linear_classifier])
def test_the_limit_counts_the_coefficients_of_every_class(model, wide):
    with pytest.raises(fr.DataError, match=r"10,000 coefficients.*101 classes"):
        model("I(id // 100) ~ C(id % 103)", wide).fit()


@unpenalised
@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        ("*".join(f"f{k}" for k in range(10)), "10,000 coefficients, from 1,024 terms"),
        ("x + C(id)", r"10,000 coefficients.*C\(id\).*identifier"),
        ("x + name", "10,000 coefficients.*name.*identifier"),
        ("C(id % 5000, Sum) * C(id // 3, Helmert)", r"10,000 coefficients.*Sum\):C"),
    ],
    ids=range(4),
)
def test_the_limit_on_coefficients_names_its_cause(kind, terms, cause, wide):
    with pytest.raises(fr.FormregError, match=cause):
        kind.fit(terms, wide)


ATOMS = "x size count group flag day rank 0 1 2 -1 3.5 1e999 'west' None True [1,2] [] {} Sum str"
SHAPES = """
    C(_) C(_,_) C(_,levels=_) C(_,Treatment(_)) C(_,Poly(_)) I(_) Q(_) log(_) center(_) scale(_,_)
    poly(_,_) bs(_,_) bs(_,knots=_) cr(_,_) cc(_,df=_) te(_,_) np.where(_,_,_) np.round(_,_)
    np.clip(_,_,_) pd.cut(_,_) np.vander(_,_) range(_) np.array(_) pd.to_datetime(_) (_).astype(_)
    (_).isin(_) (_).map(_) (_).replace(_,_) (_).between(_,_) (_).where(_,_) (_).dt.year (_).str[_]
    pow(_,_) np.interp(_,_,_) pd.Categorical(_) C(_,Sum) (_).apply(_) (_).clip(_) log(_,_)
    (_)[:,0] I(_+_) I(_*_) I(_**_) I(_/_) I(_>_) I(_==_) I(_&_) I(~_) I(-_) _+_ _:_ _*_ (_)**2 _-.
"""


def garbage(rng, depth):
    if depth == 0 or rng.random() < 0.2:
        return rng.choice(ATOMS.split()[: rng.choice([7, None])])
    first, *rest = rng.choice(SHAPES.split()).replace("to_", "to\0").split("_")
    return (first + "".join(garbage(rng, depth - 1) + part for part in rest)).replace("\0", "_")


def damaged(rng, text):
    place = rng.randrange(len(text) + 1)
    return (
        text[:place]
        + rng.choice(["", *"()[]`'\"~.,:*=\\\n\0 é²"])
        + text[place + rng.randrange(2) :]
    )


@every_model
@pytest.mark.slow
def test_generated_garbage_gives_a_result_or_a_formreg_error(kind):
    rng, data, fitted = random.Random(kind.name), survey(40), 0
    data["day"] = pd.to_datetime(data["count"], unit="D")
    data["rank"] = pd.Categorical(data["count"])
    for _ in range(360):
        response = kind.response if rng.random() < 0.8 else garbage(rng, 1)
        formula = f"{response} ~ {garbage(rng, rng.choice([1, 1, 2, 3]))}"
        formula = damaged(rng, formula) if rng.random() < 0.25 else formula
        try:
            fit = quietly(kind.build(formula, data).fit, **kind.fit_options)
            predicted = quietly(fit.predict, data[:3])
        except fr.FormregError:
            continue
        np.testing.assert_allclose(predicted, fit.predict()[:3], 1e-6, 1e-6, err_msg=formula)
        fitted += 1
    assert fitted > 30
