"""Numbers as text. A nonzero number is never shown as zero."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from formreg.base.errors import FormregError

SMALLEST_P = 1e-300
LARGEST_LOG = 700  # the exponential of a larger number is near overflow
SMALLEST_LOG = 1e-9
SMALLEST_FIXED = 1e-6  # a smaller number has too many zeros to count
LIKE_SIZE = 1000  # numbers within this factor of each other are of like size

Writer = Callable[[float], str]


@dataclass(frozen=True)
class Notation:
    """A way to write numbers: with `decimals` from `low` to `high`, and an exponent beyond."""

    decimals: int
    low: float
    high: float
    exponent_decimals: int

    def __call__(self, value: float) -> str:
        if not math.isfinite(value):
            return "NaN" if math.isnan(value) else f"{value}"
        text = f"{value or 0:.{self.decimals}f}"  # `or` drops the sign of a zero
        fixed = value == 0 or (self.low <= abs(value) <= self.high and float(text) != 0)
        return text if fixed else f"{value:.{self.exponent_decimals}e}"


def column(values: Iterable[float], digits: int = 4) -> Notation:
    """The one number of decimals that gives each of these values `digits` significant digits."""
    notation, sizes = _covering(Notation(digits, 1e-4, 1e9, digits - 1), values)
    needed = (max(digits - 1 - _order(size), digits if size < 1000 else 2) for size in sizes)
    return replace(notation, decimals=max(needed, default=digits))


def four_decimals(values: Iterable[float]) -> Notation:
    """statsmodels' four decimals, or more if that spares numbers of like size an exponent."""
    notation, sizes = _covering(Notation(4, 1e-3, 1e9, 2), values)
    return replace(notation, decimals=max([4, *(1 - _order(size) for size in sizes)]))


def for_ratios(notation: Notation, logs: Iterable[float]) -> Notation:
    """The notation, with the decimals that tell each of these logs' ratios from 1."""
    near = (log for log in logs if SMALLEST_LOG <= abs(log) < 1)
    needed = (1 - _order(log) for log in near if notation(math.exp(log)) == notation(1))
    return replace(notation, decimals=max([notation.decimals, *needed]))


def for_interval(values: Sequence[float]) -> Notation:
    """Two decimals for an estimate and its limits, or more to tell them apart and from zero."""
    finite = [value for value in values if math.isfinite(value)]
    sizes = [*map(abs, finite), (max(finite, default=0) - min(finite, default=0)) / 2]
    needed = [-_order(size) for size in sizes if size >= SMALLEST_FIXED]
    return Notation(max([2, *needed]), SMALLEST_FIXED, 1e6, 2)


def exponentials(logs: Iterable[float]) -> list[float]:
    """The exponentials that a float can hold."""
    return [math.exp(log) for log in logs if abs(log) <= LARGEST_LOG]


def number(value: float) -> str:
    """A number that stands alone, with at least four significant digits."""
    return column([value])(value)


def aligned(values: Iterable[float], digits: int = 4) -> list[str]:
    """The numbers of one column."""
    values = list(values)
    return list(map(column(values, digits), values))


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
    """The exponential of a number, left unevaluated if no float can hold it."""
    return f"exp({write(log)})" if LARGEST_LOG < abs(log) < math.inf else write(math.exp(log))


def odds_ratio(log: float, write: Writer) -> str:
    """An odds ratio from its logarithm. As 1 means no effect, no other ratio is shown as 1."""
    text = exponential(log, write)
    if not 0 < abs(log) < 1 or text != write(1.0):
        return text
    if abs(log) < SMALLEST_LOG:
        return f"exp({write(log)})"
    ratio = math.exp(log)
    fewest = next(decimals for decimals in range(1, 16) if round(ratio, decimals) != 1)
    return f"{ratio:.{fewest}f}"


def check_form(form: str) -> None:
    """Refuse a `float_format` that cannot write a number."""
    try:
        formatted(form, 1.0)
    except (TypeError, ValueError, AttributeError) as error:
        raise FormregError(f'float_format must be like "%.3f", not {form!r}.') from error


def _covering(notation: Notation, values: Iterable[float]) -> tuple[Notation, list[float]]:
    """The notation, widened to write numbers of like size alike, and the sizes that it covers."""
    sizes = [abs(value) for value in values if 0 < abs(value) < math.inf]
    covered = [size for size in sizes if notation.low <= size <= notation.high]
    if not covered or max(sizes) > LIKE_SIZE * min(sizes):
        return notation, covered
    return replace(notation, low=min(notation.low, *sizes), high=max(notation.high, *sizes)), sizes


def _order(value: float) -> int:
    """The power of ten of the first digit."""
    return math.floor(math.log10(abs(value)))
