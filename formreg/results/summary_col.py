"""Several fits in one table."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

from formreg.errors import FormregError, check_choice, check_share, counted, listed
from formreg.reports import numbers
from formreg.reports.side_by_side import Arrangement, FootCell, Look, side_by_side
from formreg.reports.tables import Summary
from formreg.results.comparison import check_fits
from formreg.results.description import COUNTS, HEADINGS, METRICS
from formreg.results.result import Result

USUAL = (
    "nobs",
    "rsquared",
    "rsquared_adj",
    "rsquared_within",
    "first_stage_f",
    "prsquared",
    "alpha",
)
STATISTICS = COUNTS | HEADINGS | METRICS | {"converged": "Converged"}


def summary_col(
    results: Result[Any] | Iterable[Result[Any]] | Mapping[Any, Result[Any]],
    float_format: str | None = None,
    model_names: Sequence[str] = (),
    stars: bool = False,
    info_dict: Mapping[str, Callable[[Any], Any]] | None = None,
    regressor_order: Sequence[str] = (),
    drop_omitted: bool = False,
    *,
    rename: Mapping[str, str] | None = None,
    hide: Sequence[str] = (),
    intervals: bool | None = None,
    alpha: float = 0.05,
    odds_ratios: bool = False,
    exponentiate: bool = False,
    statistics: Sequence[str] = USUAL,
    caption: str = "",
    notes: Sequence[str] = (),
) -> Summary:
    """Set any fitted models side by side. A multinomial gets a column for each class.

    Parameters
    ----------
    results : list of results, or a dict of them by name
    float_format : str, optional
        Such as ``"%.2f"``, for every number but counts. By default, four decimals. A number too
        small for it gets an exponent.
    model_names : list of str
        By default (1), (2) and so on.
    stars : bool
        Mark p-values under 0.1, 0.05 and 0.01, as statsmodels does.
    info_dict : dict, optional
        More rows at the foot: a heading, and a function of a fit. The cell is empty for a fit
        that lacks an attribute which the function asks for.
    regressor_order : list of str
        Columns (``"species[T.Gentoo]"``), whole terms or variables to put first. A variable
        with no term of its own stands for every row that uses it, as in a spline.
    drop_omitted : bool
        Show only those.
    rename : dict, optional
        New labels for columns, terms, variables or responses.
    hide : list of str
        Columns, terms or variables to leave out. A note names them.
    intervals : bool, optional
        Show 1 − alpha intervals in place of standard errors. The default for ratios.
    alpha : float
    odds_ratios, exponentiate : bool
        Two names for one option: show odds, risk, rate or mean ratios, for the models whose
        coefficients are the logs of such.
    statistics : list of str
        The rows at the foot, named as in `glance()`. One that no model has is left out.
    caption : str
    notes : str or list of str
        Added after the notes on covariance, events, reference levels, lost rows and warnings.

    Returns
    -------
    Summary
        It prints as text, and has `as_html()`, `as_latex()`, `as_markdown()` and `save(path)`.
    """
    fits = _named(results, [str(name) for name in _several(model_names)])
    if float_format is not None:
        numbers.check_form(float_format)
    check_share("alpha", alpha)
    if not isinstance(rename, Mapping | None):
        raise FormregError('rename must be a dict, as in {"age": "Age in years"}.')
    if not isinstance(info_dict, Mapping | None):
        raise FormregError('info_dict must be a dict, as in {"SSR": lambda fit: fit.ssr}.')
    foot = {}
    for name in _several(statistics):
        check_choice("statistics", name, STATISTICS)
        foot[STATISTICS[name]] = [_statistic(fit, name) for fit in fits.values()]
    for heading, find in (info_dict or {}).items():
        foot[str(heading)] = [_info(fit, heading, find) for fit in fits.values()]
    renamed = {name: str(text) for name, text in (rename or {}).items()}
    ratios = odds_ratios or exponentiate
    return side_by_side(
        {name: fit._description(alpha) for name, fit in fits.items()},
        {heading: cells for heading, cells in foot.items() if set(cells) != {""}},
        Look(float_format, stars, ratios if intervals is None else intervals, ratios),
        Arrangement(_several(regressor_order), drop_omitted, _several(hide), renamed),
        str(caption or ""),
        [str(note) for note in _several(notes)],
    )


def _several(given: Iterable[str] | None) -> list[str]:
    return [] if given is None else [given] if isinstance(given, str) else list(given)


def _named(results: Any, names: list[str]) -> dict[str, Result[Any]]:
    if isinstance(results, Mapping):
        results, names = results.values(), names or [str(name) for name in results]
    fits = list(results) if isinstance(results, Iterable) else [results]
    check_fits("summary_col", fits)
    names = names or [f"({place})" for place in range(1, len(fits) + 1)]
    if len(names) != len(fits):
        raise FormregError(f"model_names has {listed(names)} for {counted(len(fits), 'model')}.")
    return {  # the notes must be able to tell the models apart
        name if names.count(name) == 1 else f"{name} ({place})": fit
        for place, (name, fit) in enumerate(zip(names, fits, strict=True), 1)
    }


def _statistic(fit: Result[Any], name: str) -> FootCell:
    values = fit._metrics if name in METRICS else {"nobs": fit.nobs, **fit._statistics()}
    if name not in values:
        return ""
    if name == "converged":
        return str(values[name])
    if name.endswith("pvalue") and values[name] < numbers.SMALLEST_P:  # it may have underflowed
        return numbers.p_value(values[name])
    return numbers.count(values[name]) if name in COUNTS else float(values[name])


def _info(fit: Result[Any], heading: str, find: Any) -> FootCell:
    if not callable(find):
        raise FormregError(f"info_dict needs a function of a fit for {heading!r}, not {find!r}.")
    try:
        value = find(fit)
    except AttributeError:
        return ""
    if isinstance(value, Real) and not isinstance(value, Integral):
        return float(value)
    return "" if value is None else str(value)
