"""The result of the jackknife."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..caching import cached_property
from ..errors import check_choice
from ..inference.intervals import End
from ..inference.jackknife import Jackknife, from_replacements, jackknife
from . import plots
from .estimates import NO_BOUNDS, Bounds, EstimateResult
from .table import TextTable


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class JackknifeResult(EstimateResult):
    """The result of `jackknife`. Its replicates leave out each row, or each group, in turn.

    Read `estimate`, `standard_error`, `bias`, `influence` and `confidence_interval()`.

    Attributes
    ----------
    strata
        Each unit's sample or stratum, as an integer code.
    labels
        The groups' labels, if groups were left out.
    deletion
        What makes up for a unit that is left out. With ``"plain"``, nothing does. In a stratified
        sample, the rest of its stratum is ``"weighted"`` up, or it is ``"replaced"`` by a copy of
        the next unit if the statistic takes no weights.
    counts
        For a table with counts, the number of rows that each replicate stands for.
    """

    strata: np.ndarray | None = None
    labels: np.ndarray | None = None
    deletion: str = "plain"
    counts: np.ndarray | None = None

    @property
    def influence(self) -> Any:
        """(n - 1) times the estimate less the estimate without each unit.

        A Series, or a DataFrame with a column for each value, by row position or group label.
        """
        strata = np.zeros(self.n_resamples, np.intp) if self.strata is None else self.strata
        with np.errstate(invalid="ignore"):
            changes = self.estimates - self._left_out
            values = (np.bincount(strata, self.counts)[strata, None] - 1) * changes
        index = None if self.labels is None else self.labels.copy()
        frame = pd.DataFrame(values, index=index, columns=list(self.names))
        return frame.iloc[:, 0] if self.scalar else frame

    @property
    def _complete(self) -> bool:
        return True

    @cached_property
    def _left_out(self) -> np.ndarray:
        if self.deletion != "replaced" or self.strata is None:
            return self.replicates
        return from_replacements(self.estimates, self.replicates, self.strata)

    @cached_property
    def _summaries(self) -> list[Jackknife]:
        pooled = self.deletion != "plain"
        return jackknife(self.estimates, self._left_out, self.strata, self.counts, pooled=pooled)

    def _bounds(self, level: float, method: str | None) -> list[Bounds]:
        from scipy.special import ndtri, stdtrit

        used = "t" if method is None else check_choice("method", method, ("t", "normal"))
        p = (1 + level) / 2
        bounds = []
        for value, summary, fails in zip(self.estimates.tolist(), self._summaries, self._failing):
            quantile = stdtrit(summary.df, p) if used == "t" else ndtri(p)
            margin = float(quantile) * summary.standard_error
            ends = End(value - margin, 0.0), End(value + margin, 0.0)
            bounds.append(NO_BOUNDS if fails and method is None else Bounds(*ends, used))
        return bounds

    def _notes(self) -> list[str]:
        notes = super()._notes()
        if withheld := self._listing(
            np.array([b is NO_BOUNDS for b in self._usual]) & ~self._undefined
        ):
            notes.append(
                f"No interval is given for {withheld}. The value rests on a single row or group, "
                "such as the only member of a category, so the jackknife cannot show its error. "
                "The other values are not affected."
            )
        return notes

    def _table(self) -> TextTable:
        unit = "rows" if self.labels is None else "groups"
        count = self.n_resamples if self.counts is None else self.counts.sum()
        run = f"{count:,} {unit} left out in turn"
        return self._table_of(run, [0.0] * len(self.names), "There is no Monte Carlo error.")

    def _single_plots(self) -> plots.Kinds:
        values = np.ravel(self.influence)
        return {"influence": lambda ax: plots.influence(ax, values, self.labels, self.names[0])}
