import os
import subprocess
import sys

import pytest

JOBS = """
import numpy as np, pandas as pd, resample_engine as rs, resample_plugins as rp
rng = np.random.default_rng(0)
frame = pd.DataFrame(rng.gamma(2, size=(1237, 20))).add_prefix("x")
frame["g"] = rng.integers(61, size=1237)
wide, options = "x0 ~ " + " + ".join(frame.columns[1:-1]), {"seed": 1, "workers": 1}
curves = [rp.polynomial("x0 ~ x1", degree) for degree in (1, 2, 3)]
for result in (
    *(rs.cross_validate(frame, curves, cv=k, repeats=3, **options) for k in range(2, 30)),
    rs.bootstrap(frame, rp.ols(wide), scheme="bayesian", groups="g", n_resamples=50, **options),
    rs.bootstrap(frame, rp.ols(wide), scheme="wild", n_resamples=50, **options),
    rs.permutation_test(frame, rp.t_stat("x0 ~ I(g > 20)"), n_resamples=50, **options),
    rs.permutation_test(frame, rp.breusch_pagan(wide), n_resamples=50, **options),
):
    print(result.to_frame().to_dict(), getattr(result, "replicates", np.empty(0)).tolist())
"""


@pytest.mark.slow
def test_the_process_that_compiles_gets_the_bits_of_those_that_load_from_the_cache(tmp_path):
    variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    first, second = (
        subprocess.run([sys.executable, "-c", JOBS], env=variables, capture_output=True, check=True)
        for _ in range(2)
    )
    assert b"compiling" in first.stderr and b"compiling" not in second.stderr
    assert first.stdout.split() == second.stdout.split()
