import contextlib
import json

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import resample_engine as rs
import resample_plugins as rp
from resample_engine.batch import sources
from resample_engine.batch.jobfile import read_jobs

EVERYTHING = """
[jobs.blocks]
run = "bootstrap"
plugin = "quantile"
args = ["y"]
params = { q = [0.25, 0.75] }
options = { scheme = "blocks(5, kind=moving)", n_resamples = 99 }

[jobs.test]
run = "permutation_test"
plugin = "difference"
args = [{ plugin = "median", args = ["y"] }]
params = { by = "two" }
options = { until = "decided(0.05)" }

[jobs.curve]
run = "bootstrap"
plugin = "prediction"
args = [{ plugin = "ols", args = ["y ~ x"] }]
params = { at = [0, 1] }
options = { n_resamples = 99 }

[jobs.models]
run = "cross_validate"
options = { cv = "holdout(0.5)" }
models = [
  { plugin = "polynomial", args = ["y ~ x"], params = { degree = [1, 2] } },
  { plugin = "tuned", args = [{ plugin = "step", args = ["y ~ x"], params = { bins = [2, 3] } }] },
  { plugin = "estimator", args = [{ estimator = "Ridge", params = { alpha = 2 } }, "y ~ x"] },
]
"""


def test_schemes_rules_and_nested_plugins_equal_their_python(write_jobs, table):
    from sklearn.linear_model import Ridge

    batch = rs.run(write_jobs(EVERYTHING))
    models = [
        *(rp.polynomial("y ~ x", degree=d) for d in (1, 2)),
        rp.tuned([rp.step("y ~ x", bins=b) for b in (2, 3)]),
        rp.estimator(Ridge(alpha=2), "y ~ x"),
    ]
    quartiles, blocks = rp.quantile("y", q=[0.25, 0.75]), rs.Blocks(5, "moving")
    curve, gap = rp.prediction(rp.ols("y ~ x"), at=[0, 1]), rp.difference(rp.median("y"), by="two")
    jobs = {
        "blocks": rs.Job(rs.bootstrap, table, quartiles, scheme=blocks, n_resamples=99),
        "test": rs.Job(rs.permutation_test, table, gap, until=rs.Decided(0.05)),
        "curve": rs.Job(rs.bootstrap, table, curve, n_resamples=99),
        "models": rs.Job(rs.cross_validate, table, models, cv=rs.Holdout(0.5)),
    }
    assert not batch.errors
    assert batch.to_frame().equals(rs.run(jobs, seed=1).to_frame())


def test_a_file_is_read_once_and_jobs_see_only_their_own_columns(write_jobs, monkeypatch):
    reads, load = [], sources.load
    monkeypatch.setattr(
        sources, "load", lambda *args, **more: reads.append(args) or load(*args, **more)
    )
    job = '[jobs.{0}]\nrun = "jackknife"\nplugin = "mean"\nargs = ["{0}"]\n'
    batch = rs.run(write_jobs(job.format("x") + job.format("Y")))
    assert len(reads) == 1
    assert list(batch["Y"].resample(0)) == ["Y"]


def test_all_faults_are_reported_together_before_any_work(write_jobs, tmp_path):
    jobs = """sed = 2
    [jobs]
    fine = { run = "bootstrap", plugin = "mean", args = ["x"] }
    a = { run = "bootsrap", plugin = "maen", option = {} }
    b = { run = "bootstrap", plugin = "polynomial", args = ["y ~ x"], params = { degre = 2 } }
    c = { run = "bootstrap", plugin = "mean", args = ["z"], options = { resamples = 9 } }
    d = { run = "bootstrap", plugin = "mean", args = ["x"], data = "absent.csv" }
    e = { run = "bootstrap", plugin = "mean", args = "x", by = "state" }
    f = { run = "bootstrap", plugin = "mean", options = { n_resamples = 0, scheme = "wlid" } }
    g = { run = "power", plugin = "mean" }
    h = { run = "jackknife", plugin = "mean", options = { checkpoint = "elsewhere" } }
    """
    with pytest.raises(rs.InputError) as caught:
        rs.run(write_jobs(jobs), out=tmp_path / "out")
    wanted = (
        "'seed'?;'bootstrap'?;'mean'?;'options'?;'degree'?;'n_resamples'?;column 'z';no such file;"
        "must be a list;column 'state';n_resamples=0;'wild'?;needs a function;cannot set checkpoint"
    )
    assert [part for part in wanted.split(";") if part not in str(caught.value)] == []
    assert "jobs.fine" not in str(caught.value)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ('{ estimator = "os.system", args = ["x"] }', "Unknown plugin"),
        ('{ estimator = "Popen" }', "Unknown scikit-learn estimator"),
        ('{ plugin = "mine.py:model" }', "Unknown plugin"),
        ('{ estimator = "Pipeline", args = [[]], params = { memory = "." } }', "can hold code"),
    ],
)
def test_a_job_file_cannot_name_code(write_jobs, model, message):
    job = f'[jobs.a]\nrun = "cross_validate"\nplugin = "estimator"\nargs = [{model}, "y ~ x"]'
    with pytest.raises(rs.InputError, match=message):
        rs.run(write_jobs(job))


def test_a_newer_version_is_refused(write_jobs):
    with pytest.raises(rs.InputError, match="Upgrade"):
        rs.run(write_jobs("version = 2"))


def test_folds_may_come_from_a_column(write_jobs, table):
    job = '[jobs.a]\nrun = "cross_validate"\nplugin = "ols"\nargs = ["y ~ x"]\n'
    result = rs.run(write_jobs(job + 'options = { cv = "g" }'))["a"]
    plain = rs.cross_validate(table, rp.ols("y ~ x"), cv=table.g)
    np.testing.assert_allclose(result.score, plain.score)


CODE = "__import__('pathlib').Path('executed').touch()"
WORDS = ["mean", "ols", "tuned", "step", "prediction", "x", "y ~ x", "wild(", "data.csv", "", "\0"]
KEYS = "plugin args params q bins at cv scheme until groups seed n_resamples paired metric permute"
VALUES = st.recursive(
    st.sampled_from([*WORDS, CODE, f"y ~ I({CODE})", f"blocks({CODE})", True, 0, 2, -1.5]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=2)
    ),
    max_leaves=5,
)


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {toml(item)}" for key, item in value.items()) + "}"
    return f"[{', '.join(map(toml, value))}]" if isinstance(value, list) else json.dumps(value)


@settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=200,
    suppress_health_check=list(HealthCheck),
)
@given(
    run=st.sampled_from(["bootstrap", "permutation_test", "cross_validate"]),
    changes=st.dictionaries(
        st.sampled_from(["plugin", "args", "params", "options", "models", "by", "data", "sheet"]),
        VALUES,
        max_size=2,
    ),
    options=st.dictionaries(st.sampled_from(KEYS.split()), VALUES, max_size=2),
)
def test_any_job_is_read_or_clearly_refused(write_jobs, tmp_path, run, changes, options):
    job = {"run": run, "plugin": "ols", "args": ["y ~ x"], "options": options} | changes
    with contextlib.chdir(tmp_path), contextlib.suppress(rs.InputError):
        read_jobs(write_jobs(f"jobs.a = {toml(job)}"))
    assert not (tmp_path / "executed").exists()


COMPOSED = """
[jobs.lift]
run = "bootstrap_test"
plugin = "contrast"
args = [{ m = { plugin = "mean", args = ["y"] }, s = { plugin = "std", args = ["x"] } }]
params = { by = "two", kind = "ratio" }
options = { null_value = 1.1 }

[jobs.both]
run = "bootstrap"
statistics.mean = { plugin = "mean", args = ["y"] }
statistics.twice.plugin = "derive"
statistics.twice.args = ["2 * m"]
statistics.twice.params.m = { plugin = "mean", args = ["y"] }
"""


def test_composed_statistics_equal_their_python(write_jobs, table):
    batch = rs.run(write_jobs(COMPOSED))
    lift = rp.contrast({"m": rp.mean("y"), "s": rp.std("x")}, by="two", kind="ratio")
    wanted = rs.bootstrap_test(table, lift, null_value=1.1, seed=batch["lift"].seed)
    assert batch["lift"].to_frame().equals(wanted.to_frame())
    assert batch["both"].estimate.tolist() == pytest.approx([table.y.mean(), 2 * table.y.mean()])
