"""What one fit of an effect keeps. It holds no rows, so a model file can hold all of it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from formreg.base.errors import Note
from formreg.covariance.covariance import Covariance
from formreg.covariance.influence import Influence
from formreg.fitting.fit import Record
from formreg.inference.estimates import Estimates, Joint
from formreg.inference.pooling import pooled
from formreg.numerics.arrays import Floats
from formreg.storage import schema
from formreg.storage.codec import ARRAY, FLOAT, LABEL, TEXT, mapping, optional, record, sequence


@dataclass(frozen=True)
class Values:
    """Some estimates, with the columns that say what each is. `tails` is as in `Influence`."""

    labels: Mapping[str, Sequence[Any]]
    values: Floats
    covariance: Covariance
    tails: Floats | None

    @classmethod
    def of(
        cls,
        labels: Mapping[str, Any],
        values: Floats,
        influence: Influence,
        kind: str | None,
        jointly: bool = False,
        bias: Any = 0.0,
    ) -> Values:
        plain = {name: tuple(pd.Index(own).tolist()) for name, own in labels.items()}
        return cls(plain, values, influence.covariance(kind, jointly, bias), influence.tails(kind))

    @property
    def estimates(self) -> Estimates:
        """Values with no error are marked one by one, which lasts even if the pool is singular."""
        labels = pd.DataFrame({name: list(own) for name, own in self.labels.items()})
        root, cause = self.covariance.root, self.covariance.cause
        blank = np.eye(len(root))[:, self.covariance.withholds(root)]
        covariance = replace(self.covariance, withheld=None)
        joint = Joint(root, covariance, unmeasured=blank if blank.size else None, cause=cause)
        return Estimates(labels, self.values, joint)


@dataclass(frozen=True)
class Found:
    """The estimates by their names, of which "effect" is the main one.

    `formulas` starts with the outcome's. `tables` has any other numbers, as the columns of frames.
    """

    formulas: Sequence[str]
    record: Record
    facts: Mapping[str, str]
    counts: Mapping[str, float]
    values: Mapping[str, Values]
    notes: tuple[Note, ...]
    tables: Mapping[str, Mapping[str, Sequence[Any]]]

    @property
    def df_resid(self) -> float:
        """The independent units, less one."""
        clusters = self.values["effect"].covariance.clusters
        return float((clusters[0] if clusters else self.record.tally.observations) - 1)


def estimates_of(each: Sequence[Found], name: str) -> Estimates:
    """Those of one fit, or pooled over the fits to several imputations."""
    found = [own.values[name].estimates for own in each]
    return found[0] if len(found) == 1 else pooled(found, each[0].df_resid)


_COLUMNS = mapping(sequence(LABEL))
FOUND = record(
    Found,
    formulas=sequence(TEXT),
    record=record(Record, **schema.RECORD),
    facts=mapping(TEXT),
    counts=mapping(FLOAT),
    values=mapping(
        record(
            Values,
            labels=_COLUMNS,
            values=ARRAY,
            covariance=schema.COVARIANCE,
            tails=optional(ARRAY),
        )
    ),
    notes=schema.FIT["notes"],
    tables=mapping(_COLUMNS),
)
