"""What all models of a cross-validation share: the rows, their splits, and what is predicted."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..caching import cached_property
from ..contract.models import Linear, Model
from ..data.layouts import PassedRows
from ..data.source import Source
from ..data.table import Table
from ..draws.splits import Splits
from ..draws.streams import key_of
from ..engine.problem import Problem
from ..engine.replicate import replicate
from ..errors import InputError
from ..estimators.base import Estimator
from ..scheduler import Runner
from .response import Response


@dataclass(frozen=True, eq=False)
class Study:
    """The `models`, as they were passed, on the splits of `source`.

    Attributes
    ----------
    passed
        Where the rows at hand were among those that the user passed.
    responses
        The response as each metric sees it. The first is the one that results go by.
    split
        Makes the splits of a study. It makes the same ones again once the rows are loaded.
    x
        The X of data that were passed as (X, y).
    """

    source: Source
    passed: PassedRows
    models: list[Linear | Model]
    responses: tuple[Response, ...]
    split: Callable[[Study], Splits]
    seed: int
    x: Any = None

    @property
    def table(self) -> Table:
        """All rows, or for data on disk, their sample."""
        return self.source.sample.table

    @cached_property
    def splits(self) -> Splits:
        splits = self.split(self)
        for metric in (response.metric for response in self.responses):
            ranks_in_folds = not metric.pooled and metric.takes in ("scores", "decisions")
            if ranks_in_folds and splits.folds >= self.source.n:
                raise InputError(
                    f"{metric.name} is computed within each fold, so it is undefined with "
                    "leave-one-out, whose folds have one class each. Use a number of folds."
                )
        return splits

    @property
    def predictors(self) -> list[Hashable]:
        """The labels of the columns that any of the models predicts from."""
        found: list[Hashable] = []
        for model in self.models:
            used = self.table.measured if model.columns is None else model.columns
            others = [label for label in used if label != model.target]
            found += others if model.predictors is None else model.predictors
        return list(dict.fromkeys(found))

    def key(self, purpose: str) -> int:
        return key_of(self.seed, purpose)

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
        return self if self.source.load(reason) is self.source else self._loaded

    @cached_property
    def _loaded(self) -> Study:
        dataset = self.source.load("")
        return replace(self, source=dataset, passed=dataset.passed)
