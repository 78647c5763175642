"""The files in which a checkpoint keeps finished units. docs/formats.md gives their format."""

from __future__ import annotations

import contextlib
import json
import math
import os
import struct
import time
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

import numpy as np

from ..errors import RunError

SYNC_SECONDS = 2.0
_PREFIX = struct.Struct("<IQI")  # bytes of header, bytes of values, CRC-32 of both


@contextlib.contextmanager
def disk_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunError(
            f"Cannot use the checkpoint in {str(folder)!r}: {error.strerror or error}. What it "
            "holds is intact, so the same call resumes once that is put right."
        ) from error


@dataclass(frozen=True)
class Record:
    """Units `start` to `stop`, which are among those stored from byte `offset` to `end`."""

    start: int
    stop: int
    path: Path
    offset: int
    end: int

    def within(self, start: int, stop: int) -> Record:
        return replace(self, start=max(start, self.start), stop=min(stop, self.stop))

    def values(self) -> np.ndarray:
        with disk_errors(self.path.parent), self.path.open("rb") as file:
            if (found := _read(file, self.offset)) is None:
                raise OSError("a file was changed during the run")
        first, values, _ = found
        return values[self.start - first : self.stop - first].copy()


def read_records(path: Path) -> list[Record]:
    """Return a file's records, up to the first that is torn or damaged."""
    records, offset = [], 0
    with disk_errors(path.parent), contextlib.suppress(FileNotFoundError), path.open("rb") as file:
        while (found := _read(file, offset)) is not None:
            start, values, end = found
            records.append(Record(start, start + len(values), path, offset, end))
            offset = end
    return records


def clipped(records: list[Record], start: int, stop: int) -> list[Record]:
    """Return the parts of `records` from `start` to `stop`, in order and without overlaps."""
    parts = []
    for record in sorted(records, key=lambda record: record.start):
        if (part := record.within(start, stop)).start < part.stop:
            parts.append(part)
            start = part.stop
    return parts


class ChunkWriter:
    """Appends records to a file, after the whole `records` that it already has."""

    def __init__(self, path: Path, records: list[Record]) -> None:
        self._folder = path.parent
        self._synced_at = time.monotonic()
        with disk_errors(self._folder):
            self._file = path.open("ab", buffering=0)
            self._file.truncate(records[-1].end if records else 0)

    def from_unit(self, start: int) -> Callable[[np.ndarray], None]:
        """Return a function that appends the values of consecutive units, from `start` on."""
        self._start = start
        return self._append

    def _append(self, values: np.ndarray) -> None:
        start, self._start = self._start, self._start + len(values)
        header = json.dumps({"start": start, "shape": values.shape, "dtype": values.dtype.str})
        body = header.encode() + values.tobytes()
        rest = memoryview(_PREFIX.pack(len(header), values.nbytes, zlib.crc32(body)) + body)
        with disk_errors(self._folder):
            while rest:
                rest = rest[self._file.write(rest) :]
            # A write survives the death of the process. Only a power cut needs this.
            if time.monotonic() - self._synced_at > SYNC_SECONDS:
                os.fsync(self._file.fileno())
                self._synced_at = time.monotonic()

    def close(self) -> None:
        self._file.close()


def _read(file: IO[bytes], offset: int) -> tuple[int, np.ndarray, int] | None:
    """Return the first unit, the values and the end of the record at `offset`, if it is whole."""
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
