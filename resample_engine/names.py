"""Finding the column that a user means."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any

from .errors import InputError, unknown

DOT = "<all other columns>"
"""The column that stands for a formula's dot until the data's columns are known."""


def find_column(wanted: Hashable, available: Iterable[Any]) -> Any:
    """Return the label `wanted`, or else the only label that differs from it in letter case or
    spaces.
    """
    labels = list(available)
    matches = [label for label in labels if label == wanted]
    if not matches:
        key = _loose(wanted)
        matches = [label for label in labels if _loose(label) == key]
    if not matches:
        raise unknown("column", wanted, labels)
    if len(matches) > 1:
        listed = ", ".join(map(repr, matches))
        raise InputError(
            f"Column {wanted!r} matches {len(matches)} columns: {listed}. "
            "Give the exact name, and rename any columns that share one."
        )
    return matches[0]


def find_columns(wanted: Iterable[Hashable], available: Iterable[Any]) -> list[Any]:
    """Return `find_column` of each name, in time that is linear in the number of columns."""
    labels = list(available)
    alike: dict[str, list[Any]] = {}
    for label in labels:
        alike.setdefault(_loose(label), []).append(label)
    return [find_column(name, alike.get(_loose(name), labels)) for name in wanted]


def distinct_columns(wanted: Iterable[Hashable], available: Iterable[Any]) -> list[Any]:
    """Return `find_columns` without repeats, as two spellings may mean one column."""
    return list(dict.fromkeys(find_columns(wanted, available)))


def _loose(label: Hashable) -> str:
    return " ".join(str(label).split()).casefold()
