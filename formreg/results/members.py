"""Members that only some results have, and the reason that the others give for lacking them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from inspect import getattr_static
from typing import Any, NamedTuple, TypeVar, cast

from formreg.base.errors import UnavailableError
from formreg.fitting.hints import hint_for, no_attribute
from formreg.prediction.predictor import Predictor
from formreg.results.view import view_of
from formreg.storage.codec import Codec

Function = TypeVar("Function", bound=Callable[..., Any])


class ResultType(NamedTuple):
    """`titles` are by the name of each model that gives it. Only a type with some is saved."""

    result: Any
    needs: str
    titles: Mapping[str, str]
    details: Codec | None


RESULT_TYPES: dict[str, ResultType] = {}  # each type of result enters itself by name, parents first
# What a member needs, if types of result that share no parent have it.
SHARED = dict.fromkeys(
    ("diagnostics", "plot_diagnostics"),
    "an unpenalised least-squares, glm, tobit, ordinal, Cox or mixed model",
)


@dataclass(frozen=True)
class _Conditional:
    """A method that exists only for some fits of its class, as `hasattr` then says."""

    holds: Callable[[Predictor], Any]
    needs: str
    method: Any

    def __get__(self, result: Any, owner: type) -> Any:
        if result is not None and not self.holds(view_of(result).predictor):
            raise unavailable(result, self.method.__name__, self.needs)
        return self.method.__get__(result, owner)


def only_if(holds: Callable[[Predictor], Any], needs: str) -> Callable[[Function], Function]:
    """Mark a method as one that needs something of the family or of the response."""
    return cast(Any, partial(_Conditional, holds, needs))  # type: ignore[no-any-return]


def never(needs: str) -> Callable[[Function], Function]:
    """Withdraw an inherited method from a class whose fits all lack what it needs."""
    return only_if(lambda predictor: False, needs)


for_classifiers = only_if(lambda predictor: predictor.response.classes, "a response of classes")
for_two_classes = only_if(
    lambda predictor: len(predictor.response.classes) == 2, "a response of two classes"
)


def unavailable(result: Any, name: str, needs: str) -> UnavailableError:
    """The error for a member that has no meaning for this fit."""
    text = f"This {view_of(result).record.model} fit has no {name}, which needs {needs}."
    return UnavailableError(f"{text} {hint_for(name, partial(_lacks, result))}".rstrip())


def missing_member(result: Any, name: str) -> AttributeError:
    """The error for a name that the result's type lacks, which says why if another has it."""
    for kind in RESULT_TYPES.values():
        if _has(kind, name):
            return unavailable(result, name, SHARED.get(name, kind.needs))
    hint = hint_for(name, partial(_lacks, result))
    return no_attribute(f"{type(result).__name__!r} object", name, hint)


def _lacks(result: Any, name: str) -> bool:
    """Whether this is a member of other fits only. It is not computed to find out."""
    member = getattr_static(result, name, None)
    if isinstance(member, _Conditional):
        return not member.holds(view_of(result).predictor)
    return member is None and any(_has(kind, name) for kind in RESULT_TYPES.values())


def _has(kind: ResultType, name: str) -> bool:
    return not name.startswith("_") and any(name in vars(base) for base in kind.result.__mro__)
