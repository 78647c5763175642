"""The estimator of a statistic that is made of others."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from ..caching import cached_property
from ..contract.checks import check_groups
from ..contract.composites import Composite, Derived, Subgroups, columns_of
from ..contract.forms import Form
from ..data.columns import Labels
from ..data.dataset import Dataset
from ..data.narrowing import Narrowing
from ..data.table import Draw, Table
from ..draws.base import WeightDraws
from ..draws.quantiles import OrderStatistics
from ..draws.units import Units
from ..errors import InputError
from .base import Batched, Estimator
from .composition import Applied, ByLevel, SideBySide, Step, called, level_among, level_name
from .parts import Lower, Part, PartsReducer, together
from .reducer import Reducer
from .values import Arguments, Values


class PartsEstimator(Estimator):
    """Several parts on the same resamples. It offers whatever all of them do.

    Its `arguments` are the parts' outputs. This base class gives those side by side, as they are.
    """

    reads_weights = True

    def __init__(self, form: Form, dataset: Dataset, key: int, parts: list[Part]) -> None:
        super().__init__(form, dataset, key)
        self.parts, self.functions = parts, (_side_by_side,)
        self.cancels = any(part.pooled is not None and part.pooled.cancels for part in parts)

    @cached_property
    def values(self) -> Values:
        count = sum(math.prod(part.shape) for part in self.parts)
        return Values(tuple(map(str, range(count))), False)

    def arguments(self, draw: Draw, i: int = -1) -> Arguments:
        return tuple(part.evaluate(draw, i)[None] for part in self.parts)

    def returned(self, functions: tuple[Any, ...], draw: Draw, i: int) -> list[Any]:
        arguments = self.arguments(draw, i)
        return [function(*arguments) for function in functions]

    @property
    def takes_weights(self) -> bool:
        return all(part.example.takes_weights for part in self.parts)

    def cautions(self, units: Units) -> list[str]:
        each = [own for p in self.parts for own in ([p.pooled] if p.summable else p.estimators)]
        return list(dict.fromkeys(note for own in each if own for note in own.cautions(units)))

    def series(self) -> np.ndarray:
        whole = [part.pooled or part.lower(part.form, part.dataset) for part in self.parts]
        return np.hstack([estimator.series() for estimator in whole])

    def read(self, table: Table) -> np.ndarray:
        assert self.reducer is not None
        return self.reducer.read(table)

    def matrix_for(self, reducer: Reducer) -> np.ndarray:
        return self.matrix if reducer is self.reducer else reducer.read(self.dataset.table)

    @cached_property
    def reducer(self) -> Reducer | None:
        plain = [sums for part in self.parts if (sums := part.sums())]
        return PartsReducer.of(self.form, plain, None) if len(plain) == len(self.parts) else None

    @property
    def streams(self) -> bool:
        return all(p.summable and p.pooled is not None and p.pooled.streams for p in self.parts)

    def of_weights(self, units: Units) -> Batched | None:
        return self._together([part.of_weights(units) for part in self.parts])

    def of_rows(self) -> Batched | None:
        if self.dataset.request.splitters:
            return None  # The levels' sizes vary, so no two resamples make a tile.
        return self._together([part.of_rows(self.places) for part in self.parts])

    def of_columns(self, *, anywhere: bool = False) -> Batched | None:
        return self._together([part.of_columns(anywhere) for part in self.parts])

    def of_responses(self, draws: Any) -> Batched | None:
        return self._together([part.of_responses(draws) for part in self.parts])

    def unpacked(self, *blocks: np.ndarray) -> Arguments:
        """The parts' outputs, from columns that hold them one after another."""
        rows = np.hstack(blocks)
        ends = np.cumsum([math.prod(part.shape) for part in self.parts])[:-1]
        return tuple(
            o.reshape(-1, *part.shape) for o, part in zip(np.hsplit(rows, ends), self.parts)
        )

    def _together(self, each: list[Batched | None]) -> Batched | None:
        ways = [way for way in each if way is not None]
        if len(ways) < len(each):
            return None

        def of_tile(tile: Any) -> np.ndarray:
            found = [way.outputs(tile) for way in ways]
            outputs = np.array(self.outputs(self.unpacked(*found), len(found[0])))
            for way, own in zip(ways, found):
                outputs[np.isnan(own).all(axis=1) & way.checked] = np.nan
            return outputs

        return together(ways, of_tile)


class CompositeEstimator(PartsEstimator):
    """A `Derived` or `Subgroups`. The engine may run its parts along different routes.

    Attributes
    ----------
    step
        Gives the values from the parts' outputs. It holds no rows.
    """

    is_composed = True
    plain: Self

    def __init__(self, form: Composite, dataset: Dataset, key: int, lower: Lower) -> None:
        planner = _Planner(dataset, lower)
        self.step = planner.step(form, np.zeros(dataset.n, np.int64), 1, {})
        super().__init__(form, dataset, key, planner.parts)
        self.functions, self.lower_part = (partial(_output, self.step, 0),), lower
        self.sees_clusters = all(part.example.sees_clusters for part in self.parts)

    @cached_property
    def values(self) -> Values:
        values = self.step.values
        names = values.names if self.form.names is None else tuple(map(str, self.form.names))
        if len(set(names)) != len(values.names):
            raise InputError(
                f"{self.form.name} has {len(values.names)} values, which need as many distinct "
                f"names, but has {list(names[:10])}."
            )
        scalar = values.scalar and self.form.names is None
        return Values((self.form.name,) if scalar else names, scalar)

    def on(self, dataset: Dataset) -> Estimator:
        assert isinstance(self.form, Composite)
        other = CompositeEstimator(self.form, dataset, self.key, self.lower_part)
        return other.with_standard_errors if self.gives_standard_errors else other

    @property
    def has_standard_errors(self) -> bool:
        return self.step.passes_errors and all(
            part.example.has_standard_errors for part in self.parts
        )

    @cached_property
    def with_standard_errors(self) -> Self:
        other = self.giving(self.values, self.functions[0], partial(_output, self.step, 1))
        other.parts, other.plain = [part.with_standard_errors for part in self.parts], self
        return other

    @property
    def values_only(self) -> Self:
        return self.plain if self.gives_standard_errors else self

    def standard_error(self) -> np.ndarray:
        richer = self.with_standard_errors
        return self.shaped(richer.on_all_rows(richer.functions[1]))

    def classical_pvalue(self, alternative: str) -> None:
        return None

    def null_values(self) -> np.ndarray:
        if self.form.null_value is not None:
            return super().null_values()
        return self.step.null([part.null_values()[None] for part in self.values_only.parts])[
            0, 0, 0
        ]

    @cached_property
    def reducer(self) -> Reducer | None:
        parts = self.values_only.parts
        plain = [sums for part in parts if (sums := part.sums())]
        if len(plain) < len(parts):
            return None
        richer = (
            [part.with_standard_errors.sums() for part in parts]
            if self.has_standard_errors
            else [None]
        )
        return PartsReducer.of(self.form, plain, [*filter(None, richer)] if all(richer) else None)

    @property
    def output_reducer(self) -> Reducer | None:
        reducer = super().output_reducer
        lacks_errors = self.gives_standard_errors and reducer is self.reducer
        return None if lacks_errors else reducer

    def shortcut(self, draws: WeightDraws) -> WeightDraws:
        """Where the only part is a quantile of iid rows, each level's are drawn on their own."""
        part, *others = self.parts
        if others or part.summable or part.pooled is None or part.pooled.n_groups > 1:
            return draws
        if part.levels.min() < 0 or not all(part.estimators) or not draws.is_iid:
            return draws
        each = [level.shortcut(draws) for level in filter(None, part.estimators)]
        orders = [own for own in each if isinstance(own, OrderStatistics)]
        fixed = self.dataset.by is not None
        if len(orders) < part.count or (fixed and self.dataset.request.splitters):
            return draws
        return replace(
            orders[0],
            values=[own.values[0] for own in orders],
            ranked=lambda: [rows[own.ranked()[0]] for rows, own in zip(part.rows, orders)],
            mixed=not fixed,
        )

    def of_quantiles(self) -> Batched | None:
        of_level, outputs = self.parts[0].example.of_quantiles(), self.outputs
        assert of_level is not None

        def of_tile(levels: Arguments) -> np.ndarray:
            part = np.stack([of_level.outputs((own,)) for own in levels], axis=1)[:, :, None]
            return outputs((part,), len(part))

        return Batched(of_tile, 1024, 2e-7 * self.n_groups)

    def apart(
        self, units: Units | None
    ) -> tuple[list[Estimator], Callable[..., np.ndarray]] | None:
        """The parts, in sets that can share a route, and the way from their rows to the outputs."""
        sets: dict[str, list[int]] = {}
        for j, part in enumerate(self.parts):
            kind = (
                "sums" if part.sums() else "weights" if units and part.of_weights(units) else "rows"
            )
            sets.setdefault(kind, []).append(j)
        if len(sets) == 1:
            return None
        each = [
            PartsEstimator(self.form, self.dataset, self.key, [self.parts[j] for j in chosen])
            for chosen in sets.values()
        ]
        order, outputs = np.argsort(np.concatenate([*sets.values()])), self.outputs

        def combine(*rows: np.ndarray) -> np.ndarray:
            found = [part for some, own in zip(each, rows) for part in some.unpacked(own)]
            return outputs(tuple(found[j] for j in order), len(rows[0]))

        return [*each], combine


class _Planner:
    """Walks a composite form, and collects its parts."""

    def __init__(self, dataset: Dataset, lower: Lower) -> None:
        self.dataset, self.lower = dataset, lower
        self.parts: list[Part] = []

    def step(self, form: Form, levels: np.ndarray, count: int, view: dict[str, Any]) -> Step:
        """The step of `form` within each of `count` levels. `view` holds fields of `Narrowing`."""
        if isinstance(form, Subgroups):
            names, codes = levels_of(form, self.dataset)
            inner = np.where((levels < 0) | (codes < 0), -1, levels * len(names) + codes)
            step = self.step(form.part, inner, count * len(names), view_within(form, view))
            return ByLevel.of(form, names, step)
        if not isinstance(form, Derived):
            return self._part(form, levels, count, view)
        steps = [self.step(part, levels, count, view) for part in form.parts]
        if form.finish is None:
            return SideBySide.of(form.keys or (), steps)
        # The function's values are named by what it returns for the data as given.
        estimates = [part.estimate[None] for part in self.parts]
        first = [step(estimates)[:, :1] for step in steps]
        alone = steps[0].values.names if len(steps) == 1 and not steps[0].values.scalar else ()
        values = Values.of(called(form.finish, steps, first), form, alone, batch=True)
        return Applied(values, function=form.finish, steps=steps)

    def _part(self, form: Form, levels: np.ndarray, count: int, view: dict[str, Any]) -> Step:
        narrowing = narrowing_for(form, self.dataset, view)
        dataset, pooled = narrowing.dataset(self.dataset), None
        check_groups(form, dataset.by)
        if count == 1 and levels.min() == 0 and form.needs_all_rows:
            pooled = self.lower(form, dataset)  # Its own rows are all the rows.
        elif not form.needs_all_rows:
            form = form.prepared(dataset.table.view(), dataset.table.measured)
            if not (getattr(form, "statistic", None) or form).needs_all_rows:
                pooled = self.lower(form, dataset)
        domains = self.dataset.domains
        codes = np.zeros(dataset.n, np.int64) if domains is None else domains.codes
        self.parts.append(Part(form, narrowing, dataset, levels, count, codes, pooled, self.lower))
        return Step(self.parts[-1].values, len(self.parts) - 1)


def levels_of(form: Subgroups, dataset: Dataset) -> tuple[list[str], np.ndarray]:
    """The names of the form's levels, and the level of each row, or -1 if it is in none."""
    each = [dataset.labels_by(splitter) for splitter in form.within or [form.by]]
    crossed = Labels.crossing(each)
    rows = np.empty(crossed.count, np.int64)
    rows[crossed.codes] = np.arange(dataset.n)
    names = [level_name(level) for level in zip(*(own.levels[own.codes[rows]] for own in each))]
    if form.levels is None:
        return names, crossed.codes
    kept, codes = (
        [level_among(level, names, "level") for level in form.levels],
        np.full(len(names), -1),
    )
    codes[kept] = np.arange(len(kept))
    return [names[j] for j in kept], codes[crossed.codes]


def view_within(form: Subgroups, view: dict[str, Any]) -> dict[str, Any]:
    """The fields of `Narrowing` for the part of `form`, given those for the form itself."""
    if form.is_bare:
        return {"bare": True, "response": form.by}
    splitters: Iterator[Hashable] = (
        c for each in (*form.within, form.by) for c in columns_of(each)
    )
    return view | {"hidden": [*view.get("hidden", ()), *splitters]}


def narrowing_for(form: Form, dataset: Dataset, view: dict[str, Any]) -> Narrowing:
    """The way from `dataset` to the rows that `form` would have been given on its own."""
    if form.by is not None and form.paired:
        raise InputError(
            f"{form.name} pairs the rows of two groups, which a part of another statistic cannot. "
            "Put the two measurements in two columns."
        )
    whole, own_rows = dataset.request, dataset.is_table or view.get("bare", False)
    request = replace(
        whole,
        columns=form.columns,
        by=form.by,
        splitters=form.splitters,
        stacked=whole.stacked and not own_rows,
        together=bool(form.paired) if own_rows else whole.together,
        mu=form.mu,
        responses=form.responses,
    )
    return Narrowing(request, **view)


def _side_by_side(*parts: np.ndarray) -> np.ndarray:
    return np.hstack([outputs.reshape(len(outputs), -1) for outputs in parts])


def _output(step: Step, which: int, *parts: np.ndarray) -> np.ndarray:
    """The values (0) or their standard errors (1)."""
    return step(parts)[:, 0, which]
