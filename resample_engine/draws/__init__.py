"""Resampling schemes: which rows, weights or order replicate i has."""
