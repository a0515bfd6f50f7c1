"""Predictions against those at a reference value, as differences or as ratios."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from math import isfinite
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like
from scipy import sparse

from formreg.base.errors import DataError, Note, listed
from formreg.design.bases.contrasts import level_text
from formreg.design.design import Design
from formreg.design.values.factors import Categorical
from formreg.families.links import IDENTITY, LOG, LOGIT, Link
from formreg.inference.estimates import Estimates, Separate
from formreg.inference.intervals import RowErrors, raw_roots, row_roots
from formreg.numerics.arrays import Floats, Ints
from formreg.prediction.new_rows import NewRows, read_new
from formreg.prediction.predictor import Predictor
from formreg.prediction.scenarios import value_text
from formreg.prediction.typical import Variable, factor_levels
from formreg.render.phrases import Phrase, joined, lowered, named
from formreg.results.remarks import prediction_name, values_text
from formreg.results.view import View, is_relative


class Comparison(NamedTuple):
    """How two predictions are compared, and the name of the result.

    It is a difference of their `link`, which is exponentiated if it is a `ratio`. With no link, it
    is that of the linear predictors, from which every term without the variable cancels.
    """

    name: str
    ratio: bool
    link: Link | None

    @classmethod
    def of(cls, predictor: Predictor, averaged: bool) -> Comparison:
        """Ratios where the coefficients are the logs of some, and otherwise differences."""
        family, response = predictor.family, predictor.response
        with_zeros = any(part.name == "zero" for part in predictor.design.formula.parts)
        by_time = response.timed and family.means[1] == 1
        if not family.ratio_name or by_time or (averaged and response.columns):
            name = prediction_name(predictor)
            link = None if family.is_linear and not averaged else IDENTITY
            return cls(Phrase("Difference in {}", lowered(name)), False, link)
        if not (averaged or with_zeros):
            return cls(f"{family.ratio_name} ratio".capitalize(), True, None)
        if family.ratio_name == "odds":
            return cls("Odds ratio", True, LOGIT)
        return cls("Ratio of the predictions", True, LOG)

    def of_rows(
        self, view: View[Any], frame: pd.DataFrame, references: pd.DataFrame, alpha: float
    ) -> tuple[Floats, list[Note]]:
        """(classes, rows, 3): each row against its reference, with the limits."""
        predictor = view.predictor.without_groups()
        rows = [read_new(predictor, own, "plot_effect()")[0] for own in (frame, references)]
        errors = RowErrors(view.solved.covariance) if view.solved.has_covariance else None
        if errors and self.link:
            errors = view.row_errors(predictor, rows[0])
        (values, roots, columns), base = (self._at(predictor, errors, own) for own in rows)
        gaps, roots = values - base[0], roots - base[1]
        gaps[:, ~predictor.aliasing.estimable(columns - base[2])] = np.nan
        spread = Separate(np.full(gaps.size, np.nan), None)
        if errors and not view.solved.separated:
            roots, covariance = roots.reshape(gaps.size, -1), errors.covariance
            with np.errstate(all="ignore"):  # the reference itself has no degrees of freedom
                spread = Separate(covariance.errors(roots), covariance.along(roots).df)
        found = Estimates(pd.DataFrame(), gaps.ravel(), spread, LOG if self.ratio else IDENTITY)
        notes = dict.fromkeys(note for own in rows for note in own.notes())
        return _with_limits(found, alpha).reshape(*gaps.shape, 3), list(notes)

    def of_averages(self, means: Estimates, references: Ints, alpha: float) -> Floats:
        """(means, 3): each average against the one at its place in `references`."""
        link, each = self.link or IDENTITY, sparse.identity(len(references), format="csr")
        values = link.linear(means.means)
        slopes = sparse.diags(1 / link.gradient(values)).tocsr()
        linked = replace(means.combined(means.labels, slopes), values=values)
        gaps = linked.combined(
            means.labels, each - each[references], LOG if self.ratio else IDENTITY
        )
        return _with_limits(gaps, alpha)

    def _at(
        self, predictor: Predictor, errors: RowErrors | None, rows: NewRows
    ) -> tuple[Floats, Floats, Floats]:
        """The values that are compared, their gradients times the root, and the design's rows."""
        assert rows.encoded is not None
        family, batch = predictor.family, rows.encoded.batch(slice(None))
        linear = predictor.of_batch(batch)
        if self.link is None:
            values = linear[: family.outputs]
            gradient = np.eye(family.outputs, family.predictors + len(family.ancillary))
            gradient = gradient[:, :, None] * np.ones(rows.size)
        else:
            values = self.link.linear(family.mean(rows.linear(predictor)))
            gradient = family.mean_gradient(linear) / self.link.gradient(values)[:, None]
        roots = np.empty(0)
        if errors:
            roots = row_roots(predictor, errors, raw_roots(predictor, errors), batch, gradient)
        return values, roots, rows.encoded.matrix()


def reference_values(
    predictor: Predictor,
    usual: Mapping[str, Variable],
    chosen: Mapping[str, Variable],
    varied: list[str],
    given: Any,
) -> dict[str, Any]:
    """The value that is `given` for the last of the `varied`, if there is one.

    A model that has only ratios always needs some: a typical number, or a factor's reference level.
    """
    design, variable, relative = predictor.design, varied[-1], is_relative(predictor)
    strata = design.formula.strata_columns
    if relative and variable in strata:
        raise DataError(f"{variable!r} has a baseline for each level, and so no ratio.")
    if given is not None:
        return {variable: _checked(design, variable, given)}
    known = {n: usual.get(n, chosen[n]) for n in varied if relative and n not in strata}
    return {
        name: v.typical if v.continuous else _level(design, name, v) for name, v in known.items()
    }


def through(along: Variable, reference: Any) -> Variable:
    """The values with the reference among them, so that the band closes just there."""
    if not (along.continuous and isinstance(reference, Real)):
        return along
    inside = along.values[0] < reference < along.values[-1]
    return replace(along, values=tuple(sorted({*along.values, reference}))) if inside else along


def interacting(
    design: Design, held: Mapping[str, Variable], varied: list[str]
) -> dict[str, Variable]:
    """The held variables that share a term with a varied one. The others cancel."""
    factors = design.formula.factors
    terms = [*design.layout.terms, *((name,) for name in design.formula.offsets)]
    columns = [{c for name in term for c in factors[name].named("column")} for term in terms]
    shared = set().union(*(own for own in columns if not own.isdisjoint(varied)))
    return {name: found for name, found in held.items() if name in shared}


def against_text(against: Mapping[str, Any], by: str | None) -> list[str]:
    """A remark on the references, if there are any."""
    texts = joined(" and ", (values_text([(name, value_text(v))]) for name, v in against.items()))
    within = Phrase(", at the same {}", named(by)) if by and by not in against else ""
    return [Phrase("Against {}{}.", texts, within)] if against else []


def odds_text(predictor: Predictor) -> list[str]:
    """What odds are of, if the response has classes."""
    response = predictor.response
    if response.ordered:
        return ["The odds are of a higher class."]
    if predictor.outputs and response.classes:
        return [f"Each class's odds are against {level_text(response.classes[response.base])}."]
    return []


def _checked(design: Design, name: str, given: Any) -> Any:
    if is_list_like(given) or pd.isna(given):
        raise DataError(f"reference must be one value of {name!r}, not {given!r}.")
    if (levels := factor_levels(design).get(name)) is not None:
        if given not in levels:
            raise DataError(f"reference must be one of {listed(levels, 12)}, not {given!r}.")
    elif design.kinds[name] == "number" and not (isinstance(given, Real) and isfinite(given)):
        raise DataError(f"reference must be a number, as {name!r} is, and not {given!r}.")
    return given


def _level(design: Design, name: str, variable: Variable) -> Any:
    for factor in (design.factors.get(reader) for reader in design.readers.get(name, ())):
        if isinstance(factor, Categorical):
            level = factor.levels[factor.reduced.reference or 0]
            if level in variable.values:
                return level
    return variable.values[0]


@np.errstate(all="ignore")
def _with_limits(found: Estimates, alpha: float) -> Floats:
    """A value that has no error at all, as the reference has, is its own limits."""
    limits = np.where(found.spread.errors == 0, found.means, found.limits(alpha))
    return np.column_stack([found.means, *limits])
