"""The columns of a design, under patsy's names and in patsy's order, and how blocks hold them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations, product

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from formreg.design.algebra import Term
from formreg.design.contrasts import Contrast
from formreg.design.factors import Categorical, Factor, Numeric
from formreg.errors import DataError, FormulaError, listed
from formreg.numerics.arrays import Floats
from formreg.numerics.rows import Coding

MOST_COEFFICIENTS = 10_000
FEW_COLUMNS = 8  # up to here, a factor is quicker as dense columns than as codes
MOST_CROSSED = 14  # categorical factors in one term
SMALL_CODING = 40_000  # entries up to which a dense matrix is quicker than a sparse one
_FIRST = np.zeros(1, np.intp)


@dataclass(frozen=True)
class Part:
    """Columns that are a product of numeric columns, times a coding of some factors' cells.

    If `table` is given, its (columns, cells) entries are looked up to make dense columns.
    Otherwise the cells stay codes, or there are no categorical factors at all.
    """

    numbers: tuple[tuple[str, int], ...]
    labels: tuple[tuple[str, int], ...]  # each factor with its count of levels
    table: Floats | None
    shift: float = 0.0

    @property
    def cells(self) -> int:
        return math.prod(count for _, count in self.labels)

    @property
    def coded(self) -> bool:
        return bool(self.labels) and self.table is None


@dataclass(frozen=True)
class Layout:
    """The names of the columns, the columns of each term, and the parts of a block."""

    names: tuple[str, ...]
    terms: Mapping[Term, range]
    parts: tuple[Part, ...]
    dense_width: int
    coding: Coding
    pieces: tuple[tuple[tuple[str, str], ...], ...]  # each column's (factor, suffix) pairs

    @property
    def has_intercept(self) -> bool:
        return () in self.terms

    def terms_with(self, columns: ArrayLike) -> list[str]:
        """The names of the terms that have any of the flagged columns."""
        flags = np.asarray(columns)
        return [
            term_name(t) for t, span in self.terms.items() if flags[span.start : span.stop].any()
        ]


@dataclass(frozen=True)
class _Subterm:
    """A term's factors that take part, each with its contrast or, if numeric, with None."""

    term: Term
    codings: Mapping[str, Contrast | None]
    widths: tuple[int, ...]

    @property
    def width(self) -> int:
        return math.prod(self.widths)


def term_name(term: Term) -> str:
    """A term as patsy names it."""
    return ":".join(term) or "Intercept"


def lay_out(terms: Sequence[Term], factors: Mapping[str, Factor], most: int) -> Layout:
    """Choose each term's coding so that no column is redundant by construction, as patsy does."""
    check_least_width(terms, {name: _least(factor) for name, factor in factors.items()}, most)
    subterms, spans, start = [], {}, 0
    for term, found in _subterms(terms, factors):
        subterms += [subterm for subterm in found if subterm.width]
        spans[term] = range(start, start := start + sum(subterm.width for subterm in found))
        if start > most:
            _check_width({term: span.stop - span.start for term, span in spans.items()}, most)
    if not subterms:
        raise DataError("The formula gives no columns, as each of its factors has one level.")
    pieces = tuple(column for subterm in subterms for column in _pieces(subterm))
    names = tuple(":".join(name + end for name, end in column) or "Intercept" for column in pieces)
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise DataError(f"Two columns would both be named {listed(repeated)}. Rename one's source.")
    return Layout(names, spans, *_blocks(subterms, factors, len(names)), pieces)


def check_least_width(terms: Sequence[Term], least: Mapping[str, int], most: int) -> None:
    """Refuse early, from each factor's fewest columns. Contrasts and codings can be costly."""
    _check_width({term: math.prod(least.get(name, 1) for name in term) for term in terms}, most)


def check_classes_width(layout: Layout, outputs: int, classes: int) -> None:
    """Refuse an unpenalised fit that has a set of coefficients for each of too many classes."""
    if len(layout.names) * outputs > MOST_COEFFICIENTS:
        raise DataError(
            f"The model would have more than {MOST_COEFFICIENTS:,} coefficients, from "
            f"{len(layout.names):,} columns and {classes:,} classes. "
            "Join rare classes or levels, leave out terms, or use a penalty."
        )


def too_wide(term: str, most: int) -> DataError:
    """The error for a design with too many coefficients."""
    return DataError(
        f"The model would have more than {most:,} coefficients, most of them from {term}. "
        f"If that is an identifier, leave it out. Otherwise join rare levels{_or_penalty(most)}."
    )


def too_many_terms(count: int, most: int) -> DataError:
    """The error for a design that is too wide though no one term is to blame."""
    return DataError(
        f"The model would have more than {most:,} coefficients, from {count:,} terms. "
        f"Leave out columns or the deeper interactions{_or_penalty(most)}."
    )


def _or_penalty(most: int) -> str:
    """Only a penalised model has a higher limit, and it needs no such advice."""
    return ", or use a penalty" if most <= MOST_COEFFICIENTS else ""


def _least(factor: Factor) -> int:
    return len(factor.centre) if isinstance(factor, Numeric) else factor.reduced.width


def _check_width(widths: Mapping[Term, int], most: int) -> None:
    if (total := sum(widths.values())) > most:
        widest = max(widths, key=widths.__getitem__)
        if 2 * widths[widest] > total:
            raise too_wide(term_name(widest), most)
        raise too_many_terms(len(widths), most)


def _subterms(
    terms: Sequence[Term], factors: Mapping[str, Factor]
) -> Iterator[tuple[Term, list[_Subterm]]]:
    """Terms are grouped by their numeric factors, and the simpler ones in a group come first."""
    groups: dict[frozenset[str], list[Term]] = {frozenset(): []}
    for term in terms:
        numeric = frozenset(name for name in term if isinstance(factors[name], Numeric))
        groups.setdefault(numeric, []).append(term)
    for numeric, group in groups.items():
        covered: set[frozenset[str]] = set()
        for term in sorted(group, key=len):
            labelled = [name for name in term if name not in numeric]
            if len(labelled) > MOST_CROSSED:
                raise FormulaError(f"{term_name(term)} crosses more than {MOST_CROSSED} factors.")
            yield term, [_subterm(term, full, factors) for full in _codings(labelled, covered)]


def _codings(labelled: list[str], covered: set[frozenset[str]]) -> list[dict[str, bool]]:
    """For each subterm, its categorical factors and whether each is coded in full.

    The term must span every subset of its factors that no earlier term covers. A subset and the
    next one that adds a single factor join into one, with that factor coded in full.
    """
    if not labelled and not covered:
        covered.add(frozenset())
        return [{}]
    subsets = [s for size in range(len(labelled) + 1) for s in combinations(labelled, size)]
    fresh = [subset for subset in subsets if frozenset(subset) not in covered]
    covered.update(map(frozenset, fresh))
    slots: list[frozenset[tuple[str, bool]] | None] = [
        frozenset((name, False) for name in subset) for subset in fresh
    ]
    places = {slot: place for place, slot in enumerate(slots)}
    waiting = list(range(len(slots) - 1, -1, -1))
    while waiting:
        short = slots[place := waiting.pop()]
        if short is None:
            continue
        longer = [(places.get(short | {(name, False)}, -1), name) for name in labelled]
        if joins := [(other, name) for other, name in longer if other > place]:
            other, name = min(joins)
            joined = short | {(name, True)}
            del places[short], places[slots[other]]
            slots[place], slots[other], places[joined] = None, joined, other
            # The new subterm may suit an earlier one that had no partner, which then goes first.
            earlier = [places.get(joined - {pair}, place) for pair in joined if not pair[1]]
            waiting += sorted((at for at in earlier if at < place), reverse=True)
    return [dict(slot) for slot in slots if slot is not None]


def _subterm(term: Term, full: dict[str, bool], factors: Mapping[str, Factor]) -> _Subterm:
    codings: dict[str, Contrast | None] = {}
    widths = []
    for name in term:
        if isinstance(factor := factors[name], Numeric):
            codings[name] = None
            widths.append(len(factor.centre))
        elif name in full:
            codings[name] = contrast = factor.full if full[name] else factor.reduced
            widths.append(contrast.width)
    return _Subterm(term, codings, tuple(widths))


def _pieces(subterm: _Subterm) -> Iterator[tuple[tuple[str, str], ...]]:
    """Each column's factors with their suffixes. The first factor varies fastest."""
    choices = []
    for (name, contrast), width in zip(subterm.codings.items(), subterm.widths, strict=True):
        numbered = [f"[{k}]" for k in range(width)] if width > 1 else [""]
        choices.append([(name, end) for end in (contrast.suffixes if contrast else numbered)])
    return (column[::-1] for column in product(*reversed(choices)))


def _blocks(
    subterms: list[_Subterm], factors: Mapping[str, Factor], width: int
) -> tuple[tuple[Part, ...], int, Coding]:
    constant = _constant(subterms[0], width)
    placed, start = [], 0
    for subterm in subterms:
        for part, columns, contrasts in _parts(subterm, factors, constant is not None):
            placed.append((part, start + columns, contrasts))
        start += subterm.width
    placed.sort(key=lambda entry: entry[0].coded)
    shift, raw, dense_width = np.zeros(width), 1, 1
    rows, across, entries = [], [], []
    for part, columns, contrasts in placed:
        if contrasts is None:
            first = raw if part.numbers or part.labels else 0  # the intercept is the row of ones
            rows.append(first + np.arange(len(columns)))
            across.append(columns)
            entries.append(np.ones(len(columns)))
            shift[columns] = part.shift
            dense_width = raw = raw + (len(columns) if first else 0)
        else:
            rows.append(raw + contrasts.row)
            across.append(columns[contrasts.col])
            entries.append(contrasts.data)
            raw += part.cells
    matrix = _matrix(
        np.concatenate(entries), np.concatenate(rows), np.concatenate(across), raw, width
    )
    parts = tuple(part for part, _, _ in placed if part.numbers or part.labels)
    return parts, dense_width, Coding(matrix, shift, constant)


def _matrix(
    entries: Floats, rows: Floats, columns: Floats, height: int, width: int
) -> Floats | sparse.csr_array:
    if height * width > SMALL_CODING:
        return sparse.csr_array((entries, (rows, columns)), (height, width))
    matrix = np.zeros((height, width))
    matrix[rows, columns] = entries
    return matrix


def _constant(first: _Subterm, width: int) -> Floats | None:
    """The intercept, or a full set of indicators, adds up to one."""
    codings = first.codings.values()
    if all(c is not None and c.matrix is None and c.reference is None for c in codings):
        return np.asarray(np.arange(width) < first.width, float)
    return None


def _parts(
    subterm: _Subterm, factors: Mapping[str, Factor], shifted: bool
) -> Iterator[tuple[Part, Floats, sparse.coo_array | None]]:
    """A part for each product of numeric columns, with its columns and any contrasts to apply."""
    centres = {n: f.centre for n in subterm.codings if isinstance(f := factors[n], Numeric)}
    labels = tuple(
        (n, len(f.levels)) for n in subterm.codings if isinstance(f := factors[n], Categorical)
    )
    codings = [contrast for contrast in subterm.codings.values() if contrast is not None]
    coded_width = math.prod(contrast.width for contrast in codings)
    table = contrasts = None
    if coded_width > FEW_COLUMNS and math.prod(count for _, count in labels) <= 8 * coded_width:
        kron = reduce(lambda fast, slow: sparse.kron(slow, fast), (c.sparse() for c in codings))
        contrasts = sparse.coo_array(kron)
    elif codings:
        table = reduce(
            lambda fast, slow: np.kron(slow, fast), (c.dense() for c in codings)
        ).T.copy()
    if subterm.width == 1 and not labels:  # the usual term, of which there may be thousands
        typical = math.prod(float(centre[0]) for centre in centres.values())
        plain = tuple((name, 0) for name in centres)
        yield Part(plain, (), None, typical if shifted and plain else 0.0), _FIRST, None
        return
    grid = np.arange(subterm.width).reshape(subterm.widths, order="F")
    for picks in product(*(range(len(centre)) for centre in centres.values())):
        numbers = dict(zip(centres, picks, strict=True))
        columns = np.ravel(grid[tuple(numbers.get(n, slice(None)) for n in subterm.codings)], "F")
        typical = math.prod(float(centres[name][pick]) for name, pick in numbers.items())
        shift = typical if shifted and numbers and not labels else 0.0
        yield Part(tuple(numbers.items()), labels, table, shift), columns, contrasts
