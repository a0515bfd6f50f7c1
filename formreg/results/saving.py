"""A result as a plain document, which serves both the model file and pickle."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from formreg.fitting.fit import Fit, Record
from formreg.numerics.arrays import Floats
from formreg.numerics.merging import Span
from formreg.prediction.predictor import Predictor
from formreg.results.members import RESULT_TYPES
from formreg.storage import codec, schema
from formreg.storage.consistency import check_estimates, has_shape, require
from formreg.storage.designs import SavedDesign
from formreg.storage.files import check_version, reading, stamped
from formreg.storage.migrations import migrated


@dataclass(frozen=True)
class Measured:
    """What is measured on the rows only when it is wanted, and so before saving."""

    metrics: Mapping[str, float]
    ranges: Mapping[str, Span]
    spreads: Floats | None  # each column's standard deviation, for a model without tests
    profiles: Floats | None  # a Firth fit's 95% limits and likelihood ratios


def document_of(
    result: str, fit: Fit[Any], record: Record, measured: Measured | None
) -> dict[str, Any]:
    """The document for a result of the named type."""
    parts = vars(fit) | vars(fit.predictor) | {"design": SavedDesign.of(fit.predictor.design)}
    content = _codec(result).write(SimpleNamespace(**parts, record=record, measured=measured))
    return stamped({"result": result, **content})


def restore(document: dict[str, Any], env: Mapping[str, Any], where: str = "The pickle") -> Any:
    """The result in a document. Pickles refer to this function by name, so it must stay here."""
    with reading(where):
        check_version(document, where)
        kind = RESULT_TYPES[document["result"]]
        saved = _codec(document["result"]).read(migrated(document))
        predictor = Predictor(
            saved.design.design(env),
            saved.family,
            saved.coefficients,
            saved.aliasing,
            saved.effects,
        )
        check_estimates(predictor, saved.covariance)
        require(saved.record.model in kind._titles, "model")
        _check_record(saved.record)
        if saved.measured and saved.measured.spreads is not None:
            require(has_shape(saved.measured.spreads, len(saved.coefficients)), "spreads")
        if saved.measured and saved.measured.profiles is not None:
            require(has_shape(saved.measured.profiles, len(saved.coefficients), 3), "profiles")
        fit = Fit(predictor, saved.details, saved.notes, saved.covariance)
        result = kind(fit, saved.record, None, saved.measured)
        str(result.summary())  # uses each model's own details, so that damaged ones fail here
        return result


def _codec(result: str) -> codec.Codec:
    return codec.record(
        SimpleNamespace,
        record=codec.record(Record, **schema.RECORD),
        **schema.FIT,
        measured=codec.optional(codec.record(Measured, **schema.MEASURED)),
        details=codec.record(RESULT_TYPES[result]._details_type, **schema.DETAILS[result]),
    )


def _check_record(record: Record) -> None:
    require(1 <= record.tally.rows <= record.tally.observations < math.inf, "tally")
    names = [record.options.get(key, "") for key in ("weights", "freq_weights")]
    require(all(isinstance(name, str) for name in names), "options")
