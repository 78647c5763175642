"""The one loop that feeds a backend with tasks and puts their values back in order."""

from __future__ import annotations

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any, Protocol

from .pace import Pace
from .task import Outcome

POLL_SECONDS = 0.1
BACKLOG = 16  # finished tasks per worker that may wait behind a slow one

Finished = tuple[int, int, Outcome]


@dataclass(frozen=True)
class Capacity:
    """How many tasks a backend runs at once and accepts at once, and how long they should last."""

    workers: int
    in_flight: int
    shortest: float
    longest: float


class Backend(Protocol):
    """Somewhere to run the tasks of one plan."""

    def capacity(self, pace: Pace) -> Capacity:
        """What it can take now. This may change from one call to the next."""

    def submit(self, start: int, stop: int) -> None:
        """Start the task for these units."""

    def wait(self, timeout: float) -> Finished | None:
        """A finished task, if one comes in time. Raises if the backend itself has failed."""

    def close(self) -> None:
        """Cancel what is left and release everything."""


def drive(backend: Backend, pace: Pace, advance: Callable[[int], None]) -> Generator[Any]:
    """Each task's value, in order. `advance` hears of finished units, and of 0 while waiting.

    Exceptions keep their place in the order too, so the one raised is that of the first unit to
    fail, whichever worker met its own first.
    """
    position, in_flight, failed = pace.position, 0, False
    backlog: dict[int, Finished] = {}
    try:
        while position < pace.stop:
            room = backend.capacity(pace)
            if not failed and len(backlog) < BACKLOG * room.workers:
                while pace.units_left and in_flight < room.in_flight:
                    backend.submit(*pace.take(room.workers, room.shortest, room.longest))
                    in_flight += 1
            if position in backlog:
                _, position, outcome = backlog.pop(position)
                if outcome.error is not None:
                    raise outcome.error
                yield outcome.value
            elif (finished := backend.wait(POLL_SECONDS)) is None:
                advance(0)
            else:
                start, stop, outcome = backlog[finished[0]] = finished
                in_flight -= 1
                if outcome.error is None:
                    pace.record(stop - start, outcome)
                    advance(stop - start)
                else:
                    failed = True
    finally:
        backend.close()
