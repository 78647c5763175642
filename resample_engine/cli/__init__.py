"""The ``resample-engine`` command. The engine is imported only once a command needs it."""

import atexit
import gc
import threading

from .commands import app

__all__ = ["app", "main"]


def main() -> None:
    # Else a quarter of a small job is searching libraries for garbage, as they load and at exit.
    gc.disable()
    resume = threading.Timer(1, gc.enable)
    resume.daemon = True
    resume.start()
    atexit.register(gc.freeze)
    app(prog_name="resample-engine")
