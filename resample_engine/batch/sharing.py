"""Shares the workers: short calls go whole to one worker, and each long one uses them all.

A call is first started on one worker, with a time limit. The scheduler times it as it times any
call, and stops it at once if it would take longer.
"""

from __future__ import annotations

import contextlib
import functools
import shutil
from collections.abc import Callable
from operator import length_hint
from pathlib import Path
from typing import Any

from ..contract.forms import Moments, Quantile, Sums
from ..contract.models import Linear
from ..data.partitions import is_stored
from ..data.reading import is_samples
from ..errors import InputError, RunError
from ..results.base import Result
from ..scheduler import Runner
from ..scheduler.checkpoint import OtherJob
from ..scheduler.task import TooLong, time_limit
from .calls import PlannedCall

FEW_CALLS = 8  # So few calls just take turns.
MANY_ROWS = 10**6  # So many rows are not sent to one worker on trial.
MIN_SECONDS, TRIAL_SECONDS, MAX_SECONDS = 0.05, 1.0, 60.0
"""The first time limit is from MIN_SECONDS to TRIAL_SECONDS, and the second at most MAX_SECONDS."""
SHARES = 4  # A call goes whole if each worker would get at least this many of its size.

Outcome = Result | Exception


def run_calls(
    calls: list[PlannedCall],
    runner: Runner,
    finish: Callable[[PlannedCall, Outcome], None],
    checkpoint: Callable[[PlannedCall], Path | None],
) -> None:
    """Pass each call and its outcome to `finish`. A long one is kept in `checkpoint(call)`."""
    left = dict.fromkeys(calls, 0.0)  # the seconds that each is expected to take

    def run_whole(group: list[PlannedCall], limit: float) -> None:
        waiting = iter(group)

        def receive(outcome: Outcome | float) -> None:
            if isinstance(outcome, float):
                left[next(waiting)] = outcome
            else:
                del left[call := next(waiting)]
                finish(call, outcome)

        try:
            whole = functools.partial(_within, limit)
            gil = any(map(_may_hold_gil, group))
            list(runner.map("batch", whole, group, holds_gil=gil, unit="jobs", on_output=receive))
        except (InputError, RunError):
            # One job cannot be sent, or kills its worker. Run alone, it fails alone.
            _check_alive(runner)

    if len(calls) > FEW_CALLS:
        shares = SHARES * runner.n_threads()
        limit = min(TRIAL_SECONDS, MIN_SECONDS * max(1, len(calls) / shares))
        run_whole([call for call in calls if _is_small(call.args[0])], limit)
        limit = min(MAX_SECONDS, sum(s for s in left.values() if s < MAX_SECONDS) / shares)
        run_whole([call for call, seconds in left.items() if 0 < seconds < limit], limit)
    for call in left:
        outcome = _attempt(call, **runner.options(), checkpoint=checkpoint(call))
        if isinstance(outcome, OtherJob) and "checkpoint" not in call.options:
            # The job has changed since it was cut short, so it starts again.
            with contextlib.suppress(OSError):
                shutil.rmtree(outcome.folder)
            outcome = _attempt(call, **runner.options(), checkpoint=checkpoint(call))
        if type(outcome) is RunError:
            _check_alive(runner)
        finish(call, outcome)


def _may_hold_gil(call: PlannedCall) -> bool:
    """Kernels do not, and sending their results from a process would cost more than it saves."""
    return not all(isinstance(a, Sums | Moments | Quantile | Linear | str) for a in call.args[1:])


def _is_small(data: Any) -> bool:
    samples = data if is_samples(data) else [data]
    return not is_stored(data) and sum(map(length_hint, samples)) < MANY_ROWS


def _check_alive(runner: Runner) -> None:
    """Raise if the cluster itself is lost, so that not every job waits for it in turn."""
    list(runner.map("batch", int, [0], unit="jobs"))


def _within(limit: float, call: PlannedCall) -> Outcome | float:
    """Return the call's outcome, or the seconds that it needs if those are over the limit."""
    try:
        with time_limit(limit):
            return _attempt(call)
    except TooLong as stopped:
        return float(stopped.seconds)


def _attempt(call: PlannedCall, **where: Any) -> Outcome:
    try:
        result = call.run(**where)
        result._columns()  # Intervals are work too, and the result keeps them.
    except Exception as error:
        return error
    return result
