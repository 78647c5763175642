"""The one place where each value's default interval is chosen, from plain facts about the data."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from ..caching import cached_property
from ..ordered import Ordered
from .clusters import FEWEST_IN_A_SAMPLE, ClusterDesign, hansen_t, jackknife_t
from .jackknife import jackknife
from .rules import (
    Expanded,
    Joined,
    OrderStatistics,
    Proportion,
    Rule,
    Student,
    Variance,
    Wilson,
    Withheld,
)
from .series import FEWEST_RUNS, series_t
from .spread import Spread

FEWEST_ROWS = 7
"""The replicates of fewer rows than this do not reach far enough, so they get a t interval."""

PRIOR_MISTAKES = 0.75
"""A form's own number of trials counts for as much as a variance that rests on so many mistakes."""


class QuantileTerm(NamedTuple):
    """The `q` quantile of one sample, and its weight in a value.

    Attributes
    ----------
    ordered
        The sample, sorted at least within 6 √n + 2 places of the quantile, or wholly with `runs`.
    values, runs
        For a series or a few clusters, the sample in the order of its rows, and the run or cluster
        that each row is in.
    """

    weight: float
    q: float
    ordered: Ordered
    values: np.ndarray | None = None
    runs: np.ndarray | None = None


class Quantiles(NamedTuple):
    """What a value is made of. It is `additive` if it is the weighted sum of independent terms."""

    terms: Sequence[QuantileTerm]
    additive: bool = True


class Bounded(NamedTuple):
    """A value from `low` to `high` that varies about as a proportion of so many `trials` does.

    It is `counted` if, for independent rows, that is its law and no mere guess.
    """

    low: float
    high: float
    trials: float
    counted: bool


@dataclass(eq=False, kw_only=True)
class Evidence:
    """What the rules need to know of the data, and of each of the statistic's k values.

    It is filled in step by step, as each fact shows which others are worth finding.

    Attributes
    ----------
    design, stratified
        What is independent of what, and whether it was sampled in strata.
    weighted
        Whether the rows have sampling weights.
    units
        The number of rows, clusters or runs of rows in each compared sample.
    sizes
        The number of rows in each cluster, or in each run of a series.
    strata
        The stratum of each cluster, in a stratified sample of clusters.
    spread
        The moments of the leave-one-out values, by sample or stratum. None if they are of no use.
    left_out
        The values without each run of a series, or without each cluster if some value has few.
    clusters, few
        How the clusters bear on the values, and which values rest on too few of them.
    quantiles, powers
        The values that are functions of quantiles, and those that are a power of a variance.
    bounded
        The values that their form says are like proportions.
    steps
        The differences between the two outcomes of a row that a proportion may be counted in.
    eventless
        For a value that is a proportion in samples that have one outcome only: by sample, the
        change in the value if all the sample's rows had the other outcome.
    saturates
        Whether a value that does not vary may be at the end of its range, though the data do vary.
    """

    estimates: np.ndarray
    design: Literal["rows", "clusters", "series"]
    stratified: bool
    weighted: bool = False
    units: np.ndarray
    sizes: np.ndarray | None = None
    strata: np.ndarray | None = None
    spread: Spread | None = None
    left_out: np.ndarray | None = None
    clusters: ClusterDesign | None = None
    few: np.ndarray | None = None
    quantiles: Mapping[int, Quantiles] = field(default_factory=dict)
    powers: Mapping[int, float] = field(default_factory=dict)
    bounded: Mapping[int, Bounded] = field(default_factory=dict)
    steps: Sequence[float] = (1.0, 100.0)
    eventless: Mapping[int, Mapping[int, float]] = field(default_factory=dict)
    saturates: bool = False

    @property
    def independent_rows(self) -> bool:
        return self.design == "rows" and not (self.stratified or self.weighted)

    @cached_property
    def shape(self) -> np.ndarray | None:
        """The `Spread.shape` of the values, if they have a jackknife."""
        return None if self.spread is None else self.spread.shape(bootknife=self.stratified)

    @cached_property
    def expansions(self) -> list[list[float]]:
        """For each value, its acceleration, degrees of freedom and expansion."""
        return [self.by_size] * len(self.estimates) if self.shape is None else self.shape.T.tolist()

    @cached_property
    def by_size(self) -> list[float]:
        """The constants of a value that has no jackknife, as if all rows varied alike."""
        units = np.maximum(self.units, 2.0)
        if self.design == "clusters" and self.sizes is not None:
            evenness = self.sizes.mean() ** 2 / (self.sizes**2.0).mean()
            units = np.maximum(units * evenness, 2)
        df = (1 / units).sum() ** 2 / (1 / units**2 / (units - 1)).sum()
        expansion = math.sqrt((1 / (units - 1)).sum() / (1 / units).sum())
        return [math.nan, float(df), 1.0 if self.stratified else expansion]

    @cached_property
    def hansen(self) -> np.ndarray:
        """k × 2: the factor and the degrees of freedom of each value that has few clusters."""
        assert self.clusters is not None and self.few is not None and self.left_out is not None
        chosen = self.few & np.isfinite(self.left_out).all(axis=0)
        shared = len(self.clusters.report) < len(chosen)
        found = np.full((len(chosen), 2), np.nan)
        found[chosen] = np.transpose(self.clusters.hansen(np.ones(1, bool) if shared else chosen))
        return found


def choose(evidence: Evidence, j: int) -> Rule:
    """The rule of value j's default interval."""
    if _rests_on_one_unit(evidence, j):
        return Withheld("lone")
    if j in evidence.quantiles and (rule := _of_quantiles(evidence, j)):
        return rule
    if j in evidence.bounded and (rule := _of_bounded(evidence, j)):
        return rule
    if rule := _of_proportions(evidence, j):
        return rule
    if evidence.design == "series":
        return _of_series(evidence, j)
    if evidence.few is not None and evidence.few[j]:
        return _of_few_clusters(evidence, j)
    if evidence.spread is not None and _has_few_rows(evidence, j):
        return jackknife_t(evidence.spread, j)
    acceleration, df, expansion = evidence.expansions[j]
    if j in evidence.powers and evidence.spread is not None and not math.isnan(acceleration):
        power, error = evidence.powers[j], jackknife_t(evidence.spread, j).errors[0]
        variation = error / evidence.estimates.item(j) / power
        return Variance(acceleration, df, expansion, variation=variation, power=power)
    return Expanded(acceleration, df, expansion, saturates=evidence.saturates)


def _rests_on_one_unit(evidence: Evidence, j: int) -> bool:
    """Whether the value needs a sample that has a single row or cluster, and so no variance."""
    if evidence.units.min() > 1:
        return False
    if evidence.spread is None or len(evidence.units) <= 2:
        return True
    return not evidence.spread.sums[0, :, j].all()


def _has_few_rows(evidence: Evidence, j: int) -> bool:
    """Whether the samples in which the value varies are too small to be resampled."""
    if not evidence.independent_rows or evidence.units.min() >= FEWEST_ROWS:
        return False
    assert evidence.spread is not None
    counts, _, squares = evidence.spread.sums[:3, :, j]
    if math.isnan(evidence.expansions[j][0]) or counts.sum() < min(evidence.units.sum(), 100):
        return False
    counts = counts[squares > 0]
    return counts.sum() < FEWEST_ROWS or (len(counts) <= 2 and counts.min() < FEWEST_IN_A_SAMPLE)


def _of_few_clusters(evidence: Evidence, j: int) -> Rule:
    if evidence.left_out is None or not np.isfinite(left_out := evidence.left_out[:, j]).all():
        return Withheld("lone")
    estimate, (factor, df) = evidence.estimates.item(j), evidence.hansen[j].tolist()
    if not evidence.stratified:
        if _is_total(estimate, left_out):
            left_out = left_out * len(left_out) / (len(left_out) - 1)
        return hansen_t(estimate, left_out, factor, df)
    [found] = jackknife(evidence.estimates[[j]], left_out[:, None], evidence.strata, pooled=True)
    return Student("jackknife", min(found.df, df), (found.standard_error,))


def _of_series(evidence: Evidence, j: int) -> Rule:
    assert evidence.sizes is not None
    if len(evidence.sizes) < FEWEST_RUNS:
        return Withheld("short")
    if evidence.left_out is None or not np.isfinite(left_out := evidence.left_out[:, j]).all():
        return Withheld("lone")
    estimate, sizes = evidence.estimates.item(j), evidence.sizes
    if _is_total(estimate, left_out):
        left_out = left_out / (1 - sizes / sizes.sum())
    return series_t(estimate, left_out, sizes)


def _is_total(estimate: float, left_out: np.ndarray) -> bool:
    """Whether the value is a sum over the units, so that the rest must make up for one left out."""
    return math.isclose((estimate - left_out).sum(), estimate, rel_tol=1e-9) and estimate != 0


def _of_quantiles(evidence: Evidence, j: int) -> Rule | None:
    """None if the value is to be treated like any other statistic of a series."""
    terms, additive = evidence.quantiles[j]
    if any(term.q in (0, 1) for term in terms):
        return Withheld("extreme")
    in_series = evidence.design == "series"
    if in_series and (not additive or evidence.units.min() < FEWEST_RUNS):
        return None
    if additive and (terms[0].runs is not None or evidence.independent_rows):
        method = {"rows": "order statistics", "clusters": "jackknife", "series": "series"}
        parts = tuple(_order_statistics(term, in_series) for term in terms)
        return Joined(method[evidence.design], parts, tuple(term.weight for term in terms))
    # The share of a population that lies on the side that would raise the value.
    raising = [(1 - t.q if t.weight > 0 else t.q, len(t.ordered)) for t in terms]
    acceleration, df, expansion = evidence.by_size
    return Expanded(
        acceleration,
        df,
        expansion,
        all_above=max((share**n for share, n in raising), default=0.0),
        all_below=max(((1 - share) ** n for share, n in raising), default=0.0),
    )


def _order_statistics(term: QuantileTerm, in_series: bool) -> OrderStatistics:
    q, n, ordered = term.q, len(term.ordered), term.ordered
    position = q * (n - 1)
    below, above = ordered.take([math.floor(position), math.ceil(position)]).tolist()
    centre = below + (above - below) * (position % 1)
    law = _law_of_share_below(term, centre, in_series)
    reach = min(6 * math.sqrt(n), 8 * math.sqrt(n * q * (1 - q)) + 30) + 2
    reach += 0 if law is None else n * law.margin(1 - 1e-6)
    near = np.arange(max(math.ceil(position - reach), 0), min(math.floor(position + reach) + 1, n))
    return OrderStatistics(q, n, centre, ordered.take(near), near.item(0) + 1, law)


def _law_of_share_below(term: QuantileTerm, centre: float, in_series: bool) -> Student | None:
    """For rows that are not independent, the law of the share of them below the quantile."""
    if term.values is None or term.runs is None:
        return None
    sizes = np.bincount(term.runs)
    below = np.bincount(term.runs, (1 + np.sign(centre - term.values)) / 2)[sizes > 0]
    sizes = sizes[sizes > 0]
    share, left_out = below.sum() / sizes.sum(), (below.sum() - below) / (sizes.sum() - sizes)
    if in_series:
        law = series_t(share, left_out, sizes)
    else:
        factor, df = ClusterDesign.of_means(sizes[:, None]).hansen(np.ones(1, bool))
        law = hansen_t(share, left_out, factor.item(), df.item())
    return law if max(law.errors) else None


def _of_bounded(evidence: Evidence, j: int) -> Rule | None:
    """The mid-p rule for a proportion of independent rows, and otherwise Wilson's.

    The effective number of trials comes from the jackknife's variance, which few mistakes estimate
    badly. So it is drawn toward the form's own number, which stands alone at a bound. There, as
    in any proportion that does not vary, each cluster or run of a series is at most one trial.
    """
    low, high, trials, counted = evidence.bounded[j]
    share = min(max((evidence.estimates.item(j) - low) / (high - low), 0.0), 1.0)
    df, spread = math.inf, evidence.spread
    if share in (0, 1):
        trials = min(trials, evidence.units.sum().item()) if evidence.design != "rows" else trials
    elif spread is None or evidence.design == "series":
        return None
    elif not (counted and evidence.independent_rows):
        sizes, _, squares = spread.sums[:3, :, j]
        unit = spread.unit.item(j) / (high - low)
        variance = unit**2 * float(squares @ (1 - 1 / np.maximum(sizes, 1)))
        if not math.isfinite(variance):
            return None
        mistakes = trials * share * (1 - share)
        trials *= (PRIOR_MISTAKES + mistakes) / (PRIOR_MISTAKES + variance * trials**2)
        df, counted = evidence.by_size[1] if evidence.design == "clusters" else df, False
    part = Proportion(share * trials, trials) if counted else Wilson(share, trials, df)
    return Joined("mid-p" if counted else "Wilson", (part,), (high - low,))


def _of_proportions(evidence: Evidence, j: int) -> Rule | None:
    """The mid-p rule, if the value is a proportion or a difference of two.

    Rows that are not independent get it only if nothing varies. Each cluster is then one trial.
    """
    units, spread = evidence.units.tolist(), evidence.spread
    eventless = evidence.eventless.get(j, {})
    found = [(Proportion(0, units[sample]), change) for sample, change in eventless.items()]
    if spread is not None and not math.isnan(evidence.expansions[j][0]):
        if not evidence.independent_rows or len(units) != len(spread.strata) or len(units) > 2:
            return None
        # Two or three measurements take only two values by chance.
        small = min(units) < FEWEST_ROWS
        if small and abs(evidence.estimates[j]) > 1:
            return None
        for sample, (count, _, *powers) in enumerate(spread.sums[:, :, j].T.tolist()):
            if powers[0] > 0 and sample not in eventless:
                steps = (1.0,) if small else evidence.steps
                part = _counted(units[sample], int(count), powers, spread.unit.item(j), steps)
                if part is None:
                    return None
                found.append(part)
    if not found:
        return None
    parts, weights = zip(*found)
    return Joined("mid-p", parts, weights)


def _counted(
    n: int, deletions: int, powers: list[float], unit: float, steps: Sequence[float]
) -> tuple[Proportion, float] | None:
    """The proportion of `n` rows, and its step, that has these moments of leave-one-out values.

    The jackknife's pseudo-values of a proportion are its rows' outcomes, so they take two values,
    which holds just if their kurtosis is their squared skewness plus 1. Bundles of rows still show
    that if one outcome is rare, and then a proportion needs the rule most.
    """
    squares, cubes, fourths = powers
    tolerance = 1e-6 if deletions == n else 0.02
    if not math.isclose(fourths, cubes**2 / squares + squares**2 / deletions, rel_tol=tolerance):
        return None
    gap = math.sqrt((cubes / squares) ** 2 + 4 * squares / deletions)
    rarer = round(2 * squares / gap**2 / (1 + abs(cubes / squares) / gap))
    for step in steps:
        if math.isclose(gap * unit * (n - n / deletions), step, rel_tol=tolerance):
            return Proportion(rarer if cubes < 0 else n - rarer, n), step
    return None


def for_another_scheme(rule: Rule) -> Rule | None:
    """What stands of a rule under a scheme that has an interval of its own, such as the wild one.

    No scheme can make up for too few clusters, or for a sample that has no events.
    """
    if isinstance(rule, Expanded) or rule.method == "order statistics":
        return None
    return rule
