"""The bootstrap's schemes, as users name them. Each says how it draws and what it allows."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from ..errors import InputError, check_choice, check_count, unknown
from ..kernels.orders import choices
from .arrangements import Flips
from .base import WeightDraws
from .series import KINDS, Runs, block_length
from .units import Units
from .weights import DIRICHLET, MULTINOMIAL, POISSON, SUBSET, Weights


class Scheme:
    """A way to resample.

    Attributes
    ----------
    interval
        The default interval method.
    refuses
        The options that have no meaning with it, and why.
    """

    interval: ClassVar[str] = "percentile"
    refuses: ClassVar[dict[str, str]] = {}

    def __str__(self) -> str:
        return type(self).__name__.lower()

    @property
    def keeps_size(self) -> bool:
        """Whether a resample has as many rows, or groups, as the data."""
        return True

    @property
    def keeps_order(self) -> bool:
        """Whether neighbours in a resample depend on each other as they do in the data."""
        return False


class Reweighting(Scheme):
    """A scheme that draws rows or clusters."""

    def draws(self, key: int, units: Units, series: Callable[[], np.ndarray]) -> WeightDraws:
        """The draws on `units`. `series()` gives the columns whose dependence matters."""
        raise NotImplementedError

    def rescaling(self, units: Units) -> tuple[float, float]:
        """The estimate's spread over the replicates', and a resample's size over the data's."""
        return 1.0, 1.0

    def notes(self, draws: Any) -> list[str]:
        """What the reader should know about the scheme's `draws`."""
        return []


@dataclass(frozen=True)
class Exchangeable(Reweighting):
    """Weights of one law, which average 1."""

    name: str
    law: int

    def __str__(self) -> str:
        return self.name

    @property
    def interval(self) -> str:  # type: ignore[override]
        return "percentile" if self.law == DIRICHLET else "expanded"

    @property
    def keeps_size(self) -> bool:
        return self.law != POISSON

    def draws(self, key: int, units: Units, series: object) -> Weights:
        # Strata keep their sizes, and Poisson counts with a fixed total are multinomial.
        law = MULTINOMIAL if self.law == POISSON and units.stratified else self.law
        totals = None if law == POISSON else units.sizes.astype(float)
        return Weights(law, key, units, totals, bootknife=units.stratified)


@dataclass(frozen=True)
class Subsample(Reweighting):
    """Draw `size` rows, or groups, without replacement (Politis and Romano, 1994).

    Errors and intervals are rescaled to the full sample by sqrt(size / (n - size)), which assumes
    that the statistic converges at the usual rate. Strata and samples give rows in proportion.

    Examples
    --------
    >>> import resample_engine as rs
    >>> result = rs.bootstrap(range(100), "mean", scheme=rs.Subsample(20), seed=1)
    >>> len(result.resample(0)), round(result.standard_error)
    (20, 3)
    """

    size: int

    keeps_size: ClassVar = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", check_count("size", self.size))

    def __str__(self) -> str:
        return f"subsamples of {self.size}"

    def draws(self, key: int, units: Units, series: object) -> Weights:
        n = units.bounds[-1]
        if self.size >= n:
            raise InputError(f"size={self.size} must be below the {n} units that are resampled.")
        shares = self._shares(units)
        if not shares.all():
            raise InputError(
                f"size={self.size} would draw nothing from some stratum or sample. Use at least "
                f"{math.ceil(n / units.sizes.min())}."
            )
        return Weights(SUBSET, key, units, shares)

    def rescaling(self, units: Units) -> tuple[float, float]:
        n = int(units.bounds[-1])
        if not units.stratified:
            return math.sqrt(self.size / (n - self.size)), self.size / n
        # Small strata cannot all give the same fraction of their units.
        shares = self._shares(units)
        variance = (shares * (1 - shares / units.sizes)).sum() / self.size**2
        return 1 / math.sqrt(n * variance), self.size / n

    def _shares(self, units: Units) -> np.ndarray:
        """How many units each stratum gives."""
        return np.diff(np.round(units.bounds * (self.size / units.bounds[-1])))


@dataclass(frozen=True)
class Blocks(Reweighting):
    """Draw runs of consecutive rows, for a stationary time series.

    Parameters
    ----------
    length
        The length of a block, or its mean. By default it is estimated, and a note gives it.
    kind
        `"stationary"` has geometric lengths (Politis and Romano, 1994) and, like `"circular"`,
        wraps around the end. `"moving"` does not wrap (Künsch, 1989).

    Examples
    --------
    >>> import resample_engine as rs
    >>> result = rs.bootstrap(range(12), "mean", scheme=rs.Blocks(4, "moving"), seed=1)
    >>> rows = result.resample(0)
    >>> (rows[:4] - rows[0]).tolist()
    [0, 1, 2, 3]
    """

    length: float | None = None
    kind: str = "stationary"

    interval: ClassVar = "series"
    keeps_order: ClassVar = True
    refuses: ClassVar = {"groups": "blocks are cut from one series; name several with strata="}

    def __post_init__(self) -> None:
        check_choice("kind", self.kind, KINDS)
        if self.length is not None and self.kind != "stationary":
            check_count("length", self.length)
        if self.length is not None and not (isinstance(self.length, Real) and self.length >= 1):
            raise InputError(f"length={self.length!r} must be a number of at least 1.")

    def __str__(self) -> str:
        return f"{self.kind} blocks"

    def draws(self, key: int, units: Units, series: Callable[[], np.ndarray]) -> Runs:
        length, shortest = self.length, units.sizes.min()
        if length is None:
            columns = [np.split(c, units.bounds[1:-1]) for c in units.sorted(series()).T]
            length = min(max(block_length(c, self.kind) for c in columns), math.ceil(shortest / 3))
            length = length if self.kind == "stationary" else round(length)
        elif length >= shortest:
            raise InputError(
                f"length={length} must be below the {shortest} rows of the series; use 1 to "
                f"{shortest - 1}, or None to estimate it."
            )
        return Runs(KINDS[self.kind], key, units, float(length))

    def notes(self, draws: Runs) -> list[str]:
        return [f"The block length was estimated as {draws.length:.3g}."] * (self.length is None)


class NewResponse(Scheme):
    """A scheme that keeps the design, and adds new errors to the fitted values."""


@dataclass(frozen=True)
class Residual(NewResponse):
    """Draw the errors from the leverage-adjusted, centred residuals."""

    refuses: ClassVar = {
        "groups": "it moves residuals between rows; use scheme='wild' for clusters",
        "weights": "it gives every weighted residual one variance; use scheme='wild' or 'iid'",
    }


_ROOT5 = math.sqrt(5)
_WEBB = np.sqrt([1.5, 1, 0.5])


@dataclass(frozen=True)
class Wild(NewResponse):
    """Multiply each leverage-adjusted residual, or each group's, by a weight of mean 0, variance 1.

    Parameters
    ----------
    weights
        `"rademacher"` is ±1. `"mammen"` (1993) also keeps the skewness. `"webb"` (2023) has six
        values, for fewer than about a dozen groups.

    Examples
    --------
    >>> import pandas as pd, resample_engine as rs, resample_plugins as rp
    >>> data = pd.DataFrame({"x": range(8), "y": [1, 3, 2, 5, 4, 8, 6, 12]})
    >>> result = rs.bootstrap(data, rp.ols("y ~ x"), scheme=rs.Wild("webb"), seed=1)
    >>> result.confidence_interval().method
    'studentized'
    """

    weights: str = "rademacher"

    interval: ClassVar = "studentized"
    refuses: ClassVar = {"strata": "every residual stays in its own row already"}

    def __post_init__(self) -> None:
        check_choice("weights", self.weights, ("rademacher", "mammen", "webb"))

    def __str__(self) -> str:
        return f"wild, {self.weights.title()} weights"

    def multipliers(self, key: int, units: Units) -> Callable[[int, int], np.ndarray]:
        """A function from a range of replicates to their weights: replicates × units."""
        if self.weights == "rademacher":
            return Flips(key, units, None).signs
        count = units.count
        if self.weights == "webb":
            values = np.concatenate([-_WEBB, _WEBB])
            return lambda start, stop: values.take(choices(key, start, stop, count, 6))
        cut = round(2**40 * (_ROOT5 + 1) / (2 * _ROOT5))
        return lambda start, stop: (
            (choices(key, start, stop, count, 2**40) >= cut) * _ROOT5 + (1 - _ROOT5) / 2
        )


@dataclass(frozen=True)
class Parametric(Scheme):
    """Simulate each resample: `simulate(data, rng)` returns data in the form of `data`.

    Examples
    --------
    >>> import resample_engine as rs
    >>> exponential = rs.Parametric(lambda data, rng: rng.exponential(data.mean(), len(data)))
    >>> result = rs.bootstrap([1, 2, 3, 10], "mean", scheme=exponential, n_resamples=999, seed=1)
    >>> round(result.standard_error)
    2
    """

    simulate: Callable[[Any, np.random.Generator], Any]

    keeps_order: ClassVar = True
    refuses: ClassVar = dict.fromkeys(
        ("strata", "groups", "weights", "counts"), "simulate decides how rows are made"
    )

    def __post_init__(self) -> None:
        if not callable(self.simulate):
            raise InputError(f"simulate={self.simulate!r} must be a function (data, rng).")


IID = Exchangeable("iid", MULTINOMIAL)

_NAMED: dict[str, Scheme] = {
    "iid": IID,
    "bayesian": Exchangeable("Bayesian", DIRICHLET),
    "poisson": Exchangeable("Poisson", POISSON),
    "residual": Residual(),
    "wild": Wild(),
}


def as_scheme(given: object, **options: object) -> Scheme:
    """The scheme that `given` is or names, if it allows those of `options` that are set."""
    scheme = _NAMED.get(given) if isinstance(given, str) else given
    if not isinstance(scheme, Scheme):
        objects = ["rs.Wild(...)", "rs.Blocks(...)", "rs.Subsample(...)", "rs.Parametric(...)"]
        raise unknown("scheme", given, [*_NAMED, *objects])
    for option, reason in scheme.refuses.items():
        if options.get(option) is not None:
            raise InputError(f"{option}= has no meaning with the scheme '{scheme}': {reason}.")
    return scheme
