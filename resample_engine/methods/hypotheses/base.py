"""What all tests share: their interface, the statistic under test, and the way to a result."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ...contract.forms import Form, Sums
from ...data.source import Source
from ...engine.distinct import MOST_EXPANDED
from ...engine.problem import Problem
from ...engine.replicate import Replicator, replicate
from ...errors import InputError
from ...estimators.base import Estimator
from ...estimators.lower import gains_from_counting
from ...estimators.values import Values
from ...inference.ties import EPSILON
from ...linalg.conditioning import typical
from ...results.hypothesis import TestResult
from ...signatures import parameters
from ..call import Call, require_plain_responses
from .options import Options, nulls_in_words, nulls_of, side_of
from .run import TestRun
from .tail_counts import Candidates, keeping_counts

INSTEAD = (
    "A bootstrap test holds its level if you leave out alternative=, and so does the default "
    "interval."
)
"""The advice in any note on a named alternative, which counts the null distribution as it is."""


class Test:
    """The tests of one kind of statistic. A subclass says what its null hypothesis makes random.

    Attributes
    ----------
    stand_in
        The call with the form or the responses that the plugin wants tested in place of its own.
    """

    def __init__(self, call: Call, options: Options, stand_in: Call | None = None) -> None:
        self.call, self.options, self.stand_in = call, options, stand_in
        self.estimator = call.estimator

    def permutation(self) -> TestRun:
        """Return the test that rearranges the data."""
        raise NotImplementedError

    def bootstrap(self) -> TestRun:
        """Return the test that draws with the null hypothesis imposed, or inverts an interval."""
        raise NotImplementedError

    def of_counts(self) -> TestRun | None:
        """Return a test that works on the distinct rows of a counted table, if there is one."""
        return None

    def needs_rows(self) -> str | None:
        """Say why rows that are counted or on disk must be loaded first, if they must."""
        return "a test of a regression needs all rows at once"

    def check_own_null(self) -> None:
        """Refuse any null value but the statistic's own."""
        if (given := self.options.null_value) is None:
            return
        estimator, own = self.estimator, self.estimator.null_values()
        if not np.array_equal(nulls_of(given, estimator.values.names, own), own):
            require_plain_responses(estimator.form)
            raise InputError(
                f"This permutation test of {estimator.form.name} cannot take null_value={given}. "
                "A permutation test takes it only for means, differences and coefficients. If it "
                "shuffles a column, that must be a term of least squares. Use rs.bootstrap_test."
            )


def in_words(null: str | Callable[[int], str] | None, estimator: Estimator) -> str | None:
    """Return a form's `null` or `imposed`, for the number of groups that the data have."""
    return null(estimator.n_groups) if callable(null) else null


def stand_in_for(form: Form, tested: Form) -> Form:
    """Return `tested`, with the names of the `form` that it is tested in place of."""
    return replace(tested, name=form.name, names=tested.names or form.names)


def stand_in_of(call: Call) -> Call | None:
    """Return the call with the form and the responses that the plugin wants permuted, if any."""
    form, data = call.estimator.form, call.source
    tested = form.permuted or call.estimator.given.permuted
    if tested is not None and _loses_amounts(tested, data):
        tested = None
    if form.exchangeable is not None:
        require_plain_responses(form)
        weighs = data.sample.counts is not None and "weights" in parameters(form.exchangeable)
        rows = data.sample if weighs else data.load(f"{form.name} needs all rows at once")
        data = rows.with_groups(form.exchangeable)
    elif tested is None:
        return None
    return call.with_data(data, tested and stand_in_for(form, tested))


def _loses_amounts(tested: Form, data: Source) -> bool:
    """Whether a stand-in would score the rows without their weights or counts, or refuse them."""
    too_large = data.request.counts is not None and data.n > MOST_EXPANDED
    if (data.is_weighted or too_large) and not gains_from_counting(tested):
        return True
    return tested.needs_all_rows and isinstance(tested, Sums) and data.sample.counts is not None


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """A test's statistic on the data as given.

    Attributes
    ----------
    call
        Bound to the form whose null distribution is drawn.
    alternative
        None leaves the test to choose how it counts both sides.
    centre
        The statistic's value under the null hypothesis.
    estimates
        What the user asked about, if another statistic stands in for it.
    columns
        The column of a route's rows that holds each value, or -1 for a value that is not
        computed. By default the columns are the values.
    notes
        What the reader should know about the choice of values.
    nulls, words
        The null values, if the caller chose them, and the null hypothesis that they make.
    offset
        What was taken from the statistic by shifting the data, and is given back to its replicates.
    """

    call: Call
    alternative: str | None
    values: Values
    observed: np.ndarray
    centre: np.ndarray
    classical: np.ndarray | None
    estimates: np.ndarray | None
    columns: np.ndarray | None = None
    notes: tuple[str, ...] = ()
    nulls: np.ndarray | None = None
    words: str | None = None
    offset: np.ndarray | None = None

    @classmethod
    def of(cls, call: Call, alternative: str | None, stand_in: Call | None = None) -> Hypothesis:
        """Return the test of `call`'s statistic, through that of `stand_in` if there is one."""
        asked, tested, data = call.estimator, (stand_in or call).estimator, call.source
        tested.check_defined()
        estimates, observed, values = asked.estimate, tested.estimate, tested.values
        # The textbook's p-values would ignore any structure in the design.
        plain = (data.clusters or data.strata or data.pairs) is None and not data.is_weighted
        classical = asked.classical_pvalue(side_of(alternative)) if plain else None
        centre = np.zeros(len(estimates))
        if alternative in ("absolute", "balanced"):
            centre += np.nan_to_num(asked.null_values())
        if len(observed) < len(estimates):
            kept = [asked.values.names.index(name) for name in values.names]
            estimates, centre = estimates[kept], centre[kept]
            classical = None if classical is None else classical[kept]
        if stand_in is None or np.allclose(estimates, observed, 1e-9, 0, equal_nan=True):
            return cls(stand_in or call, alternative, values, observed, centre, classical, None)
        return cls(stand_in, alternative, values, observed, 0 * centre, classical, estimates)

    def only(self, kept: Sequence[int]) -> Hypothesis:
        """Return the test of the values at these positions. A route still gives all of them."""
        places = np.array(kept, int)
        return replace(
            self,
            values=Values(tuple(self.values.names[j] for j in kept), False),
            observed=self.observed[places],
            centre=self.centre[places],
            classical=None if self.classical is None else self.classical[places],
            estimates=None if self.estimates is None else self.estimates[places],
            columns=places if self.columns is None else self.columns[places],
        )

    def against(self, nulls: np.ndarray) -> Hypothesis:
        """Return the hypothesis that the values are `nulls`, which the textbook does not test."""
        words = f"{self.call.estimator.form.name} is {nulls_in_words(nulls)}"
        return replace(self, centre=nulls, nulls=nulls, words=words, classical=None)

    def by_default(self, alternative: str | None) -> Hypothesis:
        """Return the test with this alternative, unless it already has one."""
        return self if self.alternative else replace(self, alternative=alternative)

    def under(self, options: Options) -> Hypothesis:
        """Return the test of a series, if the scheme says that the rows are one."""
        if not options.scheme.keeps_order:
            return self
        note = f"On a short or persistent series, this test rejects too often. {INSTEAD}"
        counted = options.alternative not in (None, "interval")
        return replace(self, classical=None, notes=(*self.notes, *[note] * counted))

    def run_of(self, problem: Problem[Any], *details: str, **options: Any) -> TestRun:
        """Return the test that counts the replicates of `problem`, with the `options` of `run`."""
        options = {"rebuild": problem.resample, "count": problem.draws.count} | options
        return self.run(replicate(problem), options.pop("rebuild"), *details, **options)

    def run(
        self,
        replicator: Replicator,
        rebuild: Callable[[int, Any], Any],
        *details: str,
        null: str,
        count: int | None = None,
        notes: Sequence[str] = (),
        pivot: np.ndarray | None = None,
        candidates: Candidates = tuple,
        **more: Any,
    ) -> TestRun:
        """Return the test of `replicator`'s rows, which is exact if they have a `count`.

        With the data's studentized values as `pivot`, a row has each replicate's too, after
        its values, and the p-values compare those. `candidates` gives quicker ways to count, of
        which one is taken if it gives the same values. `more` are fields of the `TestRun`.
        """
        fields: dict[str, Any] = self.call.fields(*details, notes=[*self.notes, *notes])
        fields["names"] = self.values.names
        precision, k, offset = self._precision(), len(self.observed), self.offset
        centre = self.centre if offset is None else offset
        if self.columns is not None:
            replicator = replicator.then(partial(picked, self.columns))

        def build(rows: np.ndarray, **run: Any) -> TestResult:
            replicates = np.ascontiguousarray(
                rows[:, :k] if offset is None else rows[:, :k] + offset
            )
            compared = (self.observed, replicates) if pivot is None else (pivot, rows[:, k:])
            return TestResult(
                **fields,
                **run,
                observed=self.observed,
                replicates=replicates,
                exact=count is not None,
                alternative=self.alternative or "two-sided",
                null=self.words or null,
                classical=self.classical,
                estimates=self.estimates,
                noise=precision * _reach(*compared),
                centre=centre,
                nulls=self.nulls if self.words else None,
                pivots=None if pivot is None else np.vstack(compared),
            )

        # A row ends with what is counted, which only a plain statistic has yet to be centred for.
        move = centre if pivot is None and offset is None else 0.0
        return TestRun(
            self.call.runner,
            replicator,
            k if pivot is None else 2 * k,
            build,
            rebuild,
            count,
            names=self.values.names,
            how=", ".join(details),
            counting=partial(keeping_counts, lambda rows: rows[:, -k:] - move, candidates),
            **more,
        )

    def _precision(self) -> float:
        """Return the share of its spread to which the statistic is known. Far from 0 it is more."""
        table, worst = self.call.estimator.dataset.table, 0.0
        for label in table.measured[:8]:
            if (column := table.columns[label]).dtype.kind in "if":
                few = column[:: len(column) // 128 + 1]
                if spread := float(few.max()) - float(few.min()):
                    worst = max(worst, abs(float(typical(few))) / spread)
        return 1e-9 + min(1e-5, 8 * EPSILON * worst * self.call.source.n**0.5)


def picked(columns: np.ndarray | None, rows: np.ndarray) -> np.ndarray:
    """Return the `columns` of a `Hypothesis` from a route's rows."""
    return rows if columns is None else np.where(columns < 0, np.nan, rows.take(columns, axis=1))


def _reach(observed: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the distance that the observed value and the middle of the null distribution span."""
    few = np.sort(rows[:199], axis=0)
    low, high = few[len(few) // 4], few[3 * len(few) // 4]
    with np.errstate(all="ignore"):
        reach = np.fmax(high, observed) - np.fmin(low, observed)
    return np.where(np.isfinite(reach), reach, 0.0)
