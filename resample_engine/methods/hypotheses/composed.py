"""Tests of a composed statistic, put together from the tests of its items."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from ...engine.replicate import Replicator, joined_routes
from ...errors import InputError
from ...estimators.items import Item, items_of
from ...results.hypothesis import TestResult
from ...results.table import listing
from ...scheduler import Runner
from ..call import Call
from .options import Options, nulls_of
from .profiles import Setup, invertible
from .run import TestRun


@dataclass(frozen=True, eq=False)
class _Part:
    """One item's test, with the names that its values have in the whole."""

    run: TestRun
    names: list[str]


def by_items(call: Call, options: Options, setup_of: Callable[[Item], Setup]) -> TestRun:
    """Give each item the test that it would have alone, and adjust them by Holm's method."""
    null_value = options.null_value
    by_name = isinstance(null_value, Mapping | list)
    parts, notes = _parts(call, options, lambda place: None if by_name else null_value, setup_of)
    if by_name:
        names = [name for part in parts.values() for name in part.names]
        nulls = dict(zip(names, nulls_of(null_value, names, np.nan).tolist()))
        given = {
            place: {
                own: nulls[name]
                for name, own in zip(part.names, part.run.names)
                if not np.isnan(nulls[name])
            }
            for place, part in parts.items()
        }
        parts, notes = _parts(call, options, lambda place: given.get(place) or None, setup_of)
    return _Together(call, [*parts.values()], notes).run()


def _parts(
    call: Call, options: Options, null_of: Callable[[int], Any], setup_of: Callable[[Item], Setup]
) -> tuple[dict[int, _Part], list[str]]:
    """Return the items' tests by position, and notes on any level that cannot be tested."""
    estimator, parts, refusals = call.estimator, {}, {}
    defined = set(compress(estimator.values.names, ~np.isnan(estimator.estimate)))
    for place, item in enumerate(items_of(estimator.form, estimator.dataset)):
        try:
            own = replace(call, title=f"{call.title}, part {place + 1}")
            own = own.with_data(item.dataset, item.form)
            names = dict(zip(own.estimator.values.names, item.names(own.estimator.values)))
            if defined.isdisjoint(names.values()):  # The level may lack one of the compared groups.
                continue
            run = invertible(setup_of(item), own, options._replace(null_value=null_of(place)))
        except InputError as error:
            if len(item.rows) == estimator.dataset.n:
                raise
            refusals[str(item.naming(None))] = error
            continue
        # A test may leave out some values, as a regression's leaves out the intercept.
        parts[place] = _Part(run, [str(names[name]) for name in run.names])
    if not parts:
        raise next(iter(refusals.values()), InputError(f"{estimator.form.name} has no value."))
    notes = [f"There is no test for {listing([*refusals])}. {e}" for e in refusals.values()]
    return parts, notes[:1]


class _Together:
    """Several tests as one. Any that enumerates its arrangements does so just once."""

    def __init__(self, call: Call, parts: list[_Part], notes: list[str]) -> None:
        self.call, self.parts, self.notes = call, parts, notes
        self.enumerated: dict[int, np.ndarray] = {}
        self.names = [name for part in parts for name in part.names]
        estimator = call.estimator
        undefined = np.array(estimator.values.names)[np.isnan(estimator.estimate)].tolist()
        order = {name: place for place, name in enumerate(estimator.values.names)}
        self.shown = sorted({*self.names, *undefined}, key=lambda name: order.get(name, -1))

    def run(self) -> TestRun:
        runs = [part.run for part in self.parts]
        route = joined_routes(run.replicator.route for run in runs)
        counts = [run.count or 0 for run in runs]
        return TestRun(
            self.call.runner,
            Replicator(route, self._compute),
            sum(run.width for run in runs),
            self._build,
            self._rebuild,
            max(counts) if all(counts) else None,
            limits=self._limits,
            by_parts=self._build,
        )

    def _compute(self, runner: Runner, start: int, stop: int) -> np.ndarray:
        """Return the parts' rows side by side. All the arrangements of an exact test repeat."""
        found = []
        for place, run in enumerate(part.run for part in self.parts):
            if run.count and place not in self.enumerated:
                self.enumerated[place] = run.replicator(runner, 0, run.count)
            found.append(
                self.enumerated[place][np.arange(start, stop) % run.count]
                if run.count
                else run.replicator(runner, start, stop)
            )
        return np.hstack(found)

    def _finished(self, rows: np.ndarray) -> list[tuple[TestRun, TestResult]]:
        ends = np.cumsum([part.run.width for part in self.parts])[:-1]
        runs = [
            replace(part.run, rows=self.enumerated.get(place, np.ascontiguousarray(own)))
            for place, (part, own) in enumerate(zip(self.parts, np.hsplit(rows, ends)))
        ]
        return [(run, run.build(run.rows, origin=run)) for run in runs]

    def _joined(self, each: list[np.ndarray]) -> np.ndarray:
        """Return the parts' numbers in the order of the whole, with NaN for undefined values."""
        places = {name: place for place, name in enumerate(self.names)}
        padded = np.concatenate([*each, each[0][..., :1] * np.nan], axis=-1)
        return padded[..., [places.get(name, -1) for name in self.shown]].copy()

    def _build(self, rows: np.ndarray, change: Any = None, **run: Any) -> TestResult:
        results = [change(*each) if change else each[1] for each in self._finished(rows)]

        def field(name: str, usual: Callable[[TestResult], Any]) -> np.ndarray | None:
            each = [getattr(result, name) for result in results]
            if all(own is None for own in each):
                return None
            return self._joined([usual(r) if own is None else own for r, own in zip(results, each)])

        def distinct(texts: Any) -> list[str]:
            return list(dict.fromkeys(texts))

        def replicates(name: str) -> np.ndarray:
            each = (np.reshape(getattr(r, name), (r.n_resamples, -1)) for r in results)
            return self._joined([own[np.arange(len(rows)) % len(own)] for own in each])

        inversion = {
            "used": np.ones(len(self.shown), bool),
            "pvalues": self._joined([result.tails.pvalues for result in results]),
            "errors": self._joined([result.tails.errors for result in results]),
        }
        ways = distinct(part.run.how for part in self.parts)
        notes = distinct(note for result in results for note in result.remarks)
        drawn: Any = partial(replicates, "null_distribution")
        lazy = any(result.imposed is not None for result in results)
        fields = self.call.fields(*ways, notes=[*self.notes, *notes])
        fields.update(names=tuple(self.shown), scalar=False)
        return TestResult(
            **fields,
            **run,
            observed=self._joined([result.observed for result in results]),
            replicates=replicates("replicates"),
            imposed=drawn if lazy else None,
            exact=all(result.exact for result in results),
            alternative=" or ".join(distinct(result.alternative for result in results)),
            null="; ".join(distinct(result.null for result in results)[:4]),
            classical=field("classical", lambda result: result.observed * np.nan),
            estimates=field("estimates", lambda result: result.observed),
            nulls=field("nulls", lambda result: result.observed * np.nan),
            inversion=inversion,
            joint=False,
        )

    def _limits(self, run: TestRun, result: TestResult, level: float) -> np.ndarray:
        assert run.rows is not None
        finished = self._finished(run.rows)
        return self._joined([own.confidence_limits(found, level) for own, found in finished])

    def _rebuild(self, i: int, name: str | None) -> Any:
        if name is None and len(self.parts) > 1:
            raise InputError(
                "Each value is tested on resamples of its own. Say which, as in "
                f"resample(0, name={self.names[0]!r})."
            )
        for part in self.parts:
            if name is None or name in part.names:
                own = None if name is None else part.run.names[part.names.index(name)]
                return part.run.resample(i % (part.run.count or i + 1), own)
        raise InputError(f"{name} is undefined on the data, so it has no resamples.")


def of_transformed(call: Call, options: Options, setup: Setup) -> TestRun | None:
    """Test a rising function of each value of one statistic, as an odds ratio is, by that one."""
    estimator: Any = call.estimator
    form = estimator.form
    if form.finish is None or form.parts[1:] or options.null_value is not None:
        return None
    combine = estimator.step.combine
    inner = call.with_data(call.source, form.parts[0])
    names, start = inner.estimator.values.names, inner.estimator.estimate

    def function(rows: np.ndarray) -> np.ndarray:
        return np.asarray(combine(rows[:, None, None]))[:, 0, 0]

    if len(names) != len(estimator.estimate) or not np.isfinite(start).all():
        return None
    # Each value goes from a little beyond the estimate to a little beyond its null value.
    nulls, own = np.nan_to_num(inner.estimator.null_values()), np.eye(len(start), dtype=bool)
    reach = np.abs(start - nulls) + 1e-6 * (np.abs(start) + 1e-100)
    grid = np.minimum(start, nulls) + reach * np.linspace(-0.5, 1.5, 9)[:, None]
    changes = np.diff([function(np.where(own, point, start)) for point in grid], axis=0)
    if not ((changes[:, own] > 0).all() and (changes[:, ~own] == 0).all()):
        return None
    run, renamed = setup(inner, options), dict(zip(names, estimator.values.names))

    def transformed(result: TestResult) -> TestResult:
        places = [names.index(name) for name in result.names]
        shown = tuple(renamed[name] for name in result.names)
        return replace(result, names=shown, estimates=estimator.estimate[places])

    def rebuild(i: int, name: str | None) -> Any:
        return run.resample(i, name and names[estimator.values.names.index(name)])

    return replace(run.then(transformed), rebuild=rebuild, profile=lambda: None, limits=None)
