"""Add the rows of missed visits, for a file that has only those that were attended."""

from __future__ import annotations

import numpy as np
import pandas as pd

from formreg.base.errors import DataError, suggestion
from formreg.numerics.arrays import Ints


def with_every_visit(rows: pd.DataFrame, groups: str | None, time: str) -> pd.DataFrame:
    """A row for each subject at each time that anyone has, in that order, and numbered afresh."""
    if groups is None:
        raise DataError("time= adds each subject's missed visits, so name the subjects in groups=.")
    subjects, visits = (_codes(rows, name) for name in (groups, time))
    places = np.full((subjects.max() + 1, visits.max() + 1), -1)
    places[subjects, visits] = np.arange(len(rows))
    if (places >= 0).sum() < len(rows):
        raise DataError(f"Some {groups!r} has two rows at one {time!r}. Keep one for each visit.")
    if (places >= 0).sum(axis=0).mean() < 3:
        raise DataError(f"The subjects share too few values of {time!r}. Name the planned visit.")
    own_subject, own_visit = np.indices(places.shape).reshape(2, -1)

    def column(values: pd.Series) -> pd.Series:
        """What is fixed by the subject or the visit is known. Anything else is missing."""
        for codes, wanted in ((subjects, own_subject), (visits, own_visit)):
            first = np.unique(codes, return_index=True)[1]
            if values.take(first[codes]).set_axis(values.index).equals(values):
                return values.take(first[wanted]).reset_index(drop=True)
        return values.reindex(places.ravel()).reset_index(drop=True)

    return pd.DataFrame({name: column(values) for name, values in rows.items()})


def _codes(rows: pd.DataFrame, name: str) -> Ints:
    if not isinstance(name, str) or name not in rows:
        raise DataError(f"There is no column {name!r}.{suggestion(str(name), rows)}")
    if rows[name].isna().any():
        raise DataError(f"Some rows have no {name!r}. Drop them.")
    return np.asarray(pd.factorize(rows[name], sort=True)[0])
