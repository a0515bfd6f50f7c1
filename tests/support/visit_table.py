"""The models of repeated measures. tests/contract/test_visits.py holds them to the contract."""

import model_table
import numpy as np
from timed_table import TimedCase

import formreg as fr


def rows(count=300, seed=0):
    """Those of model_table.py, dealt out to subjects who each miss some of four visits."""
    data, random = model_table.rows(count, seed), np.random.default_rng([seed, 2])
    subject, visit = np.divmod(random.permutation(count + count // 4)[:count], 4)
    own = random.normal(size=subject.max() + 1)[subject]
    return data.assign(
        subject=[f"unit-{number}" for number in subject],
        visit=visit,
        site=subject % 15,
        fold=subject % 15 % 2,
        amount=data["amount"] + own * (1 + visit / 4),
        count=data["count"] + random.poisson(np.exp(own / 2)),
    )


SUBJECTS, VISITS = {"groups": "subject"}, {"groups": "subject", "time": "visit"}

# fmt: off
VISIT_CASES = [
    TimedCase("gls", fr.gls, "amount", "", "gls numbers visits", VISITS, {"df": "kenward-roger"}),
    TimedCase("gls_ar1", fr.gls, "amount", "", "gls numbers visits",
              VISITS | {"correlation": "ar1"}, {"reml": False}),
    TimedCase("gee", fr.gee, "answer", "", "gee classes",
              SUBJECTS | {"family": "binomial", "correlation": "exchangeable"}),
    TimedCase("gee_toeplitz", fr.gee, "count", "", "gee numbers visits",
              VISITS | {"family": "poisson", "correlation": "toeplitz"}),
]
# fmt: on
