"""Sorted samples that are not built in full, against NumPy's sort."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import resample_engine as rs
import resample_plugins as rp
from resample_engine.ordered import Window, sorted_between

N = 61_000
rng = np.random.default_rng(1)
SAMPLES = {
    "continuous": rng.normal(size=N),
    "mostly zeros": rng.normal(size=N) * (rng.random(N) < 0.1),
    "descending": np.arange(N, 0.0, -1),
    "periodic": np.tile(np.arange(61.0), N // 61),
}


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("low", [0, 3000, N // 2, N - 2000])
def test_the_places_asked_for_hold_the_sorted_values(name, low):
    places, ordered = np.arange(low, low + 2000), sorted_between(SAMPLES[name], low, low + 1999)
    assert isinstance(ordered, Window) or name == "periodic"
    assert len(ordered) == N
    assert_array_equal(ordered.take(places), np.sort(SAMPLES[name])[places])


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("q", [0, 0.001, 0.5, 0.97, 1])
def test_a_long_samples_quantile_is_numpys_on_each_resample(name, q):
    result = rs.bootstrap(SAMPLES[name], rp.quantile(q=q), n_resamples=3, seed=1)
    assert_allclose(result.estimate, np.quantile(SAMPLES[name], q))
    assert_allclose(result.distribution, [np.quantile(result.resample(i), q) for i in range(3)])
