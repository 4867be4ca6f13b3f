"""Summaries, criteria, outliers and residuals of a fit."""
