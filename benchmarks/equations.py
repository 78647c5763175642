"""The headline jobs of models that solve estimating equations, and their peers."""

from dataclasses import replace

import numpy as np
import pandas as pd

import resample_plugins as rp

from . import peers


def logistic(rng, predictors):
    """The data, the statistic and the peers."""
    x, frame = _predictors(rng, predictors)
    y = 1.0 * (x.sum(axis=1) / predictors**0.5 + rng.normal(size=len(x)) > 0)
    design = np.column_stack([np.ones(len(x)), x])
    edi = peers.edi_logistic(design, y).with_goal(5 if predictors == 3 else 2)
    others = [peers.statsmodels_logistic(design, y), edi]
    return frame.assign(y=y), rp.logistic("y ~ " + " + ".join(frame)), others


def cox(rng, predictors):
    """The data, the statistic and the peers. No times tie, and about a quarter are censored."""
    x, frame = _predictors(rng, predictors)
    event, end = rng.exponential(np.exp(-x.sum(axis=1) / 2)), rng.exponential(3, len(x))
    time, died = np.minimum(event, end), 1.0 * (event <= end)
    model = rp.cox("time ~ " + " + ".join(frame), event="died")
    return frame.assign(time=time, died=died), model, [statsmodels_cox(x, time, died)]


def statsmodels_cox(x, time, died):
    from statsmodels.duration.hazard_regression import PHReg

    start = PHReg(time, x, died, ties="efron").fit().params

    def replicate(rng):
        rows = rng.integers(len(x), size=len(x))
        return PHReg(time[rows], x[rows], died[rows], ties="efron").fit(start_params=start).params

    return replace(peers.loop("statsmodels loop", replicate), least=1)  # A fit takes a second.


def _predictors(rng, count):
    x = rng.normal(size=(10**4, count))
    return x, pd.DataFrame(x).add_prefix("x")
