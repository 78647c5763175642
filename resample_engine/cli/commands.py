"""The commands: their names, help and flags, and how each one ends."""

from __future__ import annotations

import functools
import os
import sys
import traceback
import warnings
from importlib import import_module
from typing import Any

import click

from ..errors import InputError, ReplicateError, RunError
from .flags import Command, in_flags

FAILED, BAD_INPUT, INTERRUPTED, PIPE_CLOSED = 1, 2, 130, 141

_RUNNING = "register workers client progress"
_OUTPUT = f"json plot plot_kind save {_RUNNING} checkpoint"
_DESIGN = "strata groups weights counts"
_SHARED = f"seed by sheet nan_policy {_OUTPUT}"

# command: call, its own flags, help, example
ANALYSES = {
    "bootstrap": (
        "bootstrap",
        f"n_resamples scheme simulate paired level method simultaneous until {_DESIGN}",
        "Standard errors and confidence intervals, by the bootstrap.",
        'ols "y ~ x + z" --groups state',
    ),
    "permute": (
        "permutation_test",
        f"n_resamples alternative null_value level permute refine until {_DESIGN}",
        "A permutation test, exact when the data are few.",
        't_stat "y ~ group" --alternative greater',
    ),
    "cv": (
        "cross_validate",
        f"cv repeats metric versus {_DESIGN}",
        "Score or compare models by cross-validation.",
        'polynomial "y ~ x" degree=1,2,3 --cv loo',
    ),
    "importance": (
        "permutation_importance",
        f"cv repeats metric columns {_DESIGN}",
        "Rank a model's predictors by how much shuffling each one hurts its held-out score.",
        'logistic "y ~ x + z + g" --metric auc',
    ),
    "bootstrap-test": (
        "bootstrap_test",
        f"n_resamples alternative null_value level scheme paired until {_DESIGN}",
        "A bootstrap test, with the null hypothesis imposed.",
        'ols "y ~ x" --groups state --scheme "wild(webb)"',
    ),
    "jackknife": (
        "jackknife",
        f"paired level method simultaneous {_DESIGN}",
        "Standard errors from leaving out each row, or each group.",
        "ratio cost clicks",
    ),
    "monte-carlo-test": (
        "monte_carlo_test",
        "simulate n_resamples alternative until",
        "A test against data that your own function simulates.",
        "mean y --simulate mine.py:under_null",
    ),
}


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="resample-engine", message="%(package)s %(version)s")
def app() -> None:
    """Bootstrap, permutation tests and cross-validation of the data in a file.

    New here? Try `resample-engine demo`, then `resample-engine plugins`.
    """


def _add(name: str, action: str, names: str, summary: str, example: str = "", **fixed: str) -> None:
    """Add a command. Its `action` is "module.function", which is imported only if it is run."""
    callback = functools.partial(_perform, action, **fixed)
    epilog = example and f"Example: resample-engine {name} {example}"
    about = {"help": summary, "short_help": summary, "epilog": epilog}
    app.add_command(Command(name, names, callback=callback, **about))


def _perform(action: str, **given: Any) -> None:
    """Run a command, and turn each way in which it can stop into a message and an exit status."""
    module, function = action.split(".")
    # Flags that are left out leave the call's own defaults in force.
    stated = {name: value for name, value in given.items() if value not in (None, ())}
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: click.echo(f"Note: {message}", err=True)
            outcome = getattr(import_module(f".{module}", __package__), function)(**stated)
        sys.stdout.flush()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except BrokenPipeError:
        # Python flushes standard output once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(PIPE_CLOSED)
    except (InputError, RunError, OSError, MemoryError) as error:
        if isinstance(error, ReplicateError) and error.__cause__:
            traceback.print_exception(error.__cause__)  # The fault is in the user's own code.
        click.echo(f"Error: {in_flags(str(error)) or type(error).__name__}", err=True)
        sys.exit(BAD_INPUT if isinstance(error, InputError) else FAILED)
    if outcome is False:  # Some of its jobs failed.
        sys.exit(FAILED)


for _name, (_call, _flags, _summary, _example) in ANALYSES.items():
    _names = f"file plugin words {_flags} {_SHARED}"
    _add(_name, "analysis.analyse", _names, _summary, f"data.csv {_example}", call=_call)
_add(
    "power",
    "analysis.study_power",
    f"simulation test n_resamples alpha until seed {_OUTPUT}",
    "How often your own test rejects on data that you simulate.",
    "mine.py:simulate mine.py:test",
)
_add(
    "run",
    "analysis.run_file",
    f"jobs seed out plots json {_RUNNING}",
    "Run all the jobs of a job file. One that fails stops no other.",
    "jobs.toml --out results",
)
_add(
    "plugins",
    "catalogue.describe",
    "name json register",
    "List the statistics and models, or describe one.",
)
_add("demo", "demo.show_demo", "", "A short analysis of real data, with explanations.")
