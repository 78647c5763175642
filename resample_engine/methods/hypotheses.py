"""What the three kinds of test share: the statistic under test, and the result."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from ..contract.forms import Form
from ..engine.replicate import Replicator
from ..errors import InputError, check_choice, unknown
from ..estimators.base import Estimator
from ..estimators.values import Values
from ..inference.pvalues import ALTERNATIVES
from ..inference.ties import EPSILON
from ..linalg.conditioning import typical
from ..results.hypothesis import TestResult
from ..results.table import listing
from .call import Call
from .run import Run
from .tail_counts import Candidates, keeping_counts


def alternative_of(form: Form, given: str | None, known: Sequence[str] = ALTERNATIVES) -> str:
    return check_choice("alternative", form.alternative if given is None else given, known)


def asked_alternative(form: Form, given: str | None) -> str | None:
    """Return the caller's alternative or the plugin's, or None if the test may choose its own."""
    return form.alternative if given is None and form.alternative != "two-sided" else given


def check_null_value(given: Any) -> dict[str, Any]:
    """Return the option `null_value` as plain numbers, or no option at all if it is None."""

    def number(value: Any) -> float:
        if isinstance(value, bool) or not isinstance(value, Real) or not np.isfinite(float(value)):
            raise InputError(
                f"null_value={given!r} must be a finite number, a list with one for each value, or "
                "a dict of them by name."
            )
        return float(value)

    if hasattr(given, "items"):
        return {"null_value": {str(name): number(value) for name, value in given.items()}}
    listed = given.tolist() if isinstance(given, np.ndarray) else given
    if isinstance(listed, list | tuple):
        return {"null_value": [*map(number, listed)]}
    return {} if given is None else {"null_value": number(listed)}


def nulls_of(given: Any, names: Sequence[str], own: np.ndarray | float) -> np.ndarray:
    """Return a null value for each name. Any that `given` leaves out is the statistic's `own`."""
    nulls = np.full(len(names), own, float)
    if isinstance(given, Mapping):
        places = {name: j for j, name in enumerate(names)}
        for name, value in given.items():
            if name not in places:
                raise unknown("name in null_value", name, names)
            nulls[places[name]] = value
    elif isinstance(given, list) and len(given) != len(names):
        raise InputError(
            f"null_value has {len(given)} numbers, but the test is of {listing(list(names))}. Give "
            "one number, one for each, or a dict by name."
        )
    elif given is not None:
        nulls[:] = given
    return nulls


def nulls_in_words(nulls: np.ndarray) -> str:
    """Return the null values as the end of a sentence."""
    if len(distinct := np.unique(nulls[~np.isnan(nulls)])) == 1:
        return f"{distinct[0]:.10g}"
    return f"{listing([f'{null:g}' for null in nulls])}, in order"


def stand_in_for(form: Form, tested: Form) -> Form:
    """`tested`, with the names of the `form` that it is tested in place of."""
    return replace(tested, name=form.name, names=tested.names or form.names)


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
        """The test of `call`'s statistic, through that of `stand_in` if there is one."""
        asked, tested = call.estimator, (stand_in or call).estimator
        tested.check_defined()
        estimates, observed = asked.estimate, tested.estimate
        values = tested.values
        classical = _classical(asked, alternative)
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

    def by_default(self, alternative: str) -> Hypothesis:
        """Return the test with this alternative, unless it already has one."""
        return replace(self, alternative=self.alternative or alternative)

    def in_words(self, null: str | Callable[[int], str] | None) -> str | None:
        """A form's `null` or `imposed`, for the number of groups that the data have."""
        return null(self.call.estimator.n_groups) if callable(null) else null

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
    ) -> Run:
        """The test of `replicator`'s rows. It is exact if there is a `count` of all arrangements.

        With the data's studentized values as `pivot`, a row has each replicate's too, after
        its values, and the p-values compare those. `candidates` gives quicker ways to count, of
        which one is taken if it gives the same values.
        """
        fields: dict[str, Any] = self.call.fields(*details, notes=[*self.notes, *notes])
        fields["names"] = self.values.names
        precision, k = self._precision(), len(self.observed)

        def build(rows: np.ndarray, **run: Any) -> TestResult:
            if pivot is None:
                replicates, pivots = self.reported(rows), None
                reach = _reach(self.observed, replicates)
            else:
                replicates = self.reported(np.ascontiguousarray(rows[:, :k]))
                pivots, reach = np.vstack([pivot, rows[:, k:]]), _reach(pivot, rows[:, k:])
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
                noise=precision * reach,
                centre=centre,
                nulls=self.nulls if self.words else None,
                pivots=pivots,
            )

        centre = self.centre if self.offset is None else self.offset
        compare = partial(_compared, self.offset, self.columns, centre)
        counting = partial(
            keeping_counts, compare if pivot is None else lambda r: r[:, k:], candidates
        )
        width = k * (1 + (pivot is not None))
        run = Run(self.call.runner, replicator, width, build, rebuild, count, counting=counting)
        return replace(run, names=self.values.names, how=", ".join(details))

    def reported(self, rows: np.ndarray) -> np.ndarray:
        """Return a route's rows as the replicates of the test's own values."""
        return _compared(self.offset, self.columns, 0.0, rows)

    def _precision(self) -> float:
        """The share of its spread to which the statistic is known. Data far from 0 carry less."""
        table, worst = self.call.estimator.dataset.table, 0.0
        for label in table.measured[:8]:
            if (column := table.columns[label]).dtype.kind in "if":
                few = column[:: len(column) // 128 + 1]
                if spread := float(few.max()) - float(few.min()):
                    worst = max(worst, abs(float(typical(few))) / spread)
        return 1e-9 + min(1e-5, 8 * EPSILON * worst * self.call.source.n**0.5)


def _compared(offset: Any, columns: np.ndarray | None, centre: Any, rows: np.ndarray) -> np.ndarray:
    """Return a route's rows as the replicates of a test's values, less their `centre`."""
    rows = rows if offset is None else rows + offset
    if columns is not None:
        rows = np.where(columns < 0, np.nan, rows.take(columns, axis=1))
    return rows - centre if np.any(centre) else rows


def _classical(estimator: Estimator, alternative: str | None) -> np.ndarray | None:
    """Return the textbook's p-values, unless the design has structure that they would ignore."""
    data = estimator.source
    if (data.clusters or data.strata or data.pairs) is not None or data.is_weighted:
        return None
    return estimator.classical_pvalue(side_of(alternative))


def side_of(alternative: str | None) -> str:
    """Return "greater" or "less" for a one-sided alternative, and "two-sided" for any other."""
    return alternative if alternative in ("greater", "less") else "two-sided"


def _reach(observed: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The distance that the observed value and the middle of the null distribution span."""
    few = np.sort(rows[:199], axis=0)
    low, high = few[len(few) // 4], few[3 * len(few) // 4]
    with np.errstate(all="ignore"):
        reach = np.fmax(high, observed) - np.fmin(low, observed)
    return np.where(np.isfinite(reach), reach, 0.0)
