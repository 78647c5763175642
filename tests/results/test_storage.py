import dataclasses
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import resample_engine as rs
from resample_engine.results import storage

VERSION_1 = Path(__file__).parent / "version1"
VERSION_2 = Path(__file__).parent / "version2"


def examples():
    """The results that the files in version1/ were saved from."""
    common = {"title": "Run", "details": "9 rows", "names": ("é",), "scalar": True, "seed": 2**70}
    draws = {"replicates": np.arange(99.0)[:, None], **common}
    one = np.array([40.0])
    return {
        "bootstrap": rs.BootstrapResult(
            estimates=one,
            method="bca",
            acceleration=lambda: np.array([0.01]),
            errors=lambda: np.ones((100, 1)),
            picture={"at": one, "labels": np.array(["x", "y"])},
            remarks=("A remark.",),
            **draws,
        ),
        "jackknife": rs.JackknifeResult(
            estimates=one, labels=np.array([f"g{i}" for i in range(99)], object), **draws
        ),
        "test": rs.TestResult(observed=one, exact=True, alternative="less", null="none", **draws),
        "power": rs.PowerResult(pvalues=np.array([0.01, 0.5, np.nan]), alpha=0.05, **common),
    }


@pytest.mark.parametrize("kind", examples())
def test_new_files_and_those_of_version_1_open_unchanged(kind, tmp_path):
    result = examples()[kind]
    result.save(tmp_path / "new")
    for path in (tmp_path / "new", VERSION_1 / f"{kind}.result"):
        opened = rs.open_result(path)
        assert opened.to_frame().equals(result.to_frame())
        assert repr(opened) == repr(result)


def test_a_file_gives_every_interval_but_holds_few_rows(tmp_path):
    result = dataclasses.replace(examples()["bootstrap"], picture={"x": np.arange(1e5)})
    result.save(tmp_path / "r")
    opened = rs.open_result(tmp_path / "r")
    assert opened.confidence_interval(0.9, "studentized").method == "studentized"
    assert len(opened.picture["x"]) == 2000


def test_a_damaged_file_is_refused_or_reads_the_same(rng, tmp_path):
    whole = (VERSION_1 / "bootstrap.result").read_bytes()
    for trial in range(400):
        damaged, at = bytearray(whole), rng.integers(len(whole))
        damaged[at] ^= 1 << int(rng.integers(8))
        (tmp_path / "r").write_bytes(damaged if trial % 4 else whole[:at])
        try:
            opened = rs.open_result(tmp_path / "r")
        except rs.InputError:
            continue
        assert opened.to_frame().equals(examples()["bootstrap"].to_frame())


def test_foreign_and_newer_files_are_refused(tmp_path, monkeypatch):
    np.savez(tmp_path / "other.npz", x=[1])
    with monkeypatch.context() as patch:
        patch.setattr(storage, "VERSION", storage.VERSION + 1)
        examples()["power"].save(tmp_path / "newer")
    for name, words in {"other.npz": "not written by", "newer": "Upgrade", "x": "no file"}.items():
        with pytest.raises(rs.InputError, match=words):
            rs.open_result(tmp_path / name)


@pytest.mark.parametrize("path", sorted(VERSION_2.glob("*.result")), ids=lambda path: path.stem)
def test_files_of_version_2_give_the_tables_that_they_gave_when_saved(path):
    saved = pd.read_csv(path.with_suffix(".csv"))
    opened = rs.open_result(path).to_frame()[saved.columns]
    pd.testing.assert_frame_equal(opened, saved, check_dtype=False)
