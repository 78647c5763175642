"""Fitting generalized linear models. All but `families` load Numba, so they are imported late."""
