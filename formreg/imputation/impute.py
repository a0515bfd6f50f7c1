"""Multiple imputation by chained equations."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from formreg.base import progress as bars
from formreg.base.errors import (
    DataError,
    DataWarning,
    Note,
    check_choice,
    check_count,
    suggestion,
    warn,
)
from formreg.data.sources.tables import as_table
from formreg.imputation.chained.chain import Chain
from formreg.imputation.chained.outcome import hazard_predictors, outcome_formula
from formreg.imputation.chained.sheets import Sheet, by_subject
from formreg.imputation.chained.variables import Variable, as_variable, cause_to_leave_out, codes_of
from formreg.imputation.history import NOT_ASKED, Filled, History
from formreg.imputation.imputations import Imputations, with_history
from formreg.imputation.planned import with_every_visit
from formreg.numerics.arrays import Floats, Ints
from formreg.numerics.threads import blas_held, in_threads
from formreg.render.options import texts

THREADED_ROWS = 20_000  # with fewer, the chains would only wait for the interpreter


def impute(
    data: Any,
    m: int = 20,
    *,
    columns: Sequence[str] | None = None,
    outcome: str | None = None,
    groups: str | None = None,
    time: str | None = None,
    iterations: int = 10,
    seed: int = 0,
    progress: bool | None = None,
) -> Imputations:
    """Fill the missing values several times, by chained equations, as R's mice does.

    Numbers and dates come from predictive mean matching, and labels from logistic models. Each
    column is predicted from all the others. That is valid if values are missing at random.

    Parameters
    ----------
    data : DataFrame
    m : int
        The number of imputations.
    columns : list of str, optional
        The columns to fill and to predict from, which must include every column of the models to
        be fitted. By default all but identifiers, free text and labels with over 50 levels.
    outcome : str, optional
        A response such as "Surv(time, event)", whose event and cumulative hazard then predict too.
    groups : str, optional
        The column of subjects. What is constant within them stays so, and a subject's other rows
        inform each one. If they share a few visits, each visit has a model of its own.
    time : str, optional
        The column of visits, if missed ones have no row. Each subject then gets a row at every
        visit, and the rows are sorted and numbered afresh.
    iterations : int
        The rounds of each chain.
    seed : int
        The same seed gives the same imputations, whatever the order of the rows.
    progress : bool, optional
        Show a progress bar. By default, only if someone is kept waiting.

    Returns
    -------
    Imputations
        Completed frames with the original index and types. Pass it to a model as its `data`.
    """
    check_count("m", m, 2)
    check_count("iterations", iterations, 1)
    check_count("seed", seed, 0)
    check_choice("progress", progress, (None, True, False))
    frame, every = _read(data)
    if time is not None:
        frame = every = with_every_visit(every, groups, time)
    formula = None if outcome is None else outcome_formula(outcome, list(every))
    left_out = _left_out(every, columns, formula.columns if formula else (), groups)
    used = [as_variable(n, every[n]) for n in every if n not in left_out and n != groups]
    if not used:
        raise DataError("No column is left to impute or to predict from. Name some in columns=.")
    extra = hazard_predictors(formula, every) if formula else []
    subjects = None if groups is None else _subjects(every[groups])
    order = _row_order(used, subjects, frame.index)
    variables = [Variable.of(own.name, own.values[order], own.levels) for own in used]
    variables += [Variable.of("", values[order]) for values in extra]
    sheet = Sheet(variables)
    if subjects is not None:
        sheet = by_subject(variables, subjects[order], dict(every.iloc[order].items()))
    _check_observed(sheet)
    targets = [own for own in variables if len(own.gaps)]
    chains = []
    with bars.showing("impute", progress), blas_held():
        seeds = np.random.SeedSequence(seed).spawn(m)
        spread: Any = in_threads if len(frame) >= THREADED_ROWS else map
        for chain in spread(partial(_run, sheet, targets, iterations), seeds):
            chains.append(chain)
            bars.begin_pass()
            bars.advance(len(frame))
    filled = {
        own.name: _filled(own, sheet, order, np.array([means[at] for _, means in chains]))
        for at, own in enumerate(targets)
    }
    frames = [_completed(frame, list(every), targets, donors, order) for donors, _ in chains]
    factors = frozenset(own.name for own in used if own.levels)
    history = History(filled, left_out, factors, groups, sheet.visits, outcome if extra else None)
    if causes := [f"{n!r} ({cause})" for n, cause in left_out.items() if cause != NOT_ASKED]:
        warn(Note(DataWarning, f"Left out of the imputation, and unchanged: {', '.join(causes)}."))
    return with_history(frames, history)


def _read(data: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The frame, and then all that a formula could read of it, under names that are text."""
    if (table := as_table(data)) is None:
        raise DataError(f"impute needs a DataFrame in memory, not {type(data).__name__}.")
    if not len(table):
        raise DataError("The data has no rows.")
    every = {n: own.reset_index(drop=True) for n, own in table.series(table.names).items()}
    return table.whole(), pd.DataFrame(every)


def _left_out(
    every: pd.DataFrame, columns: Any, needed: Sequence[str], groups: Any
) -> dict[str, str]:
    """The columns that take no part, each with the cause."""
    if not isinstance(groups, str | None):
        raise DataError("groups must be the name of the column of subjects.")
    asked = texts(columns)
    for name in (*asked, *texts(groups)):
        if name not in every:
            raise DataError(f"There is no column {name!r}.{suggestion(name, every)}")
    causes = {}
    for name in (name for name in every if name != groups):
        wanted = name in asked or name in needed
        if columns is not None and not wanted:
            causes[name] = NOT_ASKED
        elif cause := cause_to_leave_out(name, every[name], wanted):
            if wanted and every[name].isna().any():
                raise DataError(f"{name!r} cannot be imputed ({cause}). Leave it out of columns=.")
            causes[name] = cause
    return causes


def _subjects(labels: pd.Series) -> Ints:
    if labels.isna().any():
        raise DataError(
            f"Some rows have no {labels.name!r}, so their subject is unknown. Drop them."
        )
    return codes_of(labels)


def _row_order(variables: Sequence[Variable], subjects: Ints | None, index: pd.Index) -> Ints:
    """An order for the random numbers, which depends only on the rows' values and labels."""
    keys = [pd.util.hash_pandas_object(index).to_numpy(), *(own.values for own in variables)]
    return np.asarray(np.lexsort(keys if subjects is None else [*keys, subjects]))


def _check_observed(sheet: Sheet) -> None:
    if empty := [own.title for own in sheet.variables if not len(own.seen)]:
        raise DataError(
            f"There is no observed value of {', '.join(empty[:6])} to impute from. Drop that, "
            "or name the other columns in columns=."
        )


def _run(
    sheet: Sheet, targets: Sequence[Variable], iterations: int, seed: np.random.SeedSequence
) -> tuple[list[Ints], Floats]:
    """For each column, the row that gives each gap its value, and their mean after each round."""
    chain, means = Chain(sheet, np.random.default_rng(seed)), []
    for _ in chain.rounds(iterations):
        donors = [_donor_rows(own, sheet, chain.donors) for own in targets]
        means.append([own.values[rows].mean() for own, rows in zip(targets, donors, strict=True)])
    return donors, np.transpose(means)


def _donor_rows(column: Variable, sheet: Sheet, donors: Sequence[Ints]) -> Ints:
    rows = np.empty(len(column.gaps), np.intp)
    for own, held in zip(sheet.variables, donors, strict=True):
        if own.name == column.name:
            units = own.units[column.gaps]
            rows[units >= 0] = own.rows[held[units[units >= 0]]]
    return rows


def _filled(column: Variable, sheet: Sheet, order: Ints, means: Floats) -> Filled:
    """A gap whose subject has the value in another row is copied, and not drawn."""
    drawn = np.zeros(len(order), bool)
    for own in sheet.variables:
        if own.name == column.name:
            drawn[order] |= (own.units >= 0) & np.isnan(own.values[own.units])
    return Filled(np.flatnonzero(drawn), len(column.gaps) - int(drawn.sum()), column.levels, means)


def _completed(
    frame: pd.DataFrame,
    names: list[str],
    targets: Sequence[Variable],
    donors: Sequence[Ints],
    order: Ints,
) -> pd.DataFrame:
    """Each gap takes an observed cell of its own column, so that any type stays as it is."""
    completed = frame.copy()
    for own, rows in zip(targets, donors, strict=True):
        if (place := names.index(own.name)) >= frame.shape[1]:
            raise DataError(
                f"The index level {own.name!r} has gaps. Make it a column to fill them."
            )
        taken = np.arange(len(frame))
        taken[order[own.gaps]] = order[rows]
        completed.isetitem(place, frame.iloc[:, place].take(taken).set_axis(frame.index))
    return completed
