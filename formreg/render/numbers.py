"""Numbers as text.

A column has one notation, with the decimals that its smallest number needs. If that would make any
number too long to read, they all have an exponent. `_shared` is that rule.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from formreg.base.errors import FormregError

SMALLEST_P = 1e-300
SMALLEST_LOG = 1e-9
SMALLEST_FIXED = 1e-6  # a smaller number has too many zeros to count
MOST_DIGITS = 13  # and a longer one has too many digits
LARGEST_LOG = -math.log(SMALLEST_FIXED)  # beyond it, a ratio is written as exp(log)
SMALLEST_USUAL, LARGEST_USUAL = 1e-4, 1e12  # of a fit's statistics

Writer = Callable[[float], str]


class Unitless(float):
    """A test statistic or a share. No change of units can make a tiny one matter, so it rounds."""


@dataclass(frozen=True)
class Notation:
    """The way that every number of a column is written."""

    decimals: int
    exponent: bool = False

    def __call__(self, value: float) -> str:
        if not math.isfinite(value):
            return "NaN" if math.isnan(value) else f"{value}"
        return f"{value:z.{self.decimals}{'e' if self.exponent else 'f'}}"


WITH_EXPONENT = Notation(3, exponent=True)


def column(values: Iterable[float], digits: int = 4) -> Notation:
    """At least `digits` significant digits, and as many decimals, or two if all are thousands."""
    sizes = _sizes(values)
    return _shared(sizes, digits, digits if min(sizes, default=0) < 1000 else 2)


def with_decimals(values: Iterable[float], decimals: int, digits: int = 1) -> Notation:
    """A customary number of decimals, or more to give each value `digits` significant digits."""
    return _shared(_sizes(values), digits, decimals)


def for_observed(values: Iterable[float]) -> Notation:
    """For values of the data, such as times: four significant digits, less any closing zeros."""
    sizes = _sizes(values)
    fractions = (f"{size:.{max(3 - _order(size), 0)}f}".partition(".")[2] for size in sizes)
    return _shared(sizes, 1, max((len(text.rstrip("0")) for text in fractions), default=0))


def for_ratios(notation: Notation, logs: Iterable[float]) -> Notation:
    """The notation, with the decimals that tell each of these logs' ratios from 1."""
    near = (log for log in logs if SMALLEST_LOG <= abs(log) < 1)
    needed = (1 - _order(log) for log in near if notation(math.exp(log)) == notation(1))
    return replace(notation, decimals=max([notation.decimals, *needed]))


def for_intervals(rows: Iterable[Iterable[float]]) -> Notation:
    """Two decimals for estimates and their limits, or more to tell them apart and from zero."""
    finite = [[value for value in row if math.isfinite(value)] for row in rows]
    margins = ((max(row) - min(row)) / 2 for row in finite if row)
    values = [value for row in finite for value in row]
    return with_decimals([*values, *(size for size in margins if size >= SMALLEST_FIXED)], 2)


def of_ratios(values: Iterable[float], digits: int) -> Writer:
    """For a column of ratios that are given as they are, and not as logs."""
    logs = [math.log(value) for value in values if value > 0]
    notation = for_ratios(column(exponentials(logs), digits), logs)
    return lambda value: odds_ratio(math.log(value), notation) if value > 0 else notation(value)


def for_unlike(values: Iterable[float]) -> Writer:
    """For a list of unlike statistics, in which those of a usual size set the decimals."""
    usual = (size for size in _sizes(values) if SMALLEST_USUAL <= size < LARGEST_USUAL)
    return beside(column([min(usual, default=1)]))


def beside(notation: Notation) -> Writer:
    """For unlike statistics under a column. Only one that its decimals cannot show has an exponent.

    So a variance in tiny units leaves an AIC as it is.
    """
    fixed = Notation(4) if notation.exponent else notation

    def write(value: float) -> str:
        small = 0 < abs(value) < 10.0 ** (1 - fixed.decimals) and not isinstance(value, Unitless)
        return WITH_EXPONENT(value) if small or abs(value) >= LARGEST_USUAL else fixed(value)

    return write


def exponentials(logs: Iterable[float]) -> list[float]:
    """The exponentials that are not extreme."""
    return [math.exp(log) for log in logs if abs(log) <= LARGEST_LOG]


def number(value: float) -> str:
    """A number that stands alone, with at least four significant digits."""
    return column([value])(value)


def aligned(values: Iterable[float], digits: int = 4) -> list[str]:
    """The numbers of one column."""
    values = list(values)
    return list(map(column(values, digits), values))


def aligned_statistics(values: Iterable[float], digits: int = 3) -> list[str]:
    """The test statistics of one column."""
    return aligned(map(Unitless, values), digits)


def aligned_ratios(logs: Iterable[float]) -> list[str]:
    """The ratios of one column, from their logarithms."""
    logs = list(logs)
    notation = for_ratios(column(exponentials(logs)), logs)
    return [odds_ratio(log, notation) for log in logs]


def p_value(value: float) -> str:
    """Three decimals, or two digits of a smaller value."""
    if math.isnan(value):
        return "NaN"
    if value < SMALLEST_P:
        return f"<{SMALLEST_P}"
    return f"{value:.3f}" if value >= 0.001 else f"{value:.1e}"


def count(value: float) -> str:
    """A whole number with its thousands marked."""
    return f"{value:,.0f}"


def degrees(value: float) -> str:
    """Degrees of freedom, which are whole unless some are effective ones."""
    return count(value) if value % 1 == 0 else f"{value:,.2f}"


def aligned_degrees(values: Iterable[float]) -> list[str]:
    """The degrees of freedom of one column."""
    values = list(values)
    decimals = 2 * any(value % 1 > 0 for value in values)
    return [f"{value:,.{decimals}f}" for value in values]


def published_p_value(value: float) -> str:
    """Three decimals, as journals print them."""
    return "<0.001" if value < 0.001 else p_value(value)


def level(alpha: float) -> str:
    """The confidence level, as in "95%"."""
    return f"{100 * (1 - alpha):.10g}%"


def formatted(form: str, value: float) -> str:
    """A number in a format such as "%.2f", or up to its first digit if that would show zero."""
    if not math.isfinite(value):
        return number(value)
    if value == 0:
        return (form % 0.0).strip()
    if abs(value) >= 1e15 and "e" not in (form % value).lower():  # the digits would be noise
        return f"{value:.2e}"
    text = (form % value).strip()
    if re.search("[1-9]", text):
        return text
    digits = f"{value:.{-_order(value)}f}" if abs(value) >= SMALLEST_FIXED else f"{value:.1e}"
    return re.sub(r"-?0+\.?0*", digits, text, count=1)  # a unit in the format stays


def exponential(log: float, write: Writer) -> str:
    """The exponential of a number, left unevaluated if it is extreme.

    An intercept's often is, and must not give its whole column exponents.
    """
    return f"exp({write(log)})" if LARGEST_LOG < abs(log) < math.inf else write(math.exp(log))


def odds_ratio(log: float, write: Writer) -> str:
    """An odds ratio from its logarithm. As 1 means no effect, no other ratio is shown as 1."""
    text = exponential(log, write)
    if not 0 < abs(log) < 1 or text != write(1.0):
        return text
    if abs(log) < SMALLEST_LOG:
        return f"exp({number(log) if isinstance(write, Notation) else write(log)})"
    ratio = math.exp(log)
    fewest = next(decimals for decimals in range(1, 16) if round(ratio, decimals) != 1)
    return f"{ratio:.{fewest}f}"


def check_form(form: str) -> None:
    """Refuse a `float_format` that cannot write a number."""
    try:
        formatted(form, 1.0)
    except (TypeError, ValueError, AttributeError) as error:
        raise FormregError(f'float_format must be like "%.3f", not {form!r}.') from error


def _shared(sizes: list[float], digits: int, least: int) -> Notation:
    """At least `least` decimals, and `digits` significant digits, unless that is too long."""
    if not sizes:
        return Notation(least)
    decimals = max(least, digits - 1 - _order(min(sizes)))
    too_long = min(sizes) < SMALLEST_FIXED or _order(max(sizes)) + 1 + decimals > MOST_DIGITS
    return WITH_EXPONENT if too_long else Notation(decimals)


def _sizes(values: Iterable[float]) -> list[float]:
    """Those of the values that must not be shown as zero."""
    kept = (v for v in values if not (isinstance(v, Unitless) and abs(v) < SMALLEST_USUAL))
    return [abs(value) for value in kept if 0 < abs(value) < math.inf]


def _order(value: float) -> int:
    """The power of ten of the first digit."""
    return math.floor(math.log10(abs(value)))
