"""A test of a regression says so when few clusters bear on a coefficient."""

import numpy as np
import pandas as pd
from statsmodels.datasets import grunfeld

import resample_engine as rs
import resample_plugins as rp

FEW = {"n_resamples": 199, "seed": 1, "workers": 1}


def test_a_note_names_the_pvalues_that_come_from_the_interval(rng):
    state = np.arange(200) // 5
    data = pd.DataFrame({"y": rng.normal(size=200), "x": rng.normal(size=200), "state": state})
    model = rp.ols("y ~ treated + x")
    few = rs.bootstrap_test(data.assign(treated=1 * (state < 3)), model, groups="state", **FEW)
    assert [note for note in few.notes if "Too few groups bear on treated for" in note]
    many = rs.bootstrap_test(data.assign(treated=state % 2), model, groups="state", **FEW)
    assert not [note for note in many.notes if "groups" in note]


def test_a_note_says_when_one_cluster_dominates():
    data, model = grunfeld.load_pandas().data, rp.ols("invest ~ value + capital | firm + year")
    test = rs.bootstrap_test(data, model, groups="firm", **FEW)
    assert [note for note in test.notes if "most of the information on value, capital" in note]
    cautious = rs.bootstrap_test(data, model, groups="firm", alternative="interval", **FEW)
    low, high = rs.bootstrap(data, model, groups="firm", **FEW).confidence_interval()
    assert ((cautious.pvalue > 0.05) == ((low < 0) & (high > 0))).all()
