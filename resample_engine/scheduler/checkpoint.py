"""A folder that keeps finished units, so that a run can resume. See docs/clusters.md.

A digest of the data, options and user's code says which job a folder belongs to. Stored units are
used only once a few of them have been computed again with the same values.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..atomic import locked, write_whole
from ..errors import InputError
from ..installed import engine_version
from .chunks import ChunkWriter, Record, clipped, disk_errors, read_records
from .evidence import ATTEMPTS, CHANGED, n_checked, reproduces
from .plan import Plan

FORMAT, VERSION = "resample-engine checkpoint", 1
HEADER, ESTIMATE = "checkpoint.json", "estimate.chunks"
ENGINE = "engine version"
MOST_CANDIDATES = 4
"""So many files of another version are tried for a stage whose name they do not have."""

Recompute = Callable[[list[tuple[int, int]]], Iterable[np.ndarray]]
"""Gives the values of each of some ranges of a plan's units."""


class OtherJob(InputError):
    """The work stored in `folder` is not this call's."""

    folder: Path


@dataclass(frozen=True)
class Header:
    """The seed of the job that a folder belongs to, and a digest of each part of that job."""

    seed: int
    parts: dict[str, str]

    @classmethod
    def read(cls, folder: Path) -> Header | None:
        """Return the folder's header, or None if nothing is stored there yet."""
        if not (folder / HEADER).exists():
            if any(folder.glob("*.chunks")):
                raise _refusal(folder, f"has lost its {HEADER}. Delete the folder")
            return None
        try:
            job = json.loads((folder / HEADER).read_bytes())
            if (job["format"], job["version"]) == (FORMAT, VERSION):
                return cls(int(job["seed"], 16), dict(job["parts"]))
        except (ValueError, KeyError, TypeError, RecursionError):
            raise _refusal(folder, f"has a damaged {HEADER}. Delete the folder") from None
        raise _refusal(
            folder,
            f"has format version {job['version']!r}, and this engine reads {VERSION}. Upgrade it",
        )

    @property
    def is_of_this_version(self) -> bool:
        return self.parts.get(ENGINE) == engine_version()

    def write(self, folder: Path) -> None:
        job = {"format": FORMAT, "version": VERSION, "seed": hex(self.seed), "parts": self.parts}
        folder.mkdir(exist_ok=True)
        write_whole(folder / HEADER, json.dumps(job, indent=2).encode() + b"\n")


class Checkpoint:
    """A checkpoint folder, locked for one run.

    The files of another version of the engine are only read. This version then keeps its own in
    a folder inside.
    """

    def __init__(self, folder: Path) -> None:
        self._root = self._folder = folder
        self._other_version: str | None = None
        self._inherited: list[Path] = []
        self._unused: set[Path] = set()
        self._reused: set[Path] = set()

    @classmethod
    @contextlib.contextmanager
    def open(cls, folder: Path) -> Iterator[Checkpoint]:
        """Lock the folder for the length of a block."""
        named = f"checkpoint={str(folder)!r}"
        busy = f"{named} is in use by another run. Wait for that one, or name another folder."
        with locked(folder / "checkpoint.lock", busy, f"{named} is not a writable folder"):
            yield cls(folder)

    def claim(self, parts: dict[str, str], seed: int, *, seed_given: bool) -> int:
        """Make sure that the folder is this job's, and return the job's seed."""
        with disk_errors(self._root):
            first = stored = Header.read(self._root)
            if first is not None and not first.is_of_this_version:
                if seed_given and seed != first.seed:
                    raise self._other_job("it differs in its seed")
                seed = first.seed
                self._inherit(first, parts)
                stored = Header.read(self._folder)
            if stored is None:
                Header(seed, parts).write(self._folder)
                return seed
        differing = sorted(k for k in parts | stored.parts if parts.get(k) != stored.parts.get(k))
        if seed_given and seed != stored.seed:
            differing.append("seed")
        if differing:
            raise self._other_job(f"it differs in its {' and '.join(differing)}")
        return stored.seed

    def check_estimate(self, compute: Callable[[], np.ndarray]) -> None:
        """Store the estimate, or check it against the one that is stored."""
        for folder in {path.parent for path in self._inherited}:
            for record in read_records(folder / ESTIMATE):
                if not reproduces(record.values(), lambda: compute()[None], attempts=1):
                    self._inherited = [path for path in self._inherited if path.parent != folder]
        if records := read_records(self._folder / ESTIMATE):
            if not reproduces(records[0].values(), lambda: compute()[None]):
                raise self._other_job(f"the estimate does not come out as before. {CHANGED}")
            return
        estimate = compute()
        with contextlib.closing(ChunkWriter(self._folder / ESTIMATE, [])) as writer:
            writer.from_unit(0)(estimate[None])

    def open_stage(
        self, plan: Plan, start: int, stop: int, recompute: Recompute
    ) -> tuple[list[Record], ChunkWriter]:
        """Return the records that stand for units `start` to `stop`, and a writer for the rest."""
        digest = hashlib.sha256(plan.name.encode(errors="backslashreplace")).hexdigest()
        path = self._folder / f"{plan.slug}-{digest[:12]}.chunks"
        records = read_records(path)
        own = clipped(records, start, stop)
        if own and not _is_reproduced(plan, own, recompute, ATTEMPTS):
            problem = f"the stored {plan.unit} do not come out as before. {CHANGED}"
            raise self._other_job(problem)
        found = own + self._inherited_records(plan, path.name, start, stop, recompute)
        return clipped(found, start, stop), ChunkWriter(path, records)

    @property
    def notes(self) -> list[str]:
        """What became of another version's work, unless all of it was reused."""
        if not self._unused:
            return []
        share = "Some of its work" if self._reused else "Its work"
        return [
            f"The checkpoint was written by version {self._other_version} of the engine. {share} "
            "could not be reproduced, and was computed again with the checkpoint's seed."
        ]

    def _inherit(self, first: Header, parts: dict[str, str]) -> None:
        """Find the files of other versions, and move to this version's own folder.

        A few units cannot vouch for every row, so only files of the same data are candidates.
        The digests of code and options cannot be compared between versions.
        """
        self._other_version, data = first.parts.get(ENGINE), parts.get("data", "")
        self._folder = self._root / f"version-{parts[ENGINE]}-{data[:12]}"
        self._inherited, self._unused = [], set()
        for folder in self._root, *sorted(set(self._root.glob("version-*")) - {self._folder}):
            with contextlib.suppress(InputError):
                files = [f for f in folder.glob("*.chunks") if f.name != ESTIMATE]
                files = sorted(file for file in files if file.stat().st_size)
                header = Header.read(folder)
                if header is not None and header.parts.get("data", "") == data:
                    self._inherited += files
                self._unused.update(files if folder == self._root else ())

    def _inherited_records(
        self, plan: Plan, name: str, start: int, stop: int, recompute: Recompute
    ) -> list[Record]:
        """Return the records of other versions that `plan` reproduces, under whatever name."""
        named = [path for path in self._inherited if path.name == name]
        found = []
        for path in named or self._inherited[:MOST_CANDIDATES]:
            records = clipped(read_records(path), start, stop)
            # The values of two different stages may be equal by chance where most are tied.
            values = [record.values().tobytes() for record in _sample(records)]
            telling = named or 2 * len(set(values)) > max(2, len(values))
            if records and telling and _is_reproduced(plan, records, recompute, attempts=1):
                found += records
                self._reused.add(path)
                self._unused.discard(path)
        return found

    def _other_job(self, reason: str) -> OtherJob:
        error = OtherJob(
            f"checkpoint={str(self._root)!r} belongs to another job: {reason}. Repeat the original "
            "call, or delete the folder, or name another folder."
        )
        error.folder = self._folder
        return error


def _sample(records: list[Record], cycle: int = 1) -> list[Record]:
    """Return a few runs of `cycle` units, spread evenly from the first stored unit to the last."""
    if not records:
        return []
    ends = np.cumsum([record.stop - record.start for record in records])
    count = n_checked(max(1, ends[-1] // cycle))
    firsts = np.linspace(0, max(0, ends[-1] - cycle), count).astype(int)
    sample = []
    for place in np.unique(firsts[:, None] + np.arange(min(cycle, ends[-1]))):
        record = records[index := np.searchsorted(ends, place, "right")]
        unit = int(record.stop - (ends[index] - place))
        sample.append(record.within(unit, unit + 1))
    return sample


def _is_reproduced(plan: Plan, records: list[Record], recompute: Recompute, attempts: int) -> bool:
    sample = _sample(records, plan.cycle)
    stored = [record.values() for record in sample]
    ranges = [(record.start, record.stop) for record in sample]
    return len({values.shape for values in stored}) == 1 and reproduces(
        np.concatenate(stored), lambda: np.concatenate(list(recompute(ranges))), attempts
    )


def _refusal(folder: Path, problem: str) -> InputError:
    return InputError(f"checkpoint={str(folder)!r} {problem}, or name another folder.")
