"""Random expressions, traced, against their real calls: with outliers, clusters and weights."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import resample_engine as rs
from resample_engine.data.table import Draw
from resample_engine.methods.evaluate import bound

from .comparing import called, check_replicates

GRAMMAR = {
    "plain": ["d.x", "d.y", "d.k", "({plain} * {plain})", "np.log1p(abs({plain}))", "({mask} * 1)"],
    "mask": ["(d.k > 1)", "(d.g == 'a')", "(d.x < 1.5)", "({mask} | (d.k == 0))"],
    "rows": [
        "{plain}",
        "({rows} - {number})",
        "({rows} / {number})",
        "({rows} + {rows})",
        "({rows} * {plain})",
        "({rows} - {number}) ** 2",
        "(d.y - d.y.mean()) ** 3",
        "({rows}).where({mask}, {number})",
    ],
    "number": [
        "({plain}).mean()",
        "d.x.size",
        "({rows}).mean()",
        "({rows}).std()",
        "({rows})[{mask}].sum()",
        "({rows}).cov({plain})",
        "np.average({rows}, weights=d.k + 1)",
        "({plain}).quantile(0.7)",
        "({plain}).groupby(d.g).mean().max()",
        "np.polyfit(d.x, d.y, 1)[0]",
        "({number} - {number})",
        "({number} / {number})",
        "np.sqrt(abs({number}))",
    ],
}


def expression(rng, kind, depth):
    """Beyond the depth, only the first rules of each kind are used, which soon end."""
    rules = GRAMMAR[kind] if depth > 0 else GRAMMAR[kind][: 1 if kind == "rows" else 2]
    first, *rest = str(rng.choice(rules)).split("{")
    parts = (part.split("}") for part in rest)
    return first + "".join(expression(rng, inner, depth - 1) + text for inner, text in parts)


def case(seed, outlier):
    rng, n = np.random.default_rng(seed), 40
    table = pd.DataFrame(
        {
            "x": rng.lognormal(size=n),
            "y": rng.normal(5, 2, n),
            "k": rng.poisson(2, n),
            "g": rng.choice(["a", "b"], n),
            "cluster": rng.integers(0, 15, n),
        }
    )
    if outlier:
        table.loc[0, "y"] = rng.choice([-1, 1]) * 10.0 ** rng.integers(3, 12)
    text = f"({expression(rng, 'rows', 3)}).mean() / d.x.mean() + {expression(rng, 'number', 3)}"
    print(text)
    return table, eval(f"lambda d: {text}")


SEEDS = range(30)


@pytest.mark.parametrize("seed", SEEDS)
def test_replicates_are_those_of_real_calls(seed):
    table, function = case(seed, outlier=seed % 2)
    groups = "cluster" if seed % 3 == 0 else None
    check_replicates(table, function, count=10, groups=groups, method="percentile")


@pytest.mark.parametrize("seed", SEEDS[:12])
def test_weights_mean_the_same_as_repeats(seed):
    table, function = case(seed, outlier=seed % 2)
    counts = np.random.default_rng(seed).poisson(1.5, len(table))
    estimator = bound(table, rs.trace(function), None)
    repeated = table.loc[table.index.repeat(counts)].reset_index(drop=True)
    weighted = estimator.evaluate(Draw(weights=1.0 * counts))
    assert_allclose(weighted, called(function, repeated), rtol=1e-7)
    result = rs.bootstrap(table, rs.trace(function), scheme="bayesian", n_resamples=3, seed=1)
    reference = estimator.evaluate(Draw(weights=result.resample(2)[1]))
    assert_allclose(result.distribution[2], reference, rtol=1e-7)
