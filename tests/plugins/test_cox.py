"""Cox's model, against statsmodels and against the partial likelihood written out."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import resample_engine as rs
import resample_plugins as rp
from resample_engine.testing import check_statistic
from resample_plugins.survival.partial_likelihood import PartialLikelihood

FEW = {"n_resamples": 8, "seed": 1, "workers": 1}
MODEL = rp.cox("time ~ x + c", event="died")


def survivors(rng, n, grid):
    table = pd.DataFrame({"x": rng.normal(size=n), "c": rng.choice(list("abc"), n)})
    time = rng.exponential(np.exp(-0.5 * table.x - 0.4 * (table.c == "b")))
    return table.assign(time=np.ceil(time / grid), died=rng.random(n) < 0.7, site=np.arange(n) % 15)


def design(table):
    return np.column_stack([table.x, table.c == "b", table.c == "c"]).astype(float)


def reference(table):
    return sm.PHReg(table.time, design(table), 1 * table.died, ties="efron").fit(tol=1e-13)


@pytest.mark.parametrize("grid", [1e-9, 0.05, 1])
@pytest.mark.parametrize("groups", [None, "site"])
def test_replicates_agree_with_statsmodels_however_many_ties(rng, grid, groups):
    table = survivors(rng, 120, grid)
    result = rs.bootstrap(table, MODEL, groups=groups, **FEW)
    assert list(result.estimate.index) == ["x", "c[T.b]", "c[T.c]"]
    assert_allclose(result.estimate, reference(table).params, rtol=1e-8)
    assert_allclose(result.distribution[5], reference(result.resample(5)).params, rtol=1e-8)


def test_the_heart_transplant_data_agree_with_statsmodels():
    heart = sm.datasets.heart.load_pandas().data
    fit = sm.PHReg(heart.survival, heart[["age"]], heart.censors, ties="efron").fit()
    test = rs.permutation_test(heart, rp.cox("survival ~ age", event="censors"), seed=1)
    assert_allclose(test.estimate, fit.params)
    assert_allclose(test.classical_pvalue, fit.pvalues)
    assert test.pvalue["age"] < 0.1


def test_fractional_weights_follow_the_rule_of_r(rng):
    """Each of a time's m terms has the mean weight of its m deaths (Therneau and Grambsch)."""
    table, w = survivors(rng, 60, 0.3), rng.exponential(size=60)
    x, time, died = design(table), table.time.to_numpy(), table.died.to_numpy()

    def likelihood(beta):
        risk, total = w * np.exp(x @ beta), w @ (died * (x @ beta))
        for moment in np.unique(time[died]):
            dead = died & (time == moment)
            shares = np.arange(dead.sum()) / dead.sum()
            left = risk[time >= moment].sum() - shares * risk[dead].sum()
            total -= w[dead].mean() * np.log(left).sum()
        return total

    system = PartialLikelihood(x, time, 1.0 * died)
    theta = system.solve(w[None])[0]
    beta, steps = system.report @ theta, 1e-4 * np.eye(3)
    assert_allclose([likelihood(beta + h) - likelihood(beta - h) for h in steps], 0, atol=1e-10)
    wanted = -system.slopes(lambda t: w @ system.scores(t, w), theta)
    assert_allclose(system.information(theta, w), wanted, rtol=1e-7)


def test_the_robust_errors_match_the_jackknife(rng):
    table = survivors(rng, 600, 0.05)
    errors = rs.bootstrap(table, MODEL, method="studentized", **FEW).errors[0]
    assert_allclose(errors, rs.jackknife(table, MODEL).standard_error, rtol=0.08)
    check_statistic(MODEL, table)


def test_the_jackknife_of_large_data_is_close_to_refits(rng):
    table = survivors(rng, 4000, 1e-3)
    result = rs.jackknife(table, MODEL)
    assert result.route == "deletions"
    for i in [0, 1, table.time.argmax(), table.time.where(table.died).argmax()]:
        moved = rs.evaluate(result.resample(i), MODEL) - result.estimate
        found = result.distribution[i] - result.estimate
        assert_allclose(found, moved, atol=0.01 * moved.abs().max())


def test_a_category_with_no_events_fails_and_one_that_is_not_drawn_is_left_out(rng):
    table = survivors(rng, 80, 0.1).replace({"c": {"c": "a"}})
    table.loc[[0, 1], ["c", "time", "died"]] = [["c", 4, True], ["c", 6, False]]
    result = rs.bootstrap(table, MODEL, n_resamples=30, seed=1)
    kinds = set()
    for i, values in enumerate(result.distribution):
        drawn = result.resample(i)
        rare = drawn.died[drawn.c == "c"]
        kinds.add(kind := "absent" if rare.empty else "fine" if rare.any() else "infinite")
        wanted = {"absent": [False, False, True], "fine": [False] * 3, "infinite": [True] * 3}
        assert np.isnan(values).tolist() == wanted[kind]
        if kind == "absent":
            assert_allclose(values[:2], rs.evaluate(drawn, MODEL))
    assert len(kinds) == 3


def test_offsets_and_units_do_no_harm(rng):
    table = survivors(rng, 100, 0.1)
    moved = table.assign(x=table.x * 1e-3 + 1e6, time=table.time - 1e9)
    assert_allclose(rs.evaluate(moved, MODEL) / [1e3, 1, 1], reference(table).params, rtol=1e-5)


@pytest.mark.parametrize(
    ("formula", "event", "message"),
    [
        ("time ~ x", "site", "neither"),
        ("time ~ x", "c", "must be numbers"),
        ("time ~ 1", "died", "some predictors"),
        ("time ~ I(time / 2)", "died", "perfect order"),
        ("time ~ x", "never", "no events"),
    ],
)
def test_bad_input_is_refused(rng, formula, event, message):
    with pytest.raises(rs.InputError, match=message):
        rs.bootstrap(survivors(rng, 40, 1e-3).assign(never=0), rp.cox(formula, event), **FEW)


def test_many_ties_are_added_as_they_would_be_one_by_one(rng):
    table = survivors(rng, 30, 1).assign(died=True, n=rng.integers(5_000, 50_000, 30))
    x, n = design(table), table.n.to_numpy()
    beta = rs.evaluate(table, MODEL, counts="n").to_numpy()
    risk, score = n * np.exp(x @ beta), n @ x
    for moment in np.unique(table.time):
        dead, at_risk = table.time == moment, table.time >= moment
        shares = np.arange(n[dead].sum())[:, None] / n[dead].sum()
        sums = risk[at_risk] @ x[at_risk] - shares * (risk[dead] @ x[dead])
        score = score - (sums / (risk[at_risk].sum() - shares * risk[dead].sum())).sum(axis=0)
    assert_allclose(score / n.sum(), 0, atol=1e-9)
    many = rs.bootstrap(table.assign(n=n * 10**5), MODEL, counts="n", **FEW)
    assert_allclose(many.estimate, beta, atol=1e-3)
