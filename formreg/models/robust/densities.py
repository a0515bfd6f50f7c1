"""Each row's density at a fitted quantile, which is the bread of that quantile's sandwiches."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from itertools import compress

import numpy as np

from formreg.base.errors import DataWarning, Note, listed
from formreg.covariance.covariance import Covariance
from formreg.covariance.scores import Scores
from formreg.design.rows import DesignRows
from formreg.families.links import normal_density
from formreg.models.robust.held import Frame, Held
from formreg.models.robust.nearby import nearby_minimum
from formreg.models.robust.sparsity import BANDWIDTHS, residual_bandwidth
from formreg.numerics.arrays import EPSILON, Floats, Mask, ratio, weighted
from formreg.numerics.losses import Derivatives
from formreg.numerics.rows import Batch

FEWEST_BETWEEN = 8  # of a coefficient's rows between the two fits, with which their gap is steady
FEWEST_EACH = 6  # of all the rows between them, for each coefficient
FEWEST_BEYOND = 2.5  # and beyond the quantile, without which its estimate is far from normal
RARE = 1 / 6  # of the rows. A normal predictor rests on a third of them.
BULK = 0.8  # of a variance
SMALL = 'The rows are few for this quantile, so their densities are capped. vcov="nid" has no cap.'
KERNEL = "Few rows inform {}, so a kernel limits the density of those rows."
NO_DENSITY = (
    "The errors need the density of the response near the quantile q={:g}, and too few rows or too "
    "many ties lie there."
)


@dataclass(frozen=True)
class Densities:
    """Hendricks and Koenker's estimate, from the fits at q − reach and q + reach.

    Where few rows inform a coefficient, the two fits can nearly meet by chance, and its error
    would be far too small. Those rows get Powell's kernel estimate if that is lower.

    Attributes
    ----------
    spread : (rank,) array
        The coordinates of the upper fit less the lower. A gap below `rounding` is none.
    thin : (coefficients, rank) array
        For each such coefficient, what gives a product beyond ±1 with the rows that inform it.
    limited, hopeless : (columns,) bool array
        The coefficients that the kernel serves, and those with too few rows even for that.
    least_gap : float
        In a small sample the gaps vary by chance, and so none counts as less than their mean.
    """

    q: float
    reach: float
    spread: Floats
    rounding: float
    bandwidth: float
    thin: Floats
    limited: Mask
    hopeless: Mask
    least_gap: float

    @classmethod
    def of(cls, held: Held, residuals: Floats, q: float, rule: str) -> Densities:
        """`residuals` are those of the fit at q, times the rows' weights."""
        x, y = weighted(held.x, held.precisions), weighted(held.y, held.precisions)
        reach = BANDWIDTHS[rule](held.nobs, q)
        while not reach <= q <= 1 - reach:
            reach /= 2
        share = reach + 2 * np.sqrt(len(x) / len(residuals))
        problem = (weighted(x, held.counts), weighted(y, held.counts))
        high, low = (nearby_minimum(*problem, q + by, residuals, share) for by in (reach, -reach))
        # R allows this much for rounding, which is too much for a response in tiny units.
        rounding = min(np.sqrt(EPSILON), 1e-5 * np.abs((high - low) @ x).mean())
        rounding = max(rounding, 1e-12 * held.mean(np.abs(high @ x)))
        fewest = min(FEWEST_BETWEEN / (2 * reach), RARE * held.nobs)
        counts, directions = _informing_rows(held, x, fewest)
        few = counts < fewest
        bandwidth = np.nan
        if few.any():
            bandwidth = residual_bandwidth(residuals, held.counts, np.inf, q, reach)
        hopeless = few & ((min(q, 1 - q) * counts < FEWEST_BEYOND) | (not bandwidth > 0))
        limited = few & ~hopeless
        parts = (bandwidth, directions[limited], limited, hopeless)
        crowded = 2 * reach * held.nobs < FEWEST_EACH * len(x)
        least = max(held.mean((high - low) @ x), 0.0) if crowded else 0.0
        return cls(q, reach, high - low, rounding, *parts, least)

    def plain(self) -> Densities:
        """Those of R's `rq`, whatever the number of rows."""
        none = np.zeros_like(self.limited)
        return replace(self, thin=self.thin[:0], limited=none, hopeless=none, least_gap=0.0)

    def __call__(self, x: Floats, residuals: Floats) -> Floats:
        """For rows times their weights. It is zero where the two quantiles meet or cross."""
        gaps = self.spread @ x - self.rounding
        densities = np.asarray(
            2 * self.reach / np.where(gaps > 0, gaps.clip(self.least_gap), np.inf)
        )
        rows = (np.abs(self.thin @ x) > 1).any(axis=0)
        # A row on the fit is there by construction, and says nothing of the density.
        kernel = normal_density(residuals[rows] / self.bandwidth) * (residuals[rows] != 0)
        ceilings = np.where(gaps[rows] > 0, densities[rows], np.inf)
        densities[rows] = np.minimum(kernel / self.bandwidth, ceilings)
        return densities

    def method(self, rows: DesignRows) -> str:
        """A sentence on each limit that is used."""
        names = list(compress(rows.design.layout.names, self.limited))
        return " ".join(
            [SMALL] * (self.least_gap > 0) + [KERNEL.format(listed(names))] * bool(names)
        )


def local_covariance(
    held: Held, densities: Densities, residuals: Floats
) -> tuple[Covariance, list[Note]]:
    """The sandwich for independent rows, whose meat needs no scores: R's "nid"."""
    x, q = weighted(held.x, held.precisions), densities.q
    values, axes = np.linalg.eigh(held.gram(x, densities(x, residuals)))
    known = values > 1e-10 * values[-1]
    bread = axes[:, known] / values[known] @ axes[:, known].T
    covariance = held.covariance("nid", q * (1 - q) * bread @ held.gram(x) @ bread, held.df_resid)
    if known.all() and not densities.hopeless.any():
        return covariance, []
    cause = NO_DENSITY.format(q)
    lost = np.hstack([axes[:, ~known], _unit_columns(covariance.root[densities.hopeless])])
    covariance = covariance.withholding(cause, lost)
    names = compress(held.rows.design.layout.names, covariance.withholds(covariance.root))
    return covariance, [Note(DataWarning, f"The standard error of {listed(names)} is NaN. {cause}")]


def quantile_scores(
    frame: Frame, q: float, rule: str, densities: Densities | None, rows: DesignRows
) -> Scores:
    """The signs of the residuals are the scores, as in Parente and Santos Silva (2016)."""
    if densities is None:
        held = Held.of(rows, "quantreg")
        residuals = weighted(frame.residuals(held.x, held.y), held.precisions)
        densities = Densities.of(held, residuals, q, rule)
    scores = frame.scores(rows, partial(_derivatives, frame, densities))
    assert scores.flat is not None
    flat = np.hstack([scores.flat, _unit_columns(scores.root[densities.hopeless])])
    return replace(scores, flat=flat, method=densities.method(rows))


def _derivatives(frame: Frame, densities: Densities, batch: Batch, second: bool) -> Derivatives:
    x, precisions = batch.x.times(frame.to_root), batch.precisions
    residuals = weighted(frame.residuals(x, batch.target - frame.centre), precisions)
    hessian = (
        [weighted(densities(weighted(x, precisions), residuals), precisions)] if second else []
    )
    # A row on the fit has no side. It takes the rarer one, whose score is the larger.
    below = residuals <= 0 if densities.q <= 0.5 else residuals < 0
    return Derivatives(residuals, below[None] - densities.q, hessian)


def _informing_rows(held: Held, x: Floats, enough: float) -> tuple[Floats, Floats]:
    """For each coefficient, about how many rows inform it, and its row of `thin`.

    With s for the rows' shares of its variance, that is (Σs)² / Σs². One far row can make this tiny
    though many others matter too, so below `enough` the rows that hold the `BULK` are counted.
    """
    directions, copies = _unit_columns(held.to_params).T, weighted(np.ones(x.shape[1]), held.counts)
    if held.precisions is None and np.einsum("ij,ij->j", x, x).max() * enough < 1:
        return np.full(len(directions), np.inf), directions  # no share exceeds its row's leverage
    shares = np.square(directions @ x)
    totals = shares @ copies
    counts = np.asarray(ratio(totals**2, np.einsum("ij,ij,j->i", shares, shares, copies)))
    for at in np.flatnonzero(counts < enough):
        order = np.argsort(-shares[at])
        held_by = (np.r_[0, np.cumsum(v[order])] for v in (shares[at] * copies, copies))
        counts[at] = np.interp(BULK * totals[at], *held_by) / BULK
    return counts, directions * np.sqrt(4 * ratio(counts, totals))[:, None]


def _unit_columns(roots: Floats) -> Floats:
    return np.asarray(roots.T / np.linalg.norm(roots, axis=1).clip(1e-300))
