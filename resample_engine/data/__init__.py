"""From what users pass (arrays, frames, files, formulas) to checked rows."""
