"""Timing a call beside its peers, and printing the table."""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass

RESAMPLES = 9999


def once(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def best_time(call, budget=1.0):
    """The fastest of the warm calls that fit in `budget` seconds. A long call runs only twice."""
    call()
    times = []
    while sum(times) < budget and len(times) < 300:
        times.append(once(call))
    return min(times)


@dataclass(frozen=True)
class Peer:
    """`call(count)` does the job with `count` resamples, or whatever else its time grows with."""

    name: str
    call: Callable[[int], object]
    full: int = RESAMPLES
    least: int = 10

    def seconds(self, budget=1.0):
        """The time of the full job. If that is long, it is drawn out from two smaller ones.

        The line through the two keeps the peer's fixed costs from being multiplied.
        """
        with warnings.catch_warnings(action="ignore"):
            count = min(self.least, self.full)
            first = best_time(lambda: self.call(count), budget / (1 if count == self.full else 20))
            before = now = count, first
            while count < self.full and now[1] - first < budget / 2:
                count = min(self.full, 4 * count)
                before, now = now, (count, best_time(lambda c=count: self.call(c), budget / 2))
        if count == self.full:
            return now[1]
        return now[1] + (now[1] - before[1]) / (now[0] - before[0]) * (self.full - count)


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
