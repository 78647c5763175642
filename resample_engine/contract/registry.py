"""Finding plugins by name: entry points, and modules that are registered by hand."""

from __future__ import annotations

import inspect
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import pluggy

from ..caching import cached_property
from ..errors import InputError, unknown
from . import hooks
from .forms import Form
from .metrics import METRICS, Metric

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Plugin:
    name: str
    kind: str
    package: str
    factory: hooks.Factory

    @property
    def summary(self) -> str:
        return (inspect.getdoc(self.factory) or "").partition("\n")[0]

    @cached_property
    def form(self) -> Form:
        """The form that its bare name stands for. A form never changes, so one serves all calls."""
        return self.factory()


class Package(NamedTuple):
    """What one package's hooks offer."""

    plugins: list[Plugin]
    metrics: list[Metric]
    functions: dict[str, Callable[..., Form | None]]


class Registry:
    """The plugins by name. Packages load one by one, so that a broken one stops no other."""

    def __init__(self) -> None:
        self._packages: dict[str, Package] = {}
        self._by_name: dict[str, Plugin] = {}
        self._broken: dict[str, str] = {}
        self._discovered = False
        self._lock = threading.RLock()

    def packages(self, without: str | None = None) -> list[Package]:
        with self._lock:
            if not self._discovered:
                self._discovered = True
                self._discover()
            return [package for name, package in self._packages.items() if name != without]

    def plugins(self, without: str | None = None) -> list[Plugin]:
        return [plugin for package in self.packages(without) for plugin in package.plugins]

    def metrics(self, without: str | None = None) -> dict[str, Metric]:
        """Return the built-in metrics and those of all packages, but `without`, by name."""
        return METRICS | {each.name: each for own in self.packages(without) for each in own.metrics}

    def add(self, module: object, package: str) -> None:
        """Add a package's plugins, or replace them if it was added before."""
        offered = _offered(module, package)
        with self._lock:
            taken = self.metrics(without=package)
            for metric in offered.metrics:
                if taken.setdefault(metric.name, metric) is not metric:
                    raise InputError(
                        f"{package} offers a metric named {metric.name!r}, which is taken. "
                        "Rename it."
                    )
            owners = {plugin.name: plugin for plugin in self.plugins(without=package)}
            for plugin in offered.plugins:
                owner = owners.setdefault(plugin.name, plugin)
                if owner.factory is not plugin.factory:
                    raise InputError(
                        f"{package} offers a plugin named {plugin.name!r}, and so does "
                        f"{owner.package}. Rename one of them."
                    )
            own = [plugin for plugin in offered.plugins if owners[plugin.name] is plugin]
            self._packages[package], self._by_name = offered._replace(plugins=own), owners

    def standing_for(self, function: Any, samples: Sequence[Any]) -> Form | None:
        """Return the first form that a package offers in place of a library's function."""
        own = getattr(function, "__module__", None) in (None, "__main__")
        if own or "<" in getattr(function, "__qualname__", ""):
            return None  # It is no library's, so the packages need not be loaded.
        for package in self.packages():
            for dotted, factory in package.functions.items():
                module, _, name = dotted.rpartition(".")
                known = getattr(sys.modules.get(module), name, None) is function
                if known and (form := factory(*samples)) is not None:
                    return form
        return None

    def find(self, name: str) -> Plugin:
        if name not in self._by_name:
            self.plugins()
        if plugin := self._by_name.get(name):
            return plugin
        error = unknown("plugin", name, sorted(self._by_name))
        raise InputError(" ".join([str(error), *self._broken.values()]))

    def _discover(self) -> None:
        from importlib.metadata import entry_points

        # This distribution's own come first, so that no other can take a built-in's name.
        found = [(e.dist.name if e.dist else e.name, e) for e in entry_points(group=hooks.PROJECT)]
        found.sort(key=lambda pair: (pair[0] != "resample-engine", pair[0]))
        for distribution, entry in found:
            try:
                self.add(entry.load(), entry.value)
            except (Exception, SystemExit) as error:
                self._broken[entry.name] = (
                    f"The plugin package {entry.name!r} of {distribution} was not loaded: "
                    f"{type(error).__name__}: {error}"
                )
        for message in self._broken.values():
            warnings.warn(message, stacklevel=2)


def _offered(module: object, package: str) -> Package:
    manager = pluggy.PluginManager(hooks.PROJECT)
    manager.add_hookspecs(hooks)
    try:
        manager.register(module, package)
        manager.check_pending()
    except pluggy.PluginValidationError as error:
        raise InputError(f"{package} is not a valid plugin package: {error}") from error
    kinds = "statistic", "model", "metric", "function"
    calls = {kind: getattr(manager.hook, f"resample_{kind}s") for kind in kinds}
    if not any(call.get_hookimpls() for call in calls.values()):
        raise InputError(
            f"{package} has no resample_statistics, resample_models, resample_metrics or "
            "resample_functions marked with rs.hookimpl."
        )
    offered = Package([], [], {})
    for found in calls.pop("function")():
        if not isinstance(found, Mapping) or not all(
            isinstance(name, str) and callable(factory) for name, factory in found.items()
        ):
            raise InputError(
                f"The resample_functions of {package} must return a dict from dotted names, such "
                "as 'numpy.std', to functions of the samples."
            )
        offered.functions.update(found)
    for kind, found in [(kind, found) for kind, call in calls.items() for found in call()]:
        if not isinstance(found, Iterable):
            raise InputError(f"The hooks of {package} must each return a list of plugins.")
        for each in found:
            if kind == "metric" and not isinstance(each, Metric):
                raise InputError(f"{package} offers {each!r} as a metric, but it is no rs.Metric.")
            if kind == "metric":
                offered.metrics.append(each)
            elif getattr(each, "is_plugin", False):
                offered.plugins.append(Plugin(each.__name__, kind, package, each))
            else:
                raise InputError(f"{package} offers {each!r} without rs.statistic or rs.model.")
    return offered


REGISTRY = Registry()


def build(name: str, /, *args: Any, **kwargs: Any) -> Form:
    """Call the plugin that is registered as `name`."""
    plugin = REGISTRY.find(name)
    return plugin.factory(*args, **kwargs) if args or kwargs else plugin.form


def register(module: object) -> None:
    """Make the plugins of a module available by name, in strings and job files.

    Raises
    ------
    InputError
        If the module has no hook, a misspelt one, or a name that another package has taken.
    """
    REGISTRY.add(module, getattr(module, "__name__", type(module).__name__))


def plugins() -> pd.DataFrame:
    """The registered plugins, with the columns name, kind, package and summary.

    Examples
    --------
    >>> import resample_engine as rs
    >>> rs.plugins().set_index("name").loc["ols", "kind"]
    'model'
    """
    import pandas as pd

    rows = [(p.name, p.kind, p.package, p.summary) for p in REGISTRY.plugins()]
    return pd.DataFrame(rows, columns=["name", "kind", "package", "summary"])


def metrics() -> dict[str, Metric]:
    """The metrics by name: the built-in ones, and those of all registered packages.

    Examples
    --------
    >>> import resample_engine as rs
    >>> rs.metrics()["auc"].takes
    'scores'
    """
    return REGISTRY.metrics()
