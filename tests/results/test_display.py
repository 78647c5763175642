"""What a reader sees of long tables, and of intervals and errors in a notebook."""

import numpy as np
import pandas as pd
import pytest

import resample_engine as rs
import resample_plugins as rp

RUN = {"n_resamples": 99, "seed": 1, "workers": 1}


@pytest.fixture
def panel(rng):
    firm = np.arange(800) % 40
    return pd.DataFrame({"firm": firm, "x": rng.normal(size=800), "y": firm + rng.normal(size=800)})


def first_words(result):
    return [line.split()[0] for line in repr(result).splitlines() if line.strip()]


@pytest.mark.parametrize("call", [rs.bootstrap, rs.jackknife, rs.bootstrap_test])
def test_the_levels_of_a_category_hide_no_other_term(panel, call):
    result = call(panel, rp.ols("y ~ C(firm) + x"), **({} if call is rs.jackknife else RUN))
    assert "x" in first_words(result)
    assert f"25 of {len(result.names)} are shown" in repr(result)
    assert "x" in [label.get_text() for label in result.plot().get_yticklabels()]


@pytest.mark.parametrize("call", [rs.bootstrap, rs.bootstrap_test])
def test_all_terms_that_were_asked_for_are_shown(panel, call):
    result = call(panel, rp.ols("y ~ C(firm) + x", terms=["C(firm)"]), **RUN)
    assert set(result.names) <= set(first_words(result))
    assert "are shown" not in repr(result)


def test_the_best_of_many_models_is_shown(panel):
    models = {f"m{j}": rp.ols("y ~ x" if j < 29 else "y ~ firm") for j in range(30)}
    assert "m29" in first_words(rs.cross_validate(panel, models, seed=1))


def test_an_interval_is_a_table_in_a_notebook(panel):
    one = rs.bootstrap([0] * 9 + [1] * 3, "mean", **RUN).confidence_interval()._repr_html_()
    assert ">0.068<" in one and ">0.541<" in one and "95% confidence interval<" in one
    fit = rs.bootstrap(panel, {"<b>": rp.mean("x"), "y": rp.mean("y")}, **RUN)
    several = fit.confidence_interval(0.9, alternative="less")._repr_html_()
    assert "&lt;b&gt;" in several and "<b>" not in several and several.count(">-inf<") == 2
    test = rs.bootstrap_test(panel, rp.ols("y ~ x"), **RUN)
    assert ">inversion<" in test.confidence_interval()._repr_html_()


def test_a_notebook_shows_only_the_users_own_line_of_an_input_error(panel):
    with pytest.raises(rs.InputError) as caught:
        rs.bootstrap(panel, rp.mean("z"))
    frame, message = caught.value._render_traceback_()
    assert 'rs.bootstrap(panel, rp.mean("z"))' in frame
    assert message == f"InputError: {caught.value}"
