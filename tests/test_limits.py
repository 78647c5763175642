"""Past a stated limit the refusal is clear, and comes before the memory or the time is spent."""

import subprocess
import sys

import pytest

resource = pytest.importorskip("resource")

SCRIPT = """
import numpy as np, pandas as pd, resample_engine as rs, resample_plugins as rp

n = 20_000
data = pd.DataFrame(np.random.default_rng(0).normal(size=(n, 40))).add_prefix("x")
data["y"], data["id"] = data["x0"] * 2, [f"row {i}" for i in range(n)]
names = [f"x{j}" for j in range(40)]
terms = " + ".join(names)
for call in (
    lambda: rs.bootstrap(data, rp.mean("y"), n_resamples=10**12),
    lambda: rs.bootstrap(data, rp.mean(names), n_resamples=10**8),
    lambda: rs.permutation_test(data, rp.mean(names), n_resamples=10**12),
    lambda: rs.bootstrap(data, rp.mean("y"), n_resamples=9).extend(10**12),
    lambda: rs.bootstrap(data, rp.ols(f"y ~ ({terms}) ** 6")),
    lambda: rs.bootstrap(data, rp.ols("y ~ id")),
    lambda: rs.bootstrap(data, rp.polynomial("y ~ x1", degree=10**6)),
    lambda: rs.bootstrap(data, rp.polynomial(f"y ~ {terms}", degree=9)),
    lambda: rs.bootstrap(data, rp.step("y ~ x1", bins=10**9)),
    lambda: rs.cross_validate(data, rp.ols("y ~ x1"), repeats=10**9),
    lambda: rs.cross_validate(data, rp.ols("y ~ x1"), cv=rs.OutOfBag(10**9)),
):
    try:
        call()
    except rs.InputError as error:
        print(error)
"""


def cap():
    resource.setrlimit(resource.RLIMIT_DATA, (3 * 2**30, 3 * 2**30))
    resource.setrlimit(resource.RLIMIT_CPU, (120, 120))


@pytest.mark.slow
def test_each_limit_is_refused_under_a_cap_on_memory_and_time():
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT], preexec_fn=cap, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    refusals = done.stdout.splitlines()
    assert len(refusals) == SCRIPT.count("lambda")
    assert all(any(map(str.isdigit, refusal)) for refusal in refusals)
