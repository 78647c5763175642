"""One job of a batch: a call and its arguments, not yet made."""

from __future__ import annotations

import functools
import inspect
import os
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import resample_engine as rs

from ..contract.dots import has_dot
from ..contract.forms import Form
from ..contract.registry import build
from ..data.request import Request
from ..errors import InputError, check_choice, unknown
from ..names import DOT

ON_DATA = (
    "bootstrap",
    "jackknife",
    "permutation_test",
    "bootstrap_test",
    "cross_validate",
    "permutation_importance",
)
CALLS = (*ON_DATA, "monte_carlo_test", "power")
BY_ROW = ("strata", "groups", "weights", "counts", "cv")
"""The options that may be a column, or a label for each row."""


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Job:
    """A call for `run` to make: ``Job(rs.bootstrap, data, statistic, n_resamples=999)``.

    Parameters
    ----------
    call
        One of the engine's calls, such as `bootstrap` or `cross_validate`.
    *args, **options
        Its arguments. A `seed` among them replaces the one that the job would get.
    by
        A column, a list of columns, or an array with a label for each row. The call is made once
        for each level, or for each combination of levels that occurs.
        Rows with no label are refused, or dropped under ``nan_policy="omit"``.

    Raises
    ------
    InputError
        If the call does not take these arguments.

    Examples
    --------
    >>> import resample_engine as rs
    >>> job = rs.Job(rs.bootstrap, [1, 2, 6, 10, 20, 60], "mean", by=list("aaabbb"))
    >>> rs.run({"means": job}, seed=1)["means"]["b"].estimate
    30.0
    """

    call: Callable[..., Any]
    args: tuple[Any, ...]
    by: Any
    options: Mapping[str, Any]

    def __init__(self, call: Callable[..., Any], /, *args: Any, by: Any = None, **options: Any):
        name = getattr(call, "__name__", repr(call))
        if call is not getattr(rs, check_choice("call", name, CALLS)):
            raise InputError(
                f"A job takes the engine's own rs.{name}, and this is another function named "
                f"{name}."
            )
        for key in options:
            if key not in signature_of(call).parameters:
                raise unknown(f"option of {name}", key, options_of(call))
        try:
            bound = signature_of(call).bind(*args, **options)
        except TypeError as error:
            raise InputError(f"Wrong arguments for rs.{name}: {error}.") from None
        if by is not None and name == "power":
            raise InputError("by= splits data, and rs.power has none. Make a job for each case.")
        if by is not None and options.get("checkpoint"):
            raise InputError(
                "The levels of by= cannot share a checkpoint. Pass out= to rs.run instead, which "
                "keeps one for each level."
            )
        self.__dict__.update(call=call, args=bound.args, by=by, options=bound.kwargs)

    def __repr__(self) -> str:
        return f"<Job: {self.call.__name__}>"

    @functools.cached_property
    def by_columns(self) -> list[Hashable]:
        """The columns that `by` names. There are none if it gives a label for each row."""
        by, data = self.by, self.args[0]
        if isinstance(by, str | int):
            return [by]
        if not isinstance(by, list | tuple) or not all(isinstance(item, str | int) for item in by):
            return []
        columns = data if isinstance(data, Mapping) else getattr(data, "columns", ())
        # A file's columns are not known yet, and labels that never repeat would make no levels.
        is_file = isinstance(data, str | os.PathLike)
        known = all(item in columns or (is_file and isinstance(item, str)) for item in by)
        return list(by) if known and len(set(by)) == len(by) else []

    @functools.cached_property
    def statistics(self) -> list[Any]:
        """The statistic, or each of the models that are compared."""
        given = self.args[1]
        if isinstance(given, Mapping) and self.call is not rs.cross_validate:
            return [rs.as_form(given)]
        several = isinstance(given, list | tuple)
        listed = given.values() if isinstance(given, Mapping) else given if several else [given]
        return [build(item) if isinstance(item, str) else item for item in listed]

    @functools.cached_property
    def design(self) -> Request:
        """The job's strata, clusters, weights and counts."""
        given: dict[str, Any] = {key: self.options.get(key) for key in BY_ROW if key != "cv"}
        return Request(**given).for_data(self.args[0])

    @functools.cached_property
    def _requests(self) -> list[Request]:
        """What each of the statistics asks of the data. A plain function names no column."""
        forms = [form for form in self.statistics if isinstance(form, Form)] or [Form()]
        return [
            replace(self.design, columns=f.columns or (), categorical=f.categorical, by=f.by)
            for f in forms
        ]

    @property
    def _splitting_columns(self) -> list[Hashable]:
        """The columns that give the folds of a cross-validation, and the levels of `by`."""
        cv = self.options.get("cv")
        return [*([cv] if isinstance(cv, str) and cv != "loo" else []), *self.by_columns]

    @functools.cached_property
    def columns_of_labels(self) -> list[Hashable]:
        """The columns that the job uses only to tell rows apart."""
        labels, measured = self._splitting_columns, set[Hashable]()
        for request in self._requests:
            labels += request.columns_of_labels
            measured |= set(request.columns or ()).difference(request.columns_of_labels)
        return [column for column in dict.fromkeys(labels) if column not in measured]

    @functools.cached_property
    def named_columns(self) -> list[Hashable]:
        """The columns that the job mentions."""
        named = [c for request in self._requests for c in request.named_columns or () if c != DOT]
        return list(dict.fromkeys([*named, *self._splitting_columns]))

    @property
    def columns(self) -> list[Hashable] | None:
        """The columns that the job uses, or None for all."""
        stated = all(getattr(form, "columns", None) is not None for form in self.statistics)
        return self.named_columns if stated and not has_dot(self.statistics) else None

    def on(self, data: Any) -> Job:
        """The same job on other data."""
        job = Job(self.call, data, *self.args[1:], by=self.by, **self.options)
        vars(job).update(by_columns=self.by_columns)  # A file's columns may be spelt loosely.
        return job


signature_of = functools.cache(inspect.signature)


def options_of(call: Callable[..., Any]) -> list[str]:
    """The names of a call's options."""
    return [p.name for p in signature_of(call).parameters.values() if p.kind is p.KEYWORD_ONLY]
