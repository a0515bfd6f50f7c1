"""The tables of a report, each under a line on how to read it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from formreg.render import numbers
from formreg.render.cells import Grid, Sheet
from formreg.render.findings import denoised, unless, without_noise
from formreg.render.labels import reference_notes
from formreg.render.parts import has_parts
from formreg.render.smooths import ABOUT_EDF, smooth_grid
from formreg.render.summary import Description, inferred_cells, readable_coefficients, readable_grid

MOST_WITH_ZEROS = 30
TEST_COLUMNS: dict[str, tuple[str, Callable[[pd.Series], Iterable[str]]]] = {
    "df": ("Df", numbers.aligned_degrees),
    "df_denom": ("Denominator df", numbers.aligned_statistics),
    "F": ("F", partial(numbers.aligned_statistics, digits=4)),
    "chi2": ("Chi-squared", partial(numbers.aligned_statistics, digits=4)),
    "PR(>F)": ("p", partial(map, numbers.published_p_value)),
    "PR(>chi2)": ("p", partial(map, numbers.published_p_value)),
}


def coefficients(model: Description) -> Sheet:
    """The estimates, and any tests and intervals."""
    what = f"the {f'log of the {model.ratio} of' if model.ratio else 'predicted'} {model.response}"
    if model.facts.keys() & {"Events", "Exact times"}:
        what = f"the log of the {model.ratio}"
    elif "Event" in model.facts or model.classes:
        what = "a class's score"
        if "Event" in model.facts:
            what = f"the score of {model.response} = {model.facts['Event']}"
        if model.log_odds and model.classes:
            what = f"a class's log-odds against {model.facts['Base class']}"
        elif model.ratio:
            what = f"the log-{model.ratio} of {model.response} = {model.facts['Event']}"
    elif "Classes" in model.facts:
        what = f"the {'log-odds' if model.log_odds else 'score'} of a higher {model.response}"
    reading = (
        f"An estimate is the change in {what} for one unit more of a variable, or for a level "
        "against its reference, with the other columns held still."
    )
    if has_parts(model.labels):
        reading += " That holds for the mean. The notes on the fit say what the other parts give."
    if any(len(label.parts) > 1 for label in model.labels):
        reading += (
            " A row with × says how one such change depends on another variable. The rows of its "
            "parts then hold where that variable is zero or at its reference."
        )
    return _listing(model, reading, readable_coefficients(model), reference_notes(model.labels))


def smooths(model: Description) -> Sheet:
    """The smooths and their tests."""
    reading = "A smooth is a curve whose shape the data chose. The plots below show each."
    return Sheet(reading, (smooth_grid(model.smooths),), (ABOUT_EDF,))


def ratios(model: Description) -> Sheet:
    """The exponentiated estimates, in their own table so that the intervals are unambiguous."""
    if count := sum(label.ancillary for label in model.labels):
        model = replace(model, tidy=model.tidy[:-count], labels=model.labels[:-count])
    several, level = has_parts(model.labels), numbers.level(model.alpha)
    headings = {"estimate": "Ratio" if several else f"{model.ratio} ratio".capitalize()}
    if model.statistic:
        headings |= {"conf_low": f"{level} low", "conf_high": f"{level} high"}
    tidy = model.tidy
    lost = {name: tidy[name].isna() & tidy["estimate"].notna() for name in headings}
    lost["estimate"] = np.isinf(tidy["estimate"])
    columns = {
        text: unless(lost[n], numbers.aligned_ratios(tidy[n])) for n, text in headings.items()
    }
    what = "what its heading names" if several else f"the {model.ratio}"
    reading = (
        f"The exponential of an estimate is the factor that multiplies {what}. 1 is no change."
    )
    return _listing(model, reading, readable_grid(model, columns, ratios=True), [])


def _listing(model: Description, reading: str, grid: Grid, notes: list[str]) -> Sheet:
    """The grid as a sheet. A long list omits the coefficients that a penalty set to zero."""
    zeros = np.count_nonzero(model.tidy["estimate"] == 0)
    if not model.statistic and len(model.tidy) > MOST_WITH_ZEROS and 0 < zeros < len(model.tidy):
        estimates = iter(model.tidy["estimate"])
        body = tuple(row for row in grid.body if len(row) == 1 or next(estimates) != 0)
        grid = replace(grid, body=body)
        notes = [*notes, f"Not listed, as the estimate is zero: {zeros:,} of {len(model.tidy):,}."]
    return Sheet(reading, (grid,), tuple(notes))


def term_tests(model: Description, table: pd.DataFrame, kind: str) -> Sheet:
    """A row for each term of a type 2 analysis of variance or deviance."""
    table = without_noise(table)
    names = {label.term: label.whole_term().text() for label in model.labels}
    columns = {
        heading: unless(table[name].isna(), written(table[name]))
        for name, (heading, written) in TEST_COLUMNS.items()
        if name in table
    }
    labels = [names.get(term, term) for term in table.index]
    grid = Grid(("", *columns), tuple(zip(labels, *columns.values(), strict=True)))
    reading = "A small p says that a term as a whole adds something that the others do not."
    note = f"{kind} tests of type 2: each term after all that do not contain it."
    return Sheet(reading, (grid,), (note,))


def scores(
    columns: Mapping[str, Mapping[str, float]], headings: Mapping[str, str], notes: list[str]
) -> Sheet:
    """A row for each metric that has a value, and a column for each set of rows."""
    table = pd.DataFrame({key: dict(own) for key, own in columns.items()}).dropna(how="all")
    rows = {name: [denoised(name, v) for v in values] for name, *values in table.itertuples()}
    write = numbers.for_unlike(value for values in rows.values() for value in values)
    body = tuple((headings[name], *map(write, values)) for name, values in rows.items())
    reading = "Scores on the training rows flatter a model."
    if len(columns) > 1:
        reading += " Cross-validated scores come from rows left out of a refit, as new data is."
    brier = ", the Brier score" if "brier" in table.index else ""
    key = f"Lower is better for errors{brier} and cross-entropy."
    return Sheet(reading, (Grid(("", *columns), body),), (*notes, key))


def effects(table: pd.DataFrame) -> Sheet:
    """Average marginal effects."""
    reading = (
        "Each row is the change in the prediction, averaged over the fitted rows: for one unit "
        "more of a number (dY/dX), or between two levels."
    )
    labels = table[[name for name in ("class", "term", "contrast") if name in table]]
    return Sheet(reading, (_estimates(labels, table, with_p=True),), ())


def means(table: pd.DataFrame, notes: Sequence[str]) -> Sheet:
    """Marginal means."""
    reading = "Each row is what the model predicts there, with the other variables evened out."
    labels = table.iloc[:, : table.columns.get_loc("estimate")]
    return Sheet(reading, (_estimates(labels, table, with_p=False),), tuple(notes))


def _estimates(labels: pd.DataFrame, table: pd.DataFrame, with_p: bool) -> Grid:
    cells = inferred_cells(without_noise(table), numbers.published_p_value)
    headings = {"estimate": "Estimate"}
    if table["conf_low"].notna().any():
        headings |= {"std_error": "Std. error", "conf_low": "95% low", "conf_high": "95% high"}
        headings |= {"p_value": "p"} if with_p else {}
    columns = {text: cells[name] for name, text in headings.items()}
    names = [
        ", ".join(f"{v:.5g}" if isinstance(v, float) else str(v) for v in row)
        for row in labels.to_numpy(object)
    ]
    return Grid(("", *columns), tuple(zip(names, *columns.values(), strict=True)))
