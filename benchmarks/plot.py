"""Draw docs/images/scaling.png: time against rows on one core, beside the fastest peer."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from . import goals
from .timing import best_time

SIZES = [10**power for power in range(2, 7)]
JOBS = {
    "Bootstrap of a mean": goals.mean,
    "OLS bootstrap, 4 predictors": lambda n: goals.ols(n, 4),
    "Welch t permutation": lambda n: goals.welch(n // 2, n // 2),
}


def main(only=""):
    figure, axes = plt.subplots(1, len(JOBS), figsize=(10, 3.2), sharey=True, layout="constrained")
    for ax, (title, job) in zip(axes, JOBS.items()):
        made = (job(n)(np.random.default_rng(n)) for n in SIZES)
        times = [(best_time(ours, 0.2), min(p.seconds(0.2) for p in peers)) for ours, peers in made]
        ax.loglog(SIZES, times, "o-", label=["resample-engine", "fastest peer"])
        ax.set(title=title, xlabel="rows")
        ax.grid(alpha=0.3)
    axes[0].set_ylabel("seconds for 9,999 resamples")
    axes[0].legend()
    figure.savefig(Path(__file__).parents[1] / "docs" / "images" / "scaling.png", dpi=90)
