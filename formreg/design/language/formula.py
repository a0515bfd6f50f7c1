"""A checked formula: its response, its terms and its other parts."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from formreg.base.errors import DataError, FormulaError, Note
from formreg.design.language.algebra import Term
from formreg.design.language.parts import GroupTerm
from formreg.design.language.smooths import smooth_in
from formreg.design.language.trials import Trials
from formreg.design.values.expressions import Node


@dataclass(frozen=True)
class Part:
    """A further linear predictor, with the argument that gave its formula."""

    name: str
    argument: str
    text: str
    terms: tuple[Term, ...]


@dataclass(frozen=True)
class Formula:
    """What a formula says, before any row is read.

    Attributes
    ----------
    factors : dict
        The expression of the response, of each factor in the terms and of each offset, by name.
    offsets : tuple of str
        The factors whose coefficient is fixed at 1: each `offset()` term, and the arguments
        `offset=` and `exposure=`, which are named "offset=" and "exposure=".
    mentioned : tuple of str
        The columns that the formula uses, including those that the dot stands for.
    undotted : tuple of str
        The mentioned columns that the dot leaves out. With `text`, `env` and `mentioned`, this is
        enough to parse the formula again without the data.
    trials : Trials or None
        The two counts of a response such as `cbind(successes, failures)`.
    notes : tuple of Note
        Warnings about parts that may not mean what their writer thought.
    syntax : str
        How a bar is read: "plain" as a logical or, "absorbed" as in fixest, and "random" as in
        lme4.
    grouped : tuple of GroupTerm
        The absorbed factors, or the random terms.
    endogenous, instruments : tuple of Term
        Those of `terms` that are instrumented, and the further terms that they are predicted by.
    turned : tuple of str
        The two-level factors whose reference comes last, as a fit found it must. See `turning`.
    parts : tuple of Part
        Any beyond the mean's. `terms` are the mean's alone, but the factors, predictors, offsets
        and random terms are those of all. A part's offsets have its name in front.
    strata : GroupTerm or None
        The factors in `strata()`. Only rows of one stratum are compared.
    baseline : bool
        Whether a baseline hazard takes the place of the intercept.
    implied : tuple of Term
        The main effects that were added, for a smooth's `by`.
    """

    text: str
    response: str
    terms: tuple[Term, ...]
    factors: Mapping[str, Node]
    predictors: tuple[str, ...]  # the factors in the terms
    offsets: tuple[str, ...]
    env: Mapping[str, Any]
    mentioned: tuple[str, ...]
    undotted: tuple[str, ...]
    trials: Trials | None = None
    notes: tuple[Note, ...] = ()
    syntax: str = "plain"
    grouped: tuple[GroupTerm, ...] = ()
    endogenous: tuple[Term, ...] = ()
    instruments: tuple[Term, ...] = ()
    turned: tuple[str, ...] = ()
    parts: tuple[Part, ...] = ()
    strata: GroupTerm | None = None
    baseline: bool = False
    implied: tuple[Term, ...] = ()

    @property
    def has_smooths(self) -> bool:
        return any(smooth_in(self.factors[name]) for name in self.predictors)

    @property
    def times(self) -> dict[str, Node]:
        """The expressions of a `Surv()` response's times, by their roles."""
        response = self.factors[self.response]
        return dict(response.options) if response.kind == "Surv" else {}

    @property
    def open_ends(self) -> tuple[str, ...]:
        """The columns of an interval, either of which may be missing."""
        ends = self.factors[self.response].named("column") if "low" in self.times else ()
        return tuple(name for name in ends if name not in self.inputs)

    @property
    def labelling(self) -> tuple[GroupTerm, ...]:
        """The terms that put the rows in groups, with any strata last."""
        return (*self.grouped, self.strata) if self.strata else self.grouped

    @property
    def without_intercept(self) -> bool:
        """Whether something else holds the constant, so that it has no column."""
        return self.absorbs or self.baseline

    def with_baseline(self) -> Formula:
        """The formula of a model with a baseline, which as in R ignores `0 +` and `- 1`."""
        return replace(self, baseline=True, terms=((), *filter(None, self.terms)))

    @property
    def terms_by_part(self) -> list[tuple[Term, ...]]:
        """The mean's terms, and then each other part's."""
        return [self.terms, *(part.terms for part in self.parts)]

    @property
    def mean_predictors(self) -> tuple[str, ...]:
        """The factors in the mean's terms."""
        return tuple(dict.fromkeys(name for term in self.terms for name in term))

    def place_of(self, part: str) -> int:
        """The number of a part's linear predictor. The mean's, which has no name, is 0."""
        return next((at for at, own in enumerate(self.parts, 1) if own.name == part), 0)

    def offset_place(self, offset: str) -> int:
        """The number of the linear predictor that an offset enters."""
        return self.place_of(offset.partition(".")[0])

    @cached_property
    def variables(self) -> tuple[str, ...]:
        """The columns that the terms use."""
        return self._columns_of(self.predictors)

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """The columns that a prediction uses: those of the terms, the offsets and the groups."""
        return self._columns_of(self.predictors + self.offsets + self.group_factors)

    @property
    def group_factors(self) -> tuple[str, ...]:
        """The labels and the slopes of the groups."""
        return tuple(name for term in self.grouped for name in (*term.labels, *term.factors))

    @property
    def strata_columns(self) -> tuple[str, ...]:
        """The columns that label any strata."""
        return self._columns_of(self.strata.labels if self.strata else ())

    @property
    def group_columns(self) -> tuple[str, ...]:
        """The columns that those use."""
        return self._columns_of(self.group_factors)

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The columns that a score uses: the response's, the inputs and any strata's."""
        strata = self._columns_of(self.strata.labels if self.strata else ())
        return tuple(dict.fromkeys(self._columns_of([self.response]) + self.inputs + strata))

    @cached_property
    def fitted_columns(self) -> tuple[str, ...]:
        """The columns that a fit uses, which include the instruments."""
        instruments = self._columns_of([name for term in self.instruments for name in term])
        return tuple(dict.fromkeys(self.columns + instruments))

    @property
    def absorbs(self) -> bool:
        """Whether absorbed factors take the place of the intercept."""
        return self.syntax == "absorbed" and bool(self.grouped)

    @property
    def exogenous(self) -> tuple[Term, ...]:
        """The terms that are their own instruments."""
        return tuple(term for term in self.terms if term not in self.endogenous)

    @cached_property
    def computed_from(self) -> frozenset[str]:
        """The columns that are used inside an expression, rather than as a factor on their own."""
        nodes = (node for name, node in self.factors.items() if name != self.response)
        inner = (node.arguments[0] if node.kind == "C" else node for node in nodes)
        return frozenset(name for n in inner if n.kind != "column" for name in n.named("column"))

    @property
    def offset_arguments(self) -> dict[str, str]:
        """The column that was given as `offset=` and as `exposure=`, if any."""
        return {name: self.factors[name].name for name in self.offsets if name.endswith("=")}

    @property
    def with_arguments(self) -> str:
        """The text, followed by any offset or other part that was given as an argument."""
        offsets = (argument + column for argument, column in self.offset_arguments.items())
        return ", ".join([self.text, *offsets, *(f"{p.argument}={p.text}" for p in self.parts)])

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Put the notes before an error about the data, since a misread formula may cause it."""
        try:
            yield
        except (DataError, FormulaError) as error:
            if not self.notes:
                raise
            raise type(error)("\n".join([*(n.text for n in self.notes), str(error)])) from error

    def with_offset(self, argument: str, column: str) -> Formula:
        """The formula with a column as its "offset=" or its "exposure="."""
        factors = {**self.factors, argument: Node("column", column)}
        offsets = tuple(dict.fromkeys([*self.offsets, argument]))
        return replace(self, factors=factors, offsets=offsets)

    def within(self, term: Term) -> Formula:
        """The formula with only this term and those that it contains. Its `text` is unchanged."""
        labels = (*self.group_factors, *(self.strata.labels if self.strata else ()))
        unused = set(self.predictors) - {*term, self.response, *self.offsets, *labels}
        return replace(
            self,
            terms=tuple(other for other in self.terms if set(other) <= set(term)),
            factors={name: node for name, node in self.factors.items() if name not in unused},
            predictors=tuple(name for name in self.predictors if name in term),
            turned=tuple(name for name in self.turned if name in term),
        )

    def _columns_of(self, names: Sequence[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(c for name in names for c in self.factors[name].named("column")))
