"""The results of the bootstrap and the jackknife."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..caching import cached_property
from ..errors import InputError, check_choice
from ..inference import jackknife
from ..inference.intervals import MOST_FAILED, Accuracy, End, Ends, Replicates
from . import plots
from .estimates import HEADER, NO_BOUNDS, Bounds, EstimateResult
from .table import MONTE_CARLO, TextTable, cut_line

if TYPE_CHECKING:
    from matplotlib.axes import Axes

METHODS = ("bca", "percentile", "basic", "normal", "studentized")
FEWEST_BEYOND = 5
"""An end nearer than this rank to the most extreme replicate is unsteady."""

# The field that a method needs, and what to say if the run lacks it.
_NEEDS = {
    "bca": ("acceleration", "does not fit this resampling scheme"),
    "studentized": ("errors", "needs a standard error in each replicate, and this run has none"),
}
_WHY_REPLACED = {
    "bca": "BCa is undefined for {} (the leave-one-out values do not vary, or the replicates all "
    "lie on one side of the estimate)",
    "studentized": "The studentized interval is undefined or infinite for {} (too many standard "
    "errors are zero or missing)",
}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class BootstrapResult(EstimateResult):
    """The result of `bootstrap`.

    Read `estimate`, `standard_error`, `bias`, `distribution` and `confidence_interval()`.

    Attributes
    ----------
    method
        The default interval.
    withheld
        Whether the scheme fails to show the error of each value, or of all. Such a value has no
        default interval.
    scale
        The factor that takes a subsample's deviation from the estimate to the full sample's.
    acceleration
        BCa's constant for each value, NaN where undefined. None if BCa does not fit the scheme.
    errors
        The statistic's own standard errors, B + 1 by k: on the data, and then in each replicate,
        on the scale of the full sample. None if it has none.
    symmetric
        Whether the studentized interval is the symmetric one, as it is for clusters.
    """

    method: str
    withheld: np.ndarray | bool = False
    scale: float = 1.0
    acceleration: np.ndarray | Callable[[], np.ndarray] | None = None
    errors: np.ndarray | Callable[[], np.ndarray] | None = None
    symmetric: bool = False

    @property
    def monte_carlo_error(self) -> dict[str, Any]:
        """The Monte Carlo standard errors of ``standard_error``, ``bias``, ``low`` and ``high``."""
        return {name: self._by_name(errors) for name, errors in self._monte_carlo().items()}

    @property
    def largest_error(self) -> float:
        """The largest Monte Carlo error of a standard error or a default interval's end.

        It is infinite while too few replicates lie beyond an end to tell.
        """
        if any(self._unsteady):
            return math.inf
        errors = [self._monte_carlo()[name] for name in ("standard_error", "low", "high")]
        return float(np.fmax.reduce(errors, axis=None))

    def _value(self, j: int) -> Replicates:
        # Not kept: the sorted copies would double the result's memory.
        return Replicates(self.estimates.item(j), self.replicates[:, j], self.scale)

    @cached_property
    def _summaries(self) -> list[Accuracy]:
        return [self._value(j).accuracy for j in range(len(self.names))]

    def _bounds(self, level: float, method: str | None) -> list[Bounds]:
        if method is not None and check_choice("method", method, METHODS) in _NEEDS:
            field, lack = _NEEDS[method]
            if self._field(field) is None:
                raise InputError(f"method={method!r} {lack}. Use method='percentile'.")
        return [self._bounds_of(j, level, method) for j in range(len(self.names))]

    def _bounds_of(self, j: int, level: float, asked: str | None) -> Bounds:
        """The interval by the method asked for or, where that is undefined, the next best."""
        value = self._value(j)
        unfit = self._withheld[j] or value.failed > MOST_FAILED * self.n_resamples
        if (unfit and not asked) or not len(value.ordered) or math.isnan(value.estimate):
            return NO_BOUNDS
        for method in dict.fromkeys([asked or self.method, "bca"]):
            ends = self._ends(value, j, level, method)
            if ends is None:
                continue
            if asked or method != "studentized" or math.isfinite(ends[1].value - ends[0].value):
                return Bounds(*ends, method)
        return Bounds(*value.percentile(level), "percentile")

    def _ends(self, value: Replicates, j: int, level: float, method: str) -> Ends | None:
        if method not in _NEEDS:
            return getattr(value, method)(level)
        needed = self._available(_NEEDS[method][0])
        if needed is None:
            return None
        if method == "bca":
            return value.bca(level, needed[j])
        return value.studentized(level, needed[:, j], self.symmetric)

    @property
    def _unsteady(self) -> list[bool]:
        return [min(low.rank, high.rank) < FEWEST_BEYOND for low, high, _ in self._usual]

    @cached_property
    def _withheld(self) -> np.ndarray:
        return np.full(len(self.names), self.withheld)

    @property
    def _missed(self) -> list[bool]:
        pairs = zip(self.estimates, self._usual, strict=True)
        return [estimate < low.value or estimate > high.value for estimate, (low, high, _) in pairs]

    def _monte_carlo(self) -> dict[str, list[float]]:
        return {
            "standard_error": [summary.standard_error_error for summary in self._summaries],
            "bias": [summary.bias_error for summary in self._summaries],
            "low": [bounds.low.error for bounds in self._usual],
            "high": [bounds.high.error for bounds in self._usual],
        }

    def _notes(self) -> list[str]:
        notes = super()._notes()
        methods = np.array([bounds.method for bounds in self._usual])
        if withheld := self._listing(self._withheld):
            notes.append(f"No interval is given for {withheld}, nor does the standard error apply.")
        if failed := self._listing((methods == "none") & ~self._withheld & ~self._undefined):
            notes.append(
                f"No interval is given for {failed}: over {MOST_FAILED:.0%} of the replicates "
                "failed, as when a rare category is not drawn, and an interval from the rest would "
                "be too narrow. The other values are not affected. Merge rare categories if "
                "their own values matter."
            )
        for other in sorted(set(methods) - {self.method, "none"}):
            reason = _WHY_REPLACED[self.method].format(self._listing(methods == other))
            notes.append(f"{reason}, so the {other} interval is given.")
        if unsteady := self._listing(self._unsteady):
            notes.append(
                f"Too few resamples for a steady 95% interval of {unsteady}: an end lies among "
                f"the {FEWEST_BEYOND} most extreme replicates. Raise n_resamples, or extend()."
            )
        if self.scale != 1.0 and (missed := self._listing(self._missed)):
            notes.append(
                f"The interval of {missed} misses the estimate, so the statistic seems to change "
                "with the number of rows, and subsamples do not show its error. Use scheme='iid'."
            )
        if infinite := self._listing([s.standard_error == math.inf for s in self._summaries]):
            notes.append(
                f"Some replicates of {infinite} are infinite, so the standard error is too."
            )
        return notes

    def _columns(self) -> dict[str, Any]:
        errors = {f"{name}_mc_error": column for name, column in self._monte_carlo().items()}
        return super()._columns() | errors

    def _table(self) -> TextTable:
        return TextTable(
            above=[self._run_line()],
            header=HEADER,
            rows=self._rows(self._monte_carlo()["standard_error"]),
            below=[*cut_line(len(self.names)), MONTE_CARLO],
        )

    def _single_plots(self) -> dict[str, Callable[[Axes], None]]:
        def draw(ax: Axes) -> None:
            value, (low, high, method) = self._value(0), self._usual[0]
            plots.histogram(ax, value.ordered, self.names[0], [low.value, high.value])
            plots.mark_span(ax, low.value, high.value, f"95% interval ({method})")
            plots.mark(ax, value.estimate, "estimate")

        return {"distribution": draw}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class JackknifeResult(EstimateResult):
    """The result of `jackknife`. Its replicates leave out each row, or each group, in turn.

    Read `estimate`, `standard_error`, `bias`, `influence` and `confidence_interval()`.

    Attributes
    ----------
    strata
        Each unit's sample or stratum, as an integer code.
    labels
        The groups' labels, if groups were left out.
    deletion
        What makes up for a unit that is left out. With ``"plain"``, nothing does. In a stratified
        sample, the rest of its stratum is ``"weighted"`` up, or it is ``"replaced"`` by a copy of
        the next unit if the statistic takes no weights.
    """

    strata: np.ndarray | None = None
    labels: np.ndarray | None = None
    deletion: str = "plain"

    @property
    def influence(self) -> Any:
        """(n - 1) times the estimate less the estimate without each unit.

        A Series, or a DataFrame with a column for each value, by row position or group label.
        """
        import pandas as pd

        values = jackknife.influence(self.estimates, self._left_out, self.strata)
        index = None if self.labels is None else self.labels.copy()
        frame = pd.DataFrame(values, index=index, columns=list(self.names))
        return frame.iloc[:, 0] if self.scalar else frame

    @property
    def _complete(self) -> bool:
        return True

    @cached_property
    def _left_out(self) -> np.ndarray:
        if self.deletion != "replaced" or self.strata is None:
            return self.replicates
        return jackknife.from_replacements(self.estimates, self.replicates, self.strata)

    @cached_property
    def _summaries(self) -> list[jackknife.Jackknife]:
        return [
            jackknife.jackknife(estimate, values, self.strata, pooled=self.deletion != "plain")
            for estimate, values in zip(self.estimates.tolist(), self._left_out.T, strict=True)
        ]

    def _bounds(self, level: float, method: str | None) -> list[Bounds]:
        from scipy.special import ndtri, stdtrit

        used = "t" if method is None else check_choice("method", method, ("t", "normal"))
        p = (1 + level) / 2
        failed = np.isnan(self.replicates.max(axis=0))
        bounds = []
        for estimate, summary, fails in zip(self.estimates.tolist(), self._summaries, failed):
            quantile = stdtrit(summary.df, p) if used == "t" else ndtri(p)
            margin = float(quantile) * summary.standard_error
            ends = End(estimate - margin, 0.0), End(estimate + margin, 0.0)
            bounds.append(NO_BOUNDS if fails and method is None else Bounds(*ends, used))
        return bounds

    def _notes(self) -> list[str]:
        notes = super()._notes()
        if withheld := self._listing(
            np.array([b is NO_BOUNDS for b in self._usual]) & ~self._undefined
        ):
            notes.append(
                f"No interval is given for {withheld}: the value rests on a single row or group, "
                "such as the one member of a category, whose error the jackknife cannot see. "
                "The other values are not affected."
            )
        return notes

    def _table(self) -> TextTable:
        unit = "rows" if self.labels is None else "groups"
        run = f"{self.n_resamples:,} {unit} left out in turn"
        return TextTable(
            above=["; ".join(filter(None, [self.details, run]))],
            header=HEADER,
            rows=self._rows([0.0] * len(self.names)),
            below=[*cut_line(len(self.names)), "There is no Monte Carlo error."],
        )

    def _single_plots(self) -> dict[str, Callable[[Axes], None]]:
        values = jackknife.influence(self.estimates, self._left_out, self.strata)[:, 0]
        return {"influence": lambda ax: plots.influence(ax, values, self.labels, self.names[0])}
