"""Awkward data and options give the right value or an InputError that says what to change."""

from contextlib import suppress
from decimal import Decimal
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import resample_engine as rs
import resample_plugins as rp

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

N = 12
RNG = np.random.default_rng(0)
BASE = pd.DataFrame({"x": RNG.normal(size=N), "y": RNG.normal(size=N), "g": list("ab") * 6})
X, Y = BASE["x"].to_numpy(), BASE["y"].to_numpy()
LINE = rp.ols("y ~ x")

bootstrap = partial(rs.bootstrap, n_resamples=40, seed=1)
permutation_test = partial(rs.permutation_test, n_resamples=40, seed=1)
bootstrap_test = partial(rs.bootstrap_test, n_resamples=40, seed=1)
SCHEMES = "bayesian", "poisson", "wild", "residual", rs.Blocks(), rs.Subsample(2)
CALLS = [
    bootstrap,
    partial(bootstrap, strata="g"),
    partial(bootstrap, groups="g"),
    *(partial(bootstrap, scheme=scheme) for scheme in SCHEMES),
    rs.jackknife,
    permutation_test,
    bootstrap_test,
]


def groups_of(data):
    return [part.to_numpy(float) for _, part in data.groupby("g", observed=True)["y"]]


def slope(data):
    x, y = (data[name].to_numpy(float) for name in "xy")
    x = (x - x.mean()) / (unit := np.ptp(x) or np.nan)
    return x @ (y - y[0]) / (x @ x) / unit


STATISTICS = [
    (rp.mean("y"), lambda d: d["y"].to_numpy(float).mean()),
    (rp.median("y"), lambda d: np.median(d["y"].to_numpy(float))),
    (rp.mean_difference("y ~ g"), lambda d: np.subtract(*map(np.mean, groups_of(d)))),
    (LINE, slope),
    (rp.t_stat("y ~ g"), None),
    (rp.breusch_pagan("y ~ x"), None),
]

USABLE = {
    "two rows": BASE[:2],
    "three rows": BASE[:3],
    "a constant response": BASE.assign(y=0.1),
    "a constant predictor": BASE.assign(x=0.1),
    "zeros": BASE.assign(x=0, y=0),
    "one group": BASE.assign(g="a"),
    "constant groups": BASE.assign(y=[0.1, 0.3] * 6),
    "a group of one": BASE.assign(g=["a"] * 11 + ["b"]),
    "a perfect fit": BASE.assign(y=2 * X + 1),
    "a huge response": BASE.assign(y=Y * 1e200),
    "a tiny response": BASE.assign(y=Y * 1e-200),
    "a huge predictor": BASE.assign(x=X * 1e200),
    "a tiny predictor": BASE.assign(x=X * 1e-200),
    "a wild response": BASE.assign(y=[1e15, *Y[1:]]),
    "a wild predictor": BASE.assign(x=[1e15, *X[1:]]),
    "nullable integers": BASE.assign(y=pd.array(range(110, 122), "Int8")),
    "booleans": BASE.assign(y=pd.array(Y > 0, "boolean"), g=BASE["g"] == "a"),
    "integers whose sum overflows": BASE.assign(y=np.arange(N) * 2**59),
    "unsigned integers": BASE.assign(y=np.arange(N, dtype="u8") * 2**60),
    "decimals": BASE.assign(y=[Decimal(i) / 3 for i in range(N)]),
    "Arrow columns": BASE.convert_dtypes(dtype_backend="pyarrow"),
    "dates as groups": BASE.assign(g=pd.to_datetime(["2021", "2020"] * 6, utc=True)),
    "an unused category": BASE.assign(g=pd.Categorical(BASE["g"], ["z", "b", "a"])),
}
UNUSABLE = {
    "no rows": (BASE[:0], "no rows"),
    "dates": (BASE.assign(y=pd.date_range("2020", periods=N)), "'y'"),
    "text": (BASE.assign(y=list("abc") * 4), "'y'"),
    "complex numbers": (BASE.assign(y=Y * 1j), "'y'"),
    "a gap": (BASE.assign(y=pd.array([None, *range(1, N)], "Int8")), "y: 1"),
    "an infinite value": (BASE.assign(y=[np.inf, *Y[1:]]), "infinite"),
    "a repeated column": (pd.concat([BASE, BASE["y"]], axis=1), "y"),
}


@pytest.mark.parametrize("name", USABLE)
def test_awkward_data_give_the_right_estimate_or_a_refusal(name):
    data = USABLE[name]
    assert bootstrap(data, rp.mean("y"))
    for statistic, plain in STATISTICS:
        for call in CALLS:
            with suppress(rs.InputError):
                result = call(data, statistic)
                assert repr(result)
                if plain is not None:
                    assert_allclose(np.ravel(result.estimate)[-1], plain(data), 1e-9, 1e-300)
                if isinstance(result, rs.TestResult) and "No interval" not in str(result.notes):
                    assert 0 < np.ravel(result.pvalue)[-1] <= 1


@pytest.mark.parametrize("name", UNUSABLE)
def test_unusable_data_are_refused_by_every_call(name):
    data, words = UNUSABLE[name]
    for statistic, _ in STATISTICS:
        for call in CALLS[:2] + CALLS[-3:]:
            with pytest.raises(rs.InputError, match=words):
                call(data, statistic)


@pytest.mark.parametrize("call", [bootstrap, rs.jackknife, bootstrap_test])
def test_one_row_cannot_be_resampled(call):
    with pytest.raises(rs.InputError):
        call([3.0], "mean")


@pytest.mark.parametrize("statistic", [LINE, rp.breusch_pagan("y ~ x"), rp.mean("y")])
@pytest.mark.parametrize("x", [1e-200, 1e-100, 1, 1e100, 1e200])
@pytest.mark.parametrize("y", [1e-200, 1e-100, 1e-50, 1e50, 1e77, 1e200])
def test_extreme_units_change_no_p_value_or_are_refused(statistic, x, y):
    plain = permutation_test(BASE, statistic)
    try:
        scaled = permutation_test(BASE.assign(x=X * x, y=Y * y), statistic)
    except rs.InputError as error:
        assert "Rescale" in str(error)
        assert x != 1 or y not in (1e-50, 1e50)
        return
    assert_allclose(scaled.pvalue, plain.pvalue)
    if scaled.classical_pvalue is not None:
        assert_allclose(scaled.classical_pvalue, plain.classical_pvalue)


def test_a_perfect_fit_has_no_error_and_an_infinite_t():
    data = USABLE["a perfect fit"]
    for scheme in "iid", "wild", "residual", "bayesian":
        assert_allclose(bootstrap(data, LINE, scheme=scheme).standard_error, 0, atol=1e-14)
    assert permutation_test(data, LINE).statistic["x"] == np.inf


@pytest.mark.parametrize(
    "call",
    [
        *(partial(bootstrap, scheme=scheme) for scheme in ("wild", "residual", "bayesian")),
        permutation_test,
        bootstrap_test,
    ],
)
def test_as_many_terms_as_rows_give_no_interval_of_no_width(call):
    with pytest.raises(rs.InputError, match="no residuals"):
        call(BASE[:2], LINE)


def test_more_terms_than_rows_are_refused():
    with pytest.raises(rs.InputError, match="too few rows"):
        bootstrap(BASE[:3], rp.ols("y ~ x + I(x**2) + g"))


@pytest.mark.parametrize(
    "call", [partial(bootstrap, scheme="wild"), permutation_test, bootstrap_test]
)
def test_clusters_that_are_each_fitted_exactly_give_no_t_of_rounding_error(call):
    with pytest.raises(rs.InputError, match="groups"):
        call(BASE, rp.ols("y ~ g"), groups="g")
    with pytest.raises(rs.InputError, match="groups"):
        call(BASE, LINE, groups=np.zeros(N))


@pytest.mark.parametrize(
    ("statistic", "scheme", "noted"),
    [
        (rp.ols("y ~ g"), "wild", True),
        (rp.ols("y ~ g"), "bayesian", True),
        (rp.ols("y ~ g"), "residual", False),
        (rp.mean_difference("y ~ g"), "residual", True),
    ],
)
def test_a_row_whose_error_the_scheme_cannot_see_is_noted(statistic, scheme, noted):
    notes = bootstrap(USABLE["a group of one"], statistic, scheme=scheme).notes
    assert any("fitted exactly" in note for note in notes) == noted


def test_rows_of_no_weight_lend_no_residuals():
    model, kept = rp.ols("y ~ x", weights="w"), BASE.assign(w=1)
    padded = pd.concat([BASE.assign(w=0)] * 3 + [kept])
    errors = [
        rs.bootstrap(d, model, scheme="residual", seed=1).standard_error for d in (kept, padded)
    ]
    assert_allclose(*errors, 0.04)
    pvalues = [rs.permutation_test(d, model, seed=1).pvalue for d in (kept, padded)]
    assert_allclose(*pvalues, atol=0.04)


def test_a_wild_outlier_that_is_left_out_leaves_no_trace():
    data = USABLE["a wild response"]
    for statistic, plain in STATISTICS[:4]:
        result = rs.jackknife(data, statistic)
        assert_allclose(np.ravel(result.distribution[0])[-1], plain(data[1:]), 1e-9)


@pytest.mark.parametrize(
    ("data", "statistic"),
    [
        ([1, 2], np.max),
        ([1, 2], rs.Weighted(lambda x, w: np.average(x, weights=w))),
        (([1, 2], [3, 4, 5]), lambda a, b: a.max() - b.max()),
    ],
)
def test_an_empty_poisson_resample_is_a_failed_replicate(data, statistic):
    result = bootstrap(data, statistic, scheme="poisson")
    resamples = [result.resample(i) for i in range(40)]
    empty = [not all(map(len, r if isinstance(r, tuple) else [r])) for r in resamples]
    assert any(empty)
    assert np.isnan(result.distribution).tolist() == empty


def test_strata_without_rows_do_not_count():
    expected = bootstrap(Y, "mean", strata=BASE["g"]).distribution
    unused = pd.Categorical(BASE["g"], ["a", "z", "b"])
    assert_array_equal(bootstrap(Y, "mean", strata=unused).distribution, expected)
    emptied = bootstrap([*Y, np.nan], "mean", strata=[*BASE["g"], "aa"], nan_policy="omit")
    assert_array_equal(emptied.distribution, expected)


@pytest.mark.parametrize(
    "option", ["n_resamples", "scheme", "strata", "groups", "paired", "seed", "nan_policy", "until"]
)
@pytest.mark.parametrize("value", [[1, 2], {}, "zz", -1, 1.5, np.nan, np.ones(2), len], ids=repr)
def test_an_option_of_the_wrong_kind_is_refused(option, value):
    for call in bootstrap, bootstrap_test:
        with pytest.raises(rs.InputError):
            call(BASE, rp.mean("y"), **{option: value})


@pytest.mark.parametrize("option", ["permute", "alternative"])
@pytest.mark.parametrize("value", [["x"], {}, "zz", 1.5, np.ones(2)], ids=repr)
def test_an_option_of_a_test_of_the_wrong_kind_is_refused(option, value):
    for data, statistic in (Y, "mean"), ((X, Y), "t_stat"), (BASE, LINE):
        with pytest.raises(rs.InputError):
            permutation_test(data, statistic, **{option: value})


def test_a_result_too_large_to_hold_is_refused_at_once():
    with pytest.raises(rs.InputError, match="n_resamples"):
        rs.bootstrap(BASE, LINE, n_resamples=2**28)


def test_text_has_no_signs_to_flip():
    with pytest.raises(rs.InputError, match="real numbers"):
        permutation_test(list("abca"), lambda letters: len(set(letters)))


@pytest.mark.parametrize("degree", [3, 4, 5])
@pytest.mark.parametrize(("n", "wild"), [(20, 60), (354, 200), (354, 999), (9000, 999)])
def test_resamples_that_lack_an_outlier_in_x_are_fitted_as_if_it_had_never_been(
    rng, n, wild, degree
):
    data = pd.DataFrame({"x": rng.uniform(15, 25, n), "y": rng.normal(7, 1, n)})
    data.loc[7, "x"] = wild
    result = rs.bootstrap(data, rp.polynomial("y ~ x", degree=degree), n_resamples=20, seed=1)
    lacking = [(i, rows) for i in range(20) if (rows := result.resample(i))["x"].max() < 30]
    assert lacking
    for i, rows in lacking:
        expected = np.polynomial.Polynomial.fit(rows["x"], rows["y"], degree).convert().coef
        np.testing.assert_allclose(result.distribution[i], expected, rtol=1e-6)
