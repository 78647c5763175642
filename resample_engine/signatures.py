"""Calling a plugin's function with only the keywords that it asks for."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any


def parameters(function: Callable[..., Any]) -> set[str]:
    """The names of a function's parameters, if it has a signature."""
    try:
        return set(inspect.signature(function).parameters)
    except (TypeError, ValueError):
        return set()


def call_with(function: Callable[..., Any], *arguments: Any, **offered: Any) -> Any:
    """Call `function`, passing those of the `offered` keywords that it names."""
    wanted = parameters(function)
    return function(*arguments, **{key: value for key, value in offered.items() if key in wanted})
