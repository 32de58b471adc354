"""Lets a context manager serve as a decorator, also of functions that suspend."""

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


def within(manager: AbstractContextManager[Any], function: Function) -> Function:
    import inspect

    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(f"{function.__qualname__} is a generator; put a `with` around the loop that consumes it")

    def call(*arguments: Any, **named: Any) -> Any:
        with manager:
            return function(*arguments, **named)

    async def call_and_await(*arguments: Any, **named: Any) -> Any:
        with manager:
            return await function(*arguments, **named)

    return cast(Function, functools.wraps(function)(call_and_await if inspect.iscoroutinefunction(function) else call))
