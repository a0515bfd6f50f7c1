"""Find the maximum of the likelihood of repeated measures, and make a fit of it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from formreg.base.errors import DataError
from formreg.covariance.validity.exact import exact_fit_notes
from formreg.covariance.validity.valid import OwnErrors
from formreg.design.rows import DesignRows
from formreg.families.distributions.gaussian import Gaussian
from formreg.families.links import IDENTITY
from formreg.fitting.fit import Fit
from formreg.fitting.least_squares import ordinary_least_squares
from formreg.models.mixed.satterthwaite import (
    ScaledJointTests,
    VarianceChanges,
    by_kenward_roger,
)
from formreg.models.repeated.likelihood import Profile, RepeatedNormal
from formreg.models.repeated.model import (
    Visits,
)
from formreg.models.repeated.scores import Whitened
from formreg.models.repeated.structures import Correlation, Structure
from formreg.models.repeated.subjects import Repeated, Subjects
from formreg.numerics.arrays import Floats
from formreg.numerics.matrix.triangles import cholesky, inverse
from formreg.numerics.newton.optimisers import Step, newton
from formreg.prediction.predictor import Predictor

FINISHED, CONVERGED, MOST_STEPS = 1e-7, 1e-4, 200  # Newton steps, in standard errors
PATIENCE = 10  # steps that may pass with no gain


@dataclass(frozen=True)
class Likelihood(Visits):
    """The details of a `gls` fit. `full_llf` and `find_full_llf` are as in `Mixed`.

    `loss` is minus `llf` less a constant, and is the same under any coding. It is not saved.
    """

    llf: float
    reml: bool
    by_time: bool
    parameters: int
    full_llf: float
    find_full_llf: Callable[[], float] | None = None
    loss: float = np.nan

    @property
    def variances(self) -> str:
        return "by time" if self.by_time else "equal"


class Options(NamedTuple):
    """What a fit is told, beside its rows."""

    repeated: Repeated
    correlation: str
    by_time: bool
    reml: bool
    df: str | None


def estimate(options: Options, rows: DesignRows) -> Fit[Likelihood]:
    """To keep digits, the search has least squares' residuals and orthonormal columns."""
    subjects = Subjects.of(rows.sample, options.repeated)
    assert subjects.schedule is not None
    structure = Structure(Correlation(options.correlation, subjects.schedule), options.by_time)
    start = ordinary_least_squares(Gaussian(IDENTITY), "normal", rows)
    assert start.solution is not None and start.covariance is not None
    if start.solution.df_resid <= 0 or exact_fit_notes(start.solution, start.covariance.scale):
        raise DataError(f"The terms fit {rows.design.response.name} exactly, so nothing varies.")
    basis, origin = start.solution.basis, start.solution.position
    batch = subjects.batch(rows, basis)
    values = np.vstack([batch.x.dense, batch.target - origin @ batch.x.dense])
    values = values if batch.weights is None else values * np.sqrt(batch.weights)
    model = RepeatedNormal(subjects, subjects.spread(values), structure, options.reml)
    position, profile, directions = _maximum(model, model.start())

    matrix = structure.matrix(position)
    scale = float(matrix.diagonal().mean())
    root = profile.root / np.sqrt(scale)
    changes = (VarianceChanges if options.df else ScaledJointTests)(profile.changes(directions))
    covariance = replace(
        start.covariance, root=basis.to_params @ root, scale=scale, satterthwaite=changes
    )
    if options.df == "kenward-roger":
        covariance = by_kenward_roger(
            covariance, changes, model.second_changes(profile, directions)
        )
    values[-1] -= profile.coefficients @ values[:-1]
    places = rows.sample.piece("").places[subjects.rows]
    whitened = Whitened.of(
        basis, root, subjects.whitened(values, matrix / scale), places, subjects.codes
    )

    constant = (rows.tally.log_precision - len(places) * np.log(2 * np.pi)) / 2
    llf, full = constant - profile.loss, partial(_full_llf, model, position, constant)
    if options.reml:  # that likelihood is of the design's own columns, not the orthonormal ones
        llf += np.linalg.slogdet(basis.to_params[basis.aliasing.kept] * np.sqrt(2 * np.pi))[1]
    visits = Visits.of(options.correlation, matrix, subjects, rows, options.repeated.groups)
    details = Likelihood(
        **vars(visits),
        llf=llf,
        reml=options.reml,
        by_time=options.by_time,
        parameters=structure.count,
        full_llf=np.nan if options.reml else llf,
        find_full_llf=full if options.reml else None,
        loss=profile.loss - options.reml * np.linalg.slogdet(values[:-1] @ values[:-1].T)[1] / 2,
    )
    estimates = basis.to_params @ (origin + profile.coefficients)[:, None]
    family = Gaussian(IDENTITY, scale * len(places) / rows.weight)
    errors = OwnErrors.fixed(
        (covariance, []), start.solution.df_resid, partial(whitened.scores, family)
    )
    predictor = Predictor(rows.design, family, estimates, basis.aliasing)
    return Fit(predictor, details, start.notes, covariance, errors=errors)


def _maximum(model: RepeatedNormal, start: Floats) -> tuple[Floats, Profile, Floats]:
    """The position and its fit, with independent changes of V that are a standard error long."""
    last = _searched(model, start)
    position = last.point.position
    profile = model.at(position) if last.decrement < CONVERGED else None
    factor = profile and cholesky(model.derivatives(position, profile)[2])
    if profile is None or factor is None or _is_singular(model.structure.matrix(position), factor):
        raise DataError(
            f"The {model.structure.correlation.name} covariance of {model.table.shape[1]} visits "
            f"cannot be estimated from these {len(model.table):,} subjects, so the fit did not "
            "converge. That happens where few attend a visit, or one visit's response is constant "
            'or follows from the others. Choose a simpler correlation=, or variances="equal".'
        )
    return position, profile, np.tensordot(inverse(factor).T, model.structure.slopes(position), 1)


def _searched(model: RepeatedNormal, start: Floats) -> Step:
    """Newton's method. It stalls beside a singular covariance, and is then given up."""
    point = model(start, True)
    for _ in range(MOST_STEPS // PATIENCE):
        last = newton(model, point, FINISHED, PATIENCE).last
        if not (last.decrement > FINISHED and last.point.loss < point.loss - 1e-6):
            break
        point = last.point
    return last


def _is_singular(covariance: Floats, factor: Floats) -> bool:
    """Whether some mix of the visits has no variance, or some parameter no information."""
    sizes = np.sqrt(covariance.diagonal())
    least = np.linalg.eigvalsh(covariance / np.outer(sizes, sizes))[0]
    return bool(least < 1e-10 or sizes.min() < 1e-8 * sizes.max() or factor.diagonal().min() < 1e-4)


def _full_llf(model: RepeatedNormal, start: Floats, constant: float) -> float:
    last = _searched(replace(model, reml=False), start)
    return constant - last.point.loss if last.decrement < CONVERGED else np.nan
