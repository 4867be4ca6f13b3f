"""Samplers for any `Target`. They know nothing of survival models."""
