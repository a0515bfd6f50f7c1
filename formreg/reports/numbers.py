"""Numbers as text. None that is not zero is ever shown as zero."""

from __future__ import annotations

import math

SMALLEST_P = 1e-300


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
