"""The models whose response is several columns: times to an event, matched sets, and trials.

The oracle of model_table.py compares one number with its mean, so these have a table of their own.
tests/contract/test_times.py holds them to the contract. A new model of times adds a row.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import model_table
import numpy as np
import pytest
from model_table import TERMS
from scipy import special

import formreg as fr

# A case has each of these traits if it has one of those that follow.
IMPLIED = {
    "times": ("baseline", "lifetimes"),
    "curves": ("hazards", "lifetimes"),
    "groups": ("frailty", "mixed"),
}


def rows(count=300, seed=0):
    """Those of model_table.py, with tied times, causes, late entry, matched sets and trials."""
    data, random = model_table.rows(count, seed), np.random.default_rng([seed, 1])
    frailty = (data["ward"].map(ord) - ord("E")) / 4
    signal = (data["x"] - 50) / 20 + 0.5 * (data["g"] == "b") - 0.5 * data["flag"]
    days = np.ceil(30 * random.weibull(1.5, count) * np.exp(-(signal + frailty) / 1.5))
    cause = random.choice(["relapse", "death", "none"], count, p=[0.6, 0.15, 0.25])
    cause = np.where(days > 60, "none", cause)
    days, sets = days.clip(upper=60), random.permutation(count) // 5
    trials = random.integers(3, 12, count)
    wins = random.binomial(trials, random.beta(*4 * special.expit([signal, -signal])))
    return data.assign(
        days=days,
        entry=np.floor(days * random.uniform(-0.5, 0.8, count)).clip(lower=0),
        cause=cause,
        ill=cause == "relapse",
        set=sets,
        case=signal + random.logistic(size=count) > 0.8,
        w=random.uniform(0.5, 2, count)[sets],  # a matched set has one weight
        wins=wins,
        losses=trials - wins,
    )


@dataclass(frozen=True)
class TimedCase:
    """A model, its response in `rows`, and the terms that it adds to any formula.

    `traits` say which members the result must have: see contract/test_times.py.
    """

    name: str
    model: Callable
    response: str
    added: str
    traits: str
    options: dict = field(default_factory=dict)
    fit_options: dict = field(default_factory=dict)

    def has(self, trait):
        if trait == "ungrouped":
            return not (self.has("groups") or self.has("sets"))
        return bool({trait, *IMPLIED.get(trait, ())} & {"all", *self.traits.split()})

    def formula(self, terms=TERMS):
        return f"{self.response} ~ {terms}" + f" + {self.added}" * bool(self.added)

    def build(self, data, terms=TERMS, **options):
        return self.model(self.formula(terms), data, **self.options | options)

    def fit(self, data, terms=TERMS, **options):
        return self.build(data, terms, **options).fit(**self.fit_options)


TIMES = [10, 25]
TIME, WARD = "Surv(days, ill)", "(1 | ward)"
HAZARDS = "errors likelihood baseline hazards"

# fmt: off
TIMED_CASES = [
    TimedCase("coxph", fr.coxph, TIME, "", f"{HAZARDS} cox chunks"),
    TimedCase("cox_strata", fr.coxph, TIME, "strata(plant)", f"{HAZARDS} cox chunks",
              {}, {"ties": "breslow"}),
    TimedCase("cox_start_stop", fr.coxph, "Surv(entry, days, ill)", "", f"{HAZARDS} cox chunks"),
    TimedCase("cox_frailty", fr.coxph, TIME, WARD, f"{HAZARDS} cox frailty chunks"),
    TimedCase("finegray", fr.finegray, "Surv(days, cause)", "", f"{HAZARDS} chunks",
              {"event": "relapse", "censored": "none"}),
    TimedCase("clogit", fr.clogit, "case", "strata(set)", "errors likelihood sets"),
    TimedCase("survreg", fr.survreg, TIME, "", "errors likelihood lifetimes chunks"),
    TimedCase("mixed_survreg", fr.survreg, TIME, WARD, "errors lifetimes mixed"),
    TimedCase("lasso_cox", fr.lasso, TIME, "", "penalty baseline",
              {"family": "cox"}, {"alpha": 0.01}),
    TimedCase("beta_binomial", fr.glm, "wins + losses", "", "errors likelihood trials chunks",
              {"family": "beta_binomial"}),
]
# fmt: on


def for_each_timed(wanted=lambda case: True):
    """Run a test once for each case that is wanted."""
    cases = list(filter(wanted, TIMED_CASES))
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name)
