"""Tests of instruments: their strength, whether they are needed, and whether they agree."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from formreg.base.errors import DataWarning, Note
from formreg.inference.diagnostics.linear import Finding, finding_of
from formreg.inference.hypotheses.wald import WaldTest
from formreg.models.panel.anderson_rubin import AndersonRubin
from formreg.storage.codec import (
    ARRAY,
    FLOAT,
    INTEGER,
    mapping,
    optional,
    record,
)

WEAK = 10.0  # Staiger and Stock's rule of thumb for a first stage's F


@dataclass(frozen=True)
class InstrumentTests:
    """The tests of a fit with instruments.

    Attributes
    ----------
    first_stages : dict
        The F test of the excluded instruments, for each endogenous column.
    conditional : dict
        With several such columns, Sanderson and Windmeijer's F for each. It counts only what the
        instruments predict of that column beyond the others.
    anderson_rubin : AndersonRubin or None
        The test that tables give in the place of Wald's, if there is one.
    """

    first_stages: Mapping[str, WaldTest]
    wu_hausman: WaldTest
    sargan: WaldTest
    conditional: Mapping[str, WaldTest]
    anderson_rubin: AndersonRubin | None = None

    @property
    def strengths(self) -> dict[str, float]:
        """The F by which each endogenous column's instruments are judged."""
        return {n: test.statistic for n, test in (self.conditional or self.first_stages).items()}

    @property
    def weak(self) -> list[str]:
        """The columns whose F is too low, or cannot be computed."""
        return [name for name, strength in self.strengths.items() if not strength >= WEAK]

    def findings(self) -> dict[str, Finding]:
        """The rows of `diagnostics()`."""
        rows = {}
        for kind, tests in (("First stage", self.first_stages), ("Conditional", self.conditional)):
            for name, test in tests.items():
                reading = "The instruments predict it well."
                if name in self.weak:
                    reading = f"The instruments are weak. {self._advice}"
                rows[f"{kind}: {name}"] = (test.statistic, test.df_num, test.pvalue, reading)
        others = {"Wu-Hausman": self.wu_hausman, "Sargan": self.sargan}
        return rows | {name: finding_of(name, test) for name, test in others.items()}

    def notes(self) -> list[Note]:
        """A warning for each weakly instrumented column."""
        return [Note(DataWarning, self._weakness(name)) for name in self.weak]

    def _weakness(self, name: str) -> str:
        kind, strength = "conditional" if self.conditional else "first-stage", self.strengths[name]
        if np.isnan(strength):
            return (
                f"The instruments for {name} may be weak: their {kind} F cannot be computed under "
                "this covariance, as when there are too few clusters for so many instruments."
            )
        return (
            f"The instruments for {name} are weak: the {kind} F is {strength:.3g}, under 10, so "
            f"the estimate may be far off. {self._advice}"
        )

    @property
    def _advice(self) -> str:
        if len(self.first_stages) > 1:
            return "Find stronger instruments, or treat fewer variables as endogenous."
        return "anderson_rubin() gives a set that holds."


_TEST = record(WaldTest, statistic=FLOAT, pvalue=FLOAT, df_num=INTEGER, df_denom=optional(FLOAT))
_ANDERSON_RUBIN = record(
    AndersonRubin,
    **dict.fromkeys(("centre", "step", "factor", "df_denom"), FLOAT),
    **dict.fromkeys(("estimates", "covariances"), ARRAY),
)
SAVED_TESTS = record(
    InstrumentTests,
    **dict.fromkeys(("first_stages", "conditional"), mapping(_TEST)),
    **dict.fromkeys(("wu_hausman", "sargan"), _TEST),
    anderson_rubin=optional(_ANDERSON_RUBIN),
)
