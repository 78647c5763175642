import builtins
import pickle
import subprocess
import sys
from unittest import mock

import formulaic
import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import resample_engine as rs


@pytest.fixture
def data(rng):
    frame = pd.DataFrame(rng.uniform(1, 5, (60, 5)), columns=["y", "x", "z", "my col", "a.b"])
    frame["g"] = pd.Series(rng.choice(list("abc"), 60), dtype=object)
    frame["h"] = pd.Categorical(rng.choice(["low", "high"], 60), categories=["low", "high"])
    frame["year"] = rng.integers(2000, 2004, 60)
    return frame


RIGHT_SIDES = [
    *["1", "x", "x + z + x", "0 + x", "x - 1", "-1 + x", "x + 0 + 1", "`my col` + a.b", "x+z-x"],
    *["g", "0 + g + h", "x + g + h", "g * h", "g:h", "0 + g:h", "x:g + x", "g * x * h", "g / x"],
    *["x %in% g", "(x + z + g)**2", "(g + h) / x", "x:z:g + z:x", "g:h:C(year)", "x*z - x:z"],
    *["C(year)", "C(g, contr.sum)", "C(g, contr.treatment('b'))", "C(g, contr.helmert)"],
    *["C(year, contr.poly)", "C(g, contr.diff) * x", "C(g, levels=['c', 'a', 'b'])"],
    *["np.log(x) + I(x**2/z)", "log(`my col`):z", "{x + 1}", "I((x > 2) & (z <= 3))", "I(g=='a')"],
    *["center(x) + scale(z)", "scale(np.sqrt(x), ddof=0)", "poly(x, 3)", "poly(x, 2, raw=True)"],
    *["bs(x, df=5)", "bs(x, df=5, include_intercept=True)", "bs(x, knots=[2, 3], degree=1):g"],
    *["cr(x, df=4, constraints='center')", "cc(x, df=4)", "I(np.sin(2 * np.pi * x))"],
]


@pytest.mark.parametrize("right", RIGHT_SIDES)
def test_design_equals_formulaics_on_all_rows_and_on_any_subset(data, right):
    wanted = formulaic.model_matrix(f"y ~ {right}", data, context={}).rhs
    formula = rs.Formula(f"y ~ {right}")
    design = pickle.loads(pickle.dumps(formula.design(data)))
    assert design.names == tuple(wanted.columns)
    assert design.intercept == ("Intercept" in wanted)
    assert tuple(dict.fromkeys(design.terms))[design.intercept :] == formula.terms
    for rows in (slice(None), [7, 7, 3], []):
        subset = data.iloc[rows][list(formula.predictor_columns)]
        assert_allclose(design(subset), wanted.to_numpy(dtype=float)[rows], atol=1e-12)


def test_columns_and_terms_are_named_in_order():
    formula = rs.Formula("`a b` + np.log(`c~d`) ~ x:g + I(z / `a b`) + bs(w, df=4)")
    assert formula.columns == ("a b", "c~d", "x", "g", "z", "w")
    assert formula.response_columns == ("a b", "c~d")
    assert formula.responses == ("a b", "np.log(c~d)")
    assert formula.terms == ("I(z / `a b`)", "bs(w, df=4)", "x:g")
    assert pickle.loads(pickle.dumps(formula)) == formula


@pytest.mark.parametrize(
    ("right", "learns"),
    [
        *[(right, True) for right in ("I(center(x)**2)", "poly(x, 2)", "cr(x, 3)", "boxcox(x)")],
        *[(right, False) for right in ("C(g)", "boxcox(x, 0)", "poly(x, 2, raw=True)", "log(x)")],
    ],
)
def test_learns_says_whether_a_transform_has_state(right, learns):
    assert rs.Formula(f"y ~ {right}").learns is learns


def test_plain_formulas_do_not_import_formulaic():
    script = """if True:
        import sys, numpy as np, pandas as pd, resample_engine as rs
        names = [f"gene {i}" for i in range(2000)]
        data = pd.DataFrame(np.arange(4002).reshape(2, -1), columns=[*names, "x"])
        for right in ("x", "1", "0 + x", "x - 1"):
            formula = rs.Formula(" + ".join(f"`{name}`" for name in names) + " ~ " + right)
            assert (formula.response(data) == data[names].to_numpy()).all()
            formula.design(data)(data)
        assert "formulaic" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "Int8", "float16", "int8[pyarrow]", object])
def test_arithmetic_is_in_float64(dtype):
    data = pd.DataFrame({"x": [20, 127], "b": [True, False]}, index=[5, 5]).astype({"x": dtype})
    formula = rs.Formula("I(b + b) ~ I(x**2) + I(-x) + np.reciprocal(x)")
    assert_array_equal(formula.predictors(data), [[400, -20, 1 / 20], [16129, -127, 1 / 127]])
    assert_array_equal(formula.response(data), [[2], [0]])


def test_a_column_may_be_named_like_a_function_or_a_keyword():
    data = pd.DataFrame({"C": [1, 2], "log": [1.0, np.e], "class": [3, 4], "np": [0, 1]})
    design = rs.Formula("C ~ C(C) + log(log) + I(`class` + np) - 1").design(data)
    assert_allclose(design(data), [[1, 0, 0, 3], [0, 1, 1, 5]])


@pytest.mark.parametrize("dtype", ["str", object, "category"])
def test_an_unseen_level_is_nan_and_never_the_baseline(dtype):
    data = pd.DataFrame({"x": [1, 2, 3], "g": ["a", "b", "c"]}).astype({"g": dtype})
    formula = rs.Formula("y ~ x + g")
    assert_array_equal(formula.design(data[:2])(data), [[1, 1, 0], [1, 2, 1], [1, 3, np.nan]])
    assert_array_equal(np.isnan(formula.design(data[:1])(data)).any(axis=1), [False, True, True])


def test_splines_extrapolate(data):
    design = rs.Formula("y ~ bs(x, df=5)").design(data)
    weights = np.linalg.lstsq(design(data), data.x**3)[0]
    assert_allclose(design(pd.DataFrame({"x": [-1, 9]})) @ weights, [-1, 729])


def test_boxcox_keeps_the_maximum_likelihood_lambda(data):
    wanted, lmbda = stats.boxcox(data.x)
    assert_allclose(rs.Formula("y ~ 0 + boxcox(x)").design(data)(data[:3])[:, 0], wanted[:3])
    assert_allclose(rs.Formula(f"boxcox(x, {lmbda}) ~ 1").response(data)[:, 0], wanted)


def test_groupings_and_outcomes_keep_their_labels(data):
    assert_array_equal(rs.Formula("y ~ I(x > 3)").grouping(data), data.x > 3)
    assert rs.Formula("y ~ C(year)").grouping(data).dtype.kind == "i"
    assert list(rs.Formula("y ~ h").grouping(data).categories) == ["low", "high"]
    ordered = rs.Formula("y ~ C(g, levels=['c', 'b', 'a'])").grouping(data)
    assert (list(ordered), list(ordered.categories)) == (list(data.g), ["c", "b", "a"])
    assert_array_equal(rs.Formula("g ~ x").outcome(data), data.g)


@pytest.mark.parametrize(
    ("text", "method", "message"),
    [
        ("y ~ np.log(year - 2000)", "design", r"np.log\(year - 2000\) .* in \d+ of 60 rows"),
        ("sqrt(-y) ~ x", "response", "60 of 60 rows"),
        ("y ~ I(log(-x) > 0)", "grouping", "undefined"),
        ("y ~ I(x * 9**9**9)", "design", "infinite"),
        ("y ~ boxcox(x - 3)", "design", "positive"),
        ("g ~ x", "response", "'g' must be numeric"),
        ("y ~ log(g)", "design", "'g' must be numeric"),
        ("y ~ day", "design", "dates"),
        ("y ~ mixed", "design", "mixes"),
        ("y ~ I(g == 1)", "design", "compares a number with text"),
        ("y ~ I(x & z)", "design", "true or false"),
        ("y ~ poly(year, 4)", "design", "5 distinct values"),
        ("y ~ C(g, levels=['a', 'b'])", "design", "'c'"),
        ("y ~ C(g, contr.treatment('q'))", "design", "not among"),
        ("y ~ bs(x, df=1)", "design", "df"),
        ("y ~ C(x):C(z):g", "design", "limit of 5,000"),
        ("y ~ C(x, contr.poly)", "design", "limit of 31"),
        ("y ~ g + h", "grouping", "one grouping"),
        ("y ~ 1", "grouping", "one grouping"),
        ("y ~ scale(x)", "predictors", "one numeric column"),
        ("y ~ x:z", "predictors", "one numeric column"),
        ("y + z ~ x", "outcome", "2 responses"),
    ],
)
def test_data_that_do_not_suit_a_formula_are_refused(data, text, method, message):
    data = data.assign(day=pd.date_range("2020", periods=60), mixed=[1, "a"] * 30)
    with pytest.raises(rs.InputError, match=message):
        getattr(rs.Formula(text), method)(data)


def test_too_many_levels_are_refused():
    with pytest.raises(rs.InputError, match="2,001 levels"):
        rs.Formula("y ~ C(x)").design(pd.DataFrame({"x": range(2001)}))


def names(count):
    return "+".join(f"x{i}" for i in range(count))


@pytest.mark.parametrize(
    "text",
    [
        *[None, "", "x", "~ x", "y ~", "y ~ 0", "1 ~ x", "y ~ x ~ z", "y ~ x | z", "y ~ np.log(.)"],
        *["y ~ my col", "y ~ `x", "y ~ (x", "y ~ 2*x", "y ~ x**2", "y ~ I(x^2)", "y ~ I(2)"],
        *["y - z ~ x", "y - 1 ~ x", "y**2 ~ x", "y / z ~ x", "boxcox(y) ~ x", "scale(y) ~ x"],
        *["y ~ lag(x)", "y ~ I(x - x.mean())", "y ~ I(x[0])", "y ~ np.cumsum(x)", "y ~ log(C(g))"],
        *["y ~ print(x)", "y ~ I(x.__class__)", "y ~ I(lambda: x)", "y ~ {[x for x in z]}"],
        *["y ~ np.log(x, out=z)", "y ~ log(x, 2)", "y ~ bs(x, df=z)", "y ~ scale(x, _state=1)"],
        *["y ~ poly(x, 1000000)", "y ~ bs(x, df=1000000)", "y ~ I(x > 1 & z < 2)"],
        pytest.param(f"y ~ ({names(26)})**20", id="power"),
        pytest.param(f"y ~ ({names(40)})**4", id="interactions"),
        pytest.param("y ~ " + names(30).replace("+", "*"), id="product"),
        pytest.param(f"y ~ {names(10_001)}", id="sum"),
        pytest.param(f"y ~ I({names(5000)})", id="depth"),
    ],
)
def test_text_outside_the_language_is_refused(text):
    with pytest.raises(rs.InputError):
        rs.Formula(text)


PIECES = [*"xzg+-*/:^()[]{}`'\",.=<>&|~%\\ 012", "**", "I(", "C(", "bs(", "np.", "log(", "print("]
ARGUMENTS = ["x", "g", "2", "-1", "1e999", "'a'", "[1, 2]", "[]", "None", "x > 2", "contr.poly"]
CALLS = st.builds(
    lambda name, arguments: f"{name}({', '.join(arguments)})",
    st.sampled_from(["I", "C", "bs", "cr", "cc", "poly", "scale", "center", "boxcox", "log"]),
    st.lists(st.sampled_from(ARGUMENTS), max_size=4),
)
SOUP = st.lists(st.sampled_from(PIECES) | CALLS, max_size=8).map("".join)
SMALL = pd.DataFrame({"x": [1.0, 2, 4, 5], "z": [0, 1, 0, 2], "g": list("abab")})


@settings(max_examples=600, derandomize=True, database=None, deadline=None)
@given(st.text() | SOUP.map("x ~ {}".format) | SOUP.map("{} ~ x".format) | CALLS.map("x~{}".format))
@example("x ~ I(print(x))")
def test_any_text_gives_a_formula_or_an_input_error_and_runs_nothing(text):
    with mock.patch.object(builtins, "print") as called:
        try:
            formula = rs.Formula(text)
            if set(formula.columns) <= set(SMALL):
                design = formula.design(SMALL)
                assert design(SMALL).shape == (4, len(design.names))
                formula.response(SMALL)
        except rs.InputError:
            pass
    called.assert_not_called()
