import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

from resample_engine.draws.units import Units
from resample_engine.kernels.orders import arranged, dealt, shuffle

RARE = 1e-4


def shuffled(key, start, stop, items, bounds):
    out = np.resize(items, (stop - start, items.shape[1]))
    shuffle(key, start, items if len(items) == 1 else out, bounds, out)
    return out


def test_every_shuffle_within_the_bounds_is_equally_likely():
    tile = shuffled(1, 0, 20000, np.arange(8)[None], np.array([0, 4, 5, 8]))
    orders, counts = np.unique(tile, axis=0, return_counts=True)
    each = itertools.product(itertools.permutations(range(4)), itertools.permutations(range(5, 8)))
    assert orders.tolist() == [[*first, 4, *last] for first, last in each]
    assert stats.chisquare(counts).pvalue > RARE


def test_a_long_shuffle_sends_any_item_anywhere():
    tile = shuffled(2, 0, 2000, np.arange(1500)[None], np.array([0, 1500]))
    assert (np.sort(tile) == np.arange(1500)).all()
    for place in 0, 512, 513, 1499:
        assert stats.chisquare(np.bincount(tile[:, place] // 50)).pvalue > RARE
    assert (tile == np.arange(1500)).sum(axis=1).mean() == pytest.approx(1, abs=0.1)


def test_a_shuffle_does_not_depend_on_the_range_or_the_items():
    items, bounds = np.arange(30)[None], np.array([0, 30])
    own = items + np.array([[100], [200]])
    assert_array_equal(
        shuffled(3, 7, 9, own, bounds), own[:, :1] + shuffled(3, 0, 9, items, bounds)[7:]
    )


def test_enumeration_gives_each_distinct_arrangement_once():
    first, last = [0, 2, 2, 1, 0], [3, 0, 3]
    found = arranged(np.arange(90), np.array(first + last), np.array([0, 5, 8]), np.array([30, 3]))
    each = itertools.product(*(set(itertools.permutations(part)) for part in (first, last)))
    assert sorted(found.tolist()) == sorted([*a, *b] for a, b in each)


def test_folds_are_dealt_evenly_and_alike_in_any_window():
    n = 9001
    folds = dealt(4, 0, Units.of(n).blocks(), 7)
    assert np.ptp(np.bincount(folds)) == 1
    assert (folds[1:] == folds[:-1]).mean() == pytest.approx(1 / 7, abs=0.02)
    window = Units(np.array([n]), before=np.array([4000]), held=np.array([300]))
    assert_array_equal(dealt(4, 0, window.blocks(), 7), folds[4000:4300])
