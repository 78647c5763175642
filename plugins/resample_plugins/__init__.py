"""The built-in statistics and models."""
