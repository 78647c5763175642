"""Jobs with several `by` columns, and the adjustment of their p-values."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from statsmodels.stats.multitest import multipletests

import resample_engine as rs
import resample_plugins as rp
from resample_engine.cli import app


def test_a_list_of_columns_gives_each_combination_that_occurs(table):
    table = table[(table.g != "a") | (table.two != "v")]
    table = table.assign(two=table.two.mask(table.index == 1))
    job = rs.Job(rs.bootstrap, table, rp.mean("y"), by=["two", "g"], nan_policy="omit")
    batch = rs.run({"m": job}, seed=1)
    means = table.groupby(["two", "g"]).y.mean()
    assert list(batch["m"]) == means.index.tolist()
    pd.testing.assert_series_equal(
        batch.to_frame().set_index(["two", "g"]).estimate, means, check_names=False
    )
    assert "no label in two and g were left out: 1" in batch.notes[0]


def test_a_list_that_repeats_or_is_not_of_columns_gives_labels():
    data = pd.DataFrame({"a": [1.0, 2, 4, 8], "b": 1.0})
    job = rs.Job(rs.bootstrap, data, rp.mean("a"), by=["a", "a", "b", "b"])
    assert {k: r.estimate for k, r in rs.run({"m": job})["m"].items()} == {"a": 1.5, "b": 6}
    job = rs.Job(rs.bootstrap, data, rp.mean("a"), by=["a", "c"])
    assert "names of the data's columns" in str(rs.run({"m": job}).errors["m"])


def test_job_files_and_the_command_line_take_several_columns(table, write_jobs, tmp_path):
    means = table.groupby(["g", "two"]).y.mean()
    file = write_jobs(
        '[jobs.m]\nrun = "bootstrap"\nplugin = "mean"\nargs = ["y"]\nby = ["G", "two"]'
    )
    first, again = (rs.run(file, out=tmp_path / "out", plots=False) for _ in range(2))
    np.testing.assert_allclose(first.to_frame().estimate, means)
    assert again.reused[:2] == ["m[a, u]", "m[a, v]"]
    words = ["bootstrap", str(tmp_path / "data.csv"), "mean", "y", "--by", "g", "--by", "two"]
    rows = json.loads(CliRunner().invoke(app, [*words, "--json"]).stdout)
    assert {(r["g"], r["two"]): r["estimate"] for r in rows} == pytest.approx(means.to_dict())


def test_levels_are_adjusted_by_holm_and_a_batch_by_any_method(table):
    table["x"] += 0.6
    jobs = {
        "levels": rs.Job(rs.permutation_test, table, rp.mean(["x", "y"]), by="g"),
        "one": rs.Job(rs.permutation_test, table, rp.mean(["x", "y"])),
        "no test": rs.Job(rs.bootstrap, table, rp.mean("x")),
    }
    batch = rs.run(jobs, seed=1)
    frame = batch.to_frame()
    expected = multipletests(frame.pvalue[:6], method="holm")[1]
    np.testing.assert_allclose(frame.adjusted_pvalue[:6], expected)
    np.testing.assert_array_equal(frame.adjusted_pvalue[6:8], batch["one"].adjusted_pvalue)
    for ours, theirs in ("holm", "holm"), ("bh", "fdr_bh"), ("by", "fdr_by"):
        expected = multipletests(frame.pvalue[:8], method=theirs)[1]
        np.testing.assert_allclose(batch.adjust(ours).adjusted_pvalue, [*expected, np.nan])
    assert not any("too few" in note for note in batch.notes)
    with pytest.raises(rs.InputError, match="method"):
        batch.adjust("max")
    with pytest.raises(rs.InputError, match="no finished test"):
        rs.run({"m": jobs["no test"]}).adjust("holm")


def test_a_note_says_when_no_level_could_pass(table):
    job = rs.Job(rs.permutation_test, table.y + 9, "mean", by=table.g, n_resamples=49)
    batch = rs.run({"m": job}, seed=1)
    assert batch.to_frame().adjusted_pvalue.min() > 0.05
    assert "too few for any of the 3 tests in the levels of m" in batch.notes[-1]
