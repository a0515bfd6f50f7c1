"""Work out a fit's marginal means on its reference grid, and say what they are."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from formreg.base.errors import DataError, DataWarning, FormregError, Note, check_choice, listed
from formreg.data.sample import Piece
from formreg.data.sources.source import Chunk
from formreg.design.design import Design
from formreg.design.offsets import total_offset
from formreg.design.values.factors import Categorical
from formreg.families.family import Family
from formreg.families.links import IDENTITY, INVERSE, LOG
from formreg.inference.effects.grid import ReferenceGrid, average_rows
from formreg.inference.effects.postestimation import OfImputations, Postestimation, Transformation
from formreg.inference.estimates import Estimates, by_class
from formreg.numerics.arrays import Floats
from formreg.prediction.scenarios import (
    bad_at,
    cell_text,
    chosen_variables,
    grid_of,
    set_to,
    value_text,
)
from formreg.prediction.typical import plain_column
from formreg.render.phrases import Phrase, joined, named
from formreg.results.asking.means import MarginalMeans, pooled_means
from formreg.results.labels import factor_name
from formreg.results.remarks import group_remarks, prediction_name, scale_remarks, values_text
from formreg.results.view import is_relative

ONLY_CONTRASTS = (
    "Each is against a row whose columns are all zero, so only their contrasts have a meaning."
)

MEANS = {LOG: "Geometric", INVERSE: "Harmonic"}


def marginal_means(
    fitted: Postestimation,
    variables: Any,
    by: Any,
    at: Any,
    weights: str,
    scale: str,
    errors: Sequence[str] = (),
) -> tuple[MarginalMeans, list[Note]]:
    """The means, with any warnings. `errors` says what kind the standard errors are."""
    check_choice("weights", weights, ("equal", "proportional"))
    check_choice("scale", scale, ("response", "link"))
    if not isinstance(at, Mapping | None):
        raise bad_at(at)
    if isinstance(fitted, OfImputations):
        asked = (
            marginal_means(own, variables, by, at, weights, scale, errors) for own in fitted.each
        )
        (first, *others), (notes, *_) = zip(*asked, strict=True)
        return pooled_means([first, *others], fitted.df_resid), notes
    whole = fitted.predictor.design
    compared, within = chosen_variables(whole, variables), chosen_variables(whole, by)
    if not compared or compared.keys() & within.keys():
        raise FormregError("marginal_means needs at least one variable, and by must be others.")
    predictor = fitted.predictor.without_groups()
    design = predictor.with_formula(replace(predictor.design.formula, offsets=())).design
    given = chosen_variables(whole, at) | {n: v for n, v in (compared | within).items() if v}
    exposures = _exposures(design, given, [*compared, *within])
    grid = ReferenceGrid.of(fitted, design, given)
    sample = fitted.rows().sample if weights == "proportional" else None
    after = [name for name in grid.with_parents(list(within)) if name not in compared]
    shown = [*(name for name in grid.with_parents(list(compared)) if name not in after), *after]
    values = {variable: grid.values[variable] for variable in shown}
    codes, every = grid.codes(shown), grid_of(values)
    if not (exists := np.full(len(every), grid.nesting.exists(codes))).any():
        raise DataError("No fitted row has the nested levels given in at.")
    rows, notes = average_rows(design, grid, {n: own[exists] for n, own in codes.items()}, sample)
    labels = pd.DataFrame(kept := list(compress(every, exists)), columns=shown)
    estimates, classes, name = _on_scale(fitted, labels, rows, _offset(whole, exposures), scale)
    undone = fitted.transformation if scale == "response" else None
    remarks = (
        Phrase("{}.", name),
        *scale_remarks(whole, undone is not None),
        *_remarks(whole, grid, shown, weights),
        *_offset_remarks(fitted.predictor.family, whole, exposures),
        *group_remarks(fitted.predictor),
        *[ONLY_CONTRASTS] * is_relative(fitted.predictor),
        *errors,
    )
    notes += fitted.far_values((n, v) for n, own in given.items() for v in own or ())
    cells = list(map(cell_text, kept)) * len(classes or [0])
    parts = (values, len(shown) - len(after), exists, classes, estimates, name, grid.factors)
    means = MarginalMeans(remarks, *parts)
    notes += estimates.notes("mean", cells)
    return means, notes + (_below_zero(undone, estimates, cells) if undone else [])


def _exposures(terms: Design, given: Mapping[str, Any], shown: Sequence[str]) -> dict[str, Any]:
    """The value given to each variable that no term reads, but only an offset."""
    names = [name for name in dict.fromkeys([*given, *shown]) if name not in terms.readers]
    if wrong := [name for name in names if name in shown or len(given[name] or ()) != 1]:
        raise DataError(
            f"{listed(wrong)} is only an offset, so it has no means to compare. Give it one value, "
            f"as in at={{{wrong[0]!r}: 1000}}."
        )
    return {name: given[name][0] for name in names}


def _offset(design: Design, values: Mapping[str, Any]) -> Any:
    """The sum of the offsets that read these variables. Any other offset is zero."""
    offsets = tuple(dict.fromkeys(offset for name in values for offset in design.readers[name]))
    formula = replace(design.formula, predictors=(), offsets=offsets, grouped=())
    if unset := [name for name in formula.inputs if name not in values]:
        raise DataError(
            f"The offset also depends on {listed(unset)}. Give at a value for each of its "
            "variables, none of which may be in a term, or use marginal_predictions()."
        )
    total = total_offset(formula, design.evaluator(set_to(Piece(Chunk(0, 1, {})), values)))
    return 0.0 if total is None else total


def _on_scale(
    fitted: Postestimation, labels: pd.DataFrame, rows: Floats, offset: Any, scale: str
) -> tuple[Estimates, tuple[Any, ...] | None, str]:
    """The means on the scale of a link, with their classes, and what they are of."""
    predictor, family = fitted.predictor, fitted.predictor.family
    formula, count, ancillary = predictor.design.formula, family.predictors, len(family.ancillary)
    average_group = predictor.effects.mean if predictor.effects else 0
    # Each linear predictor has all the columns, or those of its own part.
    owned = predictor.design.layout.coding.owners == np.arange(len(formula.parts) + 1)[:, None]
    own_rows = rows * owned[:, None]
    linear = np.vstack((own_rows @ predictor.coefficients).swapaxes(1, 2)) + average_group + offset
    classes, name = predictor.response.columns, prediction_name(predictor)
    response = factor_name(predictor.design, formula.response)
    if scale == "link":
        values, gradient = family.latent(linear)
        link, classes = IDENTITY, None if predictor.outputs is None else tuple(predictor.outputs)
        if not family.is_linear:
            name = Phrase("Linear predictor of {}", response)
    elif undone := fitted.transformation:
        values, gradient = (part * undone.factor for part in family.on_link_scale(linear))
        link, name = undone.link, _undone_name(undone, family, response.columns)
    else:
        values, gradient = family.on_link_scale(linear)
        link = family.interval_link
    # By the chain rule, over (m)eans, (p)arts, (o)utputs, (r)ows of the grid and (c)olumns.
    slopes = gradient[:, :count].reshape(len(gradient), len(owned), family.outputs, -1)
    own = np.einsum("mpor,prc->mroc", slopes, own_rows).reshape(values.size, -1)
    gradients = np.c_[own, gradient[:, count:].swapaxes(1, 2).reshape(values.size, ancillary)]
    joint = fitted.typical_joint(gradients, gradient[:, 0].ravel())
    estimates = fitted.estimates(by_class(labels, classes), values.ravel(), joint)
    return replace(estimates, link=link), classes, name


def _undone_name(undone: Transformation, family: Family, columns: tuple[str, ...]) -> str:
    """A quantile stays one when it is transformed back, but a reciprocal reverses the order."""
    original = named(undone.original, columns)
    if (q := getattr(family, "q", None)) is not None:
        q = 1 - q if undone.link is INVERSE else q
        return Phrase("Quantile {} of {}", f"{q:g}", original)
    return Phrase("{} mean of {}", MEANS.get(undone.link, "Back-transformed"), original)


def _below_zero(undone: Transformation, means: Estimates, cells: Sequence[str]) -> list[Note]:
    """A straight line can take a root or a reciprocal to where no positive response is."""
    negative = (means.values < 0) & means.joint.estimable
    if undone.link is LOG or not negative.any():
        return []
    text = (
        f"On the {undone.link.name} scale, the mean of {listed(compress(cells, negative))} is "
        f'below zero, so no positive {undone.original} has it. See it with scale="link".'
    )
    return [Note(DataWarning, text)]


def _remarks(
    design: Design, grid: ReferenceGrid, shown: Sequence[str], weights: str
) -> Iterator[str]:
    others = {name: values for name, values in grid.values.items() if name not in shown}
    averaged = [name for name, values in others.items() if len(values) > 1]
    if averaged:
        how = "equal weights" if weights == "equal" else "weights by frequency"
        yield Phrase("Averaged over {}, with {}.", joined(", ", map(named, averaged)), how)
    terms = [set(grid.varying(design, term)) for term in design.layout.terms]
    partners = {name for term in terms if term & {*shown} for name in term & {*averaged}}
    for name, parents in grid.nesting.parents.items():
        yield Phrase("{} is nested in {}.", named(name), joined(" and ", map(named, parents)))
    if partners := partners - grid.nesting.parents.keys():
        crossed = joined(", ", map(named, sorted(partners)))
        yield Phrase("This averages over an interaction with {}. See it with by=.", crossed)
    held = [(n, value_text(values[0])) for n, values in others.items() if len(values) == 1]
    if held:
        yield Phrase("Held at {}.", values_text(held))
    for name, factor in design.factors.items():
        computed = isinstance(factor, Categorical) and not plain_column(design, name)
        if computed and not grid.varying(design, (name,)):
            text = "{} stays at one level. Make it a column to have all its levels."
            yield Phrase(text, factor_name(design, name))


def _offset_remarks(family: Family, design: Design, exposures: Mapping[str, Any]) -> Iterator[str]:
    offsets = design.formula.offsets
    if getattr(family, "which", "") == "zero":  # no other part's offset moves that probability
        offsets = tuple(name for name in offsets if name.startswith("zero."))
    given = values_text((name, value_text(value)) for name, value in exposures.items())
    if not offsets:
        return
    if all(name.startswith(("exposure=", "offset(np.log(")) for name in offsets):
        yield Phrase("These are rates for {}.", given or "one unit of exposure")
    elif given:
        yield Phrase("The offset is that of {}.", given)
    else:
        yield "The offset is taken as zero."
