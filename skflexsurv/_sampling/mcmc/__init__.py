"""Markov chains that advance together."""
