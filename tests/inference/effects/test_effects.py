import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from inference_cases import (
    birds,
    cached_fit,
    close,
    each_model,
    each_weighting,
    fit_of,
    separated,
    written_out,
)
from scipy import special
from statsmodels.tools.numdiff import approx_fprime

import formreg as fr
from formreg.inference.effects import averaging

CURVED = "bill + I(bill**2) + bill:C(year) + C(year) + np.log(depth)"
COLUMNS = ["estimate", "std_error"]


def predicted(fit, x, stacked):
    scores = x @ stacked.reshape(-1, x.shape[1]).T
    if isinstance(fit, fr.MNLogitResult):
        return special.softmax(np.column_stack([np.zeros(len(x)), scores]), axis=1)
    return special.expit(scores) if isinstance(fit, fr.LogitResult) else scores


def by_hand(fit, low, high, weights, span=1.0):
    """The mean change in the prediction between two frames, with its delta-method error."""
    before, after = (fit.design_matrix(frame).to_numpy() for frame in (low, high))

    def effect(stacked):
        change = predicted(fit, after, stacked) - predicted(fit, before, stacked)
        return np.average(change, axis=0, weights=weights) / span

    # In whitened coordinates one step suits every coefficient.
    stacked, root = fit.params.to_numpy().ravel("F"), np.linalg.cholesky(fit.cov_params())
    step = 1.0 if isinstance(fit, fr.OLSResult) else 3e-3  # any step is exact on a plane
    slopes = approx_fprime(0 * stacked, lambda z: effect(stacked + root @ z), step, centered=True)
    errors = np.linalg.norm(slopes.reshape(-1, len(stacked)), axis=1)
    return np.column_stack([effect(stacked), errors])


def check_slope(table, fit, data, name):
    low, high = (data.assign(**{name: data[name] + step}) for step in (-1e-4, 1e-4))
    close(table.loc[table["term"] == name, COLUMNS], by_hand(fit, low, high, data["w"], 2e-4))


def check_level(table, fit, data, term, name, levels):
    low, high = (data.assign(**{name: level}) for level in levels)
    close(table.loc[table["term"] == term, COLUMNS], by_hand(fit, low, high, data["w"]))


@each_model
@each_weighting
@pytest.mark.parametrize("at", [None, {"bill": 45.0}])
def test_effects_go_through_the_formula(model, variant, at):
    fit = cached_fit(model, variant, CURVED).get_robustcov_results("HC1")
    table, data = fit.marginal_effects(at), written_out(variant).assign(**at or {})
    assert list(table) == [*fit.tidy(), "contrast"]
    assert set(table["term"]) == {"bill", "depth", "C(year)[T.2008]", "C(year)[T.2009]"}
    check_slope(table, fit, data, "bill")
    check_slope(table, fit, data, "depth")
    check_level(table, fit, data, "C(year)[T.2009]", "year", (2007, 2009))


def test_plain_terms_equal_statsmodels(anes):
    for model, response in (("logit", "vote"), ("mnlogit", "PID")):
        formula = f"{response} ~ age + educ"
        expected = getattr(smf, model)(formula, anes).fit(disp=0).get_margeff()
        table = getattr(fr, model)(formula, anes).fit().marginal_effects()
        close(table["estimate"], expected.margeff.T)
        close(table["std_error"], expected.margeff_se.T, atol=1e-8)


@pytest.mark.filterwarnings("ignore::formreg.ExtrapolationWarning")
@pytest.mark.parametrize(
    "terms",
    [
        "bs(bill, df=6) * C(year)",
        "cr(bill, df=4, constraints='center') + depth",
        "poly(bill, 3) * scale(depth)",
        "te(cr(bill, df=3), cr(depth, df=3), constraints='center')",
        "bs(np.log(bill), df=4) + I(bill / depth)",
        "bill * np.sqrt(bill) * C(year, Sum)",
    ],
)
def test_slopes_of_bases(terms):
    fit = fit_of("ols", terms=terms)
    check_slope(fit.marginal_effects(), fit, written_out("plain"), "bill")


SKEWED = np.r_[np.zeros(20), np.geomspace(1e-3, 1e9, 180)]
WHOLE = np.resize(np.arange(-10.0, 10), 200)


@pytest.mark.parametrize(
    ("term", "x", "slope"),
    [
        ("np.log1p(x)", SKEWED, lambda x: 1 / (1 + x)),
        ("np.log(x + 1e-6)", SKEWED, lambda x: 1 / (x + 1e-6)),
        ("np.log(x)", SKEWED[20:], lambda x: 1 / x),
        ("center(np.log(x))", SKEWED[20:], lambda x: 1 / x),
        ("np.tanh(x)", SKEWED, lambda x: 1 - np.tanh(x) ** 2),
        ("np.exp(x)", np.geomspace(1e-15, 1, 200), np.exp),
        ("np.exp(-x**2)", np.r_[WHOLE / 9, 1e6], lambda x: -2 * x * np.exp(-(x**2))),
        ("np.sin(x)", np.linspace(0, 1e5, 200), np.cos),
        ("I(x**3)", WHOLE, lambda x: 3 * x**2),
        ("np.maximum(x, 0)", WHOLE, lambda x: np.heaviside(x, 0.5)),
        ("np.where(x > 1, x + 5, x)", WHOLE, np.ones_like),
        ("I(x + np.floor(x))", WHOLE * 1000, np.ones_like),
    ],
)
def test_slopes_equal_analytic_derivatives(term, x, slope):
    data = pd.DataFrame({"x": x, "y": np.random.default_rng(0).normal(size=len(x))})
    fit = fr.ols(f"y ~ {term}", data).fit()
    expected = np.mean(slope(x))
    found = fit.marginal_effects()[COLUMNS]
    close(found, [fit.params.iloc[1] * expected, fit.bse.iloc[1] * abs(expected)])


def test_a_step_is_a_factor_beside_the_slope():
    fit = fit_of("ols", terms="bill + I(bill > 45)")
    table = fit.marginal_effects().set_index("term")
    close(table.loc[fit.params.index[1:], COLUMNS], fit.tidy()[COLUMNS][1:])


@pytest.mark.parametrize("coding", ["", ", Sum", ", Helmert", ", Treatment(5)"])
def test_contrasts_of_many_levels_do_not_depend_on_the_coding(coding, monkeypatch):
    monkeypatch.setattr(averaging, "PART_ROWS", 100)
    factor = f"C(nest{coding})"
    fit, data = fit_of("logit", terms=f"{factor} * bill"), written_out("plain")
    table, reference = fit.marginal_effects(), 5 if "5" in coding else 0
    assert len(table) == 23
    check_level(table, fit, data, f"{factor}[T.17]", "nest", (reference, 17))
    check_slope(table, fit, data, "bill")


def test_a_factor_moves_every_term_that_reads_it():
    fit = fit_of("ols", terms="species + bill + I(bill * (species == 'Gentoo'))")
    table, levels = fit.marginal_effects(), ("Adelie", "Gentoo")
    check_level(table, fit, written_out("plain"), "species[T.Gentoo]", "species", levels)


def test_several_settings():
    fit = fit_of("ols", terms="bill + I(bill**2) + bill:sex")
    b = fit.params
    crossed = fit.marginal_effects({"bill": [40, 50], "sex": ["female", "male"]})
    slopes = crossed[crossed["term"] == "bill"]
    extra = b["bill:sex[T.male]"] * (slopes["at_sex"] == "male")
    close(slopes["estimate"], b["bill"] + 2 * b["I(bill ** 2)"] * slopes["at_bill"] + extra)
    frame = pd.DataFrame({"bill": [40, 40, 50, 50], "sex": ["female", "male"] * 2, "other": 1})
    pd.testing.assert_frame_equal(fit.marginal_effects(frame), crossed)


@each_model
def test_aliasing_leaves_the_other_effects(model):
    with pytest.warns(fr.CollinearityWarning, match="'bill', 'twice' not estimable"):
        table = cached_fit(model, "aliased").marginal_effects()
    lost, plain = table["term"].isin(["bill", "twice"]), cached_fit(model).marginal_effects()
    assert table.loc[lost, COLUMNS].isna().all(axis=None)
    close(table.loc[~lost, COLUMNS], plain.loc[plain["term"] != "bill", COLUMNS])


def test_an_aliased_function_of_one_variable_keeps_its_effect():
    found = fit_of("logit", terms="bill + I(bill / 3 + 1)").marginal_effects()
    close(found[COLUMNS], fit_of("logit", terms="bill").marginal_effects()[COLUMNS])


def test_separation_gives_no_errors():
    with pytest.warns(fr.SeparationWarning, match="no standard errors"):
        table = separated()[0].marginal_effects()
    assert table["std_error"].isna().all() and table["estimate"].notna().all()


@pytest.mark.parametrize(
    ("at", "message"),
    [
        ("mean", "must be a dict"),
        ({"bil": 1}, "Did you mean 'bill'"),
        ({"species": "Emperor"}, "Emperor.*never saw"),
        ({"bill": np.nan}, "not missing"),
        ({"bill": [1, [2]]}, "single values"),
        ({"bill": []}, "no values"),
        ({"bill": "long"}, "numbers are needed"),
    ],
)
def test_refusals(at, message):
    with pytest.raises(fr.FormregError, match=message):
        cached_fit("ols").marginal_effects(at)


@pytest.mark.parametrize("term", ["np.sqrt(x)", "center(np.sqrt(x))"])
def test_a_term_without_a_slope_is_refused(term):
    fit = fit_of("ols", terms=term, data=birds().assign(x=lambda d: d["nest"] * 1.0))
    with pytest.raises(fr.DataError, match="no slope where x is"):
        fit.marginal_effects()
