"""Standard errors of stratified samples, against the textbook's formulas."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import resample_engine as rs
import resample_plugins as rp
from resample_engine.data import source

ONE = {"seed": 1, "workers": 1}


def sample(sizes, rows=1):
    """Strata `h` of these numbers of clusters `c`, in no order."""
    rng = np.random.default_rng(7)
    strata = np.arange(len(sizes)).repeat(sizes)
    d = pd.DataFrame({"h": strata.repeat(rows), "c": np.arange(len(strata)).repeat(rows)})
    d["x"] = 3 + rng.random(len(d))
    d["y"] = 3.0 * d.h + rng.normal(size=len(strata))[d.c] + rng.normal(size=len(d))
    return d.sample(frac=1, random_state=1, ignore_index=True)


def textbook_error(d):
    """The standard error of the mean of y, by linearisation."""
    totals = ((d.y - d.y.mean()) / len(d)).groupby([d.h, d.c]).sum().groupby("h")
    return np.sqrt((totals.size() * totals.var()).sum())


def plain_mean(d):
    return d.y.mean()


MEANS = {
    "moments": rp.mean("y"),
    "linear": rp.ols("y ~ 1"),
    "weighted": rs.Weighted(lambda d, w: np.average(d.y, weights=w), columns=["y"]),
    "samples": rp.trimmed_mean("y", trim=0),
    "function": plain_mean,
}


@pytest.mark.parametrize("rows", [1, 3])
@pytest.mark.parametrize("form", MEANS)
def test_the_jackknife_is_exact_for_a_stratified_mean(form, rows):
    d = sample([2, 3, 10, 2], rows)
    result = rs.jackknife(d, MEANS[form], strata="h", groups="c" if rows > 1 else None, **ONE)
    assert_allclose(result.standard_error, textbook_error(d))
    assert_allclose(result.bias, 0, atol=1e-10)
    for i in 0, 5, 16:
        rebuilt = result.resample(i)
        table, weights = rebuilt if isinstance(rebuilt, tuple) else (rebuilt, None)
        assert_allclose(result.distribution[i], np.average(table.y, weights=weights))


def test_a_function_that_weights_its_own_strata_is_not_corrected_twice():
    d = sample([2, 3, 4])
    result = rs.jackknife(d, lambda t: t.groupby("h").y.mean().mean(), strata="h", **ONE)
    assert result.standard_error == pytest.approx(np.hypot.reduce(d.groupby("h").y.sem()) / 3)


def test_a_function_and_its_plugin_agree_in_strata_of_two():
    d = sample([2] * 6, 2)
    plugin, function = (
        rs.jackknife(d, statistic, strata="h", groups="c", **ONE)
        for statistic in (rp.ratio("y", "x"), lambda t: t.y.sum() / t.x.sum())
    )
    assert function.standard_error == pytest.approx(plugin.standard_error, rel=1e-3)
    assert function.bias == pytest.approx(plugin.bias)


@pytest.mark.parametrize("size", [2, 3, 10])
@pytest.mark.parametrize(
    ("scheme", "rows"),
    [(scheme, rows) for scheme in ("iid", "poisson", "bayesian", "half") for rows in (1, 3)]
    + [("residual", 1)],
)
def test_every_scheme_gives_the_error_of_a_stratified_mean(scheme, rows, size):
    d = sample([size] * 20, rows)
    scheme = rs.Subsample(10 * size) if scheme == "half" else scheme
    groups = "c" if rows > 1 else None
    result = rs.bootstrap(d, rp.mean("y"), scheme=scheme, strata="h", groups=groups, **ONE)
    assert result.standard_error == pytest.approx(textbook_error(d), rel=0.03)
    rebuilt = result.resample(21)
    table, weights = rebuilt if isinstance(rebuilt, tuple) else (rebuilt, None)
    assert result.distribution[21] == pytest.approx(np.average(table.y, weights=weights))


@pytest.mark.parametrize("form", MEANS)
def test_every_form_sees_the_same_bootknife_resamples(form):
    d = sample([2, 3, 300, 7])
    wide = rp.mean([f"y{j}" for j in range(20)])
    found = rs.bootstrap(d, MEANS[form], strata="h", n_resamples=40, **ONE)
    copies = d.assign(**dict.fromkeys(wide.columns, d.y))
    expected = rs.bootstrap(copies, wide, strata="h", n_resamples=40, **ONE)
    assert_allclose(found.replicates[:, 0], expected.replicates[:, 0])
    assert found.resample(3).h.tolist() == d.h.tolist()


def test_residuals_are_not_corrected_twice_where_the_model_has_the_strata():
    d = sample([2] * 30)
    model = rp.ols("y ~ x + C(h)")
    x, y = (d[column] - d.groupby("h")[column].transform("mean") for column in "xy")
    residuals = y - x * (x @ y) / (x @ x)
    variances = residuals**2 / (0.5 - x**2 / (x @ x))
    found = rs.bootstrap(d, model, scheme="residual", strata="h", **ONE).standard_error["x"]
    assert found == pytest.approx(np.sqrt(x**2 @ variances) / (x @ x), rel=0.03)


@pytest.mark.parametrize(
    ("sizes", "collapsed"), [([3, 1, 1, 4, 1], [0, 1, 1, 3, 1]), ([3, 2, 1, 4], [0, 1, 1, 3])]
)
@pytest.mark.parametrize("call", [rs.jackknife, rs.bootstrap])
def test_strata_of_one_unit_are_collapsed(call, sizes, collapsed):
    d = sample(sizes, 2)
    result = call(d, rp.mean("y"), strata="h", groups="c", **ONE)
    expected = textbook_error(d.assign(h=np.take(collapsed, d.h)))
    assert result.standard_error == pytest.approx(expected, rel=0.03)
    assert "merged" in " ".join(result.notes)


def test_strata_are_collapsed_only_within_a_compared_sample():
    d = sample([2, 2, 2, 6]).sort_values("c").assign(g=["a", "b"] * 6)
    result = rs.jackknife(d, rp.mean_difference("y ~ g"), strata="h", **ONE)
    arms = [textbook_error(arm.assign(h=arm.h == 3)) for _, arm in d.groupby("g")]
    assert result.standard_error == pytest.approx(np.hypot(*arms))


@pytest.mark.parametrize("options", [{}, {"strata": "h"}, {"strata": "h", "groups": "c"}], ids=str)
def test_an_outlier_counts_in_bca_wherever_the_data_are(tmp_path, monkeypatch, options):
    d = sample([2, 3, 1, 40, 60], 2)
    d.loc[150, "x"] = 999_999
    for part, rows in enumerate([d[:100], d[100:]]):
        rows.to_parquet(tmp_path / f"{part}.parquet")

    def ends(data):
        result = rs.bootstrap(data, rp.ols("y ~ x"), n_resamples=499, **options, **ONE)
        return [*result.confidence_interval(method="bca"), *result.confidence_interval()]

    expected = ends(d)
    assert_allclose(ends(tmp_path), expected, 1e-5)
    monkeypatch.setattr(source, "HELD_NUMBERS", 10)
    assert_allclose(ends(d), expected, 1e-5)


def test_a_ratio_of_independent_samples_of_any_sizes(rng):
    a, b = rng.normal(5, 1, 300), rng.normal(4, 2, 500)
    result = rs.bootstrap((a, b), rp.ratio(), paired=False, **ONE)
    ratio = a.mean() / b.mean()
    error = ratio * np.sqrt(sum(x.var(ddof=1) / len(x) / x.mean() ** 2 for x in (a, b)))
    assert result.estimate == pytest.approx(ratio)
    assert result.standard_error == pytest.approx(error, rel=0.03)
    low, high = result.confidence_interval(method="studentized")
    assert high - low == pytest.approx(2 * 1.96 * error, rel=0.05)


def test_an_empty_poisson_resample_of_clusters_is_rebuilt():
    d = sample([3], 2)
    result = rs.bootstrap(d, plain_mean, scheme="poisson", groups="c", n_resamples=99, **ONE)
    assert result.resample(int(np.isnan(result.distribution).argmax())).empty
