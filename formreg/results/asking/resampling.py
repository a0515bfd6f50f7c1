"""Resample a fit's rows or groups, and fit the model to them.

The design stays that of the whole data, so that a coefficient means the same in every resample.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from formreg.base.errors import DataError
from formreg.data.sample import Piece, Sample
from formreg.data.sources.frames import FrameSource
from formreg.data.units import Units
from formreg.design.groups import learn_groups
from formreg.design.language.parts import GroupTerm
from formreg.design.learning import DesignSpec
from formreg.design.rows import DesignRows
from formreg.design.values.expressions import Node
from formreg.fitting.independence import group_codes
from formreg.fitting.model import Origin
from formreg.numerics.arrays import Floats, Ints, weighted
from formreg.numerics.risk_sets.timeline import STATUS

DRAW = "(draw)"  # a column that numbers the groups as they are drawn
MOST_LEFT_OUT = 1000

Draw = Callable[[np.random.Generator], Ints]


@dataclass(frozen=True)
class Resampler:
    """Draws the units of a fit's rows.

    Attributes
    ----------
    spec : DesignSpec
        The fit's, in which absorbed or random factors within the units tell two draws apart.
    crossing : tuple of str
        The other such factors, whose groups are the same in every resample.
    """

    rows: DesignRows
    spec: DesignSpec
    units: Units
    crossing: tuple[str, ...]

    @classmethod
    def of(cls, origin: Origin, units: Units) -> Resampler:
        formula, rows = origin.spec.formula, origin.rows
        codes = group_codes(rows.design, rows.sample.piece(""))
        nested = {name for name, own in codes.items() if units.grouped and units.contain(own)}
        if nested:
            grouped = tuple(_by_draw(term, nested) for term in formula.grouped)
            factors = {**formula.factors, DRAW: Node("C", DRAW, (Node("column", DRAW),))}
            strata = formula.strata and _by_draw(formula.strata, nested)
            formula = replace(formula, factors=factors, grouped=grouped, strata=strata)
        crossing = tuple({t.name: None for t in formula.grouped if t.name not in nested})
        return cls(rows, replace(origin.spec, formula=formula), units, crossing)

    def drawn(self, random: np.random.Generator) -> Ints:
        """How often each unit is in one resample.

        Of a stratum's n units, n − 1 are drawn, which gives its variance in full (Rao and Wu).
        """
        if self.units.strata is None:
            return self._draws[0](random)
        times = np.zeros(len(self.units.copies), np.int64)
        for own, draw in zip(self._by_stratum, self._draws, strict=True):
            times[own] = draw(random)
        return times

    def left_out(self, random: np.random.Generator) -> Iterator[tuple[Ints, float]]:
        """The same for each sample of the jackknife, with how many such samples it stands for."""
        copies = self.units.copies.astype(np.int64)
        if len(copies) <= MOST_LEFT_OUT:
            for at in np.flatnonzero(copies):
                yield copies - (np.arange(len(copies)) == at), copies[at]
            return
        left = copies
        for sets in range(MOST_LEFT_OUT, 0, -1):
            left = left - (out := random.binomial(left, 1 / sets))
            yield copies - out, 1.0

    def weights(self, times: Ints) -> Floats:
        """The weights that do the same for the coefficients, for (resamples, units) of times."""
        codes = self.units.codes
        shares = times * self._rescaling(times) / self.units.copies.clip(1)
        return weighted(
            shares[:, codes] if self.units.grouped else shares[:, : len(codes)], self._piece.weights
        )

    def resample(self, times: Ints) -> DesignRows:
        """The rows in which each unit comes this many times."""
        sample, piece, codes = self.rows.sample, self._piece, self.units.codes
        assert isinstance(sample.source, FrameSource)
        choice = replace(sample.choice, filters=(), subset=None)
        groups: tuple[str, ...] = ()
        if self.units.grouped:
            drawn = [self._members[unit] for unit in np.arange(len(times)).repeat(times)]
            rows, numbers = np.concatenate(drawn), np.arange(len(drawn))
            source = sample.source.take(piece.places[rows])
            numbers = numbers.repeat([len(own) for own in drawn])
            source, groups = source.with_column(DRAW[1:-1], numbers)[0], (DRAW,)
        elif piece.counts is not None:
            source = sample.source.take(piece.places[rows := np.flatnonzero(times[codes])])
            source, name = source.with_column("freq_weights", times[rows])
            choice = replace(choice, counts=name)
        else:
            source = sample.source.take(piece.places[rows := codes.repeat(times[codes])])
        if self.units.strata is not None:
            weights = self._rescaling(times[None])[0, codes[rows]]
            if choice.precisions is not None:
                weights = weights * piece.column(choice.precisions).values[rows]
            source, name = source.with_column("weights", weights)
            choice = replace(choice, precisions=name)
        return self._under_design(Sample(source, choice, (*sample.carried, *groups), groups))

    def _rescaling(self, times: Ints) -> Any:
        """What gives each stratum its full weight again, for (resamples, units) of times."""
        if (strata := self.units.strata) is None:
            return 1.0
        drawn = np.array([np.bincount(strata, own) for own in times])
        return (np.bincount(strata, self.units.copies) / drawn.clip(1))[:, strata]

    def _under_design(self, sample: Sample) -> DesignRows:
        """Only the groups and the totals of the classes are learned again."""
        design, formula = self.rows.design, self.spec.formula
        groups, strata, _ = learn_groups(formula, sample, design.evaluator, design.every_factor)
        kinds, response = {**design.kinds, DRAW: "number"}, design.response
        design = replace(design, formula=formula, groups=groups, kinds=kinds, strata=strata)
        if response.timed:
            piece = sample.piece("")
            statuses = design.response_of(piece, design.evaluator(piece))[0][:, STATUS].astype(
                np.intp
            )
            totals = np.bincount(statuses, piece.counts, 1 + len(response.causes)).astype(float)
            design = replace(design, response=replace(response, totals=totals))
        elif response.totals is not None:
            piece = sample.piece("")
            indicators = response.indicators(design.response_of(piece, design.evaluator(piece))[0])
            if not (totals := weighted(indicators, piece.weights).sum(axis=1)).all():
                raise DataError(f"The resample lacks a class of {response.name}.")
            design = replace(design, response=replace(response, totals=totals))
        return DesignRows(design, sample, sample.tally())

    @property
    def _piece(self) -> Piece:
        return self.rows.sample.piece("")

    @cached_property
    def _members(self) -> list[Ints]:
        return _places_of_each(self.units.codes, len(self.units.copies))

    @cached_property
    def _draws(self) -> list[Draw]:
        if self.units.strata is None:
            return [_draw_of(self.units.copies, 0)]
        return [_draw_of(self.units.copies[own], 1) for own in self._by_stratum]

    @cached_property
    def _by_stratum(self) -> list[Ints]:
        assert self.units.strata is not None
        return _places_of_each(self.units.strata)


def _by_draw(term: GroupTerm, nested: set[str]) -> GroupTerm:
    """A group that is drawn twice counts as two."""
    return replace(term, labels=term.labels + (DRAW,) * (term.name in nested))


def _places_of_each(codes: Ints, count: int = 0) -> list[Ints]:
    ends = np.cumsum(np.bincount(codes, minlength=count))
    return np.split(np.argsort(codes, kind="stable"), ends[:-1])


def _draw_of(copies: Floats, spared: int) -> Draw:
    """Draws as many as these units stand for, less those spared."""
    count, size, chances = len(copies), int(copies.sum()) - spared, copies / copies.sum()
    if (copies == 1).all():
        return lambda random: np.bincount(random.integers(count, size=size), minlength=count)
    return lambda random: random.multinomial(size, chances)
