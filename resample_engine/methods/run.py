"""Running a problem to a result: all at once, until a rule is met, or further."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..engine.replicate import Replicator
from ..errors import InputError
from ..inference.stopping import Decided, Precise, looks
from ..scheduler import Runner, check_unchanged, n_checked
from .call import check_room


def check_rule(until: object, *, decides: bool) -> None:
    """Refuse a rule for stopping that does not suit the call. Only a test `decides`."""
    if not isinstance(until, Decided | Precise | None):
        raise InputError(f"until={until!r} must be rs.Decided(alpha) or rs.Precise(tolerance).")
    if isinstance(until, Decided) and not decides:
        raise InputError(
            f"until={until!r} needs a p-value to decide on, and this call gives none. "
            "Use until=rs.Precise(tolerance) for a bootstrap or a power."
        )


@dataclass(frozen=True, eq=False)
class Run:
    """The origin of a result, which can rebuild a replicate or compute more.

    Attributes
    ----------
    width
        The numbers that `replicator` gives for each replicate.
    build
        Makes the result from those rows, with its fields `origin` and `route` as keywords.
    rebuild
        `rebuild(i, name)` gives the data of replicate i.
    count
        The number of all arrangements, if the run is to enumerate them.
    rows
        What has been computed so far.
    """

    runner: Runner
    replicator: Replicator
    width: int
    build: Callable[..., Any]
    rebuild: Callable[[int, Any], Any]
    count: int | None = None
    rows: np.ndarray | None = None

    def start(self, n: int, until: Decided | Precise | None = None) -> Any:
        """The result of `n` replicates, or of fewer if `until` is met."""
        n = self.count or n
        run = self._fit_for(n)
        if until is None or self.count:
            return self._refined(self.runner, run._reaching(self.runner, n)._result())
        with self.runner.heading_for(n):
            for count in looks(n):
                run = run._reaching(self.runner, count)
                result = run._result()
                if until.met(result):
                    break
        result = replace(result, remarks=(*result.remarks, until.note(result)))
        return self._refined(self.runner, result)

    def resample(self, i: int, name: str | None = None) -> Any:
        return self.rebuild(i, name)

    def extend(self, result: Any, n: int) -> Any:
        with self.runner.again() as runner:
            run = self._fit_for(result.n_resamples + n)
            self.check_unchanged(runner, "be extended")
            return self._refined(runner, run._reaching(runner, result.n_resamples + n)._result())

    def check_unchanged(self, runner: Runner, action: str) -> None:
        assert self.rows is not None
        count = n_checked(len(self.rows))
        check_unchanged(self.rows[:count], lambda: self.replicator(runner, 0, count), action)

    def _refined(self, runner: Runner, result: Any) -> Any:
        """Return the final result from that of the replicates. Only a test changes it."""
        return result

    def _fit_for(self, n: int) -> Run:
        """Return the run that has room for `n` replicates."""
        check_room(n, self.width)
        return self

    def _reaching(self, runner: Runner, count: int) -> Run:
        """The same run with its first `count` replicates computed."""
        rows = self.replicator(runner, 0 if self.rows is None else len(self.rows), count)
        rows = rows if self.rows is None else np.concatenate([self.rows, rows])
        return replace(self, rows=rows)

    def _built(self) -> Any:
        return self.build(self.rows, origin=self, route=self.replicator.route)

    def _result(self) -> Any:
        result, notes = self._built(), self.runner.notes
        return replace(result, remarks=(*result.remarks, *notes)) if notes else result
