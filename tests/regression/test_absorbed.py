"""Absorbed effects, against the regression with dummies and against pyfixest."""

import itertools
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import resample_engine as rs
import resample_plugins as rp
from tests.regression.panels import panel

DATA = panel()
SMALL = panel(units=18, years=5, states=6)


def dummies(effects, terms="x + w"):
    return f"y ~ {terms} + " + " + ".join(f"C({name})" for name in effects.split(" + "))


def refit(data, effects, weights=None):
    columns = [pd.get_dummies(data[name]) for name in effects.split(" + ")]
    x, root = np.column_stack([data.x, data.w, *columns]), np.ones(len(data))
    root = root if weights is None else np.sqrt(np.asarray(weights))
    return np.linalg.lstsq(x * root[:, None], data.y * root)[0][:2]


# From pyfixest 0.60 with its defaults: x, its CRV1 and iid errors, and the residual df.
@pytest.mark.parametrize(
    ("effects", "groups", "weights", "slope", "clustered", "classical", "df"),
    [
        ("unit + year", "state", None, 1.041770373, 0.045795508, 0.058069725, 316),
        ("unit + year", "unit", "weight", 1.001546941, 0.056944577, 0.057278426, 316),
        ("unit + shop", "state", None, 0.778788617, 0.135013669, 0.154713949, 210),
        ("year", "state", None, 1.831688497, 0.079508058, 0.071485617, 375),
        ("unit + state^year", "state", None, 0.993649909, 0.039801507, 0.054957288, 228),
        ("unit + year + shop", "year", None, 0.964844077, 0.072476387, 0.074769096, 203),
    ],
)
def test_errors_agree_with_pyfixest(effects, groups, weights, slope, clustered, classical, df):
    model = rp.ols(f"y ~ x + w | {effects}", weights=weights)
    test = rs.bootstrap_test(DATA, model, groups=groups, n_resamples=9, seed=1)
    assert test.estimate["x"] == pytest.approx(slope, rel=1e-7)
    assert test.statistic["x"] == pytest.approx(slope / clustered, rel=1e-7)
    wanted = 2 * stats.t.sf(slope / classical, df)
    test = rs.bootstrap_test(DATA, model, n_resamples=9, seed=1)
    assert test.classical_pvalue["x"] == pytest.approx(wanted, rel=1e-4, abs=0)


def test_a_difference_in_differences_agrees_with_pyfixest_and_wildboottest():
    model = rp.ols("y ~ post + x + w | unit + year", terms=["post"])
    test = rs.bootstrap_test(DATA, model, groups="state", scheme=rs.Wild("rademacher"), seed=1)
    assert test.estimate["post"] == pytest.approx(0.045105244, rel=1e-7)
    assert test.statistic["post"] == pytest.approx(0.045105244 / 0.457151182, rel=1e-7)
    assert test.pvalue["post"] == pytest.approx(0.936, abs=0.02)


def test_the_inverted_interval_of_a_difference_in_differences_is_that_of_all_sign_patterns():
    others = pd.get_dummies(DATA[["x", "unit", "year"]], columns=["unit", "year"]).to_numpy(float)
    projection = others @ np.linalg.pinv(others)
    post, y = (column - projection @ column for column in DATA[["post", "y"]].to_numpy().T)
    signs = np.array(list(itertools.product((1, -1), repeat=12)))[:, DATA.state]

    def pvalue(null):
        new = signs * (y - null * post)
        new -= new @ projection
        slopes = new @ post / (post @ post)
        scores = (new - np.outer(slopes, post)) * post @ np.eye(12)[DATA.state]
        t = np.abs(slopes) / np.linalg.norm(scores, axis=1)
        return np.mean(t >= t[0] * (1 - 1e-9))

    model = rp.ols("y ~ post + x | unit + year", terms=["post"])
    test = rs.bootstrap_test(DATA, model, groups="state", scheme=rs.Wild("rademacher"), seed=1)
    low, high = (end["post"] for end in test.confidence_interval())
    assert test.pvalue["post"] == pytest.approx(pvalue(0))
    assert max(pvalue(low - 1e-3), pvalue(high + 1e-3)) <= 0.05
    assert min(pvalue(low + 1e-3), pvalue(high - 1e-3)) > 0.05


@pytest.mark.parametrize(
    ("effects", "options", "route"),
    [
        ("unit", {}, "weights"),
        ("unit + year + shop", {}, "weights"),
        ("unit + year", {"groups": "state"}, "weights"),
        ("unit + shop", {"groups": "state"}, "weights"),
        ("year", {"groups": "unit"}, "weights"),
        ("unit + year", {"scheme": "residual"}, "responses"),
        ("unit + year", {"scheme": "wild"}, "responses"),
        ("unit + year", {"scheme": "wild", "groups": "state"}, "responses"),
    ],
)
@pytest.mark.parametrize("weights", [None, "weight"])
def test_each_replicate_is_a_refit_of_its_resample(effects, options, route, weights):
    model = rp.ols(f"y ~ x + w | {effects}", weights=weights)
    result = rs.bootstrap(DATA, model, n_resamples=40, seed=1, **options)
    assert result.route == route
    for i in (0, 39):
        rows = result.resample(i)
        wanted = refit(rows, effects, weights and rows[weights])
        np.testing.assert_allclose(np.asarray(result.distribution)[i], wanted, rtol=1e-7)


@pytest.mark.parametrize(
    ("method", "options"),
    [
        (rs.bootstrap, {"scheme": "bayesian"}),
        (rs.bootstrap, {"scheme": "bayesian", "groups": "state"}),
        (rs.bootstrap, {"scheme": "wild"}),
        (rs.bootstrap_test, {}),
        (rs.bootstrap_test, {"scheme": "iid"}),
        (rs.bootstrap_test, {"scheme": "bayesian"}),
        (rs.permutation_test, {}),
        (rs.jackknife, {}),
        (rs.jackknife, {"groups": "state"}),
    ],
)
def test_replicates_are_those_of_the_regression_with_dummies(method, options):
    options = options if method is rs.jackknife else options | {"n_resamples": 20, "seed": 1}
    absorbed, plain = (
        method(SMALL, rp.ols(formula, terms=["x", "w"]), **options).replicates
        for formula in ("y ~ x + w | unit + year", dummies("unit + year"))
    )
    np.testing.assert_allclose(absorbed, plain, rtol=1e-6)


@pytest.mark.parametrize("effects", ["unit + year", "unit + shop", "state"])
def test_a_wild_cluster_replicate_has_the_t_of_its_refit(effects):
    model = rp.ols(f"y ~ x + w | {effects}", weights="weight", terms=["w"])
    test = rs.bootstrap_test(DATA, model, groups="state", n_resamples=9, seed=1)
    rows = DATA.assign(y=test.resample(3).y.to_numpy())
    again = rs.bootstrap_test(rows, model, groups="state", n_resamples=1, seed=1)
    assert test.replicates[3, 0] == pytest.approx(again.statistic["w"], rel=1e-7)


def test_absorbed_terms_are_nan_and_the_others_stand():
    data = DATA.assign(age=0.1 * DATA.year + 0.7 * DATA.unit, twin=DATA.z + 1e5 * DATA.state)
    result = rs.bootstrap(
        data, rp.ols("y ~ x + age + z + twin + w | unit + year"), seed=1, n_resamples=20
    )
    wanted = smf.ols(dummies("unit + year", "x + z + w"), data).fit().params
    assert result.estimate[["age", "z", "twin"]].isna().all()
    np.testing.assert_allclose(result.estimate[["x", "w"]], wanted[["x", "w"]])
    assert np.isfinite(result.replicates[:, [0, 4]]).all()
    assert "age" in " ".join(result.notes)


def test_a_term_is_nan_where_its_only_treated_cluster_is_not_drawn():
    data = DATA.assign(post=((DATA.state == 3) & (DATA.year > 3)).astype(float))
    model = rp.ols("y ~ post + x | unit + year")
    result = rs.bootstrap(data, model, groups="state", n_resamples=30, seed=1)
    lacking = [not result.resample(i).post.any() for i in range(30)]
    assert np.isnan(result.replicates[:, 0]).tolist() == lacking
    assert np.isfinite(result.replicates[:, 1]).all()
    for scheme in "iid", "wild":
        result = rs.bootstrap(data, model, groups="state", scheme=scheme, n_resamples=999, seed=1)
        low, _ = result.confidence_interval()
        assert np.isnan(low["post"]) and np.isfinite(low["x"])


def test_drawing_rows_of_a_short_panel_points_to_groups():
    short, model = panel(years=2, kept=1), rp.ols("y ~ x | unit")
    for data, options in itertools.product((short, panel(6, 60)), ({}, {"groups": "unit"})):
        notes = rs.bootstrap(data, model, n_resamples=99, seed=1, **options).notes
        assert any("short" in note and "groups=" in note for note in notes) == (
            data is short and not options
        )


def test_memory_grows_with_the_rows_and_not_with_the_levels(rng):
    n = 200_000
    data = pd.DataFrame(
        {"a": np.arange(n) // 2, "b": rng.integers(5000, size=n), "x": rng.normal(size=n)}
    )
    data["y"] = 2 * data.x + rng.normal(size=n)[data.a] + rng.normal(size=n)[data.b]
    tracemalloc.start()
    slope = rs.evaluate(data, rp.ols("y ~ x | a + b"))["x"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert slope == pytest.approx(2, rel=1e-9) and peak < 400 * n


def test_statistics_of_the_fit_count_the_effects():
    full, bare = (smf.ols(dummies("unit + year", terms), DATA).fit() for terms in ("x + w", "1"))
    formula = "y ~ x + w | unit + year"
    assert rs.evaluate(DATA, rp.f_stat(formula)) == pytest.approx(full.compare_f_test(bare)[0])
    assert rs.evaluate(DATA, rp.r_squared(formula)) == pytest.approx(1 - full.ssr / bare.ssr)
    assert rs.evaluate(DATA, rp.aic(formula)) == pytest.approx(full.aic)
    added = rp.f_stat(formula, reduced="y ~ x | unit + year")
    assert rs.evaluate(DATA, added) == pytest.approx(full.tvalues["w"] ** 2)


@pytest.mark.parametrize(
    "call",
    [
        lambda: rp.ridge("y ~ x | unit"),
        lambda: rp.t_stat("y ~ post | unit"),
        lambda: rp.ols("y ~ 1 | unit"),
        lambda: rp.ols("y ~ x |"),
        lambda: rp.ols("y ~ w | unit | x ~ z"),
        lambda: rp.prediction("y ~ x | unit"),
        lambda: rs.evaluate(DATA, rp.f_stat("y ~ x + w | unit", reduced="y ~ x")),
        lambda: rs.evaluate(DATA, rp.breusch_pagan("y ~ x | unit")),
        lambda: rs.cross_validate(DATA, rp.ols("y ~ x | unit")),
        lambda: rs.fit(DATA, rp.ols("y ~ x | unit")),
    ],
)
def test_what_cannot_absorb_effects_says_so(call):
    with pytest.raises(rs.InputError, match=r"absorb|bar"):
        call()
