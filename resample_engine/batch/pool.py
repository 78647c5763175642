"""Sharing the workers: small calls go whole to one worker, and each large one uses them all."""

from __future__ import annotations

import contextlib
import gc
import math
import pickle
import shutil
from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..contract.forms import Moments, Quantile, Sums
from ..contract.models import Linear
from ..data.partitions import is_stored
from ..data.reading import is_samples
from ..errors import InputError, RunError
from ..results.base import Result
from ..scheduler import Runner, clients
from ..scheduler.checkpoint import OtherJob
from ..scheduler.local import available_cores
from .job import signature_of
from .pieces import JobPiece

SHORT, LONG = 0.05, 60.0
"""Seconds. A call shorter than the one is never split, and one longer than the other always is."""
SHARES = 4
"""In between, a call goes whole if each worker would get at least this many of its size."""

MANY = 100

Outcome = Result | Exception


@dataclass(frozen=True)
class Pool:
    """Where a batch runs."""

    workers: int | None
    client: Any
    progress: bool | None

    @classmethod
    @contextlib.contextmanager
    def open(cls, workers: int | None, client: Any, progress: bool | None) -> Iterator[Pool]:
        """A pool with one connection for all its jobs."""
        with contextlib.ExitStack() as stack:
            if isinstance(client, str):
                from ..scheduler.cluster import connect

                stack.callback((client := connect(client)).close)
            yield cls(workers, client, progress)

    def run(
        self, pieces: list[JobPiece], checkpoint: Callable[[JobPiece], Any]
    ) -> Generator[tuple[JobPiece, Outcome]]:
        """Each piece with its outcome. A large one keeps its progress in `checkpoint(piece)`."""
        seconds = {piece: _seconds(piece) for piece in pieces}
        share = sum(s for s in seconds.values() if s < LONG) / (SHARES * self._cores())
        small = [piece for piece in pieces if seconds[piece] < min(max(SHORT, share), LONG)]
        left = dict.fromkeys(pieces)
        with Runner(**vars(self)) as runner, _old_objects_set_aside(len(small) > MANY):
            for holds_gil in False, True:
                group = [piece for piece in small if _is_compiled(piece) != holds_gil]
                outcomes = runner.map("batch", _whole, group, holds_gil=holds_gil, unit="jobs")
                try:
                    for piece, outcome in zip(group, outcomes):
                        del left[piece]
                        yield piece, outcome.error if isinstance(outcome, _Failure) else outcome
                except (InputError, RunError):
                    # One job cannot be sent, or kills its worker. Run alone, it fails alone.
                    self._check_alive(runner)
            for piece in left:
                outcome = _attempt(piece, **vars(self), checkpoint=checkpoint(piece))
                if isinstance(outcome, OtherJob) and "checkpoint" not in piece.options:
                    # The job has changed since it was cut short, so it starts again.
                    shutil.rmtree(outcome.folder, ignore_errors=True)
                    outcome = _attempt(piece, **vars(self), checkpoint=checkpoint(piece))
                if type(outcome) is RunError:
                    self._check_alive(runner)
                yield piece, outcome

    def _cores(self) -> int:
        client = self.client or (clients.active_client() if self.workers is None else None)
        if client is None or clients.inside_dask_task():
            return self.workers or available_cores()
        return max(1, sum(client.nthreads().values()))

    def _check_alive(self, runner: Runner) -> None:
        """Raise if the cluster itself is lost, so that not every job waits for it in turn."""
        list(runner.map("batch", int, [0], unit="jobs"))


@contextlib.contextmanager
def _old_objects_set_aside(wanted: bool) -> Iterator[None]:
    """Many results set off full garbage collections, which need not search every library too."""
    ours = wanted and not gc.get_freeze_count()
    if ours:
        gc.freeze()
    try:
        yield
    finally:
        if ours:
            gc.unfreeze()


def _attempt(piece: JobPiece, **where: Any) -> Outcome:
    try:
        result = piece.run(**where)
        result._columns()  # intervals are work too, and the result keeps them
    except Exception as error:
        return error
    return result


def _whole(piece: JobPiece) -> Result | _Failure:
    outcome = _attempt(piece)
    return _Failure(outcome) if isinstance(outcome, Exception) else outcome


@dataclass(frozen=True)
class _Failure:
    """An exception that keeps its causes and tracebacks on the way back from another process."""

    error: Any

    def __reduce__(self) -> tuple[Any, ...]:
        from ..scheduler.shipping import execute

        def fail() -> None:
            raise self.error

        return _arrived, (execute(lambda: fail, pickle.dumps(()), "a job"),)


def _arrived(packed: bytes) -> _Failure:
    from ..scheduler.shipping import unpack_outcome

    return _Failure(unpack_outcome(packed, "a job").error)


def _statistics(piece: JobPiece) -> list[Any]:
    given = piece.args[1]
    if isinstance(given, Mapping):
        return list(given.values())
    return list(given) if isinstance(given, list | tuple) else [given]


def _is_compiled(piece: JobPiece) -> bool:
    """Whether the work is done by kernels, and not by Python for each replicate."""
    return not any(map(callable, piece.args[2:])) and all(
        isinstance(statistic, Sums | Moments | Quantile | Linear | str)
        or statistic is np.mean
        or statistic is np.median
        for statistic in _statistics(piece)
    )


def _seconds(piece: JobPiece) -> float:
    """A rough guess of the time on one core. It decides where a call runs, never what it gives."""
    data, parameters = piece.args[0], signature_of(piece.call).parameters
    if is_stored(data):
        return math.inf
    try:
        samples = data if is_samples(data) else [data]
        rows = 1000 if callable(data) else sum(map(len, samples))
        if "n_resamples" in parameters:
            count = int(piece.options.get("n_resamples", parameters["n_resamples"].default))
        elif "repeats" in parameters:  # a fit costs as much as some hundred replicates
            count = 1000 * int(piece.options.get("repeats", 1)) * len(_statistics(piece))
        else:
            count = 10 if _is_compiled(piece) else rows
        return count * (1e-9 * rows if _is_compiled(piece) else 2e-8 * rows + 5e-5)
    except (TypeError, ValueError, OverflowError):  # the call itself says what is wrong
        return 0.0
