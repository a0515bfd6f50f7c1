"""Clustered errors of mixed models, against clubSandwich and a likelihood that is written out."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import formreg as fr

HERE = Path(__file__).parent
SETS = json.loads((HERE / "mixed_answers.json").read_text())["data"]
R = json.loads((HERE / "clustered_answers.json").read_text())

pytestmark = pytest.mark.filterwarnings("ignore:The fit is singular")


def schools(count=14, seed=0):
    random = np.random.default_rng(seed)
    g = np.repeat(np.arange(count), random.integers(12, 24, count))
    data = pd.DataFrame({"g": g, "room": 3 * g + np.arange(len(g)) % 3, "d": g % 2})
    data["x"], data["w"] = random.normal(size=len(g)), random.integers(1, 4, len(g))
    linear = random.normal(0, 0.7, count)[g] + data["x"] * random.normal(0.3, 0.3, count)[g]
    linear += random.normal(0, 0.5, 3 * count)[data["room"]]
    counts = random.poisson(np.exp(linear) * random.gamma(3, 1 / 3, len(g)))
    return data.assign(y=linear + random.normal(size=len(g)), n=counts, event=1 * (counts > 0))


def assert_same(found, expected, tolerance):
    """Two covariances, on the scale of the second's errors."""
    sizes = np.sqrt(np.outer(np.diag(expected), np.diag(expected)))
    assert_allclose(found / sizes, expected / sizes, 0, tolerance)


@pytest.mark.parametrize("case", R, ids=lambda case: case["formula"])
def test_mixedlm_is_as_clubsandwich(case):
    data = pd.DataFrame(SETS[case["data"]])
    data = data[(data.index + 1) % case["every"] != 0]
    groups = pd.factorize(data["Subject"])[0] // 2 if case["groups"] == "pair" else None
    usual = fr.mixedlm(case["formula"], data).fit(reml=case["reml"])
    names = [name.replace("[T.", "").replace("]", "") for name in usual.params.index]
    order = [names.index(name.replace("(Intercept)", "Intercept")) for name in case["names"]]
    fits = {kind: usual.get_robustcov_results(kind, groups=groups) for kind in case["covariances"]}
    for kind, fit in fits.items():
        assert fit.cov_type == kind
        assert_same(fit.cov_params().iloc[order, order], np.array(case["covariances"][kind]), 1e-5)
    assert_allclose(fits["CR2"].tidy()["df"].iloc[order], case["df"], 1e-5)
    joint = fits["CR2"].f_test(np.eye(len(order))[1:])
    assert_allclose([joint.statistic, joint.df_denom, joint.pvalue], case["joint"], 1e-4)


def test_weights_are_precisions_and_crossed_terms_may_lie_within_the_clusters():
    data = schools().assign(rater=lambda data: 2 * data["g"] + np.arange(len(data)) % 2)
    fit = fr.mixedlm("y ~ x + d + (1 | room) + (1 | rater)", data, weights="w").fit(
        cov_type="CR1", groups="g"
    )
    x, parts = fit.model.exog, fit.variance_components.set_index("group")["variance"]
    same = {name: np.equal.outer(*[data[name].to_numpy()] * 2) for name in ("room", "rater")}
    spread = np.diag(fit.scale / data["w"]) + sum(parts[name] * same[name] for name in same)
    scaled = np.linalg.solve(spread, x)
    sums = pd.DataFrame(scaled * (data["y"].to_numpy() - x @ fit.params)[:, None]).groupby(
        data["g"]
    )
    pulls = sums.sum().to_numpy() @ np.linalg.inv(x.T @ scaled)
    assert_same(fit.cov_params(), pulls.T @ pulls * 14 / 13, 1e-7)


@pytest.mark.parametrize("kind", ["CR1", "CR2", "CR3"])
def test_the_source_the_units_and_repeated_rows_change_nothing(kind):
    data, formula = schools(), "y ~ x + d + (x | g)"
    repeated = data.loc[data.index.repeat(data["w"])].reset_index(drop=True)
    expected = fr.mixedlm(formula, repeated).fit(cov_type=kind)
    moved = repeated.assign(x=repeated["x"] + 1e4, y=repeated["y"] * 1e-9)
    for fit, unit in (
        (fr.mixedlm(formula, data, freq_weights="w"), 1),
        (fr.mixedlm(formula, lambda: (repeated[at::3] for at in range(3))), 1),
        (fr.mixedlm(formula, moved), 1e-9),
    ):
        assert_allclose(fit.fit(cov_type=kind).bse[1:], unit * expected.bse[1:], 1e-5)


def written_out(data, family, nested, nodes):
    """Each school's log-likelihood, given the coefficients, the deviations and any alpha."""
    x, y = np.c_[np.ones(len(data)), data[["x", "d"]]], data["n"].to_numpy()

    def of_school(at, rows):
        z = np.full((rows.sum(), 1), at[3])
        z = np.c_[z, at[4] * pd.get_dummies(data["room"][rows]).to_numpy()] if nested else z
        fixed, own, alpha = x[rows] @ at[:3], y[rows], at[-1] * (family != "poisson")

        def density(linear):
            if family == "poisson":
                return stats.poisson.logpmf(own, np.exp(linear)).sum(axis=-1)
            return stats.nbinom.logpmf(own, 1 / alpha, 1 / (1 + alpha * np.exp(linear))).sum(-1)

        if nodes > 1:
            grid = np.linspace(-7, 7, 141)
            logs = density(fixed + at[3] * grid[:, None]) + stats.norm.logpdf(grid)
            return special.logsumexp(logs) + np.log(0.1)

        def slope(u):
            mean = np.exp(fixed + z @ u)
            return z.T @ ((own - mean) / (1 + alpha * mean)) - u

        u = optimize.root(slope, np.zeros(z.shape[1]), tol=1e-14).x
        mean = np.exp(fixed + z @ u)
        precision = z.T * (mean * (1 + alpha * own) / (1 + alpha * mean) ** 2) @ z + np.eye(len(u))
        return density(np.log(mean)) - u @ u / 2 - np.linalg.slogdet(precision)[1] / 2

    return lambda at: np.array([of_school(at, (data["g"] == g).to_numpy()) for g in range(14)])


@pytest.mark.parametrize(
    "family, nested, nodes",
    [("poisson", False, 25), ("poisson", True, 1), ("negative_binomial", False, 1)],
)
def test_mixedglm_is_the_sandwich_of_the_marginal_likelihood(family, nested, nodes):
    data = schools()
    model = fr.mixedglm("n ~ x + d + (1 | g)" + " + (1 | room)" * nested, data, family)
    fit = model.fit(quadrature=nodes, cov_type="CR1")
    alpha = [] if family == "poisson" else [1 / fit.theta]
    at = np.r_[fit.params, fit.variance_components["sd"], alpha]
    each, steps = written_out(data, family, nested, nodes), 3e-4 * np.eye(len(at))

    def scores(at):
        return np.array([each(at + step) - each(at - step) for step in steps]) / 6e-4

    hessian = np.array([(scores(at + s) - scores(at - s)).sum(axis=1) for s in steps]) / 6e-4
    pulls = np.linalg.solve(hessian, scores(at))[:3]
    assert each(at).sum() == pytest.approx(fit.llf, abs=1e-6)
    assert_same(fit.cov_params(), pulls @ pulls.T * 14 / 13, 1e-4)


MODELS = {
    "mixedlm": lambda data, more="": fr.mixedlm(f"y ~ x + C(d) + (1 | g){more}", data),
    "mixedglm": lambda data, more="": fr.mixedglm(f"event ~ x + C(d) + (1 | g){more}", data),
}
each_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


@each_model
def test_few_clusters_are_corrected_and_all_that_follows_uses_the_errors(model, tmp_path):
    model = model(schools(8))
    usual, fit = model.fit(), model.fit(cov_type="cluster")
    assert fit.cov_type in ("CR2", "CR3") and "8 groups" in str(fit.summary())
    assert "clustered by g" in str(fr.summary_col([usual, fit]))
    assert_allclose(usual.get_robustcov_results().pvalues, fit.pvalues)
    assert_allclose(fit.get_robustcov_results(None).pvalues, usual.pvalues, 1e-8)
    assert fit.t_test("x = 0").pvalue == pytest.approx(fit.pvalues["x"])
    assert fit.anova().loc["x", "PR(>F)"] == pytest.approx(fit.pvalues["x"])
    fit.save(tmp_path / "fit.json")
    for copy in (fr.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        assert_allclose(copy.conf_int(), fit.conf_int())
    for ask in (lambda fit: fit.marginal_effects(), lambda fit: fit.marginal_means("d").tidy()):
        errors = ask(fit)["std_error"]
        assert (errors > 0).all() and not np.allclose(errors, ask(usual)["std_error"])
    assert np.isfinite(fit.bootstrap(lambda fit: fit.bse[["x"]], reps=8).bse).all()


@each_model
def test_what_rests_on_one_cluster_is_withheld(model):
    data = schools().assign(one=lambda data: data["x"] * (data["g"] == 3))
    with pytest.warns(fr.DataWarning, match="'one'.*rests on one cluster"):
        fit = model(data, " + one").fit(cov_type="CR1")
    assert list(fit.bse.isna()) == [False, False, False, True]


@each_model
def test_what_has_no_meaning_is_refused(model):
    data = schools().assign(wave=lambda data: np.arange(len(data)) % 6)
    with pytest.raises(fr.DataError, match="groups of g cross the clusters"):
        model(data, " + (1 | wave)").fit(cov_type="cluster")
    with pytest.raises(fr.DataError, match="groups of g cross the clusters"):
        model(data).fit(cov_type="CR1", groups="room")
    with pytest.raises(fr.DataError, match="one column of `groups`"):
        model(data).fit(cov_type="CR1", groups=["g", "d"])
    for kind in ("HC1", "HAC", "survey"):
        with pytest.raises(fr.FormregError, match=f"no {kind} covariance. Only whole groups"):
            model(data).fit(cov_type=kind)


def test_groups_of_two_columns_are_no_default_clusters():
    with pytest.raises(fr.FormregError, match="give the clusters as groups="):
        fr.mixedlm("y ~ x + (1 | g:room)", schools()).fit(cov_type="cluster")


def test_cr2_gives_way_where_it_would_lose_its_digits():
    data = schools(8).assign(y=lambda data: data["y"] + 1e3 * np.sin(data["g"]))
    model = fr.mixedlm("y ~ x + d + (1 | g)", data)
    assert model.fit(cov_type="cluster").cov_type == "CR3"
    with pytest.raises(fr.DataError, match="loses its digits"):
        model.fit(cov_type="CR2")
