"""A learned map from a standard normal onto the target, and proposals through it."""
