"""Checkpoints, batches and `extend` build on stored work only if it comes out the same again."""

import json
import random
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import BaseEstimator, RegressorMixin

import resample_engine as rs
import resample_plugins as rp
from resample_engine.hashing import fingerprint, has_users_code
from resample_engine.scheduler import Plan, Runner, reproduces

X = np.sqrt(np.arange(1.0, 41))
TABLE = pd.DataFrame({"x": X, "y": np.cos(X), "g": ["a", "b"] * 20})
ONE = {"seed": 1, "workers": 1}


@pytest.fixture(autouse=True)
def hidden(monkeypatch):
    """Sets a number that no digest of code can see."""
    monkeypatch.setattr(sys, "hidden_scale", 1, raising=False)
    return lambda scale: setattr(sys, "hidden_scale", scale)


def scaled(x):
    return np.asarray(x).mean() * sys.hidden_scale


def scaled_gap(a, b):
    return (a.mean() - b.mean()) * sys.hidden_scale


class Scaled(RegressorMixin, BaseEstimator):
    def fit(self, x, y):
        self.mean_ = scaled(y)
        return self

    def predict(self, x):
        return np.full(len(x), self.mean_)


def jobs():
    models = [rp.estimator(Scaled(), "y ~ x"), rp.ols("y ~ x")]
    few = {"n_resamples": 49}
    return {
        "bootstrap": (rs.bootstrap, (X, scaled), few),
        "simulation": (
            rs.monte_carlo_test,
            (X, "mean", lambda rng: rng.normal(size=9) * sys.hidden_scale),
            few,
        ),
        "test": (rs.permutation_test, ((X[:15], X[15:]), scaled_gap), few),
        "power": (rs.power, (lambda rng: rng.random(), lambda p, rng: p / sys.hidden_scale), few),
        "validation": (rs.cross_validate, (TABLE, models), {"cv": 4, "repeats": 2}),
        "exact": (rs.permutation_test, ((X[:3], X[3:7]), scaled_gap), few),
        "jackknife": (rs.jackknife, (X, scaled), {}),
    }


@pytest.mark.parametrize("name", jobs())
def test_a_checkpoint_refuses_a_function_that_now_gives_other_values(name, hidden, tmp_path):
    call, arguments, options = jobs()[name]
    first, again = (call(*arguments, **options, **ONE, checkpoint=tmp_path) for _ in range(2))
    pd.testing.assert_frame_equal(first.to_frame(), again.to_frame())
    before = {file: file.read_bytes() for file in tmp_path.glob("*.chunks")}
    hidden(2)
    with pytest.raises(rs.InputError, match="come out as before"):
        call(*arguments, **options, **ONE, checkpoint=tmp_path)
    assert before == {file: file.read_bytes() for file in tmp_path.glob("*.chunks")}


@pytest.mark.parametrize("name", list(jobs())[:5])
def test_extend_refuses_a_function_that_now_gives_other_values(name, hidden):
    call, arguments, options = jobs()[name]
    result = call(*arguments, **options, **ONE)
    assert result.extend(1).n_resamples > result.n_resamples
    hidden(2)
    with pytest.raises(rs.InputError, match="cannot be extended"):
        result.extend(1)


def test_work_that_was_put_off_is_refused_after_a_change_but_the_result_saves(hidden, tmp_path):
    form = rs.Rows(finish=lambda x: scaled(x), interval="percentile")
    result = rs.bootstrap(X, form, n_resamples=99, **ONE)
    hidden(2)
    with pytest.raises(rs.InputError, match="come out as before"):
        result.confidence_interval(method="bca")
    result.save(tmp_path / "saved")
    assert rs.open_result(tmp_path / "saved").estimate == X.mean()


def test_a_batch_runs_again_exactly_the_jobs_that_give_other_values(hidden, tmp_path):
    batch = {name: rs.Job(call, *given, **more) for name, (call, given, more) in jobs().items()}
    batch["built in"] = rs.Job(rs.bootstrap, X, "mean")
    assert not rs.run(batch, out=tmp_path, plots=False, **ONE).errors
    assert rs.run(batch, out=tmp_path, plots=False, **ONE).reused == list(batch)
    hidden(2)
    again = rs.run(batch, out=tmp_path, plots=False, **ONE)
    assert again.reused == ["built in"]
    pd.testing.assert_frame_equal(again.to_frame(), rs.run(batch, **ONE).to_frame())


def test_a_batch_starts_a_changed_job_again_and_keeps_other_checkpoints(hidden, tmp_path):
    def failing(x):
        if sys.hidden_scale == 1 and x.mean() > 4.8:
            raise ArithmeticError
        return scaled(x)

    job = {"j": rs.Job(rs.bootstrap, X, failing, n_resamples=999)}
    assert rs.run(job, out=tmp_path, plots=False, **ONE).errors
    rs.run({}, out=tmp_path, plots=False, **ONE)
    assert list(tmp_path.glob(".checkpoints/*/*.chunks"))
    hidden(2)
    result = rs.run(job, out=tmp_path, plots=False, **ONE)["j"]
    assert np.array_equal(result.distribution, rs.run(job, **ONE)["j"].distribution)
    assert not (tmp_path / ".checkpoints").exists()


def test_a_batch_sees_the_order_of_categories_on_disk(tmp_path):
    job = {"j": rs.Job(rs.bootstrap, tmp_path / "d.parquet", rp.mean_difference("y ~ g"))}
    estimates = []
    for order in ["a", "b"], ["b", "a"]:
        TABLE.assign(g=pd.Categorical(TABLE.g, order)).to_parquet(tmp_path / "d.parquet")
        estimates.append(rs.run(job, out=tmp_path / "out", plots=False, **ONE)["j"].estimate)
    assert estimates[0] == pytest.approx(-estimates[1])


def test_a_function_with_its_own_random_numbers_resumes_and_extends(hidden, tmp_path):
    noise = np.random.default_rng(0)

    def jittered(x):
        return scaled(x + noise.normal(0, 0.01, len(x)))

    def run():
        return rs.bootstrap(X, jittered, n_resamples=99, checkpoint=tmp_path, **ONE)

    assert np.array_equal(run().distribution, run().extend(9).distribution[:99])
    hidden(2)
    with pytest.raises(rs.InputError, match="come out as before"):
        run()


def test_the_digest_leaves_out_random_states_and_what_the_engine_caches():
    generators = [stats.norm, np.random.default_rng(1), np.random.normal, random.random]
    model = rp.ols("y ~ x")
    before = fingerprint([generators, model])
    stats.norm.rvs(), generators[1].random(), random.random()
    rs.bootstrap(TABLE, model, n_resamples=9)
    assert fingerprint([generators, model]) == before != fingerprint([generators, rp.ols("x ~ y")])
    assert has_users_code([scaled]) and not has_users_code([model, np.mean, rs.Blocks()])


def test_rounding_is_allowed_for_but_not_a_small_shift_of_values_far_from_zero():
    stored = np.array([[1e9 + 1, np.nan], [1e9 + 2, np.inf], [1e9, 3]])
    assert reproduces(stored, lambda: stored * (1 + 4e-16))
    assert not reproduces(stored, lambda: stored + np.array([0.01, 0]))
    assert not reproduces(stored, lambda: np.nan_to_num(stored))
    assert not reproduces(stored, lambda: stored[:, :1])


@pytest.mark.parametrize(
    ("name", "power", "data", "reused"),
    [
        ("roots", 0.5, {}, True),
        ("renamed", 0.5, {}, True),
        ("roots", 0.6, {}, False),
        ("roots", 0.5, {"data": "other"}, False),
    ],
)
def test_another_versions_work_is_reused_if_it_is_reproduced(name, power, data, reused, tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("checkpoint_v1"), tmp_path / "copy")
    before = {file: file.read_bytes() for file in folder.iterdir()}

    def run():
        computed = []

        def compute(start, stop):
            computed.extend(range(start, stop))
            return np.arange(start, stop) ** power

        with Runner(checkpoint=folder, workers=1) as runner:
            assert runner.begin(None, lambda: data) == 7
            values = runner.collect(Plan(name, compute), 0, 12)
            np.testing.assert_allclose(values, np.arange(12) ** power, rtol=1e-15)
            assert any("version 0.1.0" in note for note in runner.notes) != reused
        return 5 in computed

    assert run() != reused
    assert not run()
    assert all(file.read_bytes() == content for file, content in before.items())
    with pytest.raises(rs.InputError, match="its seed"), Runner(checkpoint=folder) as runner:
        runner.begin(8, dict)


def test_a_batch_finds_and_keeps_another_versions_checkpoint(tmp_path):
    old = tmp_path / ".checkpoints" / "old"
    first = rs.bootstrap(X, scaled, n_resamples=99, checkpoint=old, **ONE)
    header = json.loads((old / "checkpoint.json").read_text())
    header["parts"] |= {"engine version": "0.0.9", "plugin": "", "options": ""}
    (old / "checkpoint.json").write_text(json.dumps(header))
    job = rs.Job(rs.bootstrap, X, scaled, n_resamples=99, seed=1)
    result = rs.run({"j": job}, out=tmp_path, plots=False, workers=1)["j"]
    assert np.array_equal(result.distribution, first.distribution) and result.notes == first.notes
    assert [file.stat().st_size for file in old.glob("version-*/boot*.chunks")] == [0]
