"""A scheme and a form that are added as docs/architecture.md says work with all the rest."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose

import resample_engine as rs
from resample_engine.draws.base import WeightDraws
from resample_engine.draws.schemes import Reweighting
from resample_engine.draws.streams import generator
from resample_engine.draws.units import Units
from resample_engine.estimators import lower
from resample_engine.estimators.base import Estimator
from resample_engine.estimators.offers import Batched

X = np.random.default_rng(1).exponential(size=40)


@dataclass(frozen=True)
class Doubles(WeightDraws):
    key: int
    units: Units

    def tile(self, start, stop):
        coins = [
            generator(self.key, i).integers(2, size=self.units.count) for i in range(start, stop)
        ]
        return 2.0 * np.array(coins)


class DoubleOrNothing(Reweighting):
    """Each unit is taken twice or not at all."""

    def draws(self, key, units, series):
        return Doubles(key, units)


class Largest(rs.Form):
    """`finish` gets the largest value of each resample."""


class LargestEstimator(Estimator):
    takes_weights = False

    def arguments(self, draw):
        return (draw.take(self.matrix).max(axis=0),)

    def of_weights(self, units):
        def of_tile(weights):
            largest = np.where(units.on_rows(weights) > 0, self.matrix[:, 0], -np.inf).max(axis=1)
            return self.outputs((largest,), len(weights))

        return Batched(of_tile, 16)


@pytest.mark.parametrize("groups", [None, np.arange(40) // 2])
@pytest.mark.parametrize(
    ("statistic", "plain"), [("mean", np.mean), ("median", np.median), (np.ptp, np.ptp)]
)
def test_a_new_scheme_serves_every_form(statistic, plain, groups):
    result = rs.bootstrap(
        X, statistic, scheme=DoubleOrNothing(), groups=groups, n_resamples=30, seed=1
    )
    assert_allclose(result.distribution, [plain(result.resample(i)) for i in range(30)])


@pytest.mark.parametrize("scheme", ["iid", "poisson", rs.Blocks(3), DoubleOrNothing()])
def test_a_new_form_serves_every_scheme(scheme, monkeypatch):
    monkeypatch.setitem(lower.ESTIMATORS, Largest, LargestEstimator)
    result = rs.bootstrap(X, Largest(finish=np.log), scheme=scheme, n_resamples=30, seed=1)
    assert result.route == "weights"
    assert_allclose(result.distribution, [np.log(result.resample(i).max()) for i in range(30)])
