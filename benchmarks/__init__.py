"""Measurements of speed and calibration. Run `python -m benchmarks --help`."""
