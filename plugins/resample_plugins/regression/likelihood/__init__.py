"""What generalized linear models compute. It is imported only once such a model meets data."""
