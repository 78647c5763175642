"""Choosing columns with a dot, and coefficients with `terms`."""

import numpy as np
import pandas as pd
import pytest

import resample_engine as rs
import resample_plugins as rp
from tests.regression.panels import panel

DATA = panel()[["y", "x", "w", "state", "weight"]]
RUN = {"n_resamples": 20, "seed": 1}


@pytest.mark.parametrize(
    ("dotted", "spelt", "options"),
    [
        (rp.ols("y ~ ."), rp.ols("y ~ x + w + state + weight"), {}),
        (rp.ols("Y ~ . - 1"), rp.ols("y ~ x + w + weight - 1"), {"groups": "State"}),
        (
            rp.ols("y ~ .", weights="weight"),
            rp.ols("y ~ x + w", weights="weight"),
            {"strata": "state"},
        ),
        (rp.ols("y ~ . - weight | state"), rp.ols("y ~ x + w | state"), {}),
        (rp.ols("abs(y) ~ (. - weight)**2"), rp.ols("abs(y) ~ x * w"), {"groups": "state"}),
        (
            rp.r_squared(rp.ols("y ~ . + I(x**2)")),
            rp.r_squared("y ~ x + w + state + weight + I(x**2)"),
            {},
        ),
        (
            rp.f_stat("y ~ .", reduced="y ~ x"),
            rp.f_stat("y ~ x + w + state + weight", reduced="y ~ x"),
            {},
        ),
        (rp.t_stat(". ~ I(state > 5)"), rp.t_stat("y + x + w + weight ~ I(state > 5)"), {}),
        (rp.t_stat(". - w ~ I(state > 5)"), rp.t_stat("y + x + weight ~ I(state > 5)"), {}),
    ],
)
def test_a_dot_is_all_other_columns(dotted, spelt, options):
    found, wanted = (rs.bootstrap(DATA, form, **RUN, **options) for form in (dotted, spelt))
    assert found.scalar or found.names == wanted.names
    np.testing.assert_array_equal(found.replicates, wanted.replicates)


def test_a_dot_works_in_every_call_and_on_files(tmp_path):
    data = DATA[["y", "x", "w"]].rename(columns={"w": "my w"})
    dotted, spelt = rp.ols("y ~ ."), rp.ols("y ~ x + `my w`")
    data.to_csv(tmp_path / "data.csv", index=False)
    data.to_parquet(tmp_path / "data.parquet")
    wanted = rs.evaluate(data, spelt)
    for source in data, data.to_dict("list"), tmp_path / "data.csv", tmp_path / "data.parquet":
        pd.testing.assert_series_equal(
            rs.jackknife(source, dotted).estimate, wanted, check_names=False
        )
    pd.testing.assert_series_equal(rs.fit(data, dotted).coefficients, wanted, check_names=False)
    assert (
        rs.cross_validate(data, dotted, seed=1).score
        == rs.cross_validate(data, spelt, seed=1).score
    )
    for test in rs.permutation_test, rs.bootstrap_test:
        assert test(data, dotted, **RUN).pvalue.equals(test(data, spelt, **RUN).pvalue)
    jobs = {"a": rs.Job(rs.jackknife, tmp_path / "data.csv", dotted)}
    assert rs.run(jobs, seed=1).to_frame().estimate.tolist() == pytest.approx(wanted.tolist())


def test_a_dot_leaves_out_the_column_that_splits_a_job():
    job = rs.Job(rs.jackknife, DATA[["y", "x", "state"]], rp.ols("y ~ ."), by="state")
    assert set(rs.run({"a": job}, seed=1).to_frame().name) == {"Intercept", "x"}


@pytest.mark.parametrize(
    "formula", [". ~ .", "y ~ np.log(.)", "y ~ x | .", "y + x + w + state + weight ~ ."]
)
def test_a_dot_that_means_nothing_is_refused(formula):
    with pytest.raises(rs.InputError, match=r"dot|one response"):
        rs.evaluate(DATA, rp.ols(formula))


@pytest.mark.parametrize(
    ("plugin", "arguments", "terms", "names"),
    [
        (rp.ols, ["y ~ x + w"], ["w", "Intercept"], ["w", "Intercept"]),
        (rp.ols, ["y ~ x + C(state > 5)"], "C(state > 5)", ["C(state > 5)[T.True]"]),
        (rp.polynomial, ["y ~ x", 3], ["x^2"], ["x^2"]),
        (rp.ridge, ["y ~ x + w"], ["w"], ["w"]),
        (rp.quantile_regression, ["y ~ x + w"], ["w"], ["w"]),
        (rp.stepwise, ["y ~ x + w"], ["w"], ["w"]),
        (rp.step, ["y ~ x", 2], ["Intercept"], ["Intercept"]),
    ],
)
def test_terms_choose_what_is_reported_and_leave_the_fit_alone(plugin, arguments, terms, names):
    some, every = plugin(*arguments, terms=terms), plugin(*arguments)
    found, wanted = (rs.bootstrap(DATA, model, **RUN) for model in (some, every))
    assert list(found.names) == names == list(rs.fit(DATA, some).coefficients.index)
    places = [wanted.names.index(name) for name in names]
    np.testing.assert_allclose(found.replicates, wanted.replicates[:, places])
    scores = [rs.cross_validate(DATA, model, seed=1).score for model in (some, every)]
    assert scores[0] == pytest.approx(scores[1])


def test_a_chosen_term_has_the_test_that_it_has_among_all():
    some, every = (
        rs.permutation_test(DATA, rp.ols("y ~ x + w", terms=t), **RUN) for t in (["w"], None)
    )
    np.testing.assert_allclose(some.replicates[:, 0], every.replicates[:, 1])


@pytest.mark.parametrize("terms", [["z"], [], [1]])
def test_unknown_terms_are_refused(terms):
    with pytest.raises(rs.InputError, match="terms"):
        rs.evaluate(DATA, rp.ols("y ~ x + w", terms=terms))
