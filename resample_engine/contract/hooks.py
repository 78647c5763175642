"""The hooks that a plugin package implements, and the decorators of what they return."""

from __future__ import annotations

import copy
import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ParamSpec, TypeVar

import pluggy

from ..errors import InputError
from .dots import remember
from .forms import Form

PROJECT = "resample_engine"

hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)

Arguments = ParamSpec("Arguments")
AnyForm = TypeVar("AnyForm", bound=Form)
Factory = Callable[..., Form]


@hookspec
def resample_statistics() -> Iterable[Factory]:
    """Return the package's functions that are decorated with `rs.statistic`."""
    raise NotImplementedError


@hookspec
def resample_models() -> Iterable[Factory]:
    """Return the package's functions that are decorated with `rs.model`."""
    raise NotImplementedError


@hookspec
def resample_metrics() -> Iterable[Any]:
    """Return the package's `rs.Metric` objects, which `metric=` then takes by name."""
    raise NotImplementedError


@hookspec
def resample_functions() -> Mapping[str, Callable[..., Form | None]]:
    """Return the library functions that the package stands for, under their dotted names.

    Where such a function is passed as the statistic of bare samples, its entry is called with those
    samples. It returns a form that gives the function's own values, or None if it has none for
    them. The library is not imported for this.
    """
    raise NotImplementedError


def statistic(factory: Callable[Arguments, AnyForm]) -> Callable[Arguments, AnyForm]:
    """Mark a function that returns a form, which is then named after the call that made it.

    The function's name is the plugin's, and the first line of its docstring is its summary.
    Its attribute `kind` is "statistic" or "model". A traced function may be marked too, and is
    then a plugin that takes no arguments.
    """
    if isinstance(factory, Form):
        factory = _returning(factory)

    @functools.wraps(factory)
    def named(*args: Arguments.args, **kwargs: Arguments.kwargs) -> AnyForm:
        try:
            form = factory(*args, **kwargs)
        except TypeError:
            check_arguments(factory.__name__, factory, args, kwargs)
            raise
        if not isinstance(form, Form):
            raise InputError(
                f"The plugin {factory.__name__} returned {type(form).__name__}; it must return a "
                "form such as rs.Sums, rs.Weighted, rs.Rows or rs.Model."
            )
        words = [*map(_brief, args), *(f"{key}={_brief(value)}" for key, value in kwargs.items())]
        call = f"({', '.join(words)})" if words else ""
        renamed = copy.copy(form)
        vars(renamed)["name"] = factory.__name__ + call
        remember(renamed, named, args, kwargs)
        return renamed

    vars(named).update(is_plugin=True, kind="statistic")
    return named


def _returning(form: Any) -> Callable[..., Any]:
    def factory() -> Any:
        return form

    factory.__name__, factory.__qualname__, factory.__doc__ = form.name, form.name, form.__doc__
    return factory


def model(factory: Callable[Arguments, AnyForm]) -> Callable[Arguments, AnyForm]:
    """Mark a function that returns a `Model` or a `Linear`. See `statistic`."""
    plugin = statistic(factory)
    vars(plugin).update(kind="model")
    return plugin


def usage(name: str, factory: Callable[..., Any]) -> str:
    """The signature, without annotations."""
    parameters = inspect.signature(factory).parameters.values()
    return f"{name}{inspect.Signature([p.replace(annotation=p.empty) for p in parameters])}"


def check_arguments(
    name: str, factory: Callable[..., Any], args: Iterable[Any], kwargs: dict[str, Any]
) -> None:
    try:
        inspect.signature(factory).bind(*args, **kwargs)
    except TypeError as error:
        raise InputError(f"Wrong arguments for {usage(name, factory)}: {error}.") from None


def _brief(value: Any) -> str:
    if isinstance(value, list | tuple):
        text = f"[{', '.join(map(_brief, value[:40]))}]"
    elif isinstance(value, dict) and any(isinstance(each, Form) for each in value.values()):
        text = f"[{', '.join(map(str, value))}]"
    else:
        text = value.name if isinstance(value, Form) else getattr(value, "__name__", str(value))
    text = " ".join(text.split())
    return text if len(text) <= 80 else text[:77] + "..."
