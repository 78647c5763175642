"""Each headline job takes the route that makes it fast, and a form's fields are checked."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import resample_engine as rs
import resample_plugins as rp
from resample_engine.engine import folds
from resample_engine.engine.routes import ROUTES

RNG = np.random.default_rng(3)
DATA = pd.DataFrame(RNG.normal(size=(120, 3)), columns=["x", "z", "y"]).assign(
    arm=["a", "b"] * 60, three=[0, 1, 2] * 40, site=np.arange(120) // 4
)
LINE, FEW = rp.ols("y ~ x + z"), {"n_resamples": 49}
WIDE = pd.DataFrame(RNG.normal(size=(200, 71))).add_prefix("c")
CROSS = rs.Moments(
    columns=["x", "y"], cross=True, last_from="y", finish=lambda s: s.comoments[:, 0]
)

JOBS = {
    "mean": ("sums", rs.bootstrap, rp.mean("y"), FEW),
    "clustered mean": ("sums", rs.bootstrap, rp.mean("y"), FEW | {"groups": "site"}),
    "stationary mean": ("sums", rs.bootstrap, rp.mean("y"), FEW | {"scheme": rs.Blocks()}),
    "least squares": ("sums", rs.bootstrap, LINE, FEW),
    "jackknife": ("sums", rs.jackknife, LINE, {}),
    "Welch": ("sums", rs.permutation_test, rp.t_stat("y ~ arm"), FEW),
    "max-T": ("sums", rs.permutation_test, rp.t_stat("x + y + z ~ arm"), FEW),
    "three groups": ("sums", rs.permutation_test, rp.anova("y ~ three"), FEW),
    "signs": ("sums", rs.permutation_test, rp.mean("y"), FEW),
    "cross-validation": ("sums", rs.cross_validate, rp.polynomial("y ~ x", degree=3), {}),
    "leave-one-out": ("deletions", rs.cross_validate, LINE, {"cv": "loo"}),
    "mixed models": (
        "sums and rows",
        rs.cross_validate,
        [LINE, rp.quantile_regression("y ~ x")],
        {},
    ),
    "counts": ("distinct rows", rs.bootstrap, rp.mean("y"), FEW | {"counts": "site"}),
    "median": ("order statistics", rs.bootstrap, rp.median("y"), FEW),
    "cluster errors": (
        "influence",
        rs.bootstrap,
        LINE,
        FEW | {"groups": "site", "method": "studentized"},
    ),
    "robust errors": ("weights", rs.bootstrap, LINE, FEW | {"method": "studentized"}),
    "Freedman-Lane": ("responses", rs.permutation_test, LINE, FEW),
    "Breusch-Pagan": ("responses", rs.permutation_test, rp.breusch_pagan("y ~ x"), FEW),
    "wild clusters": ("responses", rs.bootstrap_test, LINE, FEW | {"groups": "site"}),
    "absorbed effects": ("weights", rs.bootstrap, rp.ols("y ~ x | site + three"), FEW),
    "absorbed jackknife": ("deletions", rs.jackknife, rp.ols("y ~ x | site + three"), {}),
    "median regression": ("weights", rs.bootstrap, rp.quantile_regression("y ~ x"), FEW),
    "instruments": ("sums", rs.bootstrap, rp.iv("y ~ x", instruments="z"), FEW),
    "shuffled products": ("products", rs.permutation_test, CROSS, FEW | {"permute": "y"}),
    "logistic": ("weights", rs.bootstrap, rp.logistic("arm ~ x"), FEW),
    "Cox": ("weights", rs.bootstrap, rp.cox("y ~ x"), FEW),
    "score test": ("scores", rs.permutation_test, rp.logistic("arm ~ x + z"), FEW),
    "AUC": ("weights", rs.bootstrap, rp.metric("auc", "arm", "y"), FEW),
    "R²": ("sums", rs.bootstrap, rp.metric("r2", "x", "y"), FEW),
    "clustered quantile": ("weights", rs.bootstrap, rp.median("y"), FEW | {"groups": "site"}),
    "Kolmogorov-Smirnov": ("sorted", rs.permutation_test, rp.ks("y ~ arm"), FEW),
    "jackknife of ranks": ("deletions", rs.jackknife, rp.mann_whitney("y ~ arm"), {}),
    "function": ("rows", rs.bootstrap, lambda data: data["y"].iloc[0], FEW),
}


@pytest.mark.parametrize("name", JOBS)
def test_a_job_takes_its_route(name, tmp_path):
    route, call, statistic, options = JOBS[name]
    result = call(DATA, statistic, seed=1, **options)
    assert result.route == route
    result.save(tmp_path / "saved")
    assert rs.open_result(tmp_path / "saved").route == route


def test_a_wide_design_is_multiplied_out_for_each_resample():
    model = rp.ols("c70 ~ " + " + ".join(WIDE.columns[:70]))
    assert rs.bootstrap(WIDE, model, method="percentile", **FEW).route == "weights"


@pytest.mark.parametrize("cv", [4, rs.Rolling(3)])
def test_folds_with_too_many_sums_get_the_same_fits_from_their_rows(cv, monkeypatch):
    # Each rare level is held out once with no training row, and its row then has no prediction.
    data = DATA.assign(level=np.minimum(np.arange(len(DATA))[::-1], 5))
    models = [LINE, rp.ols("y ~ x + C(level)"), rp.ridge("y ~ x", 3), rp.stepwise("y ~ x + z")]
    summed = rs.cross_validate(data, models, cv=cv, seed=1)
    monkeypatch.setattr(folds, "MOST_SUMS", 1)
    built = rs.cross_validate(data, models, cv=cv, seed=1)
    assert built.route == "rows" and built.n_failed == summed.n_failed == 5
    pd.testing.assert_frame_equal(built.to_frame(), summed.to_frame(), rtol=1e-9)


def test_the_reference_route_comes_last():
    assert ROUTES[-1].name == "rows" and ROUTES[-1].computation.__name__ == "by_reference"


def line(**fields):
    design = lambda data: np.c_[np.ones(len(data)), data["x"], data["z"]]  # noqa: E731
    return rs.Linear(target="y", columns=["x", "z", "y"], features=design, **fields)


@pytest.mark.parametrize(
    ("form", "problem"),
    [
        (line(by="arm"), "cannot have by="),
        (line(finish=lambda fit: fit.ess, tested="slope"), "tested='slope'"),
        (line(tested=[1]), "cannot have tested="),
        (line(standard_error=lambda fit: fit.classical_errors), "cannot have standard_error="),
        (rs.Sums(columns=["y"], finish=lambda s, n: s, interval="BCA"), "interval='BCA'"),
        (rs.Sums(columns=["y"], finish=lambda s, n: s, refuses={"sign"}), "refuses="),
        (rs.Sums(columns=["y"], finish=lambda s, n: s, learns="no"), "True or False"),
        (rs.Sums(columns=["y"], finish="mean"), "must be a function"),
        (rs.Moments(columns=["y"], finish=lambda s: s.mean, last_from="y"), "cross=True"),
        (rs.Model(target="y", fit=len, finish=len), "cannot have finish="),
    ],
)
def test_a_field_that_cannot_be_honoured_is_refused(form, problem):
    with pytest.raises(rs.InputError, match=problem):
        rs.bootstrap(DATA, form, **FEW)


def test_a_forms_own_interval_is_the_default():
    form = rs.Sums(columns=["y"], finish=lambda s, n: s[:, 0] / n, interval="basic")
    assert rs.bootstrap(DATA, form).confidence_interval().method == "basic"


def test_a_finish_that_picks_the_coefficients_is_tested_as_they_are():
    forms = line(), line(finish=lambda fit: fit.coefficients)
    plain, spelt = (rs.permutation_test(DATA, form, seed=1, **FEW) for form in forms)
    assert_allclose(spelt.null_distribution, plain.null_distribution)
