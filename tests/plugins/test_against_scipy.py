"""Every statistic of samples, columns and groups equals SciPy's, on the data and on resamples."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import resample_engine as rs
import resample_plugins as rp
from resample_engine.testing import check_statistic

N = 48
_rng = np.random.default_rng(5)
TABLE = pd.DataFrame(
    {
        "a": _rng.normal(0.3, 1, N),
        "b": _rng.gamma(2, 2, N),
        "c": _rng.poisson(3, N).astype(np.uint8),
        "d": _rng.poisson(2, N).astype(np.uint8),
        "w": _rng.uniform(0.1, 2, N),
        "g": np.repeat(["v", "u"], [20, 28]),
        "half": np.tile(["after", "before"], N // 2),
        "k": np.repeat([3, 1, 2], [12, 16, 20]),
        "stratum": np.arange(N) % 3,
        "cluster": np.repeat(np.arange(12), [3, 5, 4, 2, 6, 4, 4, 4, 3, 5, 4, 4]),
    }
)
A, B, C, D = (TABLE[column].to_numpy(float) for column in "abcd")


@dataclass
class Case:
    """`oracle(data)` is SciPy's value, or its result if it takes an `alternative`."""

    plugin: rs.Form
    oracle: Callable
    data: object = None
    pvalue: Callable | None = None
    permuted: Callable | None = None
    refused: str = ""

    def __post_init__(self):
        self.data = TABLE if self.data is None else self.data


def samples(data, *columns, by=None):
    if not columns:
        return data if isinstance(data, tuple) else (data,)
    if by is None:
        return [data[column].to_numpy(float) for column in columns]
    groups = data.groupby(by(data) if callable(by) else by)[list(columns)]
    return [np.squeeze(rows.to_numpy(float)) for _, rows in groups]


def plain(plugin, function, *columns, by=None, **case):
    return Case(plugin, lambda data: function(*samples(data, *columns, by=by)), **case)


def scipy_test(plugin, test, *columns, by=None, statistic=None, **case):
    def run(data, **options):
        return test(*samples(data, *columns, by=by), **options)

    def oracle(data):
        if statistic is None:
            return run(data, alternative="greater").statistic
        return statistic(*samples(data, *columns, by=by))

    return Case(
        plugin, oracle, pvalue=lambda data, side: run(data, alternative=side).pvalue, **case
    )


@dataclass
class Outcome:
    statistic: object
    pvalue: object


def referred_to(distribution, statistic, alternative):
    less, greater = distribution.cdf(statistic), distribution.sf(statistic)
    tails = {"less": less, "greater": greater, "two-sided": 2 * np.minimum(less, greater)}
    return Outcome(statistic, tails[alternative])


def z_test(x, y, alternative):
    z = (x.mean() - y.mean()) / np.sqrt(4 / len(x) + 9 / len(y))
    return referred_to(stats.norm, z, alternative)


def trimmed_t(x, alternative):
    error = np.sqrt(stats.mstats.winsorize(x, 0.2).var() * len(x))
    kept = len(x) - 2 * int(0.2 * len(x))
    t = stats.trim_mean(x, 0.2) / error * np.sqrt(kept * (kept - 1))
    return referred_to(stats.t(kept - 1), t, alternative)


def f_test(test, *groups, alternative):
    df = len(groups) - 1, sum(map(len, groups)) - len(groups)
    return referred_to(stats.f(*df), test(*groups).statistic, alternative)


def each_pair(test, *columns, alternative):
    found = [test(x, y, alternative=alternative) for x, y in combinations(columns, 2)]
    return Outcome([one.statistic for one in found], [one.pvalue for one in found])


def studentized(columns, data):
    pairs = combinations([np.array(x) - np.mean(x) for x in samples(data, *columns)], 2)
    return [x @ y / np.sqrt(x**2 @ y**2 * (1 - np.corrcoef(x, y)[0, 1] ** 2)) for x, y in pairs]


def correlation(method, *columns, **case):
    test = {"pearson": stats.pearsonr, "spearman": stats.spearmanr, "kendall": stats.kendalltau}
    return scipy_test(
        rp.correlation(*columns, method=method),
        partial(each_pair, test[method]),
        *columns,
        permuted=partial(studentized, columns) if method == "pearson" else None,
        refused="" if method == "pearson" else "imposing",
        **case,
    )


def cohens_d(x, y):
    return stats.ttest_ind(x, y).statistic * np.sqrt(1 / len(x) + 1 / len(y))


def minus(function, by="g"):
    return lambda data: np.subtract(*(function(rows) for _, rows in data.groupby(by)))


def spread(x):
    return {"range": np.ptp(x), "iqr": stats.iqr(x)}


welch = partial(stats.ttest_ind, equal_var=False)
one_t = partial(stats.ttest_1samp, popmean=0)
NO_SHIFT, NO_TEST = {"refused": "imposing"}, {"refused": "imposing permutation_test"}
TOTAL = rs.Sums(columns=["b"], finish=lambda sums, n: {"mean": sums[:, 0] / n})

CASES = [
    scipy_test(rp.mean("a"), one_t, "a", statistic=np.mean),
    plain(rp.mean(["a", "c"]), lambda *xs: np.mean(xs, axis=1), "a", "c"),
    plain(rp.mean("b", weights="w"), lambda x, w: np.average(x, weights=w), "b", "w"),
    plain(rp.variance("c"), partial(np.var, ddof=1), "c", **NO_TEST),
    plain(rp.std(), partial(np.std, ddof=1), data=B, **NO_TEST),
    scipy_test(rp.skewness("b"), stats.skewtest, "b", statistic=stats.skew, **NO_SHIFT),
    plain(rp.kurtosis("b"), stats.kurtosis, "b", **NO_TEST),
    plain(rp.median(), np.median, data=A),
    plain(rp.quantile("b", q=[0.1, 0.7]), partial(np.quantile, q=[0.1, 0.7]), "b", **NO_SHIFT),
    scipy_test(rp.trimmed_mean("a"), trimmed_t, "a", statistic=lambda x: stats.trim_mean(x, 0.2)),
    plain(rp.ratio("c", "b"), lambda x, y: x.mean() / y.mean(), "c", "b"),
    correlation("pearson", data=(A, B)),
    correlation("pearson", "a", "b", "c"),
    correlation("spearman", "a", "c", "d"),
    correlation("kendall", "a", "c", "d"),
    scipy_test(rp.t_stat("a", mu=0.5), partial(stats.ttest_1samp, popmean=0.5), "a"),
    scipy_test(rp.t_stat(), welch, data=(A[:30], B)),
    scipy_test(rp.t_stat("a + b + c ~ g"), welch, "a", "b", "c", by="g"),
    scipy_test(rp.t_stat("a ~ I(b > 3)"), welch, "a", by=lambda data: data.b > 3),
    scipy_test(rp.t_stat("c ~ g", equal_var=True), stats.ttest_ind, "c", by="g"),
    scipy_test(rp.t_stat("a ~ g", mu=1), lambda x, y, **k: welch(x - 1, y, **k), "a", by="g"),
    scipy_test(rp.t_stat("a + b ~ g", trim=0.2), partial(welch, trim=0.2), "a", "b", by="g"),
    scipy_test(
        rp.t_stat("b ~ g", trim=0.1, equal_var=True),
        partial(stats.ttest_ind, trim=0.1),
        "b",
        by="g",
    ),
    scipy_test(rp.t_stat("b ~ g", sigma=(2, 3)), z_test, "b", by="g"),
    scipy_test(rp.t_stat(paired=True), stats.ttest_rel, data=(A, B)),
    scipy_test(rp.t_stat(["d", "c"], paired=True), stats.ttest_rel, "d", "c"),
    scipy_test(
        rp.t_stat("a ~ half", paired=True), stats.ttest_rel, "a", by="half", refused="strata groups"
    ),
    scipy_test(
        rp.t_stat(["a", "w"], paired=True, trim=0.2, mu=-1),
        lambda x, y, alternative: trimmed_t(x - y + 1, alternative),
        "a",
        "w",
    ),
    scipy_test(
        rp.mean_difference("b ~ g"), welch, "b", by="g", statistic=lambda x, y: x.mean() - y.mean()
    ),
    scipy_test(rp.cohens_d("b ~ g"), stats.ttest_ind, "b", by="g", statistic=cohens_d),
    scipy_test(rp.mann_whitney("a + c ~ g"), stats.mannwhitneyu, "a", "c", by="g", **NO_SHIFT),
    scipy_test(rp.mann_whitney(), stats.mannwhitneyu, data=(C[:20], D), **NO_SHIFT),
    scipy_test(rp.wilcoxon("a"), stats.wilcoxon, "a", **NO_SHIFT),
    scipy_test(rp.wilcoxon(["c", "d"]), stats.wilcoxon, "c", "d", **NO_SHIFT),
    scipy_test(
        rp.wilcoxon(mu=1), lambda x, y, **k: stats.wilcoxon(x - y - 1, **k), data=(C, D), **NO_SHIFT
    ),
    scipy_test(rp.anova("a + b ~ k"), partial(f_test, stats.f_oneway), "a", "b", by="k"),
    scipy_test(rp.levene("b ~ k"), partial(f_test, stats.levene), "b", by="k"),
    scipy_test(
        rp.levene(center="mean"),
        partial(f_test, partial(stats.levene, center="mean")),
        data=(A[:30], B),
    ),
    plain(rp.difference("median"), lambda x, y: np.median(x) - np.median(y), data=(A[:30], B)),
    Case(rp.difference(rp.std("b"), by="g"), minus(lambda d: d.b.std()), **NO_SHIFT),
    Case(rp.difference(TOTAL, by="g"), minus(lambda d: d.b.mean())),
    Case(rp.difference("trimmed_mean", "b ~ g"), minus(lambda d: stats.trim_mean(d.b, 0.2))),
    Case(rp.difference(np.max, "b ~ g"), minus(lambda d: d.b.max())),
    Case(rp.difference(spread, "b ~ g"), minus(lambda d: [*spread(d.b).values()]), **NO_SHIFT),
    Case(
        rp.difference(rp.mean("b", weights="w"), by="g"),
        minus(lambda d: np.average(d.b, weights=d.w)),
    ),
    Case(rp.difference(rp.correlation("a", "b"), "g"), minus(lambda d: d.a.corr(d.b)), **NO_SHIFT),
    Case(
        rp.difference(rp.correlation("a", "b", method="spearman"), by="g"),
        minus(lambda d: d.a.corr(d.b, method="spearman")),
        **NO_SHIFT,
    ),
    Case(rp.difference(lambda d: d.b.max(), by="g"), minus(lambda d: d.b.max()), TABLE[["g", "b"]]),
]
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.plugin.name)


def assert_same(found, wanted):
    np.testing.assert_allclose(np.ravel(found), np.ravel(wanted), rtol=1e-8, atol=1e-11)


def audit(result, replicates, oracle):
    for i in 0, len(replicates) - 1:
        assert_same(replicates[i], oracle(result.resample(i)))


def designs(case):
    yield {}
    for option, column in ("strata", "stratum"), ("groups", "cluster"):
        # Groups made from b cut across the clusters, so those cannot change group whole.
        crossed = option == "groups" and "I(b" in case.plugin.name
        if case.data is TABLE and option not in case.refused and not crossed:
            yield {option: column}


@each_case
def test_keeps_the_contract(case):
    check_statistic(case.plugin, case.data)


@each_case
def test_bootstrap_and_jackknife(case):
    for design in designs(case):
        result = rs.bootstrap(case.data, case.plugin, n_resamples=12, seed=1, **design)
        assert_same(result.estimate, case.oracle(case.data))
        audit(result, result.distribution, case.oracle)
    result = rs.jackknife(case.data, case.plugin)
    audit(result, result.distribution, case.oracle)


@each_case
def test_permutation_test(case):
    if "permutation_test" in case.refused:
        with pytest.raises(rs.InputError, match="tests nothing"):
            rs.permutation_test(case.data, case.plugin)
        return
    for design in designs(case):
        if "groups" in design and (case.plugin.permute == "pairings" or "~ k" in case.plugin.name):
            design = {"groups": np.arange(N) // 4}  # These swap row for row, and nest in k.
        result = rs.permutation_test(case.data, case.plugin, n_resamples=12, seed=1, **design)
        audit(result, result.null_distribution, case.permuted or case.oracle)
        assert np.ptp(result.null_distribution) > 0


@each_case
def test_bootstrap_test(case):
    if "imposing" in case.refused:
        result = rs.bootstrap_test(case.data, case.plugin, null_value=1, n_resamples=12, seed=1)
        assert_same(result.statistic, case.oracle(case.data))
        audit(result, result.null_distribution + np.ravel(result.statistic) - 1, case.oracle)
        return
    result = rs.bootstrap_test(case.data, case.plugin, n_resamples=12, seed=1)
    oracle = case.permuted or case.oracle
    assert_same(result.statistic, oracle(case.data))
    audit(result, result.null_distribution, oracle)


@pytest.mark.parametrize("case", [c for c in CASES if c.pvalue], ids=lambda c: c.plugin.name)
def test_classical_pvalue(case):
    for side in "two-sided", "less", "greater":
        result = rs.permutation_test(case.data, case.plugin, n_resamples=1, alternative=side)
        wanted = np.ravel(case.pvalue(case.data, side))
        np.testing.assert_allclose(np.ravel(result.classical_pvalue), wanted, rtol=1e-8)


def moments(data, weights, column, rows=slice(None)):
    x, w = data[column].to_numpy(float)[rows], weights[rows]
    mean = np.average(x, weights=w)
    return mean, w @ (x - mean) ** 2 / (w.sum() - 1), w.sum()


def weighted_welch(data, weights):
    (m1, v1, n1), (m2, v2, n2) = (moments(data, weights, "a", data.g == g) for g in "uv")
    return stats.ttest_ind_from_stats(m1, v1**0.5, n1, m2, v2**0.5, n2, equal_var=False).statistic


def weighted_r(data, weights):
    covariance = np.cov(data.a, data.b, aweights=weights)
    return covariance[0, 1] / np.sqrt(covariance.diagonal().prod())


@pytest.mark.parametrize(
    ("plugin", "oracle"),
    [
        (rp.mean("a", weights="w"), lambda d, w: np.average(d.a, weights=w * d.w)),
        (rp.variance("b"), lambda d, w: moments(d, w, "b")[1]),
        (rp.ratio("a", "b"), lambda d, w: (w @ d.a) / (w @ d.b)),
        (rp.correlation("a", "b"), weighted_r),
        (rp.t_stat("a ~ g"), weighted_welch),
    ],
)
def test_bayesian_bootstrap(plugin, oracle):
    result = rs.bootstrap(TABLE, plugin, scheme="bayesian", n_resamples=12, seed=1)
    audit(result, result.distribution, lambda resample: oracle(*resample))


@pytest.mark.parametrize(
    ("name", "permute"),
    [
        ("mann_whitney", "within_pairs"),
        ("wilcoxon", "signs"),
        ("wilcoxon", "labels"),
        ("correlation", "labels"),
    ],
)
def test_other_rearrangements_of_a_tuple(name, permute):
    test = {"mann_whitney": stats.mannwhitneyu, "wilcoxon": stats.wilcoxon}.get(
        name, stats.pearsonr
    )
    result = rs.permutation_test((C, D), name, permute=permute, n_resamples=12, seed=1)
    audit(result, result.null_distribution, lambda d: test(*d, alternative="greater").statistic)


@pytest.mark.parametrize("design", [{}, {"strata": "stratum"}, {"groups": np.arange(N) // 4}])
def test_ranks_follow_a_shuffled_response(design):
    result = rs.permutation_test(TABLE, rp.mann_whitney("c ~ g"), permute="c", seed=1, **design)
    oracle = scipy_test(None, stats.mannwhitneyu, "c", by="g").oracle
    audit(result, result.null_distribution, oracle)
