import numpy as np
import pytest
from scipy import stats

from resample_plugins.summaries.kendall import tau


@pytest.mark.parametrize("n", [2, 3, 16, 17, 100, 1025, 40_000])
@pytest.mark.parametrize("digits", [0, 1, 9])
def test_tau_agrees_with_scipy_with_and_without_ties(rng, n, digits):
    x = rng.normal(size=(4, n))
    x, y = x.round(digits), (x * [[-1], [0], [1], [50]] + rng.normal(size=(4, n))).round(digits)
    expected = [stats.kendalltau(a, b).statistic for a, b in zip(x, y)]
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(tau(x, y), expected, atol=1e-13)
