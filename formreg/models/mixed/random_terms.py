"""Prepare a design's random terms for a fit, and refuse those that the data cannot tell apart."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations, combinations_with_replacement, compress, pairwise

import numpy as np
from scipy.linalg import block_diag

from formreg.base.errors import DataError, DataWarning, Note, listed
from formreg.design.design import Design
from formreg.design.groups import Groups
from formreg.design.language.algebra import Term
from formreg.design.layout import term_name
from formreg.design.values.factors import Numeric
from formreg.models.mixed.latent.ordering import MOST_CROSSED, shared_rows
from formreg.models.mixed.latent.random_effects import Groupings, own_blocks
from formreg.models.mixed.latent.stacks import sandwiched
from formreg.models.mixed.latent.variances import Variances
from formreg.numerics.absorbed.cross_tables import Tables
from formreg.numerics.arrays import Floats
from formreg.numerics.blocks import Cells
from formreg.numerics.group_columns import GroupColumns
from formreg.numerics.matrix.triangles import inverse, skipping_cholesky
from formreg.numerics.rows import Batch
from formreg.prediction.predictor import effects_by_group

# The search slows steeply with a term's effects, and with this many it can take minutes.
MOST_CORRELATED = 25


def groupings_of(design: Design) -> tuple[Groupings, tuple[int, ...]]:
    """The groupings, and each term's place among them. Terms with the same labels share one."""
    names = list(dict.fromkeys(groups.term.name for groups in design.groups))
    owners = tuple(names.index(groups.term.name) for groups in design.groups)
    sizes = {groups.term.name: groups.size for groups in design.groups}
    widths = np.bincount(owners, design.group_widths).astype(int)
    groupings = Groupings(tuple(widths.tolist()), tuple(sizes.values()))
    if single := [name for name, size in sizes.items() if size == 1]:
        raise DataError(
            f"{listed(single)} has only one group in the rows fitted, so its effect cannot be told "
            "apart from the fixed ones. Remove that random term."
        )
    for groups, width in zip(design.groups, design.group_widths, strict=True):
        _check_width(groups, width)
    return groupings, owners


def with_shared_codes(owners: Sequence[int], batch: Batch) -> Batch:
    """The batch with one grouping for all the terms that have the same labels."""
    assert batch.groups is not None
    joined: dict[int, list[Cells]] = {}
    for owner, term in zip(owners, batch.groups.groupings, strict=True):
        cells = joined.setdefault(owner, [])
        codes = (cells or term)[0].codes  # one array, by which the tables know a shared grouping
        cells += [replace(own, codes=codes) for own in term]
    return batch._replace(groups=GroupColumns(tuple(map(tuple, joined.values()))))


def with_shifted_groups(design: Design, batch: Batch) -> Batch:
    """An unshifted batch with its groups' columns as a shifted one has them."""
    assert batch.groups is not None
    terms = tuple(
        tuple(
            replace(cells, values=cells.values - shift) if shift else cells
            for cells, shift in zip(term, groups.layout.coding.shift, strict=True)
        )
        for term, groups in zip(batch.groups.groupings, design.groups, strict=True)
    )
    return batch._replace(groups=GroupColumns(terms))


def variances_of(
    design: Design, tables: Tables, weight: float, observations: float | None
) -> Variances:
    """The terms with their whiteners. `observations` is given if there is a residual variance."""
    groupings, owners = groupings_of(design)
    groupings = groupings.ordered(tables)
    _check_crossed(design, groupings, owners)
    spans = pairwise(np.cumsum([0, *design.group_widths]))
    whiteners = tuple(
        _whitener(groups, own_blocks(tables, range(*span)).sum(axis=2) / weight)
        for groups, span in zip(design.groups, spans, strict=True)
    )
    variances = Variances(groupings, owners, whiteners)
    _check_groupings(design, tables)
    for at in range(len(groupings.sizes)):
        own = [groups for groups, owner in zip(design.groups, owners, strict=True) if owner == at]
        blocks = own_blocks(tables, groupings.cells(at))
        _check_rows(own, observations)
        _check_slopes(own, blocks)
        _check_distinct(own, variances, at, blocks, observations)
    return variances


def check_not_fixed(design: Design, tables: Tables, explained: Floats) -> None:
    """Refuse effects that the fixed ones already have.

    `explained` is the sum of squares that the fixed effects explain of each group's columns.
    """
    totals = np.concatenate([tables[i, i] for i in range(sum(design.group_widths))])
    parts = (effects_by_group(design, values) for values in (totals, explained))
    for groups, total, part in zip(design.groups, *parts, strict=True):
        if (part.sum(axis=1) > (1 - 1e-9) * total.sum(axis=1)).all():
            raise DataError(
                f"The fixed effects already fit each group of {groups.term.name}, so they cannot "
                f"be told apart from {written_term(groups)}. Keep one or the other."
            )


def written_term(groups: Groups, terms: Sequence[Term] | None = None, bar: str = "|") -> str:
    """A random term as a formula has it."""
    terms = groups.term.terms if terms is None else terms
    left = ["1" if () in terms else "0", *(term_name(term) for term in terms if term)]
    return f"({' + '.join(left)} {bar} {groups.term.name})"


def singular_notes(
    design: Design, singular: Sequence[bool], covariances: Sequence[Floats]
) -> list[Note]:
    """A warning for each term on the boundary, with a simpler one to use."""
    notes = []
    for groups, covariance in compress(zip(design.groups, covariances, strict=True), singular):
        terms, cause, advice = groups.term.terms, "a variance of zero", "Leave that term out."
        if len(covariance) > 1 and covariance.any():
            cause = "a variance of zero or a correlation of ±1"
            options = [written_term(groups, terms[:-1] if len(terms) > 1 else [()])]
            numeric = all(isinstance(factor, Numeric) for factor in groups.factors.values())
            if numeric and len(terms) == len(covariance):  # || does not part a term's columns
                options.append(written_term(groups, bar="||"))
            advice = f"A simpler term is {' or '.join(options)}."
        text = (
            f"The fit is singular: {written_term(groups)} has {cause}. The estimates are the "
            f"optimum, but the data cannot support so many variances. {advice}"
        )
        notes.append(Note(DataWarning, text))
    return notes


def _whitener(groups: Groups, gram: Floats) -> Floats:
    """What makes a term's columns orthonormal, from their mean products."""
    sizes = np.sqrt(gram.diagonal()) + 1e-300
    factor, kept = skipping_cholesky(gram / sizes / sizes[:, None], 1e-12)
    if not kept.all():
        raise DataError(
            f"In {written_term(groups)}, {listed(compress(groups.layout.names, ~kept))} is "
            "constant or a combination of the other columns, so their variances cannot be told "
            "apart. Remove it."
        )
    return inverse(factor * sizes)


def _check_width(groups: Groups, width: int) -> None:
    if width > MOST_CORRELATED:
        group, name = groups.term.name, term_name(groups.term.terms[-1])
        raise DataError(
            f"{written_term(groups)} has {width} correlated effects in each group, and so "
            f"{width * (width + 1) // 2:,} variances and correlations. The limit is "
            f"{MOST_CORRELATED} effects. If {name} is a factor, (1 | {group}/{name}) lets its "
            "levels differ within each group, with one variance."
        )


def _check_crossed(design: Design, groupings: Groupings, owners: Sequence[int]) -> None:
    assert groupings.ordering is not None
    if (crossed := groupings.ordering.crossed) > MOST_CROSSED:
        largest = design.groups[owners.index(groupings.largest)].term.name
        raise DataError(
            f"Beyond those of {largest}, the groups that are not nested take the memory of "
            f"{crossed:,} crossed random effects, and the limit is {MOST_CROSSED:,}. Use fewer "
            "levels, or absorb them with feols or feglm."
        )


def _check_groupings(design: Design, tables: Tables) -> None:
    """Refuse an effect for two factors that make the same groups, as with one class a school."""
    columns = [(groups, name) for groups in design.groups for name in groups.layout.names]
    for (i, (first, name)), (j, (second, other)) in combinations(enumerate(columns), 2):
        if name != other or first.size != second.size or first.term.name == second.term.name:
            continue
        shared = shared_rows(tables[i, j])
        if shared.sum(axis=0).max() == shared.sum(axis=1).max() == 1:
            raise DataError(
                f"{first.term.name} and {second.term.name} put the rows in the same groups, so "
                "their variances cannot be told apart. Keep one or the other."
            )


def _check_rows(terms: Sequence[Groups], observations: float | None) -> None:
    if observations is not None and terms[0].size >= observations:
        raise DataError(
            f"Each group of {terms[0].term.name} has one row, so its effect cannot be told apart "
            f"from the residual. Remove that random term, or use coarser groups."
        )


def _check_slopes(terms: Sequence[Groups], blocks: Floats) -> None:
    names = [name for groups in terms for name in groups.layout.names]
    if "Intercept" not in names:
        return
    level = names.index("Intercept")
    squares = np.einsum("iig->ig", blocks)
    within = (squares - blocks[level] ** 2 / squares[level]).sum(axis=1)
    constant = (within <= 1e-12 * squares.sum(axis=1)) & (np.array(names) != "Intercept")
    if constant.any():
        raise DataError(
            f"{listed(compress(names, constant))} never varies within a group of "
            f"{terms[0].term.name}, so a group's slope cannot be told apart from its intercept. "
            f"Keep it as a fixed effect only."
        )


def _check_distinct(
    terms: Sequence[Groups],
    variances: Variances,
    at: int,
    blocks: Floats,
    observations: float | None,
) -> None:
    """Each parameter adds a pattern to the covariance of the rows. Those must be independent."""
    whitener = block_diag(
        *(w for w, o in zip(variances.whiteners, variances.owners, strict=True) if o == at)
    )
    blocks, patterns = sandwiched(whitener.T, blocks), []
    for own in (own for owner, own in variances.places if owner == at):
        for i, j in combinations_with_replacement(range(own.start, own.stop), 2):
            patterns.append(np.zeros(whitener.shape))
            patterns[-1][i, j] = patterns[-1][j, i] = 1
    # The inner product of two patterns is the sum over groups of tr(A Z′Z B Z′Z).
    moments = np.tensordot(blocks, blocks, (2, 2))
    gram = np.einsum("aij,jkli,bkl->ab", patterns, moments, patterns, optimize=True)
    if observations is not None:  # the residual's pattern is the identity
        traces = np.tensordot(patterns, blocks.sum(axis=2))
        gram = np.block([[gram, traces[:, None]], [traces, observations]])
    sizes = np.sqrt(gram.diagonal()) + 1e-300
    if np.linalg.eigvalsh(gram / sizes / sizes[:, None])[0] < 1e-11:
        others = "each other, or from the residual" if observations is not None else "each other"
        raise DataError(
            f"The variances in {' + '.join(map(written_term, terms))} cannot be told apart from "
            f"{others}. {_likely_cause(terms)}"
        )


def _likely_cause(terms: Sequence[Groups]) -> str:
    group = terms[0].term.name
    intercepts = sum(() in groups.term.terms for groups in terms)
    factors = [g for g in terms if len(g.term.terms) == 1 and len(g.layout.names) > 1]
    if intercepts > 1:
        return f"The intercept is repeated. A slope alone is written (0 + x | {group})."
    if intercepts and factors:
        name = term_name(factors[0].term.terms[0])
        return (
            f"If {name} is a factor, its levels add up to the intercept, and || does not part "
            f"them. Write ({name} | {group}), or (1 | {group}/{name}) for fewer variances."
        )
    return "A group has too few distinct rows, or a term is repeated. Use a simpler term."
