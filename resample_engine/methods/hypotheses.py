"""What the three kinds of test share: the statistic under test, and the result."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..contract.forms import Form
from ..errors import check_choice
from ..evaluation.moments import typical
from ..evaluation.routes import Route
from ..evaluation.values import Values
from ..inference.pvalues import ALTERNATIVES
from ..inference.ties import EPSILON
from ..results.hypothesis import TestResult
from .call import Call
from .run import Run


def alternative_of(form: Form, given: str | None) -> str:
    return check_choice("alternative", form.alternative if given is None else given, ALTERNATIVES)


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
    estimates
        What the user asked about, if another statistic stands in for it.
    """

    call: Call
    alternative: str
    values: Values
    observed: np.ndarray
    classical: np.ndarray | None
    estimates: np.ndarray | None

    @classmethod
    def of(cls, call: Call, alternative: str, stand_in: Call | None = None) -> Hypothesis:
        """The test of `call`'s statistic, through that of `stand_in` if there is one."""
        asked, tested = call.binding, (stand_in or call).binding
        estimates = asked.estimate
        observed = tested.estimate
        values = tested.evaluator.values
        classical = asked.classical("two-sided" if alternative == "absolute" else alternative)
        if len(observed) < len(estimates):
            kept = [asked.evaluator.values.names.index(name) for name in values.names]
            estimates, classical = estimates[kept], None if classical is None else classical[kept]
        same = stand_in is None or np.allclose(estimates, observed, rtol=1e-9, atol=0)
        return cls(
            stand_in or call, alternative, values, observed, classical, None if same else estimates
        )

    def in_words(self, null: str | Callable[[int], str] | None) -> str | None:
        """A form's `null` or `imposed`, for the number of groups that the data have."""
        return null(self.call.binding.evaluator.n_groups) if callable(null) else null

    def run(
        self,
        route: Route,
        rebuild: Callable[[int, Any], Any],
        *details: str,
        null: str,
        count: int | None = None,
        notes: Sequence[str] = (),
    ) -> Run:
        """The test along `route`. It is exact if there is a `count` of all arrangements."""
        fields: dict[str, Any] = self.call.fields(*details, notes=notes) | {
            "names": self.values.names
        }
        precision = self._precision()

        def build(rows: np.ndarray, origin: Run) -> TestResult:
            return TestResult(
                **fields,
                origin=origin,
                observed=self.observed,
                replicates=rows,
                exact=count is not None,
                alternative=self.alternative,
                null=null,
                classical=self.classical,
                estimates=self.estimates,
                noise=precision * _reach(self.observed, rows),
            )

        return Run(self.call.runner, route, len(self.observed), build, rebuild, count)

    def _precision(self) -> float:
        """The share of its spread to which the statistic is known. Data far from 0 carry less."""
        table, worst = self.call.binding.evaluator.dataset.table, 0.0
        for label in table.measured[:8]:
            if (column := table.columns[label]).dtype.kind in "if":
                few = column[:: len(column) // 128 + 1]
                if spread := float(few.max()) - float(few.min()):
                    worst = max(worst, abs(float(typical(few))) / spread)
        return 1e-9 + min(1e-5, 8 * EPSILON * worst * self.call.binding.data.n**0.5)


def _reach(observed: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The distance that the observed value and the middle of the null distribution span."""
    few = np.sort(rows[:199], axis=0)
    low, high = few[len(few) // 4], few[3 * len(few) // 4]
    with np.errstate(all="ignore"):
        reach = np.fmax(high, observed) - np.fmin(low, observed)
    return np.where(np.isfinite(reach), reach, 0.0)
