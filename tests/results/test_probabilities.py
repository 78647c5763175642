"""How a p-value is printed."""

import pytest

from resample_engine.results.table import probability


@pytest.mark.parametrize(
    ("value", "error", "shown"),
    [
        (7.6e-7, 1.2e-8, "7.6e-07 ±1e-08"),
        (7.34e-7, 9e-9, "7.34e-07 ±9e-09"),
        (7.34e-7, 0, "7.3e-07"),
        (0.0312, 0.0017, "0.0312 ±0.0017"),
    ],
)
def test_the_notation_goes_by_the_size_of_the_value_and_not_of_its_error(value, error, shown):
    assert probability(value, error) == shown
