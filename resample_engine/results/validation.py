"""The result of cross-validation."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ..caching import cached_property
from ..errors import InputError
from . import plots
from .base import Result
from .table import MONTE_CARLO, MOST_ROWS, TextTable, cut_line, number, with_error


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ValidationResult(Result):
    """The result of `cross_validate`, for M models.

    Read `score`, `standard_error`, `metrics`, `train_score`, `fold_scores`, `predictions` and
    `best`. `n_resamples` counts splits, and `extend(n)` adds n repeats.

    Attributes
    ----------
    errors
        M × M: the scores' standard errors, and off the diagonal, those of their differences.
    complexities
        What orders the models from simple to complex. If any is NaN, the list's order does.
    split_scores, repeat_scores
        Splits × M, and repeats × M.
    random
        Whether other seeds would give other splits.
    held_out
        Repeats × M × rows: the predictions. None in a file if they were too many to hold.
    further_scores
        The M scores by each metric after the first.
    """

    metric: str
    higher_is_better: bool
    scores: np.ndarray
    train_scores: np.ndarray | Callable[[], np.ndarray] | None
    errors: np.ndarray | Callable[[], np.ndarray]
    complexities: np.ndarray
    split_scores: np.ndarray
    repeat_scores: np.ndarray
    random: bool
    failed: int
    held_out: np.ndarray | Callable[[], np.ndarray] | None
    further_scores: Mapping[str, np.ndarray] = field(default_factory=dict)

    @property
    def n_resamples(self) -> int:
        return len(self.split_scores)

    @property
    def n_failed(self) -> int:
        """The number of rows that were held out and got no prediction from some model."""
        return self.failed

    @property
    def score(self) -> Any:
        """The metric on held-out rows."""
        return self._by_name(self.scores)

    @property
    def metrics(self) -> Any:
        """A DataFrame of the held-out scores, with a row for each model and a column by metric."""
        return pd.DataFrame(
            {self.metric: self.scores, **self.further_scores}, self._index.copy(), copy=True
        )

    @property
    def train_score(self) -> Any:
        """The metric on the training rows, averaged over splits.

        Where that takes predictions, it is computed when first asked for, and may refit the models.
        """
        return self._by_name(self._training)

    @property
    def standard_error(self) -> Any:
        """How much the score depends on which rows were sampled. Repeats do not shrink it."""
        return self._by_name(self._errors)

    @property
    def monte_carlo_error(self) -> dict[str, Any]:
        """How much ``score`` depends on the seed. It is NaN after a single random repeat."""
        return {"score": self._by_name(self._monte_carlo)}

    @property
    def fold_scores(self) -> Any:
        """The score of each split: an array, or a DataFrame with a column for each model."""
        if self.scalar:
            return self.split_scores[:, 0]
        return pd.DataFrame(self.split_scores, columns=list(self.names), copy=True)

    @property
    def predictions(self) -> Any:
        """Each row's held-out prediction, by position, and NaN where it has none.

        For one model it is an array, with a row for each repeat if there are several. For a list it
        is a DataFrame with a column for each model, indexed by row, or by repeat and row. With the
        probabilities of three or more classes, the class is a last axis, or a last index level.
        """
        values = self._field("held_out")
        if values is None:
            raise InputError(
                "This result was saved without its predictions: they were too many, or a scorer "
                "made its own."
            )
        values = np.moveaxis(values, 1, -1)
        levels = dict(zip(["repeat", "row", "class"], map(range, values.shape[:-1])))
        if len(values) == 1:
            values = values[0]
            del levels["repeat"]
        if self.scalar:
            return values[..., 0]
        index = pd.MultiIndex.from_product(levels.values(), names=list(levels))
        if len(levels) == 1:
            index = pd.RangeIndex(len(index))
        return pd.DataFrame(values.reshape(-1, len(self.names)), index, list(self.names), copy=True)

    @property
    def best(self) -> str:
        """The label of the model with the best score."""
        return self.names[self._best]

    @property
    def simplest(self) -> str:
        """The label of the simplest model whose score is within a standard error of the best."""
        near = np.abs(self._differences) <= np.nan_to_num(self._errors[self._best])
        known = not np.isnan(self.complexities).any()
        order = np.argsort(self.complexities, kind="stable") if known else range(len(near))
        return self.names[next((m for m in order if near[m]), self._best)]

    @property
    def _training(self) -> np.ndarray:
        """The training scores, or NaN if the metric is refused on the training rows."""
        found = self._available("train_scores")
        return np.full(len(self.names), np.nan) if found is None else found

    @cached_property
    def _best(self) -> int:
        return int(np.nanargmin(-self.scores if self.higher_is_better else self.scores))

    @property
    def _differences(self) -> np.ndarray:
        return self.scores - self.scores[self._best]

    @property
    def _errors(self) -> np.ndarray:
        return self._field("errors").diagonal()

    @property
    def _difference_errors(self) -> np.ndarray:
        others = np.arange(len(self.names)) != self._best
        return np.where(others, self._field("errors")[self._best], 0.0)

    @property
    def _monte_carlo(self) -> np.ndarray:
        usable = self.repeat_scores[np.isfinite(self.repeat_scores).all(axis=1)]
        return error_of_mean(usable) if self.random else np.zeros(len(self.names))

    @property
    def _complete(self) -> bool:
        return not self.random

    def _notes(self) -> list[str]:
        return unpredicted_note(self.failed)

    def _columns(self) -> dict[str, Any]:
        columns = {
            "score": self.scores,
            "standard_error": self._errors,
            "train_score": self._training,
            "difference": self._differences,
            "difference_error": self._difference_errors,
            "score_mc_error": self._monte_carlo,
        }
        taken = {"name", *columns}
        return columns | {n + " #2" * (n in taken): v for n, v in self.further_scores.items()}

    def _table(self) -> TextTable:
        errors = self._errors.tolist()
        columns = {
            "": list(self.names),
            self.metric: list(map(with_error, self.scores, self._monte_carlo, errors)),
            "std. error": list(map(number, errors, errors)),
        }
        if not callable(self.train_scores):
            columns["training"] = list(map(number, self._training, errors))
        named = self.names.index(self.best), self.names.index(self.simplest)
        shown = list(dict.fromkeys([*named, *range(MOST_ROWS)]))[:MOST_ROWS]
        below = cut_line(len(self.names))
        if len(self.names) > 1:
            paired = self._difference_errors.tolist()
            columns["from best"] = list(map(number, self._differences, paired))
            columns["its std. error"] = list(map(number, paired, paired))
            below += [
                f"Best: {self.best}.",
                f"Simplest within one standard error: {self.simplest}.",
            ]
        columns |= {name: list(map(number, each)) for name, each in self.further_scores.items()}
        repeats = len(self.repeat_scores)
        run = self.details + f", {repeats:,} repeats" * (repeats > 1)
        return TextTable(
            above=[run + f"; seed {self.seed}" * self.random],
            header=list(columns),
            rows=[row for j, row in enumerate(zip(*columns.values())) if j in shown],
            below=[*below, self._monte_carlo_line],
        )

    @property
    def _monte_carlo_line(self) -> str:
        if not self.random:
            return "The splits are fixed: there is no Monte Carlo error."
        if len(self.repeat_scores) == 1:
            return "One repeat cannot show the Monte Carlo error; use repeats=5 to measure it."
        return MONTE_CARLO

    def _plots(self) -> plots.Kinds:
        return {"scores": self._draw}

    def _draw(self, ax: plots.Axes) -> None:
        shown = slice(plots.MOST_NAMES)
        rows = plots.name_rows(ax, self.names[shown])
        best, error = self.scores[self._best], np.nan_to_num(self._errors[self._best])
        edge = best - error if self.higher_is_better else best + error
        ax.axvspan(
            best, edge, color=plots.MAIN, alpha=0.12, linewidth=0, label="within 1 s.e. of the best"
        )
        ax.errorbar(
            self.scores[shown],
            rows,
            xerr=self._errors[shown],
            fmt="o",
            color=plots.MAIN,
            label="held out, ±1 s.e.",
        )
        ax.plot(
            self._training[shown], rows, "D", color=plots.ACCENT, markersize=4, label="training"
        )
        if self.scores.min() > 0 and self.scores.max() > 20 * self.scores.min():
            ax.set_xscale("log")
        ax.set_xlabel(plots.literal(self.metric))
        ax.legend(
            loc="upper right",
            bbox_to_anchor=(1, -0.14),
            ncols=3,
            fontsize="small",
            frameon=False,
            columnspacing=1,
        )
        plots.say_if_cut(ax, len(self.names))


def error_of_mean(rows: np.ndarray) -> np.ndarray:
    """Return the standard error of each column's mean, or NaN for fewer than two rows."""
    if len(rows) < 2:
        return np.full(rows.shape[1], np.nan)
    scale = np.abs(rows).max() or 1.0  # A squared error's square may be beyond floats.
    return (rows / scale).std(axis=0, ddof=1) * scale / math.sqrt(len(rows))


def unpredicted_note(count: int) -> list[str]:
    """Return the note on held-out rows that got no prediction, if there are any."""
    rows = "1 held-out row" if count == 1 else f"{count:,} held-out rows"
    note = (
        f"{rows} got no prediction, and no model is scored on them. The usual causes are a "
        "category or bin that the training rows lack, and a fit that fails."
    )
    return [note] if count else []
