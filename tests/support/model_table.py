"""The models that the contract tests and the stored model files cover. A new model adds a row."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import pandas as pd
import patsy
import peers
import pytest
import r_peers
import statsmodels.api as sm
import written_out
from scipy import special, stats

import formreg as fr

TERMS = "center(x) + bs(u, df=4, lower_bound=0, upper_bound=1) + C(g, Sum) + flag"
CLASSES = {
    "answer": ("no", "yes"),
    "colour": ("blue", "green", "red"),
    "rating": ("low", "mid", "top"),
    "review": ("low", "mid", "top"),
}


def rows(count=300, seed=0):
    """Seeded rows under an unsorted index, with a response for each kind of model."""
    random = np.random.default_rng(seed)
    x, u = random.normal(50, 10, count), random.uniform(0, 1, count)
    g, flag = random.choice(["a", "b", "c"], count), random.uniform(size=count) < 0.4
    signal = (x - 50) / 10 + np.sin(3 * u) + 0.5 * (g == "b") - flag
    scores = np.outer(signal, [0, 1, -0.7]) + random.gumbel(size=(count, 3))
    columns = {
        "x": x,
        "u": u,
        "g": g,
        "flag": flag,
        "w": random.uniform(0.5, 2, count),
        "copies": random.integers(1, 4, count),
        "amount": signal + random.normal(size=count),
        "answer": np.where(signal > random.logistic(size=count), "yes", "no"),
        "colour": np.array(["blue", "green", "red"])[scores.argmax(axis=1)],
    }
    index = random.permutation(count) + 1000
    columns["count"] = random.poisson(np.exp(0.5 + 0.3 * signal))
    columns["cost"] = random.gamma(4, 1 / (8 - signal))
    columns["claims"] = random.poisson(random.gamma(2, np.exp(0.3 * signal)))
    grades = np.digitize(signal + random.logistic(size=count), [-0.3, 1.3])
    columns["rating"] = np.array(CLASSES["rating"])[grades]
    columns["plant"] = random.choice(["east", "north", "south", "west"], count)
    columns["near"], columns["far"], noise = random.normal(size=(3, count))
    columns["dose"] = columns["near"] + 0.5 * columns["far"] + 0.3 * columns["amount"] + noise
    surplus = columns["amount"] - signal + np.log1p(columns["claims"]) + random.normal(0, 2, count)
    columns["ward"] = np.array([*"ABCDEFGHIJ"])[np.digitize(surplus, np.linspace(-2, 4, 9))]
    columns["share"] = random.beta(8 * special.expit(signal / 2), 8 * special.expit(-signal / 2))
    columns["heavy"] = signal + random.standard_t(3, count)
    columns["paid"] = columns["amount"].clip(0)
    caught = random.poisson(random.gamma(3, np.exp(0.6 + 0.3 * signal)))
    columns["caught"] = caught * (random.logistic(size=count) > flag - 1)
    # Ratings that differ by ward, which is itself made from the other responses.
    lift = (np.digitize(surplus, np.linspace(-2, 4, 9)) - 4.5) / 3
    grades = np.digitize(signal + lift + random.logistic(size=count), [-0.3, 1.3])
    columns["review"] = np.array(CLASSES["rating"])[grades]
    return pd.DataFrame(columns, index)


@dataclass(frozen=True)
class Case:
    """A model, its response in `rows`, and how to reach its answers without formreg.

    `mean` turns a (rows, outputs) linear predictor into predictions, given any cutpoints.
    `density(y, mean, scale)` is the log-density, and a negative binomial's scale is its alpha.
    `traits` say which members the result must have: see contract/test_members.py. A case that is
    "absorbed" absorbs the plant, one that is "instrumented" has the dose as endogenous, and one
    that is "mixed" has a random intercept for each ward. One that is "written" out has `further`
    parameters, of which those with no name are not reported. Its `mean` takes them too, and its
    `density` is as in written_out.py.
    """

    name: str
    model: Callable
    response: str
    peer: Callable
    mean: Callable
    density: Callable
    traits: str
    options: dict = field(default_factory=dict)
    fit_options: dict = field(default_factory=dict)
    further: tuple = ()

    @property
    def classes(self):
        return CLASSES.get(self.response, ())

    @property
    def inferential(self):
        return self.has("errors")

    @property
    def takes_chunks(self):
        return self.name == "mixedlm" or not self.has("mixed")

    @property
    def own_route(self):
        """Whether it runs code that no other case does, apart from its family's formulas."""
        return self.name not in SLOW

    def has(self, trait):
        own = {"all", *self.traits.split(), "classes" if self.classes else "numbers"}
        implied = {
            "distribution": "errors" in own and not own & {"quasi", "wald", "instrumented"},
            "ungrouped": not own & {"mixed", "absorbed"},
            "effect": "errors" in own and "instrumented" not in own and self.response != "colour",
            "means": "numbers" in own and "wald" not in own,
        }
        return implied.get(trait, trait in own)

    def names(self, columns):
        """The labels of `params`, for a design with these columns."""
        if self.has("cutpoints"):
            return [*columns[1:], *map("|".join, pairwise(self.classes))]
        return [*columns, *["alpha"] * self.has("alpha"), *filter(None, self.further)]

    def formula(self, terms=TERMS):
        bars = " | plant" * self.has("absorbed") + " | dose ~ near + far" * self.has("instrumented")
        return f"{self.response} ~ {terms}{bars}" + " + (1 | ward)" * self.has("mixed")

    def design(self, data):
        """patsy's design, with any dummies written out, and the places of the reported columns."""
        terms = TERMS + " + plant" * self.has("absorbed") + " + dose" * self.has("instrumented")
        design = patsy.dmatrix(terms, data, return_type="dataframe")
        hidden = design.columns.str.match("Intercept|plant") & self.has("absorbed")
        return design, np.flatnonzero(~hidden)

    def build(self, data, terms=TERMS, **options):
        return self.model(self.formula(terms), data, **self.options | options)

    def fit(self, data, terms=TERMS, **options):
        return self.build(data, terms, **options).fit(**self.fit_options)


def glm_case(family, response, peer_family, density, *, scaled=False, traits="", **options):
    """A family of `glm`, given statsmodels' family and the log-density at (y, mean, scale)."""
    peer, inverse = peers.glm(peer_family, scaled), peer_family.link.inverse
    traits += f" {DEVIANCE} glm" + " scaled" * scaled
    traits += " odds" * isinstance(peer_family, sm.families.Binomial)
    options |= {"family": family}
    return Case(family, fr.glm, response, peer, inverse, density, traits, options)


def written_case(name, model, response, density, mean, start, traits="", **options):
    """A model with a full likelihood. `start` has a value for each further parameter's name."""
    mixed = {"cov_type": "nonrobust", "use_t": False} if "mixed" in traits else {}
    traits += " errors offset written" + " likelihood history" * (not mixed)
    peer = written_out.peer_of(density, list(start.values()))
    return Case(name, model, response, peer, mean, density, traits, options, mixed, tuple(start))


def softmax(linear):
    """With a column fewer than there are colours, the first is the base."""
    return special.softmax(np.c_[np.zeros((len(linear), 3 - linear.shape[1])), linear], axis=1)


def normal(y, mean, scale):
    return stats.norm.logpdf(y, mean, np.sqrt(scale))


def categorical(y, mean, scale):
    return np.log(np.where(y, mean, 1 - mean) if mean.ndim == 1 else mean[np.arange(len(y)), y])


def no_density(y, mean, scale):
    return np.full(len(y), np.nan)


def poisson(y, mean, scale):
    return stats.poisson.logpmf(y, mean)


def negative_binomial(y, mean, alpha):
    return stats.nbinom.logpmf(y, 1 / alpha, 1 / (1 + alpha * mean))


def gamma(y, mean, scale):
    return stats.gamma.logpdf(y, 1 / scale, scale=mean * scale)


def inverse_gaussian(y, mean, scale):
    return stats.invgauss.logpdf(y, mean * scale, scale=1 / scale)


def tweedie(y, mean, scale, power=1.5, most=200):
    """The sum of a Poisson number of gamma amounts, taken over each number up to `most`."""
    number, rate = np.arange(1, most)[:, None], mean ** (2 - power) / (scale * (2 - power))
    shape, size = (2 - power) / (power - 1), scale * (power - 1) * mean ** (power - 1)
    amounts = stats.gamma.logpdf(np.where(y > 0, y, 1), number * shape, scale=size)
    return np.where(
        y > 0, special.logsumexp(stats.poisson.logpmf(number, rate) + amounts, 0), -rate
    )


def proportional_odds(linear, *cutpoints):
    return np.diff(special.expit(np.array(cutpoints) - linear[:, None]), prepend=0, append=1)


NUMBERS, SCORES = (np.positive, normal), (np.positive, no_density)
EVENT, COLOURS = (special.expit, categorical), (softmax, categorical)
LOGISTIC = "errors likelihood history odds"
SQUARES = "errors offset scaled squares"
DEVIANCE = "errors offset likelihood history deviance"
ALPHA = {"alpha": 0.01}
# Grouping by x gives repeated rows the folds that their frequency weights do.
SEARCH = {"alphas": [0.3, 0.03, 0.003], "cv": 3, "groups": "x"}
BINOMIAL, MULTINOMIAL = {"family": "binomial"}, {"family": "multinomial"}
SPREAD, ZEROS = {"dispersion.Intercept": 0.0}, {"zero.Intercept": -1.0, "zero.flag[T.True]": 0.0}

# fmt: off
CASES = [
    Case("ols", fr.ols, "amount", peers.ols, *NUMBERS, SQUARES),
    Case("logit", fr.logit, "answer", peers.logit, *EVENT, f"{DEVIANCE} odds"),
    Case("firth", fr.logit, "answer", r_peers.firth, *EVENT, f"{DEVIANCE} odds",
         {}, {"method": "firth", "cov_type": "nonrobust"}),
    Case("mnlogit", fr.mnlogit, "colour", peers.mnlogit, *COLOURS, LOGISTIC),
    Case("lasso", fr.lasso, "amount", peers.penalised(1), *NUMBERS, "penalty offset", {}, ALPHA),
    Case("ridge", fr.ridge, "answer", peers.penalised(0), *EVENT, "penalty offset",
         BINOMIAL, ALPHA),
    Case("elastic_net", fr.elastic_net, "colour", peers.penalised(0.5), *COLOURS, "penalty",
         MULTINOMIAL, ALPHA),
    Case("lasso_cv", fr.lasso, "amount", peers.penalised(1), *NUMBERS, "penalty offset",
         {}, SEARCH),
    Case("lda", fr.lda, "colour", peers.lda(True), *COLOURS, "lda"),
    Case("identity", fr.lda, "answer", peers.lda(False), *EVENT, "lda", {"covariance": "identity"}),
    Case("squared", fr.linear_classifier, "colour", peers.indicators, *SCORES, "history"),
    Case("sigmoid", fr.linear_classifier, "answer", peers.sigmoid, *EVENT, "history",
         {"loss": "sigmoid"}),
    glm_case("gaussian", "amount", sm.families.Gaussian(), normal, scaled=True),
    glm_case("binomial", "answer", sm.families.Binomial(), categorical),
    glm_case("poisson", "count", sm.families.Poisson(), poisson),
    glm_case("gamma", "cost", sm.families.Gamma(), gamma, scaled=True),
    glm_case("inverse_gaussian", "cost", sm.families.InverseGaussian(sm.families.links.Log()),
             inverse_gaussian, scaled=True, link="log"),
    glm_case("quasibinomial", "answer", sm.families.Binomial(), no_density, scaled=True,
             traits="quasi"),
    glm_case("quasipoisson", "claims", sm.families.Poisson(), no_density, scaled=True,
             traits="quasi"),
    glm_case("tweedie", "claims", sm.families.Tweedie(var_power=1.5), tweedie, scaled=True,
             power=1.5),
    Case("negative_binomial", fr.glm, "claims", peers.glm_nb, np.exp, negative_binomial,
         f"{DEVIANCE} glm theta", {"family": "negative_binomial"}),
    Case("discrete_poisson", fr.poisson, "count", peers.poisson, np.exp, poisson, DEVIANCE),
    Case("probit", fr.probit, "answer", peers.probit, special.ndtr, categorical, DEVIANCE),
    Case("negativebinomial", fr.negativebinomial, "claims", peers.negativebinomial, np.exp,
         negative_binomial, f"{DEVIANCE} theta alpha"),
    Case("ordinal", fr.ordinal, "rating", r_peers.ordinal, proportional_odds, categorical,
         f"{LOGISTIC} offset cutpoints parallel", {"levels": CLASSES["rating"]}),
    Case("feols", fr.feols, "amount", peers.ols, *NUMBERS, f"{SQUARES} absorbed within"),
    Case("two_stage", fr.feols, "amount", peers.two_stage, *NUMBERS, f"{SQUARES} instrumented"),
    Case("feglm", fr.feglm, "count", peers.glm(sm.families.Poisson()), np.exp, poisson,
         f"{DEVIANCE} glm absorbed", {"family": "poisson"}),
    Case("mixedlm", fr.mixedlm, "amount", r_peers.mixedlm, *NUMBERS,
         "errors offset scaled mixed"),
    Case("mixedglm", fr.mixedglm, "claims", r_peers.mixedglm, np.exp, poisson,
         "errors offset mixed family", {"family": "poisson"},
         {"cov_type": "nonrobust", "use_t": False}),
    Case("quantreg", fr.quantreg, "amount", peers.quantreg, *SCORES, "errors offset wald quantile",
         {}, {"q": peers.QUANTILE, "vcov": "robust"}),
    Case("rlm", fr.rlm, "amount", peers.rlm, *SCORES, "errors offset wald reweighted"),
    written_case("beta", fr.glm, "share", written_out.beta, lambda at, _: special.expit(at),
                 SPREAD, "family odds", family="beta"),
    written_case("student_t", fr.glm, "heavy", written_out.student_t, lambda at, *_: at,
                 SPREAD | {"": 1.0}, "family", family="student_t"),
    written_case("lognormal", fr.glm, "cost", written_out.lognormal,
                 lambda at, spread: np.exp(at + np.exp(2 * spread) / 2), SPREAD, "family",
                 family="lognormal"),
    written_case("zero_inflated", fr.glm, "caught", written_out.zero_inflated,
                 lambda at, odds, _: np.exp(at) * special.expit(-odds), ZEROS | SPREAD,
                 "family theta zero", family="negative_binomial", zero="~ flag"),
    written_case("tobit", fr.tobit, "paid", written_out.tobit, written_out.tobit_mean, {"": 0.0},
                 "family censored"),
    written_case("mixed_tobit", fr.tobit, "paid", written_out.tobit, written_out.tobit_mean,
                 {"": 0.0}, "family censored mixed"),
    written_case("mixed_ordinal", fr.ordinal, "review", written_out.three_classes,
                 proportional_odds, {"low|mid": -0.5, "mid|top": 0.5}, "cutpoints mixed",
                 levels=CLASSES["review"]),
]
# fmt: on
# These take the routes of other cases, so `make test` leaves them out.
SLOW = {
    *("binomial", "poisson", "inverse_gaussian", "quasibinomial", "quasipoisson", "tweedie"),
    *("negative_binomial", "discrete_poisson", "probit", "student_t", "lognormal", "mixed_tobit"),
}


# Counts look overdispersed under weights, offsets or terms that they were not drawn with.
any_dispersion = pytest.mark.filterwarnings("ignore:Overdispersion")


def marks_of(case):
    return [any_dispersion] + [pytest.mark.slow] * (case.name in SLOW)


def for_each(wanted=lambda case: True):
    """Run a test once for each case that is wanted."""
    cases = [
        pytest.param(case, id=case.name, marks=marks_of(case)) for case in CASES if wanted(case)
    ]
    return pytest.mark.parametrize("case", cases)


def in_turn(name, *choices, wanted=lambda case: True):
    """Give each case one value from each list in turn, and least squares every value.

    It is for a choice that the models share the code of, where all the pairs would add little.
    """
    cases = [
        pytest.param(
            case, value, id=f"{case.name}-{getattr(value, '__name__', value)}", marks=marks_of(case)
        )
        for place, case in enumerate(filter(wanted, CASES))
        for values in map(list, choices)
        for value in (values if case.name == "ols" else [values[place % len(values)]])
    ]
    return pytest.mark.parametrize(("case", name), cases)


def assert_identical(found, expected):
    """The same labels, types and bits."""
    assert type(found) is type(expected)
    pd.testing.assert_frame_equal(pd.DataFrame(found), pd.DataFrame(expected), check_exact=True)
