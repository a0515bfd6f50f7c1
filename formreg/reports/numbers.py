"""Numbers as text. A nonzero number is never shown as zero."""

from __future__ import annotations

import math
import re
from collections.abc import Callable

from formreg.errors import FormregError

SMALLEST_P = 1e-300
LARGEST_LOG = 700  # the exponential of a larger number is near overflow
SMALLEST_LOG = 1e-9


def number(value: float, decimals: int = 4) -> str:
    """At least `decimals` significant digits, in fixed notation where that is short."""
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else f"{value}"
    if value == 0:
        return "0"
    size = math.floor(math.log10(abs(value)))
    if not -4 <= size < 9:
        return f"{value:.{max(decimals - 1, 1)}e}"
    return f"{value:.{max(decimals - 1 - size, decimals if size < 3 else min(decimals, 2))}f}"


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


def published_p_value(value: float) -> str:
    """Three decimals, as journals print them."""
    return "<0.001" if value < 0.001 else p_value(value)


def level(alpha: float) -> str:
    """The confidence level, as in "95%"."""
    return f"{100 * (1 - alpha):.10g}%"


def formatted(form: str | None, value: float) -> str:
    """A number in a format such as "%.2f", or in scientific notation if that would show zero.

    The default is four decimals, or scientific notation for very small and very large numbers.
    """
    if not math.isfinite(value) or value == 0:
        return number(value)
    if form is None:
        return f"{value:.4f}" if 0.001 <= abs(value) < 1e9 else f"{value:.2e}"
    if abs(value) >= 1e15 and "e" not in (form % value).lower():  # the digits would be noise
        return f"{value:.2e}"
    text = (form % value).strip()
    return text if re.search("[1-9]", text) else f"{value:.1e}"


def exponential(log: float, write: Callable[[float], str] = number) -> str:
    """The exponential of a number, left unevaluated if no float can hold it."""
    return f"exp({number(log)})" if LARGEST_LOG < abs(log) < math.inf else write(math.exp(log))


def odds_ratio(log: float, write: Callable[[float], str] = number) -> str:
    """An odds ratio from its logarithm. As 1 means no effect, no other ratio is shown as 1."""
    text = exponential(log, write)
    if not 0 < abs(log) < 1 or text != write(1.0):
        return text
    if abs(log) < SMALLEST_LOG:
        return f"exp({number(log)})"
    return f"{math.exp(log):.{1 - math.floor(math.log10(abs(log)))}f}"


def check_form(form: str | None) -> None:
    """Refuse a `float_format` that cannot write a number."""
    try:
        formatted(form, 1.0)
    except (TypeError, ValueError, AttributeError) as error:
        raise FormregError(f'float_format must be like "%.3f", not {form!r}.') from error
