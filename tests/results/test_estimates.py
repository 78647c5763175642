import pickle
import threading

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

import resample_engine as rs

pytestmark = pytest.mark.filterwarnings("error")
COMMON = {"title": "Run", "details": "", "names": ("mean",), "scalar": True, "seed": 1}


def boot(estimates, replicates, method="percentile", **fields):
    estimates = np.array(estimates, float, ndmin=1)
    replicates = np.array(replicates, float).reshape(-1, len(estimates))
    return rs.BootstrapResult(
        estimates=estimates, replicates=replicates, method=method, **COMMON | fields
    )


def of_mean(x, rng):
    rows = np.vstack([x, rng.choice(x, (9999, len(x)))])
    errors = stats.sem(rows, axis=1)[:, None] if len(set(x)) > 2 else rows.std(1)[:, None]
    return boot(np.mean(x), rows[1:].mean(1), "studentized", errors=errors)


def test_undefined_bca_falls_back_with_a_label_and_a_note():
    result = boot(0.1, [0.1] * 999, "bca", acceleration=lambda: np.array([np.nan]))
    interval = result.confidence_interval()
    assert (*interval, interval.method, result.standard_error) == (0.1, 0.1, "percentile", 0)
    assert "BCa is undefined" in result.notes[0]


def test_studentized_interval_matches_enumeration(rng, reference, expected):
    hours = np.genfromtxt(reference / "aircondit.csv", delimiter=",", names=True)["hours"]
    entry = expected["aircondit_studentized"]
    gaps = np.subtract(tuple(of_mean(hours, rng).confidence_interval()), entry["value"])
    assert (abs(gaps) < entry["tolerance"]["abs"]).all()


def test_an_infinite_studentized_interval_is_given_only_when_asked_for(rng):
    result = of_mean([0.0] * 9 + [1.0], rng)
    assert result.confidence_interval().method == "percentile"
    assert result.confidence_interval(method="studentized").high == np.inf


def test_a_value_that_often_fails_has_no_default_interval(rng):
    draws = rng.normal(size=(999, 2))
    draws[:350, 1] = np.nan
    result = boot([0, 0], draws, names=("a", "b"), scalar=False)
    assert result.n_failed == 350
    assert result.confidence_interval().low.isna().tolist() == [False, True]
    assert result.confidence_interval(method="percentile").low.notna().all()
    assert "No interval is given for b" in result.notes[1]


@pytest.mark.parametrize("draws", [[1], [1, 2], [np.nan] * 3, [1, np.inf, -np.inf], [np.inf] * 3])
def test_degenerate_replicates_can_be_shown(draws):
    result = boot(1, draws, "bca", acceleration=np.zeros(1))
    assert "mean" in repr(result)
    result.plot(Figure().subplots())


def test_a_result_cannot_be_changed_through_what_it_returns():
    result = boot([1, 2], range(20), names=("a", "b"), scalar=False)
    estimate = result.estimate
    estimate["a"] = 9
    assert result.estimate["a"] == 1
    with pytest.raises(ValueError, match="read-only"):
        result.distribution[0] = 9


def test_an_origin_is_dropped_only_if_it_cannot_be_pickled():
    assert pickle.loads(pickle.dumps(boot(1, [1, 2], origin="run"))).origin == "run"
    with pytest.raises(rs.InputError, match="seed=1"):
        pickle.loads(pickle.dumps(boot(1, [1, 2], origin=threading.Lock()))).extend(5)


def test_the_jackknife_of_a_mean_difference_gives_welchs_interval(rng):
    x, y = rng.normal(size=6), 3 * rng.normal(size=11)
    left_out = np.r_[(x.sum() - x) / 5 - y.mean(), x.mean() - (y.sum() - y) / 10]
    result = rs.JackknifeResult(
        estimates=np.array([x.mean() - y.mean()]),
        replicates=left_out[:, None],
        strata=np.repeat([0, 1], [6, 11]),
        **COMMON,
    )
    welch = stats.ttest_ind(x, y, equal_var=False).confidence_interval()
    assert tuple(result.confidence_interval()) == pytest.approx(welch)
    assert result.influence.to_numpy() == pytest.approx(np.r_[x - x.mean(), y.mean() - y])


def test_power_has_the_exact_binomial_interval():
    result = rs.PowerResult(pvalues=np.array([0.01, 0.05, 0.2, 0.7, np.nan]), alpha=0.05, **COMMON)
    assert (result.power, result.n_failed) == (0.5, 1)
    assert tuple(result.confidence_interval()) == pytest.approx(
        stats.binomtest(2, 4).proportion_ci()
    )


@pytest.mark.parametrize("kind", ["curve", "intervals", "residuals", "qq"])
def test_names_stay_text(rng, kind):
    name = r"_$\nosuch$ <b>&"
    picture = dict.fromkeys(["at", "x", "y", "fitted", "residuals"], np.arange(2.0))
    fields = {"names": (name, "b"), "scalar": False, "title": name, "picture": picture}
    result = boot([0, 0], rng.normal(size=198), **fields)
    result.plot(Figure().subplots(), kind).figure.draw_without_rendering()
    assert "<b>" not in result._repr_html_()
