"""The estimator of a statistic that is made of others."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..caching import cached_property
from ..contract.composites import Derived, Subgroups
from ..contract.forms import Form
from ..data.dataset import Dataset
from ..data.narrowing import Narrowing
from ..data.table import Draw, Table
from ..draws.base import WeightDraws
from ..draws.quantiles import OrderStatistics
from ..draws.units import Units
from ..errors import InputError
from . import steps
from .base import AS_GIVEN, Estimator
from .levels import levels_of, view_within
from .offers import Batched
from .parts import Lower, Part, PartsReducer, Way
from .reducer import Reducer
from .steps import Step
from .values import Arguments, Values


def composed(form: Form, dataset: Dataset, key: int, lower: Lower) -> CompositeEstimator:
    """Return the estimator of a `Derived` or a `Subgroups`. `lower` makes those of its parts."""
    parts: list[Part] = []
    codes, view = np.zeros(dataset.n, np.int64), Narrowing(dataset.request)
    step = _step_of(dataset, lower, parts, form, codes, 1, view)
    names = step.values.names if form.names is None else tuple(map(str, form.names))
    if len(set(names)) != len(step.values.names):
        raise InputError(
            f"{form.name} has {len(step.values.names)} values, which need as many distinct "
            f"names, but has {list(names[:10])}."
        )
    scalar = step.values.scalar and form.names is None
    values = Values((form.name,) if scalar else names, scalar)
    return CompositeEstimator(form, dataset, key, parts, replace(step, values=values))


def _step_of(
    dataset: Dataset,
    lower: Lower,
    parts: list[Part],
    form: Form,
    codes: np.ndarray,
    count: int,
    view: Narrowing,
) -> Step:
    """Return the step of `form` within each of `count` levels, and add its parts to `parts`."""
    step_of = partial(_step_of, dataset, lower, parts)
    if isinstance(form, Subgroups):
        names, own = levels_of(form, dataset)
        codes = np.where((codes < 0) | (own < 0), -1, codes * len(names) + own)
        inner = step_of(form.part, codes, count * len(names), view_within(form, view))
        return steps.by_level(form, names, inner)
    if not isinstance(form, Derived):
        first = sum(part.width for part in parts)
        parts.append(Part(form, view, dataset, codes, count, lower))
        return steps.of_part(parts[-1].values, first, count)
    each = [step_of(part, codes, count, view) for part in form.parts]
    if form.finish is None:
        return steps.side_by_side(form.keys or (), each)
    return steps.applied(form, each, _evaluated(parts, AS_GIVEN, -1))


class CompositeEstimator(Estimator):
    """Several parts on the same resamples. It offers whatever all of them do.

    Attributes
    ----------
    step
        Gives the values from the parts' outputs, which are its one argument. It holds no rows.
    chosen
        If it is one of the sets that `apart` makes, the positions of its parts in the whole.
    """

    is_composed = reads_weights = True

    def __init__(
        self, form: Form, dataset: Dataset, key: int, parts: list[Part], step: Step
    ) -> None:
        super().__init__(form, dataset, key)
        self.parts, self.step, self.values = parts, step, step.values
        self.functions = (partial(_output, step, 0),)
        self.cancels = any(part.pooled is not None and part.pooled.cancels for part in parts)
        self.sees_clusters = all(part.example.sees_clusters for part in parts)
        self.chosen: list[int] | None = None
        self.plain: CompositeEstimator | None = None

    def arguments(self, draw: Draw) -> Arguments:
        return (_evaluated(self.parts, draw, -1),)

    def returned(self, functions: tuple[Any, ...], draw: Draw, i: int) -> list[Any]:
        outputs = _evaluated(self.parts, draw, i)
        return [function(outputs) for function in functions]

    def on(self, dataset: Dataset) -> Estimator:
        other = composed(self.form, dataset, self.key, self.parts[0].lower)
        other = other if self.chosen is None else other._only(self.chosen)
        return other.with_standard_errors if self.gives_standard_errors else other

    @property
    def takes_weights(self) -> bool:
        return all(part.example.takes_weights for part in self.parts)

    @property
    def has_standard_errors(self) -> bool:
        of_parts = (part.example.has_standard_errors for part in self.parts)
        return self.step.has_standard_errors and all(of_parts)

    @cached_property
    def with_standard_errors(self) -> CompositeEstimator:
        """It shares no sums with this one, since the parts' errors may need others."""
        parts = [part.with_standard_errors for part in self.values_only.parts]
        other = CompositeEstimator(self.form, self.dataset, self.key, parts, self.step)
        other.given, other.source, other.lower = self.given, self.source, self.lower
        other.plain, other.chosen = self.values_only, self.chosen
        other.functions += (partial(_output, self.step, 1),)
        return other

    @property
    def values_only(self) -> CompositeEstimator:
        return self.plain or self

    def standard_error(self) -> np.ndarray:
        richer = self.with_standard_errors
        return self.shaped(richer.on_all_rows(richer.functions[1]))

    def null_values(self) -> np.ndarray:
        if self.form.null_value is not None:
            return super().null_values()
        nulls = np.hstack([part.null_values() for part in self.values_only.parts])
        return self.step(nulls[None, None], null=True).ravel()

    def cautions(self, units: Units) -> list[str]:
        each: list[Estimator] = []
        for part in self.parts:
            each += [part.example] if part.summable else [level.estimator for level in part.levels]
        return list(dict.fromkeys(note for own in each for note in own.cautions(units)))

    def series(self) -> np.ndarray:
        whole = [part.pooled or part.lower(part.form, part.dataset) for part in self.parts]
        return np.hstack([estimator.series() for estimator in whole])

    def read(self, table: Table) -> np.ndarray:
        assert self.reducer is not None
        return self.reducer.read(table)

    @cached_property
    def reducer(self) -> Reducer | None:
        if not all(part.summable for part in self.parts):
            return None
        each = [part.sums() for part in self.parts]
        return PartsReducer(self.form, sum(own.reducer.width for own in each), each)

    @property
    def streams(self) -> bool:
        return all(p.summable and p.example.streams and not p.learns for p in self.parts)

    def of_weights(self, units: Units) -> Batched | None:
        return self._together(part.of_weights(units) for part in self.parts)

    def of_rows(self) -> Batched | None:
        if self.dataset.request.splitters:
            return None  # The levels' sizes vary, so no two resamples make a tile.
        return self._together(part.of_rows(self.places) for part in self.parts)

    def of_columns(self, *, anywhere: bool = False) -> Batched | None:
        if any(part.form.mu or part.narrowing.bare for part in self.parts):
            return None  # Such a part has columns of its own making.
        if not anywhere:
            return self._of_wholes(lambda own: own.of_columns())
        # Simulated data are put in a tile only if the columns that name their levels are the same.
        named = {*self.dataset.request.splitters} <= {*self.dataset.table.columns}
        return self._together(part.of_simulations() for part in self.parts) if named else None

    def of_responses(self, draws: Any) -> Batched | None:
        return self._of_wholes(lambda own: own.of_responses(draws))

    def shortcut(self, draws: WeightDraws) -> WeightDraws:
        """Where the only part is a quantile of iid rows, each level's are drawn on their own."""
        part, *others = self.parts
        if others or part.summable or part.pooled is None or part.pooled.n_groups > 1:
            return draws
        fixed = self.dataset.by is not None
        if part.codes.min() < 0 or not draws.is_iid or (fixed and self.dataset.request.splitters):
            return draws
        each = [level.estimator.shortcut(draws) for level in part.levels]
        if len(orders := [own for own in each if isinstance(own, OrderStatistics)]) < part.count:
            return draws
        return replace(
            orders[0],
            values=[own.values[0] for own in orders],
            ranked=lambda: [level.rows[own.ranked()[0]] for level, own in zip(part.levels, orders)],
            mixed=not fixed,
        )

    def of_quantiles(self) -> Batched | None:
        of_level, outputs = self.parts[0].example.of_quantiles(), self.outputs
        assert of_level is not None

        def of_tile(levels: Arguments) -> np.ndarray:
            part = np.hstack([of_level.outputs((own,)) for own in levels])
            return outputs((part[:, None],), len(part))

        return replace(of_level, outputs=of_tile, seconds=2e-7 * self.n_groups)

    def apart(
        self, units: Units | None
    ) -> tuple[list[CompositeEstimator], Callable[..., np.ndarray]] | None:
        """The parts, in sets that can share a route, and the way from their rows to the outputs."""
        sets: dict[str, list[int]] = {}
        for j, part in enumerate(self.parts if len(self.parts) > 1 else ()):
            ways = (way.batched for way in part.of_weights(units)) if units else [None]
            route = "sums" if part.summable else "weights" if all(ways) else "rows"
            sets.setdefault(route, []).append(j)
        if len(sets) < 2:
            return None
        each = [self.values_only._only(chosen) for chosen in sets.values()]
        owners = np.concatenate(
            [np.full(self.parts[j].width, j) for own in sets.values() for j in own]
        )
        order, outputs = np.argsort(owners, kind="stable"), self.outputs

        def combine(*rows: np.ndarray) -> np.ndarray:
            found = [own.reshape(len(own), len(outputs.functions), -1) for own in rows]
            return outputs((np.concatenate(found, axis=2)[..., order],), len(rows[0]))

        return [
            own.with_standard_errors if self.gives_standard_errors else own for own in each
        ], combine

    def _only(self, chosen: list[int]) -> CompositeEstimator:
        """The estimator whose values are those of the `chosen` parts, as they are."""
        parts = [self.parts[j] for j in chosen]
        values = Values(tuple(map(str, range(sum(part.width for part in parts)))), False)
        other = CompositeEstimator(
            self.form, self.dataset, self.key, parts, steps.of_part(values, 0, 1)
        )
        other.chosen = chosen
        return other

    def _of_wholes(self, offer: Callable[[Estimator], Batched | None]) -> Batched | None:
        """What all the parts offer, unless they have levels between which rows could move."""
        if not all(part.is_whole for part in self.parts):
            return None
        return self._together([Way(offer(p.example), np.arange(p.width))] for p in self.parts)

    def _together(self, by_part: Iterable[Iterable[Way]]) -> Batched | None:
        """The way that takes the same tile through the ways of all the parts."""
        ways, width, outputs = [], 0, self.outputs
        for part, own in zip(self.parts, by_part):
            for batched, places, select in own:
                if batched is None:
                    return None
                ways.append((batched, width + places, select))
            width += part.width

        def of_tile(tile: Draw | np.ndarray) -> np.ndarray:
            count = tile.count if isinstance(tile, Draw) else len(tile)
            found = np.full((count, len(outputs.functions), width), np.nan)
            suspect = np.zeros(count, bool)
            for batched, places, select in ways:
                rows = batched.outputs(own := select(tile))
                found[..., places] = rows.reshape(count, -1, len(places))
                if batched.checked and (failed := np.isnan(rows).all(axis=1)).any():
                    # A level that has no weight is NaN by its rows too.
                    suspect |= failed if isinstance(own, Draw) else failed & own.any(axis=1)
            return np.where(suspect[:, None], np.nan, outputs((found,), count))

        each = [batched for batched, _, _ in ways]
        seconds = [own.seconds for own in each if own.seconds is not None]
        return Batched(
            of_tile,
            min(own.size for own in each),
            sum(seconds) if len(seconds) == len(each) else None,
            vectorised=any(own.vectorised for own in each),
            checked=any(own.checked for own in each),
        )


def _evaluated(parts: list[Part], draw: Draw, i: int) -> np.ndarray:
    return np.hstack([part.evaluate(draw, i) for part in parts])[None]


def _output(step: Step, which: int, parts: np.ndarray) -> np.ndarray:
    """The values (0) or their standard errors (1)."""
    return step(parts)[:, which, 0]
