"""Demeaning, leverage and degrees of freedom, against least squares on the dummies themselves."""

import numpy as np
import pytest

import resample_engine as rs
from resample_engine.kernels.effects import side_by_side_products
from resample_engine.linalg.packed import pack

SIZES = [(30,), (30, 7), (4, 30, 7), (150, 100)]


def factors(rng, sizes, n=300):
    codes = np.column_stack([rng.integers(size, size=n) for size in sizes])
    return codes, np.hstack([np.eye(size)[column] for size, column in zip(sizes, codes.T)])


def residuals(columns, dummies, weights):
    root = np.sqrt(weights)[:, None]
    return (columns - dummies @ np.linalg.lstsq(dummies * root, columns * root)[0]) * (root > 0)


@pytest.mark.parametrize("sizes", SIZES)
def test_demeaning_is_a_weighted_fit_on_the_dummies(rng, sizes):
    codes, dummies = factors(rng, sizes)
    columns, weights = rng.normal(size=(300, 40)), rng.poisson(1.0, 300) * rng.random(300)
    found = rs.linalg.Effects.of(codes).demean(columns + 1e3, weights)
    np.testing.assert_allclose(found, residuals(columns, dummies, weights), atol=1e-10)


@pytest.mark.parametrize("sizes", SIZES)
def test_cross_products_under_a_tile_of_weights(rng, sizes):
    codes, dummies = factors(rng, sizes)
    columns, tile = rng.normal(size=(300, 3)), rng.poisson(1.0, (300, 5)).astype(float)
    found = side_by_side_products(rs.linalg.Effects.of(codes).demean_tile(columns.T, tile), tile).T
    for products, weights in zip(found, tile.T):
        left = residuals(columns, dummies, weights)
        np.testing.assert_allclose(products, pack(left.T * weights @ left), atol=1e-9)


@pytest.mark.parametrize("sizes", SIZES)
def test_leverage_is_the_diagonal_of_the_hat_matrix(rng, sizes):
    codes, dummies = factors(rng, sizes)
    weights = rng.poisson(2.0, 300).astype(float)
    scaled = dummies * np.sqrt(weights)[:, None]
    hat = np.diag(scaled @ np.linalg.pinv(scaled, 1e-10))
    np.testing.assert_allclose(rs.linalg.Effects.of(codes).leverage(weights), hat, atol=1e-10)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_an_absorbed_column_becomes_zeros_on_a_long_chain_of_levels(rng, offset):
    codes = np.column_stack([np.arange(2000) // 4, (np.arange(2000) + 2) // 4])
    absorbed = rng.normal(size=501)[codes].sum(axis=1) + offset
    slight = absorbed + 1e-4 * rng.normal(size=2000)
    left = rs.linalg.Effects.of(codes).demean(np.column_stack([absorbed, slight]))
    assert not left[:, 0].any()
    assert left[:, 1].std() == pytest.approx(1e-4 * 0.5**0.5, rel=0.1)


def test_rows_that_become_alone_in_a_level_are_not_counted():
    # Row 6 is alone in unit 3. Without it, row 5 is alone in year 2, and then row 4 in unit 2.
    codes = np.array([[0, 0], [0, 1], [1, 0], [1, 1], [2, 1], [2, 2], [3, 2]])
    effects = rs.linalg.Effects.of(codes)
    assert effects.count() == (4, 3, 0)
    assert effects.count(clusters=codes[:, 0]) == (4, 2, 2)
    assert effects.count(np.array([1, 1, 1, 1, 1, 1, 2.0])) == (8, 6, 0)
