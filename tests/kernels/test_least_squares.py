import numpy as np
import pytest
from numpy.testing import assert_allclose

import resample_engine as rs
from resample_engine.kernels import least_squares as kernels
from resample_engine.linalg.qr import independent_rows


def factor(columns, indicators=0):
    packed = kernels.products(columns).sum(axis=0)[None]
    return kernels.cholesky(packed, columns.shape[1], indicators, np.array([len(columns)], float))


def test_products_are_packed_lower_triangles(rng):
    columns, labels = rng.normal(size=(9, 4)), rng.integers(0, 2, 9)
    expected = np.array([np.outer(row, row)[np.tril_indices(4)] for row in columns])
    assert_allclose(kernels.products(columns), expected)
    assert_allclose(kernels.labelled_products(columns, labels, 3), np.eye(3)[labels].T @ expected)


@pytest.mark.parametrize("width", [2, 5, 30])
def test_factors_and_solutions_match_lapack(width, rng):
    columns, rows = rng.normal(size=(80, width)), rng.normal(size=(3, width - 1))
    factors, suspect = factor(columns)
    assert not suspect.any()
    assert_allclose(factors[0], np.linalg.cholesky(columns.T @ columns), atol=1e-10)
    solution = kernels.back_solve(factors, factors[:, -1, :-1].copy())[0]
    assert_allclose(solution, np.linalg.lstsq(columns[:, :-1], columns[:, -1])[0])
    solved, estimable = kernels.forward_solve(factors, rows)
    assert_allclose(solved[0] @ factors[0, :-1, :-1].T, rows)
    assert estimable.all()


def test_an_aliased_indicator_is_left_out_and_only_its_coefficients_are_lost(rng):
    a, b = np.arange(20) % 2, np.arange(20) // 10
    factors, suspect = factor(np.c_[np.ones(20), a, 1 - a, b, rng.normal(size=20)], indicators=4)
    assert not suspect.any()
    assert (factors[0].diagonal() == 0).tolist() == [False, False, True, False, False]
    rows = np.array([[0.0, 1, 0, 0], [0, 1, -1, 0], [0, 0, 0, 1]])
    assert kernels.forward_solve(factors, rows)[1].tolist() == [[False, True, True]]


def test_collinear_vanishing_and_undefined_columns_are_suspect(rng):
    x, y = rng.normal(size=(2, 20))
    for second in 3 * x, 1e-9 * y[::-1], np.full(20, np.nan):
        assert factor(np.c_[x, second, y])[1].all()
    assert factor(np.c_[x, y, x + y])[1].all()


def test_independent_rows_are_the_first_that_add_to_the_rank(rng):
    a, b, c = rng.normal(size=(3, 40))
    rows = np.array([0 * a, a, 1e9 * a, b, a - b, a + 1e-8 * c])
    assert np.flatnonzero(independent_rows(rows, 1e-11)).tolist() == [1, 3, 5]


def test_cluster_products_are_sums_by_cluster(rng):
    columns, factors = rng.normal(size=(3, 20)), rng.normal(size=(2, 20))
    codes = rng.integers(4, size=20)
    found = kernels.cluster_products(columns, factors, codes, 5)
    assert_allclose(found, factors[:, None] * columns @ np.eye(5)[codes])


@pytest.mark.parametrize(("count", "n"), [(1, 7), (33, 512), (70, 1100)])
@pytest.mark.parametrize("permuted", [True, False])
def test_refits_have_the_effects_and_residuals_of_their_noise(count, n, permuted, rng):
    q, residuals = np.linalg.qr(rng.normal(size=(n, 3))).Q.copy(), rng.normal(size=n)
    rows = rng.integers(n, size=(count * permuted, n))
    multipliers, weights = rng.normal(size=(count - len(rows), n)), rng.random((2, n))
    noise = residuals[rows] if permuted else residuals * multipliers
    effects, squares = kernels.refit(q, residuals, rows, multipliers, weights)
    assert_allclose(effects, noise @ q)
    assert_allclose(squares, (noise - noise @ q @ q.T) ** 2 @ weights.T)


def test_the_solver_of_cross_products_takes_any_units_and_finds_each_null_space(rng):
    rows = rng.normal(size=(3, 30, 4))
    rows[1, :, 2], rows[2, 0, 0] = rows[1, :, 0] - 2 * rows[1, :, 1], np.nan
    units = np.array([1e-9, 1, 1e9, 1e3])
    coefficients, null = rs.linalg.least_squares((rows * units).mT @ (rows * units))
    coefficients *= units[:3] / units[3]
    assert_allclose(coefficients[0], np.linalg.lstsq(rows[0, :, :3], rows[0, :, 3])[0])
    assert_allclose(coefficients[1], [*np.linalg.lstsq(rows[1, :, :2], rows[1, :, 3])[0], 0])
    assert np.isnan(coefficients[2]).all()
    combinations = np.array([[1, 0, 0], [1, 0, 1]]) * units[:3]
    assert rs.linalg.estimable(combinations, null[0]).all()
    assert rs.linalg.estimable(combinations, null[1]).tolist() == [False, True]
