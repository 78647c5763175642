"""The result of permutation importance."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..caching import cached_property
from . import plots
from .base import Result
from .table import MONTE_CARLO, MOST_ROWS, TextTable, cut_line, number, with_error
from .validation import error_of_mean, unpredicted_note


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ImportanceResult(Result):
    """The result of `permutation_importance`, for k predictors or sets of them.

    Read `importance` and `standard_error`. `n_resamples` counts shuffles, `extend(n)` adds n more,
    and `resample(i)` gives the row that each of the rows used takes its values from in shuffle i.

    Attributes
    ----------
    score
        The held-out score with nothing shuffled.
    replicates
        Shuffles × k: how much worse the score is.
    positional
        Whether the names are the positions of an array's columns.
    """

    metric: str
    score: float
    replicates: np.ndarray
    errors: np.ndarray | Callable[[], np.ndarray]
    failed: int
    positional: bool

    @property
    def n_resamples(self) -> int:
        return len(self.replicates)

    @property
    def n_failed(self) -> int:
        """The number of held-out rows that got no prediction, shuffled or not."""
        return self.failed

    @property
    def importance(self) -> pd.Series:
        """How much worse the score is on average, so that more is always more important."""
        return self._by_name(self._importances)

    @property
    def standard_error(self) -> pd.Series:
        """How much the importance depends on which rows were held out and scored."""
        return self._by_name(self._field("errors"))

    @property
    def monte_carlo_error(self) -> dict[str, Any]:
        """How much ``importance`` depends on the shuffles. It is NaN after a single one."""
        return {"importance": self._by_name(error_of_mean(self.replicates))}

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index([int(name) if self.positional else name for name in self.names])

    @property
    def _importances(self) -> np.ndarray:
        return self.replicates.mean(axis=0)

    @property
    def _ranked(self) -> np.ndarray:
        return np.argsort(-self._importances, kind="stable")

    def _notes(self) -> list[str]:
        return unpredicted_note(self.failed)

    def _columns(self) -> dict[str, Any]:
        return {
            "importance": self._importances,
            "standard_error": self._field("errors"),
            "importance_mc_error": error_of_mean(self.replicates),
        }

    def _table(self) -> TextTable:
        values, errors, noise = self._columns().values()
        return TextTable(
            above=[self._run_line("shuffles")],
            header=["", "importance", "std. error"],
            rows=[
                [
                    self.names[j],
                    with_error(values[j], noise[j], errors[j]),
                    number(errors[j], errors[j]),
                ]
                for j in self._ranked[:MOST_ROWS]
            ],
            below=[
                *cut_line(len(self.names), "most important"),
                f"Importance is how much worse the held-out {self.metric} of "
                f"{number(self.score)} gets with that predictor shuffled.",
                *[MONTE_CARLO] * (self.n_resamples > 1),
            ],
        )

    def _plots(self) -> plots.Kinds:
        return {"importance": self._draw}

    def _draw(self, ax: plots.Axes) -> None:
        shown = self._ranked[: plots.MOST_NAMES]
        rows = plots.name_rows(ax, [self.names[j] for j in shown])
        errors = self._field("errors")[shown]
        ax.barh(rows, self._importances[shown], xerr=errors, color=plots.PALE, ecolor=plots.MAIN)
        ax.axvline(0, color=plots.GREY, linewidth=1)
        ax.set_xlabel(plots.literal(f"worsening of {self.metric} when shuffled, ±1 s.e."))
        plots.say_if_cut(ax, len(self.names), "most important")
