"""`treatment_effect` against estimating equations that are written out, on statsmodels' fits."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import special, stats
from statsmodels.tools.numdiff import approx_fprime

import formreg as fr

SMOOTH = json.loads(Path(__file__).with_name("smooth_answers.json").read_bytes())
WHOLE = fr.datasets.load("nhefs").drop(columns="pressure").dropna()
DATA = WHOLE.sample(500, random_state=0).assign(
    w=np.random.default_rng(0).uniform(0.5, 2, 500),
    copies=np.arange(500) % 3 + 1,
    clinic=np.arange(500) % 70,
)
RESPONSES = {"gaussian": "gain", "binomial": "died", "poisson": "cigarettes"}
FAMILIES = {name: getattr(sm.families, name.title())() for name in RESPONSES}
OUTCOME, TREATMENT = "age + sex", "age + weight + exercise"
METHODS, ESTIMANDS = ("aipw", "ipw", "standardization"), ("ATE", "ATT", "overlap")


def fit(data=DATA, family="gaussian", fitting=None, terms=(OUTCOME, TREATMENT), **options):
    formulas = (f"{RESPONSES[family]} ~ {terms[0]}", f"quit ~ {terms[1]}")
    return fr.treatment_effect(*formulas, data, family=family, **options).fit(**fitting or {})


def written_out(family, estimand, method, weights=None, groups=None):
    """The two means, and their sandwich from a numerical Jacobian of all the equations."""
    y, d = DATA[RESPONSES[family]].to_numpy(float), DATA["quit"].to_numpy()
    x, z = (np.asarray(patsy.dmatrix(terms, DATA)) for terms in (OUTCOME, TREATMENT))
    w = np.ones(len(y)) if weights is None else DATA[weights].to_numpy()
    models = [sm.GLM(d, z, FAMILIES["binomial"], var_weights=w)]
    models += [
        sm.GLM(y[own], x[own], FAMILIES[family], var_weights=w[own]) for own in (d == 0, d == 1)
    ]
    first = [model.fit(tol=1e-13).params for model in models]

    def equations(theta):
        gamma, *betas, predicted, residual = np.split(theta, np.cumsum([*map(len, first), 2]))
        e = special.expit(z @ gamma)
        tilt = {"ATE": 1, "ATT": e, "overlap": e * (1 - e)}[estimand]
        target, parts = d if estimand == "ATT" else tilt, [z.T * (d - e)]
        for arm, (own, chance) in enumerate([(1 - d, 1 - e), (d, e)]):
            mean = FAMILIES[family].link.inverse(x @ betas[arm])
            used = mean * (method != "ipw")
            left = (y - used) * (method != "standardization")
            parts += [x.T * own * (y - mean), target * (used - predicted[arm])]
            parts += [own * tilt / chance * (left - residual[arm])]
        return np.vstack(parts) * w

    def jacobian(theta):
        return approx_fprime(theta, lambda t: equations(t).sum(axis=1), 1e-7, centered=True)

    theta = np.concatenate([*first, np.zeros(4)])  # the last four equations are linear
    for _ in range(2):
        theta -= np.linalg.solve(jacobian(theta), equations(theta).sum(axis=1))
    influence = np.linalg.solve(jacobian(theta), equations(theta))
    influence = pd.DataFrame((influence[-4:-2] + influence[-2:]).T, DATA.index)
    influence = influence.groupby(DATA[groups]).sum() if groups else influence
    return theta[-4:-2] + theta[-2:], (influence.T @ influence).to_numpy()


def check(found, means, covariance):
    signs = np.array([-1, 1])
    assert_allclose(found.means()["estimate"], means, 1e-6)
    assert_allclose(found.means()["std_error"], np.sqrt(covariance.diagonal()), 1e-6)
    assert_allclose(found.params, signs @ means, 1e-6, 1e-8)
    assert_allclose(found.bse, np.sqrt(signs @ covariance @ signs), 1e-6)
    margin = stats.norm.ppf(0.975) * np.sqrt(signs / means @ covariance @ (signs / means))
    expected = means[1] / means[0] * np.exp([0, -margin, margin])
    assert_allclose(
        found.ratio().loc[0, ["estimate", "conf_low", "conf_high"]].tolist(), expected, 1e-6
    )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("estimand", ESTIMANDS)
@pytest.mark.parametrize("family", RESPONSES)
def test_the_means_and_their_sandwich(family, estimand, method):
    found = fit(DATA, family, {"method": method, "cov_type": "HC0"}, estimand=estimand)
    assert list(found.params.index) == [estimand]
    check(found, *written_out(family, estimand, method))


@pytest.mark.parametrize("groups", [None, "clinic"])
@pytest.mark.parametrize(
    ("family", "estimand", "method"), list(zip(RESPONSES, ESTIMANDS, METHODS, strict=True))
)
def test_sampling_weights_and_clusters(family, estimand, method, groups):
    fitting = {"method": method, "groups": groups, "cov_type": "CR1" if groups else "HC0"}
    found = fit(DATA, family, fitting, estimand=estimand, weights="w")
    check(found, *written_out(family, estimand, method, "w", groups))


@pytest.mark.parametrize("fitting", [{}, {"cov_type": "CR2"}, {"groups": "clinic"}], ids=str)
def test_frequency_weights_are_repeated_rows_in_any_order(fitting):
    repeated = DATA.loc[DATA.index.repeat(DATA["copies"])].sample(frac=1, random_state=0)
    ours = fit(fitting=fitting, weights="w", freq_weights="copies")
    theirs = fit(repeated, fitting=fitting, weights="w")
    for member in ("tidy", "means", "balance", "glance"):
        assert_frame_equal(getattr(ours, member)(), getattr(theirs, member)(), rtol=1e-7)


def test_smooths_are_those_of_the_plain_models():
    weighting = fit(WHOLE, fitting={"method": "ipw"}, terms=("1", "s(age) + s(weight)"))
    assert_allclose(
        weighting.propensities, fr.logit("quit ~ s(age) + s(weight)", WHOLE).fit().predict(), 1e-6
    )
    # Both arms have the knots of all the rows, which are those of their own if the ages are alike.
    ages = np.tile(np.linspace(20, 70, 150), 2)
    noise = np.random.default_rng(0).normal(size=300)
    data = pd.DataFrame({"age": ages, "quit": np.arange(300) // 150})
    data["gain"] = np.sin(ages / 8) * (1 + data["quit"]) + noise
    data = pd.concat([data, data[:60]], ignore_index=True)  # more young controls
    found = fit(data, fitting={"method": "standardization"}, terms=("s(age)", "age"))
    arms = [
        fr.ols("gain ~ s(age)", own).fit().predict(data).mean() for _, own in data.groupby("quit")
    ]
    assert_allclose(found.means()["estimate"], arms, atol=1e-4)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("family", SMOOTH)
def test_the_sandwich_of_smooths_is_that_of_mgcvs_fits(family, method):
    found = fit(WHOLE, family, {"method": method}, ["sex + s(age) + s(weight)"] * 2)
    means, covariance = map(np.array, SMOOTH[family][method].values())
    assert_allclose(found.means()["estimate"], means, 1e-4)
    assert_allclose(found.means()["std_error"], np.sqrt(covariance.diagonal()), 1e-4)
    assert_allclose(found.bse, np.sqrt([-1, 1] @ covariance @ [-1, 1]), 1e-4)


def test_the_unit_of_sampling_weights_does_not_change_a_smooth():
    options = {"family": "binomial", "terms": ["s(age)"] * 2}
    small, large = (fit(weights=DATA["w"] * unit, **options) for unit in (1, 1000))
    assert_frame_equal(small.tidy(), large.tidy(), rtol=1e-6)
    assert_allclose(large.weights, 1000 * small.weights, 1e-6)


def test_weighting_is_a_regression_with_the_weights():
    squared = " + ".join(f"{x} + I({x}**2)" for x in ("age", "cigarettes", "years", "weight"))
    terms = [f"sex + race + C(education) + exercise + active + {squared}"] * 2
    found = fit(WHOLE, fitting={"method": "ipw"}, terms=terms)
    model = sm.WLS(WHOLE["gain"], sm.add_constant(WHOLE["quit"]), found.weights).fit()
    assert found.params["ATE"] == pytest.approx(model.params["quit"])


def test_with_no_covariates_and_few_rows_the_error_is_welchs():
    data = DATA[:20]
    arms = [own for _, own in data.groupby("quit")["gain"]][::-1]
    found = fit(data, terms=("1", "1"))
    assert found.cov_type == "CR2"
    assert_allclose(found.tvalues, stats.ttest_ind(*arms, equal_var=False).statistic)
    assert found.balance().empty


def test_one_treated_cluster_gives_no_test():
    found = fit(
        DATA.assign(clinic=DATA["clinic"].where(DATA["quit"] == 0, -1)),
        fitting={"groups": "clinic"},
    )
    assert found.bse.isna().all()
    assert "rests on one" in str(found.summary())


@pytest.mark.parametrize("estimand", ESTIMANDS)
def test_weights_and_balance(estimand):
    found = fit(terms=("s(age) + sex", "age + C(education)"), estimand=estimand, weights="w")
    d, e = DATA["quit"] == 1, found.propensities
    tilt = {"ATE": 1, "ATT": e, "overlap": e * (1 - e)}[estimand]
    assert_allclose(found.weights, DATA["w"] * tilt / e.where(d, 1 - e))
    columns = {"age": DATA["age"], "sex: male": DATA["sex"] == "male"}
    columns |= {f"education: {level}": DATA["education"] == level for level in range(1, 6)}
    table = found.balance()
    assert list(table.index) == list(columns)
    for stage, w in (("before", DATA["w"]), ("after", found.weights)):
        for name, x in columns.items():
            means = [np.average(x[arm], weights=w[arm]) for arm in (d, ~d)]
            variances = [np.cov(x[arm], aweights=w[arm], ddof=0) for arm in (d, ~d)]
            sizes = np.array([d.sum(), (~d).sum()])
            variances = variances * (sizes / (sizes - (x.dtype != bool)))
            expected = (means[0] - means[1]) / np.sqrt(variances.mean())
            assert table.loc[name, stage] == pytest.approx(expected)
        kish = w.groupby(d).sum() ** 2 / (w**2).groupby(d).sum()
        assert_allclose(list(table.attrs["effective_sizes"][stage].values()), kish)
    if estimand == "overlap":  # those weights balance a logit's columns exactly
        assert_allclose(table["after"].drop("sex: male"), 0, atol=1e-8)


def test_both_formulas_use_the_rows_that_are_complete_in_both():
    data = DATA.assign(weight=DATA["weight"].mask(DATA["clinic"] == 0))
    with pytest.warns(fr.DataWarning, match="Dropped 8 of 500") as caught:
        found = fit(data)
    assert len(caught) == 1
    assert_frame_equal(found.tidy(), fit(data.dropna()).tidy())
    assert found.weights.index.equals(data.dropna().index)


def test_the_treated_level_may_be_named():
    data = DATA.assign(quit=DATA["quit"].map({0: "went on", 1: "stopped"}))
    assert_allclose(fit(data, treated="stopped").params, fit().params)
    assert_allclose(fit(data, treated="went on").params, -fit().params)


def test_propensities_near_0_or_1():
    chances = special.expit((DATA["age"] - 45) / 5)
    steep = DATA.assign(quit=np.random.default_rng(0).random(500) < chances)
    with pytest.warns(fr.DataWarning, match="overlap poorly"):
        fit(steep, terms=("age", "age"))
    never = DATA.assign(quit=DATA["quit"] * (DATA["exercise"] != "much"))
    with pytest.raises(fr.DataError, match="lack overlap"):
        fit(never)
    # The treated all have controls like them, and the other controls do not count.
    for estimand in ("ATT", "overlap"):
        options = {"estimand": estimand, "fitting": {"method": "ipw", "cov_type": "HC0"}}
        alike = fit(never[never["exercise"] != "much"], **options)
        assert_frame_equal(fit(never, **options).tidy(), alike.tidy(), rtol=1e-5)


REFUSED = {
    "leave quit out": {"terms": ("quit + age", "age")},
    "comes after the treatment": {"terms": ("age", "gain")},
    "treated cannot tell of": {
        "data": DATA.assign(odd=(DATA["quit"] == 0) & (DATA["age"] > 60)),
        "terms": ("odd", "age"),
    },
    "same in all the treated": {
        "data": DATA.assign(died=DATA["died"] * (1 - DATA["quit"])),
        "family": "binomial",
    },
    "no overlap": {"data": DATA.assign(quit=DATA["age"] > 45), "estimand": "overlap"},
    "estimand must be": {"estimand": "ATC"},
    "go together": {"fitting": {"cov_type": "cluster"}},
    "in memory": {"data": lambda: iter([DATA])},
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_trap_names_its_cause(cause):
    with pytest.raises(fr.FormregError, match=cause):
        fit(**REFUSED[cause])
