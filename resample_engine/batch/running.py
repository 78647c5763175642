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
from ..scheduler.local import available_cores
from . import reuse
from .folder import Folder
from .job import Job
from .jobfile import read_jobs
from .outcomes import Batch
from .pieces import JobPiece, Key, pieces_of, seed_of
from .pool import Pool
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
    Runner(workers=workers, client=client, progress=progress)  # checks them
    if isinstance(jobs, str | os.PathLike):
        jobs, stated = read_jobs(jobs)
        seed = stated if seed is None else seed
    _check_jobs(jobs)
    with contextlib.ExitStack() as stack:
        folder = None if out is None else stack.enter_context(Folder.open(out))
        last = folder and folder.last_seed()
        seed = check_seed(last if seed is None else seed)
        pool = stack.enter_context(Pool.open(workers, client, progress))
        planned = _plan(jobs, seed)
        if folder is not None:
            return _run_into(folder, jobs, planned, seed, pool, plots)
        pieces = [piece for piece in planned.values() if isinstance(piece, JobPiece)]
        done = {piece.key: outcome for piece, outcome in pool.run(pieces, lambda _: None)}
        return Batch(planned | done, seed=seed, reused=[])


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
            planned |= {piece.key: piece for piece in pieces_of(name, job, files.data(job), own)}
        except Exception as error:
            planned[Key(name)] = error
    for key in planned:
        if key.by is not None and str(key) in jobs:
            raise InputError(f"The job {str(key)!r} has the name of a level of {key.job!r}.")
    return planned


def _run_into(
    folder: Folder,
    jobs: Mapping[str, Job],
    planned: dict[Key, Any],
    seed: int,
    pool: Pool,
    plots: bool,
) -> Batch:
    folder.write_manifest(seed, None)
    outcomes, digests, reused = dict(planned), {}, []
    where = vars(pool) | {"progress": False}
    for key, piece in planned.items():
        if isinstance(piece, JobPiece):
            try:
                digests[key] = reuse.digest(piece, jobs[key.job])
            except Exception as error:
                outcomes[key] = error
                continue
            saved = folder.find(piece, digests[key])
            if saved is not None and reuse.is_reproduced(saved, piece, jobs[key.job], **where):
                outcomes[key] = saved
                reused.append(str(key))
    pieces = [piece for piece in outcomes.values() if isinstance(piece, JobPiece)]
    done = pool.run(pieces, lambda piece: folder.checkpoint(piece, digests[piece.key]))
    with contextlib.closing(done):
        for piece, outcome in done:
            if isinstance(outcome, Result):
                folder.save(piece.key, outcome, digests[piece.key])
            outcomes[piece.key] = outcome
    batch = Batch(outcomes, seed=seed, reused=reused)
    results = {key: outcome for key, outcome in outcomes.items() if isinstance(outcome, Result)}
    folder.write_table(batch.to_frame())
    if plots:
        with Runner(workers=pool.workers or available_cores(), progress=pool.progress) as runner:
            folder.draw(results, runner)
    folder.write_manifest(seed, outcomes)
    unfinished = {piece.options["seed"] for piece in pieces if piece.key not in results}
    folder.remove_checkpoints({result.seed for result in results.values()} - unfinished)
    return batch
