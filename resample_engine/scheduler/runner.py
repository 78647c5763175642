"""`Runner`, through which one public call has its plans computed."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Generator, Iterable, Iterator
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..compat import inside_dask_task
from ..errors import InputError, RunError, check_count
from . import clients
from .blas import OneThread
from .local import INLINE_SECONDS, LocalRun, call_workers, n_cores
from .plan import ItemPlan, Plan
from .progress import Progress
from .ranges import Collector
from .task import apply_to_each, call, inside_task

if TYPE_CHECKING:
    from .checkpoint import Checkpoint
    from .chunks import Record


class Runner:
    """Runs the plans of one call, inside a ``with`` block that holds BLAS to one thread.

    Made inside one of our own tasks, it runs everything inline and shows nothing.

    Parameters
    ----------
    workers
        Cores to use on this machine; by default all that the process may use.
    client
        A ``distributed.Client`` or a scheduler's address. Without one, an active Client is used
        unless `workers` is given.
    progress
        Whether to show a bar. By default one appears after a second, on a terminal or in a
        notebook.
    checkpoint
        A folder in which to keep what is computed after `begin`.
    """

    def __init__(
        self,
        *,
        workers: int | None = None,
        client: Any = None,
        progress: bool | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> None:
        if workers is not None:
            workers = check_count("workers", workers)
        if client is not None:
            clients.check_client(client)
        if progress is not None and not isinstance(progress, bool | np.bool_):
            raise InputError(f"progress={progress!r} must be True, False or None.")
        if checkpoint is not None and not (
            isinstance(checkpoint, str | os.PathLike) and checkpoint
        ):
            raise InputError(f"checkpoint={checkpoint!r} must be the path of a folder.")
        self._workers = workers
        self._client = client
        self._progress = progress if progress is None else bool(progress)
        self._folder = checkpoint
        self._client_is_optional = False
        self._connection: Any = None
        self._checkpoint: Checkpoint | None = None
        self._limits: list[tuple[OneThread, int | None]] = []
        self._held = contextlib.ExitStack()  # The outermost block closes these as it ends.
        self._horizon: int | None = None
        self._ahead: dict[str, tuple[Generator[Any], list[np.ndarray]]] = {}

    def __enter__(self) -> Runner:
        limit = OneThread()
        limit.__enter__()
        self._limits.append((limit, call_workers.get()))
        call_workers.set(self._workers)
        return self

    def __exit__(self, *exception: object) -> None:
        limit, outer = self._limits.pop()
        call_workers.set(outer)
        with contextlib.ExitStack() as stack:
            stack.push(limit)
            if not self._limits:
                if self._connection is not None:
                    stack.callback(self._connection.close)
                self._connection = self._checkpoint = None
                self._held.close()

    def __reduce__(self) -> tuple[Any, ...]:
        # A result keeps its runner, and may be pickled; a client or a lock cannot go with it.
        return functools.partial(Runner, workers=self._workers, progress=self._progress), ()

    def again(self) -> Runner:
        """A runner for later work: no checkpoint, and this machine if the cluster has gone."""
        runner = Runner(workers=self._workers, progress=self._progress)
        runner._client, runner._client_is_optional = self._client, True
        return runner

    def options(self) -> dict[str, Any]:
        """Return the options with which another call shares this runner's workers."""
        return {"workers": self._workers, "client": self._connect(), "progress": self._progress}

    def n_threads(self) -> int:
        """Return how many tasks can run at once."""
        if (client := self._connect()) is None or inside_dask_task():
            return n_cores(self._workers)
        return max(1, sum(client.nthreads().values()))

    def begin(self, seed: int | np.random.Generator | None, job: Callable[[], object]) -> int:
        """The run's seed as an int. With a checkpoint, also lock it and check that it is `job()`'s.

        `job` returns a dict of named parts, such as data, plugin and options. A checkpoint of a
        run that drew its own seed gives that seed again.
        """
        number = check_seed(seed)
        if self._folder is None:
            return number
        from ..hashing import fingerprint
        from .checkpoint import Checkpoint

        parts = fingerprint(job())
        if self._checkpoint is None:
            folder = Path(self._folder).expanduser().absolute()
            self._checkpoint = self._held.enter_context(Checkpoint.open(folder))
        return self._checkpoint.claim(parts, number, seed_given=seed is not None)

    def check_estimate(self, compute: Callable[[], np.ndarray]) -> None:
        """With a checkpoint, store the estimate, or check it against the one that is stored."""
        if self._checkpoint is not None:
            self._checkpoint.check_estimate(compute)

    @property
    def notes(self) -> list[str]:
        """What a result should say about the work that a checkpoint held."""
        return [] if self._checkpoint is None else self._checkpoint.notes

    def on_own_cluster(self) -> contextlib.AbstractContextManager[object]:
        """Return a context in which Dask collections are computed by this runner's client."""
        client = self._connect()
        if client is None or client is clients.active_client():
            return contextlib.nullcontext()
        return client.as_current()

    def stream(self, plan: Plan, start: int, stop: int) -> Generator[np.ndarray]:
        """Units `start` to `stop` in consecutive chunks. Closing it early cancels the rest."""
        return self._track(self._chunks(plan, start, stop))

    def collect(self, plan: Plan, start: int, stop: int) -> np.ndarray:
        """Units `start` to `stop` in one array."""
        if start == stop or self._is_tiny(plan, stop - start):
            return call(plan.compute, (start, stop))
        values, filled = np.empty(0), 0
        with contextlib.closing(self.stream(plan, start, stop)) as chunks:
            for chunk in chunks:
                if filled == 0:
                    values = np.empty((stop - start, *chunk.shape[1:]), chunk.dtype)
                if chunk.shape[1:] != values.shape[1:]:  # assigning it could broadcast
                    units = plan.describe(start + filled, start + filled + len(chunk))
                    raise RunError(f"The values of {units} differ in shape from the earlier ones.")
                values[filled : filled + len(chunk)] = chunk
                filled += len(chunk)
        if filled < stop - start:
            raise RunError(f"Only {filled:,} of the {plan.describe(start, stop)} gave values.")
        return values

    @contextlib.contextmanager
    def heading_for(self, horizon: int) -> Iterator[None]:
        """In this block, calls of `advance` take consecutive ranges that may reach `horizon`."""
        self._horizon = horizon
        try:
            yield
        finally:
            ahead, self._horizon, self._ahead = self._ahead, None, {}
            for stream, _ in ahead.values():
                stream.close()

    def advance(self, plan: Plan, start: int, stop: int) -> np.ndarray:
        """Like `collect`. A cluster works on toward the horizon, so that its data travel once."""
        if self._horizon is None or self._find_client() is None:
            return self.collect(plan, start, stop)
        if plan.name not in self._ahead:
            self._ahead[plan.name] = self.stream(plan, start, self._horizon), []
        stream, chunks = self._ahead[plan.name]
        while sum(map(len, chunks)) < stop - start:
            chunks.append(next(stream))
        wanted, rest = np.split(np.concatenate(chunks), [stop - start])
        chunks[:] = [rest]
        return wanted

    def map(
        self,
        name: str,
        function: Callable[[Any], Any],
        items: Iterable[Any],
        *,
        holds_gil: bool = False,
        unit: str = "partitions",
        on_output: Callable[[Any], None] | None = None,
    ) -> Generator[Any]:
        """Yield ``function(item)`` for each item, in order. Nothing is checkpointed.

        The function travels once to each worker, and an item with its task. Outputs are yielded
        in bursts, but `on_output` gets each as soon as it and those before it are there.
        """
        compute = functools.partial(apply_to_each, function)
        plan = ItemPlan(name, compute, holds_gil=holds_gil, unit=unit, items=list(items))
        on_value = on_output and functools.partial(apply_to_each, on_output)
        with contextlib.closing(self._progress_of(plan, len(plan.items))) as progress:
            tasks = self._track(self._compute(plan, 0, len(plan.items), progress, on_value))
            with contextlib.closing(tasks):
                for outputs in tasks:
                    yield from outputs

    def _is_tiny(self, plan: Plan, units: int) -> bool:
        """Whether one plain call will do."""
        return (
            plan.seconds is not None
            and plan.seconds * units < INLINE_SECONDS
            and bool(self._limits)
            and self._checkpoint is None
            and not self._progress
            and self._find_client() is None
        )

    def _track(self, stream: Generator[Any]) -> Generator[Any]:
        # After Ctrl-C the traceback keeps a generator alive, so leaving the block must close it.
        self._held.callback(stream.close)
        return stream

    def _progress_of(self, plan: Plan, units: int) -> Progress:
        return Progress(plan, units, False if inside_task() or not units else self._progress)

    def _chunks(self, plan: Plan, start: int, stop: int) -> Generator[np.ndarray]:
        with contextlib.ExitStack() as stack:
            records: list[Record] = []
            writer = None
            if self._checkpoint is not None:
                compute = functools.partial(_compute_range, plan.compute)
                recompute = functools.partial(self.map, plan.name, compute, unit="checks")
                records, writer = self._checkpoint.open_stage(plan, start, stop, recompute)
                stack.callback(writer.close)
            progress = self._progress_of(plan, stop - start)
            stack.callback(progress.close)
            for record in [*records, None]:  # Each gap before a record, and the last, is computed.
                write = writer.from_unit(start) if writer else None
                yield from self._compute(
                    plan, start, record.start if record else stop, progress, write
                )
                if record is not None:
                    progress.skip(record.stop - record.start)
                    start = record.stop
                    yield record.values()

    def _compute(
        self,
        plan: Plan,
        start: int,
        stop: int,
        progress: Progress,
        on_value: Callable[[Any], Any] | None,
    ) -> Generator[Any]:
        if start >= stop:
            return
        collector = Collector(plan, start, stop, progress, on_value)
        if (client := self._connect()) is None:
            yield from LocalRun(plan, collector, n_cores(self._workers)).values()
        else:
            from .cluster import ClusterRun

            yield from ClusterRun(plan, collector, client).values()

    def _find_client(self) -> Any:
        """The Client or address that should get the work, if any."""
        client = self._client
        if inside_task() or (client is None and self._workers is not None):
            return None
        if client is None:
            client = clients.active_client()
            return None if client is None or inside_dask_task() else client
        gone = self._client_is_optional and not (
            isinstance(client, str) or clients.is_usable(client)
        )
        return None if gone else client

    def _connect(self) -> Any:
        client = self._find_client()
        if not isinstance(client, str):
            return client
        if self._connection is None:
            from .cluster import connect

            try:
                self._connection = connect(client)
            except RunError:
                if not self._client_is_optional:
                    raise
                self._client = None
        return self._connection


def _compute_range(compute: Callable[[int, int], np.ndarray], units: tuple[int, int]) -> np.ndarray:
    return compute(*units)


def check_seed(seed: object) -> int:
    """`seed` as an int. Without one, it is drawn."""
    if seed is None:
        return int.from_bytes(os.urandom(8)) >> 1
    if isinstance(seed, int | Integral) and not isinstance(seed, bool) and int(seed) >= 0:
        return int(seed)
    if isinstance(seed, np.random.Generator):
        return int(seed.integers(2**63))
    raise InputError(f"seed={seed!r} must be a whole number from 0 up, or a NumPy Generator.")
