import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import resample_engine as rs
import resample_plugins as rp
from resample_plugins.regression.likelihood import passes

DERIVATIVES = {
    passes.LOGIT: lambda eta, y: (y - expit(eta), expit(eta) * expit(-eta)),
    passes.POISSON: lambda eta, y: (y - np.exp(eta), np.exp(eta)),
    passes.LOG_GAMMA: lambda eta, y: (y / np.exp(eta) - 1, y / np.exp(eta)),
}


@pytest.mark.parametrize("family", DERIVATIVES)
@pytest.mark.parametrize(("p", "n"), [(1, 3), (4, 512), (7, 1700)])
def test_a_pass_gives_what_numpy_does(family, p, n, rng):
    z, eta, y = rng.random((p, n)), rng.normal(size=(3, n)), rng.random(n)
    weights = rng.integers(0, 4, (3, n)).astype(float)
    scores, curvatures = eta.copy(), np.empty((3, n))
    passes.derivatives(family, y, weights, scores, curvatures)
    assert_allclose([scores, curvatures], weights * DERIVATIVES[family](eta, y), atol=1e-13)
    theta, offset = rng.random(p) / p, eta[0]
    total = passes.total_score(family, z, y, offset, theta, weights[0], np.empty((0, n)))
    assert_allclose(total, z @ (weights[0] * DERIVATIVES[family](theta @ z + offset, y)[0]))
    thetas, found = rng.random((3, p)) / p, np.empty((3, n))
    totals = passes.total_scores(family, z, y, offset, thetas, weights, found)
    wanted = weights * DERIVATIVES[family](thetas @ z + offset, y)
    assert_allclose(totals, wanted[0] @ z.T)
    assert_allclose(found, wanted[1])
    assert_allclose(passes.narrow_products(z, curvatures), z * curvatures[:, None] @ z.T)


def test_the_exponential_is_right_to_the_last_bits_and_stays_finite():
    x = np.append(np.linspace(-700, 700, 100_001), [-1e300, 1e300])[None]
    found = np.empty(x.shape)
    passes.derivatives(passes.POISSON, 0 * x[0], x**0, x.copy(), found)
    assert_allclose(found[0, :-2], np.exp(x[0, :-2]), rtol=5e-16)
    assert 0 <= found[0, -2] < 1e-300
    assert 1e300 < found[0, -1] < np.inf


@pytest.mark.parametrize("apart", [1, 1e-2, 1e-5])
@pytest.mark.parametrize("cv", [3, 10, rs.Rolling(4, gap=3), rs.OutOfBag(2)], ids=str)
def test_wide_fits_are_those_of_statsmodels_however_collinear(cv, apart, rng):
    x = rng.normal(size=(1500, 20))
    x[:, 1] = x[:, 0] + apart * x[:, 1]
    frame = pd.DataFrame(x).add_prefix("x")
    formula, y = "y ~ " + " + ".join(frame), rng.poisson(np.exp(x.sum(axis=1) / 8))
    result = rs.cross_validate(frame.assign(y=y), rp.glm(formula, "poisson"), cv=cv, seed=1)
    x, predictions = sm.add_constant(x), np.atleast_2d(result.predictions)[0]
    for split in range(1 if isinstance(cv, rs.OutOfBag) else 3):
        train, test = result.resample(split)
        fit = sm.GLM(y[train], x[train], sm.families.Poisson()).fit(tol=1e-12)
        assert_allclose(predictions[test], fit.predict(x[test]), rtol=1e-8)


@pytest.mark.parametrize("seed", range(20))
def test_equal_odds_tie_in_auc(seed):
    rng = np.random.default_rng(seed)
    x, y = (rng.permutation(40) % 2 for _ in range(2))
    data = pd.DataFrame({"x": x, "y": y})
    result = rs.cross_validate(data, rp.logistic("y ~ x"), cv=5, metric="auc", seed=1)
    exact = []
    for train, test in map(result.resample, range(5)):
        rates = data.iloc[train].groupby("x")["y"].mean().to_numpy()
        exact.append(roc_auc_score(y[test], rates[x[test]]))
    assert_allclose(result.score, np.mean(exact))
