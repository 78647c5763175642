"""What all calls do first: check the input once, and bind the statistic to the data."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from operator import length_hint
from typing import Any

import numpy as np

from ..contract.checks import check_groups
from ..contract.composites import Composite
from ..contract.forms import Form, Quantile, Rows, Samples, Weighted
from ..contract.functions import Function, as_form
from ..data.counted import Counted
from ..data.distinct import counted_if_tied
from ..data.partitions import is_stored
from ..data.reading import is_one_sample, is_samples, read
from ..data.request import Request
from ..data.source import Source
from ..data.survey import survey
from ..draws.schemes import IID, Scheme
from ..draws.streams import key_of
from ..errors import InputError, check_choice, check_count
from ..estimators.base import Estimator
from ..estimators.lower import gains_from_counting, lower
from ..formula import Formula
from ..scheduler import Runner, check_unchanged
from .dots import without_dots
from .probing import with_index_if_read, without_unread_columns
from .separate import of_separate_means

MOST_VALUES = 2**28
"""Replicates × values that a result may hold: 2 GiB."""

FIRST_REPLICATES = 32
"""A test that keeps only counts still holds this many replicates."""


def form_of(statistic: Any, data: Any) -> Form:
    if isinstance(statistic, Form | str) or is_stored(data):
        return as_form(statistic)
    samples = data if is_samples(data) else [data] if is_one_sample(data) else []
    return as_form(statistic, samples=samples if all(map(is_one_sample, samples)) else [])


def draws_distinct_rows(form: Form, scheme: Scheme, strata: Any) -> bool:
    """Whether a bootstrap counts tied rows. Quantiles of iid rows need no pass over them at all."""
    return scheme == IID and not (isinstance(form, Quantile) and strata is None)


def takes_any_samples(form: Form) -> bool:
    """Whether a tuple's samples reach the form as they are, paired or not."""
    if isinstance(form, Composite):
        return form.n_groups is None and all(map(takes_any_samples, form.parts))
    unpaired = isinstance(form, Samples) and not form.paired
    return (unpaired or isinstance(form, Rows | Weighted)) and form.n_groups is None


def together_of(form: Form, data: Any, paired: object) -> bool:
    """Whether a tuple's samples are drawn together."""
    if paired is not None and not isinstance(paired, bool | np.bool_):
        raise InputError(f"paired={paired!r} must be True or False.")
    if not is_samples(data):
        if paired and form.by is not None and not form.paired:
            raise InputError(
                "paired=True is for a tuple of samples. In a table, leave it out and name the "
                "pairs with groups=."
            )
        return bool(form.paired)
    if paired is not None or form.paired is not None:
        return bool(form.paired if paired is None else paired)
    if not takes_any_samples(form):
        return form.n_groups is None
    if len(data) > 1 and len(set(map(length_hint, data))) == 1:
        raise InputError(
            f"The samples all have {length_hint(data[0])} values, so they may be paired or not. "
            "Say paired=True to draw them together, or paired=False to draw them independently."
        )
    return False


def given_options(options: dict[str, Any]) -> dict[str, Any]:
    """Return what a checkpoint must match. One of version 1 lacks some options that are not set."""
    newer = "weights", "counts", "null_value", "refine"
    return {k: v for k, v in options.items() if v is not None or k not in newer}


def open_data(data: Any, request: Request, runner: Runner) -> Source:
    check_choice("nan_policy", request.nan_policy, ("raise", "omit"))
    if is_stored(data):
        return survey(data, request, runner)
    if isinstance(data, str | os.PathLike):
        from ..io.files import load

        columns, labels = request.named_columns, request.columns_of_labels
        data = load(data, columns=columns, labels=labels)  # type: ignore[arg-type]
    return read(data, request)


@dataclass(frozen=True, eq=False)
class Call:
    """One call's statistic on its data, with its seed and its runner."""

    title: str
    estimator: Estimator
    seed: int
    runner: Runner

    @classmethod
    def open(
        cls,
        kind: str,
        data: Any,
        form: Form,
        runner: Runner,
        seed: Any,
        options: dict[str, Any],
        reading: dict[str, Any],
        together: bool,
        distinct: bool = False,
        stacked: bool | None = None,
        *,
        defined: bool = True,
    ) -> Call:
        """Read and check `data` for `form`. A checkpoint must match these and `options`.

        `reading` has the caller's part of the `Request`. With `distinct`, a table that has few
        distinct rows is counted. With `defined`, data that give no value at all are refused.
        """
        form = without_unread_columns(without_dots(form, data, **reading), data)
        if stacked is None:
            stacked = form.n_groups is not None or (is_samples(data) and not together)
        if is_samples(data) and stacked and form.n_groups is None and not takes_any_samples(form):
            form = _of_separate_samples(form)
        if form.mu:
            require_plain_responses(form)
        request = Request(
            columns=form.columns,
            categorical=form.categorical,
            by=form.by,
            splitters=form.splitters,
            stacked=stacked,
            together=together,
            relabel=isinstance(form, Rows) and form.features is None and form.by is None,
            mu=form.mu,
            responses=form.responses,
            allows_missing=getattr(form, "allows_missing", ()),
            **reading,
        )
        opened = open_data(data, request, runner)
        if opened.sample.counts is not None:
            opened = Counted(opened.sample)
        elif distinct and gains_from_counting(form):
            opened = counted_if_tied(opened)
        check_groups(form, opened.by)
        if opened.in_memory:
            opened = with_index_if_read(form, data, request, opened.sample)
        named = {"call": kind, "together": together, **given_options(reading | options)}
        seed = runner.begin(
            seed, lambda: {"data": opened.identity(), "plugin": form, "options": named}
        )
        estimator = lower(form, opened, key_of(seed, "plugin"))
        names = estimator.form.names or ()
        if len(names) > len(estimator.dataset.table.shown):
            # So many values could take long to compute even once.
            most = FIRST_REPLICATES if kind.endswith("test") else MOST_VALUES
            check_room(min(options.get("n_resamples", 1), most), len(names))
        call = cls(f"{kind} of {form.name}", estimator, seed, runner)
        if defined:
            estimator.check_defined()
        runner.check_estimate(call._estimate_afresh)
        return call

    @property
    def source(self) -> Source:
        return self.estimator.source

    def _estimate_afresh(self) -> np.ndarray:
        return self.with_data(self.source).estimator.estimate

    def key(self, purpose: str = "draws") -> int:
        return key_of(self.seed, purpose)

    def with_data(self, source: Source, form: Form | None = None) -> Call:
        estimator = lower(form or self.estimator.given, source, self.key("plugin"))
        return replace(self, estimator=estimator)

    def in_memory(self, reason: str) -> Call:
        return replace(self, estimator=self.estimator.in_memory(reason))

    def at_hand(self, reason: str) -> Call:
        return replace(self, estimator=self.estimator.at_hand(reason))

    def later(self, compute: Callable[[Runner], Any]) -> Callable[[], Any]:
        """`compute`, put off until a result is asked for it."""
        runner = self.runner

        def run() -> Any:
            with runner.again() as again:
                estimate = self.estimator.estimate[None]
                check_unchanged(estimate, lambda: self._estimate_afresh()[None], "compute more")
                return compute(again)

        return run

    def fields(self, *details: str, notes: Sequence[str] = ()) -> dict[str, Any]:
        """What every result is made with."""
        data, estimator = self.source, self.estimator
        picture, table = estimator.form.picture, estimator.dataset.table
        return {
            "title": self.title[0].upper() + self.title[1:],
            "details": ", ".join([*describe(data), *details]),
            "names": estimator.values.names,
            "scalar": estimator.values.scalar,
            "seed": self.seed,
            "remarks": (*data.notes, *notes),
            "picture": None if picture is None else lambda: picture(table.view()),
        }


def describe(data: Source) -> list[str]:
    """The sizes that a report should state."""
    words = [f"{data.n:,} rows"]
    if data.by is not None and 1 < data.by.count <= 4:
        sizes = np.bincount(data.by.codes, data.counts).astype(int)
        names = [f" of {level}" * (data.request.by is not None) for level in data.by.levels]
        words = [" against ".join(f"{size:,} rows{name}" for size, name in zip(sizes, names))]
    counted = ("strata", data.strata), ("groups", data.clusters)
    words += [f"{labels.count:,} {word}" for word, labels in counted if labels is not None]
    return words + ["weighted"] * data.is_weighted


def check_resamples(n_resamples: object) -> int:
    return check_count("n_resamples", n_resamples, 1, MOST_VALUES)


def check_room(n_resamples: int, width: int) -> None:
    """Refuse a result of `n_resamples` rows of `width` numbers if it would be too large."""
    if n_resamples * width > MOST_VALUES:
        raise InputError(
            f"{n_resamples:,} resamples of {width:,} numbers each are more than the "
            f"{MOST_VALUES:,} that a result can hold. Use n_resamples={MOST_VALUES // width:,} or "
            "fewer, or a statistic with fewer values."
        )


def require_plain_responses(form: Form) -> None:
    if isinstance(form.by, Formula) and form.by.responses != form.by.response_columns:
        raise InputError(
            f"This test of {form.name} has to change the response, which it cannot do inside a "
            "transform. Put the transformed response in a column of its own."
        )


def _of_separate_samples(form: Form) -> Form:
    """A statistic of paired columns, for samples that are drawn or relabelled apart."""
    if of_means := of_separate_means(form):
        return of_means

    def function(*samples: np.ndarray) -> Any:
        if len(set(map(len, samples))) > 1 and len(samples[0]):
            return None
        estimator = lower(form, read(samples, Request(together=True)))
        values = estimator.estimate
        return values[0] if estimator.values.scalar else dict(zip(estimator.values.names, values))

    return Function(
        function, name=form.name, alternative=form.alternative, mu=form.mu, interval="percentile"
    )
