"""Absorbed effects and median regression beside their peers, as rows of the headline table."""

import numpy as np
import pandas as pd
import statsmodels.api as sm

import resample_engine as rs
import resample_plugins as rp

from .agreement import Outcome
from .calls import interval, outcome
from .peers import loop
from .timing import Peer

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
    frame = panel(rng)

    def fit(_):
        import pyfixest

        return Outcome(pyfixest.feols(FORMULA, frame, {"CRV1": "state"}).tstat()["post"], None)

    ours = outcome(rs.bootstrap_test, frame, rp.ols(FORMULA, terms=["post"]), groups="state")
    return ours, [Peer("one pyfixest fit", fit, 1, 1)]


def absorbed_bootstrap(rng):
    frame = panel(rng)
    members = list(frame.groupby("state").indices.values())

    def refit(rng):
        import pyfixest

        rows = np.concatenate([members[g] for g in rng.integers(len(members), size=len(members))])
        return pyfixest.feols(FORMULA, frame.take(rows), "iid", lean=True, copy_data=False).coef()

    return interval(frame, rp.ols(FORMULA), groups="state"), [loop("pyfixest loop", refit)]


def median_regression(rng, n=10**4):
    x = sm.add_constant(rng.normal(size=(n, 3)))
    y = x.sum(axis=1) + rng.normal(size=n)
    frame = pd.DataFrame(x[:, 1:], columns=["a", "b", "c"]).assign(y=y)
    model = rp.quantile_regression("y ~ a + b + c")

    def refit(rng):
        rows = rng.integers(n, size=n)
        return sm.QuantReg(y[rows], x[rows]).fit(0.5).params

    return interval(frame, model), [loop("statsmodels loop", refit)]
