from types import SimpleNamespace

import numpy as np
import pytest

import resample_engine as rs
from resample_engine.inference.pvalues import Tails
from resample_engine.inference.stopping import looks


def stop(rule, rng, p, sides):
    """The p-value at which a test whose upper tail is p stops, or None."""
    hits = done = 0
    for count in looks(9999):
        hits, done = hits + rng.binomial(count - done, p), count
        counts = np.array([[hits], [count - hits]])[:sides]
        tails = Tails(counts=counts, totals=np.array([count]), exact=False)
        if rule.met(SimpleNamespace(tails=tails)):
            return tails.pvalues[0]
    return None


def test_earlier_looks_do_not_depend_on_the_cap():
    assert list(looks(50)) == [50]
    assert list(looks(999)) == [199, 299, 499, 699, 999] == list(looks(5000))[:5]


@pytest.mark.parametrize("sides", [1, 2])
def test_decided_keeps_its_risk_at_the_threshold_where_any_stop_is_wrong(rng, sides):
    stops = [stop(rs.Decided(0.05, risk=0.1), rng, 0.05 / sides, sides) for _ in range(500)]
    assert np.mean([p is not None for p in stops]) <= 0.1


@pytest.mark.parametrize(("p", "rejects"), [(0.005, True), (0.995, True), (0.045, False)])
def test_decided_settles_clear_two_sided_cases(rng, p, rejects):
    assert all((stop(rs.Decided(0.05), rng, p, 2) <= 0.05) == rejects for _ in range(50))


def test_meaningless_rules_are_refused():
    for make in (
        lambda: rs.Decided(5),
        lambda: rs.Decided(0.05, risk=0),
        lambda: rs.Precise(-1),
        lambda: rs.bootstrap([1, 2, 6], "mean", until=rs.Decided(0.05)),
        lambda: rs.bootstrap([1, 2, 6], "mean", until=0.1),
    ):
        with pytest.raises(rs.InputError):
            make()
