"""Cross-validation: fitting models to each training set, and scoring what they predict."""
