"""The way from a model's function to its pooled form, for data that are imputations."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from formreg.base.errors import DataError
from formreg.data.sources.opening import Completed, pooled_model
from formreg.fitting.combinations import IMPUTED, refusal
from formreg.fitting.hints import hinting

Function = TypeVar("Function", bound=Callable[..., Any])


def model_function(function: Function) -> Function:
    """Mark a function that sets up a model from a formula and some data."""

    @wraps(function)
    def build(*given: Any, **options: Any) -> Any:
        data = given[1] if len(given) > 1 else options.get("data")
        if not isinstance(data, Completed):
            return function(*given, **options)
        if text := refusal(function.__name__, IMPUTED):
            raise DataError(text)
        if len(given) > 1:
            return pooled_model(
                data, lambda frame: function(given[0], frame, *given[2:], **options)
            )
        return pooled_model(data, lambda frame: function(*given, **options | {"data": frame}))

    return cast(Function, hinting(build))
