"""What R has no answer for, against likelihoods and estimators that are written out in full."""

import numpy as np
import pandas as pd
import pytest
from cohorts import INFERT, LUNG, NEW
from numpy.testing import assert_allclose
from scipy import special, stats
from statsmodels.tools.numdiff import approx_fprime, approx_hess

import formreg as fr

TIMES = {
    "weibull": lambda mean, sigma: stats.weibull_min(1 / sigma, scale=np.exp(mean)),
    "exponential": lambda mean, _: stats.expon(scale=np.exp(mean)),
    "lognormal": lambda mean, sigma: stats.lognorm(sigma, scale=np.exp(mean)),
    "loglogistic": lambda mean, sigma: stats.fisk(1 / sigma, scale=np.exp(mean)),
}
DATA = LUNG.assign(x=(LUNG["age"] - 60) / 10, male=1 * (LUNG["sex"] == "male"))
X, MALE, DIED, MONTHS = (DATA[name].to_numpy() for name in ("x", "male", "died", "months"))


def late_entry(times):
    seen = np.where(DIED, times.logpdf(MONTHS), times.logsf(MONTHS))
    return seen - times.logsf(DATA["entry"])


def intervals(times):
    low, high = DATA["low"].fillna(0), DATA["high"].fillna(np.inf)
    exact = low == high
    return np.log(np.where(exact, times.pdf(low.where(exact, 1)), times.sf(low) - times.sf(high)))


def slopes(function, at):
    return approx_fprime(at, function, 1e-5, centered=True)


@pytest.mark.parametrize("dist", TIMES)
@pytest.mark.parametrize(
    ("response", "logs_of"),
    [("Surv(entry, months, died)", late_entry), ("Surv(low, high, type='interval2')", intervals)],
)
def test_survreg_is_at_the_maximum_and_has_its_sandwich(dist, response, logs_of):
    """R's sandwich is no guide: it leaves out the weights, and differs for intervals."""
    model = fr.survreg(f"{response} ~ x", DATA, dist, weights="w")
    fit = model.fit(cov_type="nonrobust")
    best = np.r_[fit.params, np.log(fit.scale)][: 2 if dist == "exponential" else 3]

    def logs(at):
        return DATA["w"].to_numpy() * logs_of(TIMES[dist](at[0] + at[1] * X, np.exp(at[-1])))

    scores, bread = slopes(logs, best), np.linalg.inv(-approx_hess(best, lambda b: logs(b).sum()))
    sums = pd.DataFrame(scores).groupby(DATA["centre"]).sum().to_numpy() @ bread
    assert_allclose(fit.llf, logs(best).sum(), 1e-10)
    assert_allclose(scores.sum(axis=0) @ bread, 0, atol=1e-7)
    assert_allclose(fit.bse, np.sqrt(bread.diagonal()[:2]), 1e-4)
    clustered = model.fit(cov_type="CR1", groups="centre").bse
    assert_allclose(clustered**2, (sums**2).sum(axis=0)[:2], 1e-4)


@pytest.mark.parametrize("dist", ["weibull", "lognormal"])
def test_survreg_with_a_random_term(dist):
    fit = fr.survreg("Surv(months, died) ~ x + (1 | ecog)", DATA, dist).fit(quadrature=25)
    nodes = np.linspace(-7, 7, 141)[:, None]
    members = pd.get_dummies(DATA["ecog"]).to_numpy(float)

    def llf(at):
        times = TIMES[dist](at[0] + at[1] * X + at[3] * nodes, at[2])
        logs = np.where(DIED, times.logpdf(MONTHS), times.logsf(MONTHS)) @ members
        return special.logsumexp(logs + stats.norm.logpdf(nodes) + np.log(0.1), axis=0).sum()

    best = np.r_[fit.params, fit.scale, fit.variance_components["sd"].iloc[0]]
    bread = np.linalg.inv(-approx_hess(best, llf))
    assert_allclose(fit.llf, llf(best), 1e-7)
    assert_allclose(slopes(llf, best) @ bread, 0, atol=1e-4)
    assert_allclose(fit.bse, np.sqrt(bread.diagonal()[:2]), 1e-3)


def test_adjusted_chances_of_survreg():
    fit = fr.survreg("Surv(months, died) ~ x + sex", DATA).fit()
    best = np.r_[fit.params, fit.scale]

    def times(at, male):
        return TIMES["weibull"](at[0] + at[1] * male + at[2] * X, at[3])

    def llf(at):
        own = times(at, MALE)
        return np.where(DIED, own.logpdf(MONTHS), own.logsf(MONTHS)).sum()

    def means(at):
        return np.array([times(at, male).sf(12).mean() for male in (0, 1)])

    gradient, found = slopes(means, best), fit.marginal_predictions("sex", times=12)
    covariance = gradient @ np.linalg.inv(-approx_hess(best, llf)) @ gradient.T
    assert_allclose(found["estimate"], means(best), 1e-8)
    assert_allclose(found["std_error"], np.sqrt(covariance.diagonal()), 1e-4)


def steps(linear, weights, rows, time=12):
    """The events and the total risk at each month up to this time, among some rows."""
    months = np.arange(1, time + 1)[:, None]
    events = (months == MONTHS) @ (weights * DIED * rows)
    return events, (months <= MONTHS) @ (weights * np.exp(linear) * rows)


@pytest.mark.parametrize("stratified", [False, True])
def test_adjusted_risks_by_the_delta_method(stratified):
    """The parameters are the coefficients, and the noise of each of the cumulative hazards."""
    formula = f"Surv(months, died) ~ x + {'strata(sex)' if stratified else 'sex'}"
    fit = fr.coxph(formula, DATA).fit(ties="breslow")
    strata, rank = [MALE == 0, MALE == 1] if stratified else [MALE >= 0], len(fit.params)

    def linear(at, male, x=X):
        return at[rank - 1] * x + (0 if stratified else at[0] * male)

    def risk(at, male, x=X):
        hazards = [np.divide(*steps(linear(at, MALE), 1, rows)).sum() for rows in strata]
        own = (hazards + at[rank:])[male * stratified]
        return -np.expm1(-own * np.exp(linear(at, male, x))).mean()

    def answers(at):
        slope = (risk(at, MALE, X + 1e-3) - risk(at, MALE, X - 1e-3)) / 2e-3
        return np.array([risk(at, 0), risk(at, 1), risk(at, 1) - risk(at, 0), slope])

    best = np.r_[fit.params, np.zeros(len(strata))]
    noise = [(d / s**2).sum() for d, s in (steps(linear(best, MALE), 1, rows) for rows in strata)]
    covariance = np.diag(np.r_[np.zeros(rank), noise])
    covariance[:rank, :rank] = fit.cov_params()
    gradient = slopes(answers, best)
    effects = fit.marginal_effects(times=12, which="risk").sort_values("term")
    found = pd.concat([fit.marginal_predictions("sex", times=12, which="risk"), effects])
    assert_allclose(found["estimate"], answers(best), 1e-6)
    assert_allclose(found["std_error"] ** 2, np.diag(gradient @ covariance @ gradient.T), 1e-5)


@pytest.mark.parametrize("random", [True, False])
def test_a_chance_under_frailties_by_the_delta_method(random):
    """The coefficient and the frailties vary as the penalised likelihood says."""
    fit = fr.coxph("Surv(months, died) ~ x + (1 | sex)", DATA).fit(ties="breslow")
    variance = fit.variance_components["variance"].iloc[0]

    def linear(at):
        return at[0] * X + at[1:3][MALE]

    def penalised(at):
        events, totals = steps(linear(at), 1, 1, time=35)
        return linear(at) @ DIED - events @ np.log(totals) - at[1:] @ at[1:] / variance / 2

    def survival(at):
        hazard = np.divide(*steps(linear(at), 1, 1)).sum() + at[3]
        return np.exp(-hazard * np.exp(at[0] + random * at[2:3]))

    best = np.r_[fit.params, fit.ranef()["sex"]["Intercept"], 0]
    events, totals = steps(linear(best), 1, 1)
    covariance = np.diag([0, 0, 0, (events / totals**2).sum()])
    covariance[:3, :3] = np.linalg.inv(-approx_hess(best[:3], penalised))
    gradient = slopes(survival, best).ravel()
    expected = [survival(best)[0], np.sqrt(gradient @ covariance @ gradient)]
    found = fit.get_prediction({"x": 1, "sex": "male"}, times=12, random=random)
    assert_allclose(found.summary_frame().iloc[0, :2], expected, 1e-4)
    if not random:
        found = fit.marginal_predictions({"x": [1]}, times=12, random="zero")
        assert_allclose(found[["estimate", "std_error"]].iloc[0], expected, 1e-4)


@pytest.mark.parametrize("terms", ["age + sex", "age + strata(sex)", "strata(sex)", "1"])
def test_a_robust_error_of_survival_is_the_influence_of_the_clusters(terms):
    """That is how fast the prediction moves with a cluster's weight."""
    data = DATA.assign(g=DATA["age"] % 5)

    def fitted(stretch, **options):
        weights = data["w"] * (1 + stretch[data["g"]])
        return fr.coxph(f"Surv(entry, months, died) ~ {terms}", data, weights=weights).fit(
            ties="breslow", **options
        )

    def survival(stretch):
        return fitted(stretch, cov_type="nonrobust").predict(NEW, times=12).to_numpy().ravel()

    influence = approx_fprime(np.zeros(5), survival, 1e-3, centered=True)
    found = fitted(np.zeros(5), cov_type="CR1", groups="g").get_prediction(NEW, times=12)
    assert_allclose(found.se.to_numpy().ravel() ** 2, (influence**2).sum(axis=1), 1e-4)


def test_the_sandwich_of_matched_sets_is_their_influence():
    data = INFERT.assign(g=INFERT["pooled"] % 5, w=1 + INFERT["pooled"] % 3)

    def fitted(stretch):
        formula, weights = "case ~ spontaneous + induced + strata(pooled)", 1 + stretch[data["g"]]
        return fr.clogit(formula, data, weights=data["w"] * weights).fit(cov_type="CR1", groups="g")

    influence = approx_fprime(np.zeros(5), lambda s: fitted(s).params.values, 1e-3, centered=True)
    assert_allclose(fitted(np.zeros(5)).bse ** 2, (influence**2).sum(axis=1), 1e-4)


def test_a_set_too_large_for_its_sum_to_be_held():
    """With one 0/1 column, the number of exposed cases is Fisher's hypergeometric."""
    table = {"case": [1, 1, 0, 0], "x": [1, 0, 1, 0], "n": [500, 300, 450, 750], "set": 1}
    fit = fr.clogit("case ~ x + strata(set)", pd.DataFrame(table), freq_weights="n").fit()
    exposed = np.arange(801)
    chances = special.softmax(
        stats.hypergeom.logpmf(exposed, 2000, 950, 800) + exposed * fit.params["x"]
    )
    assert_allclose(chances @ exposed, 500, 1e-9)
    assert_allclose(fit.bse["x"] ** -2, chances @ (exposed - 500) ** 2, 1e-7)
    assert_allclose(fit.llnull, -special.gammaln([2001, 801, 1201]) @ [1, -1, -1], 1e-10)
