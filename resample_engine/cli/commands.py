"""The commands: their names, help and flags, and how each one ends."""

from __future__ import annotations

import functools
import os
import sys
import traceback
import warnings
from collections.abc import Callable
from typing import Annotated, Any

import typer

from ..errors import InputError, ReplicateError, RunError
from .flags import in_flags, taking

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

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _ending_well(command: Callable[..., None]) -> Callable[..., None]:
    """Turn each way in which a command can stop into a short message and an exit status."""

    @functools.wraps(command)
    def guarded(**given: Any) -> None:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_: typer.echo(f"Note: {message}", err=True)
                command(**given)
            sys.stdout.flush()
        except KeyboardInterrupt:
            raise typer.Exit(INTERRUPTED) from None
        except BrokenPipeError:
            # Python flushes standard output once more as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise typer.Exit(PIPE_CLOSED) from None
        except (InputError, RunError, OSError, MemoryError) as error:
            if isinstance(error, ReplicateError) and error.__cause__:
                traceback.print_exception(error.__cause__)  # the fault is in the user's own code
            typer.echo(f"Error: {in_flags(str(error)) or type(error).__name__}", err=True)
            raise typer.Exit(BAD_INPUT if isinstance(error, InputError) else FAILED) from None

    return guarded


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"resample-engine {version('resample-engine')}")
        raise typer.Exit


@app.callback()
def _main(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Bootstrap, permutation tests and cross-validation of the data in a file.

    New here? Try `resample-engine demo`, then `resample-engine plugins`.
    """


def _add_analysis(name: str, call: str, flags: str, summary: str, example: str) -> None:
    @app.command(name, help=summary, epilog=f"Example: resample-engine {name} data.csv {example}")
    @_ending_well
    @taking(f"file plugin words {flags} {_SHARED}")
    def command(**given: Any) -> None:
        from .analysis import analyse

        if not analyse(call, **_stated(given)):
            raise typer.Exit(FAILED)


for _name, _about in ANALYSES.items():
    _add_analysis(_name, *_about)


@app.command(epilog="Example: resample-engine power mine.py:simulate mine.py:test")
@_ending_well
@taking(f"simulation test n_resamples alpha until seed {_OUTPUT}")
def power(**given: Any) -> None:
    """How often your own test rejects on data that you simulate."""
    from .analysis import study_power

    study_power(**_stated(given))


@app.command(epilog="Example: resample-engine run jobs.toml --out results")
@_ending_well
@taking(f"jobs seed out plots json {_RUNNING}")
def run(**given: Any) -> None:
    """Run all the jobs of a job file. One that fails stops no other."""
    from .analysis import run_file

    if not run_file(**_stated(given)):
        raise typer.Exit(FAILED)


@app.command()
@_ending_well
@taking("name json register")
def plugins(**given: Any) -> None:
    """List the statistics and models, or describe one."""
    from .catalogue import describe

    describe(**_stated(given))


@app.command()
@_ending_well
def demo() -> None:
    """A short analysis of real data, with explanations."""
    from .demo import show_demo

    show_demo()


def _stated(given: dict[str, Any]) -> dict[str, Any]:
    """Flags that are left out leave the call's own defaults in force."""
    return {name: value for name, value in given.items() if value is not None}
