"""Members that only some results have, and the reason that the others give for lacking them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from inspect import getattr_static
from typing import Any, TypeVar, cast

from formreg.base.errors import UnavailableError
from formreg.fitting.hints import hint_for, no_attribute
from formreg.prediction.predictor import Predictor

Function = TypeVar("Function", bound=Callable[..., Any])

RESULT_TYPES: dict[str, Any] = {}  # each type of result enters itself by name
# What a member needs, if types of result that share no parent have it.
SHARED = {"plot_diagnostics": "an unpenalised least-squares, glm, ordinal or mixed model"}


@dataclass(frozen=True)
class _Conditional:
    """A method that exists only for some fits of its class, as `hasattr` then says."""

    holds: Callable[[Predictor], Any]
    needs: str
    method: Any

    def __get__(self, result: Any, owner: type) -> Any:
        if result is not None and not self.holds(result._predictor):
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
    text = f"This {result._record.model} fit has no {name}, which needs {needs}."
    return UnavailableError(f"{text} {hint_for(name, partial(_lacks, result))}".rstrip())


def missing_member(result: Any, name: str) -> AttributeError:
    """The error for a name that the result's type lacks, which says why if another has it."""
    for kind in RESULT_TYPES.values():
        if name in vars(kind) and not name.startswith("_"):
            return unavailable(result, name, SHARED.get(name, kind._needs))
    hint = hint_for(name, partial(_lacks, result))
    return no_attribute(f"{type(result).__name__!r} object", name, hint)


def _lacks(result: Any, name: str) -> bool:
    """Whether this is a member of other fits only. It is not computed to find out."""
    member = getattr_static(result, name, None)
    if isinstance(member, _Conditional):
        return not member.holds(result._predictor)
    return member is None and any(name in vars(kind) for kind in RESULT_TYPES.values())
