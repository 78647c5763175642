"""Quantile regression, against SciPy's linear programming and Engel's published fits."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.optimize import linprog

import resample_engine as rs
import resample_plugins as rp


def loss(data, coefficients, q):
    residuals = data.y.to_numpy() - design(data) @ np.asarray(coefficients)
    return residuals @ (q - (residuals < 0))


def design(data):
    return np.column_stack([np.ones(len(data)), data.a, data.b])


def least_loss(data, q):
    return -linprog(-data.y, A_eq=design(data).T, b_eq=np.zeros(3), bounds=(q - 1, q)).fun


def table(rng, kind, n):
    x = rng.integers(3, size=(n, 2)) if kind == "ties" else rng.normal(size=(n, 2))
    y = x.sum(axis=1) + rng.standard_t(2, n)
    if kind == "outliers":
        x[0, 0], y[1] = 1e6, 1e7
    return pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": y.round() if kind == "ties" else y})


# Koenker and Bassett (1982), to the digits that R's quantreg prints.
@pytest.mark.parametrize(
    ("q", "wanted"),
    [(0.1, [110.1416, 0.4018]), (0.5, [81.4822, 0.5602]), (0.9, [67.3509, 0.6863])],
)
def test_engels_food_expenditure(q, wanted):
    engel = sm.datasets.engel.load_pandas().data
    result = rs.bootstrap(
        engel, rp.quantile_regression("foodexp ~ income", q), seed=1, n_resamples=999
    )
    assert result.estimate.tolist() == pytest.approx(wanted, abs=1e-4)
    assert result.estimate.tolist() == pytest.approx(
        sm.QuantReg(engel.foodexp, sm.add_constant(engel.income)).fit(q).params.tolist(), rel=1e-4
    )
    low, high = result.confidence_interval()
    assert low["income"] < wanted[1] < high["income"]


@pytest.mark.parametrize("kind", ["smooth", "ties", "outliers"])
@pytest.mark.parametrize(("n", "q", "groups"), [(25, 0.5, None), (600, 0.9, None), (600, 0.25, 6)])
def test_each_replicate_solves_the_linear_program_of_its_resample(rng, kind, n, q, groups):
    data = table(rng, kind, n).sort_values("y")
    labels = groups and np.arange(n) * groups // n
    model = rp.quantile_regression("y ~ a + b", q)
    result = rs.bootstrap(data, model, groups=labels, n_resamples=8, seed=1)
    assert result.route == "weights"
    for rows, fit in zip(
        [data, *map(result.resample, range(8))], [result.estimate, *result.replicates]
    ):
        assert loss(rows, fit, q) == pytest.approx(least_loss(rows, q), rel=1e-11, abs=1e-7)


def test_a_response_that_is_mostly_zero_has_a_median_of_exactly_zero(rng):
    data = table(rng, "smooth", 2000).assign(y=rng.lognormal(size=2000) * (rng.random(2000) < 0.1))
    result = rs.bootstrap(data, rp.quantile_regression("y ~ a + b"), n_resamples=50, seed=1)
    assert not result.estimate.any() and not result.replicates.any()


def test_a_tie_goes_to_the_lowest_fit_from_any_start(rng):
    data = pd.DataFrame({"g": np.arange(40) % 2, "y": rng.normal(size=40)})
    result = rs.bootstrap(data, rp.quantile_regression("y ~ g"), n_resamples=30, seed=1)
    for i, fit in enumerate(result.replicates):
        rows = result.resample(i)
        first, second = (
            np.quantile(rows.y[rows.g == g], 0.5, method="inverted_cdf") for g in (0, 1)
        )
        assert fit == pytest.approx([first, second - first])


def test_a_level_that_is_not_drawn_is_nan_and_the_rest_stand(rng):
    data = table(rng, "smooth", 40).assign(b=lambda d: (d.index == 3) * 1.0)
    result = rs.bootstrap(data, rp.quantile_regression("y ~ a + b"), n_resamples=20, seed=1)
    for i, fit in enumerate(result.replicates):
        rows = result.resample(i)
        assert np.isnan(fit).tolist() == [False, False, not rows.b.any()]
        assert loss(rows, np.nan_to_num(fit), 0.5) == pytest.approx(least_loss(rows, 0.5))


def test_offsets_and_units_change_nothing(rng):
    data, model = table(rng, "smooth", 200), rp.quantile_regression("y ~ a + b", terms=["a"])
    moved = data.assign(a=data.a * 1e-6, b=data.b + 1e8, y=data.y + 1e8)
    assert rs.evaluate(moved, model)["a"] == pytest.approx(
        1e6 * rs.evaluate(data, model)["a"], rel=1e-6
    )


@pytest.mark.parametrize(
    ("method", "q", "groups"),
    [
        (rs.permutation_test, 0.5, None),
        (rs.bootstrap_test, 0.9, None),
        (rs.bootstrap_test, 0.5, "g"),
    ],
)
def test_a_coefficient_is_tested_given_the_others(rng, method, q, groups):
    def pvalue(seed, slope=0.0):
        g = np.arange(120) % 15
        a = (g < 4) * 1.0
        b = a + rng.normal(size=120)
        noise = (rng.normal(size=120) + rng.normal(size=15)[g] * bool(groups)) - (q > 0.5) * 1.28155
        data = pd.DataFrame({"a": a, "b": b, "g": g, "y": slope * a + 2 * b + (1 + 2 * a) * noise})
        model = rp.quantile_regression("y ~ a + b", q, terms=["a"])
        return method(data, model, groups=groups, n_resamples=99, seed=seed).pvalue["a"]

    assert 0.04 < np.mean([pvalue(seed) <= 0.1 for seed in range(200)]) < 0.16
    assert np.mean([pvalue(seed, 8.0) <= 0.1 for seed in range(10)]) > 0.6


@pytest.mark.parametrize("groups", [None, np.arange(1000) % 40])
def test_equal_medians_of_ratings_are_not_rejected(groups):
    y = np.repeat([1, 3, 5, 1, 3, 5], [200, 290, 10, 10, 290, 200])
    data = pd.DataFrame({"y": y, "g": np.arange(1000) // 500})
    test = rs.permutation_test(
        data, rp.quantile_regression("y ~ g"), groups=groups, n_resamples=199, seed=1
    )
    assert test.estimate["g"] == 0 and test.pvalue["g"] > 0.5


@pytest.mark.parametrize("groups", [None, np.arange(200) % 25])
def test_a_tests_interval_ends_where_it_starts_to_reject(rng, groups):
    data, model = table(rng, "smooth", 200), rp.quantile_regression("y ~ a + b", terms=["a"])
    test = partial(rs.bootstrap_test, data, model, groups=groups, n_resamples=199, seed=1)
    low, high = (end["a"] for end in test().confidence_interval())
    assert low < test().estimate["a"] < high
    assert (
        test(null_value=high + 1e-4).pvalue["a"] <= 0.05 < test(null_value=high - 1e-4).pvalue["a"]
    )


def test_the_jackknife_refits_exactly_and_says_that_it_is_rough(rng):
    data, model = table(rng, "smooth", 30), rp.quantile_regression("y ~ a + b")
    result = rs.jackknife(data, model)
    np.testing.assert_allclose(result.replicates[7], rs.evaluate(data.drop(7), model))
    assert "unreliable" in " ".join(result.notes)


def test_it_is_cross_validated_as_a_model(rng):
    data, model = table(rng, "smooth", 12), rp.quantile_regression("y ~ a + b")
    misses = [data.y[i] - design(data)[i] @ rs.evaluate(data.drop(i), model) for i in range(12)]
    score = rs.cross_validate(data, model, cv="loo", metric="mae").score
    assert score == pytest.approx(np.abs(misses).mean())


@pytest.mark.parametrize("q", [0, 1, 50, [0.1, 0.9], "0.5"])
def test_the_quantile_must_lie_between_0_and_1(q):
    with pytest.raises(rs.InputError, match="q="):
        rp.quantile_regression("y ~ a", q)
