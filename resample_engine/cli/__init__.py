"""The ``resample-engine`` command. The engine is imported only once a command needs it."""

import atexit
import gc
import threading

from .commands import app

__all__ = ["app", "main"]


def main() -> None:
    # The process is the command's own, so it may tune the garbage collector. Searching libraries
    # for garbage would take a quarter of a small job, and an eighth of the time of compiling.
    gc.disable()
    resume = threading.Timer(1, _collect_new_garbage)
    resume.daemon = True
    resume.start()
    atexit.register(gc.freeze)
    app(prog_name="resample-engine", windows_expand_args=False)


def _collect_new_garbage() -> None:
    gc.freeze()
    gc.set_threshold(10_000, 10, 100)
    gc.enable()
