"""A model's fitted rows as the whole arrays that statsmodels keeps."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from formreg.design.design import Encoded
from formreg.design.rows import DesignRows
from formreg.fitting.model import Model, rows_of
from formreg.numerics.arrays import Floats, Ints


@dataclass(frozen=True)
class Arrays:
    """Each array is built when it is asked for. Weights that were not given are ones."""

    rows: DesignRows
    purpose: str

    @classmethod
    def of(cls, model: Model, purpose: str) -> Arrays:
        return cls(rows_of(model), purpose)

    @property
    def encoded(self) -> Encoded:
        return self.rows.encoded(self.purpose)

    @property
    def index(self) -> pd.Index:
        return self.rows.sample.index(self.purpose)

    @property
    def exog(self) -> pd.DataFrame:
        return pd.DataFrame(self.encoded.matrix(), self.index, list(self.rows.design.layout.names))

    @property
    def endog(self) -> pd.Series:
        response, y = self.rows.design.response, np.asarray(self.encoded.y)
        y = y[:, 0] if response.with_trials else y
        return pd.Series(y, self.index, float, response.name, True)

    @property
    def precisions(self) -> Floats:
        return self._or_ones(self.encoded.piece.precisions)

    @property
    def counts(self) -> Floats:
        return self._or_ones(self.encoded.piece.counts)

    @property
    def copies(self) -> Ints:
        """The place of each row, as many times as its frequency weight."""
        return np.repeat(np.arange(self.rows.size), self.counts.astype(np.intp))

    @property
    def frame(self) -> pd.DataFrame:
        """The fitted rows of the data."""
        return self.rows.sample.as_source(self.purpose, cells=True).table.whole()

    def _or_ones(self, values: Floats | None) -> Floats:
        return np.ones(self.rows.size) if values is None else np.array(values, float)
