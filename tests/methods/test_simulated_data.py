import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import resample_engine as rs
import resample_plugins as rp
from resample_engine.draws.streams import generator

N = 24


def table(rng, n=N):
    x, y = rng.gamma(3, size=(2, n))
    return pd.DataFrame({"x": x, "y": y, "g": np.resize(["a", "b"], n), "k": np.arange(n) % 3})


def irregular(data, rng):
    """Most tables are like the data. The others differ from them in one way each."""
    frame = table(rng)
    return [
        *[frame] * 4,
        table(rng, N + 3),
        frame.assign(g=rng.permutation(frame["g"].to_numpy())),
        frame.assign(y=rng.poisson(5, N)),
        frame.assign(y=frame["y"] + 1e9),
        frame.assign(y=frame["y"].mask(frame.index == 2)),
        frame[["k", "g", "y", "x"]],
        frame.rename(columns=str.upper),
    ][rng.integers(11)]


STATISTICS = [
    rp.mean("y"),
    rp.kurtosis("y"),
    rp.median("y"),
    rp.correlation("x", "y"),
    rp.correlation("x", "y", method="kendall"),
    rp.t_stat("y ~ g", mu=1),
    rp.mann_whitney("y ~ g"),
    rp.anova("y ~ k"),
    rp.ols("y ~ x + g"),
    rp.breusch_pagan("y ~ x"),
    rp.ridge("y ~ x + C(k)"),
    rs.Rows(lambda data: data["y"].max(), columns=["y"]),
]


def simulated(statistic, simulate=irregular, data=None, **options):
    data = table(np.random.default_rng(0)) if data is None else data
    options = {"n_resamples": 70, "seed": 1, "workers": 1, "nan_policy": "omit"} | options
    return rs.bootstrap(data, statistic, scheme=rs.Parametric(simulate), **options)


@pytest.mark.parametrize("statistic", STATISTICS, ids=lambda statistic: statistic.name)
def test_each_replicate_is_the_statistic_of_its_data_set_whatever_the_others_are(statistic):
    result = simulated(statistic)
    plain = [rs.evaluate(result.resample(i).dropna(), statistic) for i in range(70)]
    assert_allclose(result.distribution, plain, rtol=1e-6)
    pieces = simulated(statistic, n_resamples=3).extend(30).extend(37)
    assert_array_equal(pieces.distribution, result.distribution)


def test_studentized_intervals_use_each_data_sets_own_error():
    result = simulated(rp.mean("y"), lambda data, rng: table(rng), n_resamples=99)
    samples = np.array([result.resample(i)["y"] for i in range(99)])
    t = np.sort((samples.mean(axis=1) - result.estimate) / stats.sem(samples, axis=1))
    expected = result.estimate - t[[94, 4]] * stats.sem(table(np.random.default_rng(0))["y"])
    assert_allclose(tuple(result.confidence_interval(0.9, "studentized")), expected)


def test_a_null_far_from_the_data_keeps_its_digits():
    test = rs.monte_carlo_test(
        1e12 + np.arange(9), "mean", lambda rng: rng.normal(0, 1e-3, 9), n_resamples=9, seed=1
    )
    assert_allclose(test.null_distribution, [test.resample(i).mean() for i in range(9)], rtol=1e-12)


def test_simulate_is_called_once_for_each_replicate():
    calls = []
    simulated(rp.mean("y"), lambda data, rng: calls.append(1) or irregular(data, rng))
    assert len(calls) == 70


@pytest.mark.parametrize(
    "wrap",
    [lambda y: pd.Series(y, name="y", copy=False), lambda y: pd.DataFrame({"y": y}, copy=False)],
)
def test_simulate_may_fill_the_same_array_each_time(wrap):
    buffer = np.empty(N)
    result = simulated(rp.mean("y"), lambda data, rng: wrap(rng.random(out=buffer)))
    assert_allclose(result.distribution, [np.mean(result.resample(i)) for i in range(70)])


def test_a_function_may_return_the_same_array_each_time():
    buffer = np.empty(2)

    def ends(x):
        buffer[:] = x.min(), x.max()
        return buffer

    result = rs.bootstrap(np.arange(30.0), ends, n_resamples=99, seed=1, workers=1)
    assert_array_equal(result.distribution, [ends(result.resample(i)).copy() for i in range(99)])
    assert_array_equal(result.estimate, [0, 29])


@pytest.mark.parametrize(
    ("given", "drawn", "ddof"), [(pd.Series, np.array, 1), (np.array, pd.Series, 0)]
)
def test_a_function_gets_simulated_samples_in_the_form_of_the_data(given, drawn, ddof):
    data = given([1.0, 2, 4])
    test = rs.monte_carlo_test(
        data, lambda x: x.std(), lambda rng: drawn([1.0, 2, 4]), n_resamples=3
    )
    assert_allclose([test.statistic, *test.null_distribution], np.std([1, 2, 4], ddof=ddof))
    assert type(test.resample(0)) is type(data)


@pytest.mark.parametrize("categorical", ["data", "simulated"])
def test_simulated_groups_are_compared_in_the_order_of_the_data(categorical):
    text = pd.DataFrame({"y": [1.0, 2, 7, 8], "g": list("aabb")})
    backwards = text.assign(g=pd.Categorical(text["g"], ["b", "a"]))
    data, drawn, gap = (backwards, text, 6) if categorical == "data" else (text, backwards, -6)
    statistic = rp.mean_difference("y ~ g")
    result = simulated(statistic, lambda data, rng: drawn[::-1], data, n_resamples=3)
    assert_array_equal([*result.distribution, rs.evaluate(result.resample(0), statistic)], gap)


def test_the_first_replicate_to_fail_is_named():
    def simulate(data, rng):
        if (chance := rng.random()) < 0.1:
            raise KeyError("late")
        return table(rng).assign(y=np.inf) if chance < 0.3 else table(rng)

    chances = simulated("mean", lambda data, rng: [rng.random()], [0.5]).distribution
    with pytest.raises(rs.ReplicateError, match=f"In replicate {np.argmax(chances < 0.3)} of"):
        simulated(rp.mean("y"), simulate)


def test_generators_are_independent_and_can_be_spawned_and_pickled():
    draws = np.array([generator(key, i).random(2) for key in (1, 2) for i in range(2000)])
    assert len(np.unique(draws)) == draws.size
    assert stats.kstest(draws.ravel(), "uniform").pvalue > 0.01
    assert abs(np.corrcoef(draws[1:, 0], draws[:-1, 0])[0, 1]) < 0.05
    rng = generator(1, 2)
    children = [child.random() for child in (*rng.spawn(1), *rng.spawn(1))]
    assert children == [child.random() for child in np.random.default_rng([1, 2]).spawn(2)]
    assert pickle.loads(pickle.dumps(rng)).random() == rng.random()


@pytest.mark.parametrize("statistic", ["mean", "median", lambda rows: np.asarray(rows)[0]])
def test_simulated_columns_are_matched_by_name(statistic):
    data = pd.DataFrame({"x": [1.0, 2, 3], "y": [11.0, 12, 13]})
    for drawn in data[["y", "x"]], data.to_numpy():
        test = rs.monte_carlo_test(data, statistic, lambda rng, d=drawn: d, n_resamples=2)
        assert_array_equal(test.null_distribution, [test.statistic] * 2)
        pd.testing.assert_frame_equal(test.resample(0), data, check_column_type=False)
    with pytest.raises(rs.ReplicateError, match="returned the columns"):
        rs.monte_carlo_test(data, statistic, lambda rng: data.set_axis(["y", "z"], axis=1))
