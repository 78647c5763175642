"""The calibration study's cells for the intervals of a test set's accuracy, F1 and AUC."""

from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from scipy import stats

import resample_plugins as rp

from .calibration_intervals import USUAL, Sample, Statistic, coverage
from .cells import Cell

NEGATIVES = stats.norm()
POSITIVES = {
    "normal, AUC 0.76": stats.norm(1),
    "normal, AUC 0.92": stats.norm(2),
    "twice the spread, AUC 0.81": stats.norm(2, 2),
    "skewed, AUC 0.91": stats.gamma(2, 0.2, 0.9),
}
THRESHOLD = 1


def truth(name, law, share):
    hits, alarms = share * law.sf(THRESHOLD), (1 - share) * NEGATIVES.sf(THRESHOLD)
    if name == "auc":
        return law.expect(NEGATIVES.cdf)
    return 2 * hits / (share + hits + alarms) if name == "f1" else 1 - share + hits - alarms


def scored(name, law, positives, n, value, rng):
    """A test set of n rows, of which `positives` are positive on average, and at least one."""
    count = min(max(rng.binomial(n, positives / n), 1), n - 1)
    scores = np.r_[
        law.rvs(size=count, random_state=rng), NEGATIVES.rvs(size=n - count, random_state=rng)
    ]
    predicted = scores if name == "auc" else scores > THRESHOLD
    return Sample(pd.DataFrame({"y": np.arange(n) < count, "p": predicted}), value, ())


def trial_of(name, simulate):
    """A baseline release that has no metrics gives no outcomes."""
    if not hasattr(rp, "metric"):
        return lambda rng, peer: {}
    return coverage(Statistic(rp.metric(name, "y", "p"), None), simulate)


def cells():
    for name, data, share in product(("accuracy", "f1", "auc"), POSITIVES, (0.5, 0.1)):
        law = POSITIVES[data]
        value, words = truth(name, law, share), f"{data}, {share:.0%} positive"
        for positives in 10, 100:
            simulate = partial(scored, name, law, positives, round(positives / share), value)
            trial = trial_of(name, simulate)
            yield Cell(
                "metrics", name, words, f"{positives} positive", USUAL, trial, "skewed" in data
            )


CELLS = [*cells()]
