"""The comparison of a traced function's replicates with real calls on the same resamples."""

import inspect
import warnings

import numpy as np
from numpy.testing import assert_allclose

import resample_engine as rs


def called(function, data):
    """The values of a real call, as a flat array."""
    options = {"axis": -1} if "axis" in inspect.signature(function).parameters else {}
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        output = function(*data if isinstance(data, tuple) else [data], **options)
    return np.ravel(list(output.values()) if isinstance(output, dict) else output).astype(float)


def check_replicates(data, function, real=None, count=5, run=rs.bootstrap, **options):
    real = real or function
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        result = run(data, rs.trace(function), n_resamples=count, seed=1, **options)
    found = result.distribution if run is rs.bootstrap else result.null_distribution
    expected = np.array([called(real, result.resample(i)) for i in range(count)])
    assert_allclose(np.reshape(found, (count, -1)), expected, rtol=1e-8, atol=1e-13)
    return result
