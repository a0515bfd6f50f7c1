"""A result's refits on resamples, and a statistic of each."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, repeat
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from formreg.base import progress
from formreg.base.errors import DataError, FormregError, FormregWarning, SeparationWarning
from formreg.covariance.choice import CovarianceChoice
from formreg.fitting.fit import Fit
from formreg.fitting.independence import SERIAL
from formreg.fitting.model import Origin, own_threads
from formreg.inference.parameters import Parameters
from formreg.numerics.arrays import Floats, Ints, Mask
from formreg.numerics.matrix.aliasing import Aliasing
from formreg.results.asking.quick_refits import QuickRefits
from formreg.results.asking.resampling import DRAW, Resampler
from formreg.results.view import View, view_of

ROWS_AT_ONCE = 32_000  # over all the resamples that are fitted together, so that they stay in cache
STRETCH = 1e4  # of the errors, by which any statistic that reads them must change


class GroupsNeededError(FormregError):
    """The statistic asks a refit about the data's own groups, and it knows only those drawn."""


class Draws(NamedTuple):
    """Each resample that gives a value, with its coefficients, and why the others give none."""

    values: pd.DataFrame
    coefficients: Floats
    causes: list[str]


@dataclass(frozen=True)
class Refits:
    """`estimate` is the statistic of the result itself."""

    view: View[Any]
    origin: Origin
    resampler: Resampler
    statistic: Callable[[Any], Any] | None
    estimate: pd.Series

    def run(self, resamples: Iterable[Ints]) -> Draws:
        found, causes = {}, []
        # What a refit has to say was said of the fit itself, or shows in its values.
        with (
            warnings.catch_warnings(action="ignore", category=FormregWarning),
            own_threads(self.origin.rows),
        ):
            for number, (times, known) in enumerate(self._with_known(resamples)):
                progress.begin_stage(f"resample {number + 1:,}")
                try:
                    found[number] = self._value(times) if known is None else (known, known)
                except DataError as error:
                    causes.append(str(error))
        values, coefficients = (np.array([pair[at] for pair in found.values()]) for at in (0, 1))
        frame = pd.DataFrame(
            values.reshape(-1, len(self.estimate)), list(found), self.estimate.index
        )
        return Draws(frame, coefficients, causes)

    def jackknife(self, seed: int) -> tuple[Floats, Floats]:
        self.origin.rows.sample.verify()
        counts: list[float] = []

        def samples() -> Iterator[Ints]:
            for times, count in self.resampler.left_out(np.random.default_rng(seed)):
                counts.append(count)
                yield times

        values = self.run(samples()).values
        return values.to_numpy(), np.array(counts, float)[values.index.to_numpy(int)]

    def _with_known(self, resamples: Iterable[Ints]) -> Iterator[tuple[Ints, Floats | None]]:
        """Each resample, with its coefficients if those are wanted and need no fit of their own."""
        quick = QuickRefits.of(self.view.fit) if self.statistic is None else None
        if quick is None:
            yield from zip(resamples, repeat(None))
            return
        resamples, aliased = iter(resamples), self.estimate.isna().to_numpy()
        while some := list(islice(resamples, 1 + ROWS_AT_ONCE // self.origin.rows.size)):
            found = quick.coefficients(self.resampler.weights(np.array(some)))
            for times, row in zip(some, found, strict=True):
                yield times, None if np.isnan(row).any() else np.where(aliased, np.nan, row)

    def _value(self, times: Ints) -> tuple[Floats, Floats]:
        """The statistic and the coefficients."""
        refit, estimate = self._refit(times), self.estimate
        view = view_of(refit)
        values = view.parameters.estimates
        if self.statistic is not None:
            named = as_series(_evaluated(self.statistic, refit))
            same = named.index.equals(estimate.index)
            values = np.asarray(named if same else named.reindex(estimate.index))
        if np.isnan(values).all():
            raise DataError("The statistic is NaN, as when the resample lacks a level.")
        return values, view.solved.estimates[: view.predictor.coefficients.size]

    def _refit(self, times: Ints) -> Any:
        view, rows = self.view, self.resampler.resample(times)
        plain = fit = self.origin.estimator(rows)
        check_alike(view.fit, fit)
        rows = fit.solution.rows if fit.solution else rows
        if self._choice is not None and self._reads_errors:
            fit = fit.with_covariance(self._choice, rows, self.origin.row_factor)
        parts: dict[str, Any] = {"rows": rows, "spec": self.resampler.spec, "choice": self._choice}
        origin = replace(self.origin, model=self.origin.model_of(rows), **parts)
        record = replace(view.record, tally=rows.tally)
        refit = view.result_type(fit, record, origin)
        if is_separated(plain) or (plain.predictor.aliasing.kept != self._kept).any():
            shown = limits(replace(view, fit=plain, record=record), view.parameters.aliasing)
            own = view_of(refit)
            vars(own)["parameters"] = _Shown(**_fields(own.parameters), shown=shown)
        return refit

    @property
    def _kept(self) -> Mask:
        return self.view.predictor.aliasing.kept

    @cached_property
    def _choice(self) -> CovarianceChoice | None:
        """A refit has the fit's covariance, where a resample can have it."""
        choice = self.origin.choice
        if choice is None or choice.kind not in (*SERIAL, "survey"):
            return choice
        return CovarianceChoice(
            "cluster" if self.resampler.units.grouped else "HC1", None, choice.use_t
        )

    @cached_property
    def _reads_errors(self) -> bool:
        """Whether the statistic changes with the covariance. If not, refits skip choosing one."""
        view, covariance = self.view, self.view.fit.covariance
        if self.statistic is None or covariance is None:
            return False
        if not covariance.robust and (covariance.scale == 1 or view.predictor.family.quadratic):
            return False  # each refit comes with this one
        for by in (STRETCH, 1 / STRETCH):
            other = replace(covariance, root=covariance.root * by, scale=covariance.scale * by)
            probe = view.result_type(replace(view.fit, covariance=other), view.record, self.origin)
            if not as_series(self.statistic(probe)).equals(self.estimate):
                return True
        return False


@dataclass(frozen=True, kw_only=True)
class _Shown(Parameters):
    """Parameters that `params` shows by other values than those that predictions are made from."""

    shown: Floats

    @property
    def estimates(self) -> Floats:
        return self.shown


def _fields(parameters: Parameters) -> dict[str, Any]:
    return {name: getattr(parameters, name) for name in Parameters.__dataclass_fields__}


def is_separated(fit: Fit[Any]) -> bool:
    return any(note.category is SeparationWarning for note in fit.notes)


def limits(view: View[Any], whole: Aliasing) -> Floats:
    """The estimates, infinite where they diverge, and NaN where they mean other than in `whole`.

    Without its reference level, say, a factor's coefficients compare with another level.
    """
    parameters = view.parameters
    values, own = parameters.estimates, parameters.aliasing
    if is_separated(view.fit):
        runs_off = parameters.diverging & (parameters.values != 0)  # an alpha's limit is zero
        values = np.where(runs_off, np.copysign(np.inf, values), values)
    lost = replace(own, null=own.null[:, whole.kept[~own.kept]])
    same = lost.estimable(np.eye(len(own.kept))) & whole.kept
    return np.where(np.resize(same, len(values)), values, np.nan)


def _evaluated(statistic: Callable[[Any], Any], refit: Any) -> Any:
    try:
        with np.errstate(all="ignore"):  # a coefficient may be infinite
            return statistic(refit)
    except FormregError as error:
        if DRAW not in str(error):
            raise
        raise GroupsNeededError(
            "A resample has groups of its own, so its fit cannot predict rows of the data's "
            "groups. Use predict() with no data or marginal_predictions(), or for a mixed model "
            "predict(data, random=False)."
        ) from None


def check_alike(original: Fit[Any], fit: Fit[Any]) -> None:
    """Refuse a refit that does not stand for the original."""
    if not getattr(fit.details, "converged", True) and not is_separated(fit):
        raise DataError("The fit did not converge.")
    if fit.predictor.design.layout.names != original.predictor.design.layout.names:
        raise DataError("The resample lacks a level.")


def as_series(value: Any) -> pd.Series:
    """A statistic as one vector. A frame goes column by column."""
    try:
        if isinstance(value, pd.DataFrame):
            index = pd.MultiIndex.from_product([value.columns, value.index])
            return pd.Series(value.to_numpy(float).ravel("F"), index)
        return pd.Series(value, None if is_list_like(value) else ["statistic"], float)
    except (TypeError, ValueError):
        raise FormregError(
            f"statistic must give only numbers, and this {type(value).__name__} has other values. "
            'Of a table, take one column, such as ["estimate"].'
        ) from None
