"""Importance sampling, and the proposals that it learns."""
