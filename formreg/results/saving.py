"""A result as a plain document, which serves both the model file and pickle."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

from formreg.base.errors import DataError, DataWarning, Note, warn
from formreg.fitting.fit import Fit, Measured, Record
from formreg.numerics.arrays import has_shape
from formreg.prediction.predictor import Predictor
from formreg.results.members import RESULT_TYPES
from formreg.results.view import View
from formreg.storage import codec, schema
from formreg.storage.consistency import check_estimates, require
from formreg.storage.designs import SavedDesign
from formreg.storage.files import check_version, reading, stamped
from formreg.storage.migrations import migrated

# A result that has no coefficients enters the reader of its own document here, by its name.
READERS: dict[str, Callable[[dict[str, Any], Mapping[str, Any]], Any]] = {}


def document_of(result: str, view: View[Any]) -> dict[str, Any]:
    """The document for a result of the named type."""
    fit, record, measured = view.fit, view.record, view.saved
    if view.origin is not None:
        try:
            spreads = view.spreads if fit.covariance is None else None
            measured = Measured(view.metrics, view.ranges, spreads, view.profiles(0.05))
            fit = replace(fit, details=view.full_details)
        except (DataError, OSError) as error:  # the estimates must not be lost with the rows
            warn(Note(DataWarning, f"Saved without its metrics and ranges. {error}"))
    parts = vars(fit) | vars(fit.predictor) | {"design": SavedDesign.of(fit.predictor.design)}
    content = _codec(result).write(SimpleNamespace(**parts, record=record, measured=measured))
    return stamped({"result": result, **content})


def restore(document: dict[str, Any], env: Mapping[str, Any], where: str = "The pickle") -> Any:
    """The result in a document. Pickles refer to this function by name, so it must stay here."""
    with reading(where):
        check_version(document, where)
        if read := READERS.get(document["result"]):
            return read(migrated(document), env)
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
        require(saved.record.model in kind.titles, "model")
        _check_record(saved.record)
        if saved.measured and saved.measured.spreads is not None:
            require(has_shape(saved.measured.spreads, len(saved.coefficients)), "spreads")
        if saved.measured and saved.measured.profiles is not None:
            require(has_shape(saved.measured.profiles, len(saved.coefficients), 3), "profiles")
        fit = Fit(predictor, saved.details, saved.notes, saved.covariance)
        result = kind.result(fit, saved.record, None, saved.measured)
        str(result.summary())  # uses each model's own details, so that damaged ones fail here
        return result


def _codec(result: str) -> codec.Codec:
    details = RESULT_TYPES[result].details
    require(details is not None, "result")
    assert details is not None
    return codec.record(
        SimpleNamespace,
        record=codec.record(Record, **schema.RECORD),
        **schema.FIT,
        measured=codec.optional(codec.record(Measured, **schema.MEASURED)),
        details=details,
    )


def _check_record(record: Record) -> None:
    require(1 <= record.tally.rows <= record.tally.observations < math.inf, "tally")
    names = [record.options.get(key, "") for key in ("weights", "freq_weights")]
    require(all(isinstance(name, str) for name in names), "options")
