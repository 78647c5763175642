"""`run`: from jobs to a `Batch`."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..errors import InputError
from ..results.base import Result
from ..scheduler import Runner, check_seed
from ..scheduler.local import n_cores
from . import reuse
from .calls import Key, PlannedCall, calls_of, seed_of
from .folder import Folder
from .job import Job
from .jobfile import read_jobs
from .outcomes import Batch
from .sharing import Outcome, run_calls
from .sources import Files


def run(
    jobs: Mapping[str, Job] | str | os.PathLike[str],
    *,
    seed: int | np.random.Generator | None = None,
    out: str | os.PathLike[str] | None = None,
    plots: bool = True,
    workers: int | None = None,
    client: Any = None,
    progress: bool | None = None,
) -> Batch:
    """Run many jobs on one pool of workers. One that fails stops no other.

    Parameters
    ----------
    jobs
        A `Job` for each name, or the path of a job file.
    seed
        Each job's seed follows from this and the job's name, and a level's from that and its
        label. By default it is the job file's, or else that of the last run in `out`, or else new.
    out
        A folder for the results, their plots, one table, and the seeds and versions. Whatever is
        finished there, and unchanged, is not run again.
    plots
        Whether `out` gets plots.
    workers, client, progress
        As for `bootstrap`.

    Raises
    ------
    InputError
        Before any work starts, with every fault of a job file.

    Examples
    --------
    >>> import resample_engine as rs
    >>> jobs = {name: rs.Job(rs.bootstrap, [1, 2, 6], name) for name in ("mean", "median")}
    >>> rs.run(jobs, seed=1).to_frame()[["job", "estimate"]]
          job  estimate
    0    mean       3.0
    1  median       2.0
    """
    runner = Runner(workers=workers, client=client, progress=progress)
    if isinstance(jobs, str | os.PathLike):
        jobs, stated = read_jobs(jobs)
        seed = stated if seed is None else seed
    _check_jobs(jobs)
    with contextlib.ExitStack() as stack:
        folder = None if out is None else stack.enter_context(Folder.open(out))
        last = folder and folder.last_seed()
        seed = check_seed(last if seed is None else seed)
        stack.enter_context(runner).options()  # A scheduler that cannot be reached fails here.
        outcomes = _plan(jobs, seed)
        if folder is None:
            calls = [call for call in outcomes.values() if isinstance(call, PlannedCall)]
            run_calls(calls, runner, lambda c, done: outcomes.update({c.key: done}), lambda _: None)
            return Batch(outcomes, seed=seed, reused=[])
        batch = _run_into(folder, jobs, outcomes, seed, runner)
        if plots:
            with Runner(workers=n_cores(workers), progress=progress) as here:
                folder.draw([k for k, v in outcomes.items() if isinstance(v, Result)], here)
        folder.write_manifest(seed, outcomes)
        return batch


def _check_jobs(jobs: object) -> None:
    if not isinstance(jobs, Mapping):
        raise InputError("jobs must be a dict from name to rs.Job, or the path of a job file.")
    for name, job in jobs.items():
        if not isinstance(name, str) or not isinstance(job, Job):
            raise InputError(
                f"Each job needs a name in text and an rs.Job, not {name!r} and a "
                f"{type(job).__name__}."
            )


def _plan(jobs: Mapping[str, Job], seed: int) -> dict[Key, Any]:
    """In order, each call to be made, or the reason why a job has none."""
    files = Files((job, None) for job in jobs.values())
    planned: dict[Key, Any] = {}
    for name, job in jobs.items():
        try:
            own = job.options.get("seed")
            own = seed_of(seed, name) if own is None else check_seed(own)
            planned |= {call.key: call for call in calls_of(name, job, files.data(job), own)}
        except Exception as error:
            planned[Key(name)] = error
    for key in planned:
        if key.by and str(key) in jobs:
            raise InputError(f"The job {str(key)!r} has the name of a level of {key.job!r}.")
    return planned


def _run_into(
    folder: Folder, jobs: Mapping[str, Job], outcomes: dict[Key, Any], seed: int, runner: Runner
) -> Batch:
    """Replace each call in `outcomes` by its outcome, read from `folder` or saved there."""
    folder.write_manifest(seed, None)
    digests, reused = {}, []
    where = runner.options() | {"progress": False}
    for key, call in outcomes.items():
        if isinstance(call, PlannedCall):
            try:
                digests[key] = reuse.digest(call, jobs[key.job])
            except Exception as error:
                outcomes[key] = error
                continue
            saved = folder.find(call, digests[key])
            if saved is not None and reuse.is_reproduced(saved, call, jobs[key.job], **where):
                outcomes[key] = saved
                reused.append(str(key))

    def finish(call: PlannedCall, outcome: Outcome) -> None:
        outcomes[call.key] = outcome
        if isinstance(outcome, Result):
            folder.save(call.key, outcome, digests[call.key])

    calls = [call for call in outcomes.values() if isinstance(call, PlannedCall)]
    run_calls(calls, runner, finish, lambda call: folder.checkpoint(call, digests[call.key]))
    batch = Batch(outcomes, seed=seed, reused=reused)
    folder.write_table(batch.to_frame())
    finished = {outcome.seed for outcome in outcomes.values() if isinstance(outcome, Result)}
    failed = {c.options["seed"] for c in calls if not isinstance(outcomes[c.key], Result)}
    folder.remove_checkpoints(finished - failed)
    return batch
