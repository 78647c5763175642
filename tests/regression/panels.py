"""Simulated panels for the tests of absorbed effects and of instruments."""

import numpy as np
import pandas as pd


def panel(units=60, years=8, states=12, seed=0, kept=0.8):
    """An unbalanced panel in which half of the states adopt a policy, each in a year of its own."""
    rng = np.random.default_rng(seed)
    unit, year = np.divmod(np.arange(units * years), years)
    state, n = unit % states, units * years
    start = np.where(np.arange(states) % 2, rng.integers(1, years, states), years)
    frame = pd.DataFrame({"unit": unit, "year": year, "state": state})
    frame["post"] = (year >= start[state]).astype(float)
    level, shared = rng.normal(size=units)[unit], rng.normal(size=n)
    frame["z"], frame["z2"], frame["w"] = rng.normal(size=(3, n))
    frame["x"] = level + frame.z + 0.5 * frame.z2 + 0.3 * frame.w + shared
    noise = rng.normal(size=(states, years))[state, year] + rng.normal(size=n) + shared
    frame["y"] = 0.8 * frame.post + 0.5 * frame.x - frame.w + 3 * level + year + noise
    frame["weight"], frame["shop"] = rng.uniform(0.5, 3, n), rng.integers(n // 4, size=n)
    return frame[rng.random(n) < kept].reset_index(drop=True)
