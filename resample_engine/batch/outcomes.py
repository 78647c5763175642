"""What a batch returns."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError, unknown
from ..inference.pvalues import adjust
from ..results.base import Result
from ..results.hypothesis import TestResult
from ..results.table import MOST_ROWS, TextTable, cut_line, listing, number
from .calls import Key

DETAILS = ("bias", "seed")
"""Columns that a printed table leaves out, beside the Monte Carlo errors."""
ALPHA = 0.05
"""A note says if no adjusted p-value could be as small as this."""


class Batch(Mapping[str, Any]):
    """The results of `run`, by job. A job with `by` gives a dict from level to result.

    Attributes
    ----------
    errors
        The exception of each job that failed, by name, and of each level, as ``"name[level]"``.
    seed
        Repeats the batch.
    reused
        The names of the jobs and levels that were read from `out`, and not run again.
    """

    def __init__(
        self, outcomes: Mapping[Key, Result | Exception], *, seed: int, reused: list[str]
    ) -> None:
        self.seed = seed
        self.reused = reused
        self.errors = {str(k): v for k, v in outcomes.items() if isinstance(v, Exception)}
        self._results = {k: v for k, v in outcomes.items() if isinstance(v, Result)}
        self._jobs: dict[str, Any] = {}
        for key, outcome in outcomes.items():
            if key.by:
                self._jobs.setdefault(key.job, {})
                if isinstance(outcome, Result):
                    self._jobs[key.job][key.level] = outcome
            elif isinstance(outcome, Result):
                self._jobs[key.job] = outcome

    def __getitem__(self, name: str) -> Any:
        if name in self._jobs:
            return self._jobs[name]
        if (error := self.errors.get(name)) is not None:
            raise KeyError(f"The job {name!r} failed: {error}") from error
        raise KeyError(str(unknown("job", name, self._jobs)))

    def __iter__(self) -> Iterator[str]:
        return iter(self._jobs)

    def __len__(self) -> int:
        return len(self._jobs)

    @property
    def notes(self) -> list[str]:
        """The notes of all results, each given once, after the names of those that have it."""
        having = defaultdict(list)
        for key, result in self._results.items():
            for note in result.notes:
                having[note].append(str(key))
        notes = [f"{listing(names)}: {note}" for note, names in having.items()]
        families = {f"the levels of {job}": tests for job, tests in self._tests_by_level().items()}
        tests = [result for result in self._results.values() if isinstance(result, TestResult)]
        if len(tests) > max([1, *map(len, families.values())]):
            families["the whole batch"] = tests
        return notes + [note for family in families.items() for note in _too_few(*family)]

    def to_frame(self) -> pd.DataFrame:
        """Return the rows of every result, with its ``job``, its levels of `by` and its ``seed``.

        For a test with `by`, ``adjusted_pvalue`` is Holm's, over all the rows of that job.
        """
        frame = _tidy(self._results)
        for job in self._tests_by_level():
            rows = frame["job"] == job
            frame.loc[rows, "adjusted_pvalue"] = adjust(frame["pvalue"][rows].to_numpy(), "holm")
        return frame

    def adjust(self, method: str) -> pd.DataFrame:
        """Return `to_frame()`, with ``adjusted_pvalue`` taken over all the batch's tests.

        `method` is "holm", "bh" or "by", as for a test's own `adjust`. Jobs and levels that
        failed, and undefined values, are not counted.

        Examples
        --------
        >>> import resample_engine as rs
        >>> job = rs.Job(rs.permutation_test, [1, 2, 3, 4, 5, 6], "mean")
        >>> rs.run({"a": job, "b": job}).adjust("holm").adjusted_pvalue.tolist()
        [0.0625, 0.0625]
        """
        frame = _tidy(self._results)
        if "pvalue" not in frame:
            raise InputError("This batch has no finished test, so it has no p-values to adjust.")
        return frame.assign(adjusted_pvalue=adjust(frame["pvalue"].to_numpy(float), method))

    def _tests_by_level(self) -> dict[str, list[TestResult]]:
        """Return the results of each job that is a test of several levels."""
        found = defaultdict(list)
        for key, result in self._results.items():
            if isinstance(result, TestResult):
                found[key.job].append(result)
        return {job: tests for job, tests in found.items() if len(tests) > 1}

    def __repr__(self) -> str:
        return self._table().text(self._title(), [])

    def _repr_html_(self) -> str:
        return self._table().html(self._title(), [])

    def _title(self) -> str:
        counts = f"{len(self._results):,} finished, {len(self.errors):,} failed"
        return f"Batch: {counts}; seed {self.seed}"

    def _table(self) -> TextTable:
        frame, errors = self.to_frame(), list(self.errors.items())[:MOST_ROWS]
        below = [*cut_line(len(frame)), *(f"Failed: {name}: {error}" for name, error in errors)]
        if notes := len(self.notes):
            below.append(f"See .notes for {notes:,} more sentence{'s' * (notes > 1)}.")
        return table_of(frame.head(MOST_ROWS), below=below)


def _too_few(family: str, tests: list[TestResult]) -> list[str]:
    """Return a note if no p-value could pass Holm's adjustment, however extreme the data."""
    count = sum(int(np.isfinite(test.tails.pvalues).sum()) for test in tests)
    best = [replace(test.tails, counts=0 * test.tails.counts).pvalues for test in tests]
    smallest = np.fmin.reduce(np.concatenate(best))
    if not smallest * count > ALPHA:
        return []
    return [
        f"The resamples are too few for any of the {count:,} tests in {family} to reach {ALPHA} "
        f"after Holm's adjustment. Use n_resamples={round(2 * count / ALPHA) * 10 - 1} or so."
    ]


def _tidy(results: Mapping[Key, Result]) -> pd.DataFrame:
    """One table from each result's columns. A cell that a result does not have is missing."""
    columns_of = {key: result._columns() for key, result in results.items()}
    taken = {"job", "name", "seed"}.union(*columns_of.values())
    cells: dict[str, list[Any]] = defaultdict(list)
    levels: dict[str, None] = {}
    filled = 0
    for key, columns in columns_of.items():
        result = results[key]
        count = len(result.names)
        own = {"job": [key.job] * count, "name": result.names, **columns}
        for column, label in zip(key.by, key.labels):
            levels[by := "by_" * (column in taken) + column] = None
            own[by] = [label] * count
        own["seed"] = [result.seed] * count
        for name, values in own.items():
            if len(filling := cells[name]) < filled:
                filling += [None] * (filled - len(filling))
            values = values.tolist() if isinstance(values, np.ndarray) else values
            filling.extend(values if np.iterable(values) else [values] * count)
        filled += count
    order = dict.fromkeys(["job", *levels, "name", *(c for c in cells if c != "seed"), "seed"])
    padded = {name: cells[name] + [None] * (filled - len(cells[name])) for name in order}
    # As objects, levels that are whole numbers stay so beside the gaps that other jobs leave.
    gaps = {by: pd.Series(padded[by], dtype=object) for by in levels if None in padded[by]}
    return pd.DataFrame(padded | gaps)


def table_of(frame: pd.DataFrame, **lines: Any) -> TextTable:
    """The main columns of `frame`, for reading."""
    shown = [c for c in frame if c not in DETAILS and not c.endswith("_mc_error")]
    frame = frame[shown].dropna(axis=1, how="all")
    labels = list(frame).index("name") if "name" in frame else 0

    def cell(value: Any, is_label: bool) -> str:
        if pd.isna(value):
            return ""
        return number(value) if isinstance(value, float) and not is_label else str(value)

    rows = [[cell(v, j < labels) for j, v in enumerate(row)] for row in frame.to_numpy(object)]
    return TextTable(header=list(frame) or [""], rows=rows, **lines)
