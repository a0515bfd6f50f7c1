"""A result as a plain document, which serves both the model file and pickle."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from formreg.errors import ModelFileError, Note
from formreg.inference.covariance import Covariance
from formreg.models.fit import Fit, Record
from formreg.numerics.aliasing import Aliasing
from formreg.numerics.arrays import Floats
from formreg.numerics.merging import Span
from formreg.prediction.predictor import Predictor
from formreg.storage import codec
from formreg.storage.designs import SavedDesign
from formreg.storage.files import stamped
from formreg.storage.labels import UnsavableError


@dataclass(frozen=True)
class Measured:
    """What is measured on the rows only when it is wanted, and so before saving."""

    metrics: Mapping[str, float]
    ranges: Mapping[str, Span]


@dataclass(frozen=True)
class _Saved:
    record: Record
    design: SavedDesign
    coefficients: Floats
    variance: float
    probabilistic: bool
    aliasing: Aliasing
    covariance: Covariance | None
    notes: tuple[Note, ...]
    measured: Measured | None


def document_of(
    result: str,
    fit: Fit[Any],
    record: Record,
    measured: Measured | None,
    *,
    any_label: bool = False,
) -> dict[str, Any]:
    """The document for a result of the named type."""
    predictor = fit.predictor
    saved = _Saved(
        record,
        SavedDesign.of(predictor.design),
        predictor.coefficients,
        predictor.variance,
        predictor.probabilistic,
        predictor.aliasing,
        fit.covariance,
        fit.notes,
        measured,
    )
    try:
        content = codec.write(saved, _Saved, any_label=any_label)
        details = codec.write(fit.details, type(fit.details), any_label=any_label)
    except UnsavableError as error:
        raise ModelFileError(
            f"A model file cannot hold the level {error}. Convert that column to text, and refit."
        ) from None
    return stamped({"result": result, **content, "details": details})


def parts_of(
    document: dict[str, Any], details: type, env: Mapping[str, Any]
) -> tuple[Fit[Any], Record, Measured | None]:
    """What a result is made of, read from its document."""
    saved: _Saved = codec.read(document, _Saved)
    design = saved.design.design(env)
    _check_shapes(saved, len(design.layout.names))
    predictor = Predictor(
        design, saved.coefficients, saved.aliasing, saved.variance, saved.probabilistic
    )
    fit = Fit(predictor, codec.read(document["details"], details), saved.notes, saved.covariance)
    return fit, saved.record, saved.measured


def _check_shapes(saved: _Saved, width: int) -> None:
    classes, (columns, outputs) = len(saved.design.response.classes), saved.coefficients.shape
    several = saved.design.response.kind == "classes"
    lengths = {columns, len(saved.aliasing.kept), len(saved.aliasing.null)}
    if saved.covariance is not None:
        lengths |= {
            len(saved.covariance.root) // outputs,
            len(saved.covariance.undefined) // outputs,
        }
    if lengths != {width} or outputs not in ((classes - 1, classes) if several else (1,)):
        raise ModelFileError("The model file's coefficients do not match its design.")
