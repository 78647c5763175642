import functools
import os
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from resample_engine.hashing import fingerprint

HELPERS = """
import functools
OFFSET = 1
@functools.cache
def shift(x): return x + OFFSET
"""
JOB = """
import dataclasses, enum, functools, threading, numba, numpy as np, pandas as pd, helpers
from sklearn.linear_model import Ridge
LOCK, NAMES = threading.Lock(), {"a", "b", "c", "d"}
class Kind(enum.Enum):
    A = 1
@dataclasses.dataclass(frozen=True)
class Plugin:
    scale: float = 2.0
    def __call__(self, x): return helpers.shift(x) * self.scale if x in {"p", "q"} else odd(x)
@numba.njit
def kernel(x): return x * 3
def odd(n):
    with LOCK: return n in NAMES and even(n - 1) and Kind.A
def even(n): return odd(kernel(n))
frame = pd.DataFrame({"x": [1.0, None], "s": ["a", "b"], "c": pd.Categorical(["u", "v"])})
job = {"data": frame, "plugin": Plugin(), "model": Ridge(), "more": [np.mean, np.float32(1)]}
from resample_engine.hashing import fingerprint
print(fingerprint(job))
"""


def test_a_fingerprint_is_the_same_in_another_process_and_folder(tmp_path):
    def printed(hash_seed, preface):
        folder = tmp_path / hash_seed
        folder.mkdir()
        (folder / "helpers.py").write_text(preface + HELPERS)
        (folder / "job.py").write_text(preface + JOB)
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        return subprocess.check_output([sys.executable, folder / "job.py"], env=environment)

    assert printed("1", "") == printed("2", "# A comment moves every line.\n\n")


CODE = """
import functools, numba
SCALE = 2
def helper(x): return x + 10
@numba.njit
def kernel(x): return x + 20
class Base:
    @staticmethod
    def step(x): return x + 30
    @property
    def size(self): return 40
class Plugin(Base):
    def __call__(self, x, power=50): return [helper(kernel(v)) * SCALE for v in x]
def make(k): return lambda x: Plugin()(x) + k + helpers.shift(x)
plugin = functools.update_wrapper(functools.partial(make(60), x=70), helper)
"""


@pytest.mark.parametrize("edit", ["SCALE = 2", "OFFSET = 1", *(f"{i}0" for i in range(1, 8))])
def test_an_edit_to_any_code_or_value_that_a_plugin_reaches_is_seen(edit):
    def of(change):
        helpers = type(sys)("helpers")
        exec(change(HELPERS), vars(helpers))
        namespace = {"__name__": "__main__", "helpers": helpers}
        exec(change(CODE), namespace)
        return fingerprint(namespace["plugin"])

    assert of(str) == of(str) != of(lambda text: text.replace(edit, edit + "1"))


def test_different_data_differ_and_memory_layout_does_not_count():
    x = np.arange(6.0).reshape(2, 3)
    values = [
        *(x, x.T, x.reshape(3, 2), x.astype("f4"), x.view("i8"), x.tolist(), x.astype(object)),
        *(1, 1.0, True, "1", b"1", None, (1,), [1], {1}, {1: 1}, {1: 2}.values(), {1: 3}.values()),
        *(np.mean, np.median, np.log, np.exp, min, max, np.float64(1), np.float64(2)),
        *(pd.DataFrame(x), pd.DataFrame(x + 1), pd.DataFrame(x, columns=list("abc"))),
        *(pd.Series([1, "a"]), pd.Series(["1", "a"]), pd.Series(["1", None])),
        *(pd.Series(pd.Categorical(["a"], categories=c)) for c in (["a", "b"], ["b", "a"])),
        *(pd.Series([1, v], dtype="Int64") for v in (0, None)),
    ]
    assert len({fingerprint([value])["job"] for value in values}) == len(values)
    assert fingerprint(x) == fingerprint(np.asfortranarray(x))


def test_using_a_cached_property_changes_nothing():
    @dataclass(frozen=True)
    class Plugin:
        degree: int

        @functools.cached_property
        def size(self):
            return self.degree + 1

    plugin = Plugin(2)
    assert plugin.size == 3
    assert fingerprint(plugin) == fingerprint(Plugin(2)) != fingerprint(Plugin(3))
