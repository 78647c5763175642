"""The ``resample-engine`` command. The engine is imported only once a command needs it."""

from .commands import app

__all__ = ["app", "main"]


def main() -> None:
    app(prog_name="resample-engine")
