"""The result of a permutation, bootstrap or Monte Carlo test."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..caching import cached_property
from ..errors import check_fraction
from ..inference import pvalues
from ..inference.simultaneous import step_down
from . import plots
from .base import ReplicatedResult
from .interval import Interval
from .table import MONTE_CARLO, TextTable, cut_line, number, probability, rows_shown


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TestResult(ReplicatedResult):
    """The result of `permutation_test`, `bootstrap_test` or `monte_carlo_test`.

    Read `statistic`, `pvalue`, `adjusted_pvalue`, `classical_pvalue` and `null_distribution`.

    Attributes
    ----------
    observed
        The statistic of the data.
    exact
        Whether the replicates are all arrangements of the data, the observed one among them.
    alternative
        ``"two-sided"``, ``"greater"``, ``"less"`` or ``"absolute"``, or for a bootstrap test
        ``"balanced"`` or ``"interval"``.
    null
        The null hypothesis, in words.
    classical
        The textbook test's p-values.
    estimates
        The coefficients or correlations, if what is tested is their t.
    noise
        Rounding error that the statistic is known to have. Values this close are ties.
    centre
        The statistic's value under the null hypothesis, from which absolute values are measured.
    pivots
        The studentized statistic of the data and then of each replicate, (B + 1) by k, if the
        p-values compare those in place of the statistic itself.
    inversion
        Under ``"interval"``, the p-values that come from intervals, as `Tails` describes them. Any
        other value is counted by its absolute value.
    nulls
        The null values, if the call gave others than the statistic's own.
    joint
        Whether a row of replicates shows how the values move together, as max-T needs.
    imposed
        The null distribution, if `replicates` are only the data's own, moved to the null value.
    refined
        The p-values that were estimated by importance sampling, in the form of `inversion`.
    """

    __test__ = False  # not a test case, whatever pytest makes of the name

    observed: np.ndarray
    exact: bool
    alternative: str
    null: str
    classical: np.ndarray | None = None
    estimates: np.ndarray | None = None
    noise: np.ndarray | float = 0.0
    centre: np.ndarray | float = 0.0
    pivots: np.ndarray | None = None
    inversion: Mapping[str, np.ndarray] | None = None
    nulls: np.ndarray | None = None
    joint: bool = True
    imposed: np.ndarray | Callable[[], np.ndarray] | None = None
    refined: Mapping[str, np.ndarray] | None = None

    @property
    def statistic(self) -> Any:
        """The statistic of the data."""
        return self._by_name(self.observed)

    @property
    def estimate(self) -> Any:
        """The coefficient or correlation whose t is the statistic; otherwise the statistic."""
        return self._by_name(self.observed if self.estimates is None else self.estimates)

    @property
    def pvalue(self) -> Any:
        """A tail's p is b / N if `exact`, else (b + 1) / (B + 1). Ties count as extreme."""
        return self._by_name(self.tails.pvalues)

    @property
    def adjusted_pvalue(self) -> Any:
        """The p-value adjusted for testing all values at once, by step-down max-T.

        Tests that do not share their resamples, or rest on few clusters, get Holm's adjustment.
        """
        return self._by_name(self._adjusted[0])

    def adjust(self, method: str) -> pd.Series:
        """Return the p-values adjusted for testing all values at once, as a Series by name.

        `"holm"` bounds the chance of any false rejection. `"bh"` (Benjamini and Hochberg) and
        `"by"` (Benjamini and Yekutieli) bound the expected share of false rejections, the latter
        however the tests depend on each other. Undefined values are not counted.

        Examples
        --------
        >>> import pandas as pd, resample_engine as rs, resample_plugins as rp
        >>> data = pd.DataFrame({"a": [1, 2, 3, 4, 5, 6], "b": [1, -2, 3, -4, 5, -3]})
        >>> rs.permutation_test(data, rp.mean(["a", "b"])).adjust("holm").to_dict()
        {'a': 0.0625, 'b': 1.0}
        """
        return pd.Series(pvalues.adjust(self.tails.pvalues, method), index=self._index.copy())

    def confidence_interval(self, level: float = 0.95) -> Interval:
        """Return the null values that the test does not reject, which unpack as ``low, high``.

        The test is repeated on its own draws, so the interval leaves out a null value just when
        its p-value is at most 1 - `level`. A one-sided test gives a one-sided interval, and an end
        is infinite if the resamples are too few to reject anything.

        Raises
        ------
        InputError
            If the test takes no `null_value`, or the result was opened from a file.

        Examples
        --------
        >>> import resample_engine as rs
        >>> test = rs.permutation_test(([7, 8, 9, 11], [1, 2, 3, 4, 6]), "mean_difference")
        >>> [round(end, 6) for end in test.confidence_interval()]
        [2.5, 8.5]
        """
        level = check_fraction("level", level, 0.95)
        origin: Any = self._origin("give a confidence interval")
        ends = map(self._by_name, origin.confidence_limits(self, level))
        fields = dict(zip(("low", "high", "low_error", "high_error"), ends))
        return Interval(**fields, level=level, method="inversion")

    @property
    def classical_pvalue(self) -> Any:
        """The p-value of the textbook test, or None if there is none for the design."""
        return None if self.classical is None else self._by_name(self.classical)

    @property
    def null_distribution(self) -> np.ndarray:
        """The replicates in the order drawn, B or B by k, read-only.

        A test of very many values keeps only counts, and computes its replicates when asked.
        """
        return self._null_replicates[:, 0] if self.scalar else self._null_replicates.view()

    @property
    def _null_replicates(self) -> np.ndarray:
        return self.replicates if self.imposed is None else self._field("imposed")  # type: ignore[no-any-return]

    @property
    def monte_carlo_error(self) -> dict[str, Any]:
        """The Monte Carlo standard errors of ``pvalue`` and ``adjusted_pvalue``."""
        return {
            "pvalue": self._by_name(self.tails.errors),
            "adjusted_pvalue": self._by_name(self._adjusted[1]),
        }

    @property
    def largest_error(self) -> float:
        """The largest Monte Carlo error of a p-value."""
        return float(np.fmax.reduce(self.tails.errors))

    @cached_property
    def tails(self) -> pvalues.Tails:
        """The counts behind `pvalue`."""
        return replace(self._counted_tails, inversion=self.inversion or self.refined)

    @property
    def _counted_tails(self) -> pvalues.Tails:
        return pvalues.count_tails(
            *self.compared,
            alternative=self.counted_alternative,
            tolerance=self.tolerance,
            exact=self.exact,
        )

    def _max_t(self, plain: pvalues.Tails) -> pvalues.Tails:
        """The counts of max-T on standardised values, given those of the `plain` test."""
        observed, replicates = self.compared[0], np.ascontiguousarray(self.compared[1])
        frame = pvalues.NullMoments.of(observed, replicates)
        moments = frame.moments(frame.sums(replicates), plain.exact)
        steps = pvalues.StepDown.of(observed, *moments, self.alternative, self.tolerance)
        return steps.tails(steps.hits(replicates), plain)

    @property
    def counted_alternative(self) -> str:
        """The alternative by which replicates are counted, for the values that count them."""
        return "absolute" if self.alternative == "interval" else self.alternative

    @property
    def _undefined(self) -> np.ndarray:
        return np.isnan(self.observed)

    @property
    def _complete(self) -> bool:
        return self.exact

    @cached_property
    def compared(self) -> tuple[np.ndarray, np.ndarray]:
        """The data's values and the replicates' on the scale on which they are counted."""
        if self.pivots is not None:
            return self.pivots[0].copy(), self.pivots[1:]
        if np.any(self.centre):
            return self.observed - self.centre, self.replicates - self.centre
        return self.observed, self.replicates

    @cached_property
    def tolerance(self) -> np.ndarray:
        """How near to an observed value a replicate must be to tie with it."""
        return np.fmax(pvalues.tolerances(*self.compared), self.noise)

    @cached_property
    def _adjusted(self) -> tuple[np.ndarray, np.ndarray]:
        """The adjusted p-values, never below the plain ones, and their Monte Carlo errors."""
        plain = joint = self.tails
        if self.inversion is not None or not self.joint:
            adjusted = pvalues.holm(plain.pvalues)
            if self.joint and len(self.names) > 1:
                adjusted = step_down(plain.pvalues, self.compared[1], self.alternative)
            return adjusted, plain.errors * adjusted / np.maximum(plain.pvalues, 1e-300)
        if len(self.names) > 1:
            joint = self._max_t(plain)
            if self.refined is not None:
                # Where no replicate reaches a value, max-T says only that p is under its floor.
                holm = pvalues.holm(plain.pvalues)
                errors = plain.errors * holm / plain.pvalues
                used = (joint.counts[0] == 0) & (holm < joint.pvalues)
                joint = replace(joint, inversion={"used": used, "pvalues": holm, "errors": errors})
        raised = joint.pvalues > plain.pvalues
        return (
            np.where(raised, joint.pvalues, plain.pvalues),
            np.where(raised, joint.errors, plain.errors),
        )

    def _columns(self) -> dict[str, Any]:
        columns = {
            "estimate": self.estimates,
            "null_value": self.nulls,
            "statistic": self.observed,
            "pvalue": self.tails.pvalues,
            "adjusted_pvalue": self._adjusted[0],
            "classical_pvalue": self.classical,
            "pvalue_mc_error": self.tails.errors,
        }
        return {name: column for name, column in columns.items() if column is not None}

    def _notes(self) -> list[str]:
        notes = super()._notes()
        absolute = self.alternative == "absolute" and self.inversion is None
        if absolute and (one_signed := self._listing(self._one_signed)):
            notes.append(
                f"Under the null hypothesis {one_signed} is never on the other side of "
                f"{'its null value' if np.any(self.centre) else 0}, so "
                "alternative='absolute' counts one tail only. For both, use 'two-sided'."
            )
        return notes

    @property
    def _one_signed(self) -> np.ndarray:
        replicates = self.compared[1]
        return (replicates < 0).any(axis=0) != (replicates > 0).any(axis=0)  # type: ignore[no-any-return]

    def _plotted(self, shown: np.ndarray) -> np.ndarray:
        return self._null_replicates[:, shown]

    def _shown(self, most: int) -> np.ndarray:
        """The positions of all values or, if there are too many, of the most significant."""
        if len(self.names) <= most:
            return np.arange(len(self.names))
        order = np.lexsort((self.tails.pvalues, self._adjusted[0]))
        return np.array(rows_shown(self.names, most, order.tolist()))

    def _table(self) -> TextTable:
        shown = self._shown(self._most_rows)

        def cells(word: Callable[..., str], *columns: np.ndarray) -> list[str]:
            return list(map(word, *(column[shown].tolist() for column in columns)))

        columns = {"": [self.names[j] for j in shown]}
        if self.estimates is not None:
            columns["estimate"] = cells(number, self.estimates)
        columns["statistic"] = cells(number, self.observed)
        columns["p-value"] = cells(probability, self.tails.pvalues, self.tails.errors)
        if len(self.names) > 1:
            columns["adjusted p"] = cells(probability, *self._adjusted)
        if self.classical is not None:
            columns["classical p"] = cells(probability, self.classical)
        exact = f"all {self.n_resamples:,} arrangements"
        return TextTable(
            above=[
                self._run_line(run=exact if self.exact else ""),
                f"Null hypothesis: {self.null.rstrip('.')}. Alternative: {self.alternative}.",
            ],
            header=list(columns),
            rows=list(zip(*columns.values())),
            below=[
                *cut_line(len(self.names), "most significant", len(shown)),
                "There is no Monte Carlo error." if self.exact else MONTE_CARLO,
            ],
        )

    def _plots(self) -> plots.Kinds:
        def null(ax: plots.Axes) -> None:
            observed = self.observed.item(0)
            label = f"{self.names[0]} under the null hypothesis"
            plots.histogram(ax, self._null_replicates[:, 0], label, [observed])
            plots.mark(ax, observed, f"observed, p = {probability(self.tails.pvalues[0])}")

        def side_by_side(ax: plots.Axes) -> None:
            shown = self._shown(plots.MOST_NAMES)
            names = [self.names[j] for j in shown]
            plots.null_ranges(ax, names, self.observed[shown], self._plotted(shown))
            plots.say_if_cut(ax, len(self.names), "most significant")

        return {"null": null if len(self.names) == 1 else side_by_side}
