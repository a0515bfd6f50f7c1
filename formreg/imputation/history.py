"""What `impute` did, for the text and the plots of its result and for the checks of a model."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from formreg.base.errors import DataError, listed
from formreg.design.language.formula import Formula
from formreg.numerics.arrays import Floats, Ints
from formreg.results.view import View

NOT_ASKED = "not in columns="


@dataclass(frozen=True)
class Filled:
    """The gaps of one column.

    Attributes
    ----------
    rows : int array
        The places of the values that were drawn.
    copied : int
        How many more came from another row of the same subject.
    levels : int
        The number of labels, or 0 for numbers.
    means : (chains, rounds) array
        The mean of the values, or of the labels' codes.
    """

    rows: Ints
    copied: int
    levels: int
    means: Floats

    @property
    def method(self) -> str:
        names = {0: "predictive mean matching", 1: "its only value", 2: "logistic"}
        drawn = [names.get(self.levels, "multinomial")] * bool(len(self.rows))
        return "; ".join(drawn + [f"{self.copied:,} copied within subjects"] * bool(self.copied))


@dataclass(frozen=True)
class History:
    """It is empty for frames that were completed elsewhere.

    `left_out` has the cause for each column that informed no imputation, and `factors` are those
    that predicted as labels. `visits` is set if each visit had a model of its own.
    """

    filled: Mapping[str, Filled] = field(default_factory=dict)
    left_out: Mapping[str, str] = field(default_factory=dict)
    factors: frozenset[str] = frozenset()
    groups: str | None = None
    visits: str | None = None
    outcome: str | None = None
    shifts: tuple[str, ...] = ()

    def lines(self) -> Iterator[str]:
        width = max(map(len, self.filled), default=0)
        counts = {name: f"{len(own.rows) + own.copied:,}" for name, own in self.filled.items()}
        digits = max(map(len, counts.values()), default=0)
        for name, own in self.filled.items():
            yield f"  {name:<{width}}  {counts[name]:>{digits}} missing  {own.method}"
        if self.outcome:
            yield f"The event and the cumulative hazard of {self.outcome} are predictors."
        if self.visits:
            yield f"Each {self.visits} has its own model, with the {self.groups}'s other rows."
        elif self.groups:
            yield f"Each {self.groups} has a random intercept."
        for cause in dict.fromkeys(self.left_out.values()):
            names = (name for name, own in self.left_out.items() if own == cause)
            yield f"Left out ({cause}): {listed(names, 12)}."
        yield from self.shifts

    def check_fit(self, view: View[Any]) -> None:
        """`check` a fit, with its subjects and clusters. Values are taken for its `groups`."""
        given = (own.get("groups") for own in (view.record.options, view.record.fit_options))
        names = [name for own in given for name in (own if isinstance(own, list) else [own])]
        unnamed = self.groups or "subject"
        self.check(view.design.formula, [unnamed if n[0] in "<(" else n for n in names if n])

    def check(self, formula: Formula, subjects: Sequence[str], others: Sequence[str] = ()) -> None:
        """Refuse a model if the imputed values would be unrelated to some of its columns.

        Beside its formula, it may have `subjects` that group its rows, and use `others`.
        """
        labels = (formula.factors[name] for term in formula.labelling for name in term.labels)
        groups = [*(column for node in labels for column in node.named("column")), *subjects]
        columns = list(dict.fromkeys([*formula.fitted_columns, *others]))
        response = formula.factors[formula.response].named("column")
        if not any(name in self.filled for name in (*columns, *groups)):
            return
        if absent := [name for name in columns if name in self.left_out and name not in groups]:
            raise DataError(
                f"The imputation left out {listed(absent)}, so the imputed values are unrelated to "
                "that, and the model's estimates would be biased toward zero. Impute again with "
                "every column of the model in columns=, and above all its outcome."
            )
        ignored = groups and not any(name in (self.groups, *self.factors) for name in groups)
        if ignored and (drawn := [name for name in response if name in self.filled]):
            name = next(iter(groups))
            raise DataError(
                f"{listed(drawn)} was imputed as if the rows of one {name} were unrelated, which "
                f"would weaken their correlation. Impute again with groups={name!r}."
            )
