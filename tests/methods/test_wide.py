"""Tests of many columns: tuples of 2-D samples, counts in place of replicates, and `ols`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import resample_engine as rs
import resample_plugins as rp
from resample_engine.methods.hypotheses import tail_counts

ONE = {"seed": 3, "workers": 1}


@pytest.fixture
def counts_early(monkeypatch):
    monkeypatch.setattr(tail_counts, "MANY_VALUES", 2)
    monkeypatch.setattr(tail_counts, "MOST_KEPT", 1000)
    monkeypatch.setattr(tail_counts, "MOST_KEPT_OF_MANY", 1000)


def columns(n, k=300, seed=0):
    """Normal columns, some shifted, then tied, sparse, distant, constant and outlying ones."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, k))
    x[: n // 3, :10] += 1.5
    x[:, 10:40] = rng.integers(3, size=(n, 30))
    x[:, 40:60] = rng.random((n, 20)) < 0.08
    x[:, 60:70] = 1e4 + 1e-2 * x[:, 60:70]
    x[:, 70:75] *= 1e-40
    x[:, 75] = 0.1
    x[0, 76] = 1e4
    return x


def step_down(observed, null):
    """Westfall and Young's counts, for scores that are large when they are extreme."""
    order = np.argsort(observed)[: np.count_nonzero(~np.isnan(observed))]
    largest = np.fmax.accumulate(null[:, order], axis=1)
    hits = (largest >= observed[order] - 1e-8).sum(axis=0)
    counts = np.full(len(observed), np.nan)
    counts[order] = np.maximum.accumulate(hits[::-1])[::-1]
    return counts


def check_counts(test, scale=1.0):
    """The counts must be those of the null distribution, which the ordinary route computes."""
    whole = test.origin.whole()
    assert type(whole) is rs.TestResult
    np.testing.assert_array_equal(test.pvalue, whole.pvalue)
    assert test.n_failed == whole.n_failed
    score = {"greater": np.positive, "less": np.negative}.get(test.alternative, np.abs)
    observed, null = score(test.statistic.to_numpy() / scale), score(test.null_distribution / scale)
    added = 0 if test.exact else 1
    expected = (step_down(observed, null) + added) / (test.n_resamples + added)
    np.testing.assert_allclose(test.adjusted_pvalue, np.maximum(expected, test.pvalue))


@pytest.mark.parametrize("alternative", [None, "two-sided", "less", "greater"])
@pytest.mark.parametrize(("first", "equal_var"), [(20, False), (13, False), (13, True)])
def test_counts_of_t_are_those_of_the_null_distribution(
    counts_early, first, equal_var, alternative
):
    x, statistic = columns(40), rp.t_stat(equal_var=equal_var)
    options = ONE | {"n_resamples": 700, "alternative": alternative}
    test = rs.permutation_test((x[:first], x[first:]), statistic, **options)
    assert test.route == "studentized sums"
    check_counts(test)
    expected = stats.ttest_ind(x[:first, :40], x[first:, :40], equal_var=equal_var)
    np.testing.assert_allclose(test.statistic[:40], expected.statistic, atol=1e-12)


def test_differences_of_means_are_adjusted_on_their_own_scales(counts_early):
    x = columns(40)
    test = rs.permutation_test((x[:15], x[15:]), "mean_difference", n_resamples=700, **ONE)
    assert test.route == "studentized sums"
    check_counts(test, np.where(np.ptp(x, axis=0), x.std(axis=0), 1))


@pytest.mark.parametrize("n", [9, 30])
def test_signs_and_pairs_are_counted(counts_early, n):
    x, y = columns(n), columns(n, seed=1)
    one = rs.permutation_test(x, rp.t_stat(), n_resamples=700, **ONE)
    pairs = rs.permutation_test((x, y), rp.t_stat(paired=True), n_resamples=700, **ONE)
    for test in one, pairs:
        assert (test.route, test.exact) == ("studentized sums", n == 9)
    check_counts(pairs)
    np.testing.assert_array_equal(one.pvalue, one.origin.whole().pvalue)
    expected = stats.ttest_rel(x[:, :10], y[:, :10]).statistic
    np.testing.assert_allclose(pairs.statistic[:10], expected)


def test_groups_that_are_wholly_apart_keep_their_own_arrangement(counts_early):
    x = columns(10, 80)
    x[:, 0], x[:, 1] = np.arange(10) < 4, x[:, 1] + 1e7 * (np.arange(10) < 4)
    test = rs.permutation_test((x[:4], x[4:]), rp.t_stat(), **ONE)
    assert test.route == "studentized sums"
    assert test.pvalue[:2].tolist() == [1 / 210] * 2


@pytest.mark.parametrize(
    ("statistic", "options", "route"),
    [
        (rp.anova(". ~ h"), {}, "sums"),
        (rp.t_stat(". ~ g"), {"groups": "h"}, "sums"),
        (rp.t_stat(". ~ g"), {"strata": "s"}, "studentized sums"),
        (rp.t_stat(". ~ g", trim=0.2), {}, "sorted"),
    ],
)
def test_any_test_is_counted_as_it_would_be_kept(counts_early, statistic, options, route):
    data = pd.DataFrame(columns(40, 80)).add_prefix("y")
    data = data.assign(
        g=np.arange(40) // 20, h=np.arange(40) // 2 if options else np.arange(40) % 3
    )
    data["s"] = np.arange(40) % 13 < 4
    test = rs.permutation_test(data, statistic, n_resamples=400, **ONE | options)
    whole = test.origin.whole()
    assert test.route == route
    pd.testing.assert_frame_equal(test.to_frame(), whole.to_frame())


def test_a_counted_test_is_extended_stopped_saved_and_resumed(counts_early, tmp_path):
    x = columns(40, 80)

    def run(n, **options):
        return rs.permutation_test((x[:15], x[15:]), "t_stat", n_resamples=n, seed=3, **options)

    test = run(900, checkpoint=tmp_path / "work")
    test.save(tmp_path / "wide.result")
    opened = rs.open_result(tmp_path / "wide.result")
    others = run(900, checkpoint=tmp_path / "work"), run(300).extend(600), run(5).extend(895)
    for other in *others, opened, pickle.loads(pickle.dumps(test)), run(900, workers=2):
        pd.testing.assert_frame_equal(other.to_frame(), test.to_frame())
    assert repr(opened) == repr(test)
    assert opened.plot().collections
    with pytest.raises(rs.InputError, match="kept only counts"):
        _ = opened.null_distribution
    stopped = run(10**5, until=rs.Precise(0.02))
    assert stopped.n_resamples == 699
    pd.testing.assert_series_equal(stopped.adjusted_pvalue, run(699).adjusted_pvalue)


def test_no_limit_ties_resamples_to_columns():
    x = np.random.default_rng(0).normal(size=(24, 10_000))
    test = rs.permutation_test((x[:12], x[12:]), rp.t_stat(), n_resamples=30_000, seed=1)
    assert stats.kstest(test.pvalue, "uniform").pvalue > 0.001
    with pytest.raises(rs.InputError, match="n_resamples=26,843 or fewer"):
        _ = test.null_distribution


def difference(a, b):
    return a.mean() - b.mean()


@pytest.mark.parametrize(
    ("statistic", "options"),
    [
        (rp.t_stat(), {}),
        (rp.t_stat(mu=0.3), {"permute": "within_pairs"}),
        (rp.t_stat(paired=True, mu=0.3), {}),
        (rp.mean_difference(paired=True), {"null_value": 0.2}),
        (rp.mann_whitney(), {}),
        (rp.levene(), {}),
        (rp.ks(), {}),
        (rp.difference(rp.median()), {}),
        (difference, {}),
        (difference, {"permute": "within_pairs"}),
    ],
)
def test_each_column_of_a_tuple_is_taken_on_its_own(statistic, options):
    a, b = np.random.default_rng(1).normal(size=(2, 5, 3))
    test = rs.permutation_test((a, b), statistic, **ONE | options)
    for j in range(3):
        alone = rs.permutation_test((a[:, j], b[:, j]), statistic, **ONE | options)
        assert test.statistic[str(j)] == pytest.approx(alone.statistic)
        assert test.pvalue[str(j)] == pytest.approx(alone.pvalue)
    assert [sample.shape for sample in test.resample(3)] == [(5, 3)] * 2


def test_the_columns_of_frames_are_matched_by_name():
    rng = np.random.default_rng(1)
    a, b = (pd.DataFrame(rng.normal(size=(n, 2)), columns=["u", "v"]) for n in (8, 11))
    fit = rs.bootstrap((a, b[["v", "u"]]), "mean_difference", n_resamples=99, **ONE)
    pd.testing.assert_series_equal(fit.estimate, a.mean() - b.mean())
    first, second = fit.resample(7)
    np.testing.assert_allclose(fit.distribution[7], first.mean() - second.mean())


@pytest.mark.parametrize(
    ("data", "statistic", "message"),
    [
        ((np.eye(4), np.eye(4)[:, :3]), "t_stat", r"have \[4, 3\] columns"),
        ((np.eye(4), np.ones(4)), "t_stat", "all be one-dimensional"),
        ((pd.DataFrame({"a": [1, 2]}), pd.DataFrame({"b": [1, 2]})), "t_stat", "See 'a'"),
        ((pd.DataFrame({"a": ["x", "y"]}),) * 2, "t_stat", "Column 'a' must hold real numbers"),
        ((np.eye(4), np.eye(4)), "correlation", "paired samples of many columns"),
    ],
)
def test_samples_that_do_not_match_are_refused(data, statistic, message):
    with pytest.raises(rs.InputError, match=message):
        rs.permutation_test(data, statistic)


def trial(k):
    rng = np.random.default_rng(2)
    data = pd.DataFrame({"g": rng.integers(2, size=36), "age": rng.gamma(3, size=36)})
    noise = rng.normal(size=(36, k)) * (1 + data[["g"]].to_numpy())
    responses = pd.DataFrame(50 + data[["age"]].to_numpy() + noise).add_prefix("y")
    return pd.concat([data, responses], axis=1)


@pytest.mark.parametrize(
    ("right", "model", "options"),
    [
        ("g + age", {}, {}),
        ("g + age", {"weights": "w"}, {"strata": "site", "null_value": 0.5}),
        ("g + age", {}, {"groups": "site"}),
        ("g + age", {}, {"weights": "w"}),
        ("g + age | site", {}, {"permute": "signs"}),
    ],
)
def test_ols_tests_each_response_as_it_would_alone(right, model, options):
    data = trial(2).assign(site=np.arange(36) % 9, w=np.arange(36) % 4)
    options = ONE | options | {"n_resamples": 199}
    test = rs.permutation_test(data, rp.ols(f"y0 + y1 ~ {right}", **model), **options)
    alone = rs.permutation_test(data, rp.ols(f"y1 ~ {right}", **model), **options)
    assert test.names == ("y0: g", "y0: age", "y1: g", "y1: age")
    np.testing.assert_allclose(test.null_distribution[:, 2:], alone.null_distribution)
    same = alone.to_frame().columns.drop(["name", "adjusted_pvalue"])
    np.testing.assert_allclose(test.to_frame()[same][2:], alone.to_frame()[same])
    used = data["w"] > 0
    np.testing.assert_allclose(
        test.resample(5, "y1: age")["y1"][used], alone.resample(5, "age")["y1"][used]
    )


@pytest.mark.parametrize("groups", [None, np.arange(36) % 12])
def test_ols_gives_each_response_the_wild_test_that_it_would_have_alone(groups):
    options = ONE | {"n_resamples": 99, "groups": groups}
    test = rs.bootstrap_test(trial(2), rp.ols(". ~ g + age"), **options)
    alone = rs.bootstrap_test(trial(2), rp.ols("y1 ~ g + age"), **options)
    np.testing.assert_allclose(test.null_distribution[:, 2:], alone.null_distribution)
    np.testing.assert_allclose(test.pvalue[2:], alone.pvalue)
    np.testing.assert_allclose(test.resample(5, "y1: g")["y1"], alone.resample(5, "g")["y1"])


def test_ols_on_few_clusters_tests_each_response_by_its_own_interval():
    options = ONE | {"n_resamples": 99, "groups": np.arange(36) % 5}
    test = rs.bootstrap_test(trial(2), rp.ols(". ~ g + age", terms=["g"]), **options)
    alone = rs.bootstrap_test(trial(2), rp.ols("y1 ~ g + age", terms=["g"]), **options)
    assert test.pvalue["y1"] == pytest.approx(alone.pvalue["g"])


def test_a_job_file_takes_a_dot_and_options(tmp_path):
    trial(3).to_csv(tmp_path / "trial.csv", index=False)
    (tmp_path / "jobs.toml").write_text(
        'data = "trial.csv"\n[jobs.all]\nrun = "permutation_test"\nplugin = "t_stat"\n'
        'args = [". ~ g"]\noptions = { refine = true, n_resamples = 99 }\n'
    )
    assert rs.run(tmp_path / "jobs.toml", workers=1)["all"].names == ("age", "y0", "y1", "y2")


@pytest.mark.parametrize("weights", [None, np.arange(36) % 4])
@pytest.mark.parametrize("scheme", ["iid", "bayesian"])
def test_ols_bootstraps_each_response_as_it_would_alone(scheme, weights):
    options = ONE | {"n_resamples": 50, "scheme": scheme, "weights": weights}
    fit = rs.bootstrap(trial(2), rp.ols(". ~ g + age"), **options)
    alone = rs.bootstrap(trial(2), rp.ols("y1 ~ g + age"), **options)
    np.testing.assert_allclose(fit.distribution[:, 3:], alone.distribution)


@pytest.mark.parametrize("terms", [["g"], None])
@pytest.mark.parametrize("permute", [None, "signs"])
def test_ols_of_many_responses_is_counted(counts_early, terms, permute):
    data = trial(280).assign(y3=1.0)
    statistic = rp.ols(". ~ g + age", terms=terms)
    test = rs.permutation_test(data, statistic, permute=permute, n_resamples=300, **ONE)
    assert test.route == "studentized sums"
    assert test.names[0] == ("y0" if terms else "y0: g")
    check_counts(test)
