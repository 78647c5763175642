"""The ``resample-engine`` command. The engine is imported only once a command needs it."""

import atexit
import gc
import sys
import threading
import time

from .commands import app

__all__ = ["app", "main"]


def main() -> None:
    # The process is the command's own, so it may tune the garbage collector. Searching libraries
    # for garbage would take a quarter of a small job, and an eighth of the time of compiling.
    gc.disable()
    threading.Thread(target=_collect_after_starting, daemon=True).start()
    atexit.register(gc.freeze)
    app(prog_name="resample-engine", windows_expand_args=False)


def _collect_after_starting() -> None:
    """Resume the collection of garbage once a second has passed in which nothing was compiled."""
    while True:
        began = time.monotonic()
        time.sleep(1)
        if getattr(sys.modules.get("resample_engine.compiling"), "last_compiled", 0) < began:
            break
    gc.freeze()
    gc.enable()
