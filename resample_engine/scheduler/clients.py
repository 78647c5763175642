"""Finds out about Dask clients without importing Dask: there is none until someone has."""

from __future__ import annotations

import contextlib
import sys
from typing import Any

from ..compat import is_inherited
from ..errors import InputError


def _distributed(name: str) -> Any:
    # None too while another thread is part-way through the import.
    return getattr(sys.modules.get("distributed"), name, None)


def check_client(client: object) -> None:
    """Refuse anything but an address or an open, synchronous Client."""
    if isinstance(client, str) and client:
        return
    if not isinstance(client, _distributed("Client") or ()):
        raise InputError(
            f"client={client!r} must be a distributed.Client or a scheduler's address, such as "
            "'tcp://127.0.0.1:8786'."
        )
    if is_inherited(client):
        raise InputError(
            "client= is a Client of the parent process, which does not work after a fork. Pass the "
            "scheduler's address, or make a Client in this process."
        )
    if not is_usable(client):
        raise InputError(f"client={client!r} is closed or asynchronous. Pass an open Client().")


def is_usable(client: Any) -> bool:
    return client.status == "running" and not is_inherited(client) and not client.asynchronous


def active_client() -> Any:
    """The user's default Client, if there is one."""
    if (default_client := _distributed("default_client")) is not None:
        with contextlib.suppress(ValueError):
            client = default_client()
            return client if is_usable(client) else None
    return None
