"""Estimate a penalised model on given rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from formreg.base.errors import ConvergenceWarning, Note, SeparationWarning
from formreg.design.design import Design
from formreg.design.language.algebra import Term
from formreg.design.learning import DesignSpec
from formreg.design.response import Response
from formreg.design.rows import DesignRows
from formreg.families.exponential import ExponentialFamily
from formreg.families.family import Family
from formreg.families.links import LOGIT
from formreg.families.multinomial import Multinomial
from formreg.fitting.fit import Fit
from formreg.fitting.model import relearned
from formreg.fitting.null_model import null_model
from formreg.models.penalized.alpha_search import Trainer, fit_path, search, unshifted
from formreg.models.penalized.solvers.calibration import has_log_link
from formreg.models.penalized.solvers.scaling import Scheme
from formreg.models.penalized.solvers.training import Path
from formreg.numerics.arrays import Floats, has_shape, weighted
from formreg.numerics.matrix.aliasing import Aliasing
from formreg.numerics.rows import Batch
from formreg.numerics.threads import blas_held
from formreg.prediction.predictor import Predictor
from formreg.storage.consistency import require
from formreg.validation.cross_validation import left_out_notes
from formreg.validation.folds import make_folds


@dataclass(frozen=True)
class Tuning:
    """The path, and the place on it that was chosen. `held_out` holds losses and their errors."""

    alphas: Floats
    path: Floats  # (alphas, columns, outputs)
    chosen: int
    held_out: Floats | None

    def __post_init__(self) -> None:
        count = self.alphas.size
        require(has_shape(self.alphas, count) and 0 <= self.chosen < count, "alphas")
        require(self.path.ndim == 3 and len(self.path) == count, "path")
        require(self.held_out is None or has_shape(self.held_out, 2, count), "held_out")


@dataclass(frozen=True)
class PenaltyOptions:
    """What the model says of its penalty."""

    l1_ratio: float
    standardize: bool
    unpenalized: tuple[Term, ...]
    group_terms: bool

    def scheme(self, design: Design) -> Scheme:
        layout, coding = design.layout, design.layout.coding
        free = np.zeros(coding.width, bool)
        for term, span in layout.terms.items():
            free[span] = term in self.unpenalized
        held = tuple(span for term, span in layout.terms.items() if term not in self.unpenalized)
        terms = held if self.group_terms and self.l1_ratio > 0 else None  # a ridge has no groups
        shift = coding.shift * layout.has_intercept
        return Scheme(self.l1_ratio, self.standardize, layout.has_intercept, free, terms, shift)


@dataclass(frozen=True)
class AlphaOptions:
    """What `fit` says of alpha. Without `cv`, the one alpha is fitted alone."""

    alphas: tuple[float, ...] | None
    cv: Any
    rule: str
    seed: int


@blas_held()  # a path makes many small LAPACK calls, which threads only slow
def estimate(
    family: Family | None,
    spec: DesignSpec,
    penalty: PenaltyOptions,
    options: AlphaOptions,
    rows: DesignRows,
) -> Fit[Tuning]:
    """Fit the path, and take the coefficients at the chosen alpha. No family means classes."""
    design = rows.design
    if has_log_link(family):
        null_model(rows, family)  # refuses the responses and offsets that glm refuses
    trainer = Trainer(partial(_family, family), penalty.scheme, partial(relearned, spec))
    chosen, held_out, notes = 0, None, []
    if options.cv is None:
        path = fit_path(trainer, rows, options.alphas)
    else:
        sample, rounds = make_folds(rows.sample, design, options.cv, options.seed)
        rows = rows if sample is rows.sample else replace(rows, sample=sample)
        path, curve = search(trainer, rows, rounds, options.alphas)
        chosen, held_out = curve.choice(options.rule), np.stack([curve.loss, curve.std_error])
        notes = [
            replace(n, text=f"In choosing alpha: {n.text}") for n in left_out_notes(curve.left_out)
        ]
        notes += rounds[0].notes
    family = trainer.family(design.response)
    coefficients = unshifted(design, family, path.coefficients)
    predictor = Predictor(design, family, coefficients[chosen], Aliasing.none(rows.coding.width))
    if family.estimates_scale:
        assert isinstance(family, ExponentialFamily)
        measure = partial(_squares, family, predictor.raw)
        squares = rows.reduce(measure) if path.squares is None else float(path.squares[chosen])
        predictor = replace(predictor, family=replace(family, dispersion=squares / rows.weight))
    tuning = Tuning(path.alphas, coefficients, chosen, held_out)
    return Fit(predictor, tuning, (*notes, *_path_notes(path)))


def _family(family: Family | None, response: Response) -> Family:
    """A penalty needs no base class, since it settles what the classes have in common."""
    return family or Multinomial(LOGIT, len(response.classes), None)


def _squares(family: ExponentialFamily, coefficients: Floats, batch: Batch) -> float:
    residuals = family.pearson_residuals(batch.linear(coefficients), batch.y)
    return float(weighted(residuals**2, batch.weights).sum())


def _path_notes(path: Path) -> list[Note]:
    if path.separated:
        text = (
            "Separation: the unpenalised terms predict the response perfectly in some or all rows, "
            "so their coefficients have no finite estimate. Let the penalty cover them."
        )
        return [Note(SeparationWarning, text)]
    text = (
        "The solver did not converge at some alphas, as happens when columns are nearly collinear "
        "and hardly penalised. Use a larger alpha, or remove a term."
    )
    return [] if path.converged else [Note(ConvergenceWarning, text)]
