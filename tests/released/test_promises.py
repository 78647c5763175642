"""What release 0.1.0 promised: its manual still runs, and what it stored still opens.

Commit 2763d8d made every other file in this folder, so none of them may be edited. `manual` holds
the examples of each page, `checkpoint` a bootstrap that was killed halfway, and `batch` a job file
with its data and its output folder.
"""

import json
import shutil
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import resample_engine as rs
import resample_plugins as rp
from resample_engine.scheduler.chunks import read_records

HERE = Path(__file__).parent
WORKBOOK = "cdc-diabetes-2018.xlsx"


@pytest.mark.parametrize("page", sorted(HERE.glob("manual/*.txt")), ids=lambda page: page.stem)
def test_the_manuals_examples_run(page, tmp_path, monkeypatch, request):
    if WORKBOOK in (code := page.read_text()):
        shutil.copy(request.getfixturevalue("reference") / WORKBOOK, tmp_path)
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    names = {"__name__": "__main__"}
    exec(compile(code, page.name, "exec"), names)
    plt.close("all")
    assert names["rs"] is rs


def test_a_half_finished_checkpoint_resumes(tmp_path):
    folder = shutil.copytree(HERE / "checkpoint", tmp_path / "checkpoint")
    before = {path: path.read_bytes() for path in folder.glob("*.chunks")}
    seed = int(json.loads((folder / "checkpoint.json").read_text())["seed"], 16)
    job = pd.read_csv(HERE / "batch/data.csv"), rp.ols("y ~ x")

    resumed = rs.bootstrap(*job, n_resamples=1999, checkpoint=folder)

    assert resumed.seed == seed
    # The old replicates are either reused, so that only later ones are written, or noted.
    written = [r.start for f in folder.glob("version-*/boot*.chunks") for r in read_records(f)]
    assert (min(written) == 0) == any("version 0.1.0" in note for note in resumed.notes)
    fresh = rs.bootstrap(*job, n_resamples=1999, seed=seed)
    np.testing.assert_allclose(resumed.distribution, fresh.distribution, rtol=1e-9)
    assert before and all(path.read_bytes().startswith(old) for path, old in before.items())


def test_the_digest_of_data_is_still_that_of_0_1_0(tmp_path):
    """A checkpoint of another version is reused only if this digest is the same."""
    data = pd.read_csv(HERE / "batch/data.csv")
    rs.bootstrap(data, rp.ols("y ~ x"), n_resamples=9, checkpoint=tmp_path)
    new, old = (
        json.loads((f / "checkpoint.json").read_text()) for f in (tmp_path, HERE / "checkpoint")
    )
    assert new["parts"]["data"] == old["parts"]["data"]


def test_a_batchs_results_open_with_the_figures_of_its_table():
    table = pd.read_csv(HERE / "batch/out/results.csv")
    for job in json.loads((HERE / "batch/out/manifest.json").read_text())["jobs"]:
        rows = table[table["seed"].astype(str) == str(job["seed"])] if "by" in job else table
        stored = rows[rows["job"] == job["job"]].select_dtypes("float").dropna(axis=1, how="all")
        frame = rs.open_result(HERE / "batch/out" / job["file"]).to_frame()
        columns = stored.columns.drop("seed", errors="ignore")
        assert len(stored) == len(frame) and len(columns)
        np.testing.assert_allclose(frame[columns].astype(float), stored[columns], rtol=1e-12)


def test_a_batch_runs_again_in_its_old_folder(tmp_path):
    folder = shutil.copytree(HERE / "batch", tmp_path / "batch")
    old = rs.open_result(folder / "out/results/line.result")

    batch = rs.run(folder / "jobs.toml", out=folder / "out", plots=False, workers=1)

    assert not batch.errors and batch.seed == 5
    np.testing.assert_allclose(batch["line"].estimate, old.estimate, rtol=1e-12)
    files = {path.relative_to(HERE / "batch") for path in HERE.glob("batch/**/*.result")}
    assert all((folder / file).exists() for file in files)
