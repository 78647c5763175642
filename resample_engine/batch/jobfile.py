"""Job files: TOML that is checked as a whole, data included, before any work starts."""

from __future__ import annotations

import contextlib
import os
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NoReturn

import resample_engine as rs

from ..errors import InputError, check_choice, check_count, unknown
from ..names import find_column
from . import objects
from .job import CALLS, ON_DATA, Job, options_of
from .literal import MOST_DEPTH, WrittenCall
from .sources import Files

VERSION = 1
_TYPES: dict[str, tuple[Any, str]] = {
    **dict.fromkeys(("data", "run", "plugin", "estimator"), (str, "text in quotes")),
    "by": (str | list, "text in quotes, or a list of it"),
    **dict.fromkeys(("jobs", "params", "options", "statistics"), (dict, "a table")),
    **dict.fromkeys(("version", "seed"), (int, "a whole number")),
    "args": (list, "a list in square brackets"),
    "models": (list | dict, "a list or a table"),
    "sheet": (str | int, "a name or a position"),
}
FILE_KEYS = ("version", "seed", "data", "sheet", "jobs")
JOB_KEYS = (
    "run",
    "plugin",
    "args",
    "params",
    "models",
    "statistics",
    "options",
    "by",
    "data",
    "sheet",
)
PERMUTE_WORDS = ("signs", "labels", "within_pairs", "pairings")
NOT_IN_FILES = ("client", "checkpoint")
"""Where data are sent and written is for the person who runs the file to say."""


class _Faults(list[str]):
    @contextlib.contextmanager
    def under(self, place: str) -> Iterator[None]:
        """Note a fault in the block, and carry on after it."""
        try:
            yield
        except InputError as error:
            self.append(f"{place}: {error}")


def read_jobs(path: str | os.PathLike[str]) -> tuple[dict[str, Job], int | None]:
    """The jobs of a file, with their data loaded, and its seed. All faults are raised together."""
    file, faults = Path(path).expanduser(), _Faults()
    top = _entries(_toml(file), FILE_KEYS, "top level", faults)
    if top.get("version", VERSION) > VERSION:
        raise InputError(f"{file} is in version {top['version']}. Upgrade resample-engine.")
    with faults.under("top level"):
        check_count("seed", top.get("seed", 0), 0)
        check_count("version", top.get("version", VERSION))
        if not top.get("jobs"):
            raise InputError("There are no jobs. Add a table such as [jobs.slope].")
    found = {}
    for name, table in top.get("jobs", {}).items():
        with faults.under(place := f"jobs.{name}"):
            entries = _entries(table, JOB_KEYS, place, faults)
            inherited = {key: top[key] for key in ("data", "sheet") if key in top}
            entries = entries if "data" in entries else inherited | entries
            found[name] = _job(entries, file.parent, place, faults), entries.get("sheet")
    files, jobs = Files(found.values()), {}
    for name, (job, sheet) in found.items():
        with faults.under(f"jobs.{name}"):
            jobs[name] = job.on(files.data(job, sheet))
            _check_permuted_column(jobs[name])
    if faults:
        count = f"{len(faults)} fault{'s' * (len(faults) > 1)}"
        raise InputError("\n  ".join([f"{file} has {count}, so nothing was run:", *faults]))
    return jobs, top.get("seed")


def _toml(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read the job file {file}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not valid TOML: {error}.") from None


def _entries(table: Any, keys: tuple[str, ...], place: str, faults: _Faults) -> dict[str, Any]:
    """The entries of a table that have a known key and the right type."""
    if not isinstance(table, dict):
        raise InputError(f"{table!r} must be a table, with the keys {', '.join(keys)}.")
    entries = {}
    for key, value in table.items():
        with faults.under(place):
            kind, words = _TYPES[check_choice("key", key, keys)]
            if not isinstance(value, kind) or isinstance(value, bool):
                raise InputError(f"{key} = {value!r} must be {words}.")
            entries[key] = value
    return entries


def _job(entries: dict[str, Any], folder: Path, place: str, faults: _Faults) -> Job:
    """The job, as far as it can be made, so that its file and columns are checked in any case."""
    call: Any = None
    statistic: Any = []
    options = {}
    with faults.under(place):
        name = _required(entries, "run", f"one of {', '.join(ON_DATA)}")
        if name in CALLS and name not in ON_DATA:
            raise InputError(f"{name} needs a function, which a job file cannot hold. Use rs.Job.")
        call = getattr(rs, check_choice("run", name, ON_DATA))
    with faults.under(place):
        statistic = _statistic(entries, call is None or call is rs.cross_validate, place, faults)
    for key, given in entries.get("options", {}).items() if call else ():
        with faults.under(place):
            if key in NOT_IN_FILES:
                raise InputError(f"A job file cannot set {key}. Use --scheduler or --out.")
            if key not in options_of(call):
                raise unknown("option", key, set(options_of(call)).difference(NOT_IN_FILES))
            options[key] = _checked(call, statistic, key, objects.option(key, given))
    if "\0" in (data := _required(entries, "data", "a file, here or at the top")):
        raise InputError(f"data = {data!r} is not the name of a file.")
    if isinstance(by := entries.get("by"), list) and not _are_names(by):
        raise InputError(f"by = {by!r} must list different columns, each in quotes.")
    path = folder / os.path.expanduser(data)
    return Job(call or rs.bootstrap, path, statistic, by=by, **options)


def _are_names(items: list[Any]) -> bool:
    return all(isinstance(item, str) for item in items) and 0 < len(set(items)) == len(items)


def _required(entries: dict[str, Any], key: str, meaning: str) -> Any:
    if key not in entries:
        raise InputError(f"{key} is missing. Give {meaning}.")
    return entries[key]


def _statistic(entries: dict[str, Any], compare: bool, place: str, faults: _Faults) -> Any:
    def value(given: Any, depth: int) -> Any:
        """`given`, with each table that names a plugin or an estimator as a `WrittenCall`."""
        if depth > MOST_DEPTH:
            raise InputError(f"Values may be nested at most {MOST_DEPTH} deep.")
        if isinstance(given, list):
            return [value(item, depth + 1) for item in given]
        if not isinstance(given, dict):
            return given
        for key in "plugin", "estimator":
            if isinstance(given.get(key), str):
                parts = _entries(given, (key, "args", "params"), place, faults)
                return call_of(given[key], parts, depth + 1)
        return {key: value(item, depth + 1) for key, item in given.items()}

    def call_of(name: str, parts: Mapping[str, Any], depth: int) -> WrittenCall:
        params = {key: value(item, depth) for key, item in parts.get("params", {}).items()}
        return WrittenCall(name, tuple(value(parts.get("args", []), depth)), params)

    def model(given: Any, several: bool) -> Any:
        if not isinstance(call := value(given, 0), WrittenCall):
            raise InputError(f"The model {given!r} must be a table with plugin, args and params.")
        return objects.statistic(call, compare=several)

    if "statistics" in entries:
        if not entries["statistics"] or entries.keys() & {"plugin", "args", "params", "models"}:
            raise InputError("statistics names one or more plugins, in place of a single plugin.")
        return objects.statistics({k: value(item, 0) for k, item in entries["statistics"].items()})
    if "models" not in entries:
        name = _required(entries, "plugin", "a name that `resample-engine plugins` lists")
        return objects.statistic(call_of(name, entries, 0), compare=compare)
    models = entries["models"]
    if not compare or not models or entries.keys() & {"plugin", "args", "params"}:
        raise InputError("models lists what cross_validate compares, in place of one plugin.")
    if isinstance(models, dict):
        return {label: model(given, False) for label, given in models.items()}
    return objects.models(model(given, True) for given in models)


class _Accepted(Exception):
    """A call got as far as reading its data."""


class _NoData:
    def to_pandas(self) -> NoReturn:
        raise _Accepted

    @property
    def columns(self) -> NoReturn:
        """A formula with a dot asks for these first."""
        raise _Accepted


def _checked(call: Any, statistic: Any, key: str, value: Any) -> Any:
    """`value`, if `call` has no objection to it. A call checks its options before its data."""
    if key == "seed":
        return check_count(key, value, 0)
    crossed = key in ("strata", "groups") and isinstance(value, list) and _are_names(value)
    named = key in ("strata", "groups", "weights", "counts", "permute")
    if named and not (crossed or isinstance(value, str)):
        raise InputError(f"{key} = {value!r} must be text in quotes, such as a column's name.")
    if statistic:
        with contextlib.suppress(_Accepted):
            call(_NoData(), statistic, **{key: value})
    return value


def _check_permuted_column(job: Job) -> None:
    permute, data = job.options.get("permute"), job.args[0]
    if permute not in (None, *PERMUTE_WORDS) and hasattr(data, "columns"):
        find_column(permute, data.columns)
