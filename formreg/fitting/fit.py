"""What a fit leaves behind: values that can be saved, and a way back to the rows."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence, Sized
from dataclasses import dataclass, field, replace
from importlib import import_module
from itertools import compress
from typing import Any, Generic, Self, TypeVar

import pandas as pd

from formreg.base.errors import CollinearityWarning, DataWarning, Note, listed
from formreg.base.version import VERSION
from formreg.covariance.choice import COLUMNS, CovarianceChoice
from formreg.covariance.covariance import Covariance
from formreg.covariance.solution import Solution
from formreg.covariance.validity.valid import OwnErrors, valid_covariance
from formreg.data.sample import Tally
from formreg.design.design import Design
from formreg.design.rows import DesignRows
from formreg.design.smooths import shared_lines
from formreg.design.values.factors import Numeric
from formreg.numerics.arrays import Floats, Mask
from formreg.numerics.matrix.basis import Basis
from formreg.numerics.merging import Span
from formreg.prediction.predictor import Predictor

Details = TypeVar("Details")

VERSIONS = {"formreg": VERSION} | {
    name: import_module(name).__version__ for name in ("numpy", "scipy", "pandas", "patsy")
}


@dataclass(frozen=True)
class Fit(Generic[Details]):
    """The estimates from one set of rows. `details` holds what is particular to the model.

    `solution` serves later passes over the rows, and `classical` later choices of a covariance, so
    they are not saved. Nor is `errors`, which takes the solution's place in those choices.
    """

    predictor: Predictor
    details: Details
    notes: tuple[Note, ...] = ()
    covariance: Covariance | None = None
    solution: Solution | None = None
    covariance_notes: tuple[Note, ...] = ()  # those of `notes` that go with the covariance
    classical: Covariance | None = None
    errors: OwnErrors | None = None

    def with_covariance(self, choice: CovarianceChoice, rows: DesignRows, row_factor: bool) -> Self:
        """The same estimates with the chosen covariance. See `valid_covariance`."""
        classical, source = self.classical or self.covariance, self.errors or self.solution
        assert classical is not None and source is not None
        covariance, notes = valid_covariance(classical, source, rows, choice, row_factor)
        return self.with_chosen(covariance, notes)

    @property
    def estimate_notes(self) -> tuple[Note, ...]:
        """The warnings that concern the estimates, and so a refit that only predicts."""
        return tuple(note for note in self.notes if note not in self.covariance_notes)

    def with_chosen(self, covariance: Covariance, notes: Sequence[Note]) -> Self:
        """The same estimates with this covariance and its warnings."""
        return replace(
            self,
            covariance=covariance,
            notes=(*self.estimate_notes, *notes),
            covariance_notes=tuple(notes),
            classical=self.classical or self.covariance,
        )

    def without_tests(self, note: Note, flags: Mask | None = None) -> Self:
        """The fit with a warning that says why these coefficients, or all, have no errors."""
        assert self.covariance is not None
        covariance = self.covariance.withholding(note.text)
        covariance = covariance if flags is None else self.covariance.without(note.text, flags)
        return replace(self, covariance=covariance, notes=(*self.notes, note))


Estimator = Callable[[DesignRows], Fit[Any]]


@dataclass(frozen=True)
class Record:
    """How a fit was made. Of columns such as `weights` and `groups`, only names are kept."""

    model: str
    tally: Tally
    options: Mapping[str, Any]
    fit_options: Mapping[str, Any]
    versions: Mapping[str, str] = field(default_factory=lambda: VERSIONS)


@dataclass(frozen=True)
class Measured:
    """What is measured on the rows only when it is wanted, and so before saving."""

    metrics: Mapping[str, float]
    ranges: Mapping[str, Span]
    spreads: Floats | None  # each column's standard deviation, for a model without tests
    profiles: Floats | None  # a Firth fit's 95% limits and likelihood ratios


def described(values: Any) -> Any:
    """A column's name, or a stand-in for values that were passed beside the data."""
    if isinstance(values, list | tuple) and 0 < len(values) <= 2 and isinstance(values[0], Sized):
        return [described(item) for item in values]
    return values if isinstance(values, str | None) else f"<{type(values).__name__}>"


def covariance_options(choice: CovarianceChoice) -> dict[str, Any]:
    """The options to record."""
    others = {key: described(v) if key in COLUMNS else v for key, v in choice.options.items()}
    options = {"cov_type": choice.kind, "groups": described(choice.groups), "use_t": choice.use_t}
    return options | {"cov_kwds": others or None}


def history_frame(history: Floats) -> pd.DataFrame:
    """An optimiser's history under its labels."""
    steps = pd.DataFrame(history, columns=["loss", "gradient_norm"], copy=True)
    return steps.rename_axis("iteration")


def formula_notes(design: Design) -> list[Note]:
    """The formula's own warnings, and one for each a/b of two numbers, which is no ratio."""
    notes, text = list(design.formula.notes), "".join(design.formula.text.split())
    for term in design.formula.terms if "/" in text else ():
        numeric = len(term) == 2 and all(isinstance(design.factors[name], Numeric) for name in term)
        if numeric and "".join("/".join(term).split()) in text:
            top, bottom = term
            advice = f"For a ratio, write I({top} / {bottom})."
            notes.append(
                Note(DataWarning, f"{top}/{bottom} means {top} + {top}:{bottom}. {advice}")
            )
    return notes


def collinearity_notes(
    design: Design, basis: Basis, cause: str = "is empty or a combination"
) -> tuple[Note, ...]:
    """Warnings that name the aliased and the nearly aliased columns."""
    layout, texts = design.layout, []
    unexpected = ~basis.aliasing.kept & ~shared_lines(design.smooths, basis.aliasing)
    if aliased := list(compress(layout.names, unexpected)):
        texts.append(
            f"Aliased, with a coefficient of NaN: {listed(aliased, 12)}. In the rows fitted, "
            f"each {cause} of earlier columns. Remove a term, or join levels."
        )
    if nearly := list(compress(layout.names, basis.nearly_aliased)):
        texts.append(
            f"Nearly a combination of earlier columns: {listed(nearly)}. The fit holds, but single "
            "coefficients depend on the data's last digits. Remove a term, or use center() or "
            "poly()."
        )
    return tuple(Note(CollinearityWarning, text) for text in texts)
