"""Absorbed effects and median regression beside their peers, as rows of the headline table."""

import numpy as np
import pandas as pd
import statsmodels.api as sm

import resample_engine as rs
import resample_plugins as rp

from .peers import loop
from .timing import Peer

ONE = {"seed": 1, "workers": 1, "progress": False}
FORMULA = "y ~ post + x | unit + year"


def panel(rng, units=3000, years=12, states=50):
    """Half of the states adopt a policy, each in a year of its own."""
    unit, year = np.divmod(np.arange(units * years), years)
    start = np.where(np.arange(states) % 2, rng.integers(1, years, states), years)
    frame = pd.DataFrame({"unit": unit, "year": year, "state": unit % states})
    frame["post"], frame["x"] = 1.0 * (year >= start[frame.state]), rng.normal(size=len(frame))
    shocks = rng.normal(size=(states, years))[frame.state, year] + rng.normal(size=units)[unit]
    return frame.assign(y=0.2 * frame.post + frame.x + shocks + rng.normal(size=len(frame)))


def absorbed_wild_test(rng):
    import pyfixest

    frame = panel(rng)
    model = rp.ols(FORMULA, terms=["post"])
    fit = Peer(
        "one pyfixest fit", lambda _: pyfixest.feols(FORMULA, frame, {"CRV1": "state"}), 1, 1
    )
    return lambda: rs.bootstrap_test(frame, model, groups="state", **ONE).pvalue, [fit]


def absorbed_bootstrap(rng):
    import pyfixest

    frame = panel(rng)
    members = list(frame.groupby("state").indices.values())

    def refit(rng):
        rows = np.concatenate([members[g] for g in rng.integers(len(members), size=len(members))])
        return pyfixest.feols(FORMULA, frame.take(rows), "iid", lean=True, copy_data=False).coef()

    def ours():
        return rs.bootstrap(frame, rp.ols(FORMULA), groups="state", **ONE).confidence_interval()

    return ours, [loop("pyfixest loop", refit)]


def median_regression(rng, n=10**4):
    x = sm.add_constant(rng.normal(size=(n, 3)))
    y = x.sum(axis=1) + rng.normal(size=n)
    frame = pd.DataFrame(x[:, 1:], columns=["a", "b", "c"]).assign(y=y)
    model = rp.quantile_regression("y ~ a + b + c")

    def refit(rng):
        rows = rng.integers(n, size=n)
        return sm.QuantReg(y[rows], x[rows]).fit(0.5).params

    return lambda: rs.bootstrap(frame, model, **ONE).confidence_interval(), [
        loop("statsmodels loop", refit)
    ]


JOBS = [
    ("wild cluster test, 3,000 units × 12 years absorbed, 50 clusters", 0.25, absorbed_wild_test),
    ("cluster bootstrap, 3,000 units × 12 years absorbed, 50 clusters", 50, absorbed_bootstrap),
    ("median regression bootstrap, n = 10⁴, 3 predictors", 80, median_regression),
]
