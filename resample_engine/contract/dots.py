"""Formulas with a dot, which means all other columns and so has to wait for the data.

A plugin is first called with the formula as written, in which one stand-in column is the dot. Its
form remembers that call. When the data's columns are known, the plugin is called again with the
formula spelt out. No plugin has to know about dots.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from ..errors import InputError
from ..names import DOT
from .forms import Form

if TYPE_CHECKING:
    from ..formula import Formula


def has_dot(value: Any) -> bool:
    """Return whether `value` is, or holds, a form that waits for the data's columns."""
    return any(isinstance(part, Form) and "dotted_call" in vars(part) for part in _parts(value))


def remember(form: Form, plugin: Callable[..., Form], args: Any, kwargs: dict[str, Any]) -> None:
    """Keep the call that made `form`, if it has to be made again."""
    if DOT in (form.columns or ()) or has_dot((args, kwargs)):
        vars(form)["dotted_call"] = plugin, args, kwargs


def spelt_out(value: Any, labels: Sequence[Hashable], taken: Iterable[Hashable] = ()) -> Any:
    """Return `value` with each dot replaced by the data's `labels`, but for those that are `taken`.

    A column that a plugin uses for something else, such as its weights, is taken too.
    """
    if formula := _formula(value):
        return formula.spelt_out(labels, taken)
    if type(value) in (list, tuple):
        return type(value)(spelt_out(item, labels, taken) for item in value)
    if isinstance(value, dict):
        return {key: spelt_out(item, labels, taken) for key, item in value.items()}
    if not has_dot(value):
        return value
    plugin, *given = value.dotted_call
    inner = [part if isinstance(part, Form) else _formula(part) for part in _parts(given)]
    own = set(value.columns or ()).difference(*(part.columns or () for part in inner if part))
    args, kwargs = spelt_out(given, labels, [*taken, *(own - {DOT})])
    form = plugin(*args, **kwargs)
    vars(form)["name"] = value.name
    return form


def _parts(value: Any) -> Iterator[Any]:
    """`value`, or what it holds if it is a list, a tuple or a dict."""
    if type(value) in (list, tuple) or isinstance(value, dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _parts(item)
    else:
        yield value


def _formula(value: Any) -> Formula | None:
    from ..formula import Formula

    if isinstance(value, str) and "~" in value:
        with contextlib.suppress(InputError):
            return Formula(value, absorbs=True)
    return None
