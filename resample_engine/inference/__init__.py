"""Intervals, p-values and Monte Carlo error: pure functions of arrays."""
