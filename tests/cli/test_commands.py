import json
import os
import shlex
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import resample_engine as rs
import resample_plugins as rp
from resample_engine.batch.job import options_of
from resample_engine.cli import app, commands

MINE = """
import resample_engine as rs

def spread(data): return data["y"].max() - data["y"].min()
def null(rng): return {"y": rng.normal(size=40)}
def like(data, rng): return data.assign(y=rng.normal(size=len(data)))
def test(data, rng): return 0.01
def worst(observed, predicted): return abs(observed - predicted).max()
def broken(data): return {40: 0.0}[data["y"].nunique()]
def endless(data): return float("inf")

@rs.statistic
def total(column):
    return rs.Sums(columns=[column], finish=lambda sums, n: sums[:, 0])
"""


@pytest.fixture
def table(tmp_path, monkeypatch):
    rng = np.random.default_rng(3)
    x = rng.normal(size=40)
    frame = pd.DataFrame({"x": x, "y": x + rng.normal(size=40), "g": ["a", "b"] * 20})
    frame.assign(gappy=x.round(1).clip(None, 1)).replace(1.0, np.nan).to_csv(
        tmp_path / "d.csv", index=False
    )
    (tmp_path / "own_functions.py").write_text(MINE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield frame
    sys.modules.pop("own_functions", None)


def invoke(line):
    return CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)


def rows(line):
    done = invoke(f"{line} --json")
    assert done.exit_code == 0, done.stderr
    return json.loads(done.stdout, parse_constant=pytest.fail)


LINE = rp.ols("y ~ x")
SAME = {
    'bootstrap d.csv ols "y ~ x"': (rs.bootstrap, LINE, {}),
    'bootstrap d.csv ols "y ~ x" --scheme "wild(webb)" --resamples 99': (
        rs.bootstrap,
        LINE,
        {"scheme": rs.Wild("webb"), "n_resamples": 99},
    ),
    "bootstrap d.csv mean y --scheme blocks": (rs.bootstrap, rp.mean("y"), {"scheme": rs.Blocks()}),
    'bootstrap d.csv mean y --scheme "subsample(9)" --strata g': (
        rs.bootstrap,
        rp.mean("y"),
        {"scheme": rs.Subsample(9), "strata": "g"},
    ),
    'permute d.csv t_stat "y ~ I(x > 0)" --refine': (
        rs.permutation_test,
        rp.t_stat("y ~ I(x > 0)"),
        {"refine": True},
    ),
    'permute d.csv t_stat "y ~ g" --alternative less --until decided': (
        rs.permutation_test,
        rp.t_stat("y ~ g"),
        {"alternative": "less", "until": rs.Decided()},
    ),
    'bootstrap-test d.csv ols "y ~ x"': (rs.bootstrap_test, LINE, {}),
    'permute d.csv ols "y ~ x" --null-value -1': (rs.permutation_test, LINE, {"null_value": -1}),
    'permute d.csv contrast "{m: mean(y), q: median(x)}" by=g control=b kind=lift': (
        rs.permutation_test,
        rp.contrast({"m": rp.mean("y"), "q": rp.median("x")}, by="g", control="b", kind="lift"),
        {},
    ),
    'bootstrap d.csv "{m: mean(y), by g: each(std(x), by=g)}"': (
        rs.bootstrap,
        {"m": rp.mean("y"), "by g": rp.each(rp.std("x"), by="g")},
        {},
    ),
    'bootstrap d.csv derive exp "ols(y ~ x)"': (rs.bootstrap, rp.derive(np.exp, LINE), {}),
    """jackknife d.csv "{p: derive(`a: x` * b - 1, a=ols(y ~ x), b=mean(y))}" """: (
        rs.jackknife,
        {"p": rp.derive(lambda a, b: a["x"] * b - 1, a=LINE, b=rp.mean("y"))},
        {},
    ),
    "jackknife d.csv ratio x y": (rs.jackknife, rp.ratio("x", "y"), {}),
    'cv d.csv polynomial "y ~ x" degree=1,2 --cv loo --versus "step(y ~ x, bins=2)"': (
        rs.cross_validate,
        [*(rp.polynomial("y ~ x", degree=d) for d in (1, 2)), rp.step("y ~ x", bins=2)],
        {"cv": "loo"},
    ),
    'cv d.csv ols "y ~ x" --cv "rolling(3, gap=1)" --metric mae': (
        rs.cross_validate,
        LINE,
        {"cv": rs.Rolling(3, gap=1), "metric": "mae"},
    ),
    'cv d.csv ols "y ~ x" --cv "outofbag(20)"': (rs.cross_validate, LINE, {"cv": rs.OutOfBag(20)}),
    'cv d.csv ols "y ~ x" --cv 4 --repeats 2': (rs.cross_validate, LINE, {"cv": 4, "repeats": 2}),
}


@pytest.mark.parametrize("line", SAME)
def test_a_command_equals_its_call(table, line):
    call, statistic, options = SAME[line]
    wanted = call(table, statistic, seed=4, **options).to_frame()
    found = pd.DataFrame(rows(f"{line} --seed 4")).astype(wanted.dtypes)
    pd.testing.assert_frame_equal(found, wanted, check_exact=True)


@pytest.mark.parametrize("name", commands.ANALYSES)
def test_every_option_of_a_call_has_a_flag(name):
    call = getattr(rs, commands.ANALYSES[name][0])
    assert set(options_of(call)) <= {parameter.name for parameter in app.commands[name].params}
    assert "Example:" in invoke(f"{name} --help").stdout


def test_intervals_are_simultaneous_or_invert_a_test(table):
    fit, test = (call(table, LINE, seed=1) for call in (rs.bootstrap, rs.permutation_test))
    for line, wanted in (
        ("bootstrap --simultaneous", fit.confidence_interval(simultaneous=True)),
        ("permute --level 0.9", test.confidence_interval(0.9)),
    ):
        found = pd.DataFrame(rows(f'{line} d.csv ols "y ~ x" --seed 1'))
        assert [found.low.tolist(), found.high.tolist()] == [end.tolist() for end in wanted]


@pytest.mark.parametrize("function", ["a.real", "open(a)", "a +", "b", "a > 1", "a + 'x'"])
def test_the_function_of_derive_is_arithmetic_alone(table, function):
    assert invoke(f'bootstrap d.csv derive "{function}" "a=mean(y)"').exit_code == 2


def test_level_and_method_choose_the_interval(table):
    line = "bootstrap d.csv mean y --seed 1 --level 0.8 --method basic"
    wanted = rs.bootstrap(table, rp.mean("y"), seed=1).confidence_interval(0.8, "basic")
    [row] = rows(line)
    assert (row["low"], row["high"], row["method"]) == (*wanted, "basic")
    assert "80% low" in invoke(line).stdout
    assert [(r["g"], r["method"]) for r in rows(f"{line} --by g")] == [
        ("a", "basic"),
        ("b", "basic"),
    ]


def test_notes_go_to_standard_error_and_files_are_written(table):
    done = invoke("bootstrap d.csv mean gappy --nan-policy omit --plot p.svg --save r.result")
    assert "estimate" in done.stdout
    assert "Note" in done.stderr
    assert "Note" not in done.stdout
    assert os.path.getsize("p.svg")
    assert rs.open_result("r.result").n_resamples == 9999


def test_a_sheet_is_chosen_by_name(table):
    with pd.ExcelWriter("book.xlsx") as book:
        table.to_excel(book, sheet_name="One", index=False)
        table.assign(y=table.y + 1).to_excel(book, sheet_name="Two", index=False)
    assert "--sheet" in invoke("jackknife book.xlsx mean y").stderr
    [row] = rows("jackknife book.xlsx mean y --sheet Two")
    assert row["estimate"] == pytest.approx(table.y.mean() + 1)


def test_the_users_own_code(table):
    table.to_csv("d.csv", index=False)  # a function uses every column, so none may have gaps
    own, few = "own_functions.py", "--resamples 19 --seed 1"
    assert rows(f"bootstrap d.csv {own}:spread {few}")[0]["estimate"] == np.ptp(table.y)
    assert rows("jackknife d.csv own_functions:total y")[0]["estimate"] == pytest.approx(
        table.y.sum()
    )
    assert rows(f"bootstrap d.csv mean y --simulate {own}:like {few}")[0]["method"] == "percentile"
    assert 0 < rows(f"monte-carlo-test d.csv mean y --simulate {own}:null {few}")[0]["pvalue"] <= 1
    assert rows(f"power {own}:null {own}:test {few}")[0]["power"] == 1
    assert rows(f'cv d.csv ols "y ~ x" --metric {own}:worst --cv "KFold(4)"')[0]["score"] > 1
    assert rows(f"bootstrap d.csv {own}:endless {few}")[0]["estimate"] == "Infinity"
    failed = invoke(f"bootstrap d.csv {own}:broken")
    assert failed.exit_code == 1
    assert "in broken" in failed.stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("bootstap d.csv mean y", "bootstrap"),
        ("bootstrap d.csv maen y", "Did you mean 'mean'"),
        ("bootstrap d.csv mean gapy", "Did you mean 'gappy'"),
        ("bootstrap d.csv mean gappy", "--nan-policy omit"),
        ("bootstrap d.csv mean gappy --by h", "Unknown column 'h'"),
        ("bootstrap absent.csv mean y", "no such file"),
        ("bootstrap d.csv mean y --resamples 0", "--resamples 0 must"),
        ("bootstrap d.csv mean y --resamples 0 --by g", "--resamples 0 must"),
        ("bootstrap d.csv mean y --scheme blcks(3)", "Did you mean 'Blocks'"),
        ("bootstrap d.csv mean y --level 95", "between 0 and 1"),
        ("bootstrap d.csv mean y --plot p.doc", "file type"),
        ("bootstrap d.csv mean y --by g --plot p.png", "many results"),
        ("bootstrap d.csv polynomial y~x degre=2", "Did you mean 'degree'"),
        ("bootstrap d.csv polynomial y~x degree=1,2", "several values"),
        ("bootstrap d.csv polynomial y~x degree=two", "degree"),
        ("bootstrap d.csv own_functions.py:sprad", "Did you mean 'spread'"),
        ("monte-carlo-test d.csv mean y", "--simulate"),
        ("run absent.toml", "Cannot read"),
        ("run d.csv", "not valid TOML"),
        ("plugins maen", "Did you mean 'mean'"),
    ],
)
def test_bad_input_gives_status_2_and_the_way_out(table, line, message):
    done = invoke(line)
    assert (done.exit_code, done.stdout) == (2, "")
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_a_failed_job_gives_status_1_and_the_other_results(table, tmp_path):
    job = '[jobs.{0}]\nrun = "bootstrap"\nplugin = "mean"\nargs = ["{0}"]\n'
    (tmp_path / "jobs.toml").write_text('data = "d.csv"\n' + job.format("gappy") + job.format("y"))
    done = invoke("run jobs.toml --out out --no-plots")
    assert done.exit_code == 1
    assert "y: Bootstrap of mean(y)" in done.stdout
    assert "Failed: gappy" in done.stderr
    again = invoke("run jobs.toml --out out --no-plots --json")
    assert [row["job"] for row in json.loads(again.stdout)] == ["y"]
    assert "not run again" in again.stderr


def test_plugins_version_and_demo():
    assert [row["name"] for row in rows("plugins")] == rs.plugins().name.tolist()
    assert "breusch_pagan" in invoke("plugins").stdout
    assert invoke("plugins quantile").stdout.startswith("quantile(column=None")
    assert invoke("--version").stdout.startswith("resample-engine 0.")
    assert "Engel's law" in " ".join(invoke("demo").stdout.split())


def start(line):
    command = [sys.executable, "-m", "resample_engine", *line.split()]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


@pytest.mark.slow
def test_a_closed_pipe_is_quiet():
    with start("plugins") as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 141)


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
def test_ctrl_c_is_quiet(table, tmp_path):
    (tmp_path / "slow.py").write_text(
        "import signal, time\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it\n"
        "def f(data): print('started', flush=True); time.sleep(60)\n"
    )
    with start("bootstrap d.csv slow.py:f --nan-policy omit") as process:
        assert process.stdout.readline() == "started\n"
        process.send_signal(signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == ("", 130)


def test_a_design_is_named_alike_in_flags_and_job_files(table, tmp_path):
    table = table.assign(h=np.arange(40) // 20, w=np.arange(1, 41), n=np.arange(40) % 3)
    table.to_csv("s.csv", index=False)
    design = {"strata": ["g", "h"], "weights": "w", "counts": "n", "seed": 1}
    expected = rs.bootstrap(table, rp.mean("y"), **design).standard_error
    [row] = rows("bootstrap s.csv mean y --strata g --strata h --weights w --counts n --seed 1")
    assert row["standard_error"] == pytest.approx(expected)
    options = ", ".join(f"{key} = {json.dumps(value)}" for key, value in design.items())
    job = (
        f'data = "s.csv"\nrun = "bootstrap"\nplugin = "mean"\nargs = ["y"]\noptions = {{{options}}}'
    )
    (tmp_path / "jobs.toml").write_text(f'[jobs.all]\n{job}\n[jobs.each]\nby = "g"\n{job}')
    batch = rs.run(tmp_path / "jobs.toml")
    assert batch["all"].standard_error == pytest.approx(expected)
    first = table[table.g == "a"]
    assert batch["each"]["a"].estimate == pytest.approx(
        np.average(first.y, weights=first.w * first.n)
    )
    by_array = rs.Job(rs.bootstrap, table, rp.mean("y"), by="g", weights=table.w * table.n)
    assert rs.run({"job": by_array})["job"]["a"].estimate == pytest.approx(
        batch["each"]["a"].estimate
    )
