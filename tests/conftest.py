import json
from pathlib import Path

import numpy as np
import pytest

REFERENCE = Path(__file__).parents[2] / "shared" / "data"


def pytest_addoption(parser):
    parser.addoption(
        "--rewrite-docs",
        action="store_true",
        help="replace the manual's printed outputs and pictures by what its examples give",
    )


@pytest.fixture(scope="session")
def reference():
    """The folder of real data files, which is not part of the repository."""
    if not REFERENCE.is_dir():
        pytest.skip("the reference data are absent")
    return REFERENCE


@pytest.fixture(scope="session")
def expected(reference):
    """Reference answers by name, each with `data`, `value` and `tolerance`."""
    return json.loads((reference / "expected.json").read_text())["results"]


@pytest.fixture
def rng():
    return np.random.default_rng(20270102)
