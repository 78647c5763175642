"""Statistics that compare groups."""
