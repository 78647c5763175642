"""From what users pass (arrays, frames, files) to checked rows, in memory or on disk."""
