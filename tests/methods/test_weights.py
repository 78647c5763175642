"""Sampling weights and surveys, against statsmodels, scikit-learn and the linearisation."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import resample_engine as rs
import resample_plugins as rp


def survey(strata=15, size=12, seed=0):
    """Return two clusters in each stratum, numbered afresh, with weights that bear on y."""
    rng = np.random.default_rng(seed)
    n = 2 * strata * size
    cluster = np.arange(n) // size
    x, w = rng.normal(size=n), rng.lognormal(size=n, sigma=0.6) * 1000
    y = 3 + x + np.log(w / 1000) + rng.normal(size=2 * strata)[cluster] + rng.normal(size=n)
    return pd.DataFrame(
        {
            "stratum": cluster // 2,
            "psu": cluster % 2,
            "w": w,
            "x": x,
            "y": y,
            "ill": (y + rng.normal(size=n) > 3) * 1,
            "sex": rng.choice(["f", "m"], n),
            "fold": np.arange(n) % 4,
        }
    )


def mean(d, column="y"):
    return np.average(d[column], weights=d.w)


def logit(d):
    return smf.glm("ill ~ x", d, family=sm.families.Binomial(), var_weights=d.w).fit(tol=1e-12)


def by_sex(d):
    return np.array([mean(part) for _, part in d.groupby("sex")])


def correlation(d):
    covariance = np.cov(d.x, d.y, aweights=d.w)
    return covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1])


CASES = {
    "mean": (rp.mean("y"), mean),
    "variance": (
        rp.variance("y"),
        lambda d: np.cov(d.y, aweights=d.w, bias=True) * len(d) / (len(d) - 1),
    ),
    "ratio": (rp.ratio("ill", "y"), lambda d: mean(d, "ill") / mean(d)),
    "correlation": (rp.correlation("x", "y"), correlation),
    "difference": (rp.mean_difference("y ~ sex"), lambda d: -np.diff(by_sex(d))),
    "domains": (rp.each(rp.mean("y"), by="sex"), by_sex),
    "ols": (rp.ols("y ~ x"), lambda d: smf.wls("y ~ x", d, weights=d.w).fit().params),
    "logistic": (rp.logistic("ill ~ x"), lambda d: logit(d).params),
    "auc": (
        rp.metric("auc", "ill", "x"),
        lambda d: metrics.roc_auc_score(d.ill, d.x, sample_weight=d.w),
    ),
    "traced": (rs.trace(lambda d: d.y[d.sex == "f"].mean()), lambda d: by_sex(d)[0]),
    "own": (rs.Weighted(lambda d, w: d.y @ w / w.sum(), columns=["y"]), mean),
}


@pytest.mark.parametrize("name", CASES)
def test_a_survey_has_the_standard_errors_of_the_linearisation(name):
    data, (statistic, reference) = survey(), CASES[name]
    design = {"weights": "w", "strata": "stratum", "groups": ["stratum", "psu"]}
    fit = rs.bootstrap(data, statistic, n_resamples=4000, seed=1, **design)
    np.testing.assert_allclose(fit.estimates, reference(data), 1e-7)
    np.testing.assert_allclose(fit.replicates[3], reference(fit.resample(3)), 1e-6)
    # With two clusters, a stratum's variance is the squared difference of their influences.
    variance = 0
    for stratum in range(15):
        change = 1e-4 * (data.stratum == stratum) * (1 - 2 * data.psu)
        ends = [np.ravel(reference(data.assign(w=data.w * (1 + s * change)))) for s in (1, -1)]
        variance += ((ends[0] - ends[1]) / 2e-4) ** 2
    np.testing.assert_allclose(fit.standard_error, np.sqrt(variance), 0.08)
    jack = rs.jackknife(data, statistic, **design)
    np.testing.assert_allclose(jack.standard_error, np.sqrt(variance), 0.03)


OTHERS = {
    "median": rp.median("y"),
    "trimmed mean": rp.trimmed_mean("y"),
    "ridge": rp.ridge("y ~ x", alpha=50),
    "r squared": rp.r_squared("y ~ x"),
    "absorbed": rp.ols("y ~ x | stratum"),
    "median regression": rp.quantile_regression("y ~ x"),
    "estimator": rp.estimator(LinearRegression(), "y ~ x"),
    "medians": rp.contrast(rp.median("y"), by="sex"),
}


@pytest.mark.parametrize("name", [*CASES, *OTHERS])
def test_the_scale_of_the_weights_changes_nothing(name, tmp_path):
    data, statistic = survey(5), OTHERS.get(name) or CASES[name][0]
    data.assign(w=data.w * 1e-7).to_parquet(tmp_path / "t.parquet", row_group_size=50)
    fit, stored = (
        rs.bootstrap(d, statistic, weights="w", n_resamples=50, seed=1)
        for d in (data, tmp_path / "t.parquet")
    )
    np.testing.assert_allclose(stored.replicates, fit.replicates, 1e-7)
    np.testing.assert_allclose(
        stored.confidence_interval().low, fit.confidence_interval().low, 1e-6
    )
    again = rs.evaluate(fit.resample(2), statistic, weights="w")
    np.testing.assert_allclose(again, fit.replicates[2], 1e-6)
    assert not np.allclose(fit.estimates, rs.evaluate(data, statistic))


@pytest.mark.parametrize("statistic", [rp.variance("y"), rp.quantile("y", 0.8), rp.ols("y ~ x")])
def test_a_weight_of_zero_drops_the_row_and_equal_weights_are_none(statistic):
    data = survey(3)
    found = rs.evaluate(data, statistic, weights=(data.x > 0) * 7.0)
    np.testing.assert_allclose(found, rs.evaluate(data[data.x > 0], statistic))
    fits = [rs.bootstrap(data.assign(w=3), statistic, weights=w, seed=1) for w in ("w", None)]
    np.testing.assert_array_equal(
        fits[0].confidence_interval().low, fits[1].confidence_interval().low
    )


def test_a_weighted_median_splits_the_weight():
    data = survey(60)
    below = data.w[data.y < rs.evaluate(data, rp.median("y"), weights="w")].sum()
    assert below / data.w.sum() == pytest.approx(0.5, abs=0.003)


@pytest.mark.parametrize("name", ["mean", "logistic"])
def test_standard_errors_of_weighted_rows_square_the_weights(name):
    data = survey()
    fit = rs.bootstrap(data, CASES[name][0], weights="w", method="studentized", n_resamples=9)
    if name == "mean":
        squares = ((data.w * (data.y - mean(data))) ** 2).sum() * len(data) / (len(data) - 1)
        expected = np.sqrt(squares) / data.w.sum()
    else:
        expected = logit(data).model.fit(cov_type="HC0").bse
    np.testing.assert_allclose(fit.errors[0], expected, 1e-5)


@pytest.mark.parametrize(
    "statistic",
    [rp.t_stat("y ~ sex"), rp.mann_whitney("y ~ sex"), rp.correlation("x", "y"), rp.mean("x")],
)
def test_a_permutation_keeps_each_weight_with_its_row(statistic):
    data = survey(2)
    test = rs.permutation_test(data, statistic, weights="w", n_resamples=99, seed=1)
    assert test.statistic == pytest.approx(rs.evaluate(data, statistic, weights="w"))
    again = rs.evaluate(test.resample(4), statistic, weights="w")
    assert again == pytest.approx(test.null_distribution[4])
    assert test.classical_pvalue is None


@pytest.mark.parametrize("name", ["mean", "ratio", "correlation", "difference", "ols", "logistic"])
@pytest.mark.parametrize("design", [{}, {"strata": "stratum", "groups": ["stratum", "psu"]}])
def test_a_bootstrap_test_is_of_the_weighted_value(name, design):
    data, statistic = survey(), CASES[name][0]
    options = {"weights": "w", "n_resamples": 999, "seed": 1, **design}
    fit = rs.bootstrap(data, statistic, **options)
    estimate, error = fit.estimates[-1], np.ravel(fit.standard_error)[-1]
    for distance, low, high in (0, 0.8, 1), (2, 0.02, 0.15):
        test = rs.bootstrap_test(data, statistic, null_value=estimate + distance * error, **options)
        assert low <= np.ravel(test.pvalue)[-1] <= high


@pytest.mark.parametrize(
    "statistic", [rp.anova("y ~ sex"), rp.t_stat("y ~ sex"), rp.ratio("y", "x")]
)
def test_a_null_hypothesis_is_imposed_under_the_weights(statistic):
    data = survey().assign(x=lambda d: d.x + 3)
    test = rs.bootstrap_test(data, statistic, weights="w", alternative="greater", seed=1)
    centre = {"anova": 0.9, "t_stat": 0, "ratio": 1}[statistic.name.split("(")[0]]
    assert abs(np.median(test.null_distribution) - centre) < 0.5 * test.null_distribution.std()


def test_weights_of_bare_samples_come_back_with_a_resample():
    samples, weights = ([1.0, 2, 4, 7], [3.0, 5, 9]), ([1, 2, 3, 4], [5, 1, 1])
    for call in rs.bootstrap, rs.permutation_test:
        result = call(samples, "mean_difference", weights=weights, seed=1)
        first, second = (np.average(x, weights=w) for x, w in zip(*result.resample(3)))
        assert first - second == pytest.approx(result.replicates[3, 0])


def test_weights_and_counts_combine():
    data = survey(2).assign(n=lambda d: d.fold * 200)
    rows = data.loc[data.index.repeat(data.n)]
    for statistic in rp.variance("y"), rp.median("y"), rp.logistic("ill ~ x"):
        fit = rs.bootstrap(data, statistic, weights="w", counts="n", n_resamples=9)
        np.testing.assert_allclose(fit.estimates, rs.evaluate(rows, statistic, weights="w"))


MODELS = {
    "ols": (rp.ols("y ~ x"), LinearRegression(), "mse", metrics.mean_squared_error),
    "ridge": (rp.ridge("y ~ x", alpha=30), Ridge(30), "r2", metrics.r2_score),
    "pipeline": (
        rp.estimator(make_pipeline(FunctionTransformer(), Ridge(30)), "y ~ x"),
        Ridge(30),
        metrics.median_absolute_error,
        metrics.median_absolute_error,
    ),
    "logistic": (
        rp.logistic("ill ~ x"),
        LogisticRegression(C=1e12, tol=1e-10),
        "f1",
        metrics.f1_score,
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_cross_validation_weights_the_fits_and_the_score(name):
    data, (model, peer, metric, score) = survey(5), MODELS[name]
    y, w, predicted = data[model.target], data.w / data.w.mean(), np.empty(len(data))
    for fold in range(4):
        train = data.fold != fold
        peer.fit(data[["x"]][train], y[train], sample_weight=w[train])
        predicted[~train] = peer.predict(data[["x"]][~train])
    result = rs.cross_validate(data, model, cv="fold", metric=metric, weights="w")
    assert result.score == pytest.approx(score(y, predicted, sample_weight=w))
    assert result.standard_error > 0
    if name == "ols":
        deviations = w * ((y - predicted) ** 2 - result.score)
        assert result.standard_error == pytest.approx(deviations.std() / np.sqrt(len(data)))


def test_weighted_cross_validation_streams_from_disk(tmp_path):
    data = survey(5)
    data.to_parquet(tmp_path / "t.parquet", row_group_size=50)
    found = [
        rs.cross_validate(d, rp.ridge("y ~ x", alpha=30), weights="w", seed=1)
        for d in (data, tmp_path / "t.parquet")
    ]
    assert found[0].score == pytest.approx(found[1].score)
    assert found[0].standard_error == pytest.approx(found[1].standard_error)


def test_importance_follows_the_rows_that_have_weight():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(200, 2)), columns=["a", "b"]).assign(w=[0, 1] * 100)
    data["y"] = np.where(data.w, data.a, data.b)
    found = rs.permutation_importance(data, rp.ols("y ~ a + b"), weights="w", seed=1).importance
    assert found["a"] > 1 and abs(found["b"]) < 1e-9


@pytest.mark.parametrize(
    ("call", "statistic", "options", "message"),
    [
        (rs.bootstrap, lambda d: d.y.mean(), {}, "cannot take weights"),
        (rs.bootstrap, rp.levene("y ~ sex"), {}, "cannot take weights"),
        (rs.bootstrap, rp.breusch_pagan("y ~ x"), {}, "cannot take weights"),
        (rs.bootstrap, rp.ols("y ~ x"), {"scheme": "residual"}, "no meaning"),
        (rs.bootstrap, rp.mean("y"), {"weights": "x"}, "at least 0"),
        (rs.bootstrap, rp.mean("y"), {"weights": np.zeros(48)}, "add up to 0"),
        (rs.bootstrap, rp.mean("y"), {"weights": "sex"}, "real numbers"),
        (rs.bootstrap, rp.mean("y"), {"strata": ["sex", "age"]}, "Unknown column 'age'"),
        (rs.cross_validate, rp.estimator(KNeighborsRegressor(), "y ~ x"), {}, "no sample_weight"),
        (rs.cross_validate, rp.ols("y ~ x"), {"metric": lambda y, p: 1.0}, "sample_weight"),
    ],
)
def test_what_cannot_take_weights_says_so(call, statistic, options, message):
    with pytest.raises(rs.InputError, match=message):
        call(survey(2), statistic, **{"weights": "w"} | options)


def test_a_list_of_strata_is_each_combination_of_their_labels(tmp_path):
    data = survey(3)
    data.to_parquet(tmp_path / "t.parquet", row_group_size=20)
    data.to_csv(tmp_path / "t.csv", index=False)
    labels, options = data.sex + data.stratum.astype(str), {"n_resamples": 50, "seed": 1}
    expected = rs.bootstrap(data, rp.mean("y"), strata=labels, **options).replicates
    for given in data, tmp_path / "t.parquet", tmp_path / "t.csv":
        fit = rs.bootstrap(given, rp.mean("y"), strata=["sex", "stratum"], **options)
        np.testing.assert_allclose(fit.replicates, expected)


def test_a_list_that_repeats_or_is_not_all_columns_holds_labels():
    data = pd.DataFrame({"a": [1.0, 2, 4, 8], "b": [0, 1, 0, 1]})
    assert "2 strata" in rs.bootstrap(data, rp.mean("a"), strata=["a", "a", "b", "b"]).details
    assert "4 groups" in rs.bootstrap(data, rp.mean("a"), groups=["a", "b", "c", "d"]).details
