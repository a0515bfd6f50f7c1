"""How often each default rejects a true hypothesis at the 5% level, beside the usual method.

    python benchmarks/levels.py [--samples 1000] [NAME ...]

A test that is withheld, as NaN or by a refusal, rejects nothing. Every sample has its own seed.
A rate within two standard errors of the limit is measured on five times as many samples.
The bands of weak curves are known to miss more often than the limit, and are only reported.
"""

from __future__ import annotations

import argparse
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import level_samples as samples
import numpy as np
import pandas as pd
from scipy.special import expit
from threadpoolctl import threadpool_limits

import formreg as fr

MOST_RATE = 0.08

Test = Callable[[Any], float]  # 1 if a model's test rejects, 0 if not, and NaN if it is withheld


@dataclass(frozen=True)
class Situation:
    """A sample in which the hypothesis is true, a model of it, and two ways to test it."""

    title: str
    sample: Callable[[np.random.Generator], pd.DataFrame]
    model: Callable[[pd.DataFrame], Any]
    default: Test
    usual: Test | None = None
    limited: bool = True  # if not, the rate is known to be high, and is only reported


def misses(low: float, high: float, truth: float) -> float:
    return np.nan if np.isnan([low, high]).any() else float(not low <= truth <= high)


def rejects(p_value: float) -> float:
    return np.nan if np.isnan(p_value) else float(p_value < 0.05)


def interval(term: str, truth: float = 0.0, **options: Any) -> Test:
    """Whether the interval of this term leaves out the truth."""

    def test(model: Any) -> float:
        row = model.fit(**options).tidy().set_index("term").loc[term]
        return misses(row["conf_low"], row["conf_high"], truth)

    return test


def of_leads(**options: Any) -> Test:
    leads = [f"t::{time}:treated" for time in range(7)]
    return lambda model: rejects(model.fit(**options).wald_test(leads).pvalue)


def resampled(method: str | None = None, **options: Any) -> Test:
    def test(model: Any) -> float:
        drawn = model.fit(**options).bootstrap(reps=199)
        return misses(*drawn.conf_int(method=method).loc["x"], 0.0)

    return test


def mean_count(**options: Any) -> Test:
    """The population's mean count is exp(½), since the groups' effects are standard normal."""

    def test(model: Any) -> float:
        row = model.fit().marginal_predictions("x", **options).iloc[0]
        return misses(row["conf_low"], row["conf_high"], np.exp(0.5))

    return test


def risk_difference(model: Any) -> float:
    row = model.fit().marginal_effects(times=1, which="risk").set_index("term").loc["C(d)[T.1]"]
    return misses(row["conf_low"], row["conf_high"], 0.0)


def chance(truth: float, **options: Any) -> Test:
    """Whether the interval at time 1, of a row whose `z` is zero, leaves out the truth."""

    def test(model: Any) -> float:
        found = model.fit(**options).get_prediction({"z": 0}, times=1).summary_frame()
        return misses(*found.iloc[0, -2:], truth)

    return test


def firth_table(model: Any) -> float:
    cells = model.fit(method="firth").summary().tables[1].data[-1]
    return misses(float(cells[-2]), float(cells[-1]), 0.0)


def model(function: Callable[..., Any], formula: str, *more: Any, **options: Any) -> Any:
    return lambda data: function(formula, data, *more, **options)


CLUSTER, CR1 = ({"cov_type": kind, "groups": "g"} for kind in ("cluster", "CR1"))
CLASSICAL, PEARSON, HC1 = ({"cov_type": kind} for kind in ("nonrobust", "pearson", "HC1"))


def clustered(title: str, sample: Any, fitted: Any, term: str = "d", **options: Any) -> Situation:
    tests = (interval(term, **kind | options) for kind in (CLUSTER, CR1))
    return Situation(title, sample, fitted, *tests)


def against(title: str, sample: Any, fitted: Any, usual: Any, truth: float = 0.0) -> Situation:
    """The default for the slope of x, against a fit with the options `usual`."""
    return Situation(title, sample, fitted, interval("x", truth), interval("x", truth, **usual))


def by_groups(title: str, fitted: Any, units: int) -> Situation:
    """Clustered errors against the model's own, where the slopes vary between the groups."""
    sample = partial(samples.unmodelled_slopes, units=units)
    usual = interval("x", cov_type="nonrobust")
    return Situation(title, sample, fitted, interval("x", **CLUSTER), usual)


def leads(treated: int) -> Situation:
    return Situation(
        f"7 leads, {treated} of 50 clusters treated",
        partial(samples.panel, treated=treated, periods=12),
        model(fr.feols, "y ~ i(t, treated, ref=7) | g + t"),
        of_leads(**CLUSTER),
        of_leads(**CR1),
    )


def short_levels(length: int, levels: int, **options: Any) -> Situation:
    """The default is the conditional likelihood, which `options` may change."""
    named = "".join(f", `{name}={value!r}`" for name, value in options.items()).replace("'", '"')
    return Situation(
        f"Binomial `feglm`, {levels} levels of {length} rows{named}",
        partial(samples.short_levels, length=length, levels=levels),
        model(fr.feglm, "y ~ x | g", "binomial"),
        interval("x", 1.0, **options),
        interval("x", 1.0, **options | {"bias_correction": False}),
    )


def recurrent(subjects: int) -> Situation:
    return clustered(
        f"`coxph`, recurrent events in {subjects} subjects",
        partial(samples.recurrences, subjects=subjects),
        model(fr.coxph, "Surv(start, stop, event) ~ d"),
    )


def clustered_survival(clusters: int) -> Situation:
    return Situation(
        f"A chance of survival from `coxph`, {clusters} clusters",
        partial(samples.cohort, clusters=clusters, size=8),
        model(fr.coxph, "Surv(time, event) ~ z"),
        chance(np.exp(-1), **CLUSTER),
        chance(np.exp(-1)),
    )


def weak(title: str, formula: str, **design: Any) -> Situation:
    sample = partial(samples.instruments, **design)
    return against(title, sample, model(fr.feols, formula), {"weak": "wald"})


def of_smooth(**options: Any) -> Test:
    """Wood's test of the last smooth."""
    return lambda model: rejects(model.fit(**options).smooths["p_value"].iloc[-1])


def noise(title: str, rows: int, function: Any, formula: str) -> Situation:
    """The smooth of `x` has no effect, beside a true one of `u`."""
    sample = partial(samples.curved, rows=rows)
    return Situation(f"A smooth of noise, {title}", sample, model(function, formula), of_smooth())


def noise_in_clusters(clusters: int) -> Situation:
    return Situation(
        f"A smooth of noise, {clusters} clusters",
        partial(samples.curved_clusters, clusters=clusters),
        model(fr.ols, "y ~ s(x)"),
        of_smooth(**CLUSTER),
        of_smooth(),
    )


def band(
    title: str, rows: int, function: Any, response: str, mean: Any, weak: bool = False
) -> Situation:
    """The band is judged at one random point of each sample, and so across the whole curve.

    A `weak` curve has half the bend. It is sometimes fitted as a line, and the band then covers
    too little, as mgcv's does.
    """

    def test(data: pd.DataFrame) -> float:
        found = function(f"{response} ~ s(u)", data).fit().get_prediction(data[:1]).conf_int()
        return misses(*np.ravel(found), mean(data["signal"][0]))

    sample = partial(samples.curved, rows=rows, bend=1.0 if weak else 2.0)
    title = f"The band of a {'weakly' if weak else 'clearly'} curved smooth, {title}"
    return Situation(title, sample, pd.DataFrame, test, limited=not weak)


def straight(title: str, rows: int, function: Any, response: str) -> Situation:
    def test(data: pd.DataFrame) -> float:
        fits = (function(f"{response} ~ {term}", data).fit() for term in ("u", "s(u)"))
        return rejects(fr.anova_lm(*fits).iloc[-1, -1])

    sample = partial(samples.curved, rows=rows, bend=0.0)
    return Situation(f"`anova_lm` of a line against a smooth, {title}", sample, pd.DataFrame, test)


def repeated(subjects: int, joint: bool = False, df: str | None = None) -> Situation:
    """The arms' difference at the last visit, or the test of the arms by the visits."""

    def test(df: str | None, model: Any) -> float:
        fit, last = model.fit(df=df), "d + d:C(t)[T.3] = 0"
        return rejects(fit.anova().loc["d:C(t)", "PR(>F)"] if joint else fit.t_test(last).pvalue)

    what = "arm by visit" if joint else "the last visit"
    return Situation(
        f"`gls`, {subjects} subjects with dropout, {what}" + f', `df="{df}"`' * bool(df),
        partial(samples.visits, subjects=subjects),
        model(fr.gls, "y ~ baseline + d * C(t)", groups="g", time="t"),
        partial(test, df),
        partial(test, "satterthwaite") if joint and not df else None,
    )


def covariances(subjects: int) -> Situation:
    """The true covariance of the visits against an unstructured one."""

    def test(data: pd.DataFrame) -> float:
        options = {"groups": "g", "time": "t", "variances": "by_time"}
        fits = (
            fr.gls("y ~ baseline + d * C(t)", data, correlation=name, **options).fit()
            for name in ("toeplitz", "unstructured")
        )
        return rejects(fr.anova_lm(*fits)["PR(>chi2)"][1])

    sample = partial(samples.visits, subjects=subjects)
    title = f"`anova_lm` of two `gls` covariances, {subjects} subjects with dropout"
    return Situation(title, sample, pd.DataFrame, test)


def equations(clusters: int) -> Situation:
    return clustered(
        f"Binomial `gee`, {clusters} uneven groups",
        partial(samples.trial, clusters=clusters, unevenness=0.5),
        model(fr.gee, "I(y > 0) ~ d + x", "binomial", groups="g", correlation="exchangeable"),
    )


DID, TRIAL = model(fr.feols, "y ~ d | g + t"), "y ~ d + x"
POISSON, MEDIAN = model(fr.poisson, "y ~ x"), {"vcov": "robust"}


def with_gaps(name: str, response: str, left: str, test: Test, **options: Any) -> Situation:
    """A slope from ten imputations, beside that from the complete cases, which is biased."""
    build = model(getattr(fr, name), f"{left} ~ x + z + d")
    return Situation(
        f"`{name}` on imputed data, beside complete cases",
        partial(samples.incomplete, response=response),
        lambda data: data,
        lambda data: test(build(fr.impute(data, 10, iterations=5, **options))),
        lambda data: test(build(data)),
    )


BANDS = {
    "band": ("100 rows", 100, fr.ols, "y", lambda signal: signal),
    "band-binary": ("`logit`, 300 rows", 300, fr.logit, "success", lambda s: expit(s - 0.5)),
    "band-counts": ("`poisson`", 200, fr.poisson, "count", lambda s: np.exp(s / 2)),
}
SITUATIONS = {
    "balanced": clustered("25 of 50 clusters treated", partial(samples.panel, treated=25), DID),
    "ten-treated": clustered("10 of 50 clusters treated", partial(samples.panel, treated=10), DID),
    "two-treated": clustered("2 of 50 clusters treated", partial(samples.panel, treated=2), DID),
    "one-treated": clustered("1 of 50 clusters treated", partial(samples.panel, treated=1), DID),
    "uneven": clustered(
        "20 very uneven clusters",
        partial(samples.trial, clusters=20, unevenness=1.2),
        model(fr.ols, TRIAL),
    ),
    "logit-clusters": clustered(
        "`logit`, 8 clusters",
        partial(samples.trial, clusters=8),
        model(fr.logit, "I(y > 0) ~ d + x"),
    ),
    "ordinal-clusters": clustered(
        "`ordinal`, 8 clusters",
        partial(samples.trial, clusters=8),
        model(fr.ordinal, "grade ~ d + x"),
    ),
    "two-way": clustered(
        "Two-way clusters, 3 of 50 treated",
        partial(samples.panel, treated=3, periods=20),
        DID,
        groups=["g", "t"],
    ),
    "leads": leads(5),
    "more-leads": leads(15),
    "one-row": Situation(
        "HC1, a dummy for one row",
        samples.one_row,
        model(fr.ols, "y ~ x"),
        interval("x", cov_type="HC1"),
    ),
    "counts": against("Overdispersed counts", samples.counts, POISSON, CLASSICAL),
    "trials": against(
        "Overdispersed trials", samples.trials, model(fr.logit, "cbind(y, 20 - y) ~ x"), CLASSICAL
    ),
    "absorbed-counts": against(
        "Overdispersed counts in `feglm`",
        samples.counts,
        model(fr.feglm, "y ~ x | g", "poisson"),
        CLASSICAL,
    ),
    "mixed-counts": against(
        "Overdispersed counts in `mixedglm`",
        samples.counts,
        model(fr.mixedglm, "y ~ x + (1 | g)", "poisson"),
        CLASSICAL,
    ),
    "uneven-exposures": against(
        "Overdispersed counts over uneven exposures, against Pearson's",
        samples.uneven_exposures,
        model(fr.poisson, "y ~ x", exposure="time"),
        PEARSON,
    ),
    "absorbed-exposures": against(
        "The same in `feglm`",
        samples.uneven_exposures,
        model(fr.feglm, "y ~ x | g", "poisson", exposure="time"),
        PEARSON,
    ),
    "uneven-trials": against(
        "Overdispersed successes in 2 to 200 trials, against Pearson's",
        samples.uneven_trials,
        model(fr.logit, "cbind(y, n - y) ~ x"),
        PEARSON,
    ),
    "events": against(
        "0/1 events over an exposure",
        samples.lifetimes,
        model(fr.poisson, "y ~ x", exposure="time"),
        CLASSICAL,
    ),
    "fractional-weights": against(
        "Sampling weights in `logit`",
        samples.weighted,
        model(fr.logit, "I(y > 0) ~ x", weights="w"),
        CLASSICAL,
    ),
    "whole-weights": against(
        "The same weights, rounded",
        samples.weighted,
        model(fr.logit, "I(y > 0) ~ x", weights="whole"),
        CLASSICAL,
    ),
    "weighted-counts": against(
        "Rounded sampling weights in `poisson`",
        samples.weighted,
        model(fr.poisson, "count ~ x", weights="whole"),
        CLASSICAL,
    ),
    "weighted-negative": against(
        "Whole sampling weights in `negativebinomial`",
        samples.surveyed_counts,
        model(fr.negativebinomial, "y ~ x", weights="large"),
        CLASSICAL,
    ),
    "small-weights": against(
        "Weights of 1 to 5 in a negative binomial `glm`",
        samples.surveyed_counts,
        model(fr.glm, "y ~ x", "negative_binomial", weights="small"),
        CLASSICAL,
    ),
    "weighted-quasi": against(
        "Sampling weights in a quasi-Poisson `glm`",
        samples.surveyed_counts,
        model(fr.glm, "count ~ x", "quasipoisson", weights="w"),
        CLASSICAL,
    ),
    "weighted-trials": against(
        "Whole sampling weights beside `cbind`",
        samples.surveyed_counts,
        model(fr.logit, "cbind(event, 1 - event) ~ x", weights="whole"),
        CLASSICAL,
    ),
    "small-level": against(
        "Sampling weights and a dummy for 4 rows, against HC1",
        samples.small_level,
        model(fr.poisson, "y ~ x", weights="w"),
        HC1,
    ),
    "proportions": against(
        "Proportions with no trials", samples.trials, model(fr.logit, "I(y / 20) ~ x"), CLASSICAL
    ),
    "quantile-spread": against(
        "`quantreg`, unequal spread", samples.unequal_spread, model(fr.quantreg, "y ~ x"), MEDIAN
    ),
    "quantile-weights": against(
        "`quantreg`, weights", samples.weighted, model(fr.quantreg, "y ~ x", weights="w"), MEDIAN
    ),
    "quantile-tail": Situation(
        "`quantreg` at 0.95, 6 predictors and 200 rows",
        samples.unrelated,
        model(fr.quantreg, "y ~ ."),
        interval("x", q=0.95),
        interval("x", q=0.95, vcov="nid"),
    ),
    "quantile-rare": against(
        "`quantreg`, a dummy for 6 of 300 rows",
        partial(samples.rare_dummy, rows=6),
        model(fr.quantreg, "y ~ x"),
        {"vcov": "nid"},
    ),
    "quantile-clusters": by_groups(
        "`quantreg`, 12 clusters whose slopes vary", model(fr.quantreg, "y ~ x"), 12
    ),
    "rlm-clusters": by_groups("`rlm`, 12 clusters whose slopes vary", model(fr.rlm, "y ~ x"), 12),
    "mixedlm-clusters": by_groups(
        "`mixedlm` without its random slope, 12 clusters", model(fr.mixedlm, "y ~ x + (1 | g)"), 12
    ),
    "mixedglm-clusters": by_groups(
        "`mixedglm` without its random slope, 12 clusters",
        model(fr.mixedglm, "I(count > 0) ~ x + (1 | g)"),
        12,
    ),
    "levels-2": short_levels(2, 400),
    "levels-4": short_levels(4, 200),
    "levels-8": short_levels(8, 100),
    "levels-clustered": short_levels(4, 40, cov_type="cluster", groups="g"),
    "levels-corrected": short_levels(8, 100, bias_correction=True),
    "levels-20": short_levels(20, 200),
    "six-groups": against(
        "`mixedglm`, 6 groups",
        samples.few_groups,
        model(fr.mixedglm, "y ~ x + (1 | g)", "poisson"),
        {"use_t": False},
    ),
    "zero-inflated": Situation(
        "A zero-inflated negative binomial, 150 rows",
        samples.extra_zeros,
        model(fr.glm, "y ~ x", "negative_binomial", zero="~ x"),
        interval("x"),
    ),
    "beta": Situation(
        "A beta, 60 rows", samples.shares, model(fr.glm, "y ~ x", "beta"), interval("x")
    ),
    "tobit": Situation(
        "`tobit`, 80 rows, half of them censored",
        samples.censored,
        model(fr.tobit, "y ~ x"),
        interval("x", 1.0),
    ),
    "mixed-ordinal": against(
        "`ordinal` with a random term, 20 groups",
        samples.ratings,
        model(fr.ordinal, "y ~ x + (1 | g)"),
        {"use_t": False},
    ),
    "recurrent-20": recurrent(20),
    "recurrent-100": recurrent(100),
    "risk-difference": Situation(
        "An adjusted risk difference from `coxph`, 150 rows",
        samples.cohort,
        model(fr.coxph, "Surv(time, event) ~ C(d) + z"),
        risk_difference,
    ),
    "survival-20": clustered_survival(20),
    "survival-60": clustered_survival(60),
    "survival-weights": Situation(
        "A chance of survival from `coxph`, sampling weights",
        samples.cohort,
        model(fr.coxph, "Surv(time, event) ~ z", weights="w"),
        chance(np.exp(-1)),
        chance(np.exp(-1), **CLASSICAL),
    ),
    "hazard-weights": Situation(
        "A coefficient of `coxph`, sampling weights",
        samples.cohort,
        model(fr.coxph, "Surv(time, event) ~ d + z", weights="w"),
        interval("z", 0.5),
        interval("z", 0.5, **CLASSICAL),
    ),
    "fine-gray": Situation(
        "`finegray`, 150 rows",
        samples.cohort,
        model(fr.finegray, "Surv(time, cause) ~ I(g % 2) + z", event=1, censored=0),
        interval("I(g % 2)"),
    ),
    "incidence": Situation(
        "A cumulative incidence from `finegray`, 150 rows",
        partial(samples.cohort, effect=0.0),
        model(fr.finegray, "Surv(time, cause) ~ z", event=1, censored=0),
        chance(0.6 * (1 - np.exp(-1))),
    ),
    "matched-weights": against(
        "`clogit`, 40 sets with sampling weights",
        samples.matched_sets,
        model(fr.clogit, "case ~ x + strata(g)", weights="w"),
        {"cov_type": "CR1"},
    ),
    "smooth": noise("100 rows", 100, fr.ols, "y ~ s(u) + s(x)"),
    "smooth-binary": noise("`logit`, 300 rows", 300, fr.logit, "success ~ s(u) + s(x)"),
    "smooth-counts": noise("`poisson`", 200, fr.poisson, "count ~ s(u) + s(x)"),
    "smooth-spread": noise("overdispersed counts", 200, fr.poisson, "spread ~ s(u) + s(x)"),
    "smooth-ordinal": noise("`ordinal`", 200, fr.ordinal, "grade ~ s(x)"),
    "smooth-cox": noise("`coxph`", 200, fr.coxph, "Surv(time, event) ~ s(x)"),
    "smooth-mixed": noise("`mixedlm`", 200, fr.mixedlm, "grouped ~ s(x) + (1 | g)"),
    "smooth-cyclic": noise("cyclic", 100, fr.ols, "y ~ s(u) + s(x, bs='cc', bounds=(0, 1))"),
    "smooth-surface": noise("a surface", 200, fr.ols, "y ~ s(u) + s(x, z)"),
    "smooth-beside": noise("a surface beside `s(u)`", 200, fr.ols, "y ~ s(u) + s(u, x)"),
    "smooth-by": noise("by level beside `s(u)`", 200, fr.ols, "y ~ s(u) + s(u, by=g > 9)"),
    "smooth-10": noise_in_clusters(10),
    "smooth-50": noise_in_clusters(50),
    "smooth-overall": Situation(
        "The F test of three smooths of noise",
        partial(samples.curved, rows=100),
        model(fr.ols, "I(y - signal) ~ s(u) + s(x) + s(z)"),
        lambda model: rejects(model.fit().f_pvalue),
    ),
    "straight": straight("100 rows", 100, fr.ols, "y"),
    "straight-binary": straight("`logit`, 300 rows", 300, fr.logit, "success"),
    **{name: band(*own) for name, own in BANDS.items()},
    **{f"{name}-weak": band(*own, weak=True) for name, own in BANDS.items()},
    "visits-20": repeated(20),
    "visits-60": repeated(60),
    "visits-joint-20": repeated(20, joint=True),
    "visits-joint-60": repeated(60, joint=True),
    "visits-covariance-20": covariances(20),
    "widened-20": repeated(20, df="kenward-roger"),
    "widened-joint-20": repeated(20, joint=True, df="kenward-roger"),
    "widened-mixed": Situation(
        '`mixedlm`, 12 subjects with dropout and slopes, `df="kenward-roger"`',
        partial(samples.visits, subjects=12),
        model(fr.mixedlm, "y ~ baseline + d * t + (t | g)"),
        interval("d:t", df="kenward-roger"),
    ),
    "gee-10": equations(10),
    "gee-20": equations(20),
    "gee-50": equations(50),
    "imputed-linear": with_gaps("ols", "number", "y", interval("x", 0.5)),
    "imputed-logistic": with_gaps("logit", "event", "y", interval("z", 0.3)),
    "imputed-cox": with_gaps(
        "coxph", "time", "Surv(time, event)", interval("z", 0.3), outcome="Surv(time, event)"
    ),
    "imputed-visits": Situation(
        "`gls` on imputed visits, a third of the last missed",
        samples.dropouts,
        lambda data: fr.gls(
            "y ~ baseline + arm * C(visit)",
            fr.impute(data, 5, groups="g", iterations=2),
            groups="g",
            time="visit",
        ),
        interval("arm:C(visit)[T.3]", 0.9),
    ),
    "weak": weak("10 irrelevant instruments", "y ~ 1 | x ~ C(judge)", strength=0.0),
    "rather-weak": weak("One instrument, with an F near 5", "y ~ 1 | x ~ z", strength=0.13),
    "unidentified": weak(
        "Instruments that move two variables alike", "y ~ 1 | x + twin ~ z + u", strength=1.0
    ),
    "population": Situation(
        "A `mixedglm`'s mean prediction",
        samples.many_groups,
        model(fr.mixedglm, "y ~ C(x) + (1 | g)", "poisson"),
        mean_count(),
        mean_count(random="zero"),
    ),
    "bootstrap-clusters": Situation(
        "`bootstrap` of 8 clusters",
        partial(samples.varying_slopes, units=8),
        model(fr.ols, "y ~ x"),
        resampled(**CR1),
        resampled("percentile", **CR1),
    ),
    "bootstrap-survey": Situation(
        "`bootstrap` of a survey, 2 units in each of 10 strata",
        partial(samples.varying_slopes, units=20),
        model(fr.ols, "y ~ x", weights="w"),
        resampled(cov_type="survey", groups="unit", cov_kwds={"strata": "stratum"}),
    ),
    "firth": Situation(
        "A Firth fit's table, with about 5 events",
        samples.rare_events,
        model(fr.logit, "y ~ x"),
        firth_table,
        interval("x", method="firth"),
    ),
    "unconverged": Situation(
        "A `logit` stopped after one step",
        partial(samples.short_levels, length=200, levels=1),
        model(fr.logit, "y ~ x"),
        interval("x", 1.0, maxiter=1),
    ),
}


def outcomes(name: str, seed: int, usual: bool = True) -> tuple[float, float]:
    """Whether the default and the usual test reject in one sample."""
    situation = SITUATIONS[name]

    def outcome(test: Test | None) -> float:
        try:
            return test(situation.model(data)) if test else np.nan
        except fr.FormregError:
            return np.nan

    data = situation.sample(np.random.default_rng(seed))
    with warnings.catch_warnings(action="ignore", category=fr.FormregWarning):
        return outcome(situation.default), outcome(situation.usual if usual else None)


def measured(pool: ProcessPoolExecutor, name: str, count: int) -> np.ndarray:
    """The `outcomes` of each sample. A rate too near the limit to call gets more samples."""
    runs = list(pool.map(partial(outcomes, name), range(count), chunksize=25))
    rate = np.mean([default == 1 for default, _ in runs])
    if abs(rate - MOST_RATE) < 2 * np.sqrt(MOST_RATE * (1 - MOST_RATE) / count):
        runs += pool.map(partial(outcomes, name), range(count, 5 * count), chunksize=25)
    return np.array(runs).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(SITUATIONS))
    parser.add_argument("--samples", type=int, default=1000)
    arguments, failed = parser.parse_args(), []
    print("| Situation | Usual method | Default | Withheld |\n|---|--:|--:|--:|")
    with ProcessPoolExecutor(initializer=threadpool_limits, initargs=(1,)) as pool:
        for name in arguments.names or SITUATIONS:
            default, usual = measured(pool, name, arguments.samples)
            rate, withheld = np.mean(default == 1), np.isnan(default).mean()
            before = "" if np.isnan(usual).all() else f"{np.mean(usual == 1):.1%}"
            print(
                f"| {SITUATIONS[name].title} | {before} | {rate:.1%} | {withheld:.0%} |", flush=True
            )
            failed += [name] * int(rate > MOST_RATE and SITUATIONS[name].limited)
    if failed:
        raise SystemExit(f"Over {MOST_RATE:.0%}: {', '.join(failed)}")


if __name__ == "__main__":
    main()
