"""The ``plugins`` command."""

from __future__ import annotations

import inspect
from collections.abc import Sequence

import resample_engine as rs

from ..contract.hooks import usage
from ..contract.registry import REGISTRY
from . import analysis
from .report import print_json, say


def describe(*, name: str | None = None, json: bool = False, register: Sequence[str] = ()) -> None:
    """List the plugins by package and kind, or give one's signature and documentation."""
    analysis.register(register)
    frame = rs.plugins()
    if name is not None:
        factory = REGISTRY.find(name).factory
        signature, text = usage(name, factory), inspect.getdoc(factory) or ""
        frame = frame[frame["name"] == name].assign(signature=signature, documentation=text)
    if json:
        print_json(frame)
    elif name is not None:
        say(f"{signature}\n\n{text}")
    else:
        width = frame["name"].str.len().max()
        for (package, kind), rows in frame.groupby(["package", "kind"], sort=False):
            lines = [f"  {row.name:{width}}  {row.summary}" for row in rows.itertuples()]
            say("\n".join([f"{kind.title()}s of {package}", *lines, ""]))
        say("`resample-engine plugins NAME` gives the arguments of one.")
