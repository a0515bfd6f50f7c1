"""How a factor's levels become columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Number, Real
from typing import Any

import numpy as np
import patsy
from scipy import sparse

from formreg.base.errors import DataError, listed
from formreg.numerics.arrays import Floats

MOST_POLY_LEVELS = 95
NAMED_LEVEL = {patsy.Treatment: "reference", patsy.Sum: "omit"}  # where each holds its level


@dataclass(frozen=True)
class Contrast:
    """A (levels, columns) contrast matrix, with a suffix for each column's name.

    For dummy coding `matrix` is None, because it would be large. There is then one indicator column
    for every level except the reference level, or for every level if `reference` is None.
    """

    suffixes: tuple[str, ...]
    matrix: Floats | None = None
    reference: int | None = None

    @property
    def width(self) -> int:
        return len(self.suffixes)

    @property
    def indicated(self) -> list[int]:
        """The code of the level that each indicator column stands for."""
        count = self.width + (self.reference is not None)
        return [code for code in range(count) if code != self.reference]

    def dense(self) -> Floats:
        if self.matrix is not None:
            return self.matrix
        return np.eye(self.width + (self.reference is not None))[:, self.indicated]

    def sparse(self) -> sparse.coo_array:
        if self.matrix is not None:
            return sparse.coo_array(self.matrix)
        shape = (self.width + (self.reference is not None), self.width)
        return sparse.coo_array((np.ones(self.width), (self.indicated, range(self.width))), shape)


def contrasts_for(
    name: str, levels: Sequence[Any], asked: Any, declared: Sequence[Any], lenient: bool
) -> tuple[Contrast, Contrast]:
    """Return the reduced-rank and the full-rank coding for the contrast that C() asked for.

    `declared` also includes the levels that have no rows. If `lenient`, a reference level with no
    rows is replaced by the first level instead of raising an error.
    """
    asked = patsy.Treatment() if asked is None else asked() if callable(asked) else asked
    if type(asked) is patsy.Treatment:
        reference = _named_level(name, list(levels), asked, declared, lenient) or 0
        texts = [level_text(level) for level in levels]
        reduced = tuple(f"[T.{text}]" for code, text in enumerate(texts) if code != reference)
        return Contrast(reduced, None, reference), Contrast(tuple(f"[{text}]" for text in texts))
    if type(asked) is patsy.Sum:
        omitted = _named_level(name, list(levels), asked, declared, lenient)
        asked = patsy.Sum(None if omitted is None else levels[omitted])
    if hasattr(asked, "code_without_intercept"):
        if len(levels) == 1:
            return contrasts_for(name, levels, None, declared, lenient)
        if isinstance(asked, patsy.Poly) and len(levels) > MOST_POLY_LEVELS:
            raise ValueError(f"Poly is not accurate past {MOST_POLY_LEVELS} levels; use a spline")
        reduced_code, full_code = asked.code_without_intercept, asked.code_with_intercept
        return _from_patsy(reduced_code(list(levels))), _from_patsy(full_code(list(levels)))
    if isinstance(asked, str | Real):
        raise ValueError(f"to choose the reference level, write Treatment({asked!r})")
    if not isinstance(asked, patsy.ContrastMatrix):
        matrix = np.asarray(asked, float)
        asked = patsy.ContrastMatrix(matrix, [f"[custom{k}]" for k in range(matrix.shape[1])])
    fixed = _from_patsy(asked)
    if len(asked.matrix) == len(declared) > len(levels):
        fixed = Contrast(fixed.suffixes, fixed.dense()[[declared.index(v) for v in levels]])
    if len(fixed.dense()) != len(levels):
        raise ValueError(f"the contrast has {len(asked.matrix)} rows for {len(levels)} levels")
    return fixed, fixed


def level_text(level: Any) -> str:
    """A level as patsy writes it in a column's name."""
    return level if isinstance(level, str) else repr(level)


def find_level(levels: Sequence[Any], wanted: Any) -> int | None:
    """The code of a level. A date, a period or an interval may be given as the text it prints."""
    if wanted in levels:
        return levels.index(wanted)
    for code, level in enumerate(levels if isinstance(wanted, str) else ()):
        if not isinstance(level, str | Real) and wanted in (
            str(level),
            str(level).removesuffix(" 00:00:00"),
        ):
            return code
    return None


def _from_patsy(coded: patsy.ContrastMatrix) -> Contrast:
    matrix = np.array(coded.matrix, np.float64, order="C")
    if matrix.ndim != 2 or not np.isfinite(matrix).all():
        raise ValueError("a contrast must be a matrix of finite numbers")
    return Contrast(tuple(coded.column_suffixes), matrix)


def _named_level(
    name: str, levels: list[Any], asked: Any, declared: Sequence[Any], lenient: bool
) -> int | None:
    """The code of the level that Treatment() or Sum() names, or None for their default."""
    role = NAMED_LEVEL[type(asked)]
    if (code := find_level(levels, wanted := getattr(asked, role))) is not None:
        return code
    # Patsy reads an integer that is no level as a position. Among numbers, it was meant as a level.
    by_position = isinstance(wanted, int) and -len(levels) <= wanted < len(levels)
    if by_position and wanted not in declared and not any(map(_is_number, levels)):
        return int(wanted % len(levels))
    if wanted is None or lenient:
        return None
    raise DataError(
        f"The {'reference' if role == 'reference' else 'omitted level'} {wanted!r} of {name} has "
        f"no rows. Choose from {listed(levels, 12)}."
    )


def _is_number(level: Any) -> bool:
    if isinstance(level, str):
        return level.lstrip("+-").replace(".", "", 1).isdigit()
    return isinstance(level, Number) and not isinstance(level, bool)
