import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock

import resample_engine as rs
import resample_plugins as rp

VERSION_1 = Path(__file__).parent / "version_1"


def jobs_on(table, n_resamples=99):
    return {
        "slope": rs.Job(rs.bootstrap, table, rp.ols("y ~ x"), n_resamples=n_resamples),
        "mean": rs.Job(rs.bootstrap, table, rp.mean("x"), n_resamples=99, by="two"),
    }


def test_the_folder_holds_results_plots_a_table_and_the_seeds(table, tmp_path):
    batch = rs.run(jobs_on(table), out=tmp_path)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    assert manifest["seed"] == batch.seed
    assert manifest["versions"]["numpy"] == np.__version__
    saved = pd.read_csv(tmp_path / "results.csv", converters={"low": float})
    assert saved.low.tolist() == batch.to_frame().low.tolist()
    for entry in manifest["jobs"]:
        file = tmp_path / entry["file"]
        assert rs.open_result(file).seed == entry["seed"]
        assert file.with_suffix(".png").read_bytes().startswith(b"\x89PNG")


def test_only_what_changed_is_run_again_even_with_no_seed(table, tmp_path):
    def reused(jobs, **options):
        return rs.run(jobs, out=tmp_path, plots=False, **options).reused

    first = rs.run(jobs_on(table), out=tmp_path, plots=False)
    again = rs.run(jobs_on(table.assign(unused=1)), out=tmp_path, plots=False)
    assert again.reused == ["slope", "mean[u]", "mean[v]"]
    pd.testing.assert_frame_equal(first.to_frame(), again.to_frame(), check_exact=True)
    assert again["slope"].resample(2).x.equals(first["slope"].resample(2).x)
    assert again["slope"].extend(1).n_resamples == 100
    assert reused(jobs_on(table, 199)) == ["mean[u]", "mean[v]"]
    table.loc[0, "x"] += 1
    assert reused(jobs_on(table, 199)) == ["mean[v]"]
    (tmp_path / "results/mean/v.result").write_bytes(b"torn")
    assert reused(jobs_on(table, 199)) == ["slope", "mean[u]"]
    assert reused(jobs_on(table, 199), seed=first.seed + 1) == []


def test_an_edited_function_is_run_again(table, tmp_path):
    for function in (lambda x: x.min(), lambda x: x.max()):
        job = rs.Job(rs.bootstrap, table.x, function, n_resamples=9)
        assert rs.run({"f": job}, out=tmp_path, plots=False)["f"].estimate == function(table.x)


def test_a_skipped_result_is_safe_from_later_changes_to_the_data(tmp_path):
    data = np.arange(9.0)
    for _ in range(2):
        batch = rs.run({"m": rs.Job(rs.bootstrap, data, "mean")}, out=tmp_path, plots=False)
    data += 100
    assert batch.reused == ["m"]
    assert batch["m"].resample(0).mean() == pytest.approx(batch["m"].distribution[0])


def test_a_job_that_now_fails_keeps_its_old_result_for_when_the_data_are_back(table, tmp_path):
    first = rs.run(jobs_on(table), out=tmp_path, plots=False)
    batch = rs.run(jobs_on(table.drop(columns="y")), out=tmp_path, plots=False)
    assert list(batch.errors) == ["slope"]
    assert rs.open_result(tmp_path / "results/slope.result").seed == first["slope"].seed
    assert (
        "Unknown column" in json.loads((tmp_path / "manifest.json").read_text())["jobs"][0]["error"]
    )
    assert "slope" in rs.run(jobs_on(table), out=tmp_path, plots=False).reused


def test_names_stay_text_and_stay_inside_the_folder(tmp_path):
    names = ["../up", "a/b", "a_b", "A_b", "a.b", "a.c", "..", "", "con", "=1+1", "é" * 300]
    data = pd.DataFrame({"@x": [1.0, 2, 4, 8], "+g": ["-a", "-a", "../b", "../b"]})
    jobs = {n: rs.Job(rs.bootstrap, data, rp.mean(["@x"]), n_resamples=9, by="+g") for n in names}
    rs.run(jobs, out=tmp_path / "out", plots=False)
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    files = {str(file).lower() for file in tmp_path.glob("out/results/*/*.result")}
    assert len(files) == 2 * len(names)
    saved = pd.read_csv(tmp_path / "out/results.csv")
    assert {"'=1+1", "'@x", "'-a"} <= {*saved.job, *saved.name, *saved["'+g"]}


def test_a_folder_in_use_or_of_other_results_is_refused(table, tmp_path):
    with FileLock(tmp_path / ".lock"), pytest.raises(rs.InputError, match="Another batch"):
        rs.run(jobs_on(table), out=tmp_path)
    for name in "results.csv", "manifest.json":
        (tmp_path / name).write_text("mine")
        with pytest.raises(rs.InputError, match="another folder"):
            rs.run(jobs_on(table), out=tmp_path)
        assert (tmp_path / name).read_text() == "mine"


KILLED = """
import os, sys, resample_engine as rs
def last(x):
    if not os.path.exists(sys.argv[1] + "/killed"):
        open(sys.argv[1] + "/killed", "w").close()
        os._exit(9)
    return x.max()
jobs = {"a": rs.Job(rs.bootstrap, [1, 2, 6], "mean"), "b": rs.Job(rs.bootstrap, [1, 2], last)}
print(rs.run(jobs, out=sys.argv[1], plots=False, workers=1).reused)
"""


@pytest.mark.slow
def test_finished_jobs_and_the_drawn_seed_outlive_a_kill(tmp_path):
    command = [sys.executable, "-c", KILLED, tmp_path]
    assert subprocess.run(command).returncode == 9
    assert subprocess.run(command, capture_output=True, text=True).stdout.strip() == "['a']"
    assert not (tmp_path / ".checkpoints").exists()


def test_version_1_files_keep_their_meaning(tmp_path):
    shutil.copytree(VERSION_1, tmp_path, dirs_exist_ok=True)
    old = json.loads((VERSION_1 / "manifest.json").read_text())
    (tmp_path / "out").mkdir()
    shutil.copy(VERSION_1 / "manifest.json", tmp_path / "out")
    assert not rs.run(tmp_path / "jobs.toml", out=tmp_path / "out", plots=False).errors
    new = json.loads((tmp_path / "out/manifest.json").read_text())
    assert new.keys() == old.keys()
    assert new["seed"] == old["seed"]
    for entries in zip(new["jobs"], old["jobs"], strict=True):
        assert len({str(entry | {"notes": None}) for entry in entries}) == 1
