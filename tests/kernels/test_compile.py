import subprocess
import sys
from types import SimpleNamespace

import cloudpickle
import numba
import numpy as np
import pytest

import resample_engine as rs
from resample_engine import compiling
from resample_engine.kernels.columns import column_kinds


def test_without_a_cache_folder_a_kernel_still_runs_and_names_the_way_out(monkeypatch, capsys):
    def without_a_folder(cache=False, **options):
        if cache:
            raise RuntimeError("cannot cache function: no locator available")
        return numba.njit(**options)

    monkeypatch.setattr(
        compiling, "numba", SimpleNamespace(njit=without_a_folder, types=numba.types)
    )
    monkeypatch.setattr(compiling._Announcer, "announced", False)

    @compiling.kernel
    def twice(x: int) -> int:
        return 2 * x

    assert twice(21) == 42
    assert "Set NUMBA_CACHE_DIR" in capsys.readouterr().err


def test_a_scripts_kernel_goes_to_workers_and_through_a_checkpoint(tmp_path):
    @rs.compiling.kernel
    def first(values: "rs.compiling.Vector") -> float:
        return values[0]

    def run():
        return rs.bootstrap(np.arange(9.0), first, n_resamples=5, seed=1, checkpoint=tmp_path)

    result = run()
    assert list(run().distribution) == [result.resample(i)[0] for i in range(5)]
    assert cloudpickle.loads(cloudpickle.dumps(first))(np.array([3.0])) == 3


def test_a_kernel_needs_its_annotations_and_arrays_that_match_them():
    @rs.compiling.kernel
    def first(values: rs.compiling.Vector) -> float:
        return values[0]

    with pytest.raises(rs.InputError, match="ascontiguousarray"):
        first(np.arange(3))
    with pytest.raises(rs.InputError, match="annotated"):
        rs.compiling.kernel(lambda values: values[0])(np.ones(1))


HELPERS = """
import numpy as np
from resample_engine.compiling import helper
TABLE, SCALE = np.array([100.0]), 10
@helper
def inner(x): return x * SCALE + TABLE[0]
@helper
def outer(x): return inner(x) + 1000
"""
KERNEL = """
import helpers
from resample_engine.compiling import kernel
@kernel
def run(x: float) -> float: return helpers.outer(x)
"""


def test_an_edit_to_anything_that_a_kernel_inlines_is_compiled(tmp_path, monkeypatch):
    (tmp_path / "kernel.py").write_text(KERNEL)

    def run(helpers):
        (tmp_path / "helpers.py").write_text(helpers)
        for name in "helpers", "kernel":
            file, module = tmp_path / f"{name}.py", type(sys)(name)
            monkeypatch.setitem(sys.modules, name, module)
            exec(compile(file.read_text(), file, "exec"), vars(module))
        return module.run(1.0), bool(compiling._compiled(module.run.__wrapped__).stats.cache_hits)

    assert run(HELPERS) == (1110, False)
    assert run("# A comment." + HELPERS) == (1110, True)
    for old, new, value in ("1000", "2000", 2110), ("100.0", "200.0", 1210), (", 10", ", 20", 1120):
        assert run(HELPERS.replace(old, new)) == (value, False)


def test_a_kernel_is_compiled_and_cached_for_each_helper_in_its_closure():
    def calling(step):
        @compiling.kernel
        def run(x: float) -> float:
            return step(x)

        return run

    def made():
        return [calling(compiling.helper(step)) for step in (lambda x: x + 1, lambda x: 2 * x)]

    assert [run(5.0) for run in made()] == [6, 10]
    again = made()
    assert [run(5.0) for run in again] == [6, 10]
    assert all(compiling._compiled(run.__wrapped__).stats.cache_hits for run in again)


RECURSIVE = """
from resample_engine.compiling import helper, kernel
@helper
def factorial(n): return 1 if n < 2 else n * factorial(n - 1)
@kernel
def run(x: int) -> int: return x + factorial(4)
print(run(1))
"""


@pytest.mark.slow
def test_a_recursive_helper_works_in_the_first_process_and_in_the_next(tmp_path):
    (script := tmp_path / "script.py").write_text(RECURSIVE)
    for _ in range(2):
        assert subprocess.check_output([sys.executable, script], text=True) == "25\n"


def test_a_newer_numba_compiles_our_kernels_without_shortcuts(monkeypatch, tmp_path):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(numba, "version_info", SimpleNamespace(short=(9, 0)))
    for shortcut in "compiling_only_kernels", "load_without_compiler":
        monkeypatch.delattr(compiling, shortcut)
    kinds = compiling._compile.__wrapped__(column_kinds.__wrapped__)
    assert kinds(np.eye(2)).tolist() == [[True, True], [False, False]]
