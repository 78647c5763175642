"""Our side of a job, which is the whole public call, and the data that several jobs share."""

import numpy as np
import pandas as pd

import resample_engine as rs

from .agreement import Outcome

ONE = {"seed": 1, "workers": 1, "progress": False}


def interval(data, statistic, **options):
    return lambda: rs.bootstrap(data, statistic, **ONE | options).confidence_interval()


def outcome(test, data, statistic, read="pvalue", **options):
    def call():
        result = test(data, statistic, **ONE | options)
        return Outcome(result.statistic, getattr(result, read))

    return call


def regression(rng, n, p):
    """A frame, its formula, and the design and response as arrays."""
    x = rng.normal(size=(n, p))
    frame = pd.DataFrame(x, columns=[f"x{j}" for j in range(p)])
    frame["y"] = x.sum(axis=1) / p**0.5 + rng.normal(size=n)
    return (
        frame,
        "y ~ " + " + ".join(frame.columns[:-1]),
        np.column_stack([np.ones(n), x]),
        frame["y"].to_numpy(),
    )
