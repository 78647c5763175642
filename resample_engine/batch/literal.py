"""Values as people type them, such as ``2``, ``a,b`` or ``Blocks(20, kind=moving)``.

The text is only split at commas and brackets. Nothing in it is evaluated or imported.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ..errors import InputError

MOST_DEPTH = 20

_WORDS = {"true": True, "false": False, "none": None}
_WHOLE = re.compile(r"[+-]?(0|[1-9][0-9]{0,99})")
_DECIMAL = re.compile(r"[+-]?((0|[1-9][0-9]{0,99})(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]{1,2})?")
_KEYWORD = re.compile(r"\s*([A-Za-z_]\w*)\s*=(?!=)(.*)", re.DOTALL)
_CALL = re.compile(r"([A-Za-z_]\w*)\((.*)\)", re.DOTALL)
# A quote opens only at the start of a value, so that an apostrophe in a name is just a letter.
_TOKEN = re.compile(r"""(?<!\w)(?:"[^"]*"|'[^']*')|`[^`]*`|[][(){},:]""")


@dataclass(frozen=True)
class WrittenCall:
    """A name with arguments, still as data. `text` is how it was typed, if it was."""

    name: str
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = field(default_factory=dict)
    text: str | None = field(default=None, compare=False)


def parse(text: str, depth: int = 0) -> Any:
    """The number, truth value, None, text, list, dict or `WrittenCall` that `text` spells.

    Values that are separated by bare commas give a tuple. Anything else is text.

    Examples
    --------
    >>> parse("1,2.5,x"), parse("[true, 'a,b']"), parse("log(y) ~ x")
    ((1, 2.5, 'x'), [True, 'a,b'], 'log(y) ~ x')
    """
    text = text.strip()
    if depth > MOST_DEPTH:
        raise InputError(f"Values may be nested at most {MOST_DEPTH} deep.")
    if len(_split(text, ",") or ()) > 1:
        return tuple(parse(item, depth + 1) for item in _items(text))
    if len(text) > 1 and text[0] == text[-1] in "'\"`" and text[0] not in text[1:-1]:
        return text[1:-1]
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _DECIMAL.fullmatch(text):
        return int(text) if _WHOLE.fullmatch(text) else float(text)
    if (call := _CALL.fullmatch(text)) and _split(call[2], ",") is not None:
        return WrittenCall(call[1], *arguments(_items(call[2]), depth + 1), text=text)
    if text[:1] + text[-1:] in ("[]", "()", "{}") and _split(text[1:-1], ",") is not None:
        items = _items(text[1:-1])
        if text[0] == "{":
            return dict(_entry(item, depth + 1) for item in items)
        return [parse(item, depth + 1) for item in items]
    if text.startswith(("[", "{")) and _split(text, ",") is None:
        raise InputError(f"The brackets of {text!r} do not match. If it is a name, quote it.")
    return text


def arguments(words: Iterable[str], depth: int = 0) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The values of `words` by position, and those of the form ``key=value`` by name."""
    args, kwargs = [], {}
    for word in words:
        if not (keyword := _KEYWORD.fullmatch(word)):
            args.append(parse(word, depth))
        elif keyword[1] in kwargs:
            raise InputError(f"{keyword[1]}= is given twice. For several values, use commas.")
        elif not keyword[2].strip():
            raise InputError(f"{keyword[1]}= has no value. Put no space after the =.")
        else:
            kwargs[keyword[1]] = parse(keyword[2], depth)
    return tuple(args), kwargs


def _split(text: str, mark: str) -> list[str] | None:
    """`text` cut at each `mark` outside brackets and quotes. None if the brackets do not match."""
    pieces, start, expected = [], 0, []
    for token in _TOKEN.finditer(text):
        if token[0] in "([{":
            expected.append(")]}"["([{".index(token[0])])
        elif token[0] in ")]}":
            if not expected or expected.pop() != token[0]:
                return None
        elif token[0] == mark and not expected:
            pieces.append(text[start : token.start()])
            start = token.end()
    return None if expected else [*pieces, text[start:]]


def _items(text: str) -> list[str]:
    *items, last = _split(text, ",") or [text]
    if not all(item.strip() for item in items):
        raise InputError(f"{text!r} lacks a value before a comma.")
    return [*items, last] if last.strip() else items


def _entry(text: str, depth: int) -> tuple[Any, Any]:
    parts = _split(text, ":") or []
    if len(parts) != 2 or not isinstance(key := parse(parts[0], depth), str | int | float):
        raise InputError(f"{text.strip()!r} must be a name and a value, as in {{x: [1, 2]}}.")
    return key, parse(parts[1], depth)
