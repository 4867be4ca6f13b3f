"""Flexible Bayesian survival regression as scikit-learn estimators."""
