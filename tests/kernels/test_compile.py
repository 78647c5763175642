from types import SimpleNamespace

import numba

from resample_engine.kernels import compile as compiling


def test_without_a_cache_folder_a_kernel_still_runs_and_names_the_way_out(monkeypatch, capsys):
    def without_a_folder(cache=False, **options):
        if cache:
            raise RuntimeError("cannot cache function: no locator available")
        return numba.njit(**options)

    monkeypatch.setattr(compiling, "numba", SimpleNamespace(njit=without_a_folder))
    monkeypatch.setattr(compiling._Announcer, "announced", False)

    @compiling.kernel
    def twice(x: int) -> int:
        return 2 * x

    assert twice(21) == 42
    assert "Set NUMBA_CACHE_DIR" in capsys.readouterr().err
