"""Every replicate equals an independent computation on the resample that the result rebuilds."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import resample_engine as rs
import resample_plugins as rp
from tests.methods.audit_cases import (
    CASES,
    CLUSTER,
    FRAME,
    LABELLINGS,
    MEANINGLESS,
    RNG,
    SCHEMES,
    N,
    X,
    Y,
    least_squares,
)


def audit(result, distribution, value, replicates=(0, 33)):
    for i in replicates:
        assert_allclose(np.ravel(distribution[i]), value(result.resample(i)), 1e-8, 1e-9)


def check_fractional_weights(case):
    """A statistic of rows refuses them. One of sorted rows stays near its estimate."""
    options = {"scheme": "bayesian", "n_resamples": 400, "seed": 5, **case.options}
    if not isinstance(case.statistic, rs.Quantile | rs.Sorted):
        with pytest.raises(rs.InputError, match="fractional weights"):
            rs.bootstrap(case.data, case.statistic, **options)
        return
    weighted = rs.bootstrap(case.data, case.statistic, **options)
    drawn = rs.bootstrap(case.data, case.statistic, **options | {"scheme": "iid"})
    assert_allclose(weighted.standard_error, drawn.standard_error, rtol=0.3)
    assert (np.abs(weighted.bias) < weighted.standard_error).all()


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("name", CASES)
def test_bootstrap_replicates_are_the_statistic_of_their_resamples(name, scheme):
    case, fractional = CASES[name], scheme == "bayesian"
    if fractional and not case.weighted:
        check_fractional_weights(case)
        return
    for names in LABELLINGS:
        options = {"scheme": SCHEMES[scheme], **case.options, **case.labels(names, case.apart)}
        needs_residuals = scheme in ("residual", "wild", "mammen")
        if any(scheme in MEANINGLESS[n] for n in names) or needs_residuals > case.residuals:
            with pytest.raises(rs.InputError, match="scheme"):
                rs.bootstrap(case.data, case.statistic, **options)
            continue
        result = rs.bootstrap(case.data, case.statistic, n_resamples=34, seed=5, **options)
        assert_allclose(np.ravel(result.estimate), case.value(case.data), 1e-9)
        value = (lambda pair: case.value(*pair)) if fractional else case.value
        audit(result, result.distribution, value)


@pytest.mark.parametrize("name", CASES)
def test_jackknife_replicates_are_the_statistic_without_each_unit(name):
    case = CASES[name]
    for names, count in ((), N), (("groups",), N // 4):
        options = case.options | case.labels(names, case.apart)
        result = rs.jackknife(case.data, case.statistic, **options)
        assert result.n_resamples == count
        audit(result, result.distribution, case.value, (0, 5, count - 1))


@pytest.mark.parametrize(
    ("name", "permute"), [(name, how) for name, case in CASES.items() for how in case.permutes]
)
def test_permutation_replicates_are_the_statistic_of_their_resamples(name, permute):
    case = CASES[name]
    for names in LABELLINGS:
        for n_resamples in (34, 500) if "groups" in names else (34,):  # The larger may enumerate.
            options = {"permute": permute, **case.labels(names, case.apart)}
            result = rs.permutation_test(
                case.data, case.statistic, n_resamples=n_resamples, seed=5, **options
            )
            assert_allclose(np.ravel(result.statistic), case.value(case.data), 1e-9)
            audit(result, result.null_distribution, case.value)


@pytest.mark.parametrize("scheme", ["iid", "poisson", "bayesian", "moving", "residual", "wild"])
@pytest.mark.parametrize("name", ["mean", "t of a tuple", "t of a table", "t against mu"])
def test_bootstrap_test_replicates_are_the_statistic_of_their_resamples(name, scheme):
    case = CASES[name]
    for names in LABELLINGS:
        if not any(scheme in MEANINGLESS[n] for n in names):
            options = {"scheme": SCHEMES[scheme], **case.labels(names, case.apart)}
            result = rs.bootstrap_test(case.data, case.statistic, n_resamples=34, seed=5, **options)
            value = (lambda pair: case.value(*pair)) if scheme == "bayesian" else case.value
            audit(result, result.null_distribution, value)


@pytest.mark.parametrize("scheme", ["iid", "poisson", "subsample", "stationary", "wild"])
@pytest.mark.parametrize("name", ["mean", "many sums", "t of a table", "least squares"])
def test_data_of_several_blocks_pass_the_audit(name, scheme, rng):
    case, rows = CASES[name], rng.integers(0, N, 9000)
    data = case.data.iloc[rows] if case.data is FRAME else case.data[rows]
    if scheme == "wild" and not case.residuals:
        with pytest.raises(rs.InputError, match="needs the residuals"):
            rs.bootstrap(data, case.statistic, scheme="wild")
        return
    for strata in (None,) if scheme == "wild" else (None, rng.random(9000) < 0.05):
        chosen = rs.Subsample(5000) if scheme == "subsample" else SCHEMES[scheme]
        options = {"scheme": chosen, "strata": strata, "n_resamples": 34, "seed": 5}
        result = rs.bootstrap(data, case.statistic, **options)
        audit(result, result.distribution, case.value)


@pytest.mark.parametrize("scheme", ["iid", "bayesian", "wild"])
def test_a_design_too_wide_for_cross_products_passes_the_audit(scheme, rng):
    frame = pd.DataFrame(rng.normal(size=(300, 71))).add_prefix("c")
    model = rp.ols("c70 ~ " + " + ".join(frame.columns[:70]))

    def value(resample):
        data, w = resample if scheme == "bayesian" else (resample, np.ones(300))
        return least_squares([np.ones(300), data.iloc[:, :70]], data["c70"], w)

    result = rs.bootstrap(frame, model, scheme=scheme, n_resamples=34, seed=5)
    audit(result, result.distribution, value)


@pytest.mark.parametrize("name", ["mean", "t against mu", "least squares", "function of a frame"])
def test_parametric_replicates_are_the_statistic_of_the_simulated_data(name):
    def jitter(data, rng):
        if isinstance(data, tuple):
            return tuple(jitter(sample, rng) for sample in data)
        noise = rng.normal(size=len(data))
        return data.assign(y=data["y"] + noise) if isinstance(data, pd.DataFrame) else data + noise

    case = CASES[name]
    scheme = rs.Parametric(jitter)
    result = rs.bootstrap(case.data, case.statistic, scheme=scheme, n_resamples=34, seed=5)
    audit(result, result.distribution, case.value)


@pytest.mark.parametrize("scheme", ["iid", "wild"])
def test_a_resample_comes_back_in_the_form_that_was_passed(scheme):
    def rebuilt(data, statistic):
        return rs.bootstrap(data, statistic, scheme=scheme, n_resamples=9, seed=1).resample(0)

    frame = rebuilt(FRAME, rp.mean("y"))
    assert frame.dtypes.equals(FRAME.dtypes)
    assert frame.index.equals(pd.RangeIndex(N))
    assert frame["x"].tolist() == FRAME.set_index("unused")["x"][frame["unused"]].tolist()
    assert rebuilt(FRAME["y"], "mean").name == "y"
    assert [len(sample) for sample in rebuilt((Y[:5], Y[5:]), "t_stat")] == [5, N - 5]
    assert rebuilt(np.c_[X, Y], rp.mean(1)).shape == (N, 2)


def test_robust_errors_in_a_bootstrap_of_clusters_are_those_of_clusters():
    import statsmodels.formula.api as smf

    frame = pd.DataFrame({"x": RNG.normal(size=N), "y": RNG.normal(size=N), "c": CLUSTER})
    statistic = rp.coefficient_t("y ~ x", robust=True)
    result = rs.bootstrap(frame, statistic, groups="c", n_resamples=5, seed=1)
    for i, found in enumerate(result.distribution):
        drawn = result.resample(i)
        fit = smf.ols("y ~ x", drawn).fit(cov_type="cluster", cov_kwds={"groups": drawn["c"]})
        np.testing.assert_allclose(found, fit.tvalues)


def test_a_model_sees_a_shuffled_column_that_is_not_among_its_predictors(rng):
    data = pd.DataFrame(rng.normal(size=(12, 3)), columns=["x", "z", "y"])
    model = rs.Model(
        target="y",
        predictors=["x"],
        features=lambda data: data[["x", "z"]],
        fit=lambda x, y: x[:, 1] @ y,
    )
    result = rs.permutation_test(data, model, permute="z", n_resamples=9, seed=1)
    expected = [each.z @ each.y for each in map(result.resample, range(9))]
    np.testing.assert_allclose(np.ravel(result.replicates), expected)
