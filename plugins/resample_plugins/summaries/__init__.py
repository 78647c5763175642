"""Statistics of one sample, or of paired columns."""
