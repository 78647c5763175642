"""From whatever is passed as a statistic (a form, a name or a plain function) to a form."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..errors import InputError
from .forms import Form, Rows
from .registry import build


@dataclass(frozen=True, eq=False, repr=False)
class Function(Rows):
    """A plain function. A tuple is unpacked for it, and with an `axis` it takes batches."""


def as_form(statistic: Any, *, one_sample: bool = False) -> Form:
    """The form of `statistic`. On `one_sample`, NumPy's mean and median are the plugins."""
    if isinstance(statistic, Form):
        return statistic if statistic.name else replace(statistic, name=type(statistic).__name__)
    if isinstance(statistic, str):
        return build(statistic)
    if getattr(statistic, "is_plugin", False):
        raise InputError(f"Call the plugin to get its statistic: {statistic.__name__}(...).")
    if not callable(statistic):
        raise InputError(
            f"statistic is a {type(statistic).__name__}. Pass a plugin such as rp.mean('x'), "
            "a plugin's name, or a function."
        )
    if one_sample and (statistic is np.mean or statistic is np.median):
        return build(statistic.__name__)
    return Function(statistic, name=name_of(statistic))


def name_of(function: Any) -> str:
    function = getattr(function, "func", function)
    return getattr(function, "__name__", type(function).__name__).strip("<>")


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
