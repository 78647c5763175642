import contextlib

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import resample_engine as rs
from resample_engine.batch import objects
from resample_engine.batch.literal import WrittenCall, arguments, parse


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("2", 2),
        ("-1e-3", -0.001),
        ("False", False),
        ("none", None),
        ("1, 2,x", (1, 2, "x")),
        ("5,", (5,)),
        ("[[1, 2], []]", [[1, 2], []]),
        ("{x: [1, 2], 'a b': u}", {"x": [1, 2], "a b": "u"}),
        ("'a, b'", "a, b"),
        ("'2'", "2"),
        ("driver's age,owner's age", ("driver's age", "owner's age")),
        (
            "ols(y ~ C(g) + I(x == 1), weights=w)",
            WrittenCall("ols", ("y ~ C(g) + I(x == 1)",), {"weights": "w"}),
        ),
    ],
)
def test_values(text, value):
    assert parse(text) == value
    assert type(parse(text)) is type(value)


@pytest.mark.parametrize(
    "text",
    ["007", "nan", "1_000", "Rate (%)", "np.log(y) ~ bs(x, df=3)", "I(y) ~ C(g)", "`a,b` ~ `c)`"],
)
def test_names_and_formulas_stay_text(text):
    assert arguments([text]) == ((text,), {})


@pytest.mark.parametrize(
    "words", [["a=[1"], ["a="], ["a=1", "a=2"], ["1,,2"], ["[" * 99 + "]" * 99]]
)
def test_slips_are_refused(words):
    with pytest.raises(rs.InputError):
        arguments(words)


def made(name, *words):
    return objects.statistic(WrittenCall(name, *arguments(words)), compare=True)


def test_commas_compare_models_unless_the_parameter_takes_a_list():
    assert len(made("polynomial", "y ~ x", "degree=1,2,3")) == 3
    assert len(made("step", "y ~ x", "bins=2,3", "cuts=width,quantile")) == 4
    assert isinstance(made("step", "y ~ x", "cuts=1,2"), rs.Form)
    assert made("quantile", "x", "q=0.1,0.9").q == [0.1, 0.9]
    assert list(made("mean", "a,weight(kg)").columns) == ["a", "weight(kg)"]
    assert isinstance(made("prediction", "ols(y ~ x)", "at=1,2"), rs.Form)


def test_without_annotations_commas_compare_and_brackets_make_a_list():
    def echo(word):
        return objects.statistic(
            WrittenCall("f", *arguments([word])), compare=True, factory=lambda k: [k]
        )

    assert echo("k=1,2") == [[1], [2]]
    assert echo("k=[1,2]") == [[1, 2]]


def test_estimators_and_inner_splits_are_made_by_name():
    assert "Ridge" in made("estimator", "Ridge", "y ~ x").name
    assert "make_pipeline" not in made("estimator", "make_pipeline(PCA(), Lasso())", "y ~ x").name
    assert "Rolling" in made("tuned", "ridge(y ~ x, alpha=[1,2])", "cv=rolling(3)").name


CODE = "__import__('pathlib').Path('executed').touch()"
PARTS = [*"[](){},:='\"`~ 1x.", "mean(", "ols(", "y ~ ", "q=", "bins=", "eval(", CODE]


@settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=300,
    suppress_health_check=list(HealthCheck),
)
@given(
    name=st.sampled_from(["quantile", "step", "difference", "tuned"]),
    words=st.lists(
        st.lists(st.sampled_from(PARTS), max_size=7).map("".join) | st.text(), max_size=3
    ),
)
def test_any_words_make_a_plugin_or_a_clear_error(tmp_path, name, words):
    with contextlib.chdir(tmp_path), contextlib.suppress(rs.InputError):
        made(name, *words)
    assert not (tmp_path / "executed").exists()
