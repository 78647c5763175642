"""Every argument and flag, written once. Most have the name of the option that they set."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import click

_PATH = click.Path(readable=False, path_type=Path)  # The engine says what is wrong with a path.

ARGUMENTS = {
    "file": ("FILE", "A CSV or other delimited text, a workbook, or Parquet."),
    "plugin": (
        "PLUGIN",
        "A name that `plugins` lists, a dict such as '{a: mean(x), b: std(x)}', or file.py:name.",
    ),
    "words": ("[ARG | key=value]...", 'The plugin\'s arguments, such as "y ~ x" degree=2.'),
    "name": ("[NAME]", "A plugin, to see its arguments and documentation."),
    "jobs": ("JOBS.toml", "The job file."),
    "simulation": ("SIMULATE", "file.py:name of simulate(rng), which gives one data set."),
    "test": ("TEST", "file.py:name of test(data, rng), which gives its p-value."),
}

# Each flag is its usage and its help. A usage that ends in "..." may be repeated.
SECTIONS = {
    "Method": {
        "n_resamples": ("--resamples N", "How many: by default 9,999 (power: 999)."),
        "scheme": (
            "--scheme SCHEME",
            "iid, bayesian, poisson, residual, wild, blocks, 'wild(webb)', "
            "'blocks(20, kind=moving)' or 'subsample(50)'.",
        ),
        "simulate": (
            "--simulate FILE.py:NAME",
            "Your function that makes one data set: (data, rng) for a parametric bootstrap, "
            "(rng) for a Monte Carlo test.",
        ),
        "alternative": ("--alternative SIDE", "Such as two-sided, greater or less."),
        "null_value": (
            "--null-value VALUE",
            "The value under the null hypothesis, or one for some names, as '{x: 1, z: 0.5}'.",
        ),
        "permute": ("--permute WHAT", "The column to shuffle, or signs."),
        "refine": ("--refine", "Estimate p-values far below 1 / resamples."),
        "paired": ("--paired/--unpaired", "Whether samples are drawn together."),
        "until": ("--until RULE", "Stop early: 'decided(0.05)' or 'precise(0.01)'."),
        "alpha": ("--alpha LEVEL", "The significance level, by default 0.05."),
        "cv": (
            "--cv SPLITS",
            "A number of folds (10, or 5 for importance), loo, 'holdout(0.25)', "
            "'rolling(5, gap=1)', 'outofbag(200)', a column of fold labels, or a scikit-learn "
            "splitter such as 'KFold(5)'.",
        ),
        "repeats": ("--repeats N", "How often to split again, or to shuffle a predictor."),
        "metric": (
            "--metric NAME...",
            "mse (the default), mae, r2, accuracy, f1, log_loss, auc and others, a scikit-learn "
            "scorer's name, or file.py:name. For cv it may be repeated.",
        ),
        "columns": (
            "--columns [NAME=]COLUMNS...",
            "What to shuffle, by default each predictor. size=w,h shuffles two together. "
            "May be repeated.",
        ),
        "versus": (
            "--versus MODEL...",
            "Further models to compare, as 'step(y ~ x, bins=[2,3])'. May be repeated.",
        ),
        "level": (
            "--level LEVEL",
            "The intervals' level, by default 0.95. A test gives intervals only with it.",
        ),
        "method": (
            "--method NAME",
            "The interval: expanded, bca, percentile, basic, normal or studentized; for a "
            "jackknife t or normal.",
        ),
        "simultaneous": ("--simultaneous", "Intervals that hold for all values at once."),
        "seed": ("--seed N", "Repeats a run exactly. By default one is drawn."),
    },
    "Data": {
        "strata": ("--strata COLUMN...", "Strata, which keep their sizes. Repeatable."),
        "groups": ("--groups COLUMN...", "Clusters, which move whole. Repeatable."),
        "weights": ("--weights COLUMN", "Sampling weights. Each row is still one unit."),
        "counts": ("--counts COLUMN", "The number of rows that each row stands for."),
        "by": ("--by COLUMN...", "Run once for each level. It may be repeated."),
        "sheet": ("--sheet NAME", "A workbook's sheet, by name or position from 0."),
        "nan_policy": ("--nan-policy raise|omit", "omit drops rows with missing values."),
    },
    "Output": {
        "json": ("--json", "Print the table's rows as one JSON list."),
        "plot": ("--plot FILE", "Save a picture: .png, .svg or .pdf."),
        "plot_kind": ("--plot-kind KIND", "Another picture, such as residuals or qq."),
        "save": ("--save FILE", "Save the result, for rs.open_result."),
        "out": ("--out FOLDER", "Keep results here, and skip those that it has."),
        "plots": ("--plots/--no-plots", "Whether --out gets plots."),
    },
    "Running": {
        "register": ("--register FILE.py...", "Your own module of plugins."),
        "workers": ("--workers N", "The cores to use, by default all."),
        "client": ("--scheduler ADDRESS", "Run on this Dask cluster."),
        "checkpoint": ("--checkpoint FOLDER", "Resume from this folder."),
        "progress": ("--progress/--no-progress", "Always or never show a bar."),
    },
}
FLAGS = {name: flag for flags in SECTIONS.values() for name, flag in flags.items()}
_TYPES = {"N": int, "LEVEL": float, "FILE": _PATH, "FOLDER": _PATH, "JOBS.toml": _PATH}
"""The type of a value, by the word that stands for it. Any other value is text."""

# The other keywords are also those of plugins, which a message may mean instead.
_IN_MESSAGES = re.compile(
    r"\b(n_resamples|null_value|nan_policy|sheet|scheme|strata|groups|permute|alternative|until"
    r"|repeats|metric|level|seed|workers|client|checkpoint|out|counts|refine)"
    r"=(?:(['\"])(\w+)\2|(?=([^\s.,])?))"
)


class Command(click.Command):
    """A command that takes the arguments and flags in `names`, and lists them by section."""

    def __init__(self, name: str, names: str, **about: Any) -> None:
        super().__init__(name, params=[_parameter(each) for each in names.split()], **about)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, entries in {"Arguments": ARGUMENTS, **SECTIONS}.items():
            if own := [entries[str(p.name)] for p in self.params if p.name in entries]:
                with formatter.section(title):
                    formatter.write_dl([(usage.removesuffix("..."), text) for usage, text in own])


def in_flags(message: str) -> str:
    """Return a message of the engine, with its options spelt as flags."""

    def spell(found: re.Match[str]) -> str:
        flag = FLAGS[found[1]][0].split()[0]
        return flag + (f" {found[3] or ''}" if found[3] or found[4] else "")

    return _IN_MESSAGES.sub(spell, message)


def _parameter(name: str) -> click.Parameter:
    usage = (ARGUMENTS.get(name) or FLAGS[name])[0]
    repeats = usage.endswith("...")
    if name in ARGUMENTS:
        counts: dict[str, Any] = {"required": usage[0] != "[", "nargs": -1 if repeats else 1}
        return click.Argument([name], type=_TYPES.get(usage), metavar=usage, **counts)
    flag, _, value = usage.partition(" ")
    if not value:
        return click.Option([flag, name], is_flag=True, default=None)
    return click.Option([flag, name], type=_TYPES.get(value), multiple=repeats)
