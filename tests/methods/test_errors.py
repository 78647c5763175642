"""Standard errors, robust t values and accelerations, against statsmodels and SciPy."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

import resample_engine as rs
import resample_plugins as rp

MODEL = rp.ols("y ~ x + z")


@pytest.fixture
def frame(rng):
    cluster = rng.permutation(np.repeat(np.arange(12), [2, 3, 5, 10] * 3))
    x, z = rng.normal(size=(2, 60))
    y = 1 + x + rng.normal(size=12)[cluster] + rng.normal(size=60) * (1 + x**2)
    return pd.DataFrame({"x": x, "z": z, "y": y, "w": rng.uniform(1, 3, 60), "c": cluster})


def robust_fit(data, groups=None, terms=("x", "z"), weights=1.0):
    root = np.sqrt(np.ones(len(data)) * weights)
    design = np.column_stack([np.ones(len(data)), *(data[term] for term in terms)])
    model = sm.OLS(np.asarray(data["y"] * root), design * np.asarray(root)[:, None])
    if groups is None:
        return model.fit(cov_type="HC3")
    return model.fit(cov_type="cluster", cov_kwds={"groups": data[groups].to_numpy()})


def errors_of(result):
    """Row 0 is for the data, and row i + 1 for replicate i."""
    return result.errors() if callable(result.errors) else result.errors


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    ("scheme", "groups"),
    [(scheme, groups) for scheme in ("iid", "poisson", "wild") for groups in (None, "c")]
    + [("residual", None)],
)
def test_coefficients_have_hc3_or_cr1_errors_in_every_replicate(frame, scheme, groups, weights):
    model = rp.ols("y ~ x + z", weights=weights)
    result = rs.bootstrap(frame, model, scheme=scheme, groups=groups, n_resamples=40, seed=1)
    for i, data in (-1, frame), (0, result.resample(0)), (39, result.resample(39)):
        fit = robust_fit(data, groups, weights=data["w"] if weights else 1.0)
        assert_allclose(errors_of(result)[i + 1], fit.bse, 1e-8)


@pytest.mark.parametrize("groups", [None, "c"])
def test_a_wide_design_has_the_same_errors(groups, rng):
    frame = pd.DataFrame(rng.normal(size=(400, 65))).add_prefix("x")
    terms = list(frame)
    frame = frame.assign(y=rng.normal(size=400), c=np.arange(400) // 2)
    model = rp.ols("y ~ " + " + ".join(terms))
    result = rs.bootstrap(frame, model, groups=groups, n_resamples=3, seed=1)
    assert_allclose(errors_of(result)[3], robust_fit(result.resample(2), groups, terms).bse, 1e-8)


@pytest.mark.parametrize("scheme", ["iid", "poisson", "wild"])
def test_a_mean_has_the_textbook_or_the_clustered_error(frame, scheme):
    for groups in None, "c":
        result = rs.bootstrap(
            frame, rp.mean("y"), scheme=scheme, groups=groups, n_resamples=9, seed=1
        )
        for i, data in (-1, frame), (8, result.resample(8)):
            expected = robust_fit(data, "c", ()).bse if groups else stats.sem(data["y"])
            assert_allclose(errors_of(result)[i + 1], expected, 1e-6)


@pytest.mark.parametrize("scheme", ["iid", "wild"])
def test_a_mean_of_exactly_zero_keeps_its_clustered_error(scheme):
    frame = pd.DataFrame({"y": np.repeat([1.0, -1, 2, -2], 3), "c": np.arange(12) // 3})
    result = rs.bootstrap(frame, rp.mean("y"), scheme=scheme, groups="c", n_resamples=40, seed=1)
    assert (np.abs(result.distribution) < 1e-14).any()
    resamples = [frame, *map(result.resample, range(40))]
    assert_allclose(errors_of(result), [robust_fit(d, "c", ()).bse for d in resamples], atol=1e-6)


@pytest.mark.parametrize("scheme", ["iid", "wild"])
def test_a_difference_of_clustered_means_adds_their_variances(frame, scheme):
    frame["g"] = frame["c"] < 5
    statistic = rp.mean_difference("y ~ g")
    result = rs.bootstrap(frame, statistic, scheme=scheme, groups="c", n_resamples=9, seed=1)
    for i, data in (-1, frame), (8, result.resample(8)):
        each = [robust_fit(part, "c", ()).bse[0] for _, part in data.groupby("g")]
        assert_allclose(errors_of(result)[i + 1], np.hypot(*each), 1e-6)


@pytest.mark.parametrize(
    ("call", "options"),
    [
        (rs.permutation_test, {}),
        (rs.permutation_test, {"strata": "c"}),
        (rs.permutation_test, {"groups": "c"}),
        (rs.permutation_test, {"permute": "signs"}),
        (rs.permutation_test, {"permute": "y"}),
        (rs.bootstrap_test, {}),
        (rs.bootstrap_test, {"groups": "c", "scheme": rs.Wild("webb")}),
        (rs.bootstrap_test, {"scheme": "residual"}),
        (rs.bootstrap_test, {"scheme": "iid"}),
        (rs.bootstrap_test, {"scheme": "iid", "groups": "c"}),
    ],
)
def test_coefficients_are_tested_by_their_robust_t(frame, call, options):
    test, groups = call(frame, MODEL, n_resamples=40, seed=1, **options), options.get("groups")
    assert_allclose(test.statistic, robust_fit(frame, groups).tvalues[1:])
    for j, name in enumerate(["x", "z"]):
        fit = robust_fit(test.resample(39, name=name), groups)
        assert_allclose(test.null_distribution[39, j], fit.tvalues[j + 1], 1e-8)


def test_freedman_lane_permutes_the_residuals_of_the_other_terms(frame):
    reduced = robust_fit(frame, terms=["z"])
    resample = rs.permutation_test(frame, MODEL, n_resamples=9, seed=1).resample(3, name="x")
    assert_allclose(np.sort(resample["y"] - reduced.fittedvalues), np.sort(reduced.resid))


def test_the_wild_test_flips_the_adjusted_residuals_of_the_other_terms(frame):
    reduced = robust_fit(frame, terms=["z"])
    adjusted = reduced.resid / np.sqrt(1 - reduced.get_influence().hat_matrix_diag)
    resample = rs.bootstrap_test(frame, MODEL, n_resamples=9, seed=1).resample(3, name="x")
    assert_allclose(np.abs(resample["y"] - reduced.fittedvalues), np.abs(adjusted))


def acceleration(*leave_one_out):
    """Efron and Tibshirani (1993), equation 15.36, from each sample's jackknife values."""
    u = np.concatenate([(len(v) - 1) / len(v) * (np.mean(v) - v) for v in leave_one_out])
    return (u**3).sum() / (6 * (u**2).sum() ** 1.5)


@pytest.mark.parametrize(
    ("sizes", "statistic", "function"),
    [
        ([25], "mean", np.mean),
        ([25], np.std, np.std),
        ([9, 30], "mean_difference", lambda a, b: a.mean() - b.mean()),
        ([9, 30], lambda a, b: a.mean() / b.std(), lambda a, b: a.mean() / b.std()),
    ],
)
def test_bca_matches_scipy_on_the_same_replicates(sizes, statistic, function, rng):
    samples = tuple(rng.exponential(size=size) for size in sizes)
    ours = rs.bootstrap(samples if sizes[1:] else samples[0], statistic, n_resamples=4999, seed=1)
    theirs = stats.bootstrap(samples, function, n_resamples=9, method="basic", rng=1)
    theirs.bootstrap_distribution = ours.distribution
    theirs = stats.bootstrap(samples, function, n_resamples=0, bootstrap_result=theirs)
    # The two rules for a quantile differ by less than one rank.
    ranks = [
        np.sort(ours.distribution).searchsorted(list(ends))
        for ends in (ours.confidence_interval(method="bca"), theirs.confidence_interval)
    ]
    assert np.abs(ranks[0] - ranks[1]).max() <= 1


@pytest.mark.parametrize("statistic", ["mean", lambda y: y.mean()])
def test_the_acceleration_is_centred_within_strata_and_deletes_clusters_whole(frame, statistic):
    y, c = np.exp(frame["y"].to_numpy() / 3), frame["c"].to_numpy()
    for units, options in (np.arange(60), {}), (c, {"groups": c}):
        result = rs.bootstrap(y, statistic, strata=c < 4, n_resamples=9, seed=1, **options)
        values = [[y[units != u].mean() for u in np.unique(units[s])] for s in (c < 4, c >= 4)]
        found = result.acceleration() if callable(result.acceleration) else result.acceleration
        assert_allclose(found, acceleration(*map(np.array, values)))


def test_the_acceleration_of_a_function_of_many_rows_is_approximate_and_says_so(rng):
    y = rng.exponential(size=3000)
    result = rs.bootstrap(y, lambda y: y.mean(), n_resamples=9, seed=1)
    assert result.acceleration[0] == pytest.approx(stats.skew(y) / 6 / 3000**0.5, abs=0.005)
    assert any("approximate" in note for note in result.notes)


def test_the_acceleration_is_exact_when_features_are_made_in_pieces(rng):
    y, strata = rng.exponential(size=45_000), np.arange(45_000) % 7 == 0
    wide = rs.Sums(features=lambda y: np.outer(y, np.ones(200)), finish=lambda s, n: s[:, 0] / n)
    found, expected = (
        rs.bootstrap(y, form, strata=strata, n_resamples=9, seed=1) for form in (wide, "mean")
    )
    assert_allclose(found.acceleration, expected.acceleration, 1e-6)
    assert_allclose(found.distribution, expected.distribution)


def test_the_jackknife_matches_closed_forms(frame):
    y = frame["y"].to_numpy()
    assert rs.jackknife(y, "mean").standard_error == pytest.approx(stats.sem(y))
    biased = rs.jackknife(y, np.var)
    assert biased.estimate - biased.bias == pytest.approx(y.var(ddof=1))
    apart = rs.jackknife((y[:20], y[20:]), "mean_difference")
    assert apart.standard_error == pytest.approx(np.hypot(stats.sem(y[:20]), stats.sem(y[20:])))
    fit = robust_fit(frame)
    assert_allclose(rs.jackknife(frame, MODEL).distribution, fit.get_influence().params_not_obsi)
