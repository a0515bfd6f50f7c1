"""The distribution of a statistic over resamples, and its intervals."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from formreg.base.errors import check_choice, check_share
from formreg.numerics.arrays import Floats, Mask, ratio

MANY_UNITS = 30  # from here on, the plain percentiles reject at most about 6.5% at the 5% level
LEAST_UNITS = 5  # with fewer, not even the whole range of the draws covers well enough
LARGE = 1e300  # stands for an infinite draw, between which and another NumPy cannot interpolate
ARRAYS = ("estimate", "draws", "acceleration", "units", "no_error", "no_interval")  # in a pickle


@dataclass(frozen=True, repr=False, eq=False)
class Bootstrap:
    """A statistic on resampled rows or groups. One that is a number gives numbers here too.

    Attributes
    ----------
    failed : int
        The resamples that give no value at all, and are left out.
    """

    failed: int
    _estimate: pd.Series
    _draws: pd.DataFrame
    _single: bool
    _jackknife: Callable[[], tuple[Floats, Floats]] | None  # values without a unit, and counts
    _attrs: Mapping[str, Any]  # the labels and warnings of its table
    # These have a value for each part of the statistic.
    _units: Floats  # the effective number that it rests on
    _no_error: Mask
    _no_interval: Mask

    @property
    def draws(self) -> Any:
        """A row for each resample, and a column for each part of the statistic.

        A part is NaN where the resample cannot estimate it, and infinite where it diverges.
        """
        return (self._draws.iloc[:, 0] if self._single else self._draws).copy()

    @property
    def bse(self) -> Any:
        """The standard deviation of the draws, which is NaN if any is infinite."""
        return float(self._errors.iloc[0]) if self._single else self._errors

    def conf_int(self, alpha: float = 0.05, method: str | None = None) -> Any:
        """The 1 − alpha intervals, in columns 0 and 1, or for a number as (low, high).

        Parameters
        ----------
        alpha : float
        method : {"percentile", "bca"}, optional
            By default, percentiles that are expanded if the statistic rests on fewer than 30
            units. They are NaN if on fewer than 5, or if over alpha / 2 of the draws are missing.
            BCa corrects for bias and skew. It refits the model without each row or group in turn,
            or if there are over a thousand, without each of a thousand random sets of them.
        """
        check_share("alpha", alpha)
        check_choice("method", method, (None, "percentile", "bca"))
        tails = np.full(len(self._estimate), alpha / 2)
        tails = self._valid_tails(alpha / 2) if method is None else tails
        levels = np.column_stack([tails, 1 - tails])
        levels = self._corrected(levels) if method == "bca" else levels
        levels[self._no_interval] = np.nan
        limits = list(map(_quantiles, self._draws.to_numpy().T, levels))
        frame = pd.DataFrame(limits, self._estimate.index)
        return tuple(frame.iloc[0]) if self._single else frame

    def tidy(self, alpha: float = 0.05, method: str | None = None) -> pd.DataFrame:
        """The `estimate`, `std_error` and interval of each part, indexed like `conf_int`."""
        limits = np.reshape(np.asarray(self.conf_int(alpha, method)), (-1, 2))
        table = pd.DataFrame({"estimate": self._estimate, "std_error": self._errors})
        table = table.assign(conf_low=limits[:, 0], conf_high=limits[:, 1])
        notes = [f"{self._title}, with {'BCa' if method == 'bca' else 'percentile'} intervals."]
        if method is None and np.any(self._units < MANY_UNITS):
            notes.append(
                f"Those that rest on fewer than {MANY_UNITS} units are expanded to allow for it. "
                'For the plain ones, use method="percentile".'
            )
        table.attrs = {"conf_alpha": float(alpha), "notes": tuple(notes), **self._attrs}
        return table

    @property
    def _errors(self) -> pd.Series:
        infinite = np.isinf(self._draws)
        return self._draws.mask(infinite).std().mask(infinite.any() | self._no_error)

    @property
    def _title(self) -> str:
        return f"Bootstrap of {len(self._draws):,} resamples ({self.failed:,} failed)"

    def _valid_tails(self, tail: float) -> Floats:
        """The share of each part's draws to leave beyond a limit.

        Draws from n units have too small a spread, which is itself uncertain, so the limits are
        where t would put them (Hesterberg, 2015). A missing draw may have lain beyond either.
        """
        units = self._units.clip(LEAST_UNITS, MANY_UNITS)
        expanded = special.ndtr(special.stdtrit(units - 1, tail) * np.sqrt(units / (units - 1)))
        tails = np.where(units < MANY_UNITS, expanded, tail)
        missing = 1 - self._draws.count().to_numpy() / (len(self._draws) + self.failed)
        withheld = (missing > tail) | (self._units < LEAST_UNITS)
        return np.where(withheld, np.nan, ratio(tails - missing, 1 - missing).clip(0))

    def __repr__(self) -> str:
        return f"{self._title}\n{self.tidy().to_string()}"

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds plain values and no rows, so it takes what BCa needs of them along."""
        index = self._estimate.index
        document = {
            "failed": self.failed,
            "single": self._single,
            "attrs": dict(self._attrs),
            "parts": index.tolist(),
            "part_names": list(index.names),
            "resamples": self._draws.index.tolist(),
            **{name: np.asarray(getattr(self, f"_{name}")).tolist() for name in ARRAYS},
        }
        return restore, (document,)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Open a pickle of format 2, which named this class and withheld nothing."""
        none = np.zeros(len(state["_estimate"]), bool)
        vars(self).update(state, _units=none + np.inf, _no_error=none, _no_interval=none)

    @cached_property
    @np.errstate(invalid="ignore")
    def _acceleration(self) -> Floats:
        assert self._jackknife is not None  # a pickle has the answer already
        values, counts = self._jackknife()
        gaps = counts @ values / counts.sum() - values
        return np.asarray(np.nan_to_num(ratio(counts @ gaps**3, 6 * (counts @ gaps**2) ** 1.5)))

    @np.errstate(invalid="ignore")
    def _corrected(self, levels: Floats) -> Floats:
        """Efron's levels. They are NaN if every draw lies on one side of the estimate."""
        signs = pd.DataFrame(np.sign(self._estimate.to_numpy() - self._draws.to_numpy()))
        bias = special.ndtri((signs.mean().to_numpy() + 1) / 2)[:, None]
        shifted = bias + special.ndtri(levels)
        return np.asarray(
            special.ndtr(bias + shifted / (1 - self._acceleration[:, None] * shifted))
        )


def restore(document: dict[str, Any]) -> Bootstrap:
    """The bootstrap in a pickle. Pickles refer to this function by name, so it must stay here."""
    arrays = {name: np.array(document[name]) for name in ARRAYS}
    index = pd.Index(document["parts"]).set_names(document["part_names"])
    bootstrap = Bootstrap(
        document["failed"],
        pd.Series(arrays["estimate"], index),
        pd.DataFrame(arrays["draws"], document["resamples"], index),
        document["single"],
        None,
        document["attrs"],
        *(arrays[name] for name in ("units", "no_error", "no_interval")),
    )
    vars(bootstrap)["_acceleration"] = arrays["acceleration"]
    return bootstrap


def _quantiles(draws: Floats, levels: Floats) -> Floats:
    draws = draws[~np.isnan(draws)]
    if not len(draws) or np.isnan(levels).any():
        return np.full(len(levels), np.nan)
    limits = np.quantile(draws.clip(-LARGE, LARGE), levels)
    beyond = np.abs(limits) > np.abs(draws[np.isfinite(draws)]).max(initial=0)
    return np.asarray(np.where(beyond, np.copysign(np.inf, limits), limits))
