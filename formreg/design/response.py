"""The response, which is numeric, binary, a proportion, or one of several classes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import pairwise
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from formreg.base.errors import DataError, FormulaError, Note, listed
from formreg.data.columns.column import Labels, Numbers
from formreg.data.columns.lookalikes import similar_label_notes
from formreg.design.bases.contrasts import find_level
from formreg.design.times import causes_of
from formreg.design.values.evaluation import check_finite
from formreg.design.values.factors import (
    SeenLabels,
    SeenNumbers,
    count_not_finite,
    see_labels,
    see_numbers,
)
from formreg.design.values.inspection import text_for_numbers
from formreg.design.values.matching import level_codes
from formreg.numerics.arrays import Array, Floats, Mask
from formreg.numerics.merging import Span

MOST_CLASSES = 1000
TIMED = ("times", "sets")  # a matched set is a stratum whose rows all end at one time


@dataclass(frozen=True)
class ResponseSpec:
    """The kind of response that a model needs.

    `kind` is "numbers", "shares" (two classes, or proportions), "event" (two classes), "classes",
    "either" (treated as "event" if there are two classes, and otherwise as "classes"), or "ordered"
    (classes in the order of `levels`, or in their own). With "times" to an event, and with matched
    "sets", `event` and `censored` name two of the statuses.
    `trials` is "weights" if those are given, or "counts" if the response is written as successes
    and failures. `with_trials` is as in `Response`.
    """

    kind: str
    event: Any = None
    base: Any = None
    trials: str | None = None
    levels: tuple[Any, ...] | None = None
    with_trials: bool = False
    censored: Any = None


@dataclass(frozen=True)
class Response:
    """A learned response. Its values are floats, or class codes if the kind is "classes".

    Attributes
    ----------
    kind : str
        "numbers", "event" (0 or 1), "shares" (proportions), "classes", "times" or "sets".
    base : int
        The code of the reference class. With two classes, the other one is the event.
    totals : array
        The weight of each class.
    trials : bool
        Whether each proportion stands for the single trials that its weight counts.
    ordered : bool
        Whether the classes run from low to high.
    empty : tuple
        The ordered classes that were declared, but had no rows.
    with_trials : bool
        Whether the values are (rows, 2), with each share beside its trials, as some densities need.
    causes, censored : tuple
        Of times, the statuses that are events, with the one of interest first, and those that are
        censoring. `totals` then counts the censored rows, and each cause's.
    """

    name: str
    kind: str
    classes: tuple[Any, ...] = ()
    base: int = 0
    totals: Floats | None = None
    centre: float = 0.0
    trials: bool = False
    ordered: bool = False
    empty: tuple[Any, ...] = ()
    with_trials: bool = False
    causes: tuple[Any, ...] = ()
    censored: tuple[Any, ...] = ()

    @property
    def timed(self) -> bool:
        """Whether the values are (rows, 4): a start, a stop, a status and a stratum."""
        return self.kind in TIMED

    @property
    def binary(self) -> bool:
        return self.kind in ("event", "shares")

    @property
    def event(self) -> int:
        """Of two classes, the code of the one that is not the base."""
        return 1 - self.base

    @property
    def columns(self) -> tuple[Any, ...] | None:
        """The classes, if predictions have a column for each."""
        return self.classes if self.kind == "classes" else None

    def values(self, found: Labels | list[Numbers]) -> tuple[Array, Mask | None, list[Any]]:
        """Return the values, a mask of the rows with an unseen class, and the unseen classes."""
        if self.kind in ("numbers", "shares"):
            column = _numbers(self.name, found)
            check_finite(self.name, count_not_finite([column]))
            values = column.values.astype(np.float64, copy=False)
            if self.kind == "shares" and not 0 <= values.min() <= values.max() <= 1:
                raise DataError(f"The response {self.name} must lie between 0 and 1.")
            return (1 - values if self.kind == "shares" and self.base else values), None, []
        if self.timed:
            codes, mask, unseen = recode(_labels(self.name, found), (*self.censored, *self.causes))
            return np.maximum(codes.astype(np.intp) + 1 - len(self.censored), 0), mask, unseen
        codes, mask, unseen = recode(_labels(self.name, found), self.classes)
        values = np.asarray(codes == self.event, float) if self.binary else codes
        return values, mask, unseen

    def observed(self, y: Array) -> Floats:
        """The rows' values in the shape of predictions: (1, rows), or an indicator per class."""
        if self.columns is None:
            return y.T[:1] if y.ndim == 2 else y[None]
        return np.asarray(np.arange(len(self.classes))[:, None] == y, float)

    def indicators(self, y: Array) -> Floats:
        """(classes, rows): the share of each row that belongs to each class."""
        return self.by_class(self.observed(y))

    def by_class(self, values: Floats) -> Floats:
        """Give each class a row. For a binary response, p becomes p and 1 - p in class order."""
        if not self.binary:
            return values
        return np.concatenate([1 - values, values][:: 1 if self.event else -1])


class SeenResponse(NamedTuple):
    """A mergeable summary of the response.

    A numeric response may be summarised as labels too, because only the whole data shows whether
    its values are classes or proportions.
    """

    numbers: SeenNumbers | None
    labels: SeenLabels | None
    span: Span | None
    total: float


def recode(labels: Labels, levels: tuple[Any, ...]) -> tuple[Array, Mask | None, list[Any]]:
    """Match labels to the fitted levels by value.

    Returns the codes, a mask of the rows with an unseen level (which get code 0), and the unseen
    levels.
    """
    found = labels.levels.tolist()
    lookup = level_codes(found, levels)
    if lookup == list(range(len(lookup))):
        return labels.values, None, []
    codes = np.array(lookup, np.min_scalar_type(-len(levels) - 1)).take(labels.values)
    if not (unseen := codes < 0).any():
        return codes, None, []
    return np.maximum(codes, 0), unseen, [found[code] for code in np.unique(labels.values[unseen])]


def see_response(
    name: str, spec: ResponseSpec, found: Labels | list[Numbers], weights: Floats | None
) -> SeenResponse:
    """Summarise one chunk's response."""
    labelled = spec.kind != "numbers"
    labels = see_labels(_labels(name, found), weights, MOST_CLASSES) if labelled else None
    if labelled and isinstance(found, Labels):
        return SeenResponse(None, labels, None, 0.0)
    column = _numbers(name, found)
    seen = see_numbers(name, [column], None)
    if spec.kind != "shares" or seen.broken:
        return SeenResponse(seen, labels, None, 0.0)
    total = column.values.sum(dtype=float) if weights is None else column.values @ weights
    return SeenResponse(seen, labels, Span.of(column.values), float(total))


def learn_response(
    name: str, spec: ResponseSpec, seen: SeenResponse, weight: float, lenient: bool
) -> tuple[Response, list[Note]]:
    """Learn the response, or raise an error if it does not suit the model.

    If `lenient`, a base class that has no rows is replaced by the default one.
    """
    if seen.numbers:
        check_finite(name, seen.numbers.broken)
    if seen.labels is None:
        assert seen.numbers is not None
        return Response(name, "numbers", centre=seen.numbers.centres[0] / seen.numbers.rows), []
    counts = seen.labels.counts
    classes = tuple(level for level in seen.labels.declared() if level in counts)
    if spec.kind in TIMED:
        causes, censored = causes_of(name, classes, spec.event, spec.censored)
        ends = [
            sum(counts.get(label, 0) for label in censored),
            *(counts.get(c, 0) for c in causes),
        ]
        found = Response(name, spec.kind, totals=np.array(ends, float))
        return replace(found, causes=causes, censored=censored), similar_label_notes(name, classes)
    shares = set(classes) - {0, 1} or (spec.trials == "counts" and len(classes) == 2)
    if seen.span and 0 <= seen.span.low <= seen.span.high <= 1 and (shares or spec.with_trials):
        base = 1 - _class_code(name, "event", spec.event, (0, 1), 1)
        totals = np.array([weight - seen.total, seen.total])
        found = Response(name, "shares", (0, 1), base, totals, trials=bool(spec.trials))
        return replace(found, with_trials=spec.with_trials), []
    if spec.with_trials:
        raise DataError(f"The response {name} must be cbind(successes, failures), or their share.")
    notes = similar_label_notes(f"The response {name}", classes)
    _check_classes(name, spec, classes, " ".join(note.text for note in notes))
    if spec.kind == "ordered":
        return _ordered_response(name, spec.levels, seen.labels, classes), notes
    totals = np.array([counts[level] for level in classes], float)
    wanted = None if lenient and find_level(classes, spec.base) is None else spec.base
    base = _class_code(name, "base", wanted, classes, 0)
    if spec.kind == "classes" or len(classes) > 2:
        return Response(name, "classes", classes, base, totals), notes
    event = _class_code(name, "event", spec.event, classes, 1 - base)
    if wanted is not None and event == base:
        raise DataError(f"{spec.base!r} cannot be both the event and the base.")
    return Response(name, "event", classes, 1 - event, totals), notes


def _ordered_response(
    name: str, levels: tuple[Any, ...] | None, seen: SeenLabels, classes: tuple[Any, ...]
) -> Response:
    if levels is None and _has_one_order(seen):
        levels = tuple(seen.declared())
    elif levels is None and all(isinstance(level, Real) for level in classes):
        levels = tuple(sorted(classes))
    elif levels is None:
        raise DataError(
            f"The classes of {name} have no order: {listed(classes)}. Give them from low to high "
            "as levels=[...], or make the column an ordered Categorical, the same in every chunk."
        )
    places = level_codes(list(classes), levels)
    if unknown := [level for level, place in zip(classes, places, strict=True) if place < 0]:
        raise DataError(f"levels lacks {listed(unknown)}, which the response {name} has.")
    classes = tuple(classes[at] for at in np.argsort(places))
    totals = np.array([seen.counts[level] for level in classes], float)
    empty = tuple(level for place, level in enumerate(levels) if place not in places)
    return Response(name, "classes", classes, 0, totals, ordered=True, empty=empty)


def _has_one_order(seen: SeenLabels) -> bool:
    """Whether the chunks' ordered categories agree, and between them place every class."""
    place = {level: at for at, level in enumerate(seen.declared())}
    steps = {(place[low], place[high]) for order in seen.orders for low, high in pairwise(order)}
    settled = steps >= set(pairwise(place.values())) and all(low < high for low, high in steps)
    return settled and not seen.unordered


def _check_classes(name: str, spec: ResponseSpec, classes: tuple[Any, ...], remarks: str) -> None:
    if len(classes) == 1:
        raise DataError(
            f"The response {name} has only one class, {classes[0]!r}, in the rows fitted. "
            "A classifier needs at least two."
        )
    fractional = any(isinstance(level, float) and not level.is_integer() for level in classes)
    if len(classes) > MOST_CLASSES or (fractional and len(classes) > 20):
        raise DataError(
            f"The response {name} has too many distinct values to be classes, such as "
            f"{listed(classes[:3])}. For a numeric response, use ols."
        )
    if len(classes) > 2 and spec.kind == "shares" and all(type(c) is int for c in classes):
        remarks = "For counts of successes, write cbind(successes, failures) as the response."
    if len(classes) > 2 and (spec.kind in ("event", "shares") or spec.event is not None):
        raise DataError(
            f"The response {name} has {len(classes)} classes ({listed(classes)}), but an event "
            "needs two. Use mnlogit or ordinal, which take no random or absorbed terms (in a "
            'penalised model, family="multinomial"), or '
            f"compare with one class, as in "
            f"I({name} == {classes[-1]!r}). {remarks}".rstrip()
        )


def _class_code(name: str, role: str, wanted: Any, classes: tuple[Any, ...], default: int) -> int:
    if wanted is None:
        return default
    if (code := find_level(classes, wanted)) is None:
        raise DataError(f"{role}={wanted!r} is not among the classes of {name}: {listed(classes)}.")
    return code


def _labels(name: str, found: Labels | list[Numbers]) -> Labels:
    if isinstance(found, Labels):
        return found
    column = _numbers(name, found)
    check_finite(name, count_not_finite([column]))
    return column.labels()


def _numbers(name: str, found: Labels | list[Numbers]) -> Numbers:
    if isinstance(found, Labels):
        if found.kind == "bool":
            return Numbers(found.values)
        advice = " For classes, use logit or mnlogit, or a penalised model's family=."
        advice = "" if found.kind == "time" else advice
        raise DataError(f"The response must be numeric. {text_for_numbers(name, found)}{advice}")
    if len(found) > 1:
        raise FormulaError(f"The response {name} must be one column, not {len(found)}.")
    return found[0]
