import threading
import time

import numpy as np
import pandas as pd
import pytest

import resample_engine as rs
import resample_plugins as rp
from resample_engine.scheduler import Runner, map_on_threads


def where(item):
    time.sleep(0.002)
    return item, threading.get_ident()


@pytest.mark.parametrize("workers", [1, 3])
def test_a_pass_keeps_its_order_and_the_calls_number_of_workers(workers):
    with Runner(workers=workers):
        items, threads = zip(*map_on_threads(where, range(40), 0.08))
    assert items == tuple(range(40))
    assert len(set(threads)) == workers


def test_outside_a_call_a_pass_stays_in_its_thread():
    with Runner(workers=3):
        pass
    assert {thread for _, thread in map_on_threads(where, range(8), 1.0)} == {threading.get_ident()}


@pytest.mark.parametrize("n", [20_000, 140_000])
def test_the_acceleration_has_the_same_bits_on_any_number_of_threads(rng, n):
    frame = pd.DataFrame(rng.gamma(2, size=(n, 10))).add_prefix("x")
    model = rp.ols("x0 ~ " + " + ".join(frame.columns[1:]))
    one, three = (rs.bootstrap(frame, model, n_resamples=1, seed=1, workers=w) for w in (1, 3))
    np.testing.assert_array_equal(one.acceleration, three.acceleration)
    deviations = rs.jackknife(frame, model).influence.to_numpy()
    deviations = deviations - deviations.mean(axis=0)
    expected = (deviations**3).sum(axis=0) / (6 * (deviations**2).sum(axis=0) ** 1.5)
    np.testing.assert_allclose(one.acceleration, expected, atol=1e-8)
