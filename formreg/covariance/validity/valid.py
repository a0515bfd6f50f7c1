"""The one place that chooses a covariance whose tests hold, or withholds those that cannot.

A kind that the user names is always the one used. The default, and "cluster", leave a choice.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from formreg.base.errors import DataError, DataWarning, FormregError, Note
from formreg.covariance.choice import CovarianceChoice, carrying, from_meat, robust_meat
from formreg.covariance.covariance import Covariance
from formreg.covariance.meat import Meat
from formreg.covariance.scores import Scores
from formreg.covariance.solution import Solution
from formreg.covariance.validity.dispersion import (
    GROWING,
    METHOD,
    OVERDISPERSED,
    Dispersion,
    can_be_overdispersed,
    measured_dispersion,
    overdispersion_note,
    scaled_by,
)
from formreg.covariance.validity.exact import exact_fit_notes
from formreg.covariance.validity.few_clusters import for_few_clusters
from formreg.covariance.validity.few_rows import for_few_rows
from formreg.covariance.validity.single_units import (
    OWN_DUMMIES,
    own_dummies,
    single_unit_notes,
    without_single_units,
)
from formreg.covariance.validity.weights import (
    GIVE_TRIALS,
    repeated_share_notes,
    why_not_counts,
    why_not_whole,
)
from formreg.design.rows import DesignRows
from formreg.families.exponential import ExponentialFamily
from formreg.families.family import Family

SANDWICH = 'The errors are robust ({}), since {}. cov_type="nonrobust" gives the usual ones.'
NO_SANDWICH = (
    f"There are no standard errors, since {GROWING}. {{}} "
    'cov_type="pearson" scales the usual ones, which leaves them too small.'
)
FLAT = "Too few rows lie near the fit to tell how fast its loss rises."
FOR_SAMPLING = 'For sampling weights, fit with cov_type="HC1" or "survey".'
NO_RESIDUALS = "The rows behind it leave no residuals, as when they all have one response."
NEGATIVE = (
    "The two-way clustered covariance gives it a negative variance. That happens with few "
    "clusters: cluster by one grouping."
)

Chosen = tuple[Covariance, list[Note]]


class OwnErrors(NamedTuple):
    """What a model that has no `Solution` supplies: its usual errors, and its scores."""

    usual: Callable[[CovarianceChoice, DesignRows], Chosen]
    scores: Callable[[DesignRows], Scores]

    @classmethod
    def fixed(cls, usual: Chosen, df: float, scores: Callable[[DesignRows], Scores]) -> OwnErrors:
        """For usual errors that leave only the choice of z, or of t on `df` degrees of freedom."""
        return cls(partial(_by_t_or_z, *usual, df), scores)


def valid_covariance(
    classical: Covariance,
    source: Solution | OwnErrors,
    rows: DesignRows,
    choice: CovarianceChoice,
    row_factor: bool,
) -> Chosen:
    """The covariance for this choice, and its warnings. Any groups are those of the rows.

    `row_factor` chooses the conventions of R's `lm` over those of `glm`: clustered errors have the
    factor (n − 1) / (n − k), and the working model of CR2 ignores the weights.
    """
    if isinstance(source, OwnErrors):
        return _own(classical, source, rows, choice)
    solution = replace(source, rows=rows)
    exact = exact_fit_notes(solution, classical.scale)
    if choice.kind is None:
        covariance, notes = _by_default(classical, solution, choice, row_factor)
    else:
        covariance, notes = _named(classical, solution, choice, row_factor, not exact)
    if exact:  # its errors are truly zero, and so nothing can be measured in them
        covariance = replace(covariance, df=np.nan, satterthwaite=None, cause=exact[0].text)
    return covariance, [*repeated_share_notes(solution.rows, solution.family), *notes, *exact]


def model_based_covariance(
    classical: Covariance,
    rows: DesignRows,
    family: Family,
    choice: CovarianceChoice,
    measure: Callable[[bool], Dispersion],
    sandwich: Callable[[], Chosen] | None = None,
) -> Chosen:
    """The classical covariance, scaled by the dispersion if that is named or is excessive.

    `measure` gives the dispersion, given whether the fit is separated. Where that grows with the
    mean, the default is the `sandwich`, or no errors if the model has none.
    """
    possible = can_be_overdispersed(family, rows.design.response)
    aliased = len(classical.root) - classical.root.shape[1]
    separated = bool(classical.undefined.sum() > aliased)
    if choice.kind == "pearson":
        if not possible:
            raise FormregError('cov_type="pearson" is for counts or trials with no dispersion.')
        return scaled_by(measure(separated), classical, choice.use_t), []
    if choice.kind is not None or not possible or not (dispersion := measure(separated)).excessive:
        return classical, []
    note = partial(overdispersion_note, cast(ExponentialFamily, family), dispersion)
    if not dispersion.growing:
        scaled = scaled_by(dispersion, classical, choice.use_t)
        scaled = replace(scaled, method=METHOD.format(dispersion.pearson))
        return scaled, [note("The standard errors allow for that.")]
    if sandwich is None:
        grouped = rows.design.formula.syntax == "random"
        cause = NO_SANDWICH.format(
            'cov_type="cluster" gives robust ones.' if grouped else "This fit has no robust ones."
        )
        return classical.withholding(cause), [note(cause)]
    covariance, notes = sandwich()
    errors = "It grows with the mean or the trials, so the standard errors are robust ones."
    return covariance, [note(errors), *notes]


def check_counts(
    rows: DesignRows,
    family: Family,
    choice: CovarianceChoice,
    model: str,
    measure: Callable[[], Dispersion] | None = None,
) -> None:
    """For a model with no sandwich of single rows, refuse those whose default would be one.

    Whole weights on counts can be judged only after the fit, by the `measure` of its dispersion.
    """
    remedy = (
        f'{model} cannot take sampling weights: use the plain model with cov_type="HC1" or '
        '"survey". To take each weight for a count all the same, fit with cov_type="nonrobust".'
    )
    if choice.kind is not None:
        return
    reason = why_not_counts(rows, family, remedy)
    if reason := reason or (why_not_whole(rows, family, measure) if measure else ""):
        untried = rows.design.response.kind == "shares" and not rows.design.response.trials
        raise DataError(
            f"The errors would not hold, as {reason}. {GIVE_TRIALS if untried else remedy}"
        )


def auxiliary_covariance(
    classical: Covariance, solution: Solution, choice: CovarianceChoice
) -> Covariance:
    """The same choice for a linear regression that serves a test, such as a first stage."""
    if choice.kind in (None, "nonrobust"):
        return from_meat(classical, solution.scores, None, replace(choice, kind="nonrobust"))
    return _robust(classical, solution.scores, choice, row_factor=True, checked=True).covariance


class _Robust(NamedTuple):
    """`measurable` withholds only what rests on a single unit."""

    covariance: Covariance
    measurable: Covariance
    meat: Meat


def _named(
    classical: Covariance,
    solution: Solution,
    choice: CovarianceChoice,
    row_factor: bool,
    checked: bool = True,
) -> Chosen:
    """The kind that was asked for. If `checked`, without the errors that it gets wrong."""
    if not choice.sandwich:
        plain = from_meat(classical, solution.scores, None, replace(choice, kind="nonrobust"))
        measure = partial(_dispersion, solution)
        robust = partial(_for_growing_dispersion, classical, solution, choice, row_factor)
        return model_based_covariance(
            plain,
            solution.rows,
            solution.family,
            choice,
            measure,
            None if solution.firth else robust,
        )
    if solution.firth:
        raise FormregError(
            f"A Firth fit has no {choice.kind} covariance: it solves other equations."
        )
    return _from_scores(classical, solution.scores, choice, row_factor, checked)


def _own(
    classical: Covariance, errors: OwnErrors, rows: DesignRows, choice: CovarianceChoice
) -> Chosen:
    if not choice.sandwich or not classical.root.size:
        return errors.usual(choice, rows)
    scores = errors.scores(rows)
    before = classical = replace(classical.in_terms_of(scores.root), method=scores.method)
    if scores.flat is not None and scores.flat.size:
        classical = classical.withholding(FLAT, scores.flat)
    covariance, notes = _from_scores(classical, scores, choice, row_factor=False)
    if (lost := classical.withholds(scores.root) & ~before.withholds(scores.root)).any():
        text = f"The standard error of {scores.named(lost)} is NaN. {FLAT}"
        notes.append(Note(DataWarning, text))
    return covariance, notes


def _by_t_or_z(
    covariance: Covariance, notes: list[Note], df: float, choice: CovarianceChoice, _: DesignRows
) -> Chosen:
    if choice.use_t is None or choice.use_t == (covariance.df is not None):
        return covariance, notes
    return replace(covariance, df=df if choice.use_t else None, satterthwaite=None), notes


def _from_scores(
    classical: Covariance,
    scores: Scores,
    choice: CovarianceChoice,
    row_factor: bool,
    checked: bool = True,
) -> Chosen:
    """A sandwich, with the warnings on what it lacks."""
    checked = checked and not (classical.undefined | classical.withholds(classical.root)).all()
    covariance, measurable, meat = _robust(classical, scores, choice, row_factor, checked)
    if not checked:
        return covariance, list(meat.notes)
    if own_dummies(scores, measurable).any():
        covariance = replace(covariance, method=f"{covariance.method} {OWN_DUMMIES}".strip())
    notes = single_unit_notes(scores, measurable, classical.withholds(classical.root))
    return covariance, [*meat.notes, *notes, *_missing_notes(scores, covariance, measurable)]


def _robust(
    classical: Covariance,
    scores: Scores,
    choice: CovarianceChoice,
    row_factor: bool,
    checked: bool,
) -> _Robust:
    assert choice.kind is not None
    scores, options = carrying(replace(scores, prior=classical.prior), choice)
    meat = robust_meat(scores, choice.kind, options, row_factor)
    covariance = from_meat(classical, scores, meat, choice)
    covariance = without_single_units(scores, covariance, meat) if checked else covariance
    if not checked or choice.kind != "cluster":
        return _Robust(covariance, covariance, meat)
    corrected, meat = for_few_clusters(scores, covariance, meat, choice, row_factor)
    if meat.fitted_exactly is not None:  # CR2 has seen the absorbed factors' leverage too
        corrected = replace(corrected, withheld=classical.withheld, cause=classical.cause)
        corrected = covariance = without_single_units(scores, corrected, meat)
    return _Robust(corrected, covariance, meat)


def _by_default(
    classical: Covariance, solution: Solution, choice: CovarianceChoice, row_factor: bool
) -> Chosen:
    """Classical errors, unless the weights or the dispersion are not what those assume."""
    rows, family, measure = solution.rows, solution.family, partial(_dispersion, solution)
    if solution.firth:
        check_counts(rows, family, choice, "A Firth fit", measure)
    reason = why_not_counts(rows, family, FOR_SAMPLING) or why_not_whole(rows, family, measure)
    if not reason:
        return _named(classical, solution, choice, row_factor)
    if solution.df_resid <= 0:
        cause = f"There are no standard errors, since {reason}, and no residuals to go by."
        return classical.withholding(cause), [Note(DataWarning, cause)]
    return _sandwich(classical, solution, replace(choice, kind="HC1"), row_factor, reason)


def _for_growing_dispersion(
    classical: Covariance, solution: Solution, choice: CovarianceChoice, row_factor: bool
) -> Chosen:
    """A few large rows carry such a fit, and HC2 allows for their leverage where it can be had."""
    with suppress(DataError):  # too many absorbed levels
        if solution.scores.has_leverages:
            return _sandwich(classical, solution, replace(choice, kind="HC2"), row_factor, GROWING)
    return _sandwich(classical, solution, replace(choice, kind="HC1"), row_factor, GROWING)


def _sandwich(
    classical: Covariance,
    solution: Solution,
    choice: CovarianceChoice,
    row_factor: bool,
    reason: str,
) -> Chosen:
    """A sandwich that nobody named, whose tests must therefore hold."""
    covariance, notes = _named(classical, solution, choice, row_factor)
    covariance = replace(covariance, method=SANDWICH.format(choice.kind, reason))
    if choice.use_t is not False:
        covariance = for_few_rows(solution.scores, covariance, growing=reason == GROWING)
    return covariance, notes


def _dispersion(solution: Solution, separated: bool = False) -> Dispersion:
    """A fit that has already found Pearson's to be low saves a pass."""
    if solution.dispersion <= OVERDISPERSED and not separated:
        return Dispersion(solution.dispersion, solution.dispersion, solution.df_resid)
    return measured_dispersion(solution, separated)


def _missing_notes(scores: Scores, covariance: Covariance, measurable: Covariance) -> list[Note]:
    """Name the other coefficients that have no robust error, with the cause."""
    root, known = covariance.root, ~covariance.undefined
    withheld = covariance.withholds(root)
    missing = np.isnan(covariance.errors(root)) & ~withheld
    causes = {
        covariance.cause: withheld & ~measurable.withholds(root),
        NEGATIVE if len(covariance.clusters) == 2 else NO_RESIDUALS: missing,
    }
    return [
        Note(DataWarning, f"The standard error of {scores.named(flags & known)} is NaN. {cause}")
        for cause, flags in causes.items()
        if (flags & known).any()
    ]
