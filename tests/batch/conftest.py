import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def table():
    rng = np.random.default_rng(7)
    x = rng.normal(size=60)
    return pd.DataFrame(
        {"x": x, "y": 2 * x + rng.normal(size=60), "g": list("abc") * 20, "two": ["u", "v"] * 30}
    )


@pytest.fixture
def write_jobs(tmp_path, table):
    """Writes a job file beside `table` as data.csv."""
    table.to_csv(tmp_path / "data.csv", index=False)

    def write(text, top='seed = 1\ndata = "data.csv"\n'):
        (tmp_path / "jobs.toml").write_text(top + text)
        return tmp_path / "jobs.toml"

    return write
