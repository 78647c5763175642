import numpy as np
import pytest
from scipy import stats

from resample_engine.inference.intervals import Replicates
from resample_engine.inference.spread import Spread


def acceleration(values, strata=None):
    return Spread.of(values, strata).shape()[0]


def leave_one_out(x):
    return (x.sum() - x) / (len(x) - 1)


def values(ends):
    return [end.value for end in ends]


@pytest.mark.parametrize("count", [20, 100, 999, 1234])
def test_quantiles_are_type_6(rng, count):
    draws = rng.normal(size=count)
    expected = np.quantile(draws, [0.025, 0.975], method="weibull")
    assert values(Replicates(0.0, draws).percentile(0.95)) == pytest.approx(expected)


@pytest.mark.parametrize("method", ["percentile", "basic", "bca"])
def test_two_sample_intervals_agree_with_scipy(rng, method):
    x, y = rng.exponential(size=12), rng.exponential(size=40)
    theirs = stats.bootstrap(
        (x, y), lambda x, y, axis: x.mean(axis) - y.mean(axis), method=method, rng=rng
    )
    left_out = np.r_[leave_one_out(x) - y.mean(), x.mean() - leave_one_out(y)]
    extra = acceleration(left_out[:, None], np.repeat([0, 1], [12, 40])) if method == "bca" else []
    ours = getattr(Replicates(x.mean() - y.mean(), theirs.bootstrap_distribution), method)
    assert values(ours(0.95, *extra)) == pytest.approx(theirs.confidence_interval, abs=0.004)


@pytest.mark.parametrize("unit", [1e-150, 1.0, 1e150])
def test_extreme_units_change_nothing(rng, unit):
    left_out = leave_one_out(np.array([0.0] * 9 + [1.0] * 3)) * unit
    assert acceleration(np.r_[left_out, np.nan][:, None]) == pytest.approx([1 / 18])
    draws = rng.normal(size=99)
    error = Replicates(0.0, draws * unit**2).accuracy.standard_error
    assert error / unit**2 == pytest.approx(draws.std(ddof=1))


@pytest.mark.parametrize("column", [[5, 5, 5], [0.3, 0.1 + 0.2, 0.3], [np.nan] * 3, [1, 2, np.inf]])
def test_acceleration_is_undefined_without_real_variation(column):
    assert np.isnan(acceleration(np.array(column, float)[:, None])).all()


def test_bca_counts_ties_half_even_when_rounding_hides_them(rng):
    draws = rng.binomial(12, 0.25, 9999) / 12 + 1e-16
    assert values(Replicates(0.25, draws).bca(0.95, 1 / 18)) == pytest.approx([1 / 12, 7 / 12])


def test_monte_carlo_errors_match_the_spread_of_repeated_runs(rng):
    runs = []
    for _ in range(400):
        value = Replicates(8.0, rng.gamma(8, size=1999))
        ends = *value.percentile(0.95), *value.bca(0.9, 0.05), *value.normal(0.95)
        runs.append([end[:2] for end in ends] + [value.accuracy[:2], value.accuracy[2:]])
    reported, errors = np.array(runs).T
    assert errors.mean(axis=1) == pytest.approx(reported.std(axis=1), rel=0.15)


def test_a_symmetric_studentized_interval_takes_both_ends_from_the_absolute_t(rng):
    values, errors = rng.exponential(size=999), rng.uniform(0.5, 2, 1000)
    margin = errors[0] * np.sort(np.abs(values - 1) / errors[1:])[949]
    ends = Replicates(1.0, values, 1.0).studentized(0.95, errors, symmetric=True)
    assert [end.value for end in ends] == pytest.approx([1 - margin, 1 + margin])
