"""Fitting generalized linear models. It loads Numba, so it is imported when one is prepared."""
