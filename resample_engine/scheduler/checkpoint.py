"""A folder that keeps finished units, so that a run can resume. See docs/clusters.md."""

from __future__ import annotations

import contextlib
import hashlib
import json
import math
import os
import struct
import time
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from ..errors import InputError, RunError
from .plan import Plan

FORMAT, VERSION = "resample-engine checkpoint", 1
SYNC_SECONDS = 2.0
_PREFIX = struct.Struct("<IQI")  # bytes of header, bytes of values, CRC-32 of both


@contextlib.contextmanager
def _disk_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunError(
            f"Cannot use the checkpoint in {str(folder)!r}: {error.strerror or error}. What it "
            "holds is intact, so the same call resumes once that is put right."
        ) from error


class Checkpoint:
    """A checkpoint folder, locked for one run."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = FileLock(folder / "checkpoint.lock", thread_local=False)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._lock.acquire(blocking=False)
        except Timeout:
            raise self._refusal("is in use by another run. Wait for that one") from None
        except OSError as error:
            raise self._refusal(f"is not a writable folder ({error.strerror}). Mend it") from error

    def close(self) -> None:
        self._lock.release()

    def claim(self, parts: dict[str, str], seed: int, *, seed_given: bool) -> int:
        """Make sure that the folder is this job's, and return the job's seed."""
        path = self._folder / "checkpoint.json"
        with _disk_errors(self._folder):
            if not path.exists():
                if any(self._folder.glob("*.chunks")):
                    raise self._refusal("has lost its checkpoint.json. Delete the folder")
                job = {"format": FORMAT, "version": VERSION, "seed": hex(seed), "parts": parts}
                _write_whole(path, json.dumps(job, indent=2) + "\n")
                return seed
            stored_seed, stored = self._read_job(path)
        differing = sorted(k for k in parts.keys() | stored.keys() if parts.get(k) != stored.get(k))
        if seed_given and seed != stored_seed:
            differing.append("seed")
        if differing:
            raise self._refusal(
                f"belongs to another job: it differs in its {' and '.join(differing)}. Repeat the "
                "original call, or delete the folder"
            )
        return stored_seed

    def stage(self, plan: Plan) -> Stage:
        digest = hashlib.sha256(plan.name.encode(errors="backslashreplace")).hexdigest()
        return Stage(self._folder / f"{plan.slug}-{digest[:12]}.chunks")

    def _read_job(self, path: Path) -> tuple[int, dict[str, Any]]:
        try:
            job = json.loads(path.read_bytes())
            if (job["format"], job["version"]) == (FORMAT, VERSION):
                return int(job["seed"], 16), dict(job["parts"])
        except (ValueError, KeyError, TypeError, RecursionError):
            raise self._refusal("has a damaged checkpoint.json. Delete the folder") from None
        raise self._refusal(
            f"has format version {job['version']!r}, and this engine reads {VERSION}. Upgrade it"
        )

    def _refusal(self, problem: str) -> InputError:
        return InputError(f"checkpoint={str(self._folder)!r} {problem}, or name another folder.")


def _write_whole(path: Path, text: str) -> None:
    """Write a file that is either complete or absent, whenever the process dies."""
    draft = path.with_suffix(".draft")
    with draft.open("w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


@dataclass(frozen=True)
class Record:
    """Units `start` to `stop`, stored at `offset` in a stage's file."""

    start: int
    stop: int
    offset: int


class Stage:
    """One plan's finished chunks: a file that only grows, of records with a checksum each."""

    def __init__(self, path: Path) -> None:
        self._folder = path.parent
        self._synced_at = time.monotonic()
        self._records: list[Record] = []
        with _disk_errors(self._folder):
            self._file = path.open("a+b", buffering=0)
            offset = 0
            while (found := self._read(offset)) is not None:
                start, values, end = found
                self._records.append(Record(start, start + len(values), offset))
                offset = end
            self._file.truncate(offset)  # whatever follows was torn

    def spans(self, start: int, stop: int) -> Iterator[tuple[int, int, Record | None]]:
        """Consecutive ranges from `start` to `stop`, each with its record, or None to compute."""
        for record in sorted(self._records, key=lambda record: record.start):
            if record.start < stop and record.stop > start and start < stop:
                if record.start > start:
                    yield start, record.start, None
                first, start = max(start, record.start), min(stop, record.stop)
                yield first, start, record
        if start < stop:
            yield start, stop, None

    def values(self, record: Record, start: int, stop: int) -> np.ndarray:
        with _disk_errors(self._folder):
            if (found := self._read(record.offset)) is None:
                raise OSError("a file was changed during the run")
        return found[1][start - record.start : stop - record.start].copy()

    def append(self, start: int, values: np.ndarray) -> None:
        header = json.dumps({"start": start, "shape": values.shape, "dtype": values.dtype.str})
        body = header.encode() + values.tobytes()
        rest = memoryview(_PREFIX.pack(len(header), values.nbytes, zlib.crc32(body)) + body)
        with _disk_errors(self._folder):
            while rest:
                rest = rest[self._file.write(rest) :]
            # A write survives the death of the process; only a power cut needs this.
            if time.monotonic() - self._synced_at > SYNC_SECONDS:
                os.fsync(self._file.fileno())
                self._synced_at = time.monotonic()

    def close(self) -> None:
        self._file.close()

    def _read(self, offset: int) -> tuple[int, np.ndarray, int] | None:
        """The record at `offset` as its first unit, values and end, if it is whole."""
        with open(self._file.fileno(), "rb", closefd=False) as file:
            file.seek(offset)
            if len(prefix := file.read(_PREFIX.size)) < _PREFIX.size:
                return None
            n_header, n_values, checksum = _PREFIX.unpack(prefix)
            end = offset + _PREFIX.size + n_header + n_values
            if end > os.fstat(file.fileno()).st_size:
                return None
            body = file.read(n_header + n_values)
        with contextlib.suppress(ValueError, KeyError, TypeError):
            if zlib.crc32(body) == checksum:
                header = json.loads(body[:n_header])
                shape, dtype = header["shape"], np.dtype(header["dtype"])
                if shape and dtype.kind in "fiub" and math.prod(shape) * dtype.itemsize == n_values:
                    return int(header["start"]), np.ndarray(shape, dtype, body[n_header:]), end
        return None
