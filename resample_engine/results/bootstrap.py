"""The result of the bootstrap."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..caching import cached_property
from ..errors import InputError, check_choice
from ..inference.intervals import MOST_FAILED, Accuracy, Ends, Replicates
from ..inference.pvalues import proportion_error
from ..inference.rules import Declared, Rule, Student, as_data, from_data, smallest_tail
from ..inference.simultaneous import bonferroni_level, simultaneous_level
from . import plots
from .estimates import NO_BOUNDS, SIDES, Bounds, EstimateResult
from .table import MONTE_CARLO, TextTable

METHODS = ("expanded", "bca", "percentile", "basic", "normal", "studentized")
FEWEST_BEYOND = 5
"""An end nearer than this rank to the most extreme replicate is unsteady."""

# The field that a method needs, and what to say if the run lacks it.
_NEEDS = {
    "expanded": ("expansion", "does not fit this resampling scheme"),
    "bca": ("acceleration", "does not fit this resampling scheme"),
    "studentized": ("errors", "needs a standard error in each replicate, and this run has none"),
}
_WHY_REPLACED = {
    "bca": "BCa is undefined for {} (the leave-one-out values do not vary, or the replicates all "
    "lie on one side of the estimate)",
    "studentized": "The studentized interval is undefined or infinite for {} (too many standard "
    "errors are zero or missing)",
}
_WHY_NONE = {
    "failed": f"over {MOST_FAILED:.0%} of the replicates failed, as when a rare category is not "
    "drawn, and an interval from the rest would be too narrow. Merge rare categories if their own "
    "values matter. If rows are matched in small sets, name the sets with groups=, not strata=",
    "lone": "the value rests on a single row, group or stretch of the series, such as the one "
    "treated group, so the data cannot show its error",
    "extreme": "no resample can go beyond the estimate on one side, as with a maximum, a "
    "minimum or a quantile of many tied values, so the bootstrap cannot show its error",
    "saturated": "the value is the same in every resample, as at the end of its range, so the "
    "bootstrap cannot show its error",
    "short": "the series is too short to show how its rows depend on each other",
}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class BootstrapResult(EstimateResult):
    """The result of `bootstrap`.

    Read `estimate`, `standard_error`, `bias`, `distribution` and `confidence_interval()`.

    Attributes
    ----------
    method
        The default interval of the values that have no rule.
    named
        Whether the call named that method. A saved file then holds only what is already computed.
    rules
        For each value, the rule of its default interval, or None.
    withheld
        Whether the scheme fails to show the error of each value, or of all. Such a value has no
        default interval.
    scale
        The factor that takes a subsample's deviation from the estimate to the full sample's.
    acceleration
        BCa's constant for each value, NaN where undefined. None if BCa does not fit the scheme.
    expansion
        2 by k: the expanded interval's degrees of freedom and factor. None wherever BCa's is.
    errors
        The statistic's own standard errors, B + 1 by k: on the data, and then in each replicate,
        on the scale of the full sample. None if it has none.
    symmetric
        Whether the studentized interval is the symmetric one, as it is for clusters.
    """

    method: str
    named: bool = False
    rules: Sequence[Any] | None = None
    withheld: np.ndarray | bool = False
    scale: float = 1.0
    acceleration: np.ndarray | Callable[[], np.ndarray] | None = None
    expansion: np.ndarray | Callable[[], np.ndarray] | None = None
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
        estimate, values = self.estimates.item(j), self.replicates[:, j]
        # A value that the data do not define has no error, even if some resamples define it.
        return Replicates(
            estimate, values * math.nan if math.isnan(estimate) else values, self.scale
        )

    @cached_property
    def _summaries(self) -> list[Accuracy]:
        return [self._value(j).accuracy for j in range(len(self.names))]

    def inverted_pvalues(self, null_value: Any, alternative: str = "two-sided") -> np.ndarray:
        """For each value, one less the highest level at which its default interval excludes a null.

        `null_value` is one number, or one for each value. A value with no interval gets NaN. Where
        the ends come from B replicates, a tail's p-value is at least 1 / (B + 1).
        """
        check_choice("alternative", alternative, SIDES)
        nulls = np.broadcast_to(np.asarray(null_value, float), len(self.names)).tolist()
        each = enumerate(zip(nulls, self.uses_replicates))
        # An end that has Monte Carlo error does not repay a search to full precision.
        return np.array(
            [self._inverted(j, null, alternative, 24 if rough else 40) for j, (null, rough) in each]
        )

    def inverted_errors(
        self, null_value: Any, pvalues: np.ndarray, alternative: str = "two-sided"
    ) -> np.ndarray:
        """The Monte Carlo standard errors of `inverted_pvalues`.

        Each is the change in the p-value over one Monte Carlo error of the interval's nearer end.
        """
        nulls = np.broadcast_to(np.asarray(null_value, float), len(self.names)).tolist()
        errors, tails = np.where(np.isnan(pvalues), np.nan, 0.0), 1 + (alternative == "two-sided")
        for j in np.flatnonzero(self.uses_replicates & ~np.isnan(pvalues)).tolist():
            value, null, pvalue = self._value(j), nulls[j], pvalues.item(j) / tails
            low, high, _ = self._bounds_of(value, j, abs(1 - 2 * pvalue), None)
            side, step = ("greater", low.error) if null < value.estimate else ("less", high.error)
            step = step if math.isfinite(step) else 0.0  # The null is beyond every replicate.
            # An error needs few digits, so these searches are short.
            above, below = (self._inverted(j, null + d, side, 14) for d in (step, -step))
            count = len(value.ordered)
            errors[j] = tails * np.fmax(
                abs(above - below) / 2, proportion_error(int(pvalue * count), count)
            )
        return errors

    @property
    def uses_replicates(self) -> np.ndarray:
        """Whether the ends of each value's default interval come from the replicates."""
        return np.array([rule is None or rule.resamples for rule in self._rules])

    def _inverted(self, j: int, null: float, alternative: str, halvings: int) -> float:
        if self._usual[j].method == "none" or math.isnan(null):
            return math.nan
        value, rule = self._value(j), self._rules[j]
        excludes = {
            "greater": lambda level: self._bounds_of(value, j, level, None).low.value > null,
            "less": lambda level: self._bounds_of(value, j, level, None).high.value < null,
        }
        sides = excludes if alternative == "two-sided" else [alternative]
        if isinstance(rule, Student) and not self.named:  # Its tails need no search.
            distances = {"greater": value.estimate - null, "less": null - value.estimate}
            return min(1.0, len(sides) * min(rule.tail(distances[side]) for side in sides))
        least = 1 / (len(value.ordered) + 1) if rule is None or rule.resamples else 0
        tail = 1.0
        for side in sorted(sides, reverse=null > value.estimate):  # The likelier side comes first.
            if tail > 0.45:  # Once one end excludes the null, the other cannot.
                tail = min(tail, smallest_tail(excludes[side], halvings))
        return min(1.0, len(sides) * max(tail, least))

    @cached_property
    def _rules(self) -> Sequence[Rule | None]:
        return from_data(tuple(self.rules)) if self.rules else [None] * len(self.names)

    def _bounds(self, level: float, method: str | None) -> list[Bounds]:
        if method not in (None, *METHODS) and all(method == own.method for own in self._usual):
            method = None  # The default may be asked for by the name that it reports.
        if method is not None and check_choice("method", method, METHODS) in _NEEDS:
            field, lack = _NEEDS[method]
            if self._field(field) is None:
                saved = f"was not saved, as the call named method={self.method!r}"
                lack = saved if self.named and self.origin is None else lack
                raise InputError(f"method={method!r} {lack}. Leave out method=.")
        return [self._bounds_of(self._value(j), j, level, method) for j in range(len(self.names))]

    def _bounds_of(self, value: Replicates, j: int, level: float, asked: str | None) -> Bounds:
        """The interval by the method asked for or, where that is undefined, the next best."""
        asked, rule = asked or (self.method if self.named else None), self._rules[j]
        if math.isnan(value.estimate):
            return NO_BOUNDS
        if not asked and (self._withheld[j] or self._refusal(value, j)):
            return NO_BOUNDS
        if not asked and rule is not None:
            return Bounds(*rule.ends(value, level), rule.method)
        if not len(value.ordered):
            return NO_BOUNDS
        for method in dict.fromkeys([asked or self.method, "bca"]):
            ends = self._ends(value, j, level, method)
            if ends is None:
                continue
            if asked or method != "studentized" or math.isfinite(ends[1].value - ends[0].value):
                return Bounds(*ends, method)
        return Bounds(*value.percentile(level), "percentile")

    def _refusal(self, value: Replicates, j: int) -> str | None:
        """Why value j has no default interval, as a key of `_WHY_NONE`, if it has none."""
        return (self._rules[j] or Declared(self.method)).refusal(value)

    def _ends(self, value: Replicates, j: int, level: float, method: str) -> Ends | None:
        if method not in _NEEDS:
            return getattr(value, method)(level)
        needed = self._available(_NEEDS[method][0])
        if needed is None:
            return None
        if method == "expanded":
            return value.expanded(level, self._field("acceleration")[j], *needed[:, j].tolist())
        if method == "bca":
            return value.bca(level, needed[j])
        return value.studentized(level, needed[:, j], self.symmetric)

    @property
    def shows_dependence(self) -> bool:
        """Whether the replicates show how the values move together. Few clusters overstate it."""
        return all(bounds.method != "jackknife" for bounds in self._usual)

    def _simultaneous_level(self, level: float, alternative: str) -> float:
        used = [j for j, bounds in enumerate(self._usual) if bounds.method != "none"]
        if not self.shows_dependence:
            return bonferroni_level(level, len(used))
        return simultaneous_level(level, self.replicates[:, used], alternative)

    def _stored(self) -> dict[str, Any]:
        lazy = [field for field, _ in _NEEDS.values() if callable(self.__dict__[field])]
        if self.named and lazy:
            dropped: dict[str, Any] = dict.fromkeys(lazy)
            return replace(self, **dropped)._stored()
        return super()._stored() | {"rules": self.rules and as_data(tuple(self._rules))}

    @property
    def _unsteady(self) -> list[bool]:
        return [min(low.rank, high.rank) < FEWEST_BEYOND for low, high, _ in self._usual]

    @cached_property
    def _withheld(self) -> np.ndarray:
        return np.full(len(self.names), self.withheld)

    def _monte_carlo(self) -> dict[str, list[float]]:
        return {
            "standard_error": [summary.standard_error_error for summary in self._summaries],
            "bias": [summary.bias_error for summary in self._summaries],
            "low": [bounds.low.error for bounds in self._usual],
            "high": [bounds.high.error for bounds in self._usual],
        }

    def _notes(self) -> list[str]:
        notes = super()._notes() + self._missing_intervals()
        methods = np.array([bounds.method for bounds in self._usual])
        own = np.array([rule is None for rule in self._rules])
        for other in sorted(set(methods[own]) - {self.method, "none"}):
            reason = _WHY_REPLACED[self.method].format(self._listing(own & (methods == other)))
            notes.append(f"{reason}, so the {other} interval is given.")
        if few := self._listing(methods == "jackknife"):
            notes.append(
                f"Too few rows or groups bear on {few} for a bootstrap to show the error. The "
                "interval is a jackknife's t interval instead, and the standard error may be too "
                "small."
            )
        constant = np.array([summary.standard_error == 0 for summary in self._summaries])
        if eventless := self._listing(constant & (methods == "mid-p")):
            notes.append(
                f"All rows have the same outcome for {eventless}, so the interval is that of a "
                "proportion. If the outcome is an amount, such as revenue, the interval does not "
                "bound its mean."
            )
        ends = np.array([[low.value, high.value] for low, high, _ in self._usual])
        if unbounded := self._listing(~own & np.isinf(ends).any(axis=1)):
            notes.append(f"The data are too few to bound {unbounded}, so an end is infinite.")
        if unsteady := self._listing(self._unsteady):
            notes.append(
                f"Too few resamples were run for a steady 95% interval of {unsteady}: an end lies "
                f"among the {FEWEST_BEYOND} most extreme replicates. Raise n_resamples, or call "
                "extend()."
            )
        outside = (self.estimates < ends[:, 0]) | (self.estimates > ends[:, 1])
        if self.scale != 1.0 and (missed := self._listing(outside)):
            notes.append(
                f"The interval of {missed} misses the estimate. The statistic seems to change with "
                "the number of rows, so subsamples do not show its error. Use scheme='iid'."
            )
        if infinite := self._listing([s.standard_error == math.inf for s in self._summaries]):
            notes.append(
                f"Some replicates of {infinite} are infinite, so the standard error is too."
            )
        return notes

    def _missing_intervals(self) -> list[str]:
        """The notes that say why values have no default interval."""
        notes = []
        if withheld := self._listing(self._withheld):
            verdict = "The interval does not hold" if self.named else "No interval is given"
            notes.append(f"{verdict} for {withheld}, and the standard error does not apply either.")
        missing = np.array([bounds.method == "none" for bounds in self._usual]) | self.named
        missing &= ~self._withheld & ~self._undefined
        reasons = [flag and self._refusal(self._value(j), j) for j, flag in enumerate(missing)]
        for reason, words in _WHY_NONE.items():
            if names := self._listing([own == reason for own in reasons]):
                verdict = "The interval is in doubt" if self.named else "No interval is given"
                others = " The other values are not affected." * (set(reasons) != {reason})
                notes.append(f"{verdict} for {names}: {words}.{others}")
        return notes

    def _columns(self) -> dict[str, Any]:
        errors = {f"{name}_mc_error": column for name, column in self._monte_carlo().items()}
        return super()._columns() | errors

    def _table(self) -> TextTable:
        return self._table_of("", self._monte_carlo()["standard_error"], MONTE_CARLO)

    def _single_plots(self) -> plots.Kinds:
        def draw(ax: plots.Axes) -> None:
            value, (low, high, method) = self._value(0), self._usual[0]
            plots.histogram(ax, value.ordered, self.names[0], [low.value, high.value])
            plots.mark_span(ax, low.value, high.value, f"95% interval ({method})")
            plots.mark(ax, value.estimate, "estimate")

        return {"distribution": draw}
