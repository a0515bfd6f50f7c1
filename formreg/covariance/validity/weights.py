"""Whether the weights of classes or counts are what a likelihood takes them for.

Classical errors take a weight for a number of trials, or for a rate's exposure. Sampling weights
are neither, and would make a small sample look like the whole population.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from formreg.base.errors import DataError, DataWarning, Note
from formreg.covariance.validity.dispersion import Dispersion, can_be_overdispersed
from formreg.design.rows import DesignRows
from formreg.families.family import Family
from formreg.numerics.rows import Batch

GIVE_TRIALS = "Give the trials as weights=, or write cbind(successes, failures)."


class Responses(NamedTuple):
    """The numbers of rows whose response is not 0 or 1, is no count, and is no rate either."""

    not_binary: int
    not_counts: int
    not_rates: int

    @property
    def are_rates(self) -> bool:
        """Whether they are counts over the weights, which are then their exposures."""
        return bool(self.not_counts and not self.not_rates)


def why_not_counts(rows: DesignRows, family: Family, remedy: str) -> str:
    """Why the rows are not counts of independent events, as a clause, or "" if they are.

    Whole weights on single events could be of either kind, and are refused. `remedy` is what the
    model offers for sampling weights.
    """
    response, tally = rows.design.response, rows.tally
    single = response.kind in ("event", "classes")
    # Any other weights of a family with a scale are precisions, in any units.
    if family.estimates_scale and not (single or _weights_on_counts(rows, family)):
        return ""
    if response.kind == "shares" and not response.trials:
        return f"{response.name} holds proportions with no trials"
    if not _has_weights(rows):
        return ""
    if family.counts:
        found = responses(rows)
        if found.are_rates:
            return ""
        single = not found.not_binary
    if tally.fractional:
        return "the weights are not whole numbers"
    if single:
        raise DataError(
            "The weights are whole numbers, so they could be counts of rows or sampling weights, "
            f"whose errors differ greatly. For counts, pass them as freq_weights=. {remedy}"
        )
    return ""


def why_not_whole(rows: DesignRows, family: Family, measure: Callable[[], Dispersion]) -> str:
    """Why whole weights on counts seem to be sampling weights, as a clause, or "" if they do not.

    Such weights show as overdispersion, unless the family has a parameter that takes that up.
    """
    response = rows.design.response
    # A full likelihood has no precisions, so there any weights multiply it.
    multiplied = response.kind in ("numbers", "times") and not family.estimates_scale
    multiplied = multiplied and _has_weights(rows)
    if not (multiplied or _weights_on_counts(rows, family)):
        return ""
    if family.counts and responses(rows).are_rates:
        return ""
    if not can_be_overdispersed(family, response):
        return "the weights may be sampling weights"
    return "the counts vary more than their weights imply" if measure().excessive else ""


def responses(rows: DesignRows) -> Responses:
    """What kind of numbers the response holds."""
    return rows.intercept_only().reduce(_responses)


def repeated_share_notes(rows: DesignRows, family: Family) -> list[Note]:
    """Frequency weights on proportions are often meant for their trials."""
    response = rows.design.response
    untried = response.kind == "shares" and not response.trials and not family.estimates_scale
    text = f"freq_weights repeat each proportion, and do not make it one of trials. {GIVE_TRIALS}"
    return [Note(DataWarning, text)] if untried and rows.sample.choice.counts is not None else []


def _has_weights(rows: DesignRows) -> bool:
    given = rows.sample.choice.precisions is not None
    return given and bool(rows.tally.log_precision or rows.tally.fractional)


def _weights_on_counts(rows: DesignRows, family: Family) -> bool:
    """Whether there are weights on counts, or on successes that have their trials already."""
    return _has_weights(rows) and (family.counts or rows.sample.choice.trials is not None)


def _responses(batch: Batch) -> Responses:
    counts = batch.y if batch.precisions is None else batch.y * batch.precisions
    # A rate is often stored with few digits, so its product need only be near a count.
    far = np.abs(counts - np.round(counts)) > 0.02 + 1e-3 * counts.clip(max=100)
    return Responses(
        *(int(np.count_nonzero(v)) for v in (batch.y * (1 - batch.y), batch.y % 1, far))
    )
