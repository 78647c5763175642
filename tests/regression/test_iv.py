"""Two-stage least squares, against its closed form, linearmodels and pyfixest."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import resample_engine as rs
import resample_plugins as rp
from resample_engine.estimators.projected import ProjectedEstimator
from tests.regression.panels import panel

DATA = panel()
MODEL = rp.iv("y ~ x + w", instruments="z + z2 + w")
WITHIN = rp.iv("y ~ x + w | unit + year", instruments="z + z2 + w")


def two_stage(data, absorbed, weights=None):
    root = np.sqrt(np.asarray(data[weights])) if weights else np.ones(len(data))
    both = [pd.get_dummies(data[name]) for name in absorbed] or [np.ones(len(data))]
    x, z = (
        np.column_stack([data[c], *both]) * root[:, None] for c in (["x", "w"], ["z", "z2", "w"])
    )
    return np.linalg.lstsq(z @ np.linalg.lstsq(z, x)[0], data.y * root, 1e-10)[0][:2]


def test_estimates_and_classical_pvalues_agree_with_linearmodels():
    test = rs.bootstrap_test(DATA, MODEL, n_resamples=9, seed=1)
    wanted = {"Intercept": 3.738085087506626, "x": 0.4849318588482538, "w": -1.0938675176664454}
    assert rs.evaluate(DATA, MODEL).to_dict() == pytest.approx(wanted)
    assert test.classical_pvalue.tolist() == pytest.approx([0.0200558904328, 3.0075868718e-06])


@pytest.mark.parametrize(
    ("model", "slope", "error"),
    [(MODEL, 0.484931859, 0.229802948), (WITHIN, 0.535022460, 0.103031444)],
)
def test_cluster_errors_agree_with_pyfixest(model, slope, error):
    test = rs.bootstrap_test(DATA, model, groups="state", scheme="iid", n_resamples=9, seed=1)
    assert test.statistic["x"] == pytest.approx(slope / error, rel=1e-7)


@pytest.mark.parametrize(
    "options", [{}, {"groups": "state"}, {"scheme": "wild"}, {"scheme": "wild", "groups": "state"}]
)
@pytest.mark.parametrize("absorbed", [[], ["unit", "year"]])
@pytest.mark.parametrize("weights", [None, "weight"])
def test_each_replicate_is_a_refit_of_its_resample(options, absorbed, weights):
    formula = "y ~ x + w" + " | unit + year" * bool(absorbed)
    model = rp.iv(formula, instruments="z + z2 + w", weights=weights, terms=["x", "w"])
    result = rs.bootstrap(DATA, model, n_resamples=40, seed=1, **options)
    assert result.route != "rows"
    for i in (0, 39):
        wanted = two_stage(result.resample(i), absorbed, weights)
        np.testing.assert_allclose(result.replicates[i], wanted, rtol=1e-7)


@pytest.mark.parametrize("model", [MODEL, WITHIN])
def test_the_jackknife_leaves_out_each_row(model):
    result = rs.jackknife(DATA, model)
    for i in (0, 200):
        np.testing.assert_allclose(
            result.replicates[i], rs.evaluate(DATA.drop(i), model), rtol=1e-8
        )


@pytest.mark.parametrize("model", [MODEL, WITHIN, rp.ols("y ~ x + w | unit + year")])
def test_a_cluster_replicate_has_the_error_of_its_refit(model):
    data = panel(kept=1)
    test = rs.bootstrap_test(data, model, groups="state", scheme="iid", n_resamples=9, seed=1)
    drawn = rs.bootstrap(data, model, groups="state", n_resamples=9, seed=1).resample(2)
    copy = np.arange(len(drawn)) // 40
    rows = drawn.assign(state=copy, unit=drawn.unit + 100 * copy)
    again = rs.bootstrap_test(rows, model, groups="state", scheme="iid", n_resamples=1, seed=1)
    errors = again.estimate / again.statistic
    np.testing.assert_allclose(test.replicates[2], (again.estimate - test.estimate) / errors)


@pytest.mark.parametrize("groups", [None, "state"])
@pytest.mark.parametrize("effects", ["", " | unit + year", " | unit + shop"])
def test_errors_under_weights_are_those_of_the_reference_computation(effects, groups, monkeypatch):
    data = panel(units=200, kept=1).assign(shop=lambda d: d.index * 7 % 201)
    model = rp.iv("y ~ x + w" + effects, "z + z2 + w", weights="weight")
    options = {"groups": groups, "scheme": "bayesian", "n_resamples": 3, "seed": 1}
    fast = rs.bootstrap_test(data, model, **options)
    monkeypatch.setattr(ProjectedEstimator, "stages", None)
    plain = rs.bootstrap_test(data, model, **options)
    assert fast.route != "rows" == plain.route
    np.testing.assert_allclose(fast.replicates, plain.replicates, rtol=1e-7)


def test_one_instrument_is_tested_by_the_reduced_form():
    options = {"groups": "state", "n_resamples": 199, "seed": 1}
    test = rs.bootstrap_test(DATA, rp.iv("y ~ x + w | unit", "z + w", terms=["x"]), **options)
    reduced = rs.bootstrap_test(DATA, rp.ols("y ~ z + w | unit", terms=["z"]), **options)
    assert test.statistic["x"] == pytest.approx(reduced.statistic["z"])
    np.testing.assert_allclose(test.replicates, reduced.replicates)


def simulated(rng, strength, instruments, clusters, slope=0.0, n=240):
    group = np.arange(n) % (clusters or n)
    z, u, v = (
        rng.normal(size=(n, m))[group] + rng.normal(size=(n, m)) for m in (instruments, 1, 1)
    )
    data = pd.DataFrame(z).add_prefix("z").assign(g=group)
    data["x"] = strength * z.sum(axis=1) + 0.9 * u[:, 0] + 0.4 * v[:, 0]
    data["y"] = slope * data.x + u[:, 0]
    return data, rp.iv("y ~ x", " + ".join(data.columns[:instruments]))


@pytest.mark.parametrize(("instruments", "clusters"), [(1, 12), (4, None), (4, 30)])
def test_a_test_holds_its_size_with_weak_instruments(rng, instruments, clusters):
    def pvalue(seed):
        data, model = simulated(rng, 0.02, instruments, clusters)
        options = {"groups": clusters and "g", "n_resamples": 99, "seed": seed}
        return rs.bootstrap_test(data, model, **options).pvalue["x"]

    assert 0.05 < np.mean([pvalue(seed) <= 0.1 for seed in range(300)]) < 0.155


def test_a_bootstrap_says_when_instruments_are_weak(rng):
    data, model = simulated(rng, 0.03, 1, None)
    f = smf.ols("x ~ z0", data).fit(cov_type="HC0").tvalues["z0"] ** 2
    assert f"F of {f:.2g}," in " ".join(rs.bootstrap(data, model, n_resamples=99, seed=1).notes)
    assert "weak" not in " ".join(rs.bootstrap(DATA, WITHIN, n_resamples=99, seed=1).notes)


def test_a_test_keeps_its_power_far_from_the_null(rng):
    # At this slope, the score test's own first stage vanishes.
    for seed in range(20):
        data, model = simulated(rng, 0.5, 2, None, slope=-1 / 0.9)
        assert rs.bootstrap_test(data, model, n_resamples=199, seed=seed).pvalue["x"] <= 0.02


def test_a_term_is_nan_where_its_instrument_is_not_drawn():
    data = DATA.assign(rare=(DATA.index == 5).astype(float))
    result = rs.bootstrap(data, rp.iv("y ~ x", "rare"), n_resamples=30, seed=1)
    lacking = [not result.resample(i).rare.any() for i in range(30)]
    assert any(lacking) and np.isnan(result.replicates[:, 1]).tolist() == lacking


def test_regressors_whose_first_stages_are_collinear():
    data = DATA.assign(rest=DATA.z2 - DATA.x)  # as experience is age less schooling
    result = rs.bootstrap(data, rp.iv("y ~ x + rest", "z + z2"), n_resamples=9, seed=1)
    rows = result.resample(4)
    x, z = (np.column_stack([np.ones(len(rows)), rows[c]]) for c in (["x", "rest"], ["z", "z2"]))
    np.testing.assert_allclose(result.replicates[4], np.linalg.solve(z.T @ x, z.T @ rows.y))


@pytest.mark.parametrize(
    ("formula", "instruments", "message"),
    [
        ("y ~ x + w", "z", "repeat the exogenous"),
        ("y ~ x", "x ~ z", "right side"),
        ("y ~ x", "z | unit", "right side"),
        ("y ~ .", "z", "gives only 2 columns"),
        ("y ~ x", "z + y", "response"),
    ],
)
def test_bad_instruments_are_refused(formula, instruments, message):
    with pytest.raises(rs.InputError, match=message):
        rs.evaluate(DATA, rp.iv(formula, instruments))
