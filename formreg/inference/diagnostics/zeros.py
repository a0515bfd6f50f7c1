"""The zeros in a response, against the number that its fitted distribution expects."""

from __future__ import annotations

import numpy as np
from scipy import special

from formreg.families.family import Family
from formreg.inference.diagnostics.linear import LEVEL, Finding
from formreg.numerics.arrays import Floats, ratio, weighted
from formreg.numerics.rows import Batch

FEW = 5


def zero_sums(family: Family, linear: Floats, batch: Batch) -> Floats:
    """The zeros seen, and the mean and the variance of their number. The tags are the trials."""
    zeros = np.array(batch.y, float)
    zeros.reshape(len(zeros), -1)[:, 0] = 0  # any second column holds the trials
    found = family.cumulative(linear, zeros, batch.tags)
    assert found is not None
    chances, seen = found[1] - found[0], batch.y.reshape(len(zeros), -1)[:, 0] == 0
    series = np.stack([seen, chances, chances * (1 - chances)])
    return np.asarray(weighted(series, batch.counts).sum(axis=1))


def zeros_finding(family: Family, seen: float, expected: float, variance: float) -> Finding:
    """The ratio of the zeros seen to those expected. Its test takes the estimates as known."""
    gap = max(abs(seen - expected) - 0.5, 0)  # with a correction for continuity
    p_value = float(2 * special.ndtr(-gap / np.sqrt(variance + 1e-300)))
    if expected < min(seen, FEW):  # so small a count is skewed, and has about Poisson's tail
        p_value = max(p_value, min(2 * float(special.gammainc(seen, expected)), 1.0))
    counts = "is 1 zero" if seen == 1 else f"are {seen:,.0f} zeros"
    reading = f"There {counts}, and the model expects {expected:,.1f}."
    if p_value < LEVEL:
        many = seen > expected
        reading += f" That is too {'many' if many else 'few'} for this family. "
        reading += _advice(family, many)
    return float(ratio(seen, expected)), np.nan, p_value, reading


def _advice(family: Family, many: bool) -> str:
    if not many and family.name.endswith("binomial") and not family.counts:
        return "Try another link, or look for a missing term."  # no hurdle takes trials
    if "zero" in getattr(family, "parts", ()):
        hurdle = ", or hurdle=, which fits their number" * family.counts
        return f"Try other terms in the zero part{hurdle}."
    if family.name == "gaussian":
        return "Try glm with hurdle=, which gives the zeros a part of their own."
    if family.name == "tweedie":
        return 'Try family="gamma" with hurdle="~ 1".'
    if not many:
        return 'Try hurdle="~ 1".'
    wider = {"poisson": "negative_binomial", "binomial": "beta_binomial"}.get(family.name)
    return f'Try family="{wider}", or zero="~ 1".' if wider else 'Try zero="~ 1".'
