"""A route computes a range of replicates. These are the pieces that all routes are made of."""

from __future__ import annotations

from bisect import bisect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Protocol

import numpy as np

from ..data.table import Draw
from ..draws.units import Units
from ..errors import InputError, ReplicateError
from ..scheduler import Plan, Runner, check_cancelled
from .evaluator import Evaluator, Pending

Route = Callable[[Runner, int, int], np.ndarray]
"""`route(runner, start, stop)` gives a row for each replicate: k values, then any k errors."""

Compute = Callable[[int, int], np.ndarray]

TILE = 2**19
"""How many numbers a tile holds: enough that threads spend little time waiting for the GIL."""


FIRST_TILE = 128
"""So many replicates make the first tile of built resamples, for the sake of short runs."""


class Draws(Protocol):
    """The resamples of a run, any of which can be made on its own."""

    def draw(self, i: int) -> Draw: ...


class WeightDraws(Draws, Protocol):
    """Draws that weight the units: `Weights`, `Runs` and `Deletions`."""

    @property
    def units(self) -> Units: ...

    def tile(self, start: int, stop: int) -> np.ndarray:
        """Replicates × units."""


class ColumnDraws(Draws, Protocol):
    """Draws that change columns, such as `Flip`, `Relabel` and `Shuffle`."""

    @property
    def has_tiles(self) -> bool: ...

    def tile(self, start: int, stop: int) -> Draw: ...


def along(plan: Plan) -> Route:
    return lambda runner, start, stop: runner.advance(plan, start, stop)


def tile_size(cells: int, most: int = 256, room: int = TILE) -> int:
    """How many replicates of `cells` numbers make a tile. It depends on the data alone."""
    fitting = room // (cells or 1) or 1
    return min(most, 1 << (fitting.bit_length() - 1))


def spans(start: int, stop: int, size: int) -> Iterator[tuple[int, int]]:
    """The range in pieces, cut at the multiples of `size`."""
    for first in range(start // size * size, stop, size):
        check_cancelled()
        yield max(first, start), min(first + size, stop)


def joined(pieces: list[np.ndarray]) -> np.ndarray:
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)


def in_tiles(name: str, compute: Compute, size: int, seconds: float | None) -> Plan:
    """A plan that always computes whole tiles, since BLAS's bits depend on the shapes."""
    return Plan(name, partial(_whole_tiles, name, compute, size), size, seconds, holds_gil=True)


def _whole_tiles(name: str, compute: Compute, size: int, start: int, stop: int) -> np.ndarray:
    pieces = []
    for low, high in spans(start, stop, size):
        first = low // size * size
        with blaming(name, low, high), np.errstate(all="ignore"):
            pieces.append(compute(first, first + size)[low - first : high - first])
    return joined(pieces)


class blaming:
    """A context that says in which replicates a plugin's exception arose."""

    def __init__(self, name: str, start: int, stop: int, unit: str = "replicate") -> None:
        self._place = name, start, stop, unit

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Exception) and not isinstance(error, ReplicateError | MemoryError):
            name, start, stop, unit = self._place
            which = f"{unit} {start}" if stop == start + 1 else f"{unit}s {start} to {stop - 1}"
            raise ReplicateError(
                f"In {which} of the {name}: {type(error).__name__}: {error}"
            ) from error


def one_by_one(name: str, replicate: Callable[[int], np.ndarray]) -> Plan:
    """A plan that calls `replicate(i)`, which may run a user's Python."""
    return Plan(name, partial(_each, name, replicate), holds_gil=True)


def _each(name: str, replicate: Callable[[int], np.ndarray], start: int, stop: int) -> np.ndarray:
    rows = []
    for i, _ in spans(start, stop, 1):
        with blaming(name, i, i + 1):
            rows.append(replicate(i))
    return np.array(rows)


def plainly(evaluator: Evaluator, draws: Draws, errors: bool) -> Callable[[int], np.ndarray]:
    """The plain computation of replicate i: build the resample, and evaluate it."""
    return lambda i: evaluator.plain(draws.draw(i), i, errors)


def in_turn(name: str, evaluator: Evaluator, draws: Draws, errors: bool) -> Plan:
    """The plan of the plain computation. It builds a few resamples, and then evaluates them.

    Python runs up to three times as fast when the same code runs again at once, from the cache.
    """

    def values(start: int, stop: int) -> np.ndarray:
        drawn = [draws.draw(i) for i in range(start, stop)]
        return finished([evaluator.ready(d, i, errors) for i, d in enumerate(drawn, start)])

    size = tile_size(evaluator.cells, 32, 2**17)
    return in_batches(name, values, plainly(evaluator, draws, errors), size)


def finished(pending: list[Pending]) -> np.ndarray:
    rows = []
    for call in pending:
        check_cancelled()
        rows.append(call())
    return np.array(rows)


def by_tiles(
    name: str,
    evaluator: Evaluator,
    draws: Draws,
    values: Compute,
    errors: bool,
    cuts: Sequence[int] = (),
    uneven: bool = False,
) -> Plan:
    """A plan of `values` for tiles of draws. No tile spans a cut.

    Resamples of `uneven` sizes get larger tiles, in which more of them have one size.
    """
    size = tile_size(evaluator.cells, 1024, TILE if uneven else 2**16)
    one = plainly(evaluator, draws, errors)
    # A function that is called on each resample may be slow, so its tasks must be free to be short.
    if not evaluator.vectorised:
        return in_batches(name, values, one, size, cuts)
    if getattr(draws, "count", None) is None:  # The run may end, and be extended, within a tile.
        cuts = [min(size, FIRST_TILE)]
        values = partial(_whole_tile, values, cuts[0], size)
    return replace(in_batches(name, values, one, size, cuts), grain=size)


def _whole_tile(values: Compute, short: int, size: int, start: int, stop: int) -> np.ndarray:
    """Part of one tile, as BLAS's bits depend on the shapes. The first is `short`."""
    first = max(start // size * size, short * (start >= short))
    end = short if start < short else (start // size + 1) * size
    return values(first, end)[start - first : stop - first]


def in_batches(
    name: str,
    values: Compute,
    one: Callable[[int], np.ndarray],
    size: int,
    cuts: Sequence[int] = (),
) -> Plan:
    """A plan of `values` for up to `size` replicates. If that raises, `one` finds which did."""

    def compute(start: int, stop: int) -> np.ndarray:
        inner = cuts[bisect(cuts, start) : bisect(cuts, stop - 1)]
        pieces = []
        tiles = (span for a, b in pairwise([start, *inner, stop]) for span in spans(a, b, size))
        for low, high in tiles:
            try:
                with blaming(name, low, high):
                    pieces.append(values(low, high))
            except ReplicateError:
                if high > low + 1:
                    _each(name, one, low, high)
                raise
        return joined(pieces)

    return Plan(name, compute, holds_gil=True)


def with_second_look(
    name: str,
    fast: Route,
    plain: Callable[[], Callable[[int], np.ndarray]],
    width: int | None = None,
) -> Route:
    """`fast`, except that replicates that it left all NaN are computed again by `plain()`.

    With `width`, that holds for the first `width` columns, and the others stand.
    """

    def route(runner: Runner, start: int, stop: int) -> np.ndarray:
        out = fast(runner, start, stop)
        again = np.isnan(out[:, 0]).nonzero()[0]
        if len(again):
            again = again[np.isnan(out[again, :width]).all(axis=1)]
        if not len(again):
            return out
        try:
            replicate = plain()
        except InputError:  # The rows do not fit in memory, so these count as failed.
            return out
        plan = one_by_one(
            f"{name}, from rows, {start} to {stop}", lambda j: replicate(start + int(again[j]))
        )
        out = out if out.flags.writeable else out.copy()
        out[again, :width] = runner.collect(plan, 0, len(again))
        return out

    return route
