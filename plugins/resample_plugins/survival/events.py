"""The column that tells events from censored times."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

import resample_engine as rs

from ..common.inputs import matrix_of


def events_of(data: Any, event: Hashable) -> np.ndarray:
    """1 for each event and 0 for each censored time. With no column, no time is censored."""
    values = np.ones(len(data)) if event is None else matrix_of(data, [event])[:, 0]
    if count := np.count_nonzero((values != 0) & (values != 1)):
        raise rs.InputError(
            f"event={event!r} must be 1 or true for an event, and 0 or false for a censored time, "
            f"but {count:,} of its values are neither. Recode it."
        )
    return values
