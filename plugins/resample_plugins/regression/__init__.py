"""Regression models, and statistics of their fits."""
