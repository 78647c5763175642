"""The statistics of sorted rows agree with other libraries on the data and on every resample."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.metrics import average_precision_score, roc_auc_score
from statsmodels.duration.survfunc import survdiff

import resample_engine as rs
import resample_plugins as rp
from resample_engine.testing import check_statistic

pytestmark = pytest.mark.filterwarnings("ignore:ks_2samp")


def table(n, seed=0):
    """x has ties and zeros, y has none, and z has many."""
    rng = np.random.default_rng(seed)
    y = rng.gamma(2, size=n)
    return pd.DataFrame(
        {
            "x": (y + rng.normal(size=n) - 1).round(1),
            "y": y,
            "z": rng.integers(4, size=n),
            "event": (rng.random(n) < 0.3 + y / 8).astype(int),
            "arm": rng.permutation(n) // 3 % 2,
            "site": np.arange(n) // 3,
            "region": np.arange(n) // 3 % 2,
        }
    )


def arms(data, column="x"):
    return [data[column][data.arm == arm].to_numpy() for arm in (0, 1)]


def gini(x):
    return np.abs(np.subtract.outer(x, x)).mean() / (2 * x.mean())


def survival(data, at):
    curve = stats.ecdf(stats.CensoredData.right_censored(data.x, data.event == 0))
    return curve.sf.evaluate(at)


def median_survival(data):
    times = np.unique(data.x)
    curve = survival(data, times)
    reached, passed = times[curve <= 0.5 + 1e-9], times[curve < 0.5 - 1e-9]
    return (reached[0] + passed[0]) / 2 if len(passed) else [*reached, np.inf][0]


def pairs(function):
    return lambda d: [function(d[a], d[b]).statistic for a, b in ("xy", "xz", "yz")]


CASES = {
    "trimmed mean": (rp.trimmed_mean("x"), lambda d: stats.trim_mean(d.x, 0.2)),
    "trimmed means": (
        rp.trimmed_mean(["y", "z"], 0.45),
        lambda d: stats.trim_mean(d[["y", "z"]], 0.45),
    ),
    "Yuen": (
        rp.t_stat("x + y ~ arm", trim=0.2),
        lambda d: [stats.ttest_ind(*arms(d, c), trim=0.2, equal_var=False)[0] for c in "xy"],
    ),
    "Gini": (rp.gini("y"), lambda d: gini(d.y.to_numpy())),
    "U": (
        rp.mann_whitney("x + z ~ arm"),
        lambda d: [stats.mannwhitneyu(*arms(d, c)).statistic for c in "xz"],
    ),
    "signed ranks": (rp.wilcoxon("x"), lambda d: stats.wilcoxon(d.x, alternative="less")[0]),
    "KS": (rp.ks("x + z ~ arm"), lambda d: [stats.ks_2samp(*arms(d, c))[0] for c in "xz"]),
    "Spearman": (rp.correlation("x", "y", "z", method="spearman"), pairs(stats.spearmanr)),
    "Kendall": (rp.correlation("x", "y", "z", method="kendall"), pairs(stats.kendalltau)),
    "survival": (
        rp.kaplan_meier("x", "event", at=[-9, 1, 2.05, 99]),
        lambda d: survival(d, [-9, 1, 2.05, 99]),
    ),
    "median survival": (rp.kaplan_meier("x", "event"), median_survival),
    "log-rank": (rp.logrank("x ~ arm", "event"), lambda d: survdiff(d.x, d.event, d.arm)[0]),
    "AUC": (
        rp.metric("auc", "event", ["x", "z"]),
        lambda d: [roc_auc_score(d.event, d[c]) for c in "xz"],
    ),
    "average precision": (
        rp.metric("average_precision", "event", "x"),
        lambda d: average_precision_score(d.event, d.x),
    ),
}
DATA = table(60)


def audit(result, distribution, value):
    for i in 0, 17:
        assert_allclose(np.ravel(distribution[i]), value(result.resample(i)), 1e-9, 1e-12)


@pytest.mark.parametrize("name", CASES)
def test_replicates_are_the_statistic_of_their_resamples(name):
    statistic, value = CASES[name]
    designs = {}, {"groups": "site", "strata": "region"}, {"scheme": "poisson"}
    for options in *designs, {"scheme": rs.Blocks(4)}:
        result = rs.bootstrap(DATA, statistic, n_resamples=18, seed=1, **options)
        assert_allclose(result.estimate, value(DATA), 1e-12)
        assert result.route == "weights"
        audit(result, result.distribution, value)


@pytest.mark.parametrize("name", ["trimmed mean", "signed ranks", "survival", "average precision"])
def test_counts_drawn_in_sorted_order_are_those_of_their_resamples(name):
    statistic, value = CASES[name]
    result = rs.bootstrap(table(4200), statistic, n_resamples=18, seed=1)
    assert result.route == "sorted"
    assert "approximate" not in str(result)
    audit(result, result.distribution, value)


@pytest.mark.parametrize("name", ["trimmed mean", "signed ranks"])
def test_new_responses_are_sorted_again(name):
    statistic, value = CASES[name]
    result = rs.bootstrap(DATA, statistic, scheme="wild", n_resamples=18, seed=1)
    audit(result, result.distribution, value)


@pytest.mark.parametrize("name", CASES)
def test_the_jackknife_is_exact(name):
    statistic, value = CASES[name]
    data = DATA[:25]
    expected = [value(data.drop(i)) for i in data.index]
    assert_allclose(rs.jackknife(data, statistic).distribution, expected, 1e-9, 1e-12)


@pytest.mark.parametrize(
    "name", [name for name in CASES if name != "Gini" and "survival" not in name]
)
def test_permutations_are_the_statistic_of_their_resamples(name):
    statistic, value = CASES[name]
    data = DATA.assign(arm=DATA.site % 4 // 2)
    for options in {}, {"strata": "region"}, {"groups": "site"}:
        test = rs.permutation_test(data, statistic, n_resamples=18, seed=1, **options)
        audit(test, test.null_distribution, value)


@pytest.mark.parametrize("name", CASES)
def test_a_plugin_keeps_the_contract(name):
    check_statistic(CASES[name][0], DATA)


@pytest.mark.parametrize("n", [12, 90, 400, 20_400])
@pytest.mark.parametrize("column", ["x", "y"])
def test_classical_pvalues_are_scipys_and_statsmodels(n, column):
    data = table(n)
    samples, formula = arms(data, column), f"{column} ~ arm"
    for statistic, side, expected in (
        (rp.mann_whitney(formula), None, stats.mannwhitneyu(*samples).pvalue),
        (rp.mann_whitney(formula), "less", stats.mannwhitneyu(*samples, alternative="less")[1]),
        (rp.ks(formula), None, stats.ks_2samp(*samples).pvalue),
        (rp.logrank(f"{column} ~ z", "event"), None, survdiff(data[column], data.event, data.z)[1]),
    ):
        test = rs.permutation_test(data, statistic, n_resamples=1, alternative=side)
        assert test.classical_pvalue == pytest.approx(expected, rel=1e-8)


def test_the_exact_test_of_d_is_kolmogorov_and_smirnovs():
    samples = DATA.y[:7].to_numpy(), DATA.y[7:13].to_numpy() + 1
    test = rs.permutation_test(samples, "ks")
    assert test.exact and test.pvalue == pytest.approx(stats.ks_2samp(*samples).pvalue)


def test_the_leukaemia_trial_gives_its_published_figures():
    """Freireich's remission times, as in Cox (1972). A negative time is censored."""
    treated = [6, 6, 6, -6, 7, -9, 10, -10, -11, 13, 16, -17, -19, -20, 22, 23, -25, -32, -32, -34]
    control = [1, 1, 2, 2, 3, 4, 4, 5, 5, 8, 8, 8, 8, 11, 11, 12, 12, 15, 17, 22, 23]
    times = np.array([*treated, -35, *control])
    data = pd.DataFrame({"weeks": abs(times), "relapsed": times > 0, "arm": np.arange(42) // 21})
    test = rs.permutation_test(data, rp.logrank("weeks ~ arm", "relapsed"), n_resamples=999, seed=1)
    assert test.statistic == pytest.approx(16.79, abs=0.005)
    assert test.alternative == "greater" and test.pvalue < 0.005
    median = rs.bootstrap(data[:21], rp.kaplan_meier("weeks", "relapsed"), n_resamples=999, seed=1)
    low, high = median.confidence_interval()
    assert median.estimate == 23 and 10 <= low <= 16 and high == np.inf
    assert "never falls to a half" in " ".join(median.notes)
    curve = rs.evaluate(data[:21], rp.kaplan_meier("weeks", "relapsed", at=[6, 23]))
    assert_allclose(curve, [0.857, 0.448], atol=5e-4)


def test_without_censoring_the_median_survival_is_the_median():
    data = DATA.assign(event=True)
    assert rs.evaluate(data, rp.kaplan_meier("y", "event")) == data.y.median()


def test_a_group_that_is_never_at_risk_takes_no_degree_of_freedom():
    early = pd.DataFrame({"y": [0, 0], "event": 0, "arm": 2})
    tests = [
        rs.permutation_test(data, rp.logrank("y ~ arm", "event"), n_resamples=1)
        for data in (DATA, pd.concat([DATA[list(early)], early]))
    ]
    assert tests[1].classical_pvalue == pytest.approx(tests[0].classical_pvalue)


def test_equal_groups_get_a_pvalue_of_one():
    data = pd.concat([DATA.assign(arm=0), DATA.assign(arm=1)])
    for statistic in rp.ks("x ~ arm"), rp.logrank("x ~ arm", "event"), rp.chi_square("z ~ arm"):
        test = rs.permutation_test(data, statistic, n_resamples=99, seed=1)
        assert (test.pvalue, test.classical_pvalue) == pytest.approx((1, 1))


def test_a_bootstrap_test_of_distributions_is_near_the_permutation_test():
    data = table(300)
    for statistic in rp.ks("y ~ arm"), rp.logrank("y ~ arm", "event"):
        pvalues = [
            test(data, statistic, n_resamples=999, seed=1).pvalue
            for test in (rs.bootstrap_test, rs.permutation_test)
        ]
        assert pvalues[0] == pytest.approx(pvalues[1], abs=0.08)


def test_chi_square_is_scipys_without_a_correction():
    def scipys(data):
        return stats.chi2_contingency(pd.crosstab(data.kind, data.z), correction=False)

    data, statistic = DATA.assign(kind=[*"abb" * 19, *"abc"]), rp.chi_square("kind ~ z")
    test = rs.permutation_test(data, statistic, n_resamples=18, seed=1)
    assert (test.statistic, test.classical_pvalue) == pytest.approx(scipys(data)[:2])
    audit(test, test.null_distribution, lambda d: scipys(d).statistic)
    result = rs.bootstrap(data, statistic, n_resamples=18, seed=1)
    assert_allclose(result.distribution, [scipys(result.resample(i))[0] for i in range(18)])
    halves = stats.chi2_contingency(pd.crosstab(data.x > 1, data.arm), correction=False)
    assert rs.evaluate(data, rp.chi_square("I(x > 1) ~ arm")) == pytest.approx(halves.statistic)


def test_fractional_weights_give_the_weighted_statistics():
    def replicate(name):
        result = rs.bootstrap(DATA, CASES[name][0], scheme="bayesian", n_resamples=5, seed=1)
        return result.distribution[3], result.resample(3)[1]

    found, w = replicate("Gini")
    y = DATA.y.to_numpy()
    assert found == pytest.approx(w @ np.abs(y[:, None] - y) @ w / (2 * w.sum() * (w @ y)))
    found, w = replicate("trimmed mean")
    x, w = np.sort(DATA.x), w[DATA.x.argsort()]
    area = np.interp([12, 48], np.r_[0, w.cumsum()], np.r_[0, (w * x).cumsum()])
    assert found == pytest.approx((area[1] - area[0]) / 36)
    found, w = replicate("AUC")
    assert found[0] == pytest.approx(roc_auc_score(DATA.event, DATA.x, sample_weight=w))
    found, w = replicate("average precision")
    assert found == pytest.approx(average_precision_score(DATA.event, DATA.x, sample_weight=w))


@pytest.mark.parametrize("n", [2, 16, 17, 257, 70_000])
def test_tau_agrees_with_scipy_at_any_depth_of_its_tree(n):
    data = table(n)
    found = rs.evaluate(data, rp.correlation("x", "y", method="kendall"))
    assert found == pytest.approx(stats.kendalltau(data.x, data.y).statistic)


def test_outliers_that_are_trimmed_leave_no_trace():
    result = rs.jackknife([-1e200, *range(1, 9), 1e200], "trimmed_mean")
    assert result.estimate == 4.5 and np.abs(result.distribution - 4.5).max() <= 0.5


def test_a_sorted_form_in_numpy_gets_groups_and_columns():
    def mean_of(rows):
        return (rows.weights * rows.values).sum(axis=1) / rows.total

    form = rs.Sorted(columns=["x", "y"], by="arm", finish=lambda a, b: mean_of(a) - mean_of(b))
    result = rs.bootstrap(DATA, form, n_resamples=18, seed=1)
    audit(
        result, result.distribution, lambda d: -d.groupby("arm")[["x", "y"]].mean().diff().iloc[1]
    )


@pytest.mark.parametrize(
    ("make", "problem"),
    [
        (lambda: rp.kaplan_meier("x", "z"), "1 or true for an event"),
        (lambda: rp.kaplan_meier("x", "event", at=[1, 1]), "different times"),
        (lambda: rp.kaplan_meier("x", "event", at="soon"), "finite number"),
        (lambda: rp.logrank("x ~ arm", "arm"), "a column of its own"),
        (lambda: rp.ks("x ~ z"), "takes 2 groups"),
        (lambda: rs.Sorted(columns=["x"], finish=len, marked=True), "second feature"),
        (lambda: rs.Sorted(columns=["x"], finish=len, pooled=True), "no groups to pool"),
        (lambda: rs.Sorted(columns=["x"], finish=lambda r: r.total, left_out=id), "each of the 60"),
    ],
)
def test_bad_input_is_refused_with_its_cause(make, problem):
    with pytest.raises(rs.InputError, match=problem):
        rs.jackknife(DATA, make())


def test_survival_at_several_times_plots_as_a_curve():
    trial = {"days": [2, 3, 5, 8, 9], "died": [1, 0, 1, 1, 0]}
    result = rs.bootstrap(trial, rp.kaplan_meier("days", "died", at=[6, 4]), n_resamples=99, seed=1)
    ax = result.plot(Figure().subplots())
    assert_allclose(ax.lines[0].get_xydata(), [[4, 4 / 5], [6, 4 / 5 * 2 / 3]])
    assert ax.get_xlabel() == "days"
