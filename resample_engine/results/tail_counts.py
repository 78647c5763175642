"""The result of a test whose null distribution is too large to keep."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from ..caching import cached_property
from ..inference.pvalues import Tails
from . import plots
from .hypothesis import TestResult

PLOTTED = 999
"""The replicates that a plot shows."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TailCountsResult(TestResult):
    """A `TestResult` that keeps counts. Its `replicates` are empty.

    Attributes
    ----------
    counted
        The `"tails"` and `"totals"` of `Tails`, the `"steps"` of max-T in the same form, the number
        of replicates that were `"run"`, and the number that `"failed"`.
    plotted
        The first replicates of the values that a plot shows.
    """

    counted: Mapping[str, Any]
    plotted: np.ndarray | Callable[[], np.ndarray] | None = None

    @property
    def n_resamples(self) -> int:
        return int(self.counted["run"])

    @property
    def n_failed(self) -> int:  # type: ignore[override]
        return int(self.counted["failed"])

    @property
    def _failing(self) -> np.ndarray:
        return self.counted["totals"] < self.n_resamples  # type: ignore[no-any-return]

    @property
    def _one_signed(self) -> np.ndarray:
        return np.zeros(len(self.names), bool)

    @property
    def _counted_tails(self) -> Tails:
        return Tails(counts=self.counted["tails"], totals=self.counted["totals"], exact=self.exact)

    def _max_t(self, plain: Tails) -> Tails:
        return Tails(counts=self.counted["steps"], totals=plain.totals, exact=self.exact)

    @cached_property
    def _whole(self) -> TestResult:
        """The same test with all of its replicates, which are computed again."""
        origin: Any = self._origin("compute its null distribution, of which it kept only counts")
        return origin.whole()  # type: ignore[no-any-return]

    @property
    def _null_replicates(self) -> np.ndarray:
        return self._whole._null_replicates

    @property
    def compared(self) -> tuple[np.ndarray, np.ndarray]:  # type: ignore[override]
        return self._whole.compared

    @property
    def tolerance(self) -> np.ndarray:  # type: ignore[override]
        return np.asarray(self.noise)

    def _plotted(self, shown: np.ndarray) -> np.ndarray:
        return self._field("plotted")  # type: ignore[no-any-return]

    @classmethod
    def like(
        cls, test: TestResult, counted: Mapping[str, Any], first: Callable[[int, Any], np.ndarray]
    ) -> TailCountsResult:
        """Return `test` with counts in place of its replicates.

        `first(n, places)` gives the first n replicates of the values at those places.
        """
        given = {field.name: getattr(test, field.name) for field in fields(test)}
        given |= {"replicates": test.replicates[:0].copy(), "pivots": None, "counted": counted}
        given["noise"] = test.tolerance
        bare = cls(**given)
        count = min(PLOTTED, bare.n_resamples)
        return cls(**given, plotted=lambda: first(count, bare._shown(plots.MOST_NAMES)))
