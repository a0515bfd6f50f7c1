"""Several fits in one table."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from math import isnan
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from formreg.base.errors import FormregError, check_choice, check_share, counted, listed
from formreg.render import numbers
from formreg.render.dispersion import ALPHA
from formreg.render.findings import denoised
from formreg.render.options import check_flags, new_names, star_levels, texts
from formreg.render.parts import has_parts
from formreg.render.summary import Description
from formreg.render.tables.table import Summary
from formreg.results.remarks import cluster_names, errors_text
from formreg.results.result import Result
from formreg.results.showing.describing import description_of, statistics_of
from formreg.results.showing.description import COUNTS, HEADINGS, METRICS
from formreg.results.view import own_view, view_of
from formreg.several.compare import check_fits
from formreg.several.foot import (
    Foot,
    absorbed_rows,
    alpha_rows,
    counted_rows,
    estimated_alpha,
    family_rows,
    group_names,
    random_rows,
)
from formreg.several.foreign import describe_foreign, is_foreign
from formreg.several.journal import event_counts, follow_up_counts, one_at_a_time, tested
from formreg.several.journal_layout import EVENTS, journal_table
from formreg.several.side_by_side import Arrangement, FootCell, Look, side_by_side

USUAL = (
    "nobs",
    "rsquared",
    "rsquared_adj",
    "rsquared_within",
    "first_stage_f",
    "q",
    "prsquared",
    "alpha",
)
# The statistics for which a fit may have a method of its own, which the notes must then name.
WITH_METHODS = {"aic", "bic", "fvalue", "f_pvalue", "wald", "wald_pvalue"}
STATISTICS = COUNTS | HEADINGS | METRICS | {"converged": "Converged"}


def summary_col(
    results: Any,
    float_format: str | None = None,
    model_names: Sequence[str] = (),
    stars: bool | Sequence[float] = False,
    info_dict: Mapping[str, Callable[[Any], Any]] | None = None,
    regressor_order: Sequence[str] = (),
    drop_omitted: bool = False,
    *,
    rename: Mapping[str, str] | None = None,
    hide: Sequence[str] = (),
    intervals: bool | None = None,
    alpha: float = 0.05,
    odds_ratios: bool | None = None,
    exponentiate: bool | None = None,
    statistics: Sequence[str] | None = USUAL,
    caption: str = "",
    notes: Sequence[str] = (),
    style: str = "stacked",
    unadjusted: bool = False,
    auto_notes: bool = True,
) -> Summary:
    """Set any fitted models side by side. A multinomial gets a column for each class.

    If a fit has a zero or a dispersion part, each part's rows stand under a heading. A name such as
    `"x"` then means that term in every part, `"zero.x"` in one, and `"Dispersion"` a whole part.
    A smooth has one row, with its effective degrees of freedom and its p-value.

    Parameters
    ----------
    results : list of results, or a dict of them by name
        A fit from another library needs `params`, `bse` and `pvalues`.
    float_format : str, optional
        Such as ``"%.2f"``, for every number but counts. By default, four decimals. A number that
        it would show as zero gets more.
    model_names : list of str
        By default (1), (2) and so on.
    stars : bool or list of float
        Mark p-values under 0.1, 0.05 and 0.01, as statsmodels does, or under these levels.
    info_dict : dict, optional
        More rows at the foot: a heading, and a function of a fit. The cell is empty for a fit
        that lacks an attribute which the function asks for, but it is an error if all do.
    regressor_order : list of str
        Columns (``"species[T.Gentoo]"``), whole terms or variables to put first. A variable
        with no term of its own stands for every row that uses it, as in a spline.
    drop_omitted : bool
        Show only those.
    rename : dict, optional
        New labels for columns, terms, variables, responses, groups or weights. One that no model
        has is passed over, but it is an error if all are. A label of None keeps the name.
    hide : list of str
        Columns, terms or variables to leave out. A note names them.
    intervals : bool, optional
        Show 1 − alpha intervals in place of standard errors. The default for ratios.
    alpha : float
        For the intervals.
    odds_ratios, exponentiate : bool, optional
        Two names for one option: show odds, risk, rate or mean ratios, for the models whose
        coefficients are the logs of such. The default in the journal style.
    statistics : list of str
        The rows at the foot, named as in `glance()`. One that no model has is left out, but it
        is an error if all are.
    caption : str
    notes : str or list of str
        Added after the notes on standard errors, events, reference levels, lost rows and warnings.
    style : {"stacked", "journal"}
        Errors go under the estimates, as in economics. Or, as in medicine, each model has a column
        such as "OR (95% CI)" and one of p-values, a factor has a heading with its overall p-value,
        and the foot has N and the events. That style has two decimals by default.
    unadjusted : bool
        In the journal style, add each term's estimates from a fit of it alone to the same rows.
    auto_notes : bool
        False leaves only your own `notes`, without even the warnings.

    Returns
    -------
    Summary
        It prints as text, and has `as_html()`, `as_latex()`, `as_markdown()` and `save(path)`.
    """
    check_choice("style", style, ("stacked", "journal"))
    check_flags(drop_omitted=drop_omitted, intervals=intervals, unadjusted=unadjusted)
    check_flags(odds_ratios=odds_ratios, exponentiate=exponentiate, auto_notes=auto_notes)
    if {odds_ratios, exponentiate} == {True, False}:
        raise FormregError("odds_ratios is another name for exponentiate. Give one of them.")
    if drop_omitted and not texts(regressor_order):
        raise FormregError("drop_omitted=True shows only the regressor_order, which is empty.")
    journal = style == "journal"
    if unadjusted and not journal:
        raise FormregError('unadjusted=True needs style="journal".')
    if journal and intervals is False:
        raise FormregError('style="journal" always shows intervals.')
    only_name = "Adjusted" if unadjusted else "" if journal else "(1)"
    fits = _named(results, texts(model_names), only_name)
    if float_format is not None:
        numbers.check_form(float_format)
    check_share("alpha", alpha)
    if not isinstance(info_dict, Mapping | None):
        raise FormregError('info_dict must be a dict, as in {"SSR": lambda fit: fit.ssr}.')
    renamed = new_names(rename)
    ratios = bool(odds_ratios or exponentiate)
    intervals = journal or (ratios if intervals is None else intervals)
    if alpha != 0.05 and not intervals:
        raise FormregError("alpha is for intervals=True. For the stars, write stars=[0.05, 0.01].")
    look = Look(float_format, star_levels(stars), intervals, ratios, journal, auto_notes)
    chosen = ["nobs"] if journal and statistics is USUAL else texts(statistics)
    models = _described(fits, alpha, look, not WITH_METHODS.isdisjoint(chosen))
    if journal and odds_ratios is None and exponentiate is None:
        look = replace(look, ratios=any(model.ratio for model in models.values()))
    if statistics is not USUAL:
        _check_some_found(list(fits.values()), chosen)
    foot = _foot(
        list(fits.values()), list(models.values()), chosen, info_dict or {}, renamed, journal
    )
    groups = {name for fit in fits.values() for name in _group_names(fit)}
    arrangement = Arrangement(texts(regressor_order), drop_omitted, texts(hide), renamed, groups)
    rest = (foot, look, arrangement, str(caption or ""), texts(notes))
    if not journal:
        return side_by_side(models, *rest)
    alone = {name: one_at_a_time(fit, models[name]) for name, fit in fits.items() if unadjusted}
    return journal_table(
        {name: tested(fit, models[name]) for name, fit in fits.items()}, alone, *rest
    )


def _described(
    fits: Mapping[str, Any], alpha: float, look: Look, scored: bool
) -> dict[str, Description]:
    own = {name: description_of(fit, alpha, scored) for name, fit in fits.items() if own_view(fit)}
    at_foot = _alpha_at_foot(own.values(), look.journal)
    own = {name: _own(fits[name], model, look, at_foot) for name, model in own.items()}
    known = [label for model in own.values() for label in model.labels]
    return {
        name: own.get(name) or describe_foreign(fit, alpha, look, known)
        for name, fit in fits.items()
    }


def _alpha_at_foot(models: Iterable[Description], journal: bool) -> bool:
    """A dispersion part has the log of alpha, so only the foot can set all the alphas in a row."""
    return journal or any(has_parts(model.labels) for model in models)


def _own(fit: Result[Any], model: Description, look: Look, at_foot: bool) -> Description:
    """A fit's description, with its covariance in a paper's words."""
    model, covariance = _with_alpha(model, fit, look, at_foot), view_of(fit).fit.covariance
    if covariance is None:
        return model
    return replace(
        model, facts=model.facts | {"Covariance": errors_text(covariance, view_of(fit).record)}
    )


def _with_alpha(model: Description, fit: Result[Any], look: Look, at_foot: bool) -> Description:
    """A negative binomial's alpha gets a row, even if the fit takes it as known."""
    if ALPHA in model.labels:
        valid, shown = model.with_valid_alpha(), look.intervals and not look.journal
        return valid if shown else replace(valid, remarks=model.remarks)
    if at_foot or (estimate := estimated_alpha(fit)) is None:
        return model
    row = pd.DataFrame({"term": [ALPHA.name], "estimate": [estimate]})
    tidy = pd.concat([model.tidy, row], ignore_index=True)
    return replace(model, tidy=tidy, labels=(*model.labels, ALPHA))


def _group_names(fit: Any) -> set[str]:
    view = own_view(fit)
    return {*group_names(view.design), *cluster_names(view.record)} if view else set()


def _foot(
    fits: Sequence[Any],
    models: Sequence[Description],
    statistics: Sequence[str],
    info: Mapping[str, Any],
    rename: Mapping[str, str],
    journal: bool,
) -> Foot:
    """The rows under the estimates, with a cell for each fit. Empty rows are left out."""
    foot = absorbed_rows(fits, rename) | random_rows(fits, rename)
    foot |= (alpha_rows(fits) if _alpha_at_foot(models, journal) else {}) | family_rows(fits)
    for name in statistics:
        cells = [_statistic(fit, name) for fit in fits]
        if set(cells) != {""}:
            foot.setdefault("N" if journal and name == "nobs" else STATISTICS[name], cells)
        if name == "nobs":
            foot |= counted_rows(models)
            counts = [
                follow_up_counts(fit) or (event_counts(fit) if journal else {}) for fit in fits
            ]
            for key in EVENTS:  # a model of repeated measures has given its subjects already
                known = zip(counts, foot.pop(key, [""] * len(fits)), strict=True)
                foot[key] = [own.get(key, cell) for own, cell in known]
            foot["Imputations"] = [model.facts.get("Imputations", "") for model in models]
    for heading, find in info.items():
        foot[str(heading)] = _info(fits, heading, find)
    return {heading: cells for heading, cells in foot.items() if set(cells) != {""}}


def _check_some_found(fits: Sequence[Any], statistics: Sequence[str]) -> None:
    for name in statistics:
        check_choice("statistics", name, STATISTICS)
    own = {name for view in filter(None, map(own_view, fits)) for name in view.family.values}
    missing = all(_statistic(fit, name) == "" for name in statistics for fit in fits)
    if statistics and missing and own.isdisjoint(statistics):
        raise FormregError(f"statistics has {listed(statistics)}, which none of these fits has.")


def _named(results: Any, names: list[str], only_name: str) -> dict[str, Any]:
    if isinstance(results, Mapping):
        results, names = results.values(), names or [str(name) for name in results]
    fits = list(results) if isinstance(results, Iterable) and not is_foreign(results) else [results]
    if not fits or not all(map(is_foreign, fits)):
        check_fits("summary_col", [fit for fit in fits if not is_foreign(fit)])
    names = names or [only_name] * (len(fits) == 1)
    names = names or [f"({place})" for place in range(1, len(fits) + 1)]
    if len(names) != len(fits):
        raise FormregError(f"model_names has {listed(names)} for {counted(len(fits), 'model')}.")
    return {  # the notes must be able to tell the models apart
        name if names.count(name) == 1 else f"{name} ({place})": fit
        for place, (name, fit) in enumerate(zip(names, fits, strict=True), 1)
    }


def _statistic(fit: Any, name: str) -> FootCell:
    """The cell is empty if the fit lacks the statistic, as a quasi family lacks a likelihood."""
    values: Mapping[str, Any]
    if view := own_view(fit):
        values = view.metrics if name in METRICS else statistics_of(fit)
        if name in view.family.values:  # it has its row already, and "alpha" is a penalty's too
            return ""
    else:
        values = {name: getattr(fit, name, None)}
    if not isinstance(values.get(name), Real | np.bool_) or isnan(values[name]):
        return ""
    if name == "converged":
        return str(values[name])
    if name.endswith("pvalue") and values[name] < numbers.SMALLEST_P:  # it may have underflowed
        return numbers.p_value(values[name])
    value = float(values[name])
    return numbers.degrees(value) if name in COUNTS else denoised(name, value)


def _info(fits: Sequence[Any], heading: str, find: Any) -> list[FootCell]:
    if not callable(find):
        raise FormregError(f"info_dict needs a function of a fit for {heading!r}, not {find!r}.")
    cells, errors = [], []
    for fit in fits:
        try:
            cells.append(_cell(find(fit)))
        except AttributeError as error:
            cells.append("")
            errors.append(error)
    if len(errors) == len(fits):
        raise FormregError(f"info_dict finds {heading!r} for no fit. {errors[0]}") from errors[0]
    return cells


def _cell(value: Any) -> FootCell:
    if isinstance(value, Real) and not isinstance(value, Integral):
        return float(value)
    return "" if value is None else str(value)
