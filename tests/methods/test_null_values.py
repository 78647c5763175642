"""Tests of any null value, and the intervals that invert them."""

import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import resample_engine as rs
import resample_plugins as rp
from resample_engine.engine.replicate import Replicator

RUN = {"n_resamples": 199, "seed": 1, "workers": 1}
PERMUTE, BOOTSTRAP = rs.permutation_test, rs.bootstrap_test


def table():
    rng, row = np.random.default_rng(5), np.arange(60)
    data = pd.DataFrame(rng.normal(size=(60, 3)), columns=["x", "z", "e"])
    data = data.assign(site=row // 4, few=row // 12, arm=1 * (row < 32), time=rng.random(60) + 1)
    data = data.assign(y=1 + 0.5 * data.x + 0.4 * data.arm + data.e, w=data.x + data.e / 2 + data.z)
    return data.assign(sick=1 * (data.y > 1.2))


DATA = table()
LINE, GAP = rp.ols("y ~ x + z"), rp.mean_difference("y ~ arm")


def sharpe(data):
    return data.y.mean() / data.y.std()


# The call, the statistic, its options, and the most runs that the interval may cost.
CASES = {
    "gap": (PERMUTE, GAP, {}, 1),
    "gap of clusters": (PERMUTE, GAP, {"groups": "site", "alternative": "less"}, 1),
    "two gaps": (PERMUTE, rp.mean_difference("y + x ~ arm"), {}, 1),
    "Welch": (PERMUTE, rp.t_stat("y ~ arm", mu=0.2), {}, 3),
    "paired t": (PERMUTE, rp.t_stat(["y", "x"], paired=True), {}, 3),
    "signs": (PERMUTE, rp.mean("y"), {}, 1),
    "medians": (PERMUTE, rp.difference("median", by="y ~ arm"), {}, None),
    "Freedman-Lane": (PERMUTE, LINE, {}, 3),
    "flipped clusters": (PERMUTE, LINE, {"groups": "site", "alternative": "greater"}, 3),
    "shuffled": (PERMUTE, rp.ols("y ~ arm + x"), {"permute": "arm"}, None),
    "logistic": (PERMUTE, rp.logistic("sick ~ x"), {}, None),
    "wild": (BOOTSTRAP, LINE, {}, 3),
    "wild clusters": (BOOTSTRAP, rp.ols("y ~ x + z | few"), {"groups": "site"}, 3),
    "residuals": (BOOTSTRAP, LINE, {"scheme": "residual"}, 3),
    "rows": (BOOTSTRAP, LINE, {"scheme": "iid"}, 0),
    "few clusters": (BOOTSTRAP, LINE, {"groups": "few"}, 0),
    "instruments": (BOOTSTRAP, rp.iv("y ~ w", "x + z"), {}, None),
    "mean": (BOOTSTRAP, rp.mean("y"), {}, 0),
    "t": (BOOTSTRAP, rp.t_stat("y ~ arm"), {"alternative": "greater"}, 0),
    "t of few clusters": (BOOTSTRAP, rp.t_stat("y", mu=1), {"groups": "few"}, 0),
    "wild gap": (BOOTSTRAP, GAP, {"groups": "site"}, 3),
    "wild t": (BOOTSTRAP, rp.t_stat("y"), {"groups": "site", "alternative": "two-sided"}, 3),
    "trimmed t of clusters": (BOOTSTRAP, rp.t_stat("y", trim=0.1), {"groups": "site"}, None),
    "median": (BOOTSTRAP, rp.median("y"), {}, 0),
    "ratio": (BOOTSTRAP, rp.ratio("y", "time"), {}, None),
    "d": (BOOTSTRAP, rp.cohens_d("y ~ arm"), {}, None),
    "correlation": (BOOTSTRAP, rp.correlation("x", "y"), {}, 1),
    "variance": (BOOTSTRAP, rp.variance("y"), {"null_value": 1, "alternative": "less"}, 0),
    "function": (BOOTSTRAP, sharpe, {"null_value": 1}, 0),
    "area": (BOOTSTRAP, rp.metric("auc", "sick", "x"), {}, 0),
}


@pytest.mark.parametrize("case", CASES)
def test_an_interval_ends_where_the_test_starts_to_reject(case, monkeypatch):
    call, statistic, options, most = CASES[case]
    test, runs, run = call(DATA, statistic, **options, **RUN), [], Replicator.__call__

    def counted(self, runner, start, stop):
        runs.append(stop == RUN["n_resamples"] and self.compute.__class__.__name__ == "partial")
        return run(self, runner, start, stop)

    with monkeypatch.context() as patch:
        patch.setattr(Replicator, "__call__", counted)
        low, high = map(np.ravel, test.confidence_interval(0.9))
    assert most is None or sum(runs) <= most
    side = options.get("alternative")
    assert np.isinf(low).all() == (side == "less") and np.isinf(high).all() == (side == "greater")
    for end, outward in (low, -1e-6), (high, 1e-6):
        if np.isfinite(end).all():
            inside, outside = (
                np.ravel(call(DATA, statistic, **options | {"null_value": null}, **RUN).pvalue)
                for null in (end - outward, end + outward)
            )
            assert (inside > 0.1).all() and (outside <= 0.1).all()


def test_an_exact_interval_is_that_of_the_enumerated_shifts():
    first, second = np.array([7.1, 8.3, 9.0, 11.4]), np.array([1.2, 2.9, 3.3, 4.8, 6.5])
    # An arrangement overtakes the data at the gap between the means of the values that it swaps.
    gaps = sorted(
        np.mean(a) - np.mean(b)
        for size in range(1, 5)
        for a in combinations(first, size)
        for b in combinations(second, size)
    )
    interval = PERMUTE((first, second), "mean_difference").confidence_interval()
    assert [*interval] == pytest.approx([gaps[2], gaps[-3]]) and interval.low_error == 0


@pytest.mark.parametrize("name", ["mean_difference", "t_stat"])
def test_too_few_arrangements_bound_nothing(name):
    assert [*PERMUTE(([5, 7.5, 9], [1, 2]), name).confidence_interval()] == [-np.inf, np.inf]


def test_a_null_difference_is_scipys_test_of_the_shifted_samples():
    first, second = DATA.y[:5].to_numpy(), DATA.y[-6:].to_numpy()
    test = PERMUTE((first, second), "mean_difference", null_value=2)
    wanted = stats.permutation_test((first - 2, second), lambda a, b: a.mean() - b.mean())
    assert test.pvalue == pytest.approx(wanted.pvalue)
    assert test.estimate == pytest.approx(first.mean() - second.mean())
    assert test.classical_pvalue == pytest.approx(
        stats.ttest_ind(first - 2, second, equal_var=False).pvalue
    )
    assert rs.evaluate(test.resample(7), "mean_difference") == pytest.approx(
        test.null_distribution[7]
    )


@pytest.mark.parametrize("call", [PERMUTE, BOOTSTRAP])
def test_a_null_coefficient_is_a_zero_in_the_response_less_that_term(call, tmp_path):
    test = call(DATA, LINE, null_value={"x": 0.4}, **RUN)
    moved = call(DATA.assign(y=DATA.y - 0.4 * DATA.x), LINE, **RUN)
    for column in "statistic", "pvalue", "classical_pvalue":
        assert test.to_frame()[column].tolist() == pytest.approx(moved.to_frame()[column].tolist())
    assert test.estimate["x"] == pytest.approx(moved.estimate["x"] + 0.4)
    test.save(tmp_path / "test.result")
    saved = rs.open_result(tmp_path / "test.result")
    assert saved.to_frame().null_value.tolist() == [0.4, 0]
    with pytest.raises(rs.InputError, match="opened from a file"):
        saved.confidence_interval()


def test_a_shuffled_treatment_carries_its_null_effect_with_it():
    model = rp.ols("y ~ arm + x")
    test = PERMUTE(DATA, model, permute="arm", null_value=0.7, **RUN)
    moved = PERMUTE(DATA.assign(y=DATA.y - 0.7 * DATA.arm), model, permute="arm", **RUN)
    assert test.pvalue.equals(moved.pvalue)
    rows = test.resample(4)
    assert (rows.y - 0.7 * rows.arm).tolist() == pytest.approx((DATA.y - 0.7 * DATA.arm).tolist())


@pytest.mark.parametrize("call", [PERMUTE, BOOTSTRAP])
def test_the_null_value_of_a_t_is_its_mu(call):
    given, own = call(DATA, rp.t_stat("y"), null_value=1, **RUN), rp.t_stat("y", mu=1)
    assert given.pvalue == call(DATA, own, **RUN).pvalue


def test_a_statistic_with_no_null_imposed_is_tested_by_its_interval():
    test = BOOTSTRAP(DATA, rp.variance("y"), null_value=1.5, **RUN)
    fit = rs.bootstrap(DATA, rp.variance("y"), **RUN)
    assert [*test.confidence_interval()] == [*fit.confidence_interval()]
    assert test.null_distribution == pytest.approx(fit.distribution - fit.estimate + 1.5)


def test_a_plain_function_is_called_once_for_each_resample():
    calls = []

    def counted(values):
        calls.append(None)
        return values.mean() / values.std()

    BOOTSTRAP(DATA.y.to_numpy(), counted, n_resamples=999, seed=1, workers=1).to_frame()
    assert len(calls) < 1200


@pytest.mark.parametrize(
    ("call", "statistic", "options", "message"),
    [
        (BOOTSTRAP, rp.variance("y"), {}, "no natural null value"),
        (PERMUTE, rp.correlation("x", "y"), {"null_value": 0.3}, "only for means"),
        (PERMUTE, rp.f_stat("y ~ x"), {"null_value": 2}, "only for means"),
        (PERMUTE, LINE, {"null_value": [1, 2, 3]}, "has 3 numbers"),
        (BOOTSTRAP, LINE, {"null_value": {"X": 1}}, "Unknown name in null_value"),
        (BOOTSTRAP, LINE, {"null_value": np.nan}, "finite number"),
        (BOOTSTRAP, LINE, {"null_value": "1"}, "finite number"),
    ],
)
def test_a_null_value_that_cannot_be_used_is_refused(call, statistic, options, message):
    with pytest.raises(rs.InputError, match=message):
        call(DATA, statistic, **options, **RUN)


def test_a_pickled_test_keeps_its_interval():
    test = BOOTSTRAP(DATA, rp.mean("y"), null_value=1, **RUN)
    assert [*pickle.loads(pickle.dumps(test)).confidence_interval()] == [
        *test.confidence_interval()
    ]


def test_a_test_that_takes_no_null_value_has_no_interval():
    with pytest.raises(rs.InputError, match="takes no null_value"):
        PERMUTE(DATA, rp.mann_whitney("y ~ arm"), **RUN).confidence_interval()


def test_the_smallest_adjusted_pvalue_is_where_the_simultaneous_intervals_reach_the_null():
    data, statistic = DATA.assign(v=DATA.y + DATA.z / 4), rp.variance(["y", "v"])
    run = RUN | {"n_resamples": 1999}
    test = BOOTSTRAP(data, statistic, null_value=1, **run)
    least, fit = test.adjusted_pvalue.min(), rs.bootstrap(data, statistic, **run)
    assert test.pvalue.min() < least < test.adjust("holm").min()
    for level, excludes in (1 - least - 0.003, True), (1 - least + 0.003, False):
        low, high = fit.confidence_interval(level, simultaneous=True)
        assert ((low > 1) | (high < 1)).any() == excludes


def test_a_constant_column_of_levene_has_no_pvalue():
    test = BOOTSTRAP(DATA.assign(c=1.0), rp.levene("y + c ~ arm"), **RUN)
    assert test.pvalue["y"] == BOOTSTRAP(DATA, rp.levene("y ~ arm"), **RUN).pvalue
    assert np.isnan(test.pvalue["c"]) and "do not define c" in test.notes[0]


@pytest.mark.parametrize("formula", ["y ~ x + C(few)", "y ~ x | few"])
def test_a_t_that_rests_on_copies_of_one_cluster_fails_in_that_replicate(formula):
    t = rp.coefficient_t(formula, robust=True)
    fit = rs.bootstrap(DATA[DATA.few < 3], t, groups="few", **RUN)
    assert fit.n_failed and fit.standard_error.max() < 1e4
