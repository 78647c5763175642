"""The levels of a composed statistic, and what its parts see of the rows within them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from ..contract.composites import Subgroups, columns_of
from ..contract.forms import Form
from ..data.dataset import Dataset
from ..data.narrowing import Narrowing
from ..data.request import level_name, named_crossing
from ..errors import InputError, unknown


def levels_of(form: Subgroups, dataset: Dataset) -> tuple[list[str], np.ndarray]:
    """Return the names of the form's levels, and the level of each row, or -1 if it is in none."""
    crossed = named_crossing([dataset.labels_by(each) for each in form.within or [form.by]])
    names = crossed.levels.tolist()
    if form.levels is None:
        return names, crossed.codes
    kept = [_place_of(level, names, "level") for level in form.levels]
    codes = np.full(len(names), -1)
    codes[kept] = np.arange(len(kept))
    return [names[j] for j in kept], codes[crossed.codes]


def pairs_of(form: Subgroups, names: Sequence[str]) -> list[tuple[str, int, int]]:
    """Return each comparison's name, its level, and the earlier level or the control."""
    if len(names) < 2:
        raise InputError(f"{form.name} needs two or more levels, but the data have {list(names)}.")
    if form.control is None:
        pairs = list(combinations(range(len(names)), 2))
    else:
        control = _place_of(form.control, names, "control")
        pairs = [(control, level) for level in range(len(names)) if level != control]
    return [(f"{names[later]} vs {names[earlier]}", later, earlier) for earlier, later in pairs]


def _place_of(level: Any, names: Sequence[str], what: str) -> int:
    if (name := level_name(level)) not in names:
        raise unknown(what, level, names)
    return names.index(name)


def view_within(form: Subgroups, view: Narrowing) -> Narrowing:
    """Return what the part of `form` sees, given what the form itself does."""
    if form.is_bare:
        return Narrowing(view.request, bare=True, response=form.by)  # type: ignore[arg-type]
    splitters = [column for each in (*form.within, form.by) for column in columns_of(each)]
    return replace(view, hidden=[*view.hidden, *splitters])


def narrowing_for(form: Form, dataset: Dataset, view: Narrowing) -> Narrowing:
    """Return the way from `dataset` to the rows that `form` would have been given on its own."""
    if form.by is not None and form.paired:
        raise InputError(
            f"{form.name} pairs the rows of two groups, which a part of another statistic cannot. "
            "Put the two measurements in two columns."
        )
    whole, own_rows = dataset.request, dataset.is_table or view.bare
    request = replace(
        whole,
        columns=form.columns,
        by=form.by,
        splitters=form.splitters,
        stacked=whole.stacked and not own_rows,
        together=bool(form.paired) if own_rows else whole.together,
        mu=form.mu,
        responses=form.responses,
    )
    return replace(view, request=request)
