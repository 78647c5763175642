"""One cell of the calibration study: a question asked of many simulated data sets, and its goal."""

import warnings
import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

RESAMPLES = 1999


@dataclass(frozen=True)
class Cell:
    """A rate to be measured, in percent.

    Attributes
    ----------
    table, statistic, data, size
        The cell's place in the study. They also seed it, so it does not depend on other cells.
    goal
        The least and the most that the rate may be. None where no method is known to hold.
    trial
        `trial(rng, peer)` simulates one data set. It returns a dict with the outcome of the default
        method as "ours" and, if `peer` is true, that of SciPy's default as "scipy". An interval
        adds its "width" and that of "bca".
    held_out
        Whether the population played no part in choosing the rules.
    exact
        Whether one trial gives the rate itself, by enumeration.
    effort
        The cell's share of the usual number of data sets.
    """

    table: str
    statistic: str
    data: str
    size: str
    goal: tuple[float, float] | None
    trial: Callable
    held_out: bool = False
    exact: bool = False
    effort: float = 1.0

    @property
    def name(self):
        return f"{self.table}: {self.statistic}, {self.data}, {self.size}"

    def count(self, simulations):
        return 1 if self.exact else max(1, round(simulations * self.effort))

    def outcomes(self, start, stop, peers=0):
        """Those of the data sets from `start` to `stop`. SciPy gets the first `peers` of all."""
        seed = zlib.crc32(self.name.encode())
        with warnings.catch_warnings(action="ignore"):  # SciPy warns where its BCa is undefined.
            return [
                self.trial(np.random.default_rng([seed, i]), i < peers) for i in range(start, stop)
            ]


def percent(outcomes, key):
    values = [outcome[key] for outcome in outcomes if key in outcome]
    return 100 * float(np.mean(values)) if values else None


def quietly(rng):
    """The options of a call within the study."""
    return {
        "n_resamples": RESAMPLES,
        "seed": int(rng.integers(2**62)),
        "workers": 1,
        "progress": False,
    }
