"""The output folder of a batch: results, plots, one table, and what is needed to repeat the run."""

from __future__ import annotations

import contextlib
import hashlib
import importlib.metadata
import io
import json
import os
import platform
import re
import shutil
import threading
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from ..atomic import locked, write_whole
from ..caching import cached_property
from ..contract.registry import REGISTRY
from ..errors import InputError
from ..results.base import Result
from ..results.opening import open_result
from ..scheduler import Runner
from ..scheduler.checkpoint import Header
from .calls import Key, PlannedCall

FORMAT = "resample-engine batch"
VERSION = 1
MANIFEST, TABLE = "manifest.json", "results.csv"
LIBRARIES = "resample-engine numpy scipy pandas numba formulaic statsmodels scikit-learn"

_PLAIN_NAME = re.compile(r"(?!(con|prn|aux|nul|com\d|lpt\d)$)[a-z0-9_][a-z0-9_-]{0,59}")
_drawing = threading.Lock()


@dataclass(frozen=True)
class Folder:
    """A locked output folder. Every file in it appears whole or not at all."""

    path: Path

    @classmethod
    @contextlib.contextmanager
    def open(cls, out: object) -> Iterator[Folder]:
        if not out or not isinstance(out, str | os.PathLike):
            raise InputError(f"out={out!r} must be the path of a folder.")
        path = Path(out).expanduser().absolute()
        if not (path / MANIFEST).exists() and any((path / n).exists() for n in (TABLE, "results")):
            raise InputError(
                f"{str(out)!r} has results that no batch wrote. Choose another folder."
            )
        busy = f"Another batch is writing to {str(out)!r}. Wait for it, or choose another folder."
        with locked(path / ".lock", busy, f"Cannot write to the folder {str(out)!r}"):
            yield cls(path)

    def last_seed(self) -> int | None:
        """The seed of the batch that was last run here."""
        file = self.path / MANIFEST
        if not file.exists():
            return None
        match _read_json(file):
            case {"format": name, "version": int(version), **rest} if name == FORMAT:
                if version > VERSION:
                    raise InputError(f"{file} is from a newer version. Upgrade resample-engine.")
                if type(seed := rest.get("seed")) is int and seed >= 0:
                    return seed
        raise InputError(
            f"{file} is damaged, or was not written by a batch. Choose another folder."
        )

    def find(self, call: PlannedCall, digest: str) -> Result | None:
        """The result of exactly this call, if it was saved and is intact."""
        file = self._file(call.key, ".result")
        with contextlib.suppress(OSError, InputError):
            if _read_json(self._file(call.key, ".json")) == _receipt(digest, file):
                return replace(open_result(file), origin=_Rerun(call.snapshot()))
        return None

    def save(self, key: Key, result: Result, digest: str) -> None:
        """Replace what an earlier run left for `key`. The receipt, written last, vouches for it."""
        receipt, file, plot = (self._file(key, s) for s in (".json", ".result", ".png"))
        file.parent.mkdir(parents=True, exist_ok=True)
        plot.unlink(missing_ok=True)
        result.save(file)
        write_whole(receipt, json.dumps(_receipt(digest, file)).encode())

    def checkpoint(self, call: PlannedCall, digest: str) -> Path:
        """Return the folder for a job's checkpoint. Another version's is known by its seed."""
        for folder, header in self._checkpoints():
            if header.seed == call.options["seed"] and not header.is_of_this_version:
                return folder
        return self.path / ".checkpoints" / digest[:32]

    def draw(self, results: list[Key], runner: Runner) -> None:
        """Draw the plots that are missing."""
        keys = [key for key in results if not self._file(key, ".png").exists()]
        files = [self._file(key, ".result") for key in keys]
        for key, png in zip(keys, runner.map("plots", _png, files, holds_gil=True, unit="plots")):
            if isinstance(png, bytes):
                write_whole(self._file(key, ".png"), png)
            else:
                warnings.warn(f"The plot of {key} was not drawn: {png}", stacklevel=2)

    def write_table(self, frame: pd.DataFrame) -> None:
        safe = frame.rename(columns=_as_text)
        for name in safe.select_dtypes(exclude=["number", "bool"]):
            safe[name] = pd.Series([_as_text(cell) for cell in safe[name]], dtype=object)
        write_whole(self.path / TABLE, safe.to_csv(index=False, lineterminator="\r\n").encode())

    def write_manifest(self, seed: int, outcomes: Mapping[Key, Result | Exception] | None) -> None:
        """Record the run: before it, without `outcomes`, so that a kill cannot lose the seed."""
        manifest = {
            "format": FORMAT,
            "version": VERSION,
            "seed": seed,
            "finished": outcomes is not None,
            "versions": _versions(),
            "jobs": [self._entry(key, outcome) for key, outcome in (outcomes or {}).items()],
        }
        write_whole(self.path / MANIFEST, json.dumps(manifest, indent=1).encode())

    def remove_checkpoints(self, seeds: set[int]) -> None:
        """Remove this version's checkpoints of the jobs with these seeds, which have finished."""
        for folder, header in self._checkpoints():
            if header.seed in seeds and header.is_of_this_version:
                shutil.rmtree(folder, ignore_errors=True)
        with contextlib.suppress(OSError):
            (self.path / ".checkpoints").rmdir()

    def _checkpoints(self) -> Iterator[tuple[Path, Header]]:
        for folder in sorted(self.path.glob(".checkpoints/*")):
            with contextlib.suppress(InputError, OSError):
                if (header := Header.read(folder)) is not None:
                    yield folder, header

    def _entry(self, key: Key, outcome: Result | Exception) -> dict[str, Any]:
        entry: dict[str, Any] = {"job": key.job}
        if key.by:
            entry |= {"by": key.by if key.by[1:] else key.by[0], "level": key.path[1]}
        if isinstance(outcome, Exception):
            return entry | {"error": f"{type(outcome).__name__}: {outcome}"}
        file = self._file(key, ".result").relative_to(self.path).as_posix()
        return entry | {"seed": outcome.seed, "file": file, "notes": outcome.notes}

    def _file(self, key: Key, suffix: str) -> Path:
        return self.path.joinpath("results", *map(file_name, key.path)).with_suffix(suffix)


@dataclass(frozen=True)
class _Rerun:
    """The origin of a result that was read back: the call is made again if it is needed."""

    call: PlannedCall

    @cached_property
    def _result(self) -> Result:
        return self.call.run()

    def resample(self, i: int, name: str | None = None) -> Any:
        return self._result.resample(i, name)

    def extend(self, result: Result, n: int) -> Result:
        return self._result.extend(n)


def file_name(name: str) -> str:
    """A name that is safe, and differs from all others, on any file system."""
    if _PLAIN_NAME.fullmatch(name):
        return name
    stem = "_".join(re.findall("[A-Za-z0-9]+", name))[:40]
    return f"{stem or '_'}+{hashlib.sha256(json.dumps(name).encode()).hexdigest()[:12]}"


def image(result: Result, file_type: str, kind: str | None = None) -> bytes:
    """The plot of `result`, drawn without a window."""
    from matplotlib.figure import Figure

    # Matplotlib's text layout is not safe across threads.
    with _drawing, io.BytesIO() as file:
        figure = Figure(figsize=(7, 4.5), layout="constrained")
        result.plot(figure.subplots(), kind).spines[["top", "right"]].set_visible(False)
        figure.savefig(file, format=file_type, dpi=120)
        return file.getvalue()


def _png(file: Path) -> bytes | str:
    """The plot of a saved result, or why there is none."""
    try:
        return image(open_result(file), "png")
    except Exception as error:
        return f"{type(error).__name__}: {error}"


def _as_text(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    is_formula = isinstance(cell, str) and re.match(r"[\t\r\n]|\s*[=+\-@]", cell)
    return f"'{cell}" if is_formula else cell


def _receipt(digest: str, file: Path) -> dict[str, str]:
    with file.open("rb") as content:
        return {"inputs": digest, "sha256": hashlib.file_digest(content, "sha256").hexdigest()}


def _read_json(file: Path) -> Any:
    with contextlib.suppress(OSError, ValueError, RecursionError):
        return json.loads(file.read_bytes())
    return None


def _versions() -> dict[str, str]:
    names = LIBRARIES.split()
    if others := {p.package.partition(".")[0] for p in REGISTRY.plugins()} - {"resample_plugins"}:
        owners = importlib.metadata.packages_distributions()
        names += sorted(name for package in others for name in owners.get(package, ()))
    versions = {"python": platform.python_version(), "machine": platform.machine()}
    for name in names:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    return versions
