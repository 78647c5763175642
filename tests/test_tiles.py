"""Draws that are made ahead are those that each tile would have drawn alone."""

import numpy as np
import pandas as pd
import pytest

import resample_engine as rs
import resample_plugins as rp
from resample_engine import tiles


def test_large_tiles_are_drawn_together_and_never_past_the_last():
    asked = []

    def draw(first, end):
        asked.append((first, end))
        return np.arange(first, end)[:, None].repeat(tiles.TILE_NUMBERS, axis=1)

    drawn = tiles.DrawnAhead(draw, 25)
    for first, end in [*tiles.spans(0, 25, 2), (3, 4)]:
        assert drawn(first, end)[:, -1].tolist() == [*range(first, end)]
    assert asked == [(0, 2), (2, 18), (18, 25), (3, 11)]


@pytest.mark.parametrize("statistic", [rp.correlation("x", "y"), rp.durbin_watson("y ~ x")])
def test_drawing_ahead_changes_no_replicate(rng, monkeypatch, statistic):
    frame = pd.DataFrame(rng.normal(size=(70_000, 2)), columns=["x", "y"])
    options = {"n_resamples": 30, "seed": 1, "workers": 1}
    ahead = rs.permutation_test(frame, statistic, **options).null_distribution
    monkeypatch.setattr(tiles, "AHEAD_NUMBERS", 0)
    alone = rs.permutation_test(frame, statistic, **options).null_distribution
    np.testing.assert_array_equal(ahead, alone)
