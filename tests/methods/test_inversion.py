"""Bootstrap tests that invert the default interval."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import resample_engine as rs
import resample_plugins as rp

RUN = {"n_resamples": 999, "seed": 1, "workers": 1}


def midmean(values, axis):
    return np.sort(values, axis)[..., 2:-2].mean(axis)


def mean_over_spread(values, axis):
    return values.mean(axis) / values.std(axis)


@pytest.fixture
def data(rng):
    row = np.arange(48)
    table = pd.DataFrame({"x": rng.normal(size=48), "site": row // 4, "arm": 1.0 * (row < 12)})
    return table.assign(y=0.3 + rng.normal(size=48), time=rng.random(48) + 0.5)


@pytest.mark.parametrize(
    ("statistic", "design", "null"),
    [
        (midmean, {}, 0),
        (mean_over_spread, {}, 0),
        (rp.median("y"), {}, 0),
        (rp.mean("y"), {"strata": "site"}, 0),
        (rp.ratio("y", "time"), {"groups": "site"}, 1),
        (rp.correlation("x", "y"), {"groups": "site"}, 0),
        (rp.mean_difference("y ~ arm"), {"groups": "site"}, 0),
        (rp.ols("y ~ arm"), {"groups": "site"}, 0),
        (rp.mean("y"), {"scheme": rs.Blocks()}, 0),
        (rp.ols("y ~ x"), {"scheme": rs.Blocks()}, 0),
    ],
)
def test_the_interval_ends_at_the_null_value_at_the_level_of_p(data, statistic, design, null):
    data = data.assign(y=data.y + 0.5 * null) if isinstance(statistic, rs.Form) else data.y.values
    test = rs.bootstrap_test(data, statistic, **design, **RUN)
    level = 1 - np.ravel(test.pvalue)[-1]
    interval = rs.bootstrap(data, statistic, **design, **RUN).confidence_interval(level)
    assert test.alternative == "interval"
    assert min(abs(np.ravel(end)[-1] - null) for end in interval) < 1e-6


def test_the_mean_of_five_equal_clusters_gets_the_t_test_of_their_means(data):
    few = data[data.site < 5]
    for statistic in rp.mean("y"), rp.t_stat("y"), rp.ols("y ~ 1"):
        test = rs.bootstrap_test(few, statistic, groups="site")
        wanted = stats.ttest_1samp(few.groupby("site").y.mean(), 0).pvalue
        assert np.ravel(test.pvalue)[0] == pytest.approx(wanted)
        assert np.ravel(test.monte_carlo_error["pvalue"])[0] == 0


def test_only_the_terms_of_few_clusters_leave_the_wild_test(data):
    model, design = rp.ols("y ~ arm + x"), {"groups": "site", **RUN}
    test, wild = (rs.bootstrap_test(data, model, scheme=s, **design) for s in (None, "wild"))
    assert wild.alternative == "absolute"
    assert test.pvalue["x"] == wild.pvalue["x"] and test.pvalue["arm"] != wild.pvalue["arm"]
    assert test.adjusted_pvalue.equals(test.adjust("holm"))


def test_a_third_arm_does_not_make_up_for_a_baseline_of_two_clusters(data):
    arms = data.assign(arm=np.digitize(data.site, [2, 7]))
    test = rs.bootstrap_test(arms, rp.ols("y ~ C(arm)"), groups="site", **RUN)
    assert (test.monte_carlo_error["pvalue"] == 0).all()


def test_the_monte_carlo_error_is_the_spread_over_seeds(data):
    values = data.y.to_numpy() - data.y.mean() + 0.25
    tests = [rs.bootstrap_test(values, midmean, n_resamples=999, seed=i) for i in range(60)]
    errors = [test.monte_carlo_error["pvalue"] for test in tests]
    assert np.mean(errors) == pytest.approx(np.std([test.pvalue for test in tests]), rel=0.35)


@pytest.mark.parametrize("statistic", [midmean, mean_over_spread, "median"])
def test_an_inverted_test_is_saved_extended_and_stopped(data, statistic, tmp_path):
    values = data.y.to_numpy() - data.y.mean() + 0.05
    test = rs.bootstrap_test(values, statistic, **RUN)
    test.save(tmp_path / "test.result")
    assert rs.open_result(tmp_path / "test.result").to_frame().equals(test.to_frame())
    assert (
        rs.bootstrap_test(values, statistic, n_resamples=499, seed=1).extend(500).pvalue
        == test.pvalue
    )
    assert rs.evaluate(test.resample(3), statistic) == pytest.approx(test.null_distribution[3])
    assert rs.bootstrap_test(values, statistic, until=rs.Decided(), seed=1).n_resamples < 999
    assert (
        rs.bootstrap_test(values, statistic, until=rs.Precise(0.02), seed=1).largest_error <= 0.02
    )


def test_a_value_with_no_interval_has_no_pvalue(data):
    test = rs.bootstrap_test(data.y, np.max, **RUN)
    assert np.isnan(test.pvalue) and "No interval" in test.notes[0]
