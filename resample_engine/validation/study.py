"""What all models of a cross-validation share: the rows, their splits, and what is predicted."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..caching import cached_property
from ..data.source import Source
from ..draws.splits import Splits
from ..engine.problem import Problem
from ..engine.replicate import replicate
from ..estimators.base import Estimator
from ..estimators.training import CachingTable
from ..scheduler import Runner
from .response import Response


@dataclass(frozen=True, eq=False)
class Study:
    """The `splits` of `source`, and what is predicted of them.

    Attributes
    ----------
    responses
        The response as each metric sees it. The first is the one that results go by.
    key
        The source of the models' own seeds.
    split
        Finds the same splits for the same data once they are loaded.
    x
        The X of data that were passed as (X, y).
    """

    source: Source
    splits: Splits
    responses: tuple[Response, ...]
    key: int
    split: Callable[[Source], Splits]
    x: Any = None

    @cached_property
    def table(self) -> CachingTable:
        """All rows, or for data on disk, their sample."""
        return CachingTable.of(self.source.sample.table)

    def observed(self, response: Response) -> np.ndarray:
        return self.table.once(response, response.observed)

    def replicated(
        self, name: str, estimator: Estimator, runner: Runner, repeats: range
    ) -> tuple[np.ndarray, str]:
        """Return the estimator's outputs, repeats × folds × numbers, and the route's name."""
        splits, folds = self.splits, self.splits.folds
        replicator = replicate(Problem(name, estimator, splits, lambda _: self.loaded("").splits))
        outputs = replicator(runner, repeats.start * folds, repeats.stop * folds)
        if estimator.cancels and np.isnan(outputs[np.isnan(outputs[:, 0])]).all(axis=1).any():
            # The driver lets a replicate fail if its rows do not fit, but a whole fold must not.
            self.source.load("some fold's sums cancel, so it needs the rows")
        return outputs.reshape(len(repeats), folds, -1), replicator.route

    def loaded(self, reason: str) -> Study:
        """Return the study with all rows in memory. If they do not fit, an error gives `reason`."""
        if self.source.in_memory:
            return self
        self.source.load(reason)
        return self._loaded

    @cached_property
    def _loaded(self) -> Study:
        dataset = self.source.load("")
        dataset = replace(dataset, table=CachingTable.of(dataset.table))
        return replace(self, source=dataset, splits=self.split(dataset))
