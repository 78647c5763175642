"""From data to objects: the only things that a job file or a typed value can make.

They are registered plugins, scikit-learn's estimators and splitters, and the engine's schemes,
splits and stopping rules.
"""

from __future__ import annotations

import functools
import inspect
import itertools
import math
import types
import typing
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

import resample_engine as rs

from ..contract.hooks import check_arguments, usage
from ..contract.registry import REGISTRY
from ..errors import InputError, unknown
from .arithmetic import Arithmetic
from .literal import WrittenCall, parse

MOST_MODELS = 1000
_UNSTATED = inspect.Parameter.empty
OPTION_OBJECTS = {
    "scheme": ("Wild", "Blocks", "Subsample"),
    "until": ("Decided", "Precise"),
    "cv": ("Holdout", "Rolling", "OutOfBag"),
}


def statistic(call: WrittenCall, *, compare: bool = False, factory: Any = None) -> Any:
    """The plugin that `call` names, or that `factory` makes of its arguments.

    With `compare`, several values for a parameter that takes one give a list of models.
    """
    factory = factory or REGISTRY.find(call.name).factory
    made = _make(call, factory, compare)
    if len(made) > 1 and not compare:
        raise InputError(
            f"{call.name} was given several values for a parameter that takes one. Only "
            "cross-validation and tuned() make a model for each value. Elsewhere, pass a dict "
            "with one statistic for each."
        )
    return made if len(made) > 1 else made[0]


def statistics(given: Any) -> Any:
    """The statistic that a `WrittenCall` or a plugin's name stands for, or a dict of such."""
    if isinstance(given, Mapping):
        return {key: statistics(item) for key, item in given.items()}
    if not isinstance(given, WrittenCall | str):
        raise InputError(f"{given!r} must be a plugin with its arguments, such as mean(y).")
    return statistic(WrittenCall(given) if isinstance(given, str) else given)


def models(calls: Iterable[Any]) -> list[Any]:
    """Return in one list all the models that several calls of `statistic` gave."""
    return [one for some in calls for one in (some if isinstance(some, list) else [some])]


def option(name: str, value: Any) -> Any:
    """The value of one of a call's options. For some, text may spell an object."""
    if name not in OPTION_OBJECTS or not isinstance(value, str):
        return value
    call = parse(value)
    if not isinstance(call, WrittenCall):
        # A class's bare name means its defaults; "wild" is a scheme's own name already.
        if value.lower() not in map(str.lower, OPTION_OBJECTS[name]) or value == "wild":
            return call
        call = WrittenCall(value)
    known = {word: getattr(rs, word) for word in OPTION_OBJECTS[name]}
    if name == "cv" and call.name.lower() not in map(str.lower, known):
        known |= _splitters()
    spelt = {word.lower(): word for word in known}
    if call.name.lower() not in spelt:
        raise unknown(name, call.name, known)
    return statistic(call, factory=known[spelt[call.name.lower()]])


def _make(call: WrittenCall, factory: Callable[..., Any], compare: bool) -> list[Any]:
    """What `factory` makes of each combination of the arguments' alternatives."""
    signature = inspect.signature(factory)
    kinds = {parameter.kind for parameter in signature.parameters.values()}
    for key in call.kwargs if inspect.Parameter.VAR_KEYWORD not in kinds else ():
        if key not in signature.parameters:
            raise unknown(f"parameter of {call.name}", key, signature.parameters)
    check_arguments(call.name, factory, call.args, call.kwargs)
    split = len(call.args)
    by_position = [*signature.parameters, *[""] * split][:split]
    choices = [
        _alternatives(_spelt_out(name, value), _hint(factory, name), compare)
        for name, value in [*zip(by_position, call.args), *call.kwargs.items()]
    ]
    if math.prod(map(len, choices)) > MOST_MODELS:
        raise InputError(f"The values for {call.name} make more than {MOST_MODELS:,} models.")
    try:
        return [
            factory(*values[:split], **dict(zip(call.kwargs, values[split:])))
            for values in itertools.product(*choices)
        ]
    except InputError:
        raise
    except Exception as error:  # a value of the wrong type can fail anywhere in a plugin
        raise InputError(
            f"{usage(call.name, factory)} cannot use these arguments "
            f"({type(error).__name__}: {error})."
        ) from error


def _spelt_out(name: str, value: Any) -> Any:
    """Text for the parameters that always mean one kind of object."""
    text = value.text if isinstance(value, WrittenCall) else value
    if name == "estimator" and isinstance(text, str):
        return call if isinstance(call := parse(text), WrittenCall) else WrittenCall(text)
    if name == "function" and isinstance(text, str):
        return Arithmetic(text)
    return option(name, text) if name == "cv" and text is not None else value


def _alternatives(given: Any, hint: Any, compare: bool) -> list[Any]:
    """The values that `given` stands for: itself, or its items if the parameter takes only one."""
    value = _resolve(given, words=_takes_names(hint))
    if not isinstance(value, list) or not value:
        return [value]
    if hint is _UNSTATED:  # bare commas compare, and square brackets make a list
        plain = isinstance(given, tuple) and not any(isinstance(v, WrittenCall) for v in given)
        several = compare and plain
    else:
        several = not _fits(value, hint) and all(_fits(item, hint) for item in value)
    return value if several else [value]


def _takes_names(hint: Any) -> bool:
    """Whether a parameter takes columns or text, so that "weight(kg)" is a name and no call."""
    members = typing.get_args(hint)
    if typing.get_origin(hint) in (typing.Union, types.UnionType):
        return all(map(_takes_names, members))
    return hint in (str, Hashable, type(None)) or (len(members) == 1 and _takes_names(members[0]))


def _resolve(value: Any, *, words: bool = False) -> Any:
    """`value` with every `WrittenCall` made, or with `words` left as it was typed."""
    if isinstance(value, WrittenCall):
        if words and value.text:
            return value.text
        return statistic(value, compare=True, factory=_factory(value))
    if isinstance(value, Mapping):
        return {key: _resolve(item) for key, item in value.items()}
    if not isinstance(value, list | tuple):
        return value
    items: list[Any] = []
    for item in value:
        made = _resolve(item, words=words)
        items += made if isinstance(item, WrittenCall) and isinstance(made, list) else [made]
    return items


def _factory(call: WrittenCall) -> Callable[..., Any]:
    name = call.name
    plugins = [plugin.name for plugin in REGISTRY.plugins()]
    if name in plugins or not (name[:1].isupper() or name == "make_pipeline"):
        return REGISTRY.find(name).factory
    if name not in _estimators():
        raise unknown("scikit-learn estimator", name, _estimators())
    if any(key.endswith("memory") for key in _keys([call.args, call.kwargs])):
        raise InputError(
            f"{name} cannot take memory= here, as a cache can hold code. Leave it out."
        )
    return _estimators()[name]


def _keys(value: Any) -> Iterable[str]:
    """Every key in a nest of values."""
    if isinstance(value, Mapping):
        yield from map(str, value)
        value = list(value.values())
    for item in value if isinstance(value, list | tuple) else ():
        yield from _keys(item)


@functools.cache
def _estimators() -> dict[str, Callable[..., Any]]:
    try:
        from sklearn.pipeline import make_pipeline
        from sklearn.utils import all_estimators
    except ImportError:
        raise InputError("Estimators need scikit-learn: pip install scikit-learn") from None
    return dict(all_estimators(), make_pipeline=make_pipeline)


def _splitters() -> dict[str, Callable[..., Any]]:
    try:
        from sklearn import model_selection
    except ImportError:
        return {}
    members = vars(model_selection).items()
    return {name: kind for name, kind in members if hasattr(kind, "get_n_splits")}


def _hint(factory: Callable[..., Any], name: str) -> Any:
    """A parameter's annotation, or `_UNSTATED` if it has none that can be read."""
    function = inspect.unwrap(factory)
    written = types.SimpleNamespace(
        __annotations__={name: inspect.get_annotations(function).get(name, _UNSTATED)}
    )
    try:
        return typing.get_type_hints(written, getattr(function, "__globals__", {}))[name]
    except Exception:  # it may use a name that is imported only for type checkers
        return _UNSTATED


def _fits(value: Any, hint: Any) -> bool:
    """Whether `value` is of the type `hint`. A type that cannot be tested admits anything."""
    origin, members = typing.get_origin(hint) or hint, typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        return any(_fits(value, member) for member in members)
    if origin is typing.Literal:
        return value in members
    if origin is Any or not isinstance(origin, type) or getattr(origin, "_is_protocol", False):
        return True
    if isinstance(value, list) and origin is not Hashable:
        listed = issubclass(origin, Iterable) and not issubclass(origin, str | bytes | Mapping)
        return listed and all(_fits(item, members[0] if members else Any) for item in value)
    return isinstance(value, int | float if origin is float else origin)
