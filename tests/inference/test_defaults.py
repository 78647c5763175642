"""The default interval of each design, against closed forms, SciPy and statsmodels."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import signal, stats

import resample_engine as rs
import resample_plugins as rp

RNG = np.random.default_rng(5)
X, Y = RNG.lognormal(size=60), RNG.lognormal(size=45)
PANEL = pd.DataFrame(
    {"c": np.arange(200) // 8, "x": RNG.normal(size=200), "y": RNG.normal(size=200)}
)
PANEL = PANEL.assign(two=(PANEL.c < 2) * 1, one=(PANEL.c == 0) * 1)


def fit(data, statistic, **options):
    return rs.bootstrap(data, statistic, **{"n_resamples": 1999, "seed": 1, "workers": 1} | options)


def ends(data, statistic, **options):
    return np.array([*fit(data, statistic, **options).confidence_interval()])


def events(k, n):
    return np.random.default_rng(k).permutation(np.repeat([1, 0], [k, n - k]))


def test_a_symmetric_sample_gets_hesterbergs_expanded_percentile_interval():
    x = np.arange(20.0)
    result = fit(x, "mean", n_resamples=19_999)
    tail = stats.norm.cdf(stats.t.ppf(0.025, 19) * np.sqrt(20 / 19))
    assert_allclose(
        [*result.confidence_interval()],
        np.quantile(result.distribution, [tail, 1 - tail]),
        atol=0.06,
    )


def test_the_expanded_interval_holds_the_percentile_and_bca_intervals():
    result = fit(X, "mean")
    low, high = result.confidence_interval()
    assert (low, high) == tuple(result.confidence_interval(method="expanded"))
    for other in map(result.confidence_interval, (0.95, 0.95), ("percentile", "bca")):
        assert low < other.low < other.high < high


def test_the_monte_carlo_error_is_the_spread_over_seeds():
    found = [
        fit(X, "mean", seed=seed, n_resamples=9999).confidence_interval() for seed in range(60)
    ]
    for end in "low", "high":
        stated = np.mean([getattr(each, f"{end}_error") for each in found])
        assert stated == pytest.approx(np.std([getattr(each, end) for each in found]), rel=0.3)


def test_a_precise_run_ends_even_beside_an_outlier():
    result = fit([*Y[:14], 100], "mean", n_resamples=99_999, until=rs.Precise(2))
    assert result.largest_error <= 2


@pytest.mark.parametrize(
    ("k", "n"), [(0, 40), (1, 40), (13, 40), (40, 40), (3, 5000), (4998, 5000)]
)
@pytest.mark.parametrize("statistic", ["mean", lambda x: x.sum() / len(x)], ids=["plugin", "plain"])
def test_a_proportion_gets_the_mid_p_interval(statistic, k, n):
    interval = fit(events(k, n), statistic, n_resamples=9).confidence_interval()
    low, high = (stats.binom(n, end) for end in interval)
    assert interval.method == "mid-p"
    assert low.sf(k) + low.pmf(k) / 2 == pytest.approx(0.025 if k else 0.5)
    assert high.cdf(k) - high.pmf(k) / 2 == pytest.approx(0.025 if k < n else 0.5)


def test_proportions_are_recognised_value_by_value_and_however_they_are_made(tmp_path):
    d = pd.DataFrame({"x": X, "hit": events(2, 60), "never": 0, "label": list("abc") * 20})
    d["guess"] = d.label
    none, two = ends(d.never, "mean"), ends(d.hit, "mean")
    d.to_parquet(tmp_path / "d.parquet")
    for data in d, tmp_path / "d.parquet":
        found = fit(data, rp.mean(["x", "hit", "never"])).confidence_interval()
        assert found.method.tolist() == ["expanded", "mid-p", "mid-p"]
        assert_allclose(found.high[1:], [two[1], none[1]])
    assert_allclose(ends(X, lambda x: (x > 1e3).mean()), none)
    assert_allclose(ends(d, lambda t: 100 * (t.label == t.guess).mean()), 100 - 100 * none[::-1])
    assert_allclose(ends(9.99 * d.hit, "mean"), 9.99 * two)


def test_counts_are_not_taken_for_a_proportion():
    assert fit([0] * 30 + [1] * 8 + [2], "mean").confidence_interval().method == "expanded"


@pytest.mark.parametrize("hits", [(0, 0), (0, 3), (7, 2)])
def test_a_difference_of_proportions_joins_their_intervals(hits):
    a, b = events(hits[0], 40), events(hits[1], 30)
    (down_a, up_a), (down_b, up_b) = (abs(ends(x, "mean") - x.mean()) for x in (a, b))
    expected = a.mean() - b.mean() + np.array([-np.hypot(down_a, up_b), np.hypot(up_a, down_b)])
    assert_allclose(ends((a, b), "mean_difference"), expected)


def test_a_rate_or_a_weighted_proportion_without_events_has_width():
    d = pd.DataFrame({"clicks": 0, "views": 1 + np.arange(40) % 7})
    most = 1 - 0.05 ** (1 / 40)
    assert_allclose(ends(d, rp.ratio("clicks", "views")), [0, most / d.views.mean()])
    assert_allclose(ends(d, rp.mean("clicks", weights="views")), [0, most])
    assert_allclose(ends(d.clicks, np.sum), [0, 40 * most])


@pytest.mark.parametrize("options", [{"groups": np.arange(60) // 12}, {"scheme": rs.Blocks()}])
def test_a_total_has_the_interval_of_its_mean(options):
    assert_allclose(ends(X + 100, np.sum, **options), 60 * ends(X + 100, "mean", **options))


def test_without_events_each_cluster_is_one_trial():
    assert_allclose(ends(np.zeros(200), "mean", groups=PANEL.c), [0, 1 - 0.05 ** (1 / 25)])


@pytest.mark.parametrize("q", [0.2, 0.5, 0.9])
def test_a_quantiles_ends_have_hutsons_ranks(q):
    ranks = ends(RNG.permutation(np.arange(1.0, 81)), rp.quantile(q=q))
    assert_allclose(stats.beta.cdf(q, ranks, 81 - ranks), [0.975, 0.025])


@pytest.mark.parametrize("options", [{}, {"scheme": rs.Blocks()}], ids=["rows", "series"])
def test_a_plain_function_is_recognised_as_a_quantile(options):
    for x in X, np.round(X):
        expected = ends(x, rp.quantile(q=[0.5, 0.75]), **options)
        assert_allclose(ends(x, lambda v: np.percentile(v, [50, 75]), **options), expected)
    expected = ends((X, Y), rp.difference("median"), **options)
    assert_allclose(ends((X, Y), lambda a, b: np.median(a) - np.median(b), **options), expected)


@pytest.mark.parametrize("options", [{}, {"groups": np.arange(60) // 3}, {"scheme": rs.Blocks()}])
def test_an_end_that_the_data_cannot_bound_is_infinite(options):
    result = fit(X, rp.quantile(q=0.99), **options)
    low, high = result.confidence_interval()
    assert np.median(X) < low < high == np.inf
    assert "infinite" in " ".join(result.notes)


@pytest.mark.parametrize(
    ("data", "statistic", "options"),
    [
        (X, np.max, {}),
        (X, rp.quantile(q=0), {"scheme": "bayesian"}),
        (X, np.ptp, {}),
        (X, lambda x: np.log(x).max(), {"groups": np.arange(60) // 3}),
        ((X, Y), lambda a, b: a.max() - b.max(), {}),
        ((X, X**2), rp.correlation(method="spearman"), {}),
        ((X, [1.0]), "mean_difference", {}),
        (PANEL, rp.mean_difference("y ~ one"), {"groups": "c"}),
        (PANEL, rp.ols("y ~ x + one"), {"groups": "c"}),
        (PANEL, rp.ols("y ~ x + one"), {"groups": "c", "scheme": "wild"}),
    ],
)
def test_no_interval_is_given_where_none_is_honest(data, statistic, options):
    result = fit(data, statistic, n_resamples=199, **options)
    assert result.to_frame()[["low", "high"]].iloc[-1].isna().all()
    assert "No interval is given" in " ".join(result.notes)


def test_a_standard_deviation_has_the_root_of_the_variances_interval():
    variance = ends(X[:15], "variance")
    assert variance[1] > fit(X[:15], "variance").distribution.max()
    assert_allclose(ends(X[:15], "std")[1], variance[1] ** 0.5, rtol=0.25)
    assert_allclose(ends(X[:15], lambda x: x.var(ddof=1)), variance)


def test_a_few_rows_or_equal_clusters_get_students_interval():
    assert_allclose(ends(X[:5], "mean"), stats.ttest_1samp(X[:5], 0).confidence_interval())
    d = PANEL[:48]
    expected = stats.ttest_1samp(d.groupby("c").y.mean(), 0).confidence_interval()
    for statistic in rp.mean("y"), rp.ols("y ~ 1"), lambda t: t.y.mean():
        assert_allclose(ends(d, statistic, groups="c", n_resamples=9).ravel(), expected)


def hansen_by_definition(x, y, labels, j):
    """The jackknife's variance is a quadratic form in the errors. Match its first two moments."""
    whole = np.linalg.pinv(x)[j]
    moves = np.array([np.linalg.pinv(x * (labels != g)[:, None])[j] - whole for g in set(labels)])
    form = moves @ moves.T
    error = np.linalg.norm(moves @ y) * np.sqrt(whole @ whole / form.trace())
    return stats.t.interval(0.95, form.trace() ** 2 / (form**2).sum(), whole @ y, error)


@pytest.mark.parametrize("place", ["memory", "disk", "wide"])
def test_a_rare_treatment_gets_hansens_interval(place, tmp_path):
    d = PANEL.assign(d=PANEL.two * (np.arange(200) % 8 > 3))
    if place == "wide":
        d["c"] = np.maximum(np.arange(200) // 2 - 6, d.c.clip(upper=1))
        d["d"] = (d.c < 2) * (np.arange(200) % 2)
    d.to_parquet(tmp_path / "d.parquet")
    data = tmp_path / "d.parquet" if place == "disk" else d
    found = fit(data, rp.ols("y ~ d + x + C(c)"), groups="c", n_resamples=9).confidence_interval()
    design = np.column_stack([d.d, d.x, pd.get_dummies(d.c)]).astype(float)
    expected = hansen_by_definition(design, d.y.to_numpy(), d.c.to_numpy(), 0)
    assert_allclose([found.low["d"], found.high["d"]], expected, rtol=1e-5)
    assert found.method["C(c)[T.3]"] == "none"


def test_a_difference_of_few_clusters_is_the_regressions_coefficient():
    difference = ends(PANEL, rp.mean_difference("y ~ two"), groups="c")
    assert_allclose(difference, -ends(PANEL, rp.ols("y ~ two"), groups="c")[::-1, 1])


def test_a_rare_treatment_is_found_in_a_function_that_makes_its_own_comparison():
    d = PANEL.assign(arm=np.where(PANEL.c < 3, "new", "old"))
    found = fit(
        d,
        lambda t: [t.y[t.arm == "new"].mean() - t.y[t.arm == "old"].mean(), t.y.mean()],
        groups="c",
        n_resamples=19,
    ).confidence_interval()
    assert found.method.tolist() == ["jackknife", "expanded"]
    expected = ends(d, rp.mean_difference("y ~ arm"), groups="c")
    assert_allclose([found.low.iloc[0], found.high.iloc[0]], expected)


def test_a_series_has_one_interval_by_sums_and_by_rows():
    expected = ends(PANEL, rp.ols("y ~ x"), scheme=rs.Blocks())[:, 1]
    found = ends(PANEL, lambda d: np.polyfit(d.x, d.y, 1)[0], scheme=rs.Blocks(5), n_resamples=9)
    assert_allclose(found, expected)


def test_a_long_series_gets_the_error_of_its_autoregression():
    x = signal.lfilter([1], [1, -0.8], np.random.default_rng(1).normal(size=50_000))
    width = np.ptp(ends(x, "mean", scheme=rs.Blocks(), n_resamples=9))
    assert width == pytest.approx(2 * 1.96 * 5 / 50_000**0.5, rel=0.2)


EACH_RULE = {
    "expanded": (X, "mean", {}),
    "variance": (X, "variance", {}),
    "mid-p": (events(5, 40), "mean", {}),
    "quantile": (X, "median", {}),
    "joined": ((X, Y), rp.difference("median"), {}),
    "clusters": (X, "mean", {"groups": np.arange(60) // 10}),
    "series": (X, "mean", {"scheme": rs.Blocks()}),
    "series quantile": (X, "median", {"scheme": rs.Blocks()}),
    "wild": (X, "mean", {"scheme": "wild"}),
    "named": (X, "mean", {"method": "bca"}),
}


@pytest.mark.parametrize("rule", EACH_RULE)
def test_one_sided_intervals_p_values_and_saved_files_agree_with_the_interval(rule, tmp_path):
    data, statistic, options = EACH_RULE[rule]
    result = fit(data, statistic, **options)
    low, high = result.confidence_interval(0.8)
    assert_allclose([*result.confidence_interval(0.9, alternative="less")], [-np.inf, high])
    assert_allclose([*result.confidence_interval(0.9, alternative="greater")], [low, np.inf])
    assert result.confidence_interval(0.1, alternative="less").high < result.estimate
    assert result.inverted_pvalues(low) == pytest.approx([0.2], rel=1e-4)
    assert result.inverted_pvalues(high, "less") == pytest.approx([0.1], rel=1e-4)
    result.save(tmp_path / "saved")
    opened = rs.open_result(tmp_path / "saved")
    assert tuple(opened.confidence_interval(0.8)) == (low, high)
    assert repr(opened) == repr(result)


def test_a_named_method_computes_nothing_for_the_others(tmp_path):
    calls = []

    def counted(x):
        calls.append(len(x))
        return x.mean()

    form = rs.Rows(counted, standard_error=lambda x: calls.append("error") or 1.0)
    result = fit(X, form, n_resamples=200, method="percentile")
    result.save(tmp_path / "saved")
    assert result.confidence_interval().method == "percentile"
    assert calls == [60] * 201
    with pytest.raises(rs.InputError, match="was not saved"):
        rs.open_result(tmp_path / "saved").confidence_interval(method="bca")
    assert result.confidence_interval(method="bca").method == "bca"


@pytest.mark.parametrize(
    "options",
    [{"method": "best"}, {"method": "studentized"}, {"method": "bca", "scheme": rs.Blocks()}],
)
def test_a_method_that_does_not_fit_is_refused_at_once(options):
    with pytest.raises(rs.InputError, match="method"):
        fit(X, "variance", **options)


@pytest.mark.parametrize("alternative", ["two-sided", "less"])
def test_simultaneous_intervals_follow_the_dependence(alternative):
    apart = pd.DataFrame(np.random.default_rng(1).normal(size=(2000, 4)))
    together = pd.DataFrame({j: (j + 1) * apart[0] for j in range(4)})
    for data, level in (apart, 0.9 ** (1 / 4)), (together, 0.9):
        result = fit(data, "mean", n_resamples=9999)
        found = result.confidence_interval(0.9, alternative=alternative, simultaneous=True)
        assert found.pointwise_level == pytest.approx(level, abs=0.002)
        same = result.confidence_interval(found.pointwise_level, alternative=alternative)
        assert_allclose([*found], [*same])


def test_simultaneous_intervals_of_few_clusters_are_bonferronis():
    for call in rs.bootstrap, rs.jackknife:
        result = call(PANEL[:48], rp.mean(["x", "y"]), groups="c", seed=1)
        assert result.confidence_interval(simultaneous=True).pointwise_level == 0.975
