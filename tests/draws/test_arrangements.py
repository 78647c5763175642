"""What each kind of permutation reaches: every arrangement once, or all equally often."""

from collections import Counter
from itertools import permutations, product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import resample_engine as rs

POWERS = 2.0 ** np.arange(8)
FIRST_SUM = {
    "sums": rs.Sums(
        n_groups=range(2, 9), finish=lambda sums, n: sums[:, :, 0] @ 256.0 ** np.arange(n.shape[1])
    ),
    "function": lambda *samples: sum(s.sum() * 256.0**g for g, s in enumerate(samples)),
}


def reachable(labels, strata, groups):
    """By brute force: each distinct relabelling, as the value of `FIRST_SUM`."""
    first = np.unique(groups, return_index=True)[1]
    each = [set(permutations(labels[first][strata[first] == s])) for s in np.unique(strata)]
    found = []
    for choice in product(*each):
        new = np.empty(len(first))
        new[np.argsort(strata[first], kind="stable")] = np.concatenate(choice)
        found.append(POWERS @ 256.0 ** new[groups])
    return sorted(found)


@pytest.mark.parametrize("statistic", FIRST_SUM)
@pytest.mark.parametrize(
    ("sizes", "strata", "groups"),
    [
        ([3, 5], None, None),
        ([1, 5, 2], None, None),
        ([3, 5], [1, 0, 1, 0, 1, 0, 1, 2], None),
        ([2, 3, 3], [1, 0, 1, 0, 1, 0, 1, 0], None),
        ([3, 5], None, [0, 1, 0, 2, 3, 3, 4, 3]),
        ([3, 5], [0, 1, 0, 0, 1, 1, 0, 1], [0, 1, 0, 2, 3, 3, 4, 3]),
    ],
)
def test_relabelling_reaches_each_arrangement_alike(statistic, sizes, strata, groups):
    expected = reachable(
        np.arange(len(sizes)).repeat(sizes),
        np.array(strata or [0] * 8),
        np.array(groups or range(8)),
    )

    def run(n_resamples):
        samples = tuple(np.split(POWERS, np.cumsum(sizes)[:-1]))
        options = {"strata": strata, "groups": groups, "n_resamples": n_resamples, "seed": 1}
        return rs.permutation_test(samples, FIRST_SUM[statistic], **options)

    exact, random = run(len(expected)), run(len(expected) - 1)
    assert (exact.exact, random.exact) == (True, False)
    assert sorted(exact.null_distribution) == expected
    counts = Counter(random.extend(12 * len(expected)).null_distribution)
    assert sorted(counts) == expected
    assert stats.chisquare(list(counts.values())).pvalue > 1e-4


@pytest.mark.parametrize("statistic", [np.sum, rs.Sums(finish=lambda sums, n: sums)])
def test_the_signs_of_a_cluster_change_together(statistic):
    test = rs.permutation_test([1, 2, 4, 8], statistic, groups=list("abac"))
    assert sorted(test.null_distribution) == sorted(map(sum, product([5, -5], [2, -2], [8, -8])))


def test_pairs_are_swapped_or_broken():
    a, b = np.array([1.0, 2, 4]), np.array([10.0, 200, 4000])
    swapped = rs.permutation_test((a, b), lambda a, b: a.sum(), permute="within_pairs")
    assert sorted(swapped.null_distribution) == sorted(map(sum, product(*zip(a, b))))
    broken = rs.permutation_test((a, b), np.dot, permute="pairings")
    assert sorted(broken.null_distribution) == sorted(a @ order for order in permutations(b))


def test_a_column_with_ties_is_enumerated_by_its_distinct_orders():
    frame = pd.DataFrame({"y": POWERS[:5], "g": list("abbab")})
    test = rs.permutation_test(frame, lambda d: d["y"] @ (d["g"] == "a"), permute="g")
    assert sorted(test.null_distribution) == [3, 5, 6, 9, 10, 12, 17, 18, 20, 24]


def test_clusters_swap_a_varying_column_row_for_row_if_they_have_one_size():
    frame = pd.DataFrame({"y": POWERS[:6], "c": [0, 1, 2, 0, 1, 2]})
    test = rs.permutation_test(frame, lambda d: d["y"].to_numpy(), permute="y", groups="c")
    expected = [[*order, *(8 * v for v in order)] for order in permutations([1, 2, 4])]
    assert sorted(test.null_distribution.tolist()) == expected
    with pytest.raises(rs.InputError, match="same size"):
        rs.permutation_test(frame[1:], lambda d: d["y"].iloc[0], permute="y", groups="c")


def test_clusters_that_span_strata_or_samples_are_refused():
    samples = [1, 2], [3, 4]
    with pytest.raises(rs.InputError, match="several strata"):
        rs.bootstrap([1, 2, 3, 4], "mean", strata=[0, 0, 1, 1], groups=[0, 1, 1, 2])
    with pytest.raises(rs.InputError, match="several of the compared samples"):
        rs.permutation_test(samples, "mean_difference", groups=[0, 1, 1, 2])


@pytest.mark.parametrize("labels", [[3, 7, 9], [0.5, 1.5, 2.5], list("abc")])
def test_a_cluster_drawn_twice_has_two_labels(labels):
    frame = pd.DataFrame({"y": range(6), "c": np.repeat(labels, 2)})
    result = rs.bootstrap(frame, lambda d: d["c"].nunique(), groups="c", n_resamples=30, seed=1)
    assert (result.distribution == 3).all()
    assert all(result.resample(i)["c"].nunique() == 3 for i in range(30))
