"""Each scheme against a closed form. With 20,000 replicates a standard error is good to 0.5%."""

import itertools

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import signal, stats

import resample_engine as rs
import resample_plugins as rp
from resample_engine.draws.series import block_length
from resample_engine.draws.units import Units

N = 40
Y = np.random.default_rng(3).exponential(size=N).cumsum() % 5
D = Y - Y.mean()


def error(data, statistic="mean", **options):
    return rs.bootstrap(data, statistic, n_resamples=20_000, seed=1, **options).standard_error


def stationary_variance(length):
    """Politis and Romano (1994), lemma 1."""
    lags, stay = np.arange(1, N), 1 - 1 / length
    weights = (1 - lags / N) * stay**lags + lags / N * stay ** (N - lags)
    return (D @ D + 2 * weights @ [D[:-k] @ D[k:] for k in lags]) / N**2


def block_variance(values, length):
    return np.convolve(values, np.ones(length) / length, "valid").var() * length / N


@pytest.mark.parametrize(
    ("scheme", "variance"),
    [
        ("iid", Y.var() / N),
        ("bayesian", Y.var() / (N + 1)),
        ("poisson", Y.var() * (stats.poisson(N).pmf(np.arange(1, 200)) / np.arange(1, 200)).sum()),
        ("residual", Y.var(ddof=1) / N),
        *((rs.Wild(kind), Y.var(ddof=1) / N) for kind in ("rademacher", "mammen", "webb")),
        (rs.Subsample(8), Y.var(ddof=1) / N),
        (rs.Subsample(30), Y.var(ddof=1) / N),
        (rs.Blocks(5, "moving"), block_variance(Y, 5)),
        (rs.Blocks(5, "circular"), block_variance(np.r_[Y, Y[:4]], 5)),
        (rs.Blocks(4.5), stationary_variance(4.5)),
    ],
    ids=str,
)
def test_the_variance_of_a_mean(scheme, variance):
    assert error(Y, scheme=scheme) == pytest.approx(variance**0.5, rel=0.02)


def test_strata_leave_out_the_variance_between_them():
    within = sum(part.var(ddof=1) * len(part) for part in (Y[Y > 2], Y[Y <= 2]))
    assert error(Y, strata=Y > 2) == pytest.approx(within**0.5 / N, rel=0.02)


def test_clusters_are_drawn_whole():
    means = Y.reshape(10, 4).mean(axis=1)
    assert error(Y, groups=np.arange(N) // 4) == pytest.approx(means.std() / 10**0.5, rel=0.02)


def test_samples_are_drawn_apart_unless_paired():
    a, b = Y, Y + D[::-1] / 3
    for paired, variance in (False, a.var() + b.var()), (True, (a - b).var()):
        found = error((a, b), "mean_difference", paired=paired)
        assert found == pytest.approx((variance / N) ** 0.5, rel=0.02)


def test_a_subsample_is_rescaled_in_its_errors_but_not_in_its_distribution():
    result = rs.bootstrap(Y, "mean", scheme=rs.Subsample(8), seed=1)
    assert result.distribution.std() == pytest.approx(2 * result.standard_error, rel=1e-3)
    assert len(set(result.resample(0))) == 8


def test_the_wild_bootstrap_gives_hc2_and_the_residual_one_the_classical_errors(rng):
    x = rng.uniform(size=N)
    frame = pd.DataFrame({"x": x, "y": x**2 * rng.normal(size=N)})
    fit = sm.OLS(frame["y"], sm.add_constant(x)).fit()
    assert_allclose(error(frame, rp.ols("y ~ x"), scheme="wild"), fit.HC2_se, 0.02)
    assert_allclose(error(frame, rp.ols("y ~ x"), scheme="residual"), fit.bse, 0.03)


@pytest.mark.parametrize(
    ("kind", "values", "skew"), [("rademacher", 2, 0), ("mammen", 2, 1), ("webb", 6, 0)]
)
def test_wild_weights_have_their_moments(kind, values, skew):
    weights = rs.Wild(kind).multipliers(1, Units.of(500))(0, 500)
    assert len(np.unique(weights)) == values
    assert_allclose([(weights**p).mean() for p in (1, 2, 3)], [0, 1, skew], atol=0.015)


@pytest.mark.parametrize("q", [0, 0.3, 0.5, 1])
def test_the_shortcut_for_quantiles_has_the_law_of_all_resamples(q):
    data = np.array([1.0, 10, 100, 1000])
    every = np.quantile(list(itertools.product(data, repeat=4)), q, axis=1)
    values, ways = np.unique(every.round(6), return_counts=True)
    drawn = rs.bootstrap(data, rp.quantile(q=q), n_resamples=20_000, seed=1).distribution
    counts = (drawn.round(6)[:, None] == values).sum(axis=0)
    assert stats.chisquare(counts, ways / 256 * 20_000).pvalue > 1e-4


def test_resamples_behind_the_shortcut_are_uniform():
    result = rs.bootstrap([0, 1, 2], "median", n_resamples=1500, seed=1)
    codes = [int(result.resample(i) @ [9, 3, 1]) for i in range(1500)]
    assert stats.chisquare(np.bincount(codes, minlength=27)).pvalue > 1e-4


@pytest.mark.parametrize(("kind", "constant"), [("stationary", 1), ("circular", 1.5)])
def test_the_block_length_approaches_the_best_for_an_autoregression(kind, constant, rng):
    n, rho = 50_000, 0.6
    series = signal.lfilter([1], [1, -rho], rng.normal(size=n))
    best = (constant * (2 * rho / (1 - rho**2)) ** 2 * n) ** (1 / 3)
    assert block_length([series], kind) == pytest.approx(best, rel=0.2)
    assert block_length([1e-200 * series], kind) == pytest.approx(block_length([series], kind))
    assert block_length([np.ones(50)], kind) == 1


def test_an_estimated_block_length_is_noted():
    result = rs.bootstrap(Y, "mean", scheme=rs.Blocks(), n_resamples=999)
    assert any("block length" in note for note in result.notes)


@pytest.mark.parametrize(
    ("options", "method", "of_median"),
    [
        ({}, "expanded", "order statistics"),
        ({"groups": np.arange(N) // 4}, "expanded", "expanded"),
        ({"scheme": "wild"}, "studentized", "percentile"),
        ({"scheme": rs.Blocks(3)}, "series", "series"),
        *(({"scheme": s}, "percentile", "percentile") for s in ("bayesian", "residual")),
    ],
)
def test_the_default_interval_suits_the_scheme(options, method, of_median):
    assert rs.bootstrap(Y, "mean", seed=1, **options).confidence_interval().method == method
    assert rs.bootstrap(Y, "median", seed=1, **options).confidence_interval().method == of_median


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: "wlid", "Did you mean 'wild'"),
        (lambda: rs.Wild("normal"), "rademacher"),
        (lambda: rs.Blocks(0.5), "at least 1"),
        (lambda: rs.Blocks(2.5, "moving"), "whole number"),
        (lambda: rs.Blocks(kind="tapered"), "stationary"),
        (lambda: rs.Blocks(N), "40 rows"),
        (lambda: rs.Subsample(0.5), "whole number"),
        (lambda: rs.Subsample(N), "below the 40"),
        (lambda: rs.Parametric(3), "function"),
    ],
)
def test_a_scheme_that_cannot_work_is_refused(make, words):
    with pytest.raises(rs.InputError, match=words):
        rs.bootstrap(Y, "mean", scheme=make())


TABLE = pd.DataFrame({"y": Y, "x": np.sqrt(np.arange(N)), "g": np.arange(N) % 2})
TABLE["team"] = np.arange(N) // 5


@pytest.mark.parametrize(
    ("statistic", "unsuited", "suited"),
    [
        (rp.t_stat("y ~ g"), rs.Subsample(10), "iid"),
        (rp.aic("y ~ x"), rs.Subsample(10), "residual"),
        (rp.mann_whitney("y ~ g"), "poisson", "iid"),
        (rp.difference(rp.t_stat("y"), by="g"), rs.Subsample(10), "iid"),
        (rp.durbin_watson("y ~ x"), "iid", rs.Blocks(5)),
    ],
)
def test_a_scheme_that_changes_what_a_statistic_depends_on_gives_no_interval(
    statistic, unsuited, suited
):
    result = rs.bootstrap(TABLE, statistic, scheme=unsuited, n_resamples=199, seed=1)
    assert result.confidence_interval().method == "none"
    assert any("changes that" in note for note in result.notes)
    result = rs.bootstrap(TABLE, statistic, scheme=suited, n_resamples=199, seed=1)
    assert np.isfinite([*result.confidence_interval()]).all()


def test_subsamples_of_a_total_are_noted():
    result = rs.bootstrap(Y, np.sum, scheme=rs.Subsample(8), n_resamples=199, seed=1)
    assert any("misses the estimate" in note for note in result.notes)


@pytest.mark.parametrize("scheme", ["wild", "bayesian"])
@pytest.mark.parametrize(
    ("formula", "groups", "kept"),
    [
        ("y ~ x + C(team)", "team", ["x"]),
        ("y ~ x + I(team == 3)", "team", ["Intercept", "x"]),
        ("y ~ x + I(x == 0)", None, ["Intercept", "x"]),
    ],
)
def test_a_coefficient_that_rests_on_one_row_or_group_has_no_interval(
    formula, groups, kept, scheme, tmp_path
):
    options = {"scheme": scheme, "groups": groups, "n_resamples": 199, "seed": 1}
    rs.bootstrap(TABLE, rp.ols(formula), **options).save(tmp_path / "result")
    result = rs.open_result(tmp_path / "result")
    assert result.confidence_interval().low.dropna().index.tolist() == kept
    assert any("fitted exactly" in note for note in result.notes)


def test_very_few_groups_are_noted():
    notes = rs.bootstrap(TABLE, rp.mean("y"), groups="g", n_resamples=199, seed=1).notes
    assert any("Too few rows or groups" in note for note in notes)
