"""Saved results: one zip file of JSON and ``.npy`` arrays, with no pickle."""

from __future__ import annotations

import json
import math
import os
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..atomic import replacing
from ..errors import InputError

FORMAT = "resample-engine result"
VERSION = 2
MANIFEST = "result.json"

KINDS = {
    "BootstrapResult": "bootstrap",
    "JackknifeResult": "jackknife",
    "TestResult": "test",
    "TailCountsResult": "tail counts",
    "PowerResult": "power",
    "ValidationResult": "validation",
    "ImportanceResult": "importance",
}


def write(path: str | os.PathLike[str], result_class: type, fields: Mapping[str, Any]) -> None:
    """Write a result's `fields`. The file appears whole or not at all."""
    target = _path(path)
    if target.is_dir() or not target.parent.is_dir():
        raise InputError(f"path={str(path)!r} must name a file in a folder that exists.")
    arrays: dict[str, np.ndarray] = {}
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "kind": KINDS[result_class.__name__],
        "fields": {name: _encode(value, arrays) for name, value in fields.items()},
    }
    # A bare ZipInfo has a fixed date, so equal results give equal files.
    with replacing(target) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(MANIFEST), json.dumps(manifest, indent=1))
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read(path: str | os.PathLike[str], build: Callable[[str, dict[str, Any]], Any]) -> Any:
    """Return `build(kind, fields)` for the result in a file."""
    source = _path(path)
    if not source.is_file():
        raise InputError(f"There is no file {str(path)!r}.")
    try:
        with zipfile.ZipFile(source) as archive:
            manifest = json.loads(archive.read(MANIFEST))
            if manifest["format"] != FORMAT:
                raise ValueError("it is in another format")
            if manifest["version"] <= VERSION:
                fields = {name: _decode(v, archive) for name, v in manifest["fields"].items()}
                return build(manifest["kind"], fields)
    except Exception as error:  # each layer, from zip to the result itself, has errors of its own
        raise InputError(
            f"{str(path)!r} is damaged, or was not written by a result's save() ({error})."
        ) from error
    raise InputError(
        f"{str(path)!r} is in version {manifest['version']} of the format, and this program reads "
        f"up to version {VERSION}. Upgrade resample-engine."
    )


def _path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path={path!r} must be the name of a file.")
    return Path(path).expanduser()


def _encode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """`value` as JSON. Its arrays are added to `arrays`, under the names that the JSON gives."""
    if isinstance(value, np.ndarray):
        if value.dtype.hasobject:
            return {"labels": _encode(value.tolist(), arrays)}
        name = f"{len(arrays)}.npy"
        arrays[name] = value
        return {"array": name}
    if isinstance(value, Mapping):
        return {"mapping": {str(key): _encode(item, arrays) for key, item in value.items()}}
    if isinstance(value, tuple | list):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    # Anything else is a label, such as a date, and is kept as text.
    return value if value is None or isinstance(value, str | int | float) else str(value)


def _decode(value: Any, archive: zipfile.ZipFile) -> Any:
    match value:
        case list():
            return tuple(_decode(item, archive) for item in value)
        case {"array": name}:
            with archive.open(name) as member:
                array = np.lib.format.read_array(member, allow_pickle=False)
                if member.read(1):  # the checksum is tested on reaching the end
                    raise ValueError(f"{name} is longer than its header says")
            return array
        case {"labels": items}:
            return np.fromiter(_decode(items, archive), dtype=object)
        case {"mapping": items}:
            return {key: _decode(item, archive) for key, item in items.items()}
        case {"float": text}:
            return float(text)
    return value
