import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import resample_engine as rs
import resample_plugins as rp
from resample_plugins.regression.likelihood import families, passes

DERIVATIVES = {
    families.LOGIT: lambda eta, y: (y - expit(eta), expit(eta) * expit(-eta)),
    families.POISSON: lambda eta, y: (y - np.exp(eta), np.exp(eta)),
    families.LOG_GAMMA: lambda eta, y: (y / np.exp(eta) - 1, y / np.exp(eta)),
    families.INVERSE_GAMMA: lambda eta, y: (1 / eta - y, eta**-2),
}


@pytest.mark.parametrize("family", DERIVATIVES)
@pytest.mark.parametrize(("p", "n"), [(1, 3), (4, 512), (7, 1700)])
def test_a_pass_gives_what_numpy_does(family, p, n, rng):
    z, step, old = rng.random((p, n)), rng.random(p) / p, 1 + rng.random(n)
    y, weights = rng.random(n), rng.integers(1, 4, n) * (np.arange(n) // 600 != 1.0)
    weights = weights.astype(float)
    rows, gradient, reach = passes.advance(family.code, z, y, weights, old, step)
    eta, used = old + step @ z, weights > 0
    score, curvature = DERIVATIVES[family](eta, y)
    assert_allclose(rows[:, used], np.array([eta, score, curvature])[:, used], atol=1e-13)
    assert_allclose(gradient, z @ (weights * score))
    moved = step @ z / (old if family is families.INVERSE_GAMMA else 1)
    assert moved[used].max() * (1 - 1e-12) <= reach <= moved.max() * (1 + 1e-12)
    assert_allclose(passes.narrow_gram(z, weights, curvature), z * weights * curvature @ z.T)
    assert_array_equal(passes.drawn_columns(z.T.copy(), weights), np.vstack([z, weights])[:, used])


def test_the_exponential_is_right_to_the_last_bits_and_stays_finite():
    x = np.append(np.linspace(-700, 700, 100_001), [-1e300, 1e300])
    rows = passes.advance(families.POISSON.code, x[None], 0 * x, x**0, 0 * x, np.ones(1))[0]
    assert_allclose(rows[2, :-2], np.exp(x[:-2]), rtol=5e-16)
    assert 0 <= rows[2, -2] < 1e-300
    assert 1e300 < rows[2, -1] < np.inf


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
