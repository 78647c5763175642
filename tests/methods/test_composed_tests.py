"""Tests of composed statistics."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import resample_engine as rs
import resample_plugins as rp

RUN = {"n_resamples": 199, "seed": 1, "workers": 1}
PERMUTE, BOOTSTRAP = rs.permutation_test, rs.bootstrap_test


def table():
    rng, row = np.random.default_rng(2), np.arange(72)
    data = pd.DataFrame({"arm": np.array([*"ABC"])[row // 24], "user": row // 4, "g": row % 2})
    data = data.assign(x=rng.normal(size=72), time=rng.random(72) + 1)
    return data.assign(y=4 + data.x + (row // 24) * (0.4 + rng.normal(size=72)))


DATA = table()
SMALL = DATA.iloc[np.r_[0:5, 24:28, 48:53]]


def versus_a(statistic, **options):
    return rp.contrast(statistic, by="arm", control="A", **options)


def welch(later, control):
    """SciPy's exact p-value for the absolute value of Welch's t."""

    def size(a, b, axis):
        return np.abs(stats.ttest_ind(a, b, equal_var=False, axis=axis).statistic)

    return stats.permutation_test((later, control), size, alternative="greater").pvalue


@pytest.mark.parametrize("kind", ["difference", "ratio", "lift"])
def test_a_contrast_of_means_is_welchs_test_of_its_own_two_levels(kind):
    test = PERMUTE(SMALL, versus_a(rp.mean("y"), kind=kind))
    y = dict(list(SMALL.groupby("arm").y))
    assert test.pvalue.tolist() == pytest.approx([welch(y[arm], y["A"]) for arm in "BC"])
    assert test.estimate.equals(rs.evaluate(SMALL, versus_a(rp.mean("y"), kind=kind)))
    assert test.exact and test.adjusted_pvalue.equals(test.adjust("holm"))


def test_a_contrast_of_equal_clusters_is_welchs_test_of_their_means():
    test = PERMUTE(DATA, versus_a(rp.mean("y")), groups="user")
    means = DATA.groupby(["arm", "user"]).y.mean()

    def tail(a, b, axis):
        return stats.ttest_ind(a, b, equal_var=False, axis=axis).pvalue

    pairs = [(means[arm], means["A"]) for arm in "BC"]
    wanted = [stats.permutation_test(pair, tail, alternative="less").pvalue for pair in pairs]
    assert test.pvalue.tolist() == pytest.approx(wanted)


def test_a_plain_mean_is_tested_as_the_plugin_is():
    own = PERMUTE(SMALL, versus_a(lambda rows: rows.y.mean()), seed=1)
    assert own.pvalue.tolist() == PERMUTE(SMALL, versus_a(rp.mean("y"))).pvalue.tolist()


@pytest.mark.parametrize("groups", [None, "user"])
@pytest.mark.parametrize("statistic", [rp.mean("y"), rp.median("y"), rp.ols("y ~ x", terms=["x"])])
def test_a_resample_of_a_contrast_leaves_the_third_level_alone(statistic, groups):
    test = PERMUTE(DATA, versus_a(statistic), groups=groups, **RUN)
    moved = test.resample(3, name=test.names[-1])
    assert moved.drop(columns="arm").equals(DATA.drop(columns="arm"))
    assert (moved.arm == "B").equals(DATA.arm == "B") and (moved.arm != DATA.arm).any()
    assert groups is None or (moved.groupby("user").arm.nunique() == 1).all()


def test_a_replicate_of_a_contrast_is_the_t_of_its_resample():
    test = PERMUTE(DATA, versus_a(rp.mean("y")), **RUN)
    y = dict(list(test.resample(5, name="C vs A").groupby("arm").y))
    wanted = stats.ttest_ind(y["C"], y["A"], equal_var=False).statistic
    assert test.null_distribution[5, 1] == pytest.approx(wanted)


def test_a_one_sided_test_of_a_ratio_to_a_negative_control_keeps_its_side():
    ratio = versus_a(rp.mean("y"), kind="ratio")
    tests = [
        PERMUTE(DATA.assign(y=s * DATA.y), ratio, alternative="greater", **RUN) for s in (1, -1)
    ]
    assert tests[0].pvalue.equals(tests[1].pvalue)


@pytest.mark.parametrize(
    ("call", "statistic"),
    [
        (PERMUTE, rp.mean_difference("y ~ g")),
        (PERMUTE, rp.ols("y ~ x")),
        (BOOTSTRAP, rp.t_stat("y ~ g")),
    ],
)
def test_each_level_gets_the_test_of_its_own_rows(call, statistic):
    data = DATA.assign(y=DATA.y + DATA.time)
    test = call(data, rp.each(statistic, by="arm"), **RUN)
    alone = [call(rows, statistic, **RUN) for _, rows in data.groupby("arm")]
    assert test.pvalue.tolist() == [np.ravel(each.pvalue)[0] for each in alone]
    pd.testing.assert_frame_equal(test.resample(2, name=test.names[1]), alone[1].resample(2))


@pytest.mark.parametrize("call", [PERMUTE, BOOTSTRAP])
def test_a_dict_of_test_statistics_has_their_tests(call, tmp_path):
    parts = {"F": rp.anova("y ~ arm"), "r": rp.correlation("x", "time"), "m": rp.median("x")}
    test = call(DATA, parts, **RUN)
    assert test.pvalue.to_dict() == {k: call(DATA, s, **RUN).pvalue for k, s in parts.items()}
    assert call(DATA, parts, **RUN | {"n_resamples": 99}).extend(100).pvalue.equals(test.pvalue)
    test.save(tmp_path / "test.result")
    assert rs.open_result(tmp_path / "test.result").to_frame().equals(test.to_frame())


def test_a_level_that_cannot_be_tested_is_nan():
    data = DATA.assign(g=DATA.g * (DATA.arm != "B"))
    test = PERMUTE(data, rp.each(rp.t_stat("y ~ g"), by="arm"), **RUN)
    assert test.pvalue.isna().tolist() == [False, True, False] and test.notes


@pytest.mark.parametrize(
    ("statistic", "null"),
    [
        (versus_a({"m": rp.mean("y"), "r": rp.ratio("y", "time")}, kind="lift"), 0),
        (versus_a(rp.variance("y"), kind="ratio"), 1),
        (rp.derive(np.exp, rp.ols("time ~ x")), 1),
        ({"m": rp.mean("x"), "r": rp.ratio("y", "time")}, [0, 1]),
    ],
)
def test_a_bootstrap_test_looks_for_the_parts_null_values_in_the_intervals(statistic, null):
    test, fit = (call(DATA, statistic, **RUN) for call in (BOOTSTRAP, rs.bootstrap))
    assert test.pvalue.tolist() == fit.inverted_pvalues(null).tolist()
    assert test.confidence_interval().low.equals(fit.confidence_interval().low)
    assert (test.adjusted_pvalue <= test.adjust("holm")).all()


@pytest.mark.parametrize("groups", [None, "user"])
def test_the_interval_of_a_permuted_contrast_ends_where_it_rejects(groups):
    gaps, options = versus_a(rp.mean("y")), RUN | {"groups": groups}
    low = PERMUTE(DATA, gaps, **options).confidence_interval(0.9).low
    assert (PERMUTE(DATA, gaps, null_value=low + 1e-6, **options).pvalue > 0.1).all()
    assert (PERMUTE(DATA, gaps, null_value=low - 1e-6, **options).pvalue <= 0.1).all()


def test_a_rising_function_of_coefficients_has_their_permutation_test():
    model = rp.ols("time ~ x")
    test, own = (PERMUTE(DATA, each, **RUN) for each in (rp.derive(np.exp, model), model))
    assert test.pvalue.equals(own.pvalue) and test.estimate["x"] == np.exp(own.estimate["x"])


@pytest.mark.parametrize(
    ("statistic", "options", "message"),
    [
        (rp.derive(np.divide, rp.std("y"), rp.mean("y")), {}, "no default permutation test"),
        (versus_a(rp.contrast(rp.mean("y"), by="g")), {}, "contrast of contrasts"),
        (versus_a(rp.mean("y"), kind="lift"), {"null_value": 0.1}, "takes no null_value"),
        (versus_a(rp.mean("y")), {"groups": "g"}, "cannot move to another sample"),
        ({"m": rp.mean("y"), "v": rp.variance("y")}, {}, "tests nothing about variance"),
    ],
)
def test_a_permutation_test_that_would_mean_nothing_is_refused(statistic, options, message):
    with pytest.raises(rs.InputError, match=message):
        PERMUTE(DATA, statistic, **options, **RUN)
