"""The benchmarks still run, and their check of both sides' answers can fail."""

import importlib
from dataclasses import replace

import pytest

from benchmarks import sweep
from benchmarks.__main__ import PARTS


@pytest.mark.parametrize("part", sorted(PARTS.keys() - {"all"}))
def test_each_part_can_be_started(part):
    assert callable(importlib.import_module(f"benchmarks.{part}").main)


def test_the_sweep_tells_a_peer_that_agrees_from_one_that_does_not():
    (case,) = sweep.chosen("bootstrap mean, n = 40", 1.0)
    job, peer = case.make()
    ours, theirs = sweep.comparable(job), peer.call(999).confidence_interval
    assert peer.agrees(ours, theirs, 999)
    assert not peer.agrees(replace(ours, low=ours.low + 0.5, high=ours.high + 0.5), theirs, 999)
