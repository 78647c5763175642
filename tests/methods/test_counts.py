"""A table with counts= must give the answers of the table that has each row so many times."""

import cloudpickle
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import resample_engine as rs
import resample_plugins as rp
from resample_engine.data import counted, distinct

BILLION = pd.DataFrame(
    {
        "arm": list("AABB"),
        "y": [0, 1, 0, 1],
        "n": [450_000_000, 50_000_000, 449_980_000, 50_020_000],
    }
)


def table(rows=40, seed=0):
    """Return rows with counts of 0, 1, a few and hundreds, so that every way to draw is used."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows).round(2)
    return pd.DataFrame(
        {
            "x": x,
            "y": (x + rng.exponential(size=rows)).round(2),
            "hit": rng.integers(2, size=rows),
            "g": np.resize(["a", "b"], rows),
            "arm": rng.choice(list("pqr"), rows),
            "site": np.arange(rows) // 15,
            "n": rng.choice([0, 1, 3, 20, 300, 700], rows),
        }
    )


def expand(data):
    return data.loc[data.index.repeat(data.n)].reset_index(drop=True)


@pytest.fixture
def never_expanded(monkeypatch):
    """Counted tables cannot be expanded, and expanded ones are not counted."""
    monkeypatch.setattr(counted, "expanded", None)
    monkeypatch.setattr(distinct, "FEWEST_ROWS", np.inf)


STATISTICS = {
    "mean": rp.mean("y"),
    "proportion": rp.mean("hit"),
    "variance": rp.variance("y"),
    "ratio": rp.ratio("y", "hit"),
    "difference": rp.mean_difference("y ~ g"),
    "quantiles": rp.quantile("y", q=[0.3, 0.9]),
    "trimmed mean": rp.trimmed_mean("y"),
    "spearman": rp.correlation("x", "y", method="spearman"),
    "ols": rp.ols("y ~ x + g"),
    "absorbed": rp.ols("y ~ x | arm"),
    "logistic": rp.logistic("hit ~ x"),
    "weighted": rs.Weighted(lambda d, w: np.average(d.y, weights=w), columns=["y"]),
    "traced": rs.trace(lambda d: d.y[d.g == "a"].mean() / d.y.std()),
    "lift": rp.contrast(rp.mean("y"), by="arm", control="p", kind="lift"),
    "mixed": {"mean": rp.each(rp.mean("y"), by="arm"), "median": rp.each(rp.median("y"), by="g")},
}


@pytest.mark.parametrize("name", STATISTICS)
@pytest.mark.parametrize("strata", [None, "site"])
def test_a_bootstrap_is_that_of_the_expanded_table(name, strata, never_expanded):
    data, statistic = table(), STATISTICS[name]
    fit = rs.bootstrap(data, statistic, counts="n", strata=strata, n_resamples=1500, seed=1)
    plain = rs.bootstrap(expand(data), statistic, strata=strata, n_resamples=1500, seed=2)
    assert fit.route == "distinct rows"
    assert fit.details == plain.details
    np.testing.assert_allclose(fit.estimates, plain.estimates, 1e-9, 1e-12)
    if name not in ("quantiles", "mixed"):
        np.testing.assert_allclose(fit.standard_error, plain.standard_error, 0.1)
    assert [type(rule) for rule in fit.rules] == [type(rule) for rule in plain.rules]
    again = rs.evaluate(expand(fit.resample(7)), statistic)
    np.testing.assert_allclose(fit.replicates[7], again, 1e-6, 1e-9)


@pytest.mark.parametrize("name", ["proportion", "quantiles"])
def test_an_interval_that_needs_no_replicates_is_the_same(name, never_expanded):
    fit = rs.bootstrap(table(), STATISTICS[name], counts="n", n_resamples=99, seed=1)
    plain = rs.bootstrap(expand(table()), STATISTICS[name], n_resamples=99, seed=2)
    np.testing.assert_allclose(fit.confidence_interval().low, plain.confidence_interval().low)
    np.testing.assert_allclose(fit.confidence_interval().high, plain.confidence_interval().high)


@pytest.mark.parametrize("name", ["variance", "difference", "trimmed mean", "ols", "logistic"])
@pytest.mark.parametrize("strata", [None, "site"])
def test_the_jackknife_leaves_out_one_copy(name, strata, never_expanded):
    data = table().assign(n=lambda d: d.n % 7)
    fit = rs.jackknife(data, STATISTICS[name], counts="n", strata=strata)
    plain = rs.jackknife(expand(data), STATISTICS[name], strata=strata)
    np.testing.assert_allclose(fit.standard_error, plain.standard_error, 1e-7)
    np.testing.assert_allclose(fit.bias, plain.bias, 1e-5, 1e-10)
    np.testing.assert_allclose(
        np.repeat(np.array(fit.influence), data.n[data.n > 0], 0), plain.influence, 1e-6, 1e-9
    )
    bca = [
        rs.bootstrap(d, STATISTICS[name], counts=n, method="bca", n_resamples=9, seed=1)
        for d, n in [(data, "n"), (expand(data), None)]
    ]
    np.testing.assert_allclose(bca[0].acceleration, bca[1].acceleration, 1e-5)


@pytest.mark.parametrize("scheme", ["iid", "poisson", "bayesian", rs.Subsample(2000)])
def test_each_rows_count_has_its_exact_law(scheme, never_expanded):
    counts = np.array([1, 5, 40, 300, 5000])
    each = rs.Sums(features=lambda x: np.eye(5)[x.astype(int)], finish=lambda sums, n: sums)
    drawn = rs.bootstrap(np.arange(5), each, counts=counts, scheme=scheme, seed=1).replicates
    n, levels = counts.sum(), np.array([0.05, 0.3, 0.5, 0.7, 0.95])
    for column, count in zip(drawn.T, counts):
        law = {
            "iid": stats.binom(n, count / n),
            "poisson": stats.poisson(count),
            "bayesian": stats.beta(count, n - count, scale=n),
        }.get(scheme, stats.hypergeom(n, count, 2000))
        cuts = law.ppf(levels)
        np.testing.assert_allclose((column[:, None] <= cuts).mean(axis=0), law.cdf(cuts), atol=0.02)


def test_small_strata_keep_their_variance():
    data = pd.DataFrame({"y": [0, 1, 5, 9], "s": [0, 0, 1, 1], "n": [1, 1, 2, 1]})
    fit = rs.bootstrap(data, rp.mean("y"), counts="n", strata="s", seed=1)
    by_stratum = expand(data).groupby("s").y
    textbook = np.sqrt((by_stratum.size() * by_stratum.var()).sum()) / 5
    assert fit.standard_error == pytest.approx(textbook, rel=0.03)


TESTS = {
    "welch": (rp.t_stat("y ~ g"), None),
    "anova": (rp.anova("y ~ arm"), None),
    "signs": (rp.mean("x"), None),
    "ranks": (rp.mann_whitney("y ~ g"), None),
    "medians": (rp.difference(rp.trimmed_mean("y"), by="g"), None),
    "column": (rp.correlation("y", "hit", method="spearman"), "hit"),
}


@pytest.mark.parametrize("name", TESTS)
@pytest.mark.parametrize("strata", [None, "site"])
def test_a_permutation_test_is_that_of_the_expanded_table(name, strata, never_expanded):
    (statistic, permute), data = TESTS[name], table()
    options = {"permute": permute, "strata": strata, "n_resamples": 1500}
    test = rs.permutation_test(data, statistic, counts="n", seed=1, **options)
    plain = rs.permutation_test(expand(data), statistic, seed=2, **options)
    assert test.route == "distinct rows"
    assert test.statistic == pytest.approx(plain.statistic)
    assert stats.ks_2samp(test.null_distribution, plain.null_distribution).pvalue > 0.001
    assert rs.evaluate(expand(test.resample(3)), statistic) == pytest.approx(
        test.null_distribution[3]
    )


@pytest.mark.parametrize("call", [rs.permutation_test, rs.bootstrap_test])
@pytest.mark.parametrize(
    ("statistic", "null_value"),
    [
        (rp.ols("y ~ x + g"), None),
        (rp.ols("np.exp(y / 9) ~ x"), 0.1),
        (rp.logistic("hit ~ x"), None),
        (rs.Equations(columns=["x"], score=lambda x, theta: np.tanh(x - theta), start=[0]), 0.1),
        (rp.t_stat("y ~ g"), 0.5),
        (rp.mean_difference("y ~ g"), None),
        (rp.anova("y ~ arm"), None),
        (rp.contrast(rp.mean("y"), by="g"), 0.1),
        (rp.contrast(rp.ols("y ~ x"), by="g"), None),
    ],
)
def test_tests_of_parameters_are_those_of_the_expanded_table(
    call, statistic, null_value, never_expanded
):
    data = table(9, seed=3).assign(n=[1, 900, 400, 30, 700, 500, 2, 300, 600])
    options = {"null_value": null_value, "n_resamples": 1500}
    test = call(data, statistic, counts="n", seed=1, **options)
    plain = call(expand(data), statistic, seed=2, **options)
    assert (test.route, test.alternative, test.names) == (
        "distinct rows",
        plain.alternative,
        plain.names,
    )
    np.testing.assert_allclose(test.statistic, plain.statistic, 1e-6)
    assert stats.ks_2samp(test.replicates, plain.replicates).pvalue.min() > 0.001
    if isinstance(statistic, rs.Linear):
        resample = expand(test.resample(2, name="x"))
        again = call(resample, statistic, null_value=null_value, n_resamples=1)
        assert again.statistic["x"] == pytest.approx(
            test.replicates[2, test.names.index("x")], rel=1e-5
        )


def test_few_arrangements_are_enumerated():
    data = pd.DataFrame({"g": list("aabb"), "y": [1, 0, 1, 0], "n": [5, 1, 2, 5]})
    test = rs.permutation_test(data, rp.mean_difference("y ~ g"), counts="n", alternative="greater")
    assert test.exact
    assert test.pvalue == pytest.approx(stats.fisher_exact([[5, 1], [2, 5]], "greater").pvalue)


def test_a_billion_rows_are_never_built(never_expanded):
    error = np.sqrt(2 * 0.1 * 0.9 / 5e8)
    for statistic in rp.mean_difference("y ~ arm"), rp.ols("y ~ arm", terms=["arm"]):
        fit = rs.bootstrap(BILLION, statistic, counts="n", seed=1)
        low, high = (
            np.ravel(fit.confidence_interval().low),
            np.ravel(fit.confidence_interval().high),
        )
        assert high - low == pytest.approx(2 * 1.96 * error, rel=0.05)
    odds = rs.bootstrap(BILLION, rp.logistic("y ~ arm"), counts="n", n_resamples=2000, seed=1)
    assert odds.standard_error.iloc[1] == pytest.approx(np.sqrt((1 / BILLION.n).sum()), rel=0.05)
    assert rs.bootstrap(BILLION, rp.median("y"), counts="n", seed=1).confidence_interval().high == 0
    test = rs.permutation_test(BILLION, rp.t_stat("y ~ arm"), counts="n", seed=1)
    assert test.pvalue == pytest.approx(2 * stats.norm.sf(4e-5 / error), abs=0.006)
    for call in rs.permutation_test, rs.bootstrap_test:
        for statistic in rp.mean_difference("y ~ arm"), rp.ols("y ~ arm"):
            interval = call(
                BILLION, statistic, counts="n", n_resamples=999, seed=1
            ).confidence_interval()
            assert np.ravel(interval.high - interval.low) == pytest.approx(3.92 * error, rel=0.1)
    jack = rs.jackknife(BILLION, rp.mean_difference("y ~ arm"), counts="n")
    assert jack.standard_error == pytest.approx(error, rel=1e-3)


def test_a_billion_rows_are_cross_validated_and_scored(never_expanded):
    share = np.average(BILLION.y, weights=BILLION.n)
    error = np.sqrt(share * (1 - share) / 1e9)
    result = rs.cross_validate(BILLION, rp.ols("y ~ arm"), counts="n", seed=1)
    assert result.score == pytest.approx(share * (1 - share))
    assert result.standard_error == pytest.approx((1 - 2 * share) * error, rel=1e-4)
    result = rs.cross_validate(BILLION, rp.logistic("y ~ arm"), counts="n", metric="accuracy")
    assert (result.score, result.standard_error) == pytest.approx((1 - share, error))
    test = rs.permutation_test(BILLION, rp.chi_square("y ~ arm"), counts="n", seed=1)
    expected = stats.chi2_contingency(BILLION.n.to_numpy().reshape(2, 2), correction=False)
    assert test.pvalue == pytest.approx(expected.pvalue, abs=0.006)
    scored = BILLION.assign(guess=[0, 0, 1, 1])
    recall = rs.bootstrap(scored, rp.metric("recall", "y", "guess"), counts="n", seed=1)
    assert recall.standard_error == pytest.approx(0.5 / 1e4, rel=0.03)
    r = rs.permutation_test(scored, rp.correlation("y", "guess"), counts="n", seed=1)
    assert r.pvalue == pytest.approx(expected.pvalue, abs=0.008)


@pytest.mark.parametrize("statistic", [rp.ratio("y", "x"), rp.ols("y ~ x"), rp.median("y")])
def test_clusters_are_drawn_with_all_their_copies(statistic):
    data = table().assign(school=lambda d: d.index % 12)
    fit = rs.bootstrap(data, statistic, counts="n", groups="school", n_resamples=99, seed=1)
    plain = rs.bootstrap(expand(data), statistic, groups="school", n_resamples=99, seed=1)
    np.testing.assert_allclose(fit.replicates, plain.replicates, 1e-7)
    np.testing.assert_allclose(fit.confidence_interval().low, plain.confidence_interval().low, 1e-6)


def test_a_plain_function_and_a_model_get_the_expanded_rows():
    data = table().assign(n=lambda d: d.n % 5)
    calls = [
        lambda d, **n: (
            rs.bootstrap(d, lambda r: r.y.mean(), n_resamples=20, seed=1, **n).replicates
        ),
        lambda d, **n: rs.cross_validate(d, rp.ols("y ~ x"), cv=4, seed=1, **n).score,
        lambda d, **n: rs.permutation_importance(d, rp.ols("y ~ x"), seed=1, **n).importance,
    ]
    for call in calls:
        np.testing.assert_allclose(call(data, counts="n"), call(expand(data)))


def test_counts_on_disk_in_checkpoints_and_in_saved_results(tmp_path):
    data, options = table(), {"counts": "n", "n_resamples": 200, "seed": 1}
    data.to_parquet(tmp_path / "t.parquet", row_group_size=7)
    fit = rs.bootstrap(data, rp.mean("y"), checkpoint=tmp_path / "work", **options)
    stored = rs.bootstrap(tmp_path / "t.parquet", rp.mean("y"), workers=2, **options)
    np.testing.assert_array_equal(stored.replicates, fit.replicates)
    np.testing.assert_array_equal(stored.extend(100).replicates[:200], fit.replicates)
    with pytest.raises(rs.InputError, match="checkpoint"):
        rs.bootstrap(
            data.assign(n=data.n + 1), rp.mean("y"), checkpoint=tmp_path / "work", **options
        )
    jack = rs.jackknife(data, rp.mean("y"), counts="n")
    jack.save(tmp_path / "jack.result")
    assert rs.open_result(tmp_path / "jack.result").standard_error == jack.standard_error


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ([1, -1, 2], "at least 0"),
        ([1, 1.5, 2], "use weights="),
        ([1, np.nan, 2], "missing values"),
        ([0, 0, 0], "no rows"),
        ([1, 2], "one number for each of the 3 rows"),
        ([1, 2, 1e15], "add up to"),
    ],
)
def test_bad_counts_are_refused(counts, message):
    with pytest.raises(rs.InputError, match=message):
        rs.bootstrap([1, 2, 3], "mean", counts=counts)


def test_a_plain_function_of_too_many_rows_is_refused():
    with pytest.raises(rs.InputError, match="too large"):
        rs.bootstrap([0, 1], lambda x: x.mean(), counts=[10**11, 10**11])


# Tables that repeat their rows


def tied(n=6000, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "id": np.arange(n),
            "rating": rng.integers(1, 4, n),
            "revenue": rng.lognormal(size=n) * (rng.random(n) < 0.05),
            "arm": rng.choice(["A", "B"], n),
        }
    )


@pytest.mark.parametrize(
    ("call", "statistic"),
    [
        (rs.bootstrap, rp.mean("rating")),
        (rs.bootstrap, rp.mean("revenue")),
        (rs.bootstrap, rp.contrast(rp.mean("revenue"), by="arm", kind="lift")),
        (rs.bootstrap, rp.gini("revenue")),
        (rs.permutation_test, rp.t_stat("rating ~ arm")),
        (rs.permutation_test, rp.t_stat("revenue ~ arm")),
        (rs.permutation_test, rp.t_stat("rating", mu=2)),
    ],
)
def test_tied_rows_are_counted_alike_in_memory_and_on_disk(call, statistic, tmp_path):
    data, options = tied(), {"n_resamples": 300, "seed": 1}
    for j, part in enumerate(np.array_split(data.index, 4)):
        data.loc[part].to_parquet(tmp_path / f"{j}.parquet")
    result = call(data, statistic, **options)
    assert result.route == "distinct rows"
    for other in tmp_path, data.sample(frac=1, random_state=1):
        np.testing.assert_array_equal(
            call(other, statistic, **options).replicates, result.replicates
        )
    resample = result.resample(5)
    np.testing.assert_allclose(rs.evaluate(resample, statistic), result.replicates[5])
    # It is a resample of the user's own rows, whose other columns come along.
    assert len(resample) == len(data)
    assert (resample.revenue.to_numpy() == data.revenue[resample.id].to_numpy()).all()
    assert resample.id.is_unique == (call is rs.permutation_test)


@pytest.mark.parametrize("counts", [None, "rating"])
def test_a_contrast_moves_only_its_own_two_levels(counts):
    data = tied().assign(arm=lambda d: d.id % 3)
    test = rs.permutation_test(
        data, rp.contrast(rp.mean("revenue"), by="arm"), counts=counts, n_resamples=9
    )
    resample = test.resample(4, name="1 vs 0")
    assert test.route == "distinct rows"
    assert resample.id[resample.arm == 2].tolist() == data.id[data.arm == 2].tolist()
    again = rs.evaluate(resample[resample.arm < 2], rp.t_stat("revenue ~ arm"), counts=counts)
    assert -again == pytest.approx(test.replicates[4, 0])


def test_mostly_zeros_keep_their_standard_error():
    revenue = tied(40_000).revenue.to_numpy()
    fit = rs.bootstrap(revenue, "mean", seed=1)
    assert fit.standard_error == pytest.approx(revenue.std() / 200, rel=0.03)
    assert len(cloudpickle.dumps(fit.origin.replicator)) < revenue.nbytes


def test_rows_without_enough_ties_and_functions_of_rows_are_not_counted():
    data = tied()
    assert rs.bootstrap(data, rp.ratio("id", "rating"), n_resamples=9).route == "sums"
    assert rs.bootstrap(data.rating, lambda x: x.mean(), n_resamples=9).route == "rows"
    assert rs.bootstrap(data, rp.mean("rating"), groups="id", n_resamples=9).route == "sums"


def test_a_tiny_pvalue_of_counted_or_tied_rows_is_refined():
    data = pd.DataFrame({"g": list("aabb"), "y": [1, 0, 1, 0], "n": [200, 800, 100, 900]})
    exact = stats.fisher_exact([[200, 800], [100, 900]], "greater").pvalue
    options = {"alternative": "greater", "refine": True, "seed": 1}
    for rows, counts in (data, "n"), (expand(data), None):
        test = rs.permutation_test(rows, rp.mean_difference("y ~ g"), counts=counts, **options)
        assert test.pvalue == pytest.approx(exact, rel=0.1, abs=0)


@pytest.mark.parametrize("strata", [None, "s"])
def test_a_studentized_interval_of_counted_rows_allows_for_their_weights(strata):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"y": rng.normal(size=300), "w": rng.lognormal(0, 1.5, 300)})
    table = table.assign(n=rng.integers(1, 4, 300), s=rng.integers(0, 3, 300))
    options = {"weights": "w", "strata": strata, "method": "studentized", "seed": 1}
    counted = rs.bootstrap(table, rp.mean("y"), counts="n", **options)
    expanded = rs.bootstrap(table.iloc[table.index.repeat(table.n)], rp.mean("y"), **options)
    ends = [np.array(each.confidence_interval()) for each in (counted, expanded)]
    assert np.abs(ends[0] - ends[1]).max() < 0.15 * expanded.standard_error


@pytest.mark.parametrize("test", [rs.permutation_test, rs.bootstrap_test])
def test_chosen_terms_of_a_counted_table_have_the_test_of_the_whole_model(test):
    rows = pd.DataFrame({"x": [0, 1] * 4, "z": [0, 0, 1, 1] * 2, "y": [0.0] * 4 + [1.0] * 4})
    table = rows.assign(n=10**8 + 7000 * np.array([1, 0, 2, 0, 0, 3, 0, 1]))
    options = {"counts": "n", "seed": 1, "n_resamples": 199}
    chosen = test(table, rp.ols("y ~ x + z", terms=["x"]), **options)
    whole = test(table, rp.ols("y ~ x + z"), **options)
    assert chosen.statistic["x"] == pytest.approx(whole.statistic["x"])
    assert chosen.pvalue["x"] == pytest.approx(chosen.classical_pvalue["x"], abs=0.05)
