"""The bootstrap of any result: which units it draws, and what it can validly say of the draws."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from formreg.base import progress
from formreg.base.errors import (
    DataError,
    DataWarning,
    FormregError,
    Note,
    check_count,
    listed,
    warn,
)
from formreg.data.units import Units
from formreg.fitting.fit import Details
from formreg.fitting.independence import group_codes, relates_rows, units_of
from formreg.fitting.model import Origin
from formreg.inference.bootstrap import LEAST_UNITS, Bootstrap
from formreg.numerics.arrays import Floats, Mask
from formreg.render.labels import packed
from formreg.results.asking.effective_units import effective_units
from formreg.results.asking.refits import (
    Draws,
    GroupsNeededError,
    Refits,
    as_series,
    is_separated,
    limits,
)
from formreg.results.asking.resampling import Resampler
from formreg.results.labels import parameter_labels
from formreg.results.view import Viewed

LEAST_LEVELS = 10  # of an absorbed factor, for its levels to be drawn though each has many rows
ONE_UNIT = 1.5  # a statistic that rests on fewer effective units has no variation to show
IN_STEP = 0.999  # the correlation of ranks at which a statistic is a coefficient in other units


class Bootstrapping(Viewed[Details]):
    def bootstrap(
        self,
        statistic: Callable[[Any], Any] | None = None,
        reps: int = 999,
        groups: Any = None,
        seed: int = 0,
    ) -> Bootstrap:
        """Refit the model on resamples of its independent units, and take a statistic of each.

        Every resample in which the statistic exists is kept. A coefficient that diverges is
        infinite.

        Parameters
        ----------
        statistic : function, optional
            From a fit to a number or a Series. By default, `params`.
        reps : int
        groups : str, Series or array, optional
            By default the fit's clusters, panels, random groups or absorbed units, and else its
            rows. A survey's are drawn within their strata. A group that is drawn twice counts as
            two.
        seed : int
            The same seed gives the same draws.

        Returns
        -------
        Bootstrap
            With `draws`, `bse`, `conf_int(alpha, method)` and `failed`.
        """
        check_count("reps", reps, 2)
        check_count("seed", seed, 0)
        if statistic is not None and not callable(statistic):
            raise FormregError(f"statistic must be a function of a fit, not {statistic!r}.")
        if statistic is None and not self._view.parameters.estimates.size:
            raise DataError(
                "This fit has no coefficients to bootstrap. Give statistic=, a function of a fit."
            )
        origin = self._view.source("bootstrap()")
        choices = _choices_of_units(origin, groups)
        value = (
            self._view.parameters.shaped(self._view.parameters.estimates)
            if statistic is None
            else statistic(self)
        )
        estimate = as_series(value)
        if estimate.isna().all():
            raise DataError(f"statistic must give numbers for the fit itself, but gives {value!r}.")
        for units in choices:
            refits = Refits(self._view, origin, Resampler.of(origin, units), statistic, estimate)
            try:
                draws = _drawn(refits, reps, seed)
                break
            except GroupsNeededError:
                if units is choices[-1]:
                    raise
        values = draws.values
        counts = effective_units(
            self._view.fit, origin.rows.fresh(), units, draws.coefficients, values.to_numpy()
        )
        gaps = [gap for gap in _gaps(refits, draws, counts) if np.any(gap.parts)]
        notes = [Note(DataWarning, gap.text(estimate)) for gap in gaps] + _failure_notes(draws)
        warn(*notes)
        attrs = {
            "labels": packed(parameter_labels(self._view.design, self._view.parameters)),
            "warnings": tuple(note.text for note in (*self._view.fit.notes, *notes)),
        }
        none = np.zeros(len(estimate), bool)
        no_error = np.any([none, *(none | gap.parts for gap in gaps if gap.error)], axis=0)
        no_interval = np.any([none, *(none | gap.parts for gap in gaps if gap.interval)], axis=0)
        parts = (not is_list_like(value), partial(refits.jackknife, seed), attrs)
        return Bootstrap(len(draws.causes), estimate, values, *parts, counts, no_error, no_interval)


def _choices_of_units(origin: Origin, groups: Any) -> list[Units]:
    """What to draw, and then what else is valid if the statistic needs the absorbed levels."""
    design, piece = origin.rows.design, origin.rows.sample.piece("bootstrap()")
    try:
        units = units_of(origin, "bootstrap()", origin.rows.sample, groups)
    except DataError as error:
        if groups is not None or design.formula.syntax == "random":
            raise
        raise DataError(f"{error} If some groups are independent, name them as groups=.") from None
    if groups is not None or relates_rows(origin) or not design.formula.absorbs:
        return [units]
    # Drawing the rows of a short level would leave many levels with copies of just one.
    levels = Units.of_groups(max(group_codes(design, piece).values(), key=np.max))
    count, length = len(levels.copies), origin.rows.tally.observations / len(levels.copies)
    return [levels, units] if count >= min(LEAST_LEVELS, max(length, LEAST_UNITS)) else [units]


def _drawn(refits: Refits, reps: int, seed: int) -> Draws:
    random = np.random.default_rng(seed)
    with progress.showing("bootstrap"):
        draws = refits.run(refits.resampler.drawn(random) for _ in range(reps))
    if len(draws.values) < 2:
        raise DataError(_failure_notes(draws)[0].text)
    return draws


def _failure_notes(draws: Draws) -> list[Note]:
    if not (failed := len(draws.causes)):
        return []
    text = (
        f"{failed:,} of {failed + len(draws.values):,} resamples could not be fitted. An interval "
        "is widened for those, or is NaN if they could fill its tail. Most often: "
    )
    return [Note(DataWarning, text + Counter(draws.causes).most_common(1)[0][0])]


class _Gap(NamedTuple):
    """What some parts of the statistic lack. `cause` has a place for their names."""

    parts: Mask | bool
    cause: str
    error: bool = False
    interval: bool = False  # by any method

    def text(self, estimate: pd.Series) -> str:
        return self.cause.replace("{}", listed(estimate.index[self.parts & estimate.notna()]))


def _gaps(refits: Refits, draws: Draws, units: Floats) -> Iterator[_Gap]:
    """Each reason for which the draws give no valid error or interval."""
    view, values, known = refits.view, draws.values, refits.estimate.notna().to_numpy()
    crossing = refits.resampler.crossing if view.design.formula.syntax == "random" else ()
    text = (
        f"The groups of {' and '.join(crossing)} cross those that are resampled, so the draws "
        "leave out their variation, and give no errors or intervals."
    )
    yield _Gap(bool(crossing), text, error=True, interval=True)
    if view.record.options.get("l1_ratio"):
        text = (
            "There is no interval for {}: the penalty shrinks the coefficients and sets some to "
            "zero, so one would not cover the true value. The draws show how often each is chosen."
        )
        yield _Gap(known & (refits.statistic is None or _in_step(draws)), text, interval=True)
    text = "The instruments are weak, and the bootstrap then gives no valid error or interval."
    yield _Gap(view.weakly_identified, text, error=True, interval=True)
    separated = np.zeros(len(known), bool)
    if is_separated(view.fit):
        diverging = np.isinf(limits(view, view.parameters.aliasing))
        separated = known & (refits.statistic is not None or diverging)
        text = "The fit itself is separated, so there is no error or interval for {}."
        yield _Gap(separated, text, error=True, interval=True)
    text = "In separated resamples {} is infinite, so it has no error, and a limit may be infinite."
    yield _Gap(np.isinf(values).any().to_numpy() & ~separated, text)
    text = (
        "Some resamples give no value of {}, as when one lacks a level. An interval is widened "
        "for those, or is NaN if they could fill its tail."
    )
    yield _Gap(known & values.isna().any().to_numpy(), text)
    text = "Nearly all that is known of {} comes from one unit, so it has no error or interval."
    yield _Gap(known & (units < ONE_UNIT), text, error=True, interval=True)
    text = (
        f"There is no interval for {{}}, which rests on fewer than {LEAST_UNITS} effective units, "
        "as when few groups are treated or a few are large. A percentile one would be too narrow."
    )
    yield _Gap(known & (units >= ONE_UNIT) & (units < LEAST_UNITS), text)


def _in_step(draws: Draws) -> Mask:
    """The parts of the statistic that never move, or move as one of the coefficients does."""
    ranks = [pd.DataFrame(part).rank().to_numpy() for part in (draws.values, draws.coefficients)]
    own, others = (np.nan_to_num(part - (len(part) + 1) / 2) for part in ranks)
    sizes = np.outer(np.linalg.norm(own, axis=0), np.linalg.norm(others, axis=0))
    together = (np.abs(own.T @ others) > IN_STEP * sizes).any(axis=1) | ~own.any(axis=0)
    return np.asarray(together & (len(own) >= 10))  # fewer draws can fall in step by chance
