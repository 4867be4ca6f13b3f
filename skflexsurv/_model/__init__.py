"""The model: parameters, likelihood, priors and the posterior density."""
