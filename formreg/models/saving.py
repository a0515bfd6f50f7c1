"""A result as a plain document, which serves both the model file and pickle."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from formreg.errors import ModelFileError, Note
from formreg.inference.covariance import Covariance
from formreg.models.describing import TITLES
from formreg.models.fit import Fit, Record
from formreg.numerics.aliasing import Aliasing
from formreg.numerics.arrays import Floats
from formreg.numerics.merging import Span
from formreg.prediction.predictor import Predictor
from formreg.storage import codec
from formreg.storage.consistency import has_shape, require
from formreg.storage.designs import SavedDesign
from formreg.storage.files import check_version, reading, stamped
from formreg.storage.labels import UnsavableError

RESULT_TYPES: dict[str, Any] = {}  # each type of result enters itself by name
_WITH_COVARIANCE = ("ols", "logit", "mnlogit")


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


def restore(document: dict[str, Any], env: Mapping[str, Any], where: str = "The pickle") -> Any:
    """The result in a document. Pickles refer to this function by name, so it must stay here."""
    with reading(where):
        check_version(document, where)
        kind = RESULT_TYPES[document["result"]]
        fit, record, measured = _parts_of(document, kind._details_type, env)
        result = kind(fit, record, None, measured)
        str(result.summary())  # uses each family's own details, so that damaged ones fail here
        return result


def _parts_of(
    document: dict[str, Any], details: type, env: Mapping[str, Any]
) -> tuple[Fit[Any], Record, Measured | None]:
    """What a result is made of, read from its document."""
    saved: _Saved = codec.read(document, _Saved)
    design = saved.design.design(env)
    _check_estimates(saved, len(design.layout.names))
    _check_record(saved.record)
    predictor = Predictor(
        design, saved.coefficients, saved.aliasing, saved.variance, saved.probabilistic
    )
    fit = Fit(predictor, codec.read(document["details"], details), saved.notes, saved.covariance)
    return fit, saved.record, saved.measured


def _check_estimates(saved: _Saved, width: int) -> None:
    response, aliasing = saved.design.response, saved.aliasing
    classes, outputs = len(response.classes), saved.coefficients.shape[-1]
    require(has_shape(saved.coefficients, width, outputs), "coefficients")
    require(outputs in ((classes - 1, classes) if response.kind == "classes" else (1,)), "classes")
    require(has_shape(aliasing.kept, width, dtype=bool), "aliasing")
    kept = int(aliasing.kept.sum())
    require(has_shape(aliasing.null, width, width - kept), "aliasing")
    require(has_shape(aliasing.magnitude, width), "aliasing")
    if saved.covariance is None:
        require(saved.record.model not in _WITH_COVARIANCE, "covariance")
    else:
        require(_sound_covariance(saved.covariance, width * outputs, kept * outputs), "covariance")


def _sound_covariance(covariance: Covariance, size: int, rank: int) -> bool:
    return (
        has_shape(covariance.root, size, rank)
        and has_shape(covariance.undefined, size, dtype=bool)
        and (covariance.meat is None or has_shape(covariance.meat, rank, rank))
        and not covariance.scale < 0  # it is NaN where no degrees of freedom are left
    )


def _check_record(record: Record) -> None:
    require(record.model in TITLES, "model")
    require(1 <= record.tally.rows <= record.tally.observations < math.inf, "tally")
    names = [record.options.get(key, "") for key in ("weights", "freq_weights")]
    require(all(isinstance(name, str) for name in names), "options")
