"""Statistics made of statistics, against pandas and statsmodels on the same resamples."""

import itertools

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.metrics import f1_score, matthews_corrcoef

import resample_engine as rs
import resample_plugins as rp


def experiment(n=240, seed=0):
    rng = np.random.default_rng(seed)
    user = rng.integers(0, n // 4, n)
    x = rng.normal(size=n)
    m = 0.5 * x + rng.normal(size=n)
    return pd.DataFrame(
        {
            "user": user,
            "arm": np.array(["A", "B", "C"])[user % 3],
            "site": np.array(["north", "south"])[user // 3 % 2],
            "device": rng.choice(["phone", "desk"], n),
            "x": x,
            "m": m,
            "y": 5 + m + rng.normal(size=n),
            "clicks": rng.poisson(2, n),
            "views": 5 + rng.poisson(9, n),
        }
    )


TABLE = experiment()


def rate(d):
    return d.clicks.sum() / d.views.sum()


def spread(d):
    return d.y.max() - d.y.min()


def slopes(d, formula="y ~ x"):
    return smf.ols(formula, d).fit().params


def by_level(function, by="arm"):
    return lambda d: np.array([function(rows) for _, rows in d.groupby(by)])


def lifts(function):
    return lambda d: (each := by_level(function)(d))[1:] / each[0] - 1


def all_pairs(function):
    return lambda d: (each := by_level(function)(d))[[1, 2, 2]] - each[[0, 0, 1]]


def between_devices(d):
    return d.y[d.device == "desk"].mean() - d.y[d.device == "phone"].mean()


METRICS = {"y": rp.mean("y"), "ctr": rp.ratio("clicks", "views"), "p90": rp.quantile("y", q=0.9)}


def metrics(d):
    return [d.y.mean(), rate(d), d.y.quantile(0.9)]


CASES = {
    "dict": (METRICS, metrics),
    "dict with a function": (
        {"sd": rp.std("y"), "range": spread},
        lambda d: [d.y.std(), spread(d)],
    ),
    "each mean": (rp.each(rp.mean("y"), by="arm"), by_level(lambda d: d.y.mean())),
    "each median of two columns": (
        rp.each(rp.median("y"), by=["arm", "device"]),
        by_level(lambda d: d.y.median(), ["arm", "device"]),
    ),
    "each regression": (rp.each(rp.ols("y ~ x"), by="arm"), by_level(slopes)),
    "each function": (rp.each(spread, by="device"), by_level(spread, "device")),
    "each trimmed mean": (
        rp.each(rp.trimmed_mean("y"), by="arm"),
        by_level(lambda d: stats.trim_mean(d.y, 0.2)),
    ),
    "each comparison": (
        rp.each(rp.mean_difference("y ~ device"), by="arm"),
        by_level(between_devices),
    ),
    "lift": (rp.contrast(METRICS, by="arm", control="A", kind="lift"), lifts(metrics)),
    "all pairs": (rp.contrast(rp.variance("y"), by="arm"), all_pairs(lambda d: d.y.var())),
    "contrast of regressions": (rp.contrast(rp.ols("y ~ x"), by="arm"), all_pairs(slopes)),
    "contrast in each": (
        rp.each(rp.contrast(rp.mean("y"), by="arm", control="A", kind="lift"), by="device"),
        by_level(lifts(lambda d: d.y.mean()), "device"),
    ),
    "mediation": (
        rp.derive(lambda a, b: a["x"] * b["m"], a=rp.ols("m ~ x"), b=rp.ols("y ~ x + m")),
        lambda d: slopes(d, "m ~ x")["x"] * slopes(d, "y ~ x + m")["m"],
    ),
    "derived in each": (
        rp.each(rp.derive(np.divide, rp.std("y"), rp.median("y")), by="arm"),
        by_level(lambda d: d.y.std() / d.y.median()),
    ),
    "derived from each": (
        rp.derive(lambda m: m.max(axis=1) - m.min(axis=1), rp.each(rp.mean("y"), by="arm")),
        lambda d: (means := d.groupby("arm").y.mean()).max() - means.min(),
    ),
    "different groups": (
        {"device": rp.mean_difference("y ~ device"), "all": rp.mean("y")},
        lambda d: [between_devices(d), d.y.mean()],
    ),
    "difference of regressions": (
        rp.difference(rp.ols("y ~ x"), by="device"),
        lambda d: np.subtract(*by_level(slopes, "device")(d)),
    ),
}

DESIGNS = {
    "rows": {},
    "clusters": {"groups": "user"},
    "strata": {"strata": "site"},
    "poisson": {"scheme": "poisson"},
    "blocks": {"scheme": rs.Blocks(length=5)},
}


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("case", CASES)
def test_replicates_are_the_plain_computation_on_their_resamples(case, design):
    statistic, plain = CASES[case]
    result = rs.bootstrap(TABLE, statistic, n_resamples=40, seed=1, **DESIGNS[design])
    assert_allclose(np.ravel(result.estimate), np.ravel(plain(TABLE)), rtol=1e-9)
    for i in 0, 39:
        expected = np.ravel(plain(result.resample(i)))
        assert_allclose(np.ravel(np.asarray(result.distribution)[i]), expected, rtol=1e-7)
    low, high = result.confidence_interval()
    assert np.all(np.asarray(low) < np.asarray(high))


@pytest.mark.parametrize("strata", [None, "site", "arm"])
def test_levels_may_span_many_blocks_of_draws(strata):
    table = experiment(90_000)
    for statistic, plain in CASES["each mean"], CASES["each regression"]:
        given = {"n_resamples": 20, "seed": 1, "strata": strata, "method": "percentile"}
        result = rs.bootstrap(table, statistic, **given)
        assert result.route == "sums"
        assert_allclose(np.asarray(result.distribution)[7], np.ravel(plain(result.resample(7))))
        stored = rs.bootstrap(dd.from_pandas(table, 4), statistic, **given)
        assert_allclose(stored.distribution, result.distribution)


@pytest.mark.parametrize("design", ["rows", "clusters", "strata"])
@pytest.mark.parametrize("case", ["each mean", "contrast of regressions", "mediation", "lift"])
def test_data_on_disk_give_the_same_replicates(case, design):
    given = {"n_resamples": 40, "seed": 1, **DESIGNS[design]}
    held = rs.bootstrap(TABLE, CASES[case][0], **given)
    stored = rs.bootstrap(dd.from_pandas(TABLE, 3), CASES[case][0], **given)
    assert_allclose(stored.distribution, held.distribution, rtol=1e-7)
    assert_allclose(stored.confidence_interval(), held.confidence_interval(), rtol=1e-6)


@pytest.mark.parametrize(
    ("statistic", "names"),
    [
        ({"m": rp.mean("y"), "fit": rp.ols("y ~ x")}, ["m", "fit: Intercept", "fit: x"]),
        (
            rp.each(rp.mean("y"), by=["site", "arm"]),
            [f"{s}, {a}" for s in ("north", "south") for a in "ABC"],
        ),
        (rp.contrast(rp.mean("y"), by="arm"), ["B vs A", "C vs A", "C vs B"]),
        (rp.contrast({"y": rp.mean("y")}, by="arm", control="B"), ["A vs B: y", "C vs B: y"]),
        (rp.derive(np.exp, rp.ols("y ~ x")), ["Intercept", "x"]),
    ],
)
def test_values_are_named_by_key_level_and_contrast(statistic, names):
    assert list(rs.evaluate(TABLE, statistic).index) == names


def test_a_level_that_is_not_drawn_has_no_value():
    table = pd.DataFrame({"g": ["a"] * 30 + ["b"] * 2, "y": np.arange(32.0)})
    for statistic in rp.mean("y"), rp.median("y"), spread:
        result = rs.bootstrap(table, rp.each(statistic, by="g"), n_resamples=60, seed=1)
        absent = ["b" not in set(result.resample(i).g) for i in range(60)]
        assert any(absent)
        assert np.isnan(np.asarray(result.distribution)).tolist() == [[False, a] for a in absent]


@pytest.mark.parametrize(
    ("statistic", "message"),
    [
        (lambda: {}, "empty"),
        (lambda: rp.contrast(rp.mean("y"), by="arm", control="Z"), "control"),
        (lambda: rp.contrast(rp.mean("y"), by="arm", kind="odds"), "kind"),
        (lambda: rp.each(rp.mean("y"), by="country"), "country"),
        (lambda: rp.each(rp.mean_difference("y ~ arm"), by="site"), "takes 2 groups"),
        (lambda: rp.derive(rp.mean("y")), "function"),
    ],
)
def test_a_statistic_that_cannot_be_composed_is_refused(statistic, message):
    with pytest.raises(rs.InputError, match=message):
        rs.bootstrap(TABLE, statistic(), n_resamples=9)


def test_each_value_gets_the_interval_that_it_would_get_alone():
    table = TABLE.assign(bought=(TABLE.x > 1) * 1.0)
    parts = {"bought": rp.mean("bought"), "median": rp.median("y")}
    result = rs.bootstrap(table, rp.each(parts, by="arm"), n_resamples=99, seed=1)
    ends = np.transpose(result.confidence_interval())
    alone = [
        tuple(rs.bootstrap(rows, part, n_resamples=99, seed=1).confidence_interval())
        for _, rows in table.groupby("arm")
        for part in parts.values()
    ]
    assert_allclose(ends, alone)


def test_a_contrast_plots_as_a_forest_with_the_controls_line(tmp_path):
    ratio = rp.contrast(rp.mean("y"), by="device", kind="ratio")
    rs.bootstrap(TABLE, ratio, n_resamples=99, seed=1).save(path := tmp_path / "ratio.rs")
    ax = rs.open_result(path).plot()
    assert [label.get_text() for label in ax.get_yticklabels()] == ["phone vs desk"]
    assert [1, 1] in [list(line.get_xdata()) for line in ax.lines]


def test_the_standard_error_of_a_contrast_is_welchs():
    result = rs.bootstrap(TABLE, rp.contrast(rp.mean("y"), by="device"), n_resamples=999, seed=1)
    phone, desk = (TABLE.y[TABLE.device == device] for device in ("phone", "desk"))
    expected = stats.ttest_ind(phone, desk, equal_var=False).confidence_interval()
    found = np.ravel(result.confidence_interval(method="studentized"))
    assert_allclose(found, expected, atol=0.1 * np.ptp(expected))


def test_the_quantiles_of_levels_have_the_law_of_resampling_the_whole_table():
    table = pd.DataFrame({"g": [*"aaab"], "y": [1.0, 2, 4, 8]})
    result = rs.bootstrap(table, rp.each(rp.median("y"), by="g"), n_resamples=20_000, seed=1)
    assert result.route == "order statistics"
    resamples = [table.y[[*rows]] for rows in itertools.product(range(4), repeat=4)]
    exact = pd.Series([y[y < 8].median() for y in resamples]).value_counts(True, dropna=False)
    found = pd.Series(np.asarray(result.distribution)[:, 0]).value_counts(True, dropna=False)
    assert_allclose(found[exact.index], exact, atol=0.012)


@pytest.mark.parametrize(
    "compose",
    [lambda iv: {"iv": iv}, lambda iv: rp.derive(np.exp, iv), lambda iv: rp.each(iv, by="g")],
)
def test_a_composed_statistic_keeps_the_note_of_weak_instruments(compose, rng):
    data = dict(zip("xyz", rng.normal(size=(3, 80)))) | {"g": np.arange(80) % 2}
    result = rs.bootstrap(data, compose(rp.iv("y ~ x", instruments="z")), n_resamples=19, seed=1)
    assert any("instruments are weak" in note for note in result.notes)


@pytest.mark.parametrize("options", [{"scheme": "residual"}, {"scheme": "wild", "groups": "user"}])
def test_a_function_of_one_regression_takes_its_new_responses(options):
    model, given = rp.ols("y ~ x + m"), {"n_resamples": 40, "seed": 1, **options}
    result = rs.bootstrap(TABLE, rp.derive(lambda b: b["x"] / b["m"], model), **given)
    alone = rs.bootstrap(TABLE, model, **given).distribution
    assert result.route == "responses"
    assert_allclose(result.distribution, alone[:, 1] / alone[:, 2])
    refitted = slopes(result.resample(3), "y ~ x + m")
    assert_allclose(result.distribution[3], refitted["x"] / refitted["m"])


def test_days_are_named_and_chosen_as_they_are_written():
    table = {"day": pd.to_datetime(["2024-03-01", "2024-03-02"]), "y": [1, 4]}
    for control in "2024-03-01", pd.Timestamp("2024-03-01"):
        found = rs.evaluate(table, rp.contrast(rp.mean("y"), by="day", control=control))
        assert found.to_dict() == {"2024-03-02 vs 2024-03-01": 3}


def test_a_part_keeps_its_own_interval_and_remark(tmp_path):
    chosen, given = rp.stepwise("y ~ x + m + clicks"), {"n_resamples": 60, "seed": 1}
    alone = rs.bootstrap(TABLE, chosen, **given)
    rs.bootstrap(TABLE, {"fit": chosen, "mean": rp.mean("y")}, **given).save(tmp_path / "both")
    both = rs.open_result(tmp_path / "both")
    columns = ["low", "high", "method"]
    pd.testing.assert_frame_equal(both.to_frame()[columns][:-1], alone.to_frame()[columns])
    assert any(f"fit: {note}" in both.notes for note in alone.notes)


@pytest.mark.parametrize("design", [{}, {"groups": "user"}])
def test_metrics_that_learn_their_classes_keep_a_fast_route(design):
    table = TABLE.assign(true=(TABLE.y > 5) * 1, said=(TABLE.m > 0) * 1)
    scores = {name: rp.metric(name, "true", "said") for name in ("f1", "mcc")}
    given = {"n_resamples": 20, "seed": 1, **design}
    assert "rows" not in rs.bootstrap(table, scores, **given).route.replace("distinct rows", "")
    result = rs.bootstrap(table, rp.each(scores, by="device"), **given)
    assert "rows" not in result.route.replace("distinct rows", "")
    plain = by_level(lambda d: [f(d.true, d.said) for f in (f1_score, matthews_corrcoef)], "device")
    assert_allclose(result.distribution[7], plain(result.resample(7)).ravel())


@pytest.mark.parametrize("on_disk", [False, True])
@pytest.mark.parametrize(
    "design", [{}, {"groups": "user"}, {"weights": "views"}, {"groups": "user", "counts": "views"}]
)
def test_a_studentized_mean_is_the_same_beside_a_part_on_another_route(design, on_disk):
    table = experiment(12_000).assign(user=lambda d: d.user % 50, y=lambda d: d.y + d.user % 7)
    data = dd.from_pandas(table, npartitions=3) if on_disk else table
    options = {"method": "studentized", "n_resamples": 49, "seed": 1, "workers": 1, **design}
    both = rs.bootstrap(data, {"mean": rp.mean("y"), "line": rp.ols("y ~ x")}, **options)
    alone = rs.bootstrap(table, rp.mean("y"), **options)
    assert_allclose(
        [end["mean"] for end in both.confidence_interval()], alone.confidence_interval()
    )


def test_parts_on_different_routes_take_the_same_changed_columns():
    parts = rp.mean("y"), rs.Rows(lambda d, seed: d.y.max(), columns=["y"])
    gap = rp.derive(lambda mean, most: most - mean, *parts)
    result = rs.permutation_test(TABLE[["y"]], gap, permute="signs", n_resamples=19, seed=1)
    flipped = [result.resample(i).y for i in range(19)]
    assert_allclose(result.null_distribution, [y.max() - y.mean() for y in flipped])


def test_a_parametric_bootstrap_gives_parts_of_different_kinds_the_same_data():
    scheme = rs.Parametric(lambda data, rng: data.assign(y=rng.normal(size=len(data))))
    parts = {"mean": rp.mean("y"), "median": rp.median("y"), "spread": spread}
    result = rs.bootstrap(TABLE, parts, scheme=scheme, n_resamples=9, seed=1)
    simulated = [result.resample(i) for i in range(9)]
    assert_allclose(result.distribution, [[d.y.mean(), d.y.median(), spread(d)] for d in simulated])


@pytest.mark.parametrize("moved", [0, 0.5, 1])
@pytest.mark.parametrize("name", ["mean", "median", "std"])
def test_simulated_levels_are_those_of_each_data_set(name, moved):
    def simulate(data, rng):
        arm = rng.permutation(data.side) if rng.random() < moved else data.side
        return data.assign(y=1e7 + rng.normal(size=len(data)), side=arm)

    table, scheme = TABLE.assign(side=TABLE.user % 3), rs.Parametric(simulate)
    each = rp.each(getattr(rp, name)("y"), by="side")
    result = rs.bootstrap(table, each, scheme=scheme, n_resamples=20, seed=1)
    expected = [result.resample(i).groupby("side").y.agg(name) for i in range(20)]
    assert_allclose(result.distribution, expected, rtol=1e-8)


def test_a_part_compares_the_simulated_groups_and_not_the_datas():
    def simulate(data, rng):
        return data.assign(y=rng.normal(size=len(data)), side=rng.permutation(data.side))

    table, gap = TABLE.assign(side=TABLE.user % 2), rp.mean_difference("y ~ side")
    parts = {"mean": rp.mean("y"), "gap": gap}
    result = rs.bootstrap(table, parts, scheme=rs.Parametric(simulate), n_resamples=9, seed=1)
    means = [result.resample(i).groupby("side").y.mean() for i in range(9)]
    assert_allclose(result.distribution[:, 1], [each[0] - each[1] for each in means])


def test_crossed_clusters_and_crossed_levels_are_named_alike():
    table = TABLE.assign(dose=TABLE.user % 2 * 1.0, day=pd.to_datetime(TABLE.user % 3, unit="D"))
    levels = rs.evaluate(table, rp.each(rp.mean("y"), ["dose", "day"])).index
    assert levels[0] == "0, 1970-01-01"
    assert list(rs.jackknife(table, rp.mean("y"), groups=["dose", "day"]).labels) == list(levels)
