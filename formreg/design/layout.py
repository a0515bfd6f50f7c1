"""The design matrix's columns, named and ordered as in patsy, and how a block stores them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import combinations, product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from formreg.base.errors import DataError, FormulaError, listed
from formreg.design.bases.contrasts import Contrast
from formreg.design.language.algebra import Term, part_of
from formreg.design.values.factors import Categorical, Factor, Numeric
from formreg.numerics.arrays import Floats, Ints
from formreg.numerics.rows import Coding

MOST_COEFFICIENTS = 10_000
FEW_COLUMNS = 8  # a factor with at most this many columns is faster dense than as codes
MOST_CROSSED = 14  # categorical factors in one term
SMALL_CODING = 40_000  # a matrix with at most this many entries is faster dense than sparse


@dataclass(frozen=True)
class Product:
    """A group of design columns: a product of numeric columns times a categorical coding.

    A cell is one combination of the categorical factors' levels. If `table` is given, each row's
    cell is looked up in that (columns, cells) array to make dense columns. Otherwise the block
    stores the cell codes themselves, or there is no categorical factor. `shift` is a typical
    value, which can be subtracted to centre the column.
    """

    numbers: tuple[tuple[str, int], ...]  # each numeric factor with the index of its column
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
    """The names of the columns, the columns of each term, and the products in a block.

    A design in several parts has a layout for each of them, and their columns one after another.
    """

    names: tuple[str, ...]
    terms: Mapping[Term, range]
    products: tuple[Product, ...]
    dense_width: int
    coding: Coding
    pieces: tuple[tuple[tuple[str, str], ...], ...]  # each column's (factor, suffix) pairs
    subterms: Mapping[Term, Sequence[_Subterm]] = field(default_factory=dict)
    written: tuple[Term, ...] = ()  # the terms in the formula's order
    parts: tuple[Layout, ...] = ()

    @property
    def has_intercept(self) -> bool:
        return () in self.terms

    def only(self, terms: Sequence[Term], factors: Mapping[str, Factor]) -> tuple[Layout, Ints]:
        """The layout of some terms, coded as they are here, and the places of its columns."""
        places = [at for term in terms for at in self.terms[term]]
        if self.parts:
            own = [[term for term in terms if term in part.terms] for part in self.parts]
            layouts = [part.only(t, factors)[0] for part, t in zip(self.parts, own, strict=True)]
            return joined(layouts), np.array(places, np.intp)[self._by_part(places)]
        subterms = [subterm for term in terms for subterm in self.subterms[term] if subterm.width]
        names = tuple(self.names[at] for at in places)
        layout = Layout(names, {}, *_blocks(subterms, factors, len(names), True), ())
        return layout, np.array(places, np.intp)

    def _by_part(self, places: Sequence[int]) -> Ints:
        return np.argsort(self.coding.owners[list(places)], kind="stable")

    def terms_with(self, columns: ArrayLike) -> list[str]:
        """The names of the terms that have any of the flagged columns."""
        flags = np.asarray(columns)
        return [
            term_name(t) for t, span in self.terms.items() if flags[span.start : span.stop].any()
        ]


@dataclass(frozen=True)
class _Subterm:
    """Patsy's subterm: some of a term's factors, each with its contrast, or None if numeric."""

    term: Term
    codings: Mapping[str, Contrast | None]
    widths: tuple[int, ...]

    @property
    def width(self) -> int:
        return math.prod(self.widths)


def term_name(term: Term) -> str:
    """A term as patsy names it, after the name of any part."""
    return _in_part(term, ":".join(term))


def _in_part(term: Term, name: str) -> str:
    return (f"{part}." if (part := part_of(term)) else "") + (name or "Intercept")


def lay_out_parts(
    parts: Sequence[Sequence[Term]],
    factors: Mapping[str, Factor],
    most: int,
    absorbs: bool = False,
    strata: Sequence[str] = (),
) -> Layout:
    """The layout of each part's terms. Each is coded as it would be on its own."""
    layout = joined([lay_out(terms, factors, most, absorbs, strata) for terms in parts])
    _check_distinct(layout.names)
    return layout


def joined(parts: Sequence[Layout]) -> Layout:
    """One layout of these parts."""
    if len(parts) == 1:
        return parts[0]
    terms, start = dict[Term, range](), 0
    for part in parts:
        terms |= {t: range(start + span.start, start + span.stop) for t, span in part.terms.items()}
        start += len(part.names)
    codings = tuple(part.coding for part in parts)
    entries = sparse.coo_array(sparse.block_diag([sparse.coo_array(c.contrasts) for c in codings]))
    constant = codings[0].constant
    coding = Coding(
        _matrix(entries.data, (entries.row, entries.col), entries.shape),
        np.concatenate([own.shift for own in codings]),
        None if constant is None else np.pad(constant, (0, start - len(constant))),
        parts=codings,
    )
    return Layout(
        tuple(name for part in parts for name in part.names),
        terms,
        (),
        sum(part.dense_width for part in parts),
        coding,
        tuple(piece for part in parts for piece in part.pieces),
        {term: own for part in parts for term, own in part.subterms.items()},
        tuple(term for part in parts for term in part.written),
        tuple(parts),
    )


def lay_out(
    terms: Sequence[Term],
    factors: Mapping[str, Factor],
    most: int,
    absorbs: bool = False,
    strata: Sequence[str] = (),
) -> Layout:
    """Choose each term's coding so that no column is redundant by construction, as patsy does.

    With `absorbs`, the intercept and any terms of `strata` shape the codings, but have no columns.
    """
    check_least_width(terms, {name: _least_width(factor) for name, factor in factors.items()}, most)
    subterms, spans, start = [], {}, 0
    by_term: dict[Term, list[_Subterm]] = {}
    for term, found in _subterms(terms, factors):
        by_term[term] = found
        if absorbs and set(term) <= set(strata):
            continue
        subterms += [subterm for subterm in found if subterm.width]
        spans[term] = range(start, start := start + sum(subterm.width for subterm in found))
        if start > most:
            _check_width({term: span.stop - span.start for term, span in spans.items()}, most)
    if terms and not subterms and not absorbs:
        raise DataError("The formula gives no columns, as each of its factors has one level.")
    pieces = tuple(column for subterm in subterms for column in _name_parts(subterm))
    stems = {name: getattr(factor, "stem", None) or name for name, factor in factors.items()}
    names = tuple(_in_part(terms[0], ":".join(stems[n] + end for n, end in c)) for c in pieces)
    _check_distinct(names)
    blocks = _blocks(subterms, factors, len(names), absorbs)
    return Layout(names, spans, *blocks, pieces, by_term, tuple(t for t in terms if t in spans))


def _check_distinct(names: Sequence[str]) -> None:
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise DataError(f"Two columns would both be named {listed(repeated)}. Rename one's source.")


def check_least_width(terms: Sequence[Term], least: Mapping[str, int], most: int) -> None:
    """Refuse a design that must be too wide, before any time is spent on its contrasts.

    `least` has the smallest number of columns that each factor can give.
    """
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
    """The error for a design that is too wide when no single term gives most of the columns."""
    return DataError(
        f"The model would have more than {most:,} coefficients, from {count:,} terms. "
        f"Leave out columns or the deeper interactions{_or_penalty(most)}."
    )


def _or_penalty(most: int) -> str:
    """Suggest a penalty, unless the limit shows that the model already has one."""
    return ", or use a penalty" if most <= MOST_COEFFICIENTS else ""


def _least_width(factor: Factor) -> int:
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
    """Yield each term's subterms in patsy's order: by numeric factors, then by degree."""
    groups: dict[frozenset[str], list[Term]] = {frozenset(): []}
    for term in terms:
        numeric = frozenset(name for name in term if isinstance(factors[name], Numeric))
        groups.setdefault(numeric, []).append(term)
    for numeric, group in groups.items():
        covered: set[frozenset[str]] = set()
        for term in sorted(group, key=len):
            categorical = [name for name in term if name not in numeric]
            if len(categorical) > MOST_CROSSED:
                raise FormulaError(f"{term_name(term)} crosses more than {MOST_CROSSED} factors.")
            if categorical and (indicators := _indicator_subterm(term, factors)):
                yield term, [indicators]
                continue
            yield term, [_subterm(term, full, factors) for full in _codings(categorical, covered)]


def _indicator_subterm(term: Term, factors: Mapping[str, Factor]) -> _Subterm | None:
    """An `i()` term with a reference, or times a factor, has just the columns that it names."""
    labels = {name: f for name in term if isinstance(f := factors[name], Categorical)}
    if not any(
        f.stem and (len(labels) > 1 or f.full.width < len(f.levels)) for f in labels.values()
    ):
        return None
    subterm = _subterm(term, dict.fromkeys(labels, True), factors)
    codings, widths = dict(subterm.codings), dict(zip(term, subterm.widths, strict=True))
    for name, factor in labels.items():
        if not factor.stem and tuple(map(repr, factor.levels)) == ("False", "True"):
            codings[name], widths[name] = Contrast(("",), None, 0), 1  # as if it were 0 and 1
    return _Subterm(term, codings, tuple(widths.values()))


def _codings(categorical: list[str], covered: set[frozenset[str]]) -> list[dict[str, bool]]:
    """For each subterm, map its categorical factors to whether they get full-rank coding.

    This is patsy's algorithm. The term must span every subset of its factors that no earlier term
    covers. Each such subset starts as a subterm with reduced-rank coding. Two subterms that differ
    by one factor are then merged, and that factor gets full-rank coding.
    """
    if not categorical and not covered:
        covered.add(frozenset())
        return [{}]
    subsets = [s for size in range(len(categorical) + 1) for s in combinations(categorical, size)]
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
        longer = [(places.get(short | {(name, False)}, -1), name) for name in categorical]
        if joins := [(other, name) for other, name in longer if other > place]:
            other, name = min(joins)
            joined = short | {(name, True)}
            del places[short], places[slots[other]]
            slots[place], slots[other], places[joined] = None, joined, other
            # An earlier subterm may now be able to merge with the new one, so revisit those first.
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


def _name_parts(subterm: _Subterm) -> Iterator[tuple[tuple[str, str], ...]]:
    """Each column's factors with their suffixes. The first factor varies fastest."""
    choices = []
    for (name, contrast), width in zip(subterm.codings.items(), subterm.widths, strict=True):
        numbered = [f"[{k}]" for k in range(width)] if width > 1 else [""]
        choices.append([(name, end) for end in (contrast.suffixes if contrast else numbered)])
    return (column[::-1] for column in product(*reversed(choices)))


def _blocks(
    subterms: list[_Subterm], factors: Mapping[str, Factor], width: int, absorbs: bool
) -> tuple[tuple[Product, ...], int, Coding]:
    """A block's products, its number of dense columns, and its map to the design's columns."""
    constant = None if absorbs or not subterms else _constant_coefficients(subterms[0], width)
    placed, start = [], 0
    for subterm in subterms:
        for made, columns, contrasts in _products(
            subterm, factors, absorbs or constant is not None
        ):
            placed.append((made, [start + column for column in columns], contrasts))
        start += subterm.width
    placed.sort(key=lambda entry: entry[0].coded)
    rows: list[int] = []
    places: list[int] = []
    entries: list[float] = []
    shift, raw, dense_width = np.zeros(width), 1, 1
    for made, columns, contrasts in placed:
        if contrasts is None:
            first = raw if made.numbers or made.labels else 0  # the intercept is the row of ones
            rows += range(first, first + len(columns))
            places += columns
            entries += [1.0] * len(columns)
            shift[columns[0]] = made.shift  # only a product of one column is shifted
            dense_width = raw = raw + (len(columns) if first else 0)
        else:
            rows += (raw + contrasts.row).tolist()
            places += np.take(columns, contrasts.col).tolist()
            entries += contrasts.data.tolist()
            raw += made.cells
    matrix = _matrix(entries, (rows, places), (raw, width))
    products = tuple(made for made, _, _ in placed if made.numbers or made.labels)
    return products, dense_width, Coding(matrix, shift, constant)


def _matrix(entries: Any, indices: Any, shape: tuple[int, int]) -> Floats | sparse.csr_array:
    if math.prod(shape) > SMALL_CODING:
        return sparse.csr_array((entries, indices), shape)
    matrix = np.zeros(shape)
    matrix[indices] = entries
    return matrix


def _constant_coefficients(first: _Subterm, width: int) -> Floats | None:
    """Coefficients that give a column of ones, from the intercept or a full set of indicators."""
    codings = first.codings.values()
    if all(c is not None and c.matrix is None and c.reference is None for c in codings):
        return np.asarray(np.arange(width) < first.width, float)
    return None


def _products(
    subterm: _Subterm, factors: Mapping[str, Factor], shifted: bool
) -> Iterator[tuple[Product, list[int], sparse.coo_array | None]]:
    """Each product of numeric columns, with its columns and any contrasts to apply."""
    centres = {n: f.centre for n in subterm.codings if isinstance(f := factors[n], Numeric)}
    if subterm.width == 1 and len(centres) == len(subterm.codings):
        # A fast path for plain numbers, as there may be thousands of these.
        typical = math.prod([float(centre[0]) for centre in centres.values()])
        plain = tuple([(name, 0) for name in centres])
        yield Product(plain, (), None, typical if shifted and plain else 0.0), [0], None
        return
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
        kron = reduce(lambda fast, slow: np.kron(slow, fast), (c.dense() for c in codings))
        table = kron.T.copy()
    grid = np.arange(subterm.width).reshape(subterm.widths, order="F")
    for picks in product(*(range(len(centre)) for centre in centres.values())):
        numbers = dict(zip(centres, picks, strict=True))
        columns = np.ravel(grid[tuple(numbers.get(n, slice(None)) for n in subterm.codings)], "F")
        typical = math.prod(float(centres[name][pick]) for name, pick in numbers.items())
        shift = typical if shifted and numbers and not labels else 0.0
        yield Product(tuple(numbers.items()), labels, table, shift), columns.tolist(), contrasts
