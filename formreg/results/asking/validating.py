"""Harrell's bootstrap: how much a model's scores on its own rows flatter it."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from formreg.base import progress
from formreg.base.errors import DataError, DataWarning, Note, check_count, listed, warn
from formreg.data.groups import grouped_by
from formreg.data.sample import Sample
from formreg.design.rows import DesignRows
from formreg.fitting.fit import Details, Fit
from formreg.fitting.independence import units_of
from formreg.fitting.model import Origin, own_threads
from formreg.inference.estimates import with_warnings
from formreg.numerics.arrays import Ints
from formreg.prediction.predictor import Predictor
from formreg.prediction.scoring import score
from formreg.prediction.slopes import calibration_slope, has_slope
from formreg.results.asking.refits import check_alike, is_separated
from formreg.results.asking.resampling import Resampler
from formreg.results.members import only_if
from formreg.results.view import View, Viewed

SLOPE = "calibration_slope"
# These follow a diverging coefficient, so under separation they say only where the solver stopped.
UNBOUNDED = ("cross_entropy", "mean_deviance", "partial_deviance", SLOPE)
MOST_LOST = 0.1  # the share of resamples that may give no value: they are seldom typical ones

_for_new_rows = only_if(
    lambda predictor: not predictor.design.formula.grouped and predictor.response.kind != "sets",
    "predictions that rest on no group's own effect. Use cross_validate()",
)


class Validating(Viewed[Details]):
    @_for_new_rows
    def validate(self, reps: int = 200, seed: int = 0) -> pd.DataFrame:
        """Correct the model's metrics and calibration slope for overfitting, as `rms::validate`.

        The model is fitted again to each resample of its rows, or of its clusters or subjects, with
        any penalty chosen again. The optimism is how much better those fits score on their own
        resamples than on the data, on average.

        Parameters
        ----------
        reps : int
        seed : int
            The same seed gives the resamples of `bootstrap`.

        Returns
        -------
        DataFrame
            A row for each of `metrics` and for `calibration_slope`, with the columns `apparent`,
            `optimism` and `corrected`. A corrected slope below 1 means that the predictions are
            too extreme, and is the factor to shrink the coefficients by.
        """
        check_count("reps", reps, 1)
        check_count("seed", seed, 0)
        view, origin = self._view, self._view.source("validate()")
        if view.stopped_short:
            raise DataError("validate() needs a fit that converged, and this one did not.")
        resampler = Resampler.of(origin, units_of(origin, "validate()", origin.rows.sample))
        with progress.showing("validation"), own_threads(origin.rows):
            apparent = _scores(view.fit, view.predictor, origin.rows.sample)
            gaps, causes = _optimisms(view, origin, resampler, reps, seed)
        if gaps.empty:
            raise DataError(f"No resample could be fitted. {causes.most_common(1)[0][0]}")
        lost = reps - gaps.count()
        optimism = gaps.mean().where(lost <= MOST_LOST * reps)
        columns = {"apparent": apparent, "optimism": optimism, "corrected": apparent - optimism}
        notes = _lost_notes(lost[apparent.notna()], reps, causes)
        warn(*notes)
        table = pd.DataFrame(columns).rename_axis("metric")
        units = "groups" if resampler.units.grouped else "rows"
        table.attrs["notes"] = (f"The optimism is from {reps:,} resamples of the {units}.",)
        return with_warnings(table, tuple(note.text for note in (*view.fit.notes, *notes)))


def _optimisms(
    view: View[Any], origin: Origin, resampler: Resampler, reps: int, seed: int
) -> tuple[pd.DataFrame, Counter[str]]:
    """Each resample's scores less its model's on the data, and why some have none."""
    random, gaps, causes = np.random.default_rng(seed), [], Counter[str]()
    for number in range(reps):
        progress.begin_stage(f"resample {number + 1:,}")
        times = resampler.drawn(random)
        try:
            rows = resampler.resample(times)
            tuned = view.record.fit_options.get("alpha") == "cv"
            fit = origin.estimator(_copies_together(rows, resampler, times) if tuned else rows)
            check_alike(view.fit, fit)
            # Under the data's design, strata are the data's and not those that were drawn.
            outside = replace(fit.predictor, design=view.design)
            own = _scores(fit, fit.predictor, rows.sample)
            gaps.append(own - _scores(fit, outside, origin.rows.sample))
            causes["Some coefficient diverges, under separation."] += is_separated(fit)
        except DataError as error:
            causes[str(error)] += 1
    return pd.DataFrame(gaps), +causes


def _copies_together(rows: DesignRows, resampler: Resampler, times: Ints) -> DesignRows:
    """A unit's copies share a fold, or tuning would test on rows that it has trained on."""
    units = resampler.units
    if not units.grouped and rows.sample.choice.counts is not None:
        drawn = np.flatnonzero(times[units.codes])
        if units.copies.max() > 1:  # such a row stands for several subjects, who may be split
            return rows
    else:
        drawn = np.arange(len(times)).repeat(times * np.bincount(units.codes, minlength=len(times)))
    return replace(rows, sample=grouped_by(rows.sample, drawn))


def _scores(fit: Fit[Any], predictor: Predictor, sample: Sample) -> pd.Series:
    found, separated = score(predictor, sample)[0], is_separated(fit)
    if has_slope(predictor.family):
        found[SLOPE] = np.nan if separated else calibration_slope(predictor, sample.piece(""))
    found |= {name: np.nan for name in UNBOUNDED if separated and name in found}
    return pd.Series(found, dtype=float)


def _lost_notes(lost: pd.Series, reps: int, causes: Counter[str]) -> list[Note]:
    if not lost.any():
        return []
    cause = causes.most_common(1)[0][0] if causes else "The predictions are all the same."
    text = f"Up to {lost.max():,} of {reps:,} resamples give no {listed(lost.index[lost > 0])}"
    if len(many := lost.index[lost > MOST_LOST * reps]):
        text += f", which is too many to correct {listed(many)}"
    return [Note(DataWarning, f"{text}. Most often: {cause}")]
