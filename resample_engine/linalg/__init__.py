"""Least squares: one conditioning, one rank rule, one solver and one sandwich."""
