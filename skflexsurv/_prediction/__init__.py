"""Predictive curves, computed from draws alone."""
