"""Describe a fit from another library, so that it can stand in a table beside formreg's."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import singledispatch
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from formreg.base.errors import FormregError, listed
from formreg.numerics.arrays import Floats
from formreg.render.findings import without_noise
from formreg.render.labels import Label, Part
from formreg.render.summary import AS_GIVEN, Description
from formreg.results.remarks import ERRORS
from formreg.results.view import own_view
from formreg.several.side_by_side import Look

MEMBERS = ("params", "bse", "pvalues")
# What exp(coefficient) is a ratio of, by statsmodels' names for a model, or a family and a link.
RATIOS = {
    "Logit": "odds",
    "Binomial Logit": "odds",
    "Binomial Log": "risk",
    "Poisson": "rate",
    "Poisson Log": "rate",
    "NegativeBinomial Log": "rate",
    "Gamma Log": "mean",
    "PHReg": "hazard",
}


def is_foreign(fit: Any) -> bool:
    """Whether this is a fit from another library that a table can show."""
    return own_view(fit) is None and all(hasattr(fit, name) for name in MEMBERS)


@singledispatch
def describe_foreign(fit: Any, alpha: float, look: Look, known: Sequence[Label]) -> Description:
    """The fit's description. Its coefficients share the rows of the `known` ones named alike.

    A result of formreg's that is no regression registers a way of its own.
    """
    model = getattr(fit, "model", None)
    tidy, remarks = _coefficients(fit, model), []
    if (limits := _own_limits(fit, alpha, tidy.index)) is None:
        margins = np.outer(tidy["std_error"], special.ndtri([alpha / 2, 1 - alpha / 2]))
        limits = tidy[["estimate"]].to_numpy() + margins
        remarks += ["The intervals are from the normal distribution."] * look.intervals
    tidy[["conf_low", "conf_high"]] = limits
    if (ratio := _ratio(model)) is None and look.ratios:
        remarks.append("The estimates are not exponentiated.")
    response = getattr(model, "endog_names", None)
    facts = {"Response": response if isinstance(response, str) else "the response"}
    kind = str(getattr(fit, "cov_type", AS_GIVEN))
    facts["Covariance"] = ERRORS.get(kind, kind)
    return Description(
        title=f"{type(fit if model is None else model).__name__} fit",
        formula="",
        facts=facts,
        statistics={},
        tidy=without_noise(tidy),
        labels=_labels(list(map(str, tidy.index)), known),
        classes=(),
        response_columns=(),
        alpha=alpha,
        statistic="z",
        ratio=ratio,
        warnings=(),
        remarks=tuple(remarks),
    )


def _coefficients(fit: Any, model: Any) -> pd.DataFrame:
    """The estimates, errors and p-values, matched by their names if they have any."""
    given = [getattr(fit, name) for name in MEMBERS]
    given = [pd.Series(values) if isinstance(values, dict) else values for values in given]
    if np.ndim(given[0]) != 1 or len(set(map(np.shape, given))) > 1:
        raise FormregError(
            "A fit from another library needs params, bse and pvalues with one number for each "
            f"coefficient. Those of this {type(fit).__name__} are shaped "
            f"{listed(map(np.shape, given))}."
        )
    names = (
        given[0].index if isinstance(given[0], pd.Series) else getattr(model, "exog_names", None)
    )
    if names is None or len(names) != len(given[0]):
        names = [f"x{place}" for place in range(1, len(given[0]) + 1)]
    if len(set(names)) < len(names):
        raise FormregError(f"The coefficients of this {type(fit).__name__} repeat a name.")
    columns = dict(zip(("estimate", "std_error", "p_value"), given, strict=True))
    return pd.DataFrame(columns, names, dtype=float)


def _own_limits(fit: Any, alpha: float, names: pd.Index) -> Floats | None:
    with suppress(AttributeError, TypeError):
        limits = fit.conf_int(alpha=alpha)
        if np.shape(limits) == (len(names), 2):
            return np.asarray(pd.DataFrame(limits, names), float)
    return None


def _ratio(model: Any) -> str | None:
    family = getattr(model, "family", None)
    parts = [model] if family is None else [family, getattr(family, "link", None)]
    return RATIOS.get(" ".join(type(part).__name__ for part in parts))


def _labels(names: list[str], known: Sequence[Label]) -> tuple[Label, ...]:
    """A term that lacks one of its known columns may have another reference, so it shares none."""
    present = set(names)
    incomplete = {label.term for label in known if label.name not in present}
    shared = {label.name: label for label in known if label.term not in incomplete}
    return tuple(
        shared.get(name)
        or Label(name, name, () if name in ("Intercept", "const") else (Part(name, name, (name,)),))
        for name in names
    )
