from itertools import combinations

import numpy as np
import pytest

import resample_engine as rs


def tested(observed, replicates, alternative="greater", exact=True, **fields):
    observed = np.atleast_1d(np.array(observed, float))
    return rs.TestResult(
        title="Test",
        details="",
        names=tuple(f"y{j}" for j in range(len(observed))),
        scalar=len(observed) == 1,
        seed=1,
        observed=observed,
        replicates=np.array(replicates, float).reshape(-1, len(observed)),
        exact=exact,
        alternative=alternative,
        null="no effect",
        **fields,
    )


tested.__test__ = False


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
@pytest.mark.parametrize(
    ("x", "y", "pvalues"),
    [
        ([0.1, 0.2, 0.7, 0.8], [0.3, 0.4, 0.5, 0.6], [39 / 70, 39 / 70, 1, 1]),
        ([7, 8, 9], [1, 2, 3, 4], [1 / 35, 1, 2 / 35, 1 / 35]),
        ([1, 2, 3], [4, 5, 6, 40, 2], [55 / 56, 3 / 56, 6 / 56, 24 / 56]),
        ([1, 4], [2, 3], [4 / 6, 4 / 6, 1, 1]),
    ],
)
def test_exact_differences_of_means(x, y, pvalues, unit):
    pool = np.array(x + y) * unit
    splits = map(list, combinations(range(len(pool)), len(x)))
    null = [pool[rows].mean() - np.delete(pool, rows).mean() for rows in splits]
    sides = "greater", "less", "two-sided", "absolute"
    assert [tested(null[0], null, side).pvalue for side in sides] == pytest.approx(pvalues)


def test_a_random_pvalue_is_never_zero(rng):
    assert tested(99, rng.normal(size=999), "two-sided", exact=False).pvalue == 0.002


@pytest.mark.parametrize(
    ("observed", "null", "pvalue"),
    [
        (18, [*range(19), 1e300], 2 / 20),
        (np.inf, [1, 2, np.inf, np.inf, np.nan], 2 / 4),
        (0.1 + 0.2, [0.3, 0.3, 0.1 + 0.2], 1),
        (0.1 + 0.2 - 0.3, [0, 0, 0.3 - (0.1 + 0.2), 0.1 + 0.2 - 0.3], 1),
    ],
)
def test_only_rounding_error_makes_ties(observed, null, pvalue):
    assert tested(observed, null).pvalue == pvalue


def test_known_noise_widens_ties():
    assert tested(1, [0, 1, 1 - 1e-7, 2], noise=1e-6).pvalue == 3 / 4


@pytest.mark.parametrize(
    ("side", "fold"), [("greater", np.positive), ("less", np.negative), ("two-sided", np.abs)]
)
def test_max_t_follows_its_definition(rng, side, fold):
    rows = rng.normal(size=(1000, 60)) + rng.normal(size=(1000, 1))
    rows[0] *= 3
    z = fold((rows - rows.mean(0)) / rows.std(0))
    steps = np.array([(z[:, z[0] <= score].max(1) >= score).mean() for score in z[0]])
    rows = (rows + 50) * np.logspace(-200, 200, 60)
    result = tested(rows[0], rows[1:], side, exact=False)
    expected = np.maximum([steps[z[0] >= score].max() for score in z[0]], result.pvalue)
    assert result.adjusted_pvalue.to_numpy() == pytest.approx(expected)
    assert "25 of 60" in repr(result)


@pytest.mark.filterwarnings("error")
def test_constant_and_undefined_values_do_not_cost_the_others_power(rng):
    null = np.c_[rng.normal(size=99), np.full(99, 0.3), np.full(99, np.nan)]
    result = tested([9, 0.1 + 0.2, np.nan], null, exact=False)
    np.testing.assert_allclose(result.adjusted_pvalue, [0.01, 1, np.nan])


@pytest.mark.parametrize(("replicates", "noted"), [([0, 1, 5, 9], True), ([-9, -1, 1, 9], False)])
def test_absolute_is_noted_where_it_counts_one_tail_only(replicates, noted):
    notes = tested(9, replicates, "absolute").notes
    assert any("one tail only" in note for note in notes) == noted
