"""Statistics of a tuple of 2-D samples, each of whose columns is taken on its own."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np

from ..contract.forms import Form, Moments
from ..contract.functions import Function
from ..data.layouts import PairedTables
from ..data.table import Table
from ..errors import InputError


def by_columns(form: Form, table: Table) -> Form:
    """Return `form` for the columns of such a tuple.

    A statistic of groups already takes each column on its own. A plain function is called on each
    in turn, and a statistic of pairs must make one feature of a pair, as their difference is.
    """
    layout: Any = table.layout
    if isinstance(form, Function):
        assert form.finish is not None
        plain: Any = {field.name: getattr(form, field.name) for field in fields(Function)}
        return Function(**plain | {"finish": partial(_each_column, form.finish, layout.labels)})
    if not isinstance(layout, PairedTables):
        return form
    if isinstance(form, Moments) and not form.cross:
        samples = table.view()
        form = form.prepared(_long(samples), tuple(range(len(samples))))
        if form.features is not None and np.size(form.features(_long(samples))) == samples[0].size:
            names = [str(label) for label in layout.labels]
            return replace(form, features=partial(_of_long, form.features), names=names)
    raise InputError(
        f"{form.name} does not take paired samples of many columns. Pass one column of each sample "
        "at a time, or use a statistic of their differences, such as t_stat(paired=True)."
    )


def _long(samples: Sequence[np.ndarray]) -> tuple[np.ndarray, ...]:
    return tuple(sample.ravel() for sample in samples)


def _of_long(features: Callable[[Any], Any], samples: Sequence[np.ndarray]) -> np.ndarray:
    """Features go row by row, so all the columns can be given at once as further rows."""
    return np.reshape(features(_long(samples)), samples[0].shape)


def _each_column(function: Callable[..., Any], labels: Sequence[Hashable], *samples: Any) -> Any:
    if np.ndim(samples[0]) == 1:
        return function(*samples)
    found: dict[str, Any] = {}
    for label, *columns in zip(labels, *(np.transpose(np.asarray(each)) for each in samples)):
        output = function(*columns)
        if isinstance(output, Mapping) or np.ndim(output):
            items = output.items() if hasattr(output, "items") else enumerate(np.ravel(output))
            found |= {f"{label}: {key}": value for key, value in items}
        elif output is not None:
            found[str(label)] = output
    return found
