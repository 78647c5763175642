"""A job as the calls that it makes: one, or one for each level of `by`."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from ..contract.forms import Form
from ..data.columns import Role
from ..data.partitions import is_stored
from ..data.reading import is_samples, snapshot
from ..errors import InputError
from ..frames import without_views
from ..names import find_column
from ..results.base import Result
from .job import Job
from .sources import in_memory


@dataclass(frozen=True)
class Key:
    """A job's name and, for a job with `by`, the names of those columns and a label from each."""

    job: str
    by: tuple[str, ...] = ()
    labels: tuple[Hashable, ...] = ()

    @property
    def level(self) -> Hashable:
        """The key of the result among those of its job."""
        return self.labels[0] if len(self.labels) == 1 else self.labels

    @property
    def path(self) -> list[str]:
        """The names from which its seed and its files follow."""
        # A column of whole numbers turns to floats as soon as one is missing.
        texts = [f"{v:.0f}" if isinstance(v, float) and v.is_integer() else v for v in self.labels]
        return [self.job, ", ".join(map(str, texts))] if self.by else [self.job]

    def __str__(self) -> str:
        return "{}[{}]".format(*self.path) if self.by else self.job


@dataclass(frozen=True, eq=False)
class PlannedCall:
    """One call of a job, with all that it needs."""

    key: Key
    function: Callable[..., Any]
    args: tuple[Any, ...]
    options: Mapping[str, Any]
    notes: tuple[str, ...] = ()

    def run(self, **where: Any) -> Result:
        result = self.function(*self.args, **{**where, **self.options})
        return replace(result, remarks=(*self.notes, *result.remarks)) if self.notes else result

    def snapshot(self) -> PlannedCall:
        """The same call, safe from later changes to the caller's arrays and tables."""
        options = {key: snapshot(value) for key, value in self.options.items()}
        return replace(self, args=(snapshot(self.args[0]), *self.args[1:]), options=options)


def seed_of(seed: int, name: str) -> int:
    """The seed of what is called `name` under `seed`."""
    return int.from_bytes(hashlib.sha256(json.dumps([seed, name]).encode()).digest()[:8]) >> 1


def calls_of(name: str, job: Job, data: Any, seed: int) -> list[PlannedCall]:
    """The calls that `job` makes on `data`, with the job's own `seed`."""
    options = {**job.options, "seed": seed}
    if job.by is None:
        return [PlannedCall(Key(name), job.call, (data, *job.args[1:]), options)]

    if is_stored(data):
        data = in_memory(data, job.columns)
    elif isinstance(data, Mapping):
        data = pd.DataFrame(data)
    elif isinstance(data, pd.DataFrame):
        data = without_views(data)
    labels, data = _labels(job, data)
    codes, levels = _combinations(list(labels.values()))
    by = " and ".join(labels)
    notes = _unlabelled(by, int((codes < 0).sum()), options.get("nan_policy"))
    keys = [Key(name, tuple(labels), level) for level in levels]
    if not keys or len(set(map(str, keys))) < len(keys):
        raise InputError(
            f"{by} must have at least one label, and no two labels may be the same as text."
        )
    split = {
        key: _split(key, value, codes)
        for key, value in options.items()
        if (key == "cv" and np.iterable(value) and not isinstance(value, str))
        or Role(key) in job.design.design_columns
    }
    return [
        PlannedCall(
            key,
            job.call,
            (part, *job.args[1:]),
            options | {k: v[i] for k, v in split.items()} | {"seed": seed_of(seed, key.path[1])},
            notes,
        )
        for i, (key, part) in enumerate(zip(keys, _split("the data", data, codes)))
    ]


def _labels(job: Job, data: Any) -> tuple[dict[str, pd.Series], Any]:
    """Return the labels of `by` by their names, and the data that are left for the statistic."""
    if not job.by_columns:
        if np.ndim(job.by) != 1:
            raise InputError("by must name columns, or give a label for each row.")
        labels = pd.Series(job.by)
        return {"by" if labels.name is None else str(labels.name): labels}, data
    if not isinstance(data, pd.DataFrame):
        raise InputError(f"by={job.by!r} names a column, but the data have none. Pass the labels.")
    columns = {name: data[find_column(name, data.columns)] for name in job.by_columns}
    # A plugin that names no columns would take the labels for one more measurement.
    if job.columns is None and all(isinstance(form, Form) for form in job.statistics):
        others = [
            job.options.get("cv"),
            *job.design.design_columns,
            *(f.by for f in job.statistics),
        ]
        used = {other for other in others if isinstance(other, str)}
        data = data.drop(columns=[columns[name].name for name in columns if name not in used])
    return {str(name): column for name, column in columns.items()}, data


def _combinations(columns: list[pd.Series]) -> tuple[np.ndarray, list[tuple[Hashable, ...]]]:
    """Return each row's place among the sorted combinations that occur, or -1, and those."""
    codes, levels = pd.factorize(columns[0], sort=True)
    found: list[tuple[Hashable, ...]] = [(label,) for label in levels.tolist()]
    for column in columns[1:]:
        own, levels = pd.factorize(column, sort=True)
        known, labels = (codes >= 0) & (own >= 0), levels.tolist()
        codes[known], pairs = pd.factorize((codes * len(labels) + own)[known], sort=True)
        codes[~known] = -1
        found = [(*found[pair // len(labels)], labels[pair % len(labels)]) for pair in pairs]
    return codes, found


def _unlabelled(by: str, count: int, nan_policy: object) -> tuple[str, ...]:
    if count and nan_policy != "omit":
        raise InputError(
            f"Rows with no label in {by}: {count:,}. Fill them in, or drop them with "
            'nan_policy="omit".'
        )
    return (f"Rows with no label in {by} were left out: {count:,}.",) if count else ()


def _split(what: str, values: Any, codes: np.ndarray) -> list[Any]:
    """The rows of each level, in their order and in the form of `values`."""
    if is_samples(values):
        return list(zip(*(_split(what, sample, codes) for sample in values)))
    if not isinstance(values, pd.DataFrame | pd.Series | pd.Categorical):
        values = np.asarray(values)
    if values.shape[:1] != codes.shape:
        raise InputError(
            f"by has {len(codes):,} labels, and the shape of {what} is {values.shape}. "
            "Give names of the data's columns, or a label for each row."
        )
    ordered = values.take(np.argsort(codes, kind="stable"), axis=0)
    rows, ends = getattr(ordered, "iloc", ordered), np.bincount(codes + 1).cumsum().tolist()
    return [rows[start:stop] for start, stop in pairwise(ends)]
