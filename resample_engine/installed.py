"""What is installed: the engine's version, and which modules are not the user's own."""

from __future__ import annotations

import functools
import importlib.metadata
import site
import sys
import sysconfig
from types import ModuleType

from .errors import RunError

DISTRIBUTION = "resample-engine"
OUR_PACKAGES = ("resample_engine", "resample_plugins")


@functools.cache
def engine_version() -> str:
    return importlib.metadata.version(DISTRIBUTION)


@functools.cache
def _library_folders() -> tuple[str, ...]:
    paths = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    return (*paths, *site.getsitepackages(), site.getusersitepackages())


def location(module: ModuleType) -> str:
    # vars(), because a lazy module imports things when asked for an attribute.
    attributes = vars(module)
    return attributes.get("__file__") or next(iter(attributes.get("__path__") or ()), "")


def is_ours(module_name: str | None) -> bool:
    """Whether a module belongs to the engine or to its built-in plugins."""
    return (module_name or "").partition(".")[0] in OUR_PACKAGES


def is_installed(module_name: str | None) -> bool:
    """Whether a module is a library's, as opposed to the user's own script, notebook or file."""
    if module_name is None or module_name == "__main__":
        return False
    if is_ours(module_name):
        return True
    module = sys.modules.get(module_name)
    if not isinstance(module, ModuleType):
        return module_name.partition(".")[0] in sys.stdlib_module_names
    path = location(module)
    return not path or path.startswith(_library_folders()) or "site-packages" in path


def check_version(who: str, found: object, wanted: str) -> None:
    """Refuse a process with another version of the engine, whose bits could differ."""
    if found != wanted:
        has = f"{DISTRIBUTION} {found}" if isinstance(found, str) else f"no {DISTRIBUTION}"
        raise RunError(f"{who} has {has}, but the caller has {wanted}. Install that version there.")
