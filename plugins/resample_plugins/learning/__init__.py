"""Models in scikit-learn's style, and the choice among models."""
