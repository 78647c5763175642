"""A list of models on shared splits: the choice of how each is fitted, and the pass that scores."""

from __future__ import annotations

import operator
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np

from ...contract.forms import Moments, Sums
from ...contract.models import Linear, Model, Predictive
from ...data.dataset import Dataset
from ...data.stored import Stored
from ...draws.splits import Labelled, Random, Splits
from ...inference.metrics import Custom
from ...scheduler import Runner
from ..binding import Binding, evaluator_of
from ..pieces import Share, shares
from .refitting import Learner, Refitter
from .response import Response, shown_to
from .scoring import Held, Ledger, covariance_of_means, score_rows
from .summing import SumsFitter, folds_of

MOST_SUMS = 2**25
"""Folds × features beyond which a model is refitted from its rows instead."""


def sums_suffice(model: Predictive) -> bool:
    """Whether a training set's sums are all that fitting `model` needs."""
    forms = [model]
    if isinstance(model, Model):
        if model.fit is not None or not isinstance(model.statistic, Sums | Moments):
            return False
        forms.append(model.statistic)  # type: ignore[arg-type]
    return all(form.prepare is None or not form.learns for form in forms)


def rows_at_hand(data: Dataset | Stored) -> Dataset:
    return data.sample if isinstance(data, Stored) else data


def bind(model: Predictive, data: Dataset | Stored) -> Binding:
    """`model` on the columns that it uses. On disk, the evaluator holds a sample."""
    dataset = rows_at_hand(data)
    return Binding(
        model, data, evaluator_of(model, replace(dataset, table=shown_to(model, dataset.table)))
    )


@dataclass(frozen=True, eq=False)
class Study:
    """`models` on `splits` of `data`. On disk, sums must suffice for all, and the splits be random."""

    models: list[Predictive]
    data: Dataset | Stored
    splits: Splits
    response: Response
    key: int
    rows_of: Any

    def fit(self, runner: Runner, start: int, stop: int) -> list[list[Held]]:
        """For each of the repeats, each model's fits."""
        found: list[list[Any]] = [[None] * len(self.models) for _ in range(start, stop)]
        for members, fitter in self._fitters:
            for repeat, fits in zip(found, fitter.fit(runner, start, stop)):
                for m, held in zip(members, fits):
                    repeat[m] = held
        return found

    def score(self, fits: list[list[Held]]) -> tuple[Ledger, np.ndarray, np.ndarray]:
        """The ledger, the models' mean losses over rows, and the covariance of those."""
        data, splits = self.data, self.splits
        clusters = None if data.clusters is None else (data.clusters.codes, data.clusters.count)
        if isinstance(data, Dataset):
            ledger = score_rows(
                self.response, fits, data.table, splits.labels, splits.folds, clusters
            )
        else:
            assert isinstance(splits, Random)
            parts = shares(data, splits.units, 4 * len(self.models) + len(data.sample.table.shown))
            ledger = reduce(
                operator.add,
                data.map("scoring", partial(_score_part, self.response, fits, splits), parts),
            )
        clustered = clusters is not None or isinstance(self.response.metric, Custom)
        return ledger, *covariance_of_means(ledger.units, clustered)

    def learner(self, m: int) -> Learner:
        assert isinstance(self.data, Dataset)
        return Learner.of(self.models[m], self.data, self.response)

    @cached_property
    def _fitters(self) -> list[tuple[list[int], Any]]:
        splits, table = self.splits, rows_at_hand(self.data).table
        ready = {
            m: model
            for m, model in enumerate(self.models)
            if splits.complementary and not (model.prepare and model.learns)
        }
        ready = {m: model.prepared(shown_to(model, table).view()) for m, model in ready.items()}
        ready = {m: model for m, model in ready.items() if sums_suffice(model)}
        fitters = self._linear(
            {m: model for m, model in ready.items() if isinstance(model, Linear)}
        )
        for m, model in ready.items():
            if isinstance(model, Model):
                binding = bind(model, self.data)
                fitters.append(
                    (
                        [m],
                        SumsFitter(
                            self._name(m), model, binding, splits, self.response, self.rows_of
                        ),
                    )
                )
        taken = {m for members, _ in fitters for m in members}
        if rest := [m for m in range(len(self.models)) if m not in taken]:
            learners, observed = [self.learner(m) for m in rest], self.response.observed(table)
            fitters.append(
                (rest, Refitter("cross-validation", learners, splits, observed, self.key))
            )
        return fitters

    def _linear(self, models: dict[int, Linear]) -> list[tuple[list[int], Any]]:
        """Each design is factored with those that are its leading columns."""
        if not models:
            return []
        from .linear import LinearFitter, prefix_width

        splits, table, fitters = self.splits, rows_at_hand(self.data).table, []
        singly = isinstance(splits, Labelled) and np.array_equal(
            splits.codes, np.arange(self.data.n)
        )
        first_row = table.take(slice(1))
        waiting = sorted(
            models,
            key=lambda m: (
                np.size(models[m].features(shown_to(models[m], first_row).view()))
                if models[m].features
                else 0
            ),
        )  # type: ignore[misc]
        while waiting:
            m = waiting.pop()
            binding = bind(models[m], self.data)
            evaluator: Any = binding.evaluator
            widths = {m: evaluator.raw.x.shape[1]}
            if not singly:
                if evaluator.reducer is None or evaluator.reducer.width * splits.folds > MOST_SUMS:
                    continue
                widths |= {
                    o: width
                    for o in waiting
                    if (width := prefix_width(models[o], table, evaluator))
                }
                waiting = [other for other in waiting if other not in widths]
            complexities = [models[member].complexity for member in widths]
            fitter = LinearFitter(
                self._name(m),
                binding,
                list(widths.values()),
                complexities,
                splits,
                self.response,
                self.rows_of,
                singly,
            )
            fitters.append((list(widths), fitter))
        return fitters

    def _name(self, m: int) -> str:
        return f"cross-validation of model {m + 1}, {self.models[m].name}"


def _score_part(response: Response, fits: list[list[Held]], splits: Random, share: Share) -> Ledger:
    ledgers = []
    for piece in share.pieces():
        clusters = None if piece.clusters is None else (piece.clusters, splits.units.count)
        ledgers.append(
            score_rows(
                response,
                fits,
                piece.table,
                partial(folds_of, piece, splits),
                splits.folds,
                clusters,
            )
        )
    return reduce(operator.add, ledgers)
