"""The rows that `subset=` asks for, as a column of the source."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from formreg.base.errors import DataError
from formreg.data.columns.series import as_series, is_foreign
from formreg.data.sample import Sample
from formreg.data.sources.frames import FrameSource
from formreg.numerics.arrays import Mask


def restricted_to(sample: Sample, subset: Any) -> Sample:
    """The sample within a subset: a column's name, or whatever `DataFrame.loc` takes for rows."""
    if subset is None:
        return sample
    if isinstance(sample.source, FrameSource) and not isinstance(subset, str):
        subset = _mask(sample.source.frame.index, subset)
    source, name = sample.source.with_column("subset", subset)
    return replace(sample, source=source, choice=replace(sample.choice, subset=name))


def _mask(index: pd.Index, subset: Any) -> Mask:
    subset = as_series(subset).to_numpy() if is_foreign(subset) else subset
    try:
        places = pd.Series(np.arange(len(index)), index).loc[subset]
    except (LookupError, TypeError, ValueError, pd.errors.IndexingError) as error:
        raise DataError(
            f"`subset` must be True or False for each of the data's {len(index):,} rows, labels "
            f"of its index, or a column's name. Pandas says: {str(error)[:200]}"
        ) from None
    counts = np.bincount(np.ravel(places), minlength=len(index))
    if counts.max(initial=0) > 1:
        raise DataError(
            "`subset` repeats a label of the index. For a mask of 0 and 1, write `mask == 1`. "
            "To repeat rows, use freq_weights."
        )
    return np.asarray(counts > 0)
