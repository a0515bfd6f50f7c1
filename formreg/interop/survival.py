"""statsmodels' call for a Cox model, and the members of its result."""

from __future__ import annotations

from collections.abc import Mapping
from keyword import iskeyword
from typing import Any, cast

import numpy as np
import pandas as pd
import scipy

from formreg.base.errors import DataError, FormregError, FormulaError, check_choice
from formreg.design.language.parts import has_random_terms
from formreg.design.response import ResponseSpec
from formreg.fitting.hints import borrowed
from formreg.fitting.imputed import model_function
from formreg.fitting.model import Inputs
from formreg.models.survival.hazards.coxph import Cox, CoxResult
from formreg.models.survival.hazards.model import relative_risk
from formreg.models.survival.hazards.result import HazardsView
from formreg.numerics.arrays import Floats
from formreg.results.view import view_of

attribute = borrowed("result", "coxph")


class PHReg(Cox):
    """A Cox model whose `groups` are enough to ask for clustered errors."""

    def fit(self, groups: Any = None, **options: Any) -> CoxResult:
        """Fit as `coxph` does. With `groups`, the errors are clustered by them."""
        if groups is not None:
            options.setdefault("cov_type", "cluster")
        return super().fit(groups=groups, **options)


@model_function
def phreg(
    formula: str,
    data: Any,
    status: Any = None,
    entry: Any = None,
    strata: Any = None,
    offset: Any = None,
    subset: Any = None,
    ties: str = "breslow",
    missing: str = "drop",
    *,
    env: Mapping[str, Any] | None = None,
) -> PHReg:
    """Set up a Cox model by statsmodels' call. New code is plainer with `coxph`.

    Parameters
    ----------
    formula : str
        Its response is the time, as in ``"days ~ age + sex"``.
    status, entry, strata : str, Series or array, optional
        Whether each row had the event, when it came under observation, and its stratum. By default
        every row had the event. As in R, a row is at risk only after its entry.
    ties : {"breslow", "efron"}
    data, offset, subset, missing, env
        As for `coxph`.

    Returns
    -------
    Cox
        Call its `fit()`, with `groups` for clustered errors.
    """
    check_choice("ties", ties := str(ties).lower(), ("breslow", "efron"))
    time, tilde, terms = (part.strip() for part in str(formula).partition("~"))
    if not (time and tilde) or time.startswith("Surv("):
        raise FormulaError(
            'phreg takes "time ~ x", with status=. For "Surv(time, event) ~ x", use coxph.'
        )
    names = {}
    for role, values in {"status": status, "entry": entry, "strata": strata}.items():
        if values is not None:
            data, names[role] = _with_column(data, role, values)
    ends = [time, names.get("status", f"{time} == {time}" if "entry" in names else "")]
    text = f"Surv({', '.join(filter(None, [names.get('entry'), *ends]))}) ~ {terms}"
    text += f" + strata({names['strata']})" if "strata" in names else ""
    inputs = Inputs(text, data, None, None, missing, env, offset, subset=subset)
    inputs = inputs._replace(syntax="random") if has_random_terms(text) else inputs
    model = PHReg("coxph", inputs, ResponseSpec("times", None), relative_risk("cox", ties))
    vars(model)["_ties"] = ties
    return model


def _with_column(data: Any, role: str, values: Any) -> tuple[Any, str]:
    """Data that has these values as a column, and that column as a formula writes it."""
    name = values if isinstance(values, str) else getattr(values, "name", None)
    if not isinstance(values, str):
        if not isinstance(data, pd.DataFrame):
            raise FormregError(f"Unless the data is a pandas DataFrame, {role} must name a column.")
        if np.shape(values) != (len(data),):
            raise DataError(f"{role} needs a value for each of the {len(data):,} rows.")
        if isinstance(values, pd.Series) and not values.index.equals(data.index):
            raise DataError(f"The index of {role} is not that of the data.")
        if not (isinstance(name, str) and name in data and data[name].equals(values)):
            name = role
            while name in data:
                name += "_"
            data = data.assign(**{name: values})
    plain = str(name).isidentifier() and not iskeyword(str(name))
    return data, str(name) if plain else f"Q({name!r})"


@attribute
def martingale_residuals(fit: CoxResult) -> Floats:
    """As R's. Those of statsmodels leave out the hazard at a row's own time."""
    return np.array(fit.resid)


@attribute
def schoenfeld_residuals(fit: CoxResult) -> Floats:
    """(rows, columns), which is NaN for a row with no event."""
    events, residuals = cast(HazardsView, view_of(fit)).schoenfeld("schoenfeld_residuals")
    return np.where(events[:, None], residuals, np.nan)


@attribute
def baseline_cumulative_hazard(fit: CoxResult) -> list[list[Floats]]:
    """Each stratum's event times, with the cumulative hazard and the survival just before them."""
    view, found = cast(HazardsView, view_of(fit)), []
    baseline = view.baseline
    tolerance = view.risk_solution("baseline_cumulative_hazard").hazards.timeline.tolerance
    for stratum in range(len(baseline.ends)):
        own = baseline.strata == stratum
        hazards = np.r_[0, np.exp(baseline.logs[own])][:-1]
        found.append([baseline.times[own] + tolerance, hazards, np.exp(-hazards)])
    return found


@attribute
def baseline_cumulative_hazard_function(fit: CoxResult) -> dict[int, Any]:
    """The same as a function of the time, by the number of each stratum."""
    found = {}
    for at, (times, hazards, _) in enumerate(baseline_cumulative_hazard(fit)):
        last = hazards[-1] if len(hazards) else 0
        ends = (np.r_[-np.inf, times, np.inf], np.r_[0, hazards, last])
        found[at] = scipy.interpolate.interp1d(*ends, kind="zero")
    return found
