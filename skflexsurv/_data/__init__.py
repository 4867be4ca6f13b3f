"""Targets, the design matrix and propriety."""
