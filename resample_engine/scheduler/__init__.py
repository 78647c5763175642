"""Splits a plan into tasks and runs them: inline, on threads, in local processes or on a cluster.

The scheduler knows no statistics. A method hands a `Plan` to a `Runner` and reads arrays back.
"""

from .evidence import check_unchanged, n_checked, reproduces
from .nearby import map_nearby
from .plan import Plan
from .runner import Runner, check_seed
from .task import check_cancelled

__all__ = [
    "Plan",
    "Runner",
    "check_cancelled",
    "check_seed",
    "check_unchanged",
    "map_nearby",
    "n_checked",
    "reproduces",
]
