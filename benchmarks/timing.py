"""Timing a call beside its peers, and printing the table."""

import math
import time
import warnings
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass, replace

from .agreement import agrees

RESAMPLES = 9999
LONG = 10


def once(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def timed(call, budget=1.0, warm=False):
    """Return the least time of the warm calls that fit in `budget` seconds, and their value."""
    if not warm:
        call()
    times = []
    while sum(times) < budget and len(times) < 300:
        start = time.perf_counter()
        value = call()
        times.append(time.perf_counter() - start)
    return min(times), value


def best_time(call, budget=1.0):
    return timed(call, budget)[0]


@dataclass(frozen=True)
class Peer:
    """`call(count)` does the job with `count` resamples, or whatever else its time grows with.

    A job's goal holds against every peer that has no `goal` of its own.
    """

    name: str
    call: Callable[[int], object]
    full: int = RESAMPLES
    least: int = 10
    goal: float | None = None
    agrees: Callable[[object, object, int], bool] = agrees

    def with_goal(self, goal):
        return replace(self, goal=goal)

    def as_floor(self):
        """A floor is code that we wrote with the engine's own shortcut. We must not lose to it."""
        return replace(self, name=f"floor: {self.name}", goal=1)

    def measure(self, budget=1.0):
        """Return the time of the full job, and the answer and count of the largest run.

        A long job's time is drawn out along the line through a small run and a larger one, which
        keeps the peer's fixed costs from being multiplied.
        """
        least = count = min(self.least, self.full)
        with warnings.catch_warnings(action="ignore"):
            share = 1 / 20 if least < self.full else 1
            first, answer = timed(lambda: self.call(least), budget * share)
            seconds = first
            while count < self.full and seconds - first < max(budget / 3, first / 2):
                count = min(self.full, 3 * count)
                seconds, answer = timed(lambda c=count: self.call(c), budget / 100, warm=True)
            if count > least:
                seconds = min(seconds, timed(lambda: self.call(count), budget / 2, warm=True)[0])
        if count < self.full:
            seconds += (seconds - first) / (count - least) * (self.full - count)
        return seconds, answer, count

    def seconds(self, budget=1.0):
        return self.measure(budget)[0]


@contextmanager
def attempt(*cells):
    """Print a failure, such as a peer that is not installed, as a row, and go on."""
    try:
        yield
    except (KeyboardInterrupt, GeneratorExit):
        raise
    except BaseException as error:  # A panic in a Rust peer is not an Exception.
        print_row(*cells, f"failed: {type(error).__name__}: {error}".splitlines()[0][:150])


def in_turns(call, peers, budget, rounds, warm=False):
    """Return our least time and, for each peer, its least time and whether it gives our answer.

    Taking turns gives all sides the same share of the machine's slow spells. Rounds stop after
    `LONG` seconds, whoever is ahead. A peer that fails has its error in place of its figures.
    """
    mine, theirs, start = math.inf, dict.fromkeys(peers, (math.inf, None)), time.perf_counter()
    for turn in range(rounds):
        seconds, answer = timed(call, budget, warm or turn > 0)
        mine = min(mine, seconds)
        for peer in [peer for peer in peers if isinstance(theirs[peer], tuple)]:
            try:
                seconds, found, count = peer.measure(budget)
                theirs[peer] = min(theirs[peer][0], seconds), peer.agrees(answer, found, count)
            except KeyboardInterrupt:
                raise
            except BaseException as error:  # A panic in a Rust peer is not an Exception.
                theirs[peer] = error
        if time.perf_counter() - start > LONG:
            break
    return mine, theirs


def duration(seconds):
    unit, factor = ("s", 1) if seconds >= 1 else ("ms", 1e3)
    return f"{figure(seconds * factor)} {unit}"


def figure(value):
    return f"{float(f'{value:.3g}'):,g}" if value < 1e5 else f"{float(f'{value:.3g}'):,.0f}"


def print_header(*names):
    print_row(*names)
    print_row(*["---"] * len(names))


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
