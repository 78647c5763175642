"""Least squares: from rows by QR, from cross-products by Cholesky, and on a fixed design."""
