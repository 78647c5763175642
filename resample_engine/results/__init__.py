"""Result objects, with their tables, plots and storage."""
