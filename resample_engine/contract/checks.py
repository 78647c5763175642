"""The check of every field of a prepared form. A field that the engine cannot honour is refused."""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Hashable, Sized
from dataclasses import fields, replace
from functools import cache
from numbers import Integral, Real
from typing import Any

import numpy as np

from ..data.columns import Labels
from ..errors import InputError
from .forms import Form
from .models import Linear, Model

Rule = tuple[Callable[[Any], bool], str]
"""A test of a field's value, and what the value must be, in words."""


def check_form(form: Form) -> None:
    """Refuse a form that has a field of the wrong kind, or one that would be ignored."""
    given, unusable = vars(form), form.unusable_fields()
    for field, default, (test, wanted) in _rules(type(form)):  # type: ignore[arg-type]
        value = given[field]
        if value is default or value is None or (isinstance(value, str) and value == default):
            continue
        if not test(value):
            raise InputError(f"{form.name} has {field}={value!r:.60}, which must be {wanted}.")
        if field in unusable:
            raise InputError(f"{form.name} cannot have {field}=: {unusable[field]}.")
    if form.trials is None and (form.interval == "mid-p" or form.bounds != (0, 1)):
        raise InputError(f"{form.name} needs trials=, to have bounds= or interval='mid-p'.")
    if form.finish is None and form.needs_finish:
        raise InputError(f"{form.name} must be a form such as rs.Sums, with a finish function.")


def check_groups(form: Form, by: Labels | None) -> None:
    """Refuse a number of groups that the form cannot compare."""
    count = 1 if by is None else by.count
    if form.n_groups is not None and count not in form.n_groups:
        allowed = [str(g) for g in range(1, 5) if g in form.n_groups]
        wanted = f"{allowed[0]} or more" if len(allowed) > 2 else " or ".join(allowed)
        levels = "" if by is None or form.by is None else f": {by.levels[:8].tolist()}"
        raise InputError(
            f"{form.name} takes {wanted} group{'s' * (wanted != '1')} or sample"
            f"{'s' * (wanted != '1')}, but the data have {count}{levels}."
        )


@cache
def _rules(kind: type[Form]) -> list[tuple[str, object, Rule]]:
    """Each field with its default, and its own rule or else that of the type it is declared as."""
    types = {field.name: re.split(r"\W", str(field.type))[0] for field in fields(kind)}
    rules = {name: _OF_TYPES.get(own, _ANYTHING) for name, own in types.items()} | _OF_FIELDS
    return [(field.name, field.default, rules[field.name]) for field in fields(kind)]


def _one_of(*known: object) -> Rule:
    words = f"one of {', '.join(map(repr, known))}"
    return lambda value: isinstance(value, Hashable) and value in known, words


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and bool(np.isfinite(float(value)))


def _is_list(value: object) -> bool:
    return isinstance(value, Sized) and np.iterable(value) and not isinstance(value, str)


def _are_levels(q: Any) -> bool:
    levels = np.ravel(np.array(q, dtype=object))
    return bool(levels.size) and all(_is_number(level) and 0 <= level <= 1 for level in levels)


def _are_numbers(values: Any) -> bool:
    return _is_list(values) and len(values) > 0 and all(map(_is_number, values))


def _are_bounds(bounds: Any) -> bool:
    two = _are_numbers(bounds) and len(bounds) == 2
    return two and bounds[0] < bounds[1]


def _is_tested(tested: Any) -> bool:
    if isinstance(tested, str):
        return tested in ("slopes", "residuals", "normality")
    return _is_list(tested) and len(tested) > 0 and all(isinstance(j, Integral) for j in tested)


def _are_moves(moves: Any) -> bool:
    return _is_list(moves) and set(moves) <= {"signs", "labels", "within_pairs", "pairings"}


_FUNCTION: Rule = callable, "a function"
_ANYTHING: Rule = lambda value: True, "anything"
_WORDS: Rule = lambda value: isinstance(value, str) or callable(value), "text or a function"

_OF_TYPES: dict[str, Rule] = {
    "Callable": _FUNCTION,
    "bool": (lambda value: isinstance(value, bool | np.bool_), "True or False"),
    "Sequence": (_is_list, "a list"),
    "Hashable": (lambda value: isinstance(value, Hashable), "a column's name"),
    "float": (_is_number, "a finite number"),
    "str": (lambda value: isinstance(value, str), "text"),
    "Form": (lambda value: isinstance(value, Form), "a form such as rs.Sums"),
    "Linear": (lambda value: isinstance(value, Linear), "an rs.Linear"),
}

_OF_FIELDS: dict[str, Rule] = {
    "null": _WORDS,
    "imposed": _WORDS,
    "control": _ANYTHING,
    "bounds": (_are_bounds, "two finite numbers, the lower one first"),
    "n_groups": (lambda value: isinstance(value, Container), "a set of numbers, such as {2}"),
    "interval": _one_of("bca", "percentile", "basic", "normal", "studentized", "mid-p"),
    "alternative": _one_of("two-sided", "less", "greater", "absolute"),
    "null_value": (lambda value: _is_number(value) or callable(value), "a number or a function"),
    "t_of": (lambda value: _is_list(value) and [*map(callable, value)] == [1, 1], "two functions"),
    "refuses": (_are_moves, "a set of 'signs', 'labels', 'within_pairs' or 'pairings'"),
    "order": (_one_of(1, 2, 3, 4)[0], "a whole number from 1 to 4"),
    "q": (_are_levels, "one or more numbers from 0 to 1"),
    "start": (_are_numbers, "a list of finite numbers"),
    "report": (lambda value: np.ndim(value) == 2, "a matrix"),
    "tested": (_is_tested, "'slopes', 'residuals', 'normality' or a list of positions"),
}


def check_model(model: Any) -> Linear | Model:
    """Return `model`, named and with its target among its columns. Refuse anything else."""
    if not _predicts(model):
        hint = " Pass (X, y) as the data, or wrap it: rp.estimator(model, 'y ~ x')."
        hint *= hasattr(model, "get_params")
        raise InputError(
            f"{getattr(model, 'name', None) or repr(model)[:60]} is not a model that makes "
            "predictions. Pass one such as rp.ols('y ~ x'), an rs.Model with fit and predict, or "
            f"a list of them.{hint}"
        )
    name = model.name or type(model).__name__
    if not model.predicts:
        raise InputError(
            f"{name} makes no predictions, because it has absorbed effects or instruments. Use "
            "rp.ols instead, with a term for each effect, as in 'y ~ x + C(g)'."
        )
    if model.target is None:
        raise InputError(f"{name} has no formula, so it takes the data as (X, y).")
    if model.target in (model.predictors or ()):
        raise InputError(
            f"The response {model.target!r} is among the predictors of {name}. Remove it there."
        )
    columns = None if model.columns is None else list(dict.fromkeys([*model.columns, model.target]))
    return replace(model, name=name, columns=columns)


def _predicts(model: Any) -> bool:
    if isinstance(model, Model):
        return bool(model.prepare or (model.predict and (model.fit or model.statistic)))
    return isinstance(model, Linear) and model.finish is None
