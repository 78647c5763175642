"""Weights against their exact laws, and sums against the weights."""

import math
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from resample_engine.draws.units import Units
from resample_engine.draws.weights import Weights
from resample_engine.kernels.sums import labelled_sums, moved_sums
from resample_engine.kernels.weights import (
    BLOCK,
    COIN,
    DIRICHLET,
    MULTINOMIAL,
    POISSON,
    SUBSET,
    block_totals,
)

RARE = 1e-4
LAWS = [MULTINOMIAL, SUBSET, DIRICHLET, POISSON, COIN]


def weights_of(law, units, slots=None):
    totals = units.sizes // 3 if law == SUBSET else units.sizes
    return Weights(
        law, 11, replace(units, groups=slots), None if law in (POISSON, COIN) else totals * 1.0
    )


def assert_follows(draws, law):
    """For a discrete law: each value is spread evenly over its step of the cdf."""
    values, places = np.unique(draws, return_inverse=True)
    below, mass = law.cdf(values - 1)[places], law.pmf(values)[places]
    assert mass.min() > 0
    spread = below + mass * np.random.default_rng(0).random(draws.shape)
    assert stats.kstest(spread.ravel(), "uniform").pvalue > RARE


@pytest.fixture
def units(rng):
    """Interleaved strata of three blocks, of one row, and of a few rows."""
    return Units.of(0, rng.permutation(np.repeat([0, 1, 2], [2 * BLOCK + 5, 1, 30])))


@pytest.mark.parametrize("n", [BLOCK + 1, BLOCK + 40, 5 * BLOCK + 700])
@pytest.mark.parametrize("share", [0.001, 0.4, 0.999])
def test_block_totals_are_binomial_hypergeometric_and_beta(n, share):
    blocks, total = Units.of(n).blocks(), round(n * share)
    for law in MULTINOMIAL, SUBSET, DIRICHLET:
        found = block_totals(law, 3, 0, 5000, blocks, np.array([[total]], float))
        assert_allclose(found.sum(axis=0), total)
        for chosen in [0], [-1], range(1, len(blocks), 2):
            size, drawn = blocks[chosen, 4].sum(), found[chosen].sum(axis=0)
            if law == DIRICHLET:
                assert stats.kstest(drawn / total, stats.beta(size, n - size).cdf).pvalue > RARE
            elif law == SUBSET:
                assert_follows(drawn, stats.hypergeom(n, size, total))
            else:
                assert_follows(drawn, stats.binom(total, size / n))


def test_block_totals_are_right_for_more_rows_than_32_bits_count():
    n, held = 10**10, 3 * BLOCK
    window = Units(np.array([n]), before=np.array([1000 * BLOCK]), held=np.array([held]))
    found = block_totals(MULTINOMIAL, 3, 0, 4000, window.blocks(), np.array([[n]], float))
    assert_follows(found.sum(axis=0), stats.binom(n, held / n))


def test_multinomial_weights_have_the_exact_joint_law():
    patterns, counts = np.unique(
        weights_of(MULTINOMIAL, Units.of(4)).tile(0, 30000), axis=0, return_counts=True
    )
    chances = stats.multinomial(4, [0.25] * 4).pmf(patterns)
    assert stats.chisquare(counts, 30000 * chances).pvalue > RARE


@pytest.mark.parametrize(("n", "size"), [(7, 3), (9, 1), (9, 8), (300, 1), (5, 0), (5, 5)])
def test_every_subset_is_equally_likely(n, size):
    tile = Weights(SUBSET, 2, Units.of(n), np.array([size], float)).tile(0, 10000)
    assert (tile.sum(axis=1) == size).all()
    counts = np.unique(tile @ np.random.default_rng(0).integers(2**40, size=n), return_counts=True)
    assert len(counts[1]) == math.comb(n, size)
    assert len(counts[1]) == 1 or stats.chisquare(counts[1]).pvalue > RARE


def test_dirichlet_weights_have_beta_margins():
    tile = weights_of(DIRICHLET, Units.of(5)).tile(0, 20000) / 5
    for k in 1, 2, 4:
        assert stats.kstest(tile[:, :k].sum(axis=1), stats.beta(k, 5 - k).cdf).pvalue > RARE


@pytest.mark.parametrize(
    ("law", "margin"), [(POISSON, stats.poisson), (COIN, lambda n: stats.binom(n, 0.5))]
)
def test_independent_weights_have_their_law_alone_and_added_up(law, margin):
    tile = weights_of(law, Units.of(BLOCK + 9)).tile(0, 500)
    assert_follows(tile[:40], margin(1))
    assert_follows(tile.sum(axis=1), margin(BLOCK + 9))
    assert_follows(tile[:, :9] + tile[:, BLOCK:], margin(2))


@pytest.mark.parametrize("law", [MULTINOMIAL, SUBSET, DIRICHLET])
def test_strata_keep_their_totals_and_no_row_is_favoured(law, units):
    weights = weights_of(law, units)
    tile = weights.tile(0, 300)
    assert_allclose(tile @ np.eye(3)[units.strata], np.tile(weights.totals, (300, 1)))
    large = tile[:, units.strata == 0]
    z = (large.mean(axis=0) - large.mean()) / large.std() * math.sqrt(300)
    assert abs(z.std() - 1) < 0.04
    assert np.abs(z).max() < 5.5


def test_drawn_rows_are_the_weights_in_random_order(units):
    weights = weights_of(MULTINOMIAL, units)
    for rows, counts in zip(weights.rows(3, 6), weights.tile(3, 6)):
        assert_array_equal(np.bincount(rows, minlength=units.count), counts)
        assert_array_equal(units.strata[rows], units.strata)
        assert abs(np.corrcoef(rows, np.arange(units.count))[0, 1]) < 0.05


@pytest.mark.parametrize("width", [1, 2, 3, 9])
@pytest.mark.parametrize("law", LAWS)
def test_sums_are_the_weights_times_the_features_in_any_range(law, width, units, rng):
    features = rng.normal(size=(units.count, width))
    features.flags.writeable = False
    for slots in None, np.array([1, 0, 1]):
        weights = weights_of(law, units, slots)
        sums = weights.sums(weights.arrange(features), 0, 40)
        slot = np.zeros(units.count) if slots is None else slots[units.strata]
        for s in range(sums.shape[1]):
            assert_allclose(sums[:, s], weights.tile(0, 40) * (slot == s) @ features, atol=1e-9)
        assert_array_equal(weights.sums(weights.arrange(features), 29, 35), sums[29:35])


@pytest.mark.parametrize("width", [2, 9])
@pytest.mark.parametrize("law", [SUBSET, COIN])
def test_both_sides_of_a_split_are_summed_accurately_beside_an_outlier(law, width, units, rng):
    on, off = rng.normal(size=(2, units.count, width))
    on[7] = off[7] = 1e18
    weights = weights_of(law, units)
    found, tile = (
        weights.split(weights.arrange(on), weights.arrange(off), 5, 25),
        weights.tile(5, 25),
    )
    assert_allclose(found, np.stack([tile @ on, (1 - tile) @ off], axis=1), 1e-9, 1e-9)


@pytest.mark.parametrize("width", [1, 9])
@pytest.mark.parametrize("law", LAWS)
def test_windows_of_rows_see_the_weights_of_the_whole(law, width, units, rng):
    features, whole = rng.normal(size=(units.count, width)), weights_of(law, units)
    tile = whole.tile(0, 4)
    for low, high in (0, 1), (1, 4000), (4000, 4300), (4300, units.count):
        strata = units.strata[low:high]
        before, held = (np.bincount(s, minlength=3) for s in (units.strata[:low], strata))
        part = replace(whole, units=Units(units.sizes, strata, None, before, held))
        assert_array_equal(part.tile(0, 4), tile[:, low:high])
        sums = part.sums(part.arrange(features[low:high]), 0, 4)[:, 0]
        assert_allclose(sums, tile[:, low:high] @ features[low:high], atol=1e-9)


def test_sums_by_label(rng):
    features, labels = rng.normal(size=(20, 3)), rng.integers(0, 3, 20)
    members, orders = np.eye(4)[labels].T, np.array([rng.permutation(20) for _ in range(5)])
    assert_allclose(labelled_sums(features, labels, 4), members @ features)
    assert_allclose(moved_sums(features, orders, labels, 4), members @ features[orders])


def test_counts_from_bytes_have_the_binomial_law_in_every_place():
    n, replicates = 10_000, 3000
    counts = Weights(MULTINOMIAL, 5, Units.of(n), np.array([n], float)).tile(0, replicates)
    assert (counts.sum(axis=1) == n).all()
    found = np.bincount(np.minimum(counts, 8).astype(int).ravel())
    law = stats.binom(n, 1 / n)
    expected = counts.size * np.append(law.pmf(range(8)), law.sf(7))
    assert stats.chisquare(found, expected).pvalue > 1e-3
    assert stats.chisquare(counts.sum(axis=0)).pvalue > 1e-3
    neighbours = np.corrcoef(counts[:, :-1].ravel(), counts[:, 1:].ravel())[0, 1]
    assert abs(neighbours + 1 / n) < 4 / counts.size**0.5
