"""Coverage of 95% intervals and size of 5% tests, by seeded simulation, beside SciPy's defaults.

Within a row every method sees the same data sets, and a row does not depend on which others run.
"""

import warnings
import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import resample_engine as rs
import resample_plugins as rp

from .timing import print_header, print_row
from .trials import (
    STATISTICS,
    Trial,
    classical_interval,
    classical_pvalue,
    interval,
    pvalue,
    scipy_bca,
    scipy_permutation,
    subsampled,
)

SIMULATIONS = {15: 1000, 50: 1000, 500: 400}


@dataclass(frozen=True)
class Column:
    name: str
    method: Callable
    statistics: tuple[str, ...] = tuple(STATISTICS)


MEANS, LINEAR = ("mean", "difference"), ("mean", "difference", "slope")
INDEPENDENT = "normal", "skewed", "heavy-tailed", "heteroscedastic"
CLUSTERED = "equal clusters", "unequal clusters"
SMOOTH = (*LINEAR, "correlation")
T_STAT, WEBB, BLOCKS = rp.t_stat(), rs.Wild("webb"), rs.Blocks()


@dataclass(frozen=True)
class Study:
    """One table. Its rows are those of the statistics that the first column serves."""

    title: str
    shapes: tuple[str, ...]
    columns: list[Column]

    @property
    def rows(self):
        return [
            (statistic, shape)
            for statistic in self.columns[0].statistics
            for shape in self.shapes
            # One sample has nothing that its spread could depend on.
            if shape != "heteroscedastic" or statistic not in ("mean", "median")
        ]

    def outcomes(self, statistic, shape, n, truth, simulations, names):
        """For each column that serves the statistic, or each of `names`, its answers."""
        rng = np.random.default_rng(zlib.crc32(f"{statistic} {shape} {n}".encode()))
        columns = [c for c in self.columns if statistic in c.statistics]
        columns = [c for c in columns if names is None or c.name in names]
        answers = []
        with warnings.catch_warnings(action="ignore"):  # SciPy's, where its BCa is undefined
            for _ in range(simulations or SIMULATIONS[n]):
                trial = Trial(statistic, shape, n, truth, rng)
                answers.append([column.method(trial) for column in columns])
        return dict(zip([c.name for c in columns], np.array(answers, float).swapaxes(0, 1)))

    def print(self, only):
        rows = [row for row in self.rows if only in " ".join([self.title, *row])]
        if rows:
            print(f"\n### {self.title}\n")
            print_header("Statistic", "Data", *self.extra, *[c.name for c in self.columns])
        for row in rows:
            for labels, cells in self.lines(*row):
                print_row(*row, *labels, *[cells.get(c.name, "") for c in self.columns])


class Intervals(Study):
    extra = ("n",)

    def measure(self, statistic, shape, n, simulations=None, names=None):
        """Each method's coverage and median width. An undefined interval misses."""
        ends = self.outcomes(statistic, shape, n, 0.5, simulations, names)
        return {
            name: (np.mean((low <= 0.5) & (high >= 0.5)), np.nanmedian(high - low))
            for name, (low, high) in zip(ends, map(np.transpose, ends.values()))
        }

    def lines(self, statistic, shape):
        for n in SIMULATIONS:
            figures, first = self.measure(statistic, shape, n), self.columns[0].name
            cells = {
                name: f"{100 * coverage:.0f}"
                + f" ({width / figures[first][1]:.2f})" * (name != first)
                for name, (coverage, width) in figures.items()
            }
            yield [n], cells


class Tests(Study):
    extra = ()

    def measure(self, statistic, shape, n, simulations=None, names=None):
        """Each method's share of true null hypotheses rejected."""
        pvalues = self.outcomes(statistic, shape, n, 0.0, simulations, names)
        return {name: np.mean(values <= 0.05) for name, values in pvalues.items()}

    def lines(self, statistic, shape):
        sizes = [self.measure(statistic, shape, n) for n in SIMULATIONS]
        yield [], {name: " / ".join(f"{100 * s[name]:.1f}" for s in sizes) for name in sizes[0]}


INDEPENDENT_INTERVALS = Intervals(
    "Intervals, independent rows",
    INDEPENDENT,
    [
        Column("default", interval()),
        Column("percentile", interval("percentile"), SMOOTH),
        Column("basic", interval("basic")),
        Column("normal", interval("normal")),
        Column("studentized", interval("studentized"), LINEAR),
        Column("jackknife", interval(call=rs.jackknife), SMOOTH),
        Column("SciPy BCa", scipy_bca),
        Column("classical", classical_interval),
    ],
)
SCHEME_INTERVALS = Intervals(
    "Intervals, other schemes",
    ("skewed", "heteroscedastic"),
    [
        Column("iid", interval(), ("mean", "slope")),
        Column("Bayesian", interval(scheme="bayesian"), ("mean",)),
        Column("Poisson", interval(scheme="poisson"), ("mean",)),
        Column("subsample", subsampled, ("mean",)),
        Column("residual", interval(scheme="residual"), ("slope",)),
        Column("wild", interval(scheme="wild")),
    ],
)
CLUSTERED_INTERVALS = Intervals(
    "Intervals, clusters",
    CLUSTERED,
    [
        Column("default", interval()),
        Column("BCa", interval("bca"), SMOOTH),
        Column("percentile", interval("percentile"), SMOOTH),
        Column("wild, Webb", interval(scheme=WEBB), ("slope",)),
        Column("jackknife", interval(call=rs.jackknife), SMOOTH),
        Column("classical", classical_interval),
    ],
)
SERIES_INTERVALS = Intervals(
    "Intervals, time series",
    ("autocorrelated",),
    [
        Column("stationary", interval(scheme=BLOCKS)),
        Column("stationary, normal", interval("normal", scheme=BLOCKS)),
        Column("circular", interval(scheme=rs.Blocks(kind="circular")), ("mean",)),
        Column("moving", interval(scheme=rs.Blocks(kind="moving")), ("mean",)),
        Column("classical", classical_interval),
    ],
)
INDEPENDENT_TESTS = Tests(
    "Tests, independent rows",
    INDEPENDENT,
    [
        Column("permutation", pvalue(rs.permutation_test)),
        Column("permutation, t", pvalue(rs.permutation_test, T_STAT), ("difference",)),
        Column("bootstrap", pvalue(rs.bootstrap_test)),
        Column("bootstrap, t", pvalue(rs.bootstrap_test, T_STAT), MEANS),
        Column("SciPy permutation", scipy_permutation, ("difference",)),
        Column("classical", classical_pvalue),
    ],
)
CLUSTERED_TESTS = Tests(
    "Tests, clusters",
    CLUSTERED,
    [
        Column("permutation", pvalue(rs.permutation_test), LINEAR),
        Column("bootstrap", pvalue(rs.bootstrap_test)),
        Column("bootstrap, t", pvalue(rs.bootstrap_test, T_STAT), MEANS),
        Column("bootstrap, iid", pvalue(rs.bootstrap_test, scheme="iid"), MEANS),
        Column("wild, Webb", pvalue(rs.bootstrap_test, scheme=WEBB), ("slope",)),
        Column("classical", classical_pvalue),
    ],
)
SERIES_TESTS = Tests(
    "Tests, time series",
    ("autocorrelated",),
    [
        Column("blocks", pvalue(rs.bootstrap_test, scheme=BLOCKS), ("mean", "slope")),
        Column("blocks, t", pvalue(rs.bootstrap_test, T_STAT, scheme=BLOCKS), ("mean",)),
        Column("classical", classical_pvalue),
    ],
)
STUDIES = (
    INDEPENDENT_INTERVALS,
    SCHEME_INTERVALS,
    CLUSTERED_INTERVALS,
    SERIES_INTERVALS,
    INDEPENDENT_TESTS,
    CLUSTERED_TESTS,
    SERIES_TESTS,
)


def main(only=""):
    for study in STUDIES:
        study.print(only)
