"""Splits a plan into Dask tasks and runs them, on this machine or on a cluster.

The scheduler knows no statistics. A method hands a `Plan` to a `Runner` and reads arrays back.
"""

from .evidence import check_unchanged, n_checked, reproduces
from .local import map_on_threads
from .plan import Plan
from .runner import Runner, check_seed
from .task import check_cancelled

__all__ = [
    "Plan",
    "Runner",
    "check_cancelled",
    "check_seed",
    "check_unchanged",
    "map_on_threads",
    "n_checked",
    "reproduces",
]
