import math
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from resample_engine.draws.series import Runs
from resample_engine.draws.units import Units
from resample_engine.kernels.series import CIRCULAR, MOVING, STATIONARY, series_rows


@pytest.mark.parametrize(("kind", "starts"), [(MOVING, 148), (CIRCULAR, 151)])
def test_fixed_blocks_are_runs_from_uniform_starts(kind, starts):
    rows = series_rows(kind, 1, 0, 500, np.array([0, 151]), 4.0)
    first = rows[:, ::4]
    assert_array_equal(rows, (first.repeat(4, axis=1)[:, :151] + np.arange(151) % 4) % 151)
    counts = np.bincount(first.ravel())
    assert len(counts) == starts
    assert stats.chisquare(counts).pvalue > 1e-4


@pytest.mark.parametrize("length", [1.0, 2.5, 20.0])
def test_stationary_blocks_end_at_any_row_with_one_chance(length):
    rows = series_rows(STATIONARY, 2, 0, 2000, np.array([0, 100]), length)
    broken, chance = np.diff(rows) % 100 != 1, 0.99 / length
    assert stats.binomtest(broken.sum(), broken.size, chance).pvalue > 1e-4
    assert abs(np.corrcoef(broken[:, 1:].ravel(), broken[:, :-1].ravel())[0, 1]) < 0.01
    assert stats.chisquare(np.bincount(rows[:, -1])).pvalue > 1e-4


@pytest.mark.parametrize("kind", [STATIONARY, MOVING, CIRCULAR])
def test_sums_of_runs_are_exact_after_an_outlier_and_series_stay_apart(kind, rng):
    units = Units.of(0, rng.permutation(np.repeat([0, 1], [300, 12])))
    features = rng.normal(size=(312, 2))
    features[0, 1] = 1e15
    runs = Runs(kind, 3, replace(units, groups=np.array([1, 0])), 5.0)
    sums, rows = runs.sums(runs.arrange(features), 2, 30), runs.rows(2, 30)
    assert (units.strata[rows] == units.strata).all()
    for stratum, slot in enumerate([1, 0]):
        drawn = features[rows[:, units.strata == stratum]]
        assert_allclose(sums[:, slot], np.apply_along_axis(math.fsum, 1, drawn), 1e-11, 1e-11)
