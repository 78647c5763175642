import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import resample_engine as rs
import resample_plugins as rp

X = np.array([0.3, 1.2, -0.4, 0.9, 0.8, 0.1])


def normal(rng):
    return rng.normal(size=6)


@pytest.mark.parametrize("statistic", ["mean", lambda x: x.mean(), lambda x, axis: x.mean(axis)])
def test_a_monte_carlo_test_of_a_normal_mean_is_the_z_test(statistic):
    test = rs.monte_carlo_test(
        X, statistic, normal, alternative="greater", n_resamples=1999, seed=1
    )
    assert test.pvalue == pytest.approx(stats.norm.sf(X.mean() * 6**0.5), abs=0.025)
    assert test.pvalue == ((test.null_distribution >= X.mean()).sum() + 1) / 2000
    assert test.null_distribution[5] == pytest.approx(test.resample(5).mean())


def test_a_monte_carlo_test_takes_samples_and_tables():
    def table(rng):
        return pd.DataFrame({"y": normal(rng), "g": list("aaabbb")})

    def welch(frame):
        return stats.ttest_ind(frame["y"][:3], frame["y"][3:], equal_var=False).statistic

    def paired(frame):
        return stats.ttest_rel(frame["y"][:3], frame["y"][3:]).statistic

    cases = [
        (
            lambda rng: (normal(rng), X),
            rp.t_stat(mu=1),
            lambda d: stats.ttest_ind(d[0] - 1, d[1])[0],
        ),
        (lambda rng: (normal(rng), X), "correlation", lambda d: stats.pearsonr(*d)[0]),
        (table, rp.t_stat("y ~ g"), welch),
        (table, rp.t_stat("y ~ g", paired=True), paired),
    ]
    for simulate, statistic, plain in cases:
        data = simulate(np.random.default_rng(0))
        test = rs.monte_carlo_test(data, statistic, simulate, n_resamples=5, seed=1)
        assert_allclose(test.statistic, plain(data))
        assert_allclose(test.null_distribution, [plain(test.resample(i)) for i in range(5)])


@pytest.mark.parametrize(
    ("data", "statistic", "simulate"),
    [
        ((X, X**2), "t_stat", normal),
        (X, "t_stat", lambda rng: (normal(rng), normal(rng))),
        (X, np.std, lambda rng: rng.normal(size=(6, 2))),
        (X, "mean", lambda rng: None),
    ],
)
def test_simulated_data_must_have_the_form_of_the_data(data, statistic, simulate):
    with pytest.raises(rs.ReplicateError, match="simulate returned"):
        rs.monte_carlo_test(data, statistic, simulate)


def test_a_simulated_table_that_lacks_a_group_fails():
    def simulate(rng):
        return pd.DataFrame(
            {"y": normal(rng), "g": list("aaabbb" if rng.random() < 0.8 else "aaaaaa")}
        )

    data = pd.DataFrame({"y": X, "g": list("aaabbb")})
    test = rs.monte_carlo_test(data, rp.t_stat("y ~ g"), simulate, n_resamples=20, seed=1)
    assert test.n_failed == sum(test.resample(i)["g"].nunique() == 1 for i in range(20)) > 0


def test_a_parametric_bootstrap_has_the_error_of_its_model():
    scheme = rs.Parametric(lambda data, rng: rng.normal(data.mean(), 2, len(data)))
    result = rs.bootstrap(X, np.sum, scheme=scheme, n_resamples=2000, seed=1)
    assert result.standard_error == pytest.approx(2 * 6**0.5, rel=0.05)


def z_test(data, rng):
    return stats.norm.sf(data.mean() * 6**0.5)


def test_power_is_that_of_the_z_test_and_repeats_with_its_seed():
    result = rs.power(lambda rng: normal(rng) + 0.7, z_test, alpha=0.1, seed=1)
    low, high = result.confidence_interval(0.999)
    assert low < stats.norm.sf(stats.norm.isf(0.1) - 0.7 * 6**0.5) < high
    assert result.pvalues[9] == z_test(result.resample(9), None)
    short = rs.power(lambda rng: normal(rng) + 0.7, z_test, n_resamples=20, seed=1)
    assert_array_equal(short.extend(10).pvalues, result.pvalues[:30])


@pytest.mark.parametrize("outcome", [True, None, 1.5, -0.1, [0.1, 0.2]])
def test_power_needs_one_p_value(outcome):
    with pytest.raises(rs.ReplicateError, match="p-value"):
        rs.power(normal, lambda data, rng: outcome)


def test_what_simulates_must_be_a_function():
    with pytest.raises(rs.InputError, match="simulate"):
        rs.monte_carlo_test(X, "mean", X)
    with pytest.raises(rs.InputError, match="test"):
        rs.power(normal, "t_stat")


def test_a_column_of_zeros_and_ones_may_be_simulated_as_any_numbers(rng):
    def simulate(data, rng):
        return data.assign(x=1e-6 * rng.normal(size=len(data)))

    data = pd.DataFrame({"x": np.arange(30) % 2, "y": rng.normal(size=30)})
    scheme = rs.Parametric(simulate)
    result = rs.bootstrap(data, rp.ols("y ~ x"), scheme=scheme, n_resamples=20, seed=1)
    fits = [stats.linregress(each.x, each.y) for each in map(result.resample, range(20))]
    assert_allclose(result.distribution, [(fit.intercept, fit.slope) for fit in fits])


def test_a_column_that_is_constant_in_the_data_may_vary_in_simulations(rng):
    def simulate(data, rng):
        return pd.DataFrame(rng.normal(size=(30, 3)), columns=["y", "c", "x"])

    data = simulate(None, rng).assign(c=1.0)
    result = rs.bootstrap(
        data, rp.ols("y ~ 0 + c + x"), scheme=rs.Parametric(simulate), n_resamples=3
    )
    for i, found in enumerate(result.distribution):
        drawn = result.resample(i)
        np.testing.assert_allclose(found, np.linalg.lstsq(drawn[["c", "x"]], drawn["y"])[0])
