"""The engine's exceptions, and the checks of plain options that raise them."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Iterable
from numbers import Integral, Real

_NOT_THE_USERS = "resample_engine", "resample_plugins", "IPython", "functools", "contextlib"


class InputError(ValueError):
    """The data, a plugin's arguments or an option cannot be used. It says what to change."""

    def _render_traceback_(self) -> list[str]:
        """Return the lines that a notebook shows: the user's own frames, and then the message."""
        import traceback

        own = (
            (frame, line)
            for frame, line in traceback.walk_tb(self.__traceback__)
            if str(frame.f_globals.get("__name__")).partition(".")[0] not in _NOT_THE_USERS
        )
        frames = [text.rstrip() for text in traceback.StackSummary.extract(own).format()]
        return [*frames, f"{type(self).__name__}: {self}"]


class NoScore(InputError):
    """A cross-validation has no score, because the fits failed or the metric is undefined."""


class RunError(RuntimeError):
    """A run could not finish: a worker or scheduler was lost, or a checkpoint was not written."""


class ReplicateError(RunError):
    """A user's function raised. The message names the replicate; the original is the cause."""


def unknown(kind: str, given: object, known: Iterable[object]) -> InputError:
    """The error for a name that is not among `known`, with the nearest one suggested."""
    names = [str(name) for name in known]
    nearest = difflib.get_close_matches(str(given), names, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    listed = ", ".join(names[:40]) + (", ..." if len(names) > 40 else "")
    return InputError(f"Unknown {kind} {given!r}.{hint} Choose from: {listed}.")


def check_choice(option: str, given: object, known: Collection[str]) -> str:
    """`given`, if it is one of `known`."""
    if not isinstance(given, str) or given not in known:
        raise unknown(option, given, known)
    return given


def check_count(option: str, given: object, least: int = 1, most: int | None = None) -> int:
    """`given` as an int, if it is a whole number from `least` to `most`."""
    whole = isinstance(given, int | Integral) or (isinstance(given, float) and given.is_integer())
    if whole and not isinstance(given, bool):
        count = int(given)  # type: ignore[call-overload]
        if count >= least and (most is None or count <= most):
            return count
    span = f"of at least {least}" if most is None else f"from {least} to {most:,}"
    raise InputError(f"{option}={given!r} must be a whole number {span}.")


def check_fraction(option: str, given: object, typical: float = 0.05) -> float:
    """`given` as a float, if it lies strictly between 0 and 1."""
    if not isinstance(given, Real) or not 0 < float(given) < 1:
        raise InputError(f"{option}={given!r} must be a number between 0 and 1, such as {typical}.")
    return float(given)
