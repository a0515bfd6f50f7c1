"""Match the options that name classes to a response whose labels were replaced by codes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from formreg.base.errors import DataError, listed
from formreg.design.values.factors import in_order
from formreg.numerics.arrays import Array


def could_be_codes(y: Any, classes: Array) -> bool:
    """Whether scikit-learn may have put each label's place among the sorted ones in its stead.

    `cross_val_predict` does so for probabilities, and so do the ensembles.
    """
    return isinstance(y, np.ndarray) and y.dtype.kind == "i" and classes[0] >= 0


def for_codes(options: dict[str, Any], formula: str, codes: list[int]) -> dict[str, Any]:
    """The options with those that name classes put in terms of the classes' codes."""
    options = dict(options)
    if (levels := options.get("levels")) is not None and (code := _coding(list(levels), codes)):
        options["levels"] = [code[level] for level in levels]
    priors = options.get("priors")
    if isinstance(priors, Mapping | pd.Series) and (code := _coding(list(priors.keys()), codes)):
        options["priors"] = {code[label]: share for label, share in priors.items()}
    if codes != list(range(len(codes))):
        return options
    # One label does not show its place. The probabilities seldom depend on it, though.
    lopsided = options.get("link") not in (None, "logit", "probit") or "offset(" in formula
    lopsided |= any(options.get(name) is not None for name in ("offset", "exposure"))
    for name in ("event", "base"):
        if options.get(name) not in (None, *codes):
            if lopsided:
                raise DataError(
                    f"y holds codes, as scikit-learn often passes, so {name}={options[name]!r} "
                    f"cannot be found. Leave it out, and pass y == {options[name]!r} as y."
                )
            del options[name]
    return options


def _coding(named: list[Any], codes: list[int]) -> dict[Any, int]:
    """Each named class's code, or nothing if y holds the classes themselves."""
    if set(codes) <= set(named) or codes[-1] >= len(named):
        return {}
    if codes[-1] < len(named) - 1:
        raise DataError(
            f"y holds the codes {listed(codes)}, as scikit-learn often passes, and they cannot be "
            f"matched to {listed(named)}. Name only the classes that y has, and use folds that "
            "each have them all."
        )
    return {label: code for code, label in enumerate(in_order(named))}
