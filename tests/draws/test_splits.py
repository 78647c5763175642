"""Which rows the splits of cross-validation hold out."""

import numpy as np
import pandas as pd
import pytest
from sklearn import model_selection as selection
from sklearn.linear_model import LinearRegression, SGDRegressor

import resample_engine as rs
import resample_plugins as rp

LINE = rp.ols("y ~ x")


@pytest.fixture
def data(rng):
    x = rng.normal(size=60)
    return pd.DataFrame({"x": x, "y": x + rng.normal(size=60), "pair": np.arange(60) // 2})


def held_out(result):
    return [result.resample(i)[1] for i in range(result.n_resamples)]


@pytest.mark.parametrize("strata", ["y", "pair"])
def test_every_row_of_a_small_stratum_has_the_same_chance_of_being_held_out(data, strata):
    result = rs.cross_validate(data, LINE, cv=rs.Holdout(0.2), strata=strata, repeats=400, seed=1)
    tests = held_out(result)
    assert {len(test) for test in tests} == {12}
    assert len({tuple(test) for test in tests}) > 390
    # 0.08 is four binomial standard errors.
    assert np.bincount(np.concatenate(tests)) / 400 == pytest.approx([0.2] * 60, abs=0.08)


@pytest.mark.parametrize("strata", ["y", "pair"])
def test_folds_with_small_strata_differ_between_repeats(data, strata):
    tests = held_out(rs.cross_validate(data, LINE, cv=5, strata=strata, repeats=10, seed=1))
    assert len({tuple(test) for test in tests}) == 50
    assert all(len(test) == data[strata][test].nunique() == 12 for test in tests)


def test_a_measurement_as_strata_is_spread_over_the_folds(data):
    def spread(**options):
        result = rs.cross_validate(data, LINE, cv=5, repeats=10, seed=1, **options)
        return np.std([data.y.rank()[test].mean() for test in held_out(result)])

    assert spread(strata="y") < spread() / 2


@pytest.mark.parametrize("sizes", [[300, 200] + [5] * 18, list(range(1, 41))])
def test_groups_fill_the_folds_as_evenly_as_in_group_k_fold(rng, sizes):
    site = np.repeat(range(len(sizes)), sizes)
    data = pd.DataFrame(rng.normal(size=(len(site), 2)), columns=["x", "y"])
    tests = held_out(rs.cross_validate(data, LINE, cv=3, groups=site, repeats=4, seed=1))
    best = max(len(test) for _, test in selection.GroupKFold(3).split(data, groups=site))
    assert max(map(len, tests)) <= 1.02 * best
    assert all(set(site[test]).isdisjoint(np.delete(site, test)) for test in tests)
    assert len(sizes) == 20 or len({tuple(test) for test in tests}) == 12


@pytest.mark.parametrize(
    "options", [{"groups": "site"}, {"strata": "pair"}, {"strata": "pair", "cv": rs.Holdout()}]
)
def test_uneven_splits_are_the_same_on_disk(data, tmp_path, options):
    data["site"] = np.sqrt(np.arange(60)).astype(int)
    data.to_parquet(path := tmp_path / "data.parquet", row_group_size=25)
    options = {"cv": 3, "repeats": 2, "seed": 1} | options
    stored, held = (rs.cross_validate(d, LINE, **options).fold_scores for d in (path, data))
    assert stored == pytest.approx(held)


def test_a_splitter_sees_the_predictors_their_index_and_the_groups(data):
    seen = []

    class Halves:
        def split(self, x, y, groups):
            seen.extend([x, y, groups])
            yield np.arange(30), np.arange(30, 60)

    data = data.set_index(pd.date_range("2020-01-01", periods=60)).assign(pair=data.pair.array * 7)
    rs.cross_validate(data, LINE, cv=Halves(), groups="pair")
    pd.testing.assert_frame_equal(seen[0], data[["x"]])
    assert (seen[1].tolist(), seen[2].tolist()) == (data.y.tolist(), data.pair.tolist())


@pytest.mark.parametrize("form", [list, iter])
def test_a_list_of_splits_counts_the_rows_as_passed(data, form):
    data.loc[[3, 40], "x"] = np.nan
    pairs, complete = list(selection.KFold(3).split(data)), data.x.notna().to_numpy()
    result = rs.cross_validate(data, LINE, cv=form(pairs), nan_policy="omit")
    kept = [[rows[complete[rows]] for rows in pair] for pair in pairs]
    wanted = selection.cross_val_score(
        LinearRegression(), data[["x"]], data.y, cv=kept, scoring="neg_mean_squared_error"
    )
    assert result.fold_scores == pytest.approx(-wanted)


def test_training_rows_keep_the_splitters_order(data):
    model, cv = SGDRegressor(shuffle=False), selection.ShuffleSplit(2, random_state=0)
    result = rs.cross_validate(data, rp.estimator(model, "y ~ x"), cv=cv, metric="r2")
    wanted = selection.cross_val_score(model, data[["x"]], data.y, cv=cv)
    assert result.fold_scores == pytest.approx(wanted, rel=1e-12)
