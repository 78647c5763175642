"""The streams, through the kernels that expose them. Seeds are fixed, so no test is flaky."""

import numpy as np
import pytest
from scipy import stats

from resample_engine.compiling import kernel
from resample_engine.draws.streams import generator, key_of, library_seed
from resample_engine.kernels.orders import choices
from resample_engine.kernels.random import below, exponential, open_stream, uniform, word

RARE = 1e-4


def uniforms(key, replicates, size):
    return (choices(key, 0, replicates, size, 2**50) + 0.5) / 2**50


def assert_uncorrelated(rows):
    """All pairs' correlations, scaled, are standard normal."""
    z = np.corrcoef(rows)[np.triu_indices(len(rows), 1)] * np.sqrt(rows.shape[1])
    assert stats.kstest(z, "norm").pvalue > RARE
    assert np.abs(z).max() < 5.5


def test_words_are_those_of_splitmix64():
    golden, mask = 0x9E3779B97F4A7C15, 2**64 - 1

    def mix(z):
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 & mask
        z = (z ^ z >> 27) * 0x94D049BB133111EB & mask
        return z ^ z >> 31

    assert mix(golden) == 0xE220A8397B1DCDAF  # SplitMix64's first output from the state 0.
    salt = mix(mix(8 * golden & mask) ^ 12345)
    start = mix(salt + golden & mask)
    words = [mix((start + i * golden & mask) ^ salt) for i in range(5)]
    assert choices(12345, 7, 8, 5, 2**40)[0].tolist() == [word >> 24 for word in words]


@kernel
def variates(count: int, size: int) -> np.ndarray:
    stream, out = open_stream(9, 0, 0), np.empty((4, count))
    for i in range(count):
        out[0, i], out[1, i] = word(stream, i) >> np.uint64(12), uniform(stream, i)
        out[2, i], out[3, i] = below(stream, i, size), exponential(stream, i)
    return out


@pytest.mark.parametrize("size", [1, 1000, 2**52])
def test_conversions_through_bits_equal_plain_arithmetic(size):
    top_bits, u, index, waiting = variates(100_000, size)
    assert np.array_equal(u, (top_bits + 0.5) / 2**52)
    assert np.array_equal(index, np.floor(u * size))
    np.testing.assert_allclose(waiting, -np.log(u), rtol=1e-14, atol=1e-14)


@pytest.mark.parametrize("options", [2, 3, 7, 1000, 4097])
def test_indices_are_uniform(options):
    counts = np.bincount(choices(1, 0, 100, 5000, options).ravel())
    assert len(counts) == options
    assert RARE < stats.chisquare(counts).pvalue < 1 - RARE


@pytest.mark.parametrize("axis", [0, 1])
def test_neighbouring_triples_are_uniform_along_replicates_and_positions(axis):
    draws = np.moveaxis(choices(2, 0, 600, 600, 8), axis, 0)
    cells = draws[0::3] * 64 + draws[1::3] * 8 + draws[2::3]
    assert stats.chisquare(np.bincount(cells.ravel(), minlength=512)).pvalue > RARE


def test_replicates_are_uncorrelated_and_never_overlap():
    values = uniforms(3, 200, 2000)
    assert_uncorrelated(values)
    assert len(np.unique(values)) == values.size


@pytest.mark.parametrize("keys", [range(100), [key_of(seed, "draws") for seed in range(100)]])
def test_neighbouring_seeds_are_unrelated(keys):
    runs = np.array([uniforms(key, 40, 50).ravel() for key in keys])
    assert_uncorrelated(runs)
    assert len(np.unique(runs)) == runs.size


def test_keys_differ_by_seed_and_purpose_and_fit_a_kernel():
    seeds = [0, 1, 2, 2**64, 2**200]
    keys = {key_of(seed, purpose) for seed in seeds for purpose in ("draws", "plugin", 0, 1)}
    assert len(keys) == 20
    assert all(0 <= key < 2**63 for key in keys)


def test_each_replicate_has_its_own_generator_and_library_seed():
    assert_uncorrelated(np.array([generator(5, i).random(500) for i in range(60)]))
    seeds = {library_seed(5, i) for i in range(-1, 999)}
    assert len(seeds) == 1000
    assert max(seeds) < 2**31
