import io
import sys
from types import SimpleNamespace

import pytest

from resample_engine.scheduler import Runner, progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def shown(roots, monkeypatch):
    """What a run writes to the given standard error, when the bar's delay is `delay`."""

    def run(stderr, delay=0.0, **options):
        monkeypatch.setenv("TERM", "xterm")
        monkeypatch.setattr(sys, "stderr", stderr)
        monkeypatch.setattr(progress, "DELAY_SECONDS", delay)
        monkeypatch.setattr(progress, "REDRAW_SECONDS", 0.002)
        with Runner(**options) as runner:
            runner.collect(roots(0.005, name="mean of [bold]x", unit="folds"), 0, 30)
        return stderr.getvalue()

    return run


def test_a_terminal_gets_a_bar_with_the_time_left_and_the_name_as_text(shown):
    text = shown(Terminal())
    assert "mean of [bold]x" in text and "of 30 folds" in text and "left" in text


def test_pipes_short_runs_and_progress_false_are_silent(shown):
    assert shown(io.StringIO()) == shown(Terminal(), delay=60) == ""
    assert shown(Terminal(), progress=False) == ""


def test_progress_true_reaches_a_log(shown):
    assert "30 of 30 folds" in shown(io.StringIO(), delay=60, progress=True)


def test_a_notebook_gets_one_display_that_is_cleared_at_the_end(shown, monkeypatch):
    updates = []
    handle = SimpleNamespace(update=lambda data, raw: updates.append(data["text/plain"]))
    shell = SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=None))
    display = SimpleNamespace(display=lambda data, raw, display_id: handle)
    monkeypatch.setitem(sys.modules, "IPython", shell)
    monkeypatch.setitem(sys.modules, "IPython.display", display)
    assert shown(io.StringIO()) == ""
    assert "left" in "".join(updates) and updates[-1] == ""
