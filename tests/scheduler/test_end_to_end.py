"""One seed, one answer, through the public calls."""

import pickle
import subprocess
import sys
import threading
import warnings

import numpy as np
import pandas as pd
import pytest

import resample_engine as rs
import resample_plugins as rp

pytestmark = pytest.mark.slow


def replicates(data, statistic, n, **options):
    return rs.bootstrap(data, statistic, n_resamples=n, seed=1, **options).distribution


@pytest.mark.parametrize("statistic", ["mean", lambda x: x.mean()])
def test_replicates_are_distinct_and_the_same_wherever_they_run(cluster, statistic):
    x = np.sqrt(np.arange(1, 51))
    serial = replicates(x, statistic, 2000, workers=1)
    assert len(set(serial)) == 2000
    assert serial.std(ddof=1) == pytest.approx(0.230, abs=0.015)
    for where in ({"workers": 2}, {"workers": 3}, {"client": cluster}):
        assert np.array_equal(replicates(x, statistic, 2000, **where), serial)


def test_two_million_values_reach_the_workers_without_a_warning(cluster, rng):
    x = rng.normal(size=2_000_000)
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        there = replicates(x, "mean", 200, client=cluster)
    assert np.array_equal(there, replicates(x, "mean", 200, workers=1))


def test_a_class_of_the_callers_travels_and_one_with_a_lock_is_refused_by_name(cluster, rng):
    class Spread:
        def __call__(self, x):
            return np.ptp(x)

    x, spread = rng.normal(size=40), Spread()
    assert np.array_equal(replicates(x, spread, 99, client=cluster), replicates(x, spread, 99))
    spread.lock = threading.Lock()
    with pytest.raises(rs.InputError, match=r"Spread.*lock"):
        replicates(x, spread, 99, client=cluster)


def quiet_ratio():
    """NumPy's decorator refers to a context variable, which pickle refuses."""

    @np.errstate(all="ignore")
    def ratio(table):
        return table["y"].sum() / table["x"].sum()

    return ratio


def gap(table):
    return table["y"][table["g"] == 1].mean() - table["y"][table["g"] == 0].mean()


@pytest.mark.parametrize(
    ("call", "statistic", "options"),
    [
        (rs.bootstrap, rp.each(rp.mean("y"), by="g"), {}),
        (rs.bootstrap, rp.contrast(rp.median("y"), by="g", control=0), {}),
        (rs.bootstrap, rp.ols("y ~ x"), {"groups": "team", "method": "studentized"}),
        (rs.bootstrap, quiet_ratio(), {}),
        (rs.permutation_test, rs.trace(gap), {"permute": "g"}),
    ],
)
def test_composed_traced_and_decorated_statistics_travel(cluster, rng, call, statistic, options):
    table = pd.DataFrame(rng.gamma(2, size=(120, 2)), columns=["x", "y"])
    table["g"], table["team"] = np.arange(120) % 2, np.arange(120) // 4
    here, there = (
        call(table, statistic, n_resamples=99, seed=1, **options, **where)
        for where in ({"workers": 1}, {"client": cluster})
    )
    assert np.array_equal(there.replicates, here.replicates)
    assert np.array_equal(
        pickle.loads(pickle.dumps(here)).extend(20).replicates, here.extend(20).replicates
    )


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_a_glm_that_is_fitted_afresh_on_a_worker_has_the_same_bits(cluster, rng, family):
    table = pd.DataFrame({"x": rng.normal(size=60), "y": rng.integers(2, size=60)})
    here, there = (
        rs.cross_validate(table, rp.glm("y ~ x", family), metric="mse", repeats=3, seed=1, **where)
        for where in ({"workers": 1}, {"client": cluster})
    )
    assert np.array_equal(there.predictions, here.predictions)


SCRIPT = """
import os, sys, time, numpy as np, resample_engine as rs
def slow_mean(x):
    time.sleep(float(os.environ["PAUSE"]))
    return x.mean()
x = np.sqrt(np.arange(50))
fit = rs.bootstrap(x, slow_mean, n_resamples=5000, checkpoint=sys.argv[1], workers=int(sys.argv[2]))
fresh = rs.bootstrap(x, slow_mean, n_resamples=5000, seed=fit.seed)
assert np.array_equal(fit.distribution, fresh.distribution)
"""


def test_a_bootstrap_without_a_seed_resumes_after_kill_9(tmp_path, monkeypatch, wait_until):
    command = [sys.executable, "-c", SCRIPT, tmp_path]
    monkeypatch.setenv("PAUSE", "0.005")
    with subprocess.Popen([*command, "2"]) as script:
        try:
            wait_until(lambda: any(f.stat().st_size > 500 for f in tmp_path.glob("*.chunks")))
        finally:
            script.kill()
    monkeypatch.setenv("PAUSE", "0")
    subprocess.run([*command, "1"], check=True)


def test_a_checkpoint_refuses_other_data_and_other_code(tmp_path, rng):
    x = rng.normal(size=30)
    first = replicates(x, "mean", 99, checkpoint=tmp_path)
    assert np.array_equal(replicates(x.copy(), "mean", 99, checkpoint=tmp_path), first)
    with pytest.raises(rs.InputError, match="its data"):
        replicates(x + 1, "mean", 99, checkpoint=tmp_path)
    with pytest.raises(rs.InputError, match="its plugin"):
        replicates(x, "median", 99, checkpoint=tmp_path)


def test_a_run_stops_at_the_same_replicate_on_a_cluster(cluster, rng):
    x, options = rng.normal(size=300), {"until": rs.Precise(0.003), "seed": 1}
    here = rs.bootstrap(x, "mean", workers=1, **options)
    there = rs.bootstrap(x, "mean", client=cluster, **options)
    assert 199 < here.n_resamples < 9999
    np.testing.assert_array_equal(there.distribution, here.distribution)
