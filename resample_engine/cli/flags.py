"""Every argument and flag, written once. Most have the name of the option that they set."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

METHOD, DATA, OUTPUT, RUNNING = "Method", "Data", "Output", "Running"

ARGUMENTS: dict[str, tuple[Any, str, str]] = {
    "file": (Path, "FILE", "A CSV or other delimited text, a workbook, or Parquet."),
    "plugin": (
        str,
        "PLUGIN",
        "A name that `plugins` lists, a dict such as '{a: mean(x), b: std(x)}', or file.py:name.",
    ),
    "words": (
        list[str] | None,
        "ARG | key=value",
        'The plugin\'s arguments, such as "y ~ x" degree=2.',
    ),
    "name": (str | None, "NAME", "A plugin, to see its arguments and documentation."),
    "jobs": (Path, "JOBS.toml", "The job file."),
    "simulation": (str, "SIMULATE", "file.py:name of simulate(rng), which gives one data set."),
    "test": (str, "TEST", "file.py:name of test(data, rng), which gives its p-value."),
}

# keyword: type, flag, placeholder, panel, help
FLAGS: dict[str, tuple[Any, str, str | None, str, str]] = {
    "n_resamples": (int, "--resamples", "N", METHOD, "How many: by default 9,999 (power: 999)."),
    "scheme": (
        str,
        "--scheme",
        "SCHEME",
        METHOD,
        "iid, bayesian, poisson, residual, wild, blocks, 'wild(webb)', "
        "'blocks(20, kind=moving)' or 'subsample(50)'.",
    ),
    "simulate": (
        str,
        "--simulate",
        "FILE.py:NAME",
        METHOD,
        "Your function that makes one data set: (data, rng) for a parametric bootstrap, "
        "(rng) for a Monte Carlo test.",
    ),
    "alternative": (str, "--alternative", "SIDE", METHOD, "Such as two-sided, greater or less."),
    "null_value": (
        str,
        "--null-value",
        "VALUE",
        METHOD,
        "The value under the null hypothesis, or one for some names, as '{x: 1, z: 0.5}'.",
    ),
    "permute": (str, "--permute", "WHAT", METHOD, "The column to shuffle, or signs."),
    "refine": (bool, "--refine", None, METHOD, "Estimate p-values far below 1 / resamples."),
    "paired": (bool, "--paired/--unpaired", None, METHOD, "Whether samples are drawn together."),
    "until": (str, "--until", "RULE", METHOD, "Stop early: 'decided(0.05)' or 'precise(0.01)'."),
    "alpha": (float, "--alpha", "LEVEL", METHOD, "The significance level, by default 0.05."),
    "cv": (
        str,
        "--cv",
        "SPLITS",
        METHOD,
        "A number of folds (10, or 5 for importance), loo, 'holdout(0.25)', 'rolling(5, gap=1)', "
        "'outofbag(200)', a column of fold labels, or a scikit-learn splitter such as 'KFold(5)'.",
    ),
    "repeats": (
        int,
        "--repeats",
        "N",
        METHOD,
        "How often to split again, or to shuffle a predictor.",
    ),
    "metric": (
        list[str],
        "--metric",
        "NAME",
        METHOD,
        "mse (the default), mae, r2, accuracy, f1, log_loss, auc and others, a scikit-learn "
        "scorer's name, or file.py:name. For cv it may be repeated.",
    ),
    "columns": (
        list[str],
        "--columns",
        "[NAME=]COLUMN,...",
        METHOD,
        "What to shuffle, by default each predictor. size=w,h shuffles two together. "
        "May be repeated.",
    ),
    "versus": (
        list[str],
        "--versus",
        "MODEL",
        METHOD,
        "Further models to compare, as 'step(y ~ x, bins=[2,3])'. May be repeated.",
    ),
    "level": (
        float,
        "--level",
        "LEVEL",
        METHOD,
        "The intervals' level, by default 0.95. A test gives intervals only with it.",
    ),
    "method": (
        str,
        "--method",
        "NAME",
        METHOD,
        "The interval: expanded, bca, percentile, basic, normal or studentized; for a jackknife "
        "t or normal.",
    ),
    "simultaneous": (
        bool,
        "--simultaneous",
        None,
        METHOD,
        "Intervals that hold for all values at once.",
    ),
    "seed": (int, "--seed", "N", METHOD, "Repeats a run exactly. By default one is drawn."),
    "strata": (
        list[str],
        "--strata",
        "COLUMN",
        DATA,
        "Strata, which keep their sizes. Repeatable.",
    ),
    "groups": (list[str], "--groups", "COLUMN", DATA, "Clusters, which move whole. Repeatable."),
    "weights": (str, "--weights", "COLUMN", DATA, "Sampling weights. Each row is still one unit."),
    "counts": (str, "--counts", "COLUMN", DATA, "The number of rows that each row stands for."),
    "by": (list[str], "--by", "COLUMN", DATA, "Run once for each level. It may be repeated."),
    "sheet": (str, "--sheet", "NAME", DATA, "A workbook's sheet, by name or position from 0."),
    "nan_policy": (str, "--nan-policy", "raise|omit", DATA, "omit drops rows with missing values."),
    "json": (bool, "--json", None, OUTPUT, "Print the table's rows as one JSON list."),
    "plot": (Path, "--plot", "FILE", OUTPUT, "Save a picture: .png, .svg or .pdf."),
    "plot_kind": (str, "--plot-kind", "KIND", OUTPUT, "Another picture, such as residuals or qq."),
    "save": (Path, "--save", "FILE", OUTPUT, "Save the result, for rs.open_result."),
    "out": (Path, "--out", "FOLDER", OUTPUT, "Keep results here, and skip those that it has."),
    "plots": (bool, "--plots/--no-plots", None, OUTPUT, "Whether --out gets plots."),
    "register": (list[str], "--register", "FILE.py", RUNNING, "Your own module of plugins."),
    "workers": (int, "--workers", "N", RUNNING, "The cores to use, by default all."),
    "client": (str, "--scheduler", "ADDRESS", RUNNING, "Run on this Dask cluster."),
    "checkpoint": (Path, "--checkpoint", "FOLDER", RUNNING, "Resume from this folder."),
    "progress": (bool, "--progress/--no-progress", None, RUNNING, "Always or never show a bar."),
}

# The other keywords are also those of plugins, which a message may mean instead.
_IN_MESSAGES = re.compile(
    r"\b(n_resamples|null_value|nan_policy|sheet|scheme|strata|groups|permute|alternative|until"
    r"|repeats|metric|level|seed|workers|client|checkpoint|out|counts|refine)"
    r"=(?:(['\"])(\w+)\2|(?=([^\s.,])?))"
)


def taking(names: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a function of keywords the signature from which Typer makes these parameters."""

    def sign(function: Callable[..., None]) -> Callable[..., None]:
        parameters = [_parameter(name) for name in names.split()]
        function.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        function.__annotations__ = {p.name: p.annotation for p in parameters}
        return function

    return sign


def in_flags(message: str) -> str:
    """A message of the engine, with its options spelt as flags."""

    def spell(found: re.Match[str]) -> str:
        return FLAGS[found[1]][1] + (f" {found[3] or ''}" if found[3] or found[4] else "")

    return _IN_MESSAGES.sub(spell, message)


def _parameter(name: str) -> inspect.Parameter:
    default: Any = None
    if name in ARGUMENTS:
        kind, metavar, text = ARGUMENTS[name]
        about = typer.Argument(metavar=metavar, help=text, show_default=False)
        default = None if name in ("words", "name") else inspect.Parameter.empty
    else:
        kind, flag, placeholder, panel, text = FLAGS[name]
        kind |= None
        about = typer.Option(
            flag,
            metavar=placeholder,
            help=text.replace("[", r"\["),
            rich_help_panel=panel,
            show_default=False,
        )
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, about]
    )
